//! Fusebox's HTTP client: a pool of connections to one upstream, and failures that have types.

mod addresses;
mod body;
mod client;
mod connection;
mod dial;
mod error;
mod multiplexed;
mod origin;
mod pool;
pub mod socket;
pub mod tls;

pub use addresses::Resolver;
pub use body::ResponseBody;
pub use client::{Client, PooledConnection, RequestBody, ReusePolicy, SendError};
pub use error::UpstreamError;
pub use origin::{Origin, Protocol};
