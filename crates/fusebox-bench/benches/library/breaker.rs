//! Each breaker has a window of 100 calls, or the nearest that it offers, and a limit high enough
//! that it stays closed.

use std::future::ready;
use std::hint::black_box;
use std::iter::repeat;
use std::time::Duration;

use failsafe::CircuitBreaker as _;
use fusebox::Breaker;
use fusebox::breaker::{Rate, SlowCalls, State, Window};
use layered::{Execute, Stack};
use recloser::Recloser;
use seatbelt::{RecoveryInfo, ResilienceContext};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_resilience_circuitbreaker::{CircuitBreakerLayer, SlidingWindowType};

use crate::harness::{Contender, MANY, Table, runtime};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
const PATTERN: usize = 4096;

pub(crate) type CallResult = Result<u32, u32>;

/// A backend that fails a share of its calls, at seeded random places.
struct Backend(Box<[bool; PATTERN]>);

impl Backend {
    fn failing(percent: usize) -> Self {
        let mut fails = Box::new(std::array::from_fn(|index| index < PATTERN * percent / 100));
        fastrand::Rng::with_seed(7).shuffle(&mut fails[..]);
        Self(fails)
    }

    fn call(&self, index: usize) -> CallResult {
        if black_box(self.0[index % PATTERN]) {
            Err(0)
        } else {
            Ok(1)
        }
    }
}

pub(crate) fn run(table: &Table) {
    for percent in [0, 1, 10, 40] {
        closed(
            table,
            &format!("closed, {percent}% failures"),
            percent,
            100,
            MANY,
        );
    }
    closed(table, "closed, 1% failures, window of 10", 1, 10, &[1, 2]);
    closed(
        table,
        "closed, 1% failures, window of 100,000",
        1,
        100_000,
        &[1, 2],
    );
    closed_future(table);
    let slow_calls = Some(SlowCalls {
        over: Duration::from_secs(60),
        rate: 100.0,
    });
    let seconds = Window::Seconds(10);
    timed(
        table,
        "slow-call timing",
        Rate {
            slow_calls,
            ..Rate::default()
        },
    );
    timed(
        table,
        "time window",
        Rate {
            window: seconds,
            ..Rate::default()
        },
    );
    timed(
        table,
        "both",
        Rate {
            window: seconds,
            slow_calls,
            ..Rate::default()
        },
    );
    refusing(table);
}

fn fusebox(rate: Rate) -> Breaker {
    Breaker::builder("backend")
        .rule(rate)
        .open_wait(HOUR)
        .build()
        .unwrap()
}

pub(crate) fn recloser(size: u32) -> Recloser {
    Recloser::custom()
        .error_rate(0.9)
        .closed_len(size as usize)
        .open_wait(HOUR)
        .build()
}

/// failsafe with its fastest policy, which keeps no window and reads no clock while closed.
fn failsafe() -> impl failsafe::CircuitBreaker + failsafe::futures::CircuitBreaker + Sync {
    let policy = failsafe::failure_policy::consecutive_failures(100, repeat(HOUR));
    failsafe::Config::new().failure_policy(policy).build()
}

/// seatbelt with its fast clock.
fn seatbelt() -> impl layered::Service<CallResult, Out = CallResult> {
    let clock = tick::Clock::new_tokio().with_fast_instant(true);
    let breaker = seatbelt::breaker::Breaker::layer("backend", &ResilienceContext::new(&clock))
        .recovery_with(|result: &CallResult, _| match result {
            Ok(_) => RecoveryInfo::never(),
            Err(_) => RecoveryInfo::retry(),
        })
        .rejected_input_error(|_, _| u32::MAX)
        .break_duration(HOUR);
    (breaker, Execute::new(ready::<CallResult>)).into_service()
}

fn tower_resilience(rate: Rate) -> impl Service<CallResult, Response = u32> + Clone + Sync {
    let mut builder = CircuitBreakerLayer::builder().wait_duration_in_open(HOUR);
    if let Some(slow) = rate.slow_calls {
        builder = builder.slow_call_duration_threshold(slow.over);
    }
    if let Window::Seconds(seconds) = rate.window {
        builder = builder
            .sliding_window_type(SlidingWindowType::TimeBased)
            .sliding_window_duration(Duration::from_secs(seconds.into()));
    }
    builder
        .build()
        .unwrap()
        .layer(service_fn(ready::<CallResult>))
}

pub(crate) async fn through<S: Service<CallResult>>(
    service: &mut S,
    result: CallResult,
) -> Option<S::Response> {
    service.ready().await.ok()?.call(result).await.ok()
}

fn closed(table: &Table, case: &str, percent: usize, size: u32, threads: &[usize]) {
    let backend = Backend::failing(percent);
    let ours = fusebox(Rate {
        window: Window::Calls(size),
        failure_rate: 90.0,
        ..Rate::default()
    });
    let recloser = recloser(size);
    let failsafe = failsafe();
    let contenders = [
        Contender::blocking("fusebox", |index| ours.call(|| backend.call(index))),
        Contender::blocking("recloser", |index| recloser.call(|| backend.call(index))),
        Contender::blocking("failsafe", |index| failsafe.call(|| backend.call(index))),
    ];
    table.row_at(case, threads, &contenders);
    assert_eq!(ours.state(), State::Closed);
    assert!(recloser.call(|| CallResult::Ok(1)).is_ok() && failsafe.is_call_permitted());
}

fn closed_future(table: &Table) {
    let backend = Backend::failing(1);
    let ours = fusebox(Rate::default());
    let failsafe = failsafe();
    let recloser = recloser::AsyncRecloser::from(recloser(100));
    let call = |index| ready(backend.call(index));
    let contenders = [
        Contender::asynchronous("fusebox", || {
            async |index| ours.call_async(call(index)).await
        }),
        Contender::asynchronous("recloser", || {
            async |index| recloser.call(call(index)).await
        }),
        Contender::asynchronous("failsafe", || {
            async |index| failsafe::futures::CircuitBreaker::call(&failsafe, call(index)).await
        }),
    ];
    table.row("closed, 1% failures, around a future", &contenders);
}

fn timed(table: &Table, case: &str, rate: Rate) {
    use layered::Service as _;
    let backend = &Backend::failing(0);
    let ours = fusebox(rate);
    let seatbelt = seatbelt();
    let tower = tower_resilience(rate);
    let mut contenders = vec![
        Contender::asynchronous("fusebox", || {
            async |index| ours.call_async(ready(backend.call(index))).await
        }),
        Contender::asynchronous("seatbelt", || {
            async |index| seatbelt.execute(backend.call(index)).await
        }),
    ];
    // tower-resilience's time window keeps every call and walks them all, so it slows down as the
    // run goes on.
    if matches!(rate.window, Window::Calls(_)) {
        contenders.push(Contender::asynchronous("tower-resilience", || {
            let mut service = tower.clone();
            async move |index| through(&mut service, backend.call(index)).await
        }));
    }
    table.row(&format!("closed, {case}"), &contenders);
}

fn refusing(table: &Table) {
    use layered::Service as _;
    let ours = fusebox(Rate::default());
    let recloser = recloser(100);
    let failsafe = failsafe();
    let seatbelt = seatbelt();
    let mut tower = tower_resilience(Rate::default());
    let good = || black_box(CallResult::Ok(1));
    let bad = || CallResult::Err(0);
    runtime().block_on(async {
        for _ in 0..1000 {
            let _ = (ours.call(bad), recloser.call(bad), failsafe.call(bad));
            let _ = (
                seatbelt.execute(bad()).await,
                through(&mut tower, bad()).await,
            );
        }
        assert!(ours.call(good).is_err() && recloser.call(good).is_err());
        assert!(failsafe.call(good).is_err() && seatbelt.execute(good()).await.is_err());
        assert!(through(&mut tower, good()).await.is_none());
    });
    let contenders = [
        Contender::blocking("fusebox", |_| ours.call(good)),
        Contender::blocking("recloser", |_| recloser.call(good)),
        Contender::blocking("failsafe", |_| failsafe.call(good)),
        Contender::asynchronous("seatbelt", || async |_| seatbelt.execute(good()).await),
        Contender::asynchronous("tower-resilience", || {
            let mut service = tower.clone();
            async move |_| through(&mut service, good()).await
        }),
    ];
    table.row_at("refusal while open", MANY, &contenders);
}
