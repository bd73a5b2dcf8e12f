use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll};

use super::{Alarm, Clock, Time};

/// A future that completes at a deadline. It sets no timer until it is first found pending.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Sleep {
    clock: Clock,
    deadline: Time,
    wakeup: Wakeup,
}

impl Sleep {
    pub(super) fn new(clock: Clock, deadline: Time) -> Self {
        Self {
            clock,
            deadline,
            wakeup: Wakeup::default(),
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self {
            clock,
            deadline,
            wakeup,
        } = &mut *self;
        wakeup.poll(clock, *deadline, cx)
    }
}

/// A task's alarm, set again only when the task or the deadline changes. It is boxed since most
/// calls never set one, and each call pays for the bytes of its future.
#[derive(Debug, Default)]
pub(crate) struct Wakeup(Option<Box<(AlarmKey, Alarm)>>);

/// The deadline and the waker that an alarm was set for. The alarm holds the waker, so no other
/// waker can have these addresses, and comparing them saves a clone.
#[derive(Debug, PartialEq)]
struct AlarmKey {
    deadline: Time,
    waker: [usize; 2],
}

impl Wakeup {
    pub(crate) fn poll(&mut self, clock: &Clock, deadline: Time, cx: &mut Context<'_>) -> Poll<()> {
        let waker = [
            cx.waker().data().addr(),
            ptr::from_ref(cx.waker().vtable()).addr(),
        ];
        let key = AlarmKey { deadline, waker };
        let is_ahead = if self.0.as_ref().is_some_and(|armed| armed.0 == key) {
            // The alarm may have gone off, and will not again, so only the exact time will do.
            clock.now() < deadline
        } else {
            let is_needed = deadline != Time::NEVER;
            self.0 = is_needed.then(|| Box::new((key, clock.alarm(deadline, cx.waker().clone()))));
            // The clock is read after arming, or a manual clock could pass the deadline in between,
            // unnoticed.
            clock.before(deadline).is_some()
        };
        if is_ahead {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }
}
