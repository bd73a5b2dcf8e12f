use std::collections::VecDeque;
use std::time::Duration;

use super::{Call, Criterion, Measure, Needs, ProbeVerdict, Rule, RuleSettings, Trip, Verdict};
use crate::InvalidSetting;
use crate::breaker::Counts;
use crate::clock::Time;
use crate::invalid_setting::{require_count, require_millis};

const RULE: &str = "count";
const FAILURES: Criterion = Criterion {
    rule: RULE,
    measure: Measure::Other("recent failures"),
};

/// Open after a number of failures within a sliding period, however many calls succeed. Close after
/// a number of good probes in a row; one failed probe opens the breaker again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    /// How many failures open the breaker. Default 5.
    pub failures: u32,
    /// How long a failure counts for. Default 60 s.
    pub period: Duration,
    /// How many probes pass, all of which must be good. Default 1.
    pub successes: u32,
}

impl Default for Count {
    fn default() -> Self {
        Self {
            failures: 5,
            period: Duration::from_secs(60),
            successes: 1,
        }
    }
}

impl Count {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        require_count("failures", self.failures)?;
        require_millis("period", self.period)?;
        require_count("successes", self.successes)
    }
}

#[derive(Debug)]
pub(super) struct CountRule {
    settings: Count,
    /// The times of the latest failures, and no more of them than it takes to trip.
    failures: VecDeque<Time>,
}

impl CountRule {
    pub(super) fn new(settings: Count) -> Self {
        Self {
            settings,
            failures: VecDeque::new(),
        }
    }

    fn expired(&self, now: Time) -> usize {
        self.failures
            .partition_point(|at| *at + self.settings.period <= now)
    }
}

impl Rule for CountRule {
    fn needs(&self) -> Needs {
        Needs {
            probes: self.settings.successes,
            ..Needs::default()
        }
    }

    fn record(&mut self, call: Call) -> Verdict {
        if call.failed {
            let limit = self.settings.failures as usize;
            self.failures.push_back(call.at);
            let surplus = self.failures.len().saturating_sub(limit);
            self.failures.drain(..self.expired(call.at).max(surplus));
            if self.failures.len() == limit {
                return Verdict::Trip(Trip::of_counts(
                    &FAILURES,
                    limit as u64,
                    self.settings.failures,
                ));
            }
        }
        Verdict::HealthyUntil(Time::NEVER)
    }

    fn record_probe(&mut self, call: Call, so_far: Counts) -> ProbeVerdict {
        if !call.failed && so_far.calls < self.settings.successes.into() {
            return ProbeVerdict::Undecided;
        }
        ProbeVerdict::of_one(call.failed, &const { Criterion::bad_probes(RULE) })
    }

    fn window(&self, now: Time) -> Counts {
        Counts::failures((self.failures.len() - self.expired(now)) as u64)
    }

    fn clear(&mut self) {
        self.failures.clear();
    }

    fn reconfigure(&mut self, settings: &RuleSettings, now: Time) -> bool {
        let RuleSettings::Count(settings) = settings else {
            return false;
        };
        self.failures.drain(..self.expired(now));
        self.settings = *settings;
        true
    }
}
