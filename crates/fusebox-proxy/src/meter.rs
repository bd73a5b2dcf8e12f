//! What a route counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use fusebox::component::{Component, Metric, Snapshot};
use http::StatusCode;
use parking_lot::Mutex;

const RESPONSES: Metric =
    Metric::counter("responses", "Answers that clients got, by their status.");
const ERRORS: Metric =
    Metric::counter("errors", "Requests that got no good answer from an upstream.");
const FALLBACKS: Metric = Metric::counter("fallbacks", "Fallbacks served.");
const HANGUPS: Metric = Metric::counter("hangups", "Clients that left before their answer ended.");

macro_rules! counts {
    ($($count:ident: $metric:ident $kind:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Count { $($count),* }

        const FIGURES: &[(&Metric, &str)] = &[$((&$metric, $kind)),*];
    };
}

counts! {
    Status1xx: RESPONSES "1xx",
    Status2xx: RESPONSES "2xx",
    Status3xx: RESPONSES "3xx",
    Status4xx: RESPONSES "4xx",
    Status5xx: RESPONSES "5xx",
    BadAnswer: ERRORS "bad_answer",
    Unreachable: ERRORS "unreachable",
    Timeout: ERRORS "timeout",
    BreakerOpen: ERRORS "breaker_open",
    RateLimited: ERRORS "rate_limited",
    BulkheadFull: ERRORS "bulkhead_full",
    BadRequest: ERRORS "bad_request",
    StaticFallback: FALLBACKS "static",
    Hangup: HANGUPS "",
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

/// A route's counts, to [publish](fusebox::Registry::publish). Clones share them, so a route that
/// replaces another can carry its counts on.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Mutex<Vec<Tallies>>>);

/// One worker's share of a route's counts.
#[derive(Clone, Debug)]
pub(crate) struct Tallies(Arc<CachePadded<[AtomicU64; FIGURES.len()]>>);

impl Tallies {
    pub(crate) fn add(&self, count: Count) {
        self.0[count as usize].fetch_add(1, Relaxed);
    }
}

impl Meter {
    pub(crate) fn of_worker(&self, worker: usize) -> Tallies {
        let mut shares = self.0.lock();
        while shares.len() <= worker {
            shares.push(Tallies(Arc::new([const { AtomicU64::new(0) }; FIGURES.len()].into())));
        }
        shares[worker].clone()
    }
}

impl Component for Meter {
    fn snapshot(&self) -> Snapshot {
        let shares = self.0.lock();
        FIGURES.iter().enumerate().fold(Snapshot::default(), |snapshot, (index, (metric, kind))| {
            let total = shares.iter().map(|share| share.0[index].load(Relaxed)).sum();
            if kind.is_empty() {
                snapshot.with(metric, total)
            } else {
                snapshot.with_kinds(metric, [(*kind, total)])
            }
        })
    }
}
