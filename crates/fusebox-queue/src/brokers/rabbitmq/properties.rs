//! A message's properties: as headers, and on a copy or a dead letter.

use bytes::Bytes;
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable};

use crate::headers::{ORIGINAL, is_replaced};

const PERSISTENT: u8 = 2;

/// The header in which a copy keeps its original's [`Identity`].
const COPY_OF: &str = "fusebox-copy-of";

/// The headers in which a quorum queue counts returns. From RabbitMQ 4.3 they differ, and the first
/// is the larger.
const RETURN_COUNTS: [&str; 2] = ["x-acquired-count", "x-delivery-count"];

/// What stays the same when a message is replaced by a copy.
#[derive(Debug)]
pub(super) struct Identity {
    pub(super) id: String,
    pub(super) routing_key: Bytes,
    pub(super) deliveries: u32,
}

impl Identity {
    /// Returns a delivery's identity. `new_id` makes an id for a message that has none.
    pub(super) fn of(delivery: &Delivery, queue: &str, new_id: impl FnOnce() -> String) -> Self {
        let deliveries = returns(delivery)
            .unwrap_or(delivery.redelivered.into())
            .saturating_add(1);
        Self::of_original(delivery, queue, deliveries).unwrap_or_else(|| Self {
            id: message_id(&delivery.properties).unwrap_or_else(new_id),
            routing_key: Bytes::copy_from_slice(delivery.routing_key.as_str().as_bytes()),
            deliveries,
        })
    }

    fn of_original(copy: &Delivery, queue: &str, deliveries: u32) -> Option<Self> {
        let original = header(&copy.properties, COPY_OF)?.as_field_table()?.inner();
        let field = |name| text(original.get(name)?);
        // The broker may have moved the copy on from another queue.
        field("queue").filter(|name| name == queue)?;
        Some(Self {
            id: String::from_utf8(field("id")?.into()).ok()?,
            routing_key: field("routing-key")?,
            deliveries: number(original.get("deliveries")?)?.saturating_add(deliveries),
        })
    }
}

pub(super) fn message_id(properties: &BasicProperties) -> Option<String> {
    properties
        .message_id()
        .as_ref()
        .map(ToString::to_string)
        .filter(|id| !id.is_empty())
}

/// Returns how often a quorum queue has had this message back. Each time counts towards the queue's
/// delivery limit.
pub(super) fn returns(delivery: &Delivery) -> Option<u32> {
    let count = |name| number(header(&delivery.properties, name)?);
    delivery
        .redelivered
        .then(|| RETURN_COUNTS.into_iter().find_map(count))
        .flatten()
}

fn header<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a AMQPValue> {
    properties.headers().as_ref()?.inner().get(name)
}

fn number(value: &AMQPValue) -> Option<u32> {
    str::from_utf8(&text(value)?).ok()?.parse().ok()
}

/// Returns the headers whose values can be written as text. A dead letter keeps the others too.
pub(super) fn headers(properties: &BasicProperties) -> Vec<(String, Bytes)> {
    let standard = [
        ("Content-Type", properties.content_type()),
        ("Content-Encoding", properties.content_encoding()),
        ("Correlation-Id", properties.correlation_id()),
    ];
    let standard = standard
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value.as_ref()?.to_string().into())));
    let own = properties.headers().iter().flat_map(FieldTable::inner);
    let own = own.filter(|(name, _)| !RETURN_COUNTS.contains(&name.as_str()));
    standard
        .chain(own.filter_map(|(name, value)| Some((name.to_string(), text(value)?))))
        .collect()
}

fn text(value: &AMQPValue) -> Option<Bytes> {
    let shown: &dyn ToString = match value {
        AMQPValue::LongString(text) => return Some(Bytes::copy_from_slice(text.as_bytes())),
        AMQPValue::ByteArray(bytes) => return Some(Bytes::copy_from_slice(bytes.as_slice())),
        AMQPValue::ShortString(value) => value,
        AMQPValue::Boolean(value) => value,
        AMQPValue::ShortShortInt(value) => value,
        AMQPValue::ShortShortUInt(value) => value,
        AMQPValue::ShortInt(value) => value,
        AMQPValue::ShortUInt(value) => value,
        AMQPValue::LongInt(value) => value,
        AMQPValue::LongUInt(value) => value,
        AMQPValue::LongLongInt(value) => value,
        AMQPValue::Timestamp(value) => value,
        AMQPValue::Float(value) => value,
        AMQPValue::Double(value) => value,
        _ => return None,
    };
    Some(shown.to_string().into())
}

/// The properties of a copy that takes a delivery's place in its queue. The delivery itself is not
/// counted, since no handler has seen it.
pub(super) fn for_copy(delivery: &Delivery, queue: &str, identity: &Identity) -> BasicProperties {
    let mut original = FieldTable::default();
    let deliveries = i64::from(identity.deliveries - 1);
    original.insert("queue".into(), AMQPValue::LongString(queue.into()));
    original.insert(
        "id".into(),
        AMQPValue::LongString(identity.id.as_str().into()),
    );
    original.insert(
        "routing-key".into(),
        AMQPValue::LongString(identity.routing_key.to_vec().into()),
    );
    original.insert("deliveries".into(), AMQPValue::LongLongInt(deliveries));
    let mut headers = kept_headers(&delivery.properties, |_| true);
    headers.insert(COPY_OF.into(), AMQPValue::FieldTable(original));
    let copy = with_headers(&delivery.properties, headers);
    match delivery.properties.expiration() {
        Some(expiration) => copy.with_expiration(expiration.clone()),
        None => copy,
    }
}

/// The properties of a dead letter. It has no expiry, which would lose it.
pub(super) fn for_dead_letter(
    original: &BasicProperties,
    added: Vec<(&'static str, String)>,
) -> BasicProperties {
    let mut headers = kept_headers(original, |name| !is_replaced(name));
    for (name, value) in added {
        headers.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    with_headers(original, headers)
}

fn kept_headers(original: &BasicProperties, is_kept: impl Fn(&str) -> bool) -> FieldTable {
    let mut headers = FieldTable::default();
    for (name, value) in original.headers().iter().flat_map(FieldTable::inner) {
        let name = match name.as_str() {
            // The broker would send a copy to each queue that these name.
            "CC" | "BCC" => format!("{ORIGINAL}{name}").into(),
            other if other == COPY_OF || RETURN_COUNTS.contains(&other) || !is_kept(other) => {
                continue;
            }
            _ => name.clone(),
        };
        headers.insert(name, value.clone());
    }
    headers
}

/// Copies the properties, with new headers. The copy is persistent, and has no `user-id`, which the
/// broker checks against the publisher's.
fn with_headers(original: &BasicProperties, headers: FieldTable) -> BasicProperties {
    let mut copy = BasicProperties::default()
        .with_headers(headers)
        .with_delivery_mode(PERSISTENT);
    macro_rules! keep {
        ($($get:ident $set:ident),*) => {$(
            if let Some(value) = original.$get() {
                copy = copy.$set(value.to_owned());
            }
        )*};
    }
    keep!(content_type with_content_type, content_encoding with_content_encoding,
        priority with_priority, correlation_id with_correlation_id, reply_to with_reply_to,
        message_id with_message_id, timestamp with_timestamp, kind with_type, app_id with_app_id);
    copy
}
