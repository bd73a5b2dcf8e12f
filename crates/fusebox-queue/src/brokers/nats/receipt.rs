//! What settles a delivery, and whether it still may.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_nats::Subject;
use bytes::Bytes;
use parking_lot::Mutex;

use super::connection::Stored;
use super::consumer::{Config, Position};
use super::{Options, headers};
use crate::{Envelope, Intake, Message};

/// How long a receipt may be used after the server last showed its consumer to be the same one.
/// Within this time, only the server's advisory tells of a deletion.
const TRUST: Duration = Duration::from_secs(1);

/// One consumer, from its creation to its deletion. The server does not check that an ack belongs
/// to the present one, so an old receipt would acknowledge a new message of the same number.
#[derive(Debug)]
pub(super) struct Incarnation {
    pub(super) created: jiff::Timestamp,
    pub(super) config: Mutex<Arc<Config>>,
    pub(super) is_gone: AtomicBool,
    pub(super) confirmed_at: Mutex<Instant>,
    /// The connection's doubts as of `confirmed_at`.
    pub(super) doubts: AtomicU64,
}

/// Settles one delivery, for as long as its consumer exists.
#[derive(Debug)]
pub struct Receipt {
    pub(super) reply: Subject,
    pub(super) consumer: Arc<Incarnation>,
    asked_at: Instant,
}

impl Receipt {
    pub(super) fn is_trusted(&self, doubts: u64) -> bool {
        let consumer = &self.consumer;
        consumer.doubts.load(Relaxed) == doubts
            && (self.asked_at.elapsed() < TRUST || consumer.confirmed_at.lock().elapsed() < TRUST)
    }
}

/// Hands one consumer's messages to the subscriber.
pub(super) struct Receiver<'a> {
    pub(super) intake: &'a Intake<Receipt>,
    pub(super) options: &'a Options,
    pub(super) consumer: Arc<Incarnation>,
    pub(super) config: Arc<Config>,
}

impl Receiver<'_> {
    /// Takes a message that the server has delivered, and returns its position.
    pub(super) fn deliver(
        &self,
        subject: Bytes,
        headers: Vec<(String, Bytes)>,
        body: Bytes,
        reply: Subject,
        asked_at: Instant,
    ) -> Position {
        // Newer servers put a domain and an account before the stream.
        let mut tokens = [""; 10];
        let mut length = 0;
        for (place, token) in tokens.iter_mut().zip(reply.split(['.'])) {
            *place = token;
            length += 1;
        }
        let first = if length > 9 { 4 } else { 2 };
        let [stream, count, stream_seq, consumer_seq, time] =
            [0, 2, 3, 4, 5].map(|index| tokens[first + index]);
        let position = Position {
            consumer_seq: consumer_seq.parse().unwrap_or_default(),
            stream_seq: stream_seq.parse().unwrap_or_default(),
        };
        // The time is in the id, since a stream that is made anew counts from 1 again.
        let message = Message {
            id: [stream, "-", stream_seq, "-", time].concat(),
            body,
            headers,
        };
        let count = count.parse().unwrap_or(u32::MAX);
        let limit = self.config.delivery_limit(count);
        let receipt = Receipt {
            reply,
            consumer: self.consumer.clone(),
            asked_at,
        };
        self.intake.deliver_with(
            message,
            receipt,
            Envelope {
                subject,
                count,
                group: None,
                limit,
            },
        );
        position
    }

    /// Takes a message that was read from the stream. The server finds what an ack is for by the
    /// stream's sequence alone, so the reply subject can be made here.
    pub(super) fn deliver_stored(&self, stored: Stored, count: u32) {
        let Options {
            stream, consumer, ..
        } = self.options;
        let time = stored.nanoseconds();
        let reply = format!(
            "$JS.ACK.{stream}.{consumer}.{count}.{}.0.{time}.0",
            stored.seq
        );
        let headers = headers::parse(&stored.hdrs);
        self.deliver(
            stored.subject.into(),
            headers,
            stored.data,
            reply.into(),
            Instant::now(),
        );
    }
}
