//! Which dead letters of a partition have been replayed or dropped, as a commit records it.

use std::ops::Range;

/// Every offset below `offset` is done, and so are the `runs` beyond it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Replayed {
    pub(super) offset: i64,
    runs: Vec<Range<i64>>,
}

impl Replayed {
    /// Reads a commit. `metadata` has the lengths of the gaps and the runs in turn, with commas
    /// between.
    pub(super) fn new(offset: i64, metadata: &str) -> Self {
        let lengths: Vec<u32> = metadata
            .split(',')
            .map_while(|length| length.parse().ok())
            .collect();
        let mut end = offset;
        let runs = lengths.chunks_exact(2).map(|lengths| {
            let start = end + i64::from(lengths[0]);
            end = start + i64::from(lengths[1]);
            start..end
        });
        Self {
            offset,
            runs: runs.collect(),
        }
    }

    pub(super) fn metadata(&self) -> String {
        let mut end = self.offset;
        let lengths = self.runs.iter().map(|run| {
            let gap = run.start - std::mem::replace(&mut end, run.end);
            format!("{gap},{}", run.end - run.start)
        });
        lengths.collect::<Vec<_>>().join(",")
    }

    pub(super) fn contains(&self, offset: i64) -> bool {
        let next = self.runs.partition_point(|run| run.end <= offset);
        offset < self.offset || self.runs.get(next).is_some_and(|run| run.contains(&offset))
    }

    /// How many offsets below `end` are not done.
    pub(super) fn left(&self, end: i64) -> u64 {
        let done: i64 = self.runs.iter().map(|run| run.end - run.start).sum();
        (end - self.offset - done).max(0) as u64
    }

    pub(super) fn add(&mut self, mut new: Range<i64>) {
        if new.is_empty() {
            return;
        }
        let first = self.runs.partition_point(|run| run.end < new.start);
        let last = self.runs.partition_point(|run| run.start <= new.end);
        for run in self.runs.drain(first..last) {
            new = new.start.min(run.start)..new.end.max(run.end);
        }
        if new.start <= self.offset {
            self.offset = self.offset.max(new.end);
        } else {
            self.runs.insert(first, new);
        }
    }
}
