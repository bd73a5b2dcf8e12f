//! A classic or quorum queue of RabbitMQ.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use lapin::options::{
    BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicNackOptions,
    BasicPublishOptions, BasicQosOptions, ConfirmSelectOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Acker, BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::source::Done;
use crate::{Delivery, Demand, Intake, Message, REASON, Source, SourceError};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const PERSISTENT: u8 = 2;

/// Where the messages are. Both queues must exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// `amqp://` or `amqps://`, with `user:password@` and a virtual host if need be.
    pub url: String,
    /// The queue's name.
    pub queue: String,
    /// The name of the queue for dead letters.
    pub dead_letter: String,
}

/// Without the URL, which may hold a password.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Options").field(&self.queue).finish_non_exhaustive()
    }
}

/// The [`Source`]. It needs a tokio runtime.
#[derive(Debug)]
pub struct RabbitMq {
    options: Options,
    link: Mutex<Option<Arc<Link>>>,
}

#[derive(Debug)]
struct Link {
    connection: Connection,
    deliveries: Channel,
    /// The broker closes a channel on which a publish is refused, and that must not cost the held
    /// messages a delivery each.
    dead_letters: Mutex<Option<Channel>>,
    /// With a delivery's tag, names a message that has no id of its own.
    nonce: u64,
}

/// Settles one delivery, for as long as its channel lives.
#[derive(Debug)]
pub struct Receipt {
    link: Arc<Link>,
    acker: Acker,
    properties: BasicProperties,
}

impl RabbitMq {
    /// It connects on first use.
    pub fn new(options: Options) -> Self {
        Self { options, link: Mutex::new(None) }
    }

    async fn link(&self) -> Result<Arc<Link>, SourceError> {
        const DOING: &str = "connect to RabbitMQ";
        let mut current = self.link.lock().await;
        if let Some(link) = current.as_ref().filter(|it| it.deliveries.status().connected()) {
            return Ok(link.clone());
        }
        let url = self
            .options
            .url
            .parse()
            .map_err(|_| SourceError::new(DOING, "its URL is not valid"))?;
        let connect = async {
            let properties = ConnectionProperties::default().with_connection_name("fusebox".into());
            let connection = Connection::connect_uri(url, properties).await?;
            let deliveries = connection.create_channel().await?;
            let (dead_letters, nonce) = (Mutex::new(None), fastrand::u64(..));
            lapin::Result::Ok(Link { connection, deliveries, dead_letters, nonce })
        };
        let link = timeout(CONNECT_LIMIT, connect).await.map_err(SourceError::of(DOING))?;
        Ok(current.insert(Arc::new(link.map_err(SourceError::of(DOING))?)).clone())
    }
}

impl Link {
    /// Consumes until the window no longer suits the demand. The window is the consumer's own, and
    /// a cancelled one's messages stay held, so a new consumer starts with all of its places free.
    async fn consume(
        self: &Arc<Self>,
        queue: &str,
        first: Demand,
        intake: &Intake<Receipt>,
    ) -> Done {
        const DOING: &str = "consume from RabbitMQ";
        let window = u16::try_from(first.capacity.next_power_of_two()).unwrap_or(u16::MAX);
        let channel = &self.deliveries;
        channel
            .basic_qos(window, BasicQosOptions::default())
            .await
            .map_err(SourceError::of(DOING))?;
        let (options, arguments) = (BasicConsumeOptions::default(), FieldTable::default());
        let consumer = channel.basic_consume(queue.into(), "".into(), options, arguments).await;
        let mut consumer = consumer.map_err(SourceError::of(DOING))?;

        let window = usize::from(window);
        let needs_another = |now: Demand| {
            let fits = (window / 4..=window).contains(&now.capacity.min(u16::MAX.into()));
            !fits || now.wanted > 0 && 2 * (now.ever_held - first.ever_held) >= window as u64
        };
        loop {
            tokio::select! {
                biased;
                _ = intake.demand(needs_another) => break,
                next = consumer.next() => {
                    let next = next.ok_or_else(|| SourceError::new(DOING, "the broker ended the consumer"))?;
                    self.take_in(next.map_err(SourceError::of(DOING))?, intake);
                }
            }
        }
        let cancelled = channel.basic_cancel(consumer.tag(), BasicCancelOptions::default()).await;
        cancelled.map_err(SourceError::of(DOING))?;
        while let Some(Ok(delivery)) = consumer.next().await {
            self.take_in(delivery, intake);
        }
        Ok(())
    }

    fn take_in(self: &Arc<Self>, delivery: lapin::message::Delivery, intake: &Intake<Receipt>) {
        let lapin::message::Delivery { delivery_tag, properties, data, acker, .. } = delivery;
        let own_id = properties.message_id().as_ref().map(ToString::to_string);
        // Not a hash of the body: the endpoint would take two equal messages for one.
        let id = own_id.filter(|it| !it.is_empty());
        let id = id.unwrap_or_else(|| format!("{:016x}-{delivery_tag}", self.nonce));
        let message = Message { id, body: data.into(), headers: headers(&properties) };
        intake.deliver(message, Receipt { link: self.clone(), acker, properties });
    }

    async fn publish(
        &self,
        queue: &str,
        body: &[u8],
        properties: BasicProperties,
    ) -> lapin::Result<Confirmation> {
        // One at a time, since the client cannot say which of several a returned message was.
        let mut current = self.dead_letters.lock().await;
        let channel = if let Some(channel) = current.take().filter(|it| it.status().connected()) {
            channel
        } else {
            let channel = self.connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            channel
        };
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let confirmation =
            channel.basic_publish("".into(), queue.into(), options, body, properties).await?.await;
        *current = Some(channel);
        confirmation
    }
}

/// Those with a value that can be written as text. A dead letter keeps the others too.
fn headers(properties: &BasicProperties) -> Vec<(String, Bytes)> {
    let standard = [
        ("Content-Type", properties.content_type()),
        ("Content-Encoding", properties.content_encoding()),
        ("Correlation-Id", properties.correlation_id()),
    ];
    let standard = standard
        .into_iter()
        .filter_map(|(name, it)| Some((name.into(), it.as_ref()?.to_string().into())));
    let own = properties.headers().iter().flat_map(FieldTable::inner);
    standard.chain(own.filter_map(|(name, value)| Some((name.to_string(), text(value)?)))).collect()
}

fn text(value: &AMQPValue) -> Option<Bytes> {
    let shown: &dyn ToString = match value {
        AMQPValue::LongString(text) => return Some(Bytes::copy_from_slice(text.as_bytes())),
        AMQPValue::ByteArray(bytes) => return Some(Bytes::copy_from_slice(bytes.as_slice())),
        AMQPValue::ShortString(it) => it,
        AMQPValue::Boolean(it) => it,
        AMQPValue::ShortShortInt(it) => it,
        AMQPValue::ShortShortUInt(it) => it,
        AMQPValue::ShortInt(it) => it,
        AMQPValue::ShortUInt(it) => it,
        AMQPValue::LongInt(it) => it,
        AMQPValue::LongUInt(it) => it,
        AMQPValue::LongLongInt(it) => it,
        AMQPValue::Timestamp(it) => it,
        AMQPValue::Float(it) => it,
        AMQPValue::Double(it) => it,
        _ => return None,
    };
    Some(shown.to_string().into())
}

/// The original's, without an expiry, which would lose the copy, or a user, which the broker checks.
fn for_dead_letter(original: &BasicProperties, reason: &str) -> BasicProperties {
    let mut headers = FieldTable::default();
    for (name, value) in original.headers().iter().flat_map(FieldTable::inner) {
        // The broker would send a copy to each queue that these name.
        let is_an_order = matches!(name.as_str(), "CC" | "BCC");
        let name =
            if is_an_order { format!("Fusebox-Original-{name}").into() } else { name.clone() };
        headers.insert(name, value.clone());
    }
    headers.insert(REASON.into(), AMQPValue::LongString(reason.into()));
    let mut copy = BasicProperties::default().with_headers(headers).with_delivery_mode(PERSISTENT);
    macro_rules! keep {
        ($($get:ident $set:ident),*) => {$(
            if let Some(value) = original.$get() {
                copy = copy.$set(value.to_owned());
            }
        )*};
    }
    keep!(content_type with_content_type, content_encoding with_content_encoding,
        priority with_priority, correlation_id with_correlation_id, reply_to with_reply_to,
        message_id with_message_id, timestamp with_timestamp, kind with_type, app_id with_app_id);
    copy
}

impl Source for RabbitMq {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        let link = self.link().await?;
        while let Some(demand) = intake.demand(|it| it.wanted > 0).await {
            link.consume(&self.options.queue, demand, intake).await?;
        }
        Ok(())
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        let sent = receipt.acker.ack(BasicAckOptions::default()).await;
        sent.map(drop).map_err(SourceError::of("acknowledge to RabbitMQ"))
    }

    async fn hand_back(&self, receipt: &Receipt) -> Done {
        let sent = receipt.acker.nack(BasicNackOptions { multiple: false, requeue: true }).await;
        sent.map(drop).map_err(SourceError::of("hand a message back to RabbitMQ"))
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        const DOING: &str = "store a dead letter in RabbitMQ";
        let (Delivery { message, receipt }, queue) = (delivery, &self.options.dead_letter);
        let sent = receipt.link.publish(
            queue,
            &message.body,
            for_dead_letter(&receipt.properties, reason),
        );
        match sent.await.map_err(SourceError::of(DOING))? {
            Confirmation::Ack(None) => Ok(()),
            Confirmation::Ack(_) => {
                Err(SourceError::new(DOING, format!("there is no queue `{queue}`")))
            }
            _ => Err(SourceError::new(DOING, format!("the queue `{queue}` refused it"))),
        }
    }

    fn is_lost(&self, receipt: &Receipt) -> bool {
        !receipt.link.deliveries.status().connected()
    }

    async fn close(&self) -> Done {
        let link = self.link.lock().await.take();
        let Some(link) = link.filter(|it| it.deliveries.status().connected()) else {
            return Ok(());
        };
        // The channel first: its closing is confirmed only after the acknowledgements before it.
        let closed = link.deliveries.close(200, "".into()).await;
        closed
            .and(link.connection.close(200, "".into()).await)
            .map_err(SourceError::of("finish with RabbitMQ"))
    }
}
