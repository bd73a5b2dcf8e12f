//! What HTTP and gRPC responses mean, and how to refuse in their terms.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::{Error, ErrorType, HasErrorType, Outcome, Rejection};

/// A response by its status and headers, and any error as `HTTP:CONNECTIVITY`. Pass it as a judge.
pub fn judge<B, E>(result: &Result<Response<B>, E>) -> Outcome {
    match result {
        Ok(response) => judge_head(response.status(), response.headers()),
        Err(_) => ErrorType::HTTP_CONNECTIVITY.into(),
    }
}

/// A response by its status or its `grpc-status`, with the wait that its `Retry-After` asks for.
#[inline]
pub fn judge_head(status: StatusCode, headers: &HeaderMap) -> Outcome {
    match Outcome::of_status(status.as_u16()) {
        Outcome::Success => judge_grpc(headers),
        error => error.retry_after(retry_after(headers).unwrap_or_default()),
    }
}

/// The `grpc-status` among these headers or trailers. With none, it is a success.
pub fn judge_grpc(headers: &HeaderMap) -> Outcome {
    static STATUS: HeaderName = HeaderName::from_static("grpc-status");
    match headers
        .get(&STATUS)
        .map(|code| code.to_str().ok().and_then(|text| text.parse().ok()))
    {
        None | Some(Some(0)) => Outcome::Success,
        Some(code) => ErrorType::grpc(code.unwrap_or(u32::MAX)).into(),
    }
}

/// The wait that a `Retry-After` asks for, in seconds or until a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
    }
    httpdate::parse_http_date(text)
        .ok()?
        .duration_since(SystemTime::now())
        .ok()
}

/// Whether sending it twice does no harm: its method is idempotent, or it has an `Idempotency-Key`.
pub fn is_safe_to_repeat(method: &Method, headers: &HeaderMap) -> bool {
    method.is_idempotent() || headers.contains_key("idempotency-key")
}

/// A copy of the request for another attempt, if it [is safe to repeat](is_safe_to_repeat).
pub fn clone_if_safe<B: Clone>(request: &Request<B>) -> Option<Request<B>> {
    is_safe_to_repeat(request.method(), request.headers()).then(|| request.clone())
}

/// 503 for an open breaker or a full bulkhead, 429 for a rate limit, 504 for a timeout.
pub fn status_of(rejection: &Rejection) -> StatusCode {
    match rejection {
        Error::BreakerOpen(_) | Error::BulkheadFull(_) => StatusCode::SERVICE_UNAVAILABLE,
        Error::RateLimited(_) => StatusCode::TOO_MANY_REQUESTS,
        Error::TimedOut(_) => StatusCode::GATEWAY_TIMEOUT,
        Error::RetriesExhausted(_) => StatusCode::BAD_GATEWAY,
        Error::NotConfigured(_) => StatusCode::INTERNAL_SERVER_ERROR,
        Error::Inner(never) => match *never {},
    }
}

/// A [`problem`] with the rejection's [status](status_of), reason and wait.
pub fn refusal<B: From<String>>(rejection: &Rejection) -> Response<B> {
    problem(
        status_of(rejection),
        &rejection.to_string(),
        rejection.retry_after(),
    )
}

/// An `application/problem+json` response (RFC 9457).
pub fn problem<B: From<String>>(
    status: StatusCode,
    detail: &str,
    retry_after: Option<Duration>,
) -> Response<B> {
    let code = status.as_u16();
    let title = status.canonical_reason().unwrap_or("Error");
    let detail = serde_json::json!(detail);
    let mut body = String::with_capacity(256);
    _ = writeln!(
        body,
        r#"{{"type":"about:blank","title":"{title}","status":{code},"detail":{detail}}}"#
    );
    let mut response = Response::new(B::from(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(
        CONTENT_TYPE,
        const { HeaderValue::from_static("application/problem+json") },
    );
    headers.insert(
        CACHE_CONTROL,
        const { HeaderValue::from_static("no-store") },
    );
    if let Some(wait) = retry_after {
        headers.insert(
            RETRY_AFTER,
            (wait.as_millis().div_ceil(1000).max(1) as u64).into(),
        );
    }
    response
}

/// A gRPC response with no message: `RESOURCE_EXHAUSTED` for a rate limit, `DEADLINE_EXCEEDED` for a
/// timeout, and otherwise `UNAVAILABLE`.
pub fn grpc_refusal<B: Default>(rejection: &Rejection) -> Response<B> {
    let code = match rejection {
        Error::RateLimited(_) => 8,
        Error::TimedOut(_) => 4,
        Error::BreakerOpen(_)
        | Error::BulkheadFull(_)
        | Error::RetriesExhausted(_)
        | Error::NotConfigured(_) => 14,
        Error::Inner(never) => match *never {},
    };
    grpc_error(code, &rejection.to_string())
}

/// A gRPC response that is only a `grpc-status` and its reason.
pub fn grpc_error<B: Default>(code: u16, reason: &str) -> Response<B> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let mut response = Response::new(B::default());
    let headers = response.headers_mut();
    headers.insert(
        CONTENT_TYPE,
        const { HeaderValue::from_static("application/grpc") },
    );
    headers.insert("grpc-status", HeaderValue::from(code));
    if let Ok(message) = utf8_percent_encode(reason, ESCAPED).to_string().try_into() {
        headers.insert("grpc-message", message);
    }
    response
}
