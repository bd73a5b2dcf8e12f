use java_properties::{LineContent, PropertiesIter};

use super::node::NodeCounter;
use super::{Document, Node, ReadError, broken_line, segments};
use crate::location::{Location, Source};

pub(super) fn read(text: &str, file: &Source) -> Result<Vec<Document>, ReadError> {
    let mut documents = Vec::new();
    let mut current = Vec::new();
    let mut source = file.document(0);
    let mut counter = NodeCounter::default();
    let prepared = as_spring_reads(text);
    for line in PropertiesIter::new_with_encoding(prepared.as_bytes(), encoding_rs::UTF_8) {
        // The library's own message can quote the value.
        let malformed =
            "this line has a `\\u` without four hexadecimal digits; write a backslash as `\\\\`";
        let line = line.map_err(|error| {
            (
                broken_line(text, '=', file, error.line_number().unwrap_or(1)),
                malformed.into(),
            )
        })?;
        match line.content() {
            LineContent::Comment(_) => {
                documents.push(std::mem::take(&mut current));
                source = file.document(documents.len());
            }
            LineContent::KVPair(key, value) => {
                counter
                    .count(key)
                    .map_err(|why| (Location::of(file), why))?;
                let location = Location::new(&source, line.line_number(), format!("{key}="));
                current.push(Node::leaf(value, location).at(segments(key)));
            }
        }
    }
    documents.push(current);
    Ok(documents)
}

/// Empties every comment but those that separate documents, since the library would unescape it,
/// and stop at `# C:\users`.
fn as_spring_reads(text: &str) -> String {
    let is_comment = |line: &str| line.trim_start().starts_with(['#', '!']);
    let mut prepared = String::with_capacity(text.len());
    let mut lines = text.lines().peekable();
    let mut is_continued = false;
    let mut follows_comment = false;
    while let Some(line) = lines.next() {
        let is_content = is_continued || !is_comment(line);
        if is_content {
            push_with_surrogates_joined(line, &mut prepared);
            is_continued = (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
        } else if matches!(line.trim_end(), "#---" | "!---")
            && !follows_comment
            && !lines.peek().is_some_and(|next| is_comment(next))
        {
            prepared.push_str(line);
        }
        prepared.push('\n');
        follows_comment = !is_content;
    }
    prepared
}

/// Java escapes an emoji as two halves, and the library refuses each.
fn push_with_surrogates_joined(mut line: &str, prepared: &mut String) {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    while let Some(at) = line.find('\\') {
        let escape = &line[at..];
        let halves = unit(escape).zip(escape.get(6..).and_then(unit));
        let joined = halves.and_then(|(high, low)| char::decode_utf16([high, low]).next()?.ok());
        if let Some(character) = joined.filter(|character| character.len_utf16() == 2) {
            prepared.push_str(&line[..at]);
            prepared.push(character);
            line = &escape[12..];
        } else {
            let (kept, rest) = line.split_at(at + 1 + usize::from(escape.starts_with("\\\\")));
            prepared.push_str(kept);
            line = rest;
        }
    }
    prepared.push_str(line);
}
