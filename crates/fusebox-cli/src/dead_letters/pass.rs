//! Doing one action to a consumer's dead letters.

use std::sync::Arc;
use std::time::Duration;

use fusebox::{ErrorType, HasErrorType};
use fusebox_queue::dead_letters::{DeadLetterQueue, Letter, Pass, Reader, Selection, Skipped};
use fusebox_queue::http::Endpoint;
use fusebox_queue::{Failure, Handler, SourceError};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;

use super::wire::{Action, Line};

/// How long a command waits for another's pass to end.
pub(super) const TURN_WAIT: Duration = Duration::from_secs(30);

/// A client that reads nothing for this long has left, and must not keep letters from others.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);

/// A replay ends once the endpoint has been unavailable to this many letters in a row.
const MAX_UNAVAILABLE: u32 = 3;

/// Runs passes over one consumer's dead letters, whatever its broker.
#[derive(Clone)]
pub(crate) struct Passes(Arc<Run>);

type Run = dyn Fn(Action, Selection, Sender<Line>) -> BoxFuture<'static, ()> + Send + Sync;

struct Target<Q> {
    consumer: String,
    queue: Q,
    endpoint: Endpoint,
    time_limit: Duration,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("stopped, since the endpoint is unavailable; the other letters are as they were")]
    Unavailable,
    #[error("the client has left")]
    ClientLeft,
}

impl Passes {
    pub(crate) fn new(
        consumer: &str,
        queue: impl DeadLetterQueue + Send + 'static,
        endpoint: Endpoint,
        time_limit: Duration,
    ) -> Self {
        let target = Arc::new(Target { consumer: consumer.into(), queue, endpoint, time_limit });
        Self(Arc::new(move |action, selection, lines| {
            let target = target.clone();
            Box::pin(async move {
                let last = match target.run(action, selection, &lines).await {
                    Ok(Skipped { of_others, unnamed, missing, .. }) => {
                        Line::End { of_others, unnamed, missing }
                    }
                    Err(error) => Line::Error { error: error.to_string() },
                };
                _ = send(&lines, last).await;
            })
        }))
    }

    pub(super) async fn run(&self, action: Action, selection: Selection, lines: Sender<Line>) {
        (self.0)(action, selection, lines).await;
    }
}

async fn send(lines: &Sender<Line>, line: Line) -> Result<(), Error> {
    lines.send_timeout(line, CLIENT_TIMEOUT).await.map_err(|_| Error::ClientLeft)
}

fn is_unavailable(failure: &Failure) -> bool {
    let types = [ErrorType::HTTP_CONNECTIVITY, ErrorType::TIMEOUT];
    failure.retry_after().is_some() || failure.error_type().is_some_and(|it| types.contains(&it))
}

impl<Q: DeadLetterQueue> Target<Q> {
    async fn run(
        &self,
        action: Action,
        selection: Selection,
        lines: &Sender<Line>,
    ) -> Result<Skipped, Error> {
        let mut pass = Pass::open(&self.queue, &self.consumer, selection).await?;
        let done = self.act(action, &mut pass, lines).await;
        let skipped = pass.close().await;
        done.and(skipped.map_err(Error::from))
    }

    async fn act(
        &self,
        action: Action,
        pass: &mut Pass<impl Reader>,
        lines: &Sender<Line>,
    ) -> Result<(), Error> {
        send(lines, Line::Start { total: pass.total() }).await?;
        let mut unavailable = 0;
        while let Some(letter) = pass.next().await? {
            let line = match action {
                Action::List => Line::Listed(letter.into()),
                Action::Show => Line::Shown(letter.into()),
                Action::Drop => self.remove(pass, letter.id, "dropped").await?,
                Action::Replay => match self.deliver(&letter).await {
                    Ok(()) => {
                        unavailable = 0;
                        self.remove(pass, letter.id, "replayed").await?
                    }
                    Err(failure) => {
                        unavailable = if is_unavailable(&failure) { unavailable + 1 } else { 0 };
                        Line::Failed { id: letter.id, error: failure.to_string() }
                    }
                },
            };
            send(lines, line).await?;
            if unavailable == MAX_UNAVAILABLE {
                return Err(Error::Unavailable);
            }
        }
        Ok(())
    }

    async fn deliver(&self, letter: &Letter) -> Result<(), Failure> {
        let limit = self.time_limit;
        timeout(limit, self.endpoint.handle(letter.for_replay())).await.unwrap_or_else(|_| {
            Err(Failure::new(ErrorType::TIMEOUT, format_args!("no response within {limit:?}")))
        })
    }

    async fn remove(
        &self,
        pass: &mut Pass<impl Reader>,
        id: String,
        verb: &str,
    ) -> Result<Line, Error> {
        pass.remove().await?;
        tracing::info!(consumer = self.consumer, ?id, "{verb} a dead letter");
        Ok(Line::Removed { id })
    }
}
