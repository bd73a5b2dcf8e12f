use std::future::ready;
use std::rc::Rc;

use fusebox::{Error, ManualClock, ThreadPool, TimeLimiter};

use crate::support::{DOWN, Task, UP, eventually, hang, millis, secs};
use crate::thread_pool::held;

fn of_a_second() -> (TimeLimiter, ManualClock) {
    let clock = ManualClock::new();
    (
        TimeLimiter::builder("inventory")
            .clock(&clock)
            .build()
            .unwrap(),
        clock,
    )
}

#[test]
fn at_the_limit_the_future_is_dropped() {
    let (limiter, clock) = of_a_second();
    let resource = Rc::new(());
    let held = resource.clone();
    let mut call = Task::waiting(limiter.call_async(async move {
        let result = hang().await;
        drop(held);
        result
    }));
    clock.advance(millis(999));
    assert!(call.run().is_none());
    clock.advance(millis(1));
    let error = call.run().unwrap().unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"time limiter "inventory" ended the call after 1s"#
    );
    assert_eq!(Rc::strong_count(&resource), 1);
}

#[test]
fn time_spent_before_the_first_wait_counts() {
    let (limiter, clock) = of_a_second();
    let mut call = Task::waiting(limiter.call_async(async {
        clock.advance(millis(900));
        hang().await
    }));
    clock.advance(millis(100));
    assert!(call.run().is_some());
}

#[test]
fn metrics_count_each_ending() {
    let (limiter, clock) = of_a_second();
    for result in [UP, UP, DOWN] {
        assert_eq!(
            Task::new(limiter.call_async(ready(result))).run(),
            Some(result.map_err(Error::Inner))
        );
    }
    let mut hung = Task::waiting(limiter.call_async(hang()));
    clock.advance(secs(1));
    hung.run().unwrap().unwrap_err();
    let metrics = limiter.metrics();
    assert_eq!(
        (metrics.successes, metrics.failures, metrics.timeouts),
        (2, 1, 1)
    );
}

#[test]
fn blocking_work_is_left_running_on_the_pool() {
    let (limiter, clock) = of_a_second();
    let pool = ThreadPool::builder("files").build().unwrap();
    assert_eq!(limiter.call_on(&pool, || DOWN), Err(Error::Inner("down")));
    let (hold, call) = held();
    let outlasts_the_limit = move || {
        clock.advance(secs(1));
        call()
    };
    assert!(matches!(
        limiter.call_on(&pool, outlasts_the_limit),
        Err(Error::TimedOut(_))
    ));
    assert_eq!(pool.metrics().active, 1);
    drop(hold);
    eventually(|| pool.metrics().active == 0);
}
