use std::future::ready;

use fusebox::breaker::{Consecutive, Rate, SlowCalls, State};
use fusebox::pipeline::PipelineBuilder;
use fusebox::{
    Breaker, Bulkhead, Error, ErrorType, Fallback, ManualClock, Outcome, Pattern, PatternKind,
    Pipeline, RateLimiter, Retry, ThreadPool, TimeLimiter, breaker, bulkhead, retry,
};
use futures_lite::future::{block_on, yield_now};

use crate::support::{DOWN, Script, Task, UP, hang, millis, secs};

/// One of each pattern, on one clock.
pub(crate) struct Kit {
    pub(crate) clock: ManualClock,
    pub(crate) retry: Retry,
    pub(crate) breaker: Breaker,
    pub(crate) rate_limiter: RateLimiter,
    pub(crate) time_limiter: TimeLimiter,
    pub(crate) bulkhead: Bulkhead,
}

impl Kit {
    /// 3 attempts 1 s apart; slow over 500 ms, 1 probe; 1,000 a second; 2 s; 1 call at a time.
    pub(crate) fn new() -> Self {
        let clock = ManualClock::skipping_waits();
        let slow_calls = Some(SlowCalls {
            over: millis(500),
            rate: 100.0,
        });
        let rule = Rate {
            probes: 1,
            slow_calls,
            ..Rate::default()
        };
        Self {
            retry: Retry::builder("a")
                .backoff(secs(1))
                .clock(&clock)
                .build()
                .unwrap(),
            breaker: Breaker::builder("a")
                .rule(rule)
                .clock(&clock)
                .build()
                .unwrap(),
            rate_limiter: RateLimiter::builder("a")
                .limit(1000, secs(1))
                .clock(&clock)
                .build()
                .unwrap(),
            time_limiter: TimeLimiter::builder("a")
                .limit(secs(2))
                .clock(&clock)
                .build()
                .unwrap(),
            bulkhead: Bulkhead::builder("a")
                .max_calls(1)
                .clock(&clock)
                .build()
                .unwrap(),
            clock,
        }
    }

    pub(crate) fn all(&self) -> PipelineBuilder {
        Pipeline::builder()
            .bulkhead(self.bulkhead.clone())
            .time_limiter(self.time_limiter.clone())
            .rate_limiter(self.rate_limiter.clone())
            .breaker(self.breaker.clone())
            .retry(self.retry.clone())
    }

    pub(crate) fn let_calls_queue(&self, max_wait: std::time::Duration) {
        self.bulkhead
            .reconfigure(bulkhead::Settings {
                max_wait,
                ..self.bulkhead.settings()
            })
            .unwrap();
    }

    /// The calls, failures and slow calls in the breaker's window.
    pub(crate) fn window(&self) -> (u64, u64, u64) {
        let window = self.breaker.metrics().window;
        (window.calls, window.failed, window.slow)
    }

    /// Lets time pass until the call ends, and says when that was, in milliseconds.
    pub(crate) fn finish<T>(&self, call: impl Future<Output = T>) -> (T, u64) {
        let mut task = Task::new(call);
        for elapsed in (0..100_000).step_by(100) {
            if let Some(result) = task.run() {
                return (result, elapsed);
            }
            self.clock.advance(millis(100));
        }
        panic!("the call never ended");
    }
}

#[test]
fn two_failures_and_a_success_need_no_fallback() {
    let kit = Kit::new();
    let fallback = Fallback::builder("a").build().unwrap();
    let backend = Script::new(&kit.clock, [DOWN, DOWN, UP]);
    assert_eq!(fallback.or(kit.all().build().call(|| backend.call()), 0), 7);
    assert_eq!(
        (backend.calls(), kit.window(), fallback.metrics().served),
        (vec![0, 1000, 2000], (3, 2, 0), 0)
    );
    assert_eq!(
        (
            kit.rate_limiter.metrics().granted,
            kit.time_limiter.metrics().failures
        ),
        (3, 2)
    );
}

#[test]
fn an_open_breaker_is_not_retried() {
    let kit = Kit::new();
    kit.breaker.transition_to(State::Open);
    assert!(matches!(
        kit.all().build().call(|| UP),
        Err(Error::BreakerOpen(_))
    ));
    assert_eq!(
        (
            kit.clock.now().as_nanos(),
            kit.rate_limiter.metrics().granted
        ),
        (0, 0)
    );
    assert_eq!(kit.retry.metrics().failed_without_retry, 1);
}

#[test]
fn a_refusal_that_is_listed_by_name_counts_against_the_breaker() {
    let kit = Kit::new();
    let refusal = ErrorType::BULKHEAD_FULL.into();
    let pipeline = Pipeline::builder()
        .breaker(kit.breaker.clone())
        .bulkhead(kit.bulkhead.clone());
    let pipeline = pipeline.build();
    let _holder = kit.bulkhead.try_acquire().unwrap();
    for (record, failed) in [(ErrorType::ANY, 0), (ErrorType::BULKHEAD_FULL, 1)] {
        let mut settings = kit.breaker.settings();
        settings.errors.record = vec![record];
        kit.breaker.reconfigure(settings).unwrap();
        assert!(matches!(pipeline.call(|| UP), Err(Error::BulkheadFull(_))));
        assert_eq!(kit.breaker.metrics().window.failed, failed);
        assert_eq!(pipeline.is_failure(&refusal), failed == 1);
    }
}

#[test]
fn a_refusal_that_is_listed_by_name_is_retried() {
    let kit = Kit::new();
    let mut settings = retry::Settings {
        max_retry_after: secs(90),
        ..kit.retry.settings()
    };
    settings.errors.record = vec![ErrorType::BREAKER_OPEN];
    kit.retry.reconfigure(settings).unwrap();
    kit.breaker.transition_to(State::Open);
    assert_eq!(
        kit.finish(kit.all().build().call_async(|| ready(UP))),
        (Ok(7), 60_100)
    );
}

#[test]
fn a_full_bulkhead_is_not_the_backends_failure() {
    let kit = Kit::new();
    let pipeline = kit.all().build();
    let mut first = Task::waiting(pipeline.call_async(async || {
        fusebox::Clock::from(&kit.clock).sleep(millis(1)).await;
        UP
    }));
    (0..19).for_each(|_| assert!(matches!(pipeline.call(|| UP), Err(Error::BulkheadFull(_)))));
    kit.clock.advance(millis(1));
    assert_eq!((first.run(), kit.window()), (Some(Ok(7)), (1, 0, 0)));
    assert_eq!(
        (
            kit.breaker.metrics().totals.ignored,
            kit.breaker.events().len()
        ),
        (0, 0)
    );
}

#[test]
fn a_probe_that_the_bulkhead_refuses_gives_its_slot_back() {
    let kit = Kit::new();
    kit.breaker.transition_to(State::HalfOpen);
    let holder = kit.bulkhead.try_acquire().unwrap();
    assert!(matches!(
        kit.all().build().call(|| UP),
        Err(Error::BulkheadFull(_))
    ));
    drop(holder);
    assert_eq!(
        (kit.all().build().call(|| UP), kit.breaker.state()),
        (Ok(7), State::Closed)
    );
}

#[test]
fn waiting_for_a_permit_or_a_turn_is_not_slowness() {
    let kit = Kit::new();
    let pipeline = kit.all().build();
    kit.rate_limiter.try_acquire(1000).unwrap();
    assert_eq!(kit.finish(pipeline.call_async(|| ready(UP))), (Ok(7), 1000));

    kit.let_calls_queue(secs(5));
    let holder = kit.bulkhead.try_acquire().unwrap();
    let [mut served, cancelled] =
        [(); 2].map(|()| Task::waiting(pipeline.call_async(|| ready(UP))));
    kit.clock.advance(secs(1));
    drop((cancelled, holder));
    assert_eq!((served.run(), kit.window()), (Some(Ok(7)), (2, 0, 0)));
}

#[test]
fn an_attempt_that_had_to_queue_still_has_its_whole_time_limit() {
    let kit = Kit::new();
    kit.let_calls_queue(secs(5));
    let pipeline = kit.all().build();
    let holder = kit.bulkhead.try_acquire().unwrap();
    let mut queued = Task::waiting(pipeline.call_async(async || {
        pipeline.clock().sleep(millis(400)).await;
        UP
    }));
    kit.clock.advance(millis(1900));
    drop(holder);
    assert_eq!(queued.run(), None);
    kit.clock.advance(millis(200));
    assert_eq!(queued.run(), None);
    kit.clock.advance(millis(200));
    assert_eq!((queued.run(), kit.window()), (Some(Ok(7)), (1, 0, 0)));
}

#[test]
fn a_refusal_of_the_last_attempt_hides_no_failure_from_a_breaker_outside_the_retry() {
    let kit = Kit::new();
    let limiter = RateLimiter::builder("b")
        .limit(2, secs(60))
        .clock(&kit.clock)
        .build()
        .unwrap();
    let pipeline = kit
        .all()
        .rate_limiter(limiter)
        .order([PatternKind::Breaker, PatternKind::Retry])
        .build();
    for _ in 0..2 {
        assert!(matches!(pipeline.call(|| DOWN), Err(Error::RateLimited(_))));
        assert_eq!(kit.window(), (1, 1, 0));
    }
}

#[test]
fn time_that_runs_out_in_a_pools_queue_is_a_refusal() {
    let kit = Kit::new();
    let pool = ThreadPool::builder("a").threads(1, 1).build().unwrap();
    let (_hold, call) = crate::thread_pool::held();
    let _running = Task::waiting(pool.call_async(call));
    let (result, took) = kit.finish(kit.all().build().call_on_async(&pool, || UP));
    assert!(matches!(
        (result, took),
        (Err(Error::BulkheadFull(_)), 2000)
    ));
    assert_eq!((kit.window(), pool.metrics().queued), ((0, 0, 0), 0));
}

#[test]
fn each_attempt_has_its_own_time_limit_and_a_timeout_is_a_failure() {
    let kit = Kit::new();
    let (result, took) = kit.finish(kit.all().build().call_async(hang));
    assert!(matches!(result, Err(Error::TimedOut(timeout)) if timeout.name() == Some("a")));
    assert_eq!(
        (took, kit.window(), kit.time_limiter.metrics().timeouts),
        (8000, (3, 3, 3), 3)
    );
}

#[test]
fn no_wait_is_started_that_the_deadline_would_cut_short() {
    let kit = Kit::new();
    let retry = Retry::builder("b")
        .backoff(secs(2))
        .clock(&kit.clock)
        .build()
        .unwrap();
    let pipeline = Pipeline::builder().deadline(secs(10)).retry(retry).build();
    let slow_failure = || {
        kit.clock.advance(secs(9));
        DOWN
    };
    assert_eq!(
        (pipeline.call(slow_failure), kit.clock.now().as_nanos()),
        (Err(Error::Inner("down")), 9_000_000_000)
    );

    kit.rate_limiter.try_acquire(1000).unwrap();
    let (result, took) = kit.finish(kit.all().deadline(millis(900)).build().call_async(hang));
    assert!(matches!((result, took), (Err(Error::RateLimited(_)), 0)));
}

#[test]
fn a_deadline_that_passes_in_a_queue_is_a_refusal_and_in_an_attempt_a_timeout() {
    let kit = Kit::new();
    let pipeline = kit.all().deadline(millis(3500)).build();
    let (result, took) = kit.finish(pipeline.call_async(hang));
    assert_eq!(
        result.unwrap_err().to_string(),
        "the call reached its total deadline of 3.5s"
    );
    assert_eq!((took, kit.window().1), (3500, 2));

    kit.let_calls_queue(secs(60));
    let _holder = kit.bulkhead.try_acquire().unwrap();
    assert!(matches!(
        kit.finish(pipeline.call_async(hang)),
        (Err(Error::BulkheadFull(_)), 2000)
    ));
    assert_eq!(kit.window().1, 2);
}

#[test]
fn in_the_order_retry_bulkhead_breaker_a_full_bulkhead_never_reaches_the_breaker() {
    let kit = Kit::new();
    let reordered = kit
        .all()
        .order([
            PatternKind::Retry,
            PatternKind::Bulkhead,
            PatternKind::Breaker,
        ])
        .build();
    let mut backing_off = Task::waiting(reordered.call_async(|| ready(DOWN)));
    let holder = kit.bulkhead.try_acquire().unwrap();
    kit.breaker.transition_to(State::Open);
    assert!(matches!(reordered.call(|| UP), Err(Error::BulkheadFull(_))));
    assert!(matches!(
        kit.all().build().call(|| UP),
        Err(Error::BreakerOpen(_))
    ));
    drop(holder);
    kit.clock.advance(secs(1));
    assert!(matches!(
        backing_off.run(),
        Some(Err(Error::BreakerOpen(_)))
    ));
    assert_eq!(kit.bulkhead.metrics().available, 1);
}

#[test]
fn a_stage_that_the_order_lists_but_the_pipeline_lacks_moves_no_other() {
    let kit = Kit::new();
    let builder = Pipeline::builder()
        .breaker(kit.breaker.clone())
        .bulkhead(kit.bulkhead.clone());
    let pipeline = builder
        .order([PatternKind::Bulkhead, PatternKind::Retry])
        .build();
    let _holder = kit.bulkhead.try_acquire().unwrap();
    kit.breaker.transition_to(State::Open);
    assert!(matches!(pipeline.call(|| UP), Err(Error::BreakerOpen(_))));
}

#[test]
fn a_breaker_outside_its_retry_sees_one_exhausted_call() {
    let kit = Kit::new();
    let mut settings = breaker::Settings {
        rule: Consecutive { failures: 2 }.into(),
        ..kit.breaker.settings()
    };
    settings.errors.record = vec![ErrorType::RETRY_EXHAUSTED];
    kit.breaker.reconfigure(settings).unwrap();
    let pipeline = kit
        .all()
        .order([PatternKind::Breaker, PatternKind::Retry])
        .build();
    for state in [State::Closed, State::Open] {
        pipeline
            .call_with(|_| Outcome::of_status(503), || DOWN)
            .unwrap_err();
        assert_eq!(kit.breaker.state(), state);
    }
}

#[test]
fn a_time_limiter_outside_its_retry_limits_all_the_attempts() {
    let kit = Kit::new();
    let builder = Pipeline::builder()
        .retry(kit.retry.clone())
        .time_limiter(kit.time_limiter.clone());
    let pipeline = builder
        .order([PatternKind::TimeLimiter, PatternKind::Retry])
        .build();
    assert!(matches!(
        kit.finish(pipeline.call_async(hang)),
        (Err(Error::TimedOut(_)), 2000)
    ));
}

#[test]
fn a_blocking_success_that_comes_too_late_is_returned_and_counted_as_a_timeout() {
    let kit = Kit::new();
    let late = || {
        kit.clock.advance(secs(3));
        UP
    };
    assert_eq!(kit.all().build().call(late), Ok(7));
    assert_eq!(
        (kit.window(), kit.time_limiter.metrics().timeouts),
        ((1, 1, 1), 1)
    );
}

#[test]
fn a_full_pool_is_a_refusal_like_any_other() {
    let kit = Kit::new();
    let pool = ThreadPool::builder("a")
        .threads(1, 1)
        .queue(0)
        .build()
        .unwrap();
    assert_eq!(kit.all().build().call_on(&pool, || UP), Ok(7));
    let (_hold, call) = crate::thread_pool::held();
    let _running = Task::waiting(pool.call_async(call));
    assert!(matches!(
        kit.all().build().call_on(&pool, || UP),
        Err(Error::BulkheadFull(_))
    ));
    assert_eq!(kit.window(), (1, 0, 0));
}

#[test]
fn an_empty_pipeline_just_calls() {
    assert_eq!(
        Pipeline::builder().build().call(|| DOWN),
        Err(Error::Inner("down"))
    );
}

#[test]
fn five_stages_hold_the_future_once_and_allocate_nothing() {
    fn shared<T: Send + Sync + Clone>(handle: T) -> T {
        handle
    }
    let pipeline = shared(Kit::new().all().build());
    let large = async || {
        let buffer = [7_u8; 1024];
        yield_now().await;
        Ok::<_, ()>(buffer[0])
    };
    assert!(size_of_val(&pipeline.call_async(large)) < size_of_val(&large()) + 256);

    let calls = || {
        (0..100).for_each(|_| {
            assert_eq!(
                block_on(pipeline.call_async(|| ready(UP))),
                pipeline.call(|| UP)
            )
        })
    };
    calls();
    assert_eq!(allocation_counter::measure(calls).count_total, 0);
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn on_the_tokio_clock_an_hour_of_waits_takes_no_time() {
    let registry =
        fusebox::Registry::with_clock(fusebox::Clock::tokio(tokio::runtime::Handle::current()));
    let waits = retry::Waits::Backoff(secs(1800).into());
    registry
        .configure::<Retry>(
            "a",
            retry::Settings {
                waits,
                ..retry::Settings::default()
            },
        )
        .unwrap();
    registry
        .configure::<TimeLimiter>("a", fusebox::time_limiter::Settings::default())
        .unwrap();
    let started = tokio::time::Instant::now();
    assert!(matches!(
        registry.pipeline("a").unwrap().call_async(hang).await,
        Err(Error::TimedOut(_))
    ));
    assert_eq!(started.elapsed(), secs(3603));
}
