use std::time::Duration;

use super::{Call, Criterion, Measure, Needs, ProbeVerdict, Rule, RuleSettings, Trip, Verdict};
use crate::InvalidSetting;
use crate::breaker::Counts;
use crate::breaker::window::TimeWindow;
use crate::clock::Time;
use crate::invalid_setting::{require, require_millis};

const RULE: &str = "sentinel";
const SLOW_RATIO: Criterion = Criterion {
    rule: RULE,
    measure: Measure::SlowCallRate,
};
const ERROR_RATIO: Criterion = Criterion {
    rule: RULE,
    measure: Measure::FailureRate,
};
const ERROR_COUNT: Criterion = Criterion {
    rule: RULE,
    measure: Measure::Other("failures"),
};

/// One of Sentinel's degrade rules: open when a measure goes above its limit within one fixed
/// interval, and let one probe decide.
///
/// A breaker can have several of these rules. The first to trip sets the wait, and evaluates the
/// probe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sentinel {
    /// What the rule measures, and the limit.
    pub grade: Grade,
    /// How long the breaker stays open, unless its own settings say: `timeWindow`.
    pub open_wait: Duration,
    /// The fewest calls that can open the breaker: `minRequestAmount`. Default 5.
    pub minimum_calls: u32,
    /// The counts start over at each multiple of this: `statIntervalMs`. Default 1 s.
    pub interval: Duration,
}

/// What a [`Sentinel`] rule measures. The rule trips above the limit, not at it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grade {
    /// The share of calls that are slow. Failures do not matter, not even a probe's.
    SlowRatio {
        /// A call that takes longer than this is slow.
        over: Duration,
        /// From 0 to 1. At 1, the rule trips when every call is slow.
        ratio: f64,
    },
    /// The share of calls that fail, from 0 to 1. At 1, the rule never trips.
    ErrorRatio(f64),
    /// The number of calls that fail.
    ErrorCount(u32),
}

impl Sentinel {
    /// A rule with the default minimum and interval.
    pub const fn new(grade: Grade, open_wait: Duration) -> Self {
        Self {
            grade,
            open_wait,
            minimum_calls: 5,
            interval: Duration::from_secs(1),
        }
    }

    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        if let Grade::SlowRatio { ratio, .. } | Grade::ErrorRatio(ratio) = self.grade {
            require(
                (0.0..=1.0).contains(&ratio),
                "grade",
                self.grade,
                "a ratio from 0 to 1",
            )?;
        }
        require_millis("open_wait", self.open_wait)?;
        require_millis("interval", self.interval)
    }

    fn slow_after(&self) -> Option<Duration> {
        if let Grade::SlowRatio { over, .. } = self.grade {
            Some(over)
        } else {
            None
        }
    }

    fn is_slow(&self, call: Call) -> bool {
        self.slow_after().is_some_and(|over| call.elapsed() > over)
    }

    fn trip(&self, counts: Counts) -> Option<Trip> {
        let is_above = |part: u64, ratio| part as f64 / counts.calls as f64 > ratio;
        let of_ratio = |criterion, observed, ratio: f64| Trip {
            criterion,
            observed,
            limit: (ratio * 100.0) as f32,
        };
        match self.grade {
            Grade::SlowRatio { ratio, .. } => (is_above(counts.slow, ratio)
                || counts.slow == counts.calls)
                .then(|| of_ratio(&SLOW_RATIO, counts.slow_call_rate(), ratio)),
            Grade::ErrorRatio(ratio) => is_above(counts.failed, ratio)
                .then(|| of_ratio(&ERROR_RATIO, counts.failure_rate(), ratio)),
            Grade::ErrorCount(limit) => (counts.failed > limit.into())
                .then(|| Trip::of_counts(&ERROR_COUNT, counts.failed, limit)),
        }
    }
}

/// The Sentinel rules of one breaker. There is always at least one.
#[derive(Debug)]
pub(super) struct SentinelRules {
    rules: Vec<(Sentinel, TimeWindow)>,
    last_tripped: usize,
}

impl SentinelRules {
    pub(super) fn new(rules: &[Sentinel]) -> Self {
        let rules = rules
            .iter()
            .map(|rule| (*rule, TimeWindow::new(rule.interval, 1)));
        Self {
            rules: rules.collect(),
            last_tripped: 0,
        }
    }
}

impl Rule for SentinelRules {
    fn needs(&self) -> Needs {
        Needs {
            slow_after: self
                .rules
                .iter()
                .filter_map(|(rule, _)| rule.slow_after())
                .min(),
            open_wait: self.rules[self.last_tripped].0.open_wait,
            ..Needs::default()
        }
    }

    fn record(&mut self, call: Call) -> Verdict {
        let mut stable_until = Time::NEVER;
        let mut first_trip = None;
        for (index, (rule, window)) in self.rules.iter_mut().enumerate() {
            let counts = window.record(Call {
                slow: rule.is_slow(call),
                ..call
            });
            if counts.calls < rule.minimum_calls.into() {
                stable_until = Time::ZERO;
            } else {
                stable_until = stable_until.min(window.bucket_end());
                first_trip = first_trip.or(rule.trip(counts).map(|trip| (index, trip)));
            }
        }
        let Some((index, trip)) = first_trip else {
            return Verdict::HealthyUntil(stable_until);
        };
        self.last_tripped = index;
        Verdict::Trip(trip)
    }

    fn record_successes(&mut self, count: u64) {
        self.rules
            .iter_mut()
            .for_each(|(_, window)| window.record_successes(count));
    }

    fn record_probe(&mut self, call: Call, _: Counts) -> ProbeVerdict {
        let rule = self.rules[self.last_tripped].0;
        let is_bad = if rule.slow_after().is_some() {
            rule.is_slow(call)
        } else {
            call.failed
        };
        ProbeVerdict::of_one(is_bad, &const { Criterion::bad_probes(RULE) })
    }

    fn window(&self, now: Time) -> Counts {
        self.rules[self.last_tripped].1.counts(now)
    }

    fn clear(&mut self) {
        for (rule, window) in &mut self.rules {
            *window = TimeWindow::new(rule.interval, 1);
        }
    }

    fn reconfigure(&mut self, settings: &RuleSettings, now: Time) -> bool {
        let RuleSettings::Sentinel(rules) = settings else {
            return false;
        };
        if rules.len() != self.rules.len() {
            return false;
        }
        for ((rule, window), changed) in self.rules.iter_mut().zip(rules) {
            window.resize(changed.interval, 1, now);
            *rule = *changed;
        }
        true
    }
}
