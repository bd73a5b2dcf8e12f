use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use smol_str::SmolStr;

/// The name of a kind of failure, such as `HTTP:503` or `APP:OUT_OF_STOCK`, so that settings can
/// say which failures count.
///
/// In a list, some names cover others:
///
/// | name | covers |
/// |---|---|
/// | `ANY` | everything but Fusebox's own refusals, which must be listed by name |
/// | `APP:ANY` | everything in that namespace |
/// | `HTTP:4XX`, `HTTP:5XX` | those statuses |
/// | `MULE:CONNECTIVITY`, `MULE:TIMEOUT` | that name in every namespace |
/// | `HTTP:TIMEOUT`, `IO:TIMEOUT` | also a time limiter's `FUSEBOX:TIMEOUT` |
///
/// Mule's names for statuses, such as `HTTP:SERVICE_UNAVAILABLE`, parse to the status.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ErrorType(Repr);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Status(u16),
    Name(SmolStr),
}

/// An error that can name its [`ErrorType`].
pub trait HasErrorType {
    /// The type, or `None` for an error that has none, which always counts as a failure.
    fn error_type(&self) -> Option<ErrorType>;

    /// How long the error asks its caller to wait before trying again, as `Retry-After` does.
    fn retry_after(&self) -> Option<Duration> {
        None
    }
}

/// Text that is not an error type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an error type is `ANY` or `NAMESPACE:NAME`, such as `HTTP:503` or `APP:OUT_OF_STOCK`")]
#[non_exhaustive]
pub struct InvalidErrorType;

const MAX_LENGTH: usize = 128;

const BREAKER_OPEN: &str = "FUSEBOX:BREAKER_OPEN";
const RATE_LIMITED: &str = "FUSEBOX:RATE_LIMITED";
const BULKHEAD_FULL: &str = "FUSEBOX:BULKHEAD_FULL";

const MULE_STATUSES: [(&str, u16); 12] = [
    ("BAD_REQUEST", 400),
    ("UNAUTHORIZED", 401),
    ("FORBIDDEN", 403),
    ("NOT_FOUND", 404),
    ("METHOD_NOT_ALLOWED", 405),
    ("NOT_ACCEPTABLE", 406),
    ("UNSUPPORTED_MEDIA_TYPE", 415),
    ("TOO_MANY_REQUESTS", 429),
    ("INTERNAL_SERVER_ERROR", 500),
    ("BAD_GATEWAY", 502),
    ("SERVICE_UNAVAILABLE", 503),
    ("GATEWAY_TIMEOUT", 504),
];

const GRPC_CODES: [&str; 16] = [
    "GRPC:CANCELLED",
    "GRPC:UNKNOWN",
    "GRPC:INVALID_ARGUMENT",
    "GRPC:DEADLINE_EXCEEDED",
    "GRPC:NOT_FOUND",
    "GRPC:ALREADY_EXISTS",
    "GRPC:PERMISSION_DENIED",
    "GRPC:RESOURCE_EXHAUSTED",
    "GRPC:FAILED_PRECONDITION",
    "GRPC:ABORTED",
    "GRPC:OUT_OF_RANGE",
    "GRPC:UNIMPLEMENTED",
    "GRPC:INTERNAL",
    "GRPC:UNAVAILABLE",
    "GRPC:DATA_LOSS",
    "GRPC:UNAUTHENTICATED",
];

const GRPC_FAILURES: [&str; 5] = [
    "UNAVAILABLE",
    "DEADLINE_EXCEEDED",
    "RESOURCE_EXHAUSTED",
    "INTERNAL",
    "UNKNOWN",
];

impl ErrorType {
    /// In a list, everything but Fusebox's own refusals.
    pub const ANY: Self = Self::from_static("ANY");
    /// No connection could be made, or it failed before the response was complete.
    pub const HTTP_CONNECTIVITY: Self = Self::from_static("HTTP:CONNECTIVITY");
    /// An HTTP response did not arrive in time.
    pub const HTTP_TIMEOUT: Self = Self::from_static("HTTP:TIMEOUT");
    /// The call panicked.
    pub const PANIC: Self = Self::from_static("FUSEBOX:PANIC");
    /// A time limiter or a deadline ended the call.
    pub const TIMEOUT: Self = Self::from_static("FUSEBOX:TIMEOUT");
    /// In a list, any error that an inner retry has given up on.
    pub const RETRY_EXHAUSTED: Self = Self::from_static("MULE:RETRY_EXHAUSTED");
    /// A breaker refused the call.
    pub const BREAKER_OPEN: Self = Self::from_static(BREAKER_OPEN);
    /// A rate limiter refused the call.
    pub const RATE_LIMITED: Self = Self::from_static(RATE_LIMITED);
    /// A bulkhead refused the call.
    pub const BULKHEAD_FULL: Self = Self::from_static(BULKHEAD_FULL);

    /// Creates a type from a literal in the form `NAMESPACE:NAME`, in upper case. Use
    /// [`parse`](str::parse) for text from outside the program, and [`http`](Self::http) for a
    /// status.
    pub const fn from_static(name: &'static str) -> Self {
        Self(Repr::Name(SmolStr::new_static(name)))
    }

    /// An HTTP response with this status.
    pub const fn http(status: u16) -> Self {
        Self(Repr::Status(status))
    }

    /// A gRPC status other than `OK`, by its number: `GRPC:UNAVAILABLE` for 14.
    pub fn grpc(code: u32) -> Self {
        let name = (code as usize)
            .checked_sub(1)
            .and_then(|index| GRPC_CODES.get(index));
        Self::from_static(name.unwrap_or(&"GRPC:UNKNOWN"))
    }

    /// Whether listing this type includes `other`.
    pub fn covers(&self, other: &Self) -> bool {
        if self == other {
            return true;
        }
        if other.is_refusal() || matches!(self.0, Repr::Status(_)) {
            return false;
        }
        let (other_namespace, other_name) = other.parts();
        match (self.parts(), &other.0) {
            (("" | "MULE", "ANY"), _) => true,
            ((namespace, "ANY"), _) if namespace == other_namespace => true,
            (("HTTP", "4XX"), Repr::Status(status)) => status / 100 == 4,
            (("HTTP", "5XX"), Repr::Status(status)) => status / 100 == 5,
            (("MULE", name @ ("CONNECTIVITY" | "TIMEOUT")), _) => name == other_name,
            (("HTTP" | "IO", "TIMEOUT" | "ANY"), _) => *other == Self::TIMEOUT,
            _ => false,
        }
    }

    /// Whether this type is a failure when no list says what counts. Most types are. Of HTTP
    /// statuses only 5xx and 429 are, and of gRPC codes only those that blame the server.
    pub fn fails_by_default(&self) -> bool {
        match (&self.0, self.parts()) {
            (Repr::Status(status), _) => *status >= 500 || *status == 429,
            (_, ("GRPC", code)) => GRPC_FAILURES.contains(&code),
            _ => !self.is_refusal(),
        }
    }

    /// Whether this type is one of Fusebox's own refusals, which say nothing about the dependency.
    #[inline]
    pub fn is_refusal(&self) -> bool {
        matches!(&self.0, Repr::Name(name) if matches!(&**name, BREAKER_OPEN | RATE_LIMITED | BULKHEAD_FULL))
    }

    fn parts(&self) -> (&str, &str) {
        match &self.0 {
            Repr::Status(_) => ("HTTP", ""),
            Repr::Name(name) => name.split_once(':').unwrap_or(("", name)),
        }
    }
}

impl FromStr for ErrorType {
    type Err = InvalidErrorType;

    /// Ignores case and surrounding space.
    fn from_str(text: &str) -> Result<Self, InvalidErrorType> {
        let text = text.trim().to_ascii_uppercase();
        if text == "ANY" {
            return Ok(Self::ANY);
        }
        let (namespace, name) = text.split_once(':').ok_or(InvalidErrorType)?;
        let is_identifier = |part: &str| {
            !part.is_empty()
                && part
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        if !is_identifier(namespace) || !is_identifier(name) || text.len() > MAX_LENGTH {
            return Err(InvalidErrorType);
        }
        let mule_status = MULE_STATUSES
            .iter()
            .find(|(mule, _)| *mule == name)
            .map(|pair| pair.1);
        Ok(match (namespace, name.parse().ok().or(mule_status)) {
            ("HTTP", Some(status @ 100..=999)) => Self::http(status),
            _ => Self(Repr::Name(text.into())),
        })
    }
}

impl fmt::Display for ErrorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Status(status) => write!(f, "HTTP:{status}"),
            Repr::Name(name) => f.write_str(name),
        }
    }
}

impl fmt::Debug for ErrorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl HasErrorType for ErrorType {
    fn error_type(&self) -> Option<ErrorType> {
        Some(self.clone())
    }
}

/// `IO:TIMEOUT`, `IO:CONNECTIVITY`, `IO:NOT_FOUND`, `IO:PERMISSION_DENIED` or `IO:OTHER`.
impl HasErrorType for io::Error {
    fn error_type(&self) -> Option<ErrorType> {
        use io::ErrorKind as Kind;
        Some(ErrorType::from_static(match self.kind() {
            // A blocking socket reports its timeout as `WouldBlock` on Unix.
            Kind::TimedOut | Kind::WouldBlock => "IO:TIMEOUT",
            Kind::ConnectionRefused
            | Kind::ConnectionReset
            | Kind::ConnectionAborted
            | Kind::NotConnected
            | Kind::BrokenPipe
            | Kind::UnexpectedEof
            | Kind::HostUnreachable
            | Kind::NetworkUnreachable
            | Kind::NetworkDown => "IO:CONNECTIVITY",
            Kind::NotFound => "IO:NOT_FOUND",
            Kind::PermissionDenied => "IO:PERMISSION_DENIED",
            _ => "IO:OTHER",
        }))
    }
}

#[cfg(feature = "tonic")]
impl HasErrorType for tonic::Status {
    fn error_type(&self) -> Option<ErrorType> {
        Some(ErrorType::grpc(self.code() as u32))
    }
}
