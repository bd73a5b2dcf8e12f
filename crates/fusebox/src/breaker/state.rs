use std::fmt;

use super::Trip;
use crate::clock::Time;

/// A breaker's state. A breaker moves among the first three by itself, and into the others only by
/// hand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    /// Calls pass, and the rule watches their results.
    #[default]
    Closed,
    /// Calls are refused until the wait is over.
    Open,
    /// A few calls pass as probes, and their results decide the next state.
    HalfOpen,
    /// Calls are refused, with no end.
    ForcedOpen,
    /// Calls pass, and nothing is recorded.
    Disabled,
    /// Calls pass and are recorded, but the breaker never opens.
    MetricsOnly,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 6] = [
        Self::Closed,
        Self::Open,
        Self::HalfOpen,
        Self::ForcedOpen,
        Self::Disabled,
        Self::MetricsOnly,
    ];

    /// The state's name in Resilience4j, such as `HALF_OPEN`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "CLOSED",
            Self::Open => "OPEN",
            Self::HalfOpen => "HALF_OPEN",
            Self::ForcedOpen => "FORCED_OPEN",
            Self::Disabled => "DISABLED",
            Self::MetricsOnly => "METRICS_ONLY",
        }
    }

    /// Whether calls may be refused in this state: open, half-open or forced open.
    pub fn may_refuse(self) -> bool {
        matches!(self, Self::Open | Self::HalfOpen | Self::ForcedOpen)
    }

    /// Whether only an operator can take a breaker out of this state.
    pub fn is_override(self) -> bool {
        matches!(self, Self::ForcedOpen | Self::Disabled | Self::MetricsOnly)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What an operator can tell a breaker to do. See [`Registry::steer`](crate::Registry::steer).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Override {
    /// Refuse every call until told otherwise.
    ForceOpen,
    /// Pass every call, and record none, until told otherwise.
    Disable,
    /// Close, with an empty window.
    Close,
    /// Close, with an empty window, and report a reset.
    Reset,
}

/// Why a breaker entered a state.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cause {
    /// The breaker was created in this state.
    Initial,
    /// The rule tripped while the breaker was closed.
    Tripped(Trip),
    /// The wait in the open state ended.
    WaitOver,
    /// The probes failed the rule.
    ProbesFailed(Trip),
    /// The probes succeeded.
    ProbesSucceeded,
    /// The half-open state reached its time limit.
    HalfOpenTooLong,
    /// Someone set the state by hand.
    Manual,
    /// Other replicas in the fleet tripped.
    Adopted,
    /// Another replica's probes succeeded.
    OthersRecovered,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Initial => f.write_str("it started in this state"),
            Self::Tripped(trip) => trip.fmt(f),
            Self::WaitOver => f.write_str("its wait is over"),
            Self::ProbesFailed(trip) => write!(f, "in its probes, {trip}"),
            Self::ProbesSucceeded => f.write_str("its probes were good"),
            Self::HalfOpenTooLong => f.write_str("its probes reached no verdict in time"),
            Self::Manual => f.write_str("it was set by hand"),
            Self::Adopted => f.write_str("other replicas tripped"),
            Self::OthersRecovered => f.write_str("another replica's probes were good"),
        }
    }
}

/// A breaker's state, with its reason and its timing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The state.
    pub state: State,
    /// Why the breaker is in that state.
    pub cause: Cause,
    /// When the breaker entered that state.
    pub since: Time,
    /// When the wait ends, if the breaker is open.
    pub probe_at: Option<Time>,
}

/// A change of state.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transition {
    /// The state that the breaker left.
    pub from: State,
    /// The state that the breaker entered.
    pub to: State,
    /// The cause of the change.
    pub cause: Cause,
    /// When the wait ends, if the breaker opened.
    pub probe_at: Option<Time>,
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}: {}", self.from, self.to, self.cause)
    }
}
