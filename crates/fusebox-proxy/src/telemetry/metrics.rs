//! What a route counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use fusebox::component::{Metric, Snapshot};
use fusebox::pipeline::Cause;
use http::StatusCode;
use parking_lot::Mutex;

const RESPONSES: Metric =
    Metric::counter("responses", "Responses that clients got, by their status.");
const ERRORS: Metric = Metric::counter(
    "errors",
    "Requests that got no good response from an upstream.",
);
const FALLBACKS: Metric = Metric::counter("fallbacks", "Fallbacks served.");
const HANGUPS: Metric =
    Metric::counter("hangups", "Clients that left before their response ended.");
const ATTEMPTS: Metric =
    Metric::counter("attempts", "Attempts on its upstreams, by how they ended.");

const CACHE: Metric = Metric::counter("cache_lookups", "Requests that its cache was asked for.");
const NOT_STORED: Metric = Metric::counter(
    "not_stored",
    "Responses that a store did not keep, by the reason.",
);
const STORED: Metric = Metric::gauge("stored_bytes", "What its stores hold.");

macro_rules! counts {
    ($($count:ident: $metric:ident $label:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Count { $($count),* }

        const SERIES: &[(&Metric, &str)] = &[$((&$metric, $label)),*];
    };
}

counts! {
    Status1xx: RESPONSES "1xx",
    Status2xx: RESPONSES "2xx",
    Status3xx: RESPONSES "3xx",
    Status4xx: RESPONSES "4xx",
    Status5xx: RESPONSES "5xx",
    BadResponse: ERRORS "bad_answer",
    Unreachable: ERRORS "unreachable",
    Timeout: ERRORS "timeout",
    BreakerOpen: ERRORS "breaker_open",
    RateLimited: ERRORS "rate_limited",
    BulkheadFull: ERRORS "bulkhead_full",
    BadRequest: ERRORS "bad_request",
    BrokenBody: ERRORS "broken_body",
    OutOfDescriptors: ERRORS "out_of_descriptors",
    StaleFallback: FALLBACKS "stale",
    UpstreamFallback: FALLBACKS "upstream",
    StaticFallback: FALLBACKS "static",
    Hangup: HANGUPS "",
    AttemptCompleted: ATTEMPTS "completed",
    AttemptTimedOut: ATTEMPTS "timeout",
    AttemptTimedOutInQueue: ATTEMPTS "queue_timeout",
    AttemptOutdated: ATTEMPTS "outdated",
    AttemptClientFailed: ATTEMPTS "client_failed",
    AttemptCancelled: ATTEMPTS "cancelled",
    AttemptDiscarded: ATTEMPTS "discarded",
    // From here on, only for routes that have a store.
    CacheHit: CACHE "hit",
    CacheMiss: CACHE "miss",
    Private: NOT_STORED "private",
    NoStore: NOT_STORED "no_store",
    SetsCookie: NOT_STORED "set_cookie",
    Varies: NOT_STORED "vary",
    MustRevalidate: NOT_STORED "must_revalidate",
    Authorized: NOT_STORED "authorization",
    NotFresh: NOT_STORED "not_fresh",
    OtherStatus: NOT_STORED "status",
    TooLarge: NOT_STORED "too_large",
}

impl Count {
    pub(crate) fn label(self) -> &'static str {
        SERIES[self as usize].1
    }
}

impl From<StatusCode> for Count {
    fn from(status: StatusCode) -> Self {
        match status.as_u16() {
            ..200 => Self::Status1xx,
            200..300 => Self::Status2xx,
            300..400 => Self::Status3xx,
            400..500 => Self::Status4xx,
            _ => Self::Status5xx,
        }
    }
}

impl From<Cause> for Count {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Completed => Self::AttemptCompleted,
            Cause::TimedOut => Self::AttemptTimedOut,
            Cause::TimedOutInQueue => Self::AttemptTimedOutInQueue,
            Cause::Outdated => Self::AttemptOutdated,
            Cause::CallerFailed => Self::AttemptClientFailed,
            Cause::Cancelled => Self::AttemptCancelled,
            Cause::Discarded => Self::AttemptDiscarded,
        }
    }
}

/// A route's counts. Clones share them, so a route that replaces another can carry its counts on.
#[derive(Clone, Debug, Default)]
pub(crate) struct RouteMetrics(Arc<Mutex<Vec<WorkerMetrics>>>);

/// One worker's share of a route's counts.
#[derive(Clone, Debug)]
pub(crate) struct WorkerMetrics(Arc<CachePadded<[AtomicU64; SERIES.len()]>>);

impl WorkerMetrics {
    pub(crate) fn add(&self, count: Count) {
        self.0[count as usize].fetch_add(1, Relaxed);
    }
}

impl RouteMetrics {
    pub(crate) fn of_worker(&self, worker: usize) -> WorkerMetrics {
        let mut workers = self.0.lock();
        while workers.len() <= worker {
            workers.push(WorkerMetrics(Arc::new(
                [const { AtomicU64::new(0) }; SERIES.len()].into(),
            )));
        }
        workers[worker].clone()
    }

    /// `stored_bytes` has the size of each store that the route has.
    pub(crate) fn snapshot(&self, stored_bytes: Vec<(&'static str, u64)>) -> Snapshot {
        let shown = if stored_bytes.is_empty() {
            Count::CacheHit as usize
        } else {
            SERIES.len()
        };
        let workers = self.0.lock();
        let mut snapshot = Snapshot::default().with_kinds(&STORED, stored_bytes);
        for (index, (metric, label)) in SERIES[..shown].iter().enumerate() {
            let total = workers
                .iter()
                .map(|worker| worker.0[index].load(Relaxed))
                .sum();
            snapshot = if label.is_empty() {
                snapshot.with(metric, total)
            } else {
                snapshot.with_kinds(metric, [(*label, total)])
            };
        }
        snapshot
    }
}
