//! Follows one attempt from its connection to the end of its response.

mod limits;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use fusebox::clock::Time;
use fusebox::pipeline::{Attempt, Call, Progress};
use fusebox::{Clock, Outcome};

use super::grpc::GrpcCall;
use super::request::ProxyRequest;
use crate::body::{Alarm, Side, Upload};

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
            grpc.stream_at = grpc.stream_at.map(|_| now + self.time_limit);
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
        if let Some(grpc) = self
            .grpc
            .as_mut()
            .filter(|grpc| side == Side::Client && !grpc.has_response_message)
        {
            grpc.has_response_message = true;
            self.request.route.grpc_methods.note_response();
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
