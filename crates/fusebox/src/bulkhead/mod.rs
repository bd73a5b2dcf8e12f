//! Limiting how many calls run at once.

mod settings;
mod slot_cache;
mod slots;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use smol_str::SmolStr;

pub use settings::Settings;

use self::slots::Slots;
use crate::counter::Counter;
use crate::events::EventKind;
use crate::pattern_core::{Locked, PatternCore, delegate_to_core};
use crate::pipeline::{CallFuture, Run};
use crate::{Builder, Clock, Error, InvalidSetting, Outcome, Pattern, PatternKind, Rejection};

/// Lets only so many calls run at once, so that one slow dependency cannot take every thread or
/// connection. Calls that wait get their slots in order. Clones share one bulkhead.
///
/// ```
/// use fusebox::{Bulkhead, Error};
///
/// let bulkhead = Bulkhead::builder("reports").max_calls(1).build()?;
/// let permit = bulkhead.try_acquire()?;
/// assert!(matches!(bulkhead.call(|| Ok::<_, ()>(7)), Err(Error::BulkheadFull(_))));
/// drop(permit);
/// assert_eq!(bulkhead.call(|| Ok::<_, ()>(7)), Ok(7));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Bulkhead(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    core: PatternCore<Settings, Queue>,
    slots: Slots,
    /// Whether a call that finds it full may wait.
    has_queue: AtomicBool,
    refusals: Counter,
    /// How many attempts are going on after their callers have left.
    abandoned: AtomicU32,
}

/// A waiter that is taken off the queue by someone else has been given a slot.
#[derive(Debug, Default)]
struct Queue {
    waiters: BTreeMap<Place, Waker>,
    issued: u64,
}

/// A place in the queue. Its holder must [`leave`](Bulkhead::leave) unless it gets a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u64);

/// A snapshot of a bulkhead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Calls that are running.
    pub in_flight: u32,
    /// How many more could start now.
    pub available: u32,
    /// Calls that are waiting for a slot.
    pub waiting: usize,
    /// Calls refused since it was made.
    pub refusals: u64,
}

/// A bulkhead's or a thread pool's refusal of a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bulkhead {bulkhead:?} is full, with its limit of {limit} calls in flight")]
pub struct Refusal {
    pub(crate) bulkhead: SmolStr,
    pub(crate) limit: u32,
}

impl Refusal {
    /// The bulkhead's name.
    pub fn name(&self) -> &str {
        &self.bulkhead
    }
}

/// A slot in a bulkhead, freed when dropped.
#[derive(Debug)]
#[must_use = "the slot is freed as soon as this is dropped"]
pub struct Permit<'a>(&'a Bulkhead);

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.release();
    }
}

impl Bulkhead {
    /// Starts from the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    /// Runs `call` once it has a slot, waiting on this thread if that is allowed.
    #[inline]
    pub fn call<T, E>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, Error<E>> {
        if !self.0.has_queue.load(Relaxed) {
            let _permit = self.try_acquire()?;
            return call().map_err(Error::Inner);
        }
        let mut run = Run::new(self);
        run.admit_blocking().map_err(Rejection::widen)?;
        let result = call();
        run.settle(Outcome::Success);
        result.map_err(Error::Inner)
    }

    /// Runs `future` once it has a slot, on any executor.
    #[inline]
    pub fn call_async<T, E>(
        &self,
        future: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        CallFuture::once(self, |_: &Result<T, E>| Outcome::Success, future)
    }

    /// A slot, if one is free now.
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit<'_>, Refusal> {
        self.enter(|| Duration::ZERO).map(|_| Permit(self))
    }

    /// A snapshot of its slots and its queue.
    pub fn metrics(&self) -> Metrics {
        let Locked {
            settings, state, ..
        } = &*self.0.core.lock();
        let in_flight = self.0.slots.in_flight();
        let available = settings.max_calls.saturating_sub(in_flight);
        Metrics {
            in_flight,
            available,
            waiting: state.waiters.len(),
            refusals: self.0.refusals.get(),
        }
    }

    /// Takes a slot, or else a place in the queue for as long as the call may wait.
    #[inline]
    pub(crate) fn enter(
        &self,
        wait_limit: impl FnOnce() -> Duration,
    ) -> Result<Option<(Place, Duration)>, Refusal> {
        if self.0.slots.take() {
            self.0.core.routine(|| EventKind::Admitted);
            return Ok(None);
        }
        match self.0.slots.full_at() {
            Some(limit) if !self.0.has_queue.load(Relaxed) => Err(self.refuse(limit)),
            _ => self.enter_locked(wait_limit()),
        }
    }

    fn enter_locked(&self, wait_limit: Duration) -> Result<Option<(Place, Duration)>, Refusal> {
        let mut locked = self.0.core.lock();
        let Locked {
            settings,
            journal,
            state: queue,
        } = &mut *locked;
        self.0.slots.reclaim_cached();
        if self.0.slots.take() {
            journal.write(self.0.core.clock.recent(), EventKind::Admitted);
            return Ok(None);
        }
        let wait = settings.max_wait.min(wait_limit);
        let limit = settings.max_calls;
        if wait.is_zero() || queue.waiters.len() >= settings.max_waiting as usize {
            drop(locked);
            return Err(self.refuse(limit));
        }
        queue.issued += 1;
        let place = Place(queue.issued);
        queue.waiters.insert(place, Waker::noop().clone());
        self.0.slots.start_queue();
        drop(locked);
        // A slot may have been freed before the queue was flagged.
        self.serve_queue();
        Ok(Some((place, wait)))
    }

    /// Ready once the waiter has a slot.
    pub(crate) fn poll_slot(&self, place: Place, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(waker) = self.0.core.lock().state.waiters.get_mut(&place) {
            waker.clone_from(cx.waker());
            return Poll::Pending;
        }
        self.0.core.routine(|| EventKind::Admitted);
        Poll::Ready(())
    }

    /// Gives up a place, and with it the slot, if one has just been handed to it.
    pub(crate) fn leave(&self, place: Place) {
        let waker = self.0.core.lock().state.waiters.remove(&place);
        if waker.is_some() || self.0.slots.free() {
            self.serve_queue();
        }
    }

    /// The refusal of a call whose wait has run out.
    pub(crate) fn refusal(&self) -> Refusal {
        self.refuse(self.settings().max_calls)
    }

    #[inline]
    fn refuse(&self, limit: u32) -> Refusal {
        self.0.refusals.increment();
        self.0.core.routine(|| EventKind::Refused);
        Refusal {
            bulkhead: self.0.core.name.clone(),
            limit,
        }
    }

    #[inline]
    pub(crate) fn release(&self) {
        self.0.core.routine(|| EventKind::Finished);
        if self.0.slots.free() {
            self.serve_queue();
        }
    }

    /// Counts an attempt whose caller has left, unless there are as many of those as there may be.
    pub(crate) fn try_abandon(&self) -> bool {
        let most = self.max_abandoned();
        let add = |count| (count < most).then_some(count + 1);
        self.0.abandoned.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    /// Whether abandoned attempts are over their share, as they can be once the limit is lowered.
    pub(crate) fn has_too_many_abandoned(&self) -> bool {
        self.0.abandoned.load(Relaxed) > self.max_abandoned()
    }

    /// The other half of the slots is for the calls that will find out whether the dependency is back.
    fn max_abandoned(&self) -> u32 {
        (self.settings().max_calls / 2).max(1)
    }

    pub(crate) fn end_abandoned(&self) {
        self.0.abandoned.fetch_sub(1, Relaxed);
    }

    pub(crate) fn refusals(&self) -> u64 {
        self.0.refusals.get()
    }

    /// Hands the free slots to the waiters, in order.
    #[cold]
    fn serve_queue(&self) {
        let next_served = || {
            let waiters = &mut self.0.core.lock().state.waiters;
            let served = waiters
                .first_entry()
                .filter(|_| self.0.slots.take_for_queue())
                .map(|waiter| waiter.remove());
            if waiters.is_empty() {
                self.0.slots.end_queue();
            }
            served
        };
        std::iter::from_fn(next_served).for_each(Waker::wake);
    }
}

impl Pattern for Bulkhead {
    const KIND: PatternKind = PatternKind::Bulkhead;

    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), InvalidSetting> {
        settings.validate()
    }

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        let core = PatternCore::new(Self::KIND, name, clock, Queue::default());
        let bulkhead = Self(Arc::new(Shared {
            core,
            slots: Slots::default(),
            has_queue: false.into(),
            refusals: Counter::default(),
            abandoned: 0.into(),
        }));
        bulkhead.reconfigure(settings).map(|()| bulkhead)
    }

    /// Calls in flight go on, even if they are more than a new limit.
    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        settings.validate()?;
        let locked = self.0.core.configure(settings.events, settings);
        self.0.slots.set_limit(settings.max_calls);
        self.0
            .has_queue
            .store(!settings.max_wait.is_zero(), Relaxed);
        drop(locked);
        self.serve_queue();
        Ok(())
    }

    delegate_to_core!();
}
