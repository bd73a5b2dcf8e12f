use std::sync::Arc;
use std::time::Duration;

use super::stages::Stage;
use super::{Pipeline, Plan};
use crate::{Breaker, Bulkhead, Clock, Pattern, PatternKind, RateLimiter, Retry, TimeLimiter};

/// Puts a [`Pipeline`] together. The order of the calls to it does not matter, and a second pattern
/// of one kind replaces the first.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PipelineBuilder {
    parts: Vec<Part>,
    order: Vec<PatternKind>,
    clock: Option<Clock>,
}

/// A [`Stage`] that owns its pattern. The variants are in the default order.
#[derive(Clone, Debug)]
pub(super) enum Part {
    Deadline(Duration),
    Retry(Retry),
    Breaker(Breaker),
    RateLimiter(RateLimiter, u32),
    TimeLimiter(TimeLimiter),
    Bulkhead(Bulkhead),
}

impl Part {
    #[inline]
    pub(super) fn as_stage(&self) -> Stage<'_> {
        match self {
            Self::Deadline(limit) => Stage::Deadline(*limit),
            Self::Retry(retry) => Stage::Retry(retry),
            Self::Breaker(breaker) => Stage::Breaker(breaker),
            Self::RateLimiter(limiter, permits) => Stage::RateLimiter(limiter, *permits),
            Self::TimeLimiter(limiter) => Stage::TimeLimiter(limiter),
            Self::Bulkhead(bulkhead) => Stage::Bulkhead(bulkhead),
        }
    }

    fn kind_and_clock(&self) -> Option<(PatternKind, &Clock)> {
        fn of<P: Pattern>(pattern: &P) -> (PatternKind, &Clock) {
            (P::KIND, pattern.clock())
        }
        Some(match self {
            Self::Deadline(_) => return None,
            Self::Retry(retry) => of(retry),
            Self::Breaker(breaker) => of(breaker),
            Self::RateLimiter(limiter, _) => of(limiter),
            Self::TimeLimiter(limiter) => of(limiter),
            Self::Bulkhead(bulkhead) => of(bulkhead),
        })
    }

    pub(super) fn kind(&self) -> Option<PatternKind> {
        self.kind_and_clock().map(|(kind, _)| kind)
    }
}

impl PipelineBuilder {
    pub(super) fn from_plan(plan: &Plan) -> Self {
        let order = plan.order.clone();
        Self {
            parts: plan.parts.to_vec(),
            order,
            clock: Some(plan.clock.clone()),
        }
    }

    /// Limits the whole call, with all of its attempts and waits. It is always outermost.
    pub fn deadline(self, limit: Duration) -> Self {
        self.with(Part::Deadline(limit))
    }

    /// Adds a retry.
    pub fn retry(self, retry: Retry) -> Self {
        self.with(Part::Retry(retry))
    }

    /// Adds a breaker.
    pub fn breaker(self, breaker: Breaker) -> Self {
        self.with(Part::Breaker(breaker))
    }

    /// Adds a rate limiter, of which each pass takes one permit.
    pub fn rate_limiter(self, limiter: RateLimiter) -> Self {
        self.weighted_rate_limiter(limiter, 1)
    }

    /// Adds a rate limiter, of which each pass takes `permits`.
    pub fn weighted_rate_limiter(self, limiter: RateLimiter, permits: u32) -> Self {
        self.with(Part::RateLimiter(limiter, permits))
    }

    /// Adds a time limiter.
    pub fn time_limiter(self, limiter: TimeLimiter) -> Self {
        self.with(Part::TimeLimiter(limiter))
    }

    /// Adds a bulkhead.
    pub fn bulkhead(self, bulkhead: Bulkhead) -> Self {
        self.with(Part::Bulkhead(bulkhead))
    }

    /// Puts these stages in this order, outermost first. Any others keep their usual places.
    pub fn order(self, outermost_first: impl IntoIterator<Item = PatternKind>) -> Self {
        Self {
            order: outermost_first.into_iter().collect(),
            ..self
        }
    }

    /// The clock of its waits and time limits. By default it is its patterns'.
    pub fn clock(self, clock: impl Into<Clock>) -> Self {
        Self {
            clock: Some(clock.into()),
            ..self
        }
    }

    /// The pipeline.
    pub fn build(self) -> Pipeline {
        let Self {
            mut parts,
            order,
            clock,
        } = self;
        parts.sort_by_key(Part::kind);
        let rank = |part: &Part| order.iter().position(|kind| part.kind() == Some(*kind));
        let mut ordered: Vec<_> = parts
            .iter()
            .filter(|part| rank(part).is_some())
            .cloned()
            .collect();
        ordered.sort_by_key(rank);
        for (place, part) in parts
            .iter_mut()
            .filter(|part| rank(part).is_some())
            .zip(ordered)
        {
            *place = part;
        }

        let mut clocks = parts
            .iter()
            .filter_map(|part| Some(part.kind_and_clock()?.1));
        let clock = clock
            .or_else(|| clocks.find(|it| !it.is_system()).cloned())
            .unwrap_or_default();
        if parts.iter().any(|part| matches!(part, Part::Deadline(_))) {
            clock.calibrate();
        }
        Pipeline(Arc::new(Plan {
            parts: parts.into(),
            order,
            clock,
        }))
    }

    fn with(mut self, part: Part) -> Self {
        self.parts.retain(|present| present.kind() != part.kind());
        self.parts.push(part);
        self
    }
}

macro_rules! pipeline_of_one {
    ($($pattern:ident: $add:ident),*) => {$(
        impl From<$pattern> for Pipeline {
            fn from(pattern: $pattern) -> Self {
                Self::builder().$add(pattern).build()
            }
        }
    )*};
}

pipeline_of_one!(Retry: retry, Breaker: breaker, RateLimiter: rate_limiter, TimeLimiter: time_limiter, Bulkhead: bulkhead);
