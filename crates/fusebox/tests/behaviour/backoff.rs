use std::time::Duration;

use fusebox::Backoff;

use crate::support::{millis, secs};

#[test]
fn growth_truncates_at_each_step() {
    let backoff = Backoff::exponential(millis(5), 1.5);
    let waits: Vec<_> = (1..=5).map(|step| backoff.wait(step).as_millis()).collect();
    assert_eq!(waits, [5, 7, 10, 15, 22]);
}

#[test]
fn jitter_spreads_over_its_whole_range_and_the_cap_comes_last() {
    let range = |backoff: Backoff| {
        fastrand::seed(7);
        let waits: Vec<_> = (0..5000).map(|_| backoff.wait(2).as_millis()).collect();
        (*waits.iter().min().unwrap(), *waits.iter().max().unwrap())
    };
    let backoff = Backoff::exponential(millis(50), 2.0).jitter(0.5);
    assert_eq!(range(backoff), (50, 150));
    assert_eq!(range(backoff.max(millis(120))), (50, 120));
}

#[test]
fn extreme_steps_saturate() {
    assert_eq!(
        Backoff::exponential(secs(1), 2.0).wait(u32::MAX),
        millis(u64::MAX)
    );
    assert_eq!(
        Backoff::exponential(Duration::MAX, 9.0)
            .max(secs(9))
            .wait(3),
        secs(9)
    );
}
