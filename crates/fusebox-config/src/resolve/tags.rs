//! The labels that users add to metrics.

use std::collections::BTreeMap;

use fusebox::{PatternKind, Registry, Tags};

use crate::diagnostic::Findings;
use crate::schema::MODULES;
use crate::value::Block;

/// Those of each module and, under `None`, those of all metrics.
pub(super) fn tags(root: &Block, findings: &mut Findings) -> BTreeMap<Option<PatternKind>, Tags> {
    let owners = MODULES
        .iter()
        .map(|module| (Some(module.pattern), module.key.name));
    let owners = owners.chain([(None, "metrics")]);
    owners
        .map(|(pattern, key)| (pattern, read(root.block(key).block("tags"), findings)))
        .collect()
}

fn read(written: &Block, findings: &mut Findings) -> Tags {
    let mut tags = Tags::new();
    for (name, setting) in &written.0 {
        if Registry::OWN_LABELS.contains(&name.as_str()) {
            let message =
                format!("the tag `{name}` is not applied: the metrics have such a label already");
            findings.warning(&setting.origin, message);
        } else if let Some(value) = setting.text() {
            tags.insert(name.to_string(), value.into());
        }
    }
    tags
}
