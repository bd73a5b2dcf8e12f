//! Decides which message goes next. The schedule has no clock, and does no I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;

use fusebox::clock::Time;

use super::attempt::{Attempt, AttemptKind, FailedAttempt, Key};
use super::evidence::FirstAttempts;
use super::held::{Held, Situation, Verdict};
use crate::Settings;

/// How many first attempts start between a message's trials. It is random, so that no message keeps
/// meeting the one dead server behind a round-robin balancer.
const TRIAL_GAP: RangeInclusive<u64> = 10..=20;

/// The gap where first attempts are scarce. A verdict then takes fewer of them, and more trials.
const SHORT_TRIAL_GAP: RangeInclusive<u64> = 1..=3;

const MAX_TRIAL_GAP: u64 = 64;

#[derive(Debug)]
pub(super) struct Schedule {
    pub(super) settings: Settings,
    fresh: VecDeque<Key>,
    deferred: VecDeque<Key>,
    held: BTreeMap<Key, Held>,
    /// The held messages that are not running, in each order in which they may be picked.
    by_trial: BTreeSet<(u64, Key)>,
    by_retry: BTreeSet<(Time, Key)>,
    by_last_attempt: BTreeSet<(u64, Key)>,
    suspects: BTreeSet<Key>,
    /// The waiting messages that have all their strikes, oldest first.
    struck_out: BTreeSet<Key>,
    /// The messages whose minimum hold time has been waived, until their next attempt ends.
    making_room: BTreeSet<Key>,
    first_attempts: FirstAttempts,
    attempts: u64,
    latest_kind: AttemptKind,
    latest_good_attempt: u64,
    rejected_in_a_row: u32,
    random: fastrand::Rng,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Disposition {
    pub(super) is_dead_letter: bool,
    pub(super) counts_against_breaker: bool,
}

impl Schedule {
    pub(super) fn new(settings: Settings, random: fastrand::Rng) -> Self {
        Self {
            settings,
            fresh: VecDeque::new(),
            deferred: VecDeque::new(),
            held: BTreeMap::new(),
            by_trial: BTreeSet::new(),
            by_retry: BTreeSet::new(),
            by_last_attempt: BTreeSet::new(),
            suspects: BTreeSet::new(),
            struck_out: BTreeSet::new(),
            making_room: BTreeSet::new(),
            first_attempts: FirstAttempts::default(),
            attempts: 0,
            latest_kind: AttemptKind::First,
            latest_good_attempt: 0,
            rejected_in_a_row: 0,
            random,
        }
    }

    pub(super) fn add(&mut self, key: Key) {
        self.fresh.push_back(key);
    }

    pub(super) fn fresh(&self) -> usize {
        self.fresh.len()
    }

    pub(super) fn deferred(&self) -> usize {
        self.deferred.len()
    }

    pub(super) fn suspects(&self) -> usize {
        self.suspects.len()
    }

    /// Returns a suspect whose attempt is due, and whose failure would be a strike.
    fn pick_strike(&self, situation: Situation) -> Option<(Key, AttemptKind)> {
        let may_strike = |key: &Key| {
            self.suspects.contains(key)
                && self
                    .held
                    .get(key)
                    .is_some_and(|held| held.may_strike(situation))
        };
        let due = self
            .by_retry
            .iter()
            .take_while(|(at, _)| *at <= situation.now);
        let key = due.map(|(_, key)| *key).find(may_strike)?;
        Some((key, AttemptKind::Retry))
    }

    pub(super) fn next_strike(&mut self, situation: Situation) -> Option<Attempt> {
        let (key, kind) = self.pick_strike(situation)?;
        Some(self.start(key, kind))
    }

    /// Puts the next new message behind the others if it `was_delivered` before. After a restart,
    /// the bad messages that were held come back in a run, and each would fail as a probe.
    pub(super) fn set_aside(&mut self, was_delivered: impl Fn(Key) -> bool) -> Option<Key> {
        let key = self.fresh.pop_front_if(|key| was_delivered(*key))?;
        self.deferred.push_back(key);
        Some(key)
    }

    pub(super) fn suggests_outage(&self) -> bool {
        self.first_attempts.suggest_outage()
    }

    pub(super) fn new_messages_fail(&self) -> bool {
        self.first_attempts.new_messages_fail()
    }

    /// Returns when a held message is next due, if no more first attempts start.
    pub(super) fn next_retry(&self) -> Option<Time> {
        self.by_retry.first().map(|(at, _)| *at)
    }

    pub(super) fn has_work(&self, now: Time) -> bool {
        self.pick(now).is_some()
    }

    /// Picks the next attempt. Trials go first. Old and new messages alternate, so that neither
    /// starves the other.
    fn pick(&self, now: Time) -> Option<(Key, AttemptKind)> {
        let trial = self
            .by_trial
            .first()
            .filter(|due| due.0 <= self.first_attempts.counts.started);
        let trial = trial.map(|(_, key)| (*key, AttemptKind::Trial));
        let retry = self.by_retry.first().filter(|(at, _)| *at <= now);
        let retry = retry.map(|(_, key)| (*key, AttemptKind::Retry));
        let old = self
            .deferred
            .front()
            .map(|key| (*key, AttemptKind::Deferred))
            .or(retry);
        let fresh = self.fresh.front().map(|key| (*key, AttemptKind::First));
        let prefers_fresh = matches!(self.latest_kind, AttemptKind::Retry | AttemptKind::Deferred);
        trial.or(if prefers_fresh {
            fresh.or(old)
        } else {
            old.or(fresh)
        })
    }

    pub(super) fn next(&mut self, now: Time) -> Option<Attempt> {
        let (key, kind) = self.pick(now)?;
        Some(self.start(key, kind))
    }

    pub(super) fn has_probe(&self, situation: Situation, may_be_held: bool) -> bool {
        self.pick_probe(situation, may_be_held).is_some()
    }

    /// Picks a new message if there is one. In a full consumer a suspect's strike comes next, since
    /// it can make room for a new message. Otherwise, if `may_be_held`, the probe is a message that
    /// was set aside, or the held one that was tried longest ago.
    fn pick_probe(&self, situation: Situation, may_be_held: bool) -> Option<(Key, AttemptKind)> {
        let is_allowed = |key: &Key| {
            self.held
                .get(key)
                .is_some_and(|held| held.not_before <= situation.now)
        };
        let held = || {
            self.by_last_attempt
                .iter()
                .map(|(_, key)| *key)
                .find(is_allowed)
        };
        let old = || match self.deferred.front() {
            _ if !may_be_held => None,
            Some(key) => Some((*key, AttemptKind::Deferred)),
            None => held().map(|key| (key, AttemptKind::Retry)),
        };
        self.fresh
            .front()
            .map(|key| (*key, AttemptKind::First))
            .or_else(|| situation.is_full.then(|| self.pick_strike(situation))?)
            .or_else(old)
    }

    pub(super) fn next_probe(
        &mut self,
        situation: Situation,
        may_be_held: bool,
    ) -> Option<Attempt> {
        // Bad messages come back first, so a later one makes a better probe.
        if self.fresh.is_empty() && may_be_held && !self.deferred.is_empty() {
            let picked = self
                .deferred
                .remove(self.random.usize(..self.deferred.len()))?;
            self.deferred.push_front(picked);
        }
        let (key, kind) = self.pick_probe(situation, may_be_held)?;
        Some(self.start(key, kind))
    }

    fn start(&mut self, key: Key, kind: AttemptKind) -> Attempt {
        match kind {
            AttemptKind::First => {
                self.fresh.pop_front();
                self.first_attempts.counts.started += 1;
            }
            AttemptKind::Deferred => drop(self.deferred.pop_front()),
            AttemptKind::Trial | AttemptKind::Retry => self.unlist(key),
        }
        self.attempts += 1;
        self.latest_kind = kind;
        Attempt {
            key,
            number: self.attempts,
            kind,
            counts: self.first_attempts.counts,
        }
    }

    /// Makes the oldest messages that have all their strikes due for a last attempt. Several go at
    /// once, so that fetching does not stop and start for each.
    pub(super) fn waive_hold_time(&mut self, now: Time) {
        if self.struck_out.is_empty() || !self.making_room.is_empty() {
            return;
        }
        let count = self.held.len().div_ceil(16);
        self.making_room = self.struck_out.iter().take(count).copied().collect();
        for key in &self.making_room {
            let Some(held) = self.held.get_mut(key) else {
                continue;
            };
            self.by_retry.remove(&(held.retry_at, *key));
            held.retry_at = now;
            held.is_hold_waived = true;
            self.by_retry.insert((now, *key));
        }
    }

    /// Removes and returns the messages that are not running, and that `is_picked` accepts.
    pub(super) fn take_waiting(&mut self, is_picked: impl Fn(Key) -> bool) -> Vec<Key> {
        let waiting = self
            .by_last_attempt
            .iter()
            .map(|(_, key)| key)
            .chain(&self.fresh)
            .chain(&self.deferred);
        let picked: BTreeSet<Key> = waiting.copied().filter(|key| is_picked(*key)).collect();
        self.fresh.retain(|key| !picked.contains(key));
        self.deferred.retain(|key| !picked.contains(key));
        for key in &picked {
            self.unlist(*key);
            self.forget(*key);
        }
        picked.into_iter().collect()
    }

    /// Puts back the message of an attempt that was refused, to be picked again.
    pub(super) fn put_back(&mut self, attempt: Attempt) {
        match self.held.remove(&attempt.key) {
            Some(held) => self.list(attempt.key, held),
            None if attempt.kind == AttemptKind::Deferred => self.deferred.push_front(attempt.key),
            None => self.fresh.push_front(attempt.key),
        }
    }

    /// Forgets a message that is not listed, and will have no more attempts.
    pub(super) fn forget(&mut self, key: Key) {
        self.held.remove(&key);
        self.suspects.remove(&key);
        self.making_room.remove(&key);
    }

    pub(super) fn succeeded(&mut self, attempt: Attempt) {
        if attempt.kind == AttemptKind::First {
            self.first_attempts.succeeded();
        } else {
            self.forget(attempt.key);
        }
        self.latest_good_attempt = self.latest_good_attempt.max(attempt.number);
        self.rejected_in_a_row = 0;
    }

    /// Once a later message has succeeded, a message's failures say nothing of the dependency. A
    /// message that was set aside runs only after such a success, or as a probe.
    pub(super) fn counts_against_breaker(&self, attempt: Attempt, is_probe: bool) -> bool {
        match self.held.get(&attempt.key) {
            Some(held) => self.latest_good_attempt < held.since_attempt,
            None => attempt.kind != AttemptKind::Deferred || is_probe,
        }
    }

    pub(super) fn failed(
        &mut self,
        failed: FailedAttempt<'_>,
        situation: Situation,
    ) -> Disposition {
        let FailedAttempt {
            attempt, failure, ..
        } = failed;
        let counts_against_breaker = self.counts_against_breaker(attempt, failed.is_probe);
        self.suspects.remove(&attempt.key);
        let earlier = self.held.remove(&attempt.key);
        self.making_room.remove(&attempt.key);
        if failure.blames_message && self.rejected_in_a_row < self.settings.max_rejected_in_a_row {
            self.rejected_in_a_row += 1;
            return Disposition {
                is_dead_letter: true,
                counts_against_breaker: false,
            };
        }
        if attempt.kind == AttemptKind::First {
            self.first_attempts.failed(failed.is_redelivery);
        }
        let since_attempt = if counts_against_breaker {
            self.attempts + 1
        } else {
            0
        };
        let new = || Held::new(failed, since_attempt, situation.now);
        let mut held = earlier.unwrap_or_else(new);
        let verdict = held.fail(failed, situation, &self.settings);
        let is_dead_letter = verdict == Verdict::DeadLetter;
        if !is_dead_letter {
            let needs_trial = verdict == Verdict::NeedsTrial;
            held.trial_at = needs_trial.then(|| self.plan_trial(&mut held, failed, situation));
            let is_suspect = matches!(verdict, Verdict::NeedsStrike | Verdict::StruckOut);
            self.suspects.extend(is_suspect.then_some(attempt.key));
            self.struck_out
                .extend((verdict == Verdict::StruckOut).then_some(attempt.key));
            self.list(attempt.key, held);
        }
        Disposition {
            is_dead_letter,
            counts_against_breaker,
        }
    }

    fn plan_trial(
        &mut self,
        held: &mut Held,
        failed: FailedAttempt<'_>,
        situation: Situation,
    ) -> u64 {
        let attempt = failed.attempt;
        // A retry that came before the trial shows that there is little traffic.
        let is_scarce =
            failed.is_ordered || situation.is_nearly_full || attempt.kind == AttemptKind::Retry;
        let gaps = if is_scarce {
            SHORT_TRIAL_GAP
        } else {
            TRIAL_GAP
        };
        // Where many attempts start together, the trial may take any place among them.
        let counts = self.first_attempts.counts;
        let longest = counts
            .beside(attempt.counts)
            .clamp(*gaps.end(), MAX_TRIAL_GAP);
        let trial_at = counts.started + self.random.u64(*gaps.start()..=longest);
        match (attempt.kind, held.trial_at) {
            (AttemptKind::Retry, Some(planned)) => return planned.min(trial_at),
            (AttemptKind::Retry, None) => held.odds.skip_to(attempt.counts),
            (AttemptKind::First | AttemptKind::Deferred | AttemptKind::Trial, _) => {}
        }
        trial_at
    }

    fn list(&mut self, key: Key, held: Held) {
        self.by_trial.extend(held.trial_at.map(|at| (at, key)));
        self.by_retry.insert((held.retry_at, key));
        self.by_last_attempt.insert((held.last_attempt, key));
        self.held.insert(key, held);
    }

    fn unlist(&mut self, key: Key) {
        let Some(held) = self.held.get(&key) else {
            return;
        };
        if let Some(at) = held.trial_at {
            self.by_trial.remove(&(at, key));
        }
        self.by_retry.remove(&(held.retry_at, key));
        self.by_last_attempt.remove(&(held.last_attempt, key));
        self.struck_out.remove(&key);
    }
}
