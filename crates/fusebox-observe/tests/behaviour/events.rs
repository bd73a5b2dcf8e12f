use std::time::Duration;

use fusebox::events::EventSettings;
use fusebox::{Bulkhead, Outcome, RateLimiter, Retry, TimeLimiter};
use reqwest::Response;
use serde_json::{Value, json};

use crate::support::{App, ODD, breaker, fail, record, soon};

const ALL: EventSettings = EventSettings {
    buffer: 10,
    routine: true,
};

async fn items(app: &App, path: &str, key: &str) -> Vec<Value> {
    app.json(&format!("/actuator/{path}")).await[key]
        .as_array()
        .unwrap()
        .clone()
}

fn types(items: &[Value]) -> Vec<&str> {
    items
        .iter()
        .map(|item| item["type"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn a_breakers_events_have_resilience4js_fields_and_order() {
    let app = App::new().await;
    let inventory = app.add(breaker("inventory"));
    record(&inventory, &Outcome::Success, 3);
    for _ in 0..2 {
        let permit = inventory.try_acquire().unwrap();
        app.clock.advance(Duration::from_millis(7));
        permit.record(Outcome::of_status(503));
    }
    let mut all = items(&app, "circuitbreakerevents", "circuitBreakerEvents").await;
    assert_eq!(
        types(&all),
        [
            "ERROR",
            "ERROR",
            "FAILURE_RATE_EXCEEDED",
            "STATE_TRANSITION"
        ]
    );
    all[0]["creationTime"]
        .take()
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap();
    assert_eq!(
        all[0],
        json!({
            "circuitBreakerName": "inventory", "type": "ERROR", "creationTime": null,
            "errorMessage": "HTTP:503", "durationInMs": 7, "stateTransition": null, "reason": null,
        })
    );
    let changes = items(
        &app,
        "circuitbreakerevents/inventory/state_transition",
        "circuitBreakerEvents",
    )
    .await;
    assert_eq!(
        (changes.len(), &changes[0]["stateTransition"]),
        (1, &json!("CLOSED_TO_OPEN"))
    );
}

#[tokio::test]
async fn a_flood_stays_within_the_buffer_and_leaves_the_transitions_in_sight() {
    let app = App::new().await;
    fail(&app.add(breaker("a").events(ALL)), 10_000);
    let all = items(&app, "circuitbreakerevents/a", "circuitBreakerEvents").await;
    assert_eq!(
        types(&all),
        [
            &["FAILURE_RATE_EXCEEDED", "STATE_TRANSITION"][..],
            &["NOT_PERMITTED"; 8]
        ]
        .concat()
    );
    assert_eq!(
        items(&app, "circuitbreakerevents/a/ERROR", "circuitBreakerEvents")
            .await
            .len(),
        4
    );
}

#[tokio::test]
async fn the_other_patterns_have_their_events_too() {
    let app = App::new().await;
    let mut results = [Err(()), Ok(())].into_iter();
    app.add(Retry::builder("r").backoff(Duration::ZERO))
        .call(|| results.next().unwrap())
        .unwrap();
    let retries = items(&app, "retryevents/r", "retryEvents").await;
    assert_eq!(types(&retries), ["RETRY", "SUCCESS"]);
    assert_eq!(
        (&retries[1]["retryName"], &retries[1]["numberOfAttempts"]),
        (&json!("r"), &json!(2))
    );

    let limiter = app.add(
        RateLimiter::builder("l")
            .limit(1, Duration::from_secs(60))
            .events(ALL),
    );
    assert!(limiter.try_acquire(1).is_ok() && limiter.try_acquire(1).is_err());
    assert_eq!(
        types(&items(&app, "ratelimiterevents", "rateLimiterEvents").await),
        ["SUCCESSFUL_ACQUIRE", "FAILED_ACQUIRE"]
    );

    let bulkhead = app.add(Bulkhead::builder("b").max_calls(1).events(ALL));
    bulkhead
        .call(|| bulkhead.call(|| Ok::<_, ()>(())))
        .unwrap_err();
    assert_eq!(
        types(&items(&app, "bulkheadevents", "bulkheadEvents").await),
        ["CALL_PERMITTED", "CALL_REJECTED", "CALL_FINISHED"]
    );

    let limiter = app.add(TimeLimiter::builder("t").limit(Duration::ZERO));
    limiter
        .call_async(std::future::pending::<Result<(), ()>>())
        .await
        .unwrap_err();
    assert_eq!(
        types(&items(&app, "timelimiterevents/t/TIMEOUT", "timeLimiterEvents").await),
        ["TIMEOUT"]
    );
}

/// The lines of the first message of this type.
async fn next_of(stream: &mut Response, event_type: &str) -> Vec<String> {
    let mut text = String::new();
    loop {
        text += str::from_utf8(&soon(stream.chunk()).await.unwrap().unwrap()).unwrap();
        let (whole, rest) = text.rsplit_once("\n\n").unwrap_or(("", &text));
        if let Some(message) = whole
            .split("\n\n")
            .find(|message| message.contains(&format!("event: {event_type}")))
        {
            return message.lines().map(String::from).collect();
        }
        text = rest.into();
    }
}

fn data(lines: &[String]) -> Value {
    serde_json::from_str(lines[2].strip_prefix("data: ").unwrap()).unwrap()
}

#[tokio::test]
async fn the_streams_send_events_as_they_happen_and_keep_a_name_on_its_line() {
    let app = App::new().await;
    let mut plain = app.get("/actuator/streamcircuitbreakerevents").await;
    let mut hystrix = app.get("/actuator/hystrixstreamcircuitbreakerevents").await;
    next_of(&mut plain, "ping").await;
    fail(&app.add(breaker(ODD)), 4);

    let message = next_of(&mut plain, "STATE_TRANSITION").await;
    assert_eq!(
        (message.len(), &message[0]),
        (3, &format!("id: {}", ODD.replace('\n', " ")))
    );
    assert_eq!(data(&message)["circuitBreakerName"], ODD);
    let rich = data(&next_of(&mut hystrix, "STATE_TRANSITION").await);
    assert_eq!(
        (
            &rich["currentState"],
            &rich["metrics"]["numberOfFailedCalls"]
        ),
        (&json!("OPEN"), &json!(4))
    );
    assert_eq!(
        rich["circuitBreakerRecentEvent"]["stateTransition"],
        "CLOSED_TO_OPEN"
    );
}

/// The server shares this thread, so it reads nothing while the calls are made.
#[tokio::test]
async fn a_reader_that_stalls_holds_up_no_call_and_still_gets_the_transition() {
    let app = App::new().await;
    let flooded = app.add(breaker("a").events(ALL));
    let mut stream = app.get("/actuator/streamcircuitbreakerevents/a").await;
    fail(&flooded, 100_000);
    assert_eq!(
        data(&next_of(&mut stream, "STATE_TRANSITION").await)["stateTransition"],
        "CLOSED_TO_OPEN"
    );
}

#[tokio::test]
async fn streams_are_limited_in_number() {
    let app = App::new().await;
    let mut streams = Vec::new();
    for _ in 0..65 {
        streams.push(app.get("/actuator/streamcircuitbreakerevents").await);
    }
    assert_eq!(
        (streams[63].status().as_u16(), streams[64].status().as_u16()),
        (200, 503)
    );
}
