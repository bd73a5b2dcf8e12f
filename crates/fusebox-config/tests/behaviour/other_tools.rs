use fusebox::breaker::{Grade, Hystrix, RuleSettings, Sentinel, State};

use crate::support::{assert_finding, clean, file, millis, properties, secs};

#[test]
fn hystrix_commands_become_instances_that_inherit_its_default() {
    let config = clean(&properties(
        "hystrix.shareSecurityContext=true
         hystrix.command.default.circuitBreaker.requestVolumeThreshold=5
         hystrix.command.default.metrics.rollingStats.timeInMilliseconds=20000
         hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=2200
         hystrix.command.Shop#stock(String).circuitBreaker.errorThresholdPercentage=25
         hystrix.command.Shop#stock(String).circuitBreaker.sleepWindowInMilliseconds=900
         hystrix.command.Shop#stock(String).execution.isolation.strategy=SEMAPHORE
         hystrix.command.Shop#stock(String).execution.isolation.semaphore.maxConcurrentRequests=30
         hystrix.command.shut.circuitBreaker.forceOpen=true
         hystrix.command.shut.circuitBreaker.forceClosed=true
         hystrix.command.shut.execution.timeout.enabled=false
         fusebox.routes.home.upstream=http://app",
    ));
    let default = Hystrix {
        minimum_calls: 5,
        window: secs(20),
        ..Hystrix::default()
    };
    for (name, rule, wait) in [
        ("default", default, 5000),
        ("home", default, 5000),
        (
            "Shop#stock(String)",
            Hystrix {
                failure_rate: 25,
                ..default
            },
            900,
        ),
    ] {
        assert_eq!(
            (&config.breakers[name].rule, config.breakers[name].open_wait),
            (&rule.into(), Some(millis(wait).into()))
        );
    }
    assert_eq!(
        config.time_limiters["Shop#stock(String)"].limit,
        millis(2200)
    );
    assert_eq!(config.bulkheads["Shop#stock(String)"].max_calls, 30);
    assert_eq!(
        (
            config.breakers["shut"].initial_state,
            config.time_limiters.get("shut")
        ),
        (State::ForcedOpen, None)
    );
}

#[test]
fn hystrix_thread_pools_keep_their_quirks() {
    let config = clean(&properties(
        "hystrix.threadpool.default.coreSize=4
         hystrix.threadpool.default.maximumSize=8
         hystrix.threadpool.wide.allowMaximumSizeToDivergeFromCoreSize=true
         hystrix.threadpool.wide.maxQueueSize=100",
    ));
    let sizes = |name: &str| {
        (
            config.thread_pools[name].core_threads,
            config.thread_pools[name].max_threads,
            config.thread_pools[name].queue,
        )
    };
    assert_eq!([sizes("default"), sizes("wide")], [(4, 4, 0), (4, 8, 5)]);
}

#[test]
fn a_mistyped_hystrix_key_is_pointed_out() {
    let mistyped = properties("hystrix.command.a.circuitBreaker.sleepWindowInMillisecond=900");
    assert_finding(
        &mistyped,
        &["warning", "did you mean `sleepWindowInMilliseconds`?"],
    );
    let misplaced = properties("hystrix.command.a.metrics.rollingStats.enabled=false");
    assert_finding(&misplaced, &["warning", "unknown key `enabled`"]);
}

#[test]
fn sentinel_rules_become_one_breaker_for_each_resource() {
    let config = clean(&file(
        "degrade.json",
        r#"[ // From the dashboard.
             {"resource": "GET:/a.b", "count": 20.4, "timeWindow": 10, "limitApp": "default", "id": 7, "rule": {}},
             {"resource": "pay", "grade": 1, "count": 0.3, "timeWindow": 5, "statIntervalMs": 2000},
             /* and */ {"resource": "pay", "grade": 2, "count": 10, "timeWindow": 60, "minRequestAmount": 1},
           ]"#,
    ));
    let slow = Sentinel::new(
        Grade::SlowRatio {
            over: millis(20),
            ratio: 1.0,
        },
        secs(10),
    );
    assert_eq!(config.breakers["GET:/a.b"].rule, slow.into());
    let ratio = Sentinel {
        interval: secs(2),
        ..Sentinel::new(Grade::ErrorRatio(0.3), secs(5))
    };
    let count = Sentinel {
        minimum_calls: 1,
        ..Sentinel::new(Grade::ErrorCount(10), secs(60))
    };
    assert_eq!(
        (
            &config.breakers["pay"].rule,
            config.breakers["pay"].open_wait
        ),
        (&RuleSettings::Sentinel(vec![ratio, count]), None)
    );
}

#[test]
fn a_sentinel_rule_that_is_not_valid_is_an_error_on_its_line() {
    for (fields, message) in [
        (r#""count": 1, "timeWindow": 1"#, "needs a `resource`"),
        (
            r#""resource": "a", "count": 1"#,
            "needs `timeWindow`; Sentinel's flow rules",
        ),
        (
            r#""resource": "a", "count": 50, "grade": 1, "timeWindow": 1"#,
            "a ratio from 0 to 1",
        ),
        (
            r#""resource": "a", "count": 1, "grade": 3, "timeWindow": 1"#,
            "from 0 to 2",
        ),
        (r#""resource": "#, "invalid JSON"),
    ] {
        assert_finding(
            &file("degrade.json", &format!("[\n{{{fields}}}]")),
            &["degrade.json:2: error", message],
        );
    }
}

#[test]
fn a_mistyped_sentinel_field_is_pointed_out() {
    let rule = r#"[{"resource": "a", "count": 1, "timeWindow": 1, "minRequestAmout": 100}]"#;
    assert_finding(
        &file("degrade.json", rule),
        &["warning", "did you mean `minRequestAmount`?"],
    );
}

#[test]
fn a_route_has_the_limits_that_its_hystrix_command_gives() {
    let config = clean(&properties(
        "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=60000
         hystrix.command.a.execution.isolation.thread.timeoutInMilliseconds=300
         hystrix.command.a.execution.isolation.strategy=SEMAPHORE
         fusebox.routes.a.upstream=http://app
         fusebox.routes.b.upstream=http://app
         fusebox.routes.b.path=/b",
    ));
    let limits = config.routes.iter().map(|route| {
        let names = route.policies.as_names();
        (
            config.time_limiters[names.time_limiter.unwrap()].limit,
            config.bulkheads[names.bulkhead.unwrap()].max_calls,
        )
    });
    assert_eq!(
        limits.collect::<Vec<_>>(),
        [(millis(300), 10), (secs(60), 1024)]
    );
}
