//! The proxy, between real sockets on loopback.

mod breaker;
mod cache;
mod clients;
mod decisions;
mod forwarding;
mod grpc;
mod grpc_decisions;
mod h2_peers;
mod http2;
mod keys;
mod responses;
mod retries;
mod rig;
mod simulated;
mod stale;
mod uploads;
mod upstreams;
mod websocket;
