//! Anypoint MQ's broker API: tokens, and the calls that a queue takes.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Options;
use crate::SourceError;

/// The most messages or locks that one call takes.
pub(super) const MAX_BATCH: usize = 10;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ERROR_CHARS: usize = 200;

pub(super) struct Api {
    pub(super) options: Options,
    base: Url,
    token_url: Url,
    client: Client,
    token: Mutex<Option<Arc<Token>>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error("the broker responded with {0}: {1}")]
    Status(StatusCode, String),
    /// A response's own `status` is a failure, as it may be under a 200.
    #[error("{0}")]
    Failed(String),
}

#[derive(Deserialize)]
struct Token {
    access_token: String,
    /// A connected app's token comes without this.
    #[serde(default)]
    simple_client: Scope,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    org_id: String,
    env_id: String,
}

/// A message as it is received. Its other fields may have any type.
#[derive(Debug, Deserialize)]
pub(super) struct Received {
    pub(super) headers: Headers,
    #[serde(default)]
    pub(super) properties: Value,
    #[serde(default)]
    pub(super) body: Value,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Headers {
    pub(super) message_id: String,
    pub(super) lock_id: String,
    pub(super) message_group_id: Option<String>,
    #[serde(default)]
    pub(super) delivery_count: Value,
}

impl std::fmt::Debug for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Api")
            .field(&self.options)
            .finish_non_exhaustive()
    }
}

impl ApiError {
    /// Whether the broker says that a lock is no longer held.
    pub(super) fn is_expired_lock(&self) -> bool {
        let (Self::Status(StatusCode::BAD_REQUEST, text) | Self::Failed(text)) = self else {
            return false;
        };
        text.to_ascii_lowercase().contains("expired")
    }
}

/// Reads the `status` of a response, or of one item in the response to a batch.
pub(super) fn outcome(response: &Value) -> Result<(), ApiError> {
    if response["status"] == "successful" {
        return Ok(());
    }
    Err(ApiError::Failed(response["statusMessage"].to_string()))
}

/// Returns the platform's token URL. Its host is the broker's without the first label, as in
/// `eu1.anypoint.mulesoft.com`.
fn platform_token_url(broker: &Url) -> Url {
    let mut url = broker.clone();
    let labels = broker
        .domain()
        .and_then(|host| host.strip_prefix("mq-")?.split_once('.'));
    if let Some((_region, platform)) = labels {
        _ = url.set_host(Some(platform));
    }
    url.set_path("/accounts/api/v2/oauth2/token");
    url
}

fn joined(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

impl Api {
    pub(super) fn new(options: Options) -> Result<Self, SourceError> {
        const DOING: &str = "use Anypoint MQ";
        let mut base: Url = options.url.parse().map_err(SourceError::of(DOING))?;
        // The console shows the URL with and without the API's path.
        if base.path() == "/" {
            base.set_path("/api/v1");
        }
        let token_url = match options.connected_app.as_ref().map(|app| &app.token_url) {
            None => joined(&base, &["authorize"]),
            Some(None) => platform_token_url(&base),
            Some(Some(url)) => url
                .parse()
                .map_err(SourceError::of("use the token's URL"))?,
        };
        // A redirect would send the secret on.
        let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = builder
            .timeout(REQUEST_TIMEOUT)
            .build()
            .map_err(SourceError::of(DOING))?;
        Ok(Self {
            options,
            base,
            token_url,
            client,
            token: Mutex::new(None),
        })
    }

    /// Returns the token in use, or a new one if the one in use was `refused`.
    async fn token(&self, refused: Option<&Arc<Token>>) -> reqwest::Result<Arc<Token>> {
        let mut current = self.token.lock().await;
        let is_good = |token: &&Arc<Token>| refused.is_none_or(|old| !Arc::ptr_eq(token, old));
        if let Some(token) = current.as_ref().filter(is_good) {
            return Ok(token.clone());
        }
        let Options {
            client_id,
            client_secret,
            connected_app,
            ..
        } = &self.options;
        let login = json!({
            "client_id": client_id,
            "client_secret": client_secret,
            "grant_type": "client_credentials",
        });
        let request = self.client.post(self.token_url.clone());
        let request = if connected_app.is_some() {
            request.json(&login)
        } else {
            request.form(&login)
        };
        let mut token: Token = request.send().await?.error_for_status()?.json().await?;
        if let Some(app) = connected_app {
            token.simple_client.org_id.clone_from(&app.organization_id);
            token.simple_client.env_id.clone_from(&app.environment_id);
        }
        Ok(current.insert(Arc::new(token)).clone())
    }

    /// Sends a request, and renews an expired token. `path` is what follows the queue's `messages`.
    async fn send(
        &self,
        method: Method,
        queue: &str,
        path: &[&str],
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<reqwest::Response, ApiError> {
        let send = |token: &Token| {
            let Scope { org_id, env_id } = &token.simple_client;
            let environment = ["organizations", org_id, "environments", env_id];
            let segments = [&environment, &["destinations", queue, "messages"][..], path].concat();
            let request = self
                .client
                .request(method.clone(), joined(&self.base, &segments));
            finish(request.bearer_auth(&token.access_token)).send()
        };
        let token = self.token(None).await?;
        let mut response = send(&token).await?;
        if matches!(
            response.status(),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
        ) {
            response = send(&*self.token(Some(&token)).await?).await?;
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let text = response.text().await.unwrap_or_default();
        Err(ApiError::Status(
            status,
            text.chars().take(MAX_ERROR_CHARS).collect(),
        ))
    }

    pub(super) async fn call(
        &self,
        method: Method,
        queue: &str,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<Value, ApiError> {
        let finish = |request: RequestBuilder| match &body {
            Some(body) => request.json(body),
            None => request,
        };
        Ok(self.send(method, queue, path, finish).await?.json().await?)
    }

    /// Waits up to `poll` for messages, and locks those that come for `lock`.
    pub(super) async fn receive(
        &self,
        queue: &str,
        count: usize,
        poll: Duration,
        lock: Duration,
    ) -> Result<Vec<Received>, ApiError> {
        let query = [
            ("batchSize", count.min(MAX_BATCH) as u128),
            ("pollingTime", poll.as_millis()),
            ("lockTtl", lock.as_millis()),
        ];
        let response = self
            .send(Method::GET, queue, &[], |request| request.query(&query))
            .await?;
        if response.status() == StatusCode::NO_CONTENT {
            return Ok(Vec::new());
        }
        Ok(response.json().await?)
    }

    pub(super) async fn ack(&self, queue: &str, lock: &Headers) -> Result<(), ApiError> {
        let body = json!({"lockId": lock.lock_id});
        outcome(
            &self
                .call(Method::DELETE, queue, &[&lock.message_id], Some(body))
                .await?,
        )
    }
}

impl Headers {
    pub(super) fn lock_path(&self) -> [&str; 3] {
        [&self.message_id, "locks", &self.lock_id]
    }

    /// Returns the lock as an item of a batch.
    pub(super) fn lock(&self) -> Value {
        json!({"messageId": self.message_id, "lockId": self.lock_id})
    }
}

impl Received {
    /// Converts to a message, and leaves the body empty.
    pub(super) fn take_message(&mut self) -> crate::Message {
        let header = |(name, value): (&String, &Value)| {
            // MuleSoft's connector writes the content type under this name.
            let name = if name == "contentType" {
                "Content-Type"
            } else {
                name
            };
            (name.into(), text(value.clone()).into())
        };
        crate::Message {
            id: self.headers.message_id.clone(),
            body: text(self.body.take()).into(),
            headers: self
                .properties
                .as_object()
                .into_iter()
                .flatten()
                .map(header)
                .collect(),
        }
    }
}

pub(super) fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::platform_token_url;

    #[test]
    fn a_connected_apps_token_comes_from_the_brokers_own_platform() {
        for platform in ["anypoint.mulesoft.com", "eu1.anypoint.mulesoft.com"] {
            let broker = format!("https://mq-eu-central-1.{platform}/api/v1")
                .parse()
                .unwrap();
            let expected = format!("https://{platform}/accounts/api/v2/oauth2/token");
            assert_eq!(platform_token_url(&broker).as_str(), expected);
        }
    }
}
