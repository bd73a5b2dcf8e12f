use std::num::NonZeroU32;
use std::path::PathBuf;

use super::inherit::Policies;
use super::requests::tls;
use crate::diagnostic::Findings;
use crate::schema::sidecar;
use crate::value::{Block, Setting};
use crate::{Fleet, Secret, bind};

pub(super) fn fleet(
    written: &Setting,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Fleet> {
    let block = bind::with_defaults(written.block()?, sidecar::FLEET);
    let urls = Vec::from_iter(
        block
            .list("redis")
            .iter()
            .filter_map(|it| Some(Secret(it.text()?.into()))),
    );
    let all_are = |scheme| !urls.is_empty() && urls.iter().all(|it| it.0.starts_with(scheme));
    let has_tls = all_are("rediss://");
    let namespace = block.text("namespace").unwrap_or_default();
    // `Fleet::join` checks this too, but only here can `check` point at the line.
    let is_plain = namespace
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
    let has_sentinels = block.has("sentinelMaster");
    let is_cluster = block.flag("cluster");
    for (is_wrong, key, message) in [
        (
            !has_tls && !all_are("redis://"),
            "redis",
            "a fleet needs `redis`: a URL such as `redis://127.0.0.1:6379`, or `rediss://` for TLS",
        ),
        (
            !is_plain || !(1..=100).contains(&namespace.len()),
            "namespace",
            "a fleet needs a `namespace` that keeps it apart from other applications: up to 100 letters, digits, dots, dashes or underscores",
        ),
        (
            urls.len() > 1 && !has_sentinels && !is_cluster,
            "redis",
            "several URLs need `sentinelMaster` or `cluster: true`",
        ),
        (
            has_sentinels && is_cluster,
            "cluster",
            "a fleet has `sentinelMaster` or `cluster`, and not both",
        ),
        (
            block.has("tls") && !has_tls,
            "tls",
            "`tls` needs a `rediss://` URL",
        ),
    ] {
        if is_wrong {
            findings.error(
                block.get(key).map_or(&written.origin, |it| &it.origin),
                message,
            );
        }
    }
    Some(Fleet {
        tls: tls(block.block("tls"), files, findings),
        sentinel_master: block.text("sentinelMaster").map(String::from),
        is_cluster,
        namespace: namespace.into(),
        quorum: block.count("quorum").and_then(NonZeroU32::new),
        expected_replicas: NonZeroU32::new(block.count("expectedReplicas")?)?,
        username: block.text("username").map(String::from),
        password: block.secret("password"),
        urls,
    })
}

pub(super) fn check_shared(limiters: &Policies, root: &Block, findings: &mut Findings) {
    let is_sidecar = root.has("routes") || root.has("consumers");
    for block in limiters
        .instances
        .values()
        .map(|it| &it.block)
        .filter(|it| it.flag("shared"))
    {
        if block.has("keyBy") {
            findings.error(
                &block.origin("shared"),
                "a rate limiter that has a `keyBy` cannot be `shared`",
            );
        } else if is_sidecar && !root.has("fleet") {
            findings.warning(
                &block.origin("shared"),
                "without `fusebox.fleet`, each replica has this whole limit to itself",
            );
        }
    }
}
