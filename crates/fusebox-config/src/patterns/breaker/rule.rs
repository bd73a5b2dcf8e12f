//! The choice of a rule. A new rule has a file of its own, and is listed only here.

use std::sync::LazyLock;

use fusebox::breaker::RuleSettings;

use super::keys::{ERROR_KEYS, MAX_WAIT_KEYS, STATE_KEYS, WAIT_KEYS};
use super::{consecutive, count, hystrix, inline, rate, sentinel, spring_retry};
use crate::bind::kind::choice;
use crate::bind::{Block, Choice, Key, Keys, choices, each_key, key, keys};
use crate::diagnostic::Findings;
use crate::patterns::shared::Policy;
use crate::patterns::shared::backoff::{GROWTH_KEYS, JITTER_KEYS};
use crate::patterns::shared::keyed::KEYED_KEYS;
use crate::patterns::shared::keys::{HEALTH_KEYS, POLICY_KEYS, STACK_TRACE_KEYS};

/// What trips a breaker.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    Rate,
    Consecutive,
    Count,
    Hystrix,
    Sentinel,
    SpringRetry,
}

choices! {
    Rule:
    "rate" => Rule::Rate,
    "consecutive" => Rule::Consecutive,
    "count" => Rule::Count,
    "hystrix" => Rule::Hystrix,
    "sentinel" => Rule::Sentinel,
    "spring-retry" => Rule::SpringRetry,
}

pub(super) const DEFAULT_RULE: Rule = Rule::Rate;

keys! {
    const RULE_KEYS;
    RULE: Rule = key("rule", choice(), "What trips the breaker. `errorsThreshold` implies `consecutive`."),
        default DEFAULT_RULE;
}

/// The keys that a breaker has whatever its rule.
pub(crate) const SHARED_KEYS: Keys = &[
    POLICY_KEYS,
    RULE_KEYS,
    WAIT_KEYS,
    GROWTH_KEYS,
    MAX_WAIT_KEYS,
    JITTER_KEYS,
    STATE_KEYS,
    ERROR_KEYS,
    HEALTH_KEYS,
    KEYED_KEYS,
    STACK_TRACE_KEYS,
];

/// The shared keys, and then those of each rule.
pub(super) const ALL_KEYS: Keys = &{
    let mut groups: [&[Key]; group_count()] = [&[]; _];
    let (shared, mut rest) = groups.split_at_mut(SHARED_KEYS.len());
    shared.copy_from_slice(SHARED_KEYS);
    let mut index = 0;
    while index < Rule::VALUES.len() {
        let keys = Rule::VALUES[index].keys();
        let (own, after) = rest.split_at_mut(keys.len());
        own.copy_from_slice(keys);
        rest = after;
        index += 1;
    }
    groups
};

const fn group_count() -> usize {
    let mut count = SHARED_KEYS.len();
    let mut index = 0;
    while index < Rule::VALUES.len() {
        count += Rule::VALUES[index].keys().len();
        index += 1;
    }
    count
}

impl Rule {
    /// The keys that only this rule has.
    pub(crate) const fn keys(self) -> Keys {
        match self {
            Self::Rate => &[rate::KEYS],
            Self::Consecutive => &[consecutive::KEYS],
            Self::Count => &[count::KEYS],
            Self::Hystrix => hystrix::KEYS,
            Self::Sentinel => &[sentinel::KEYS, sentinel::MORE_RULES_KEYS],
            Self::SpringRetry => &[spring_retry::KEYS],
        }
    }

    /// Sets the open wait and the initial state from the rule's own keys for them.
    fn derive_shared_keys(self, block: &mut Block, findings: &mut Findings) {
        match self {
            Self::Rate | Self::Count => {}
            Self::Consecutive => consecutive::derive_shared_keys(block, findings),
            Self::Hystrix => hystrix::derive_shared_keys(block),
            Self::Sentinel => sentinel::derive_shared_keys(block),
            Self::SpringRetry => spring_retry::derive_shared_keys(block),
        }
    }
}

pub(super) fn build(policy: &Policy, findings: &mut Findings) -> Option<RuleSettings> {
    let block = &policy.block;
    Some(match block.get(RULE)? {
        Rule::Rate => rate::build(block)?.into(),
        Rule::Consecutive => consecutive::build(policy, findings)?.into(),
        Rule::Count => count::build(block)?.into(),
        Rule::Hystrix => hystrix::build(block)?.into(),
        Rule::Sentinel => RuleSettings::Sentinel(sentinel::build(policy, findings)?),
        Rule::SpringRetry => spring_retry::build(block)?.into(),
    })
}

/// Returns what the rule opens on, and how it recovers, as parts of the breaker's sentence.
pub(super) fn describe(rule: &RuleSettings) -> (String, String) {
    let one_probe = || "closes if 1 probe is good".to_owned();
    match rule {
        RuleSettings::Rate(rule) => (rate::opens_on(rule), rate::recovery(rule)),
        RuleSettings::Consecutive(rule) => (consecutive::opens_on(*rule), one_probe()),
        RuleSettings::Count(rule) => (count::opens_on(rule), count::recovery(rule)),
        RuleSettings::Hystrix(rule) => (hystrix::opens_on(rule), one_probe()),
        RuleSettings::Sentinel(rules) => (sentinel::opens_on(rules), one_probe()),
        RuleSettings::SpringRetry(rule) => {
            (spring_retry::opens_on(rule), "closes with no probe".into())
        }
        RuleSettings::Custom(_) => ("its own rule".into(), "probes".into()),
    }
}

/// Selects the rule that a block's own keys imply, unless the block names one.
pub(super) fn imply(block: &mut Block) {
    if block.has(consecutive::FAILURES) && !block.has(RULE) {
        block.set(
            RULE,
            Rule::Consecutive,
            block.location(consecutive::FAILURES),
        );
    }
}

/// Leaves each block with the keys of its own rule only, and fills in their defaults.
pub(super) fn fill_defaults(breakers: Vec<&mut Block>, findings: &mut Findings) {
    static DEFAULTS: LazyLock<Vec<(Rule, Block)>> = LazyLock::new(|| {
        let defaults = |rule: Rule| Block::defaults(&[SHARED_KEYS, rule.keys()].concat());
        Rule::all()
            .map(|(_, rule)| (rule, defaults(rule)))
            .collect()
    });
    for block in breakers {
        let chosen = block.get(RULE).unwrap_or(DEFAULT_RULE);
        for (rule, defaults) in DEFAULTS.iter() {
            if *rule == chosen {
                block.inherit(defaults);
            } else {
                remove_keys_of(*rule, chosen, block, findings);
            }
        }
        chosen.derive_shared_keys(block, findings);
        inline::raise_built_in_cap(block);
    }
}

/// Removes the keys of a `rule` that was not `chosen`, and warns of those that were meant to apply.
fn remove_keys_of(rule: Rule, chosen: Rule, block: &mut Block, findings: &mut Findings) {
    // A block that picks a rule cannot help inheriting the keys of its parent's rule.
    let picked_at = block
        .setting(RULE)
        .filter(|setting| !setting.location.is_default())
        .map_or(u8::MAX, |setting| setting.distance);
    for key in each_key(rule.keys()) {
        if let Some(idle) = block.remove(*key)
            && idle.distance <= picked_at
            && !idle.location.is_default()
        {
            let message = format!(
                "`{key}` has no effect with the rule `{}`; it needs `{RULE}: {}`",
                chosen.name(),
                rule.name()
            );
            findings.warning(&idle.location, message);
        }
    }
}
