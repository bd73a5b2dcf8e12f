//! One shared limiter's permits: how many to lease, and for which windows.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use fusebox::clock::Time;
use fusebox::{Pattern, RateLimiter};

use super::TICK;
use super::demand::Demand;
use super::store::{Change, LEASE_TIMEOUT, LimitRequest};
use super::windows::Windows;

/// A replica leases permits for the calls of about this long. It asks again when half are gone.
const LOOKAHEAD: Duration = Duration::from_millis(500);
/// A window that had no permits left is asked again this often, since others give permits back.
const RETRY_EXHAUSTED_EVERY: Duration = Duration::from_millis(75);
/// For this long after a call, a replica keeps a permit, however small its share.
const CALLS_EXPECTED_FOR: Duration = Duration::from_secs(60);
/// A replica with nothing to request still learns this often how many replicas there are.
const RECOUNT_EVERY: Duration = Duration::from_secs(2);
const MOST_WINDOWS_AHEAD: u64 = 64;
/// A larger difference means that one of the clocks has drifted or been set.
const MAX_DRIFT: Duration = Duration::from_millis(250);

/// The leases of one shared limiter. Dropping this gives the limiter its own limit again.
#[derive(Debug)]
pub(super) struct Quota {
    limiter: RateLimiter,
    windows: Windows,
    replicas: u32,
    /// One moment on the limiter's clock and in the milliseconds of Redis.
    anchor: Option<(Time, u64)>,
    leases: BTreeMap<u64, WindowLease>,
    demand: Demand,
    responded_at: Time,
}

#[derive(Debug)]
struct WindowLease {
    span: Range<Time>,
    requested: u32,
    exhausted_at: Option<Time>,
    /// The permits that the replica gave itself while Redis was down, which Redis has yet to count.
    unreported: Option<u32>,
}

impl WindowLease {
    fn new(span: Range<Time>) -> Self {
        Self {
            span,
            requested: 0,
            exhausted_at: None,
            unreported: None,
        }
    }
}

impl Quota {
    pub(super) fn new(limiter: RateLimiter, replicas: u32) -> Self {
        Self {
            windows: Windows::of(&limiter.settings()),
            replicas,
            anchor: None,
            leases: BTreeMap::new(),
            demand: Demand::new(&limiter),
            responded_at: limiter.clock().now(),
            limiter,
        }
    }

    /// Adopts the limiter's current settings. Returns `None` if those have other windows.
    pub(super) fn carried_over_to(mut self, limiter: &RateLimiter) -> Option<Self> {
        let old = std::mem::replace(&mut self.windows, Windows::of(&limiter.settings()));
        (self.windows.millis == old.millis && self.limiter == *limiter).then_some(self)
    }

    /// Whether the quota has yet to request its first permits.
    pub(super) fn is_new(&self) -> bool {
        self.leases.is_empty()
    }

    pub(super) fn measure_demand(&mut self) {
        self.demand.measure(&self.limiter);
    }

    /// Returns the permits to take and to give back, if any. Those to give back have left the
    /// limiter.
    pub(super) fn request(&mut self) -> Option<LimitRequest> {
        let now = self.limiter.clock().now();
        let mut changes = HashMap::new();
        for (window, span) in self.windows_in_reach(now) {
            let capacity = self.windows.capacity(window);
            let target = self.target(&span, capacity, now);
            let most = self.most_at_once(capacity);
            let lease = self
                .leases
                .entry(window)
                .or_insert_with(|| WindowLease::new(span));
            let may_request = lease
                .exhausted_at
                .is_none_or(|at| lease.span.start <= now && now - at >= RETRY_EXHAUSTED_EVERY);
            let mut permits = 0;
            self.limiter.lease(lease.span.clone(), |left| {
                if let Some(unreported @ 1..) = lease.unreported {
                    permits = unreported.into();
                } else if left <= target / 2 && may_request {
                    permits = (target - left).min(most).into();
                } else if left / 2 > target {
                    permits = -i64::from(left - target);
                    return target;
                }
                left
            });
            lease.requested = permits.max(0) as u32;
            changes.extend((permits != 0).then_some((window, Change { permits, capacity })));
        }
        (self.anchor.is_none() || !changes.is_empty() || now - self.responded_at >= RECOUNT_EVERY)
            .then(|| self.request_for(changes))
    }

    /// Returns a request that gives back every unused permit.
    pub(super) fn last_request(&mut self) -> Option<LimitRequest> {
        let mut changes = HashMap::new();
        for (window, lease) in &self.leases {
            self.limiter.lease(lease.span.clone(), |left| {
                let permits = i64::from(lease.unreported.unwrap_or(0)) - i64::from(left);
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
        (!changes.is_empty()).then(|| self.request_for(changes))
    }

    fn request_for(&self, windows: HashMap<u64, Change>) -> LimitRequest {
        let lapses_at = self.redis_time(self.limiter.clock().now() + LEASE_TIMEOUT + MAX_DRIFT);
        LimitRequest {
            window_ms: self.windows.millis,
            lapses_at: lapses_at.unwrap_or(0),
            windows,
        }
    }

    pub(super) fn receive(
        &mut self,
        redis_now: u64,
        round_trip: Duration,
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
        self.responded_at = now;
        for (window, lease) in &mut self.leases {
            let unreported = lease.unreported.take().unwrap_or(0);
            if let Some(permits) = granted.get(window).filter(|_| lease.requested > 0) {
                lease.exhausted_at = (*permits < lease.requested).then_some(now);
                self.limiter.lease(lease.span.clone(), |left| {
                    left.saturating_add(*permits).saturating_sub(unreported)
                });
            }
        }
        let redis_now = redis_now + round_trip.as_millis() as u64 / 2;
        if self
            .redis_time(now)
            .is_none_or(|ours| Duration::from_millis(ours.abs_diff(redis_now)) > MAX_DRIFT)
        {
            self.limiter.end_leases();
            self.anchor = Some((now, redis_now));
            self.leases = BTreeMap::new();
        }
    }

    /// Takes an equal share of each window, or of what is left of it, while Redis is down.
    pub(super) fn take_own_share(&mut self) {
        let now = self.limiter.clock().now();
        self.anchor.get_or_insert((now, 0));
        for (window, span) in self.windows_in_reach(now) {
            let share = f64::from(self.windows.capacity(window)) / f64::from(self.replicas);
            let lease = self
                .leases
                .entry(window)
                .or_insert_with(|| WindowLease::new(span));
            if lease.unreported.is_none() && lease.exhausted_at.is_none() {
                let part = (lease.span.end - lease.span.start.max(now))
                    .div_duration_f64(self.windows.length());
                // A share of less than one permit comes to this replica in some windows only.
                let permits = (share * part + fastrand::f64()) as u32;
                self.limiter.lease(lease.span.clone(), |left| {
                    lease.unreported = Some(permits.saturating_sub(left));
                    left.max(permits)
                });
            }
        }
    }

    /// Returns how many permits to have: enough for the expected calls or, for a sudden burst, half
    /// of an equal share. That half shrinks as the window passes, so that an idle replica leaves it
    /// to the busy ones. It is less in a window that is too short for giving permits back.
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

    /// Limits one request, so that one replica cannot take a window before the others have asked.
    fn most_at_once(&self, capacity: u32) -> u32 {
        let to_keep_up = f64::from(capacity) * 3.0 * TICK.div_duration_f64(self.windows.length());
        (to_keep_up.ceil() as u32).max(capacity / self.replicas / 2)
    }

    /// Returns the current window and those that start soon or that a call may wait for, each with
    /// its span. Forgets the windows that are over.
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
        self.leases = self.leases.split_off(&first);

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
