//! Responses in bounded memory.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use fusebox::Clock;
use fusebox::clock::Time;
use http::header::{AGE, CONTENT_LENGTH, ETAG, TRANSFER_ENCODING};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

use super::loads::{Load, LoadResult, Loads};
use super::request::{CacheRequest, Key};
use super::rules;
use crate::body::ProxyBody;

const MAX_ENTRY_BYTES: u64 = 1 << 20;
/// What an entry takes besides its body and the text of its headers, and what each header does.
const ENTRY_OVERHEAD: usize = 400;
const HEADER_OVERHEAD: usize = 160;
/// For this long after a response that could not be cached, equal requests do not wait for each other.
const UNCACHEABLE_FOR: Duration = Duration::from_secs(30);
const VERSIONS: usize = 4096;

/// Responses, in bounded memory. Clones share them, so a route that replaces another can keep them.
#[derive(Clone)]
pub(crate) struct Store(Arc<Shared>);

struct Shared {
    entries: Cache<Key, Entry, Weight>,
    max_entry_bytes: usize,
    loads: Loads,
    /// By the hash of a URL, how many writes it has had. URLs that collide only miss more often.
    versions: Box<[AtomicU64]>,
}

#[derive(Clone)]
enum Entry {
    Response(Arc<StoredResponse>),
    Uncacheable(Time),
}

#[derive(Debug)]
pub(super) struct StoredResponse {
    status: StatusCode,
    headers: HeaderMap,
    pub(super) body: Bytes,
    at: Time,
    /// How old it was, and how much longer it would be fresh, when it came.
    age: Duration,
    fresh_for: Duration,
    version: u64,
}

impl StoredResponse {
    pub(super) fn without_body(
        parts: &Parts,
        at: Time,
        age: Duration,
        fresh_for: Duration,
        version: u64,
    ) -> Self {
        // Values are copied, since a slice of a connection's buffer would keep all of that buffer.
        let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
        let headers = parts
            .headers
            .iter()
            .filter(|(name, _)| **name != TRANSFER_ENCODING);
        Self {
            status: parts.status,
            headers: headers
                .filter_map(|(name, value)| Some((name.clone(), copy(value)?)))
                .collect(),
            body: Bytes::new(),
            at,
            age,
            fresh_for,
            version,
        }
    }

    fn is_fresh_for(&self, request: &CacheRequest, elapsed: Duration) -> bool {
        if request.has_directives() {
            rules::satisfies(self.status, &self.headers, elapsed, request)
        } else {
            elapsed < self.fresh_for
        }
    }
}

#[derive(Clone)]
struct Weight;

impl Weighter<Key, Entry> for Weight {
    fn weight(&self, _: &Key, entry: &Entry) -> u64 {
        let Entry::Response(stored) = entry else {
            return ENTRY_OVERHEAD as u64;
        };
        let headers = stored
            .headers
            .iter()
            .map(|(name, value)| HEADER_OVERHEAD + name.as_str().len() + value.len());
        (ENTRY_OVERHEAD + stored.body.len() + headers.sum::<usize>()) as u64
    }
}

pub(super) enum Lookup {
    Hit(Hit),
    /// With a load, equal requests are waiting for this one's response.
    Miss(Option<Load>),
    /// The load that it waited for ran out of time.
    TimedOut,
}

/// A stored response, and how long it has been stored.
pub(crate) struct Hit(Arc<StoredResponse>, Duration);

impl Store {
    /// Holds up to `max_bytes`. No response takes more than 1 MiB, or a quarter of that limit.
    pub(crate) fn new(max_bytes: u64) -> Self {
        // Each shard has an equal part of the limit, and must have room for the largest responses.
        let shards = 1 << (max_bytes / (8 * MAX_ENTRY_BYTES)).clamp(1, 16).ilog2();
        let mut options = OptionsBuilder::new();
        options
            .shards(shards)
            .weight_capacity(max_bytes)
            .estimated_items_capacity((max_bytes / 4096) as usize);
        let entries = options.build().map_or_else(
            |_| Cache::with_weighter(0, 0, Weight),
            |options| {
                Cache::with_options(
                    options,
                    Weight,
                    quick_cache::DefaultHashBuilder::default(),
                    DefaultLifecycle::default(),
                )
            },
        );
        Self(Arc::new(Shared {
            entries,
            max_entry_bytes: MAX_ENTRY_BYTES.min(max_bytes / 4) as usize,
            loads: Loads::default(),
            versions: (0..VERSIONS).map(|_| AtomicU64::new(0)).collect(),
        }))
    }

    /// How many bytes it holds.
    pub(crate) fn bytes(&self) -> u64 {
        self.0.entries.weight()
    }

    /// Waits for an equal request's load, if there is one.
    pub(super) async fn look_up(&self, request: &CacheRequest, clock: &Clock) -> Lookup {
        let mut may_wait = request.may_share_a_load();
        let mut has_waited = false;
        loop {
            let started = match self.fresh(request, clock) {
                Ok(hit) => return Lookup::Hit(hit),
                Err(is_cacheable) if may_wait && is_cacheable => self.0.loads.start(request.key),
                Err(_) => return Lookup::Miss(None),
            };
            match started {
                // Another load may have finished since the look above.
                Ok(load) => {
                    return self
                        .fresh(request, clock)
                        .map_or(Lookup::Miss(Some(load)), Lookup::Hit);
                }
                Err(other) => match other.result().await {
                    // A chain of impatient clients must not keep a patient one waiting.
                    LoadResult::Abandoned => may_wait = !std::mem::replace(&mut has_waited, true),
                    LoadResult::Done => may_wait = false,
                    LoadResult::TimedOut => return Lookup::TimedOut,
                },
            }
        }
    }

    /// Returns a fresh response, or else whether the one to come might be cacheable.
    fn fresh(&self, request: &CacheRequest, clock: &Clock) -> Result<Hit, bool> {
        match self.0.entries.get(&request.key).ok_or(true)? {
            Entry::Uncacheable(since) => Err(clock.now() - since > UNCACHEABLE_FOR),
            Entry::Response(stored) => {
                let elapsed = clock.now() - stored.at;
                let is_good = stored.version == self.version_of(request)
                    && stored.is_fresh_for(request, elapsed);
                is_good.then_some(Hit(stored, elapsed)).ok_or(true)
            }
        }
    }

    /// Returns the response to an equal request, fresh or not, if it was stored within `max_age`.
    pub(crate) fn stale(
        &self,
        request: &CacheRequest,
        max_age: Duration,
        clock: &Clock,
    ) -> Option<Hit> {
        let Entry::Response(stored) = self.0.entries.get(&request.key)? else {
            return None;
        };
        let elapsed = clock.now() - stored.at;
        (request.is_lookup && elapsed <= max_age).then_some(Hit(stored, elapsed))
    }

    /// Whether a body of this length is small enough to store.
    pub(super) fn fits(&self, length: usize) -> bool {
        length <= self.0.max_entry_bytes
    }

    pub(super) fn insert(&self, key: Key, response: Arc<StoredResponse>) {
        self.0.entries.insert(key, Entry::Response(response));
    }

    pub(super) fn mark_uncacheable(&self, key: Key, now: Time) {
        self.0.entries.insert(key, Entry::Uncacheable(now));
    }

    pub(super) fn remove(&self, key: &Key) {
        self.0.entries.remove(key);
    }

    pub(super) fn version_of(&self, request: &CacheRequest) -> u64 {
        self.0.versions[request.url_hash as usize % VERSIONS].load(SeqCst)
    }

    /// After a write, no user's copy of the URL is fresh (RFC 9111, section 4.4).
    pub(super) fn invalidate(&self, url_hash: u64) {
        self.0.versions[url_hash as usize % VERSIONS].fetch_add(1, SeqCst);
    }
}

impl Hit {
    /// Returns the response, or a 304 if the client has it already.
    pub(super) fn response(self, request: &CacheRequest) -> Response<ProxyBody> {
        let is_known = self.0.status == StatusCode::OK
            && self
                .0
                .headers
                .get(ETAG)
                .is_some_and(|tag| request.has_copy(tag));
        let mut response = self.full_response();
        if is_known {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            *response.body_mut() = ProxyBody::default();
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        response
    }

    pub(crate) fn full_response(self) -> Response<ProxyBody> {
        let Self(stored, elapsed) = self;
        let mut response = Response::new(stored.body.clone().into());
        *response.status_mut() = stored.status;
        *response.headers_mut() = stored.headers.clone();
        response
            .headers_mut()
            .insert(AGE, (stored.age + elapsed).as_secs().into());
        response
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("bytes", &self.bytes())
            .finish()
    }
}
