use std::sync::atomic::Ordering::Relaxed;

use fusebox_queue::Message;
use fusebox_queue::rabbitmq::{Options, RabbitMq};
use lapin::options::{
    BasicGetOptions, BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions,
    QueueDeleteOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};

use crate::contract::{self, Queue, Service, bodies, until};
use crate::servers::{Release, Server};

struct Declared {
    _connection: Connection,
    channel: Channel,
    options: Options,
}

fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

impl Declared {
    async fn new(port: u16, kind: &str, name: &str) -> Self {
        let (url, queue) =
            (format!("amqp://guest:guest@127.0.0.1:{port}"), format!("{kind}-{name}"));
        let connection = Connection::connect(&url, ConnectionProperties::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
        let options = Options { url, dead_letter: format!("{queue}-dead"), queue };
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), text(kind));
        arguments.insert("x-dead-letter-exchange".into(), text(""));
        arguments.insert("x-dead-letter-routing-key".into(), text(&options.dead_letter));
        if kind == "quorum" {
            // It counts the deliveries after the first.
            arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(2));
        }
        let new = Self { _connection: connection, channel, options };
        new.declare(&new.options.queue, arguments).await;
        new.accept_dead_letters(true).await;
        new
    }

    async fn declare(&self, name: &str, arguments: FieldTable) {
        self.channel
            .queue_declare(name.into(), QueueDeclareOptions::durable(), arguments)
            .await
            .unwrap();
    }
}

impl Queue for Declared {
    type Source = RabbitMq;

    fn source(&self) -> RabbitMq {
        RabbitMq::new(self.options.clone())
    }

    async fn publish(&self, bodies: Vec<String>) {
        let mut headers = FieldTable::default();
        headers.insert("Tenant".into(), text("a"));
        // On a dead letter, this would send it straight back.
        let own_queue = vec![text(&self.options.queue)];
        headers.insert("CC".into(), AMQPValue::FieldArray(own_queue.into()));
        let properties = BasicProperties::default().with_headers(headers).with_delivery_mode(2);
        let mut confirms = Vec::new();
        for body in bodies {
            let (queue, options) =
                (self.options.queue.as_str().into(), BasicPublishOptions::default());
            let sent = self.channel.basic_publish(
                "".into(),
                queue,
                options,
                body.as_bytes(),
                properties.clone(),
            );
            confirms.push(sent.await.unwrap());
        }
        for confirm in confirms {
            assert!(confirm.await.unwrap().is_ack());
        }
    }

    async fn dead_letters(&self) -> Vec<Message> {
        let (queue, mut letters) = (self.options.dead_letter.as_str(), Vec::new());
        while let Some(got) =
            self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }).await.unwrap()
        {
            let headers = got.delivery.properties.headers().iter().flat_map(FieldTable::inner);
            let headers = headers.filter_map(|(name, it)| {
                Some((name.to_string(), it.as_long_string()?.to_string().into()))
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
            self.declare(name, FieldTable::default()).await;
        } else {
            self.channel.queue_delete(name.into(), QueueDeleteOptions::default()).await.unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_contract_holds() {
    let mut server = Server::rabbitmq(Release::V4, "");
    let port = server.port;
    server.start().await;
    for kind in ["quorum", "classic"] {
        contract::holds(async |name| Declared::new(port, kind, name).await).await;
    }
    contract::reconnects(&mut server, Declared::new(port, "quorum", "restart").await).await;
}

#[tokio::test]
async fn it_goes_on_after_the_consumer_timeout() {
    let mut server = Server::rabbitmq(Release::V3, "consumer_timeout = 1000");
    server.start().await;
    let queue = Declared::new(server.port, "classic", "timeout").await;
    queue.publish(bodies("good", 1000)).await;
    let service = Service::failing(100);
    let running = service.subscribe(&queue, 16);
    let held = || running.monitor.metrics().held;
    until(|| held() >= 16, || "it held nothing".into()).await;
    until(|| held() < 16, || "the broker took nothing back".into()).await;
    service.failing_percent.store(0, Relaxed);
    service.has_handled(1000).await;
}
