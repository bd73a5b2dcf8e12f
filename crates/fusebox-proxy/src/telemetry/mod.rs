//! A route's metrics, and the access log.

mod access_log;
mod metrics;

pub use access_log::ACCESS_LOG;
pub(crate) use access_log::AccessLogEntry;
pub(crate) use metrics::{Count, RouteMetrics, WorkerMetrics};
