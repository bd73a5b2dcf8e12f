//! The fleet: the Redis through which replicas share their state.

use std::num::NonZeroU32;
use std::path::PathBuf;

use super::{Tls, tls};
use crate::bind::kind::{FLAG, ONE_UP, VERBATIM, VERBATIM_LIST, WORD, block};
use crate::bind::{Block, Key, List, Secret, Setting, Text, key, keys};
use crate::diagnostic::Findings;

/// The Redis through which replicas share their state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fleet {
    /// The URL of the server, of each Sentinel, or of some of a cluster's nodes. There is at least one.
    pub urls: Vec<Secret>,
    /// The name by which Sentinels know the master, if the URLs are Sentinels'.
    pub sentinel_master: Option<String>,
    /// Whether the URLs are those of a cluster's nodes.
    pub is_cluster: bool,
    /// The name that keeps one application's state apart from another's.
    pub namespace: String,
    /// How many replicas must trip a breaker before the others open it, where that is set.
    pub quorum: Option<NonZeroU32>,
    /// Among how many replicas a shared limit is split if Redis has never responded.
    pub expected_replicas: NonZeroU32,
    /// The user, in place of the URL's.
    pub username: Option<String>,
    /// The password, in place of the URL's.
    pub password: Option<Secret>,
    /// The certificates for `rediss://`.
    pub tls: Tls,
}

keys! {
    pub(crate) const KEYS;
    REDIS: List = key("redis", VERBATIM_LIST, "The server's URL, each Sentinel's, or some of a cluster's. It is never shown. Required.");
    NAMESPACE: Text = key("namespace", WORD, "The same for all replicas of one application, and for no other. Required.");
    QUORUM: u32 = key("quorum", ONE_UP, "How many replicas must trip before the others open; by default, more than half, and at least 2.");
    EXPECTED_REPLICAS: u32 = key("expectedReplicas", ONE_UP, "Among how many replicas a shared limit is split if Redis has never responded."),
        default 1;
    SENTINEL_MASTER: Text = key("sentinelMaster", WORD, "The URLs are Sentinels', which know the master by this name.");
    CLUSTER: bool = key("cluster", FLAG, "The URLs are those of a cluster's nodes."),
        default false;
    USERNAME: Text = key("username", WORD, "The user of the server that holds the data, in place of the URL's.");
    PASSWORD: Text = key("password", VERBATIM, "That user's password.");
    TLS: Block = key("tls", block(tls::CLIENT_KEYS), "For `rediss://`, as for a route.");
}

pub(super) fn build(
    written: &Setting,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Fleet> {
    let block = written.block()?.with_defaults(&[KEYS]);
    let urls: Vec<_> = block.list(REDIS).iter().filter_map(Setting::text).collect();
    for (key, message) in problems(&block, &urls) {
        findings.error(&block.setting(key).unwrap_or(written).location, message);
    }
    Some(Fleet {
        urls: urls.into_iter().map(|url| Secret(url.into())).collect(),
        tls: tls::build(block.block(TLS), files, findings),
        sentinel_master: block.get(SENTINEL_MASTER).map(String::from),
        is_cluster: block.flag(CLUSTER),
        namespace: block.get(NAMESPACE).unwrap_or_default().into(),
        quorum: block.get(QUORUM).and_then(NonZeroU32::new),
        expected_replicas: NonZeroU32::new(block.get(EXPECTED_REPLICAS)?)?,
        username: block.get(USERNAME).map(String::from),
        password: block.secret(PASSWORD),
    })
}

/// What is wrong with a fleet's block, each with the key to point at.
fn problems(block: &Block, urls: &[&str]) -> Vec<(Key, String)> {
    let mut problems = Vec::new();
    let all_are = |scheme| !urls.is_empty() && urls.iter().all(|url| url.starts_with(scheme));
    let has_tls = all_are("rediss://");
    if !has_tls && !all_are("redis://") {
        let message = format!(
            "a fleet needs `{REDIS}`: a URL such as `redis://127.0.0.1:6379`, or `rediss://` for TLS"
        );
        problems.push((REDIS.untyped(), message));
    }
    // `Fleet::join` checks the namespace too, but only here can `check` point at the line.
    let namespace = block.get(NAMESPACE).unwrap_or_default();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if !namespace.bytes().all(is_allowed) || !(1..=100).contains(&namespace.len()) {
        let message = format!(
            "a fleet needs a `{NAMESPACE}` that keeps it apart from other applications: up to 100 \
             letters, digits, dots, dashes or underscores"
        );
        problems.push((NAMESPACE.untyped(), message));
    }
    let has_sentinels = block.has(SENTINEL_MASTER);
    let is_cluster = block.flag(CLUSTER);
    if urls.len() > 1 && !has_sentinels && !is_cluster {
        let message = format!("several URLs need `{SENTINEL_MASTER}` or `{CLUSTER}: true`");
        problems.push((REDIS.untyped(), message));
    }
    if has_sentinels && is_cluster {
        let message = format!("a fleet has `{SENTINEL_MASTER}` or `{CLUSTER}`, and not both");
        problems.push((CLUSTER.untyped(), message));
    }
    if block.has(TLS) && !has_tls {
        problems.push((TLS.untyped(), format!("`{TLS}` needs a `rediss://` URL")));
    }
    problems
}
