//! Who may use the admin API.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, FORWARDED, HOST, ORIGIN,
    WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use crate::problem::Problem;

#[derive(Clone)]
pub(crate) struct Token(Arc<str>);

impl Token {
    pub(crate) fn new(token: &str) -> Option<Self> {
        Some(token.trim())
            .filter(|token| !token.is_empty())
            .map(|token| Self(token.into()))
    }

    fn is_in(&self, request: &Request) -> bool {
        let offered = || {
            let (scheme, credentials) = header(request, AUTHORIZATION.as_str())?.split_once(' ')?;
            if scheme.eq_ignore_ascii_case("bearer") {
                return Some(credentials.trim().into());
            }
            let login = String::from_utf8(BASE64_STANDARD.decode(credentials).ok()?).ok()?;
            Some(String::from(login.split_once(':')?.1))
        };
        offered().is_some_and(|offered| offered.as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(…)")
    }
}

pub(crate) async fn authorize(
    State(token): State<Option<Token>>,
    request: Request,
    next: Next,
) -> Response {
    let denial = match &token {
        _ if is_from_another_site(&request) => Some("a page of another site may not use this API"),
        None => denial_without_token(&request),
        Some(token) if token.is_in(&request) => None,
        Some(_) => {
            let detail = "this needs the admin token: send `Authorization: Bearer TOKEN`, or log \
                          in with any user name and the token as the password";
            let challenge = [(WWW_AUTHENTICATE, "Basic realm=\"Fusebox\"")];
            return (challenge, Problem(StatusCode::UNAUTHORIZED, detail.into())).into_response();
        }
    };
    match denial {
        Some(why) => Problem(StatusCode::FORBIDDEN, why.into()).into_response(),
        None => next.run(request).await,
    }
}

/// Whether a page of another site sent the request. Following a link is allowed, since that
/// site cannot read the response.
fn is_from_another_site(request: &Request) -> bool {
    let is_link =
        request.method().is_safe() && header(request, "sec-fetch-dest") == Some("document");
    match (
        header(request, "sec-fetch-site"),
        header(request, ORIGIN.as_str()),
    ) {
        (Some(site), _) => !matches!(site, "same-origin" | "none") && !is_link,
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, authority)| authority) != host(request)
        }
        (None, None) => false,
    }
}

fn denial_without_token(request: &Request) -> Option<&'static str> {
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
    let is_forwarded = [FORWARDED.as_str(), "x-forwarded-for"]
        .iter()
        .any(|name| request.headers().contains_key(*name));
    if is_forwarded || peer.is_some_and(|peer| !peer.ip().to_canonical().is_loopback()) {
        Some("only a client on loopback is served, unless the admin API is given a token")
    } else if !host(request).is_none_or(names_loopback) {
        // Any other name may be one that a page has rebound to this address.
        Some("use `localhost` or a loopback address in the URL, or give the admin API a token")
    } else if peer.is_none() && !request.method().is_safe() {
        Some(
            "the client's address is not known; serve the application with \
             `into_make_service_with_connect_info::<SocketAddr>()`, or give the admin API a token",
        )
    } else {
        None
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        let is_local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_local)
    })
}

fn host(request: &Request) -> Option<&str> {
    request
        .uri()
        .authority()
        .map(Authority::as_str)
        .or_else(|| header(request, HOST.as_str()))
}

/// Returns a request header. A value that is not ASCII reads as `?`, which no check accepts.
fn header<'r>(request: &'r Request, name: &str) -> Option<&'r str> {
    request
        .headers()
        .get(name)
        .map(|value| value.to_str().unwrap_or("?"))
}

/// Keeps responses out of caches, and the page out of other sites' frames.
pub(crate) async fn add_security_headers(mut response: Response) -> Response {
    const POLICY: &str = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'";
    for (name, value) in [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
