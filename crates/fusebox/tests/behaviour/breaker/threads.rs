use std::sync::Barrier;
use std::thread;

use fusebox::Pattern;
use fusebox::events::{EventKind, Interest};

use super::*;

fn on_threads<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    let start = Barrier::new(threads);
    let run = || {
        start.wait();
        work()
    };
    thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        handles
            .into_iter()
            .map(|handle| handle.join().unwrap())
            .collect()
    })
}

#[test]
fn no_count_is_lost_across_threads_that_come_and_go() {
    let rule = Rate {
        window: Window::Calls(1_000_000),
        failure_rate: 100.0,
        ..RATE
    };
    let (breaker, _) = breaker_with(|builder| builder.rule(rule));
    for _ in 0..3 {
        on_threads(64, || {
            for _ in 0..100 {
                succeed(&breaker, 9);
                fail(&breaker, 1);
            }
        });
    }
    let metrics = breaker.metrics();
    assert_eq!(
        (metrics.window.calls, metrics.window.failed),
        (192_000, 19_200)
    );
    assert_eq!(
        (metrics.totals.successes, metrics.totals.failures),
        (172_800, 19_200)
    );
}

#[test]
fn of_a_hundred_simultaneous_calls_exactly_three_probe() {
    let (breaker, clock) = breaker();
    trip_and_wait(&breaker, &clock);
    let permits = on_threads(100, || breaker.try_acquire());
    assert_eq!(permits.iter().flatten().count(), 3);
    assert_eq!(breaker.metrics().totals.refusals, 97);
}

#[test]
fn a_call_from_a_thread_locals_destructor_counts() {
    struct CallsOnExit(Breaker);
    impl Drop for CallsOnExit {
        fn drop(&mut self) {
            succeed(&self.0, 10);
        }
    }
    thread_local!(static ON_EXIT: std::cell::OnceCell<CallsOnExit> = const { std::cell::OnceCell::new() });

    let (breaker, _) = breaker();
    on_threads(4, || {
        ON_EXIT.with(|cell| assert!(cell.set(CallsOnExit(breaker.clone())).is_ok()));
        succeed(&breaker, 10);
    });
    assert_eq!(breaker.metrics().totals.successes, 80);
}

#[test]
fn whoever_hears_of_a_trip_finds_it_open() {
    for _ in 0..2000 {
        let (breaker, _) = breaker();
        let changes = breaker.subscribe(Interest::Changes);
        thread::scope(|scope| {
            scope.spawn(|| fail(&breaker, 5));
            while !matches!(
                changes.next_blocking().unwrap().kind,
                EventKind::Transition(_)
            ) {}
            assert_eq!(breaker.state(), State::Open);
        });
    }
}
