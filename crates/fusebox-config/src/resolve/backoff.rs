//! The keys that make a schedule of waits, which the breaker and the retry share.

use std::time::Duration;

use fusebox::Backoff;

use crate::diagnostic::Findings;
use crate::value::Block;

const GROWS: &str = "enableExponentialBackoff";
const MULTIPLIER: &str = "exponentialBackoffMultiplier";
const JITTERS: &str = "enableRandomizedWait";
const FACTOR: &str = "randomizedWaitFactor";

#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub(super) wait: &'static str,
    pub(super) cap: &'static str,
    /// Whether Resilience4j keeps a parent's backoff for a block that sets its own wait.
    pub(super) keeps_parents: bool,
}

impl Schedule {
    pub(super) fn backoff(self, block: &Block, findings: &mut Findings) -> Option<Backoff> {
        self.report_idle_keys(block, findings);
        self.report_what_resilience4j_drops(block, findings);
        let mut backoff = Backoff::fixed(block.duration(self.wait)?);
        if block.flag(GROWS) {
            backoff.multiplier = block.number(MULTIPLIER)?;
            backoff.max = block.duration(self.cap);
        }
        if block.flag(JITTERS) {
            backoff.jitter = block.number(FACTOR)?;
        }
        let too_short = |wait: Duration| {
            (block.flag(GROWS) || block.flag(JITTERS)) && wait < Duration::from_millis(1)
        };
        for (key, _) in [(self.wait, Some(backoff.base)), (self.cap, backoff.max)]
            .iter()
            .filter(|it| it.1.is_some_and(too_short))
        {
            findings.error(
                &block.origin(key),
                format!("`{key}` must be at least 1ms when the wait grows or is randomized"),
            );
        }
        Some(backoff)
    }

    /// A block that turns the flag off, below the one that has these keys, means to.
    fn report_idle_keys(self, block: &Block, findings: &mut Findings) {
        for (key, flag) in [(MULTIPLIER, GROWS), (self.cap, GROWS), (FACTOR, JITTERS)] {
            let is_turned_off =
                block.is_written(flag) && distance(block, flag) < distance(block, key);
            if block.is_written(key) && !block.flag(flag) && !is_turned_off {
                findings.warning(
                    &block.origin(key),
                    format!("`{key}` has no effect, since `{flag}` is not true"),
                );
            }
        }
    }

    /// Resilience4j builds the schedule only in a block that sets the wait, and inherits it whole.
    fn report_what_resilience4j_drops(self, block: &Block, findings: &mut Findings) {
        let grows = block.flag(GROWS);
        let jitters = block.flag(JITTERS);
        let wait = self.wait;
        let in_effect = [
            (GROWS, grows),
            (MULTIPLIER, grows),
            (self.cap, grows),
            (JITTERS, jitters),
            (FACTOR, jitters),
        ];
        for (key, _) in in_effect
            .into_iter()
            .filter(|(key, is_on)| *is_on && block.is_written(key))
        {
            let is_kept_from_above = self.keeps_parents && key != FACTOR;
            let needs = match key {
                MULTIPLIER | GROWS | JITTERS => None,
                FACTOR => grows.then_some(MULTIPLIER),
                _ if jitters && block.is_written(MULTIPLIER) => Some(FACTOR),
                _ => Some(MULTIPLIER),
            };
            let why = if !block.is_written(wait) || distance(block, key) < distance(block, wait) {
                format!("its block does not set `{wait}`")
            } else if distance(block, key) > distance(block, wait) && !is_kept_from_above {
                format!("a block that inherits it sets its own `{wait}`")
            } else if let Some(needed) = needs.filter(|needed| !block.is_written(needed)) {
                format!("`{needed}` is not set")
            } else {
                continue;
            };
            findings.note(
                &block.origin(key),
                format!("`{key}` is applied here, though Resilience4j drops it because {why}"),
            );
        }
    }
}

fn distance(block: &Block, key: &str) -> Option<u8> {
    block.get(key).map(|setting| setting.distance)
}
