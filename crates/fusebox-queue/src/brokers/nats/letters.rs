//! Dead letters on a subject of a stream. Reading them by sequence needs no consumer.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::jetstream::context::PublishError;
use async_nats::jetstream::{self, ErrorCode};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::connection::Connection;
use super::{Nats, Receipt, headers};
use crate::dead_letters::{DeadLetterQueue, Letter, Reader, Sealed};
use crate::headers::{ORIGINAL, is_replaced};
use crate::source::Done;
use crate::{Delivery, Message, SourceError};

const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const STORING: &str = "store a dead letter in NATS";
const READING: &str = "read the dead letters in NATS";

type Headers = Vec<(String, Bytes)>;

pub(super) async fn store(
    connection: &Connection,
    subject: &str,
    delivery: &Delivery<Receipt>,
    reason: &str,
) -> Done {
    // The check has a timeout, since a user who may not ask gets no response.
    if timeout(CHECK_TIMEOUT, would_discard(connection, subject)).await == Ok(Some(true)) {
        let why = "its stream has interest retention and no consumer, so it would discard the \
                   letter; give the stream limits retention";
        return Err(SourceError::new(STORING, why));
    }
    let Message { body, headers, .. } = &delivery.message;
    // The server acts on these headers: it would drop the copy as a duplicate, say.
    let is_for_server = |name: &str| {
        name.get(..5)
            .is_some_and(|prefix| prefix.eq_ignore_ascii_case("Nats-"))
    };
    let own = headers
        .iter()
        .filter(|(name, _)| !is_replaced(name))
        .cloned();
    let (for_server, bare): (Headers, Headers) = own.partition(|(name, _)| is_for_server(name));
    let renamed = for_server
        .into_iter()
        .map(|(name, value)| (format!("{ORIGINAL}{name}"), value));
    let added = delivery.dead_letter_headers(reason).into_iter();
    let added = added
        .map(|(name, value)| (name.into(), value.into()))
        .chain(renamed);

    let size = |(name, value): &(String, Bytes)| name.len() + ": \r\n".len() + value.len();
    let used = "NATS/1.0\r\n\r\n".len() + bare.iter().map(size).sum::<usize>() + body.len();
    let mut room = connection.client.max_payload().saturating_sub(used);
    let fits = |header: &_| {
        room.checked_sub(size(header))
            .map(|left| room = left)
            .is_some()
    };
    let full: Headers = bare.iter().cloned().chain(added.filter(fits)).collect();

    let context = jetstream::new(connection.client.clone());
    let publish = async |all: &Headers| {
        let all = headers::to_client(all);
        context
            .publish_with_headers(subject.to_owned(), all, body.clone())
            .await?
            .await
    };
    let stored = match publish(&full).await {
        Err(error) if is_too_large(&error) => publish(&bare).await,
        stored => stored,
    };
    stored.map(drop).map_err(SourceError::of(STORING))
}

/// Whether the subject's stream would confirm a message and not keep it, if the server will say.
async fn would_discard(connection: &Connection, subject: &str) -> Option<bool> {
    if connection.keeps_letters.load(Relaxed) {
        return Some(false);
    }
    let stream = connection.stream_of(subject).await.ok()??;
    let info: Value = connection
        .request(format!("STREAM.INFO.{stream}"), None)
        .await
        .ok()?;
    let needs_interest = info["config"]["retention"] == "interest";
    connection.keeps_letters.store(!needs_interest, Relaxed);
    Some(needs_interest && info["state"]["consumer_count"] == 0)
}

fn is_too_large(error: &PublishError) -> bool {
    let refusal = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    refusal.map(jetstream::Error::error_code) == Some(ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM)
}

/// Reads the dead letters. A letter's id is its sequence in their stream.
#[derive(Debug)]
pub struct Letters {
    connection: Connection,
    stream: String,
    subject: String,
    /// The sequences to look up, unless every letter is to be read.
    wanted: Option<BTreeSet<u64>>,
    current: u64,
    last: u64,
    total: u64,
}

impl Sealed for Nats {}
impl Sealed for Letters {}

impl DeadLetterQueue for Nats {
    type Reader = Letters;

    async fn read(&self, _: &str, ids: &BTreeSet<String>) -> Result<Letters, SourceError> {
        let connection = Box::pin(Connection::open(&self.options)).await?;
        let subject = self.options.dead_letter.clone();
        let stream = connection
            .stream_of(&subject)
            .await
            .map_err(SourceError::of(READING))?;
        let stream = stream
            .ok_or_else(|| SourceError::new(READING, format!("no stream stores `{subject}`")))?;
        let body = json!({"subjects_filter": subject});
        let info = connection
            .request(format!("STREAM.INFO.{stream}"), Some(body))
            .await;
        let info: Value = info.map_err(SourceError::of(READING))?;
        let sequences = ids.iter().filter_map(|id| id.parse().ok());
        Ok(Letters {
            wanted: (!ids.is_empty()).then(|| sequences.collect()),
            current: 0,
            last: info["state"]["last_seq"].as_u64().unwrap_or_default(),
            total: info["state"]["subjects"][&subject]
                .as_u64()
                .unwrap_or_default(),
            connection,
            stream,
            subject,
        })
    }
}

impl Reader for Letters {
    fn total(&self) -> Option<u64> {
        Some(self.total)
    }

    async fn next(&mut self) -> Result<Option<Letter>, SourceError> {
        let from = match &self.wanted {
            Some(wanted) => wanted.range(self.current + 1..).next().copied(),
            None => Some(self.current + 1),
        };
        let Some(from) = from else { return Ok(None) };
        let stored = self
            .connection
            .next_stored(&self.stream, from, &self.subject)
            .await;
        let stored = stored.map_err(SourceError::of(READING))?;
        Ok(stored
            .filter(|stored| stored.seq <= self.last)
            .map(|stored| {
                self.current = stored.seq;
                let time = stored.nanoseconds();
                let message = Message {
                    id: format!("{}-{}-{time}", self.stream, stored.seq),
                    body: stored.data,
                    headers: headers::parse(&stored.hdrs),
                };
                Letter {
                    id: stored.seq.to_string(),
                    message,
                }
            }))
    }

    async fn remove(&mut self) -> Done {
        let body = json!({"seq": self.current, "no_erase": true});
        let api = format!("STREAM.MSG.DELETE.{}", self.stream);
        let removed = self.connection.request::<Value>(api, Some(body)).await;
        removed
            .map(drop)
            .map_err(SourceError::of("remove a dead letter from NATS"))
    }

    async fn close(self) -> Done {
        Ok(())
    }
}
