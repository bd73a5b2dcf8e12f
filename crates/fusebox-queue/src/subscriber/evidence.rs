//! How the other messages fare, which is what tells a bad message from an outage.

/// A message is suspect once a good one would have failed as often less than once in this many.
const SUSPECT_ODDS: f64 = 1e7;

/// The odds that suffice for a message that has long kept others out, and can have no more trials.
const STUCK_ODDS: f64 = 1e3;

/// The most that one trial can count for, however many other messages succeeded around it.
const MAX_TRIAL_ODDS: f64 = 32.0;

/// A run of failures that the usual share would give less often than this looks like an outage.
const OUTAGE_CHANCE: f64 = 1e-3;

/// About how many first attempts the usual share of failures is taken over.
const MEMORY: f64 = 64.0;

/// The first attempts so far: how many have started, have finished, and have failed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) started: u64,
    attempts: u64,
    failures: u64,
}

impl Counts {
    /// Returns about how many first attempts have run beside an attempt that started at `start`.
    pub(super) fn beside(self, start: Self) -> u64 {
        (self.started - start.started).max(self.attempts - start.attempts)
    }
}

#[derive(Debug, Default)]
pub(super) struct FirstAttempts {
    pub(super) counts: Counts,
    /// A moving average of the share that fail, as of the latest success.
    usual_share: f64,
    failures_in_a_row: i32,
    /// How many of those failures were of messages on their first delivery.
    new_failures_in_a_row: i32,
}

impl FirstAttempts {
    pub(super) fn succeeded(&mut self) {
        const KEPT: f64 = 1.0 - 1.0 / MEMORY;
        self.counts.attempts += 1;
        self.new_failures_in_a_row = 0;
        let run = std::mem::take(&mut self.failures_in_a_row);
        if run > 0 {
            self.usual_share = 1.0 - (1.0 - self.usual_share) * KEPT.powi(run);
        }
        // The floor keeps the share from becoming a denormal number, which is slow.
        self.usual_share = (self.usual_share * KEPT).max(1e-9);
    }

    pub(super) fn failed(&mut self, is_redelivery: bool) {
        self.counts.attempts += 1;
        self.counts.failures += 1;
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        if !is_redelivery {
            self.new_failures_in_a_row = self.new_failures_in_a_row.saturating_add(1);
        }
    }

    /// Whether more first attempts have just failed in a row than bad messages account for.
    pub(super) fn suggest_outage(&self) -> bool {
        self.is_outage(self.failures_in_a_row)
    }

    /// Whether the first attempts suggest an outage even without the redeliveries among them. Bad
    /// messages that another subscriber held come back in a run, which is no sign of an outage.
    pub(super) fn new_messages_fail(&self) -> bool {
        self.is_outage(self.new_failures_in_a_row)
    }

    fn is_outage(&self, run: i32) -> bool {
        run > 1 && self.usual_share.powi(run - 1) < OUTAGE_CHANCE
    }
}

/// The odds against one message's failures being chance.
///
/// If F of the N first attempts beside a trial failed, a failed trial multiplies the odds by
/// (N + 1) / (F + 1). For a good message that factor averages at most 1, whatever the failure rate
/// is, so its odds reach X with a chance of at most 1 / X.
#[derive(Clone, Copy, Debug)]
pub(super) struct Odds {
    odds: f64,
    /// The counts when the latest trial started.
    since: Counts,
}

impl Odds {
    /// Creates the odds for a message whose first attempt began at `start`. If that attempt
    /// `is_counted`, it is left out, since it is no evidence about its own message.
    pub(super) fn new(mut start: Counts, is_counted: bool) -> Self {
        start.attempts += u64::from(is_counted);
        start.failures += u64::from(is_counted);
        Self {
            odds: 1.0,
            since: start,
        }
    }

    /// Leaves out the first attempts up to `now`, which are too old to speak for the next trial.
    pub(super) fn skip_to(&mut self, now: Counts) {
        self.since = now;
    }

    pub(super) fn suffice_when_stuck(&self) -> bool {
        self.odds >= STUCK_ODDS
    }

    /// Adds a failed trial that began at `start`. Returns whether the message is now suspect, and
    /// if so resets the odds.
    pub(super) fn add_failed_trial(&mut self, start: Counts) -> bool {
        let attempts = start.attempts.saturating_sub(self.since.attempts);
        let failures = start.failures.saturating_sub(self.since.failures);
        self.odds *= ((attempts + 1) as f64 / (failures + 1) as f64).min(MAX_TRIAL_ODDS);
        self.since = start;
        let is_suspect = self.odds >= SUSPECT_ODDS;
        if is_suspect {
            self.odds = 1.0;
        }
        is_suspect
    }
}
