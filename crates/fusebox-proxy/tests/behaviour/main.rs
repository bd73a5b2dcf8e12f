//! The proxy, between real sockets on loopback.

mod answers;
mod breaker;
mod cache;
mod clients;
mod forwarding;
mod grpc;
mod http2;
mod keys;
mod retries;
mod rig;
mod stale;
mod uploads;
mod upstreams;
mod websocket;
