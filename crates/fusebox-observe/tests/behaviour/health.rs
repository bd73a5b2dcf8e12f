use std::pin::pin;
use std::time::Duration;

use fusebox::breaker::State;
use fusebox::component::{Component, Health, HealthIndicator, Snapshot};
use fusebox::{Breaker, RateLimiter, breaker, rate_limiter};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::support::App;

async fn health(app: &App, path: &str) -> (u16, Value) {
    let response = app.get(&format!("/actuator/health{path}")).await;
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
async fn a_breaker_counts_as_its_indicator_says() {
    let app = App::new().await;
    for (indicator, state, shown, whole) in [
        (HealthIndicator::Off, State::Open, None, (200, "UP")),
        (
            HealthIndicator::Shown,
            State::Closed,
            Some("UP"),
            (200, "UP"),
        ),
        (
            HealthIndicator::Shown,
            State::Open,
            Some("CIRCUIT_OPEN"),
            (200, "UP"),
        ),
        (
            HealthIndicator::MayFail,
            State::HalfOpen,
            Some("CIRCUIT_HALF_OPEN"),
            (200, "UP"),
        ),
        (
            HealthIndicator::MayFail,
            State::ForcedOpen,
            Some("UNKNOWN"),
            (200, "UP"),
        ),
        (
            HealthIndicator::MayFail,
            State::Open,
            Some("DOWN"),
            (503, "DOWN"),
        ),
    ] {
        let settings = breaker::Settings {
            health: indicator,
            ..Default::default()
        };
        app.registry
            .configure::<Breaker>("a", settings)
            .unwrap()
            .transition_to(state);
        let (code, report) = health(&app, "").await;
        let own = &report["components"]["circuitBreakers"]["details"]["a"];
        assert_eq!(
            (
                own["status"].as_str(),
                (code, report["status"].as_str().unwrap())
            ),
            (shown, whole)
        );
        assert_eq!(
            own["details"]["state"].as_str(),
            shown.map(|_| state.as_str())
        );
        for probe in ["/liveness", "/readiness"] {
            assert_eq!(health(&app, probe).await, (200, json!({"status": "UP"})));
        }
    }
}

#[tokio::test]
async fn a_limiter_is_rate_limited_once_a_further_call_would_be_refused() {
    let app = App::new().await;
    let period = Duration::from_secs(1);
    let max_wait = Duration::from_secs(2);
    let settings = rate_limiter::Settings {
        limit: 1,
        period,
        max_wait,
        health: HealthIndicator::Shown,
        ..Default::default()
    };
    let limiter = app.add(RateLimiter::builder("a").settings(settings));
    let calls = [
        pin!(limiter.acquire(1)),
        pin!(limiter.acquire(1)),
        pin!(limiter.acquire(1)),
    ];
    for (call, expected) in calls.into_iter().zip(["UP", "UNKNOWN", "RATE_LIMITED"]) {
        call.now_or_never();
        assert_eq!(health(&app, "/rateLimiters/a").await.1["status"], expected);
    }
    let details = health(&app, "/rateLimiters").await.1["details"]["a"]["details"].take();
    assert_eq!(
        details,
        json!({"availablePermissions": -2, "numberOfWaitingThreads": 2})
    );
}

#[derive(Debug)]
struct Part(Health);

impl Component for Part {
    fn snapshot(&self) -> Snapshot {
        Snapshot {
            health: Some(self.0),
            ..Snapshot::default()
        }
    }
}

#[tokio::test]
async fn a_component_can_fail_health_but_only_draining_fails_readiness() {
    let mut readiness = None;
    let app = App::with(|admin| {
        readiness = Some(admin.readiness());
        admin.router()
    })
    .await;
    for (part, code) in [(Health::Degraded, 200), (Health::Down, 503)] {
        app.registry.publish("consumer", "orders", Part(part));
        assert_eq!(
            (health(&app, "").await.0, health(&app, "/readiness").await.0),
            (code, 200)
        );
    }
    readiness.unwrap().drain();
    assert_eq!(
        health(&app, "/readiness").await,
        (503, json!({"status": "OUT_OF_SERVICE"}))
    );
    assert_eq!(health(&app, "/liveness").await.0, 200);
}
