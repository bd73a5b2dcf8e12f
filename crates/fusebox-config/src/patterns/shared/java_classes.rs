//! The error types that well-known Java classes stand for.

use fusebox::ErrorType;
use http::StatusCode;

use crate::read::is_same_name;

/// In these packages, a class is known by its simple name. A team's own class of that name is not.
const WELL_KNOWN_PACKAGES: [&str; 9] = [
    "java.",
    "javax.",
    "org.springframework.",
    "feign.",
    "io.github.resilience4j.",
    "io.grpc.",
    "io.netty.",
    "reactor.",
    "org.apache.h",
];

#[rustfmt::skip]
const CLASSES: &[(&[&str], &str)] = &[
    (&["Throwable", "Exception", "RuntimeException"], "ANY"),
    (&["IOException", "UncheckedIOException"], "HTTP:CONNECTIVITY HTTP:TIMEOUT IO:ANY"),
    (&["ConnectException", "SocketException", "UnknownHostException", "NoRouteToHostException", "ClosedChannelException",
       "SSLException", "PrematureCloseException", "NoHttpResponseException", "HttpHostConnectException"], "HTTP:CONNECTIVITY IO:CONNECTIVITY"),
    (&["TimeoutException", "SocketTimeoutException", "HttpTimeoutException", "HttpConnectTimeoutException", "ReadTimeoutException",
       "ConnectTimeoutException"], "HTTP:TIMEOUT IO:TIMEOUT"),
    (&["ResourceAccessException", "WebClientRequestException", "RetryableException"], "HTTP:CONNECTIVITY HTTP:TIMEOUT"),
    (&["HttpServerErrorException", "FeignServerException"], "HTTP:5XX"),
    (&["HttpClientErrorException", "FeignClientException"], "HTTP:4XX"),
    (&["HttpStatusCodeException", "RestClientResponseException", "WebClientResponseException", "ResponseStatusException"], "HTTP:4XX HTTP:5XX"),
    (&["RestClientException", "WebClientException", "FeignException"], "HTTP:ANY"),
    (&["StatusRuntimeException", "StatusException"], "GRPC:ANY"),
    (&["CallNotPermittedException"], "FUSEBOX:BREAKER_OPEN"),
    (&["RequestNotPermitted"], "FUSEBOX:RATE_LIMITED"),
    (&["BulkheadFullException"], "FUSEBOX:BULKHEAD_FULL"),
    (&["MaxRetriesExceededException"], "MULE:RETRY_EXHAUSTED"),
];

/// The error types of a class of the JDK or of a common library.
pub(super) fn well_known(class: &str) -> Option<Vec<ErrorType>> {
    let (package, name) = class.rsplit_once('.').unwrap_or(("", class));
    if !package.is_empty()
        && !WELL_KNOWN_PACKAGES
            .iter()
            .any(|known| class.starts_with(known))
    {
        return None;
    }
    if let Some((_, types)) = CLASSES.iter().find(|(names, _)| names.contains(&name)) {
        return Some(types.split(' ').flat_map(str::parse).collect());
    }
    // Spring and Feign nest a class for each status, such as `HttpServerErrorException.BadGateway`.
    let is_named_so = |status: &StatusCode| {
        status
            .canonical_reason()
            .is_some_and(|reason| is_same_name(&reason.replace(' ', ""), name))
    };
    let mut statuses = (400..600)
        .flat_map(StatusCode::from_u16)
        .filter(|_| package.ends_with("Exception"));
    statuses
        .find(is_named_so)
        .map(|status| vec![ErrorType::http(status.as_u16())])
}
