use std::sync::atomic::Ordering::Relaxed;

use fusebox_queue::dead_letters::Selection;
use fusebox_queue::headers::{DELIVERY_COUNT, SUBJECT};
use fusebox_queue::rabbitmq::{Options, RabbitMq};
use fusebox_queue::{Message, REASON};
use lapin::options::{
    BasicGetOptions, BasicPublishOptions, ConfirmSelectOptions, QueueBindOptions,
    QueueDeclareOptions, QueueDeleteOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::contract::{self, Queue, Service, bodies, until};
use crate::servers::{Release, Server};

const EXCHANGE: &str = "amq.topic";

struct Declared {
    _connection: Connection,
    channel: Channel,
    options: Options,
    kind: &'static str,
    routing_key: String,
}

fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

impl Declared {
    async fn new(port: u16, kind: &'static str, name: &str) -> Self {
        let url = format!("amqp://guest:guest@127.0.0.1:{port}");
        let queue = format!("{kind}-{name}");
        let connection = Connection::connect(&url, ConnectionProperties::default())
            .await
            .unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel
            .confirm_select(ConfirmSelectOptions::default())
            .await
            .unwrap();
        let options = Options {
            url,
            dead_letter: format!("{queue}-dead"),
            queue,
        };
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), text(kind));
        arguments.insert("x-dead-letter-exchange".into(), text(""));
        arguments.insert(
            "x-dead-letter-routing-key".into(),
            text(&options.dead_letter),
        );
        if kind == "quorum" {
            // The limit counts the deliveries after the first.
            arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(2));
        }
        let routing_key = format!("{}.paid", options.queue);
        let new = Self {
            _connection: connection,
            channel,
            options,
            kind,
            routing_key,
        };
        new.declare(&new.options.queue, arguments).await;
        new.bind(&new.options.queue, &new.routing_key).await;
        new.accept_dead_letters(true).await;
        new
    }

    async fn declare(&self, name: &str, arguments: FieldTable) {
        self.channel
            .queue_declare(name.into(), QueueDeclareOptions::durable(), arguments)
            .await
            .unwrap();
    }

    async fn bind(&self, queue: &str, key: &str) {
        let options = QueueBindOptions::default();
        let bound = self.channel.queue_bind(
            queue.into(),
            EXCHANGE.into(),
            key.into(),
            options,
            FieldTable::default(),
        );
        bound.await.unwrap();
    }

    /// How many messages are ready for delivery.
    async fn count(&self, queue: &str) -> usize {
        let options = QueueDeclareOptions {
            passive: true,
            ..QueueDeclareOptions::default()
        };
        let declared = self
            .channel
            .queue_declare(queue.into(), options, FieldTable::default());
        declared.await.unwrap().message_count() as usize
    }

    async fn send(&self, exchange: &str, key: &str, body: &str, properties: BasicProperties) {
        let options = BasicPublishOptions::default();
        let sent = self.channel.basic_publish(
            exchange.into(),
            key.into(),
            options,
            body.as_bytes(),
            properties,
        );
        assert!(sent.await.unwrap().await.unwrap().is_ack());
    }
}

fn with_headers(more: &[(&str, AMQPValue)]) -> BasicProperties {
    let mut headers = FieldTable::default();
    for (name, value) in [("Tenant", text("a"))].iter().chain(more) {
        headers.insert((*name).into(), value.clone());
    }
    BasicProperties::default()
        .with_headers(headers)
        .with_delivery_mode(2)
}

impl Queue for Declared {
    type Source = RabbitMq;

    fn source(&self) -> RabbitMq {
        RabbitMq::new(self.options.clone())
    }

    async fn publish(&self, bodies: Vec<String>) {
        // On a dead letter, this would send it straight back.
        let own_queue = vec![text(&self.options.queue)];
        let properties = with_headers(&[("CC", AMQPValue::FieldArray(own_queue.into()))]);
        let mut confirms = Vec::new();
        for body in bodies {
            let key = self.routing_key.as_str().into();
            let properties = properties
                .clone()
                .with_message_id(body[..body.len().min(20)].into());
            let options = BasicPublishOptions::default();
            let sent = self.channel.basic_publish(
                EXCHANGE.into(),
                key,
                options,
                body.as_bytes(),
                properties,
            );
            confirms.push(sent.await.unwrap());
        }
        for confirm in confirms {
            assert!(confirm.await.unwrap().is_ack());
        }
    }

    async fn dead_letters(&self) -> Vec<Message> {
        let queue = self.options.dead_letter.as_str();
        let mut letters = Vec::new();
        while let Some(got) = self
            .channel
            .basic_get(queue.into(), BasicGetOptions { no_ack: true })
            .await
            .unwrap()
        {
            let headers = got
                .delivery
                .properties
                .headers()
                .iter()
                .flat_map(FieldTable::inner);
            let headers = headers.filter_map(|(name, value)| {
                Some((name.to_string(), value.as_long_string()?.to_string().into()))
            });
            letters.push(Message {
                id: String::new(),
                headers: headers.collect(),
                body: got.delivery.data.into(),
            });
        }
        letters
    }

    async fn accept_dead_letters(&self, accepts: bool) {
        let name = self.options.dead_letter.as_str();
        if accepts {
            let mut arguments = FieldTable::default();
            arguments.insert("x-queue-type".into(), text(self.kind));
            self.declare(name, arguments).await;
        } else {
            self.channel
                .queue_delete(name.into(), QueueDeleteOptions::default())
                .await
                .unwrap();
        }
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.routing_key)
    }

    async fn publish_old_letter(&self, body: &str) {
        let properties = with_headers(&[(REASON, text("HTTP:400"))]);
        self.send("", &self.options.dead_letter, body, properties)
            .await;
    }
}

/// A server takes seconds to start, so one serves every part.
async fn everything_holds(release: Release) {
    let mut server = Server::rabbitmq(release, "");
    let port = server.port;
    server.start().await;
    for kind in ["quorum", "classic"] {
        let new = async |name| Declared::new(port, kind, name).await;
        contract::holds(new).await;
        takes_bytes_that_are_not_text(new("bytes").await, port).await;
        forgets_what_it_held_of_a_cancelled_consumer(new("cancelled").await).await;
        gives_back_large_messages_past_the_bound(new("large").await).await;
    }
    let quorum = async |name| Declared::new(port, "quorum", name).await;
    tokio::join!(
        async { outlasts_the_delivery_limit(quorum("stops").await, false).await },
        async { outlasts_the_delivery_limit(quorum("crashes").await, true).await },
        async { keeps_dead_letters_through_fifty_listings(quorum("listed").await).await },
    );
    consumes_through_a_memory_alarm(quorum("alarm").await, &server).await;
    contract::reconnects(&mut server, quorum("restart").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_holds_on_version_3() {
    Box::pin(everything_holds(Release::V3)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_holds_on_version_4() {
    Box::pin(everything_holds(Release::V4)).await;
}

async fn outlasts_the_delivery_limit(queue: Declared, crashes: bool) {
    let bystander = format!("{}-bystander", queue.options.queue);
    queue.declare(&bystander, FieldTable::default()).await;
    queue.bind(&bystander, &queue.routing_key).await;
    let service = contract::restarts_in_an_outage(&queue, 21, crashes, async || 0).await;
    assert_eq!(
        (queue.dead_letters().await, queue.count(&bystander).await),
        (vec![], 40)
    );
    let seen = service.seen.lock();
    assert!(
        seen.iter().all(|message| message.id == message.body
            && contract::text(message, SUBJECT) == queue.subject())
    );
    let counts = seen.iter().map(|message| {
        contract::text(message, DELIVERY_COUNT)
            .unwrap()
            .parse::<u32>()
            .unwrap()
    });
    // Each restart adds one, and so may each cancelled consumer.
    let most = counts.max().unwrap();
    assert!((4..60).contains(&most), "{most}");
}

async fn keeps_dead_letters_through_fifty_listings(queue: Declared) {
    for body in bodies("old", 5) {
        queue.publish_old_letter(&body).await;
    }
    let ids = async || {
        let (letters, _) = contract::pass(&queue, Selection::OwnAndUnnamed, &[]).await;
        Vec::from_iter(letters.into_iter().map(|letter| letter.id))
    };
    let first = ids().await;
    for _ in 0..50 {
        assert_eq!(ids().await, first);
    }
    assert_eq!((first.len(), queue.dead_letters().await.len()), (5, 5));
}

/// Passes one connection on to the broker, with each `~~~~` turned into bytes that are not UTF-8.
async fn garbling_relay(broker: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = listener.accept().await?.0.into_split();
        let (mut from_broker, mut to_broker) = TcpStream::connect(("127.0.0.1", broker))
            .await?
            .into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_broker, &mut to_client).await });
        let mut bytes = Vec::with_capacity(1 << 16);
        while from_client.read_buf(&mut bytes).await? > 0 {
            while let Some(at) = bytes.windows(4).position(|four| four == b"~~~~") {
                bytes[at..at + 4].copy_from_slice(b"\xff\x00\xfea");
            }
            to_broker.write_all(&bytes).await?;
            bytes.clear();
        }
        std::io::Result::Ok(())
    });
    port
}

async fn takes_bytes_that_are_not_text(queue: Declared, port: u16) {
    const ENCODED: Option<&str> = Some("%FF%00%FEa");
    let garbling = Declared::new(garbling_relay(port).await, queue.kind, "bytes").await;
    let any_key = format!("{}.*", queue.options.queue);
    queue.bind(&queue.options.queue, &any_key).await;
    let mut nested = FieldTable::default();
    nested.insert("~~~~".into(), text("x"));
    let plain = with_headers(&[]);
    queue.publish(bodies("before", 20)).await;
    for (body, key, properties) in [
        (
            "correlation",
            &queue.routing_key,
            plain.clone().with_correlation_id("~~~~".into()),
        ),
        (
            "400-id",
            &queue.routing_key,
            plain
                .clone()
                .with_message_id("~~~~".into())
                .with_app_id("~".repeat(252).into()),
        ),
        (
            "name",
            &queue.routing_key,
            with_headers(&[("~~~~", text("v")), ("Z", text("z"))]),
        ),
        (
            "nested",
            &queue.routing_key,
            with_headers(&[("A", AMQPValue::FieldTable(nested))]),
        ),
        ("key", &any_key.replace('*', "~~~~"), plain),
    ] {
        garbling.send(EXCHANGE, key, body, properties).await;
    }
    queue.publish(bodies("after", 20)).await;
    let service = Service::failing(0);
    let running = service.subscribe(&queue, 16);
    service.has_handled(44).await;
    running.reaches(|metrics| metrics.dead_lettered == 1).await;
    running.stop().await;

    let seen = service.seen.lock();
    let find = |body| seen.iter().find(|message| message.body == body).unwrap();
    assert_eq!(seen.len(), 45);
    assert_eq!(
        contract::text(find("correlation"), "Correlation-Id"),
        ENCODED
    );
    assert_eq!(Some(&*find("400-id").id), ENCODED);
    assert_eq!(contract::text(find("name"), ENCODED.unwrap()), Some("v"));
    assert_eq!(
        contract::text(find("key"), SUBJECT)
            .unwrap()
            .rsplit('.')
            .next(),
        ENCODED
    );
}

/// Deleting a queue cancels its consumer and keeps the channel, as a timeout does from version 4.3.
async fn forgets_what_it_held_of_a_cancelled_consumer(queue: Declared) {
    queue.publish(bodies("500-", 2)).await;
    let service = Service::failing(0);
    let running = service.subscribe(&queue, 16);
    running
        .breaker
        .transition_to(fusebox::breaker::State::Disabled);
    running.reaches(|metrics| metrics.held == 2).await;
    let name = queue.options.queue.as_str().into();
    queue
        .channel
        .queue_delete(name, QueueDeleteOptions::default())
        .await
        .unwrap();
    running.reaches(|metrics| metrics.held == 0).await;
    running.reports("no queue").await;
}

async fn gives_back_large_messages_past_the_bound(queue: Declared) {
    let (service, _running) = contract::meets_large_messages(&queue).await;
    loop {
        let ready = queue.count(&queue.options.queue).await;
        let started = service.seen.lock().len() - 3000;
        assert!(started < 20, "{ready} are ready");
        if 100 - ready - started <= 12 + 4 + 1 {
            break;
        }
    }
}

async fn consumes_through_a_memory_alarm(queue: Declared, server: &Server) {
    queue
        .publish([vec!["400-0".into()], bodies("good", 3000)].concat())
        .await;
    server
        .rabbitmqctl(&["set_vm_memory_high_watermark", "0"])
        .await;
    let service = Service::failing(0);
    let running = service.subscribe(&queue, 16);
    service.has_handled(3000).await;
    running.reports("memory or disk alarm").await;
    server
        .rabbitmqctl(&["set_vm_memory_high_watermark", "0.6"])
        .await;
    running.reaches(|metrics| metrics.dead_lettered == 1).await;
    let failures = running.monitor.metrics().failures;
    running.stop().await;
    assert_eq!((queue.dead_letters().await.len(), failures), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn consumer_timeouts_do_not_add_up_to_the_delivery_limit() {
    let mut server = Server::rabbitmq(Release::V4, "consumer_timeout = 1000");
    server.start().await;
    let case = async |kind, timeouts| {
        let queue = Declared::new(server.port, kind, "timeout").await;
        queue.publish(bodies("good", 10)).await;
        let service = Service::failing(100);
        let _running = service.subscribe(&queue, 16);
        let count = |message: &Message| {
            contract::text(message, DELIVERY_COUNT)
                .unwrap()
                .parse()
                .unwrap()
        };
        let most = || service.seen.lock().iter().map(count).max().unwrap_or(0_u32);
        until(|| most() > timeouts, || format!("it came {} times", most())).await;
        service.failing_percent.store(0, Relaxed);
        service.has_handled(10).await;
        assert_eq!(queue.dead_letters().await, []);
    };
    tokio::join!(case("quorum", 4), case("classic", 1));
}
