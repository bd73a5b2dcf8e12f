use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where a value came from: a file and line, a command-line option, or a built-in default.
#[derive(Clone, Debug, Default)]
pub struct Origin(Option<Arc<Place>>);

#[derive(Debug)]
struct Place {
    source: Arc<Source>,
    line: Option<usize>,
    /// The line up to its value, rebuilt from the key alone so that it can hold no secret.
    lead: String,
}

/// One layer of configuration.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) name: String,
    /// What its relative paths are relative to.
    pub(crate) folder: PathBuf,
    /// A higher rank overrides a lower one.
    pub(crate) rank: usize,
}

impl Origin {
    pub(crate) fn new(source: &Arc<Source>, line: Option<usize>, lead: String) -> Self {
        Self(Some(Arc::new(Place { source: source.clone(), line, lead })))
    }

    /// A source as a whole.
    pub(crate) fn of(source: &Arc<Source>) -> Self {
        Self::new(source, None, String::new())
    }

    /// Whether the value is built in.
    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }

    /// The file's name as it was given, or the name of whatever else set the value.
    pub fn file(&self) -> Option<&str> {
        Some(&self.0.as_ref()?.source.name)
    }

    /// The line, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.as_ref()?.line
    }

    pub(crate) fn lead(&self) -> &str {
        self.0.as_ref().map_or("", |place| &place.lead)
    }

    pub(crate) fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |place| place.source.rank)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.as_ref().map_or(Path::new(""), |place| &place.source.folder)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file().unwrap_or("default"))?;
        self.line().map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}
