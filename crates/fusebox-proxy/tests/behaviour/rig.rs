//! A proxy with both of its ends in the test's hands, speaking raw HTTP.

use std::future::pending;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use fusebox::component::Component;
use fusebox::{Breaker, Bulkhead, ManualClock, Registry};
use fusebox_config::{Config, Loader};
use fusebox_proxy::{Options, Proxy, Route};
use fusebox_upstream::{Origin, Protocol};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

/// How long the rig's breaker stays open.
pub(crate) const WAIT: Duration = Duration::from_secs(5);
/// A route's built-in time limit.
pub(crate) const LIMIT: Duration = Duration::from_secs(30);

const BREAKER: &str = "resilience4j.circuitbreaker.instances.backend: {slidingWindowSize: 10, \
    minimumNumberOfCalls: 5, permittedNumberOfCallsInHalfOpenState: 3, \
    slowCallDurationThreshold: 1s, waitDurationInOpenState: 5s}";

/// The keys of a static fallback.
pub(crate) const POPULAR: &str = r#"body: '["popular"]', contentType: application/json"#;

/// Only a failing test ever waits this long.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(20), future)
        .await
        .expect("timed out")
}

pub(crate) async fn eventually(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}

/// Loads a configuration, and makes its routes on `clock`.
pub(crate) fn load(yaml: &str, clock: &ManualClock) -> (Config, Registry, Vec<Route>) {
    let config = Loader::new().text("test.yml", yaml).load().unwrap();
    let registry = Registry::with_clock(clock);
    config.apply(&registry).unwrap();
    let routes = config.routes.iter().map(|settings| {
        let is_h2c = settings.protocol == fusebox_config::Protocol::Http2;
        let protocol = if is_h2c {
            Protocol::Http2
        } else {
            Protocol::Auto
        };
        let origin_of = |url: &fusebox_config::UpstreamUrl| Origin {
            protocol,
            ..url.authority.clone().into()
        };
        Route::new(settings, &config, &registry, origin_of).unwrap()
    });
    let routes = routes.collect();
    (config, registry, routes)
}

/// One of a route's figures.
pub(crate) fn count(route: &Route, metric: &str, kind: &str) -> u64 {
    let mut figures = route.snapshot().figures.into_iter();
    let figure =
        figures.find(|figure| figure.metric.name == metric && figure.kind.unwrap_or("") == kind);
    figure.unwrap().value
}

pub(crate) struct Rig {
    proxy: Arc<Proxy>,
    routes: Vec<Route>,
    config: Config,
    pub(crate) registry: Registry,
    pub(crate) address: SocketAddr,
    pub(crate) upstream: TcpListener,
    /// The first breaker by name. Five calls can open it, and one of over a second is slow.
    pub(crate) breaker: Breaker,
    pub(crate) clock: ManualClock,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::with("").await
    }

    /// One route for every path, named `backend`, with these keys in YAML's flow style.
    pub(crate) async fn with(keys: &str) -> Self {
        let upstream = if keys.starts_with("upstream:") {
            ""
        } else {
            "upstream: 'UPSTREAM', "
        };
        Self::with_routes(&format!("backend: {{{upstream}{keys}}}")).await
    }

    /// `UPSTREAM` in `routes` stands for the URL of the rig's upstream.
    pub(crate) async fn with_routes(routes: &str) -> Self {
        let clock = ManualClock::new();
        let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let routes = routes.replace(
            "UPSTREAM",
            &format!("http://{}", upstream.local_addr().unwrap()),
        );
        let (config, registry, routes) =
            load(&format!("{BREAKER}\nfusebox.routes: {{{routes}}}"), &clock);

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let options = Options {
            server: config.server.clone(),
            tls: None,
        };
        let proxy = Arc::new(Proxy::start(NonZeroUsize::new(2).unwrap(), options).unwrap());
        proxy.set_routes(&routes);
        let serving = proxy.clone();
        tokio::spawn(async move { serving.serve(listener, pending()).await });
        let breaker = registry.all().remove(0);
        Self {
            proxy,
            routes,
            config,
            registry,
            address,
            upstream,
            breaker,
            clock,
        }
    }

    pub(crate) fn change_server(&self, change: impl FnOnce(&mut fusebox_config::Server)) {
        let mut server = self.config.server.clone();
        change(&mut server);
        self.proxy.set_options(Options { server, tls: None });
    }

    /// Lets time pass, a time limit at a time, until `future` is done.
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

    /// Lets time pass in steps far shorter than the time limit, until `condition` holds.
    pub(crate) async fn advance_until(&self, condition: impl Fn() -> bool) {
        eventually(|| {
            condition() || {
                self.clock.advance(Duration::from_millis(100));
                false
            }
        })
        .await;
    }

    /// Waits until both workers have seen all that has happened so far. Each takes connections in order.
    pub(crate) async fn sync(&self) {
        for _ in 0..2 {
            assert_eq!(self.get("/..").await.headers().await.status(), 400);
        }
    }

    /// One of the first route's figures.
    pub(crate) fn count(&self, metric: &str, kind: &str) -> u64 {
        count(&self.routes[0], metric, kind)
    }

    pub(crate) fn bulkhead(&self) -> fusebox::bulkhead::Metrics {
        self.registry.all::<Bulkhead>()[0].metrics()
    }

    /// The calls, failures and slow calls in the breaker's window.
    pub(crate) fn window(&self) -> (u64, u64, u64) {
        let window = self.breaker.metrics().window;
        (window.calls, window.failed, window.slow)
    }

    /// A new client that has sent this.
    pub(crate) async fn send(&self, request: &str) -> Connection {
        let mut client = Connection::from(TcpStream::connect(self.address).await.unwrap());
        client.write(request).await;
        client
    }

    pub(crate) async fn get(&self, path: &str) -> Connection {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n"))
            .await
    }

    /// The proxy's next connection to the upstream, and the headers of the request on it.
    pub(crate) async fn accept(&self) -> (Connection, Headers) {
        let mut upstream = Connection::from(soon(self.upstream.accept()).await.unwrap().0);
        let headers = upstream.headers().await;
        (upstream, headers)
    }

    /// Has the upstream respond with these headers and this body, and gives what the client got.
    pub(crate) async fn exchange(
        &self,
        request: &str,
        headers: &str,
        body: &str,
    ) -> (Headers, String) {
        let mut client = self.send(request).await;
        self.accept()
            .await
            .0
            .write(&response_text(headers, body))
            .await;
        client.message().await
    }

    /// Has the upstream respond to a new client's request with `status`, and gives what the client got.
    pub(crate) async fn round_trip(&self, request: &str, status: u16) -> (Headers, String) {
        self.exchange(request, &format!("{status} X"), "real").await
    }
}

/// `headers` has a status, its reason, and any headers, on a line each.
pub(crate) fn response_text(headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        headers.replace('\n', "\r\n"),
        body.len()
    )
}

/// A request with no body. `headers` are on a line each.
pub(crate) fn request_text(method_and_path: &str, headers: &str) -> String {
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

pub(crate) struct Connection(BufReader<TcpStream>);

#[derive(Debug)]
pub(crate) struct Headers {
    pub(crate) line: String,
    fields: Vec<(String, String)>,
}

impl Headers {
    pub(crate) fn status(&self) -> u16 {
        self.line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.fields
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.fields.iter().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names
    }
}

impl From<TcpStream> for Connection {
    fn from(stream: TcpStream) -> Self {
        Self(BufReader::new(stream))
    }
}

impl Connection {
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

    pub(crate) async fn headers(&mut self) -> Headers {
        let mut headers = Headers {
            line: self.line().await,
            fields: Vec::new(),
        };
        while let Some((name, value)) = self.line().await.split_once(": ") {
            headers.fields.push((name.into(), value.into()));
        }
        headers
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

    /// The headers, and a body of the length that they state.
    pub(crate) async fn message(&mut self) -> (Headers, String) {
        let headers = self.headers().await;
        let body = self
            .bytes(
                headers
                    .get("Content-Length")
                    .map_or(0, |length| length.parse().unwrap()),
            )
            .await;
        (headers, body)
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
