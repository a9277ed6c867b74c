//! TCP mode, and what follows a 101.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use tokio::time::{Sleep, sleep};
use tracing::debug;

use crate::policy::client::Caller;
use crate::proxy::connection_handle::{ConnectionHandle, GRACE};
use crate::proxy::proxy_header::{self, Ends};
use crate::proxy::relay::Relay;
use crate::proxy::stream::Stream;
use crate::settings::{Mode, ProxyVersion};

/// Connects a peer in `tcp` mode. `proxied` is from the peer's own PROXY header.
pub async fn open(
    handle: &ConnectionHandle,
    mut peer: Stream,
    caller: &Caller,
    direct: Ends,
    proxied: Option<Ends>,
) -> Option<Relay> {
    let app = handle.listener().app.clone();
    peer.reset_on_drop(true);
    let upstream = app.upstream.connect(&app.settings).await.inspect_err(|failure| app.note_failure(failure)).ok()?;
    let client = app.trust.proxied_client(caller);
    if let Some(client) = client {
        app.stats.note_client(client);
    }
    if let Some(version) = app.settings.send_proxy_protocol {
        let ends = proxied.filter(|_| client.is_some()).unwrap_or(direct);
        peer.put_back(&proxy_header::encode(ends, version == ProxyVersion::V2));
    }
    Some(Relay::new(peer, upstream))
}

/// Runs until both sides are done, or until a drain. A WebSocket then gets only the grace, since it may never end. In
/// `tcp` mode any bytes may be a request, so the tunnel stays until the app has sent last and both sides are quiet.
pub async fn run(handle: &ConnectionHandle, relay: &mut Relay) {
    let (stats, is_tcp_mode) = {
        let listener = handle.listener();
        (listener.stats().clone(), listener.mode == Mode::Tcp)
    };
    debug!("became a tunnel");
    let _open = stats.tunnels_open.open();
    let mut grace: Option<Pin<Box<Sleep>>> = None;
    poll_fn(|cx| {
        let done = relay.poll(cx);
        let (received, sent) = relay.take_counts();
        stats.bytes_received.add(received);
        stats.bytes_sent.add(sent);
        if done.is_ready() || handle.shutdown().is_none() {
            return done;
        }
        if is_tcp_mode && relay.has_work_in_flight() {
            return Poll::Pending;
        }
        grace.take_if(|_| is_tcp_mode && received + sent > 0);
        grace.get_or_insert_with(|| Box::pin(sleep(GRACE))).as_mut().poll(cx)
    })
    .await;
}
