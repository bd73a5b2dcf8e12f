//! Fusebox's HTTP sidecar: a reverse proxy whose every route is guarded.
//!
//! Each worker is a single-threaded runtime with its own upstream connections, so a request stays
//! on one thread from its first byte to its last. Each module imports only from those below it:
//!
//! | module | its job |
//! |---|---|
//! | `server` | Accepts connections, speaks HTTP to clients, and finds each request's route. |
//! | `route` | Serves one route: its cache, then its upstreams, then its fallbacks. |
//! | `cache` | Stores responses, as a cache and as a stale fallback. |
//! | `forward` | Makes a request's attempts, and records what each says about its upstream. |
//! | `body` | Request bodies that can be sent again, and the body that a client gets. |
//! | `error` | The proxy's own errors, and their responses. |
//! | `telemetry` | A route's metrics, and the access log. |

mod body;
mod cache;
mod error;
mod forward;
mod route;
mod server;
mod telemetry;

pub use body::{ProxyBody, RequestBody};
pub use error::ProxyError;
pub use forward::{ClientInfo, Transport};
pub use route::{Route, RouteService};
pub use server::{Options, Proxy};
pub use telemetry::ACCESS_LOG;
