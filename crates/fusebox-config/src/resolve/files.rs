//! The files that settings name.

use std::path::PathBuf;

use crate::diagnostic::Findings;
use crate::read;
use crate::value::Setting;

/// The file that a setting names, which it adds to `files` even if it cannot be read.
pub(super) fn read_file(
    setting: &Setting,
    what: &str,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Vec<u8>> {
    let origin = &setting.origin;
    let path = setting.origin.folder().join(setting.text()?);
    let shown = origin.folder().join(origin.shown());
    let report = |error| {
        findings.error(
            origin,
            format!("cannot read the {what} {}: {error}", shown.display()),
        )
    };
    read::bounded(files.push_mut(path)).map_err(report).ok()
}
