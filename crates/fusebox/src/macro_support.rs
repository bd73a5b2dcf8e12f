//! What the attribute macro's expansion calls. It is no part of the public interface.

use std::sync::OnceLock;

use crate::{Error, Names, Pipeline, Registry, Rejection};

/// One guarded function's pipeline, looked up at its first call.
#[derive(Debug, Default)]
pub struct Site(OnceLock<Pipeline>);

impl Site {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub fn resolve(&self, names: &Names<'_>) -> Result<&Pipeline, Rejection> {
        self.0.get().map_or_else(|| self.look_up(names), Ok)
    }

    #[cold]
    fn look_up(&self, names: &Names<'_>) -> Result<&Pipeline, Rejection> {
        let pipeline = Registry::installed().and_then(|registry| registry.pipeline_of(names));
        let pipeline = pipeline.map_err(|error| Error::NotConfigured(error.into()))?;
        Ok(self.0.get_or_init(|| pipeline))
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hold a refusal or a timeout",
    label = "a guarded function returns those in its own error type",
    note = "implement `From<fusebox::Rejection>` for `{Self}`"
)]
pub trait HoldsRejection: Sized {
    fn hold(rejection: Rejection) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<Rejection>> HoldsRejection for E {
    fn hold(rejection: Rejection) -> Self {
        rejection.into()
    }
}

#[inline]
pub fn flatten<E: HoldsRejection>(error: Error<E>) -> E {
    error.into_inner().unwrap_or_else(E::hold)
}

/// Gives an `async` block the type that `?` and `return` in it need.
#[inline]
pub fn returns<R>(result: R) -> R {
    result
}
