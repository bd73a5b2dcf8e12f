//! Doing one action to a consumer's dead letters.

use std::sync::Arc;
use std::time::Duration;

use fusebox::{ErrorType, HasErrorType};
use fusebox_queue::dead_letters::{DeadLetterQueue, Letter, Pass, Reader, Selection, Skipped};
use fusebox_queue::headers::REASON;
use fusebox_queue::http::Endpoint;
use fusebox_queue::{Failure, Handler, SourceError};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;

use super::wire::{Action, Line};

/// A client that reads nothing for this long has left, and must not keep letters from others.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);

/// A replay ends once the endpoint has been unavailable to this many letters in a row.
const MAX_UNAVAILABLE: u32 = 3;
const UNAVAILABLE_STATUSES: [u16; 4] = [429, 502, 503, 504];

/// Runs passes over one consumer's dead letters, whatever its broker.
#[derive(Clone)]
pub(crate) struct Passes(Arc<Run>);

type Run = dyn Fn(Action, Selection, Sender<Line>) -> BoxFuture<'static, ()> + Send + Sync;

struct Runner<Q> {
    consumer: String,
    queue: Q,
    endpoint: Endpoint,
    time_limit: Duration,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(
        "stopped, since the endpoint was unavailable to {MAX_UNAVAILABLE} letters in a row; run this again once it is up, or give the ids of other letters"
    )]
    Unavailable,
    #[error("the endpoint took {id}, but another replay may deliver it again: {error}")]
    NotRemoved { id: String, error: SourceError },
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
        let runner = Arc::new(Runner {
            consumer: consumer.into(),
            queue,
            endpoint,
            time_limit,
        });
        Self(Arc::new(move |action, selection, lines| {
            let runner = runner.clone();
            Box::pin(async move {
                let last = match runner.run(action, selection, &lines).await {
                    Ok(Skipped {
                        of_others,
                        unnamed,
                        missing,
                        ..
                    }) => Line::End {
                        of_others,
                        unnamed,
                        missing,
                    },
                    Err(error) => Line::Error {
                        error: error.to_string(),
                    },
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
    lines
        .send_timeout(line, CLIENT_TIMEOUT)
        .await
        .map_err(|_| Error::ClientLeft)
}

/// Whether a failure says that the endpoint is down or overloaded. A status that the letter was
/// dead-lettered for does not, or a few such letters would block all those behind them.
fn is_unavailable(failure: &Failure, letter: &Letter) -> bool {
    let Some(error_type) = failure.error_type() else {
        return false;
    };
    let reason = String::from_utf8_lossy(letter.message.header(REASON).unwrap_or_default());
    let is_new = reason.split(' ').next() != Some(&error_type.to_string());
    failure.retry_after().is_some()
        || [ErrorType::HTTP_CONNECTIVITY, ErrorType::TIMEOUT].contains(&error_type)
        || is_new
            && UNAVAILABLE_STATUSES
                .map(ErrorType::http)
                .contains(&error_type)
}

impl<Q: DeadLetterQueue> Runner<Q> {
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
        send(
            lines,
            Line::Start {
                total: pass.total(),
            },
        )
        .await?;
        let mut unavailable = 0;
        while let Some(letter) = pass.next().await? {
            let line = match action {
                Action::List => Line::Listed(letter.into()),
                Action::Show => Line::Shown(letter.into()),
                Action::Drop => self.remove(pass, &letter.id, "dropped").await?,
                Action::Replay => match self.deliver(&letter).await {
                    Ok(()) => {
                        unavailable = 0;
                        let removed = self.remove(pass, &letter.id, "replayed").await;
                        removed.map_err(|error| Error::NotRemoved {
                            id: letter.id,
                            error,
                        })?
                    }
                    Err(failure) => {
                        unavailable = if is_unavailable(&failure, &letter) {
                            unavailable + 1
                        } else {
                            0
                        };
                        Line::Failed {
                            id: letter.id,
                            error: failure.to_string(),
                        }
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
        timeout(limit, self.endpoint.handle(letter.for_replay()))
            .await
            .unwrap_or_else(|_| {
                Err(Failure::new(
                    ErrorType::TIMEOUT,
                    format_args!("no response within {limit:?}"),
                ))
            })
    }

    async fn remove(
        &self,
        pass: &mut Pass<impl Reader>,
        id: &str,
        verb: &str,
    ) -> Result<Line, SourceError> {
        pass.remove().await?;
        tracing::info!(consumer = self.consumer, ?id, "{verb} a dead letter");
        Ok(Line::Removed { id: id.into() })
    }
}
