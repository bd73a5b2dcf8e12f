//! Messages per second with a handler that only yields, against each client's own best loop.

#[path = "../tests/brokers/servers.rs"]
#[expect(dead_code, reason = "the tests use more of it")]
mod servers;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_nats::jetstream::{self, AckKind, consumer::pull, stream};
use bytes::Bytes;
use fusebox::breaker::Consecutive;
use fusebox::{Breaker, ErrorType};
use fusebox_queue::{Source, Subscriber, nats, rabbitmq};
use futures_util::StreamExt;
use lapin::options::{
    BasicAckOptions, BasicConsumeOptions, BasicNackOptions, BasicPublishOptions, BasicQosOptions,
    ConfirmSelectOptions, QueueDeclareOptions,
};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Connection, ConnectionProperties};
use tokio::sync::Notify;

use crate::servers::{Release, Server};

const CONCURRENCY: usize = 16;
const ROUNDS: usize = 11;

#[derive(Clone, Copy)]
struct Case {
    size: usize,
    /// How many attempts make a round.
    count: usize,
    /// The share of the attempts that fail. The bare loop hands a failure back.
    percent_failing: u8,
}

const CASES: [Case; 3] = [
    Case {
        size: 100,
        count: 50_000,
        percent_failing: 0,
    },
    Case {
        size: 100,
        count: 50_000,
        percent_failing: 1,
    },
    Case {
        size: 100_000,
        count: 2000,
        percent_failing: 0,
    },
];

/// The prefetch windows that the bare loop tries. Its best result counts.
const PREFETCHES: [u16; 3] = [50, 200, 1000];

impl Case {
    /// Handles one message, and returns whether the attempt succeeded.
    async fn handle(self, body: &[u8]) -> bool {
        std::hint::black_box(body);
        tokio::task::yield_now().await;
        fastrand::u8(..100) >= self.percent_failing
    }
}

async fn guarded(source: impl Source, case: Case) -> Duration {
    let breaker = Breaker::builder("bench")
        .rule(Consecutive { failures: 10 })
        .build()
        .unwrap();
    let left = &AtomicUsize::new(case.count);
    let done = &Arc::new(Notify::new());
    let handler = |message: fusebox_queue::Message| async move {
        let is_handled = case.handle(&message.body).await;
        if left.fetch_sub(1, Relaxed) == 1 {
            done.notify_one();
        }
        if is_handled {
            Ok(())
        } else {
            Err(ErrorType::http(503).into())
        }
    };
    let start = Instant::now();
    let mut time = Duration::ZERO;
    let stop = async {
        done.notified().await;
        time = start.elapsed();
    };
    Subscriber::new(source, breaker).run(handler, stop).await;
    time
}

/// With no `prefetch`, Fusebox runs. Both times include connecting.
async fn nats_round(
    port: u16,
    case @ Case { size, count, .. }: Case,
    prefetch: Option<u16>,
) -> Duration {
    let url = format!("nats://127.0.0.1:{port}");
    let context = jetstream::new(async_nats::connect(&url).await.unwrap());
    _ = context.delete_stream("s").await;
    let config = stream::Config {
        name: "s".into(),
        storage: stream::StorageType::Memory,
        ..Default::default()
    };
    let stream = context.create_stream(config).await.unwrap();
    let body = Bytes::from(vec![7; size]);
    let publish = async |_| {
        drop(
            context
                .publish("s", body.clone())
                .await
                .unwrap()
                .await
                .unwrap(),
        )
    };
    futures_util::stream::iter(0..count)
        .for_each_concurrent(100, publish)
        .await;
    stream
        .create_consumer(pull::Config {
            durable_name: Some("c".into()),
            ..Default::default()
        })
        .await
        .unwrap();

    let Some(prefetch) = prefetch else {
        let stream = "s".into();
        let consumer = "c".into();
        let dead_letter = "dead".into();
        let options = nats::Options {
            url,
            stream,
            consumer,
            dead_letter,
            credentials_file: None,
        };
        return guarded(nats::Nats::new(options), case).await;
    };
    let start = Instant::now();
    let context = jetstream::new(async_nats::connect(&url).await.unwrap());
    let consumer = context
        .get_consumer_from_stream::<pull::Config, _, _>("c", "s")
        .await
        .unwrap();
    let messages = consumer
        .stream()
        .max_messages_per_batch(prefetch.into())
        .messages()
        .await
        .unwrap();
    let each = async |message: Result<jetstream::Message, _>| {
        let message = message.unwrap();
        let is_handled = case.handle(&message.payload).await;
        message
            .ack_with(if is_handled {
                AckKind::Ack
            } else {
                AckKind::Nak(None)
            })
            .await
            .unwrap();
    };
    // The server cuts off a client that falls 64 MB behind, and a round that it stalls is lost.
    _ = tokio::time::timeout(
        Duration::from_secs(3),
        messages.take(count).for_each_concurrent(CONCURRENCY, each),
    )
    .await;
    start.elapsed()
}

async fn rabbitmq_round(
    port: u16,
    case @ Case { size, count, .. }: Case,
    prefetch: Option<u16>,
) -> Duration {
    let url = format!("amqp://127.0.0.1:{port}");
    let queue = format!("q{}", fastrand::u64(..));
    let connect = async || {
        let connection = Connection::connect(&url, ConnectionProperties::default())
            .await
            .unwrap();
        (connection.create_channel().await.unwrap(), connection)
    };
    let (channel, _publisher) = connect().await;
    let body = vec![7; size];
    let name = || queue.as_str().into();
    channel
        .confirm_select(ConfirmSelectOptions::default())
        .await
        .unwrap();
    channel
        .queue_declare(
            name(),
            QueueDeclareOptions::durable(),
            FieldTable::default(),
        )
        .await
        .unwrap();
    let publish = async |_| {
        let options = BasicPublishOptions::default();
        let properties = BasicProperties::default();
        channel
            .basic_publish("".into(), name(), options, &body, properties)
            .await
            .unwrap()
            .await
            .unwrap();
    };
    futures_util::stream::iter(0..count)
        .for_each_concurrent(100, publish)
        .await;

    let Some(prefetch) = prefetch else {
        let options = rabbitmq::Options {
            url,
            queue,
            dead_letter: "dead".into(),
        };
        return guarded(rabbitmq::RabbitMq::new(options), case).await;
    };
    let start = Instant::now();
    let (channel, connection) = connect().await;
    channel
        .basic_qos(prefetch, BasicQosOptions::default())
        .await
        .unwrap();
    let consumer = channel.basic_consume(
        name(),
        "".into(),
        BasicConsumeOptions::default(),
        FieldTable::default(),
    );
    let each = async |delivery: lapin::Result<lapin::message::Delivery>| {
        let delivery = delivery.unwrap();
        if case.handle(&delivery.data).await {
            delivery.ack(BasicAckOptions::default()).await.unwrap();
        } else {
            delivery
                .nack(BasicNackOptions {
                    requeue: true,
                    multiple: false,
                })
                .await
                .unwrap();
        }
    };
    let mut consumer = consumer.await.unwrap();
    consumer
        .by_ref()
        .take(count)
        .for_each_concurrent(CONCURRENCY, each)
        .await;
    let time = start.elapsed();
    connection.close(200, "".into()).await.unwrap();
    time
}

async fn compare(
    name: &str,
    mut server: Server,
    run_round: impl AsyncFn(u16, Case, Option<u16>) -> Duration,
) {
    if std::env::args()
        .skip(1)
        .any(|word| !word.starts_with('-') && !name.contains(&word))
    {
        return;
    }
    server.start().await;
    for case @ Case {
        size,
        count,
        percent_failing,
    } in CASES
    {
        let mut times = [const { Vec::new() }; 1 + PREFETCHES.len()];
        for _ in 0..ROUNDS {
            for (times, prefetch) in times
                .iter_mut()
                .zip([None].into_iter().chain(PREFETCHES.map(Some)))
            {
                times.push(run_round(server.port, case, prefetch).await);
            }
        }
        let [ours, bare @ ..] = times.map(|mut times| {
            times.sort();
            count as f64 / times[ROUNDS / 2].as_secs_f64()
        });
        let best = bare.into_iter().fold(0.0, f64::max);
        println!(
            "| {name} | {size} | {percent_failing}% | {ours:.0} | {best:.0} | {:.0}% |",
            100.0 * ours / best
        );
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| broker | bytes | failing | Fusebox, per second | bare client | share |\n|---|---|---|---|---|---|"
    );
    compare("NATS", Server::nats(&[]), nats_round).await;
    compare(
        "RabbitMQ",
        Server::rabbitmq(Release::V4, ""),
        rabbitmq_round,
    )
    .await;
}
