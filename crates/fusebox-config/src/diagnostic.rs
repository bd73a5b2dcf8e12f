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
    /// The value as it was written, where that is safe to show.
    shown_value: String,
}

impl Diagnostic {
    /// The source line, without its comment and without any value that could be a secret.
    pub fn excerpt(&self) -> Option<String> {
        let lead = Some(self.origin.lead()).filter(|lead| !lead.is_empty())?;
        Some(format!("{lead}{}", self.shown_value).trim_end().into())
    }

    pub(crate) fn showing(&mut self, value: &str) {
        value.clone_into(&mut self.shown_value);
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.origin.is_default() {
            write!(f, "{}: ", Printable(&self.origin.to_string()))?;
        }
        write!(f, "{}: {}", self.level, Printable(&self.message))?;
        match (self.origin.line(), self.excerpt()) {
            (Some(line), Some(excerpt)) => write!(f, "\n{line:>5} | {}", Printable(&excerpt)),
            _ => Ok(()),
        }
    }
}

/// Text from a file, with its control characters escaped so that it stays text in a terminal.
pub(crate) struct Printable<'a>(pub(crate) &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .chars()
            .try_for_each(|c| if c.is_control() { c.escape_debug().fmt(f) } else { c.fmt(f) })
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

/// The findings of one load.
#[derive(Debug, Default)]
pub(crate) struct Findings(Vec<Diagnostic>);

impl Findings {
    pub(crate) fn add(
        &mut self,
        level: Level,
        origin: &Origin,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        let (origin, message) = (origin.clone(), message.into());
        self.0.push_mut(Diagnostic { level, origin, message, shown_value: String::new() })
    }

    pub(crate) fn error(&mut self, origin: &Origin, message: impl Into<String>) -> &mut Diagnostic {
        self.add(Level::Error, origin, message)
    }

    /// In the order of the sources. What many blocks inherit from one line is reported once.
    pub(crate) fn finish(mut self) -> Vec<Diagnostic> {
        let mut seen = HashSet::new();
        self.0.retain(|it| seen.insert((it.origin.to_string(), it.message.clone())));
        self.0.sort_by_key(|it| (it.origin.rank(), it.origin.line()));
        self.0
    }
}
