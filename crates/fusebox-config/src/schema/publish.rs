//! The schema for editors and for people.

use std::fmt::Write;

use serde_json::{Map, Value, json};

use super::{FUSEBOX, Key, Kind, MODULES, RESILIENCE4J, ROOTS, breaker, consumer, each, sidecar};

/// A JSON Schema of the configuration, for editors.
///
/// It knows camelCase and kebab-case, and allows any other key, since dotted keys and the rest of
/// an application's file are fine too. `fusebox check` has the last word.
pub fn json_schema() -> String {
    let mut definitions = Map::new();
    let mut properties = Map::new();
    for module in MODULES {
        definitions.insert(format!("{}Policy", module.key.name), object(module.block));
        definitions.insert(module.key.name.into(), of_kind(&module.key.kind));
    }
    for root in ROOTS {
        let Kind::Block(keys) = root.kind else { continue };
        properties.insert(root.name.into(), object(keys));
        properties
            .extend(spelled(keys).map(|(name, schema)| (format!("{}.{name}", root.name), schema)));
    }
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Fusebox configuration",
        "properties": properties,
        "definitions": definitions,
    });
    format!("{schema:#}\n")
}

fn object(keys: &[&'static [Key]]) -> Value {
    json!({"type": ["object", "null"], "properties": spelled(keys).collect::<Map<_, _>>()})
}

fn spelled(keys: &[&'static [Key]]) -> impl Iterator<Item = (String, Value)> {
    each(keys).flat_map(|key| {
        let is_module =
            MODULES.iter().any(|module| module.key.name == key.name && key.about.is_empty());
        let mut schema = if is_module { reference(key.name) } else { of_kind(&key.kind) };
        if !key.about.is_empty() {
            let default =
                key.default.filter(|it| !it.is_empty()).map(|it| format!(" Default: {it}."));
            schema["description"] = [key.about, &default.unwrap_or_default()].concat().into();
        }
        let kebab = key.name.replace("threadpool", "threadPool").replace("Poolb", "PoolB");
        let kebab: String = kebab
            .chars()
            .flat_map(|c| [c.is_uppercase().then_some('-'), Some(c.to_ascii_lowercase())])
            .flatten()
            .collect();
        let names = [Some(key.name.to_owned()), Some(kebab), key.alias.map(String::from)];
        names.into_iter().flatten().map(move |name| (name, schema.clone()))
    })
}

fn reference(name: &str) -> Value {
    json!({"allOf": [{"$ref": format!("#/definitions/{name}")}]})
}

/// Any value may be text, which is how a placeholder is written, or empty.
fn of_kind(kind: &Kind) -> Value {
    let block = |keys: &[&'static [Key]]| {
        let is_its = |block: &[&'static [Key]]| {
            each(block).map(|key| key.name).eq(each(keys).map(|key| key.name))
        };
        let module = MODULES.iter().find(|module| is_its(module.block));
        module
            .map_or_else(|| object(keys), |module| reference(&format!("{}Policy", module.key.name)))
    };
    match *kind {
        Kind::Flag => json!({"type": ["boolean", "string", "integer", "null"]}),
        Kind::Whole(min, max) => {
            json!({"type": ["integer", "string", "null"], "minimum": min, "maximum": max})
        }
        Kind::Number(..) | Kind::Duration(_) | Kind::Amount => {
            json!({"type": ["number", "string", "null"], "minimum": 0})
        }
        Kind::Choice(choices) => json!({"type": ["string", "null"], "examples": choices}),
        Kind::Word | Kind::Verbatim | Kind::Address | Kind::Url => {
            json!({"type": ["string", "number", "null"]})
        }
        Kind::List(item) => json!({"type": ["array", "string", "null"], "items": of_kind(item)}),
        Kind::Block(keys) | Kind::Group(keys) => block(keys),
        Kind::Named(kind) => json!({"additionalProperties": of_kind(kind), "items": of_kind(kind)}),
        Kind::Policy(keys) => json!({"anyOf": [{"type": ["string", "boolean"]}, block(keys)]}),
        Kind::Dotted(_) => json!({"type": ["object", "null"]}),
        Kind::Unused(why) => json!({"description": format!("Not applied: {why}.")}),
    }
}

/// A page of Markdown that lists every key.
pub fn reference_page() -> String {
    let mut page = format!(
        "# Configuration keys\n\nThis page is generated from the tables that Fusebox reads files with.\n\
         [Configuration](configuration.md) says how files are read. The modules live under `{}` or\n`{}`, \
         as `MODULE.configs.NAME` or `MODULE.instances.NAME`.\n",
        RESILIENCE4J.name, FUSEBOX.name
    );
    let mut section = |title: &str, keys: &[&'static [Key]]| {
        let _ = write!(page, "\n## {title}\n\n| key | default | meaning |\n|---|---|---|\n");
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
            let formerly = key.formerly.map(|it| format!(" Formerly `{it}`.")).unwrap_or_default();
            let _ =
                writeln!(page, "| `{}` | {default} | {}{choices}{formerly} |", key.name, key.about);
        }
    };
    section("`fusebox`", &[sidecar::KEYS]);
    section("`fusebox.admin`", sidecar::ADMIN);
    section("`fusebox.fleet`", sidecar::FLEET);
    section("`fusebox.log`", sidecar::LOG);
    section("`fusebox.metrics`", sidecar::METRICS);
    section("`fusebox.metrics.influxdb`", sidecar::INFLUXDB);
    section("`fusebox.metrics.applicationInsights`", sidecar::APPLICATION_INSIGHTS);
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
