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
        raw_permit: Option<RawPermit>,
    }

    impl<F, J> PinnedDrop for Guarded<'_, F, J> {
        #[inline]
        fn drop(this: Pin<&mut Self>) {
            // A drop is never a failure: a panic that drops a waiting call came from other code.
            if let Some(raw_permit) = this.raw_permit {
                this.breaker.0.cancel(raw_permit);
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
            raw_permit: None,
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
        // The permit is on the stack while the call runs, so that a panic in the call unwinds
        // through it.
        let permit = match this.raw_permit.take() {
            Some(raw_permit) => Permit::new(*this.breaker, raw_permit),
            None => this.breaker.try_acquire()?,
        };
        let Poll::Ready(result) = this.future.poll(cx) else {
            *this.raw_permit = permit.into_raw();
            return Poll::Pending;
        };
        permit.record((this.judge)(&result));
        Poll::Ready(result.map_err(Error::Inner))
    }
}
