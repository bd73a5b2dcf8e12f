//! The reference page of keys.

use std::fmt::Write;

use fusebox::PatternKind;

use crate::bind::{Choice, Key, Kind, each_key};
use crate::model::schema::{CONSUMERS, FUSEBOX, RESILIENCE4J, ROUTES, SECTION_KEYS};
use crate::model::{consumer, fleet, metrics, route, server, source, stages};
use crate::patterns::MODULES;
use crate::patterns::breaker::rule::{Rule, SHARED_KEYS};

/// A page of Markdown that lists every key.
pub fn reference_page() -> String {
    let mut page = Page(format!(
        "# Configuration keys\n\nThis page is generated from the tables that Fusebox reads files with.\n\
         [Configuration](configuration.md) says how files are read. The modules live under \
         `{RESILIENCE4J}` or\n`{FUSEBOX}`, as `MODULE.configs.NAME` or `MODULE.instances.NAME`.\n"
    ));
    page.table(&format!("`{FUSEBOX}`"), &[server::KEYS, SECTION_KEYS]);
    page.table(
        &format!("`{FUSEBOX}.{}`", server::ADMIN),
        &[server::ADMIN_KEYS],
    );
    page.table(&format!("`{FUSEBOX}.{}`", server::FLEET), &[fleet::KEYS]);
    page.table(&format!("`{FUSEBOX}.{}`", server::LOG), &[server::LOG_KEYS]);
    page.nested_tables(&format!("{FUSEBOX}.{}", server::METRICS), &[metrics::KEYS]);
    page.nested_tables(&format!("{FUSEBOX}.{ROUTES}.NAME"), route::KEYS);
    let consumer = format!("{FUSEBOX}.{CONSUMERS}.NAME");
    page.table(&format!("`{consumer}`"), consumer::KEYS);
    page.table(
        &format!("`{consumer}.{}`", consumer::SOURCE),
        &[source::KEYS],
    );
    for module in MODULES {
        let title = format!("`{}`", module.key);
        if module.pattern == PatternKind::Breaker {
            page.table(&title, SHARED_KEYS);
            for (name, rule) in Rule::all() {
                page.table(&format!("{title}, with the rule `{name}`"), rule.keys());
            }
        } else {
            page.table(&title, module.policy_keys);
        }
    }
    page.0
}

struct Page(String);

impl Page {
    /// Adds the table of the block at `path`, and those of the blocks in it that are not policies.
    fn nested_tables(&mut self, path: &str, keys: &[&'static [Key]]) {
        self.table(&format!("`{path}`"), keys);
        for key in each_key(keys) {
            let is_policy = stages::ROUTE_KEYS
                .iter()
                .any(|stage| stage.name == key.name);
            if let Some(inner) = key.kind.keys().filter(|_| !is_policy) {
                self.nested_tables(&format!("{path}.{key}"), inner);
            }
        }
    }

    fn table(&mut self, title: &str, keys: &[&'static [Key]]) {
        _ = write!(
            self.0,
            "\n## {title}\n\n| key | default | meaning |\n|---|---|---|\n"
        );
        for key in each_key(keys).filter(|key| !key.about.is_empty()) {
            let default = key
                .default_text()
                .map(|text| format!("`{text}`"))
                .unwrap_or_default();
            let choices = match key.kind {
                Kind::Choice(names) => format!(" One of `{}`.", names.join("`, `")),
                _ => String::new(),
            };
            let formerly = key
                .formerly
                .map(|name| format!(" Formerly `{name}`."))
                .unwrap_or_default();
            _ = writeln!(
                self.0,
                "| `{key}` | {default} | {}{choices}{formerly} |",
                key.about
            );
        }
    }
}
