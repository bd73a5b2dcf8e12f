//! One request to an upstream, up to the head of its answer.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use fusebox::pipeline::{Elapsed, Run};
use fusebox::{Outcome, Pipeline};
use fusebox_upstream::{Client, ResponseBody};
use http::request::Parts;
use http::{Request, Response};
use tokio::runtime::Handle;

use crate::problem::Problem;
use crate::upload::{ClientBody, Upload};

pub(crate) type Head = Result<Response<ResponseBody<Upload>>, Problem>;

/// The run comes back with the result, for whatever follows the head.
type Ended = (Result<Head, Elapsed>, Run<Pipeline>);

/// The time limit and the breaker's timer both start once the client has sent its body.
pub(crate) fn attempt(
    client: Client<Upload>,
    head: Parts,
    body: ClientBody,
    mut run: Run<Pipeline>,
) -> impl Future<Output = Ended> {
    Watched(Some(Box::pin(async move {
        let request = Request::from_parts(head, body.read());
        let mut response = pin!(async { Ok(client.send(request).await?) });
        let mut early = None;
        if body.is_being_read() {
            early = tokio::select! {
                biased;
                head = &mut response => Some(Ok(head)),
                sent = body.sent(run.time_left()) => sent.err().map(|problem| Ok(Err(problem))),
            };
            run.restart_timers();
        }
        let head = match early {
            Some(head) => head,
            None => run.attempt(response).await,
        };
        run.stop_timer();
        (head, run)
    })))
}

pub(crate) fn judge(head: &Head) -> Outcome {
    match head {
        Ok(response) => fusebox::http::judge_head(response.status(), response.headers()),
        Err(problem) => problem.outcome(),
    }
}

/// Carries on with a call whose client has gone, since clients that give up early must not hide an
/// upstream that hangs. All that such a call may record is a timeout.
pub(crate) fn keep_watching(call: impl Future<Output = ()> + Send + 'static) {
    if !std::thread::panicking()
        && let Ok(runtime) = Handle::try_current()
    {
        runtime.spawn(call);
    }
}

struct Watched<F: Future<Output = Ended> + Send + 'static>(Option<Pin<Box<F>>>);

impl<F: Future<Output = Ended> + Send + 'static> Future for Watched<F> {
    type Output = Ended;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Ended> {
        let ended = ready!(self.0.as_mut().map_or(Poll::Pending, |call| call.as_mut().poll(cx)));
        self.0 = None;
        Poll::Ready(ended)
    }
}

impl<F: Future<Output = Ended> + Send + 'static> Drop for Watched<F> {
    fn drop(&mut self) {
        let Some(call) = self.0.take() else { return };
        keep_watching(async {
            match call.await {
                (timeout @ (Err(_) | Ok(Err(Problem::UpstreamStalled))), mut run) => {
                    drop(run.conclude_last(timeout, judge))
                }
                (_, mut run) => run.release(),
            }
        });
    }
}
