//! A configuration's fleet.

use fusebox::Registry;
use fusebox_config::Config;
use fusebox_fleet::{Fleet, Settings, Topology};

use crate::error::Error;

/// Joins the configuration's fleet, if it has one. The policies are made first, so that they have
/// the fleet's state before their first call.
pub(crate) async fn join(config: &Config, registry: &Registry) -> Result<Option<Fleet>, Error> {
    let Some(fleet) = config.server.fleet.clone() else {
        return Ok(None);
    };
    config.apply(registry)?;
    let mut settings = Settings::new("", fleet.namespace);
    settings.urls = fleet.urls.into_iter().map(|url| url.0).collect();
    settings.topology = match fleet.sentinel_master {
        Some(master) => Topology::Sentinel(master),
        None if fleet.is_cluster => Topology::Cluster,
        None => Topology::Single,
    };
    settings.quorum = fleet.quorum;
    settings.expected_replicas = fleet.expected_replicas;
    settings.username = fleet.username;
    settings.password = fleet.password.map(|password| password.0);
    settings.roots = fleet.tls.roots;
    settings.identity = fleet.tls.identity.map(|(chain, key)| (chain, key.0));
    Ok(Some(Fleet::join(registry, settings).await?))
}
