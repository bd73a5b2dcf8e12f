//! Fusebox's HTTP sidecar: a reverse proxy whose every route is guarded.
//!
//! Each worker is a single-threaded runtime with its own upstream connections, so a request stays
//! on one thread from its first byte to its last.
//!
//! A request goes from `server` to `dispatch`, which finds its `lane`. The lane tries its cache, then
//! an `exchange` of one or more `attempt`s, then its fallbacks.

mod answer;
mod attempt;
mod call;
mod dispatch;
mod download;
mod exchange;
mod fallback;
mod headers;
mod key;
mod lane;
mod meter;
mod passage;
mod problem;
mod route;
mod router;
mod server;
mod store;
mod targets;
mod tunnel;
mod upload;

pub use fallback::{Fallback, StaticResponse};
pub use key::{ByKey, KeySource};
pub use meter::Meter;
pub use passage::ACCESS_LOG;
pub use route::{Route, Upstream};
pub use server::{Options, Proxy};
pub use store::Store;
