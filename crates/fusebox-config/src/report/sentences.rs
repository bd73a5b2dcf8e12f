//! What a policy will do, in one plain sentence.

use fusebox::breaker::{self, Grade, Rate, RuleSettings, Sentinel, State, Window};
use fusebox::rate_limiter::{self, Mode};
use fusebox::retry::{self, Waits};
use fusebox::{Backoff, bulkhead, thread_pool, time_limiter};

pub(super) fn breaker(settings: &breaker::Settings) -> String {
    let one_probe = || "closes if 1 probe is good".to_owned();
    let (trips, recovers) = match &settings.rule {
        RuleSettings::Rate(rate) => (
            rate_trips(rate),
            format!(
                "lets {} through, and closes if they stay under those rates",
                count(rate.probes, "probe")
            ),
        ),
        RuleSettings::Consecutive(rule) => (
            format!("{} in a row", count(rule.failures, "failure")),
            one_probe(),
        ),
        RuleSettings::Count(rule) => (
            format!(
                "{} within {:?}",
                count(rule.failures, "failure"),
                rule.period
            ),
            format!(
                "closes after {} in a row",
                count(rule.successes, "good probe")
            ),
        ),
        RuleSettings::Hystrix(rule) => (
            format!(
                "{}% failures among {} or more calls in the last {:?}",
                rule.failure_rate, rule.minimum_calls, rule.window
            ),
            one_probe(),
        ),
        RuleSettings::Sentinel(rules) => (
            rules
                .iter()
                .map(sentinel_trips)
                .collect::<Vec<_>>()
                .join(", or "),
            one_probe(),
        ),
        RuleSettings::SpringRetry(rule) => (
            format!(
                "{} in a window of {:?}",
                count(rule.failures, "failure"),
                rule.window
            ),
            "closes with no probe".into(),
        ),
        _ => ("its own rule".into(), "probes".into()),
    };
    let wait = settings.open_wait.map_or("that rule's wait".into(), waits);
    match settings.initial_state {
        State::Closed => format!("Opens on {trips}; after {wait} it {recovers}."),
        state => format!(
            "Starts {state}; once closed, it opens on {trips}, and after {wait} it {recovers}."
        ),
    }
}

fn rate_trips(rate: &Rate) -> String {
    let window = match rate.window {
        Window::Calls(size) => count(size, "call"),
        Window::Seconds(size) => count(size, "second"),
    };
    let slow = rate
        .slow_calls
        .map(|slow| format!(", or {}% slower than {:?},", slow.rate, slow.over))
        .unwrap_or_default();
    format!(
        "{}% failures{slow} in the last {window}, once it has seen {}",
        rate.failure_rate,
        count(rate.effective_minimum(), "call")
    )
}

fn sentinel_trips(rule: &Sentinel) -> String {
    let percent = |ratio: f64| (ratio * 100.0) as f32;
    let measure = match rule.grade {
        Grade::SlowRatio { over, ratio } if ratio >= 1.0 => {
            format!("all being slower than {over:?}")
        }
        Grade::SlowRatio { over, ratio } => {
            format!("more than {}% slower than {over:?}", percent(ratio))
        }
        Grade::ErrorRatio(ratio) => format!("more than {}% failures", percent(ratio)),
        Grade::ErrorCount(limit) => format!("more than {}", count(limit, "failure")),
    };
    format!(
        "{measure} among {} or more calls in an interval of {:?}",
        rule.minimum_calls, rule.interval
    )
}

pub(super) fn retry(settings: &retry::Settings) -> String {
    let budget = settings.budget.map(|it| {
        format!(
            ", within {}% of the calls plus {} a second",
            it.percent, it.floor_per_second
        )
    });
    match settings.waits {
        Waits::Backoff(backoff) if settings.max_attempts > 1 => {
            format!(
                "Makes up to {} attempts, waiting {} between them{}.",
                settings.max_attempts,
                waits(backoff),
                budget.unwrap_or_default()
            )
        }
        _ => "Makes 1 attempt, and never tries again.".into(),
    }
}

fn waits(backoff: Backoff) -> String {
    let exact = Backoff {
        jitter: 0.0,
        ..backoff
    };
    let mut notes = Vec::new();
    if exact.wait(2) != exact.wait(1) {
        notes.push(format!(
            "then {:?}, {:?} and so on",
            exact.wait(2),
            exact.wait(3)
        ));
    }
    notes.extend(backoff.max.map(|max| format!("at most {max:?}")));
    if backoff.jitter > 0.0 {
        notes.push(format!("give or take {}%", (backoff.jitter * 100.0) as f32));
    }
    if notes.is_empty() {
        format!("{:?}", exact.wait(1))
    } else {
        format!("{:?} ({})", exact.wait(1), notes.join("; "))
    }
}

pub(super) fn rate_limiter(settings: &rate_limiter::Settings) -> String {
    let spacing = if settings.mode == Mode::Smooth {
        ", evenly spaced"
    } else {
        ""
    };
    format!(
        "Lets {} start every {:?}{spacing}; {}.",
        count(settings.limit, "call"),
        settings.period,
        further_calls(settings.max_wait)
    )
}

pub(super) fn bulkhead(settings: &bulkhead::Settings) -> String {
    format!(
        "Lets {} run at once; {}.",
        count(settings.max_calls, "call"),
        further_calls(settings.max_wait)
    )
}

fn further_calls(max_wait: std::time::Duration) -> String {
    if max_wait.is_zero() {
        "any more are refused at once".into()
    } else {
        format!("any more wait for up to {max_wait:?}, or are refused")
    }
}

pub(super) fn thread_pool(settings: &thread_pool::Settings) -> String {
    let core = count(settings.core_threads, "thread");
    let max = settings.max_threads;
    format!(
        "Runs calls on {core}, queues {}, then grows to {max}; any more are refused at once.",
        settings.queue
    )
}

pub(super) fn time_limiter(settings: &time_limiter::Settings) -> String {
    format!("Ends a call that takes longer than {:?}.", settings.limit)
}

fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
