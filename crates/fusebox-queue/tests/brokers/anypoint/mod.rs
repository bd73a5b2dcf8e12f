mod stand_in;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fusebox::breaker::State;
use fusebox_queue::anypoint::{Anypoint, ConnectedApp, Options};
use fusebox_queue::dead_letters::{Pass, Selection};
use fusebox_queue::{Message, REASON};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::stand_in::{Broker, Stored};
use crate::contract::{self, Queue, Service, bodies, until};

struct StandIn(Arc<Mutex<Broker>>, Options);

fn message(body: &str) -> Value {
    json!({"headers": {"messageId": format!("a/b?{body}")}, "properties": {"Tenant": "a"}, "body": body})
}

impl StandIn {
    async fn start() -> Self {
        let (broker, url) = stand_in::start().await;
        let options = Options {
            url,
            client_id: "client".into(),
            client_secret: "s&=t".into(),
            queue: "orders".into(),
            dead_letter: "dead".into(),
            lock: Some(Duration::from_secs(2)),
            poll: Some(Duration::from_secs(1)),
            ..Options::default()
        };
        Self(broker, options)
    }

    fn calls(&self, start: &str) -> usize {
        self.0
            .lock()
            .calls
            .iter()
            .filter(|call| call.starts_with(start))
            .count()
    }
}

impl Queue for StandIn {
    type Source = Anypoint;

    fn source(&self) -> Anypoint {
        Anypoint::new(self.1.clone()).unwrap()
    }

    async fn publish(&self, bodies: Vec<String>) {
        for body in bodies {
            self.0.lock().publish("orders", message(&body)).unwrap();
        }
    }

    async fn dead_letters(&self) -> Vec<Message> {
        let text = |value: &Value| value.as_str().unwrap().to_owned().into();
        let letter = |Stored { message, .. }: &Stored| {
            let properties = message["properties"].as_object().unwrap().iter();
            let headers = properties
                .map(|(name, value)| (name.clone(), text(value)))
                .collect();
            Message {
                id: String::new(),
                body: text(&message["body"]),
                headers,
            }
        };
        self.0.lock().queues["dead"].iter().map(letter).collect()
    }

    async fn accept_dead_letters(&self, accepts: bool) {
        let queues = &mut self.0.lock().queues;
        _ = if accepts {
            queues.insert("dead".into(), Vec::new())
        } else {
            queues.remove("dead")
        };
    }

    fn subject(&self) -> Option<&str> {
        Some("orders")
    }

    async fn publish_old_letter(&self, body: &str) {
        let mut letter = message(body);
        letter["properties"][REASON] = "HTTP:400".into();
        self.0.lock().publish("dead", letter).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_contract_holds() {
    contract::holds(async |_| StandIn::start().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_goes_on_once_the_broker_is_back() {
    let queue = StandIn::start().await;
    let service = Service::failing(0);
    queue.publish(bodies("good", 600)).await;
    let running = service.subscribe(&queue, 2);
    for handled in [100, 600] {
        queue.0.lock().is_down = true;
        until(
            || running.monitor.metrics().is_disconnected,
            || "it did not notice".into(),
        )
        .await;
        queue.0.lock().is_down = false;
        service.has_handled(handled).await;
    }
}

#[tokio::test]
async fn a_connected_app_polls_for_twenty_seconds_and_a_stop_waits_for_the_poll() {
    let mut queue = StandIn::start().await;
    let app = ConnectedApp {
        organization_id: "o".into(),
        environment_id: "e".into(),
        token_url: None,
    };
    queue.1 = Options {
        client_id: "connected".into(),
        connected_app: Some(app),
        poll: None,
        ..queue.1
    };
    let running = Service::failing(0).subscribe(&queue, 16);
    until(|| queue.calls("GET") > 0, || "it did not poll".into()).await;
    let publish_late = async {
        // Later than a stop waits for any other fetch.
        tokio::time::sleep(Duration::from_secs(3)).await;
        queue.publish(bodies("good", 1)).await;
    };
    tokio::join!(running.stop(), publish_late);
    let calls = &queue.0.lock().calls;
    assert!(
        calls[0].contains("pollingTime=20000") && calls[1].contains("/locks/"),
        "{calls:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn locks_are_renewed_ten_at_a_time_and_an_expired_one_is_forgotten() {
    for fails_whole_batches in [false, true] {
        let mut queue = StandIn::start().await;
        queue.1.lock = Some(Duration::from_secs(3));
        queue.0.lock().fails_whole_batches = fails_whole_batches;
        queue.publish(bodies("good", 20)).await;
        let service = Service::failing(100);
        let running = service.subscribe(&queue, 20);
        running.breaker.transition_to(State::Disabled);
        running.reaches(|metrics| metrics.held == 20).await;
        running.breaker.transition_to(State::ForcedOpen);
        until(|| queue.calls("PATCH") >= 4, || "it did not renew".into()).await;
        assert_eq!(
            queue.calls("PATCH"),
            queue.calls("PATCH /orders/messages/locks")
        );

        // The poll that was open at the pause has ended by now, so nothing is delivered again.
        queue.0.lock().queues.get_mut("orders").unwrap()[0].locked_until = Instant::now();
        running.reaches(|metrics| metrics.held == 19).await;
        service.failing_percent.store(0, Relaxed);
        running.breaker.reset();
        service.has_handled(20).await;
        running.stop().await;
        assert_eq!(
            (
                service.handled.lock().len(),
                queue.0.lock().queues["orders"].len()
            ),
            (20, 0)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_group_keeps_its_order_and_so_does_a_fifo_queue_without_groups() {
    for groups in [&[Some("a"), Some("b")][..], &[None]] {
        let mut queue = StandIn::start().await;
        queue.1.is_fifo = groups == [None];
        for (number, group) in (10..50).zip(groups.iter().cycle()) {
            let mut message = message(&format!("{}{number}", group.unwrap_or("c")));
            message["headers"]["messageGroupId"] = json!(group);
            queue.0.lock().publish("orders", message).unwrap();
        }
        let service = Service::failing(30);
        let _running = service.subscribe(&queue, 16);
        service.has_handled(40).await;
        let handled = service.handled.lock();
        for group in ['a', 'b', 'c'] {
            assert!(
                handled
                    .iter()
                    .filter(|body| body.starts_with(group))
                    .is_sorted(),
                "{handled:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_body_that_is_not_a_string_costs_its_batch_nothing() {
    let queue = StandIn::start().await;
    let mut odd = message("odd");
    odd["body"] = json!({"order": 1});
    queue.0.lock().publish("orders", odd).unwrap();
    queue.publish(bodies("good", 1)).await;
    let service = Service::failing(0);
    let _running = service.subscribe(&queue, 16);
    service.has_handled(2).await;
    assert!(service.handled.lock().contains(&r#"{"order":1}"#.into()));
}

#[tokio::test]
async fn an_error_names_its_root_cause() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let source = Anypoint::new(Options {
        url,
        ..Options::default()
    })
    .unwrap();
    let mut pass = Pass::open(&source, "orders", Selection::Own).await.unwrap();
    let error = pass.next().await.unwrap_err().to_string();
    assert!(error.contains("Connection refused"), "{error}");
}
