//! An upstream's response on its way to the client.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use fusebox::Outcome;
use fusebox::pipeline::Call;
use http::{HeaderMap, Response, StatusCode, Version};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::classify::ResponseHeaders;
use super::detach::detach;
use super::headers;
use super::tracker::Tracker;
use super::transport::Transport;
use crate::body::{NextFrame, ProxyBody, Side};
use crate::error::ProxyError;

/// An upstream's body with the attempt that it belongs to. The body's end settles the attempt,
/// unless its headers already have.
pub(crate) struct UpstreamBody<T: Transport> {
    pub(super) body: T::Body,
    pub(super) headers: ResponseHeaders,
    pub(super) tracker: Tracker,
    pub(super) call: Call,
}

/// Makes an upstream's response the client's.
pub(crate) fn to_client<T: Transport>(
    response: Response<Box<UpstreamBody<T>>>,
) -> Response<ProxyBody> {
    let (mut parts, mut upstream) = response.into_parts();
    upstream.continue_upload();
    headers::remove_hop_by_hop(&mut parts.headers);
    if parts.status == StatusCode::SWITCHING_PROTOCOLS {
        headers::add_websocket_upgrade(&mut parts.headers);
    }
    parts.version = Version::HTTP_11;

    let body = if upstream.body.is_end_stream() {
        upstream.settle_at_end(None);
        ProxyBody::default()
    } else if upstream.headers.outcome == Outcome::Success && headers::is_endless(&parts.headers) {
        upstream.settle_at_end(None);
        ProxyBody::streamed(upstream.body.map_err(ProxyError::from))
    } else {
        ProxyBody::streamed(TrackedBody(Some(upstream)))
    };
    Response::from_parts(parts, body)
}

impl<T: Transport> UpstreamBody<T> {
    /// If the response came early, sends the rest of the request's body beside it.
    fn continue_upload(&mut self) {
        if !self.tracker.request.body.upload().is_active {
            return;
        }
        let sending = T::finish_upload(&mut self.body);
        let request = self.tracker.request.clone();
        let limit = self.tracker.time_limit;
        tokio::spawn(async move {
            let sending = async {
                sending.await;
                Ok(())
            };
            if tokio::try_join!(
                sending,
                request.body.wait_for_upload(limit, &request.route.clock)
            )
            .is_err()
            {
                request.body.stop_upload();
            }
        });
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let polled = Pin::new(&mut self.body)
            .poll_frame(cx)
            .map_err(ProxyError::from);
        let frame = match polled {
            // hyper does not poll again after the last byte of a known length, or after trailers.
            Poll::Ready(Some(Ok(frame))) if frame.is_trailers() || self.body.is_end_stream() => {
                self.settle_at_end(frame.trailers_ref());
                Some(Ok(frame))
            }
            Poll::Ready(Some(Ok(data))) => {
                self.tracker.note_download_waits_for(Side::Client);
                Some(Ok(data))
            }
            Poll::Ready(None) => {
                self.settle_at_end(None);
                None
            }
            Poll::Ready(Some(Err(error))) => {
                self.tracker.note_download_waits_for(Side::Upstream);
                Some(Err(error))
            }
            Poll::Pending => {
                self.tracker.note_download_waits_for(Side::Upstream);
                Some(Err(ready!(self.tracker.poll_limits(&mut self.call, cx))))
            }
        };
        if let Some(Err(error)) = &frame {
            self.settle(Err(error));
        }
        Poll::Ready(frame)
    }

    fn settle_at_end(&mut self, trailers: Option<&HeaderMap>) {
        self.settle(Ok(self.headers.outcome_at_end(trailers)));
    }

    fn settle(&mut self, result: Result<Outcome, &ProxyError>) {
        self.tracker.settle(&mut self.call, result);
    }
}

/// It is `None` only while it is being dropped.
struct TrackedBody<T: Transport>(Option<Box<UpstreamBody<T>>>);

impl<T: Transport> Body for TrackedBody<T> {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let Some(upstream) = &mut self.0 else {
            return Poll::Ready(None);
        };
        Poll::Ready(match ready!(upstream.poll_frame(cx)) {
            // A gRPC client would take a broken body for an internal error.
            Some(Err(error @ ProxyError::GrpcDeadline)) => {
                let (parts, _) = error.response::<String>(true).into_parts();
                Some(Ok(Frame::trailers(parts.headers)))
            }
            frame => frame,
        })
    }

    fn is_end_stream(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|upstream| upstream.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0
            .as_ref()
            .map(|upstream| upstream.body.size_hint())
            .unwrap_or_default()
    }
}

/// The client has left. If the upstream was keeping it waiting, the next frame shows whether that
/// was a hang.
impl<T: Transport> Drop for TrackedBody<T> {
    fn drop(&mut self) {
        let Some(mut upstream) = self
            .0
            .take()
            .filter(|upstream| !upstream.tracker.is_settled())
        else {
            return;
        };
        if !upstream.tracker.is_waiting_for_upstream() {
            return upstream.settle(Err(&ProxyError::ClientLeft));
        }
        detach(&upstream.tracker.request.clone(), async move {
            poll_fn(|cx| upstream.poll_frame(cx)).await;
            upstream.settle(Err(&ProxyError::ClientLeft));
        });
    }
}
