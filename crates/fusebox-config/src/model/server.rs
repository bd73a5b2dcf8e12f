//! The sidecar's own settings.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use super::{Fleet, InfluxDb, fleet, metrics, tls};
use crate::bind::kind::{
    ADDRESS, ANY_DURATION, FLAG, MILLIS_UP, VERBATIM, block, choice, one_of, whole,
};
use crate::bind::{Block, Secret, Text, choices, key, keys};
use crate::diagnostic::Findings;

/// The sidecar's own settings, which hold until it is restarted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Server {
    /// Where the routes are served.
    pub listen: SocketAddr,
    /// Where the admin API is served.
    pub admin_listen: SocketAddr,
    /// The token that guards the admin API. Only an API on loopback may have none.
    pub admin_token: Option<Secret>,
    /// How many threads serve the routes; by default, one for each core.
    pub workers: Option<NonZeroUsize>,
    /// How long the sidecar goes on serving once it is told to stop.
    pub shutdown_delay: Duration,
    /// How long the requests in flight then get to finish.
    pub shutdown_timeout: Duration,
    /// How long a client's connection may sit idle.
    pub idle_timeout: Duration,
    /// How long a client may pause in sending its request body, or in reading the response.
    pub client_timeout: Duration,
    /// Whether each request is logged.
    pub logs_access: bool,
    /// Whether each line of the log is a JSON object.
    pub logs_json: bool,
    /// The lowest level that is logged: `error`, `warn`, `info` or `debug`.
    pub log_level: String,
    /// The sidecar's fleet, if it has one.
    pub fleet: Option<Fleet>,
    /// How often metrics are pushed, where that is set.
    pub push_interval: Option<Duration>,
    /// The InfluxDB that metrics are pushed to.
    pub influxdb: Option<InfluxDb>,
    /// The connection string of the Application Insights resource that metrics are pushed to.
    pub application_insights: Option<Secret>,
}

keys! {
    pub(crate) const KEYS;
    LISTEN: SocketAddr = key("listen", ADDRESS, "Where the routes are served."),
        default loopback(8090);
    WORKERS: u32 = key("workers", whole(1, 1024), "Threads that serve the routes; by default, one for each core.");
    TLS: Block = key("tls", block(tls::SERVER_KEYS), "Serves the routes over TLS, with `certFile` and `keyFile`.");
    ACCESS_LOG: bool = key("accessLog", FLAG, "Log each request."),
        default false;
    IDLE_TIMEOUT: Duration = key("idleTimeout", MILLIS_UP, "How long a client may sit idle, or take to send its request headers.").too_few_millis(120),
        default Duration::from_secs(75);
    CLIENT_TIMEOUT: Duration = key("clientTimeout", MILLIS_UP, "How long a client may pause in sending its request body, or in reading the response.").too_few_millis(120),
        default Duration::from_secs(60);
    SHUTDOWN_DELAY: Duration = key("shutdownDelay", ANY_DURATION, "How long the sidecar goes on serving after SIGTERM, with readiness failing.").too_few_millis(60),
        default Duration::ZERO;
    SHUTDOWN_TIMEOUT: Duration = key("shutdownTimeout", ANY_DURATION, "How long the requests in flight then get to finish.").too_few_millis(60),
        default Duration::from_secs(30);
    ADMIN: Block = key("admin", block(&[ADMIN_KEYS]), "The admin API.");
    LOG: Block = key("log", block(&[LOG_KEYS]), "What is written to standard error.");
    METRICS: Block = key("metrics", block(&[metrics::KEYS]), "Labels for the metrics, and where they are pushed.");
    FLEET: Block = key("fleet", block(&[fleet::KEYS]), "Shares breakers, overrides and limits with other replicas.");
}

keys! {
    pub(crate) const ADMIN_KEYS;
    ADMIN_LISTEN: SocketAddr = key("listen", ADDRESS, "Where the admin API is served. Off loopback, it needs a token."),
        default loopback(8099);
    ADMIN_TOKEN: Text = key("token", VERBATIM, "Guards all but liveness, readiness and metrics. Also read from `FUSEBOX_ADMIN_TOKEN`.");
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

choices! { LogFormat: "text" => LogFormat::Text, "json" => LogFormat::Json }

keys! {
    pub(crate) const LOG_KEYS;
    LOG_FORMAT: LogFormat = key("format", choice(), "The format of each line."),
        default LogFormat::Text;
    LOG_LEVEL: Text = key("level", one_of(&["error", "warn", "info", "debug"]), "The lowest level that is logged."),
        default "info";
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Builds the settings. An invalid value, which has been reported, gets a stand-in.
pub(super) fn build(root: &Block, files: &mut Vec<PathBuf>, findings: &mut Findings) -> Server {
    let block = with_defaults(root);
    let admin = block.block(ADMIN);
    let log = block.block(LOG);
    let metrics = block.block(METRICS);
    let server = Server {
        listen: block.get(LISTEN).unwrap_or(loopback(0)),
        admin_listen: admin.get(ADMIN_LISTEN).unwrap_or(loopback(0)),
        admin_token: admin.secret(ADMIN_TOKEN),
        workers: block
            .get(WORKERS)
            .and_then(|workers| NonZeroUsize::new(workers as usize)),
        shutdown_delay: block.get(SHUTDOWN_DELAY).unwrap_or_default(),
        shutdown_timeout: block.get(SHUTDOWN_TIMEOUT).unwrap_or_default(),
        idle_timeout: block.get(IDLE_TIMEOUT).unwrap_or_default(),
        client_timeout: block.get(CLIENT_TIMEOUT).unwrap_or_default(),
        logs_access: block.flag(ACCESS_LOG),
        logs_json: log.get(LOG_FORMAT) == Some(LogFormat::Json),
        log_level: log.get(LOG_LEVEL).unwrap_or_default().into(),
        fleet: block
            .setting(FLEET)
            .and_then(|written| fleet::build(written, files, findings)),
        push_interval: metrics.get(metrics::INTERVAL),
        influxdb: metrics::influxdb(metrics, findings),
        application_insights: metrics
            .block(metrics::APPLICATION_INSIGHTS)
            .secret(metrics::CONNECTION_STRING),
    };
    check_admin_token(&server, admin, findings);
    server
}

fn check_admin_token(server: &Server, admin: &Block, findings: &mut Findings) {
    match &server.admin_token {
        None if !server.admin_listen.ip().to_canonical().is_loopback() => {
            let message = "off loopback, the admin port needs a token; set `fusebox.admin.token` \
                           or FUSEBOX_ADMIN_TOKEN";
            findings.error(&admin.location(ADMIN_LISTEN), message);
        }
        Some(Secret(token)) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            let message =
                "the admin token must be ASCII with no spaces, so that it fits in a header";
            findings.error(&admin.location(ADMIN_TOKEN), message);
        }
        _ => {}
    }
}

/// The server's own keys in `root`, with their defaults.
fn with_defaults(root: &Block) -> Block {
    let mut block = root.only(&[KEYS]).with_defaults(&[KEYS]);
    for (key, keys) in [(ADMIN, ADMIN_KEYS), (LOG, LOG_KEYS)] {
        block.set(
            key,
            &root.block(key).with_defaults(&[keys]),
            root.location(key),
        );
    }
    block
}

/// The server's values as `check` shows them, each under its whole path, such as `admin.listen`.
pub(super) fn effective_values(root: &Block) -> Block {
    let mut flat = Block::default();
    flatten("", &with_defaults(root), &mut flat);
    flat
}

fn flatten(prefix: &str, block: &Block, flat: &mut Block) {
    for (name, setting) in block.settings() {
        let path = [prefix, name].concat();
        match setting.block() {
            Some(inner) => flatten(&format!("{path}."), inner, flat),
            None => flat.insert_named(&path, setting.clone()),
        }
    }
}
