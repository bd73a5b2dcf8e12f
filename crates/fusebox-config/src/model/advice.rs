//! What the author of a misplaced or misspelt key must have meant.

use super::schema::{RESILIENCE4J, ROOT_KEYS, ROUTES, holds_policies};
use crate::bind::advice::{Step, belongs_further_up, dotted, doubled, ends_a_dotted_name, nearest};
use crate::bind::{Keys, Kind, each_key, find_key};
use crate::diagnostic::Findings;
use crate::patterns::MODULES;
use crate::patterns::shared::DEFAULT_CONFIG;
use crate::patterns::shared::keys::BASE_CONFIG;
use crate::patterns::shared::module::CONFIGS;
use crate::read::{Node, is_same_name};

/// Says why `node` is unknown at the end of `path`, and what to write in its place.
pub(super) fn for_unknown(node: &Node, path: &[Step]) -> Option<String> {
    let (here, above) = path.split_last()?;
    doubled(node, path)
        .or_else(|| belongs_further_up(&node.name, above))
        .or_else(|| belongs_further_down(node, path, here.keys))
        .or_else(|| belongs_to_another_module(node, here.keys))
        .or_else(|| nearest(&node.name, here.keys).map(|key| format!("did you mean `{key}`?")))
        .or_else(|| ends_a_dotted_name(node, path))
}

/// Advice for a policy's key, or its name, written where `instances` or the like should come first.
fn belongs_further_down(node: &Node, path: &[Step], keys: Keys) -> Option<String> {
    let path = dotted(path);
    let name = &node.name;
    let is_in = |inner: Keys| find_key(name, inner).is_some();
    let has_child_in = |inner: Keys| {
        node.children
            .iter()
            .any(|child| find_key(&child.name, inner).is_some())
    };
    // From the end, since a route lists its breaker first, which has keys like every other policy's.
    let mut candidates = each_key(keys).rev().filter(|key| key.name != CONFIGS.name);
    candidates.find_map(|key| match key.kind {
        Kind::Named(inner) if is_in(inner) => {
            let or_default = find_key(CONFIGS.name, keys)
                .map(|_| format!(" or `{path}.{CONFIGS}.{DEFAULT_CONFIG}.{name}`"))
                .unwrap_or_default();
            Some(format!(
                "it belongs at `{path}.{key}.NAME.{name}`{or_default}"
            ))
        }
        Kind::Named(inner) if has_child_in(inner) => Some(format!(
            "the `{key}` level is missing; write `{path}.{key}.{name}`"
        )),
        kind if node.text.is_some() && kind.keys().is_some_and(is_in) => {
            Some(format!("it belongs at `{path}.{key}.{name}`"))
        }
        _ => None,
    })
}

fn belongs_to_another_module(node: &Node, keys: Keys) -> Option<String> {
    find_key(BASE_CONFIG.name, keys)?;
    let owners: Vec<_> = MODULES
        .iter()
        .filter(|module| find_key(&node.name, module.policy_keys).is_some())
        .map(|module| format!("`{}`", module.key))
        .collect();
    (!owners.is_empty()).then(|| format!("it is a key only of {}", owners.join(" and ")))
}

/// Warns of the application's own top-level keys that hold settings meant for Fusebox.
pub(super) fn report_strays(roots: &[Node], findings: &mut Findings) {
    let foreign = roots.iter().filter(|root| !is_root(root));
    for (stray, advice) in foreign.filter_map(find_stray) {
        findings.warning(
            &stray.location,
            format!("`{}` is not applied: {advice}", stray.name),
        );
    }
}

fn find_stray(root: &Node) -> Option<(&Node, String)> {
    if is_module(root) {
        return Some((
            root,
            format!("it belongs at `{RESILIENCE4J}.{}`", root.name),
        ));
    }
    let mut children = root.children.iter();
    if let Some(meant) = nearest(&root.name, &[ROOT_KEYS]) {
        return children
            .any(|child| is_module(child) || child.name == ROUTES.name)
            .then(|| (root, format!("did you mean `{meant}`?")));
    }
    let indented = children.find(|child| is_root(child) && child.children.iter().any(is_module))?;
    Some((
        indented,
        "it is indented too far, and belongs at the top level".into(),
    ))
}

fn is_root(node: &Node) -> bool {
    find_key(&node.name, &[ROOT_KEYS]).is_some()
}

fn is_module(node: &Node) -> bool {
    MODULES
        .iter()
        .any(|module| is_same_name(module.key.name, &node.name))
        && node
            .children
            .iter()
            .any(|child| holds_policies(&child.name))
}
