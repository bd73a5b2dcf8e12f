use std::time::Duration;

use super::{Call, Criterion, Measure, Needs, ProbeVerdict, Rule, RuleSettings, Trip, Verdict};
use crate::InvalidSetting;
use crate::breaker::Counts;
use crate::breaker::window::{CallWindow, TimeWindow};
use crate::clock::Time;
use crate::invalid_setting::{require, require_count};

const SECOND: Duration = Duration::from_secs(1);
const FAILURE_RATE: Criterion = Criterion {
    rule: "rate",
    measure: Measure::FailureRate,
};
const SLOW_CALL_RATE: Criterion = Criterion {
    rule: "rate",
    measure: Measure::SlowCallRate,
};

/// Resilience4j's rule: open when the rate of failures, or of slow calls, in a sliding window
/// reaches its limit. The probes are held to the same limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    /// Which calls count. Default: the last 100.
    pub window: Window,
    /// The fewest calls that can open the breaker. A smaller window is evaluated once it is full.
    /// Default 100.
    pub minimum_calls: u32,
    /// The percentage of failures that opens the breaker. Default 50.
    pub failure_rate: f32,
    /// When slow calls open the breaker. Default: never, so calls are not timed.
    pub slow_calls: Option<SlowCalls>,
    /// How many probes pass while the breaker is half-open. Default 10.
    pub probes: u32,
}

/// The calls that a [`Rate`] looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// This many of the latest calls.
    Calls(u32),
    /// The calls that ended in this many seconds, the current one included.
    Seconds(u32),
}

/// When slow calls open a breaker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlowCalls {
    /// A call that takes longer than this is slow, whether it fails or not.
    pub over: Duration,
    /// The percentage of slow calls that opens the breaker.
    pub rate: f32,
}

impl Default for Rate {
    fn default() -> Self {
        Self {
            window: Window::Calls(100),
            minimum_calls: 100,
            failure_rate: 50.0,
            slow_calls: None,
            probes: 10,
        }
    }
}

impl Rate {
    /// The fewest calls that the window must hold before it is evaluated.
    #[inline]
    pub fn effective_minimum(&self) -> u32 {
        match self.window {
            Window::Calls(size) => self.minimum_calls.min(size),
            Window::Seconds(_) => self.minimum_calls,
        }
    }

    /// How many probes' results decide the half-open state.
    pub fn deciding_probes(&self) -> u32 {
        self.minimum_calls.min(self.probes)
    }

    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        let percentage = |setting, rate: f32| {
            require(
                rate > 0.0 && rate <= 100.0,
                setting,
                rate,
                "above 0 and at most 100",
            )
        };
        let (Window::Calls(size) | Window::Seconds(size)) = self.window;
        require_count("window", size)?;
        require(
            self.minimum_calls > 0,
            "minimum_calls",
            self.minimum_calls,
            "at least 1",
        )?;
        percentage("failure_rate", self.failure_rate)?;
        if let Some(SlowCalls { over, rate }) = self.slow_calls {
            require(!over.is_zero(), "slow_calls.over", over, "above zero")?;
            percentage("slow_calls.rate", rate)?;
        }
        require_count("probes", self.probes)
    }

    #[inline]
    fn trip(&self, counts: Counts) -> Option<Trip> {
        let reached = |criterion, observed, limit| {
            (observed >= limit).then_some(Trip {
                criterion,
                observed,
                limit,
            })
        };
        reached(&FAILURE_RATE, counts.failure_rate(), self.failure_rate).or_else(|| {
            let limit = self.slow_calls?.rate;
            reached(&SLOW_CALL_RATE, counts.slow_call_rate(), limit)
        })
    }
}

#[derive(Debug)]
pub(super) struct RateRule {
    rate: Rate,
    calls: Calls,
}

#[derive(Debug)]
enum Calls {
    Latest(CallWindow),
    Timed(TimeWindow),
}

impl RateRule {
    pub(super) fn new(rate: Rate) -> Self {
        let calls = match rate.window {
            Window::Calls(size) => Calls::Latest(CallWindow::new(size)),
            Window::Seconds(size) => Calls::Timed(TimeWindow::new(SECOND, size)),
        };
        Self { rate, calls }
    }
}

impl Rule for RateRule {
    fn needs(&self) -> Needs {
        Needs {
            exact_time: matches!(self.calls, Calls::Timed(_)),
            slow_after: self.rate.slow_calls.map(|slow| slow.over),
            probes: self.rate.probes,
            wait_is_inclusive: true,
            ..Needs::default()
        }
    }

    fn record(&mut self, call: Call) -> Verdict {
        let (counts, stable_until) = match &mut self.calls {
            Calls::Latest(window) => (window.record(call), Time::NEVER),
            Calls::Timed(window) => (window.record(call), window.bucket_end()),
        };
        // Below the minimum even a success can trip, by being the call that reaches it. From there
        // on a success only lowers the rates, until old calls expire.
        if counts.calls < self.rate.effective_minimum().into() {
            return Verdict::Healthy;
        }
        self.rate
            .trip(counts)
            .map_or(Verdict::HealthyUntil(stable_until), Verdict::Trip)
    }

    fn record_successes(&mut self, count: u64) {
        match &mut self.calls {
            Calls::Latest(window) => window.record_successes(count),
            Calls::Timed(window) => window.record_successes(count),
        }
    }

    fn record_probe(&mut self, _: Call, so_far: Counts) -> ProbeVerdict {
        if so_far.calls < self.rate.deciding_probes().into() {
            return ProbeVerdict::Undecided;
        }
        self.rate
            .trip(so_far)
            .map_or(ProbeVerdict::Close, ProbeVerdict::Reopen)
    }

    fn window(&self, now: Time) -> Counts {
        match &self.calls {
            Calls::Latest(window) => window.counts(),
            Calls::Timed(window) => window.counts(now),
        }
    }

    fn clear(&mut self) {
        *self = Self::new(self.rate);
    }

    fn reconfigure(&mut self, settings: &RuleSettings, now: Time) -> bool {
        let RuleSettings::Rate(rate) = settings else {
            return false;
        };
        match (&mut self.calls, rate.window) {
            (Calls::Latest(window), Window::Calls(size)) => window.resize(size),
            (Calls::Timed(window), Window::Seconds(size)) => window.resize(SECOND, size, now),
            _ => return false,
        }
        self.rate = *rate;
        true
    }
}
