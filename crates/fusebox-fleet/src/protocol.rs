//! What `scripts/sync.lua` takes and gives. A field that does not apply is left out, since Lua's
//! JSON makes a null true.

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
pub(crate) struct Ask<'a> {
    pub(crate) replica: &'a str,
    pub(crate) is_leaving: bool,
    pub(crate) roster: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) left_roster: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) declared: Option<&'a BTreeSet<String>>,
    /// How many it knows of. It is told their names if that is out of date, or if it asks.
    pub(crate) replicas: u32,
    pub(crate) wants_names: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) quorum: Option<NonZeroU32>,
    /// The one that it last saw. In another, its votes do not count yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) epoch: Option<&'a str>,
    pub(crate) breakers: HashMap<String, Report>,
    pub(crate) orders: HashMap<String, Given>,
    pub(crate) orders_version: &'a str,
}

/// A breaker that is not closed, or has just closed.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    /// Since it entered its state.
    pub(crate) ms_ago: u64,
    /// What is left of its wait, if it is open on its own evidence. This is its vote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wait_ms: Option<u64>,
    pub(crate) has_probed: bool,
    pub(crate) has_recovered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) r#use: Option<Use>,
}

/// What a replica would do with the turn to probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Use {
    Probing,
    /// It has been refusing calls.
    Wanted,
    Idle,
}

/// An operator's order: a new one by its age, or one that Redis has lost by its old stamp.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Given {
    pub(crate) order: &'static str,
    pub(crate) by: String,
    pub(crate) ms_ago: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stamp: Option<u64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Answer {
    pub(crate) now: u64,
    pub(crate) epoch: String,
    pub(crate) needs_declared: bool,
    pub(crate) replicas: u32,
    /// One on each line.
    pub(crate) names: Option<String>,
    pub(crate) trips: HashMap<String, Trip>,
    /// Of the breakers that were reported, those that the fleet has closed.
    pub(crate) recovered_ms_ago: HashMap<String, u64>,
    pub(crate) orders_version: String,
    /// As they are stored, if the version that was sent is out of date.
    pub(crate) orders: Option<HashMap<String, String>>,
    pub(crate) unreadable: HashMap<String, bool>,
}

/// A breaker that the fleet holds open.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Trip {
    pub(crate) probe_in_ms: u64,
    pub(crate) has_turn: bool,
    /// Each replica now probes for itself.
    pub(crate) is_free: bool,
}
