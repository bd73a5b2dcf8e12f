//! A route with default settings over a transport that opens no socket, through long outages.

use std::future::pending;
use std::io;
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use fusebox::clock::Time;
use fusebox::{Breaker, Clock, ManualClock};
use fusebox_proxy::{ClientInfo, RequestBody, Route, RouteService, Transport};
use fusebox_upstream::{ReusePolicy, SendError, UpstreamError};
use http::{Request, Response};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use tokio::task::{JoinSet, yield_now};

use crate::rig::{count, load};

const STEP: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(1);
const NEVER: Duration = Duration::MAX;

/// Gives the latency and status of the request with this number, which is also its time in steps.
type Behaviour = fn(u32) -> (Duration, u16);

struct Simulated {
    clock: Clock,
    behaviour: Behaviour,
}

/// A body that has these frames, the last first.
struct Frames(Vec<Result<Bytes, UpstreamError>>);

impl Body for Frames {
    type Data = Bytes;
    type Error = UpstreamError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, UpstreamError>>> {
        Poll::Ready(self.0.pop().map(|data| data.map(Frame::data)))
    }
}

impl Transport for Simulated {
    type Connection = ();
    type Body = Frames;

    async fn connect(&self, _: ReusePolicy) -> Result<(), UpstreamError> {
        Ok(())
    }

    async fn send(
        &self,
        (): (),
        request: Request<RequestBody>,
    ) -> Result<Response<Frames>, SendError<RequestBody>> {
        let mut frames = vec![Ok("ok".into())];
        if request.uri() == "/broken" {
            frames.insert(
                0,
                Err(UpstreamError::Connect(
                    io::ErrorKind::ConnectionReset.into(),
                )),
            );
        }
        let number = (self.clock.now() - Time::ZERO)
            .div_duration_f64(STEP)
            .round() as u32;
        let (latency, status) = (self.behaviour)(number);
        if latency == NEVER {
            pending::<()>().await;
        }
        self.clock.sleep(latency).await;
        Ok(Response::builder()
            .status(status)
            .body(Frames(frames))
            .unwrap())
    }
}

struct Simulation {
    clock: ManualClock,
    route: Route,
    breaker: Breaker,
    service: Arc<RouteService<Simulated>>,
}

impl Simulation {
    fn new(keys: &str, behaviour: Behaviour) -> Self {
        let clock = ManualClock::new();
        let (_, registry, mut routes) = load(
            &format!("fusebox.routes.api: {{upstream: 'http://api', {keys}}}"),
            &clock,
        );
        let route = routes.remove(0);
        let transport_of = |_: &_| Simulated {
            clock: Clock::from(&clock),
            behaviour,
        };
        let service = RouteService::new(&route, 0, transport_of).unwrap();
        Self {
            breaker: registry.get("api").unwrap(),
            service: Arc::new(service),
            route,
            clock,
        }
    }

    fn get(&self, path: &str) -> impl Future<Output = Response<fusebox_proxy::ProxyBody>> + use<> {
        let service = self.service.clone();
        let request = Request::get(path).body(String::new()).unwrap();
        let client = ClientInfo::new(Ipv4Addr::LOCALHOST.into(), false, NEVER);
        async move { service.call(request, &client).await }
    }

    /// Sends 200 requests a second from clients that give up after a second. Returns the status of
    /// each in order, or `None` where its client gave up.
    async fn play(&self, seconds: u32) -> Vec<Option<u16>> {
        let mut clients = JoinSet::new();
        for number in 0..(seconds + 2) * 200 {
            let response = self.get("/");
            let impatience = Clock::from(&self.clock).sleep(PATIENCE);
            if number < seconds * 200 {
                clients.spawn(async move {
                    let response = tokio::select! {
                        response = response => response,
                        () = impatience => return (number, None),
                    };
                    let status = response.status().as_u16();
                    response.collect().await.unwrap();
                    (number, Some(status))
                });
            }
            yield_now().await;
            self.clock.advance(STEP);
            yield_now().await;
        }
        let mut statuses = clients.join_all().await;
        statuses.sort_unstable();
        statuses.into_iter().map(|(_, status)| status).collect()
    }
}

fn hangs_for_ten_seconds(number: u32) -> (Duration, u16) {
    (if number < 2000 { NEVER } else { STEP * 8 }, 200)
}

fn count_of(statuses: &[Option<u16>], status: u16) -> usize {
    statuses.iter().filter(|got| **got == Some(status)).count()
}

#[tokio::test]
async fn an_upstream_that_hung_for_ten_seconds_serves_everybody_once_it_is_back() {
    let simulation = Simulation::new("", hangs_for_ten_seconds);
    let statuses = simulation.play(45).await;
    assert_eq!(count_of(&statuses[2000..], 200), 35 * 200);
    assert_eq!(simulation.breaker.metrics().totals.failures, 2);
    assert_eq!(count(&simulation.route, "attempts", "outdated"), 510);
}

#[tokio::test]
async fn neither_late_errors_nor_an_ordinary_hang_up_a_second_cut_off_a_recovered_upstream() {
    let late_errors: Behaviour = |number| {
        if number < 800 {
            (PATIENCE * 15, 504)
        } else {
            (STEP, 200)
        }
    };
    let errors_together: Behaviour = |number| {
        if number < 800 {
            (STEP * (3000 - number), 500)
        } else {
            (STEP, 200)
        }
    };
    let hang_ups: Behaviour = |number| match number {
        ..800 => (NEVER, 200),
        _ if number % 200 == 0 => (PATIENCE * 2, 200),
        _ => (STEP, 200),
    };
    for behaviour in [late_errors, errors_together, hang_ups] {
        let statuses = Simulation::new("", behaviour).play(35).await;
        assert_eq!(count_of(&statuses, 503), 0);
    }
}

#[tokio::test]
async fn a_bulkhead_of_one_hides_no_hang_and_cuts_off_no_recovered_upstream() {
    let keys = "bulkhead: {maxConcurrentCalls: 1}";
    let hung = Simulation::new(
        &format!("{keys}, timeLimiter: {{timeoutDuration: 1500ms}}"),
        |_| (NEVER, 200),
    );
    hung.play(12).await;
    assert_eq!(
        hung.breaker.metrics().totals.failures,
        count(&hung.route, "attempts", "timeout")
    );
    assert!(hung.breaker.metrics().totals.failures >= 10);

    let statuses = Simulation::new(keys, |number| {
        (if number < 400 { NEVER } else { Duration::ZERO }, 200)
    })
    .play(5)
    .await;
    assert_eq!(count_of(&statuses[620..], 200), 380);
}

#[tokio::test]
async fn abandoned_requests_give_way_to_a_recovered_upstream_that_needs_their_slots() {
    let simulation = Simulation::new("bulkhead: {maxConcurrentCalls: 10}", hangs_for_ten_seconds);
    let statuses = simulation.play(15).await;
    assert_eq!(count_of(&statuses[2400..], 200), 3 * 200);
}

#[tokio::test]
async fn impatient_clients_hide_no_hang_that_goes_on_even_a_partial_one() {
    let behaviours: [Behaviour; 2] = [
        |_| (NEVER, 200),
        |number| (if number % 4 == 0 { STEP } else { NEVER }, 200),
    ];
    for behaviour in behaviours {
        let simulation = Simulation::new("", behaviour);
        let statuses = simulation.play(35).await;
        assert_eq!(count_of(&statuses[31 * 200..], 503), 4 * 200);
    }
}

#[tokio::test]
async fn errors_after_two_seconds_reach_the_breaker_though_clients_leave_after_one() {
    let simulation = Simulation::new("fallback: {status: 203}", |_| (PATIENCE * 2, 500));
    let statuses = simulation.play(5).await;
    assert_eq!(count_of(&statuses[420..], 203), 580);
}

#[tokio::test]
async fn a_body_that_breaks_off_is_a_failure_unless_its_client_was_slow_to_read_it() {
    for (pause, failures) in [(Duration::ZERO, 1), (PATIENCE, 0)] {
        let simulation = Simulation::new("", |_| (Duration::ZERO, 200));
        let mut body = simulation.get("/broken").await.into_body();
        body.frame().await.unwrap().unwrap();
        simulation.clock.advance(pause);
        body.frame().await.unwrap().unwrap_err();
        assert_eq!(simulation.breaker.metrics().totals.failures, failures);
    }
}
