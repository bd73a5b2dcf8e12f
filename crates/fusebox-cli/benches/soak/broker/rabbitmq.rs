//! Quorum queues with the default delivery limit. They have no dead-letter exchange, so a message
//! that reaches the limit is lost.

use std::collections::HashSet;

use anyhow::{Context, ensure};
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{
    BasicAckOptions, BasicConsumeOptions, BasicPublishOptions, ConfirmSelectOptions,
    QueueDeclareOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};
use tokio::sync::Mutex;

use super::{DeadLetter, REASON};
use crate::orders::Order;

const PERSISTENT: u8 = 2;

pub(super) struct RabbitMq {
    url: String,
    open: Mutex<Option<(Connection, Channel)>>,
}

impl RabbitMq {
    pub(super) async fn declare(url: String) -> Self {
        let rabbitmq = Self {
            url,
            open: Mutex::default(),
        };
        for queue in ["orders", "dead"] {
            rabbitmq.declare_queue(queue).await.unwrap();
        }
        rabbitmq
    }

    /// Returns a confirming channel, on a new connection if the broker has closed the last one.
    async fn channel(&self) -> lapin::Result<Channel> {
        let mut open = self.open.lock().await;
        if let Some((_, channel)) = &*open
            && channel.status().connected()
        {
            return Ok(channel.clone());
        }
        let connection = Connection::connect(&self.url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        channel
            .confirm_select(ConfirmSelectOptions::default())
            .await?;
        *open = Some((connection, channel.clone()));
        Ok(channel)
    }

    /// Creates the queue if need be, and returns how many messages are ready in it.
    async fn declare_queue(&self, name: &str) -> lapin::Result<u32> {
        let mut arguments = FieldTable::default();
        arguments.insert(
            "x-queue-type".into(),
            AMQPValue::LongString("quorum".into()),
        );
        let channel = self.channel().await?;
        let queue = channel.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments);
        Ok(queue.await?.message_count())
    }

    pub(super) async fn publish(&self, order: Order) -> anyhow::Result<String> {
        let id = id(order);
        let body = order.body();
        let properties = BasicProperties::default()
            .with_message_id(id.as_str().into())
            .with_delivery_mode(PERSISTENT);
        let options = BasicPublishOptions {
            mandatory: true,
            immediate: false,
        };
        let channel = self.channel().await?;
        let sent = channel.basic_publish(
            "".into(),
            "orders".into(),
            options,
            body.as_bytes(),
            properties,
        );
        ensure!(
            matches!(sent.await?.await?, Confirmation::Ack(None)),
            "the order was refused"
        );
        Ok(id)
    }

    pub(super) async fn backlog(&self) -> anyhow::Result<u64> {
        Ok(self.declare_queue("orders").await?.into())
    }

    pub(super) async fn queued_ids(&self) -> anyhow::Result<HashSet<String>> {
        let deliveries = self.take_all("orders").await?;
        Ok(deliveries
            .iter()
            .map(|delivery| id(Order::parse(&delivery.data)))
            .collect())
    }

    pub(super) async fn dead_letters(&self) -> anyhow::Result<Vec<DeadLetter>> {
        let letter = |delivery: &Delivery| DeadLetter {
            order: Order::parse(&delivery.data),
            reason: reason(&delivery.properties).unwrap_or_default(),
        };
        Ok(self.take_all("dead").await?.iter().map(letter).collect())
    }

    async fn take_all(&self, queue: &str) -> anyhow::Result<Vec<Delivery>> {
        let count = self.declare_queue(queue).await?;
        let channel = self.channel().await?;
        let options = BasicConsumeOptions::default();
        let mut consumer = channel
            .basic_consume(queue.into(), "".into(), options, FieldTable::default())
            .await?;
        let mut deliveries = Vec::new();
        for _ in 0..count {
            let delivery = consumer
                .next()
                .await
                .context("the consumer was cancelled")??;
            // A quorum queue stops delivering at 2,000 unacknowledged messages.
            delivery.ack(BasicAckOptions::default()).await?;
            deliveries.push(delivery);
        }
        Ok(deliveries)
    }
}

fn id(order: Order) -> String {
    order.number.to_string()
}

fn reason(properties: &BasicProperties) -> Option<String> {
    let value = properties.headers().as_ref()?.inner().get(REASON)?;
    value.as_long_string().map(ToString::to_string)
}
