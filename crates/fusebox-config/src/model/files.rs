//! The files that settings name.

use std::path::PathBuf;

use crate::bind::Setting;
use crate::diagnostic::Findings;
use crate::read;

/// Reads the file that a setting names, and adds its path to `files` even if it cannot be read.
pub(super) fn read_file(
    setting: &Setting,
    what: &str,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Vec<u8>> {
    let location = &setting.location;
    let path = setting.location.folder().join(setting.text()?);
    let shown = location.folder().join(location.shown());
    let report = |error| {
        findings.error(
            location,
            format!("cannot read the {what} {}: {error}", shown.display()),
        )
    };
    read::bounded(files.push_mut(path)).map_err(report).ok()
}
