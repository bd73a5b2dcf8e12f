use std::error::Error;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use http::header::{HOST, TRANSFER_ENCODING};
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri, Version};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;

use crate::dial::{Dialled, Stream};
use crate::{Origin, RequestBody, UpstreamError};

const STREAM_WINDOW: u32 = 256 * 1024;
/// The connection's window is as large as it can be, so that streams whose clients are slow never
/// hold up the others.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
/// The stream limit to assume until the server sends its own. RFC 9113 asks every server to allow
/// this many.
const INITIAL_MAX_STREAMS: usize = 100;
const MAX_HEADER_BYTES: u32 = 128 * 1024;

/// One HTTP/2 connection. The pool holds one reference to it, and each stream another.
pub(crate) struct Multiplexed<B: RequestBody> {
    sender: http2::SendRequest<B>,
    pub(crate) peer: SocketAddr,
    /// The connection, which its own task drives. This reference is for reading how many streams
    /// the upstream allows.
    driver: Weak<Mutex<http2::Connection<TokioIo<Stream>, B, TokioExecutor>>>,
    responses: AtomicU64,
    is_retired: AtomicBool,
    pub(crate) was_used: AtomicBool,
}

impl<B: RequestBody> Multiplexed<B> {
    pub(crate) async fn handshake(
        Dialled { stream, peer, .. }: Dialled,
    ) -> Result<Arc<Self>, UpstreamError> {
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(INITIAL_MAX_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        let running = Arc::new(Mutex::new(driver));
        let driver = Arc::downgrade(&running);
        tokio::spawn(poll_fn(move |cx| Pin::new(&mut *running.lock()).poll(cx)));
        Ok(Arc::new(Self {
            sender,
            peer,
            driver,
            responses: AtomicU64::new(0),
            is_retired: AtomicBool::new(false),
            was_used: AtomicBool::new(true),
        }))
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.is_retired.load(Relaxed) && !self.sender.is_closed()
    }

    pub(crate) fn has_room(self: &Arc<Self>) -> bool {
        self.driver.upgrade().is_some_and(|driver| {
            Arc::strong_count(self) <= driver.lock().current_max_send_streams()
        })
    }

    pub(crate) fn has_responded(&self) -> bool {
        self.responses.load(Relaxed) > 0
    }

    pub(crate) async fn send(
        &self,
        mut request: Request<B>,
        origin: &Origin,
    ) -> Result<Response<Incoming>, TrySendError<Request<B>>> {
        into_http2(&mut request, origin);
        let _retire_if_silent = RetireIfSilent {
            connection: self,
            responses_before: self.responses.load(Relaxed),
        };
        let response = self.sender.clone().try_send_request(request).await;
        match &response {
            Ok(_) => _ = self.responses.fetch_add(1, Relaxed),
            Err(failed) if was_declined(failed.error()) => self.is_retired.store(true, Relaxed),
            Err(_) => {}
        }
        response
    }
}

/// Retires a connection on drop, if no response arrived on it in all the time that a request
/// waited. The connection may be dead, and would then fail every probe. Pings would tell, but gRPC
/// servers disconnect clients that send them.
struct RetireIfSilent<'a, B: RequestBody> {
    connection: &'a Multiplexed<B>,
    responses_before: u64,
}

impl<B: RequestBody> Drop for RetireIfSilent<'_, B> {
    fn drop(&mut self) {
        if self.connection.responses.load(Relaxed) == self.responses_before {
            self.connection.is_retired.store(true, Relaxed);
        }
    }
}

/// Whether the upstream has promised that it did nothing with the request (RFC 9113, section 8.7).
pub(crate) fn was_declined(error: &hyper::Error) -> bool {
    error
        .source()
        .and_then(|source| source.downcast_ref::<h2::Error>())
        .is_some_and(|error| {
            error.is_remote()
                && (error.reason() == Some(h2::Reason::REFUSED_STREAM)
                    || error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR))
        })
}

/// Converts a request to HTTP/2, which moves the host from its header into the URI.
fn into_http2<B>(request: &mut Request<B>, origin: &Origin) {
    request.headers_mut().remove(TRANSFER_ENCODING);
    if let Some(host) = request.headers_mut().remove(HOST) {
        let mut uri = request.uri().clone().into_parts();
        uri.scheme = Some(if origin.tls.is_some() {
            Scheme::HTTPS
        } else {
            Scheme::HTTP
        });
        let other =
            (host != origin.authority.as_str()).then(|| Authority::try_from(host.as_bytes()).ok());
        uri.authority = other.flatten().or_else(|| Some(origin.authority.clone()));
        *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
    }
    *request.version_mut() = Version::HTTP_2;
}
