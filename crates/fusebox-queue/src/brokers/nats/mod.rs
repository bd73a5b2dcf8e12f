//! A durable pull consumer of NATS JetStream.

mod connection;
mod consumer;
mod headers;
mod letters;
mod pull;
mod receipt;
mod unreadable;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_nats::Subscriber;
use futures_util::StreamExt;
use futures_util::stream::{SelectAll, select_all};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::time::{MissedTickBehavior, interval, sleep};

pub use letters::Letters;
pub use receipt::Receipt;

use self::connection::{ApiError, Connection};
use self::consumer::Info;
use self::pull::{Interrupted, Pulled, Puller};
use self::receipt::{Incarnation, Receiver};
use self::unreadable::Unreadable;
use crate::source::Done;
use crate::{Delivery, Intake, Source, SourceError};

const USING: &str = "use the NATS consumer";
const NO_SUCH_CONSUMER: u32 = 10014;
const NO_SUCH_STREAM: u32 = 10059;

/// How often a subscriber that receives nothing asks the server why.
const IDLE_CHECK: Duration = Duration::from_secs(5);

/// Where the messages are. The stream and its consumer must exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// `nats://` or `tls://`, with `user:password@` or `token@` if need be. Commas separate several.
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

/// Without the URL, which may hold a password.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Options")
            .field(&self.stream)
            .field(&self.consumer)
            .finish_non_exhaustive()
    }
}

/// The [`Source`]. It needs a tokio runtime.
#[derive(Debug)]
pub struct Nats {
    options: Options,
    connection: OnceCell<Connection>,
    /// They are subscribed to before the first pull, and wait here for [`Source::watch`].
    advisories: Mutex<Option<SelectAll<Subscriber>>>,
    consumer: Mutex<Option<Arc<Incarnation>>>,
    /// Lets one request at a time ask about the consumer.
    asking: tokio::sync::Mutex<()>,
    unreadable: tokio::sync::Mutex<Unreadable>,
    /// Whether a message has arrived since the last idle check.
    has_received: AtomicBool,
}

impl Nats {
    /// It connects on first use.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            connection: OnceCell::new(),
            advisories: Mutex::default(),
            consumer: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
            unreadable: tokio::sync::Mutex::default(),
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
        let Options {
            stream, consumer, ..
        } = &self.options;
        let subject = |event| format!("$JS.EVENT.ADVISORY.CONSUMER.{event}.{stream}.{consumer}");
        let client = &connection.client;
        let deleted = client.subscribe(subject("DELETED")).await;
        let spent = client
            .queue_subscribe(subject("MAX_DELIVERIES"), "fusebox".into())
            .await;
        let both: Result<Vec<_>, _> = [deleted, spent].into_iter().collect();
        *self.advisories.lock() = Some(select_all(both.map_err(SourceError::of(USING))?));
        Ok(connection)
    }

    /// Asks the server about the consumer. If it is gone, or is a new one, old receipts are void.
    async fn look(&self, connection: &Connection) -> Result<(Info, Arc<Incarnation>), SourceError> {
        let doubts = connection.doubts.load(Relaxed);
        let api = format!(
            "CONSUMER.INFO.{}.{}",
            self.options.stream, self.options.consumer
        );
        let info = connection.request::<Info>(api, None).await;
        let mut current = self.consumer.lock();
        let is_gone = |known: &mut Arc<Incarnation>| match &info {
            Ok(info) => !info.was_created_at(known.created),
            Err(ApiError::Refused { code, .. }) => {
                matches!(*code, NO_SUCH_CONSUMER | NO_SUCH_STREAM)
            }
            Err(_) => false,
        };
        if let Some(gone) = current.take_if(is_gone) {
            gone.is_gone.store(true, Relaxed);
        }
        let info = info.map_err(SourceError::of(USING))?;
        let consumer = current.get_or_insert_with(|| {
            Arc::new(Incarnation {
                created: info.created(),
                config: Mutex::default(),
                is_gone: AtomicBool::new(false),
                confirmed_at: Mutex::new(Instant::now()),
                doubts: AtomicU64::new(doubts),
            })
        });
        *consumer.config.lock() = Arc::new(info.config.clone());
        *consumer.confirmed_at.lock() = Instant::now();
        consumer.doubts.store(doubts, Relaxed);
        Ok((info, consumer.clone()))
    }

    /// Looks at the consumer, and prepares to take its messages.
    async fn receiver<'a>(
        &'a self,
        connection: &Connection,
        intake: &'a Intake<Receipt>,
    ) -> Result<(Info, Receiver<'a>), SourceError> {
        let _asking = self.asking.lock().await;
        let (info, consumer) = self.look(connection).await?;
        let config = consumer.config.lock().clone();
        Ok((
            info,
            Receiver {
                intake,
                options: &self.options,
                consumer,
                config,
            },
        ))
    }

    async fn check(&self, connection: &Connection, info: &Info) -> Done {
        let Options {
            stream,
            dead_letter,
            ..
        } = &self.options;
        if let Some(objection) = info.config.objection() {
            return Err(SourceError::new(USING, objection));
        }
        if info.config.receives(dead_letter)
            && connection
                .stream_of(dead_letter)
                .await
                .is_ok_and(|it| it.as_ref() == Some(stream))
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
        let (info, receiver) = self.receiver(connection, intake).await?;
        let mut unreadable = self.unreadable.lock().await;
        let found = unreadable.recover(connection, &receiver, pull, &info).await;
        let doing = "look in the stream for a message that the NATS client cannot parse";
        if found.map_err(SourceError::of(doing))? {
            return Ok(());
        }
        Err(SourceError::new(
            "pull from NATS",
            "the connection was lost",
        ))
    }

    /// A message whose last delivery was lost, as in a crash, is still in the stream.
    async fn on_advisory(
        &self,
        connection: &Connection,
        intake: &Intake<Receipt>,
        advisory: &[u8],
    ) -> Done {
        #[derive(Deserialize)]
        struct Spent {
            stream_seq: u64,
            deliveries: u32,
        }
        let Ok(Spent {
            stream_seq,
            deliveries,
        }) = serde_json::from_slice(advisory)
        else {
            connection.doubts.fetch_add(1, Relaxed);
            _ = self.receiver(connection, intake).await;
            return Ok(());
        };
        tracing::warn!(
            sequence = stream_seq,
            "out of deliveries; it is read from the stream"
        );
        let (_, receiver) = self.receiver(connection, intake).await?;
        let stored = connection
            .next_stored(&self.options.stream, stream_seq, ">")
            .await;
        let stored = stored.map_err(SourceError::of("read a message that is out of deliveries"))?;
        if let Some(stored) = stored.filter(|stored| stored.seq == stream_seq) {
            receiver.deliver_stored(stored, deliveries.saturating_add(1));
        }
        Ok(())
    }

    async fn reply(&self, receipt: &Receipt, word: &'static str) -> Done {
        const DOING: &str = "settle a message in NATS";
        let connection = self.connection.get();
        let connection =
            connection.ok_or_else(|| SourceError::new(DOING, "it is not connected"))?;
        if !receipt.is_trusted(connection.doubts.load(Relaxed)) {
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
            .publish(receipt.reply.clone(), word.into())
            .await;
        sent.map_err(SourceError::of(DOING))
    }

    async fn confirm(&self, connection: &Connection, receipt: &Receipt) -> Done {
        let _asking = self.asking.lock().await;
        if self.is_lost(receipt) || receipt.is_trusted(connection.doubts.load(Relaxed)) {
            return Ok(());
        }
        self.look(connection).await.map(drop)
    }

    fn config<T>(&self, read: impl FnOnce(&consumer::Config) -> T) -> Option<T> {
        self.consumer
            .lock()
            .as_ref()
            .map(|consumer| read(&consumer.config.lock()))
    }
}

impl Source for Nats {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        let connection = self.connection().await?;
        let (info, receiver) = self.receiver(connection, intake).await?;
        self.check(connection, &info).await?;
        let mut puller = Puller::new(connection, &receiver, info.delivered).await?;
        let doubts = receiver.consumer.doubts.load(Relaxed);
        // After a doubt the next fetch starts with a new look at the consumer.
        while let Some(demand) = intake.demand(|demand| demand.wanted > 0).await
            && connection.doubts.load(Relaxed) == doubts
            && !receiver.consumer.is_gone.load(Relaxed)
        {
            let outcome = puller.pull(demand).await.inspect_err(|_| {
                connection.doubts.fetch_add(1, Relaxed);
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
        // A fetch reports a failure to connect.
        let connection = loop {
            match self.connection().await {
                Ok(connection) => break connection,
                Err(_) => sleep(IDLE_CHECK).await,
            }
        };
        let mut advisories = self.advisories.lock().take().unwrap_or_default();
        let mut checks = interval(IDLE_CHECK);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        checks.reset();
        loop {
            tokio::select! {
                Some(advisory) = advisories.next() => {
                    if let Err(error) = self.on_advisory(connection, intake, &advisory.payload).await {
                        tracing::error!(error = error.to_string(), "that message stays in the stream");
                    }
                }
                _ = checks.tick() => {
                    let mut obstacle = None;
                    if !self.has_received.swap(false, Relaxed) {
                        let looked = self.receiver(connection, intake).await;
                        obstacle = looked.ok().and_then(|(info, _)| info.obstacle());
                    }
                    intake.set_obstacle(obstacle);
                }
            }
        }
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
