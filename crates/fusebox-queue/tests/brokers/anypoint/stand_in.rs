//! A stand-in that follows MuleSoft's published specification of the broker API.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Form, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, patch, post, put};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// A token's life is far shorter than the real hour, so that every test renews its token.
const TOKEN_LIFE: Duration = Duration::from_secs(1);
const EXPIRED: &str = "LockId provided is expired";

#[derive(Default)]
pub(super) struct Broker {
    /// The queues `orders` and `dead`. The first sends a message to the second after 3 deliveries.
    pub(super) queues: HashMap<String, Vec<Stored>>,
    pub(super) is_down: bool,
    /// Whether one expired lock makes a whole batch of renewals fail.
    pub(super) fails_whole_batches: bool,
    /// The method and the path of each call, from the queue's name on.
    pub(super) calls: Vec<String>,
    tokens: HashMap<String, Instant>,
}

pub(super) struct Stored {
    /// The message as it was published.
    pub(super) message: Value,
    pub(super) locked_until: Instant,
    deliveries: u32,
}

type Shared = State<Arc<Mutex<Broker>>>;
type JsonResponse = Result<Json<Value>, (StatusCode, &'static str)>;

fn status(id: &Value, result: Result<(), &str>) -> Value {
    let status = if result.is_ok() {
        "successful"
    } else {
        "failure"
    };
    json!({"messageId": id, "status": status, "statusMessage": result.err().unwrap_or_default()})
}

impl Broker {
    pub(super) fn publish(&mut self, queue: &str, message: Value) -> Result<(), &'static str> {
        let stored = Stored {
            message,
            deliveries: 0,
            locked_until: Instant::now(),
        };
        self.queues.get_mut(queue).ok_or("no queue")?.push(stored);
        Ok(())
    }

    fn locked(&self, queue: &str, lock: &Value) -> Result<usize, &'static str> {
        let is_it = |stored: &Stored| {
            stored.message["headers"]["messageId"] == lock["messageId"]
                && lock["lockId"].as_str() == Some(&stored.deliveries.to_string())
                && stored.locked_until > Instant::now()
        };
        self.queues[queue].iter().position(is_it).ok_or(EXPIRED)
    }

    /// Renews a lock or, with no `ttl`, releases it.
    fn set_lock(&mut self, queue: &str, lock: &Value) -> Result<(), &'static str> {
        let index = self.locked(queue, lock)?;
        let ttl = Duration::from_secs(lock["ttl"].as_u64().unwrap_or_default());
        self.queues.get_mut(queue).unwrap()[index].locked_until = Instant::now() + ttl;
        Ok(())
    }

    fn lend(&mut self, queue: &str, count: usize, lock: Duration) -> Vec<Value> {
        let now = Instant::now();
        let orders = self.queues.get_mut("orders").unwrap();
        let spent = orders.extract_if(.., |message| {
            message.locked_until <= now && message.deliveries == 3
        });
        for stored in spent.collect::<Vec<_>>() {
            self.publish("dead", stored.message).unwrap();
        }
        let lend = |stored: &mut Stored| {
            stored.deliveries += 1;
            stored.locked_until = now + lock;
            let mut lent = stored.message.clone();
            lent["headers"]["lockId"] = stored.deliveries.to_string().into();
            lent["headers"]["deliveryCount"] = stored.deliveries.to_string().into();
            lent
        };
        let ready = self.queues.get_mut(queue).unwrap().iter_mut();
        ready
            .filter(|stored| stored.locked_until <= now)
            .take(count)
            .map(lend)
            .collect()
    }

    fn grant(&mut self, login: &HashMap<String, String>, id: &str) -> JsonResponse {
        let given = [
            &login["client_id"],
            &login["client_secret"],
            &login["grant_type"],
        ];
        if given != [id, "s&=t", "client_credentials"] {
            return Err((StatusCode::UNAUTHORIZED, ""));
        }
        let token = fastrand::u64(..).to_string();
        self.tokens
            .insert(format!("Bearer {token}"), Instant::now() + TOKEN_LIFE);
        Ok(Json(json!({"access_token": token, "token_type": "bearer"})))
    }
}

async fn client_app(
    State(broker): Shared,
    Form(login): Form<HashMap<String, String>>,
) -> JsonResponse {
    let mut grant = broker.lock().grant(&login, "client")?;
    grant["simple_client"] = json!({"orgId": "o", "envId": "e"});
    Ok(grant)
}

async fn connected_app(
    State(broker): Shared,
    Json(login): Json<HashMap<String, String>>,
) -> JsonResponse {
    broker.lock().grant(&login, "connected")
}

async fn check_token(State(broker): Shared, request: Request, next: Next) -> Response {
    if broker.lock().is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let token = request.headers()["authorization"].to_str().unwrap();
    if broker
        .lock()
        .tokens
        .get(token)
        .is_none_or(|expiry| *expiry <= Instant::now())
    {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    broker
        .lock()
        .calls
        .push(format!("{} {}", request.method(), request.uri()));
    next.run(request).await
}

async fn receive(
    State(broker): Shared,
    Path(queue): Path<String>,
    Query(query): Query<HashMap<String, u64>>,
) -> JsonResponse {
    assert!((1..=10).contains(&query["batchSize"]) && query["pollingTime"] <= 20_000);
    let deadline = Instant::now() + Duration::from_millis(query["pollingTime"]);
    let lock = Duration::from_millis(query["lockTtl"]);
    while Instant::now() < deadline {
        let lent = broker
            .lock()
            .lend(&queue, query["batchSize"] as usize, lock);
        if !lent.is_empty() {
            return Ok(Json(lent.into()));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Err((StatusCode::NO_CONTENT, ""))
}

async fn send(
    State(broker): Shared,
    Path((queue, id)): Path<(String, String)>,
    Json(message): Json<Value>,
) -> Json<Value> {
    Json(status(&id.into(), broker.lock().publish(&queue, message)))
}

async fn ack(
    State(broker): Shared,
    Path((queue, id)): Path<(String, String)>,
    Json(mut lock): Json<Value>,
) -> JsonResponse {
    let mut broker = broker.lock();
    lock["messageId"] = id.into();
    let index = broker
        .locked(&queue, &lock)
        .map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    broker.queues.get_mut(&queue).unwrap().remove(index);
    Ok(Json(status(&lock["messageId"], Ok(()))))
}

async fn set_lock(
    State(broker): Shared,
    Path((queue, id, lock)): Path<(String, String, String)>,
    body: Option<Json<Value>>,
) -> JsonResponse {
    let lock =
        json!({"messageId": id, "lockId": lock, "ttl": body.map(|body| body["ttl"].clone())});
    broker
        .lock()
        .set_lock(&queue, &lock)
        .map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    Ok(Json(status(&lock["messageId"], Ok(()))))
}

async fn set_locks(
    State(broker): Shared,
    Path(queue): Path<String>,
    Json(locks): Json<Vec<Value>>,
) -> JsonResponse {
    assert!((1..=10).contains(&locks.len()));
    let mut broker = broker.lock();
    if broker.fails_whole_batches
        && locks
            .iter()
            .any(|lock| broker.locked(&queue, lock).is_err())
    {
        return Err((StatusCode::BAD_REQUEST, EXPIRED));
    }
    let set = |lock: &Value| status(&lock["messageId"], broker.set_lock(&queue, lock));
    Ok(Json(locks.iter().map(set).collect()))
}

/// Returns the broker and its URL.
pub(super) async fn start() -> (Arc<Mutex<Broker>>, String) {
    let queues = ["orders", "dead"]
        .map(|name| (name.into(), Vec::new()))
        .into();
    let broker = Arc::new(Mutex::new(Broker {
        queues,
        ..Broker::default()
    }));
    let destinations = Router::new()
        .route("/{queue}/messages", get(receive))
        .route(
            "/{queue}/messages/locks",
            patch(set_locks).delete(set_locks),
        )
        .route("/{queue}/messages/{id}", put(send).delete(ack))
        .route(
            "/{queue}/messages/{id}/locks/{lock}",
            patch(set_lock).delete(set_lock),
        )
        .layer(from_fn_with_state(broker.clone(), check_token));
    let app = Router::new()
        .route("/api/v1/authorize", post(client_app))
        .route("/accounts/api/v2/oauth2/token", post(connected_app))
        .nest(
            "/api/v1/organizations/o/environments/e/destinations",
            destinations,
        )
        .with_state(broker.clone());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/api/v1", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    (broker, url)
}
