use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fusebox::breaker::State;
use fusebox_queue::kafka::{Kafka, Options, TOMBSTONE};
use fusebox_queue::{Message, REASON};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::contract::{self, Queue, Service, bodies, text, until};

const PARTITIONS: i32 = 8;
const POLL_LIMIT: Duration = Duration::from_secs(4);

struct Topic {
    cluster: MockCluster<'static, DefaultProducerContext>,
    options: Options,
}

impl Topic {
    fn new() -> Self {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", PARTITIONS, 1).unwrap();
        cluster.create_topic("dead", 1, 1).unwrap();
        let limit = POLL_LIMIT.as_millis().to_string();
        let properties = [
            ("session.timeout.ms", &*limit),
            ("max.poll.interval.ms", &limit),
            ("heartbeat.interval.ms", "300"),
        ];
        let options = Options {
            brokers: cluster.bootstrap_servers(),
            topic: "orders".into(),
            group: "g".into(),
            dead_letter: "dead".into(),
            properties: properties
                .map(|(key, value)| (key.into(), value.into()))
                .into(),
        };
        Self { cluster, options }
    }

    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.options.brokers)
            .set("enable.metrics.push", "false");
        config
    }

    async fn send(&self, record: FutureRecord<'_, str, str>) {
        let producer: FutureProducer = self.client().create().unwrap();
        producer.send(record, Duration::ZERO).await.unwrap();
    }

    /// Appends a transaction's commit marker to partition 0, which the mock cluster never does.
    async fn append_marker(&self) {
        let record = [&[32, 0, 0, 0, 8, 0, 0, 0, 1, 12][..], &[0; 6], &[0]].concat();
        let is_transactional_control = 0x30_i16.to_be_bytes();
        let producer = [[0; 8], [0; 8], (-1_i64).to_be_bytes()].concat();
        let batch = [
            &[0, 0, 0, 0, 2, 0, 0, 0, 0][..],
            &is_transactional_control,
            &[0; 4],
            &producer,
            &[0xff; 6],
            &[0, 0, 0, 1],
            &record,
        ]
        .concat();
        let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        let records = sized(&[&[0; 8][..], &sized(&batch)].concat());
        // Produce version 3, with no client id or transaction, and `acks` of 1.
        let header = [
            0, 0, 0, 3, 0, 0, 0, 1, 0xff, 0xff, 0xff, 0xff, 0, 1, 0, 0, 1, 0,
        ];
        let topic = [
            &[0, 0, 0, 1, 0, 6][..],
            b"orders",
            &[0, 0, 0, 1, 0, 0, 0, 0],
        ]
        .concat();
        let mut socket = TcpStream::connect(&self.options.brokers).await.unwrap();
        socket
            .write_all(&sized(&[&header[..], &topic, &records].concat()))
            .await
            .unwrap();
        socket.read_u32().await.unwrap();
    }

    /// The group's offset in partition 0, and the partition's end.
    fn position(&self) -> (Offset, i64) {
        let client: BaseConsumer = self.client().set("group.id", "g").create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition("orders", 0);
        let committed = client
            .committed_offsets(list, POLL_LIMIT)
            .unwrap()
            .elements()[0]
            .offset();
        (
            committed,
            client.fetch_watermarks("orders", 0, POLL_LIMIT).unwrap().1,
        )
    }
}

impl Queue for Topic {
    type Source = Kafka;

    fn source(&self) -> Kafka {
        Kafka::new(self.options.clone()).unwrap()
    }

    async fn publish(&self, bodies: Vec<String>) {
        let producer: FutureProducer = self.client().create().unwrap();
        let send = |(partition, body): (i32, &String)| {
            let headers = OwnedHeaders::new().insert(Header {
                key: "Tenant",
                value: Some("a"),
            });
            let record = FutureRecord::<str, _>::to("orders")
                .partition(partition)
                .headers(headers);
            producer.send_result(record.payload(body)).unwrap()
        };
        let pending: Vec<_> = (0..PARTITIONS).cycle().zip(&bodies).map(send).collect();
        for stored in pending {
            stored.await.unwrap().unwrap();
        }
    }

    async fn dead_letters(&self) -> Vec<Message> {
        let mut config = self.client();
        let read = move || {
            let reader: BaseConsumer = config
                .set("group.id", "r")
                .set("enable.partition.eof", "true")
                .create()
                .unwrap();
            let mut list = TopicPartitionList::new();
            list.add_partition_offset("dead", 0, Offset::Beginning)
                .unwrap();
            reader.assign(&list).unwrap();
            let letters = reader.iter().map_while(Result::ok).map(|record| {
                let headers = record
                    .headers()
                    .unwrap()
                    .iter()
                    .map(|header| (header.key.into(), header.value.unwrap().to_vec().into()));
                Message {
                    id: String::new(),
                    body: record.payload().unwrap().to_vec().into(),
                    headers: headers.collect(),
                }
            });
            letters.collect()
        };
        tokio::task::spawn_blocking(read).await.unwrap()
    }

    async fn accept_dead_letters(&self, accepts: bool) {
        use RDKafkaRespErr::{
            RD_KAFKA_RESP_ERR_NO_ERROR as NONE, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART as UNKNOWN,
        };
        self.cluster
            .topic_error("dead", if accepts { NONE } else { UNKNOWN })
            .unwrap();
    }

    fn subject(&self) -> Option<&str> {
        Some("orders")
    }

    async fn publish_old_letter(&self, body: &str) {
        let headers = [("Tenant", "a"), (REASON, "HTTP:400")].into_iter();
        let headers = headers.map(|(key, value)| Header {
            key,
            value: Some(value),
        });
        let headers = headers.fold(OwnedHeaders::new(), OwnedHeaders::insert);
        self.send(FutureRecord::to("dead").payload(body).headers(headers))
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_contract_holds() {
    contract::holds(async |_| Topic::new()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_order_through_a_long_pause_a_rebalance_and_a_broker_restart() {
    let topic = Topic::new();
    let service = Service::failing(100);
    topic.publish(bodies("", 400)).await;
    topic.cluster.broker_down(1).unwrap();
    let first = service.subscribe(&topic, 16);
    until(
        || first.monitor.metrics().is_disconnected,
        || "it did not notice".into(),
    )
    .await;
    topic.cluster.broker_up(1).unwrap();
    let held = || first.monitor.metrics().held;
    until(|| held() == 8, || "it did not connect".into()).await;

    first.breaker.transition_to(State::ForcedOpen);
    sleep(POLL_LIMIT * 2).await;
    assert_eq!(held(), 8, "it was put out of its group");
    let second = service.subscribe(&topic, 16);
    until(
        || second.monitor.metrics().held == 4,
        || "there was no rebalance".into(),
    )
    .await;
    service.failing_percent.store(0, Relaxed);
    first.breaker.reset();
    service.has_handled(400).await;

    let handled: Vec<i32> = service
        .handled
        .lock()
        .iter()
        .map(|body| body.parse().unwrap())
        .collect();
    assert_eq!(handled.len(), 400);
    for partition in 0..PARTITIONS {
        assert!(
            handled
                .iter()
                .filter(|number| *number % PARTITIONS == partition)
                .is_sorted()
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_offset_passes_a_transactions_marker_but_not_a_held_record() {
    let topic = Topic::new();
    let service = Service::failing(100);
    topic.publish(bodies("good", 1)).await;
    topic.append_marker().await;
    let running = service.subscribe(&topic, 1);
    running.reaches(|metrics| metrics.failures > 8).await;
    assert_eq!(topic.position(), (Offset::Invalid, 2));
    service.failing_percent.store(0, Relaxed);
    until(
        || topic.position().0 == Offset::Offset(2),
        || format!("{:?}", topic.position()),
    )
    .await;
    topic.append_marker().await;
    until(
        || topic.position().0 == Offset::Offset(3),
        || format!("{:?}", topic.position()),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tombstone_is_told_from_an_empty_value() {
    let topic = Topic::new();
    let headers = || {
        OwnedHeaders::new().insert(Header {
            key: "Tenant",
            value: Some("a"),
        })
    };
    let record = || {
        FutureRecord::to("orders")
            .partition(0)
            .key("k")
            .headers(headers())
    };
    topic.send(record()).await;
    topic.send(record().payload("")).await;
    let service = Service::failing(0);
    service
        .subscribe(&topic, 1)
        .reaches(|metrics| metrics.handled == 2)
        .await;
    let seen = service.seen.lock();
    assert_eq!(
        [text(&seen[0], TOMBSTONE), text(&seen[1], TOMBSTONE)],
        [Some("true"), None]
    );
}

#[test]
fn a_property_that_is_not_valid_is_named_without_its_value() {
    let properties = [("sasl.pasword".into(), "hunter2".into())].into();
    let error = Kafka::new(Options {
        properties,
        ..Options::default()
    })
    .unwrap_err()
    .to_string();
    assert!(
        error.contains("`sasl.pasword`") && !error.contains("hunter2"),
        "{error}"
    );
}
