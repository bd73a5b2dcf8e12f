use std::path::PathBuf;

use http::{HeaderValue, Method, StatusCode};

use crate::diagnostic::Findings;
use crate::schema::sidecar;
use crate::value::Setting;
use crate::{Fallback, bind, read};

/// Adds the file that it reads, or fails to, to `files`.
pub(super) fn fallback(
    written: &Setting,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Fallback> {
    let mut block = written.block()?.clone();
    block.inherit(&bind::defaults(sidecar::FALLBACK));
    let mut methods = vec![Method::GET, Method::HEAD];
    for item in block.list("methods") {
        match item.text()?.to_ascii_uppercase().parse() {
            Ok(method) => methods.push(method),
            Err(_) => findings.error(&item.origin, "expected an HTTP method, such as POST"),
        }
    }
    let (body, usual_type) = match (block.has("file"), block.has("body")) {
        (true, false) => {
            let (file, origin) = (block.text("file")?, block.origin("file"));
            let shown = origin.folder().join(origin.shown());
            let report = |error| {
                findings.error(
                    &origin,
                    format!("cannot read the fallback file {}: {error}", shown.display()),
                )
            };
            let body =
                read::bounded(files.push_mut(origin.folder().join(file))).map_err(report).ok()?;
            (body, mime_guess::from_path(file).first_raw().unwrap_or("application/octet-stream"))
        }
        (false, true) => (block.text("body")?.into(), "text/plain; charset=utf-8"),
        (false, false) if block.is_written("status") => (Vec::new(), "text/plain"),
        _ => {
            findings.error(&written.origin, "a fallback needs either a `file` or a `body`");
            return None;
        }
    };
    let Ok(content_type) = HeaderValue::from_str(block.text("contentType").unwrap_or(usual_type))
    else {
        findings.error(&block.origin("contentType"), "expected a media type, such as `text/html`");
        return None;
    };
    let status = StatusCode::from_u16(block.count("status")? as u16).ok()?;
    Some(Fallback { status, content_type, body, methods })
}
