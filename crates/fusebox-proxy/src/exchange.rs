//! One guarded request to an upstream, and what the client gets for it.

use std::pin::{Pin, pin};
use std::sync::Arc;

use fusebox::breaker::OwnedPermit;
use fusebox::{ErrorFilter, Outcome};
use fusebox_upstream::{Client, ResponseBody};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, Version};
use http_body::Body;
use hyper::body::Incoming;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::answer::Answer;
use crate::problem::Problem;
use crate::upload::Upload;
use crate::{Route, headers};

/// Media types whose bodies need never end, so the head alone must settle the call.
const ENDLESS: [&[u8]; 2] = [b"text/event-stream", b"multipart/x-mixed-replace"];

/// A route as one worker serves it.
#[derive(Debug)]
pub(crate) struct Lane {
    pub(crate) route: Route,
    pub(crate) host: HeaderValue,
    pub(crate) failures: ErrorFilter,
    /// Shared with the other workers.
    pub(crate) in_flight: Arc<Semaphore>,
    pub(crate) client: Client<Upload>,
}

/// A call's leave from every guard.
#[derive(Debug)]
pub(crate) struct Admission {
    permit: OwnedPermit,
    _slot: OwnedSemaphorePermit,
}

impl Admission {
    /// With no outcome, the call says nothing about the upstream.
    pub(crate) fn settle(self, outcome: Option<Outcome>) {
        match outcome {
            Some(outcome) => self.permit.record(outcome),
            None => self.permit.release(),
        }
    }
}

type Head = Result<Response<ResponseBody<Upload>>, Problem>;

impl Lane {
    pub(crate) async fn serve(self: &Arc<Self>, request: Request<Incoming>) -> Response<Answer> {
        let fallback =
            self.route.fallback.as_ref().filter(|it| it.methods.contains(request.method()));
        let answer = self.exchange(request).await;
        match (answer, fallback) {
            (Ok((_, true)), Some(fallback)) => fallback.response(),
            (Err(problem), Some(fallback)) if !problem.is_clients_fault() => fallback.response(),
            (Ok((response, _)), _) => response,
            (Err(problem), _) => problem.response(),
        }
    }

    /// The upstream's answer, and whether it is a failure.
    async fn exchange(
        self: &Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<(Response<Answer>, bool), Problem> {
        let permit = self.route.breaker.try_acquire()?.into_owned();
        let slot = self.in_flight.clone().try_acquire_owned();
        let slot = slot.map_err(|_| Problem::Full(self.route.max_in_flight))?;
        let admission = Admission { permit, _slot: slot };
        let call = Box::pin(self.clone().call(request, admission));
        let (head, admission) = Watched(Some(call)).finish().await;
        let mut response = match head {
            Ok(response) => response,
            Err(problem) => {
                admission.settle(problem.outcome());
                return Err(problem);
            }
        };
        let outcome = Outcome::of_status(response.status().as_u16());
        let is_failure = self.failures.is_failure(&outcome);
        let mut unsettled = Some((admission, outcome));
        if let Some((admission, outcome)) =
            unsettled.take_if(|_| is_failure || settles_at_head(&response))
        {
            admission.settle(Some(outcome));
        }
        headers::remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok((response.map(|body| Answer::Streamed(body, unsettled)), is_failure))
    }

    /// The time limit and the breaker's timer both start once the client has sent its body.
    async fn call(
        self: Arc<Self>,
        request: Request<Incoming>,
        mut admission: Admission,
    ) -> (Head, Admission) {
        let limit = self.route.time_limit;
        let (parts, body) = request.into_parts();
        let (body, progress) = Upload::new(body);
        let mut response = pin!(self.client.send(Request::from_parts(parts, body)));
        let head = async {
            if let Some(progress) = progress {
                let early = tokio::select! {
                    biased;
                    response = &mut response => Some(response.map_err(Problem::from)),
                    sent = progress.sent(limit) => sent.err().map(Err),
                };
                admission.permit.restart_timer();
                if let Some(head) = early {
                    return head;
                }
            }
            Ok(timeout(limit, response).await.map_err(|_| Problem::TimedOut(limit))??)
        };
        let head = head.await;
        admission.permit.stop_timer();
        (head, admission)
    }
}

fn settles_at_head(response: &Response<ResponseBody<Upload>>) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    response.body().is_end_stream()
        || ENDLESS.iter().any(|endless| content_type.starts_with(endless))
}

/// A call that goes on if its client hangs up, since clients that give up early must not hide an
/// upstream that hangs. All that it then records is a timeout.
struct Watched<F: Future<Output = (Head, Admission)> + Send + 'static>(Option<Pin<Box<F>>>);

impl<F: Future<Output = (Head, Admission)> + Send + 'static> Watched<F> {
    async fn finish(mut self) -> (Head, Admission) {
        let Some(call) = &mut self.0 else { return std::future::pending().await };
        let finished = call.await;
        self.0 = None;
        finished
    }
}

impl<F: Future<Output = (Head, Admission)> + Send + 'static> Drop for Watched<F> {
    fn drop(&mut self) {
        if let Some(call) = self.0.take()
            && !std::thread::panicking()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async {
                let (head, admission) = call.await;
                let timeout = head.err().filter(|problem| matches!(problem, Problem::TimedOut(_)));
                admission.settle(timeout.and_then(|problem| problem.outcome()));
            });
        }
    }
}
