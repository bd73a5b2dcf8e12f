//! A queue of MuleSoft's Anypoint MQ, through its REST broker API.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use crate::source::Done;
use crate::{Delivery, Intake, Message, REASON, Source, SourceError};

const MAX_BATCH: usize = 10;

/// A poll is left to run out, since a message that it locks after we have hung up would lose a
/// delivery attempt. So polls are short.
const POLL_MILLIS: u64 = 1000;
const REQUEST_LIMIT: Duration = Duration::from_secs(60);

/// Where the messages are. Both queues must exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// The broker's URL, such as `https://mq-us-east-1.anypoint.mulesoft.com/api/v1`.
    pub url: String,
    /// A client app's id.
    pub client_id: String,
    /// Its secret.
    pub client_secret: String,
    /// The queue's name.
    pub queue: String,
    /// The name of the queue for dead letters.
    pub dead_letter: String,
    /// How long a message is locked at a time, in whole seconds. Default 120 s.
    pub lock: Option<Duration>,
}

/// Without the credentials.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Options").field(&self.queue).finish_non_exhaustive()
    }
}

/// The [`Source`]. It needs a tokio runtime.
pub struct Anypoint {
    options: Options,
    base: Url,
    client: Client,
    grant: Mutex<Option<Arc<Grant>>>,
}

impl fmt::Debug for Anypoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Anypoint").field(&self.options).finish_non_exhaustive()
    }
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    simple_client: Scope,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    org_id: String,
    env_id: String,
}

/// A message as it was received, less its body.
#[derive(Debug, Deserialize)]
pub struct Receipt {
    headers: Ids,
    properties: Option<Map<String, Value>>,
    body: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ids {
    message_id: String,
    lock_id: String,
    #[serde(rename = "messageGroupId")]
    group: Option<String>,
}

impl Anypoint {
    /// It connects on first use.
    pub fn new(options: Options) -> Result<Self, SourceError> {
        const DOING: &str = "use Anypoint MQ";
        let mut base: Url = options.url.parse().map_err(SourceError::of(DOING))?;
        // The console shows the URL with and without the API's path.
        if base.path() == "/" {
            base.set_path("/api/v1");
        }
        // A redirect would send the secret on.
        let client =
            Client::builder().timeout(REQUEST_LIMIT).redirect(reqwest::redirect::Policy::none());
        let client = client.build().map_err(SourceError::of(DOING))?;
        Ok(Self { options, base, client, grant: Mutex::new(None) })
    }

    fn lock_seconds(&self) -> u64 {
        self.options.lock.map_or(120, |lock| lock.as_secs().clamp(1, 12 * 3600))
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// The token in use, or a new one if that is the one that was `refused`.
    async fn grant(&self, refused: Option<&Arc<Grant>>) -> reqwest::Result<Arc<Grant>> {
        let mut current = self.grant.lock().await;
        if let Some(grant) =
            current.as_ref().filter(|it| refused.is_none_or(|old| !Arc::ptr_eq(it, old)))
        {
            return Ok(grant.clone());
        }
        let Options { client_id, client_secret, .. } = &self.options;
        let form = [
            ("client_id", &**client_id),
            ("client_secret", client_secret),
            ("grant_type", "client_credentials"),
        ];
        let response = self.client.post(self.url(&["authorize"])).form(&form).send().await?;
        Ok(current.insert(Arc::new(response.error_for_status()?.json().await?)).clone())
    }

    /// `path` is what follows the queue's `messages`. A token that has expired is renewed.
    async fn send(
        &self,
        method: Method,
        (queue, path): (&str, &[&str]),
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> reqwest::Result<Response> {
        let send = |grant: &Grant| {
            let Scope { org_id, env_id } = &grant.simple_client;
            let messages = [
                "organizations",
                org_id,
                "environments",
                env_id,
                "destinations",
                queue,
                "messages",
            ];
            let request =
                self.client.request(method.clone(), self.url(&[&messages, path].concat()));
            finish(request.bearer_auth(&grant.access_token)).send()
        };
        let grant = self.grant(None).await?;
        let mut response = send(&grant).await?;
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            response = send(&*self.grant(Some(&grant)).await?).await?;
        }
        response.error_for_status()
    }

    /// A call whose answer has a `status`, which may be a failure even under a 200.
    async fn call(
        &self,
        doing: &'static str,
        method: Method,
        place: (&str, &[&str]),
        body: Option<Value>,
    ) -> Done {
        let finish = |request: RequestBuilder| match &body {
            Some(body) => request.json(body),
            None => request,
        };
        let response = self.send(method, place, finish).await.map_err(SourceError::of(doing))?;
        let answer: Value = response.json().await.map_err(SourceError::of(doing))?;
        if answer["status"] == "successful" {
            return Ok(());
        }
        Err(SourceError::new(doing, answer["statusMessage"].to_string()))
    }

    async fn on_lock(
        &self,
        doing: &'static str,
        method: Method,
        receipt: &Receipt,
        body: Option<Value>,
    ) -> Done {
        let path = [&*receipt.headers.message_id, "locks", &receipt.headers.lock_id];
        self.call(doing, method, (&self.options.queue, &path), body).await
    }
}

fn message(receipt: &mut Receipt) -> Message {
    let header = |(name, value): (&String, &Value)| {
        // MuleSoft's connector writes the content type under this name.
        let name = if name == "contentType" { "Content-Type" } else { name };
        (name.into(), value.as_str().map_or_else(|| value.to_string(), String::from).into())
    };
    Message {
        id: receipt.headers.message_id.clone(),
        body: receipt.body.take().unwrap_or_default().into(),
        headers: receipt.properties.iter().flatten().map(header).collect(),
    }
}

impl Source for Anypoint {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        const DOING: &str = "receive from Anypoint MQ";
        while let Some(demand) = intake.demand(|it| it.wanted > 0).await {
            let query = [
                ("batchSize", demand.wanted.min(MAX_BATCH) as u64),
                ("pollingTime", POLL_MILLIS),
                ("lockTtl", self.lock_seconds() * 1000),
            ];
            let response =
                self.send(Method::GET, (&self.options.queue, &[]), |it| it.query(&query));
            let response = response.await.map_err(SourceError::of(DOING))?;
            if response.status() != StatusCode::NO_CONTENT {
                for mut receipt in
                    response.json::<Vec<_>>().await.map_err(SourceError::of(DOING))?
                {
                    intake.deliver(message(&mut receipt), receipt);
                }
            }
        }
        Ok(())
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        let Ids { message_id, lock_id, .. } = &receipt.headers;
        let (place, body) =
            ((&*self.options.queue, &[&**message_id][..]), json!({"lockId": lock_id}));
        self.call("acknowledge to Anypoint MQ", Method::DELETE, place, Some(body)).await
    }

    async fn hand_back(&self, receipt: &Receipt) -> Done {
        self.on_lock("hand a message back to Anypoint MQ", Method::DELETE, receipt, None).await
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        let Delivery { message, receipt } = delivery;
        let mut properties = receipt.properties.clone().unwrap_or_default();
        properties.insert(REASON.into(), reason.into());
        let body = String::from_utf8_lossy(&message.body);
        let mut letter =
            json!({"headers": {"messageId": message.id}, "properties": properties, "body": body});
        if let Some(group) = &receipt.headers.group {
            letter["headers"]["messageGroupId"] = group.as_str().into();
        }
        let place = (&*self.options.dead_letter, &[&*message.id][..]);
        self.call("store a dead letter in Anypoint MQ", Method::PUT, place, Some(letter)).await
    }

    fn lease(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.lock_seconds()))
    }

    /// By the specification, this `ttl` is in seconds, though `lockTtl` is in milliseconds.
    async fn renew(&self, receipt: &Receipt) -> Done {
        let body = json!({"ttl": self.lock_seconds()});
        self.on_lock("renew a lock in Anypoint MQ", Method::PATCH, receipt, Some(body)).await
    }
}
