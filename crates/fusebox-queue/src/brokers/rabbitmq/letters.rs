//! Dead letters in a queue. AMQP cannot browse, so a letter is read by taking it, and goes back
//! when the channel closes. A quorum queue counts that, so a letter that it has counted is replaced.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicGetOptions};
use tokio::time::sleep;

use super::publisher::Publisher;
use super::session::{REQUEUE, Session, in_time};
use super::{RabbitMq, properties};
use crate::dead_letters::{DeadLetterQueue, Letter, Reader, Sealed};
use crate::source::Done;
use crate::{Message, SourceError};

const READING: &str = "read the dead letters in RabbitMQ";

/// Reads the dead letters. A letter's id is a hash of it, which a copy of it shares.
#[derive(Debug)]
pub struct Letters {
    session: Arc<Session>,

    /// The first letter, which was taken to learn how many there are.
    first: Option<Delivery>,
    current: Option<Delivery>,
    /// The tag of the latest letter that is to go back as it is.
    latest_kept: Option<u64>,

    total: u64,
    left: u64,
    /// Whether a task holds a letter on this channel until it can be replaced.
    is_replacing: bool,
}

impl Sealed for RabbitMq {}
impl Sealed for Letters {}

impl DeadLetterQueue for RabbitMq {
    type Reader = Letters;

    async fn read(&self, _: &str, _: &BTreeSet<String>) -> Result<Letters, SourceError> {
        let queue = &self.options.dead_letter;
        let publisher = Arc::new(Publisher::new(&self.options.url));
        let session = Arc::new(Session::open(&self.options.url, queue, &publisher).await?);
        let first = session
            .channel
            .basic_get(queue.as_str().into(), BasicGetOptions::default());
        let first = in_time(READING, first).await?;
        let left = first.as_ref().map_or(0, |first| first.message_count.into());
        Ok(Letters {
            total: left + u64::from(first.is_some()),
            first: first.map(|first| first.delivery),
            current: None,
            latest_kept: None,
            is_replacing: false,
            session,
            left,
        })
    }
}

impl Letters {
    /// Leaves the current letter in the queue.
    async fn keep_current(&mut self) -> Done {
        let Some(letter) = self.current.take().or_else(|| self.first.take()) else {
            return Ok(());
        };
        if properties::returns(&letter).is_none() {
            self.latest_kept = Some(letter.delivery_tag);
            return Ok(());
        }
        // The task outlives a failure, since the letter might not survive being handed back.
        let session = self.session.clone();
        let replacing = tokio::spawn(async move {
            let letter = [letter];
            while session.is_open() && session.replace(&letter).await.is_err() {
                sleep(Duration::from_secs(1)).await;
            }
        });
        let replaced = self.session.publisher.unless_stuck(replacing).await;
        self.is_replacing = replaced.is_err();
        replaced.map(drop).map_err(SourceError::of(
            "replace a dead letter, to spare its deliveries",
        ))
    }

    async fn take(&mut self) -> Result<Option<Delivery>, SourceError> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        self.keep_current().await?;
        if self.left == 0 {
            return Ok(None);
        }
        self.left -= 1;
        let queue = self.session.queue.as_str().into();
        let got = self
            .session
            .channel
            .basic_get(queue, BasicGetOptions::default());
        Ok(in_time(READING, got).await?.map(|got| got.delivery))
    }
}

fn letter(delivery: &Delivery) -> Letter {
    let own_id = properties::message_id(&delivery.properties);
    let headers = properties::headers(&delivery.properties);
    let mut hasher = DefaultHasher::new();
    (&own_id, &headers, &delivery.data).hash(&mut hasher);
    let id = format!("{:012x}", hasher.finish() >> 16);
    // The message's id is not the hash, since the endpoint would take two equal messages for one.
    let message_id = own_id.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
    Letter {
        id,
        message: Message {
            id: message_id,
            body: delivery.data.clone().into(),
            headers,
        },
    }
}

impl Reader for Letters {
    fn total(&self) -> Option<u64> {
        Some(self.total)
    }

    async fn next(&mut self) -> Result<Option<Letter>, SourceError> {
        self.current = self.take().await?;
        Ok(self.current.as_ref().map(letter))
    }

    async fn remove(&mut self) -> Done {
        const DOING: &str = "remove a dead letter from RabbitMQ";
        let Some(letter) = self.current.take() else {
            return Ok(());
        };
        if in_time(DOING, letter.ack(BasicAckOptions::default())).await? {
            return Ok(());
        }
        Err(SourceError::new(DOING, "the broker has closed the channel"))
    }

    async fn close(mut self) -> Done {
        let kept = self.keep_current().await;
        if let Some(tag) = self.latest_kept {
            let all = lapin::options::BasicNackOptions {
                multiple: true,
                ..REQUEUE
            };
            in_time(READING, self.session.channel.basic_nack(tag, all)).await?;
        }
        if self.is_replacing {
            return kept;
        }
        self.session.publisher.close().await;
        self.session.close().await
    }
}
