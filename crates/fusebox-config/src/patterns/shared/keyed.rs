//! Policies that have an instance for each key, such as each client's address.

use std::collections::BTreeMap;

use fusebox::keyed;
use http::HeaderName;

use super::Policies;
use crate::bind::kind::{COUNT, FLAG, WORD};
use crate::bind::{Block, Text, key, keys};
use crate::diagnostic::Findings;
use crate::read::is_same_name;

keys! {
    pub(crate) const KEYED_KEYS;
    KEY_BY: Text = key("keyBy", WORD, "Gives each key of a route its own instance: `clientAddress`, or a header as in `header:X-Tenant`.");
    MAX_KEYS: u32 = key("maxKeys", COUNT, "How many keys are remembered; by default, 10,000.");
    SHOW_KEYS: bool = key("showKeys", FLAG, "Show a header's values as they are. By default only a digest is shown.");
}

/// A policy that has an instance for each key.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KeyedPolicy<S> {
    /// The settings of each instance, and the limit on their number.
    pub settings: keyed::Settings<S>,
    /// Where a route finds a request's key.
    pub key_by: KeyBy,
}

/// Where a request's key is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyBy {
    /// The client's address.
    ClientAddress,
    /// A header.
    Header {
        /// The header's name.
        name: HeaderName,
        /// Whether the header's values may be shown.
        is_shown: bool,
    },
}

/// Moves the settings of the `policies` that have a `keyBy` out of `all`, and returns them.
pub(crate) fn take_keyed<S>(
    all: &mut BTreeMap<String, S>,
    policies: &Policies,
    findings: &mut Findings,
) -> BTreeMap<String, KeyedPolicy<S>> {
    let default_max_keys = keyed::Settings::<()>::default().max_keys;
    let keyed = policies.instances.iter().filter_map(|(name, policy)| {
        let key_by = key_by(&policy.block, findings)?;
        let settings = keyed::Settings {
            each: all.remove(&**name)?,
            max_keys: policy.block.get(MAX_KEYS).unwrap_or(default_max_keys),
        };
        Some((name.to_string(), KeyedPolicy { settings, key_by }))
    });
    keyed.collect()
}

fn key_by(block: &Block, findings: &mut Findings) -> Option<KeyBy> {
    let text = block.get(KEY_BY)?;
    let key_by = match text.split_once(':') {
        Some((kind, name)) if kind.eq_ignore_ascii_case("header") => {
            name.trim().parse().ok().map(|name| KeyBy::Header {
                name,
                is_shown: block.flag(SHOW_KEYS),
            })
        }
        _ => is_same_name(text, "clientAddress").then_some(KeyBy::ClientAddress),
    };
    if key_by.is_none() {
        findings.error(
            &block.location(KEY_BY),
            format!("`{KEY_BY}` must be `clientAddress`, or a header as in `header:X-Tenant`"),
        );
    }
    key_by
}
