//! Dead letters in a topic. Kafka cannot remove one, so each consumer has a group whose commits say
//! which of them it is done with.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use tokio::task::spawn_blocking;

use super::Kafka;
use super::records::message;
use super::replayed::Replayed;
use crate::SourceError;
use crate::dead_letters::{DeadLetterQueue, Letter, Reader, Sealed};
use crate::source::Done;

const READING: &str = "read the dead letters in Kafka";
const TIMEOUT: Duration = Duration::from_secs(10);

/// The broker's default limit on a commit's metadata.
const MAX_METADATA: usize = 4096;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Client(#[from] KafkaError),
    #[error("the broker sent no record for {TIMEOUT:?}")]
    Timeout,
    #[error(
        "too many earlier letters of its partition are left; replay or drop some of them first"
    )]
    TooScattered,
}

/// Reads the dead letters. A letter's id is its partition and offset, as in `0-42`.
pub struct Letters {
    cursor: Arc<Mutex<Cursor>>,
    total: u64,
}

/// The position of a pass in each partition. Its methods block.
struct Cursor {
    client: BaseConsumer,
    topic: String,
    consumer: String,
    partitions: BTreeMap<i32, Partition>,
    current: Option<(i32, i64)>,
}

struct Partition {
    replayed: Replayed,
    next: i64,
    end: i64,
}

impl fmt::Debug for Letters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Letters")
            .field("total", &self.total)
            .finish_non_exhaustive()
    }
}

async fn off_runtime<T: Send + 'static>(
    doing: &'static str,
    call: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, SourceError> {
    spawn_blocking(call)
        .await
        .map_err(SourceError::of(doing))?
        .map_err(SourceError::of(doing))
}

impl Sealed for Kafka {}
impl Sealed for Letters {}

impl DeadLetterQueue for Kafka {
    type Reader = Letters;

    async fn read(&self, consumer: &str, _: &BTreeSet<String>) -> Result<Letters, SourceError> {
        let mut config = self.config.clone();
        config.remove("group.instance.id");
        config.set(
            "group.id",
            format!("{}.replay.{consumer}", self.options.group),
        );
        config.set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true");
        config.set("auto.offset.reset", "earliest");
        let topic = self.options.dead_letter.clone();
        let consumer = consumer.to_owned();
        let cursor = off_runtime(READING, move || Cursor::open(&config, topic, consumer)).await?;
        let total = cursor
            .partitions
            .values()
            .map(|partition| partition.replayed.left(partition.end))
            .sum();
        Ok(Letters {
            cursor: Arc::new(Mutex::new(cursor)),
            total,
        })
    }
}

impl Cursor {
    fn open(config: &ClientConfig, topic: String, consumer: String) -> Result<Self, Error> {
        let client: BaseConsumer = config.create()?;
        let mut all = TopicPartitionList::new();
        for found in client.fetch_metadata(Some(&topic), TIMEOUT)?.topics() {
            if let Some(error) = found.error() {
                return Err(KafkaError::MetadataFetch(RDKafkaErrorCode::from(error)).into());
            }
            for partition in found.partitions() {
                all.add_partition(&topic, partition.id());
            }
        }
        let mut partitions = BTreeMap::new();
        let mut starts = TopicPartitionList::new();
        for commit in client.committed_offsets(all, TIMEOUT)?.elements() {
            commit.error()?;
            let (first, end) = client.fetch_watermarks(&topic, commit.partition(), TIMEOUT)?;
            let mut replayed = match commit.offset() {
                // An offset past the end is that of an earlier topic of the same name.
                Offset::Offset(offset) if offset <= end => Replayed::new(offset, commit.metadata()),
                _ => Replayed::new(0, ""),
            };
            replayed.add(0..first);
            let next = replayed.offset;
            starts.add_partition_offset(&topic, commit.partition(), Offset::Offset(next))?;
            partitions.insert(
                commit.partition(),
                Partition {
                    replayed,
                    next,
                    end,
                },
            );
        }
        client.assign(&starts)?;
        Ok(Self {
            client,
            topic,
            consumer,
            partitions,
            current: None,
        })
    }

    fn next(&mut self) -> Result<Option<Letter>, Error> {
        while self
            .partitions
            .values()
            .any(|partition| partition.next < partition.end)
        {
            let record = match self.client.poll(TIMEOUT).ok_or(Error::Timeout)? {
                Err(KafkaError::PartitionEOF(number)) => {
                    self.partitions
                        .entry(number)
                        .and_modify(|partition| partition.next = partition.end);
                    continue;
                }
                record => record?.detach(),
            };
            let offset = record.offset();
            let Some(partition) = self.partitions.get_mut(&record.partition()) else {
                continue;
            };
            // Offsets that hold no letter, or another consumer's, are nothing to come back for.
            partition
                .replayed
                .add(partition.next..offset.min(partition.end));
            partition.next = offset + 1;
            if offset >= partition.end || partition.replayed.contains(offset) {
                continue;
            }
            let id = format!("{}-{offset}", record.partition());
            let letter = Letter {
                id,
                message: message(&record),
            };
            if letter.consumer().is_some_and(|name| name != self.consumer) {
                partition.replayed.add(offset..offset + 1);
            }
            self.current = Some((record.partition(), offset));
            return Ok(Some(letter));
        }
        Ok(None)
    }

    fn remove(&mut self) -> Result<(), Error> {
        let Some((number, offset)) = self.current.take() else {
            return Ok(());
        };
        let Some(Partition { replayed, .. }) = self.partitions.get_mut(&number) else {
            return Ok(());
        };
        replayed.add(offset..offset + 1);
        let metadata = Some(replayed.metadata()).filter(|text| text.len() <= MAX_METADATA);
        let mut commit = TopicPartitionList::new();
        let mut entry = commit.add_partition(&self.topic, number);
        entry.set_offset(Offset::Offset(replayed.offset))?;
        entry.set_metadata(metadata.ok_or(Error::TooScattered)?);
        Ok(self.client.commit(&commit, CommitMode::Sync)?)
    }
}

impl Reader for Letters {
    fn total(&self) -> Option<u64> {
        Some(self.total)
    }

    async fn next(&mut self) -> Result<Option<Letter>, SourceError> {
        let cursor = self.cursor.clone();
        off_runtime(READING, move || cursor.lock().next()).await
    }

    async fn remove(&mut self) -> Done {
        let cursor = self.cursor.clone();
        off_runtime("commit the replay offset in Kafka", move || {
            cursor.lock().remove()
        })
        .await
    }

    async fn close(self) -> Done {
        // Dropping the client waits for its threads.
        spawn_blocking(|| drop(self))
            .await
            .map_err(SourceError::of(READING))
    }
}
