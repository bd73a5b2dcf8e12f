//! Sources to one tree of text, each node with its origin.

mod node;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub(crate) use node::{Node, relaxed};

use crate::Origin;
use crate::diagnostic::Findings;
use crate::origin::Source;

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// A whole file, if it is not too large. A device or a pipe has no size to ask for beforehand.
pub(crate) fn bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than the limit of 16 MB"));
    }
    Ok(bytes)
}

pub(crate) fn file(path: &Path, source: &Arc<Source>, findings: &mut Findings) -> Vec<Node> {
    match bounded(path) {
        Ok(content) => bytes(&content, source, findings),
        Err(error) => {
            findings.error(&Origin::of(source), format!("cannot read this file: {error}"));
            Vec::new()
        }
    }
}

pub(crate) fn bytes(bytes: &[u8], source: &Arc<Source>, findings: &mut Findings) -> Vec<Node> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    yaml::read(&text, source, findings)
}
