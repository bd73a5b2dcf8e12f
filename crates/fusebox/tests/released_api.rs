//! The library as the manual of the first release shows it. Programs were written from those pages,
//! so a change that needs an edit here breaks them.

use std::future::ready;
use std::time::Duration;

use fusebox::breaker::{
    Consecutive, Count, Grade, Hystrix, Rate, RuleSettings, Sentinel, SlowCalls, SpringRetry,
    State, Window,
};
use fusebox::component::{Component, Snapshot};
use fusebox::events::{EventSettings, Interest};
use fusebox::rate_limiter::Mode;
use fusebox::retry::Budget;
use fusebox::{
    Backoff, Breaker, Bulkhead, Error, ErrorFilter, ErrorType, Fallback, HasErrorType, Keyed,
    ManualClock, Outcome, Pattern, PatternKind, Pipeline, RateLimiter, Registry, RegistryError,
    Rejection, Retry, ThreadPool, TimeLimiter, breaker, bulkhead, keyed, rate_limiter, retry,
    thread_pool, time_limiter,
};
use futures_lite::future::block_on;

type TestResult = Result<(), Box<dyn std::error::Error>>;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
enum ShopError {
    #[error("out of stock")]
    OutOfStock,
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

impl HasErrorType for ShopError {
    fn error_type(&self) -> Option<ErrorType> {
        "APP:OUT_OF_STOCK".parse().ok()
    }
}

const IN_STOCK: Result<u32, ShopError> = Ok(7);

/// Uses the methods that the manual promises for every pattern, with no `Pattern` bound.
macro_rules! use_common_methods {
    ($pattern:expr) => {{
        let pattern = $pattern;
        let _ = pattern.metrics();
        let _ = pattern.events();
        let _ = pattern.subscribe(Interest::Everything);
        pattern.reconfigure(pattern.settings())?;
        Registry::new().insert(pattern.clone())?;
    }};
}

#[test]
fn every_rule_can_be_written_as_a_struct_literal() -> TestResult {
    let rules: [RuleSettings; 6] = [
        Rate {
            window: Window::Seconds(10),
            minimum_calls: 5,
            failure_rate: 50.0,
            slow_calls: Some(SlowCalls {
                over: SECOND,
                rate: 80.0,
            }),
            ..Default::default()
        }
        .into(),
        Consecutive { failures: 3 }.into(),
        Count {
            failures: 3,
            ..Default::default()
        }
        .into(),
        Hystrix {
            minimum_calls: 10,
            ..Default::default()
        }
        .into(),
        Sentinel {
            minimum_calls: 10,
            ..Sentinel::new(Grade::ErrorCount(3), SECOND)
        }
        .into(),
        SpringRetry {
            failures: 5,
            ..Default::default()
        }
        .into(),
    ];
    for rule in rules {
        Breaker::builder("inventory").rule(rule).build()?;
    }
    Ok(())
}

#[test]
fn every_patterns_settings_can_be_written_as_a_struct_literal() -> TestResult {
    let registry = Registry::with_clock(&ManualClock::new());
    let breaker = breaker::Settings {
        rule: Rate {
            probes: 3,
            ..Default::default()
        }
        .into(),
        open_wait: Some(Backoff {
            multiplier: 1.5,
            jitter: 0.5,
            max: Some(60 * SECOND),
            ..Backoff::fixed(SECOND)
        }),
        automatic_half_open: true,
        half_open_limit: None,
        probe_timeout: SECOND,
        initial_state: State::MetricsOnly,
        errors: ErrorFilter {
            ignore: vec![ErrorType::http(404)],
            ..Default::default()
        },
        events: EventSettings {
            buffer: 10,
            ..Default::default()
        },
        latency: true,
        ..Default::default()
    };
    let retry = retry::Settings {
        max_attempts: 2,
        max_retry_after: SECOND,
        budget: Some(Budget {
            percent: 10.0,
            ..Default::default()
        }),
        fail_when_exhausted: true,
        ..Default::default()
    };
    let rate_limiter = rate_limiter::Settings {
        limit: 10,
        max_wait: SECOND,
        mode: Mode::Smooth,
        ..Default::default()
    };
    let bulkhead = bulkhead::Settings {
        max_calls: 10,
        max_wait: SECOND,
        max_waiting: 10,
        ..Default::default()
    };
    let thread_pool = thread_pool::Settings {
        queue: 10,
        keep_alive: SECOND,
        ..Default::default()
    };
    let time_limiter = time_limiter::Settings {
        limit: SECOND,
        ..Default::default()
    };
    let keyed = keyed::Settings {
        max_keys: 10,
        ..Default::default()
    };

    registry.configure::<Breaker>("inventory", breaker)?;
    registry.configure::<Retry>("inventory", retry)?;
    registry.configure::<RateLimiter>("inventory", rate_limiter)?;
    registry.configure::<Bulkhead>("inventory", bulkhead)?;
    registry.configure::<ThreadPool>("inventory", thread_pool)?;
    registry.configure::<TimeLimiter>("inventory", time_limiter)?;
    registry.configure::<Keyed<Breaker>>("inventory", keyed)?;
    assert_eq!(registry.pipeline("inventory")?.call(|| IN_STOCK), Ok(7));
    Ok(())
}

#[test]
fn the_breaker_has_its_documented_methods() -> TestResult {
    let breaker = Breaker::builder("inventory")
        .open_wait(
            Backoff::exponential(SECOND, 1.5)
                .jitter(0.5)
                .max(60 * SECOND),
        )
        .automatic_half_open(true)
        .half_open_limit(SECOND, State::Open)
        .probe_timeout(SECOND)
        .initial_state(State::Closed)
        .latency(true)
        .events(EventSettings {
            routine: true,
            ..Default::default()
        })
        .clock(&ManualClock::new())
        .build()?;

    breaker.call(|| IN_STOCK)?;
    breaker.call_with(Outcome::by_type, || IN_STOCK)?;
    block_on(breaker.call_async(ready(IN_STOCK)))?;
    block_on(breaker.call_async_with(Outcome::by_type, ready(IN_STOCK)))?;
    breaker.try_acquire()?.record(Outcome::Success);
    block_on(breaker.acquire()).record(Outcome::Ignored);
    block_on(breaker.acquire_alone()).record(Outcome::Failure.retry_after(SECOND).no_retry());
    assert_eq!(
        breaker.call(|| Err::<u32, _>(ShopError::OutOfStock)),
        Err(Error::Inner(ShopError::OutOfStock))
    );

    let mut watch = breaker.watch();
    breaker.transition_to(State::ForcedOpen);
    assert_eq!(block_on(watch.changed()), breaker.status());
    assert!(matches!(
        breaker.call(|| IN_STOCK).map_err(Error::flatten),
        Err(ShopError::Rejected(Error::BreakerOpen(_)))
    ));
    breaker.reset();
    use_common_methods!(Keyed::like(&breaker).max_keys(10).build()?);
    use_common_methods!(breaker);
    Ok(())
}

#[test]
fn the_other_patterns_have_their_documented_methods() -> TestResult {
    use_common_methods!(
        Retry::builder("inventory")
            .max_attempts(2)
            .backoff(SECOND)
            .backoff_with(|attempt| attempt * SECOND)
            .max_retry_after(SECOND)
            .budget(Budget::default())
            .retry_on(["HTTP:5XX".parse()?])
            .ignore([ErrorType::http(501)])
            .fail_when_exhausted(true)
            .build()?
    );
    use_common_methods!(
        Bulkhead::builder("reports")
            .max_calls(10)
            .max_wait(SECOND)
            .max_waiting(10)
            .build()?
    );
    use_common_methods!(TimeLimiter::builder("inventory").limit(SECOND).build()?);
    use_common_methods!(
        ThreadPool::builder("files")
            .threads(2, 4)
            .queue(10)
            .keep_alive(SECOND)
            .build()?
    );

    let limiter = RateLimiter::builder("geocoder")
        .limit(10, SECOND)
        .max_wait(SECOND)
        .mode(Mode::Fixed)
        .shared(true)
        .build()?;
    limiter.try_acquire(2)?;
    block_on(limiter.acquire(2))?;
    Keyed::like(&limiter)
        .build()?
        .get("tenant")
        .try_acquire(1)?;
    use_common_methods!(limiter);

    let fallback = Fallback::builder("stock").build()?;
    assert_eq!(fallback.or(Err(ShopError::OutOfStock), 0), 0);
    assert_eq!(fallback.or_else(IN_STOCK, Err), Ok(7));
    use_common_methods!(fallback);
    Ok(())
}

#[test]
fn the_pipeline_has_its_documented_methods() -> TestResult {
    let pipeline = Pipeline::builder()
        .deadline(5 * SECOND)
        .retry(Retry::builder("inventory").build()?)
        .breaker(Breaker::builder("inventory").build()?)
        .order([PatternKind::Breaker, PatternKind::Retry])
        .clock(&ManualClock::skipping_waits())
        .build();
    pipeline.call(|| IN_STOCK)?;
    pipeline.call_on(&ThreadPool::builder("files").build()?, || IN_STOCK)?;
    block_on(pipeline.call_async(|| ready(IN_STOCK)))?;
    block_on(pipeline.call_async_with(Outcome::by_type, || ready(IN_STOCK)))?;
    // The manual names this method, and nothing of the type that it returns.
    drop(pipeline.start());
    Ok(())
}

#[test]
fn the_registry_has_its_documented_methods() -> TestResult {
    #[derive(Debug)]
    struct Outbox;

    impl Component for Outbox {
        fn snapshot(&self) -> Snapshot {
            Snapshot {
                summary: "idle".into(),
                ..Default::default()
            }
        }
    }

    let registry = Registry::new();
    let events = registry.subscribe(Interest::Changes);
    registry.publish("outbox", "invoices", Outbox);
    let breaker: Breaker = registry.configure("inventory", breaker::Settings::default())?;
    registry.steer(&breaker, breaker::Override::ForceOpen);
    assert!(events.try_next().is_some());
    assert!(!matches!(
        registry.insert(breaker),
        Err(RegistryError::Full(_))
    ));
    Ok(())
}

#[cfg(feature = "cache")]
#[test]
fn the_cache_has_its_documented_methods() -> TestResult {
    let cache = fusebox::Cache::builder("prices")
        .capacity(10)
        .expiry(SECOND)
        .stale_limit(SECOND)
        .build()?;
    assert!(!cache.get_or_load(&"tea", || IN_STOCK)?.is_stale);
    cache.reconfigure(fusebox::cache::Settings {
        capacity: 20,
        ..Default::default()
    })?;
    use_common_methods!(cache);
    Ok(())
}

#[cfg(feature = "tower")]
#[test]
fn the_tower_layers_compose_as_documented() -> TestResult {
    use fusebox::tower::{PipelineLayer, RefusalLayer};
    use http::{Request, Response};
    use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

    let backend =
        service_fn(|_: Request<()>| ready(Ok::<_, BoxError>(Response::new(String::new()))));
    let layer = PipelineLayer::new(Breaker::builder("inventory").build()?)
        .judge(fusebox::http::judge)
        .retry_with(|request: &Request<()>| Some(request.clone()));

    let client = ServiceBuilder::new()
        .map_err(Error::flatten)
        .layer(layer.clone())
        .service(backend);
    let server = ServiceBuilder::new()
        .layer(RefusalLayer::new(fusebox::http::refusal))
        .layer(layer.clone())
        .service(backend);
    let grpc = ServiceBuilder::new()
        .layer(RefusalLayer::new(fusebox::http::grpc_refusal))
        .layer(layer)
        .service(backend);
    let results: [Result<_, BoxError>; 3] = [
        block_on(client.oneshot(Request::new(()))),
        block_on(server.oneshot(Request::new(()))),
        block_on(grpc.oneshot(Request::new(()))),
    ];
    assert!(results.iter().all(Result::is_ok));
    Ok(())
}

#[cfg(feature = "reqwest")]
#[test]
fn the_reqwest_middleware_takes_a_pipeline() {
    fn assert_middleware(_: impl reqwest_middleware::Middleware) {}

    assert_middleware(fusebox::reqwest::PipelineMiddleware::new(
        Pipeline::builder().build(),
    ));
}

#[cfg(feature = "stream")]
#[test]
fn streams_can_be_guarded_in_both_ways() {
    use fusebox::stream::GuardStream;
    use futures_lite::{StreamExt, stream};

    let pipeline = Pipeline::builder().build();
    let guarded = stream::once(IN_STOCK).guarded(&pipeline);
    assert_eq!(block_on(guarded.collect::<Vec<_>>()), [Ok(7)]);
    let resubscribing = pipeline.stream(|| stream::once(IN_STOCK));
    assert_eq!(block_on(resubscribing.collect::<Vec<_>>()), [Ok(7)]);
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn a_builder_takes_tokios_clock() -> TestResult {
    let clock = fusebox::Clock::tokio(tokio::runtime::Handle::current());
    Retry::builder("inventory").clock(clock).build()?;
    Ok(())
}

#[cfg(feature = "macros")]
#[test]
fn the_attribute_takes_a_name_for_each_policy() -> TestResult {
    #[fusebox::guard(
        retry = "a",
        breaker = "a",
        rate_limiter = "a",
        time_limiter = "a",
        bulkhead = "a"
    )]
    fn by_policy() -> Result<u32, ShopError> {
        IN_STOCK
    }

    #[fusebox::guard(name = "a")]
    fn by_name() -> Result<u32, ShopError> {
        IN_STOCK
    }

    let registry = Registry::with_clock(&ManualClock::new());
    registry.configure::<Retry>("a", retry::Settings::default())?;
    registry.configure::<Breaker>("a", breaker::Settings::default())?;
    registry.configure::<RateLimiter>("a", rate_limiter::Settings::default())?;
    registry.configure::<TimeLimiter>("a", time_limiter::Settings::default())?;
    registry.configure::<Bulkhead>("a", bulkhead::Settings::default())?;
    registry.install()?;
    assert_eq!(by_policy()?, 7);
    assert_eq!(by_name()?, 7);
    Ok(())
}
