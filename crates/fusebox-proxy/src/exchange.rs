//! A request's way through its route's pipeline, and what the client gets for it.

use std::time::Duration;

use fusebox::http::is_safe_to_repeat;
use fusebox::pipeline::Run;
use fusebox::{Error, Outcome, Pipeline};
use fusebox_upstream::{Client, ResponseBody};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, Version};
use http_body::Body;
use hyper::body::Incoming;

use crate::answer::Answer;
use crate::attempt::{attempt, judge};
use crate::meter::{Count, Tallies};
use crate::problem::Problem;
use crate::upload::{ClientBody, Upload};
use crate::{Route, headers};

/// Media types whose bodies need never end, so the head alone must settle the call.
const ENDLESS: [&str; 4] = [
    "text/event-stream",
    "multipart/x-mixed-replace",
    "application/x-ndjson",
    "application/stream+json",
];

/// A route as one worker serves it.
#[derive(Debug)]
pub(crate) struct Lane {
    pub(crate) route: Route,
    pub(crate) host: HeaderValue,
    pub(crate) client: Client<Upload>,
    pub(crate) tallies: Tallies,
}

/// Why the client's answer is not simply the upstream's.
enum Failure {
    Answered(Response<ResponseBody<Upload>>, ClientBody, Duration),
    Unanswered(Problem),
}

/// Counts how a request ended, even if it is dropped.
struct Ending<'a>(&'a Tallies, Count);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.add(self.1);
    }
}

impl Lane {
    pub(crate) async fn serve(&self, request: Request<Incoming>) -> Response<Answer> {
        let fallback =
            self.route.fallback.as_ref().filter(|it| it.methods.contains(request.method()));
        let mut ending = Ending(&self.tallies, Count::Hangup);
        let exchanged = self.exchange(request).await;
        match &exchanged {
            Ok(_) => {}
            Err(Failure::Answered(..)) => self.tallies.add(Count::BadAnswer),
            Err(Failure::Unanswered(problem)) => self.tallies.add(problem.count()),
        }
        let response = match (exchanged, fallback) {
            (Ok(response), _) => response,
            (Err(Failure::Unanswered(problem)), _) if problem.is_clients_fault() => {
                problem.response()
            }
            (Err(_), Some(fallback)) => {
                self.tallies.add(Count::StaticFallback);
                fallback.response()
            }
            (Err(Failure::Unanswered(problem)), None) => problem.response(),
            (Err(Failure::Answered(response, body, limit)), None) => {
                pass_on(response, body, limit).map(Answer::Settled)
            }
        };
        ending.1 = response.status().into();
        response
    }

    async fn exchange(&self, request: Request<Incoming>) -> Result<Response<Answer>, Failure> {
        let (pipeline, (mut head, body)) = (&self.route.pipeline, request.into_parts());
        let is_safe = pipeline.may_retry() && is_safe_to_repeat(&head.method, &head.headers);
        let body = ClientBody::new(body, is_safe);
        let mut run = pipeline.clone().start_owned();
        loop {
            run.admit().await.map_err(|rejection| Failure::Unanswered(rejection.into()))?;
            let limit = if body.is_empty() { Duration::MAX } else { run.time_left() };
            let spare = pipeline.may_retry().then(|| head.clone());
            let ended;
            (ended, run) = attempt(self.client.clone(), head, body.clone(), run).await;

            let outcome = ended.as_ref().map_or(Outcome::Failure, judge);
            let ended = match ended {
                Ok(Ok(response)) if !pipeline.is_failure(&outcome) => {
                    return Ok(settle_later(pass_on(response, body, limit), run, outcome));
                }
                Ok(Err(problem)) if problem.is_clients_fault() => {
                    run.release();
                    return Err(Failure::Unanswered(problem));
                }
                failed => failed,
            };
            let was_never_sent =
                matches!(&ended, Ok(Err(Problem::Upstream(error))) if error.was_never_sent());
            let last = match spare.filter(|_| (is_safe || was_never_sent) && body.can_replay()) {
                None => run.conclude_last(ended, |_| outcome),
                Some(spare) => {
                    head = spare;
                    let Some(last) = run.conclude(ended, |_| outcome) else { continue };
                    last
                }
            };
            return Err(match last.map_err(Error::into_inner) {
                Ok(response) => Failure::Answered(response, body, limit),
                Err(error) => Failure::Unanswered(error.unwrap_or_else(Problem::from)),
            });
        }
    }
}

/// Makes an upstream's answer the client's. If it came early, the upload goes on beside it.
fn pass_on(
    mut response: Response<ResponseBody<Upload>>,
    body: ClientBody,
    limit: Duration,
) -> Response<ResponseBody<Upload>> {
    if body.is_being_read() {
        let finished = response.body_mut().finish_upload();
        tokio::spawn(async move {
            tokio::select! {
                () = finished => {}
                Err(_stalled) = body.sent(limit) => {}
            }
        });
    }
    headers::remove_hop_by_hop(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    response
}

/// Leaves it to the body's end to settle the call, unless there is no end to wait for.
fn settle_later(
    response: Response<ResponseBody<Upload>>,
    mut run: Run<Pipeline>,
    at_head: Outcome,
) -> Response<Answer> {
    let content_type = response.headers().get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let is_endless = ENDLESS.iter().any(|endless| content_type.starts_with(endless.as_bytes()));
    if is_endless || response.body().is_end_stream() {
        run.settle(at_head);
        return response.map(Answer::Settled);
    }
    response.map(|body| Answer::unsettled(body, run, at_head))
}
