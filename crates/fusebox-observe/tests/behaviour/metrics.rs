use std::time::Duration;

use fusebox::{
    Bulkhead, Cache, Fallback, Keyed, Outcome, PatternKind, RateLimiter, Retry, ThreadPool,
    TimeLimiter,
};

use crate::support::{App, ODD, breaker, fail, record};

async fn scrape(app: &App) -> String {
    app.get("/metrics").await.text().await.unwrap()
}

#[track_caller]
fn assert_has(text: &str, lines: &str) {
    for line in lines.lines().map(str::trim) {
        assert!(
            text.lines().any(|actual| actual == line),
            "no `{line}` in\n{text}"
        );
    }
}

#[tokio::test]
async fn a_breaker_has_resilience4js_names_and_labels() {
    let app = App::new().await;
    let timed = app.add(breaker("a"));
    let untimed = app.add(breaker("b").latency(false));
    let permit = timed.try_acquire().unwrap();
    app.clock.advance(Duration::from_millis(30));
    permit.record(Outcome::Success);
    fail(&timed, 5);
    record(&untimed, &Outcome::Success, 2);
    assert_has(
        &scrape(&app).await,
        r#"resilience4j_circuitbreaker_state{state="open",name="a"} 1.0
           resilience4j_circuitbreaker_state{state="closed",name="a"} 0.0
           resilience4j_circuitbreaker_calls_seconds_count{kind="failed",name="a"} 3
           resilience4j_circuitbreaker_calls_seconds_sum{kind="successful",name="a"} 0.03
           resilience4j_circuitbreaker_calls_seconds_max{kind="successful",name="a"} 0.03
           resilience4j_circuitbreaker_calls_seconds_bucket{kind="successful",name="a",le="0.025"} 0
           resilience4j_circuitbreaker_calls_seconds_bucket{kind="successful",name="a",le="0.05"} 1
           resilience4j_circuitbreaker_not_permitted_calls_total{kind="not_permitted",name="a"} 2
           resilience4j_circuitbreaker_buffered_calls{kind="successful",name="a"} 1.0
           resilience4j_circuitbreaker_slow_calls{kind="failed",name="a"} 0.0
           resilience4j_circuitbreaker_failure_rate{name="a"} 75.0
           resilience4j_circuitbreaker_slow_call_rate{name="b"} -1.0
           resilience4j_circuitbreaker_calls_seconds_count{kind="successful",name="b"} 2"#,
    );
    for longest in ["0.03", "0.0"] {
        app.clock.advance(Duration::from_secs(60));
        assert_has(
            &scrape(&app).await,
            &format!(
                r#"resilience4j_circuitbreaker_calls_seconds_max{{kind="successful",name="a"}} {longest}"#
            ),
        );
    }
}

#[tokio::test]
async fn every_other_pattern_is_there() {
    let app = App::new().await;
    app.add(Retry::builder("a").backoff(Duration::ZERO))
        .call(|| Err::<(), _>(()))
        .unwrap_err();
    app.add(RateLimiter::builder("a")).try_acquire(8).unwrap();
    app.add(TimeLimiter::builder("a"))
        .call_async(async { Ok::<_, ()>(()) })
        .await
        .unwrap();
    app.add(Bulkhead::builder("a"));
    app.add(ThreadPool::builder("a"));
    app.add(Fallback::builder("a")).or(Err(()), ());
    app.add(Cache::builder("a"))
        .get_or_load(&1, || Ok::<_, ()>(2))
        .unwrap();
    assert_has(
        &scrape(&app).await,
        r#"resilience4j_retry_calls_total{kind="failed_with_retry",name="a"} 1
           fusebox_retry_retries_total{kind="made",name="a"} 2
           resilience4j_ratelimiter_available_permissions{name="a"} 42.0
           resilience4j_ratelimiter_waiting_threads{name="a"} 0.0
           resilience4j_timelimiter_calls_total{kind="successful",name="a"} 1
           resilience4j_bulkhead_max_allowed_concurrent_calls{name="a"} 25.0
           resilience4j_bulkhead_queue_capacity{name="a"} 100.0
           fusebox_fallback_calls_total{kind="served",name="a"} 1
           fusebox_cache_lookups_total{kind="miss",name="a"} 1"#,
    );
}

#[tokio::test]
async fn names_and_tags_stay_text() {
    let app = App::new().await;
    app.add(breaker(ODD));
    app.registry.set_tags(
        None,
        [
            ("app.name".into(), "all".into()),
            ("name".into(), "taken".into()),
        ]
        .into(),
    );
    app.registry.set_tags(
        Some(PatternKind::Breaker),
        [
            ("app.name".into(), "a\"b".into()),
            ("1 x".into(), "y".into()),
        ]
        .into(),
    );
    let line = r#"resilience4j_circuitbreaker_failure_rate{app_name="a\"b",m_1_x="y",name="<b>\"a\", b=c\nd/e\\"} -1.0"#;
    assert_has(&scrape(&app).await, line);
}

#[tokio::test]
async fn keys_never_become_labels() {
    let app = App::new().await;
    let hosts = app.add(Keyed::like(&breaker("hosts").build().unwrap()).max_keys(100));
    let before = scrape(&app).await.lines().count();
    (0..300).for_each(|key| fail(&hosts.get(&key.to_string()), 4));
    let after = scrape(&app).await;
    assert_eq!(after.lines().count(), before);
    assert_has(
        &after,
        r#"fusebox_keyed_breaker_refusing_keys{name="hosts"} 100.0
           fusebox_keyed_breaker_evictions_total{name="hosts"} 200"#,
    );
}
