use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use fusebox::ErrorType;

use crate::diagnostic::{Findings, InvalidConfig};
use crate::location::{Location, Source};
use crate::model::schema::meaning_of_variable;
use crate::model::{self, Bound, Config};
use crate::patterns::shared::Predicates;
use crate::read::environment::{self, Variables};
use crate::read::{self, Document, Node, profiles, segments};
use crate::report::Report;

/// The sources of a configuration.
///
/// Later files override earlier ones, key by key. The environment overrides them all, and
/// [`set`](Self::set) overrides that.
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    /// Each file's path, with its text unless that is to be read from the file.
    files: Vec<(PathBuf, Option<String>)>,
    overrides: Vec<Override>,
    profiles: Vec<String>,
    variables: Option<Variables>,
    predicates: Predicates,
}

#[derive(Clone)]
struct Override {
    /// What diagnostics call the override's source.
    name: String,
    key: String,
    value: String,
}

impl Loader {
    /// A loader with no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file, which is read at each [`load`](Self::load). It is read as YAML unless its name
    /// ends in `.properties` or `.json`.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push((path.into(), None));
        self
    }

    /// Adds text, as if it were a file called `name`.
    pub fn text(mut self, name: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        self.files.push((name.into(), Some(text.into())));
        self
    }

    /// Sets one value, such as `fusebox.listen`. Diagnostics call its source `name`.
    pub fn set(mut self, name: &str, key: &str, value: impl Into<String>) -> Self {
        self.overrides.push(Override {
            name: name.into(),
            key: key.into(),
            value: value.into(),
        });
        self
    }

    /// Makes a Spring profile active, in place of those that the files or the environment choose.
    pub fn profile(mut self, profile: impl Into<String>) -> Self {
        self.profiles.push(profile.into());
        self
    }

    /// Uses these variables in place of the process's environment.
    pub fn environment<K: Into<String>, V: Into<String>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.variables = Some(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        );
        self
    }

    /// Stands in for a Java predicate, wherever a key such as `recordFailurePredicate` names `class`.
    /// It is asked about errors that have a type.
    pub fn predicate(
        mut self,
        class: impl Into<String>,
        holds: impl Fn(&ErrorType) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.predicates.insert(class.into(), Arc::new(holds));
        self
    }

    /// The configuration, unless it has errors.
    pub fn load(&self) -> Result<Config, InvalidConfig> {
        self.check().into_config()
    }

    /// Reads and checks every source. All the findings come at once.
    pub fn check(&self) -> Report {
        let mut findings = Findings::default();
        let variables = self.variables.clone().unwrap_or_else(|| {
            let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
            std::env::vars_os()
                .map(|(name, value)| (lossy(name), lossy(value)))
                .collect()
        });
        let documents = self.documents(&mut findings);
        let mut roots = profiles::select(documents, &self.profiles, &variables, &mut findings);
        roots.extend(environment::read(
            &variables,
            self.files.len() + 1,
            meaning_of_variable,
            &mut findings,
        ));
        for (index, Override { name, key, value }) in self.overrides.iter().enumerate() {
            let source = Source::new(name.as_ref(), self.files.len() + 3 + index);
            roots.push(Node::leaf(value, Location::of(&source)).at(segments(key)));
        }

        let bound = Bound::new(&roots, &variables, &mut findings);
        self.report_if_empty(&bound, &mut findings);
        let files = self
            .files
            .iter()
            .filter(|(_, text)| text.is_none())
            .map(|(path, _)| path.clone());
        let (mut config, effective) =
            model::resolve(&bound, &self.predicates, files.collect(), &mut findings);
        config.diagnostics = findings.finish();
        Report::new(config, effective)
    }

    fn documents(&self, findings: &mut Findings) -> Vec<Document> {
        let mut documents = Vec::new();
        for (index, (path, text)) in self.files.iter().enumerate() {
            let content = text
                .clone()
                .map_or_else(|| read::bounded(path), |text| Ok(text.into()));
            documents.extend(read::documents(
                content,
                &Source::new(path, index + 1),
                findings,
            ));
        }
        documents
    }

    fn report_if_empty(&self, bound: &Bound, findings: &mut Findings) {
        if bound.is_empty() && !findings.has_errors() {
            for (index, (path, _)) in self.files.iter().enumerate() {
                let message = "there is nothing for Fusebox in this file: no settings under `resilience4j`, `fusebox` or `hystrix` for the active profile";
                findings.warning(&Location::of(&Source::new(path, index + 1)), message);
            }
        }
    }
}

/// Leaves out the values, which may be secrets.
impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files: Vec<_> = self.files.iter().map(|(path, _)| path).collect();
        f.debug_struct("Loader")
            .field("files", &files)
            .field("profiles", &self.profiles)
            .finish_non_exhaustive()
    }
}
