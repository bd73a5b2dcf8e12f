//! Pulling messages. Only one pull is open at a time, so that each response belongs to it.

use std::time::{Duration, Instant};

use async_nats::{StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::consumer::Position;
use super::dispatcher::Dispatcher;
use super::headers;
use crate::intake::MAX_WAITING_BYTES;
use crate::{Demand, SourceError};

const DOING: &str = "pull from NATS";

/// A pull is left to run out, since the client's `drain` disconnects the messages that are on their way,
/// and each would lose a delivery attempt. So pulls are short.
const PULL_EXPIRY: Duration = Duration::from_millis(250);

/// After this long without a response, the server has lost the pull.
const SILENCE: Duration = Duration::from_secs(3);

/// What the server counts for a message beyond its payload: its subject and its reply subject.
const MESSAGE_OVERHEAD: usize = 1024;

pub(super) struct Puller<'a> {
    connection: &'a Connection,
    dispatcher: &'a Dispatcher<'a>,
    next: Subject,
    /// The prefix of each pull's reply subject, which ends in the pull's number.
    inbox: String,
    pulls: u64,
    responses: Subscriber,
    /// The latest message's subject, which the next one usually shares.
    subject: Bytes,
    /// The highest sequences received so far.
    latest: Position,
    /// Whether the consumer's sequence has had no gaps, which other subscribers would leave.
    is_alone: bool,
    /// Whether the next message is larger than a pull may ask for in bytes.
    is_next_too_large: bool,
}

pub(super) enum Pulled {
    Nothing,
    Messages,
    Interrupted(Interrupted),
}

/// A pull during which the connection was lost.
#[derive(Debug)]
pub(super) struct Interrupted {
    /// The highest sequences received before the pull.
    pub(super) before: Position,
    pub(super) batch: usize,
    pub(super) is_alone: bool,
    /// The stream sequences that did arrive.
    pub(super) received: Vec<u64>,
}

impl<'a> Puller<'a> {
    pub(super) async fn new(
        connection: &'a Connection,
        dispatcher: &'a Dispatcher<'a>,
        latest: Position,
    ) -> Result<Self, SourceError> {
        let options = dispatcher.options;
        let next = format!(
            "$JS.API.CONSUMER.MSG.NEXT.{}.{}",
            options.stream, options.consumer
        );
        let inbox = connection.client.new_inbox();
        let responses = connection.client.subscribe(format!("{inbox}.*")).await;
        Ok(Self {
            connection,
            dispatcher,
            next: next.into(),
            inbox,
            pulls: 0,
            subject: Bytes::new(),
            responses: responses.map_err(SourceError::of(DOING))?,
            latest,
            is_alone: true,
            is_next_too_large: false,
        })
    }

    /// Makes one pull, and hands over all that it brings.
    pub(super) async fn pull(&mut self, demand: Demand) -> Result<Pulled, SourceError> {
        let (batch, max_bytes) = self.size(demand);
        let expires = self
            .dispatcher
            .config
            .max_expires()
            .min(PULL_EXPIRY)
            .as_nanos() as u64;
        let request = json!({"batch": batch, "expires": expires, "max_bytes": max_bytes});
        let mut disconnects = self.connection.disconnects.clone();
        disconnects.mark_unchanged();
        let pulled_at = Instant::now();
        let client = &self.connection.client;
        let request = request.to_string().into();
        self.pulls += 1;
        let inbox = Subject::from(format!("{}.{}", self.inbox, self.pulls));
        let sent = client.publish_with_reply(self.next.clone(), inbox.clone(), request);
        let sent = timeout(SILENCE, sent)
            .await
            .map_err(SourceError::of(DOING))?;
        sent.map_err(SourceError::of(DOING))?;

        let before = self.latest;
        let was_alone = self.is_alone;
        let mut received = Vec::with_capacity(batch);
        let mut bytes = 0;
        let mut is_dropped = false;
        while received.len() < batch && (max_bytes == 0 || bytes < max_bytes) {
            // The pull may outlive the connection, and go on once the client has subscribed again.
            let limit = if is_dropped { PULL_EXPIRY } else { SILENCE };
            let response = tokio::select! {
                biased;
                Some(response) = self.responses.next() => response,
                Ok(()) = disconnects.changed(), if !is_dropped => {
                    is_dropped = true;
                    continue;
                }
                () = async { sleep(limit).await } => {
                    if is_dropped {
                        break;
                    }
                    return Err(SourceError::new(DOING, "the server does not respond"));
                }
            };
            // A publisher can give a message a status, but only a delivery has a reply subject.
            let Some(reply) = response.reply else {
                // Newer servers send a status after a full batch too, when its pull has ended.
                if response.subject != inbox {
                    continue;
                }
                self.end(response.status, response.description, received.is_empty())
                    .await?;
                break;
            };
            bytes += response.length;
            if self.subject != response.subject.as_bytes() {
                self.subject = response.subject.into_string().into();
            }
            let subject = self.subject.clone();
            let headers = headers::from_client(response.headers.as_ref());
            let at = self
                .dispatcher
                .deliver(subject, headers, response.payload, reply, pulled_at);
            self.is_alone &= at.consumer_seq == self.latest.consumer_seq + 1;
            self.latest = Position {
                stream_seq: self.latest.stream_seq.max(at.stream_seq),
                ..at
            };
            received.push(at.stream_seq);
        }
        Ok(
            if is_dropped || disconnects.has_changed().unwrap_or_default() {
                Pulled::Interrupted(Interrupted {
                    before,
                    batch,
                    is_alone: was_alone,
                    received,
                })
            } else if received.is_empty() {
                Pulled::Nothing
            } else {
                Pulled::Messages
            },
        )
    }

    /// Returns a pull's batch size, and its limit in bytes or 0. Messages that will start at once
    /// are allowed their full size, since server 2.9 charges a delivery for a redelivery that does
    /// not fit.
    fn size(&mut self, demand: Demand) -> (usize, usize) {
        if std::mem::take(&mut self.is_next_too_large) {
            return (1, 0);
        }
        let config = &self.dispatcher.config;
        let largest = self.connection.client.max_payload() + MESSAGE_OVERHEAD;
        let starting = demand.wanted.saturating_sub(demand.ahead);
        let ahead = MAX_WAITING_BYTES.saturating_sub(self.dispatcher.intake.waiting_bytes());
        let max_bytes = (starting * largest + ahead).clamp(1, config.max_bytes());
        (demand.wanted.min(config.max_batch()), max_bytes)
    }

    /// Acts on the status that ends a pull.
    async fn end(
        &mut self,
        status: Option<StatusCode>,
        description: Option<String>,
        is_empty: bool,
    ) -> Result<(), SourceError> {
        match description.as_deref() {
            _ if status == Some(StatusCode::TIMEOUT) => {}
            Some("Leadership Change") => {}
            Some("Message Size Exceeds MaxBytes") => self.is_next_too_large = is_empty,
            // Other subscribers' pulls fill the consumer's places.
            Some("Exceeded MaxWaiting") => sleep(PULL_EXPIRY / 5).await,
            other => {
                return Err(SourceError::new(
                    DOING,
                    other.unwrap_or("the consumer does not respond"),
                ));
            }
        }
        Ok(())
    }
}
