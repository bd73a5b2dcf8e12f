//! From a request to its route, and from the route's response back to the client.

use std::convert::Infallible;
use std::sync::Arc;

use fusebox_upstream::Client;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::{Authority, PathAndQuery};
use http::{Method, Request, Response, StatusCode};
use http_body::Body;
use hyper::body::Incoming;

use super::peer::Peer;
use super::request_guard::{GuardedBody, RequestGuard};
use super::tunnel;
use crate::body::{ProxyBody, RequestBody};
use crate::error::ProxyError;
use crate::forward::RequestKind;
use crate::route::{RouteService, Router, has_parent_segment};

/// The limit on a request's target and headers together.
pub(super) const MAX_HEADER_BYTES: usize = 64 * 1024;

type Service = Arc<RouteService<Client<RequestBody>>>;
pub(super) type Routes = Router<Service>;

/// Does what is quick at once, so that the future need not hold the request or the routes.
pub(super) fn dispatch(
    routes: &Routes,
    mut request: Request<Incoming>,
    peer: &Arc<Peer>,
) -> impl Future<Output = Result<Response<GuardedBody>, Infallible>> + use<> {
    let kind = RequestKind::of(&request);
    let is_head = request.method() == Method::HEAD;
    let service = find_route(routes, &request);
    let route = service.as_ref().ok().map(|service| service.context.clone());
    let guard = RequestGuard::new(peer, route, &request);
    let upgrade = (kind == RequestKind::WebSocket).then(|| hyper::upgrade::on(&mut request));
    let prepared = service.map(|service| {
        (
            service.clone(),
            service.prepare(request, kind, &peer.client),
        )
    });
    async move {
        let mut response = match prepared {
            Ok((service, request)) => service.serve(request).await,
            Err(error) => error.response(kind == RequestKind::Grpc),
        };
        if let Some(client) =
            upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            tokio::spawn(tunnel::join(
                client,
                hyper::upgrade::on(&mut response),
                guard.peer.clone(),
            ));
        }
        if is_head {
            strip_head_body(&mut response);
        }
        Ok(guard.attach(response))
    }
}

fn find_route<'r>(
    routes: &'r Routes,
    request: &Request<Incoming>,
) -> Result<&'r Service, ProxyError> {
    if header_bytes(request) > MAX_HEADER_BYTES {
        return Err(ProxyError::HeadersTooLarge);
    }
    let mut hosts = request.headers().get_all(HOST).iter();
    let host_header = hosts.next();
    if hosts.next().is_some() {
        return Err(ProxyError::SeveralHosts);
    }
    let path = request.uri().path();
    if has_parent_segment(path) {
        return Err(ProxyError::BadPath);
    }
    let host = || {
        request
            .uri()
            .authority()
            .map(Authority::as_str)
            .or_else(|| host_header?.to_str().ok())
    };
    routes.find(host, path).ok_or(ProxyError::NoRoute)
}

/// Over HTTP/1, hyper-util limits headers only by its buffer, which uploads need to be larger.
fn header_bytes(request: &Request<Incoming>) -> usize {
    let target = request
        .uri()
        .path_and_query()
        .map_or("", PathAndQuery::as_str);
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len());
    target.len() + headers.sum::<usize>()
}

/// Leaves only the length of a response to HEAD. Over HTTP/2, hyper would send the body too.
fn strip_head_body(response: &mut Response<ProxyBody>) {
    if let Some(length) = response
        .body()
        .size_hint()
        .exact()
        .filter(|length| *length > 0)
    {
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
        *response.body_mut() = ProxyBody::default();
    }
}
