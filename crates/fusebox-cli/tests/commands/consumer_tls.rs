//! TLS from a consumer to each broker, and to `deliverTo`.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Connection, ConnectionProperties};
use parking_lot::Mutex;
use rustix::process::Signal;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{copy, copy_bidirectional, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::brokers::{Release, Server};
use crate::queues::{DEAD, Endpoint, create_streams, publish};
use crate::support::{Sidecar, eventually, folder_with, free_address, serve, soon};
use crate::tls::issue;

/// Each broker's queue starts with these. The endpoint takes one and rejects the other.
const BODIES: [&str; 2] = ["good", "bad"];

/// A folder with a test CA, and its certificate for `localhost`.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Self {
        let folder = folder_with(&[]);
        issue(folder.path());
        Self(folder)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Listens for TLS, gives each connection to `relay`, and returns the port.
    async fn terminate<F: Future + Send>(
        &self,
        needs_client_certificate: bool,
        relay: impl FnOnce(TlsStream<TcpStream>) -> F + Copy + Send + 'static,
    ) -> u16 {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(self.path("ca.pem")).unwrap())
            .unwrap();
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = if needs_client_certificate {
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap()
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let chain = vec![CertificateDer::from_pem_file(self.path("cert.pem")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(self.path("key.pem")).unwrap();
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.unwrap().with_client_cert_verifier(verifier);
        let acceptor = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = acceptor.accept(socket).into_fallible();
                tokio::spawn(async move {
                    match handshake.await {
                        Ok(client) => drop(relay(client).await),
                        // Closing with data unread would send a reset, which can overtake the alert.
                        Err((_, mut socket)) => drop(copy(&mut socket, &mut sink()).await),
                    }
                });
            }
        });
        port
    }

    /// Puts TLS before an HTTP server, and returns its URL.
    async fn https(&self, server: SocketAddr, needs_client_certificate: bool) -> String {
        let relay = move |mut client| async move {
            copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
        };
        format!(
            "https://localhost:{}",
            self.terminate(needs_client_certificate, relay).await
        )
    }

    /// Runs the consumer `orders` with these keys.
    async fn sidecar(&self, keys: &str, variables: &[(&str, &str)]) -> Sidecar {
        // A new file for each, since a running sidecar would reload its own.
        let name = format!("{}.yml", fastrand::u64(..));
        let config = format!("fusebox.consumers.orders: {{deadLetter: {DEAD}, {keys}}}");
        fs::write(self.path(&name), config).unwrap();
        Sidecar::start_with(self.0.path(), &[&name], variables).await
    }

    /// Checks that a broker is refused, and then used once `SSL_CERT_FILE` names its CA.
    async fn check_broker(&self, source: &str) {
        let endpoint = Endpoint::start().await;
        let keys = format!("source: {source}, deliverTo: 'http://{}'", endpoint.address);
        let refusal = health_when_down(self.sidecar(&keys, &[]).await).await;
        assert!(endpoint.bodies().is_empty());
        let trusting = self.sidecar(&keys, &[("SSL_CERT_FILE", "ca.pem")]).await;
        assert_consumes(&trusting, &endpoint).await;
        assert!(
            refusal.contains("invalid peer certificate: UnknownIssuer"),
            "{refusal}"
        );
    }
}

/// Waits for health to be at 503, stops the sidecar, and returns the response's text.
async fn health_when_down(mut sidecar: Sidecar) -> String {
    let mut text = String::new();
    eventually(async || {
        let response = sidecar.admin_get("/actuator/health").await;
        let is_down = response.status() == 503;
        text = response.text().await.unwrap();
        is_down
    })
    .await;
    sidecar.child.kill().await.unwrap();
    text
}

/// Asserts that the good message is handled, and that the bad one can be read as a dead letter.
async fn assert_consumes(sidecar: &Sidecar, endpoint: &Endpoint) {
    sidecar.has_counted("orders", "handled", 1).await;
    sidecar.has_counted("orders", "dead_lettered", 1).await;
    let mut bodies = endpoint.bodies();
    bodies.sort();
    assert_eq!(bodies, ["bad", "good"]);
    let letters = sidecar.dead_letters_json("show orders --all").await;
    assert_eq!(
        Vec::from_iter(letters.iter().map(|letter| &letter["body"])),
        ["bad"]
    );
    assert_eq!(sidecar.admin_get("/actuator/health").await.status(), 200);
}

/// Starts NATS with both messages, and returns it with a consumer's `source`.
async fn nats(certificates: &Certificates) -> (Server, String) {
    let certificate = certificates.path("cert.pem");
    let key = certificates.path("key.pem");
    let mut server = Server::nats(&["--tls", "--tlscert", &certificate, "--tlskey", &key]);
    server.start().await;
    let url = format!("tls://localhost:{}", server.port);
    let options =
        async_nats::ConnectOptions::new().add_root_certificates(certificates.path("ca.pem").into());
    let context = create_streams(options.connect(&url).await.unwrap(), &["orders"]).await;
    for body in BODIES {
        publish(&context, "orders.paid", &[], body.as_bytes()).await;
    }
    (
        server,
        format!("{{type: nats, url: '{url}', stream: orders, consumer: c}}"),
    )
}

#[tokio::test]
async fn nats_is_verified() {
    let certificates = Certificates::new();
    let (_server, source) = nats(&certificates).await;
    certificates.check_broker(&source).await;
}

#[tokio::test]
async fn rabbitmq_is_verified() {
    let certificates = Certificates::new();
    let address = free_address();
    let settings = format!(
        "listeners.ssl.1 = {address}\nssl_options.certfile = {}\nssl_options.keyfile = {}",
        certificates.path("cert.pem"),
        certificates.path("key.pem"),
    );
    let mut server = Server::rabbitmq(Release::V4, &settings);
    server.start().await;
    eventually(async || TcpStream::connect(address).await.is_ok()).await;

    let url = format!("amqp://guest:guest@127.0.0.1:{}", server.port);
    let connection = Connection::connect(&url, ConnectionProperties::default())
        .await
        .unwrap();
    let channel = connection.create_channel().await.unwrap();
    channel
        .confirm_select(ConfirmSelectOptions::default())
        .await
        .unwrap();
    for queue in ["orders", DEAD] {
        let options = QueueDeclareOptions::durable();
        channel
            .queue_declare(queue.into(), options, FieldTable::default())
            .await
            .unwrap();
    }
    for body in BODIES {
        let options = BasicPublishOptions::default();
        let properties = BasicProperties::default();
        let sent = channel.basic_publish(
            "".into(),
            "orders".into(),
            options,
            body.as_bytes(),
            properties,
        );
        assert!(sent.await.unwrap().await.unwrap().is_ack());
    }
    let url = format!("amqps://guest:guest@localhost:{}", address.port());
    certificates
        .check_broker(&format!("{{type: rabbitmq, url: '{url}', queue: orders}}"))
        .await;
}

/// The messages of the Anypoint stand-in, by queue. Each is given out once.
type Queues = Arc<Mutex<BTreeMap<String, Vec<Value>>>>;

async fn receive(State(queues): State<Queues>, Path(queue): Path<String>) -> Json<Vec<Value>> {
    let mut messages = queues.lock().remove(&queue).unwrap_or_default();
    if messages.is_empty() {
        // A poll of an empty queue takes time.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    for message in &mut messages {
        message["headers"]["lockId"] = "lock".into();
    }
    Json(messages)
}

async fn store(
    State(queues): State<Queues>,
    Path((queue, _id)): Path<(String, String)>,
    Json(message): Json<Value>,
) -> Json<Value> {
    queues.lock().entry(queue).or_default().push(message);
    succeed().await
}

async fn succeed() -> Json<Value> {
    Json(json!({"status": "successful"}))
}

#[tokio::test]
async fn anypoint_is_verified() {
    let messages = BODIES.map(|body| json!({"headers": {"messageId": body}, "body": body}));
    let queues = Queues::new(Mutex::new([("orders".into(), messages.into())].into()));
    let grant = json!({"access_token": "t", "simple_client": {"orgId": "o", "envId": "e"}});
    let path = "/api/v1/organizations/o/environments/e/destinations/{queue}/messages";
    let stand_in = Router::new()
        .route("/api/v1/authorize", post(async || Json(grant)))
        .route(path, get(receive))
        .route(&format!("{path}/{{id}}"), put(store).fallback(succeed))
        .fallback(succeed)
        .with_state(queues);
    let certificates = Certificates::new();
    let url = certificates.https(serve(stand_in).await, false).await;
    let source =
        format!("{{type: anypoint, url: '{url}', clientId: a, clientSecret: b, queue: orders}}");
    certificates.check_broker(&source).await;
}

#[cfg(feature = "kafka")]
mod kafka {
    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{FutureProducer, FutureRecord};
    use tokio::io::{self, AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Relays a connection, and makes each response advertise the terminator in the broker's place.
    async fn relay(client: TlsStream<TcpStream>, broker: SocketAddr) -> io::Result<()> {
        let encode =
            |host: &str, port: u16| [host.as_bytes(), &i32::from(port).to_be_bytes()].concat();
        // Both hosts have nine bytes, so no length in a response changes.
        let plain = encode("127.0.0.1", broker.port());
        let secure = encode("localhost", client.get_ref().0.local_addr()?.port());
        let (mut from_client, mut to_client) = io::split(client);
        let (mut from_broker, mut to_broker) = TcpStream::connect(broker).await?.into_split();
        tokio::spawn(async move { io::copy(&mut from_client, &mut to_broker).await });
        loop {
            let length = from_broker.read_u32().await?;
            let mut response = vec![0; length as usize];
            from_broker.read_exact(&mut response).await?;
            while let Some(start) = response
                .windows(plain.len())
                .position(|bytes| bytes == plain)
            {
                response[start..][..secure.len()].copy_from_slice(&secure);
            }
            to_client
                .write_all(&[&length.to_be_bytes(), &*response].concat())
                .await?;
            to_client.flush().await?;
        }
    }

    #[tokio::test]
    async fn kafka_is_verified() {
        let cluster = MockCluster::new(1).unwrap();
        for topic in ["orders", DEAD] {
            cluster.create_topic(topic, 1, 1).unwrap();
        }
        let broker: SocketAddr = cluster.bootstrap_servers().parse().unwrap();
        let producer: FutureProducer = ClientConfig::new()
            .set("bootstrap.servers", broker.to_string())
            .create()
            .unwrap();
        for body in BODIES {
            let record = FutureRecord::<str, _>::to("orders").payload(body);
            producer.send(record, Duration::ZERO).await.unwrap();
        }
        let certificates = Certificates::new();
        let port = certificates
            .terminate(false, move |client| relay(client, broker))
            .await;
        let endpoint = Endpoint::start().await;
        let keys = |trust: &str| {
            format!(
                "deliverTo: 'http://{}', source: {{type: kafka, brokers: 'localhost:{port}', \
                 topic: orders, group: g, properties: {{security.protocol: ssl, \
                 broker.address.family: v4, {trust}}}}}",
                endpoint.address
            )
        };
        let refusal = health_when_down(certificates.sidecar(&keys(""), &[]).await).await;
        assert!(endpoint.bodies().is_empty());
        let trusting = certificates
            .sidecar(&keys("ssl.ca.location: ca.pem"), &[])
            .await;
        assert_consumes(&trusting, &endpoint).await;
        assert!(refusal.contains("certificate verify failed"), "{refusal}");
    }
}

/// Checks that with the `refused` keys of `tls` both messages are held, and `accepted` delivers them.
async fn check_endpoint(
    needs_client_certificate: bool,
    refused: &str,
    cause: &str,
    accepted: &str,
) {
    let certificates = Certificates::new();
    let (_server, source) = nats(&certificates).await;
    let endpoint = Endpoint::start().await;
    let url = certificates
        .https(endpoint.address, needs_client_certificate)
        .await;
    let other_ca = Certificates::new();
    fs::copy(other_ca.path("ca.pem"), certificates.path("other.pem")).unwrap();
    let start = async |tls: &str| {
        let keys = format!("source: {source}, deliverTo: '{url}', tls: {{{tls}}}");
        certificates
            .sidecar(&keys, &[("SSL_CERT_FILE", "ca.pem")])
            .await
    };

    let mut sidecar = start(refused).await;
    sidecar.has_counted("orders", "held", 2).await;
    let held = sidecar.dead_letters_json("list orders --held").await;
    assert!(endpoint.bodies().is_empty());
    assert!(sidecar.dead_letters_json("list orders").await.is_empty());
    sidecar.signal(Signal::TERM);
    assert!(soon(sidecar.child.wait()).await.unwrap().success());

    assert_consumes(&start(accepted).await, &endpoint).await;
    for request in endpoint.requests() {
        assert_eq!(request.headers["fusebox-delivery-count"], "2");
    }
    for message in [&held[0], &held[1]] {
        assert!(
            message["reason"].as_str().unwrap().contains(cause),
            "{message}"
        );
    }
}

#[tokio::test]
async fn messages_are_held_until_the_ca_file_vouches_for_the_endpoint() {
    check_endpoint(
        false,
        "caFile: other.pem",
        "invalid peer certificate",
        "caFile: ca.pem",
    )
    .await;
}

#[tokio::test]
async fn messages_are_held_until_the_endpoint_gets_a_client_certificate() {
    let accepted = "caFile: ca.pem, certFile: cert.pem, keyFile: key.pem";
    check_endpoint(true, "caFile: ca.pem", "CertificateRequired", accepted).await;
}
