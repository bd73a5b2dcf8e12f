//! Clients of every route, with small and large bodies. Some hang up early.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use reqwest::Client;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::service::content;

pub(crate) const WRONG: &str = "a 200 with the wrong body";
const CLIENTS: u64 = 32;
const PAUSE: Duration = Duration::from_millis(20);

/// How many requests ended in each way.
pub(crate) type Outcomes = Arc<Mutex<BTreeMap<String, u64>>>;

pub(crate) fn start(proxy: SocketAddr, seed: u64, outcomes: &Outcomes) -> JoinSet<()> {
    let visit = |number| {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let mut random = Rng::with_seed(seed * CLIENTS + number);
        let outcomes = outcomes.clone();
        async move {
            loop {
                let outcome = call(&client, proxy, &mut random).await;
                *outcomes
                    .lock()
                    .entry(outcome.unwrap_or("broken or given up".into()))
                    .or_default() += 1;
                sleep(PAUSE).await;
            }
        }
    };
    (0..CLIENTS).map(visit).collect()
}

async fn call(client: &Client, proxy: SocketAddr, random: &mut Rng) -> reqwest::Result<String> {
    let route = ["", "/stored", "/keyed"][random.usize(..3)];
    let size = [100, 5_000, 300_000][random.usize(..3)] + random.usize(..10);
    let url = format!("http://{proxy}{route}/{size}");
    let request = match random.u8(..5) {
        0 => client.put(url).body(content(size)),
        _ => client.get(url),
    };
    let tenant = if route == "/keyed" {
        random.u32(..100_000)
    } else {
        0
    };
    let timeout = Duration::from_millis(if random.u8(..10) == 0 {
        random.u64(..5)
    } else {
        5_000
    });
    let response = request
        .header("x-tenant", tenant)
        .timeout(timeout)
        .send()
        .await?;
    let status = response.status();
    let is_right = response.bytes().await? == content(size);
    Ok(if is_right || !status.is_success() {
        status.as_str().into()
    } else {
        WRONG.into()
    })
}
