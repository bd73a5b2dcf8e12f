use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use crate::{Secret, Tls};

/// The sidecar's own settings, which hold until it is restarted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Server {
    /// Where the routes are served.
    pub listen: SocketAddr,
    /// Where the admin API is served.
    pub admin_listen: SocketAddr,
    /// What guards the admin API. There is one unless it listens on loopback.
    pub admin_token: Option<Secret>,
    /// How many threads serve the routes; by default, one for each core.
    pub workers: Option<NonZeroUsize>,
    /// How long it goes on serving once it is told to stop.
    pub shutdown_delay: Duration,
    /// How long the requests in flight then get to finish.
    pub shutdown_timeout: Duration,
    /// How long a client's connection may sit idle.
    pub idle_timeout: Duration,
    /// How long a client may pause in sending its body, or in taking its answer.
    pub client_timeout: Duration,
    /// Whether each request is logged.
    pub logs_access: bool,
    /// Whether each line of the log is a JSON object.
    pub logs_json: bool,
    /// The least that is logged: `error`, `warn`, `info` or `debug`.
    pub log_level: String,
    /// Its fleet, if it has one.
    pub fleet: Option<Fleet>,
    /// How often metrics are pushed, where that is set.
    pub push_interval: Option<Duration>,
    /// The InfluxDB that they are pushed to.
    pub influxdb: Option<InfluxDb>,
    /// The connection string of the Application Insights resource that they are pushed to.
    pub application_insights: Option<Secret>,
}

/// The Redis through which replicas share their state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fleet {
    /// The server, each Sentinel, or some of a cluster's nodes. There is at least one.
    pub urls: Vec<Secret>,
    /// The name by which Sentinels know the master, if those are Sentinels.
    pub sentinel_master: Option<String>,
    /// Whether those are a cluster's nodes.
    pub is_cluster: bool,
    /// What keeps applications apart.
    pub namespace: String,
    /// How many replicas must trip a breaker before the others open it, where that is set.
    pub quorum: Option<NonZeroU32>,
    /// Among how many a shared limit is split if Redis has never answered.
    pub expected_replicas: NonZeroU32,
    /// The user, in place of the URL's.
    pub username: Option<String>,
    /// The password, in place of the URL's.
    pub password: Option<Secret>,
    /// For `rediss://`.
    pub tls: Tls,
}

/// An InfluxDB, by the version of its write API.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each field is the key of the same name")]
pub enum InfluxDb {
    /// The API of 1.x. The login is a user name and a password.
    V1 {
        url: Secret,
        database: String,
        login: Option<(String, Secret)>,
    },
    /// The API of 2.x, which 3.x has too.
    V2 {
        url: Secret,
        org: String,
        bucket: String,
        token: Secret,
    },
}
