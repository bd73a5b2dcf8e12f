//! Accepts connections, speaks HTTP to clients, and finds each request's route.

mod connection;
mod dispatch;
mod downstream;
mod options;
mod peer;
mod proxy;
mod request_guard;
mod runtime_thread;
mod streams;
mod tunnel;
mod worker;

pub use options::Options;
pub use proxy::Proxy;
