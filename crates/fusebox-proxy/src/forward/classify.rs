//! What an attempt says about its upstream. These rules do no I/O. The library adds two that it
//! can judge by itself: for time lost in a local queue, and for an abandoned attempt's late result.

use fusebox::http::{judge_grpc, judge_head};
use fusebox::pipeline::Ending;
use fusebox::{ErrorType, Outcome};
use fusebox_upstream::UpstreamError;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;

use super::grpc;
use crate::body::{Side, Upload};
use crate::error::ProxyError;

const GRPC_CANCELLED: u32 = 1;
const GRPC_DEADLINE_EXCEEDED: u32 = 4;
const GRPC_RESOURCE_EXHAUSTED: u32 = 8;
const GRPC_INTERNAL: u32 = 13;

/// What a response's headers say.
#[derive(Clone, Debug)]
pub(super) struct ResponseHeaders {
    pub(super) outcome: Outcome,
    /// Whether it is a gRPC response whose `grpc-status` is yet to come.
    needs_grpc_status: bool,
}

impl ResponseHeaders {
    pub(super) fn new(response: &Response<impl Body>, is_grpc_call: bool) -> Self {
        let status = response.status();
        let headers = response.headers();
        let outcome = judge_head(status, headers);
        // Any client can bring these about, with a method or a version that the upstream lacks.
        let is_unsupported = matches!(
            status,
            StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED
        );
        let needs_grpc_status = is_grpc_call
            && outcome == Outcome::Success
            && headers
                .get(CONTENT_TYPE)
                .is_some_and(|value| grpc::is_grpc_type(value.as_bytes()))
            && !headers.contains_key("grpc-status");
        let outcome = if is_unsupported {
            outcome.only_if_listed()
        } else {
            outcome
        };
        let mut headers = Self {
            outcome,
            needs_grpc_status,
        };
        if needs_grpc_status && response.body().is_end_stream() {
            headers.outcome = headers.outcome_at_end(None);
        }
        headers
    }

    /// Returns the outcome of the whole response, whose body has ended with `trailers`.
    pub(super) fn outcome_at_end(&self, trailers: Option<&HeaderMap>) -> Outcome {
        match trailers.filter(|trailers| trailers.contains_key("grpc-status")) {
            Some(trailers) if self.outcome == Outcome::Success => judge_grpc(trailers),
            None if self.needs_grpc_status => ErrorType::grpc(GRPC_INTERNAL).into(),
            _ => self.outcome.clone(),
        }
    }
}

/// The circumstances in which an attempt ended.
#[derive(Debug, Default)]
pub(super) struct Facts<'a> {
    /// The outcome of the response's headers, if they had come.
    pub(super) response: Option<&'a Outcome>,
    pub(super) upload: Upload,
    /// Whether the client broke its upload off, or was so slow that the upstream may have given up.
    pub(super) has_upload_failed: bool,
    /// Whether the client was that slow in taking the response.
    pub(super) was_download_slow: bool,
    pub(super) grpc: Option<GrpcFacts>,
}

#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent")]
pub(super) struct GrpcFacts {
    pub(super) is_past_deadline: bool,
    pub(super) has_impossible_deadline: bool,
    /// Whether another call has had a good response since this one arrived.
    pub(super) is_upstream_alive: bool,
    pub(super) has_response_message: bool,
    /// Whether having no response may be a stream's quiet, and not a hang.
    pub(super) may_be_quiet_stream: bool,
}

/// `result` is the outcome of the response, or else the error that ended the attempt.
pub(super) fn classify(result: Result<Outcome, &ProxyError>, facts: &Facts<'_>) -> Ending {
    if let Some(ending) = facts
        .grpc
        .and_then(|grpc| classify_grpc(&result, grpc, &facts.upload))
    {
        return ending;
    }
    match (result, facts.response) {
        (Ok(Outcome::Success), _) => Ending::Completed(Outcome::Success),
        (Err(ProxyError::ClientLeft), Some(outcome)) => Ending::Completed(outcome.clone()),
        _ if facts.has_upload_failed => Ending::CallerFailed,
        (Ok(outcome), _) => Ending::Completed(outcome),
        (Err(ProxyError::ClientLeft), None) => Ending::Cancelled,
        (Err(error), _) if error.is_clients_fault() => Ending::CallerFailed,
        (Err(error), _) if error.is_timeout() => Ending::TimedOut(ErrorType::TIMEOUT),
        (Err(_), _) if facts.was_download_slow => Ending::CallerFailed,
        (Err(ProxyError::Upstream(error)), _) if says_nothing(error) => Ending::Discarded,
        (Err(_), _) => Ending::Completed(ErrorType::HTTP_CONNECTIVITY.into()),
    }
}

fn says_nothing(error: &UpstreamError) -> bool {
    error.is_out_of_descriptors() || matches!(error, UpstreamError::ClosedWhileIdle)
}

/// Returns the ending of a call, where it is one that is particular to gRPC.
fn classify_grpc(
    result: &Result<Outcome, &ProxyError>,
    grpc: GrpcFacts,
    upload: &Upload,
) -> Option<Ending> {
    let has_status = |code| {
        result
            .as_ref()
            .is_ok_and(|outcome| outcome.error_type() == Some(&ErrorType::grpc(code)))
    };
    // At a deadline, the client, the upstream and the proxy race to end the call, each in its own way.
    let may_be_deadline =
        result.is_err() || has_status(GRPC_CANCELLED) || has_status(GRPC_DEADLINE_EXCEEDED);
    if grpc.is_past_deadline && may_be_deadline {
        // A stream's client may rightly wait between messages for the upstream to speak. It is to
        // blame only if the upstream has meanwhile shown that it is alive.
        let has_client_stalled =
            upload.waiting_for == Side::Client && (!upload.may_pause() || grpc.is_upstream_alive);
        return Some(if grpc.has_response_message {
            Ending::Completed(Outcome::Success)
        } else if has_client_stalled || grpc.has_impossible_deadline {
            Ending::CallerFailed
        } else {
            Ending::TimedOut(ErrorType::grpc(GRPC_DEADLINE_EXCEEDED))
        });
    }
    if has_status(GRPC_RESOURCE_EXHAUSTED) && upload.has_oversized_message() {
        return Some(Ending::CallerFailed);
    }
    let is_cancelled = matches!(result, Err(ProxyError::ClientLeft));
    (is_cancelled && grpc.may_be_quiet_stream).then_some(Ending::Discarded)
}
