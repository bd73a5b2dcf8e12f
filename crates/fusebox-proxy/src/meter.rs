//! What a route counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use fusebox::Pattern;
use fusebox::component::{Component, Metric, Snapshot};
use http::StatusCode;
use parking_lot::Mutex;

use crate::Route;

const RESPONSES: Metric =
    Metric::counter("responses", "Answers that clients got, by their status.");
const ERRORS: Metric = Metric::counter(
    "errors",
    "Requests that got no good answer from an upstream.",
);
const FALLBACKS: Metric = Metric::counter("fallbacks", "Fallbacks served.");
const HANGUPS: Metric = Metric::counter("hangups", "Clients that left before their answer ended.");

const CACHE: Metric = Metric::counter("cache_lookups", "Requests that its cache was asked for.");
const NOT_STORED: Metric = Metric::counter(
    "not_stored",
    "Answers that a store did not keep, by the reason.",
);
const STORED: Metric = Metric::gauge("stored_bytes", "What its stores hold.");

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
    BrokenBody: ERRORS "broken_body",
    OutOfDescriptors: ERRORS "out_of_descriptors",
    StaleFallback: FALLBACKS "stale",
    UpstreamFallback: FALLBACKS "upstream",
    StaticFallback: FALLBACKS "static",
    Hangup: HANGUPS "",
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
    pub(crate) fn kind(self) -> &'static str {
        FIGURES[self as usize].1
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

/// A route's counts. Clones share them, so a route that replaces another can carry its counts on.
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
            shares.push(Tallies(Arc::new(
                [const { AtomicU64::new(0) }; FIGURES.len()].into(),
            )));
        }
        shares[worker].clone()
    }
}

impl Component for Route {
    fn snapshot(&self) -> Snapshot {
        let stores = [
            ("cache", self.cache.as_ref()),
            ("stale", self.fallback.stale.as_ref().map(|it| &it.0)),
        ];
        let stores = Vec::from_iter(
            stores
                .into_iter()
                .filter_map(|(kind, store)| Some((kind, store?.bytes()))),
        );
        let shown = if stores.is_empty() {
            Count::CacheHit as usize
        } else {
            FIGURES.len()
        };
        let breaker = if let [only] = &*self.upstreams {
            only.pipeline.breaker()
        } else {
            None
        };
        let start = Snapshot {
            breaker: breaker.map(|it| it.name().into()),
            ..Snapshot::default()
        };

        let shares = self.meter.0.lock();
        FIGURES[..shown].iter().enumerate().fold(
            start.with_kinds(&STORED, stores),
            |snapshot, (index, (metric, kind))| {
                let total = shares
                    .iter()
                    .map(|share| share.0[index].load(Relaxed))
                    .sum();
                if kind.is_empty() {
                    snapshot.with(metric, total)
                } else {
                    snapshot.with_kinds(metric, [(*kind, total)])
                }
            },
        )
    }
}
