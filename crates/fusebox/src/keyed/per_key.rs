//! What [`Keyed`] needs from the pattern that it holds for each key.

#[cfg(doc)]
use super::Keyed;
use crate::{Breaker, Pattern, PatternKind, RateLimiter};

mod sealed {
    pub trait Sealed {}

    impl Sealed for crate::Breaker {}
    impl Sealed for crate::RateLimiter {}
}

/// A pattern that can be [`Keyed`]: [`Breaker`] and [`RateLimiter`].
pub trait PerKey: Pattern + sealed::Sealed {
    #[doc(hidden)]
    const KEYED_KIND: PatternKind;

    #[doc(hidden)]
    const COMPONENT_KIND: &str;

    /// Makes a new instance with the same settings and clock.
    #[doc(hidden)]
    fn sibling(&self, name: &str) -> Self;

    /// Whether evicting this instance would lose nothing that matters.
    #[doc(hidden)]
    fn is_idle(&self) -> bool;

    /// Whether a call might be refused, or have to wait.
    #[doc(hidden)]
    fn is_refusing(&self) -> bool;
}

impl PerKey for Breaker {
    const KEYED_KIND: PatternKind = PatternKind::KeyedBreaker;
    const COMPONENT_KIND: &str = "keyed_breaker";

    fn is_refusing(&self) -> bool {
        self.state().may_refuse()
    }

    fn sibling(&self, name: &str) -> Self {
        Self::with_valid(name, self.settings(), self.clock().clone())
    }

    fn is_idle(&self) -> bool {
        Self::is_idle(self)
    }
}

impl PerKey for RateLimiter {
    const KEYED_KIND: PatternKind = PatternKind::KeyedRateLimiter;
    const COMPONENT_KIND: &str = "keyed_rate_limiter";

    fn is_refusing(&self) -> bool {
        self.metrics().available <= 0
    }

    fn sibling(&self, name: &str) -> Self {
        Self::with_valid(name, self.settings(), self.clock().clone())
    }

    fn is_idle(&self) -> bool {
        Self::is_idle(self)
    }
}
