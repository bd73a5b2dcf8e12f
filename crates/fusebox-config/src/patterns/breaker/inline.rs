//! What an inline block keeps of the breaker that its route or consumer would have had.

use super::keys::{MAX_OPEN_WAIT, OPEN_WAIT};
use super::rule::{self, DEFAULT_RULE, RULE, Rule, SHARED_KEYS};
use super::{consecutive, rate, route_breaker};
use crate::bind::{Block, Choice, each_key};
use crate::location::Location;
use crate::patterns::shared::backoff::{EXPONENTIAL, MULTIPLIER};

/// Selects the block's rule, and leaves in `base` only what suits that rule.
pub(super) fn before_complete(inline: &mut Block, base: &mut Block) {
    // A block that sizes its window was written for Resilience4j's defaults.
    if inline.has(rate::WINDOW_SIZE) || inline.has(rate::MINIMUM_CALLS) {
        *base = Block::default();
        return;
    }
    let base_rule = base.get(RULE).unwrap_or(DEFAULT_RULE);
    rule::imply(inline);
    if !inline.has(RULE)
        && let Some((rule, location)) = selected_rule(inline)
        && rule != base_rule
    {
        inline.set(RULE, rule, location);
    }
    if inline.get(RULE).is_some_and(|rule| rule != base_rule) {
        *base = base.only(SHARED_KEYS);
        drop_built_in_growth(base);
        base.inherit(&route_breaker());
    }
    // A threshold with a timeout is the whole of Mule's breaker, whose wait is fixed.
    let names_wait = inline.has(consecutive::TRIP_TIMEOUT) || inline.has(OPEN_WAIT);
    if inline.has(consecutive::FAILURES) && names_wait {
        drop_built_in_growth(base);
    }
    // An inherited `tripTimeout` would outrank the block's own wait.
    if inline.has(OPEN_WAIT) {
        base.remove(consecutive::TRIP_TIMEOUT);
    }
}

/// The first rule that the block has a key of, and where that key is.
fn selected_rule(inline: &Block) -> Option<(Rule, Location)> {
    let rule_keys =
        Rule::all().flat_map(|(_, rule)| each_key(rule.keys()).map(move |key| (rule, *key)));
    rule_keys
        .chain([(Rule::Rate, OPEN_WAIT.untyped())])
        .find(|(_, key)| inline.has(*key))
        .map(|(rule, key)| (rule, inline.location(key)))
}

fn drop_built_in_growth(base: &mut Block) {
    for key in [
        EXPONENTIAL.untyped(),
        MULTIPLIER.untyped(),
        MAX_OPEN_WAIT.untyped(),
    ] {
        if !base.is_written(key) {
            base.remove(key);
        }
    }
}

/// Raises a built-in cap on the wait, so that it never shortens the wait that a block names.
pub(super) fn raise_built_in_cap(block: &mut Block) {
    if let Some((wait, cap)) = block.get(OPEN_WAIT).zip(block.get(MAX_OPEN_WAIT))
        && !block.is_written(MAX_OPEN_WAIT)
    {
        block.set(MAX_OPEN_WAIT, cap.max(wait), Location::default());
    }
}
