use std::collections::HashSet;
use std::fmt;

use crate::Origin;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Worth knowing, and needs no change.
    Note,
    /// It loads, but probably not as its author meant.
    Warning,
    /// It does not load.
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
    /// How much it matters.
    pub level: Level,
    /// Where it is.
    pub origin: Origin,
    /// What is wrong, and how to mend it.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.origin.is_default() {
            write!(f, "{}: ", Printable(&self.origin.to_string()))?;
        }
        write!(f, "{}: {}", self.level, Printable(&self.message))?;
        match (self.origin.line(), self.origin.excerpt()) {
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

/// Past this many, only the first finding of a graver level is added.
const MAX_FINDINGS: usize = 1000;

/// The findings of one load. What many blocks inherit from one line is reported once.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    found: Vec<Diagnostic>,
    seen: HashSet<(String, String)>,
    gravest: Option<Level>,
    has_left_out: bool,
}

impl Findings {
    pub(crate) fn add(&mut self, level: Level, origin: &Origin, message: impl Into<String>) {
        let message = message.into();
        if self.is_full() && Some(level) <= self.gravest {
            self.has_left_out = true;
        } else if self.seen.insert((origin.to_string(), message.clone())) {
            self.gravest = self.gravest.max(Some(level));
            self.found.push(Diagnostic {
                level,
                origin: origin.clone(),
                message,
            });
        }
    }

    pub(crate) fn error(&mut self, origin: &Origin, message: impl Into<String>) {
        self.add(Level::Error, origin, message);
    }

    pub(crate) fn warning(&mut self, origin: &Origin, message: impl Into<String>) {
        self.add(Level::Warning, origin, message);
    }

    pub(crate) fn note(&mut self, origin: &Origin, message: impl Into<String>) {
        self.add(Level::Note, origin, message);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.found.len() >= MAX_FINDINGS
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.gravest == Some(Level::Error)
    }

    /// In the order of the sources.
    pub(crate) fn finish(mut self) -> Vec<Diagnostic> {
        self.found
            .sort_by_key(|it| (it.origin.rank(), it.origin.line()));
        if self.has_left_out {
            let message = format!("only the first {MAX_FINDINGS} findings are shown");
            self.found.push(Diagnostic {
                level: Level::Note,
                origin: Origin::default(),
                message,
            });
        }
        self.found
    }
}
