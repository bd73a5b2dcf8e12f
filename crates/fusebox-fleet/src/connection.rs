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
pub(crate) enum ConnectionError {
    #[error(transparent)]
    Redis(#[from] RedisError),
    #[error("Redis did not respond in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("the response of Redis cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
}

/// A connection to a fleet's Redis. Clones share the connection.
#[derive(Clone)]
pub(crate) struct Connection {
    transport: Transport,
    prefix: Arc<str>,
}

#[derive(Clone)]
pub(crate) enum Transport {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Connection {
    /// Wraps a transport. `prefix` starts every key that the scripts use.
    pub(crate) fn new(transport: Transport, prefix: Arc<str>) -> Self {
        Self { transport, prefix }
    }

    pub(crate) async fn run<T: DeserializeOwned>(
        &mut self,
        script: &Script,
        request: &impl Serialize,
        time_limit: Duration,
    ) -> Result<T, ConnectionError> {
        let mut call = script.key(&*self.prefix);
        call.arg(serde_json::to_vec(request)?);
        let response: Vec<u8> = match &mut self.transport {
            Transport::Server(connection) => {
                timeout(time_limit, call.invoke_async(connection)).await
            }
            Transport::Cluster(connection) => {
                timeout(time_limit, call.invoke_async(connection)).await
            }
        }??;
        Ok(serde_json::from_str(&String::from_utf8_lossy(&response))?)
    }
}
