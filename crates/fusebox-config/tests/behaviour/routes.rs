use std::fs;

use fusebox::PatternKind;
use fusebox::breaker::Window;
use http::Method;

use crate::support::{assert_finding, clean, rate, route, secs, yaml};

#[test]
fn with_no_settings_it_listens_on_loopback_and_trips_early() {
    let config = clean(&route(""));
    assert_eq!(config.server.listen.to_string(), "127.0.0.1:8090");
    assert_eq!(config.server.admin_listen.to_string(), "127.0.0.1:8099");
    let rate = rate(&config, "home");
    assert_eq!(
        (rate.window, rate.minimum_calls, rate.probes),
        (Window::Calls(20), 10, 3)
    );
    assert_eq!(config.breakers["home"].open_wait, Some(secs(10).into()));
}

#[test]
fn a_route_gets_the_breaker_that_it_names_or_holds_or_is_named_like() {
    let config = clean(&yaml(
        "resilience4j.circuitbreaker:
  configs.default: {slidingWindowSize: 1, minimumNumberOfCalls: 1}
  instances: {namesake: {slidingWindowSize: 2}, shared: {slidingWindowSize: 3}}
fusebox.routes:
  plain: {path: /a, upstream: 'http://app'}
  namesake: {path: /b, upstream: 'http://app'}
  naming: {path: /c, upstream: 'http://app', circuitBreaker: shared}
  inline: {path: /d, upstream: 'http://app', circuitBreaker: {slidingWindowSize: 4}}",
    ));
    let expected = [("inline", 4), ("namesake", 2), ("shared", 3), ("plain", 1)];
    assert_eq!(config.routes.len(), expected.len());
    for (route, (breaker, size)) in config.routes.iter().zip(expected) {
        let name = route.policies.get(PatternKind::Breaker).unwrap();
        let rate = rate(&config, name);
        assert_eq!(
            (name, rate.window, rate.minimum_calls),
            (breaker, Window::Calls(size), 1)
        );
    }
}

#[test]
fn only_a_written_path_replaces_the_prefix() {
    for (url, path) in [
        ("http://app:81", None),
        ("http://app/", Some("/")),
        ("http://[::1]/v1", Some("/v1")),
    ] {
        let config = clean(&yaml(&format!("fusebox.routes.home.upstream: {url}")));
        assert_eq!(config.routes[0].upstreams[0].url.path.as_deref(), path);
    }
}

#[test]
fn a_fallback_file_is_found_beside_the_file_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("popular.json"), "[]").unwrap();
    let extra = folder.path().join("extra.yml");
    fs::write(
        &extra,
        "fusebox.routes.home.fallback: {file: popular.json, methods: [post]}",
    )
    .unwrap();
    let fallback = clean(&route("").file(extra))
        .routes
        .remove(0)
        .fallback
        .unwrap();
    let fixed = fallback.fixed.unwrap();
    assert_eq!((fixed.status.as_u16(), &*fixed.body), (200, &b"[]"[..]));
    assert_eq!(fixed.content_type, "application/json");
    assert_eq!(fallback.methods, [Method::GET, Method::HEAD, Method::POST]);
}

#[test]
fn a_route_that_cannot_work_is_an_error() {
    for (keys, message) in [
        ("path: api", "must be a prefix such as `/api`"),
        ("path: /api/**", "no wildcard"),
        ("circuitBreaker: nope", "no breaker named `nope`"),
        ("fallback: {}", "either a `file` or a `body`"),
        (
            "fallback: {file: a, body: b}",
            "either a `file` or a `body`",
        ),
        ("fallback: {body: b, status: 99}", "from 200 to 599"),
        ("fallback: popular.json", "takes a block"),
    ] {
        assert_finding(&route(keys), &["app.yml:1: error", message]);
    }
    assert_finding(
        &yaml("fusebox.routes.home.path: /"),
        &["needs an `upstream`"],
    );
    let twin = route("").text("b.yml", "fusebox.routes.twin.upstream: http://app");
    assert_finding(&twin, &["`home` and `twin` have the same `path`"]);
}

#[test]
fn a_bad_url_is_explained_without_being_repeated() {
    for url in [
        "app:8080",
        "ftp://app",
        "http://app:99999",
        "http://me:hunter2@app",
        "http://app?key=hunter2",
    ] {
        let error = yaml(&format!("fusebox.routes.home.upstream: {url}"))
            .load()
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("upstream` must be a") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_route_has_a_time_limit_and_a_bulkhead_of_its_own_and_other_policies_only_where_given() {
    let declared = "resilience4j: {timelimiter.instances.home: {}, retry.instances.home: {}}";
    let config = route("").text("more.yml", declared).load().unwrap();
    let policies = config.routes[0].policies.as_names();
    assert_eq!((policies.retry, policies.rate_limiter), (None, None));
    assert_eq!(
        config.time_limiters[policies.time_limiter.unwrap()].limit,
        secs(30)
    );
    assert_eq!(
        (
            config.bulkheads["home"].max_calls,
            config.time_limiters["home"].limit
        ),
        (1024, secs(1))
    );

    let config =
        clean(&route("retry: home, timeLimiter: {timeoutDuration: 2s}").text("more.yml", declared));
    let pipeline = config
        .registry()
        .unwrap()
        .pipeline_of(&config.routes[0].policies.as_names())
        .unwrap();
    assert!(pipeline.may_retry());
    assert_eq!(config.time_limiters["home-route"].limit, secs(2));
}

#[test]
fn no_other_route_can_name_a_private_policy() {
    for other in ["a", "z"] {
        let naming =
            format!("fusebox.routes.{other}: {{path: /b, upstream: 'http://app', retry: home}}");
        assert_finding(
            &route("retry: {}").text("b.yml", naming),
            &["b.yml:1: error: no retry named `home` is declared"],
        );
    }
}

#[test]
fn each_of_several_upstreams_has_a_breaker_and_a_fallback_upstream_its_own_guards() {
    let config = clean(&yaml(
        "fusebox.routes.shop:
  upstream: http://a:1/x,y=z, https://b
  circuitBreaker: {slidingWindowSize: 7}
  requestHeaders: {X-Key: k}
  retry: {}
  fallback: {upstream: 'http://spare', stale: 10m}
",
    ));
    assert_eq!(
        Vec::from_iter(config.breakers.keys()),
        ["shop/a:1", "shop/b", "shop/fallback"]
    );
    assert_eq!(config.breakers["shop/b"], config.breakers["shop/a:1"]);
    assert_eq!(
        config.retries["shop"].budget,
        Some(fusebox::retry::Budget::default())
    );
    let route = &config.routes[0];
    assert_eq!(
        (
            route.upstreams[0].url.path.as_deref(),
            route.upstreams[1].url.has_tls
        ),
        (Some("/x,y=z"), true)
    );
    let fallback = route.fallback.as_ref().unwrap();
    let spare = fallback.upstream.as_ref().unwrap();
    assert_eq!(
        (
            spare.policies.get(PatternKind::Bulkhead),
            spare.policies.get(PatternKind::Retry)
        ),
        (Some("shop/fallback"), None)
    );
    assert!(spare.request_headers.is_empty() && fallback.fixed.is_none());
}

#[test]
fn a_route_for_production_that_cannot_work_is_explained() {
    for (keys, expected) in [
        ("upstream: []", "needs an `upstream`"),
        ("upstream: ['http://a', 'http://a/b']", "twice"),
        ("upstream: 'http://a', host: 'shop:80'", "no scheme or port"),
        ("upstream: 'http://a', host: 'a.*.com'", "no scheme or port"),
        ("upstream: 'http://a', cache: 10m", "true, false or a block"),
        ("upstream: 'http://a', tls: {}", "needs an `https://` URL"),
        (
            "upstream: 'https://a', tls.caFile: gone.pem",
            "cannot read the file gone.pem",
        ),
        (
            "upstream: 'https://a', tls.caFile: Cargo.toml",
            "a PEM file with a certificate",
        ),
        (
            "upstream: 'https://a', tls.keyFile: Cargo.toml",
            "go together",
        ),
        (
            "upstream: 'http://a', circuitBreaker.keyBy: X-Tenant",
            "`header:X-Tenant`",
        ),
    ] {
        let error = yaml(&format!("fusebox.routes.a: {{{keys}}}"))
            .load()
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected), "{keys}: {error}");
    }
    let two = |host| {
        yaml(&format!(
            "fusebox.routes: {{a: {{upstream: 'http://a', host: 'x, Y'}}, b: {{upstream: 'http://b', host: {host}}}}}"
        ))
    };
    clean(&two("z"));
    assert!(
        two("y")
            .load()
            .unwrap_err()
            .to_string()
            .contains("the same `host` and `path`")
    );
}

#[test]
fn every_stage_can_be_named_and_reaches_the_pipeline_under_its_own_kind() {
    let declared = "fusebox:
  retry.instances.Retry:
  circuitbreaker.instances.Breaker:
  ratelimiter.instances.RateLimiter: {limitRefreshPeriod: 1s}
  timelimiter.instances.TimeLimiter:
  bulkhead.instances.Bulkhead:";
    let stages = "retry: Retry, circuitBreaker: Breaker, rateLimiter: RateLimiter, \
                  timeLimiter: TimeLimiter, bulkhead: Bulkhead";
    let config = clean(&route(stages).text("more.yml", declared));
    let policies = &config.routes[0].policies;
    let mut names = policies.as_names();
    for stage in PatternKind::STAGES {
        let expected = format!("{stage:?}");
        assert_eq!(policies.get(stage), Some(&*expected));
        assert_eq!(*names.stage_mut(stage).unwrap(), Some(&*expected));
    }
    assert_eq!(policies.get(PatternKind::ThreadPool), None);
}
