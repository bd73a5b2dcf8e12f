use std::fmt::{self, Display};
use std::time::Duration;

use fusebox::{ErrorType, HasErrorType};

use crate::Message;

const MAX_DETAIL_CHARS: usize = 300;

/// What a subscriber does with each message. A closure that returns a future is one.
pub trait Handler {
    /// `Ok` lets the message be acknowledged.
    fn handle(&self, message: Message) -> impl Future<Output = Result<(), Failure>> + Send;
}

impl<F, R> Handler for F
where
    F: Fn(Message) -> R,
    R: Future<Output = Result<(), Failure>> + Send,
{
    fn handle(&self, message: Message) -> impl Future<Output = Result<(), Failure>> + Send {
        self(message)
    }
}

/// Why a message was not handled. It displays as the error type, and then the detail.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Failure {
    pub(crate) error_type: ErrorType,
    detail: String,
    pub(crate) blames_message: bool,
    wait: Option<Duration>,
}

impl Failure {
    /// A failure that may pass, so the message is kept and tried again.
    pub fn new(error_type: ErrorType, detail: impl Display) -> Self {
        // It may end up in a header.
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let detail = detail
            .to_string()
            .chars()
            .take(MAX_DETAIL_CHARS)
            .map(printable)
            .collect();
        Self {
            error_type,
            detail,
            blames_message: false,
            wait: None,
        }
    }

    /// From an error that may name its type. One that does not is `APP:ERROR`.
    pub fn of(error: &(impl HasErrorType + Display)) -> Self {
        let error_type = error
            .error_type()
            .unwrap_or(ErrorType::from_static("APP:ERROR"));
        Self {
            wait: error.retry_after(),
            ..Self::new(error_type, error)
        }
    }

    /// The same, as the message's own fault: it can never succeed, and is dead-lettered at once.
    pub fn blaming_message(self) -> Self {
        Self {
            blames_message: true,
            ..self
        }
    }

    /// The same, except that the next attempt waits this long, and this one earns no strike.
    pub fn wait(self, wait: Option<Duration>) -> Self {
        Self { wait, ..self }
    }
}

impl From<ErrorType> for Failure {
    fn from(error_type: ErrorType) -> Self {
        Self::new(error_type, "")
    }
}

impl HasErrorType for Failure {
    fn error_type(&self) -> Option<ErrorType> {
        Some(self.error_type.clone())
    }

    fn retry_after(&self) -> Option<Duration> {
        self.wait
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.detail.is_empty() { "" } else { " " };
        write!(f, "{}{separator}{}", self.error_type, self.detail)
    }
}
