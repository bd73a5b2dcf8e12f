//! Replays decisions recorded from Resilience4j 2.4.0. `FUSEBOX_TRACES=FILE` replays another file.
//!
//! Each line of the file is one scenario: a breaker's Spring properties, and steps on a manual
//! clock with what Resilience4j showed after each.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use fusebox::breaker::{Rate, SlowCalls, State, Window};
use fusebox::{Backoff, Breaker, ManualClock, Outcome};
use serde::Deserialize;

#[derive(Deserialize)]
struct Scenario {
    name: String,
    config: Config,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Config {
    sliding_window_type: Option<String>,
    sliding_window_size: Option<u32>,
    minimum_number_of_calls: Option<u32>,
    failure_rate_threshold: Option<f32>,
    slow_call_rate_threshold: Option<f32>,
    slow_call_duration_threshold: Option<String>,
    permitted_number_of_calls_in_half_open_state: Option<u32>,
    wait_duration_in_open_state: Option<String>,
    enable_exponential_backoff: Option<bool>,
    exponential_backoff_multiplier: Option<f64>,
    exponential_max_wait_duration_in_open_state: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Step {
    op: String,
    id: Option<u64>,
    ms: Option<u64>,
    permitted: Option<bool>,
    state: Option<String>,
    buffered: Option<u64>,
    failed: Option<u64>,
    slow: Option<u64>,
}

fn duration(text: &str) -> Duration {
    match text.strip_suffix("ms") {
        Some(millis) => Duration::from_millis(millis.parse().unwrap()),
        None => Duration::from_secs(text.strip_suffix('s').unwrap().parse().unwrap()),
    }
}

fn build(config: &Config, clock: &ManualClock) -> Breaker {
    let or_a_minute = |text: &Option<String>| duration(text.as_deref().unwrap_or("60s"));
    let size = config.sliding_window_size.unwrap_or(100);
    let rate = Rate {
        window: match config.sliding_window_type.as_deref() {
            Some("TIME_BASED") => Window::Seconds(size),
            _ => Window::Calls(size),
        },
        minimum_calls: config.minimum_number_of_calls.unwrap_or(100),
        failure_rate: config.failure_rate_threshold.unwrap_or(50.0),
        slow_calls: Some(SlowCalls {
            over: or_a_minute(&config.slow_call_duration_threshold),
            rate: config.slow_call_rate_threshold.unwrap_or(100.0),
        }),
        probes: config
            .permitted_number_of_calls_in_half_open_state
            .unwrap_or(10),
    };
    let mut wait = Backoff::fixed(or_a_minute(&config.wait_duration_in_open_state));
    if config.enable_exponential_backoff == Some(true) {
        wait.multiplier = config.exponential_backoff_multiplier.unwrap_or(1.5);
        wait.max = config
            .exponential_max_wait_duration_in_open_state
            .as_deref()
            .map(duration);
    }
    Breaker::builder("traced")
        .rule(rate)
        .open_wait(wait)
        .clock(clock)
        .build()
        .unwrap()
}

/// Reading the metrics collects batched successes, so a replay that always looks would never test
/// a batch of more than one. `look_every` leaves them to pile up.
fn replay(scenario: &Scenario, look_every: usize) {
    let clock = ManualClock::new();
    let breaker = build(&scenario.config, &clock);
    let mut permits = HashMap::new();
    for (index, step) in scenario.steps.iter().enumerate() {
        let place = || format!("{}, step {index}: {step:?}", scenario.name);
        match step.op.as_str() {
            "advance" => clock.advance(Duration::from_millis(step.ms.unwrap())),
            "acquire" => {
                let permit = breaker.try_acquire();
                assert_eq!(Some(permit.is_ok()), step.permitted, "{}", place());
                permits.extend(permit.ok().map(|permit| (step.id, permit)));
            }
            "success" => permits.remove(&step.id).unwrap().record(Outcome::Success),
            "failure" => permits.remove(&step.id).unwrap().record(Outcome::Failure),
            "ignored" => permits.remove(&step.id).unwrap().record(Outcome::Ignored),
            "release" => permits.remove(&step.id).unwrap().release(),
            "force_open" => breaker.transition_to(State::ForcedOpen),
            "disable" => breaker.transition_to(State::Disabled),
            "metrics_only" => breaker.transition_to(State::MetricsOnly),
            "close" => breaker.transition_to(State::Closed),
            "reset" => breaker.reset(),
            _ => panic!("unknown op at {}", place()),
        }
        if let Some(state) = &step.state {
            assert_eq!(breaker.state().as_str(), state, "{}", place());
        }
        if step.buffered.is_some() && index % look_every == 0 {
            let window = breaker.metrics().window;
            let seen = [window.calls, window.failed, window.slow].map(Some);
            assert_eq!(seen, [step.buffered, step.failed, step.slow], "{}", place());
        }
    }
}

#[test]
fn resilience4j_traces() {
    let path = match env::var_os("FUSEBOX_TRACES") {
        // Cargo runs tests in the crate's folder, but a relative path means the caller's.
        Some(path) => PathBuf::from(env::var_os("PWD").unwrap_or_default()).join(path),
        None => PathBuf::from("tests/fixtures/resilience4j-2.4.0.jsonl"),
    };
    let text =
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let scenarios: Vec<Scenario> = serde_json::Deserializer::from_str(&text)
        .into_iter()
        .map(Result::unwrap)
        .collect();
    assert!(
        !scenarios.is_empty(),
        "{} holds no scenario",
        path.display()
    );
    for scenario in &scenarios {
        replay(scenario, 1);
        replay(scenario, 7);
    }
    println!(
        "replayed {} scenarios from {}",
        scenarios.len(),
        path.display()
    );
}
