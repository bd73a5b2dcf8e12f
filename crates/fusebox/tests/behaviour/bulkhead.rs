use std::future::ready;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use fusebox::bulkhead::Settings;
use fusebox::events::{EventKind, EventSettings};
use fusebox::{Bulkhead, Error, ManualClock, Pattern};

use crate::support::{Task, UP, hang, millis, secs};

fn of_one() -> (Bulkhead, ManualClock) {
    let clock = ManualClock::new();
    let builder = Bulkhead::builder("reports")
        .max_calls(1)
        .max_wait(secs(1))
        .max_waiting(10);
    (builder.clock(&clock).build().unwrap(), clock)
}

#[test]
fn by_default_the_call_past_25_is_refused_at_once() {
    let bulkhead = Bulkhead::builder("reports").build().unwrap();
    let _running: Vec<_> = (0..25)
        .map(|_| Task::waiting(bulkhead.call_async(hang())))
        .collect();
    let refusal = bulkhead.call(|| UP).unwrap_err().to_string();
    assert_eq!(
        refusal,
        r#"bulkhead "reports" is full, with its limit of 25 calls in flight"#
    );
}

#[test]
fn waiters_get_slots_in_order_and_nobody_jumps_the_queue() {
    let (bulkhead, _) = of_one();
    let holder = bulkhead.try_acquire().unwrap();
    let mut waiters: Vec<_> = (0..3)
        .map(|_| Task::waiting(bulkhead.call_async(ready(UP))))
        .collect();
    drop(holder);
    for position in 0..3 {
        assert!(bulkhead.try_acquire().is_err());
        assert!(
            waiters[position + 1..]
                .iter_mut()
                .all(|later| later.run().is_none())
        );
        assert_eq!(waiters[position].run(), Some(Ok(7)));
    }
    assert_eq!(bulkhead.metrics().available, 1);
}

#[test]
fn waiters_that_time_out_or_are_dropped_leave_exactly_one_slot() {
    let (bulkhead, clock) = of_one();
    let holder = bulkhead.try_acquire().unwrap();
    let mut waiters: Vec<_> = (0..10)
        .map(|_| Task::waiting(bulkhead.call_async(hang())))
        .collect();
    assert!(matches!(
        Task::new(bulkhead.call_async(hang())).run(),
        Some(Err(Error::BulkheadFull(_)))
    ));
    waiters.truncate(5);
    clock.advance(millis(999));
    assert_eq!(bulkhead.metrics().waiting, 5);
    clock.advance(millis(1));
    assert!(
        waiters
            .iter_mut()
            .all(|task| matches!(task.run(), Some(Err(Error::BulkheadFull(_)))))
    );
    drop(holder);

    let metrics = bulkhead.metrics();
    assert_eq!(
        (metrics.available, metrics.waiting, metrics.refusals),
        (1, 0, 6)
    );
    assert_eq!(
        [bulkhead.try_acquire(), bulkhead.try_acquire()]
            .iter()
            .flatten()
            .count(),
        1
    );
}

#[test]
fn a_waiter_dropped_just_after_it_got_a_slot_passes_it_on() {
    let (bulkhead, _) = of_one();
    let holder = bulkhead.try_acquire().unwrap();
    let [first, mut second] = [(); 2].map(|()| Task::waiting(bulkhead.call_async(ready(UP))));
    drop((holder, first));
    assert_eq!(second.run(), Some(Ok(7)));
}

#[test]
fn a_new_limit_admits_waiters_or_lets_calls_drain() {
    let (bulkhead, _) = of_one();
    let resize = |max_calls| {
        bulkhead
            .reconfigure(Settings {
                max_calls,
                ..bulkhead.settings()
            })
            .unwrap()
    };
    let mut calls: Vec<_> = (0..3)
        .map(|_| Task::waiting(bulkhead.call_async(hang())))
        .collect();
    resize(3);
    assert_eq!(bulkhead.metrics().in_flight, 3);
    resize(2);
    calls.pop();
    assert!(bulkhead.try_acquire().is_err());
    calls.pop();
    assert!(bulkhead.try_acquire().is_ok());
}

#[test]
fn blocked_threads_never_exceed_the_limit_and_all_get_through() {
    let bulkhead = Bulkhead::builder("reports")
        .max_calls(3)
        .max_wait(secs(60))
        .build()
        .unwrap();
    let running = AtomicU32::new(0);
    let work = || {
        assert!(running.fetch_add(1, SeqCst) < 3);
        thread::yield_now();
        Ok::<_, ()>(running.fetch_sub(1, SeqCst))
    };
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| (0..500).for_each(|_| assert!(bulkhead.call(work).is_ok())));
        }
    });
    assert_eq!(bulkhead.metrics().available, 3);
}

#[test]
fn routine_events_tell_each_calls_story() {
    let events = EventSettings {
        routine: true,
        ..EventSettings::default()
    };
    let bulkhead = Bulkhead::builder("reports")
        .max_calls(1)
        .events(events)
        .build()
        .unwrap();
    bulkhead.call(|| bulkhead.call(|| UP)).unwrap_err();
    let kinds: Vec<_> = bulkhead
        .events()
        .into_iter()
        .map(|event| event.kind)
        .collect();
    assert_eq!(
        kinds,
        [EventKind::Admitted, EventKind::Refused, EventKind::Finished]
    );
}

#[test]
fn slots_that_idle_threads_have_used_are_free_for_others() {
    let bulkhead = Bulkhead::builder("reports").max_calls(8).build().unwrap();
    let used = Barrier::new(7);
    let checked = Barrier::new(7);
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                for _ in 0..50 {
                    (0..3).for_each(|_| assert_eq!(bulkhead.call(|| UP), Ok(7)));
                    used.wait();
                    checked.wait();
                }
            });
        }
        let granted = [(); 50].map(|()| {
            used.wait();
            let granted = [(); 9]
                .map(|()| bulkhead.try_acquire())
                .iter()
                .flatten()
                .count();
            checked.wait();
            granted
        });
        assert_eq!(granted, [8; 50]);
    });
    assert_eq!(
        (bulkhead.metrics().in_flight, bulkhead.metrics().refusals),
        (0, 50)
    );
}

#[test]
fn a_lower_limit_holds_for_a_thread_that_has_been_calling() {
    let bulkhead = Bulkhead::builder("reports").build().unwrap();
    (0..3).for_each(|_| assert_eq!(bulkhead.call(|| UP), Ok(7)));
    bulkhead
        .reconfigure(Settings {
            max_calls: 0,
            ..bulkhead.settings()
        })
        .unwrap();
    assert!(bulkhead.try_acquire().is_err());
}
