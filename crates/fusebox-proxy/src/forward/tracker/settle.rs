//! The one place where the proxy settles an attempt.

use fusebox::Outcome;
use fusebox::pipeline::{Call, Next};

use super::{Phase, Tracker};
use crate::body::SLOW_CLIENT_WAIT;
use crate::error::ProxyError;
use crate::forward::classify::{Facts, GrpcFacts, classify};

impl Tracker {
    /// Records the attempt as the call's last. `result` is the outcome of its response, or else the
    /// error that ended it. Only the first call does anything.
    pub(in crate::forward) fn settle(
        &mut self,
        call: &mut Call,
        result: Result<Outcome, &ProxyError>,
    ) {
        _ = self.settle_repeatable(call, result, false);
    }

    /// As [`settle`](Self::settle), where a retry may follow if `can_repeat`.
    pub(in crate::forward) fn settle_repeatable(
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
        if let Some(grpc) = self.grpc.filter(|_| is_success) {
            route.grpc_methods.note_response();
            if grpc.stream_at.is_some() {
                let took = route.clock.now() - grpc.started;
                route.grpc_methods.note_prompt(&grpc.call, took);
            }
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
            upload,
            has_upload_failed: upload.has_failed || upload.is_client_slow(now),
            was_download_slow: download
                .is_some_and(|download| download.client_wait > SLOW_CLIENT_WAIT),
            grpc: self.grpc.map(|grpc| GrpcFacts {
                is_past_deadline: grpc.call.is_past_deadline(now),
                has_impossible_deadline: grpc.call.has_impossible_deadline(),
                is_upstream_alive: self
                    .request
                    .route
                    .grpc_methods
                    .has_responded_since(&grpc.call),
                has_response_message: grpc.has_response_message,
                may_be_quiet_stream: self.may_be_quiet_stream(),
            }),
        }
    }
}
