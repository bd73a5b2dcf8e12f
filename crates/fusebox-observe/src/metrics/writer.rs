//! Writes a pattern's metrics as points, with their labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use fusebox::{Pattern, PatternKind, Registry};
use smol_str::SmolStr;

use super::{Family, Kind, Label, Point};

/// Reads each instance of one pattern once, as an `R`, and writes its metrics a family at a time.
pub(crate) struct Writer<'a, R> {
    readings: Vec<(SmolStr, R)>,
    tags: Vec<(String, String)>,
    points: &'a mut Vec<Point>,
}

/// A histogram's sum, and each upper bound with its own count.
pub(crate) type Distribution = (f64, Vec<(f64, u64)>);

impl<'a, R> Writer<'a, R> {
    pub(crate) fn new<P: Pattern>(
        registry: &Registry,
        points: &'a mut Vec<Point>,
        read: impl Fn(&P) -> R,
    ) -> Self {
        let readings = registry
            .all::<P>()
            .iter()
            .map(|instance| (instance.name().into(), read(instance)))
            .collect();
        Self {
            readings,
            tags: tags(registry, Some(P::KIND)),
            points,
        }
    }

    /// Writes a family with one series for each instance.
    pub(crate) fn single(
        &mut self,
        kind: Kind,
        name: &str,
        help: &'static str,
        value: impl Fn(&R) -> f64,
    ) {
        let family = self.family(kind, name, help);
        for (instance, reading) in &self.readings {
            self.points
                .push(point(&family, instance, None, value(reading)));
        }
    }

    /// Writes a family with a series for each instance and each value of `label`.
    pub(crate) fn by_label<const N: usize>(
        &mut self,
        kind: Kind,
        name: &str,
        help: &'static str,
        label: &'static str,
        series: impl Fn(&R) -> [(&'static str, f64); N],
    ) {
        let family = self.family(kind, name, help);
        for (instance, reading) in &self.readings {
            for (part, value) in series(reading) {
                self.points
                    .push(point(&family, instance, Some((label, part)), value));
            }
        }
    }

    /// Writes a family of counts, which the label `kind` tells apart.
    pub(crate) fn counts<const N: usize>(
        &mut self,
        kind: Kind,
        name: &str,
        help: &'static str,
        counts: impl Fn(&R) -> [(&'static str, u64); N],
    ) {
        self.by_label(kind, name, help, "kind", |reading| {
            counts(reading).map(|(part, count)| (part, count as f64))
        });
    }

    /// Writes a family of histograms, which the label `kind` tells apart.
    pub(crate) fn histograms<const N: usize>(
        &mut self,
        name: &str,
        help: &'static str,
        histograms: impl Fn(&R) -> [(&'static str, Distribution); N],
    ) {
        let family = self.family(Kind::Histogram, name, help);
        for (instance, reading) in &self.readings {
            for (part, (sum, buckets)) in histograms(reading) {
                self.points.push(Point {
                    buckets,
                    ..point(&family, instance, Some(("kind", part)), sum)
                });
            }
        }
    }

    fn family(&self, kind: Kind, name: &str, help: &'static str) -> Arc<Family> {
        Arc::new(Family {
            name: name.into(),
            help,
            kind,
            tags: self.tags.clone(),
        })
    }
}

pub(crate) fn point(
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

/// Returns the user's labels for one pattern's metrics, or with `None` for the components'.
pub(crate) fn tags(registry: &Registry, pattern: Option<PatternKind>) -> Vec<(String, String)> {
    let named = registry
        .tags(pattern)
        .into_iter()
        .map(|(key, value)| (identifier(&key), value));
    let free = named.filter(|(key, _)| !Registry::OWN_LABELS.contains(&&**key));
    free.collect::<BTreeMap<_, _>>().into_iter().collect()
}

/// Makes a valid metric or label name as Micrometer does, so that `app.team` becomes `app_team`.
pub(crate) fn identifier(text: &str) -> String {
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
