//! Tells the current consumer from an earlier one of the same name.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use super::connection::{ApiError, Connection};
use super::consumer::{Config, Info};
use super::dispatcher::Dispatcher;
use super::recovery::Recovery;
use super::{Nats, Receipt, USING};
use crate::source::Done;
use crate::{Intake, Source, SourceError};

const NO_SUCH_CONSUMER: u32 = 10014;
const NO_SUCH_STREAM: u32 = 10059;

/// One consumer, from its creation to its deletion. The server does not check that an ack belongs
/// to the current consumer, so an old receipt would acknowledge a new message of the same number.
#[derive(Debug)]
pub(super) struct ConsumerInstance {
    created: jiff::Timestamp,
    pub(super) is_gone: AtomicBool,
    /// When the server last showed that this consumer still exists.
    pub(super) confirmed_at: Mutex<Instant>,
    /// The connection's generation as of `confirmed_at`.
    pub(super) generation: AtomicU64,
    pub(super) recovery: tokio::sync::Mutex<Recovery>,
}

/// The consumer as the server last described it.
#[derive(Clone, Debug)]
pub(super) struct CurrentConsumer {
    instance: Arc<ConsumerInstance>,
    config: Arc<Config>,
}

impl ConsumerInstance {
    fn new(info: &Info, generation: u64) -> Self {
        Self {
            created: info.created(),
            is_gone: AtomicBool::new(false),
            confirmed_at: Mutex::new(Instant::now()),
            generation: AtomicU64::new(generation),
            recovery: tokio::sync::Mutex::default(),
        }
    }
}

impl Nats {
    /// Asks the server about the consumer. If it is gone, or is a new one, old receipts are void.
    async fn refresh(
        &self,
        connection: &Connection,
    ) -> Result<(Info, CurrentConsumer), SourceError> {
        let generation = connection.generation.load(Relaxed);
        let api = format!(
            "CONSUMER.INFO.{}.{}",
            self.options.stream, self.options.consumer
        );
        let info = connection.request::<Info>(api, None).await;
        let mut current = self.consumer.lock();
        let is_gone = |known: &mut CurrentConsumer| match &info {
            Ok(info) => !info.was_created_at(known.instance.created),
            Err(ApiError::Refused { code, .. }) => {
                matches!(*code, NO_SUCH_CONSUMER | NO_SUCH_STREAM)
            }
            Err(_) => false,
        };
        if let Some(gone) = current.take_if(is_gone) {
            gone.instance.is_gone.store(true, Relaxed);
        }
        let info = info.map_err(SourceError::of(USING))?;
        let instance = match current.take() {
            Some(known) => known.instance,
            None => Arc::new(ConsumerInstance::new(&info, generation)),
        };
        *instance.confirmed_at.lock() = Instant::now();
        instance.generation.store(generation, Relaxed);
        let config = Arc::new(info.config.clone());
        Ok((
            info,
            current.insert(CurrentConsumer { instance, config }).clone(),
        ))
    }

    /// Asks the server about the consumer, and prepares to take its messages.
    pub(super) async fn dispatcher<'a>(
        &'a self,
        connection: &Connection,
        intake: &'a Intake<Receipt>,
    ) -> Result<(Info, Dispatcher<'a>), SourceError> {
        let _refreshing = self.refreshing.lock().await;
        let (info, current) = self.refresh(connection).await?;
        let dispatcher = Dispatcher {
            intake,
            options: &self.options,
            consumer: current.instance,
            config: current.config,
        };
        Ok((info, dispatcher))
    }

    /// Finds out whether the receipt's consumer still exists, unless another call just has.
    pub(super) async fn confirm(&self, connection: &Connection, receipt: &Receipt) -> Done {
        let _refreshing = self.refreshing.lock().await;
        if self.is_lost(receipt) || receipt.is_trusted(connection.generation.load(Relaxed)) {
            return Ok(());
        }
        self.refresh(connection).await.map(drop)
    }

    /// Reads the consumer's configuration, if the server has described it yet.
    pub(super) fn config<T>(&self, read: impl FnOnce(&Config) -> T) -> Option<T> {
        self.consumer
            .lock()
            .as_ref()
            .map(|current| read(&current.config))
    }
}
