//! The thread that owns the client. A member that stops polling is put out of its group.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use event_listener::Event;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::Receipt;
use super::partitions::Partitions;

/// How often the client is told what is finished, and what to pause.
const SYNC_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) changed: Event,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) partitions: Partitions,
    pub(super) error: Option<String>,
    /// The client's own words for its latest error, which name the broker and the cause.
    reason: Option<String>,
    pub(super) is_fetching: bool,
    pub(super) is_closing: bool,
    has_thread: bool,
}

impl Shared {
    /// Starts the thread, unless it runs. After a fatal error, that makes a new client.
    pub(super) fn start(self: &Arc<Self>, config: &ClientConfig, topic: &str) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.has_thread {
            return Ok(());
        }
        let shared = self.clone();
        let config = config.clone();
        let context = GroupContext {
            shared: self.clone(),
            topic: topic.into(),
        };
        thread::Builder::new()
            .name("fusebox-kafka".into())
            .spawn(move || {
                let error = config
                    .create_with_context(context)
                    .and_then(|consumer| poll(&consumer))
                    .err();
                let mut state = shared.state.lock();
                state.partitions.retain(|_| false);
                state.error = error.map(|error| error.to_string());
                state.has_thread = false;
                shared.changed.notify(usize::MAX);
            })?;
        state.has_thread = true;
        Ok(())
    }

    /// Takes up to `count` records, at most one of each partition, and keeps the client fetching.
    pub(super) fn take_ready(&self, count: usize) -> Vec<Receipt> {
        let mut state = self.state.lock();
        state.is_fetching = true;
        state.partitions.take_ready(count)
    }

    /// Waits until the client has committed its offsets and left its group.
    pub(super) async fn close(&self) {
        self.state.lock().is_closing = true;
        loop {
            let changed = self.changed.listen();
            if !self.state.lock().has_thread {
                return;
            }
            changed.await;
        }
    }
}

struct GroupContext {
    shared: Arc<Shared>,
    topic: String,
}

/// The client logs each failure to connect, many times a second. A fetch reports them instead.
impl ClientContext for GroupContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        if (level as i32) <= RDKafkaLogLevel::Warning as i32
            && !["FAIL", "CONFWARN"].contains(&facility)
        {
            tracing::warn!("librdkafka: {facility} {text}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // The error that all brokers are down follows each real cause, and would hide it.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            self.shared.state.lock().reason = Some(reason.into());
        }
    }
}

impl ConsumerContext for GroupContext {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let Rebalance::Revoke(revoked) = rebalance else {
            return;
        };
        sync(consumer);
        self.shared
            .state
            .lock()
            .partitions
            .retain(|number| revoked.find_partition(&self.topic, number).is_none());
        // The client would keep the revoked partitions paused when they come back.
        _ = consumer.resume(revoked);
    }
}

fn poll(consumer: &BaseConsumer<GroupContext>) -> KafkaResult<()> {
    let GroupContext { shared, topic } = &**consumer.context();
    consumer.subscribe(&[topic])?;
    let mut synced = Instant::now();
    loop {
        let polled = consumer
            .poll(SYNC_INTERVAL)
            .map(|result| result.map(|record| record.detach()));
        let mut state = shared.state.lock();
        let is_full = match polled {
            Some(Ok(record)) => {
                state.reason = None;
                state.partitions.add(record)
            }
            Some(Err(error)) if consumer.client().fatal_error().is_some() => return Err(error),
            Some(Err(error)) => {
                state.error = Some(state.reason.clone().unwrap_or_else(|| error.to_string()));
                false
            }
            None => false,
        };
        let is_closing = state.is_closing;
        drop(state);
        shared.changed.notify(usize::MAX);
        if is_full || is_closing || synced.elapsed() >= SYNC_INTERVAL {
            sync(consumer);
            synced = Instant::now();
        }
        if is_closing {
            return Ok(());
        }
    }
}

/// Tells the client what to commit and what to pause. Its calls fail only for a partition that has
/// just been revoked, which is forgotten next.
fn sync(consumer: &BaseConsumer<GroupContext>) {
    let GroupContext { shared, topic } = &**consumer.context();
    let positions = consumer.position().unwrap_or_default();
    let position = |element: &TopicPartitionListElem<'_>| match element.offset() {
        Offset::Offset(offset) => Some((element.partition(), offset)),
        _ => None,
    };
    let positions: Vec<_> = positions.elements().iter().filter_map(position).collect();
    let mut state = shared.state.lock();
    let is_fetching = state.is_fetching;
    let offsets = state.partitions.take_offsets(&positions);
    let pauses = state.partitions.take_pauses(is_fetching);
    drop(state);
    for (number, offset) in offsets {
        let mut list = TopicPartitionList::new();
        _ = list.add_partition_offset(topic, number, Offset::Offset(offset));
        _ = consumer.store_offsets(&list);
    }
    for (number, pause) in pauses {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, number);
        _ = if pause {
            consumer.pause(&list)
        } else {
            consumer.resume(&list)
        };
    }
}
