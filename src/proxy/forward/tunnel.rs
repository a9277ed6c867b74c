//! TCP mode, and what follows a 101.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use tokio::time::{Sleep, sleep};

use super::{GRACE, Link, Order};
use crate::policy::client::Caller;
use crate::proxy::io::Stream;
use crate::proxy::io::proxy_header::{self, Ends};
use crate::proxy::io::relay::Relay;
use crate::proxy::upstream::dial;
use crate::settings::{Mode, ProxyVersion};

/// Connects a peer in `tcp` mode. `proxied` is from the peer's own PROXY header.
pub async fn open(
    link: &Link,
    mut peer: Stream,
    caller: &Caller,
    direct: Ends,
    proxied: Option<Ends>,
) -> Option<Relay> {
    let route = link.route();
    peer.reset_on_drop(true);
    let app = dial::patiently(&route.app).await.inspect_err(|failure| route.note_failure(failure)).ok()?;
    let client = route.trust.proxied_client(caller);
    if let Some(client) = client {
        route.stats.note_client(client);
    }
    if let Some(version) = route.app.send_proxy_protocol {
        let ends = proxied.filter(|_| client.is_some()).unwrap_or(direct);
        peer.put_back(&proxy_header::encode(ends, version == ProxyVersion::V2));
    }
    Some(Relay::new(peer, app))
}

/// Runs until both sides are done, or until a drain. A WebSocket then gets only the grace, since it may never end. In
/// `tcp` mode we cannot tell work from chatter, so the tunnel stays until the app has had the last word and both are quiet.
pub async fn run(link: &Link, relay: &mut Relay) {
    let (stats, is_patient) = {
        let route = link.route();
        (route.stats.clone(), route.app.mode == Mode::Tcp)
    };
    let _open = stats.tunnels_open.open();
    let mut grace: Option<Pin<Box<Sleep>>> = None;
    poll_fn(|cx| {
        let done = relay.poll(cx);
        let (received, sent) = relay.take_counts();
        stats.bytes_received.add(received);
        stats.bytes_sent.add(sent);
        if done.is_ready() || link.follow_order(cx) == Order::Serve {
            return done;
        }
        if is_patient && relay.has_work_in_flight() {
            return Poll::Pending;
        }
        grace.take_if(|_| is_patient && received + sent > 0);
        grace.get_or_insert_with(|| Box::pin(sleep(GRACE))).as_mut().poll(cx)
    })
    .await;
}
