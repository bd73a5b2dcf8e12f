//! A NATS server with a steady flow of numbered orders, a few of them bad.

use std::collections::HashSet;
use std::str;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::{self, Context, consumer::pull};
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::task::block_in_place;
use tokio::time::{interval, sleep};

use crate::servers::{Bench, Server, free_address};

const BETWEEN_ORDERS: Duration = Duration::from_millis(5);

pub(crate) fn is_bad(order: u64) -> bool {
    order % 1001 == 500
}

pub(crate) struct Broker {
    pub(crate) url: String,
    server: Server,
    context: Context,
}

/// What became of the orders that the broker confirmed.
#[derive(Debug, Default)]
pub(crate) struct Fates {
    pub(crate) handled: u64,
    bad_and_dead_lettered: u64,
    /// With no other traffic, a bad order cannot be told from an outage.
    bad_and_held: u64,
    good_but_dead_lettered: u64,
    pub(crate) lost: u64,
}

impl Broker {
    pub(crate) async fn start(bench: &Bench) -> Self {
        let server = nats(bench, free_address());
        let url = format!("nats://{}", server.address);
        let context = jetstream::new(async_nats::connect(&url).await.unwrap());
        context.create_stream("dead").await.unwrap();
        let consumer = pull::Config {
            durable_name: Some("soak".into()),
            ack_wait: Duration::from_secs(5),
            max_ack_pending: 10_000,
            ..pull::Config::default()
        };
        context.create_stream("orders").await.unwrap().create_consumer(consumer).await.unwrap();
        Self { url, server, context }
    }

    /// In good order, since a broker that is killed may itself lose what it has confirmed.
    pub(crate) async fn restart(&mut self, bench: &Bench) {
        block_in_place(|| self.server.end(Signal::INT));
        sleep(Duration::from_secs(1)).await;
        self.server = block_in_place(|| nats(bench, self.server.address));
    }

    pub(crate) fn publish(
        &self,
        confirmed: Arc<Mutex<Vec<u64>>>,
    ) -> impl Future<Output = ()> + use<> {
        let context = self.context.clone();
        async move {
            let mut ticks = interval(BETWEEN_ORDERS);
            for order in 0.. {
                ticks.tick().await;
                if let Ok(confirmation) = context.publish("orders", format!("{order}").into()).await
                    && confirmation.await.is_ok()
                {
                    confirmed.lock().push(order);
                }
            }
        }
    }

    pub(crate) async fn fates(&self, orders: &[u64], handled: &HashSet<u64>) -> Fates {
        let (letters, mut dead) = (self.context.get_stream("dead").await.unwrap(), HashSet::new());
        for sequence in 1..=letters.cached_info().state.last_sequence {
            let body = letters.get_raw_message(sequence).await.unwrap().payload;
            dead.insert(str::from_utf8(&body).unwrap().parse::<u64>().unwrap());
        }
        let stream = self.context.get_stream("orders").await.unwrap();
        let unacknowledged = stream.consumer_info("soak").await.unwrap().num_ack_pending as u64;
        let mut fates = Fates::default();
        for order in orders {
            *match (handled.contains(order), dead.contains(order), is_bad(*order)) {
                (true, ..) => &mut fates.handled,
                (_, true, true) => &mut fates.bad_and_dead_lettered,
                (_, true, false) => &mut fates.good_but_dead_lettered,
                (_, _, true) if fates.bad_and_held < unacknowledged => &mut fates.bad_and_held,
                _ => &mut fates.lost,
            } += 1;
        }
        fates
    }
}

fn nats(bench: &Bench, address: std::net::SocketAddr) -> Server {
    let port = address.port().to_string();
    bench.start("0,1", address, &["nats-server", "-a", "127.0.0.1", "-p", &port, "-js", "-sd", "."])
}
