use super::{Call, Criterion, Measure, Needs, ProbeVerdict, Rule, RuleSettings, Trip, Verdict};
use crate::InvalidSetting;
use crate::breaker::Counts;
use crate::clock::Time;
use crate::invalid_setting::require_count;

const RULE: &str = "consecutive";
const IN_A_ROW: Criterion = Criterion {
    rule: RULE,
    measure: Measure::Other("failures in a row"),
};

/// Anypoint MQ's rule: open after this many failures in a row, and let one probe decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consecutive {
    /// How many failures in a row open the breaker.
    pub failures: u32,
}

impl Consecutive {
    pub(super) fn validate(self) -> Result<(), InvalidSetting> {
        require_count("failures", self.failures)
    }
}

#[derive(Debug)]
pub(super) struct ConsecutiveRule {
    settings: Consecutive,
    streak: u64,
}

impl ConsecutiveRule {
    pub(super) fn new(settings: Consecutive) -> Self {
        Self {
            settings,
            streak: 0,
        }
    }
}

impl Rule for ConsecutiveRule {
    fn needs(&self) -> Needs {
        Needs {
            exact_time: false,
            ..Needs::default()
        }
    }

    fn record(&mut self, call: Call) -> Verdict {
        self.streak = if call.failed { self.streak + 1 } else { 0 };
        if self.streak < self.settings.failures.into() {
            return Verdict::HealthyUntil(Time::NEVER);
        }
        Verdict::Trip(Trip::of_counts(
            &IN_A_ROW,
            self.streak,
            self.settings.failures,
        ))
    }

    fn record_successes(&mut self, _: u64) {
        self.streak = 0;
    }

    fn record_probe(&mut self, call: Call, _: Counts) -> ProbeVerdict {
        ProbeVerdict::of_one(call.failed, &const { Criterion::bad_probes(RULE) })
    }

    fn window(&self, _: Time) -> Counts {
        Counts::failures(self.streak)
    }

    fn clear(&mut self) {
        self.streak = 0;
    }

    fn reconfigure(&mut self, settings: &RuleSettings, _: Time) -> bool {
        let RuleSettings::Consecutive(settings) = settings else {
            return false;
        };
        self.settings = *settings;
        true
    }
}
