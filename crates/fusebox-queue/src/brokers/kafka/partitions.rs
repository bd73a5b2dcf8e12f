//! The buffered records of each assigned partition.

use std::collections::{BTreeMap, VecDeque};

use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use super::Receipt;
use crate::intake::MAX_WAITING_BYTES;

/// A partition is paused once it has this much buffered, and resumed at half of it. With many
/// partitions, each has an equal share of the subscriber's own limit instead.
const MAX_WEIGHT: usize = 2 << 20;
const RECORD_WEIGHT: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Partitions {
    by_number: BTreeMap<i32, Partition>,
    /// The partitions with a buffered record and none in flight, in the order in which they
    /// deliver.
    ready: VecDeque<i32>,
    assignments: u64,
    /// The client's position in each partition, as last seen. It outlasts a revocation, since the
    /// client may go on showing a position past records that were never handled.
    positions: BTreeMap<i32, i64>,
}

#[derive(Debug, Default)]
struct Partition {
    assignment: u64,
    records: VecDeque<OwnedMessage>,
    weight: usize,
    has_in_flight: bool,
    is_paused: bool,
    /// The offset to commit, if the client has not been told it yet.
    next_offset: Option<i64>,
}

fn weight(record: &OwnedMessage) -> usize {
    let headers = super::records::headers(record)
        .flat_map(|header| [Some(header.key.as_bytes()), header.value]);
    let parts = headers.chain([record.key(), record.payload()]).flatten();
    RECORD_WEIGHT + parts.map(<[u8]>::len).sum::<usize>()
}

impl Partitions {
    /// Buffers a record, and returns whether its partition is now full.
    pub(super) fn add(&mut self, record: OwnedMessage) -> bool {
        let partition = self.by_number.entry(record.partition()).or_insert_with(|| {
            self.assignments += 1;
            Partition {
                assignment: self.assignments,
                ..Partition::default()
            }
        });
        if partition.records.is_empty() && !partition.has_in_flight {
            self.ready.push_back(record.partition());
        }
        partition.weight += weight(&record);
        partition.records.push_back(record);
        let weight = partition.weight;
        weight >= self.max_weight()
    }

    fn max_weight(&self) -> usize {
        MAX_WEIGHT.min(MAX_WAITING_BYTES / self.by_number.len().max(1))
    }

    pub(super) fn take_ready(&mut self, count: usize) -> Vec<Receipt> {
        let take = |number| {
            let partition = self.by_number.get_mut(&number)?;
            let record = partition.records.pop_front()?;
            partition.weight -= weight(&record);
            partition.has_in_flight = true;
            Some(Receipt {
                record,
                assignment: partition.assignment,
            })
        };
        self.ready
            .drain(..count.min(self.ready.len()))
            .filter_map(take)
            .collect()
    }

    pub(super) fn is_assigned(&self, receipt: &Receipt) -> bool {
        self.by_number
            .get(&receipt.record.partition())
            .is_some_and(|partition| partition.assignment == receipt.assignment)
    }

    pub(super) fn finish(&mut self, receipt: &Receipt) {
        let number = receipt.record.partition();
        if let Some(partition) = self
            .by_number
            .get_mut(&number)
            .filter(|partition| partition.assignment == receipt.assignment)
        {
            partition.has_in_flight = false;
            partition.next_offset = Some(receipt.record.offset() + 1);
            self.ready.extend(partition.records.front().map(|_| number));
        }
    }

    /// Returns the offsets to commit. A partition with nothing buffered commits the client's
    /// position, which is past the transaction markers and aborted records that the client does not
    /// hand over.
    pub(super) fn take_offsets(&mut self, positions: &[(i32, i64)]) -> BTreeMap<i32, i64> {
        let finished = self.by_number.iter_mut();
        let finished = finished
            .filter_map(|(number, partition)| Some((*number, partition.next_offset.take()?)));
        let mut offsets: BTreeMap<_, _> = finished.collect();
        for &(number, position) in positions {
            let has_moved = self.positions.insert(number, position) != Some(position);
            let partition = self.by_number.get(&number);
            let is_idle = partition
                .is_none_or(|partition| partition.records.is_empty() && !partition.has_in_flight);
            if is_idle && (has_moved || offsets.contains_key(&number)) {
                offsets.insert(number, position);
            }
        }
        offsets
    }

    /// Returns the partitions that must now be paused, with true, or resumed, with false.
    pub(super) fn take_pauses(&mut self, is_fetching: bool) -> Vec<(i32, bool)> {
        let max_weight = self.max_weight();
        let change = |(number, partition): (&i32, &mut Partition)| {
            let limit = if partition.is_paused {
                max_weight / 2
            } else {
                max_weight
            };
            let pause = !is_fetching || partition.weight >= limit;
            (std::mem::replace(&mut partition.is_paused, pause) != pause)
                .then_some((*number, pause))
        };
        self.by_number.iter_mut().filter_map(change).collect()
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(i32) -> bool) {
        self.by_number.retain(|number, _| is_kept(*number));
        self.ready.retain(|number| is_kept(*number));
    }
}
