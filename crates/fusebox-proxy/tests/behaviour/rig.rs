//! A proxy with both of its ends in the test's hands, speaking raw HTTP.

use std::future::pending;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use fusebox::breaker::{Rate, SlowCalls, Window};
use fusebox::component::Component;
use fusebox::pipeline::PipelineBuilder;
use fusebox::{Breaker, Clock, ManualClock, TimeLimiter};
use fusebox_proxy::{Options, Proxy, Route, StaticResponse};
use http::uri::Authority;
use http::{HeaderValue, StatusCode};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

pub(crate) const WAIT: Duration = Duration::from_secs(5);

const LIMIT: Duration = Duration::from_secs(30);

/// Only a failing test ever waits this long.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(20), future)
        .await
        .expect("timed out")
}

pub(crate) async fn eventually(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::task::yield_now().await;
        }
    })
    .await;
}

pub(crate) fn fallback() -> StaticResponse {
    StaticResponse {
        status: StatusCode::OK,
        content_type: HeaderValue::from_static("application/json"),
        body: "[\"popular\"]".into(),
    }
}

pub(crate) fn guard(
    route: &mut Route,
    add: impl FnOnce(PipelineBuilder, &Clock) -> PipelineBuilder,
) {
    let pipeline = &mut route.upstreams[0].pipeline;
    *pipeline = add(pipeline.to_builder(), pipeline.clock()).build();
}

pub(crate) struct Rig {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) routes: Vec<Route>,
    pub(crate) address: SocketAddr,
    pub(crate) upstream: TcpListener,
    pub(crate) breaker: Breaker,
    pub(crate) clock: ManualClock,
}

impl Rig {
    /// One route for every path, as changed by `customise`.
    pub(crate) async fn with(customise: impl FnOnce(&mut Route)) -> Self {
        Self::with_routes(|mut route| {
            customise(&mut route);
            vec![route]
        })
        .await
    }

    /// With more stages than the breaker. They get the rig's clock.
    pub(crate) async fn guarded(
        add: impl FnOnce(PipelineBuilder, &Clock) -> PipelineBuilder,
    ) -> Self {
        Self::with(|route| guard(route, add)).await
    }

    /// With a time limit of 30 s.
    pub(crate) async fn time_limited() -> Self {
        Self::guarded(|it, clock| {
            it.time_limiter(
                TimeLimiter::builder("backend")
                    .limit(LIMIT)
                    .clock(clock)
                    .build()
                    .unwrap(),
            )
        })
        .await
    }

    /// Lets time pass, a limit at a time, until `future` is done.
    pub(crate) async fn hurrying<T>(&self, future: impl Future<Output = T>) -> T {
        let hurry = eventually(|| {
            self.clock.advance(LIMIT);
            false
        });
        tokio::select! {
            done = future => done,
            () = hurry => unreachable!(),
        }
    }

    pub(crate) async fn new() -> Self {
        Self::with(|_| ()).await
    }

    pub(crate) async fn with_routes(routes: impl FnOnce(Route) -> Vec<Route>) -> Self {
        let clock = ManualClock::new();
        let slow_calls = Some(SlowCalls {
            over: Duration::from_secs(1),
            rate: 100.0,
        });
        let rule = Rate {
            window: Window::Calls(10),
            minimum_calls: 5,
            probes: 3,
            slow_calls,
            failure_rate: 50.0,
        };
        let breaker = Breaker::builder("backend")
            .rule(rule)
            .open_wait(WAIT)
            .clock(&clock)
            .build()
            .unwrap();
        let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let authority: Authority = upstream.local_addr().unwrap().to_string().parse().unwrap();
        let routes = routes(Route::new("/", authority, breaker.clone().into()));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let proxy = Arc::new(Proxy::start(&routes, NonZeroUsize::new(2).unwrap()).unwrap());
        let serving = proxy.clone();
        tokio::spawn(async move { serving.serve(listener, pending()).await });
        Self {
            proxy,
            routes,
            address,
            upstream,
            breaker,
            clock,
        }
    }

    pub(crate) fn set_options(&self, change: impl FnOnce(&mut Options)) {
        let mut options = Options::default();
        change(&mut options);
        self.proxy.set_options(options);
    }

    /// One of the first route's figures.
    pub(crate) fn count(&self, metric: &str, kind: &str) -> u64 {
        let mut figures = self.routes[0].snapshot().figures.into_iter();
        figures
            .find(|it| (it.metric.name, it.kind.unwrap_or("")) == (metric, kind))
            .unwrap()
            .value
    }

    /// A new client that has sent this.
    pub(crate) async fn send(&self, request: &str) -> Wire {
        let mut client = Wire::from(TcpStream::connect(self.address).await.unwrap());
        client.write(request).await;
        client
    }

    pub(crate) async fn get(&self, path: &str) -> Wire {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n"))
            .await
    }

    /// The proxy's next connection to the upstream, and the head of the request on it.
    pub(crate) async fn accept(&self) -> (Wire, Head) {
        let mut upstream = Wire::from(soon(self.upstream.accept()).await.unwrap().0);
        let head = upstream.head().await;
        (upstream, head)
    }

    /// Has the upstream answer with this head and body, and gives what the client got.
    pub(crate) async fn answered(&self, request: &str, head: &str, body: &str) -> (Head, String) {
        let mut client = self.send(request).await;
        self.accept().await.0.write(&answer(head, body)).await;
        client.message().await
    }

    /// Has the upstream answer a new client's request with `status`, and gives what the client got.
    pub(crate) async fn round_trip(&self, request: &str, status: u16) -> (Head, String) {
        self.answered(request, &format!("{status} X"), "real").await
    }
}

/// `head` is a status, its reason, and any headers, on a line each.
pub(crate) fn answer(head: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        head.replace('\n', "\r\n"),
        body.len()
    )
}

/// A request with no body. `headers` are on a line each.
pub(crate) fn ask(method_and_path: &str, headers: &str) -> String {
    let host = if headers.contains("Host:") {
        ""
    } else {
        "Host: shop\n"
    };
    format!(
        "{method_and_path} HTTP/1.1\n{}\n\n",
        format!("{host}{headers}").trim_end()
    )
    .replace('\n', "\r\n")
}

pub(crate) const GET: &str = "GET / HTTP/1.1\r\nHost: shop\r\n\r\n";
pub(crate) const POST: &str = "POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\n\r\n";
pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

pub(crate) struct Wire(BufReader<TcpStream>);

#[derive(Debug)]
pub(crate) struct Head {
    pub(crate) line: String,
    headers: Vec<(String, String)>,
}

impl Head {
    pub(crate) fn status(&self) -> u16 {
        self.line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.headers.iter().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names
    }
}

impl From<TcpStream> for Wire {
    fn from(stream: TcpStream) -> Self {
        Self(BufReader::new(stream))
    }
}

impl Wire {
    pub(crate) async fn write(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    async fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(
            soon(self.0.read_line(&mut line)).await.unwrap(),
            0,
            "the connection ended"
        );
        line.trim_end().into()
    }

    pub(crate) async fn head(&mut self) -> Head {
        let mut head = Head {
            line: self.line().await,
            headers: Vec::new(),
        };
        while let Some((name, value)) = self.line().await.split_once(": ") {
            head.headers.push((name.into(), value.into()));
        }
        head
    }

    pub(crate) async fn bytes(&mut self, count: usize) -> String {
        let mut bytes = vec![0; count];
        soon(self.0.read_exact(&mut bytes)).await.unwrap();
        String::from_utf8(bytes).unwrap()
    }

    pub(crate) async fn chunk(&mut self) -> String {
        let size = usize::from_str_radix(&self.line().await, 16).unwrap();
        self.bytes(size + 2).await.trim_end().into()
    }

    /// A head, and a body of the length that it states.
    pub(crate) async fn message(&mut self) -> (Head, String) {
        let head = self.head().await;
        let body = self
            .bytes(
                head.get("Content-Length")
                    .map_or(0, |it| it.parse().unwrap()),
            )
            .await;
        (head, body)
    }

    /// Whatever comes before the connection ends.
    pub(crate) async fn rest(mut self) -> String {
        let mut rest = Vec::new();
        let _reset = soon(self.0.read_to_end(&mut rest)).await;
        String::from_utf8_lossy(&rest).into()
    }

    pub(crate) async fn ends_in_reset(mut self) -> bool {
        soon(self.0.read_to_end(&mut Vec::new())).await.is_err()
    }

    /// Leaves, and waits until the other end has noticed.
    pub(crate) async fn hang_up(mut self) {
        self.0.shutdown().await.unwrap();
        self.rest().await;
    }
}
