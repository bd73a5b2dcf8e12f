//! Turns the messages of NATS into deliveries, and hands them to the subscriber.

use std::sync::Arc;
use std::time::Instant;

use async_nats::Subject;
use bytes::Bytes;

use super::connection::StoredMessage;
use super::consumer::{Config, Position};
use super::instance::ConsumerInstance;
use super::{Options, Receipt, headers};
use crate::{Envelope, Intake, Message};

/// Hands one consumer's messages to the subscriber.
pub(super) struct Dispatcher<'a> {
    pub(super) intake: &'a Intake<Receipt>,
    pub(super) options: &'a Options,
    pub(super) consumer: Arc<ConsumerInstance>,
    pub(super) config: Arc<Config>,
}

impl Dispatcher<'_> {
    /// Takes a message that the server has delivered, and returns its position.
    pub(super) fn deliver(
        &self,
        subject: Bytes,
        headers: Vec<(String, Bytes)>,
        body: Bytes,
        reply: Subject,
        pulled_at: Instant,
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
            pulled_at,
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
    pub(super) fn deliver_stored(&self, stored: StoredMessage, count: u32) {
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
