//! Fusebox's HTTP client: a pool of connections to one upstream, and failures that have types.

mod body;
mod client;
mod connection;
mod error;
mod pool;
mod socket;

pub use body::ResponseBody;
pub use client::{Client, RequestBody};
pub use error::UpstreamError;
