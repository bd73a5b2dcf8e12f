use std::fmt::{self, Display};
use std::time::Duration;

use fusebox::{ErrorType, HasErrorType};

use crate::Message;

const MAX_DETAIL_CHARS: usize = 300;

/// Handles a subscriber's messages. A closure that returns a future implements this trait.
pub trait Handler {
    /// Handles one message, which is acknowledged if the result is `Ok`.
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
    /// Creates a failure that may pass, so that the message is held and tried again.
    pub fn new(error_type: ErrorType, detail: impl Display) -> Self {
        // The detail may end up in a header.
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

    /// Creates a failure from an error. An error that names no type gets `APP:ERROR`.
    pub fn of(error: &(impl HasErrorType + Display)) -> Self {
        let error_type = error
            .error_type()
            .unwrap_or(ErrorType::from_static("APP:ERROR"));
        Self {
            wait: error.retry_after(),
            ..Self::new(error_type, error)
        }
    }

    /// Marks the failure as the message's own fault, so that the message is dead-lettered at once.
    pub fn blaming_message(self) -> Self {
        Self {
            blames_message: true,
            ..self
        }
    }

    /// Makes the message's next attempt wait this long. Such a failure is no strike.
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
