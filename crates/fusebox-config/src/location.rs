use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use smol_str::SmolStr;

/// Where a value was written: a file and line, a variable, an option, or a built-in default.
#[derive(Clone, Debug, Default)]
pub struct Location(Option<Arc<Place>>);

/// The source line is rebuilt from its key, and from its value once that is known to be harmless.
/// The line itself is never kept, since a comment or a neighbour on it could be a secret.
#[derive(Clone, Debug)]
struct Place {
    source: Arc<Source>,
    line: Option<usize>,
    lead: SmolStr,
    value: SmolStr,
}

/// One layer of configuration: a file, or one of the documents in it.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) name: String,
    /// The folder that the source's relative paths start from.
    pub(crate) folder: PathBuf,
    /// A higher rank overrides a lower one: first by input, and then by document.
    pub(crate) rank: (usize, usize),
    pub(crate) is_environment: bool,
}

impl Source {
    pub(crate) fn new(path: &Path, rank: usize) -> Self {
        let folder = path.parent().unwrap_or(Path::new("")).into();
        Self {
            name: path.display().to_string(),
            folder,
            rank: (rank, 0),
            is_environment: false,
        }
    }

    pub(crate) fn document(&self, index: usize) -> Arc<Self> {
        Arc::new(Self {
            rank: (self.rank.0, index),
            ..self.clone()
        })
    }
}

impl Location {
    /// A line of a source. `lead` is the line's text up to its value.
    pub(crate) fn new(source: &Arc<Source>, line: usize, lead: impl Into<SmolStr>) -> Self {
        let source = source.clone();
        let lead = lead.into();
        Self(Some(Arc::new(Place {
            source,
            line: Some(line),
            lead,
            value: SmolStr::default(),
        })))
    }

    /// The location of a source as a whole.
    pub(crate) fn of(source: &Source) -> Self {
        let source = Arc::new(source.clone());
        let none = SmolStr::default();
        Self(Some(Arc::new(Place {
            source,
            line: None,
            lead: none.clone(),
            value: none,
        })))
    }

    /// The same location, whose value may be shown as `value`.
    pub(crate) fn showing(&self, value: impl Into<SmolStr>) -> Self {
        Self(self.0.as_ref().map(|place| {
            Arc::new(Place {
                value: value.into(),
                ..Place::clone(place)
            })
        }))
    }

    /// The same location, of which nothing may be shown.
    pub(crate) fn hidden(&self) -> Self {
        let place = self.0.as_ref();
        place
            .and_then(|place| Some(Self::new(&place.source, place.line?, "")))
            .unwrap_or(self.clone())
    }

    /// Whether the value is built in.
    pub(crate) fn is_default(&self) -> bool {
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

    /// The source line, without its comment and without any value that could be a secret.
    pub(crate) fn excerpt(&self) -> Option<String> {
        let place = self.0.as_ref().filter(|place| !place.lead.is_empty())?;
        Some(format!("{}{}", place.lead, place.value).trim_end().into())
    }

    /// The value as it was written, where that is safe to show.
    pub(crate) fn shown(&self) -> &str {
        self.0.as_ref().map_or("", |place| &place.value)
    }

    /// Whether the value is not in the file as it is, but comes from a placeholder or a variable.
    pub(crate) fn is_indirect(&self) -> bool {
        self.is_environment() || self.shown().contains("${")
    }

    pub(crate) fn rank(&self) -> (usize, usize) {
        self.0.as_ref().map_or((0, 0), |place| place.source.rank)
    }

    pub(crate) fn is_environment(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|place| place.source.is_environment)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0
            .as_ref()
            .map_or(Path::new(""), |place| &place.source.folder)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file().unwrap_or("default"))?;
        self.line().map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}
