use fusebox::Backoff;
use fusebox::breaker::Consecutive;
use fusebox_config::{Loader, QueueSource, Secret};
use fusebox_queue::Settings;

use crate::support::{assert_finding, clean, secs, yaml};

const ORDERS: &str = "fusebox.consumers.orders:
  source: {type: nats, url: 'nats://me:hunter2@broker', stream: ORDERS, consumer: orders}
  deliverTo: http://127.0.0.1:8080/orders
  deadLetter: orders.dead
  requestHeaders: {Authorization: Bearer hunter2}";

fn changed(from: &str, to: &str) -> Loader {
    assert!(ORDERS.contains(from));
    yaml(&ORDERS.replace(from, to))
}

#[test]
fn a_consumer_has_a_breaker_of_its_own_and_nothing_that_cuts_an_attempt() {
    let config = clean(&yaml(ORDERS));
    let consumer = &config.consumers[0];
    let breaker = &config.breakers["orders"];
    assert_eq!(breaker.rule, Consecutive { failures: 10 }.into());
    assert_eq!(
        breaker.open_wait,
        Some(Backoff::exponential(secs(1), 2.0).max(secs(30)))
    );
    assert_eq!((config.time_limiters.len(), config.bulkheads.len()), (0, 0));
    assert_eq!(consumer.settings.min_hold_time, None);
    assert_eq!(
        (
            consumer.settings.concurrency.get(),
            consumer.settings.max_held_bytes.get()
        ),
        (16, 64 << 20)
    );
    assert_eq!(consumer.request_headers["authorization"], "Bearer hunter2");
    let report = yaml(ORDERS).check();
    assert!(!format!("{report}{}{config:?}", report.to_json()).contains("hunter2"));
}

#[test]
fn a_consumers_defaults_are_the_subscribers() {
    assert_eq!(
        clean(&yaml(ORDERS)).consumers[0].settings,
        Settings::default()
    );
}

#[test]
fn a_named_breaker_is_shared_with_routes_and_may_list_the_endpoints_own_types() {
    let more = "fusebox:
  circuitbreaker.instances.shop: {errorsThreshold: 2, onErrorTypes: 'APP:CUSTOM_ERROR, HTTP:5XX'}
  routes.api: {upstream: 'http://app', circuitBreaker: shop}
  consumers.orders.circuitBreaker: shop";
    assert_eq!(
        clean(&yaml(ORDERS).text("more.yml", more)).breakers.len(),
        1
    );
    clean(&yaml(&format!(
        "{ORDERS}\n  circuitBreaker: {{errorsThreshold: 2, onErrorTypes: 'APP:X'}}"
    )));
}

#[test]
fn kafkas_properties_keep_their_dots() {
    let kafka = "{type: kafka, brokers: 'a:9092, b:9092', topic: t, group: g, properties: {sasl.username: me}}";
    let source = ORDERS.lines().nth(1).unwrap();
    let config = clean(&changed(source, &format!("  source: {kafka}")));
    let QueueSource::Kafka {
        brokers,
        properties,
        ..
    } = &config.consumers[0].source
    else {
        panic!()
    };
    assert_eq!(
        (&**brokers, &properties["sasl.username"]),
        ("a:9092,b:9092", &Secret("me".into()))
    );
}

#[test]
fn a_connected_app_names_its_organization_and_its_environment() {
    let with = |keys: &str| {
        let source = format!(
            "  minHoldTime: 0s\n  source: {{type: anypoint, url: 'https://mq', queue: q, clientId: i, clientSecret: s, {keys}}}"
        );
        changed(ORDERS.lines().nth(1).unwrap(), &source)
    };
    let config = clean(&with("organizationId: o, environmentId: e, fifo: true"));
    let QueueSource::Anypoint {
        connected_app: Some(app),
        fifo: true,
        ..
    } = &config.consumers[0].source
    else {
        panic!()
    };
    assert_eq!((&*app.organization_id, &*app.environment_id), ("o", "e"));
    assert_eq!(config.consumers[0].settings.min_hold_time, Some(secs(0)));
    for half in [
        "organizationId: o",
        "environmentId: e",
        "tokenUrl: 'https://t'",
    ] {
        assert_finding(
            &with(half),
            &["error", "needs both `organizationId` and `environmentId`"],
        );
    }
    let no_scheme = with("organizationId: o, environmentId: e, tokenUrl: t");
    assert_finding(&no_scheme, &["error", "`tokenUrl` must start with"]);
}

#[test]
fn what_is_missing_or_wrong_is_named() {
    for (from, to, message) in [
        ("deadLetter: orders.dead", "", "needs a `deadLetter`"),
        (
            "deliverTo: http://127.0.0.1:8080/orders",
            "",
            "needs a `deliverTo`",
        ),
        ("orders.dead", "orders.*", "with no wildcard"),
        ("type: nats, ", "", "needs a `type`"),
        ("type: nats", "type: sqs", "one of nats, rabbitmq"),
        (", stream: ORDERS", "", "needs `stream`"),
        ("stream:", "queue: q, stream:", "has no `queue`"),
        (
            "nats://",
            "amqp://",
            "must start with `nats://` or `tls://`",
        ),
        ("Authorization", "Content-Length", "cannot frame the body"),
    ] {
        assert_finding(&changed(from, to), &["error", message]);
    }
}
