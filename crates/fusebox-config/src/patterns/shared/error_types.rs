//! Builds an [`ErrorFilter`] from lists of error types and of Java classes, and from predicates.

use std::collections::BTreeMap;
use std::sync::Arc;

use fusebox::{ErrorFilter, ErrorType, Outcome, TypeJudge};

use super::java_classes::well_known;
use crate::bind::{Block, Key, List, Setting, Text};
use crate::diagnostic::Findings;

/// The registered predicates, by the name of the Java class that each stands in for.
pub(crate) type Predicates = BTreeMap<String, Predicate>;
type Predicate = Arc<dyn Fn(&ErrorType) -> bool + Send + Sync>;

/// The keys of one module that say which errors count.
pub(crate) struct FilterKeys {
    pub(crate) record: &'static [Key<List>],
    pub(crate) ignore: Key<List>,
    pub(crate) ignore_predicate: Option<Key<Text>>,
    pub(crate) record_predicate: Key<Text>,
    pub(crate) result_predicate: Key<Text>,
}

/// What the user's own Java classes stand for.
pub(crate) struct ErrorTypes<'a> {
    mapped: BTreeMap<String, Vec<ErrorType>>,
    predicates: &'a Predicates,
}

impl<'a> ErrorTypes<'a> {
    /// `written` is the block of `fusebox.errorTypes`.
    pub(crate) fn new(
        written: &Block,
        predicates: &'a Predicates,
        findings: &mut Findings,
    ) -> Self {
        let mapped = written.settings().map(|(class, types)| {
            let types = types.list().iter().filter_map(|item| parse(item, findings));
            (class.replace('$', "."), types.collect())
        });
        Self {
            mapped: mapped.collect(),
            predicates,
        }
    }

    pub(crate) fn filter(
        &self,
        block: &Block,
        keys: &FilterKeys,
        findings: &mut Findings,
    ) -> ErrorFilter {
        let record = self.listed(block, keys.record, findings);
        let ignore = self.listed(block, &[keys.ignore], findings);
        let ignores = keys
            .ignore_predicate
            .and_then(|key| self.predicate(block, key, findings));
        let records = self.predicate(block, keys.record_predicate, findings);
        let also_records = self.predicate(block, keys.result_predicate, findings);
        let has_no_list = record.is_empty();
        let judge = (ignores.is_some() || records.is_some() || also_records.is_some()).then(|| {
            TypeJudge::new(move |error| {
                let holds = |predicate: &Option<Predicate>| {
                    predicate.as_ref().is_some_and(|test| test(error))
                };
                if holds(&ignores) {
                    Some(Outcome::Ignored)
                } else if holds(&records) || holds(&also_records) {
                    Some(Outcome::Failure)
                } else {
                    (has_no_list && records.is_some() && !error.is_refusal())
                        .then_some(Outcome::Success)
                }
            })
        });
        ErrorFilter {
            record,
            ignore,
            ignore_unlisted: false,
            judge,
        }
    }

    /// The predicate that is registered under the class that `key` names.
    fn predicate(
        &self,
        block: &Block,
        key: Key<Text>,
        findings: &mut Findings,
    ) -> Option<Predicate> {
        let registered = self.predicates.get(block.get(key)?).cloned();
        if registered.is_none() {
            let message = format!(
                "`{key}` is not applied: it is a Java class, so other failures will count here than \
                 in Java; list error types instead, or register a predicate under its name"
            );
            findings.warning(&block.location(key), message);
        }
        registered
    }

    /// The error types in the lists under `keys`. Reports the classes that have no mapping.
    pub(crate) fn listed(
        &self,
        block: &Block,
        keys: &[Key<List>],
        findings: &mut Findings,
    ) -> Vec<ErrorType> {
        keys.iter()
            .flat_map(|key| block.list(*key))
            .flat_map(|item| self.types_of(item, findings))
            .collect()
    }

    fn types_of(&self, item: &Setting, findings: &mut Findings) -> Vec<ErrorType> {
        let Some(text) = item.text() else {
            return Vec::new();
        };
        if text.contains(':') || text.eq_ignore_ascii_case("ANY") {
            return parse(item, findings).into_iter().collect();
        }
        let class = text.trim_end_matches(".class").replace('$', ".");
        if let Some(types) = self
            .mapped
            .get(&class)
            .cloned()
            .or_else(|| well_known(&class))
        {
            return types;
        }
        let shown = item.location.shown();
        let message = format!(
            "the class `{shown}` matches no error here; map it under `fusebox.errorTypes`, as in \
             `\"[{shown}]\": HTTP:503`"
        );
        findings.warning(&item.location, message);
        // The class stays in the list, or a list of such classes would come to mean every failure.
        vec![ErrorType::from_static("JAVA:UNMAPPED")]
    }
}

fn parse(item: &Setting, findings: &mut Findings) -> Option<ErrorType> {
    item.text()?
        .parse::<ErrorType>()
        .map_err(|error| findings.error(&item.location, error.to_string()))
        .ok()
}
