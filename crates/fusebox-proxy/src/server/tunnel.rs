//! A WebSocket, once both sides have switched to it.

use std::sync::Arc;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy, split};

use super::peer::Peer;

/// Copies bytes both ways, with no time limit, until either side ends. Holding the peer keeps the
/// connection's slot, and makes a drain wait for it.
pub(super) async fn join(client: OnUpgrade, upstream: OnUpgrade, _peer: Arc<Peer>) {
    let Ok((client, upstream)) = tokio::try_join!(client, upstream) else {
        return;
    };
    let (mut from_client, mut to_client) = split(TokioIo::new(client));
    let (mut from_upstream, mut to_upstream) = split(TokioIo::new(upstream));
    tokio::select! {
        _ = copy(&mut from_client, &mut to_upstream) => {}
        _ = copy(&mut from_upstream, &mut to_client) => {}
    }
    drop((from_upstream, to_upstream));
    _ = to_client.shutdown().await;
}
