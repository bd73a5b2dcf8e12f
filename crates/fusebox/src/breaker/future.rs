use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::raw_permit::RawPermit;
use super::{Breaker, Permit};
use crate::{Error, Outcome};

pin_project! {
    /// A future behind a breaker. An `async fn` would hold the inner future twice.
    pub(super) struct Guarded<'a, F, J> {
        #[pin]
        future: F,
        breaker: &'a Breaker,
        judge: J,
        ticket: Option<RawPermit>,
    }

    impl<F, J> PinnedDrop for Guarded<'_, F, J> {
        #[inline]
        fn drop(this: Pin<&mut Self>) {
            // Never a failure: a panic that drops a waiting call is someone else's.
            if let Some(ticket) = this.ticket {
                this.breaker.0.cancel(ticket);
            }
        }
    }
}

impl<'a, F, J> Guarded<'a, F, J> {
    pub(super) fn new(breaker: &'a Breaker, judge: J, future: F) -> Self {
        Self {
            future,
            breaker,
            judge,
            ticket: None,
        }
    }
}

impl<T, E, F, J> Future for Guarded<'_, F, J>
where
    F: Future<Output = Result<T, E>>,
    J: Fn(&Result<T, E>) -> Outcome,
{
    type Output = Result<T, Error<E>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        // On the stack while the call runs, so that a panic in the call unwinds through it.
        let permit = match this.ticket.take() {
            Some(ticket) => Permit::new(*this.breaker, ticket),
            None => this.breaker.try_acquire()?,
        };
        let Poll::Ready(result) = this.future.poll(cx) else {
            *this.ticket = permit.into_ticket();
            return Poll::Pending;
        };
        permit.record((this.judge)(&result));
        Poll::Ready(result.map_err(Error::Inner))
    }
}
