//! The progress of one attempt's upload, kept so that a slow client is never taken for a slow upstream.

use std::time::Duration;

use fusebox::clock::Time;

use super::grpc_framing::GrpcFraming;
use crate::error::ProxyError;

/// No server gives up on a client that has kept it waiting for less than this.
pub(crate) const SLOW_CLIENT_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    #[default]
    Upstream,
}

/// The default is that of a request with no body.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Upload {
    /// Whether the transport is still reading the body.
    pub(crate) is_active: bool,
    /// Whether the client broke the body off, or stalled in it past its timeout.
    pub(crate) has_failed: bool,
    pub(crate) waiting_for: Side,
    /// When the present wait began.
    pub(crate) since: Time,
    /// How long the client was waited for, before the present wait.
    pub(super) earlier_client_wait: Duration,
    /// Only for a gRPC body of unknown length.
    pub(super) grpc: Option<GrpcFraming>,
}

impl Upload {
    pub(super) fn wait_for(&mut self, side: Side, now: Time) {
        self.earlier_client_wait = self.client_wait(now);
        self.waiting_for = side;
        self.since = now;
    }

    /// How long the client has been waited for, in all.
    pub(crate) fn client_wait(&self, now: Time) -> Duration {
        match self.waiting_for {
            Side::Client => self.earlier_client_wait + (now - self.since),
            Side::Upstream => self.earlier_client_wait,
        }
    }

    /// Whether the upstream lacks a whole request to act on, because the client has not sent one.
    fn is_incomplete(&self) -> bool {
        let has_whole_message =
            self.grpc.is_some_and(|framing| framing.has_message) && self.may_pause();
        self.waiting_for == Side::Client && !has_whole_message
    }

    /// Whether the client is so slow that the upstream may have given up on it.
    pub(crate) fn is_client_slow(&self, now: Time) -> bool {
        self.is_incomplete() && self.client_wait(now) > SLOW_CLIENT_WAIT
    }

    /// Whether the client may be quiet for ever, as that of a gRPC stream may between messages.
    pub(crate) fn may_pause(&self) -> bool {
        self.grpc.is_some_and(GrpcFraming::is_between_messages)
    }

    /// Whether a gRPC message is larger than servers usually allow.
    pub(crate) fn has_oversized_message(&self) -> bool {
        self.grpc
            .is_some_and(|framing| framing.has_oversized_message)
    }

    /// Returns when to check again, or an error if either side has paused for its limit.
    pub(super) fn check(
        &mut self,
        client_limit: Duration,
        upstream_limit: Duration,
        now: Time,
    ) -> Result<Time, ProxyError> {
        let end = match self.waiting_for {
            Side::Client if self.may_pause() => Time::NEVER,
            Side::Client => self.since + client_limit,
            Side::Upstream => self.since + upstream_limit,
        };
        if now < end {
            // Another wait may begin at any moment, and start the other limit.
            return Ok(end.min(now + client_limit.min(upstream_limit)));
        }
        self.has_failed = self.waiting_for == Side::Client;
        Err(if self.has_failed {
            ProxyError::ClientStalled
        } else {
            ProxyError::UpstreamStalled
        })
    }
}
