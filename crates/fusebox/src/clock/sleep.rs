use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::{Alarm, Clock, Time};

/// A future that completes at a deadline. It sets no timer until it is first found pending.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Sleep {
    clock: Clock,
    deadline: Time,
    armed: Option<(Alarm, Waker)>,
}

impl Sleep {
    pub(super) fn new(clock: Clock, deadline: Time) -> Self {
        Self { clock, deadline, armed: None }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { clock, deadline, armed } = &mut *self;
        let is_armed = armed.as_ref().is_some_and(|(_, waker)| waker.will_wake(cx.waker()));
        if !is_armed && *deadline != Time::NEVER && clock.before(*deadline).is_some() {
            *armed = Some((clock.alarm(*deadline, cx.waker().clone()), cx.waker().clone()));
        }
        // After arming, or a manual clock could pass the deadline in between, unnoticed.
        if clock.now() < *deadline { Poll::Pending } else { Poll::Ready(()) }
    }
}
