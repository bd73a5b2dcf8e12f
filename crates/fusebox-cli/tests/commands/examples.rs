//! The examples that use the binary, as they stand in the repository.

use std::path::Path;
use std::process::Stdio;

use lapin::options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Connection, ConnectionProperties};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::brokers::{Release, Server};
use crate::support::{Sidecar, client, eventually, free_address, soon};

async fn python(script: &Path) -> (Child, String) {
    let address = free_address();
    let mut command = Command::new("python3");
    let port = address.port().to_string();
    command
        .arg(script)
        .env("PORT", &port)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let child = command.kill_on_drop(true).spawn().unwrap();
    eventually(async || TcpStream::connect(address).await.is_ok()).await;
    (child, port)
}

#[tokio::test]
async fn the_python_service_is_covered_by_its_last_good_response_and_recovers() {
    let folder = Path::new("../../examples/python");
    let (_service, port) = python(&folder.join("service.py")).await;
    let sidecar = Sidecar::start_with(folder, &["fusebox.yml"], &[("PORT", &port)]).await;
    let tell = async |what| {
        client()
            .post(format!("http://127.0.0.1:{port}/{what}"))
            .send()
            .await
            .unwrap()
    };
    let state_after_a_call = async || {
        assert_eq!(
            sidecar.get("/prices").await.text().await.unwrap(),
            r#"{"tea": 3}"#
        );
        sidecar.breaker("prices").await["state"].take()
    };
    state_after_a_call().await;
    tell("break").await;
    for state in ["CLOSED", "CLOSED", "OPEN", "OPEN"] {
        assert_eq!(state_after_a_call().await, state);
    }
    tell("heal").await;
    eventually(async || state_after_a_call().await == "CLOSED").await;
}

#[tokio::test]
async fn the_rabbitmq_worker_gets_its_orders_and_a_bad_one_is_dead_lettered() {
    let folder = Path::new("../../examples/rabbitmq");
    let mut broker = Server::rabbitmq(Release::V4, "");
    broker.start().await;
    let url = format!("amqp://guest:guest@127.0.0.1:{}", broker.port);
    let connection = Connection::connect(&url, ConnectionProperties::default())
        .await
        .unwrap();
    let channel = connection.create_channel().await.unwrap();
    for queue in ["orders", "orders-dead"] {
        channel
            .queue_declare(
                queue.into(),
                QueueDeclareOptions::durable(),
                FieldTable::default(),
            )
            .await
            .unwrap();
    }
    for body in ["1", "oops", "2"] {
        let options = BasicPublishOptions::default();
        let properties = BasicProperties::default();
        channel
            .basic_publish(
                "".into(),
                "orders".into(),
                options,
                body.as_bytes(),
                properties,
            )
            .await
            .unwrap();
    }

    let (mut worker, port) = python(&folder.join("worker.py")).await;
    let _sidecar = Sidecar::start_with(
        folder,
        &["fusebox.yml"],
        &[("PORT", &port), ("AMQP_URL", &url)],
    )
    .await;
    let mut printed = BufReader::new(worker.stdout.take().unwrap()).lines();
    for expected in ["shipping 1", "shipping 2"] {
        assert_eq!(soon(printed.next_line()).await.unwrap().unwrap(), expected);
    }
    let dead = async || {
        channel
            .basic_get("orders-dead".into(), BasicGetOptions::default())
            .await
            .unwrap()
    };
    eventually(async || dead().await.is_some_and(|letter| letter.data == b"oops")).await;
}
