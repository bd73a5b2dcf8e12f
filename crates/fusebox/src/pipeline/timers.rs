//! A call's two timers: its total deadline, and its time limiter's.

use std::time::Duration;

use super::stages::{Stage, Stages};
use crate::Clock;
use crate::clock::Time;
use crate::time_limiter::Timeout;

#[derive(Debug, Default)]
pub(super) struct Timers {
    pub(super) deadline: Timer,
    pub(super) limiter: Timer,
}

/// Its end is worked out only when something has to wait, since most calls need just its start.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Timer {
    #[default]
    Off,
    Started {
        ticks: u64,
    },
    /// It starts when its end is first asked for.
    Primed,
    Ends(Time),
}

impl Timer {
    #[inline]
    pub(super) fn start(clock: &Clock) -> Self {
        Self::Started {
            ticks: clock.ticks(),
        }
    }

    #[inline]
    pub(super) fn is_on(self) -> bool {
        !matches!(self, Self::Off)
    }

    fn has_run_out(self, limit: Duration, clock: &Clock) -> bool {
        match self {
            Self::Off | Self::Primed => false,
            Self::Started { ticks } => Duration::from_nanos(clock.nanos_since(ticks)) > limit,
            Self::Ends(end) => clock.now() > end,
        }
    }

    fn end(&mut self, limit: Duration, clock: &Clock) -> Time {
        let elapsed = match *self {
            Self::Off => return Time::NEVER,
            Self::Ends(end) => return end,
            Self::Primed => 0,
            Self::Started { ticks } => clock.nanos_since(ticks),
        };
        let end = clock.now() + limit.saturating_sub(Duration::from_nanos(elapsed));
        *self = Self::Ends(end);
        end
    }
}

impl Timers {
    #[inline]
    pub(super) fn are_on(&self) -> bool {
        self.deadline.is_on() || self.limiter.is_on()
    }

    /// When the first of them ends, and the stage that it belongs to.
    fn first<'s>(&mut self, stages: &'s impl Stages) -> Option<(Time, Stage<'s>)> {
        let end = |stage| match stage {
            Stage::Deadline(limit) => Some((self.deadline.end(limit, stages.run_clock()), stage)),
            Stage::TimeLimiter(it) => {
                Some((self.limiter.end(it.limit(), stages.run_clock()), stage))
            }
            _ => None,
        };
        (0..)
            .map_while(|index| stages.stage(index))
            .filter_map(end)
            .min_by_key(|(end, _)| *end)
    }

    pub(super) fn end(&mut self, stages: &impl Stages) -> Time {
        self.first(stages).map_or(Time::NEVER, |(end, _)| end)
    }

    pub(super) fn time_left(&mut self, stages: &impl Stages) -> Duration {
        if self.are_on() {
            self.end(stages) - stages.run_clock().now()
        } else {
            Duration::MAX
        }
    }

    /// Whether one has ended, found without reading the slower clock where that can be done.
    pub(super) fn have_run_out(&self, stages: &impl Stages) -> bool {
        (0..)
            .map_while(|index| stages.stage(index))
            .any(|stage| match stage {
                Stage::Deadline(limit) => self.deadline.has_run_out(limit, stages.run_clock()),
                Stage::TimeLimiter(it) => self.limiter.has_run_out(it.limit(), stages.run_clock()),
                _ => false,
            })
    }

    /// The error for a call that the first of them has ended.
    pub(super) fn timeout(&mut self, stages: &impl Stages) -> Timeout {
        match self.first(stages) {
            Some((_, Stage::TimeLimiter(limiter))) => limiter.timeout(),
            Some((_, Stage::Deadline(limit))) => Timeout {
                limiter: None,
                limit,
            },
            _ => Timeout {
                limiter: None,
                limit: Duration::MAX,
            },
        }
    }
}
