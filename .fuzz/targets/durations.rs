//! A duration is refused, or is one that a breaker can wait for. A plain one has its plain value.

#![no_main]

use std::time::Duration;

use fusebox::Breaker;
use fusebox::breaker::State;
use fusebox_config::Loader;

const KEY: &str = "resilience4j.circuitbreaker.instances.a.waitDurationInOpenState";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let report = Loader::new()
        .set("fuzz", KEY, text)
        .environment::<&str, &str>([])
        .check();
    drop((report.to_string(), report.to_json()));
    let breaker = report
        .into_config()
        .map(|config| config.registry().unwrap().get::<Breaker>("a"));
    let wait = breaker.ok().and_then(Result::ok).map(|breaker| {
        breaker.transition_to(State::Open);
        _ = breaker.try_acquire().map_err(|refusal| refusal.to_string());
        breaker.open_waits().base
    });
    for (unit, millis) in [
        ("", 1),
        ("ms", 1),
        ("s", 1000),
        ("m", 60_000),
        ("h", 3_600_000),
    ] {
        let digits = text.strip_suffix(unit).filter(|digits| digits.len() < 6);
        if let Some(count @ 1..) = digits.and_then(|digits| digits.parse::<u64>().ok()) {
            assert_eq!(wait, Some(Duration::from_millis(count * millis)));
        }
    }
});
