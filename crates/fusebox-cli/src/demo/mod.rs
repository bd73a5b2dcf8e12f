//! `fusebox demo`: a real service behind the real proxy, and an outage.

mod narrator;
pub(crate) mod queue;
mod service;
mod visitor;

use std::io;
use std::time::Duration;

use anstyle::Style;
use axum::Router;
use axum::routing::get;
use fusebox::breaker::State;
use fusebox::events::{Interest, Subscription};
use fusebox::{Breaker, Pattern};
use fusebox_config::Loader;
use http::header::CONTENT_TYPE;
use tokio::time::timeout;

use self::narrator::{BAD, GOOD, Narrator, SO_SO, print};
use self::service::{Service, Stopped};
use self::visitor::Visitor;
use crate::error::Error;
use crate::sidecar::{Ports, Sidecar};
use crate::signals;

const CONFIG: &str = include_str!("../../demo/home-page.yml");
const TITLES: &str = include_str!("../../demo/recommendations.json");
const PATH: &str = "/api/recommendations";
const ONCE_LIMIT: Duration = Duration::from_secs(28);

fn app() -> Router {
    Router::new().route(PATH, get(([(CONTENT_TYPE, "application/json")], TITLES)))
}

pub(crate) async fn run(once: bool) -> Result<(), Error> {
    let stop = signals::stop()?;
    let mut service = Stopped::on_a_free_port()?.start(app())?;
    let (sidecar, ports) = start_sidecar(&service, once)?;
    print(format_args!(
        "A home page asks a recommendation service for titles, through Fusebox.\n\
         The service is about to fail. In another terminal, try:\n\n  \
         curl -i http://{}/api/home\n  \
         curl http://{}/actuator/circuitbreakers\n",
        sidecar.address, sidecar.admin_address
    ));

    let breaker: Breaker = sidecar.registry.get("recommendation")?;
    let mut story = Story {
        narrator: Narrator::new(),
        visitor: Visitor::new(sidecar.address).map_err(io::Error::other)?,
        events: breaker.subscribe(Interest::Changes),
        states: vec![breaker.state()],
        breaker,
    };
    let told = async {
        if once {
            timeout(ONCE_LIMIT, story.outage(service, 0))
                .await
                .map_err(|_| Error::DemoIncomplete)??;
            return story.conclude();
        }
        loop {
            service = story.outage(service, 1).await?;
            print("\nThat was one outage. Here it comes again; Ctrl-C stops the demo.\n");
        }
    };
    tokio::select! {
        told = told => told,
        served = sidecar.serve(ports, stop) => served.and(if once { Err(Error::DemoIncomplete) } else { Ok(()) }),
    }
}

/// On the usual ports if they are free and wanted, and otherwise on any.
fn start_sidecar(service: &Service, any_ports: bool) -> Result<(Sidecar, Ports), Error> {
    let upstream = format!("http://{}{PATH}", service.address);
    let usual = Loader::new().text("home-page.yml", CONFIG).environment::<&str, &str>([]);
    let usual = usual.set("demo", "fusebox.routes.recommendation.upstream", upstream);
    if !any_ports && let Ok(sidecar) = Sidecar::start(&usual.load()?) {
        return Ok(sidecar);
    }
    let any = usual.set("demo", "fusebox.listen", "127.0.0.1:0");
    Sidecar::start(&any.set("demo", "fusebox.admin.listen", "127.0.0.1:0").load()?)
}

struct Story {
    narrator: Narrator,
    visitor: Visitor,
    breaker: Breaker,
    events: Subscription,
    /// Those that the breaker's events have reported in this outage.
    states: Vec<State>,
}

impl Story {
    /// Stops the service, and starts it again once the probes have failed `bad_rounds` times.
    async fn outage(&mut self, service: Service, bad_rounds: usize) -> Result<Service, Error> {
        self.states.drain(..self.states.len() - 1);
        self.visits(4).await?;
        let stopped = service.stop().await?;
        self.narrator.say("service", BAD.bold(), "stopped");
        for _ in 0..=bad_rounds {
            self.visit_until(State::Open).await?;
        }
        self.visits(4).await?;
        let service = stopped.start(app())?;
        self.narrator.say("service", GOOD.bold(), "started again");
        self.visit_until(State::Closed).await?;
        self.visits(2).await?;
        Ok(service)
    }

    fn conclude(&self) -> Result<(), Error> {
        if self.states != [State::Closed, State::Open, State::HalfOpen, State::Closed] {
            return Err(Error::DemoIncomplete);
        }
        print("\nThe breaker went CLOSED, OPEN, HALF_OPEN, CLOSED, and every visitor got a page.");
        Ok(())
    }

    async fn visits(&mut self, count: usize) -> io::Result<()> {
        for _ in 0..count {
            self.visit().await?;
        }
        Ok(())
    }

    async fn visit_until(&mut self, state: State) -> io::Result<()> {
        let seen = self.states.len();
        while !self.states[seen..].contains(&state) {
            self.visit().await?;
        }
        Ok(())
    }

    /// Loads the page once, and then tells what the breaker does until the next visit is due.
    async fn visit(&mut self) -> io::Result<()> {
        let before = self.breaker.metrics();
        let page = self.visitor.visit().await.map_err(io::Error::other)?;
        if !page.status.is_success() {
            return Err(io::Error::other(format!("the home page answered {}", page.status)));
        }
        let was_refused = self.breaker.metrics().totals.refusals > before.totals.refusals;
        let probe = if before.status.state == State::HalfOpen { ", as a probe" } else { "" };
        let (style, titles, why) = match (page.is_fallback, was_refused) {
            (false, _) => (Style::new(), "personal", "the service answered"),
            (true, false) => (SO_SO, "popular ", "the call failed"),
            (true, true) => (SO_SO, "popular ", "no call was made"),
        };
        let (status, title) = (page.status.as_u16(), page.first_title);
        self.narrator.say(
            "visitor",
            style,
            format_args!("{status} {titles} {title:<17} {why}{probe}"),
        );
        self.states.extend(self.narrator.follow(&mut self.events).await);
        Ok(())
    }
}
