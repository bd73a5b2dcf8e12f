use std::future::poll_fn;
use std::sync::Arc;

use smallvec::SmallVec;

use super::abandoned::Abandoned;
use super::attempt::{Attempt, Latency};
use super::held::Verdict;
use super::machine::{Machine, Next};
use super::plan::{GuardedPlan, Guards, Plan};
use super::record::AttemptRecord;
use super::stages::{self, Stages};
use super::timers::Timer;
use crate::clock::{Time, Wakeup};
use crate::{Breaker, Error, Outcome, Rejection};

/// How often one attempt turns to other guards, when a breaker that seemed ready refuses it.
const MAX_RESELECTIONS: u32 = 3;

/// One call through a [`Pipeline`](super::Pipeline), whose attempts are values of their own.
///
/// The call has the total deadline, the retry, and the stages that are ordered outside the retry.
/// Each [`Attempt`] has the other stages. Dropping the call cancels it.
///
/// ```
/// use fusebox::pipeline::{Ending, Guards, Next};
/// use fusebox::{Breaker, Outcome, Pipeline};
///
/// # futures_lite::future::block_on(async {
/// let replica = Breaker::builder("replica").build()?;
/// let mut call = Pipeline::builder().build().begin();
/// let first = call.attempt(&Guards::default()).await?;
/// let second = call.attempt(&Guards::default().breaker(replica.clone())).await?;
///
/// let record = second.finish(Ending::Completed(Outcome::Success));
/// first.finish(Ending::Discarded);
/// assert_eq!(call.conclude(&record), Next::Done);
/// assert_eq!(replica.metrics().totals.successes, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # }).unwrap();
/// ```
#[derive(Debug)]
#[must_use]
pub struct Call {
    machine: Machine<GuardedPlan>,
    /// Whether it has admitted an attempt since it last concluded one.
    has_attempt: bool,
    /// The ids of the endpoints that it has tried, in order.
    pub(super) tried: SmallVec<[usize; 4]>,
}

/// How far an attempt has got, where it has more phases than one wait for a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The attempt may have a long wait that others must not share, such as for its caller's request.
    /// It gives up its slot as a probe, and its result still counts.
    Waiting,
    /// The request is sent, so the attempt is timed from now. If the caller delayed it, the limits
    /// on the whole call start anew too.
    Sent {
        /// Whether the caller kept the attempt waiting.
        was_delayed: bool,
    },
    /// A response has begun, so the timers stop.
    Responded {
        /// Whether it is good so far. That passes a probe, however long the rest takes.
        is_good: bool,
    },
    /// The attempt is a stream that may never end. It gives up its slots and its time limiter, and
    /// a late start of its response is not slowness.
    Streaming,
}

impl Call {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        Self {
            machine: Machine::new(GuardedPlan::new(plan)),
            has_attempt: false,
            tried: SmallVec::new(),
        }
    }

    /// Waits until another attempt may start under `guards`: for a backoff, a permit or a slot. A
    /// refusal ends the call, unless an earlier attempt is yet to be concluded.
    pub async fn attempt(&mut self, guards: &Guards) -> Result<Attempt, Rejection> {
        let (attempt, ()) = self.attempt_with(|_| (guards.clone(), ())).await?;
        Ok(attempt)
    }

    /// As [`attempt`](Self::attempt), where `select` gives the guards once any backoff is over.
    pub(super) async fn attempt_with<T>(
        &mut self,
        mut select: impl FnMut(&Self) -> (Guards, T),
    ) -> Result<(Attempt, T), Rejection> {
        let mut reselections = 0..MAX_RESELECTIONS;
        let mut reselected = None;
        loop {
            if self.machine.is_backing_off() {
                poll_fn(|cx| self.machine.poll_wait(cx)).await?;
            }
            let (guards, selected) = reselected.take().unwrap_or_else(|| select(self));
            let is_first_attempt = self.machine.is_outside_retry();
            self.machine.stages.set_guards(guards, is_first_attempt);
            let Err(rejection) = self.admit().await else {
                return Ok((self.take_attempt(), selected));
            };
            // Another thread may have taken a breaker's last probe since it was selected.
            if matches!(rejection, Error::BreakerOpen(_)) && self.machine.stages.has_own_breaker() {
                let would_admit =
                    |guards: &Guards| guards.own_breaker().is_some_and(Breaker::would_admit);
                reselected = reselections
                    .next()
                    .map(|_| select(self))
                    .filter(|(guards, _)| would_admit(guards));
            }
            if reselected.is_some() {
                self.machine.withdraw();
            } else if self.has_attempt {
                self.machine.withdraw();
                return Err(rejection);
            } else if !self.machine.refuse(&rejection) {
                return Err(rejection);
            }
        }
    }

    async fn admit(&mut self) -> Result<(), Rejection> {
        /// Withdraws an attempt whose wait is dropped, so that it keeps no place in a queue.
        struct Waiting<'a>(&'a mut Machine<GuardedPlan>);

        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                if self.0.wait.is_some() {
                    self.0.withdraw();
                }
            }
        }

        let waiting = Waiting(&mut self.machine);
        while !waiting.0.enter(|_, _| false)? {
            poll_fn(|cx| waiting.0.poll_wait(cx)).await?;
        }
        Ok(())
    }

    fn take_attempt(&mut self) -> Attempt {
        self.has_attempt = true;
        let stages = self.machine.stages.clone();
        Attempt {
            timers: self.machine.timers,
            held: self.machine.take_attempt(),
            wakeup: Wakeup::default(),
            latency: Latency::Running {
                ticks: stages.call_clock().ticks(),
            },
            endpoint: None,
            abandoned: None,
            stages,
        }
    }

    /// Tells the stages how far one of this call's attempts has got.
    pub fn advance(&mut self, attempt: &mut Attempt, progress: Progress) {
        let Machine {
            stages,
            outer,
            timers,
            ..
        } = &mut self.machine;
        let clock = stages.call_clock();
        for (held, stages) in [(outer, &*stages), (&mut attempt.held, &attempt.stages)] {
            match progress {
                Progress::Waiting => held.free_probe_slot(stages),
                Progress::Sent { .. } => held.restart_timer(stages),
                Progress::Responded { is_good } => held.note_response(stages, is_good),
                Progress::Streaming => {
                    held.free_probe_slot(stages);
                    held.free_slot(stages);
                    if matches!(attempt.latency, Latency::Running { .. }) {
                        held.restart_timer(stages);
                        held.stop_timer(stages);
                    }
                }
            }
        }
        match progress {
            Progress::Waiting => {}
            Progress::Sent { was_delayed } => {
                if was_delayed {
                    timers.deadline.restart(clock);
                    timers.limiter.restart(clock);
                    attempt.timers = *timers;
                }
                if attempt.held.has_time_limit {
                    attempt.timers.limiter = Timer::start(clock);
                }
                attempt.latency = Latency::Running {
                    ticks: clock.ticks(),
                };
            }
            Progress::Responded { .. } => {
                attempt.latency = Latency::Measured {
                    nanos: attempt.nanos(),
                };
                attempt.timers.deadline = Timer::Off;
                attempt.timers.limiter = Timer::Off;
                attempt.timers.mostly_queued_until = Time::ZERO;
                attempt.wakeup = Wakeup::default();
            }
            Progress::Streaming => attempt.timers.limiter = Timer::Off,
        }
    }

    /// Notes that the caller has left while the dependency was being waited for.
    ///
    /// Go on with the attempt if this returns true, so that impatient callers hide no failure. It
    /// is false once abandoned attempts hold half of the bulkhead; [cancel](super::Ending::Cancelled) it then.
    #[must_use]
    pub fn abandon(&mut self, attempt: &mut Attempt) -> bool {
        attempt.abandoned = Some(Abandoned::new(&attempt.stages));
        self.advance(attempt, Progress::Waiting);
        self.machine.outer.abandon_slot(&self.machine.stages)
            && attempt.held.abandon_slot(&attempt.stages)
    }

    /// Whether `attempt` holds one of a half-open breaker's slots for probes.
    pub fn holds_probe_slot(&self, attempt: &Attempt) -> bool {
        self.machine.outer.holds_probe_slot() || attempt.held.holds_probe_slot()
    }

    /// Whether the breaker of the latest attempt would count `outcome` as a failure, or the retry
    /// would try again. With neither, whether it is a failure by default.
    pub fn is_failure(&self, outcome: &Outcome) -> bool {
        stages::is_failure(&self.machine.stages, outcome)
    }

    /// Whether the breaker of the latest attempt would count `outcome` as a success, as it does a 404.
    pub fn is_success(&self, outcome: &Outcome) -> bool {
        let breaker = || self.machine.stages.find::<Breaker>();
        *outcome == Outcome::Success || breaker().is_some_and(|breaker| breaker.is_success(outcome))
    }

    /// Decides what follows the attempt that `record` is of.
    pub fn conclude(&mut self, record: &AttemptRecord) -> Next {
        self.conclude_with(record.verdict())
    }

    /// Ends the call with `record`, where the request cannot be repeated.
    pub fn conclude_last(&mut self, record: &AttemptRecord) -> Next {
        match record.verdict() {
            Verdict::Outcome(outcome) => {
                self.conclude_with(Verdict::Outcome(&outcome.clone().no_retry()))
            }
            verdict => self.conclude_with(verdict),
        }
    }

    fn conclude_with(&mut self, verdict: Verdict<'_>) -> Next {
        self.has_attempt = false;
        self.machine.conclude(verdict)
    }

    /// Whether every attempt must go to the endpoint of the first, since that endpoint's breaker is
    /// outside the retry.
    pub(super) fn is_bound_to_endpoint(&self) -> bool {
        self.machine.stages.has_outer_breaker()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.machine.give_up(self.has_attempt);
    }
}
