use std::sync::Arc;
use std::time::Duration;

use super::Pipeline;
use super::plan::Plan;
use super::stages::{Patterns, with_stages};
use crate::{Clock, PatternKind, RateLimiter};

/// Puts a [`Pipeline`] together. The order of the calls to it does not matter, and a second pattern
/// of one kind replaces the first.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PipelineBuilder {
    patterns: Patterns,
    deadline: Option<Duration>,
    permits: Option<u32>,
    order: Vec<PatternKind>,
    clock: Option<Clock>,
}

impl PipelineBuilder {
    pub(super) fn from_plan(plan: &Plan) -> Self {
        Self {
            patterns: plan.patterns.clone(),
            deadline: plan.deadline,
            permits: Some(plan.permits),
            order: plan.requested_order.clone(),
            clock: Some(plan.clock.clone()),
        }
    }

    /// Limits the whole call, with all of its attempts and waits. It is always outermost.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.deadline = Some(limit);
        self
    }

    /// Adds a rate limiter, of which each attempt takes `permits` and not just one.
    pub fn weighted_rate_limiter(self, limiter: RateLimiter, permits: u32) -> Self {
        Self {
            permits: Some(permits),
            ..self.rate_limiter(limiter)
        }
    }

    /// Puts these stages in this order, outermost first. Any others keep their usual places.
    pub fn order(mut self, outermost_first: impl IntoIterator<Item = PatternKind>) -> Self {
        self.order = outermost_first.into_iter().collect();
        self
    }

    /// The clock of its waits and time limits. By default it is its patterns'.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = Some(clock.into());
        self
    }

    /// The pipeline.
    pub fn build(self) -> Pipeline {
        let mut order = self.full_order();
        let retry_place = order
            .iter()
            .take_while(|kind| **kind != PatternKind::Retry)
            .count();
        order.remove(retry_place);
        let own_clock = self.patterns.clocks().find(|clock| !clock.is_system());
        let clock = self.clock.or(own_clock.cloned()).unwrap_or_default();
        if self.deadline.is_some() {
            clock.calibrate();
        }
        Pipeline(Arc::new(Plan {
            outer_count: self
                .patterns
                .retry
                .as_ref()
                .map_or(0, |_| retry_place as u8),
            order: std::array::from_fn(|place| order[place]),
            patterns: self.patterns,
            deadline: self.deadline,
            permits: self.permits.unwrap_or(1),
            requested_order: self.order,
            clock,
        }))
    }

    /// Orders every kind of stage, since an attempt's guards may bring one that is absent here. The
    /// absent ones do not affect how those that are present are ordered among themselves.
    fn full_order(&self) -> Vec<PatternKind> {
        let is_present = |kind: &PatternKind| self.patterns.has(*kind);
        let present = self.arrange(PatternKind::STAGES.into_iter().filter(is_present).collect());
        let mut order = self.arrange(PatternKind::STAGES.to_vec());
        for (place, kind) in order
            .iter_mut()
            .filter(|kind| is_present(kind))
            .zip(present)
        {
            *place = kind;
        }
        order
    }

    /// Sorts the kinds that the order lists among their own places.
    fn arrange(&self, mut kinds: Vec<PatternKind>) -> Vec<PatternKind> {
        let rank = |kind: &PatternKind| self.order.iter().position(|listed| listed == kind);
        let mut listed = kinds.clone();
        listed.retain(|kind| rank(kind).is_some());
        listed.sort_by_key(rank);
        for (place, kind) in kinds
            .iter_mut()
            .filter(|kind| rank(kind).is_some())
            .zip(listed)
        {
            *place = kind;
        }
        kinds
    }
}

macro_rules! add_stages {
    ($($pattern:ident $field:ident),*) => {$(
        impl PipelineBuilder {
            #[doc = concat!("Adds a [`", stringify!($pattern), "`](crate::", stringify!($pattern), ").")]
            pub fn $field(mut self, pattern: crate::$pattern) -> Self {
                self.patterns.$field = Some(pattern);
                // A weight belongs to the rate limiter that it came with.
                self.permits.take_if(|_| PatternKind::$pattern == PatternKind::RateLimiter);
                self
            }
        }

        impl From<crate::$pattern> for Pipeline {
            fn from(pattern: crate::$pattern) -> Self {
                Self::builder().$field(pattern).build()
            }
        }
    )*};
}

with_stages!(add_stages);
