//! What each failure of a held message means, and how long the message then waits.
//!
//! One rule says when a suspect may go. It is dead-lettered only at a [strike](Held::may_strike) of
//! its own, once it has all its strikes, and once its minimum hold time is over or was waived.

use std::time::Duration;

use fusebox::clock::Time;
use fusebox::{Backoff, ErrorType, HasErrorType};

use super::attempt::{AttemptKind, FailedAttempt};
use super::evidence::Odds;
use crate::Settings;

const MIN_HOLD_TIME: Duration = Duration::from_secs(30);
/// An ordered message is held for less time, since the messages behind it wait as long.
const MIN_ORDERED_HOLD_TIME: Duration = Duration::from_secs(5);
/// Most outages are over in this time, so a message that still blocks others is judged on less.
const STUCK_TIME: Duration = Duration::from_secs(300);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// How the subscriber as a whole is faring.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent")]
pub(super) struct Situation {
    pub(super) now: Time,
    /// The breaker is closed, and the latest first attempts do not look like an outage.
    pub(super) others_succeed: bool,
    /// The latest messages on their first delivery failed in a run that looks like an outage.
    pub(super) new_messages_fail: bool,
    /// Few more messages may be held.
    pub(super) is_nearly_full: bool,
    pub(super) is_full: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Held {
    since: Time,
    min_hold_end: Time,
    /// The message must make room, so the minimum hold time does not apply to its next attempt.
    pub(super) is_hold_waived: bool,
    is_ordered: bool,
    /// The number of the first attempt, at any message, to start after this one's first failure.
    pub(super) since_attempt: u64,
    pub(super) odds: Odds,
    first_error: ErrorType,
    /// The error that made the message suspect. Another error may be an outage's, and is no strike.
    suspected_of: Option<ErrorType>,
    strikes: u32,
    waits: u32,
    /// How many first attempts must have started before the message's next trial.
    pub(super) trial_at: Option<u64>,
    pub(super) retry_at: Time,
    /// The end of the wait that the endpoint asked for, which holds for a probe too.
    pub(super) not_before: Time,
    pub(super) last_attempt: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    NeedsTrial,
    /// The endpoint has asked for a wait.
    NeedsWait,
    NeedsStrike,
    /// The message has all its strikes, and lacks only the minimum hold time.
    StruckOut,
    DeadLetter,
}

impl Held {
    pub(super) fn new(failed: FailedAttempt<'_>, since_attempt: u64, now: Time) -> Self {
        let first = failed.attempt;
        Self {
            since: now,
            min_hold_end: now,
            is_hold_waived: false,
            is_ordered: failed.is_ordered,
            since_attempt,
            odds: Odds::new(first.counts, first.kind == AttemptKind::First),
            first_error: failed.failure.error_type.clone(),
            suspected_of: None,
            strikes: 0,
            waits: 0,
            trial_at: None,
            retry_at: now,
            not_before: now,
            last_attempt: first.number,
        }
    }

    /// Whether the message has kept others from being fetched past its minimum hold time.
    fn blocks_others(&self, situation: Situation) -> bool {
        (self.is_ordered || situation.is_full) && situation.now >= self.min_hold_end
    }

    /// Whether a suspect's failure would be a strike, which it is unless an outage explains it.
    ///
    /// A message that keeps the others out cannot see them succeed, nor a probe close the breaker.
    /// For such a message it is enough that the last new messages showed no outage.
    pub(super) fn may_strike(&self, situation: Situation) -> bool {
        situation.others_succeed || self.blocks_others(situation) && !situation.new_messages_fail
    }

    pub(super) fn fail(
        &mut self,
        failed: FailedAttempt<'_>,
        situation: Situation,
        settings: &Settings,
    ) -> Verdict {
        let FailedAttempt {
            attempt, failure, ..
        } = failed;
        let now = situation.now;
        let is_hold_waived = std::mem::take(&mut self.is_hold_waived);
        if settings
            .give_up_after
            .is_some_and(|limit| now - self.since >= limit)
        {
            return Verdict::DeadLetter;
        }
        let interval = settings.retry_interval.max(Duration::from_millis(1));
        let backoff = Backoff::exponential(interval, 2.0).max(failed.longest_wait);
        let default = if self.is_ordered {
            MIN_ORDERED_HOLD_TIME
        } else {
            MIN_HOLD_TIME
        };
        self.min_hold_end = self.since + settings.min_hold_time.unwrap_or(default);
        self.last_attempt = attempt.number;
        self.waits = self
            .waits
            .saturating_add(u32::from(attempt.kind != AttemptKind::Trial));
        self.retry_at = now + backoff.wait(self.waits);
        if let Some(wait) = failure.retry_after() {
            self.not_before = now + wait.clamp(interval.min(MAX_RETRY_AFTER), MAX_RETRY_AFTER);
            self.retry_at = self.not_before;
            return Verdict::NeedsWait;
        }
        if attempt.kind == AttemptKind::Trial && self.odds.add_failed_trial(attempt.counts) {
            self.suspected_of = Some(failure.error_type.clone());
            self.retry_at = now + interval;
            return Verdict::NeedsStrike;
        }

        let is_stuck = self.blocks_others(situation) && now - self.since >= STUCK_TIME;
        let is_suspect = self.suspected_of.as_ref() == Some(&failure.error_type)
            || is_stuck && self.odds.suffice_when_stuck() && self.first_error == failure.error_type;
        if !is_suspect {
            return Verdict::NeedsTrial;
        }
        if attempt.kind == AttemptKind::Trial || !self.may_strike(situation) {
            return Verdict::NeedsStrike;
        }
        self.strikes = self.strikes.saturating_add(1);
        if self.strikes < settings.max_strikes.get() {
            self.retry_at = now + interval;
            Verdict::NeedsStrike
        } else if now < self.min_hold_end && !is_hold_waived {
            self.retry_at = self.retry_at.min(self.min_hold_end);
            Verdict::StruckOut
        } else {
            Verdict::DeadLetter
        }
    }
}
