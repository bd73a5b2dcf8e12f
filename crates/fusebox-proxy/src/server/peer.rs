use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use http::Version;
use tokio::sync::OwnedSemaphorePermit;

use super::options::Options;
use crate::forward::ClientInfo;

/// What the requests of one connection have in common. The connection counts until this is dropped.
#[derive(Debug)]
pub(super) struct Peer {
    pub(super) client: ClientInfo,
    pub(super) logs_access: bool,
    requests_begun: AtomicU64,
    requests_ended: AtomicU64,
    is_http10: AtomicBool,
    has_broken_response: AtomicBool,
    _slot: OwnedSemaphorePermit,
}

impl Peer {
    pub(super) fn new(address: IpAddr, options: &Options, slot: OwnedSemaphorePermit) -> Self {
        Self {
            client: ClientInfo::new(
                address,
                options.tls.is_some(),
                options.server.client_timeout,
            ),
            logs_access: options.server.logs_access,
            requests_begun: 0.into(),
            requests_ended: 0.into(),
            is_http10: false.into(),
            has_broken_response: false.into(),
            _slot: slot,
        }
    }

    pub(super) fn begin_request(&self, version: Version) {
        self.requests_begun.fetch_add(1, Relaxed);
        self.is_http10.store(version == Version::HTTP_10, Relaxed);
    }

    pub(super) fn end_request(&self) {
        self.requests_ended.fetch_add(1, Relaxed);
    }

    /// Returns how many requests the connection has had, if none of them is in flight.
    pub(super) fn idle_after(&self) -> Option<u64> {
        Some(self.requests_begun.load(Relaxed))
            .filter(|begun| *begun == self.requests_ended.load(Relaxed))
    }

    pub(super) fn note_broken_response(&self) {
        self.has_broken_response.store(true, Relaxed);
    }

    /// In HTTP/1.0 a body may end with its connection, so only a reset can show that it is broken.
    pub(super) fn needs_reset(&self) -> bool {
        self.has_broken_response.load(Relaxed) && self.is_http10.load(Relaxed)
    }
}
