//! Retry, breaker, rate limiter, time limiter and bulkhead together, through each way to call them.

use std::future::ready;
use std::hint::black_box;
use std::pin::pin;
use std::time::Duration;

use axum::body::Bytes;
use backon::{ConstantBuilder, Retryable};
use fusebox::breaker::State;
use fusebox::reqwest::PipelineMiddleware;
use fusebox::stream::GuardStream;
use fusebox::tower::PipelineLayer;
use fusebox::{
    Breaker, Bulkhead, Pipeline, RateLimiter, Registry, Rejection, Retry, TimeLimiter, guard,
};
use futures_lite::{StreamExt, stream};
use recloser::AsyncRecloser;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tower::{Layer, Service, ServiceBuilder, service_fn};
use tower_resilience_circuitbreaker::{CircuitBreakerError, CircuitBreakerLayer};

use crate::breaker::{CallResult, HOUR, recloser, through};
use crate::harness::{Contender, MANY, Table, runtime};
use crate::patterns::{PLENTY, SECOND, later, plenty, succeed};

/// Whether the dependency is well, or down with every breaker open.
#[derive(Clone, Copy, PartialEq)]
enum Health {
    Well,
    Down,
}

impl Health {
    fn name(self) -> &'static str {
        if self == Self::Well { "well" } else { "down" }
    }

    fn case(self, case: &str) -> String {
        if self == Self::Well {
            case.into()
        } else {
            format!("{case}, while open")
        }
    }
}

const SLOTS: u32 = 100;

pub(crate) fn run(table: &Table) {
    let registry = Registry::new();
    registry.install().unwrap();
    for health in [Health::Well, Health::Down] {
        let name = health.name();
        let breaker = Breaker::builder(name).open_wait(HOUR).build().unwrap();
        if health == Health::Down {
            breaker.transition_to(State::Open);
        }
        registry
            .insert(Retry::builder(name).build().unwrap())
            .unwrap();
        registry.insert(breaker).unwrap();
        registry
            .insert(
                RateLimiter::builder(name)
                    .limit(PLENTY, SECOND)
                    .build()
                    .unwrap(),
            )
            .unwrap();
        registry
            .insert(TimeLimiter::builder(name).build().unwrap())
            .unwrap();
        registry
            .insert(Bulkhead::builder(name).max_calls(SLOTS).build().unwrap())
            .unwrap();
        let ours = registry.pipeline(name).unwrap();

        by_hand(table, health, "five patterns", MANY, &ours, || {
            ready(succeed())
        });
        as_tower_stack(table, health, &ours);
        other_ways(table, health, &ours);
    }
    let ours = registry.pipeline("well").unwrap();
    by_hand(
        table,
        Health::Well,
        "five patterns, pending once",
        &[1, 2],
        &ours,
        later,
    );
    by_hand(
        table,
        Health::Well,
        "five patterns, a future of 4 KB",
        &[1],
        &ours,
        large,
    );
    over_http(table, "reqwest middleware, 2 bytes each way", &ours, 2);
    over_http(table, "reqwest middleware, 1 MB each way", &ours, 1_000_000);
}

async fn large() -> CallResult {
    let buffer = black_box([0_u8; 4096]);
    ready(()).await;
    black_box(&buffer);
    succeed()
}

fn by_hand<F: Future<Output = CallResult>>(
    table: &Table,
    health: Health,
    case: &str,
    threads: &[usize],
    ours: &Pipeline,
    call: impl Fn() -> F + Sync,
) {
    let breaker = recloser(100);
    while health == Health::Down && !is_refusal(&breaker.call(|| CallResult::Err(0)).unwrap_err()) {
    }
    let breaker = AsyncRecloser::from(breaker);
    let limiter = governor::RateLimiter::direct(plenty());
    let semaphore = Semaphore::new(SLOTS as usize);
    let attempt = || {
        breaker.call(async {
            limiter.check().map_err(|_| 0_u32)?;
            let in_bulkhead = async {
                let _permit = semaphore.try_acquire().map_err(|_| 0_u32)?;
                call().await
            };
            timeout(SECOND, in_bulkhead).await.map_err(|_| 0_u32)?
        })
    };
    let contenders = [
        Contender::asynchronous("fusebox", || async |_| ours.call_async(&call).await),
        Contender::asynchronous("by hand", || {
            async |_| {
                attempt
                    .retry(ConstantBuilder::default())
                    .when(|error| !is_refusal(error))
                    .await
            }
        }),
    ];
    table.row_at(&health.case(case), threads, &contenders);
}

fn is_refusal(error: &recloser::Error<u32>) -> bool {
    matches!(error, recloser::Error::Rejected)
}

fn as_tower_stack(table: &Table, health: Health, ours: &Pipeline) {
    let ours = PipelineLayer::new(ours)
        .retry_with(|request: &CallResult| Some(*request))
        .layer(service_fn(ready));
    let limiter =
        tower_resilience_ratelimiter::RateLimiterLayer::builder().limit_for_period(PLENTY as usize);
    let retry = tower_resilience_retry::RetryLayer::<CallResult, u32, bool>::builder();
    let breaker = CircuitBreakerLayer::builder().wait_duration_in_open(HOUR);
    let mut theirs = ServiceBuilder::new()
        .layer(
            retry
                .retry_on(|is_open| !is_open)
                .fixed_backoff(Duration::ZERO)
                .build(),
        )
        // tower-resilience's retry needs errors that can be cloned.
        .map_err(|error: CircuitBreakerError<_>| error.is_circuit_open())
        .layer(breaker.build().unwrap())
        .layer(limiter.refresh_period(SECOND).build().unwrap())
        .layer(
            tower_resilience_timelimiter::TimeLimiterLayer::builder()
                .timeout_duration(SECOND)
                .build(),
        )
        .layer(
            tower_resilience_bulkhead::BulkheadLayer::builder()
                .max_concurrent_calls(SLOTS as usize)
                .build()
                .unwrap(),
        )
        .service(service_fn(ready::<CallResult>));
    if health == Health::Down {
        runtime().block_on(async {
            while through(&mut theirs, Ok(1)).await.is_some() {
                through(&mut theirs, Err(0)).await;
            }
        });
    }
    table.row(
        &health.case("five patterns as a tower stack"),
        &[
            service("fusebox", health, &ours),
            service("tower-resilience", health, &theirs),
        ],
    );
}

fn service<'a>(
    name: &'static str,
    health: Health,
    service: &'a (impl Service<CallResult> + Clone + Sync),
) -> Contender<'a> {
    Contender::asynchronous(name, move || {
        let mut service = service.clone();
        async move |_| {
            assert_eq!(
                through(&mut service, succeed()).await.is_some(),
                health == Health::Well
            )
        }
    })
}

#[derive(Debug)]
struct Failed;

impl From<Rejection> for Failed {
    fn from(_: Rejection) -> Self {
        Self
    }
}

#[guard(name = "well")]
async fn guarded() -> Result<u32, Failed> {
    succeed().map_err(|_| Failed)
}

#[guard(name = "down")]
async fn refused() -> Result<u32, Failed> {
    succeed().map_err(|_| Failed)
}

fn other_ways(table: &Table, health: Health, ours: &Pipeline) {
    let against_direct = |case, contender| {
        let direct = Contender::asynchronous("called directly", || {
            async |_| ours.call_async(|| ready(succeed())).await
        });
        table.row_at(&health.case(case), &[1], &[contender, direct]);
    };
    against_direct(
        "closure",
        Contender::blocking("fusebox", |_| ours.call(succeed)),
    );
    if health == Health::Down {
        against_direct(
            "macro",
            Contender::asynchronous("fusebox", || async |_| refused().await),
        );
        let subscribe = || {
            async |_| {
                pin!(stream::repeat_with(succeed).guarded(ours))
                    .next()
                    .await
            }
        };
        return against_direct("stream", Contender::asynchronous("fusebox", subscribe));
    }
    against_direct(
        "macro",
        Contender::asynchronous("fusebox", || async |_| guarded().await),
    );
    let items = Contender::asynchronous("fusebox", || {
        let mut items = Box::pin(stream::repeat_with(succeed).guarded(ours));
        async move |_| items.next().await
    });
    against_direct("stream, for each item", items);
}

/// A PUT, which the middleware keeps a copy of, for its retry.
fn over_http(table: &Table, case: &str, ours: &Pipeline, size: usize) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url: reqwest::Url = format!("http://{}", listener.local_addr().unwrap())
        .parse()
        .unwrap();
    let url = &url;
    let body = &Bytes::from(vec![0; size]);
    listener.set_nonblocking(true).unwrap();
    // The server shares the client's thread, so that no wake-up across cores drowns the difference.
    let new_client = || {
        let listener = tokio::net::TcpListener::from_std(listener.try_clone().unwrap()).unwrap();
        let echo = axum::Router::new().fallback(async |body: Bytes| body);
        tokio::spawn(axum::serve(listener, echo).into_future());
        reqwest::Client::builder().no_proxy().build().unwrap()
    };
    let contenders = [
        Contender::asynchronous("fusebox", || {
            let client = reqwest_middleware::ClientBuilder::new(new_client());
            let client = client.with(PipelineMiddleware::new(ours)).build();
            async move |_| {
                let response = client.put(url.clone()).body(body.clone()).send().await;
                response.unwrap().bytes().await.unwrap()
            }
        }),
        Contender::asynchronous("bare reqwest", || {
            let client = new_client();
            async move |_| {
                let response = client.put(url.clone()).body(body.clone()).send().await;
                response.unwrap().bytes().await.unwrap()
            }
        }),
    ];
    table.row_at(case, &[1], &contenders);
}
