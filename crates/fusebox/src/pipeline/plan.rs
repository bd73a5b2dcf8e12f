//! What a pipeline is made of, and how an attempt's own guards replace parts of it.

use std::sync::Arc;
use std::time::Duration;

use super::stages::Patterns;
use crate::{Breaker, Clock, PatternKind, RateLimiter};

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) patterns: Patterns,
    pub(super) deadline: Option<Duration>,
    pub(super) permits: u32,
    /// Every kind of stage but the retry, outermost first.
    pub(super) order: [PatternKind; PatternKind::STAGES.len() - 1],
    pub(super) outer_count: u8,
    /// The order that the builder was given.
    pub(super) requested_order: Vec<PatternKind>,
    pub(super) clock: Clock,
}

/// A pipeline, with or without an attempt's guards.
pub(super) trait HasPlan {
    fn plan(&self) -> &Plan;

    /// The patterns that replace the plan's own stage of this kind.
    #[inline]
    fn guards(&self, _kind: PatternKind) -> Option<&Patterns> {
        None
    }
}

/// Implements `Stages` for types that have a plan.
macro_rules! stages_from_plan {
    ($($holder:ty),*) => {$(
        impl $crate::pipeline::stages::Stages for $holder {
            #[inline]
            fn find<P: $crate::pipeline::stages::Stage>(&self) -> Option<&P> {
                let own = self.guards(P::KIND).and_then(P::field);
                own.or(P::field(&self.plan().patterns))
            }

            #[inline]
            fn order(&self) -> &[$crate::PatternKind] {
                &self.plan().order
            }

            #[inline]
            fn call_clock(&self) -> &Clock {
                &self.plan().clock
            }

            #[inline]
            fn outer_count(&self) -> u8 {
                self.plan().outer_count
            }

            #[inline]
            fn deadline(&self) -> Option<std::time::Duration> {
                self.plan().deadline
            }

            #[inline]
            fn permits(&self) -> u32 {
                self.plan().permits
            }
        }
    )*};
}

pub(super) use stages_from_plan;

stages_from_plan!(GuardedPlan);

/// Patterns that take the place of a pipeline's own for one attempt, such as an endpoint's breaker
/// or a key's rate limiter. The pipeline need not have a stage of the same kind.
#[derive(Clone, Debug, Default)]
pub struct Guards(Patterns);

impl Guards {
    /// Uses this breaker.
    pub fn breaker(mut self, breaker: Breaker) -> Self {
        self.0.breaker = Some(breaker);
        self
    }

    /// Uses this rate limiter.
    pub fn rate_limiter(mut self, limiter: RateLimiter) -> Self {
        self.0.rate_limiter = Some(limiter);
        self
    }

    pub(crate) fn own_breaker(&self) -> Option<&Breaker> {
        self.0.breaker.as_ref()
    }
}

/// A plan with the guards of a call and of one of its attempts.
#[derive(Clone, Debug)]
pub(super) struct GuardedPlan {
    plan: Arc<Plan>,
    /// The first attempt's guards. Stages outside the retry keep these for the whole call, so that
    /// what they took is given back to the pattern that it came from.
    outer: Option<Arc<Guards>>,
    inner: Guards,
}

impl GuardedPlan {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        Self {
            plan,
            outer: None,
            inner: Guards::default(),
        }
    }

    pub(super) fn set_guards(&mut self, guards: Guards, is_first_attempt: bool) {
        if is_first_attempt && self.plan.outer_count > 0 {
            self.outer = Some(Arc::new(guards.clone()));
        }
        self.inner = guards;
    }

    /// Whether the breaker in use is one of the guards, and not the pipeline's.
    pub(super) fn has_own_breaker(&self) -> bool {
        self.guards(PatternKind::Breaker)
            .is_some_and(|guards| guards.breaker.is_some())
    }

    /// Whether the first attempt's own breaker is outside the retry, and so judges every attempt.
    pub(super) fn has_outer_breaker(&self) -> bool {
        let outer = self.outer_guards(PatternKind::Breaker);
        outer.is_some_and(|guards| guards.own_breaker().is_some())
    }

    fn outer_guards(&self, kind: PatternKind) -> Option<&Guards> {
        let is_outer = || self.plan.order[..self.plan.outer_count.into()].contains(&kind);
        self.outer.as_deref().filter(|_| is_outer())
    }
}

impl HasPlan for GuardedPlan {
    #[inline]
    fn plan(&self) -> &Plan {
        &self.plan
    }

    #[inline]
    fn guards(&self, kind: PatternKind) -> Option<&Patterns> {
        Some(&self.outer_guards(kind).unwrap_or(&self.inner).0)
    }
}
