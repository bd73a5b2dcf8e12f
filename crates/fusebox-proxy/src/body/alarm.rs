use std::pin::Pin;
use std::task::{Context, Poll, ready};

use fusebox::Clock;
use fusebox::clock::{Sleep, Time};

/// Wakes a task to check its limits again. A body's limits move later with each frame, so the timer
/// is set anew only when it has gone off, or must go off sooner.
#[derive(Debug, Default)]
pub(crate) struct Alarm(Option<Box<(Time, Sleep)>>);

impl Alarm {
    /// Ready at `at`, or sooner.
    pub(crate) fn poll(&mut self, clock: &Clock, at: Time, cx: &mut Context<'_>) -> Poll<()> {
        if at == Time::NEVER {
            return Poll::Pending;
        }
        self.0.take_if(|timer| timer.0 > at);
        let (_, sleep) = &mut **self
            .0
            .get_or_insert_with(|| Box::new((at, clock.sleep_until(at))));
        ready!(Pin::new(sleep).poll(cx));
        self.0 = None;
        Poll::Ready(())
    }
}
