//! From a request to its route, and from the route's answer back to the client.

use std::convert::Infallible;
use std::sync::Arc;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, UPGRADE};
use http::{Method, Request, Response, StatusCode, Version};
use http_body::Body;
use hyper::body::Incoming;

use crate::answer::Answer;
use crate::call::Kind;
use crate::lane::Lane;
use crate::passage::{Outbound, Passage};
use crate::problem::Problem;
use crate::router::{self, Router};
use crate::server::Peer;
use crate::tunnel;

/// What is quick is done at once, so that the future need not hold the request as well.
pub(crate) fn dispatch(
    router: &Router<Arc<Lane>>,
    mut request: Request<Incoming>,
    peer: &Arc<Peer>,
) -> impl Future<Output = Result<Response<Outbound>, Infallible>> + use<> {
    let kind = kind_of(&request);
    let is_head = request.method() == Method::HEAD;
    let found = find(router, &request);
    let passage = Passage::begin(
        peer,
        found.as_ref().ok().map(|(lane, _)| Arc::clone(lane)),
        &request,
    );
    let upgrade = (kind == Kind::WebSocket).then(|| hyper::upgrade::on(&mut request));
    let call = found.map(|(lane, prefix)| lane.call(request, prefix, kind, peer));
    async move {
        let mut response = match (call, passage.lane()) {
            (Ok((call, sought)), Some(lane)) => lane.serve(call, sought).await,
            (call, _) => call.err().unwrap_or(Problem::NoRoute).response(kind),
        };
        if let Some(client) =
            upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            tokio::spawn(tunnel::join(
                client,
                hyper::upgrade::on(&mut response),
                passage.peer().clone(),
            ));
        }
        if is_head {
            behead(&mut response);
        }
        Ok(passage.carry(response))
    }
}

fn kind_of(request: &Request<Incoming>) -> Kind {
    let header = |name| {
        request
            .headers()
            .get(name)
            .map_or(&[][..], |it: &http::HeaderValue| it.as_bytes())
    };
    match *request.method() {
        Method::POST
            if matches!(
                header(CONTENT_TYPE).strip_prefix(b"application/grpc"),
                Some([] | [b'+' | b';', ..])
            ) =>
        {
            Kind::Grpc
        }
        // No other protocol is switched to, since what it carried would pass every route by.
        Method::GET
            if request.version() == Version::HTTP_11
                && header(UPGRADE).eq_ignore_ascii_case(b"websocket") =>
        {
            Kind::WebSocket
        }
        _ => Kind::Plain,
    }
}

/// With the length of the route's prefix.
fn find<'r>(
    router: &'r Router<Arc<Lane>>,
    request: &Request<Incoming>,
) -> Result<(&'r Arc<Lane>, usize), Problem> {
    let mut hosts = request.headers().get_all(HOST).iter();
    let host = hosts.next();
    let path = request.uri().path();
    if hosts.next().is_some() {
        return Err(Problem::SeveralHosts);
    }
    if router::climbs(path) {
        return Err(Problem::BadPath);
    }
    let host = || {
        request
            .uri()
            .authority()
            .map(|it| it.as_str())
            .or_else(|| host?.to_str().ok())
    };
    router.find(host, path).ok_or(Problem::NoRoute)
}

/// Over HTTP/2, hyper would send the body that a GET would get.
fn behead(response: &mut Response<Answer>) {
    if let (Answer::Whole(Some(_)), Some(length)) =
        (response.body(), response.body().size_hint().exact())
    {
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
        *response.body_mut() = Answer::default();
    }
}
