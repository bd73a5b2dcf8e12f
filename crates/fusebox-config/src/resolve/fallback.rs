use std::path::PathBuf;

use http::{HeaderValue, Method, StatusCode};

use super::files::read_file;
use super::requests::headers;
use crate::diagnostic::Findings;
use crate::schema::sidecar;
use crate::value::{Block, Setting};
use crate::{Fallback, PolicyNames, StaticResponse, Upstream, bind};

/// Its upstream starts with the route's `policies`.
pub(super) fn fallback(
    written: &Setting,
    policies: &PolicyNames,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Fallback> {
    let block = bind::with_defaults(written.block()?, sidecar::FALLBACK);
    let mut methods = vec![Method::GET, Method::HEAD];
    for item in block.list("methods") {
        match item.text()?.to_ascii_uppercase().parse() {
            Ok(method) => methods.push(method),
            Err(_) => findings.error(&item.origin, "expected an HTTP method, such as POST"),
        }
    }
    for (key, needs) in [("staleMaxBytes", "stale"), ("requestHeaders", "upstream")] {
        if block.is_written(key) && !block.has(needs) {
            findings.warning(
                &block.origin(key),
                format!("`{key}` has no effect without `{needs}`"),
            );
        }
    }
    let is_fixed = ["file", "body", "status", "contentType"]
        .iter()
        .any(|key| block.is_written(key));
    let fixed = if is_fixed || !(block.has("stale") || block.has("upstream")) {
        Some(fixed(&block, written, files, findings)?)
    } else {
        None
    };
    let request_headers = headers(block.block("requestHeaders"), findings);
    let upstream = block.url("upstream").map(|url| Upstream {
        url: url.clone(),
        request_headers,
        policies: policies.clone(),
    });
    let stale = block
        .duration("stale")
        .zip(block.count("staleMaxBytes").map(u64::from));
    Some(Fallback {
        methods,
        stale,
        upstream,
        fixed,
    })
}

fn fixed(
    block: &Block,
    written: &Setting,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<StaticResponse> {
    let (body, usual_type) = match (block.has("file"), block.has("body")) {
        (true, false) => {
            let usual_type = mime_guess::from_path(block.text("file")?).first_raw();
            (
                read_file(block.get("file")?, "fallback file", files, findings)?,
                usual_type.unwrap_or("application/octet-stream"),
            )
        }
        (false, true) => (block.text("body")?.into(), "text/plain; charset=utf-8"),
        (false, false) if block.is_written("status") => (Vec::new(), "text/plain"),
        _ => {
            findings.error(
                &written.origin,
                "a fallback needs `stale`, an `upstream`, or either a `file` or a `body`",
            );
            return None;
        }
    };
    let Ok(content_type) = HeaderValue::from_str(block.text("contentType").unwrap_or(usual_type))
    else {
        findings.error(
            &block.origin("contentType"),
            "expected a media type, such as `text/html`",
        );
        return None;
    };
    Some(StaticResponse {
        status: StatusCode::from_u16(block.count("status")? as u16).ok()?,
        content_type,
        body: body.into(),
    })
}
