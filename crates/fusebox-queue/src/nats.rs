//! A durable pull consumer of NATS JetStream.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use async_nats::jetstream::consumer::{self, AckPolicy};
use async_nats::{Client, ConnectOptions, HeaderMap, ServerAddr, StatusCode, Subject, jetstream};
use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use crate::source::Done;
use crate::{Delivery, Intake, Message, REASON, Source, SourceError};

/// A pull is left to run out, since the client's `drain` drops the messages that are on their way,
/// and each would lose a delivery attempt. So pulls are short.
const PULL_EXPIRY: Duration = Duration::from_millis(250);

/// After this long without an answer, the server has lost the pull.
const SILENCE: Duration = Duration::from_secs(3);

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
        f.debug_tuple("Options").field(&self.stream).field(&self.consumer).finish_non_exhaustive()
    }
}

/// The [`Source`]. It needs a tokio runtime.
#[derive(Debug)]
pub struct Nats {
    options: Options,
    client: OnceCell<Client>,
    lease: Mutex<Option<Duration>>,
}

impl Nats {
    /// It connects on first use.
    pub fn new(options: Options) -> Self {
        Self { options, client: OnceCell::new(), lease: Mutex::new(None) }
    }

    /// Once made, the client reconnects by itself.
    async fn client(&self) -> Result<&Client, SourceError> {
        self.client.get_or_try_init(|| Box::pin(connect(&self.options))).await
    }

    /// The consumer's settings, if they let a message be held.
    async fn consumer(&self, client: &Client) -> Result<consumer::Config, SourceError> {
        const DOING: &str = "use the NATS consumer";
        let (context, options) = (jetstream::new(client.clone()), &self.options);
        let found = context.get_consumer_from_stream(&options.consumer, &options.stream).await;
        let found: consumer::Consumer<consumer::Config> = found.map_err(SourceError::of(DOING))?;
        let config = found.cached_info().config.clone();
        if config.deliver_subject.is_some() || config.ack_policy != AckPolicy::Explicit {
            return Err(SourceError::new(DOING, "it must be a pull consumer with explicit acks"));
        }

        let takes_dead_letters = config.filter_subjects.is_empty()
            && config.filter_subject.is_empty()
            || config
                .filter_subjects
                .iter()
                .chain([&config.filter_subject])
                .any(|filter| matches(filter, &options.dead_letter));
        if takes_dead_letters
            && context
                .stream_by_subject(&options.dead_letter)
                .await
                .is_ok_and(|it| it == options.stream)
        {
            let why =
                "it would be given its own dead letters; give it a filter that leaves them out";
            return Err(SourceError::new(DOING, why));
        }
        *self.lease.lock() = config.backoff.iter().copied().chain([config.ack_wait]).min();
        Ok(config)
    }

    async fn answer(&self, receipt: &Subject, word: &'static str) -> Done {
        let sent = self.client().await?.publish(receipt.clone(), word.into()).await;
        sent.map_err(SourceError::of("answer NATS"))
    }
}

async fn connect(options: &Options) -> Result<Client, SourceError> {
    const DOING: &str = "connect to NATS";
    let servers = options.url.split(',').map(|url| url.trim().parse()).collect::<Result<_, _>>();
    let servers: Vec<ServerAddr> =
        servers.map_err(|_| SourceError::new(DOING, "its URL is not valid"))?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut client = match servers.first().map(|it| (it.username(), it.password())) {
        Some((Some(user), Some(password))) => {
            ConnectOptions::with_user_and_password(decoded(user), decoded(password))
        }
        Some((Some(token), None)) => ConnectOptions::with_token(decoded(token)),
        _ => ConnectOptions::new(),
    };
    if let Some(path) = &options.credentials_file {
        client =
            client.credentials_file(path).await.map_err(SourceError::of("read the credentials"))?;
    }
    client.name("fusebox").connect(servers).await.map_err(SourceError::of(DOING))
}

fn matches(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    filter.split('.').all(|part| tokens.next().is_some_and(|it| [it, "*", ">"].contains(&part)))
        && (filter.ends_with('>') || tokens.next().is_none())
}

/// The stream, the message's place in it, and when it was stored, since a stream that is made anew
/// counts from 1 again. Newer servers put a domain and an account first.
fn id(receipt: &str) -> String {
    let skipped = if receipt.split('.').count() > 9 { 4 } else { 2 };
    let mut tokens = receipt.split('.').skip(skipped);
    [0, 2, 1].map(|gap| tokens.nth(gap).unwrap_or_default()).join("-")
}

/// Takes in one answer to a pull, and says how many of the messages asked for it accounts for.
fn take_in(answer: async_nats::Message, intake: &Intake<Subject>) -> Result<usize, SourceError> {
    let headers = answer.headers.unwrap_or_default();
    let Some(receipt) = answer.reply.filter(|_| answer.status.is_none()) else {
        let pending = headers.get("Nats-Pending-Messages").and_then(|it| it.as_str().parse().ok());
        return match answer.status {
            Some(StatusCode::TIMEOUT) => Ok(pending.unwrap_or(usize::MAX)),
            _ => Err(SourceError::new(
                "pull from NATS",
                answer.description.unwrap_or("the consumer does not answer".into()),
            )),
        };
    };
    let headers = headers.iter().flat_map(|(name, values)| {
        values.iter().map(|value| (name.to_string(), Bytes::from(value.to_string())))
    });
    let message = Message { id: id(&receipt), body: answer.payload, headers: headers.collect() };
    intake.deliver(message, receipt);
    Ok(1)
}

impl Source for Nats {
    type Receipt = Subject;

    async fn fetch(&self, intake: &Intake<Subject>) -> Done {
        const DOING: &str = "pull from NATS";
        let (client, Options { stream, consumer, .. }) = (self.client().await?, &self.options);
        let config = self.consumer(client).await?;
        let max_batch = usize::try_from(config.max_batch).ok().filter(|it| *it > 0);
        let expiry = Some(config.max_expires).filter(|it| !it.is_zero()).unwrap_or(PULL_EXPIRY);
        let next = Subject::from(format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"));
        let inbox = Subject::from(client.new_inbox());
        let mut answers = client.subscribe(inbox.clone()).await.map_err(SourceError::of(DOING))?;

        let (mut asked, mut is_stopped) = (0, false);
        while asked > 0 || !is_stopped {
            tokio::select! {
                biased;
                Some(answer) = answers.next() => asked -= take_in(answer, intake)?.min(asked),
                demand = intake.demand(move |it| it.wanted > asked), if !is_stopped => {
                    let Some(demand) = demand else {
                        is_stopped = true;
                        continue;
                    };
                    let batch = (demand.wanted - asked).min(max_batch.unwrap_or(usize::MAX));
                    let expires = expiry.min(PULL_EXPIRY).as_nanos();
                    let pull = format!(r#"{{"batch":{batch},"expires":{expires}}}"#);
                    let sent = client.publish_with_reply(next.clone(), inbox.clone(), pull.into());
                    let sent = timeout(SILENCE, sent).await.map_err(SourceError::of(DOING))?;
                    sent.map_err(SourceError::of(DOING))?;
                    asked += batch;
                }
                () = async { sleep(SILENCE).await }, if asked > 0 => {
                    return Err(SourceError::new(DOING, "the server does not answer"));
                }
            }
        }
        Ok(())
    }

    async fn ack(&self, receipt: &Subject) -> Done {
        self.answer(receipt, "").await
    }

    async fn hand_back(&self, receipt: &Subject) -> Done {
        self.answer(receipt, "-NAK").await
    }

    async fn dead_letter(&self, delivery: &Delivery<Subject>, reason: &str) -> Done {
        const DOING: &str = "store a dead letter in NATS";
        let (client, Message { body, headers, .. }) = (self.client().await?, &delivery.message);
        // The server acts on these: it would drop the copy as a duplicate, say.
        let is_an_order =
            |name: &str| name.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("Nats-"));
        let (orders, mut kept): (Vec<_>, Vec<_>) =
            headers.iter().cloned().partition(|(name, _)| is_an_order(name));
        let renamed = orders.into_iter().map(|(name, it)| (format!("Fusebox-Original-{name}"), it));
        let added: Vec<_> = renamed.chain([(REASON.into(), reason.to_owned().into())]).collect();
        let header_bytes =
            kept.iter().chain(&added).map(|(name, it)| name.len() + it.len() + ": \r\n".len());
        if body.len() + header_bytes.sum::<usize>() + "NATS/1.0\r\n\r\n".len()
            <= client.max_payload()
        {
            kept.extend(added);
        }
        let mut headers = HeaderMap::new();
        for (name, value) in kept {
            let name: async_nats::HeaderName = name.parse().map_err(SourceError::of(DOING))?;
            let value: async_nats::HeaderValue =
                String::from_utf8_lossy(&value).parse().map_err(SourceError::of(DOING))?;
            headers.append(name, value);
        }
        let (context, subject) = (jetstream::new(client.clone()), self.options.dead_letter.clone());
        let sent = context.publish_with_headers(subject, headers, body.clone());
        sent.await.map_err(SourceError::of(DOING))?.await.map_err(SourceError::of(DOING))?;
        Ok(())
    }

    fn lease(&self) -> Option<Duration> {
        *self.lease.lock()
    }

    async fn renew(&self, receipt: &Subject) -> Done {
        self.answer(receipt, "+WPI").await
    }

    async fn close(&self) -> Done {
        let Some(client) = self.client.get() else { return Ok(()) };
        client.flush().await.map_err(SourceError::of("finish with NATS"))
    }
}
