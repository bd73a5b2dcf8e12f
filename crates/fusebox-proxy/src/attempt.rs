//! One request to an upstream, up to the head of its answer.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use fusebox::pipeline::{Elapsed, Run};
use fusebox::{Outcome, Pipeline};
use fusebox_upstream::{PooledConnection, ResponseBody, ReusePolicy, SendError};
use http::Response;
use tokio::runtime::Handle;

use crate::call::{Call, Kind};
use crate::problem::Problem;
use crate::targets::Target;
use crate::upload::Upload;

pub(crate) type Head = Result<Response<ResponseBody<Upload>>, Problem>;

/// A call on its way through its pipeline. It is boxed so that an attempt can take it along.
#[derive(Debug)]
pub(crate) struct Journey {
    pub(crate) call: Box<Call>,
    pub(crate) run: Run<Pipeline>,
    /// What the head of its answer said, while the body is still to come.
    pub(crate) at_head: Outcome,
}

type Ended = (Result<Head, Elapsed>, Box<Journey>);

/// How sending on one connection ended.
enum Sent {
    /// Another connection would change nothing.
    Settled(Head),
    SendError(SendError<Upload>),
}

impl From<Problem> for Sent {
    fn from(problem: Problem) -> Self {
        Self::Settled(Err(problem))
    }
}

impl From<Result<Response<ResponseBody<Upload>>, SendError<Upload>>> for Sent {
    fn from(sent: Result<Response<ResponseBody<Upload>>, SendError<Upload>>) -> Self {
        sent.map_or_else(Self::SendError, |response| Self::Settled(Ok(response)))
    }
}

pub(crate) fn attempt(
    target: Arc<Target>,
    mut journey: Box<Journey>,
) -> impl Future<Output = Ended> {
    Watched(Some(Box::pin(async move {
        let head = journey.deliver(&target).await;
        journey.run.stop_timer();
        let body = &journey.call.body;
        let head = match head {
            Ok(Ok(_) | Err(Problem::ClientStalled)) => head,
            _ if body.has_failed() => Ok(Err(Problem::ClientBrokeOff)),
            _ => head,
        };
        (head, journey)
    })))
}

impl Journey {
    /// A connection that was lost through no fault of the upstream's gets one more try, on another.
    async fn deliver(&mut self, target: &Target) -> Result<Head, Elapsed> {
        let mut wish = if self.call.kind == Kind::WebSocket {
            ReusePolicy::Upgrade
        } else {
            ReusePolicy::Any
        };
        let mut is_first = true;
        loop {
            let link = match self
                .run
                .attempt(pin!(target.client.connection(wish)))
                .await?
            {
                Ok(link) => link,
                Err(error) => return Ok(Err(error.into())),
            };
            let was_seen = std::mem::replace(&mut self.call.was_seen, true);
            let failed = match self.send(link, target).await? {
                Sent::Settled(head) => return Ok(head),
                Sent::SendError(failed) => failed,
            };
            if self.call.body.is_dawdling() && !failed.is_unprocessed {
                return Ok(Err(Problem::ClientStalled));
            }
            self.call.was_seen = was_seen || !failed.is_unprocessed;
            let is_worth_it = std::mem::take(&mut is_first)
                && (failed.is_stale_connection || failed.is_unprocessed);
            if !(is_worth_it && self.call.can_be_sent_again()) {
                return Ok(Err(failed.error.into()));
            }
            if wish == ReusePolicy::Any {
                wish = ReusePolicy::New;
            }
        }
    }

    /// The time limit and the breaker's timer both start once the client has sent its body.
    async fn send(
        &mut self,
        link: PooledConnection<Upload>,
        target: &Target,
    ) -> Result<Sent, Elapsed> {
        let Self { call, run, .. } = self;
        let mut response = pin!(match call.request_to(target) {
            Ok(request) => link.send(request),
            Err(problem) => return Ok(problem.into()),
        });
        if call.body.is_being_read() {
            let early = tokio::select! {
                biased;
                head = &mut response => Some(head.into()),
                sent = call.body.sent(run.time_left()) => sent.err().map(Sent::from),
            };
            run.restart_timers();
            if call.body.take_was_slow() {
                run.restart_deadline();
            }
            if let Some(early) = early {
                return Ok(early);
            }
        }
        run.attempt(response).await.map(Sent::from)
    }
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
        let ended = ready!(
            self.0
                .as_mut()
                .map_or(Poll::Pending, |call| call.as_mut().poll(cx))
        );
        self.0 = None;
        Poll::Ready(ended)
    }
}

impl<F: Future<Output = Ended> + Send + 'static> Drop for Watched<F> {
    fn drop(&mut self) {
        let Some(call) = self.0.take() else { return };
        keep_watching(async {
            match call.await {
                (timeout @ (Err(_) | Ok(Err(Problem::UpstreamStalled))), mut journey) => {
                    drop(journey.run.conclude_last(timeout, judge))
                }
                (_, mut journey) => journey.run.release(),
            }
        });
    }
}
