//! The attribute macro. It has a process of its own, since a registry is installed only once.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use fusebox::breaker::State;
use fusebox::{
    Breaker, Error, Keyed, Outcome, Pipeline, Registry, RegistryError, Rejection, Retry,
    TimeLimiter, guard,
};

#[derive(Debug, PartialEq, thiserror::Error)]
enum ShopError {
    #[error("down")]
    Down,
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

fn at_once(name: &str) -> Retry {
    Retry::builder(name)
        .backoff(Duration::ZERO)
        .build()
        .unwrap()
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let registry = Registry::new();
    for name in ["all", "single", "shut"] {
        registry
            .insert(Breaker::builder(name).build().unwrap())
            .unwrap();
    }
    registry.insert(at_once("all")).unwrap();
    registry
        .insert(
            TimeLimiter::builder("brief")
                .limit(Duration::from_millis(1))
                .build()
                .unwrap(),
        )
        .unwrap();
    registry.install().unwrap();
    registry
});

fn breaker(name: &str) -> Breaker {
    REGISTRY.get(name).unwrap()
}

#[test]
fn one_name_brings_every_policy_that_has_it() {
    #[guard(name = "all")]
    fn third_time_lucky(calls: &mut u32) -> Result<u32, ShopError> {
        *calls += 1;
        if *calls < 3 {
            return Err(ShopError::Down);
        }
        Ok(*calls)
    }

    let breaker = breaker("all");
    assert_eq!(third_time_lucky(&mut 0), Ok(3));
    assert_eq!(breaker.metrics().window.failed, 2);
    assert_eq!(REGISTRY.install(), Err(RegistryError::AlreadyInstalled));
}

#[tokio::test]
async fn without_a_retry_the_body_may_consume_its_arguments() {
    #[guard(breaker = "single")]
    async fn parse<T: Into<String>>(text: T) -> Result<u32, Box<dyn std::error::Error>> {
        Ok(text.into().parse()?)
    }

    let breaker = breaker("single");
    assert_eq!(parse("7").await.unwrap(), 7);
    assert!(
        parse("seven")
            .await
            .unwrap_err()
            .is::<std::num::ParseIntError>()
    );
    assert_eq!(breaker.metrics().window.failed, 1);
}

#[tokio::test]
async fn refusals_and_timeouts_convert_through_from() {
    #[guard(breaker = "shut")]
    fn refused() -> std::io::Result<impl std::fmt::Debug> {
        Ok(())
    }
    #[guard(time_limiter = "brief")]
    async fn hung() -> Result<(), ShopError> {
        std::future::pending().await
    }

    breaker("shut").transition_to(State::ForcedOpen);
    assert!(refused().unwrap_err().to_string().contains("FORCED_OPEN"));
    assert!(matches!(
        hung().await,
        Err(ShopError::Rejected(Error::TimedOut(_)))
    ));
}

#[test]
fn a_mistyped_name_runs_neither_the_body_nor_the_fallback() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    #[guard(name = "alll", fallback = hide)]
    fn mistyped() -> Result<u32, ShopError> {
        Ok(RUNS.fetch_add(1, SeqCst))
    }
    fn hide(error: Error<ShopError>) -> Result<u32, ShopError> {
        RUNS.fetch_add(1, SeqCst);
        Err(error.flatten())
    }

    LazyLock::force(&REGISTRY);
    assert_eq!(
        mistyped().unwrap_err().to_string(),
        r#"no policy is named "alll"; declare one, or correct the name"#
    );
    assert_eq!(RUNS.load(SeqCst), 0);
}

struct Shop {
    pipeline: Pipeline,
    failures_left: u32,
    log: Vec<String>,
}

impl Shop {
    fn failing(times: u32) -> Self {
        Self {
            pipeline: at_once("own").into(),
            failures_left: times,
            log: Vec::new(),
        }
    }

    #[guard(pipeline = self.pipeline, fallback = order_later)]
    async fn order(&mut self, item: &str, notes: &mut Vec<u32>) -> Result<&'static str, ShopError> {
        tokio::task::yield_now().await;
        self.log.push(item.into());
        notes.push(self.failures_left);
        self.failures_left = self.failures_left.checked_sub(1).unwrap_or(u32::MAX);
        if self.failures_left == u32::MAX {
            Ok("ordered")
        } else {
            Err(ShopError::Down)
        }
    }

    async fn order_later(
        &mut self,
        item: &str,
        _: &mut Vec<u32>,
        error: Error<ShopError>,
    ) -> Result<&'static str, ShopError> {
        tokio::task::yield_now().await;
        self.log.push(format!("{item} later: {error}"));
        Ok("queued")
    }

    #[guard(pipeline = self.pipeline, judge = |found: &Result<Option<_>, _>| match found {
        Ok(None) => Outcome::Failure,
        other => Outcome::of(other),
    })]
    fn last_order(&self, looks: &AtomicU32) -> Result<Option<&String>, ShopError> {
        looks.fetch_add(1, SeqCst);
        Ok(self.log.last())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_method_with_mut_self_and_borrowed_arguments_is_retried_under_spawn() {
    for (failures, result, last_entry) in [(2, "ordered", "tea"), (3, "queued", "tea later: down")]
    {
        let task = tokio::spawn(async move {
            let mut shop = Shop::failing(failures);
            let item = String::from("tea");
            let mut notes = Vec::new();
            (
                shop.order(&item, &mut notes).await,
                notes.len(),
                shop.log.pop().unwrap(),
            )
        });
        assert_eq!(task.await.unwrap(), (Ok(result), 3, last_entry.into()));
    }
}

#[test]
fn a_judge_can_retry_on_a_result() {
    let looks = AtomicU32::new(0);
    assert_eq!(Shop::failing(0).last_order(&looks), Ok(None));
    assert_eq!(looks.into_inner(), 3);
}

#[async_trait::async_trait]
trait Stock {
    async fn stock(&mut self, item: &str) -> Result<usize, ShopError>;
}

#[async_trait::async_trait]
impl Stock for Shop {
    #[guard(pipeline = self.pipeline, fallback = logged)]
    async fn stock(&mut self, item: &str) -> Result<usize, ShopError> {
        self.log.push(item.into());
        Err(ShopError::Down)?
    }
}

impl Shop {
    async fn logged(&self, _: &str, _: Error<ShopError>) -> Result<usize, ShopError> {
        std::future::ready(Ok(self.log.len())).await
    }
}

#[tokio::test]
async fn a_method_of_an_async_trait_is_guarded() {
    assert_eq!(
        (&mut Shop::failing(0) as &mut dyn Stock).stock("tea").await,
        Ok(3)
    );
}

#[test]
fn the_pipeline_can_be_made_for_the_call() {
    #[guard(pipeline = Pipeline::from(hosts.get(host)))]
    fn ping(hosts: &Keyed<Breaker>, host: &str) -> Result<(), ShopError> {
        Err(ShopError::Down)
    }

    let hosts = Keyed::like(&Breaker::builder("hosts").build().unwrap())
        .build()
        .unwrap();
    ping(&hosts, "eu").unwrap_err();
    assert_eq!(hosts.get("eu").metrics().totals.failures, 1);
}

#[test]
fn misuse_gives_a_readable_compile_error() {
    trybuild::TestCases::new().compile_fail("tests/compile_errors/*.rs");
}
