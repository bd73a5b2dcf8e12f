//! The labels of metrics, and the sinks that metrics are pushed to.

use std::collections::BTreeMap;
use std::time::Duration;

use fusebox::{PatternKind, Registry, Tags};

use crate::bind::kind::{VERBATIM, WORD, WORD_MAP, block, duration_from};
use crate::bind::{Block, Key, Secret, Text, key, keys};
use crate::diagnostic::Findings;
use crate::patterns::MODULES;
use crate::patterns::shared::module;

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

keys! {
    pub(crate) const KEYS;
    TAGS: Block = key("tags", WORD_MAP, "Labels for every metric, such as `application`.");
    INTERVAL: Duration = key("interval", duration_from(Duration::from_millis(100)), "How often metrics are pushed; by default, each minute.").too_few_millis(600);
    INFLUXDB: Block = key("influxdb", block(&[INFLUXDB_KEYS]), "An InfluxDB to push metrics to.");
    APPLICATION_INSIGHTS: Block = key("applicationInsights", block(&[APPLICATION_INSIGHTS_KEYS]), "An Azure Application Insights resource to push metrics to.");
}

keys! {
    const INFLUXDB_KEYS;
    URL: Text = key("url", VERBATIM, "The server's URL, without `/write`. Required.");
    DATABASE: Text = key("database", WORD, "For 1.x, the database, which must exist.");
    USERNAME: Text = key("username", WORD, "For 1.x, an optional user.");
    PASSWORD: Text = key("password", VERBATIM, "That user's password.");
    ORG: Text = key("org", WORD, "For 2.x, the organization.");
    BUCKET: Text = key("bucket", WORD, "For 2.x, the bucket.");
    TOKEN: Text = key("token", VERBATIM, "For 2.x, the API token.");
}

keys! {
    const APPLICATION_INSIGHTS_KEYS;
    CONNECTION_STRING: Text = key("connectionString", VERBATIM, "The resource's connection string; by default, `APPLICATIONINSIGHTS_CONNECTION_STRING`.");
}

pub(super) fn influxdb(metrics: &Block, findings: &mut Findings) -> Option<InfluxDb> {
    let block = metrics.get(INFLUXDB)?;
    let location = metrics.location(INFLUXDB);
    let is_http = |Secret(url): &Secret| url.starts_with("http://") || url.starts_with("https://");
    let Some(url) = block.secret(URL).filter(is_http) else {
        let message = format!("`{INFLUXDB}` needs a `{URL}`, such as `http://127.0.0.1:8086`");
        findings.error(&location, message);
        return None;
    };
    let text = |key: Key<Text>| block.get(key).map(String::from);
    let v1 = (text(DATABASE), text(USERNAME), block.secret(PASSWORD));
    let v2 = (text(ORG), text(BUCKET), block.secret(TOKEN));
    match (v1, v2) {
        ((Some(database), name, password), (None, None, None))
            if name.is_some() == password.is_some() =>
        {
            Some(InfluxDb::V1 {
                url,
                database,
                login: name.zip(password),
            })
        }
        ((None, None, None), (Some(org), Some(bucket), Some(token))) => Some(InfluxDb::V2 {
            url,
            org,
            bucket,
            token,
        }),
        _ => {
            let message = format!(
                "`{INFLUXDB}` needs either a `{DATABASE}`, with both or neither of `{USERNAME}` \
                 and `{PASSWORD}` (1.x), or `{ORG}`, `{BUCKET}` and `{TOKEN}` (2.x)"
            );
            findings.error(&location, message);
            None
        }
    }
}

/// The labels of each module's metrics and, under `None`, those of all metrics.
pub(super) fn tags(
    root: &Block,
    metrics: &Block,
    findings: &mut Findings,
) -> BTreeMap<Option<PatternKind>, Tags> {
    MODULES
        .iter()
        .map(|module| {
            (
                Some(module.pattern),
                root.block(module.key).block(module::TAGS),
            )
        })
        .chain([(None, metrics.block(TAGS))])
        .map(|(pattern, written)| (pattern, read_tags(written, findings)))
        .collect()
}

fn read_tags(written: &Block, findings: &mut Findings) -> Tags {
    let mut tags = Tags::new();
    for (name, setting) in written.settings() {
        if Registry::OWN_LABELS.contains(&name) {
            let message =
                format!("the tag `{name}` is not applied: the metrics have such a label already");
            findings.warning(&setting.location, message);
        } else if let Some(value) = setting.text() {
            tags.insert(name.into(), value.into());
        }
    }
    tags
}
