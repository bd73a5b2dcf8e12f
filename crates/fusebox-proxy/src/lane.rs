//! A route as one worker serves it.

use std::sync::Arc;

use fusebox::http::is_safe_to_repeat;
use fusebox::{Clock, Error};
use fusebox_upstream::{Client, Origin};
use http::{Method, Request, Response};
use hyper::body::Incoming;

use crate::answer::Answer;
use crate::call::{Call, Kind};
use crate::exchange::{Failed, Failure, exchange};
use crate::meter::{Count, Tallies};
use crate::problem::Problem;
use crate::server::Peer;
use crate::store::{Found, Lookup, Sought};
use crate::targets::{Target, Targets};
use crate::upload::{ClientBody, Upload};
use crate::{Route, Store, Upstream, headers};

#[derive(Debug)]
pub(crate) struct Lane {
    pub(crate) route: Route,
    pub(crate) tallies: Tallies,
    pub(crate) targets: Targets,
    pub(crate) fallback_targets: Option<Targets>,
    pub(crate) clock: Clock,
}

/// A write that may take effect, even if its client leaves. Dropping it ends what was cached.
struct Write<'a>(Option<&'a Store>, &'a Sought);

impl Drop for Write<'_> {
    fn drop(&mut self) {
        self.0.inspect(|cache| cache.invalidate(self.1));
    }
}

impl Lane {
    /// None for a route that has no upstream.
    pub(crate) fn new(
        route: &Route,
        worker: usize,
        mut client_of: impl FnMut(&Origin) -> Client<Upload>,
    ) -> Option<Arc<Self>> {
        let mut targets = |upstreams: &[Upstream]| {
            let all = upstreams
                .iter()
                .filter_map(|it| Target::new(it, client_of(&it.origin)));
            Targets::new(all.collect(), route.ramp_up)
        };
        Some(Arc::new(Self {
            targets: targets(&route.upstreams)?,
            fallback_targets: targets(route.fallback.upstream.as_slice()),
            clock: route.upstreams.first()?.pipeline.clock().clone(),
            tallies: route.meter.of_worker(worker),
            route: route.clone(),
        }))
    }

    /// Takes the request apart, and gives what the stores would know it by.
    pub(crate) fn call(
        &self,
        request: Request<Incoming>,
        prefix: usize,
        kind: Kind,
        peer: &Peer,
    ) -> (Box<Call>, Option<Box<Sought>>) {
        let (mut head, body) = request.into_parts();
        let route = &self.route;
        let is_safe = route.is_idempotent || is_safe_to_repeat(&head.method, &head.headers);
        // An HTTP/2 server that is closing declines requests, which may then be sent again.
        let may_keep = is_safe || self.targets.all[0].upstream.origin.may_multiplex();
        let body = ClientBody::new(
            body,
            may_keep,
            (kind != Kind::Grpc).then_some(peer.pause_limit),
        );
        headers::of_one_hop_less(&mut head);
        let has_store = route.cache.is_some() || route.fallback.stale.is_some();
        let sought = (has_store && kind == Kind::Plain)
            .then(|| Box::new(Sought::new(&head, body.is_empty())));
        headers::tell_of_client(&mut head.headers, route.forwards_client.then_some(peer));
        (
            Box::new(Call::new(head, prefix, body, peer.address, kind, is_safe)),
            sought,
        )
    }

    pub(crate) async fn serve(
        &self,
        call: Box<Call>,
        sought: Option<Box<Sought>>,
    ) -> Response<Answer> {
        let exchanged = match &sought {
            None => exchange(&self.targets, call).await,
            // Boxed, as the fallbacks are, so that a plain request's future stays small.
            Some(sought) => Box::pin(self.through_stores(call, sought)).await,
        };
        let Failed { failure, call } = match exchanged {
            Ok(response) => return response,
            Err(failed) => *failed,
        };
        self.tallies.add(match &failure {
            Failure::Answered(..) => Count::BadAnswer,
            Failure::Unanswered(problem) => problem.count(),
        });
        let is_clients_fault = matches!(&failure, Failure::Unanswered(it) if it.is_clients_fault());
        if is_clients_fault
            || call.kind == Kind::WebSocket
            || !self.route.fallback.methods.contains(&call.method)
        {
            return failure.into_response(&call);
        }
        self.fall_back(failure, call, sought.as_deref()).await
    }

    async fn through_stores(
        &self,
        call: Box<Call>,
        sought: &Sought,
    ) -> Result<Response<Answer>, Box<Failed>> {
        let mut flight = None;
        if let Some(cache) = self.route.cache.as_ref().filter(|_| sought.is_lookup) {
            match cache.look_up(sought, &self.clock).await {
                Lookup::Hit(found) => {
                    self.tallies.add(Count::CacheHit);
                    return Ok(found.response(sought));
                }
                Lookup::TimedOut => {
                    return Err(Box::new(Failed {
                        failure: Failure::Unanswered(Problem::LoadTimedOut),
                        call,
                    }));
                }
                Lookup::Miss(own) => flight = own,
            }
            self.tallies.add(Count::CacheMiss);
        }
        let cache = self.route.cache.as_ref();
        let is_get = call.method == Method::GET;
        let version = cache.map_or(0, |it| it.version_of(sought));
        let mut write = Write(cache.filter(|_| !call.method.is_safe()), sought);
        let spare = flight.is_some().then(|| call.clone());
        let exchanged = exchange(&self.targets, call).await;
        write.0.take_if(|_| match &exchanged {
            Ok(response) => response.status().as_u16() >= 400,
            Err(failed) => !failed.call.was_seen || matches!(failed.failure, Failure::Answered(..)),
        });
        drop(write);
        match exchanged {
            Ok(response) if sought.is_lookup && is_get => {
                match (self.keep(response, sought, flight, version).await, spare) {
                    (Err(problem), Some(call)) => Err(Box::new(Failed {
                        failure: Failure::Unanswered(problem),
                        call,
                    })),
                    (kept, _) => Ok(kept.unwrap_or_else(|problem| problem.response(Kind::Plain))),
                }
            }
            Ok(response) => Ok(response),
            Err(failed) => {
                if let Some(flight) = flight {
                    flight.land(matches!(
                        failed.failure,
                        Failure::Unanswered(Problem::Rejected(Error::TimedOut(_)))
                    ));
                }
                Err(failed)
            }
        }
    }

    pub(crate) fn stale(&self, sought: Option<&Sought>) -> Option<Found> {
        let (store, limit) = self.route.fallback.stale.as_ref()?;
        store.younger_than(*limit, sought.filter(|it| it.is_lookup)?, &self.clock)
    }
}
