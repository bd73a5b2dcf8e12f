//! Upstreams' URLs and certificates, as the HTTP client takes them.

use std::collections::HashMap;

use fusebox_config::{Config, Protocol, Secret, Tls, UpstreamUrl};
use fusebox_upstream::Origin;
use fusebox_upstream::tls::{ClientTls, Identity, ServerTls};

use crate::error::Error;

/// A configuration's certificates, loaded. Equal settings are loaded once and outlast a reload, so
/// that routes share their connections and keep them.
#[derive(Debug, Default)]
pub(crate) struct Certificates {
    pub(crate) server: Option<ServerTls>,
    clients: HashMap<Tls, ClientTls>,
}

impl Certificates {
    pub(crate) fn load(config: &Config, old: &Self) -> Result<Self, Error> {
        let server = identity(&config.tls).map(ServerTls::new).transpose();
        let server = server.map_err(|error| Error::Tls {
            owner: "`fusebox.tls`".into(),
            error,
        })?;
        let routes = config.routes.iter().flat_map(|route| {
            let upstreams = route.upstreams.iter().chain(
                route
                    .fallback
                    .iter()
                    .flat_map(|fallback| &fallback.upstream),
            );
            upstreams.map(|upstream| ("route", &route.name, &route.tls, &upstream.url))
        });
        let consumers = config.consumers.iter().map(|consumer| {
            (
                "consumer",
                &consumer.name,
                &consumer.tls,
                &consumer.deliver_to,
            )
        });
        let mut clients = HashMap::new();
        for (kind, name, tls, url) in routes.chain(consumers) {
            if url.has_tls && !clients.contains_key(tls) {
                let new = || ClientTls::new(tls.roots.as_deref().map(str::as_bytes), identity(tls));
                let loaded = old.clients.get(tls).cloned().map_or_else(new, Ok);
                clients.insert(
                    tls.clone(),
                    loaded.map_err(|error| Error::Tls {
                        owner: format!("{kind} `{name}`"),
                        error,
                    })?,
                );
            }
        }
        Ok(Self { server, clients })
    }

    /// Returns the origin of `url`, which must be in the configuration that these were loaded from.
    pub(crate) fn origin(&self, url: &UpstreamUrl, tls: &Tls, protocol: Protocol) -> Origin {
        let protocol = match protocol {
            Protocol::Auto => fusebox_upstream::Protocol::Auto,
            Protocol::Http1 => fusebox_upstream::Protocol::Http1,
            Protocol::Http2 => fusebox_upstream::Protocol::Http2,
        };
        Origin {
            authority: url.authority.clone(),
            tls: url.has_tls.then(|| self.clients[tls].clone()),
            protocol,
        }
    }
}

fn identity(tls: &Tls) -> Option<Identity<'_>> {
    let (chain, Secret(key)) = tls.identity.as_ref()?;
    Some(Identity {
        certificates: chain.as_bytes(),
        key: key.as_bytes(),
    })
}
