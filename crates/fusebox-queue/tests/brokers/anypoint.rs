//! Against a stand-in that follows MuleSoft's published specification of the broker API.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Form, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, patch, post, put};
use axum::{Json, Router};
use fusebox_queue::Message;
use fusebox_queue::anypoint::{Anypoint, Options};
use fusebox_queue::dead_letters::{Pass, Selection};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::contract::{self, Queue, Service, bodies, until};

/// Far shorter than the real hour, so that every test renews its token.
const TOKEN_LIFE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Broker {
    messages: Vec<Stored>,
    dead: Vec<Value>,
    has_no_dead_queue: bool,
    is_down: bool,
    tokens: HashMap<String, Instant>,
}

struct Stored {
    id: String,
    body: String,
    deliveries: u32,
    locked_until: Instant,
}

type Shared = State<Arc<Mutex<Broker>>>;
type Answer = Result<Json<Value>, StatusCode>;

fn success(id: &str) -> Json<Value> {
    Json(json!({"messageId": id, "status": "successful", "statusMessage": ""}))
}

impl Broker {
    fn locked(&self, id: &str, lock: &str) -> Result<usize, StatusCode> {
        let is_it = |it: &Stored| {
            it.id == id && it.deliveries.to_string() == lock && it.locked_until > Instant::now()
        };
        self.messages.iter().position(is_it).ok_or(StatusCode::BAD_REQUEST)
    }

    fn lend(&mut self, count: usize, lock: Duration) -> Vec<Value> {
        let now = Instant::now();
        let spent = self.messages.extract_if(.., |it| it.locked_until <= now && it.deliveries == 3);
        self.dead.extend(spent.map(|it| json!({"body": it.body, "properties": {}})));
        let lend = |stored: &mut Stored| {
            (stored.deliveries, stored.locked_until) = (stored.deliveries + 1, now + lock);
            let count = stored.deliveries.to_string();
            let headers = json!({"messageId": stored.id, "lockId": count, "deliveryCount": count});
            json!({"headers": headers, "properties": {"Tenant": "a"}, "body": stored.body})
        };
        self.messages.iter_mut().filter(|it| it.locked_until <= now).take(count).map(lend).collect()
    }
}

async fn authorize(State(broker): Shared, Form(form): Form<HashMap<String, String>>) -> Answer {
    if [&form["client_id"], &form["client_secret"], &form["grant_type"]]
        != ["id", "s&=t", "client_credentials"]
    {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let token = fastrand::u64(..).to_string();
    broker.lock().tokens.insert(format!("Bearer {token}"), Instant::now() + TOKEN_LIFE);
    Ok(Json(
        json!({"access_token": token, "token_type": "bearer", "simple_client": {"orgId": "o", "envId": "e"}}),
    ))
}

async fn check_token(State(broker): Shared, request: Request, next: Next) -> Response {
    if broker.lock().is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let expiry =
        broker.lock().tokens.get(request.headers()["authorization"].to_str().unwrap()).copied();
    if expiry > Some(Instant::now()) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

async fn receive(State(broker): Shared, Query(query): Query<HashMap<String, u64>>) -> Answer {
    assert!((1..=10).contains(&query["batchSize"]) && query["pollingTime"] <= 20_000);
    let deadline = Instant::now() + Duration::from_millis(query["pollingTime"]);
    while Instant::now() < deadline {
        let lent = broker
            .lock()
            .lend(query["batchSize"] as usize, Duration::from_millis(query["lockTtl"]));
        if !lent.is_empty() {
            return Ok(Json(lent.into()));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Err(StatusCode::NO_CONTENT)
}

async fn ack(State(broker): Shared, Path(id): Path<String>, Json(body): Json<Value>) -> Answer {
    let mut broker = broker.lock();
    let index = broker.locked(&id, body["lockId"].as_str().unwrap())?;
    Ok(success(&broker.messages.remove(index).id))
}

async fn set_lock(
    State(broker): Shared,
    Path((id, lock)): Path<(String, String)>,
    body: Option<Json<Value>>,
) -> Answer {
    let mut broker = broker.lock();
    let (index, seconds) =
        (broker.locked(&id, &lock)?, body.map_or(0, |it| it["ttl"].as_u64().unwrap()));
    broker.messages[index].locked_until = Instant::now() + Duration::from_secs(seconds);
    Ok(success(&id))
}

async fn store_dead(
    State(broker): Shared,
    Path(id): Path<String>,
    Json(letter): Json<Value>,
) -> Answer {
    let mut broker = broker.lock();
    if broker.has_no_dead_queue {
        return Ok(Json(
            json!({"messageId": id, "status": "failure", "statusMessage": "no queue"}),
        ));
    }
    broker.dead.push(letter);
    Ok(success(&id))
}

struct StandIn(Arc<Mutex<Broker>>, Options);

impl StandIn {
    async fn start() -> Self {
        let broker = Arc::new(Mutex::default());
        let destinations = Router::new()
            .route("/orders/messages", get(receive))
            .route("/orders/messages/locks", patch(async || StatusCode::BAD_REQUEST))
            .route("/orders/messages/{id}", axum::routing::delete(ack))
            .route("/orders/messages/{id}/locks/{lock}", patch(set_lock).delete(set_lock))
            .route("/dead/messages/{id}", put(store_dead))
            .layer(from_fn_with_state(broker.clone(), check_token));
        let app = Router::new()
            .route("/api/v1/authorize", post(authorize))
            .nest("/api/v1/organizations/o/environments/e/destinations", destinations)
            .with_state(broker.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/api/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app).into_future());
        let [client_id, client_secret, queue, dead_letter] =
            ["id", "s&=t", "orders", "dead"].map(String::from);
        Self(
            broker,
            Options {
                url,
                client_id,
                client_secret,
                queue,
                dead_letter,
                lock: Some(Duration::from_secs(2)),
                poll: Some(Duration::from_secs(1)),
                ..Options::default()
            },
        )
    }
}

impl Queue for StandIn {
    type Source = Anypoint;

    fn source(&self) -> Anypoint {
        Anypoint::new(self.1.clone()).unwrap()
    }

    async fn publish(&self, bodies: Vec<String>) {
        let store = |body| Stored {
            id: format!("a/b?{body}"),
            body,
            deliveries: 0,
            locked_until: Instant::now(),
        };
        self.0.lock().messages.extend(bodies.into_iter().map(store));
    }

    async fn dead_letters(&self) -> Vec<Message> {
        let text = |value: &Value| value.as_str().unwrap().to_owned().into();
        let message = |letter: &Value| {
            let headers = letter["properties"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, it)| (name.clone(), text(it)));
            Message { id: String::new(), body: text(&letter["body"]), headers: headers.collect() }
        };
        self.0.lock().dead.iter().map(message).collect()
    }

    async fn accept_dead_letters(&self, accepts: bool) {
        self.0.lock().has_no_dead_queue = !accepts;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_contract_holds() {
    contract::holds(async |_| StandIn::start().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_goes_on_once_the_broker_is_back() {
    let (queue, service) = (StandIn::start().await, Service::failing(0));
    queue.publish(bodies("good", 600)).await;
    let running = service.subscribe(&queue, 2);
    for handled in [100, 600] {
        queue.0.lock().is_down = true;
        until(|| running.monitor.metrics().is_disconnected, || "it did not notice".into()).await;
        queue.0.lock().is_down = false;
        service.has_handled(handled).await;
    }
}

#[tokio::test]
async fn an_error_names_its_root_cause() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let source = Anypoint::new(Options { url, ..Options::default() }).unwrap();
    let mut pass = Pass::open(&source, "orders", Selection::Own).await.unwrap();
    let error = pass.next().await.unwrap_err().to_string();
    assert!(error.contains("Connection refused"), "{error}");
}
