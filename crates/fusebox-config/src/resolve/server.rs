//! The sidecar's own settings.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::fleet::fleet;
use crate::diagnostic::Findings;
use crate::schema::sidecar;
use crate::value::{Block, Setting, Value};
use crate::{InfluxDb, Secret, Server, bind};

/// The sidecar's keys that are resolved elsewhere. All the others are the server's.
const NOT_ITS_OWN: [&str; 3] = ["routes", "consumers", "errorTypes"];

/// With the block that `check` shows, in which each key is a whole path.
pub(super) fn server(
    root: &Block,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> (Server, Block) {
    let mut block = Block::default();
    for key in sidecar::KEYS
        .iter()
        .filter(|key| !NOT_ITS_OWN.contains(&key.name))
    {
        if let Some(setting) = root.get(key.name) {
            flatten(key.name, setting, &mut block);
        }
    }
    block.inherit(&bind::defaults(&[sidecar::KEYS]));
    for (name, keys) in [("admin", sidecar::ADMIN), ("log", sidecar::LOG)] {
        let defaults = bind::defaults(keys).0.into_iter();
        block.inherit(&Block(
            defaults
                .map(|(key, it)| (format!("{name}.{key}").into(), it))
                .collect(),
        ));
    }

    let address = |key| match block.value(key) {
        Some(Value::Address(address)) => *address,
        _ => SocketAddr::from((Ipv4Addr::LOCALHOST, 0)),
    };
    let server = Server {
        listen: address("listen"),
        admin_listen: address("admin.listen"),
        admin_token: block.secret("admin.token"),
        workers: block
            .count("workers")
            .and_then(|workers| NonZeroUsize::new(workers as usize)),
        shutdown_delay: block.duration("shutdownDelay").unwrap_or_default(),
        shutdown_timeout: block.duration("shutdownTimeout").unwrap_or_default(),
        idle_timeout: block.duration("idleTimeout").unwrap_or_default(),
        client_timeout: block.duration("clientTimeout").unwrap_or_default(),
        logs_access: block.flag("accessLog"),
        logs_json: block.text("log.format") == Some("json"),
        log_level: block.text("log.level").unwrap_or_default().into(),
        fleet: root.get("fleet").and_then(|it| fleet(it, files, findings)),
        push_interval: block.duration("metrics.interval"),
        influxdb: root
            .block("metrics")
            .get("influxdb")
            .and_then(|it| influxdb(it, findings)),
        application_insights: block.secret("metrics.applicationInsights.connectionString"),
    };
    match &server.admin_token {
        None if !server.admin_listen.ip().to_canonical().is_loopback() => findings.error(
            &block.origin("admin.listen"),
            "off loopback, the admin port needs a token; set `fusebox.admin.token` or FUSEBOX_ADMIN_TOKEN",
        ),
        Some(Secret(token)) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => findings.error(
            &block.origin("admin.token"),
            "the admin token must be ASCII with no spaces, so that it fits in a header",
        ),
        _ => {}
    }
    (server, block)
}

fn flatten(path: &str, setting: &Setting, into: &mut Block) {
    match setting.block() {
        Some(block) => block
            .0
            .iter()
            .for_each(|(key, it)| flatten(&format!("{path}.{key}"), it, into)),
        None => drop(into.0.insert(path.into(), setting.clone())),
    }
}

fn influxdb(written: &Setting, findings: &mut Findings) -> Option<InfluxDb> {
    let block = written.block()?;
    let text = |key| block.text(key).map(String::from);
    let secret = |key| block.secret(key);
    let is_url = |it: &Secret| {
        ["http://", "https://"]
            .iter()
            .any(|scheme| it.0.starts_with(scheme))
    };
    let Some(url) = secret("url").filter(is_url) else {
        findings.error(
            &written.origin,
            "`influxdb` needs a `url`, such as `http://127.0.0.1:8086`",
        );
        return None;
    };
    let login = (text("username"), secret("password"));
    match (
        text("database"),
        login,
        (text("org"), text("bucket"), secret("token")),
    ) {
        (Some(database), (name, password), (None, None, None))
            if name.is_some() == password.is_some() =>
        {
            Some(InfluxDb::V1 {
                url,
                database,
                login: name.zip(password),
            })
        }
        (None, (None, None), (Some(org), Some(bucket), Some(token))) => Some(InfluxDb::V2 {
            url,
            org,
            bucket,
            token,
        }),
        _ => {
            let message = "`influxdb` needs either a `database`, with both or neither of `username` \
                           and `password` (1.x), or `org`, `bucket` and `token` (2.x)";
            findings.error(&written.origin, message);
            None
        }
    }
}
