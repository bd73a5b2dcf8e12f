//! Follows one attempt from its connection to the end of its response. Every limit on the attempt
//! is checked here, and the attempt is settled in one place, [`Tracker::settle`].

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use fusebox::clock::Time;
use fusebox::pipeline::{Attempt, Call, Next, Progress};
use fusebox::{Clock, Outcome};

use super::classify::{Facts, GrpcDeadline, GrpcFacts, classify};
use super::grpc::GrpcCall;
use super::request::ProxyRequest;
use crate::body::{Alarm, SLOW_CLIENT_WAIT, Side, Upload};
use crate::error::ProxyError;

/// A body often comes a moment after its headers. A shorter wait than this is no delay by the client.
const UPLOAD_GRACE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(super) struct Tracker {
    pub(super) request: Arc<ProxyRequest>,
    /// `None` once it is settled. The limits on its response's body still apply then.
    attempt: Option<Attempt>,
    /// How long the upstream may pause.
    pub(super) time_limit: Duration,
    phase: Phase,
    is_abandoned: bool,
    grpc: Option<GrpcProgress>,
    alarm: Alarm,
}

#[derive(Debug)]
enum Phase {
    Connecting,
    Uploading,
    AwaitingHeaders,
    Downloading(Download),
}

#[derive(Debug)]
struct Download {
    /// The outcome of the response's headers.
    outcome: Outcome,
    waiting_for: Side,
    /// When the present wait began.
    since: Time,
    /// How long the client has taken to ask for more, in all.
    client_wait: Duration,
}

#[derive(Clone, Copy, Debug)]
struct GrpcProgress {
    call: GrpcCall,
    started: Time,
    /// A call that lasts until this time is a stream. It is `None` once the call is one.
    stream_at: Option<Time>,
    has_response_message: bool,
}

/// Noting an attempt's progress.
impl Tracker {
    pub(super) fn new(request: Arc<ProxyRequest>, attempt: Attempt) -> Self {
        let time_limit = attempt.time_limit().unwrap_or(Duration::MAX);
        let grpc = request.grpc.map(|call| {
            let started = request.route.clock.now();
            GrpcProgress {
                call,
                started,
                stream_at: Some(started + time_limit),
                has_response_message: false,
            }
        });
        Self {
            request,
            attempt: Some(attempt),
            time_limit,
            phase: Phase::Connecting,
            is_abandoned: false,
            grpc,
            alarm: Alarm::default(),
        }
    }

    fn clock(&self) -> &Clock {
        &self.request.route.clock
    }

    fn advance(&mut self, call: &mut Call, progress: Progress) {
        if let Some(attempt) = &mut self.attempt {
            call.advance(attempt, progress);
        }
    }

    pub(super) fn note_connected(&mut self) {
        self.phase = if self.request.body.is_empty() {
            Phase::AwaitingHeaders
        } else {
            Phase::Uploading
        };
    }

    /// Notes that the connection is lost, or has given a response, whether or not the upload is over.
    pub(super) fn note_sent(&mut self, call: &mut Call) {
        if matches!(self.phase, Phase::Uploading) {
            let was_delayed = self.upload().client_wait(self.clock().now()) > UPLOAD_GRACE;
            self.advance(call, Progress::Sent { was_delayed });
            self.phase = Phase::AwaitingHeaders;
        }
    }

    pub(super) fn note_headers(&mut self, call: &mut Call, outcome: Outcome) {
        let now = self.clock().now();
        if let Some(grpc) = &mut self.grpc {
            self.request.route.grpc_methods.note_response();
            grpc.stream_at = grpc.stream_at.map(|_| now + self.time_limit);
            // A stream's quiet start is not slowness.
            if grpc.stream_at.is_none() {
                self.advance(call, Progress::Sent { was_delayed: false });
            }
        }
        // A 404 passes a probe, but an error that the breaker ignores does not.
        let is_good = call.is_success(&outcome);
        self.advance(call, Progress::Responded { is_good });
        self.phase = Phase::Downloading(Download {
            outcome,
            waiting_for: Side::Client,
            since: now,
            client_wait: Duration::ZERO,
        });
    }

    /// Notes which side the response's body is waiting for, where `Side::Client` follows a frame of data.
    pub(super) fn note_download_waits_for(&mut self, side: Side) {
        let Phase::Downloading(download) = &mut self.phase else {
            return;
        };
        if download.waiting_for == Side::Upstream && side == Side::Upstream {
            return;
        }
        let now = self.request.route.clock.now();
        if download.waiting_for == Side::Client {
            download.client_wait += now - download.since;
        }
        download.waiting_for = side;
        download.since = now;
        if let Some(grpc) = &mut self.grpc {
            grpc.has_response_message |= side == Side::Client;
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.attempt.is_none()
    }

    /// Whether the response's body could still show a failure that a client who leaves now would hide.
    pub(super) fn is_waiting_for_upstream(&self) -> bool {
        let is_waiting = matches!(&self.phase, Phase::Downloading(download) if download.waiting_for == Side::Upstream);
        (is_waiting || self.is_abandoned) && self.grpc.is_none() && !self.upload().is_active
    }

    fn upload(&self) -> Upload {
        match self.phase {
            Phase::Connecting => Upload::default(),
            _ => self.request.body.upload(),
        }
    }

    fn may_be_quiet_stream(&self) -> bool {
        let is_quiet = |grpc: GrpcProgress| !grpc.has_response_message && !grpc.call.is_prompt();
        self.grpc.is_some_and(is_quiet) && !self.request.route.settings.declares_time_limiter
    }
}

/// Checking an attempt's limits.
impl Tracker {
    /// Waits for `future`, unless a limit ends the attempt first.
    pub(super) fn within_limits<F: Future>(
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
    pub(super) fn poll_limits(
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
        if !self
            .attempt
            .as_ref()
            .is_some_and(|attempt| call.holds_probe_slot(attempt))
        {
            return Ok(next_check);
        }
        let now = self.clock().now();
        if self.upload().client_wait(now) >= UPLOAD_GRACE {
            self.advance(call, Progress::WaitingForCaller);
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
            return Ok(deadline);
        }
        match grpc.stream_at {
            Some(stream_at) if now < stream_at => return Ok(deadline.min(stream_at)),
            Some(_) => self.become_stream(call),
            None => {}
        }
        if grpc.has_response_message {
            _ = self.settle(call, Ok(Outcome::Success));
        }
        Ok(deadline)
    }

    fn become_stream(&mut self, call: &mut Call) {
        self.advance(call, Progress::Streaming);
        if let Some(grpc) = &mut self.grpc {
            grpc.stream_at = None;
        }
    }
}

/// Settling an attempt.
impl Tracker {
    /// Records the attempt, and asks the call what follows. `result` is the outcome of its response,
    /// or else the error that ended it. Only the first call does anything.
    pub(super) fn settle(&mut self, call: &mut Call, result: Result<Outcome, &ProxyError>) -> Next {
        self.settle_repeatable(call, result, false)
    }

    /// As [`settle`](Self::settle), where a retry may follow if `can_repeat`.
    pub(super) fn settle_repeatable(
        &mut self,
        call: &mut Call,
        result: Result<Outcome, &ProxyError>,
        can_repeat: bool,
    ) -> Next {
        let Some(attempt) = self.attempt.take() else {
            return Next::Done;
        };
        let route = &self.request.route;
        let is_success = matches!(result, Ok(Outcome::Success));
        if let Some(grpc) = self
            .grpc
            .filter(|grpc| is_success && grpc.stream_at.is_some())
        {
            route
                .grpc_methods
                .note_prompt(&grpc.call, route.clock.now() - grpc.started);
        }
        let facts = if is_success {
            Facts::default()
        } else {
            self.facts()
        };
        let record = attempt.finish(classify(result, &facts));
        route.metrics.add(record.cause.into());
        if can_repeat {
            call.conclude(&record)
        } else {
            call.conclude_last(&record)
        }
    }

    fn facts(&self) -> Facts<'_> {
        let now = self.clock().now();
        let upload = self.upload();
        let download = match &self.phase {
            Phase::Downloading(download) => Some(download),
            Phase::Connecting | Phase::Uploading | Phase::AwaitingHeaders => None,
        };
        Facts {
            response: download.map(|download| &download.outcome),
            has_upload_failed: upload.has_failed || upload.is_client_slow(now),
            was_download_slow: download
                .is_some_and(|download| download.client_wait > SLOW_CLIENT_WAIT),
            grpc: self.grpc.map(|grpc| GrpcFacts {
                deadline: self.grpc_deadline(&grpc.call, &upload, now),
                has_response_message: grpc.has_response_message,
                may_be_quiet_stream: self.may_be_quiet_stream(),
            }),
        }
    }

    fn grpc_deadline(&self, grpc: &GrpcCall, upload: &Upload, now: Time) -> GrpcDeadline {
        // A stream's client may rightly wait for the upstream to speak first. It is to blame for
        // sending nothing only if the upstream has meanwhile shown that it is alive.
        let is_upstream_alive = self.request.route.grpc_methods.has_responded_since(grpc);
        let has_stalled = upload.is_incomplete() && (!upload.may_pause() || is_upstream_alive);
        if !grpc.is_past_deadline(now) {
            GrpcDeadline::NotPassed
        } else if has_stalled || grpc.has_impossible_deadline() {
            GrpcDeadline::PassedThroughClient
        } else {
            GrpcDeadline::Passed
        }
    }
}
