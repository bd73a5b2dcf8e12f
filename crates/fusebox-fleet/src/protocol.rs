//! What `scripts/sync.lua` takes and returns. A field that does not apply is left out, since a JSON
//! null is true in Lua.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroU32;
use std::sync::LazyLock;

use redis::Script;
use serde::{Deserialize, Serialize};

pub(crate) static SYNC: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("scripts/common.lua"),
        include_str!("scripts/sync.lua")
    ))
});

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SyncRequest<'a> {
    pub(crate) replica: &'a str,
    pub(crate) is_leaving: bool,
    pub(crate) declarations_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) previous_declarations_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) declared: Option<&'a BTreeSet<String>>,
    /// How many replicas this one knows of. The response has their names if that is out of date, or
    /// if `wants_names`.
    pub(crate) replicas: u32,
    pub(crate) wants_names: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) quorum: Option<NonZeroU32>,
    /// The epoch that the replica last saw. In another epoch, its votes do not count yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) epoch: Option<&'a str>,
    pub(crate) breakers: HashMap<String, BreakerReport>,
    pub(crate) overrides: HashMap<String, OverrideUpdate>,
    pub(crate) overrides_version: &'a str,
}

/// The state of a breaker that is not closed, or has just closed.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BreakerReport {
    /// How long ago the breaker entered its state.
    pub(crate) ms_ago: u64,
    /// What is left of the breaker's wait, if it is open on its own evidence. This is its vote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wait_ms: Option<u64>,
    pub(crate) has_probed: bool,
    pub(crate) has_recovered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) demand: Option<ProbeDemand>,
}

/// What a replica would do with the turn to probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ProbeDemand {
    Probing,
    /// The breaker has been refusing calls.
    Wanted,
    Idle,
}

/// An operator's override. A new one comes with its age, and one that Redis has lost with its old
/// timestamp.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OverrideUpdate {
    pub(crate) action: &'static str,
    pub(crate) by: String,
    pub(crate) ms_ago: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timestamp: Option<u64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SyncResponse {
    pub(crate) now: u64,
    pub(crate) epoch: String,
    pub(crate) needs_declared: bool,
    pub(crate) replicas: u32,
    /// The replicas' names, one on each line.
    pub(crate) names: Option<String>,
    pub(crate) trips: HashMap<String, Trip>,
    /// How long ago the fleet closed each reported breaker that it has closed.
    pub(crate) recovered_ms_ago: HashMap<String, u64>,
    pub(crate) overrides_version: String,
    /// The overrides as they are stored, if the version in the request is out of date.
    pub(crate) overrides: Option<HashMap<String, String>>,
    pub(crate) unreadable: HashMap<String, bool>,
}

/// The fleet's decision to hold a breaker open.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Trip {
    pub(crate) probe_in_ms: u64,
    pub(crate) has_turn: bool,
    /// Each replica now probes for itself.
    pub(crate) is_free: bool,
}
