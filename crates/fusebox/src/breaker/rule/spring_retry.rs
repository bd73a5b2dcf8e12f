use std::time::Duration;

use super::{Call, Criterion, Measure, Needs, ProbeVerdict, Rule, RuleSettings, Trip, Verdict};
use crate::InvalidSetting;
use crate::breaker::Counts;
use crate::clock::Time;
use crate::invalid_setting::{require_count, require_millis};

const RULE: &str = "spring-retry";
const FAILURES: Criterion = Criterion {
    rule: RULE,
    measure: Measure::Other("failures"),
};

/// The rule of Spring Retry's `@CircuitBreaker`: open after a number of failures in a fixed window,
/// and close with no probe. The breaker stays open for 20 s, the `resetTimeout`, unless its
/// settings say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpringRetry {
    /// How many failures open the breaker: `maxAttempts`. Default 3.
    pub failures: u32,
    /// A window starts with the first call after the last one is over: `openTimeout`. Default 5 s.
    pub window: Duration,
}

impl Default for SpringRetry {
    fn default() -> Self {
        Self {
            failures: 3,
            window: Duration::from_secs(5),
        }
    }
}

impl SpringRetry {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        require_count("failures", self.failures)?;
        require_millis("window", self.window)
    }
}

#[derive(Debug)]
pub(super) struct SpringRetryRule {
    settings: SpringRetry,
    /// The first instant that is outside the window.
    window_end: Time,
    counts: Counts,
}

impl SpringRetryRule {
    pub(super) fn new(settings: SpringRetry) -> Self {
        Self {
            settings,
            window_end: Time::ZERO,
            counts: Counts::default(),
        }
    }
}

impl Rule for SpringRetryRule {
    fn needs(&self) -> Needs {
        let open_wait = Duration::from_secs(20);
        Needs {
            probes: 0,
            open_wait,
            wait_is_inclusive: true,
            ..Needs::default()
        }
    }

    fn record(&mut self, call: Call) -> Verdict {
        if call.at >= self.window_end {
            self.window_end = call.at + self.settings.window + Duration::from_nanos(1);
            self.counts = Counts::default();
        }
        self.counts += call.into();
        if !call.failed || self.counts.failed < self.settings.failures.into() {
            return Verdict::HealthyUntil(self.window_end);
        }
        Verdict::Trip(Trip::of_counts(
            &FAILURES,
            self.counts.failed,
            self.settings.failures,
        ))
    }

    fn record_successes(&mut self, count: u64) {
        self.counts.calls += count;
    }

    /// With this rule, a breaker is half-open only if someone sets that state by hand.
    fn record_probe(&mut self, call: Call, _: Counts) -> ProbeVerdict {
        ProbeVerdict::of_one(call.failed, &const { Criterion::bad_probes(RULE) })
    }

    fn window(&self, now: Time) -> Counts {
        if now < self.window_end {
            self.counts
        } else {
            Counts::default()
        }
    }

    fn clear(&mut self) {
        *self = Self::new(self.settings);
    }

    fn reconfigure(&mut self, settings: &RuleSettings, _: Time) -> bool {
        let RuleSettings::SpringRetry(settings) = settings else {
            return false;
        };
        self.settings = *settings;
        true
    }
}
