//! What `scripts/lease.lua` takes and returns, and the connection that runs it.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use redis::Script;
use serde::{Deserialize, Serialize};

use crate::connection::{Connection, ConnectionError};

pub(super) const LEASE_SOURCE: &str = concat!(
    include_str!("../scripts/common.lua"),
    include_str!("../scripts/lease.lua")
);

static LEASE: LazyLock<Script> = LazyLock::new(|| Script::new(LEASE_SOURCE));

/// This is less than the leased permits last, so that a replica falls back before it runs out.
pub(super) const LEASE_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Serialize)]
pub(super) struct LeaseRequest<'a> {
    pub(super) limits: HashMap<&'a str, LimitRequest>,
}

/// The permits that a replica takes from one limit, or gives back to it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LimitRequest {
    pub(super) window_ms: u64,
    /// When the request lapses, on the clock of Redis. By then nobody waits for the response, and
    /// its permits would go to waste.
    pub(super) lapses_at: u64,
    pub(super) windows: HashMap<u64, Change>,
}

#[derive(Serialize)]
pub(super) struct Change {
    /// How many permits to take. A negative number gives permits back.
    pub(super) permits: i64,
    pub(super) capacity: u32,
}

#[derive(Deserialize)]
pub(super) struct LeaseResponse {
    pub(super) now: u64,
    pub(super) limits: HashMap<String, Granted>,
    #[serde(skip)]
    pub(super) round_trip: Duration,
}

#[derive(Deserialize)]
pub(super) struct Granted {
    pub(super) replicas: u32,
    pub(super) granted: HashMap<u64, u32>,
}

/// Where a fleet's permits are counted. Tests put a Redis on a manual clock here.
pub(super) trait PermitStore {
    async fn lease(&mut self, request: &LeaseRequest<'_>)
    -> Result<LeaseResponse, ConnectionError>;
}

impl PermitStore for Connection {
    async fn lease(
        &mut self,
        request: &LeaseRequest<'_>,
    ) -> Result<LeaseResponse, ConnectionError> {
        let sent_at = Instant::now();
        let mut response: LeaseResponse = self.run(&LEASE, request, LEASE_TIMEOUT).await?;
        response.round_trip = sent_at.elapsed();
        Ok(response)
    }
}
