//! Writing the catalogue's metrics as points, with their labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use fusebox::{Pattern, PatternKind, Registry};
use smol_str::SmolStr;

use super::{Family, Kind, Label, Point};

/// A snapshot of each instance of one pattern, from which its metrics are written in turn.
pub(super) struct Sheet<'a, R> {
    pub(super) rows: Vec<(SmolStr, R)>,
    tags: Vec<(String, String)>,
    pub(super) points: &'a mut Vec<Point>,
}

impl<'a, R> Sheet<'a, R> {
    pub(super) fn of<P: Pattern>(
        registry: &Registry,
        points: &'a mut Vec<Point>,
        read: impl Fn(&P) -> R,
    ) -> Self {
        let rows = registry
            .all::<P>()
            .iter()
            .map(|it| (it.name().into(), read(it)))
            .collect();
        Self {
            rows,
            tags: tags(registry, Some(P::KIND)),
            points,
        }
    }

    pub(super) fn family(
        &self,
        kind: Kind,
        name: impl Into<String>,
        help: &'static str,
    ) -> Arc<Family> {
        Arc::new(Family {
            name: name.into(),
            help,
            kind,
            tags: self.tags.clone(),
        })
    }

    pub(super) fn one(
        &mut self,
        kind: Kind,
        name: impl Into<String>,
        help: &'static str,
        value: impl Fn(&R) -> f64,
    ) {
        let family = self.family(kind, name, help);
        self.points.extend(
            self.rows
                .iter()
                .map(|(name, row)| point(&family, name, None, value(row))),
        );
    }

    pub(super) fn parts<const N: usize>(
        &mut self,
        kind: Kind,
        name: impl Into<String>,
        help: &'static str,
        (key, parts): (&'static str, [&'static str; N]),
        values: impl Fn(&R) -> [f64; N],
    ) {
        let family = self.family(kind, name, help);
        for (name, row) in &self.rows {
            let values = parts.into_iter().zip(values(row));
            self.points
                .extend(values.map(|(part, value)| point(&family, name, Some((key, part)), value)));
        }
    }

    pub(super) fn counts<const N: usize>(
        &mut self,
        kind: Kind,
        name: impl Into<String>,
        help: &'static str,
        kinds: [&'static str; N],
        counts: impl Fn(&R) -> [u64; N],
    ) {
        self.parts(kind, name, help, ("kind", kinds), |row| {
            counts(row).map(|count| count as f64)
        });
    }
}

pub(super) fn point(
    family: &Arc<Family>,
    instance: &SmolStr,
    label: Option<Label>,
    value: f64,
) -> Point {
    Point {
        family: family.clone(),
        instance: instance.clone(),
        label,
        value,
        buckets: Vec::new(),
    }
}

pub(super) fn tags(registry: &Registry, pattern: Option<PatternKind>) -> Vec<(String, String)> {
    let named = registry
        .tags(pattern)
        .into_iter()
        .map(|(key, value)| (identifier(&key), value));
    let free = named.filter(|(key, _)| !Registry::OWN_LABELS.contains(&&**key));
    free.collect::<BTreeMap<_, _>>().into_iter().collect()
}

/// As Micrometer makes one, so that `app.team` is the label `app_team` here too.
pub(super) fn identifier(text: &str) -> String {
    let prefix = if text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        ""
    } else {
        "m_"
    };
    [
        prefix,
        &text.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
    ]
    .concat()
}
