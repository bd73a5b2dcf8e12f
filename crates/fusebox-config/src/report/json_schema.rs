//! The JSON Schema of the keys, for editors.

use serde_json::{Map, Value, json};

use crate::bind::{Key, Kind, each_key};
use crate::model::schema::ROOT_KEYS;
use crate::patterns::MODULES;

/// A JSON Schema of the configuration, for editors.
///
/// It knows camelCase and kebab-case, and allows any other key, since dotted keys and the rest of
/// an application's file are fine too. `fusebox check` has the last word.
pub fn json_schema() -> String {
    let mut definitions = Map::new();
    let mut properties = Map::new();
    for module in MODULES {
        definitions.insert(
            format!("{}Policy", module.key.name),
            object(module.policy_keys),
        );
        definitions.insert(module.key.name.into(), of_kind(&module.key.kind));
    }
    for root in ROOT_KEYS {
        let Kind::Block(keys) = root.kind else {
            continue;
        };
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

/// Each key's schema, under each of the spellings that editors should know.
fn spelled(keys: &[&'static [Key]]) -> impl Iterator<Item = (String, Value)> {
    each_key(keys).flat_map(|key| {
        let is_module = MODULES
            .iter()
            .any(|module| module.key.name == key.name && key.about.is_empty());
        let mut schema = if is_module {
            reference(key.name)
        } else {
            of_kind(&key.kind)
        };
        if !key.about.is_empty() {
            let default = key.default_text().map(|text| format!(" Default: {text}."));
            schema["description"] = [key.about, &default.unwrap_or_default()].concat().into();
        }
        let names = [
            Some(key.name.to_owned()),
            Some(kebab_case(key.name)),
            key.alias.map(String::from),
        ];
        names
            .into_iter()
            .flatten()
            .map(move |name| (name, schema.clone()))
    })
}

fn kebab_case(name: &str) -> String {
    let camel_case = name
        .replace("threadpool", "threadPool")
        .replace("Poolb", "PoolB");
    let mut kebab = String::new();
    for letter in camel_case.chars() {
        kebab.extend(letter.is_uppercase().then_some('-'));
        kebab.push(letter.to_ascii_lowercase());
    }
    kebab
}

fn reference(name: &str) -> Value {
    json!({"allOf": [{"$ref": format!("#/definitions/{name}")}]})
}

/// The schema of a key's value. Any value may be text, which is how a placeholder is written, or empty.
fn of_kind(kind: &Kind) -> Value {
    let block = |keys: &[&'static [Key]]| {
        let has_same_keys = |block: &[&'static [Key]]| {
            each_key(block)
                .map(|key| key.name)
                .eq(each_key(keys).map(|key| key.name))
        };
        let module = MODULES
            .iter()
            .find(|module| has_same_keys(module.policy_keys));
        module.map_or_else(
            || object(keys),
            |module| reference(&format!("{}Policy", module.key.name)),
        )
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
        Kind::Named(keys) => json!({"additionalProperties": block(keys), "items": block(keys)}),
        Kind::NameOrBlock(keys) => json!({"anyOf": [{"type": ["string", "boolean"]}, block(keys)]}),
        Kind::Dotted(_) => json!({"type": ["object", "null"]}),
        Kind::Unused(why) => json!({"description": format!("Not applied: {why}.")}),
    }
}
