use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use http::StatusCode;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::{TcpListener, TcpSocket};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::RwLock;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub(crate) const ANY_PORTS: [&str; 4] = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"];

/// Only a failing test ever waits this long.
const TIMEOUT: Duration = Duration::from_secs(40);

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(TIMEOUT, future).await.expect("timed out")
}

pub(crate) fn client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap()
}

pub(crate) fn free_address() -> SocketAddr {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
}

pub(crate) async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

pub(crate) async fn serve(app: Router) -> SocketAddr {
    let listener = TcpSocket::new_v4()
        .and_then(|socket| {
            socket
                .bind(([127, 0, 0, 1], 0).into())
                .and_then(|()| socket.listen(2048))
        })
        .unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

pub(crate) fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

pub(crate) fn fusebox(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fusebox"));
    command.current_dir(folder).args(args).kill_on_drop(true);
    command
}

pub(crate) struct Finished {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) async fn finish(mut command: Command) -> Finished {
    let output = soon(command.output()).await.unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished {
        code: output.status.code().unwrap(),
        stdout,
        stderr,
    }
}

/// A `fusebox run` on free ports.
pub(crate) struct Sidecar {
    pub(crate) address: String,
    pub(crate) admin: String,
    pub(crate) child: Child,
    log: Lines<BufReader<ChildStderr>>,
    client: reqwest::Client,
}

impl Sidecar {
    pub(crate) async fn start(folder: &Path, args: &[&str]) -> Self {
        Self::start_with(folder, args, &[]).await
    }

    pub(crate) async fn start_with(
        folder: &Path,
        args: &[&str],
        variables: &[(&str, &str)],
    ) -> Self {
        let mut command = fusebox(folder, &[&["run"], args, &ANY_PORTS].concat());
        command.envs(variables.iter().copied());
        Self::spawn(command).await
    }

    pub(crate) async fn spawn(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(child.stderr.take().unwrap()).lines();
        let client = client();
        let mut sidecar = Self {
            address: String::new(),
            admin: String::new(),
            child,
            log,
            client,
        };
        let line = sidecar.logged("listening on").await;
        let mut addresses = line
            .split("://")
            .skip(1)
            .map(|rest| rest.split([',', '"']).next().unwrap());
        [sidecar.address, sidecar.admin] = [(); 2].map(|()| addresses.next().unwrap().into());
        sidecar
    }

    /// Returns the next line of its log that holds `text`.
    pub(crate) async fn logged(&mut self, text: &str) -> String {
        let mut skipped = Vec::new();
        let deadline = Instant::now() + TIMEOUT;
        while let Ok(Ok(Some(line))) = timeout_at(deadline, self.log.next_line()).await {
            if line.contains(text) {
                return line;
            }
            skipped.push(line);
        }
        panic!("it did not log {text:?}: {skipped:#?}");
    }

    pub(crate) fn get(&self, path: &str) -> impl Future<Output = reqwest::Response> + use<> {
        let request = self
            .client
            .get(format!("http://{}{path}", self.address))
            .send();
        async { soon(request).await.unwrap() }
    }

    pub(crate) async fn admin_get(&self, path: &str) -> reqwest::Response {
        soon(
            self.client
                .get(format!("http://{}{path}", self.admin))
                .send(),
        )
        .await
        .unwrap()
    }

    pub(crate) async fn breaker(&self, name: &str) -> Value {
        let mut all: Value = self
            .admin_get("/actuator/circuitbreakers")
            .await
            .json()
            .await
            .unwrap();
        all["circuitBreakers"][name].take()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.child.id().unwrap().try_into().unwrap()).unwrap();
        kill_process(pid, signal).unwrap();
    }
}

/// A service that responds to every request with one status.
pub(crate) struct Upstream {
    pub(crate) address: SocketAddr,
    pub(crate) status: AtomicU16,
    /// Requests wait while this is locked for writing.
    pub(crate) gate: RwLock<()>,
    requests: AtomicUsize,
}

impl Upstream {
    pub(crate) async fn responding(status: u16) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let upstream = Arc::new(Self {
            address,
            status: status.into(),
            gate: RwLock::new(()),
            requests: 0.into(),
        });
        let served = upstream.clone();
        let respond = move || async move {
            served.requests.fetch_add(1, SeqCst);
            drop(served.gate.read().await);
            (
                StatusCode::from_u16(served.status.load(SeqCst)).unwrap(),
                "real",
            )
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(respond)).into_future());
        upstream
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }

    pub(crate) async fn has_had(&self, requests: usize) {
        soon(async {
            while self.requests() < requests {
                tokio::task::yield_now().await;
            }
        })
        .await;
    }
}
