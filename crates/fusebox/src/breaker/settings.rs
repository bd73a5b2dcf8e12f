use std::time::Duration;

use super::{Breaker, RuleSettings, State};
use crate::component::HealthIndicator;
use crate::events::EventSettings;
use crate::invalid_setting::{require, require_millis};
use crate::{Backoff, Builder, ErrorFilter, ErrorType, InvalidSetting};

/// A breaker's settings. The defaults are Resilience4j's, except that calls are not timed.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// What opens the breaker, and what closes it again. Default: [`Rate`](super::Rate).
    pub rule: RuleSettings,
    /// How long the breaker stays open; each consecutive opening takes the backoff's next step.
    /// Default: the rule's own wait, which for `Rate` is 60 s.
    pub open_wait: Option<Backoff>,
    /// Leave the open state on time, without waiting for a call. Default off.
    pub automatic_half_open: bool,
    /// The longest that the breaker stays half-open. Default: no limit.
    pub half_open_limit: Option<HalfOpenLimit>,
    /// How long a probe keeps its slot. A later result still counts. Default 60 s.
    pub probe_timeout: Duration,
    /// The state that the breaker starts in. Default closed.
    pub initial_state: State,
    /// Which error types count.
    pub errors: ErrorFilter,
    /// Which events the breaker reports.
    pub events: EventSettings,
    /// Time every call, for [`Metrics::latency`](super::Metrics::latency). Default off.
    pub latency: bool,
    /// What the breaker contributes to the health endpoint. Default: nothing.
    pub health: HealthIndicator,
}

/// A time limit on the half-open state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HalfOpenLimit {
    /// How long the breaker may stay half-open.
    pub after: Duration,
    /// The state that the breaker then enters, whatever the results so far: open or closed.
    pub then: State,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rule: RuleSettings::default(),
            open_wait: None,
            automatic_half_open: false,
            half_open_limit: None,
            probe_timeout: Duration::from_secs(60),
            initial_state: State::Closed,
            errors: ErrorFilter::default(),
            events: EventSettings::default(),
            latency: false,
            health: HealthIndicator::Off,
        }
    }
}

impl Settings {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        self.rule.validate()?;
        if let Some(wait) = self.open_wait {
            wait.validate("open_wait")?;
            require_millis("open_wait", wait.base)?;
            wait.max
                .map_or(Ok(()), |max| require_millis("open_wait.max", max))?;
        }
        if let Some(HalfOpenLimit { after, then }) = self.half_open_limit {
            require_millis("half_open_limit.after", after)?;
            let is_open_or_closed = matches!(then, State::Open | State::Closed);
            require(
                is_open_or_closed,
                "half_open_limit.then",
                then,
                "Open or Closed",
            )?;
        }
        require_millis("probe_timeout", self.probe_timeout)?;
        self.events.validate()
    }
}

impl Builder<Breaker> {
    /// Sets [`Settings::rule`].
    pub fn rule(self, rule: impl Into<RuleSettings>) -> Self {
        self.with(|settings| settings.rule = rule.into())
    }

    /// Sets [`Settings::open_wait`], to a `Duration` or a [`Backoff`].
    pub fn open_wait(self, wait: impl Into<Backoff>) -> Self {
        self.with(|settings| settings.open_wait = Some(wait.into()))
    }

    /// Sets [`Settings::automatic_half_open`].
    pub fn automatic_half_open(self, on: bool) -> Self {
        self.with(|settings| settings.automatic_half_open = on)
    }

    /// Sets [`Settings::half_open_limit`].
    pub fn half_open_limit(self, after: Duration, then: State) -> Self {
        self.with(|settings| settings.half_open_limit = Some(HalfOpenLimit { after, then }))
    }

    /// Sets [`Settings::probe_timeout`].
    pub fn probe_timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.probe_timeout = timeout)
    }

    /// Sets [`Settings::initial_state`].
    pub fn initial_state(self, state: State) -> Self {
        self.with(|settings| settings.initial_state = state)
    }

    /// Sets [`ErrorFilter::record`].
    pub fn record(self, types: impl IntoIterator<Item = ErrorType>) -> Self {
        self.with(|settings| settings.errors.record = types.into_iter().collect())
    }

    /// Sets [`ErrorFilter::ignore`].
    pub fn ignore(self, types: impl IntoIterator<Item = ErrorType>) -> Self {
        self.with(|settings| settings.errors.ignore = types.into_iter().collect())
    }

    /// Sets [`Settings::latency`].
    pub fn latency(self, on: bool) -> Self {
        self.with(|settings| settings.latency = on)
    }
}
