//! Getting an answer into the stores while its client gets it too.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::header::TRANSFER_ENCODING;
use http::{HeaderValue, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use smallvec::SmallVec;
use tokio::time::{Instant, timeout_at};

use super::sought::Key;
use super::{Entry, Flight, Sought, Store, Stored, rules};
use crate::answer::{Answer, NextFrame};
use crate::lane::Lane;
use crate::meter::{Count, Tallies};
use crate::problem::Problem;

/// More pieces than this are not read ahead, however small they are.
const MAX_PIECES: usize = 256;
const READ_AHEAD_LIMIT: Duration = Duration::from_secs(1);

impl Lane {
    /// `version` is that of the URL from before the request was sent.
    pub(crate) async fn keep(
        &self,
        response: Response<Answer>,
        sought: &Sought,
        flight: Option<Flight>,
        version: u64,
    ) -> Result<Response<Answer>, Problem> {
        let (head, inner) = response.into_parts();
        let verdict = rules::judge(sought, head.status, &head.headers);
        let now = self.clock.now();
        let length = inner.size_hint().lower();
        let stale = self.route.fallback.stale.as_ref().map(|(store, _)| store);
        let mut stores = SmallVec::new();
        for (store, is_cache, may_keep) in [
            (self.route.cache.as_ref(), true, verdict.fresh_for.map(drop)),
            (stale, false, verdict.as_stale),
        ] {
            // Such an answer is to this request alone, and says nothing against the one that is kept.
            let is_own = head.status == StatusCode::NOT_MODIFIED
                || sought.has_directives() && may_keep == Err(Count::NoStore);
            let Some(store) = store else { continue };
            let fits = if length <= store.0.max_entry_bytes as u64 {
                Ok(())
            } else {
                Err(Count::TooLarge)
            };
            match may_keep.and(fits) {
                Ok(()) => stores.push(store.clone()),
                Err(reason) => {
                    self.tallies.add(reason);
                    match (is_own, is_cache) {
                        (true, _) => {}
                        (false, true) => {
                            store.0.entries.insert(sought.key, Entry::Uncacheable(now))
                        }
                        // The old answer may be one that this client is no longer meant to have.
                        (false, false) => drop(store.0.entries.remove(&sought.key)),
                    }
                }
            }
        }

        let mut answer = inner;
        if !stores.is_empty() {
            // Copies, since a header that is a slice of a connection's buffer would keep all of it.
            let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
            let headers = head
                .headers
                .iter()
                .filter(|(name, _)| **name != TRANSFER_ENCODING);
            let head_only = Stored {
                status: head.status,
                headers: headers
                    .filter_map(|(name, value)| Some((name.clone(), copy(value)?)))
                    .collect(),
                body: bytes::Bytes::new(),
                at: now,
                age: verdict.age,
                fresh_for: verdict.fresh_for.unwrap_or_default(),
                version,
            };
            let copy = Copy {
                stored: head_only,
                body: Vec::with_capacity(length as usize),
                key: sought.key,
                stores,
                tallies: self.tallies.clone(),
            };
            let mut copying = Copying {
                inner: answer,
                copy: Some(copy),
            };
            copying.store_if(copying.inner.is_end_stream());
            answer = Answer::Copying(Box::new(copying));
        }
        if let Some(flight) = flight {
            let read = if verdict.fresh_for.is_ok() {
                ReadAhead::of(answer).await
            } else {
                Ok(answer)
            };
            flight.land(matches!(read, Err(Problem::UpstreamStalled)));
            answer = read?;
        }
        Ok(Response::from_parts(head, answer))
    }
}

/// An answer that is stored if it arrives whole.
#[derive(Debug)]
pub(crate) struct Copying {
    pub(crate) inner: Answer,
    copy: Option<Copy>,
}

#[derive(Debug)]
struct Copy {
    stored: Stored,
    body: Vec<u8>,
    key: Key,
    stores: SmallVec<[Store; 2]>,
    tallies: Tallies,
}

impl Copying {
    pub(crate) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let frame = ready!(Pin::new(&mut self.inner).poll_frame(cx));
        match (
            frame.as_ref().map(|it| it.as_ref().ok()?.data_ref()),
            &mut self.copy,
        ) {
            (
                Some(Some(data)),
                Some(Copy {
                    body,
                    key,
                    stores,
                    tallies,
                    ..
                }),
            ) => {
                stores.retain(|store| {
                    let fits = body.len() + data.len() <= store.0.max_entry_bytes;
                    if !fits {
                        tallies.add(Count::TooLarge);
                        store.0.entries.remove(key);
                    }
                    fits
                });
                if !stores.is_empty() {
                    body.extend_from_slice(data);
                }
            }
            // It broke off, or has trailers, which a stored answer would lack.
            (Some(None), _) => self.copy = None,
            _ => {}
        }
        self.copy.take_if(|it| it.stores.is_empty());
        self.store_if(frame.is_none() || self.inner.is_end_stream());
        Poll::Ready(frame)
    }

    fn store_if(&mut self, is_whole: bool) {
        let Some(Copy {
            stored,
            body,
            key,
            stores,
            ..
        }) = self.copy.take_if(|_| is_whole)
        else {
            return;
        };
        let stored = Arc::new(Stored {
            body: body.into_boxed_slice().into(),
            ..stored
        });
        for store in stores {
            store.0.entries.insert(key, Entry::Answer(stored.clone()));
        }
    }
}

/// An answer that others wait for, read before it is sent so that a slow client cannot hold them up.
#[derive(Debug)]
pub(crate) struct ReadAhead {
    frames: VecDeque<NextFrame>,
    rest: Answer,
}

impl ReadAhead {
    async fn of(mut rest: Answer) -> Result<Answer, Problem> {
        let mut frames = VecDeque::new();
        let deadline = Instant::now() + READ_AHEAD_LIMIT;
        while frames.len() < MAX_PIECES && matches!(&rest, Answer::Copying(it) if it.copy.is_some())
        {
            let Ok(frame) = timeout_at(deadline, rest.frame()).await else {
                break;
            };
            frames.push_back(frame.transpose()?.map(Ok));
        }
        Ok(if frames.is_empty() {
            rest
        } else {
            Answer::ReadAhead(Box::new(Self { frames, rest }))
        })
    }

    pub(crate) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        self.frames
            .pop_front()
            .map_or_else(|| Pin::new(&mut self.rest).poll_frame(cx), Poll::Ready)
    }

    pub(crate) fn is_end_stream(&self) -> bool {
        self.frames.is_empty() && self.rest.is_end_stream()
    }
}
