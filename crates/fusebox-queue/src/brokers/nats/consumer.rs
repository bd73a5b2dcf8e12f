//! A consumer as the server describes it: its limits, and whether Fusebox can use it.

use std::cmp::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use crate::DeliveryLimit;

#[derive(Debug, Deserialize)]
pub(super) struct Info {
    created: String,
    pub(super) config: Config,
    pub(super) delivered: Position,
    pub(super) ack_floor: Position,
    num_ack_pending: usize,
    pub(super) num_redelivered: u64,
    num_pending: u64,
    #[serde(default)]
    paused: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Position {
    pub(super) consumer_seq: u64,
    pub(super) stream_seq: u64,
}

/// A consumer's configuration. A limit of 0 or less is no limit, and times are in nanoseconds.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    deliver_subject: String,
    ack_policy: String,
    headers_only: bool,
    priority_groups: Vec<String>,
    filter_subject: String,
    filter_subjects: Vec<String>,
    ack_wait: u64,
    backoff: Vec<u64>,
    max_deliver: i64,
    max_ack_pending: i64,
    max_batch: i64,
    max_bytes: i64,
    max_expires: i64,
}

fn limit(value: i64) -> Option<usize> {
    usize::try_from(value).ok().filter(|limit| *limit > 0)
}

impl Config {
    /// Returns why Fusebox cannot use the consumer: a message could not be held, or would arrive
    /// wrong or never.
    pub(super) fn unsupported(&self) -> Option<&'static str> {
        if !self.deliver_subject.is_empty() || self.ack_policy != "explicit" {
            Some("it must be a pull consumer with explicit acks")
        } else if self.headers_only {
            Some("it has `headers_only`, so it would deliver no bodies; turn that off")
        } else if !self.priority_groups.is_empty() {
            Some("it has priority groups, which Fusebox does not join; use a consumer without them")
        } else {
            None
        }
    }

    pub(super) fn lease(&self) -> Duration {
        Duration::from_nanos(self.backoff.iter().copied().fold(self.ack_wait, u64::min))
    }

    pub(super) fn delivery_limit(&self, count: u32) -> DeliveryLimit {
        match limit(self.max_deliver).map(|limit| (count as usize).cmp(&limit)) {
            None | Some(Ordering::Less) => DeliveryLimit::Below,
            Some(Ordering::Equal) => DeliveryLimit::Reached,
            Some(Ordering::Greater) => DeliveryLimit::Passed,
        }
    }

    pub(super) fn max_unacked(&self) -> Option<usize> {
        limit(self.max_ack_pending)
    }

    pub(super) fn max_batch(&self) -> usize {
        limit(self.max_batch).unwrap_or(usize::MAX)
    }

    pub(super) fn max_bytes(&self) -> usize {
        limit(self.max_bytes).unwrap_or(usize::MAX)
    }

    pub(super) fn max_expires(&self) -> Duration {
        limit(self.max_expires).map_or(Duration::MAX, |nanos| Duration::from_nanos(nanos as u64))
    }

    /// Returns one filter that matches at least the consumer's subjects.
    pub(super) fn widest_filter(&self) -> &str {
        if self.filter_subject.is_empty() {
            ">"
        } else {
            &self.filter_subject
        }
    }

    pub(super) fn receives(&self, subject: &str) -> bool {
        if self.filter_subjects.is_empty() {
            return matches(self.widest_filter(), subject);
        }
        self.filter_subjects
            .iter()
            .any(|filter| matches(filter, subject))
    }
}

fn matches(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    filter.split('.').all(|part| {
        tokens
            .next()
            .is_some_and(|token| [token, "*", ">"].contains(&part))
    }) && (filter.ends_with('>') || tokens.next().is_none())
}

/// A consumer's time of creation is taken again as it is stored, so a restart changes it a little.
const CREATION_JITTER: Duration = Duration::from_millis(20);

impl Info {
    pub(super) fn created(&self) -> Timestamp {
        self.created.parse().unwrap_or_default()
    }

    /// Whether this is the consumer that was created at that time, or a new one of the same name.
    pub(super) fn was_created_at(&self, time: Timestamp) -> bool {
        self.created().duration_since(time).unsigned_abs() < CREATION_JITTER
    }

    /// Returns why the server delivers nothing, though messages wait.
    pub(super) fn obstacle(&self) -> Option<String> {
        if self.num_pending == 0 {
            return None;
        }
        if self.paused {
            return Some("its NATS consumer is paused on the server".into());
        }
        let limit = self
            .config
            .max_unacked()
            .filter(|limit| self.num_ack_pending >= *limit)?;
        Some(format!(
            "its NATS consumer is at its `max_ack_pending` of {limit}"
        ))
    }
}
