//! Sentinel's degrade rules, of which a breaker may have several.

use std::time::Duration;

use fusebox::breaker::{Grade, Sentinel};

use super::keys::{derive_open_wait, require};
use crate::bind::kind::{MILLIS_UP, ONE_UP, named, number, whole};
use crate::bind::{Block, key, keys};
use crate::diagnostic::Findings;
use crate::location::Location;
use crate::patterns::shared::Policy;
use crate::patterns::shared::wording::plural;

keys! {
    /// The keys of one degrade rule.
    pub(crate) const KEYS;
    GRADE: u32 = key("grade", whole(0, 2), "0 for a slow ratio, 1 for an error ratio, 2 for an error count."),
        default 0;
    THRESHOLD: f64 = key("count", number(|count| (0.0..=1e9).contains(&count), "from 0 to 1000000000"), "By grade: the milliseconds above which a call is slow, the ratio, or the count. Required.");
    OPEN_SECONDS: u32 = key("timeWindow", ONE_UP, "For how many seconds the breaker stays open. Required.");
    MINIMUM_CALLS: u32 = key("minRequestAmount", ONE_UP, "The fewest calls to judge by."),
        default 5;
    INTERVAL: Duration = key("statIntervalMs", MILLIS_UP, "How often the counts start over.").in_millis(),
        default Duration::from_secs(1);
    SLOW_RATIO: f64 = key("slowRatioThreshold", number(|ratio| (0.0..=1.0).contains(&ratio), "from 0 to 1"), "For grade 0, the ratio."),
        default 1.0;
}

keys! {
    pub(super) const MORE_RULES_KEYS;
    MORE_RULES: Block = key("moreRules", named(&[KEYS]), "A list of further rules, each with the keys above.");
}

pub(super) fn derive_shared_keys(block: &mut Block) {
    derive_open_wait(block, OPEN_SECONDS, open_wait(block));
}

fn open_wait(block: &Block) -> Option<Duration> {
    Some(Duration::from_secs(block.get(OPEN_SECONDS)?.into()))
}

pub(super) fn build(policy: &Policy, findings: &mut Findings) -> Option<Vec<Sentinel>> {
    // Every rule is built, so that the errors of all are reported.
    let mut rules = vec![build_one(&policy.block, &policy.location, findings)];
    for (_, rule, location) in policy.block.block(MORE_RULES).blocks() {
        rules.push(build_one(rule, location, findings));
    }
    rules.into_iter().collect()
}

fn build_one(written: &Block, location: &Location, findings: &mut Findings) -> Option<Sentinel> {
    require(written, THRESHOLD, location, findings);
    require(written, OPEN_SECONDS, location, findings);
    let block = written.with_defaults(&[KEYS]);
    let threshold = block.get(THRESHOLD)?;
    let grade = match block.get(GRADE)? {
        0 => Grade::SlowRatio {
            over: Duration::from_millis(threshold.round() as u64),
            ratio: block.get(SLOW_RATIO)?,
        },
        1 if threshold > 1.0 => {
            let message = format!("with grade 1, `{THRESHOLD}` is a ratio from 0 to 1");
            findings.error(&block.location(THRESHOLD), message);
            return None;
        }
        1 => Grade::ErrorRatio(threshold),
        _ => Grade::ErrorCount(threshold as u32),
    };
    if grade == Grade::ErrorRatio(1.0) {
        let message = format!("this rule can never trip: the ratio must go above `{THRESHOLD}`");
        findings.warning(&block.location(THRESHOLD), message);
    }
    Some(Sentinel {
        grade,
        open_wait: open_wait(&block)?,
        minimum_calls: block.get(MINIMUM_CALLS)?,
        interval: block.get(INTERVAL)?,
    })
}

pub(super) fn opens_on(rules: &[Sentinel]) -> String {
    let conditions: Vec<_> = rules.iter().map(condition).collect();
    conditions.join(", or ")
}

fn condition(rule: &Sentinel) -> String {
    let percent = |ratio: f64| (ratio * 100.0) as f32;
    let measure = match rule.grade {
        Grade::SlowRatio { over, ratio } if ratio >= 1.0 => {
            format!("all being slower than {over:?}")
        }
        Grade::SlowRatio { over, ratio } => {
            format!("more than {}% slower than {over:?}", percent(ratio))
        }
        Grade::ErrorRatio(ratio) => format!("more than {}% failures", percent(ratio)),
        Grade::ErrorCount(limit) => format!("more than {}", plural(limit, "failure")),
    };
    format!(
        "{measure} among {} or more calls in an interval of {:?}",
        rule.minimum_calls, rule.interval
    )
}
