//! Dead letters as text that is safe to print to a terminal.

use fusebox_sidecar::dead_letters::wire::{FullLetter, Summary};
use serde_json::Value;

use crate::remote::printable;
use crate::remote::table::table;

/// Formats `value` on one line. It also escapes the control characters that JSON allows, since a
/// terminal acts on some of them.
pub(super) fn json_line(value: &Value) -> String {
    let escape = |character: char| {
        if character.is_control() {
            format!("\\u{:04x}", u32::from(character))
        } else {
            character.into()
        }
    };
    value.to_string().chars().map(escape).collect()
}

pub(super) fn summary_table(rows: Vec<Summary>) -> String {
    let header = [
        "ID",
        "CONSUMER",
        "SUBJECT",
        "BYTES",
        "FIRST FAILED",
        "LAST FAILED",
        "REASON",
    ];
    let row = |summary: Summary| {
        let Summary {
            id,
            consumer,
            subject,
            bytes,
            first_failed,
            last_failed,
            reason,
        } = summary;
        let bytes = Some(bytes.to_string());
        [
            Some(id),
            consumer,
            subject,
            bytes,
            first_failed,
            last_failed,
            reason,
        ]
        .map(|cell| cell.unwrap_or("-".into()))
    };
    table(header, rows.into_iter().map(row))
}

pub(super) fn full_letter(letter: &FullLetter) -> String {
    let mut lines = vec![format!("Dead letter {}", letter.id)];
    // Some brokers give headers in a new order each time.
    let mut headers = Vec::from_iter(&letter.headers);
    headers.sort_by_key(|(name, _)| name.to_ascii_lowercase());
    lines.extend(
        headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}")),
    );
    lines.push(String::new());
    lines.extend(
        letter
            .body
            .iter()
            .flat_map(|body| body.lines())
            .map(String::from),
    );
    lines.extend(
        letter
            .body_base64
            .iter()
            .map(|body| format!("(in base64) {body}")),
    );
    lines.iter().map(|line| printable(line) + "\n").collect()
}
