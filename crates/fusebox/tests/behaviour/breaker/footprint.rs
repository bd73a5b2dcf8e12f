use std::future::ready;

use allocation_counter::measure;
use futures_lite::future::block_on;

use super::*;

#[test]
fn calls_allocate_nothing() {
    let name = "a name far too long to be stored inline";
    for rule in [Rate::default(), TIMED] {
        let breaker = Breaker::builder(name).rule(rule).build().unwrap();
        let calls = || {
            for i in 0..2000 {
                let result = if i % 10 == 9 { Err(()) } else { Ok(()) };
                let _ = breaker.call(|| result);
                let _ = block_on(breaker.call_async(ready(result)));
            }
        };
        for state in [State::Closed, State::Open] {
            breaker.transition_to(state);
            // The first calls make this thread's counters and fill the event buffer.
            calls();
            assert_eq!(measure(calls).count_total, 0, "{state}");
        }
    }
}

#[test]
fn a_breaker_that_one_thread_uses_fits_in_2_kb() {
    let mut kept = None;
    let mut make = || {
        let breaker = Breaker::builder("backend").build().unwrap();
        succeed(&breaker, 1000);
        kept = Some(breaker);
    };
    let bytes = measure(&mut make).bytes_current;
    assert!(bytes <= 2048, "{bytes} bytes");
    println!("{bytes} bytes");
}
