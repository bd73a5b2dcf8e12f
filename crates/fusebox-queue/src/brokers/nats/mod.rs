//! A durable pull consumer of NATS JetStream.

mod advisories;
mod connection;
mod consumer;
mod dispatcher;
mod headers;
mod instance;
mod letters;
mod pull;
mod receipt;
mod recovery;

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_nats::Subscriber;
use futures_util::stream::SelectAll;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use letters::Letters;
pub use receipt::Receipt;

use self::connection::Connection;
use self::consumer::Info;
use self::instance::CurrentConsumer;
use self::pull::{Interrupted, Pulled, Puller};
use crate::source::Done;
use crate::{Delivery, Intake, Source, SourceError};

const USING: &str = "use the NATS consumer";

/// The NATS consumer to read. The stream and the consumer must exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// The server's `nats://` or `tls://` URL, with `user:password@` or `token@` if need be. Commas
    /// separate several servers.
    pub url: String,
    /// The stream's name.
    pub stream: String,
    /// The consumer's name.
    pub consumer: String,
    /// The subject for dead letters. Some stream must store it.
    pub dead_letter: String,
    /// A `.creds` file, with a user's JWT and seed.
    pub credentials_file: Option<PathBuf>,
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Options")
            .field(&self.stream)
            .field(&self.consumer)
            .finish_non_exhaustive()
    }
}

/// The [`Source`] for NATS JetStream. It needs a tokio runtime.
#[derive(Debug)]
pub struct Nats {
    options: Options,
    connection: OnceCell<Connection>,
    /// The advisories, which are subscribed to before the first pull, and wait for
    /// [`Source::watch`].
    advisories: Mutex<Option<SelectAll<Subscriber>>>,
    consumer: Mutex<Option<CurrentConsumer>>,
    /// Lets one request at a time ask about the consumer.
    refreshing: tokio::sync::Mutex<()>,

    /// Whether a message has arrived since the last idle check.
    has_received: AtomicBool,
}

impl Nats {
    /// Creates the source, which connects on first use.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            connection: OnceCell::new(),
            advisories: Mutex::default(),
            consumer: Mutex::default(),
            refreshing: tokio::sync::Mutex::default(),

            has_received: AtomicBool::new(false),
        }
    }

    async fn connection(&self) -> Result<&Connection, SourceError> {
        self.connection
            .get_or_try_init(|| Box::pin(self.connect()))
            .await
    }

    async fn connect(&self) -> Result<Connection, SourceError> {
        let connection = Connection::open(&self.options).await?;
        let advisories = advisories::subscribe(&connection.client, &self.options).await;
        *self.advisories.lock() = Some(advisories.map_err(SourceError::of(USING))?);
        Ok(connection)
    }

    async fn check(&self, connection: &Connection, info: &Info) -> Done {
        let Options {
            stream,
            dead_letter,
            ..
        } = &self.options;
        if let Some(unsupported) = info.config.unsupported() {
            return Err(SourceError::new(USING, unsupported));
        }
        if info.config.receives(dead_letter)
            && connection
                .stream_of(dead_letter)
                .await
                .is_ok_and(|found| found.as_ref() == Some(stream))
        {
            let why =
                "it would be given its own dead letters; give it a filter that leaves them out";
            return Err(SourceError::new(USING, why));
        }
        Ok(())
    }

    async fn recover(
        &self,
        connection: &Connection,
        intake: &Intake<Receipt>,
        pull: &Interrupted,
    ) -> Done {
        let (info, dispatcher) = self.dispatcher(connection, intake).await?;
        let mut recovery = dispatcher.consumer.recovery.lock().await;
        let found = recovery.recover(connection, &dispatcher, pull, &info).await;
        let doing = "look in the stream for a message that the NATS client cannot parse";
        if found.map_err(SourceError::of(doing))? {
            return Ok(());
        }
        Err(SourceError::new(
            "pull from NATS",
            "the connection was lost",
        ))
    }

    async fn reply(&self, receipt: &Receipt, payload: &'static str) -> Done {
        const DOING: &str = "settle a message in NATS";
        let connection = self.connection.get();
        let connection =
            connection.ok_or_else(|| SourceError::new(DOING, "it is not connected"))?;
        if !receipt.is_trusted(connection.generation.load(Relaxed)) {
            Box::pin(self.confirm(connection, receipt)).await?;
        }
        if self.is_lost(receipt) {
            return Err(SourceError::new(
                DOING,
                "its stream or consumer has been deleted",
            ));
        }
        let sent = connection
            .client
            .publish(receipt.reply.clone(), payload.into())
            .await;
        sent.map_err(SourceError::of(DOING))
    }
}

impl Source for Nats {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        let connection = self.connection().await?;
        let (info, dispatcher) = self.dispatcher(connection, intake).await?;
        self.check(connection, &info).await?;
        let mut puller = Puller::new(connection, &dispatcher, info.delivered).await?;
        let generation = dispatcher.consumer.generation.load(Relaxed);
        // In a new generation, the next fetch starts by refreshing about the consumer again.
        while let Some(demand) = intake.demand(|demand| demand.wanted > 0).await
            && connection.generation.load(Relaxed) == generation
            && !dispatcher.consumer.is_gone.load(Relaxed)
        {
            let outcome = puller.pull(demand).await.inspect_err(|_| {
                connection.generation.fetch_add(1, Relaxed);
            });
            match outcome? {
                Pulled::Nothing => {}
                Pulled::Messages => {
                    self.has_received.store(true, Relaxed);
                    intake.set_obstacle(None);
                }
                Pulled::Interrupted(pull) => {
                    drop(puller);
                    return Box::pin(self.recover(connection, intake, &pull)).await;
                }
            }
        }
        Ok(())
    }

    async fn watch(&self, intake: &Intake<Receipt>) {
        self.watch_server(intake).await;
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        self.reply(receipt, "").await
    }

    async fn hand_back(&self, receipt: &Receipt) -> Done {
        self.reply(receipt, "-NAK").await
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        letters::store(
            self.connection().await?,
            &self.options.dead_letter,
            delivery,
            reason,
        )
        .await
    }

    fn lease(&self) -> Option<Duration> {
        self.config(consumer::Config::lease)
    }

    async fn renew(&self, receipt: &Receipt) -> Done {
        self.reply(receipt, "+WPI").await
    }

    fn is_lost(&self, receipt: &Receipt) -> bool {
        receipt.consumer.is_gone.load(Relaxed)
    }

    fn max_unacked(&self) -> Option<usize> {
        self.config(consumer::Config::max_unacked)?
    }

    async fn close(&self) -> Done {
        let Some(connection) = self.connection.get() else {
            return Ok(());
        };
        connection
            .client
            .flush()
            .await
            .map_err(SourceError::of("finish with NATS"))
    }
}
