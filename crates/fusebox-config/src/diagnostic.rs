use std::collections::HashSet;
use std::fmt;

use crate::location::Location;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Worth knowing, and needs no change.
    Note,
    /// The configuration loads, but probably not as its author meant.
    Warning,
    /// The configuration does not load.
    Error,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// A finding about the configuration. It never holds a value that could be a secret.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much the finding matters.
    pub level: Level,
    /// Where the value in question was written.
    pub location: Location,
    /// What is wrong, and how to mend it.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.location.is_default() {
            write!(f, "{}: ", Printable(&self.location.to_string()))?;
        }
        write!(f, "{}: {}", self.level, Printable(&self.message))?;
        match (self.location.line(), self.location.excerpt()) {
            (Some(line), Some(excerpt)) => write!(f, "\n{line:>5} | {}", Printable(&excerpt)),
            _ => Ok(()),
        }
    }
}

/// Text from a file, with its control characters escaped so that it stays text in a terminal.
pub(crate) struct Printable<'a>(pub(crate) &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0;
        while let Some((at, control)) = rest.match_indices(char::is_control).next() {
            write!(f, "{}{}", &rest[..at], control.escape_debug())?;
            rest = &rest[at + control.len()..];
        }
        f.write_str(rest)
    }
}

/// Configuration that has errors.
#[derive(Clone, thiserror::Error)]
#[error("{}", .diagnostics.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
pub struct InvalidConfig {
    /// Every finding, not only the errors.
    pub diagnostics: Vec<Diagnostic>,
}

/// Readable, since `?` in `main` and `unwrap` print this form.
impl fmt::Debug for InvalidConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the configuration has errors\n{self}")
    }
}

/// Past this many findings, only the first of a more severe level is added.
const MAX_FINDINGS: usize = 1000;

/// The findings of one load. What many blocks inherit from one line is reported once.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    found: Vec<Diagnostic>,
    seen: HashSet<(String, String)>,
    most_severe: Option<Level>,
    is_truncated: bool,
}

impl Findings {
    pub(crate) fn add(&mut self, level: Level, location: &Location, message: impl Into<String>) {
        let message = message.into();
        if self.is_full() && Some(level) <= self.most_severe {
            self.is_truncated = true;
        } else if self.seen.insert((location.to_string(), message.clone())) {
            self.most_severe = self.most_severe.max(Some(level));
            self.found.push(Diagnostic {
                level,
                location: location.clone(),
                message,
            });
        }
    }

    pub(crate) fn error(&mut self, location: &Location, message: impl Into<String>) {
        self.add(Level::Error, location, message);
    }

    pub(crate) fn warning(&mut self, location: &Location, message: impl Into<String>) {
        self.add(Level::Warning, location, message);
    }

    pub(crate) fn note(&mut self, location: &Location, message: impl Into<String>) {
        self.add(Level::Note, location, message);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.found.len() >= MAX_FINDINGS
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.most_severe == Some(Level::Error)
    }

    /// Returns the findings, in the order of the sources.
    pub(crate) fn finish(mut self) -> Vec<Diagnostic> {
        self.found
            .sort_by_key(|finding| (finding.location.rank(), finding.location.line()));
        if self.is_truncated {
            let message = format!("only the first {MAX_FINDINGS} findings are shown");
            self.found.push(Diagnostic {
                level: Level::Note,
                location: Location::default(),
                message,
            });
        }
        self.found
    }
}
