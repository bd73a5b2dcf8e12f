//! The keys that make a schedule of waits, which the breaker and the retry share.

use std::time::Duration;

use fusebox::Backoff;

use crate::bind::kind::{FLAG, number};
use crate::bind::{Block, Key, key, keys};
use crate::diagnostic::Findings;

keys! {
    pub(crate) const GROWTH_KEYS;
    EXPONENTIAL: bool = key("enableExponentialBackoff", FLAG, "Make each wait longer than the one before."),
        default false;
    MULTIPLIER: f64 = key("exponentialBackoffMultiplier", number(|factor| factor > 0.0, "above 0"), "The factor by which the wait grows."),
        default 1.5;
}

keys! {
    pub(crate) const JITTER_KEYS;
    RANDOMIZED: bool = key("enableRandomizedWait", FLAG, "Make each wait randomly shorter or longer."),
        default false;
    JITTER: f64 = key("randomizedWaitFactor", number(|share| (0.0..1.0).contains(&share), "from 0 to below 1"), "The largest share by which a wait varies."),
        default 0.5;
}

/// A pattern's own keys for its schedule of waits.
pub(crate) struct Schedule {
    pub(crate) wait: Key<Duration>,
    pub(crate) max_wait: Key<Duration>,
    /// Whether Resilience4j keeps a parent's backoff for a block that sets its own wait.
    pub(crate) keeps_parents: bool,
}

impl Schedule {
    pub(crate) fn backoff(&self, block: &Block, findings: &mut Findings) -> Option<Backoff> {
        self.report_idle_keys(block, findings);
        self.report_what_resilience4j_drops(block, findings);
        let mut backoff = Backoff::fixed(block.get(self.wait)?);
        if block.flag(EXPONENTIAL) {
            backoff.multiplier = block.get(MULTIPLIER)?;
            backoff.max = block.get(self.max_wait);
        }
        if block.flag(RANDOMIZED) {
            backoff.jitter = block.get(JITTER)?;
        }
        let varies = block.flag(EXPONENTIAL) || block.flag(RANDOMIZED);
        for (key, wait) in [
            (self.wait, Some(backoff.base)),
            (self.max_wait, backoff.max),
        ] {
            if varies && wait.is_some_and(|wait| wait < Duration::from_millis(1)) {
                findings.error(
                    &block.location(key),
                    format!("`{key}` must be at least 1ms when the wait grows or is randomized"),
                );
            }
        }
        Some(backoff)
    }

    /// Warns of keys whose flag is off, unless a block turns it off below the one that has them.
    fn report_idle_keys(&self, block: &Block, findings: &mut Findings) {
        for (key, flag) in [
            (MULTIPLIER.untyped(), EXPONENTIAL),
            (self.max_wait.untyped(), EXPONENTIAL),
            (JITTER.untyped(), RANDOMIZED),
        ] {
            if !block.is_written(key) || block.flag(flag) {
                continue;
            }
            let is_turned_off =
                block.is_written(flag) && distance(block, flag) < distance(block, key);
            if !is_turned_off {
                findings.warning(
                    &block.location(key),
                    format!("`{key}` has no effect, since `{flag}` is not true"),
                );
            }
        }
    }

    /// Resilience4j builds the schedule only in a block that sets the wait, and inherits it whole.
    fn report_what_resilience4j_drops(&self, block: &Block, findings: &mut Findings) {
        let grows = block.flag(EXPONENTIAL);
        let is_randomized = block.flag(RANDOMIZED);
        let wait = self.wait;
        let mut report = |key: Key, needs: Option<Key<f64>>, is_kept_from_parent: bool| {
            if !block.is_written(key) {
                return;
            }
            let why = if !block.is_written(wait) || distance(block, key) < distance(block, wait) {
                format!("its block does not set `{wait}`")
            } else if distance(block, key) > distance(block, wait) && !is_kept_from_parent {
                format!("a block that inherits it sets its own `{wait}`")
            } else if let Some(needed) = needs.filter(|needed| !block.is_written(*needed)) {
                format!("`{needed}` is not set")
            } else {
                return;
            };
            findings.note(
                &block.location(key),
                format!("`{key}` is applied here, though Resilience4j drops it because {why}"),
            );
        };
        if grows {
            let needs_jitter = is_randomized && block.is_written(MULTIPLIER);
            let max_needs = if needs_jitter { JITTER } else { MULTIPLIER };
            report(EXPONENTIAL.untyped(), None, self.keeps_parents);
            report(MULTIPLIER.untyped(), None, self.keeps_parents);
            report(self.max_wait.untyped(), Some(max_needs), self.keeps_parents);
        }
        if is_randomized {
            report(RANDOMIZED.untyped(), None, self.keeps_parents);
            report(JITTER.untyped(), grows.then_some(MULTIPLIER), false);
        }
    }
}

fn distance<T>(block: &Block, key: Key<T>) -> Option<u8> {
    block.setting(key).map(|setting| setting.distance)
}

/// A schedule of waits in words, such as "1s (then 2s, 4s and so on)".
pub(crate) fn describe(backoff: Backoff) -> String {
    let exact = Backoff {
        jitter: 0.0,
        ..backoff
    };
    let mut notes = Vec::new();
    if exact.wait(2) != exact.wait(1) {
        notes.push(format!(
            "then {:?}, {:?} and so on",
            exact.wait(2),
            exact.wait(3)
        ));
    }
    notes.extend(backoff.max.map(|max| format!("at most {max:?}")));
    if backoff.jitter > 0.0 {
        notes.push(format!("give or take {}%", (backoff.jitter * 100.0) as f32));
    }
    if notes.is_empty() {
        format!("{:?}", exact.wait(1))
    } else {
        format!("{:?} ({})", exact.wait(1), notes.join("; "))
    }
}
