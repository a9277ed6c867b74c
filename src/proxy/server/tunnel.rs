//! TCP mode, and what follows a 101.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};
use tracing::debug;

use crate::observe::stats::{AppStats, Open};
use crate::policy::client::Caller;
use crate::proxy::budget::{Charge, Cost, Direction, cost};
use crate::proxy::connection_handle::{ConnectionHandle, GRACE, Shutdown};
use crate::proxy::in_flight::InFlight;
use crate::proxy::proxy_header::{self, Ends};
use crate::proxy::relay::{Pipes, Relay};
use crate::proxy::request::AppEnd;
use crate::proxy::stream::Stream;
use crate::proxy::upstream::{Failure, Slot};
use crate::settings::{Mode, ProxyVersion};

/// Nobody reads from a peer that is queued for `max_upstream_connections`, so we check this often whether it has reset.
const CHECK_QUEUED_EVERY: Duration = Duration::from_secs(2);

pub struct Tunnel {
    relay: Relay,
    pipes: Arc<Pipes>,
    stats: Arc<AppStats>,
    is_tcp_mode: bool,
    /// Runs once a drain finds the tunnel quiet.
    grace: Option<Pin<Box<Sleep>>>,
    charge: Option<Charge>,
    is_app_tls: bool,
    _held: (Slot, Option<InFlight>, Open),
}

impl Tunnel {
    pub(super) fn new(peer: Stream, AppEnd { app, stream, charge, slot, in_flight }: AppEnd) -> Self {
        debug!("became a tunnel");
        Self {
            charge,
            is_app_tls: stream.is_tls(),
            relay: Relay::new(peer, stream),
            pipes: app.upstream.pipes.clone(),
            stats: app.stats.clone(),
            is_tcp_mode: app.settings.mode == Mode::Tcp,
            grace: None,
            _held: (slot, in_flight, app.stats.tunnels_open.open()),
        }
    }

    /// Connects a peer in `tcp` mode. `proxied` is from the peer's own PROXY header.
    pub async fn open(
        handle: &ConnectionHandle,
        mut peer: Stream,
        caller: &Caller,
        direct: Ends,
        proxied: Option<Ends>,
    ) -> Option<Self> {
        let app = handle.listener().app.clone();
        peer.reset_on_drop(true);
        let connect = async {
            let (charge, shortage) =
                handle.lease.admit(&app.share, Cost::default(), cost::APP_SOCKET, Instant::now().into_std());
            if let Some(shortage) = shortage {
                handle.lease.wait_for_admission(shortage, None).await?;
            }
            let arrived = Instant::now();
            let slot = app.upstream.queue().await;
            let stream = app.upstream.connect(&app.settings, arrived).await?;
            Ok(AppEnd { app: app.clone(), stream, charge: Some(charge), slot, in_flight: None })
        };
        let reset = async {
            while !peer.has_failed() {
                sleep(CHECK_QUEUED_EVERY).await;
            }
        };
        let app_end = tokio::select! {
            biased;
            connected = connect => connected.inspect_err(|failure: &Failure| app.note_failure(failure)).ok()?,
            () = reset, if app.upstream.has_queue() => return None,
        };
        handle.lease.allow_silence();
        let client = app.trust.proxied_client(caller);
        if let Some(client) = client {
            app.stats.note_client(client);
        }
        if let Some(version) = app.settings.send_proxy_protocol {
            let ends = proxied.filter(|_| client.is_some()).unwrap_or(direct);
            peer.put_back(&proxy_header::encode(ends, version == ProxyVersion::V2));
        }
        Some(Self::new(peer, app_end))
    }

    /// Ready once both sides are done, or after a drain. A WebSocket then gets only the grace, since it may never end.
    /// In `tcp` mode any bytes may be a request, so the tunnel stays until the app has sent last and both sides are quiet.
    pub fn poll(&mut self, cx: &mut Context<'_>, handle: &ConnectionHandle) -> Poll<()> {
        let (relay, lease) = (&mut self.relay, &handle.lease);
        let mut done = relay.poll(cx, &self.pipes);
        let (received, sent) = relay.take_counts();
        self.stats.bytes_received.add(received);
        self.stats.bytes_sent.add(sent);
        lease.note_progress(received + sent + relay.bytes_taken(cx));
        // A tunnel is quiet nearly all the time, so it is charged for its buffers only while they are full.
        let mut cost = cost::app_stream(self.is_app_tls);
        for (direction, is_blocked, buffers) in [
            (Direction::ToApp, relay.is_blocked_on_app(), cost::UPLOAD),
            (Direction::ToPeer, relay.is_blocked_on_peer(), cost::DOWNLOAD),
        ] {
            lease.set_blocked(direction, is_blocked);
            cost += buffers.times(is_blocked.into());
        }
        self.charge.iter_mut().for_each(|charge| charge.resize(cost));
        let is_draining = handle.shutdown() >= Some(Shutdown::Drain);
        if done.is_pending() && is_draining && !(self.is_tcp_mode && relay.has_work_in_flight()) {
            self.grace.take_if(|_| self.is_tcp_mode && received + sent > 0);
            done = self.grace.get_or_insert_with(|| Box::pin(sleep(GRACE))).as_mut().poll(cx);
        }
        done.map(|()| debug!(why = relay.ending().unwrap_or("drained"), "closing"))
    }
}
