//! A connection to Redis, on which scripts are run.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster_async::ClusterConnection;
use redis::{RedisError, Script};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LinkError {
    #[error(transparent)]
    Redis(#[from] RedisError),
    #[error("Redis did not answer in time")]
    TooSlow(#[from] tokio::time::error::Elapsed),
    #[error("the answer of Redis cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
}

/// Clones share one connection.
#[derive(Clone)]
pub(crate) struct Link {
    connection: Connection,
    prefix: Arc<str>,
}

#[derive(Clone)]
pub(crate) enum Connection {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Link {
    /// `prefix` starts every key that its scripts use.
    pub(crate) fn new(connection: Connection, prefix: Arc<str>) -> Self {
        Self { connection, prefix }
    }

    pub(crate) async fn run<T: DeserializeOwned>(
        &mut self,
        script: &Script,
        ask: &impl Serialize,
        limit: Duration,
    ) -> Result<T, LinkError> {
        let mut call = script.key(&*self.prefix);
        call.arg(serde_json::to_vec(ask)?);
        let answer: Vec<u8> = match &mut self.connection {
            Connection::Server(connection) => timeout(limit, call.invoke_async(connection)).await,
            Connection::Cluster(connection) => timeout(limit, call.invoke_async(connection)).await,
        }??;
        Ok(serde_json::from_str(&String::from_utf8_lossy(&answer))?)
    }
}
