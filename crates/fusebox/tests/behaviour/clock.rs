use std::time::{Duration, SystemTime};

use fusebox::clock::Time;
use fusebox::{Clock, ManualClock};
use futures_lite::future::{block_on, or};

use crate::support::{Task, millis, secs};

#[test]
fn a_manual_sleep_ends_exactly_at_its_deadline() {
    let manual = ManualClock::new();
    let mut sleep = Task::waiting(Clock::from(&manual).sleep(secs(5)));
    manual.advance(millis(4999));
    assert_eq!(sleep.run(), None);
    manual.advance(millis(1));
    assert_eq!(sleep.run(), Some(()));
}

#[test]
fn a_system_sleep_needs_no_runtime_and_overtakes_a_longer_one() {
    let clock = Clock::system();
    for _ in 0..3 {
        let deadline = clock.now() + millis(2);
        block_on(or(clock.sleep(secs(3600)), clock.sleep_until(deadline)));
        assert!(clock.now() >= deadline);
    }
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn the_tokio_clock_follows_paused_time() {
    let clock = Clock::tokio(tokio::runtime::Handle::current());
    clock.sleep(secs(3600)).await;
    assert_eq!(clock.now() - Time::ZERO, secs(3600));
}

#[test]
fn time_saturates() {
    assert_eq!(Time::ZERO + Duration::MAX, Time::NEVER);
    assert_eq!(Time::ZERO - Time::NEVER, Duration::ZERO);
}

#[test]
fn wall_time_is_as_long_ago_as_the_clock_says() {
    let manual = ManualClock::new();
    manual.advance(secs(3600));
    let before = SystemTime::now();
    let start = Clock::from(&manual).wall_time(Time::ZERO);
    assert!((before..=SystemTime::now()).contains(&(start + secs(3600))));
}
