//! The records at hand for each assigned partition.

use std::collections::{BTreeMap, VecDeque};

use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use super::Receipt;
use crate::intake::MAX_WAITING_BYTES;

/// A partition is paused once it has this much at hand, and resumed at half of it. With many
/// partitions, each has an equal share of the subscriber's own limit instead.
const MAX_WEIGHT: usize = 2 << 20;
const RECORD_WEIGHT: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Partitions {
    by_number: BTreeMap<i32, Partition>,
    /// Those with a record at hand and none lent, in the order in which they get their turns.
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
    is_lending: bool,
    is_paused: bool,
    /// The offset to commit, if the client has not been told it yet.
    next_offset: Option<i64>,
}

fn weight(record: &OwnedMessage) -> usize {
    let headers = super::headers(record).flat_map(|it| [Some(it.key.as_bytes()), it.value]);
    let parts = headers.chain([record.key(), record.payload()]).flatten();
    RECORD_WEIGHT + parts.map(<[u8]>::len).sum::<usize>()
}

impl Partitions {
    /// Says whether the partition is now full.
    pub(super) fn add(&mut self, record: OwnedMessage) -> bool {
        let partition = self.by_number.entry(record.partition()).or_insert_with(|| {
            self.assignments += 1;
            Partition {
                assignment: self.assignments,
                ..Partition::default()
            }
        });
        if partition.records.is_empty() && !partition.is_lending {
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

    pub(super) fn lend(&mut self, count: usize) -> Vec<Receipt> {
        let lend = |number| {
            let partition = self.by_number.get_mut(&number)?;
            let record = partition.records.pop_front()?;
            partition.weight -= weight(&record);
            partition.is_lending = true;
            Some(Receipt {
                record,
                assignment: partition.assignment,
            })
        };
        self.ready
            .drain(..count.min(self.ready.len()))
            .filter_map(lend)
            .collect()
    }

    pub(super) fn is_assigned(&self, receipt: &Receipt) -> bool {
        self.by_number
            .get(&receipt.record.partition())
            .is_some_and(|it| it.assignment == receipt.assignment)
    }

    pub(super) fn finish(&mut self, receipt: &Receipt) {
        let number = receipt.record.partition();
        if let Some(partition) = self
            .by_number
            .get_mut(&number)
            .filter(|it| it.assignment == receipt.assignment)
        {
            partition.is_lending = false;
            partition.next_offset = Some(receipt.record.offset() + 1);
            self.ready.extend(partition.records.front().map(|_| number));
        }
    }

    /// The offsets to commit. A partition with nothing at hand commits the client's position, which
    /// is past the transaction markers and aborted records that the client does not hand over.
    pub(super) fn take_offsets(&mut self, positions: &[(i32, i64)]) -> BTreeMap<i32, i64> {
        let finished = self.by_number.iter_mut();
        let finished = finished.filter_map(|(number, it)| Some((*number, it.next_offset.take()?)));
        let mut offsets: BTreeMap<_, _> = finished.collect();
        for &(number, position) in positions {
            let has_moved = self.positions.insert(number, position) != Some(position);
            let partition = self.by_number.get(&number);
            let is_idle = partition.is_none_or(|it| it.records.is_empty() && !it.is_lending);
            if is_idle && (has_moved || offsets.contains_key(&number)) {
                offsets.insert(number, position);
            }
        }
        offsets
    }

    /// The partitions that must now be paused, with true, or resumed.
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
