//! What is particular to gRPC: deadlines, and telling a hang from a quiet stream.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use fusebox::clock::Time;
use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use parking_lot::RwLock;

const TIMEOUT: &str = "grpc-timeout";
/// Further methods are treated as ones that have not been seen.
const MAX_METHODS: usize = 4096;
/// No call through a proxy can be expected to meet a shorter deadline.
const MIN_TIMEOUT: Duration = Duration::from_millis(1);
const MAX_DEADLINE_TOLERANCE: Duration = Duration::from_secs(1);

pub(super) fn is_grpc_type(content_type: &[u8]) -> bool {
    matches!(
        content_type.strip_prefix(b"application/grpc"),
        Some([] | [b'+' | b';', ..])
    )
}

pub(super) fn has_bad_timeout(headers: &HeaderMap) -> bool {
    headers
        .get(TIMEOUT)
        .is_some_and(|value| parse_timeout(value).is_none())
}

/// What a route has seen of its gRPC methods. Nothing on the wire says whether a method is a stream.
#[derive(Debug, Default)]
pub(crate) struct GrpcMethods {
    hasher: RandomState,
    /// By the hash of its path, the quickest successful call of each method that has had a prompt one.
    quickest: RwLock<HashMap<u64, Duration>>,
    responses: AtomicU64,
}

impl GrpcMethods {
    /// Notes a call that ended well within the time limit.
    pub(super) fn note_prompt(&self, call: &GrpcCall, took: Duration) {
        if call.quickest.is_some_and(|quickest| quickest <= took) {
            return;
        }
        let mut quickest = self.quickest.write();
        if quickest.len() < MAX_METHODS || call.quickest.is_some() {
            quickest.insert(call.method, took);
        }
    }

    pub(super) fn note_response(&self) {
        self.responses.fetch_add(1, Relaxed);
    }

    /// Whether any call has had a message or a success since `call` arrived.
    pub(super) fn has_responded_since(&self, call: &GrpcCall) -> bool {
        self.responses.load(Relaxed) != call.responses_before
    }
}

/// What is known of a gRPC call when it arrives.
#[derive(Clone, Copy, Debug)]
pub(super) struct GrpcCall {
    method: u64,
    /// The quickest successful call of its method.
    quickest: Option<Duration>,
    responses_before: u64,
    arrived: Time,
    timeout: Option<Duration>,
}

impl GrpcCall {
    pub(super) fn new(request: &Parts, methods: &GrpcMethods, now: Time) -> Self {
        let method = methods.hasher.hash_one(request.uri.path());
        Self {
            method,
            quickest: methods.quickest.read().get(&method).copied(),
            responses_before: methods.responses.load(Relaxed),
            arrived: now,
            timeout: request.headers.get(TIMEOUT).and_then(parse_timeout),
        }
    }

    /// Whether its method has been seen to complete promptly, so that silence is a hang.
    pub(super) fn is_prompt(&self) -> bool {
        self.quickest.is_some()
    }

    pub(super) fn deadline(&self) -> Time {
        self.timeout
            .map_or(Time::NEVER, |timeout| self.arrived + timeout)
    }

    /// The client's timer started before the call arrived, so it may cancel a little early.
    pub(super) fn is_past_deadline(&self, now: Time) -> bool {
        self.timeout.is_some_and(|timeout| {
            now + (timeout / 4).min(MAX_DEADLINE_TOLERANCE) >= self.deadline()
        })
    }

    /// Whether its deadline is one that a healthy upstream has never met.
    pub(super) fn has_impossible_deadline(&self) -> bool {
        let shortest = self.quickest.unwrap_or_default().max(MIN_TIMEOUT);
        self.timeout.is_some_and(|timeout| timeout < shortest)
    }
}

/// Parses a `grpc-timeout`, which is a number and a letter for its unit.
fn parse_timeout(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?;
    let (number, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    let number: u64 = number.parse().ok()?;
    Some(Duration::from_nanos(
        number.saturating_mul(unit.as_nanos() as u64),
    ))
}
