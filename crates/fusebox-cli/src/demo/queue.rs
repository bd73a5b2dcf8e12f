//! `fusebox demo queue`: orders on the in-memory broker, and a real endpoint that goes down.

use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

use anstyle::Style;
use axum::Router;
use axum::routing::post;
use fusebox::breaker::{Consecutive, State};
use fusebox::events::{Interest, Subscription};
use fusebox::{Breaker, Clock, Pattern};
use fusebox_queue::http::Endpoint;
use fusebox_queue::memory::Queue;
use fusebox_queue::{Monitor, REASON, Settings, Subscriber};
use http::uri::PathAndQuery;
use http::{HeaderMap, StatusCode};

use super::in_time;
use super::narrator::{BAD, GOOD, Narrator, SO_SO, print};
use super::service::Service;
use crate::error::Error;
use crate::signals::StopSignal;

const BAD_ORDER: &str = "an order with no address";

fn app() -> Router {
    let take = async |order: String| {
        if order == BAD_ORDER {
            StatusCode::UNPROCESSABLE_ENTITY
        } else {
            StatusCode::NO_CONTENT
        }
    };
    Router::new().route("/orders", post(take))
}

pub(super) async fn run(once: bool) -> Result<(), Error> {
    let mut stop = StopSignal::catch()?;
    let mut service = Service::on_a_free_port(app()).await?;
    print(
        "Orders arrive on a queue, and Fusebox POSTs each to an endpoint that is about to fail.\n\
         The broker lends a message for 2 s, and gives up on it after 3 deliveries.\n",
    );
    let breaker = Breaker::builder("orders")
        .rule(Consecutive { failures: 3 })
        .open_wait(Duration::from_secs(2));
    let breaker = breaker.build().map_err(io::Error::other)?;
    let queue = Queue::new(Duration::from_secs(2), 3, Clock::system());
    let settings = Settings {
        concurrency: NonZeroUsize::MIN,
        ..Settings::default()
    };
    let subscriber = Subscriber::new(queue.clone(), breaker.clone()).settings(settings);
    let authority = service
        .address
        .to_string()
        .parse()
        .map_err(io::Error::other)?;
    let endpoint = Endpoint::new(
        authority,
        PathAndQuery::from_static("/orders"),
        HeaderMap::new(),
    );
    let mut story = Story {
        narrator: Narrator::new(),
        queue,
        monitor: subscriber.monitor(),
        events: breaker.subscribe(Interest::Changes),
        published: 0,
    };
    let told = async {
        if once {
            return in_time(story.outage(&mut service)).await;
        }
        loop {
            story.outage(&mut service).await?;
            print("\nHere it comes again; Ctrl-C stops the demo.\n");
        }
    };
    tokio::select! {
        told = told => told,
        () = subscriber.run(endpoint, stop.next()) => if once { Err(Error::DemoIncomplete) } else { Ok(()) },
    }
}

struct Story {
    narrator: Narrator,
    queue: Queue,
    monitor: Monitor,
    events: Subscription,
    published: u64,
}

impl Story {
    async fn outage(&mut self, service: &mut Service) -> Result<(), Error> {
        self.beat("an order").await?;
        self.beat(BAD_ORDER).await?;
        if let Some(letter) = self.queue.dead_letters().last() {
            let reason = String::from_utf8_lossy(letter.header(REASON).unwrap_or_default());
            self.narrator.say(
                "consumer",
                SO_SO,
                format_args!("dead-lettered {BAD_ORDER}: {reason}"),
            );
        }
        self.beat("an order").await?;
        service.stop().await?;
        self.narrator.say("endpoint", BAD.bold(), "stopped");
        for _ in 0..2 {
            while !self.beat("an order").await?.contains(&State::Open) {}
        }
        service.start().await?;
        self.narrator.say("endpoint", GOOD.bold(), "started again");
        while !self.beat("an order").await?.contains(&State::Closed) {}
        while self.queue.backlog() > 0 {
            self.beat("an order").await?;
        }

        let metrics = self.monitor.metrics();
        if [
            self.queue.deliveries(),
            metrics.handled + metrics.dead_lettered,
        ] != [self.published; 2]
        {
            return Err(Error::DemoIncomplete);
        }
        print(format_args!(
            "\nEach of {} orders was delivered once: {} were handled, and {} dead-lettered as bad.",
            self.published, metrics.handled, metrics.dead_lettered
        ));
        Ok(())
    }

    /// Publishes one order, tells what happens until the next is due, and gives the states entered.
    async fn beat(&mut self, order: &'static str) -> io::Result<Vec<State>> {
        self.queue.publish(order, &[]).map_err(io::Error::other)?;
        self.published += 1;
        let states = self.narrator.follow(&mut self.events).await;
        let metrics = self.monitor.metrics();
        let handled = metrics.handled;
        let held = metrics.held;
        let waiting = self.queue.backlog().saturating_sub(held);
        let line = format_args!("{handled:>3} handled {held:>2} held {waiting:>2} not fetched");
        self.narrator.say("queue", Style::new(), line);
        Ok(states)
    }
}
