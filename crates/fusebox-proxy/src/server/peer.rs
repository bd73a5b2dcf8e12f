use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::{HeaderValue, Version};
use tokio::sync::OwnedSemaphorePermit;

use super::Options;

/// What the requests of one connection have in common. The connection counts until this is dropped.
#[derive(Debug)]
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    pub(crate) address_text: HeaderValue,
    pub(crate) scheme: HeaderValue,
    pub(crate) pause_limit: Duration,
    pub(crate) logs_access: bool,
    begun: AtomicU64,
    ended: AtomicU64,
    is_http10: AtomicBool,
    has_broken_answer: AtomicBool,
    _slot: OwnedSemaphorePermit,
}

impl Peer {
    pub(super) fn new(address: IpAddr, options: &Options, slot: OwnedSemaphorePermit) -> Self {
        let address = address.to_canonical();
        Self {
            address,
            address_text: address
                .to_string()
                .try_into()
                .unwrap_or(HeaderValue::from_static("unknown")),
            scheme: HeaderValue::from_static(if options.tls.is_some() {
                "https"
            } else {
                "http"
            }),
            pause_limit: options.pause_limit,
            logs_access: options.logs_access,
            begun: 0.into(),
            ended: 0.into(),
            is_http10: false.into(),
            has_broken_answer: false.into(),
            _slot: slot,
        }
    }

    pub(crate) fn begin_request(&self, version: Version) {
        self.begun.fetch_add(1, Relaxed);
        self.is_http10.store(version == Version::HTTP_10, Relaxed);
    }

    pub(crate) fn end_request(&self) {
        self.ended.fetch_add(1, Relaxed);
    }

    /// How many requests it has had, if none of them is in flight.
    pub(super) fn idle_after(&self) -> Option<u64> {
        Some(self.begun.load(Relaxed)).filter(|begun| *begun == self.ended.load(Relaxed))
    }

    pub(crate) fn note_broken_answer(&self) {
        self.has_broken_answer.store(true, Relaxed);
    }

    /// In HTTP/1.0 a body may end with its connection, so only a reset can show that it is broken.
    pub(super) fn needs_reset(&self) -> bool {
        self.has_broken_answer.load(Relaxed) && self.is_http10.load(Relaxed)
    }
}
