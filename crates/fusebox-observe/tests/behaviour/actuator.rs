use std::time::Duration;

use axum::Router;
use fusebox::breaker::{Consecutive, State};
use fusebox::{Bulkhead, Keyed, RateLimiter, Retry, ThreadPool, TimeLimiter};
use serde_json::{Value, json};

use crate::support::{App, ODD, breaker, fail};

#[tokio::test]
async fn an_operator_steers_a_breaker_of_any_name() {
    let app = App::new().await;
    let odd = app.add(breaker(ODD));
    for (update, state) in [
        ("FORCE_OPEN", State::ForcedOpen),
        ("CLOSE", State::Closed),
        ("disable", State::Disabled),
        ("RESET", State::Closed),
    ] {
        let response: Value = app
            .steer(ODD, update)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        let message = format!("{ODD} state has been changed successfully");
        assert_eq!(
            response,
            json!({"circuitBreakerName": ODD, "currentState": state.as_str(), "message": message})
        );
        assert_eq!(odd.state(), state);
    }
    assert_eq!(app.steer(ODD, "AJAR").send().await.unwrap().status(), 400);
}

#[tokio::test]
async fn an_unknown_name_is_a_404_and_makes_nothing() {
    let app = App::new().await;
    app.add(breaker("known"));
    assert_eq!(
        app.steer("typo", "CLOSE").send().await.unwrap().status(),
        404
    );
    for path in [
        "circuitbreakers/typo",
        "circuitbreakerevents/typo",
        "circuitbreakerevents/known/TYPO",
        "retryevents/known",
        "ratelimiterevents/typo",
        "bulkheadevents/typo",
        "timelimiterevents/typo",
        "streamcircuitbreakerevents/typo",
        "health/typo",
    ] {
        assert_eq!(
            app.get(&format!("/actuator/{path}")).await.status(),
            404,
            "{path}"
        );
    }
    assert_eq!(
        app.json("/actuator/circuitbreakers").await["circuitBreakers"]
            .as_object()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn the_other_patterns_are_listed_by_name() {
    let app = App::new().await;
    app.add(Retry::builder("r"));
    app.add(RateLimiter::builder("l"));
    app.add(Bulkhead::builder("b"));
    app.add(ThreadPool::builder("a"));
    app.add(TimeLimiter::builder("t"));
    assert_eq!(
        app.json("/actuator/retries").await,
        json!({"retries": ["r"]})
    );
    assert_eq!(
        app.json("/actuator/ratelimiters").await,
        json!({"rateLimiters": ["l"]})
    );
    assert_eq!(
        app.json("/actuator/bulkheads").await,
        json!({"bulkheads": ["a", "b"]})
    );
    assert_eq!(
        app.json("/actuator/timelimiters").await,
        json!({"timeLimiters": ["t"]})
    );
}

#[tokio::test]
async fn the_status_says_why_a_breaker_opened_and_when_it_will_probe() {
    let app = App::new().await;
    let streak = app.add(
        breaker("a")
            .rule(Consecutive { failures: 3 })
            .automatic_half_open(true),
    );
    fail(&streak, 4);
    app.clock.advance(Duration::from_secs(4));
    let open = app.json("/fusebox/status").await["breakers"][0].take();
    assert_eq!(
        (&open["state"], &open["probeInMs"]),
        (&json!("OPEN"), &json!(6000))
    );
    assert_eq!(
        open["gauges"],
        json!([{"label": "failures", "value": 3.0, "limit": 3.0, "unit": ""}])
    );
    assert!(
        open["openedBecause"]
            .as_str()
            .unwrap()
            .contains("3 against a limit of 3")
    );

    app.clock.advance(Duration::from_secs(6));
    let probing = app.json("/fusebox/status").await["breakers"][0].take();
    assert_eq!(
        (&probing["state"], &probing["openedBecause"]),
        (&json!("HALF_OPEN"), &open["openedBecause"])
    );
    let transitions = app.json("/fusebox/transitions?name=a").await;
    assert_eq!(
        (&transitions[0]["to"], &transitions[1]["reason"]),
        (&json!("OPEN"), &json!("its wait is over"))
    );
}

#[tokio::test]
async fn a_keyed_breaker_shows_its_first_open_keys_and_each_can_be_steered() {
    let app = App::new().await;
    let hosts = app.add(Keyed::like(&breaker("hosts").build().unwrap()));
    (0..150).for_each(|key| fail(&hosts.get(&format!("a/{key}")), 4));
    fail(&hosts.get("fine"), 1);
    assert_eq!(
        app.json("/fusebox/status").await["breakers"]
            .as_array()
            .unwrap()
            .len(),
        100
    );
    app.steer("hosts/a/99", "CLOSE")
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();
    assert_eq!(hosts.get("a/99").state(), State::Closed);
    assert_eq!(
        app.steer("hosts/never-seen", "CLOSE")
            .send()
            .await
            .unwrap()
            .status(),
        404
    );
}

#[tokio::test]
async fn it_mounts_beside_an_applications_own_root_and_under_a_prefix() {
    let own = || Router::new().route("/", axum::routing::get("shop"));
    let merged = App::with(|admin| own().merge(admin.router())).await;
    let nested = App::with(|admin| own().nest("/admin", admin.router())).await;
    for (app, prefix) in [(merged, ""), (nested, "/admin")] {
        let own = app.get("/").await;
        assert!(!own.headers().contains_key("content-security-policy"));
        assert_eq!(own.text().await.unwrap(), "shop");
        assert_eq!(
            app.get(&format!("{prefix}/fusebox")).await.headers()["content-type"],
            "text/html; charset=utf-8"
        );
        assert_eq!(
            app.json(&format!("{prefix}/actuator/retryevents")).await,
            json!({"retryEvents": []})
        );
    }
}
