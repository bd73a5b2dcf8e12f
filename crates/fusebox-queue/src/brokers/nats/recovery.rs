//! Messages whose subject or headers make the client drop its connection. After such a drop they
//! are read from the stream, through an API that carries them as data, and handled like any other.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::connection::{ApiError, Connection, StoredMessage};
use super::consumer::Info;
use super::dispatcher::Dispatcher;
use super::headers;
use super::pull::Interrupted;

/// How many stored messages one search looks at.
const MAX_SEARCHED: u64 = 10_000;
const MAX_REMEMBERED: usize = 100_000;

/// The progress of the search for one consumer's unreadable messages.
#[derive(Debug, Default)]
pub(super) struct Recovery {
    /// The stream sequences of the messages that were handed over, so that none is taken twice.
    taken: BTreeSet<u64>,
    /// Where the search among redelivered messages goes on.
    resume_at: u64,
}

/// What a search looks through.
struct Search<'a> {
    connection: &'a Connection,
    dispatcher: &'a Dispatcher<'a>,
    received: &'a [u64],
}

fn is_readable(stored: &StoredMessage) -> bool {
    // The API's JSON has this character where a subject has bytes that are not UTF-8.
    !stored.subject.contains(char::REPLACEMENT_CHARACTER) && headers::is_readable(&stored.hdrs)
}

impl Recovery {
    /// Looks for the message that interrupted a pull, and returns whether it found one.
    pub(super) async fn recover(
        &mut self,
        connection: &Connection,
        dispatcher: &Dispatcher<'_>,
        pull: &Interrupted,
        info: &Info,
    ) -> Result<bool, ApiError> {
        let search = Search {
            connection,
            dispatcher,
            received: &pull.received,
        };
        let last = info.delivered.stream_seq;
        let floor = info.ack_floor.stream_seq + 1;
        let first = floor.max(
            pull.before
                .stream_seq
                .max(last.saturating_sub(MAX_SEARCHED))
                + 1,
        );
        // The messages behind the unreadable one were lost with the connection. They can be taken
        // too, and so lose no delivery, if none of them can have gone to another subscriber.
        let delivered = info
            .delivered
            .consumer_seq
            .saturating_sub(pull.before.consumer_seq);
        let are_all_ours = pull.is_alone && delivered <= pull.batch as u64;
        let (found, _) = search.run(first..=last, are_all_ours).await?;
        if self.take(found, dispatcher, 1) {
            return Ok(true);
        }
        if info.num_redelivered == 0 {
            return Ok(false);
        }
        self.taken = self.taken.split_off(&floor);
        let (found, rest) = search.run(self.resume_at.max(floor)..=last, false).await?;
        self.resume_at = rest.unwrap_or_default();
        Ok(self.take(found, dispatcher, 2))
    }

    fn take(
        &mut self,
        mut found: Vec<StoredMessage>,
        dispatcher: &Dispatcher<'_>,
        count: u32,
    ) -> bool {
        found.retain(|stored| !self.taken.contains(&stored.seq));
        let has_any = !found.is_empty();
        for stored in found {
            if !is_readable(&stored) {
                tracing::warn!(
                    sequence = stored.seq,
                    subject = ?stored.subject,
                    "the NATS client cannot parse this message; it is read from the stream instead"
                );
                self.taken.insert(stored.seq);
                if self.taken.len() > MAX_REMEMBERED {
                    self.taken.pop_first();
                }
            }
            dispatcher.deliver_stored(stored, count);
        }
        has_any
    }
}

impl Search<'_> {
    /// Returns the unreadable messages, with those behind the first if `with_followers`, and where
    /// to go on if it stopped short of the end.
    async fn run(
        &self,
        sequences: RangeInclusive<u64>,
        with_followers: bool,
    ) -> Result<(Vec<StoredMessage>, Option<u64>), ApiError> {
        let Dispatcher {
            options, config, ..
        } = self.dispatcher;
        let mut found = Vec::new();
        let mut next = *sequences.start();
        for _ in 0..MAX_SEARCHED {
            let stored = self
                .connection
                .next_stored(&options.stream, next, config.widest_filter());
            let Some(stored) = stored
                .await?
                .filter(|stored| sequences.contains(&stored.seq))
            else {
                return Ok((found, None));
            };
            next = stored.seq + 1;
            let is_wanted = !is_readable(&stored) || with_followers && !found.is_empty();
            if is_wanted && config.receives(&stored.subject) && !self.received.contains(&stored.seq)
            {
                found.push(stored);
            }
        }
        Ok((found, Some(next)))
    }
}
