//! Every limit on an attempt: its timeouts, its pauses, its gRPC deadline and its client's leaving.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use fusebox::Outcome;
use fusebox::clock::Time;
use fusebox::pipeline::{Call, Progress};

use super::{Download, Phase, Tracker, UPLOAD_GRACE};
use crate::body::Side;
use crate::error::ProxyError;

/// A gRPC probe that may be a quiet stream gives up its slot as a probe after this long.
const QUIET_PROBE_LIMIT: Duration = Duration::from_secs(1);

impl Tracker {
    /// Waits for `future`, unless a limit ends the attempt first.
    pub(in crate::forward) fn within_limits<F: Future>(
        &mut self,
        call: &mut Call,
        mut future: Pin<&mut F>,
    ) -> impl Future<Output = Result<F::Output, ProxyError>> {
        poll_fn(move |cx| match future.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => self.poll_limits(call, cx).map(Err),
        })
    }

    /// Ready with the error that ends the attempt. Poll it whenever the upstream has nothing to give.
    pub(in crate::forward) fn poll_limits(
        &mut self,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<ProxyError> {
        loop {
            match self.check_limits(call, cx) {
                Ok(next_check) => {
                    ready!(self.alarm.poll(&self.request.route.clock, next_check, cx))
                }
                Err(error) => return Poll::Ready(error),
            }
        }
    }

    /// Returns when to check again, as each of the checks that it calls does.
    fn check_limits(&mut self, call: &mut Call, cx: &mut Context<'_>) -> Result<Time, ProxyError> {
        self.check_client(call)?;
        let next_check = match &self.phase {
            Phase::Connecting | Phase::AwaitingHeaders => Time::NEVER,
            Phase::Uploading => self.check_upload(call, cx)?,
            Phase::Downloading(download) => self.check_download(download)?,
        };
        if !matches!(self.phase, Phase::Uploading) {
            self.check_timeout(call, cx)?;
        }
        Ok(next_check.min(self.check_grpc(call)?))
    }

    /// An attempt goes on after its client has left, so that impatient clients hide no failure. A
    /// gRPC call does not, since its cancellation must reach the upstream at once.
    fn check_client(&mut self, call: &mut Call) -> Result<(), ProxyError> {
        if self.is_abandoned || !self.request.has_client_left() {
            return Ok(());
        }
        let attempt = self.attempt.as_mut().filter(|_| self.grpc.is_none());
        self.is_abandoned = attempt.is_some_and(|attempt| call.abandon(attempt));
        if self.is_abandoned {
            Ok(())
        } else {
            Err(ProxyError::ClientLeft)
        }
    }

    fn check_upload(&mut self, call: &mut Call, cx: &Context<'_>) -> Result<Time, ProxyError> {
        let Some(next_check) = self.request.body.check_upload(self.time_limit, cx)? else {
            self.note_sent(call);
            return Ok(Time::NEVER);
        };
        if !self.holds_probe_slot(call) {
            return Ok(next_check);
        }
        let now = self.clock().now();
        if self.upload().client_wait(now) >= UPLOAD_GRACE {
            self.advance(call, Progress::Waiting);
        }
        Ok(next_check.min(now + UPLOAD_GRACE))
    }

    /// Each pause in a response's body has the time limit to itself, unless the client causes it.
    fn check_download(&self, download: &Download) -> Result<Time, ProxyError> {
        if self.grpc.is_some() && download.outcome == Outcome::Success {
            return Ok(Time::NEVER);
        }
        let now = self.clock().now();
        let upload = self.upload();
        let is_clients_pause = upload.is_active
            && upload.waiting_for == Side::Client
            && download.outcome == Outcome::Success;
        let since = if is_clients_pause {
            now
        } else {
            download.since.max(upload.since)
        };
        let end = since + self.time_limit;
        if now < end {
            Ok(end)
        } else {
            Err(ProxyError::UpstreamStalled)
        }
    }

    fn check_timeout(&mut self, call: &mut Call, cx: &mut Context<'_>) -> Result<(), ProxyError> {
        while let Some(attempt) = &mut self.attempt
            && let Poll::Ready(timeout) = attempt.poll_timeout(cx)
        {
            let is_time_limiter = timeout.name().is_some();
            if !(is_time_limiter
                && matches!(self.phase, Phase::AwaitingHeaders)
                && self.may_be_quiet_stream())
            {
                return Err(ProxyError::Rejected(timeout.into()));
            }
            self.become_stream(call);
        }
        Ok(())
    }

    fn check_grpc(&mut self, call: &mut Call) -> Result<Time, ProxyError> {
        let Some(grpc) = self.grpc else {
            return Ok(Time::NEVER);
        };
        let now = self.clock().now();
        let deadline = if grpc.has_response_message {
            Time::NEVER
        } else {
            grpc.call.deadline()
        };
        if now >= deadline {
            return Err(ProxyError::GrpcDeadline);
        }
        if matches!(self.phase, Phase::Connecting | Phase::AwaitingHeaders) {
            if self.may_be_quiet_stream() && self.holds_probe_slot(call) {
                let quiet_at = grpc.started + QUIET_PROBE_LIMIT;
                if now < quiet_at {
                    return Ok(deadline.min(quiet_at));
                }
                self.advance(call, Progress::Waiting);
            }
            return Ok(deadline);
        }
        match grpc.stream_at {
            Some(stream_at) if now < stream_at => return Ok(deadline.min(stream_at)),
            Some(_) => self.become_stream(call),
            None => {}
        }
        if grpc.has_response_message {
            self.settle(call, Ok(Outcome::Success));
        }
        Ok(deadline)
    }

    fn holds_probe_slot(&self, call: &Call) -> bool {
        self.attempt
            .as_ref()
            .is_some_and(|attempt| call.holds_probe_slot(attempt))
    }

    fn become_stream(&mut self, call: &mut Call) {
        self.advance(call, Progress::Streaming);
        if let Some(grpc) = &mut self.grpc {
            grpc.stream_at = None;
        }
    }
}
