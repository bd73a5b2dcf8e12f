//! What a [`Run`](super::Run) passes through: a pipeline's stages, or one pattern alone.

use std::time::Duration;

use crate::{Breaker, Bulkhead, Clock, Pattern, RateLimiter, Retry, TimeLimiter};

/// One stage. Each kind occurs at most once.
#[derive(Clone, Copy, Debug)]
pub enum Stage<'a> {
    Deadline(Duration),
    Retry(&'a Retry),
    Breaker(&'a Breaker),
    /// With the number of permits that each attempt takes.
    RateLimiter(&'a RateLimiter, u32),
    TimeLimiter(&'a TimeLimiter),
    Bulkhead(&'a Bulkhead),
}

pub trait Stages {
    /// The stages count from the outermost.
    fn stage(&self, index: u8) -> Option<Stage<'_>>;

    /// The clock that waits and time limits are on.
    fn run_clock(&self) -> &Clock;

    fn breaker(&self) -> Option<&Breaker> {
        let mut stages = (0..).map_while(|index| self.stage(index));
        stages.find_map(|stage| {
            if let Stage::Breaker(breaker) = stage {
                Some(breaker)
            } else {
                None
            }
        })
    }
}

impl<S: Stages> Stages for &S {
    #[inline]
    fn stage(&self, index: u8) -> Option<Stage<'_>> {
        S::stage(self, index)
    }

    #[inline]
    fn run_clock(&self) -> &Clock {
        S::run_clock(self)
    }
}

macro_rules! stands_alone {
    ($($pattern:ident $($permits:literal)?),*) => {$(
        impl Stages for $pattern {
            #[inline]
            fn stage(&self, index: u8) -> Option<Stage<'_>> {
                (index == 0).then_some(Stage::$pattern(self $(, $permits)?))
            }

            #[inline]
            fn run_clock(&self) -> &Clock {
                self.clock()
            }
        }
    )*};
}

stands_alone!(Retry, RateLimiter 1, TimeLimiter, Bulkhead);
