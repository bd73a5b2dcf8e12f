//! Which message goes next, and what its result means. It has no clock, and does no I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fusebox::Backoff;
use fusebox::clock::Time;

use crate::Settings;

/// A trial is a strike only after this many first attempts in a row have succeeded.
const HEALTHY_RUN: u32 = 10;

/// How many first attempts pass between a message's trials. It is random, so that no message keeps
/// meeting the one dead server behind a round-robin balancer.
const TRIAL_GAP: std::ops::RangeInclusive<u64> = 10..=20;

/// Names a message for as long as the subscriber has it.
pub(super) type Key = u64;

/// One attempt at a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Turn {
    pub(super) key: Key,
    /// Turns are numbered as they start.
    number: u64,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    First,
    Trial,
    /// At once after a failed trial.
    SecondTry,
    Retry,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Fate {
    pub(super) is_dead_letter: bool,
    pub(super) counts_against_breaker: bool,
}

#[derive(Clone, Copy, Debug)]
struct Held {
    since: Time,
    /// The number of the first turn to start after its first failure.
    since_turn: u64,
    failures: u32,
    strikes: u32,
    trial_at: u64,
    retry_at: Time,
    last_turn: u64,
    owes_second_try: bool,
}

#[derive(Debug)]
pub(super) struct Schedule {
    pub(super) settings: Settings,
    fresh: VecDeque<Key>,
    held: BTreeMap<Key, Held>,
    /// The held messages that are not running, in each order in which they may be picked.
    by_trial: BTreeSet<(u64, Key)>,
    by_retry: BTreeSet<(Time, Key)>,
    by_last_turn: BTreeSet<(u64, Key)>,
    turns: u64,
    first_attempts: u64,
    first_successes_in_a_row: u32,
    latest_good_turn: u64,
    rejected_in_a_row: u32,
    random: fastrand::Rng,
}

impl Schedule {
    pub(super) fn new(settings: Settings, random: fastrand::Rng) -> Self {
        Self {
            settings,
            fresh: VecDeque::new(),
            held: BTreeMap::new(),
            by_trial: BTreeSet::new(),
            by_retry: BTreeSet::new(),
            by_last_turn: BTreeSet::new(),
            turns: 0,
            first_attempts: 0,
            first_successes_in_a_row: 0,
            latest_good_turn: 0,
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

    pub(super) fn is_held(&self, key: Key) -> bool {
        self.held.contains_key(&key)
    }

    /// When a held message is next due, if no more first attempts finish.
    pub(super) fn next_retry(&self) -> Option<Time> {
        self.by_retry.first().map(|(at, _)| *at)
    }

    pub(super) fn has_work(&self, now: Time) -> bool {
        self.pick(now).is_some()
    }

    /// Trials that are due, then new messages, then held ones whose wait is over.
    fn pick(&self, now: Time) -> Option<(Key, Kind)> {
        let trial = self.by_trial.first().filter(|(at, _)| *at <= self.first_attempts);
        let retry = self.by_retry.first().filter(|(at, _)| *at <= now);
        (trial.map(|(_, key)| (*key, Kind::Trial)))
            .or(self.fresh.front().map(|key| (*key, Kind::First)))
            .or(retry.map(|(_, key)| (*key, Kind::Retry)))
    }

    pub(super) fn next(&mut self, now: Time) -> Option<Turn> {
        let (key, kind) = self.pick(now)?;
        Some(self.start(key, kind))
    }

    /// A new message, or else, if `may_be_held`, the one that was tried longest ago.
    pub(super) fn next_probe(&mut self, may_be_held: bool) -> Option<Turn> {
        let held = self.by_last_turn.first().filter(|_| may_be_held).map(|it| (it.1, Kind::Retry));
        let (key, kind) = self.fresh.front().map(|key| (*key, Kind::First)).or(held)?;
        Some(self.start(key, kind))
    }

    fn start(&mut self, key: Key, mut kind: Kind) -> Turn {
        if kind == Kind::First {
            self.fresh.pop_front();
        } else if self.unlist(key).is_some_and(|held| held.owes_second_try) && kind == Kind::Trial {
            kind = Kind::SecondTry;
        }
        self.turns += 1;
        Turn { key, number: self.turns, kind }
    }

    /// Forgets the messages that are waiting, and for which `is_gone` holds.
    pub(super) fn remove_waiting(&mut self, mut is_gone: impl FnMut(Key) -> bool) {
        self.fresh.retain(|key| !is_gone(*key));
        let gone: Vec<_> =
            self.by_trial.iter().map(|it| it.1).filter(|key| is_gone(*key)).collect();
        for key in gone {
            self.unlist(key);
            self.held.remove(&key);
        }
    }

    /// For a turn that must wait.
    pub(super) fn put_back(&mut self, turn: Turn) {
        match self.held.get(&turn.key) {
            Some(held) => self.list(turn.key, *held),
            None => self.fresh.push_front(turn.key),
        }
    }

    /// For a turn that will never be made.
    pub(super) fn forget(&mut self, turn: Turn) {
        self.held.remove(&turn.key);
    }

    pub(super) fn succeeded(&mut self, turn: Turn) {
        self.finish(turn, true);
        self.held.remove(&turn.key);
        self.latest_good_turn = self.latest_good_turn.max(turn.number);
        self.rejected_in_a_row = 0;
    }

    pub(super) fn failed(
        &mut self,
        turn: Turn,
        blames_message: bool,
        now: Time,
        longest_wait: Duration,
    ) -> Fate {
        let earlier = self.held.remove(&turn.key);
        if blames_message && self.rejected_in_a_row < self.settings.max_rejected_in_a_row {
            self.rejected_in_a_row += 1;
            return Fate { is_dead_letter: true, counts_against_breaker: false };
        }
        self.finish(turn, false);
        let mut held = earlier.unwrap_or(Held {
            since: now,
            since_turn: self.turns + 1,
            failures: 0,
            strikes: 0,
            trial_at: 0,
            retry_at: now,
            last_turn: 0,
            owes_second_try: false,
        });
        // Once a later message has succeeded, this one's failures say nothing of the dependency.
        let counts_against_breaker = self.latest_good_turn < held.since_turn;
        let is_healthy = self.first_successes_in_a_row >= HEALTHY_RUN;
        held.strikes += u32::from(is_healthy && turn.kind == Kind::SecondTry);
        let is_overdue = self.settings.give_up_after.is_some_and(|limit| now - held.since >= limit);
        if held.strikes >= self.settings.max_strikes.get() || is_overdue {
            return Fate { is_dead_letter: true, counts_against_breaker };
        }

        let owed_second_try = held.owes_second_try;
        held.owes_second_try = is_healthy && turn.kind == Kind::Trial;
        if !held.owes_second_try && (turn.kind != Kind::Retry || owed_second_try) {
            held.trial_at = self.first_attempts + self.random.u64(TRIAL_GAP);
        }
        held.failures = held.failures.saturating_add(1);
        let interval = self.settings.retry_interval.max(Duration::from_millis(1));
        held.retry_at =
            now + Backoff::exponential(interval, 2.0).max(longest_wait).wait(held.failures);
        held.last_turn = turn.number;
        self.list(turn.key, held);
        Fate { is_dead_letter: false, counts_against_breaker }
    }

    fn finish(&mut self, turn: Turn, is_success: bool) {
        if turn.kind == Kind::First {
            self.first_attempts += 1;
            self.first_successes_in_a_row =
                if is_success { self.first_successes_in_a_row.saturating_add(1) } else { 0 };
        }
    }

    fn list(&mut self, key: Key, held: Held) {
        self.by_trial.insert((held.trial_at, key));
        self.by_retry.insert((held.retry_at, key));
        self.by_last_turn.insert((held.last_turn, key));
        self.held.insert(key, held);
    }

    fn unlist(&mut self, key: Key) -> Option<Held> {
        let held = *self.held.get(&key)?;
        self.by_trial.remove(&(held.trial_at, key));
        self.by_retry.remove(&(held.retry_at, key));
        self.by_last_turn.remove(&(held.last_turn, key));
        Some(held)
    }
}
