//! The two brokers behind one interface. Each has a queue `orders` and a queue `dead`.

mod nats;
mod rabbitmq;
#[path = "../../../../fusebox-queue/tests/brokers/servers.rs"]
#[expect(dead_code, reason = "the queue's tests use more of it")]
mod servers;

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;

use self::nats::Nats;
use self::rabbitmq::RabbitMq;
use self::servers::{Release, Server};
use crate::orders::Order;

const REASON: &str = "Fusebox-Reason";

pub(crate) struct Broker {
    /// The name of the sidecar's consumer for this broker.
    pub(crate) name: &'static str,
    /// That consumer's `source`, in YAML.
    pub(crate) source: String,
    client: Client,
    server: Mutex<Server>,
}

enum Client {
    Nats(Box<Nats>),
    RabbitMq(Box<RabbitMq>),
}

pub(crate) struct DeadLetter {
    pub(crate) order: Order,
    pub(crate) reason: String,
}

impl Broker {
    pub(crate) async fn nats() -> Self {
        let mut server = Server::nats(&[]);
        server.start().await;
        let url = format!("nats://127.0.0.1:{}", server.port);
        let source = format!("{{type: nats, url: '{url}', stream: orders, consumer: soak}}");
        let client = Client::Nats(Box::new(Nats::declare(&url).await));
        Self {
            name: "nats",
            source,
            client,
            server: Mutex::new(server),
        }
    }

    pub(crate) async fn rabbitmq() -> Self {
        let mut server = Server::rabbitmq(Release::V4, "");
        server.start().await;
        let url = format!("amqp://guest:guest@127.0.0.1:{}", server.port);
        let source = format!("{{type: rabbitmq, url: '{url}', queue: orders}}");
        let client = Client::RabbitMq(Box::new(RabbitMq::declare(url).await));
        Self {
            name: "rabbitmq",
            source,
            client,
            server: Mutex::new(server),
        }
    }

    /// The stop is graceful, since a broker that is killed may itself lose what it has confirmed.
    pub(crate) async fn restart(&self) {
        let mut server = self.server.lock().await;
        server.stop().await;
        sleep(Duration::from_secs(1)).await;
        server.start().await;
    }

    /// Returns the message's id once the broker has confirmed it.
    pub(crate) async fn publish(&self, order: Order) -> anyhow::Result<String> {
        match &self.client {
            Client::Nats(nats) => nats.publish(order).await,
            Client::RabbitMq(rabbitmq) => rabbitmq.publish(order).await,
        }
    }

    /// Turns an id that the sidecar lists into the id that `publish` returned.
    pub(crate) fn published_id<'a>(&self, held_id: &'a str) -> &'a str {
        match self.client {
            Client::Nats(_) => Nats::without_time(held_id),
            Client::RabbitMq(_) => held_id,
        }
    }

    /// How many orders wait to be delivered.
    pub(crate) async fn backlog(&self) -> anyhow::Result<u64> {
        match &self.client {
            Client::Nats(nats) => nats.backlog().await,
            Client::RabbitMq(rabbitmq) => rabbitmq.backlog().await,
        }
    }

    /// The ids of the orders that may still be delivered. The sidecar must have stopped.
    pub(crate) async fn queued_ids(&self) -> anyhow::Result<HashSet<String>> {
        match &self.client {
            Client::Nats(nats) => nats.queued_ids().await,
            Client::RabbitMq(rabbitmq) => rabbitmq.queued_ids().await,
        }
    }

    /// Reads the dead letters from the broker itself. RabbitMQ gives each only once.
    pub(crate) async fn dead_letters(&self) -> anyhow::Result<Vec<DeadLetter>> {
        match &self.client {
            Client::Nats(nats) => nats.dead_letters().await,
            Client::RabbitMq(rabbitmq) => rabbitmq.dead_letters().await,
        }
    }
}
