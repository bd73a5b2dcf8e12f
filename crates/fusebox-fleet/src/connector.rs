//! Connecting to Redis, however that is deployed.

use std::sync::Arc;
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo,
    IntoConnectionInfo, ProtocolVersion, PushInfo, RedisError, RedisResult, TlsCertificates,
    TlsMode,
};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::connection::{Connection, ConnectionError, Transport};
use crate::{InvalidSettings, Settings, Topology};

/// The version of the keys. It goes up when a key or a value changes its meaning, so that two
/// formats never meet.
const FORMAT: &str = "v1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Connector {
    /// The nodes, as their URLs describe them.
    nodes: Vec<ConnectionInfo>,
    /// The first node's address, with the credentials of the server that holds the data.
    first: ConnectionInfo,
    topology: Topology,
    certificates: Option<TlsCertificates>,
    prefix: Arc<str>,
}

impl Connector {
    pub(crate) fn new(settings: &Settings) -> Result<Self, InvalidSettings> {
        let invalid = |error: RedisError| InvalidSettings::Redis(error.to_string());
        let nodes: Vec<_> = settings
            .urls
            .iter()
            .map(|url| url.trim().into_connection_info())
            .collect::<Result<_, _>>()
            .map_err(invalid)?;
        let first = nodes.first().ok_or(InvalidSettings::UrlCount)?.clone();
        // In RESP3, one connection carries both the commands and the notifications.
        let mut login = first
            .redis_settings()
            .clone()
            .set_protocol(ProtocolVersion::RESP3);
        if let Some(name) = &settings.username {
            login = login.set_username(name);
        }
        if let Some(password) = &settings.password {
            login = login.set_password(password);
        }
        let certificates = matches!(first.addr(), ConnectionAddr::TcpTls { .. }).then(|| {
            // The client takes the process's provider. This fails if there is one already.
            _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
            let client_tls = settings
                .identity
                .clone()
                .map(|(chain, key)| ClientTlsConfig {
                    client_cert: chain.into(),
                    client_key: key.into(),
                });
            TlsCertificates {
                client_tls,
                root_cert: settings.roots.clone().map(Vec::from),
            }
        });
        // The braces put all of a fleet's keys in one slot of a cluster.
        let prefix = format!("fusebox:{FORMAT}:{{{}}}", settings.namespace).into();
        let connector = Self {
            nodes,
            first: first.set_redis_settings(login),
            topology: settings.topology.clone(),
            certificates,
            prefix,
        };
        connector
            .client_of(connector.first.clone())
            .map_err(invalid)?;
        Ok(connector)
    }

    /// Connects and subscribes. `notified` is woken by each message, and when the connection is
    /// lost.
    pub(crate) async fn connect(
        &self,
        notified: &Arc<Notify>,
    ) -> Result<Connection, ConnectionError> {
        let notified = notified.clone();
        let channel = format!("{}:news", self.prefix);
        let on_push = move |_: PushInfo| {
            notified.notify_one();
            Ok::<_, ()>(())
        };
        let connect = async {
            let node = match &self.topology {
                Topology::Single => self.first.clone(),
                Topology::Sentinel(master) => self.master(master).await?,
                Topology::Cluster => {
                    let nodes = self
                        .nodes
                        .iter()
                        .map(|node| self.first.clone().set_addr(node.addr().clone()));
                    let mut cluster = ClusterClient::builder(nodes)
                        .push_sender(on_push)
                        .retries(1);
                    if let Some(certificates) = &self.certificates {
                        cluster = cluster.certs(certificates.clone());
                    }
                    let mut connection = cluster.build()?.get_async_connection().await?;
                    return connection
                        .subscribe(channel)
                        .await
                        .map(|()| Transport::Cluster(connection));
                }
            };
            let config = AsyncConnectionConfig::new()
                .set_push_sender(on_push)
                .set_connection_timeout(None)
                .set_response_timeout(None);
            let mut connection = self
                .client_of(node)?
                .get_multiplexed_async_connection_with_config(&config)
                .await?;
            connection
                .subscribe(channel)
                .await
                .map(|()| Transport::Server(connection))
        };
        let transport = timeout(CONNECT_TIMEOUT, Box::pin(connect)).await??;
        Ok(Connection::new(transport, self.prefix.clone()))
    }

    fn client_of(&self, node: ConnectionInfo) -> RedisResult<Client> {
        match self.certificates.clone() {
            Some(certificates) => Client::build_with_tls(node, certificates),
            None => Client::open(node),
        }
    }

    async fn master(&self, name: &str) -> RedisResult<ConnectionInfo> {
        let addresses = self.nodes.iter().map(|node| node.addr().clone());
        let mut builder = SentinelClientBuilder::new(addresses, name, SentinelServerType::Master)?;
        let of_sentinels = self.nodes[0].redis_settings();
        let of_master = self.first.redis_settings();
        if let Some(user) = of_sentinels.username() {
            builder = builder.set_client_to_sentinel_username(user);
        }
        if let Some(password) = of_sentinels.password() {
            builder = builder.set_client_to_sentinel_password(password);
        }
        if let Some(user) = of_master.username() {
            builder = builder.set_client_to_redis_username(user);
        }
        if let Some(password) = of_master.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if let Some(certificates) = &self.certificates {
            builder = builder
                .set_client_to_sentinel_certificates(certificates.clone())
                .set_client_to_redis_tls_mode(TlsMode::Secure)
                .set_client_to_redis_certificates(certificates.clone());
        }
        let master = builder.build()?.async_get_client().await?;
        Ok(self
            .first
            .clone()
            .set_addr(master.get_connection_info().addr().clone()))
    }
}
