//! Reads files and variables into one tree of text, each node with its location.

pub(crate) mod environment;
mod json;
mod node;
mod placeholders;
pub(crate) mod profiles;
mod properties;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) use json::SENTINEL_ROOT;
pub(crate) use node::{Node, find, is_same_name, relaxed, segments};
pub(crate) use placeholders::{Placeholders, mask};

use crate::diagnostic::Findings;
use crate::location::{Location, Source};

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// The top-level nodes of one document.
pub(crate) type Document = Vec<Node>;

/// Where reading stopped, and why.
type ReadError = (Location, String);

/// Reads a whole file, unless it is too large. A device or a pipe has no size to ask for beforehand.
pub(crate) fn bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than the limit of 16 MB"));
    }
    Ok(bytes)
}

/// Parses a file's content into documents. The file's name gives the format.
pub(crate) fn documents(
    content: io::Result<Vec<u8>>,
    source: &Source,
    findings: &mut Findings,
) -> Vec<Document> {
    let whole = |why| (Location::of(source), why);
    let read = content
        .map_err(|error| whole(format!("cannot read this file: {error}")))
        .and_then(|bytes| {
            let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
            if text.contains('\0') {
                return Err(whole(
                    "this file is not UTF-8 text; save it as UTF-8".into(),
                ));
            }
            if text.trim_start().starts_with("```") {
                return Err(whole(
                    "this file starts with a Markdown code fence; remove the fences".into(),
                ));
            }
            let extension = Path::new(&source.name)
                .extension()
                .unwrap_or_default()
                .to_ascii_lowercase();
            match extension.to_str() {
                Some("properties") => properties::read(&text, source),
                Some("json") => json::read(&text, source),
                _ => yaml::read(&text, source),
            }
        });
    read.unwrap_or_else(|(location, why)| {
        findings.error(&location, why);
        Vec::new()
    })
}

/// The location of a line that could not be read, which is shown only as far as its key.
fn broken_line(text: &str, separator: char, source: &Source, line: usize) -> Location {
    let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let is_key = |key: &&str| {
        key.chars()
            .all(|character| character.is_alphanumeric() || " \t.-_\"".contains(character))
    };
    let lead = written
        .split_once(separator)
        .map(|(key, _)| key)
        .filter(is_key);
    let lead = lead.map_or(String::new(), |key| format!("{} …", &written[..=key.len()]));
    Location::new(&source.document(0), line, lead)
}
