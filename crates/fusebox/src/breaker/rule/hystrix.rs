use std::time::Duration;

use super::{Call, Criterion, Measure, Needs, ProbeVerdict, Rule, RuleSettings, Trip, Verdict};
use crate::InvalidSetting;
use crate::breaker::Counts;
use crate::breaker::window::TimeWindow;
use crate::clock::Time;
use crate::invalid_setting::{require, require_count, require_millis};

const RULE: &str = "hystrix";
const ERROR_PERCENTAGE: Criterion = Criterion {
    rule: RULE,
    measure: Measure::FailureRate,
};

/// Hystrix's rule, as in 1.5.13: open when a rolling window holds enough calls and enough of them
/// failed, and let one probe decide. The breaker stays open for 5 s unless its settings say
/// otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hystrix {
    /// The fewest calls that can open the breaker: `requestVolumeThreshold`. Default 20.
    pub minimum_calls: u32,
    /// The percentage of failures that opens the breaker: `errorThresholdPercentage`. Default 50.
    pub failure_rate: u32,
    /// The length of the window: `rollingStats.timeInMilliseconds`. Default 10 s.
    pub window: Duration,
    /// In how many steps the window rolls: `rollingStats.numBuckets`. Default 10.
    pub buckets: u32,
}

impl Default for Hystrix {
    fn default() -> Self {
        Self {
            minimum_calls: 20,
            failure_rate: 50,
            window: Duration::from_secs(10),
            buckets: 10,
        }
    }
}

impl Hystrix {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        let is_percentage = (1..=100).contains(&self.failure_rate);
        require(
            is_percentage,
            "failure_rate",
            self.failure_rate,
            "from 1 to 100",
        )?;
        require_count("buckets", self.buckets)?;
        require_millis("window / buckets", self.bucket())
    }

    fn bucket(&self) -> Duration {
        self.window / self.buckets
    }
}

#[derive(Debug)]
pub(super) struct HystrixRule {
    settings: Hystrix,
    window: TimeWindow,
}

impl HystrixRule {
    pub(super) fn new(settings: Hystrix) -> Self {
        Self {
            settings,
            window: TimeWindow::new(settings.bucket(), settings.buckets),
        }
    }
}

impl Rule for HystrixRule {
    fn needs(&self) -> Needs {
        Needs {
            open_wait: Duration::from_secs(5),
            wait_is_inclusive: true,
            ..Needs::default()
        }
    }

    fn record(&mut self, call: Call) -> Verdict {
        let counts = self.window.record(call);
        // Rounded as Hystrix rounds it, so 29 of 100 is 28%.
        let percentage = (counts.failed as f64 / counts.calls as f64 * 100.0) as u64;
        if counts.calls < self.settings.minimum_calls.into() {
            Verdict::Healthy
        } else if percentage < self.settings.failure_rate.into() {
            Verdict::HealthyUntil(self.window.bucket_end())
        } else {
            Verdict::Trip(Trip::of_counts(
                &ERROR_PERCENTAGE,
                percentage,
                self.settings.failure_rate,
            ))
        }
    }

    fn record_successes(&mut self, count: u64) {
        self.window.record_successes(count);
    }

    fn record_probe(&mut self, call: Call, _: Counts) -> ProbeVerdict {
        ProbeVerdict::of_one(call.failed, &const { Criterion::bad_probes(RULE) })
    }

    fn window(&self, now: Time) -> Counts {
        self.window.counts(now)
    }

    fn clear(&mut self) {
        *self = Self::new(self.settings);
    }

    fn reconfigure(&mut self, settings: &RuleSettings, now: Time) -> bool {
        let RuleSettings::Hystrix(settings) = settings else {
            return false;
        };
        self.window.resize(settings.bucket(), settings.buckets, now);
        self.settings = *settings;
        true
    }
}
