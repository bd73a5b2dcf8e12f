//! Retry, breaker, rate limiter, time limiter and bulkhead together, through each way to call them.

use std::future::ready;

use backon::{ConstantBuilder, Retryable};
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

use crate::breaker::{Answer, recloser, through};
use crate::harness::{Contender, Table};
use crate::patterns::{PLENTY, SECOND, answer, later, plenty};

pub(crate) fn run(table: &Table) {
    let registry = Registry::new();
    registry.insert(Retry::builder("a").build().unwrap()).unwrap();
    registry.insert(Breaker::builder("a").build().unwrap()).unwrap();
    registry.insert(RateLimiter::builder("a").limit(PLENTY, SECOND).build().unwrap()).unwrap();
    registry.insert(TimeLimiter::builder("a").build().unwrap()).unwrap();
    registry.insert(Bulkhead::builder("a").build().unwrap()).unwrap();
    registry.install().unwrap();
    let ours = registry.pipeline("a").unwrap();

    by_hand(table, "five patterns", &ours, || ready(answer()));
    by_hand(table, "five patterns, pending once", &ours, later);
    as_tower_stack(table, &ours);
    other_ways(table, &ours);
    over_http(table, &ours);
}

fn by_hand<F: Future<Output = Answer>>(
    table: &Table,
    case: &str,
    ours: &Pipeline,
    call: impl Fn() -> F + Sync,
) {
    let (breaker, limiter) =
        (AsyncRecloser::from(recloser(100)), governor::RateLimiter::direct(plenty()));
    let semaphore = Semaphore::new(25);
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
            async |_| attempt.retry(ConstantBuilder::default()).await
        }),
    ];
    table.row(case, &contenders);
}

fn as_tower_stack(table: &Table, ours: &Pipeline) {
    let ours = PipelineLayer::new(ours)
        .retry_with(|request: &Answer| Some(*request))
        .layer(service_fn(ready));
    let limiter =
        tower_resilience_ratelimiter::RateLimiterLayer::builder().limit_for_period(PLENTY as usize);
    // Its retry needs errors that can be cloned.
    let theirs = ServiceBuilder::new()
        .layer(tower_resilience_retry::RetryLayer::<Answer, u32, ()>::builder().build())
        .map_err(drop)
        .layer(tower_resilience_circuitbreaker::CircuitBreakerLayer::builder().build().unwrap())
        .layer(limiter.refresh_period(SECOND).build().unwrap())
        .layer(
            tower_resilience_timelimiter::TimeLimiterLayer::builder()
                .timeout_duration(SECOND)
                .build(),
        )
        .layer(
            tower_resilience_bulkhead::BulkheadLayer::builder()
                .max_concurrent_calls(25)
                .build()
                .unwrap(),
        )
        .service(service_fn(ready::<Answer>));
    table.row(
        "five patterns as a tower stack",
        &[service("fusebox", &ours), service("tower-resilience", &theirs)],
    );
}

fn service<'a>(
    name: &'static str,
    service: &'a (impl Service<Answer> + Clone + Sync),
) -> Contender<'a> {
    Contender::asynchronous(name, || {
        let mut service = service.clone();
        async move |_| assert!(through(&mut service, answer()).await.is_some())
    })
}

#[derive(Debug)]
struct Failed;

impl From<Rejection> for Failed {
    fn from(_: Rejection) -> Self {
        Self
    }
}

#[guard(name = "a")]
async fn guarded() -> Result<u32, Failed> {
    answer().map_err(|_| Failed)
}

fn other_ways(table: &Table, ours: &Pipeline) {
    let direct = || {
        Contender::asynchronous("called directly", || {
            async |_| ours.call_async(|| ready(answer())).await
        })
    };
    table.row(
        "macro",
        &[Contender::asynchronous("fusebox", || async |_| guarded().await), direct()],
    );
    let items = Contender::asynchronous("fusebox", || {
        let mut items = Box::pin(stream::repeat_with(answer).guarded(ours));
        async move |_| items.next().await
    });
    table.row("stream, for each item", &[items, direct()]);
    table.row("closure", &[Contender::blocking("fusebox", |_| ours.call(answer)), direct()]);
}

fn over_http(table: &Table, ours: &Pipeline) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url: reqwest::Url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    listener.set_nonblocking(true).unwrap();
    // The server shares the client's thread, so that no wake-up across cores drowns the difference.
    let new_client = || {
        let listener = tokio::net::TcpListener::from_std(listener.try_clone().unwrap()).unwrap();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback("ok")).into_future());
        reqwest::Client::builder().no_proxy().build().unwrap()
    };
    let contenders = [
        Contender::asynchronous("fusebox", || {
            let client = reqwest_middleware::ClientBuilder::new(new_client());
            let (client, url) = (client.with(PipelineMiddleware::new(ours)).build(), &url);
            async move |_| client.get(url.clone()).send().await.unwrap().bytes().await.unwrap()
        }),
        Contender::asynchronous("bare reqwest", || {
            let (client, url) = (new_client(), &url);
            async move |_| client.get(url.clone()).send().await.unwrap().bytes().await.unwrap()
        }),
    ];
    table.row_at("reqwest middleware, on loopback", &[1], &contenders);
}
