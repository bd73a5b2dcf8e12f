//! A route's upstreams as one worker has them, and the choice among them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fusebox::breaker::{Cause, State};
use fusebox::clock::Time;
use fusebox::{Breaker, Pattern, Pipeline};
use fusebox_upstream::Client;
use http::HeaderValue;

use crate::Upstream;
use crate::call::Call;
use crate::upload::Upload;

/// The share of its traffic that an upstream gets as it starts to ramp up.
const RAMP_START: f64 = 0.1;

#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) upstream: Upstream,
    pub(crate) host: HeaderValue,
    pub(crate) client: Client<Upload>,
}

impl Target {
    pub(crate) fn new(upstream: &Upstream, client: Client<Upload>) -> Option<Arc<Self>> {
        // A pipeline of its own, so that workers do not share a reference count.
        let upstream = Upstream {
            pipeline: upstream.pipeline.to_builder().build(),
            ..upstream.clone()
        };
        Some(Arc::new(Self {
            host: upstream.origin.authority.as_str().parse().ok()?,
            upstream,
            client,
        }))
    }

    fn pipeline_for(&self, call: &Call) -> Pipeline {
        let Upstream {
            pipeline,
            keyed_breaker,
            keyed_rate_limiter,
            ..
        } = &self.upstream;
        if keyed_breaker.is_none() && keyed_rate_limiter.is_none() {
            return pipeline.clone();
        }
        let mut builder = pipeline.to_builder();
        if let Some(by_key) = keyed_breaker {
            builder = builder.breaker(by_key.instance(&call.headers, call.client));
        }
        if let Some(by_key) = keyed_rate_limiter {
            builder = builder.rate_limiter(by_key.instance(&call.headers, call.client));
        }
        builder.build()
    }
}

#[derive(Debug)]
pub(crate) struct Targets {
    pub(crate) all: Vec<Arc<Target>>,
    ramp_up: Duration,
    next: AtomicUsize,
}

/// How fit a target is for an attempt, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fitness {
    Ready,
    RampingUp,
    /// It has failed this call, this many attempts into it.
    Tried(usize),
    RefusingUntil(Time),
}

impl Targets {
    /// None if there are no targets.
    pub(crate) fn new(all: Vec<Arc<Target>>, ramp_up: Duration) -> Option<Self> {
        (!all.is_empty()).then(|| Self {
            next: fastrand::usize(..all.len()).into(),
            all,
            ramp_up,
        })
    }

    /// The next in turn that is ready or, failing that, the least bad.
    pub(crate) fn choose(&self, call: &Call, tried: &[usize]) -> (usize, Pipeline) {
        let count = self.all.len();
        let first = self.next.load(Relaxed);
        if count == 1 {
            return (0, self.all[0].pipeline_for(call));
        }
        let rate = |index: usize| {
            let pipeline = self.all[index].pipeline_for(call);
            (
                self.fitness(
                    pipeline.breaker(),
                    tried.iter().rposition(|it| *it == index),
                ),
                index,
                pipeline,
            )
        };
        let mut best = rate(first);
        for index in (first + 1..count).chain(0..first) {
            if best.0 == Fitness::Ready {
                break;
            }
            best = std::cmp::min_by_key(best, rate(index), |it| it.0);
        }
        // A retry takes no turn, or an upstream that fails would be first every time.
        if tried.is_empty() {
            self.next.store((best.1 + 1) % count, Relaxed);
        }
        (best.1, best.2)
    }

    fn fitness(&self, breaker: Option<&Breaker>, tried_at: Option<usize>) -> Fitness {
        match (breaker, tried_at) {
            (Some(breaker), _) if !breaker.would_admit() => {
                Fitness::RefusingUntil(breaker.status().probe_at.unwrap_or(Time::NEVER))
            }
            (_, Some(attempt)) => Fitness::Tried(attempt),
            (Some(breaker), None)
                if !self.ramp_up.is_zero() && fastrand::f64() >= self.share(breaker) =>
            {
                Fitness::RampingUp
            }
            _ => Fitness::Ready,
        }
    }

    fn share(&self, breaker: &Breaker) -> f64 {
        let status = breaker.status();
        if status.state != State::Closed || status.cause == Cause::Initial {
            return 1.0;
        }
        (breaker.clock().now() - status.since)
            .div_duration_f64(self.ramp_up)
            .max(RAMP_START)
    }
}
