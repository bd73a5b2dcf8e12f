//! TLS settings from PEM, for either side of a connection.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::Protocol;

pub(crate) const H2: &[u8] = b"h2";
const HTTP1: &[u8] = b"http/1.1";

/// A chain of certificates, the leaf first, and the leaf's private key, each as PEM.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "it holds a private key")]
pub struct Identity<'a> {
    /// The certificate chain.
    pub certificates: &'a [u8],
    /// The private key.
    pub key: &'a [u8],
}

/// Why certificates or a key cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidTls {
    /// A file is not PEM, or lacks what it should hold.
    #[error("a certificate or key is not valid PEM")]
    Pem(#[from] pem::Error),
    /// The system has no root certificates.
    #[error(
        "the system's root certificates cannot be loaded ({0}); install them, or give a CA file"
    )]
    NoRoots(rustls::Error),
    /// A certificate or key is valid PEM, but cannot be used.
    #[error("a certificate or key cannot be used, or the two do not belong together: {0}")]
    Unusable(#[from] rustls::Error),
}

/// Whom a client trusts, and who it says it is. Only clones are equal.
#[derive(Clone, Debug)]
pub struct ClientTls(Arc<[Arc<ClientConfig>; 3]>);

impl ClientTls {
    /// Trusts only the certificates in `roots` or, with `None`, those that the system trusts.
    pub fn new(roots: Option<&[u8]>, identity: Option<Identity<'_>>) -> Result<Self, InvalidTls> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let builder = match roots {
            None => builder
                .with_platform_verifier()
                .map_err(InvalidTls::NoRoots)?,
            Some(pem) => {
                let mut store = RootCertStore::empty();
                certificates(pem)?
                    .into_iter()
                    .try_for_each(|root| store.add(root))?;
                builder.with_root_certificates(store)
            }
        };
        let config = match identity {
            Some(identity) => builder.with_client_auth_cert(
                certificates(identity.certificates)?,
                PrivateKeyDer::from_pem_slice(identity.key)?,
            )?,
            None => builder.with_no_client_auth(),
        };
        let offering = |protocols: &[&[u8]]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
            Arc::new(config)
        };
        Ok(Self(Arc::new([
            offering(&[H2, HTTP1]),
            offering(&[HTTP1]),
            offering(&[H2]),
        ])))
    }

    pub(crate) fn connector(&self, protocol: Protocol) -> TlsConnector {
        let [auto, http1, http2] = &*self.0;
        TlsConnector::from(Arc::clone(match protocol {
            Protocol::Auto => auto,
            Protocol::Http1 => http1,
            Protocol::Http2 => http2,
        }))
    }
}

impl PartialEq for ClientTls {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ClientTls {}

impl Hash for ClientTls {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// A server's certificate. It offers HTTP/2 and HTTP/1.1.
#[derive(Clone, Debug)]
pub struct ServerTls(Arc<ServerConfig>);

impl ServerTls {
    /// Fails if the key is not the certificate's.
    pub fn new(identity: Identity<'_>) -> Result<Self, InvalidTls> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                certificates(identity.certificates)?,
                PrivateKeyDer::from_pem_slice(identity.key)?,
            )?;
        config.alpn_protocols = vec![H2.into(), HTTP1.into(), b"http/1.0".into()];
        Ok(Self(Arc::new(config)))
    }

    /// Returns the acceptor that performs TLS handshakes with clients.
    pub fn acceptor(&self) -> TlsAcceptor {
        self.0.clone().into()
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?;
    if all.is_empty() {
        Err(pem::Error::NoItemsFound)
    } else {
        Ok(all)
    }
}
