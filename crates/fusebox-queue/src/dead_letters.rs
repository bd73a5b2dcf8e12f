//! Reading, replaying and dropping dead letters.
//!
//! ```
//! # futures_util::FutureExt::now_or_never(async {
//! use fusebox_queue::dead_letters::{Pass, Selection};
//! use fusebox_queue::{Handler, Message, memory::Queue};
//!
//! # let queue = Queue::new(std::time::Duration::from_secs(30), 3, fusebox::Clock::system());
//! let handler = |_: Message| async { Ok(()) };
//! let mut pass = Pass::open(&queue, "orders", Selection::Own).await?;
//! while let Some(letter) = pass.next().await? {
//!     if handler.handle(letter.for_replay()).await.is_ok() {
//!         pass.remove().await?;
//!     }
//! }
//! pass.close().await?;
//! # Ok::<(), fusebox_queue::SourceError>(())
//! # }).unwrap().unwrap();
//! ```

use std::collections::BTreeSet;

use crate::headers::{self, CONSUMER, ORIGINAL};
use crate::source::Done;
use crate::{Message, SourceError};

mod sealed {
    pub trait Sealed {}
}

pub(crate) use sealed::Sealed;

/// A source whose dead letters a [`Pass`] can read. Only this crate's brokers implement it.
pub trait DeadLetterQueue: Sealed + Sync {
    /// The broker's cursor over its dead letters.
    type Reader: Reader;

    /// Returns a reader at the first letter. A broker that can look letters up may return only
    /// those in `ids`, unless that is empty.
    #[doc(hidden)]
    fn read(
        &self,
        consumer: &str,
        ids: &BTreeSet<String>,
    ) -> impl Future<Output = Result<Self::Reader, SourceError>> + Send;
}

/// A broker's cursor over the letters that existed when it was opened. [`Pass`] drives it.
#[doc(hidden)]
pub trait Reader: Sealed + Send {
    /// Returns about how many letters there are, of all consumers, if the broker says.
    fn total(&self) -> Option<u64>;

    /// Returns the next letter, which stays in its queue unless it is removed.
    fn next(&mut self) -> impl Future<Output = Result<Option<Letter>, SourceError>> + Send;

    /// Removes the letter that [`next`](Self::next) returned last.
    fn remove(&mut self) -> impl Future<Output = Done> + Send;

    /// Gives the other letters back to the broker.
    fn close(self) -> impl Future<Output = Done> + Send;
}

/// A stored dead letter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Letter {
    /// The letter's id in its queue, which is the same in every pass.
    pub id: String,
    /// The message, with the [headers] that it gained.
    pub message: Message,
}

impl Letter {
    /// Returns the name of the consumer that wrote the letter. Earlier versions wrote none.
    pub fn consumer(&self) -> Option<&str> {
        str::from_utf8(self.message.header(CONSUMER)?).ok()
    }

    /// Returns the message with the headers and the `Idempotency-Key` of its first delivery.
    pub fn for_replay(&self) -> Message {
        let mut message = self.message.clone();
        message
            .headers
            .retain(|(name, _)| !headers::is_of_failure(name));
        for (name, _) in &mut message.headers {
            if let Some(original) = name.strip_prefix(ORIGINAL) {
                *name = original.into();
            }
        }
        message
    }
}

/// Which letters a pass returns. A pass never returns another consumer's letters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The letters that name this consumer.
    Own,
    /// The letters that name this consumer, and those that name no consumer.
    OwnAndUnnamed,
    /// The letters with these ids.
    Ids(BTreeSet<String>),
}

/// The letters that a pass did not return.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// How many letters named another consumer.
    pub of_others: u64,
    /// How many letters named no consumer.
    pub unnamed: u64,
    /// The ids that were asked for, and that no letter of this consumer had.
    pub missing: BTreeSet<String>,
}

/// One pass over a consumer's dead letters.
#[derive(Debug)]
pub struct Pass<R> {
    reader: R,
    consumer: String,
    selection: Selection,
    skipped: Skipped,
}

impl<R: Reader> Pass<R> {
    /// Opens a pass at the first letter of `queue`.
    pub async fn open(
        queue: &impl DeadLetterQueue<Reader = R>,
        consumer: &str,
        selection: Selection,
    ) -> Result<Self, SourceError> {
        let ids = match &selection {
            Selection::Ids(ids) => ids,
            Selection::Own | Selection::OwnAndUnnamed => &BTreeSet::new(),
        };
        let reader = queue.read(consumer, ids).await?;
        Ok(Self {
            reader,
            consumer: consumer.into(),
            selection,
            skipped: Skipped::default(),
        })
    }

    /// Returns about the most letters that the pass will return, if that is known.
    pub fn total(&self) -> Option<u64> {
        match &self.selection {
            Selection::Ids(ids) => Some(ids.len() as u64),
            Selection::Own | Selection::OwnAndUnnamed => self.reader.total(),
        }
    }

    /// Returns the next selected letter.
    pub async fn next(&mut self) -> Result<Option<Letter>, SourceError> {
        while !matches!(&self.selection, Selection::Ids(ids) if ids.is_empty())
            && let Some(letter) = self.reader.next().await?
        {
            match (&mut self.selection, letter.consumer()) {
                (_, Some(name)) if name != self.consumer => self.skipped.of_others += 1,
                (Selection::Own, None) => self.skipped.unnamed += 1,
                (Selection::Ids(ids), _) => {
                    if ids.remove(&letter.id) {
                        return Ok(Some(letter));
                    }
                }
                (Selection::Own | Selection::OwnAndUnnamed, _) => return Ok(Some(letter)),
            }
        }
        Ok(None)
    }

    /// Removes the letter that [`next`](Self::next) returned last.
    pub async fn remove(&mut self) -> Done {
        self.reader.remove().await
    }

    /// Gives the other letters back to the broker.
    pub async fn close(mut self) -> Result<Skipped, SourceError> {
        self.reader.close().await?;
        if let Selection::Ids(ids) = self.selection {
            self.skipped.missing = ids;
        }
        Ok(self.skipped)
    }
}
