//! Clients that come at a steady rate, however slow the responses are.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::upstream::{FALLBACK, REAL};

pub(crate) const PER_SECOND: u32 = 200;
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Real,
    Fallback,
    Error,
}

pub(crate) struct Request {
    /// When the request was due, from the start of the round.
    pub(crate) sent: Duration,
    pub(crate) took: Duration,
    pub(crate) outcome: Outcome,
}

pub(crate) async fn run(address: SocketAddr, start: Instant, length: Duration) -> Vec<Request> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(TIMEOUT);
    let client = client.build().unwrap();
    let mut requests = JoinSet::new();
    let times = (0..).map(|index| Duration::from_secs(index) / PER_SECOND);
    for sent in times.take_while(|sent| *sent < length) {
        sleep_until(start + sent).await;
        let response = client.get(format!("http://{address}/")).send();
        requests.spawn(async move {
            let body = async { response.await?.error_for_status()?.text().await };
            let outcome = match body.await.as_deref() {
                Ok(REAL) => Outcome::Real,
                Ok(FALLBACK) => Outcome::Fallback,
                _ => Outcome::Error,
            };
            Request {
                sent,
                took: (start + sent).elapsed(),
                outcome,
            }
        });
    }
    requests.join_all().await
}
