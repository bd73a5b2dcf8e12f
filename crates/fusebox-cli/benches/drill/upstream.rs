//! A service that fails and hangs on a timetable.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio::time::{Instant, sleep};

pub(crate) const REAL: &str = "personal";
pub(crate) const FALLBACK: &str = "popular";
/// How long the upstream is healthy before, between and after the outages.
pub(crate) const RESPITE: Duration = Duration::from_secs(5);
const SERVICE_TIME: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(crate) struct Script {
    /// The upstream responds 503 in the first outage, and hangs in the second.
    pub(crate) outages: [Range<Duration>; 2],
}

impl Script {
    pub(crate) fn new(outage: Duration) -> Self {
        Self {
            outages: [RESPITE, 2 * RESPITE + outage].map(|start| start..start + outage),
        }
    }

    pub(crate) fn end(&self) -> Duration {
        self.outages[1].end + RESPITE
    }
}

pub(crate) struct Upstream {
    pub(crate) address: SocketAddr,
    /// Always serves the fallback, for a proxy that can get one only from a server.
    pub(crate) backup: SocketAddr,
    start: Arc<OnceLock<Instant>>,
    wasted: Arc<Mutex<Vec<Duration>>>,
}

impl Upstream {
    pub(crate) fn start(
        Script {
            outages: [failing, hanging],
        }: Script,
    ) -> Self {
        let start = Arc::<OnceLock<Instant>>::default();
        let wasted = Arc::<Mutex<Vec<_>>>::default();
        let started = start.clone();
        let noted = wasted.clone();
        let respond = move || async move {
            let now = started.get().map_or(Duration::ZERO, Instant::elapsed);
            let fails = failing.contains(&now);
            let hangs = hanging.contains(&now);
            if fails || hangs {
                noted.lock().push(now);
            }
            sleep(if hangs { Duration::MAX } else { SERVICE_TIME }).await;
            if fails {
                Err(StatusCode::SERVICE_UNAVAILABLE)
            } else {
                Ok(REAL)
            }
        };
        let address = serve(Router::new().fallback(respond));
        let backup = serve(Router::new().fallback(FALLBACK));
        Self {
            address,
            backup,
            start,
            wasted,
        }
    }

    pub(crate) fn follow_script_from(&self, start: Instant) {
        self.start.get_or_init(|| start);
    }

    pub(crate) fn wasted(&self) -> Vec<Duration> {
        self.wasted.lock().clone()
    }
}

fn serve(app: Router) -> SocketAddr {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(axum::serve(socket.listen(1024).unwrap(), app).into_future());
    address
}
