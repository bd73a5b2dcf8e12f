//! What monitoring shows of each pattern. Every endpoint and exporter goes through [`views`].

pub(crate) mod breaker;
mod bulkhead;
mod rate_limiter;
mod retry;
mod time_limiter;
mod view;

use fusebox::PatternKind;

use self::view::View;

pub(crate) fn views() -> impl Iterator<Item = &'static View> {
    PatternKind::ALL.into_iter().filter_map(view_of)
}

/// Returns a pattern's view. A pattern needs one only to appear under Resilience4j's metric names
/// and endpoints: one that is a [`Component`](fusebox::component::Component) is shown without it.
#[expect(clippy::match_same_arms, reason = "the arms have different reasons")]
fn view_of(kind: PatternKind) -> Option<&'static View> {
    match kind {
        PatternKind::Retry => Some(&retry::VIEW),
        PatternKind::Breaker => Some(&breaker::VIEW),
        PatternKind::RateLimiter => Some(&rate_limiter::VIEW),
        PatternKind::TimeLimiter => Some(&time_limiter::VIEW),
        PatternKind::Bulkhead => Some(&bulkhead::VIEW),
        // The bulkhead's view includes thread pools, as Resilience4j's does.
        PatternKind::ThreadPool => None,
        // These are components.
        PatternKind::Fallback
        | PatternKind::Cache
        | PatternKind::KeyedBreaker
        | PatternKind::KeyedRateLimiter => None,
    }
}
