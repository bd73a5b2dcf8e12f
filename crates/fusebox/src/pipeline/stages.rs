//! The patterns that can be a stage of a pipeline, and the sets of them that a call passes through.

use std::any::Any;
use std::time::Duration;

use crate::{
    Breaker, Bulkhead, Clock, ErrorFilter, Outcome, Pattern, PatternKind, RateLimiter, Retry,
    TimeLimiter,
};

/// The one list of stages, outermost first. It expands the macro `$then` with each stage's type, and
/// the name that the stage has as a field and as a method of the builder.
macro_rules! with_stages {
    ($then:ident) => {
        $then! {
            Retry retry,
            Breaker breaker,
            RateLimiter rate_limiter,
            TimeLimiter time_limiter,
            Bulkhead bulkhead
        }
    };
}

pub(crate) use with_stages;

/// A pattern that a pipeline can hold.
pub trait Stage: Pattern {
    fn field(patterns: &Patterns) -> Option<&Self>;
}

/// The stages that one call passes through: a pipeline's, or one pattern alone. Each kind of stage
/// occurs at most once.
pub trait Stages {
    fn find<P: Stage>(&self) -> Option<&P>;

    /// The order in which the stages are entered. It may list kinds that are absent.
    fn order(&self) -> &[PatternKind];

    /// The clock that waits and time limits are on.
    fn call_clock(&self) -> &Clock;

    /// How many of the [`order`](Self::order) are outside the retry, and so are entered only once.
    #[inline]
    fn outer_count(&self) -> u8 {
        0
    }

    #[inline]
    fn deadline(&self) -> Option<Duration> {
        None
    }

    /// How many of the rate limiter's permits each attempt takes.
    #[inline]
    fn permits(&self) -> u32 {
        1
    }
}

/// Whether the breaker would count `outcome` as a failure, or the retry would try again. With
/// neither, whether it is a failure by default.
pub(super) fn is_failure(stages: &impl Stages, outcome: &Outcome) -> bool {
    if *outcome == Outcome::Success {
        return false;
    }
    match (stages.find::<Breaker>(), stages.find::<Retry>()) {
        (None, None) => ErrorFilter::default().is_failure(outcome),
        (breaker, retry) => {
            breaker.is_some_and(|breaker| breaker.is_failure(outcome))
                || retry.is_some_and(|retry| retry.is_failure(outcome))
        }
    }
}

macro_rules! define_stages {
    ($($pattern:ident $field:ident),*) => {
        impl PatternKind {
            /// The patterns that a [`Pipeline`](crate::Pipeline) can hold, in their usual order.
            pub const STAGES: [Self; [$(Self::$pattern),*].len()] = [$(Self::$pattern),*];
        }

        /// At most one pattern of each kind.
        #[derive(Clone, Debug, Default)]
        pub struct Patterns {
            $(pub(super) $field: Option<$pattern>,)*
        }

        impl Patterns {
            pub(super) fn has(&self, kind: PatternKind) -> bool {
                [$(self.$field.as_ref().map(|_| PatternKind::$pattern)),*].contains(&Some(kind))
            }

            pub(super) fn clocks(&self) -> impl Iterator<Item = &Clock> {
                [$(self.$field.as_ref().map(Pattern::clock)),*].into_iter().flatten()
            }
        }

        $(impl Stage for $pattern {
            #[inline]
            fn field(patterns: &Patterns) -> Option<&Self> {
                patterns.$field.as_ref()
            }
        })*
    };
}

with_stages!(define_stages);

/// A pattern that is used alone runs the same code as a pipeline, with the other stages compiled out.
impl<S: Stage> Stages for &S {
    #[inline]
    fn find<P: Stage>(&self) -> Option<&P> {
        (*self as &dyn Any).downcast_ref()
    }

    #[inline]
    fn order(&self) -> &[PatternKind] {
        const { &[S::KIND] }
    }

    #[inline]
    fn call_clock(&self) -> &Clock {
        self.clock()
    }
}
