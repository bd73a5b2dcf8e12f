//! Serves one route: its cache, then its upstreams, then its fallbacks.

mod fallback;
mod live;
mod router;
mod service;

pub use live::Route;
pub(crate) use router::{Router, has_parent_segment};
pub use service::RouteService;
