//! Makes a request's attempts, and records what each says about its upstream.

mod classify;
mod detach;
mod forwarder;
mod grpc;
pub(crate) mod headers;
mod key;
mod request;
mod response_body;
mod tracker;
mod transport;
mod upstream;

pub(crate) use forwarder::{Failure, Forwarder};
pub(crate) use grpc::GrpcMethods;
pub use headers::ClientInfo;
pub(crate) use request::{ProxyRequest, RequestKind, RequestTraits, RouteContext};
pub use transport::Transport;
pub(crate) use upstream::Upstreams;
