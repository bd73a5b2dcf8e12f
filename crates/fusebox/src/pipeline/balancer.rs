use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;

use super::attempt::Attempt;
use super::call::Call;
use super::endpoint::Endpoint;
use super::plan::Guards;
use crate::breaker::{Cause, State};
use crate::clock::Time;
use crate::invalid_setting::require;
use crate::{Breaker, InvalidSetting, Pattern, Rejection};

/// The share of its traffic that an endpoint gets as it starts to ramp up.
const RAMP_START: f64 = 0.1;

/// Chooses an endpoint for each attempt, from a set that can change while it runs.
///
/// Endpoints are used round-robin. Those whose breakers would refuse are skipped, and a retry goes
/// to one that its call has not tried.
///
/// ```
/// use fusebox::pipeline::{Balancer, Ending, Endpoint, Guards};
/// use fusebox::{Breaker, Outcome, Pipeline};
///
/// # futures_lite::future::block_on(async {
/// let mut endpoints = Vec::new();
/// for address in ["10.0.0.1:80", "10.0.0.2:80"] {
///     let guards = Guards::default().breaker(Breaker::builder(address).build()?);
///     endpoints.push(Endpoint::new(address, address, guards));
/// }
/// let balancer = Balancer::new(endpoints)?;
///
/// let mut call = Pipeline::builder().build().begin();
/// let (attempt, endpoint) = balancer.attempt(&mut call).await?;
/// let record = attempt.finish(Ending::Completed(Outcome::Success));
/// assert_eq!(record.endpoint.as_deref(), Some(*endpoint.address()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # }).unwrap();
/// ```
#[derive(Debug)]
pub struct Balancer<T> {
    /// Never empty.
    endpoints: RwLock<Vec<Arc<Endpoint<T>>>>,
    ramp_up: Duration,
    next: AtomicUsize,
}

/// How suitable an endpoint is for an attempt, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Ready,
    RampingUp,
    /// The call has tried it, last at the attempt with this index.
    Tried(usize),
    RefusingUntil(Time),
}

impl<T> Balancer<T> {
    /// Fails if there is no endpoint.
    pub fn new(endpoints: Vec<Endpoint<T>>) -> Result<Self, InvalidSetting> {
        let balancer = Self {
            next: fastrand::usize(..=endpoints.len()).into(),
            endpoints: RwLock::default(),
            ramp_up: Duration::ZERO,
        };
        balancer.set_endpoints(endpoints).map(|()| balancer)
    }

    /// For this long after its breaker closes, an endpoint gets less than its share.
    pub fn ramp_up(self, ramp_up: Duration) -> Self {
        Self { ramp_up, ..self }
    }

    /// Replaces the endpoints, without disturbing attempts in flight. An empty set is an error, and
    /// changes nothing.
    pub fn set_endpoints(&self, endpoints: Vec<Endpoint<T>>) -> Result<(), InvalidSetting> {
        require(
            !endpoints.is_empty(),
            "endpoints",
            format_args!("empty"),
            "at least one",
        )?;
        let endpoints = endpoints.into_iter().map(Arc::new).collect();
        let _old = std::mem::replace(&mut *self.endpoints.write(), endpoints);
        Ok(())
    }

    /// The endpoints that it has now.
    pub fn endpoints(&self) -> Vec<Arc<Endpoint<T>>> {
        self.endpoints.read().clone()
    }

    /// As [`Call::attempt`], on the endpoint that is best once any backoff is over.
    pub async fn attempt(&self, call: &mut Call) -> Result<(Attempt, Arc<Endpoint<T>>), Rejection> {
        self.attempt_with(call, |endpoint| endpoint.guards().clone())
            .await
    }

    /// As [`attempt`](Self::attempt), where an endpoint's guards depend on the request, as keyed ones do.
    pub async fn attempt_with(
        &self,
        call: &mut Call,
        guards_of: impl Fn(&Endpoint<T>) -> Guards,
    ) -> Result<(Attempt, Arc<Endpoint<T>>), Rejection> {
        let (mut attempt, endpoint) = call
            .attempt_with(|call| self.select(call, &guards_of))
            .await?;
        call.tried.push(endpoint.id());
        attempt.endpoint = Some(endpoint.start_attempt());
        Ok((attempt, endpoint))
    }

    /// Returns the next endpoint that is ready or, if none is, the least bad.
    fn select(
        &self,
        call: &Call,
        guards_of: impl Fn(&Endpoint<T>) -> Guards,
    ) -> (Guards, Arc<Endpoint<T>>) {
        let endpoints = self.endpoints.read();
        let count = endpoints.len();
        let bound_id = call.tried.first().filter(|_| call.is_bound_to_endpoint());
        let bound = bound_id.and_then(|id| endpoints.iter().find(|endpoint| endpoint.id() == *id));
        if let Some(only) = bound.or(endpoints.first().filter(|_| count == 1)) {
            return (guards_of(only), only.clone());
        }

        let candidate = |index: usize| {
            let endpoint = &endpoints[index];
            let guards = guards_of(endpoint);
            let tried_at = call.tried.iter().rposition(|id| *id == endpoint.id());
            (self.rank(guards.own_breaker(), tried_at), index, guards)
        };
        let first = self.next.load(Relaxed) % count;
        let mut best = candidate(first);
        for index in (first + 1..count).chain(0..first) {
            if best.0 == Rank::Ready {
                break;
            }
            best = std::cmp::min_by_key(best, candidate(index), |(rank, ..)| *rank);
        }
        let (_, index, guards) = best;
        // A retry does not advance the round, or an endpoint that fails would be first every time.
        if call.tried.is_empty() {
            self.next.store(index + 1, Relaxed);
        }
        (guards, endpoints[index].clone())
    }

    fn rank(&self, breaker: Option<&Breaker>, tried_at: Option<usize>) -> Rank {
        match (breaker, tried_at) {
            (Some(breaker), _) if !breaker.would_admit() => {
                Rank::RefusingUntil(breaker.status().probe_at.unwrap_or(Time::NEVER))
            }
            (_, Some(attempt)) => Rank::Tried(attempt),
            (Some(breaker), None)
                if !self.ramp_up.is_zero() && fastrand::f64() >= self.share(breaker) =>
            {
                Rank::RampingUp
            }
            _ => Rank::Ready,
        }
    }

    fn share(&self, breaker: &Breaker) -> f64 {
        let status = breaker.status();
        if status.state != State::Closed || status.cause == Cause::Initial {
            return 1.0;
        }
        (breaker.clock().now() - status.since)
            .div_duration_f64(self.ramp_up)
            .max(RAMP_START)
    }
}
