//! One shared limiter's permits: how many to have in hand, and for which windows.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use fusebox::clock::Time;
use fusebox::{Pattern, RateLimiter};
use serde::Serialize;

use super::demand::Demand;
use super::windows::Windows;
use super::{ANSWER_LIMIT, TICK};

/// It keeps permits in hand for the calls of about this long, and asks again when half are gone.
const LOOKAHEAD: Duration = Duration::from_millis(500);
/// A window that had nothing left is asked again this often, since others give permits back.
const ASK_DRY_EVERY: Duration = Duration::from_millis(75);
/// For this long after a call it keeps a permit in hand, however small its share.
const CALLS_EXPECTED_FOR: Duration = Duration::from_secs(60);
/// With nothing to ask for, it still learns this often how many replicas there are.
const RECOUNT_EVERY: Duration = Duration::from_secs(2);
const MOST_WINDOWS_AHEAD: u64 = 64;
/// A larger difference means that one of the clocks has drifted or been set.
const MAX_DRIFT: Duration = Duration::from_millis(250);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wish {
    window_ms: u64,
    /// On the clock of Redis. By then nobody waits for the answer, and permits would go to waste.
    lapses_at: u64,
    windows: HashMap<u64, Change>,
}

#[derive(Serialize)]
struct Change {
    /// Below zero, it gives them back.
    permits: i64,
    capacity: u32,
}

/// Dropping it gives the limiter its own limit again.
#[derive(Debug)]
pub(super) struct Quota {
    limiter: RateLimiter,
    windows: Windows,
    replicas: u32,
    /// One moment on the limiter's clock and in the milliseconds of Redis.
    anchor: Option<(Time, u64)>,
    held: BTreeMap<u64, Held>,
    demand: Demand,
    heard_at: Time,
}

#[derive(Debug)]
struct Held {
    span: Range<Time>,
    asked_for: u32,
    dry_at: Option<Time>,
    /// What it gave itself while Redis was away, and Redis has yet to count.
    owed: Option<u32>,
}

impl Held {
    fn new(span: Range<Time>) -> Self {
        Self {
            span,
            asked_for: 0,
            dry_at: None,
            owed: None,
        }
    }
}

impl Quota {
    pub(super) fn new(limiter: RateLimiter, replicas: u32) -> Self {
        Self {
            windows: Windows::of(&limiter.settings()),
            replicas,
            anchor: None,
            held: BTreeMap::new(),
            demand: Demand::new(&limiter),
            heard_at: limiter.clock().now(),
            limiter,
        }
    }

    /// Itself with the limiter's present settings, unless those have other windows.
    pub(super) fn carried_over_to(mut self, limiter: &RateLimiter) -> Option<Self> {
        let old = std::mem::replace(&mut self.windows, Windows::of(&limiter.settings()));
        (self.windows.millis == old.millis && self.limiter == *limiter).then_some(self)
    }

    /// Whether it has yet to ask for its first permits.
    pub(super) fn is_new(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn measure_demand(&mut self) {
        self.demand.measure(&self.limiter);
    }

    /// What to take and to give back, if anything. What it gives back has left the limiter.
    pub(super) fn wish(&mut self) -> Option<Wish> {
        let now = self.limiter.clock().now();
        let mut changes = HashMap::new();
        for (window, span) in self.windows_in_reach(now) {
            let capacity = self.windows.capacity(window);
            let target = self.target(&span, capacity, now);
            let most = self.most_at_once(capacity);
            let held = self.held.entry(window).or_insert_with(|| Held::new(span));
            let may_ask = held
                .dry_at
                .is_none_or(|at| held.span.start <= now && now - at >= ASK_DRY_EVERY);
            let mut permits = 0;
            self.limiter.lease(held.span.clone(), |left| {
                if let Some(owed @ 1..) = held.owed {
                    permits = owed.into();
                } else if left <= target / 2 && may_ask {
                    permits = (target - left).min(most).into();
                } else if left / 2 > target {
                    permits = -i64::from(left - target);
                    return target;
                }
                left
            });
            held.asked_for = permits.max(0) as u32;
            changes.extend((permits != 0).then_some((window, Change { permits, capacity })));
        }
        (self.anchor.is_none() || !changes.is_empty() || now - self.heard_at >= RECOUNT_EVERY)
            .then(|| self.wish_for(changes))
    }

    /// Gives back all that it has in hand.
    pub(super) fn last_wish(&mut self) -> Option<Wish> {
        let mut changes = HashMap::new();
        for (window, held) in &self.held {
            self.limiter.lease(held.span.clone(), |left| {
                let permits = i64::from(held.owed.unwrap_or(0)) - i64::from(left);
                changes.insert(
                    *window,
                    Change {
                        permits,
                        capacity: self.windows.capacity(*window),
                    },
                );
                0
            });
        }
        (!changes.is_empty()).then(|| self.wish_for(changes))
    }

    fn wish_for(&self, windows: HashMap<u64, Change>) -> Wish {
        let lapses_at = self.redis_time(self.limiter.clock().now() + ANSWER_LIMIT + MAX_DRIFT);
        Wish {
            window_ms: self.windows.millis,
            lapses_at: lapses_at.unwrap_or(0),
            windows,
        }
    }

    pub(super) fn receive(
        &mut self,
        redis_now: u64,
        took: Duration,
        replicas: u32,
        granted: &HashMap<u64, u32>,
    ) {
        let now = self.limiter.clock().now();
        // Redis has just lost its data if it counts none, and the old number is the better guess.
        self.replicas = if replicas > 0 {
            replicas
        } else {
            self.replicas
        };
        self.heard_at = now;
        for (window, held) in &mut self.held {
            let owed = held.owed.take().unwrap_or(0);
            if let Some(permits) = granted.get(window).filter(|_| held.asked_for > 0) {
                held.dry_at = (*permits < held.asked_for).then_some(now);
                self.limiter.lease(held.span.clone(), |left| {
                    left.saturating_add(*permits).saturating_sub(owed)
                });
            }
        }
        let redis_now = redis_now + took.as_millis() as u64 / 2;
        if self
            .redis_time(now)
            .is_none_or(|ours| Duration::from_millis(ours.abs_diff(redis_now)) > MAX_DRIFT)
        {
            self.limiter.end_leases();
            self.anchor = Some((now, redis_now));
            self.held = BTreeMap::new();
        }
    }

    /// For when Redis is away: an equal part of each window, or of what is left of it.
    pub(super) fn take_own_share(&mut self) {
        let now = self.limiter.clock().now();
        self.anchor.get_or_insert((now, 0));
        for (window, span) in self.windows_in_reach(now) {
            let share = f64::from(self.windows.capacity(window)) / f64::from(self.replicas);
            let held = self.held.entry(window).or_insert_with(|| Held::new(span));
            if held.owed.is_none() && held.dry_at.is_none() {
                let part = (held.span.end - held.span.start.max(now))
                    .div_duration_f64(self.windows.length());
                // A share of less than one permit comes to this replica in some windows only.
                let permits = (share * part + fastrand::f64()) as u32;
                self.limiter.lease(held.span.clone(), |left| {
                    held.owed = Some(permits.saturating_sub(left));
                    left.max(permits)
                });
            }
        }
    }

    /// Enough for the calls that it expects or, for a sudden burst, half of an equal share. That half
    /// shrinks as the window passes, so that an idle replica leaves it to the busy ones. It is less in
    /// a window that is too short for giving permits back.
    fn target(&self, span: &Range<Time>, capacity: u32, now: Time) -> u32 {
        let starts_in = span.start - now;
        let left = span.end - span.start.max(now);
        let is_near = starts_in <= LOOKAHEAD / 2;
        let expected = if is_near {
            self.demand.per_second * left.min(LOOKAHEAD).as_secs_f64()
        } else {
            0.0
        };
        let reserve = f64::from(capacity / self.replicas / 2)
            * left.div_duration_f64(self.windows.length().max(LOOKAHEAD));
        let least = u32::from(now - self.demand.called_at < CALLS_EXPECTED_FOR);
        // Until a window is about to begin, the others' equal shares of it are kept for them.
        let most = if starts_in > 2 * TICK {
            capacity.div_ceil(self.replicas)
        } else {
            capacity
        };
        (expected.max(reserve).ceil() as u32).max(least).min(most)
    }

    /// So that one replica cannot take a window before the others have asked.
    fn most_at_once(&self, capacity: u32) -> u32 {
        let to_keep_up = f64::from(capacity) * 3.0 * TICK.div_duration_f64(self.windows.length());
        (to_keep_up.ceil() as u32).max(capacity / self.replicas / 2)
    }

    /// The present one, and those that start soon or that a call may wait for, each with its span.
    /// It forgets those that are over.
    fn windows_in_reach(&mut self, now: Time) -> Vec<(u64, Range<Time>)> {
        let Some(((at, redis), redis_now)) = self.anchor.zip(self.redis_time(now)) else {
            return Vec::new();
        };
        let length = self.windows.millis;
        let reach = self
            .limiter
            .settings()
            .max_wait
            .max(LOOKAHEAD / 2)
            .as_millis();
        let reach = reach.min(u128::from(MOST_WINDOWS_AHEAD * length)) as u64;
        let first = redis_now / length;
        let last = (redis_now + reach) / length;
        self.held = self.held.split_off(&first);

        let start_of =
            |window: u64| at + Duration::from_millis((window * length).saturating_sub(redis));
        (first..=last)
            .map(|window| (window, start_of(window)..start_of(window + 1)))
            .collect()
    }

    fn redis_time(&self, now: Time) -> Option<u64> {
        self.anchor
            .map(|(at, redis)| redis + (now - at).as_millis() as u64)
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        self.limiter.end_leases();
    }
}
