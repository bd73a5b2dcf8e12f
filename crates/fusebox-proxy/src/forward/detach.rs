//! Going on with an attempt after its client has left.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;

use super::request::ProxyRequest;

/// Tells the request's attempt that its client has left, and runs the rest of it in a task of its own.
pub(super) fn detach(request: &ProxyRequest, rest: impl Future<Output: Send> + Send + 'static) {
    request.note_client_left();
    if !std::thread::panicking()
        && let Ok(runtime) = Handle::try_current()
    {
        runtime.spawn(async { drop(rest.await) });
    }
}

/// A future that is [detached](detach) if it is dropped before it is done.
pub(super) struct DetachOnDrop<'a, F: Future<Output: Send> + Send + 'static> {
    request: &'a Arc<ProxyRequest>,
    future: Option<Pin<Box<F>>>,
}

impl<'a, F: Future<Output: Send> + Send + 'static> DetachOnDrop<'a, F> {
    pub(super) fn new(request: &'a Arc<ProxyRequest>, future: Pin<Box<F>>) -> Self {
        Self {
            request,
            future: Some(future),
        }
    }
}

impl<F: Future<Output: Send> + Send + 'static> Future for DetachOnDrop<'_, F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let output = ready!(
            self.future
                .as_mut()
                .map_or(Poll::Pending, |future| future.as_mut().poll(cx))
        );
        self.future = None;
        Poll::Ready(output)
    }
}

impl<F: Future<Output: Send> + Send + 'static> Drop for DetachOnDrop<'_, F> {
    fn drop(&mut self) {
        if let Some(future) = self.future.take() {
            detach(self.request, future);
        }
    }
}
