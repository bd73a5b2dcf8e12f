//! A call's way through the pipelines of a route's upstreams.

use std::time::Duration;

use fusebox::{Error, Outcome};
use fusebox_upstream::ResponseBody;
use http::{Response, StatusCode, Version};
use smallvec::SmallVec;

use crate::answer::Answer;
use crate::attempt::{Journey, attempt, judge};
use crate::call::Call;
use crate::headers;
use crate::problem::Problem;
use crate::targets::Targets;
use crate::upload::{ClientBody, Upload};

/// Why the client's answer is not simply the upstream's.
#[derive(Debug)]
pub(crate) enum Failure {
    /// With how long the upstream may pause in taking the rest of the upload.
    Answered(Box<Response<ResponseBody<Upload>>>, ClientBody, Duration),
    Unanswered(Problem),
}

impl Failure {
    pub(crate) fn into_response(self, call: &Call) -> Response<Answer> {
        match self {
            Self::Answered(response, body, limit) => {
                pass_on(*response, &body, limit).map(Answer::Settled)
            }
            Self::Unanswered(problem) => problem.response(call.kind),
        }
    }
}

/// With the call, for the fallbacks.
#[derive(Debug)]
pub(crate) struct Failed {
    pub(crate) failure: Failure,
    pub(crate) call: Box<Call>,
}

pub(crate) async fn exchange(
    targets: &Targets,
    call: Box<Call>,
) -> Result<Response<Answer>, Box<Failed>> {
    let failed = |failure, call| Err(Box::new(Failed { failure, call }));
    let mut tried = SmallVec::<[usize; 4]>::new();
    let (mut index, pipeline) = targets.choose(&call, &tried);
    let mut journey = Box::new(Journey {
        call,
        run: pipeline.start_owned(),
        at_head: Outcome::Success,
    });
    let mut detours = 1..targets.all.len();
    loop {
        if let Err(rejection) = journey.run.admit().await {
            // Another worker may have taken the last probe since the choice was made.
            if matches!(rejection, Error::BreakerOpen(_))
                && tried.is_empty()
                && detours.next().is_some()
            {
                let (other, pipeline) = targets.choose(&journey.call, &tried);
                if pipeline.breaker().is_none_or(fusebox::Breaker::would_admit) {
                    index = other;
                    journey.run = pipeline.start_owned();
                    continue;
                }
            }
            return failed(Failure::Unanswered(rejection.into()), journey.call);
        }
        let limit = if journey.call.body.is_empty() {
            Duration::MAX
        } else {
            journey.run.time_left()
        };
        let ended;
        (ended, journey) = attempt(targets.all[index].clone(), journey).await;
        let Journey { call, run, .. } = &mut *journey;

        let outcome = ended.as_ref().map_or(Outcome::Failure, judge);
        let ended = match ended {
            Ok(Ok(response)) if !run.pipeline().is_failure(&outcome) => {
                return Ok(Answer::settling(
                    pass_on(response, &call.body, limit),
                    journey,
                    outcome,
                ));
            }
            Ok(Err(problem)) if !problem.is_upstreams_fault() => {
                run.release();
                return failed(Failure::Unanswered(problem), journey.call);
            }
            other => other,
        };
        let last = if call.can_be_sent_again() {
            run.conclude(ended, |_| outcome)
        } else {
            Some(run.conclude_last(ended, |_| outcome))
        };
        if let Some(last) = last {
            let failure = match last.map_err(Error::into_inner) {
                Ok(response) => Failure::Answered(Box::new(response), call.body.clone(), limit),
                Err(error) => Failure::Unanswered(error.unwrap_or_else(Problem::from)),
            };
            return failed(failure, journey.call);
        }

        call.body.stop_reader();
        tried.push(index);
        if targets.all.len() > 1 {
            run.back_off().await;
            let (other, pipeline) = targets.choose(call, &tried);
            if run.reroute(pipeline) {
                index = other;
            }
        }
    }
}

/// Makes an upstream's answer the client's. If it came early, the upload goes on beside it.
fn pass_on(
    mut response: Response<ResponseBody<Upload>>,
    body: &ClientBody,
    limit: Duration,
) -> Response<ResponseBody<Upload>> {
    if body.is_being_read() {
        let finished = response.body_mut().finish_upload();
        let body = body.clone();
        tokio::spawn(async move {
            let finished = async {
                finished.await;
                Ok(())
            };
            if tokio::try_join!(finished, body.sent(limit)).is_err() {
                body.stop_reader();
            }
        });
    }
    headers::remove_hop_by_hop(response.headers_mut());
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        crate::call::ask_for_websocket(response.headers_mut());
    }
    *response.version_mut() = Version::HTTP_11;
    response
}
