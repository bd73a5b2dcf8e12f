use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::stream::RetentionPolicy;
use async_nats::jetstream::{self, Context, stream};
use async_nats::{ConnectOptions, HeaderMap};
use fusebox_queue::dead_letters::Selection;
use fusebox_queue::headers::DELIVERY_COUNT;
use fusebox_queue::nats::{Nats, Options};
use fusebox_queue::{Message, REASON};
use futures_util::StreamExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::contract::{self, LEASE, Queue, Service, bodies, text, until};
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

fn consumer() -> pull::Config {
    pull::Config {
        durable_name: Some("c".into()),
        ack_wait: LEASE,
        max_deliver: 3,
        ..Default::default()
    }
}

impl Stream {
    async fn new(port: u16, name: &str) -> Self {
        Self::with(port, name, consumer()).await
    }

    async fn with(port: u16, name: &str, consumer: pull::Config) -> Self {
        let url = format!("nats://me:p%40ss@127.0.0.1:{port}");
        let login = ConnectOptions::with_user_and_password("me".into(), "p@ss".into());
        let context = jetstream::new(login.connect(&url).await.unwrap());
        let options = Options {
            url,
            stream: name.into(),
            consumer: "c".into(),
            dead_letter: format!("{name}-dead"),
            credentials_file: None,
        };
        let new = Self { context, options };
        new.create(consumer).await;
        new.accept_dead_letters(true).await;
        new
    }

    async fn create(&self, consumer: pull::Config) {
        let name = &self.options.stream;
        let is_work_queue = consumer.ack_policy == AckPolicy::Explicit;
        let stream = stream::Config {
            name: name.clone(),
            subjects: vec![name.clone(), format!("{name}.*")],
            retention: if is_work_queue {
                RetentionPolicy::WorkQueue
            } else {
                RetentionPolicy::Limits
            },
            ..Default::default()
        };
        self.context
            .create_stream(stream)
            .await
            .unwrap()
            .create_consumer(consumer)
            .await
            .unwrap();
    }

    async fn count(&self, stream: &str) -> usize {
        self.context
            .get_stream(stream)
            .await
            .unwrap()
            .cached_info()
            .state
            .messages as usize
    }

    /// Publishes what the client itself would refuse to.
    async fn publish_raw(&self, subject_end: &[u8], headers: &[u8], body: &str) {
        let address = self.options.url.rsplit('@').next().unwrap();
        let mut socket = TcpStream::connect(address).await.unwrap();
        let login = br#"CONNECT {"user":"me","pass":"p@ss","headers":true,"verbose":false}"#;
        let headers = [headers, b"\r\nTenant: a\r\n\r\n"].concat();
        let subject = [self.options.stream.as_bytes(), subject_end].concat();
        let sizes = format!(" r {} {}\r\n", headers.len(), headers.len() + body.len());
        let all = [
            &login[..],
            b"\r\nSUB r 1\r\nHPUB ",
            &subject,
            sizes.as_bytes(),
            &headers,
            body.as_bytes(),
            b"\r\n",
        ];
        socket.write_all(&all.concat()).await.unwrap();
        let mut lines = BufReader::new(socket).lines();
        while !lines
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .contains("\"seq\"")
        {}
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
            // The dead letter would be refused if it kept this header.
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
        let stream = self
            .context
            .get_stream(&self.options.dead_letter)
            .await
            .unwrap();
        let mut letters = Vec::new();
        for sequence in 1..=stream.cached_info().state.messages {
            let letter = stream.get_raw_message(sequence).await.unwrap();
            let headers = letter
                .headers
                .iter()
                .map(|(name, values)| (name.to_string(), values[0].to_string().into()));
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
                .create_stream(stream::Config {
                    name,
                    ..Default::default()
                })
                .await
                .unwrap();
        } else {
            self.context.delete_stream(name).await.unwrap();
        }
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.options.stream)
    }

    async fn publish_old_letter(&self, body: &str) {
        let mut headers = HeaderMap::new();
        headers.insert("Tenant", "a");
        headers.insert(REASON, "HTTP:400");
        let subject = self.options.dead_letter.clone();
        let sent = self
            .context
            .publish_with_headers(subject, headers, body.to_owned().into());
        sent.await.unwrap().await.unwrap();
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
    let acks_all = pull::Config {
        ack_policy: AckPolicy::All,
        ..consumer()
    };
    let bodiless = pull::Config {
        headers_only: true,
        ..consumer()
    };
    for (stream, reason) in [
        (looping, "its own dead letters"),
        (
            Stream::with(server.port, "all", acks_all).await,
            "explicit acks",
        ),
        (
            Stream::with(server.port, "bodiless", bodiless).await,
            "`headers_only`",
        ),
    ] {
        stream.publish(bodies("good", 1)).await;
        let running = Service::failing(0).subscribe(&stream, 1);
        running.reports(reason).await;
        assert_eq!(running.monitor.metrics().handled, 0);
    }
}

/// Server 2.9 has no priority groups, so the test replies in JetStream's place as a newer one does.
#[tokio::test]
async fn a_consumer_with_a_priority_group_is_not_used() {
    let mut server = Server::nats(&["--js=false"]);
    server.start().await;
    let url = format!("nats://127.0.0.1:{}", server.port);
    let client = async_nats::connect(&url).await.unwrap();
    let mut requests = client.subscribe("$JS.API.CONSUMER.INFO.s.c").await.unwrap();
    let options = Options {
        url,
        stream: "s".into(),
        consumer: "c".into(),
        ..Options::default()
    };
    let stream = Stream {
        context: jetstream::new(client.clone()),
        options,
    };
    let position = serde_json::json!({"consumer_seq": 0, "stream_seq": 0});
    let info = serde_json::json!({
        "created": "2026-01-01T00:00:00Z",
        "config": {"ack_policy": "explicit", "priority_groups": ["jobs"], "priority_policy": "overflow"},
        "delivered": position, "ack_floor": position,
        "num_ack_pending": 0, "num_redelivered": 0, "num_pending": 0,
    });
    tokio::spawn(async move {
        while let Some(request) = requests.next().await {
            client
                .publish(request.reply.unwrap(), info.to_string().into())
                .await
                .unwrap();
        }
    });
    Service::failing(0)
        .subscribe(&stream, 1)
        .reports("priority groups")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn pulls_keep_within_the_consumers_limits() {
    let server = start().await;
    let once = pull::Config {
        max_deliver: 1,
        ..consumer()
    };
    for (name, config) in [
        (
            "batch",
            pull::Config {
                max_batch: 1,
                max_waiting: 4,
                ..once.clone()
            },
        ),
        (
            "waiting",
            pull::Config {
                max_waiting: 1,
                ..once.clone()
            },
        ),
        (
            "bytes",
            pull::Config {
                max_bytes: 10,
                ..once.clone()
            },
        ),
        (
            "expires",
            pull::Config {
                max_expires: Duration::from_millis(20),
                ..once.clone()
            },
        ),
        (
            "pending",
            pull::Config {
                max_ack_pending: 1,
                ..once.clone()
            },
        ),
    ] {
        let stream = Stream::with(server.port, name, config).await;
        stream.publish(bodies("good", 150)).await;
        let service = Service::failing(0);
        let both = [
            service.subscribe(&stream, 16),
            service.subscribe(&stream, 16),
        ];
        service.has_handled(150).await;
        assert!(
            both.iter()
                .all(|running| !running.monitor.metrics().is_disconnected),
            "{name}"
        );
        assert!(
            service
                .seen
                .lock()
                .iter()
                .all(|message| text(message, DELIVERY_COUNT) == Some("1")),
            "{name}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn max_ack_pending_limits_what_is_held_and_shows_in_health() {
    let server = start().await;
    let stream = Stream::with(
        server.port,
        "s",
        pull::Config {
            max_ack_pending: 20,
            ..consumer()
        },
    )
    .await;
    let body = |number| format!("{}{number}", if number % 4 == 3 { "500-" } else { "good" });
    stream.publish((0..400).map(body).collect()).await;
    let service = Service::failing(0);
    let running = service.subscribe(&stream, 1);
    service.has_handled(300).await;
    running.stop().await;

    // Another client has taken all that the consumer allows.
    let config = pull::Config {
        max_ack_pending: 1,
        ack_wait: Duration::from_secs(60),
        ..consumer()
    };
    let stream = Stream::with(server.port, "taken", config).await;
    stream.publish(bodies("good", 2)).await;
    let other = stream
        .context
        .get_consumer_from_stream::<pull::Config, _, _>("c", "taken");
    other
        .await
        .unwrap()
        .fetch()
        .messages()
        .await
        .unwrap()
        .next()
        .await
        .unwrap()
        .unwrap();
    service
        .subscribe(&stream, 1)
        .reports("at its `max_ack_pending` of 1")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn restarts_lose_nothing_to_max_deliver() {
    let server = start().await;
    let case = async |max_deliver, crashes| {
        let name = format!("limit-{max_deliver}-{crashes}");
        let stream = Stream::with(
            server.port,
            &name,
            pull::Config {
                max_deliver,
                ..consumer()
            },
        )
        .await;
        let dead = async || stream.count(&stream.options.dead_letter).await;
        // The last crash spends a last delivery, and the next subscriber has to find that message.
        let restarts = if crashes {
            usize::try_from(max_deliver).unwrap()
        } else {
            5
        };
        let service = contract::restarts_in_an_outage(&stream, restarts, crashes, dead).await;
        let mut all = service.handled.lock().clone();
        for letter in stream.dead_letters().await {
            assert!(
                text(&letter, REASON)
                    .unwrap()
                    .starts_with("FUSEBOX:DELIVERY_LIMIT")
            );
            all.push(String::from_utf8(letter.body.into()).unwrap());
        }
        assert!(
            bodies("good", 40).iter().all(|body| all.contains(body)),
            "{name}: {all:?}"
        );
    };
    tokio::join!(case(1, false), case(1, true), case(3, false), case(3, true));
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_that_the_client_cannot_parse_are_handled_and_cost_the_others_nothing() {
    let server = start().await;
    let config = pull::Config {
        ack_wait: Duration::from_secs(600),
        ..consumer()
    };
    let stream = Stream::with(server.port, "s", config).await;
    let cases: [(&[u8], &[u8]); 7] = [
        (b"", b"NATS/1.0\r\na b: c"),
        (b"", b"NATS/1.0\r\nKey: \xff\xfe"),
        (b"", b"NATS/1.0\r\nno colon"),
        (b"", b"NATS/1.0 408 Request Timeout"),
        (b"", b"NATS/1.0 soon"),
        (b"", b"HTTP/1.1"),
        (b".\xff", b"NATS/1.0"),
    ];
    for (number, (subject_end, headers)) in cases.into_iter().enumerate() {
        stream.publish(bodies(&format!("good{number}-"), 30)).await;
        stream
            .publish_raw(subject_end, headers, &format!("odd{number}"))
            .await;
    }
    stream
        .publish_raw(b"", b"NATS/1.0\r\na b: \xff", "400-odd")
        .await;
    let service = Service::failing(0);
    let running = service.subscribe(&stream, 16);
    service.has_handled(7 * 31).await;
    running.reaches(|metrics| metrics.dead_lettered == 1).await;
    running.stop().await;

    assert_eq!(
        (stream.count("s").await, service.seen.lock().len()),
        (0, 7 * 31 + 1)
    );
    assert!(
        service
            .seen
            .lock()
            .iter()
            .any(|message| message.body == "odd0" && text(message, "a%20b") == Some("c"))
    );
    let (letters, _) = contract::pass(&stream, Selection::Own, &[]).await;
    assert_eq!(text(&letters[0].message, "a%20b"), Some("%FF"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_the_client_cannot_parse_is_found_again_after_a_restart() {
    let server = start().await;
    let stream = Stream::with(
        server.port,
        "s",
        pull::Config {
            max_deliver: -1,
            ..consumer()
        },
    )
    .await;
    stream.publish_raw(b"", b"NATS/1.0\r\na b: c", "odd").await;
    stream.publish(bodies("good", 5)).await;
    let running = Service::failing(100).subscribe(&stream, 16);
    running.reaches(|metrics| metrics.held == 6).await;
    running.stop().await;
    let service = Service::failing(0);
    let _running = service.subscribe(&stream, 16);
    service.has_handled(6).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn old_receipts_do_not_acknowledge_the_messages_of_a_new_stream() {
    let server = start().await;
    let config = pull::Config {
        ack_wait: Duration::from_secs(600),
        ..consumer()
    };
    let stream = Stream::with(server.port, "s", config.clone()).await;
    stream.publish_raw(b"", b"NATS/1.0\r\na b: c", "old").await;
    stream.publish(bodies("old", 9)).await;
    let service = Service::failing(100);
    let running = service.subscribe(&stream, 16);
    running.reaches(|metrics| metrics.held == 10).await;
    running
        .breaker
        .transition_to(fusebox::breaker::State::ForcedOpen);
    stream.context.delete_stream("s").await.unwrap();
    stream.create(config).await;
    stream.publish_raw(b"", b"NATS/1.0\r\na b: c", "new0").await;
    stream.publish(bodies("new", 10).split_off(1)).await;
    service.failing_percent.store(0, Relaxed);
    running.breaker.reset();
    service.has_handled(10).await;
    running.stop().await;
    let mut handled = service.handled.lock().clone();
    handled.sort();
    assert_eq!((handled, stream.count("s").await), (bodies("new", 10), 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn receipts_outlast_a_restart_of_the_server() {
    let mut server = start().await;
    let config = pull::Config {
        ack_wait: Duration::from_secs(600),
        ..consumer()
    };
    let stream = Stream::with(server.port, "s", config).await;
    stream.publish(bodies("good", 10)).await;
    let service = Service::failing(100);
    let running = service.subscribe(&stream, 16);
    running.reaches(|metrics| metrics.held == 10).await;
    server.start().await;
    service.failing_percent.store(0, Relaxed);
    service.has_handled(10).await;
    running.stop().await;
    assert_eq!(stream.count("s").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn large_messages_after_small_ones_are_fetched_within_the_bound() {
    let server = start().await;
    let stream = Stream::new(server.port, "s").await;
    let _running = contract::meets_large_messages(&stream).await;
    let consumer = stream
        .context
        .get_stream("s")
        .await
        .unwrap()
        .consumer_info("c")
        .await
        .unwrap();
    assert!(
        (100 - 4 - 9..100).contains(&consumer.num_pending),
        "{}",
        consumer.num_pending
    );
}

#[tokio::test]
async fn a_dead_letter_is_not_given_to_a_stream_that_would_discard_it() {
    let server = start().await;
    let stream = Stream::new(server.port, "s").await;
    stream.accept_dead_letters(false).await;
    let retention = RetentionPolicy::Interest;
    let discarding = stream::Config {
        name: "s-dead".into(),
        retention,
        ..Default::default()
    };
    stream.context.create_stream(discarding).await.unwrap();
    stream.publish(bodies("400-", 1)).await;
    let running = Service::failing(0).subscribe(&stream, 1);
    running.reports("interest retention").await;
    assert_eq!(stream.count("s").await, 1);
}

#[tokio::test]
async fn a_dead_letter_with_no_room_for_its_reason_is_stored_without() {
    let server = start().await;
    let stream = Stream::new(server.port, "large").await;
    let body = format!("400-{}", "x".repeat((1 << 20) - 70));
    stream.publish(vec![body.clone()]).await;
    let running = Service::failing(0).subscribe(&stream, 1);
    until(
        || running.monitor.metrics().dead_lettered == 1,
        || "it was not stored".into(),
    )
    .await;
    let stored = stream.context.get_stream("large-dead").await.unwrap();
    assert!(stored.cached_info().state.bytes >= body.len() as u64);
}
