//! Certificates and keys, for clients and for the server.

use std::path::PathBuf;

use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

use super::files::read_file;
use crate::bind::kind::WORD;
use crate::bind::{Block, Key, Keys, Secret, Text, key, keys};
use crate::diagnostic::Findings;

/// Certificates, as PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Tls {
    /// The certificates to trust, in place of the system's.
    pub roots: Option<String>,
    /// A chain to present, and its private key.
    pub identity: Option<(String, Secret)>,
}

keys! {
    const TRUST_KEYS;
    CA_FILE: Text = key("caFile", WORD, "A PEM file with the certificates to trust, in place of the system's.");
}

keys! {
    const IDENTITY_KEYS;
    CERT_FILE: Text = key("certFile", WORD, "A PEM file with the certificate to present, and then its chain.");
    KEY_FILE: Text = key("keyFile", WORD, "A PEM file with the certificate's private key.");
}

pub(super) const CLIENT_KEYS: Keys = &[TRUST_KEYS, IDENTITY_KEYS];
pub(super) const SERVER_KEYS: Keys = &[IDENTITY_KEYS];

/// Reads the block under a route's or a consumer's `key`, which is an error unless it `has_https`.
pub(super) fn build_for_client(
    owner: &Block,
    key: Key<Block>,
    has_https: bool,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Tls {
    if owner.has(key) && !has_https {
        let message = format!("`{key}` needs an `https://` URL, and this one is cleartext");
        findings.error(&owner.location(key), message);
    }
    build(owner.block(key), files, findings)
}

pub(super) fn build(block: &Block, files: &mut Vec<PathBuf>, findings: &mut Findings) -> Tls {
    if block.has(CERT_FILE) != block.has(KEY_FILE) {
        let given = if block.has(CERT_FILE) {
            CERT_FILE
        } else {
            KEY_FILE
        };
        let message =
            format!("`{CERT_FILE}` and `{KEY_FILE}` go together; they may be the same file");
        findings.error(&block.location(given), message);
    }
    let roots = read_pem::<CertificateDer<'_>>(block, CA_FILE, "a certificate", files, findings);
    let chain = read_pem::<CertificateDer<'_>>(block, CERT_FILE, "a certificate", files, findings);
    let private_key = read_pem::<PrivateKeyDer<'_>>(
        block,
        KEY_FILE,
        "an unencrypted private key",
        files,
        findings,
    );
    Tls {
        roots,
        identity: chain.zip(private_key.map(Secret)),
    }
}

/// Reads the file that `key` names, and checks that it holds a `T`, which messages call `what`.
fn read_pem<T: PemObject>(
    block: &Block,
    key: Key<Text>,
    what: &str,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<String> {
    let bytes = read_file(block.setting(key)?, "file", files, findings)?;
    let pem = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
    if T::from_pem_slice(pem.as_bytes()).is_err() {
        findings.error(
            &block.location(key),
            format!("`{key}` must be a PEM file with {what}"),
        );
    }
    Some(pem)
}
