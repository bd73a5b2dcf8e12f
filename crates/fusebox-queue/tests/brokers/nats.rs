use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::{self, Context, stream};
use async_nats::{ConnectOptions, HeaderMap};
use fusebox_queue::Message;
use fusebox_queue::nats::{Nats, Options};

use crate::contract::{self, LEASE, Queue, Service, bodies, until};
use crate::servers::Server;

struct Stream {
    context: Context,
    options: Options,
}

async fn start() -> Server {
    let mut server = Server::nats(&["--user", "me", "--pass", "p@ss"]);
    server.start().await;
    server
}

impl Stream {
    async fn new(port: u16, name: &str) -> Self {
        Self::with(port, name, AckPolicy::Explicit).await
    }

    async fn with(port: u16, name: &str, ack_policy: AckPolicy) -> Self {
        let url = format!("nats://me:p%40ss@127.0.0.1:{port}");
        let login = ConnectOptions::with_user_and_password("me".into(), "p@ss".into());
        let context = jetstream::new(login.connect(&url).await.unwrap());
        let stream = stream::Config { name: name.into(), ..Default::default() };
        let durable_name = Some("c".into());
        let consumer = pull::Config {
            durable_name,
            ack_policy,
            ack_wait: LEASE,
            max_deliver: 3,
            ..Default::default()
        };
        context.create_stream(stream).await.unwrap().create_consumer(consumer).await.unwrap();
        let (stream, consumer, dead_letter) = (name.into(), "c".into(), format!("{name}-dead"));
        let new = Self {
            context,
            options: Options { url, stream, consumer, dead_letter, credentials_file: None },
        };
        new.accept_dead_letters(true).await;
        new
    }
}

impl Queue for Stream {
    type Source = Nats;

    fn source(&self) -> Nats {
        Nats::new(self.options.clone())
    }

    async fn publish(&self, bodies: Vec<String>) {
        for body in bodies {
            let mut headers = HeaderMap::new();
            headers.insert("Tenant", "a");
            // It would be refused as a dead letter, if this were copied.
            headers.insert("Nats-Expected-Stream", self.options.stream.as_str());
            let sent = self.context.publish_with_headers(
                self.options.stream.clone(),
                headers,
                body.into(),
            );
            sent.await.unwrap().await.unwrap();
        }
    }

    async fn dead_letters(&self) -> Vec<Message> {
        let (stream, mut letters) =
            (self.context.get_stream(&self.options.dead_letter).await.unwrap(), Vec::new());
        for sequence in 1..=stream.cached_info().state.messages {
            let letter = stream.get_raw_message(sequence).await.unwrap();
            let headers = letter
                .headers
                .iter()
                .map(|(name, it)| (name.to_string(), it[0].to_string().into()));
            letters.push(Message {
                id: String::new(),
                body: letter.payload,
                headers: headers.collect(),
            });
        }
        letters
    }

    async fn accept_dead_letters(&self, accepts: bool) {
        let name = self.options.dead_letter.clone();
        if accepts {
            self.context
                .create_stream(stream::Config { name, ..Default::default() })
                .await
                .unwrap();
        } else {
            self.context.delete_stream(name).await.unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_contract_holds() {
    let mut server = start().await;
    let port = server.port;
    contract::holds(async |name| Stream::new(port, name).await).await;
    contract::reconnects(&mut server, Stream::new(port, "restart").await).await;
}

#[tokio::test]
async fn a_consumer_that_would_lose_or_loop_messages_is_not_used() {
    let server = start().await;
    let mut looping = Stream::new(server.port, "looping").await;
    looping.options.dead_letter = "looping".into();
    for stream in [looping, Stream::with(server.port, "all", AckPolicy::All).await] {
        stream.publish(bodies("good", 1)).await;
        let running = Service::failing(0).subscribe(&stream, 1);
        until(|| running.monitor.metrics().is_disconnected, || "it was used".into()).await;
        assert_eq!(running.monitor.metrics().handled, 0);
    }
}

#[tokio::test]
async fn a_dead_letter_with_no_room_for_its_reason_is_stored_without() {
    let server = start().await;
    let stream = Stream::new(server.port, "large").await;
    let body = format!("400-{}", "x".repeat((1 << 20) - 70));
    stream.publish(vec![body.clone()]).await;
    let running = Service::failing(0).subscribe(&stream, 1);
    until(|| running.monitor.metrics().dead_lettered == 1, || "it was not stored".into()).await;
    let stored = stream.context.get_stream("large-dead").await.unwrap();
    assert!(stored.cached_info().state.bytes >= body.len() as u64);
}
