//! The schema for people.

use std::fmt::Write;

use super::{FUSEBOX, Key, Kind, MODULES, RESILIENCE4J, breaker, consumer, each, sidecar};

/// A page of Markdown that lists every key.
pub fn reference_page() -> String {
    let mut page = format!(
        "# Configuration keys\n\nThis page is generated from the tables that Fusebox reads files with.\n\
         [Configuration](configuration.md) says how files are read. The modules live under `{}` or\n`{}`, \
         as `MODULE.configs.NAME` or `MODULE.instances.NAME`.\n",
        RESILIENCE4J.name, FUSEBOX.name
    );
    let mut section = |title: &str, keys: &[&'static [Key]]| {
        let _ = write!(
            page,
            "\n## {title}\n\n| key | default | meaning |\n|---|---|---|\n"
        );
        for key in each(keys).filter(|key| !key.about.is_empty()) {
            let default = key
                .default
                .filter(|it| !it.is_empty())
                .map(|it| format!("`{it}`"))
                .unwrap_or_default();
            let choices = if let Kind::Choice(it) = key.kind {
                format!(" One of `{}`.", it.join("`, `"))
            } else {
                String::new()
            };
            let formerly = key
                .formerly
                .map(|it| format!(" Formerly `{it}`."))
                .unwrap_or_default();
            let _ = writeln!(
                page,
                "| `{}` | {default} | {}{choices}{formerly} |",
                key.name, key.about
            );
        }
    };
    section("`fusebox`", &[sidecar::KEYS]);
    section("`fusebox.admin`", sidecar::ADMIN);
    section("`fusebox.fleet`", sidecar::FLEET);
    section("`fusebox.log`", sidecar::LOG);
    section("`fusebox.metrics`", sidecar::METRICS);
    section("`fusebox.metrics.influxdb`", sidecar::INFLUXDB);
    section(
        "`fusebox.metrics.applicationInsights`",
        sidecar::APPLICATION_INSIGHTS,
    );
    section("`fusebox.routes.NAME`", sidecar::ROUTE);
    section("`fusebox.routes.NAME.tls`", sidecar::CLIENT_TLS);
    section("`fusebox.routes.NAME.cache`", sidecar::CACHE);
    section("`fusebox.routes.NAME.fallback`", sidecar::FALLBACK);
    section("`fusebox.consumers.NAME`", consumer::KEYS);
    section("`fusebox.consumers.NAME.source`", consumer::SOURCE);
    section("`circuitbreaker`", breaker::SHARED);
    for (rule, keys) in breaker::RULES {
        section(&format!("`circuitbreaker`, with the rule `{rule}`"), keys);
    }
    for module in &MODULES[1..] {
        section(&format!("`{}`", module.key.name), module.block);
    }
    page
}
