//! `fusebox demo page`: a real service behind the real proxy, and an outage.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use anstyle::Style;
use axum::Router;
use axum::routing::get;
use fusebox::breaker::State;
use fusebox::events::{Interest, Subscription};
use fusebox::{Breaker, Pattern, Registry};
use fusebox_config::Loader;
use fusebox_sidecar::Sidecar;
use http::header::CONTENT_TYPE;
use tokio::sync::watch;
use tokio::time::sleep;

use super::buttons::{self, Buttons, Condition};
use super::in_time;
use super::narrator::{BAD, GOOD, Narrator, SO_SO, print};
use super::service::Service;
use super::visitor::Visitor;
use crate::error::Error;
use crate::signals::StopSignal;

const CONFIG: &str = include_str!("../../demo/home-page.yml");
const TITLES: &str = include_str!("../../demo/recommendations.json");
const PATH: &str = "/api/recommendations";
/// How long the service takes once it is slowed, and the demo's slow-call threshold.
const SLOWED: Duration = Duration::from_millis(700);
const SLOW_ABOVE: &str = "500ms";

fn app(buttons: Buttons) -> Router {
    let titles = move || async move {
        if *buttons.borrow() == Some(Condition::Slow) {
            sleep(SLOWED).await;
        }
        ([(CONTENT_TYPE, "application/json")], TITLES)
    };
    Router::new().route(PATH, get(titles))
}

pub(super) async fn run(once: bool) -> Result<(), Error> {
    let stop = StopSignal::catch()?;
    let buttons = Buttons::default();
    let mut service = Service::on_a_free_port(app(buttons.clone())).await?;
    let registry = Registry::new();
    let sidecar = start_sidecar(&service, &registry, once)
        .await?
        .map_admin(|admin| buttons::add_to(admin, &buttons));
    print(format_args!(
        "A home page asks a recommendation service for titles, through Fusebox.\n\
         The service is about to fail. In another terminal, try:\n\n  \
         curl -i http://{}/api/home\n  \
         fusebox status --admin {admin}\n\n\
         Or watch it, and break the service yourself, on the dashboard: http://{admin}/\n",
        sidecar.address(),
        admin = sidecar.admin_address()
    ));

    let breaker: Breaker = registry.get("recommendation").map_err(io::Error::other)?;
    let mut story = Story {
        narrator: Narrator::new(),
        visitor: Visitor::new(sidecar.address()).map_err(io::Error::other)?,
        events: breaker.subscribe(Interest::Changes),
        states: vec![breaker.state()],
        breaker,
    };
    let told = async {
        if once {
            in_time(story.outage(&mut service, 0)).await?;
            return story.conclude();
        }
        let mut presses = buttons.subscribe();
        tokio::select! {
            Err(error) = story.outages(&mut service) => return Err(error),
            _ = presses.changed() => presses.mark_changed(),
        }
        story
            .obey(&mut service, presses)
            .await
            .map(|never| match never {})
    };
    tokio::select! {
        told = told => told,
        served = stop.serve(sidecar) => {
            served?;
            if once { Err(Error::DemoIncomplete) } else { Ok(()) }
        }
    }
}

/// Starts the sidecar on the usual ports if they are free and wanted, and otherwise on any.
async fn start_sidecar(
    service: &Service,
    registry: &Registry,
    any_ports: bool,
) -> Result<Sidecar, fusebox_sidecar::Error> {
    let upstream = format!("http://{}{PATH}", service.address);
    let usual = Loader::new()
        .text("home-page.yml", CONFIG)
        .environment::<&str, &str>([]);
    let usual = usual
        .set("demo", "fusebox.routes.recommendation.upstream", upstream)
        .set(
            "demo",
            "resilience4j.circuitbreaker.configs.default.slowCallDurationThreshold",
            SLOW_ABOVE,
        )
        .set(
            "demo",
            "resilience4j.circuitbreaker.configs.default.slowCallRateThreshold",
            "50",
        );
    if !any_ports && let Ok(sidecar) = Sidecar::start(&usual.load()?, registry).await {
        return Ok(sidecar);
    }
    let any = usual.set("demo", "fusebox.listen", "127.0.0.1:0");
    Sidecar::start(
        &any.set("demo", "fusebox.admin.listen", "127.0.0.1:0")
            .load()?,
        registry,
    )
    .await
}

struct Story {
    narrator: Narrator,
    visitor: Visitor,
    breaker: Breaker,
    events: Subscription,
    /// The states that the breaker's events have reported in this outage.
    states: Vec<State>,
}

impl Story {
    async fn outages(&mut self, service: &mut Service) -> Result<Infallible, Error> {
        loop {
            self.outage(service, 1).await?;
            print("\nThat was one outage. Here it comes again; Ctrl-C stops the demo.\n");
        }
    }

    /// Goes on visiting, and leaves the service as the dashboard's buttons say.
    async fn obey(
        &mut self,
        service: &mut Service,
        mut presses: watch::Receiver<Option<Condition>>,
    ) -> Result<Infallible, Error> {
        loop {
            if presses.has_changed().unwrap_or_default() {
                let condition = *presses.borrow_and_update();
                let (done, style, what) = match condition {
                    Some(Condition::Broken) => (service.stop().await, BAD, "stopped"),
                    Some(Condition::Slow) => (service.start().await, SO_SO, "slowed"),
                    _ => (service.start().await, GOOD, "healed"),
                };
                done?;
                self.narrator.say(
                    "service",
                    style.bold(),
                    format_args!("{what} from the dashboard"),
                );
            }
            self.visit().await?;
            self.states.clear();
        }
    }

    /// Stops the service, and starts it again once the probes have failed `bad_rounds` times.
    async fn outage(&mut self, service: &mut Service, bad_rounds: usize) -> Result<(), Error> {
        self.states.drain(..self.states.len() - 1);
        self.visits(4).await?;
        service.stop().await?;
        self.narrator.say("service", BAD.bold(), "stopped");
        for _ in 0..=bad_rounds {
            self.visit_until(State::Open).await?;
        }
        self.visits(4).await?;
        service.start().await?;
        self.narrator.say("service", GOOD.bold(), "started again");
        self.visit_until(State::Closed).await?;
        Ok(self.visits(2).await?)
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
            return Err(io::Error::other(format!(
                "the home page responded {}",
                page.status
            )));
        }
        let was_refused = self.breaker.metrics().totals.refusals > before.totals.refusals;
        let probe = if before.status.state == State::HalfOpen {
            ", as a probe"
        } else {
            ""
        };
        let (style, titles, why) = match (page.is_fallback, was_refused) {
            (false, _) => (Style::new(), "personal", "the service responded"),
            (true, false) => (SO_SO, "popular ", "the call failed"),
            (true, true) => (SO_SO, "popular ", "no call was made"),
        };
        let status = page.status.as_u16();
        let title = page.first_title;
        self.narrator.say(
            "visitor",
            style,
            format_args!("{status} {titles} {title:<17} {why}{probe}"),
        );
        self.states
            .extend(self.narrator.follow(&mut self.events).await);
        Ok(())
    }
}
