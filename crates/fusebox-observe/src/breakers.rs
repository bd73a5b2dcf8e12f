//! Finding breakers, and reading each against the limits of its rule.

use fusebox::breaker::{Cause, Grade, Metrics, RuleSettings, State};
use fusebox::component::HealthIndicator;
use fusebox::{Breaker, Keyed, Pattern, Registry};

use crate::problem::Problem;

/// What Resilience4j shows for a rate that is not known.
pub(crate) const NO_RATE: f32 = -1.0;
const KEYS_SHOWN: usize = 100;

/// Returns every breaker and, for each keyed breaker, the first few keys that are not closed.
pub(crate) fn shown(registry: &Registry) -> Vec<Breaker> {
    let mut breakers = registry.all::<Breaker>();
    for keyed in registry.all::<Keyed<Breaker>>() {
        let mut keys = keyed.matching(|breaker| breaker.state() != State::Closed);
        keys.sort_unstable_by(|one, other| one.name().cmp(other.name()));
        breakers.extend(keys.into_iter().take(KEYS_SHOWN));
    }
    breakers
}

/// Finds a breaker by its name. One key's breaker is named `NAME/key`.
pub(crate) fn find(registry: &Registry, name: &str) -> Result<Breaker, Problem> {
    let of_key = |(slash, _): (usize, _)| {
        registry
            .get::<Keyed<Breaker>>(&name[..slash])
            .ok()?
            .find(&name[slash + 1..])
    };
    let found = registry
        .get(name)
        .ok()
        .or_else(|| name.match_indices('/').find_map(of_key));
    found.ok_or_else(|| Problem::unknown("breaker", name))
}

/// A breaker at one moment.
#[derive(Debug)]
pub(crate) struct Reading {
    pub(crate) metrics: Metrics,
    pub(crate) limits: Limits,
    pub(crate) health: HealthIndicator,
}

/// The thresholds of a breaker's rule. Rates are percentages.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) minimum_calls: u32,
    pub(crate) failure_rate: Option<f32>,
    pub(crate) slow_call_rate: Option<f32>,
    pub(crate) failures: Option<u32>,
}

impl Reading {
    pub(crate) fn of(breaker: &Breaker) -> Self {
        let metrics = breaker.metrics();
        let settings = breaker.settings();
        let holds_probes = metrics.status.state == State::HalfOpen
            || matches!(metrics.status.cause, Cause::ProbesFailed(_));
        Self {
            limits: limits(&settings.rule, holds_probes),
            metrics,
            health: settings.health,
        }
    }

    pub(crate) fn failure_rate(&self) -> Option<f32> {
        self.has_rates().then(|| self.metrics.window.failure_rate())
    }

    pub(crate) fn slow_call_rate(&self) -> Option<f32> {
        self.has_rates()
            .then(|| self.metrics.window.slow_call_rate())
    }

    /// Whether the window has enough calls to have rates.
    fn has_rates(&self) -> bool {
        self.metrics.window.calls >= self.limits.minimum_calls.max(1).into()
    }
}

fn limits(rule: &RuleSettings, holds_probes: bool) -> Limits {
    let none = Limits::default();
    let failures = |count| Limits {
        failures: Some(count),
        ..none
    };
    match rule {
        RuleSettings::Rate(rate) => Limits {
            minimum_calls: if holds_probes {
                rate.deciding_probes()
            } else {
                rate.effective_minimum()
            },
            failure_rate: Some(rate.failure_rate),
            slow_call_rate: rate.slow_calls.map(|slow| slow.rate),
            failures: None,
        },
        _ if holds_probes => none,
        RuleSettings::Consecutive(rule) => failures(rule.failures),
        RuleSettings::Count(rule) => failures(rule.failures),
        RuleSettings::SpringRetry(rule) => failures(rule.failures),
        RuleSettings::Hystrix(rule) => Limits {
            minimum_calls: rule.minimum_calls,
            failure_rate: Some(rule.failure_rate as f32),
            ..none
        },
        RuleSettings::Sentinel(rules) => rules.first().map_or(none, |rule| {
            let percent = |ratio: f64| Some((ratio * 100.0) as f32);
            let limits = match rule.grade {
                Grade::SlowRatio { ratio, .. } => Limits {
                    slow_call_rate: percent(ratio),
                    ..none
                },
                Grade::ErrorRatio(ratio) => Limits {
                    failure_rate: percent(ratio),
                    ..none
                },
                Grade::ErrorCount(count) => failures(count),
            };
            Limits {
                minimum_calls: rule.minimum_calls,
                ..limits
            }
        }),
        RuleSettings::Custom(_) => none,
    }
}
