//! A service that keeps responding while its dependency is down.

use std::env;
use std::net::SocketAddr;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{BoxError, Router};
use fusebox::{Error, guard};
use tokio::net::TcpListener;

#[derive(Clone)]
struct Prices {
    client: reqwest::Client,
    url: String,
}

impl Prices {
    #[guard(name = "prices", fallback = none)]
    async fn all(&self) -> Result<String, BoxError> {
        Ok(self
            .client
            .get(&self.url)
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?)
    }

    #[expect(
        clippy::unused_async,
        reason = "a fallback has the form of what it stands in for"
    )]
    async fn none(&self, _: Error<BoxError>) -> Result<String, BoxError> {
        Ok("{}".into())
    }
}

async fn prices(State(prices): State<Prices>) -> Result<String, StatusCode> {
    prices
        .all()
        .await
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let registry = fusebox_config::Loader::new()
        .file("application.yml")
        .load()?
        .registry()?;
    registry.install()?;

    let url = env::var("PRICES_URL").unwrap_or("http://127.0.0.1:8080/prices".into());
    let app = Router::new()
        .route("/prices", get(prices))
        .with_state(Prices {
            client: reqwest::Client::new(),
            url,
        })
        .merge(fusebox_observe::router(&registry));

    let listener = TcpListener::bind(env::var("LISTEN").unwrap_or("127.0.0.1:3000".into())).await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(
        listener,
        app.into_make_service_with_connect_info::<SocketAddr>(),
    )
    .await?)
}
