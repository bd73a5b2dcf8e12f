//! The connection to NATS, and the requests of JetStream's API.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Options;
use crate::SourceError;

const NO_SUCH_MESSAGE: u32 = 10037;

/// A connection to NATS. The client reconnects by itself.
#[derive(Debug)]
pub(super) struct Connection {
    pub(super) client: Client,
    /// Changes each time that the connection is lost.
    pub(super) disconnects: watch::Receiver<()>,
    /// Goes up at each event after which the consumer may be another one of the same name.
    pub(super) generation: Arc<AtomicU64>,
    /// Whether the dead letters' stream is known to keep a message that no consumer wants.
    pub(super) keeps_letters: AtomicBool,
}

/// A request to JetStream failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error(transparent)]
    Request(#[from] async_nats::RequestError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{description}")]
    Refused { code: u32, description: String },
}

/// A message as its stream stores it. The client does not parse these headers.
#[derive(Debug, Deserialize)]
pub(super) struct StoredMessage {
    pub(super) subject: String,
    pub(super) seq: u64,
    time: String,
    #[serde(default, deserialize_with = "from_base64")]
    pub(super) hdrs: Bytes,
    #[serde(default, deserialize_with = "from_base64")]
    pub(super) data: Bytes,
}

impl StoredMessage {
    /// Returns when the message was stored, as a reply subject gives it.
    pub(super) fn nanoseconds(&self) -> i128 {
        self.time.parse().map_or(0, jiff::Timestamp::as_nanosecond)
    }
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
    bytes.map(Bytes::from).map_err(D::Error::custom)
}

impl Connection {
    pub(super) async fn open(options: &Options) -> Result<Self, SourceError> {
        const DOING: &str = "connect to NATS";
        let servers: Result<Vec<ServerAddr>, _> = options
            .url
            .split(',')
            .map(|url| url.trim().parse())
            .collect();
        let servers = servers.map_err(|_| SourceError::new(DOING, "its URL is not valid"))?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut builder = match servers.first().map(|url| (url.username(), url.password())) {
            Some((Some(user), Some(password))) => {
                ConnectOptions::with_user_and_password(decoded(user), decoded(password))
            }
            Some((Some(token), None)) => ConnectOptions::with_token(decoded(token)),
            _ => ConnectOptions::new(),
        };
        if let Some(path) = &options.credentials_file {
            let read = builder.credentials_file(path).await;
            builder = read.map_err(SourceError::of("read the credentials"))?;
        }
        let (disconnected, disconnects) = watch::channel(());
        let generation = Arc::new(AtomicU64::new(0));
        let counter = generation.clone();
        let on_event = move |event| {
            if matches!(event, Event::Disconnected) {
                counter.fetch_add(1, Relaxed);
                disconnected.send_replace(());
            }
            std::future::ready(())
        };
        let client = builder
            .name("fusebox")
            .event_callback(on_event)
            .connect(servers)
            .await;
        let client = client.map_err(SourceError::of(DOING))?;
        Ok(Self {
            client,
            disconnects,
            generation,
            keeps_letters: AtomicBool::new(false),
        })
    }

    /// Makes a request to JetStream's API. Responses have our own types, since the client's types
    /// fail on a newer server's values.
    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        api: String,
        body: Option<Value>,
    ) -> Result<T, ApiError> {
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let response = self
            .client
            .request(format!("$JS.API.{api}"), body.into())
            .await?;
        let response: Value = serde_json::from_slice(&response.payload)?;
        let Some(error) = response.get("error") else {
            return Ok(T::deserialize(response)?);
        };
        Err(ApiError::Refused {
            code: u32::deserialize(&error["err_code"]).unwrap_or_default(),
            description: error["description"].as_str().unwrap_or_default().into(),
        })
    }

    /// Returns the first message at or after `sequence` whose subject matches `filter`.
    pub(super) async fn next_stored(
        &self,
        stream: &str,
        sequence: u64,
        filter: &str,
    ) -> Result<Option<StoredMessage>, ApiError> {
        #[derive(Deserialize)]
        struct Response {
            message: StoredMessage,
        }
        let body = json!({"seq": sequence.max(1), "next_by_subj": filter});
        match self
            .request(format!("STREAM.MSG.GET.{stream}"), Some(body))
            .await
        {
            Ok(Response { message }) => Ok(Some(message)),
            Err(ApiError::Refused {
                code: NO_SUCH_MESSAGE,
                ..
            }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the name of the stream that stores a subject.
    pub(super) async fn stream_of(&self, subject: &str) -> Result<Option<String>, ApiError> {
        let body = json!({"subject": subject});
        let response: Value = self.request("STREAM.NAMES".into(), Some(body)).await?;
        Ok(response["streams"][0].as_str().map(String::from))
    }
}
