//! Dead letters in a queue. The API cannot browse, so a letter is locked while a pass goes on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;

use super::Anypoint;
use super::api::{Api, Headers, MAX_BATCH, Received};
use crate::SourceError;
use crate::dead_letters::{DeadLetterQueue, Letter, Reader, Sealed};
use crate::source::Done;

/// A poll that brings nothing new in this time ends the pass.
const POLL: Duration = Duration::from_secs(1);
const LOCK: Duration = Duration::from_secs(600);

/// The broker's own limit on the messages in flight.
const MAX_KEPT: usize = 120_000;

/// Reads the dead letters. A letter's id is its `messageId`.
#[derive(Debug)]
pub struct Letters {
    api: Arc<Api>,
    batch: VecDeque<Received>,
    current: Option<String>,
    /// The lock of each letter that was received and not removed.
    locks: BTreeMap<String, Headers>,
}

impl Sealed for Anypoint {}
impl Sealed for Letters {}

impl DeadLetterQueue for Anypoint {
    type Reader = Letters;

    async fn read(&self, _: &str, _: &BTreeSet<String>) -> Result<Letters, SourceError> {
        let api = self.api.clone();
        Ok(Letters {
            api,
            batch: VecDeque::new(),
            current: None,
            locks: BTreeMap::new(),
        })
    }
}

impl Reader for Letters {
    fn total(&self) -> Option<u64> {
        None
    }

    async fn next(&mut self) -> Result<Option<Letter>, SourceError> {
        if self.batch.is_empty() && self.locks.len() < MAX_KEPT {
            let received = self
                .api
                .receive(&self.api.options.dead_letter, MAX_BATCH, POLL, LOCK);
            let doing = "read the dead letters in Anypoint MQ";
            for letter in received.await.map_err(SourceError::of(doing))? {
                // A letter whose lock ran out in a long pass comes again.
                match self.locks.get_mut(&letter.headers.message_id) {
                    Some(lock) => *lock = letter.headers,
                    None => self.batch.push_back(letter),
                }
            }
        }
        Ok(self.batch.pop_front().map(|mut received| {
            let message = received.take_message();
            self.current = Some(message.id.clone());
            self.locks.insert(message.id.clone(), received.headers);
            Letter {
                id: message.id.clone(),
                message,
            }
        }))
    }

    async fn remove(&mut self) -> Done {
        let Some(lock) = self.current.take().and_then(|id| self.locks.remove(&id)) else {
            return Ok(());
        };
        let removed = self.api.ack(&self.api.options.dead_letter, &lock).await;
        removed.map_err(SourceError::of("remove a dead letter from Anypoint MQ"))
    }

    async fn close(self) -> Done {
        let unread = self.batch.iter().map(|letter| &letter.headers);
        let locks: Vec<_> = self
            .locks
            .values()
            .chain(unread)
            .map(Headers::lock)
            .collect();
        for batch in locks.chunks(MAX_BATCH) {
            let queue = &self.api.options.dead_letter;
            let released = self
                .api
                .call(Method::DELETE, queue, &["locks"], Some(batch.into()));
            released
                .await
                .map_err(SourceError::of("unlock the dead letters in Anypoint MQ"))?;
        }
        Ok(())
    }
}
