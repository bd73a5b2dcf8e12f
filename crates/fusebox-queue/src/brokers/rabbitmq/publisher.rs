//! Confirmed publishing, on a connection of its own. In a memory or disk alarm the broker stops
//! reading from a connection that publishes, and that must not hold up acknowledgements.

use std::time::Duration;

use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionStatus};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::transport;
use crate::SourceError;

pub(super) const CONFIRM_TIMEOUT: Duration = Duration::from_secs(5);
const BLOCK_CHECK: Duration = Duration::from_millis(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Publisher {
    url: String,
    open: Mutex<Option<(Connection, Option<Channel>)>>,
    /// The connection's status, to be read while a blocked publish holds `open`.
    status: parking_lot::Mutex<Option<ConnectionStatus>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum PublishError {
    #[error(transparent)]
    Connect(#[from] SourceError),
    #[error(transparent)]
    Client(#[from] lapin::Error),
    #[error("the broker blocks publishers, because of a memory or disk alarm")]
    Blocked,
    #[error("the broker has not confirmed it in {CONFIRM_TIMEOUT:?}")]
    Unconfirmed,
    #[error("there is no queue `{0}`")]
    NoQueue(String),
    #[error("the queue `{0}` refused it")]
    Refused(String),
}

/// Leaves out the URL, which may hold a password.
impl std::fmt::Debug for Publisher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Publisher").finish_non_exhaustive()
    }
}

impl Publisher {
    /// Creates a publisher, which connects on first use.
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            open: Mutex::default(),
            status: parking_lot::Mutex::default(),
        }
    }

    fn is_blocked(&self) -> bool {
        self.status
            .lock()
            .as_ref()
            .is_some_and(|status| status.connected() && status.blocked())
    }

    /// Waits for `publishing`, but not for long, nor through an alarm. What was sent may still be
    /// stored after this has failed.
    pub(super) async fn unless_stuck<T>(
        &self,
        publishing: impl Future<Output = T>,
    ) -> Result<T, PublishError> {
        let blocked = async {
            while !self.is_blocked() {
                sleep(BLOCK_CHECK).await;
            }
        };
        tokio::select! {
            biased;
            result = timeout(CONFIRM_TIMEOUT, publishing) => result.map_err(|_| PublishError::Unconfirmed),
            () = blocked => Err(PublishError::Blocked),
        }
    }

    /// Sends messages to one queue alone. It succeeds only if the broker has confirmed them all.
    pub(super) async fn publish(
        &self,
        queue: &str,
        messages: Vec<(&[u8], BasicProperties)>,
    ) -> Result<(), PublishError> {
        // Calls go one at a time, since the client cannot say which of several messages was
        // returned.
        let mut open = self.open.lock().await;
        let (connection, idle) = match open
            .take()
            .filter(|(connection, _)| connection.status().connected())
        {
            Some(connected) => open.insert(connected),
            None => open.insert(self.connect().await?),
        };
        if connection.status().blocked() {
            return Err(PublishError::Blocked);
        }
        // A call that is cancelled drops the channel, so no later call gets its confirms.
        let channel = match idle.take().filter(|channel| channel.status().connected()) {
            Some(channel) => channel,
            None => confirming(connection.create_channel().await?).await?,
        };
        let options = BasicPublishOptions {
            mandatory: true,
            immediate: false,
        };
        let mut confirms = Vec::new();
        for (body, properties) in messages {
            let sent = channel.basic_publish("".into(), queue.into(), options, body, properties);
            confirms.push(sent.await?);
        }
        let mut result = Ok(());
        for confirm in confirms {
            result = result.and(match confirm.await? {
                Confirmation::Ack(None) => Ok(()),
                Confirmation::Ack(Some(_)) => Err(PublishError::NoQueue(queue.into())),
                Confirmation::Nack(_) | Confirmation::NotRequested => {
                    Err(PublishError::Refused(queue.into()))
                }
            });
        }
        *idle = Some(channel);
        result
    }

    async fn connect(&self) -> Result<(Connection, Option<Channel>), PublishError> {
        let (connection, channel) = transport::connect(&self.url, "fusebox publisher").await?;
        *self.status.lock() = Some(connection.status().clone());
        Ok((connection, Some(confirming(channel).await?)))
    }

    /// Closes the connection if it can. A blocked one cannot be closed, and nothing depends on
    /// that.
    pub(super) async fn close(&self) {
        let close = async {
            if let Some((connection, _channel)) = self.open.lock().await.take() {
                _ = connection.close(200, "".into()).await;
            }
        };
        _ = timeout(CLOSE_TIMEOUT, close).await;
    }
}

async fn confirming(channel: Channel) -> lapin::Result<Channel> {
    channel
        .confirm_select(ConfirmSelectOptions::default())
        .await
        .map(|()| channel)
}
