//! Converts a Kafka record to a message, and to the headers of its dead letter.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use rdkafka::Message as _;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};

use super::{KEY, TOMBSTONE};
use crate::Message;

/// Returns a record's headers, except those whose name is not UTF-8, on which the client panics. A
/// dead letter keeps those too.
pub(super) fn headers(record: &OwnedMessage) -> impl Iterator<Item = Header<'_, &[u8]>> {
    record.headers().into_iter().flat_map(|all| {
        (0..all.count())
            .filter_map(|index| catch_unwind(AssertUnwindSafe(|| all.try_get(index))).ok()?)
    })
}

/// Converts a record. Its time is in the id, since a recreated topic counts from 0 again.
pub(super) fn message(record: &OwnedMessage) -> Message {
    let copy = |bytes: Option<&[u8]>| Bytes::copy_from_slice(bytes.unwrap_or_default());
    let own = headers(record).filter(|header| !header.key.eq_ignore_ascii_case(TOMBSTONE));
    let own = own.map(|header| (header.key.into(), copy(header.value)));
    let key = record.key().map(|key| (KEY.into(), copy(Some(key))));
    let tombstone = record
        .payload()
        .is_none()
        .then(|| (TOMBSTONE.into(), "true".into()));
    let time = record.timestamp().to_millis().unwrap_or_default();
    Message {
        id: format!(
            "{}-{}-{}-{time}",
            record.topic(),
            record.partition(),
            record.offset()
        ),
        body: copy(record.payload()),
        headers: own.chain(key).chain(tombstone).collect(),
    }
}

/// Returns the original's headers, less those that an earlier dead letter of it gained.
pub(super) fn kept_headers(original: &OwnedMessage) -> OwnedHeaders {
    let is_stale = |header: &Header<'_, _>| crate::headers::is_replaced(header.key);
    if !headers(original).any(|header| is_stale(&header)) {
        return original.headers().cloned().unwrap_or_default();
    }
    headers(original)
        .filter(|header| !is_stale(header))
        .fold(OwnedHeaders::new(), OwnedHeaders::insert)
}
