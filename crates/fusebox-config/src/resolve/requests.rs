//! What routes and consumers alike need to make requests: headers and certificates.

use std::path::PathBuf;

use http::{HeaderMap, HeaderName, HeaderValue};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

use super::files::read_file;
use crate::diagnostic::Findings;
use crate::value::Block;
use crate::{Secret, Tls};

pub(super) fn headers(written: &Block, findings: &mut Findings) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, setting) in &written.0 {
        let Some(text) = setting.text() else { continue };
        let name = HeaderName::try_from(&**name).ok();
        let name =
            name.filter(|it| !["content-length", "transfer-encoding"].contains(&it.as_str()));
        let added =
            name.zip(HeaderValue::try_from(text.trim()).ok())
                .and_then(|(name, mut value)| {
                    value.set_sensitive(true);
                    headers.try_insert(name, value).ok()
                });
        if added.is_none() {
            let message = "a request header needs a valid name and a value of one line, and cannot frame the body";
            findings.error(&setting.origin, message);
        }
    }
    headers
}

/// The `tls` block of something that makes requests, which are in cleartext unless `is_used`.
pub(super) fn client_tls(
    owner: &Block,
    is_used: bool,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Tls {
    if owner.has("tls") && !is_used {
        findings.error(
            &owner.origin("tls"),
            "`tls` needs an `https://` URL, and this one is cleartext",
        );
    }
    tls(owner.block("tls"), files, findings)
}

pub(super) fn tls(block: &Block, files: &mut Vec<PathBuf>, findings: &mut Findings) -> Tls {
    if block.has("certFile") != block.has("keyFile") {
        let given = if block.has("certFile") {
            "certFile"
        } else {
            "keyFile"
        };
        findings.error(
            &block.origin(given),
            "`certFile` and `keyFile` go together; they may be the same file",
        );
    }
    let [roots, chain, key] = ["caFile", "certFile", "keyFile"].map(|key| {
        let bytes = read_file(block.get(key)?, "file", files, findings)?;
        let pem = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        let (is_valid, what) = match key {
            "keyFile" => (
                PrivateKeyDer::from_pem_slice(pem.as_bytes()).is_ok(),
                "an unencrypted private key",
            ),
            _ => (
                CertificateDer::from_pem_slice(pem.as_bytes()).is_ok(),
                "a certificate",
            ),
        };
        if !is_valid {
            findings.error(
                &block.origin(key),
                format!("`{key}` must be a PEM file with {what}"),
            );
        }
        Some(pem)
    });
    Tls {
        roots,
        identity: chain.zip(key.map(Secret)),
    }
}
