//! Answers that are kept: fresh ones as a cache, and the last good ones as a fallback.

mod flights;
mod keeping;
mod rules;
mod sought;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use fusebox::Clock;
use fusebox::clock::Time;
use http::header::{AGE, CONTENT_LENGTH, ETAG};
use http::{HeaderMap, Response, StatusCode};
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

pub(crate) use flights::Flight;
pub(crate) use keeping::{Copying, ReadAhead};
pub(crate) use sought::Sought;

use self::flights::{Flights, Landing};
use self::sought::Key;
use crate::answer::Answer;

const MAX_ENTRY_BYTES: u64 = 1 << 20;
/// What an entry takes besides its body and the text of its headers, and what each header does.
const ENTRY_OVERHEAD: usize = 400;
const HEADER_OVERHEAD: usize = 160;
/// For this long after an answer that could not be cached, equal requests do not wait for each other.
const UNCACHEABLE_FOR: Duration = Duration::from_secs(30);
const VERSIONS: usize = 4096;

/// Answers, in bounded memory. Clones share them, so a route that replaces another can keep them.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    entries: Cache<Key, Entry, Weight>,
    max_entry_bytes: usize,
    flights: Flights,
    /// By the hash of a URL, how many writes it has had. URLs that collide only miss more often.
    versions: Box<[AtomicU64]>,
}

#[derive(Clone)]
enum Entry {
    Answer(Arc<Stored>),
    Uncacheable(Time),
}

#[derive(Debug)]
struct Stored {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    at: Time,
    /// How old it was, and how much longer it would be fresh, when it came.
    age: Duration,
    fresh_for: Duration,
    version: u64,
}

#[derive(Clone)]
struct Weight;

impl Weighter<Key, Entry> for Weight {
    fn weight(&self, _: &Key, entry: &Entry) -> u64 {
        let Entry::Answer(stored) = entry else {
            return ENTRY_OVERHEAD as u64;
        };
        let headers = stored
            .headers
            .iter()
            .map(|(name, value)| HEADER_OVERHEAD + name.as_str().len() + value.len());
        (ENTRY_OVERHEAD + stored.body.len() + headers.sum::<usize>()) as u64
    }
}

pub(crate) enum Lookup {
    Hit(Found),
    /// With a flight, equal requests are waiting for this one's answer.
    Miss(Option<Flight>),
    /// The load that it waited for ran out of time.
    TimedOut,
}

/// A stored answer, and how long it has been stored.
pub(crate) struct Found(Arc<Stored>, Duration);

impl Store {
    /// One that holds up to `max_bytes`. No answer takes more than 1 MiB, or a quarter of that limit.
    pub fn new(max_bytes: u64) -> Self {
        // Each shard has an equal part of the limit, and must have room for the largest answers.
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
            flights: Flights::default(),
            versions: (0..VERSIONS).map(|_| AtomicU64::new(0)).collect(),
        }))
    }

    /// How much it holds.
    pub fn bytes(&self) -> u64 {
        self.0.entries.weight()
    }

    /// Waits for an equal request's load, if there is one.
    pub(crate) async fn look_up(&self, sought: &Sought, clock: &Clock) -> Lookup {
        let mut may_wait = sought.may_share_a_load();
        loop {
            let turn = match self.fresh(sought, clock) {
                Ok(found) => return Lookup::Hit(found),
                Err(is_cacheable) if may_wait && is_cacheable => self.0.flights.join(sought.key),
                Err(_) => return Lookup::Miss(None),
            };
            match turn {
                // Another load may have landed since the look above.
                Ok(flight) => {
                    return self
                        .fresh(sought, clock)
                        .map_or(Lookup::Miss(Some(flight)), Lookup::Hit);
                }
                Err(other) => match other.landing().await {
                    Landing::Abandoned => {}
                    Landing::Done => may_wait = false,
                    Landing::TimedOut => return Lookup::TimedOut,
                },
            }
        }
    }

    /// The error says whether the answer might be cacheable.
    fn fresh(&self, sought: &Sought, clock: &Clock) -> Result<Found, bool> {
        match self.0.entries.get(&sought.key).ok_or(true)? {
            Entry::Uncacheable(since) => Err(clock.now() - since > UNCACHEABLE_FOR),
            Entry::Answer(stored) => {
                let elapsed = clock.now() - stored.at;
                let is_good = stored.version == self.version_of(sought)
                    && rules::satisfies(&stored, elapsed, sought);
                is_good.then_some(Found(stored, elapsed)).ok_or(true)
            }
        }
    }

    pub(crate) fn younger_than(
        &self,
        limit: Duration,
        sought: &Sought,
        clock: &Clock,
    ) -> Option<Found> {
        let Entry::Answer(stored) = self.0.entries.get(&sought.key)? else {
            return None;
        };
        let elapsed = clock.now() - stored.at;
        (elapsed <= limit).then_some(Found(stored, elapsed))
    }

    pub(crate) fn version_of(&self, sought: &Sought) -> u64 {
        self.0.versions[sought.url_hash as usize % VERSIONS].load(SeqCst)
    }

    /// After a write, no user's copy of the URL is fresh (RFC 9111, section 4.4).
    pub(crate) fn invalidate(&self, sought: &Sought) {
        self.0.versions[sought.url_hash as usize % VERSIONS].fetch_add(1, SeqCst);
    }
}

impl Found {
    /// Without its body, if the client has that already.
    pub(crate) fn response(self, sought: &Sought) -> Response<Answer> {
        let is_known = self.0.status == StatusCode::OK
            && self
                .0
                .headers
                .get(ETAG)
                .is_some_and(|tag| sought.has_copy(tag));
        let mut response = self.whole();
        if is_known {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            *response.body_mut() = Answer::default();
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        response
    }

    pub(crate) fn whole(self) -> Response<Answer> {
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
