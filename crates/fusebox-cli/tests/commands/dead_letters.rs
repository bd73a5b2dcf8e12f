//! `fusebox dead-letters`, against a sidecar on NATS.

use std::process::Stdio;

use async_nats::jetstream::Context;
use jiff::{SignedDuration, Timestamp};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::brokers::Server;
use crate::queues::{DEAD, Endpoint, create_streams, publish};
use crate::support::{Finished, Sidecar, eventually, finish, folder_with, free_address, soon};

/// The consumers `orders` and `refunds`, which share an endpoint and a dead-letter subject.
struct Shop {
    sidecar: Sidecar,
    endpoint: Endpoint,
    context: Context,
    folder: TempDir,
    _server: Server,
}

impl Shop {
    async fn start() -> Self {
        Self::start_with(&[]).await
    }

    async fn start_with(variables: &[(&str, &str)]) -> Self {
        let mut server = Server::nats(&[]);
        server.start().await;
        let url = format!("nats://127.0.0.1:{}", server.port);
        let names = ["orders", "refunds"];
        let context = create_streams(async_nats::connect(&url).await.unwrap(), &names).await;
        let endpoint = Endpoint::start().await;
        let config = names.map(|name| {
            format!(
                "fusebox.consumers.{name}:
  source: {{type: nats, url: '{url}', stream: {name}, consumer: c}}
  deliverTo: http://{}
  deadLetter: {DEAD}
  concurrency: 1\n",
                endpoint.address
            )
        });
        let folder = folder_with(&[("app.yml", &config.concat())]);
        let sidecar = Sidecar::start_with(folder.path(), &["app.yml"], variables).await;
        Self {
            sidecar,
            endpoint,
            context,
            folder,
            _server: server,
        }
    }

    async fn stored(&self) -> u64 {
        self.context
            .get_stream(DEAD)
            .await
            .unwrap()
            .cached_info()
            .state
            .messages
    }

    /// Publishes a message that the endpoint rejects, and waits for its dead letter.
    async fn reject(&self, subject: &str, headers: &[(&str, &str)], body: &[u8]) {
        let before = self.stored().await;
        publish(&self.context, subject, headers, body).await;
        eventually(async || self.stored().await > before).await;
    }

    /// Makes dead letters of `orders`, whose bodies are their ids.
    async fn reject_orders(&self, count: usize) {
        for number in 1..=count {
            self.reject("orders.paid", &[], number.to_string().as_bytes())
                .await;
        }
    }

    async fn ids(&self, consumer: &str) -> Vec<Value> {
        let letters = self
            .sidecar
            .dead_letters_json(&format!("list {consumer}"))
            .await;
        letters.iter().map(|letter| letter["id"].clone()).collect()
    }

    async fn run(&self, args: &str) -> Finished {
        self.sidecar.dead_letters(args).await
    }
}

#[track_caller]
fn assert_says(run: &Finished, code: i32, text: &str) {
    assert!(
        run.code == code && run.stderr.contains(text),
        "{}: {}",
        run.code,
        run.stderr
    );
}

#[tokio::test]
async fn a_letter_keeps_what_its_delivery_had_and_why_it_failed() {
    let shop = Shop::start().await;
    let start = Timestamp::now() - SignedDuration::from_millis(1);
    shop.endpoint.set_status(500);
    publish(
        &shop.context,
        "orders.paid",
        &[("Tenant", "a")],
        &[b'x'; 2000],
    )
    .await;
    shop.sidecar.has_counted("orders", "held", 1).await;
    shop.endpoint.set_status(422);
    shop.sidecar.has_counted("orders", "dead_lettered", 1).await;
    let delivered = &shop.endpoint.requests()[0].headers;
    assert_eq!(delivered["fusebox-subject"], "orders.paid");
    assert_eq!(delivered["fusebox-delivery-count"], "1");

    let letter = &shop.sidecar.dead_letters_json("list orders").await[0];
    let [first, last, reason] =
        ["firstFailed", "lastFailed", "reason"].map(|key| letter[key].as_str().unwrap());
    let times = [
        start,
        first.parse().unwrap(),
        last.parse().unwrap(),
        Timestamp::now(),
    ];
    assert!(times.is_sorted() && first != last, "{times:?}");
    assert!(
        reason.contains("422 Unprocessable Entity: cannot take xxx") && reason.len() < 400,
        "{reason}"
    );
    let table = shop.run("list orders").await.stdout;
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace()).join(" ");
    assert_eq!(
        row,
        format!("1 orders orders.paid 2000 {first} {last} {reason}")
    );

    let shown = shop.run("show orders 1").await.stdout;
    let (headers, body) = shown.split_once("\n\n").unwrap();
    assert_eq!(body.trim_end(), "x".repeat(2000));
    let expected = [
        "Dead letter 1",
        "Fusebox-Consumer: orders",
        "Fusebox-Delivery-Count: 1",
        &format!("Fusebox-First-Failed: {first}"),
        &format!("Fusebox-Last-Failed: {last}"),
        &format!("Fusebox-Reason: {reason}"),
        "Fusebox-Subject: orders.paid",
        &format!(
            "Idempotency-Key: {}",
            delivered["idempotency-key"].to_str().unwrap()
        ),
        "Tenant: a",
    ];
    assert_eq!(Vec::from_iter(headers.lines()), expected);
}

#[tokio::test]
async fn a_replay_repeats_the_first_delivery_and_removes_a_letter_only_after_a_2xx() {
    let shop = Shop::start().await;
    shop.reject("orders.paid", &[("Nats-Msg-Id", "m")], b"one")
        .await;
    shop.reject("orders.cancelled", &[("Idempotency-Key", "own")], b"two")
        .await;
    for status in [422, 500, 302] {
        shop.endpoint.set_status(status);
        let run = shop.run("replay orders 2").await;
        assert_says(&run, 1, "the endpoint did not take 1 dead letter");
        assert!(run.stdout.starts_with("2 is kept: ") && run.stdout.contains(&status.to_string()));
    }
    assert_eq!(shop.ids("orders").await, ["1", "2"]);

    shop.endpoint.set_status(204);
    let removed = ["1", "2"].map(|id| json!({"event": "removed", "id": id}));
    assert_eq!(
        shop.sidecar.dead_letters_json("replay orders --all").await,
        removed
    );
    assert_says(
        &shop.run("replay orders --all").await,
        0,
        "Replayed 0 dead letters.",
    );
    assert_eq!(shop.stored().await, 0);
    let requests = shop.endpoint.requests();
    assert_eq!(
        shop.endpoint.bodies(),
        ["one", "two", "two", "two", "two", "one", "two"]
    );
    assert_eq!(requests[5].headers, requests[0].headers);
    assert_eq!(requests[6].headers, requests[1].headers);
    assert_eq!(requests[6].headers["idempotency-key"], "own");
}

#[tokio::test]
async fn a_replay_stops_when_the_endpoint_is_down() {
    let mut shop = Shop::start().await;
    shop.reject_orders(5).await;
    assert_eq!(
        shop.run("replay orders --all").await.stdout.lines().count(),
        5
    );
    let assert_stops = async |shop: &Shop, cause: &str| {
        let run = shop.run("replay orders --all").await;
        assert_says(&run, 1, "stopped, since the endpoint was unavailable");
        assert_eq!(
            run.stdout
                .lines()
                .filter(|line| line.contains(cause))
                .count(),
            3,
            "{}",
            run.stdout
        );
        assert_eq!(shop.stored().await, 5);
    };
    for status in [502, 503, 504, 429] {
        shop.endpoint.set_status(status);
        assert_stops(&shop, &format!("answered {status}")).await;
    }

    let path = shop.folder.path().join("app.yml");
    let config = std::fs::read_to_string(&path).unwrap();
    let config = config.replace(
        &shop.endpoint.address.to_string(),
        &free_address().to_string(),
    );
    std::fs::write(path, config).unwrap();
    shop.sidecar.logged("reloaded").await;
    assert_stops(&shop, "HTTP:CONNECTIVITY").await;
}

#[tokio::test]
async fn letters_that_always_get_a_503_do_not_block_those_behind_them() {
    let shop = Shop::start().await;
    let reason = "HTTP:503 the endpoint answered 503 Service Unavailable";
    let headers = [("Fusebox-Consumer", "orders"), ("Fusebox-Reason", reason)];
    for body in ["1", "2", "3", "good"] {
        publish(&shop.context, DEAD, &headers, body.as_bytes()).await;
    }
    shop.endpoint.set_status(503);
    assert_says(
        &shop.run("replay orders --all").await,
        1,
        "Replayed 1 dead letter.",
    );
    assert_eq!(shop.ids("orders").await, ["1", "2", "3"]);
}

#[tokio::test]
async fn ctrl_c_ends_a_replay_after_the_letter_in_flight_and_the_next_repeats_nothing() {
    let shop = Shop::start().await;
    shop.reject_orders(5).await;
    shop.endpoint.set_status(200);
    shop.endpoint.allow(2);
    let mut command = shop.sidecar.dead_letters_command("replay orders --all");
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    eventually(async || shop.endpoint.requests().len() == 5 + 3).await;
    let pid = Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::INT).unwrap();
    let output = soon(child.wait_with_output()).await.unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(130) && stderr.contains("Interrupted"),
        "{stderr}"
    );

    // The sidecar has seen the command leave by the time that it responds to a later request.
    shop.sidecar.admin_get("/actuator/health").await;
    shop.endpoint.allow(10);
    assert_eq!(shop.ids("orders").await, ["4", "5"]);
    assert_says(
        &shop.run("replay orders --all").await,
        0,
        "Replayed 2 dead letters.",
    );
    assert_eq!(shop.endpoint.bodies()[5..], ["1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn a_letter_that_is_delivered_and_cannot_be_removed_is_named() {
    let shop = Shop::start().await;
    shop.reject_orders(1).await;
    let mut config = shop
        .context
        .get_stream(DEAD)
        .await
        .unwrap()
        .cached_info()
        .config
        .clone();
    config.deny_delete = true;
    shop.context.update_stream(config).await.unwrap();
    shop.endpoint.set_status(200);
    let run = shop.run("replay orders --all").await;
    assert_says(
        &run,
        1,
        "the endpoint took 1, but another replay may deliver it again: could not",
    );
    assert_eq!(shop.ids("orders").await, ["1"]);
}

#[tokio::test]
async fn a_replay_whose_output_is_closed_goes_on_and_keeps_its_exit_code() {
    let shop = Shop::start().await;
    shop.reject_orders(2).await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = shop.sidecar.dead_letters_command("replay orders --all");
    let child = command
        .stdout(writer)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let output = soon(child.wait_with_output()).await.unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && stderr.contains("not take 2"),
        "{stderr}"
    );
}

#[tokio::test]
async fn consumers_that_share_a_subject_touch_only_their_own_letters() {
    let shop = Shop::start().await;
    for subject in ["orders.a", "refunds.b", "orders.c", "refunds.d"] {
        shop.reject(subject, &[], subject.as_bytes()).await;
    }
    assert_eq!(shop.ids("orders").await, ["1", "3"]);
    shop.endpoint.set_status(200);
    for action in ["show", "replay", "drop"] {
        let run = shop.run(&format!("{action} orders 2")).await;
        assert_says(
            &run,
            1,
            "consumer `orders` has no dead letter with the id 2;",
        );
        assert_eq!(run.stdout, "");
    }
    let run = shop.run("replay orders --all").await;
    assert_says(
        &run,
        0,
        "Replayed 2 dead letters.\nLeft out 2 dead letters of other consumers.",
    );
    assert_says(
        &shop.run("drop orders --all").await,
        0,
        "Dropped 0 dead letters.",
    );
    assert_eq!(shop.ids("refunds").await, ["2", "4"]);
    assert_says(
        &shop.run("drop refunds 4").await,
        0,
        "Dropped 1 dead letter.",
    );
    assert_eq!(shop.ids("refunds").await, ["2"]);
    assert_eq!(shop.endpoint.bodies()[4..], ["orders.a", "orders.c"]);
}

#[tokio::test]
async fn a_letter_of_the_first_format_is_listed_and_replayed_only_by_id() {
    let shop = Shop::start().await;
    let headers = [("Tenant", "a"), ("Fusebox-Reason", "HTTP:BAD_REQUEST")];
    publish(&shop.context, DEAD, &headers, b"old").await;
    let table = shop.run("list orders").await.stdout;
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    assert_eq!(row, ["1", "-", "-", "3", "-", "-", "HTTP:BAD_REQUEST"]);
    for args in ["replay orders --all", "drop orders --all"] {
        assert_says(
            &shop.run(args).await,
            0,
            "Left out 1 dead letter with no consumer's name",
        );
    }
    assert_says(
        &shop.run("replay orders 1").await,
        1,
        "did not take 1 dead letter",
    );
    shop.endpoint.set_status(200);
    assert_says(
        &shop.run("replay orders 1").await,
        0,
        "Replayed 1 dead letter.",
    );
    assert_eq!(shop.stored().await, 0);
    assert_eq!(shop.endpoint.bodies(), ["old", "old"]);
    let requests = shop.endpoint.requests();
    assert_eq!(
        requests[0].headers["idempotency-key"],
        requests[1].headers["idempotency-key"]
    );
    assert_eq!(requests[1].headers["tenant"], "a");
    assert!(!requests[1].headers.contains_key("fusebox-reason"));
}

#[tokio::test]
async fn a_held_message_is_listed_and_never_dropped() {
    let shop = Shop::start().await;
    assert_says(
        &shop.run("list orders --held").await,
        0,
        "No message is held.",
    );
    shop.reject_orders(1).await;
    publish(&shop.context, "orders.stuck", &[], b"held").await;
    shop.sidecar.has_counted("orders", "held", 1).await;
    let held = &shop.sidecar.dead_letters_json("list orders --held").await[0];
    assert_eq!(held["subject"], "orders.stuck");
    assert!(
        held["reason"]
            .as_str()
            .unwrap()
            .ends_with("500 Internal Server Error: cannot take held")
    );
    let id = held["id"].as_str().unwrap();

    assert_says(
        &shop.run(&format!("drop orders {id}")).await,
        1,
        "a held message is not one",
    );
    assert_says(
        &shop.run("drop orders --held --all").await,
        1,
        "`--held` goes only with `list`",
    );
    assert_says(
        &shop.run("drop orders --all").await,
        0,
        "Dropped 1 dead letter.",
    );
    assert!(shop.run("list orders --held").await.stdout.contains(id));
    let stream = shop.context.get_stream("orders").await.unwrap();
    eventually(async || stream.consumer_info("c").await.unwrap().num_ack_pending == 1).await;
}

#[tokio::test]
async fn control_characters_stay_text_and_a_binary_body_stays_whole() {
    let shop = Shop::start().await;
    let text = "a\x1b[2J\rb\x07\u{9b}31m\x7f\nสวัสดี";
    let binary = b"\xff\x00\x1b";
    shop.reject("orders.\u{9b}", &[("Note", "\x1b[31mred")], text.as_bytes())
        .await;
    shop.reject("orders.paid", &[], binary).await;
    for args in ["list orders", "show orders --all", "replay orders --all"] {
        for args in [args, &format!("{args} --json")] {
            let stdout = shop.run(args).await.stdout;
            assert!(stdout.lines().count() >= 2, "{args}: {stdout:?}");
            assert!(
                !stdout.replace('\n', "").contains(char::is_control),
                "{args}: {stdout:?}"
            );
        }
    }
    let shown = shop.run("show orders --all").await.stdout;
    for line in [
        r"Note: \u{1b}[31mred",
        r"a\u{1b}[2J\rb\u{7}\u{9b}31m\u{7f}",
        "สวัสดี",
        "(in base64) /wAb",
    ] {
        assert!(
            shown.lines().any(|shown_line| shown_line == line),
            "{line}: {shown}"
        );
    }
    let letters = shop.sidecar.dead_letters_json("show orders --all").await;
    assert_eq!(letters[0]["body"], text);
    assert_eq!(letters[1]["bodyBase64"], "/wAb");
    assert_eq!(shop.endpoint.bodies()[2..4], [text.as_bytes(), binary]);
}

#[tokio::test]
async fn every_action_needs_the_admin_token() {
    let shop = Shop::start_with(&[("FUSEBOX_ADMIN_TOKEN", "s3cret")]).await;
    shop.reject_orders(1).await;
    let run = async |args: &str, token: Option<&str>| {
        let mut command = shop.sidecar.dead_letters_command(args);
        command.envs(token.map(|token| ("FUSEBOX_ADMIN_TOKEN", token)));
        finish(command).await
    };
    for args in [
        "list orders",
        "list orders --held",
        "show orders 1",
        "replay orders 1",
        "drop orders 1",
    ] {
        for token in [None, Some("wrong")] {
            assert_says(&run(args, token).await, 1, "set FUSEBOX_ADMIN_TOKEN");
        }
    }
    assert_eq!(shop.endpoint.bodies(), ["1"]);
    assert_says(
        &run("drop orders 1", Some("s3cret")).await,
        0,
        "Dropped 1 dead letter.",
    );
}

#[tokio::test]
async fn mistakes_are_explained() {
    let shop = Shop::start().await;
    shop.reject_orders(2).await;
    let unknown = "no consumer is named `order`; the consumers are `orders`, `refunds`";
    for (args, code, text) in [
        ("list order", 1, unknown),
        ("list order --held", 1, unknown),
        (
            "show orders 7 x",
            1,
            "has no dead letter with the id 7, x; `list` shows",
        ),
        (
            "show orders",
            1,
            "give the ids that `list` shows, or `--all`",
        ),
        (
            "replay orders",
            1,
            "give the ids that `list` shows, or `--all`",
        ),
        (
            "drop orders",
            1,
            "give the ids that `list` shows, or `--all`",
        ),
        ("drop orders 1 --all", 2, "cannot be used with"),
        ("list refunds", 0, "Found no dead letters."),
        ("show refunds --all", 0, "Found no dead letters."),
        (
            "drop orders 2 7",
            1,
            "Dropped 1 dead letter.\nerror: consumer `orders` has no",
        ),
    ] {
        assert_says(&shop.run(args).await, code, text);
    }
    assert_eq!(shop.ids("orders").await, ["1"]);

    shop.context.delete_stream(DEAD).await.unwrap();
    let stderr = shop.run("list orders").await.stderr;
    assert_eq!(
        stderr,
        "error: could not read the dead letters in NATS: no stream stores `dead`\n"
    );
}
