//! The names of the breakers and shared limiters that a replica declares.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use fusebox::{Breaker, Pattern, RateLimiter};

#[derive(Debug, Default)]
pub(crate) struct Declarations {
    /// A hash of the names. Replicas with the same names mostly have the same id; if not, they only
    /// cost Redis a little more.
    pub(crate) id: String,
    pub(crate) names: BTreeSet<String>,
    /// The id that Redis may still list this replica under.
    pub(crate) previous_id: Option<String>,
    pub(crate) is_known_to_redis: bool,
}

impl Declarations {
    /// Updates the names, and returns the breakers that are new.
    pub(crate) fn update<'b>(
        &mut self,
        breakers: &'b [Breaker],
        limiters: &[RateLimiter],
    ) -> Vec<&'b Breaker> {
        let mut hasher = DefaultHasher::new();
        breakers.len().hash(&mut hasher);
        for name in breakers
            .iter()
            .map(Pattern::name)
            .chain(limiters.iter().map(Pattern::name))
        {
            name.hash(&mut hasher);
        }
        let id = format!("{:016x}", hasher.finish());
        if id == self.id {
            return Vec::new();
        }
        let of_breaker = |breaker: &Breaker| format!("breaker {}", breaker.name());
        let new = breakers
            .iter()
            .filter(|breaker| !self.names.contains(&of_breaker(breaker)))
            .collect();
        let of_limiters = limiters
            .iter()
            .map(|limiter| format!("limiter {}", limiter.name()));
        // Redis has no empty sets.
        self.names = breakers
            .iter()
            .map(of_breaker)
            .chain(of_limiters)
            .chain([String::new()])
            .collect();
        self.previous_id = Some(std::mem::replace(&mut self.id, id));
        self.is_known_to_redis = false;
        new
    }
}
