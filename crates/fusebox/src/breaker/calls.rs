//! Making calls through a breaker.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use super::future::Guarded;
use super::{Breaker, Permit, Refusal};
use crate::{Error, Outcome};

/// Making calls.
impl Breaker {
    /// Runs `call` unless the breaker refuses it. Every `Err` is a failure, and so is a panic.
    #[inline]
    pub fn call<T, E>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, Error<E>> {
        self.call_with(Outcome::of, call)
    }

    /// Like [`call`](Self::call), but `judge` classifies the result.
    #[inline]
    pub fn call_with<T, E>(
        &self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        call: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, Error<E>> {
        let permit = self.try_acquire()?;
        let result = call();
        permit.record(judge(&result));
        result.map_err(Error::Inner)
    }

    /// Runs `future` unless the breaker refuses it, on any executor. The breaker is asked at the
    /// first poll, and a refused future is never polled.
    #[inline]
    pub fn call_async<T, E>(
        &self,
        future: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        self.call_async_with(Outcome::of, future)
    }

    /// Like [`call_async`](Self::call_async), but `judge` classifies the result.
    #[inline]
    pub fn call_async_with<T, E>(
        &self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        future: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        Guarded::new(self, judge, future)
    }

    /// Returns a permit for one call, for when the call does not fit a closure or a future.
    ///
    /// ```
    /// use fusebox::{Breaker, Outcome};
    ///
    /// let breaker = Breaker::builder("inventory").build()?;
    /// let permit = breaker.try_acquire()?;
    /// permit.record(Outcome::of_status(503));
    /// assert_eq!(breaker.metrics().window.failed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit<&Self>, Refusal> {
        Ok(Permit::new(self, self.0.admit()?))
    }

    /// Waits until the breaker admits a call. Waiting does not count as a refusal.
    pub async fn acquire(&self) -> Permit<&Self> {
        self.wait_for_permit(false).await
    }

    /// Like [`acquire`](Self::acquire), but also waits while any other probe is in flight.
    pub async fn acquire_alone(&self) -> Permit<&Self> {
        self.wait_for_permit(true).await
    }

    async fn wait_for_permit(&self, is_alone: bool) -> Permit<&Self> {
        loop {
            if let Some(raw_permit) = self.0.admit_unguarded() {
                return Permit::new(self, raw_permit);
            }
            let mut changed = self.0.changed.listen();
            let admitted = self.0.update(|locked, now| {
                let probes = &mut locked.core.machine.probes;
                probes.expire(now);
                if is_alone && probes.is_any_in_flight() {
                    return Err(probes.next_overdue());
                }
                locked
                    .admit(now)
                    .map_err(|refusal_state| refusal_state.until)
            });
            let mut expired = match admitted {
                Ok(raw_permit) => return Permit::new(self, raw_permit),
                Err(until) => self.0.clock.sleep_until(until),
            };
            poll_fn(|cx| match Pin::new(&mut changed).poll(cx) {
                Poll::Pending => Pin::new(&mut expired).poll(cx),
                ready @ Poll::Ready(()) => ready,
            })
            .await;
        }
    }
}
