//! A call's two timers: its total deadline, and its time limiter's.

use std::time::Duration;

use super::stages::Stages;
use crate::clock::Time;
use crate::time_limiter::Timeout;
use crate::{Clock, TimeLimiter};

#[derive(Clone, Copy, Debug)]
pub(super) struct Timers {
    pub(super) deadline: Timer,
    pub(super) limiter: Timer,
    /// Until this time, the attempt has spent longer in local queues than it has run.
    pub(super) mostly_queued_until: Time,
}

/// A timer's end is worked out only when something has to wait, since most calls never do.
#[derive(Clone, Copy, Debug)]
pub(super) enum Timer {
    Off,
    Started {
        ticks: u64,
    },
    /// The timer starts when its end is first asked for.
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

    /// Starts the timer anew, if it is on.
    pub(super) fn restart(&mut self, clock: &Clock) {
        if self.is_on() {
            *self = Self::start(clock);
        }
    }

    fn has_run_out(self, limit: Duration, clock: &Clock) -> bool {
        match self {
            Self::Off | Self::Primed => false,
            Self::Started { ticks } => Duration::from_nanos(clock.nanos_since(ticks)) > limit,
            Self::Ends(end) => clock.now() > end,
        }
    }

    fn end(&mut self, limit: Option<Duration>, clock: &Clock) -> Time {
        let Some(limit) = limit else {
            return Time::NEVER;
        };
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

pub(super) fn time_limit(stages: &impl Stages) -> Option<Duration> {
    stages.find().map(TimeLimiter::limit)
}

impl Timers {
    /// A constant, since a default was built on the stack and copied, which stalled every call.
    pub(super) const OFF: Self = Self {
        deadline: Timer::Off,
        limiter: Timer::Off,
        mostly_queued_until: Time::ZERO,
    };

    #[inline]
    pub(super) fn are_on(&self) -> bool {
        self.deadline.is_on() || self.limiter.is_on()
    }

    fn deadline_end(&mut self, stages: &impl Stages) -> Time {
        self.deadline.end(stages.deadline(), stages.call_clock())
    }

    fn limiter_end(&mut self, stages: &impl Stages) -> Time {
        self.limiter.end(time_limit(stages), stages.call_clock())
    }

    /// When the first of the timers ends.
    pub(super) fn end(&mut self, stages: &impl Stages) -> Time {
        self.deadline_end(stages).min(self.limiter_end(stages))
    }

    pub(super) fn time_left(&mut self, stages: &impl Stages) -> Duration {
        if self.are_on() {
            self.end(stages) - stages.call_clock().now()
        } else {
            Duration::MAX
        }
    }

    /// Whether a timer has ended, found without reading the slower clock where that can be done.
    pub(super) fn have_run_out(&self, stages: &impl Stages) -> bool {
        let has_run_out = |timer: Timer, limit: Option<Duration>| {
            limit.is_some_and(|limit| timer.has_run_out(limit, stages.call_clock()))
        };
        has_run_out(self.limiter, time_limit(stages))
            || has_run_out(self.deadline, stages.deadline())
    }

    /// The error for a call that the first of the timers has ended.
    pub(super) fn timeout(&mut self, stages: &impl Stages) -> Timeout {
        match stages.find::<TimeLimiter>() {
            Some(limiter) if self.limiter_end(stages) < self.deadline_end(stages) => {
                limiter.timeout()
            }
            _ => Timeout {
                limiter: None,
                limit: stages.deadline().unwrap_or(Duration::MAX),
            },
        }
    }

    /// Notes a wait in a local queue that began at `since`, and has just ended.
    pub(super) fn note_queued(&mut self, since: Time, clock: &Clock) {
        let waited = clock.now() - since;
        self.mostly_queued_until = self.mostly_queued_until.max(since) + waited + waited;
    }

    /// Whether time that runs out now was mostly spent in local queues, so that the dependency is
    /// not to blame. It is to blame if it has had the whole limit of its own time limiter.
    pub(super) fn was_mostly_queued(&mut self, stages: &impl Stages, has_own_limit: bool) -> bool {
        let now = stages.call_clock().now();
        now < self.mostly_queued_until && !(has_own_limit && now >= self.limiter_end(stages))
    }
}
