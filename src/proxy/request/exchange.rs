//! What is known of one request, from its head to the end of its response. However it ends, it is counted and logged
//! here, once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use http::header::{CONNECTION, HeaderValue};
use http::request::Parts;
use http::{Method, Response, StatusCode, Uri, Version};
use hyper::body::Body;
use tracing::{Span, debug, debug_span, info};

use super::downstream::Downstream;
use super::upload::Upload;
use crate::observe::log::ACCESS;
use crate::policy::client::Client;
use crate::policy::login::Pass;
use crate::policy::peers::Peer;
use crate::policy::refusal::Refusal;
use crate::proxy::budget::{Charge, Cost, Lease};
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::proxy::in_flight::InFlight;
use crate::proxy::interrupt::{Interruptible, Reason};
use crate::proxy::mailbox::{RequestEvent, Work};
use crate::proxy::marks::Marked;
use crate::proxy::snapshot::{App, Listener};
use crate::proxy::upstream::{Connection, Failure, Slot, Visitor};

/// As in nginx, the status of a request whose client left before a response.
const CLIENT_LEFT: u16 = 499;

pub struct Exchange {
    pub downstream: Arc<Downstream>,
    /// The snapshot that the request began with.
    pub listener: Arc<Listener>,
    /// The listener's own, until the request is routed.
    pub app: Arc<App>,
    pub lease: Arc<Lease>,
    /// What the request costs, once the budget has admitted it.
    pub charge: Option<Charge>,
    pub span: Span,
    pub version: Version,
    pub is_head: bool,
    /// The request says `Connection: close`.
    pub is_last: bool,
    /// The request has a body, which has not been given to the app.
    pub has_unsent_body: bool,
    pub started: Instant,
    /// It has waited for its login, for admission or for `max_upstream_connections`.
    pub has_waited: bool,
    /// When the app ended its response at the earliest: when we had read it, less the time that the peer held us up.
    app_idle_since: Instant,
    held_up_for: Duration,
    held_up_since: Option<Instant>,
    pub client: Option<Client>,
    /// How the request passed the app's login.
    pub login: Option<Box<Pass>>,
    /// It goes on to a tunnel or an upload that outlasts the exchange.
    pub in_flight: Option<InFlight>,
    pub upload: Option<Upload>,
    /// The connection to the app, while this request has it.
    pub connection: Option<Box<Connection>>,
    pub slot: Slot,
    /// That connection has seen this visitor's NTLM or Negotiate credentials.
    pub has_connection_login: bool,
    /// If the app cannot be reached, the response is its `unavailable_page`.
    pub wants_page: bool,
    /// Large bodies may go through the relay.
    pub may_leave_hyper: bool,
    status: Option<StatusCode>,
    /// Why the proxy responded in the app's place, or broke the response off.
    pub reason: Option<&'static str>,
    /// The app's response was read to its end.
    pub is_complete: bool,
    pub body_bytes: u64,
    for_access_log: Option<Box<(Method, Uri)>>,
    pub work: Work,
    /// Set if `doorstep verify` sent the request.
    pub marked: Option<Box<Marked>>,
}

impl Exchange {
    pub fn begin(
        downstream: Arc<Downstream>,
        lease: Arc<Lease>,
        listener: Arc<Listener>,
        head: &Parts,
        body: &PeerBody,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (app, started) = (listener.app.clone(), Instant::now());
        // The query may hold a token, so only the path is logged.
        let span = debug_span!("request", id = NEXT_ID.fetch_add(1, Relaxed));
        debug!(parent: &span, method = head.method.as_str(), path = head.uri.path(), version = ?head.version, "received");
        Self {
            for_access_log: app.access_log.then(|| Box::new((head.method.clone(), head.uri.clone()))),
            work: Work::begin_request(downstream.handle.mailbox.clone()),
            downstream,
            listener,
            app,
            lease,
            charge: None,
            span,
            version: head.version,
            is_head: head.method == Method::HEAD,
            is_last: false,
            has_unsent_body: !body.is_end_stream(),
            started,
            has_waited: false,
            app_idle_since: started,
            held_up_for: Duration::ZERO,
            held_up_since: None,
            client: None,
            login: None,
            in_flight: None,
            upload: None,
            connection: None,
            slot: None,
            has_connection_login: false,
            wants_page: false,
            may_leave_hyper: false,
            status: None,
            reason: None,
            is_complete: false,
            body_bytes: 0,
            marked: None,
        }
    }

    pub fn peer(&self) -> Peer {
        self.downstream.handle.peer
    }

    /// Gets room in the budget, and waits for it if need be. `held` is what the request costs already, and `wanted` is
    /// all that it may need on top.
    pub async fn admit(&mut self, held: Cost, wanted: Cost) -> Result<(), Failure> {
        let handle = &self.downstream.handle;
        // A reload revokes the work that it finds, and this request may not have been there to be found.
        if !handle.has_listener(&self.listener) && !handle.listener().admits_to(&self.app.name, handle.peer) {
            self.lease.interrupt().revoke();
        }
        let (charge, shortage) = self.lease.admit(&self.app.share, held, wanted, self.now());
        if let Some(shortage) = shortage {
            Box::pin(self.lease.wait_for_admission(shortage, self.app.settings.timeouts.response)).await?;
        }
        self.charge = Some(charge);
        self.has_waited |= shortage.is_some();
        Ok(())
    }

    /// The time, without a look at the clock for a request that has not waited for anything.
    pub fn now(&self) -> Instant {
        if self.has_waited { Instant::now() } else { self.started }
    }

    /// For a part of the response's body. A shared listener cannot tell whose bytes it writes, so they are counted here.
    pub fn count_body(&mut self, bytes: u64) {
        self.body_bytes += bytes;
        if self.is_routed() {
            self.app.stats.bytes_sent.add(bytes);
        }
    }

    /// Whether a shared listener has chosen an app for it.
    fn is_routed(&self) -> bool {
        !Arc::ptr_eq(&self.app, &self.listener.app)
    }

    /// For a response that ended early.
    pub fn note_cut(&mut self, failure: &Failure) {
        // A refused upload aborts the app's connection, which is no fault of the app's.
        match self.upload_refusal() {
            Some(refusal) => self.reason = Some(refusal.explanation().reason),
            None => {
                self.reason = Some(failure.cause.explanation().reason);
                self.app.note_failure(failure);
            }
        }
        if self.version == Version::HTTP_10 {
            self.work.report(RequestEvent::ResponseCut);
        }
    }

    /// Notes whether the response waits for the peer, so that we read nothing from the app.
    pub fn set_held_up(&mut self, is_held_up: bool) {
        if is_held_up {
            self.held_up_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = self.held_up_since.take() {
            self.held_up_for += since.elapsed();
        }
    }

    /// The app's response has been read to its end.
    pub fn complete(&mut self) {
        self.set_held_up(false);
        self.is_complete = true;
        self.app_idle_since = Instant::now() - self.held_up_for;
    }

    pub fn visitor(&self) -> Visitor {
        Visitor::new(&self.downstream.handle.mailbox, self.client)
    }

    pub fn upload_refusal(&self) -> Option<Refusal> {
        self.upload.as_ref()?.refusal()
    }

    /// A status of 300 or above ends an upload that is still under way. A lower one may be the start of a dialogue.
    fn refuses_upload(&self) -> bool {
        let is_final = self.status.is_some_and(|status| status.as_u16() >= 300);
        is_final && self.upload.as_ref().is_some_and(|upload| !upload.is_whole())
    }

    /// Notes the response's head, and tells the peer if this connection will take no more requests.
    pub fn begin_response<B>(&mut self, response: &mut Response<B>) {
        self.status = Some(response.status());
        if let Some(login) = &mut self.login {
            login.finish_response(response.headers_mut(), &self.app.settings.http);
        }
        if let Some(marked) = &self.marked {
            marked.note_answer(self.app.name(), response.status().as_u16(), self.reason, response.headers_mut());
        }
        self.app_idle_since = Instant::now();
        self.app.stats.latency.observe((self.app_idle_since - self.started).as_secs_f64());
        if self.has_unsent_body {
            self.work.report(RequestEvent::BodyAbandoned);
        }
        let is_last = self.is_last
            || self.has_unsent_body
            || self.refuses_upload()
            || self.upload.as_ref().is_some_and(|upload| upload.is_cut_short())
            || self.downstream.handle.shutdown().is_some();
        if is_last && self.version != Version::HTTP_2 && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            self.work.report(RequestEvent::LastResponse);
        }
    }

    fn release_connection(&mut self) {
        let Some(connection) = self.connection.take().filter(|_| self.is_complete && !self.refuses_upload()) else {
            return;
        };
        if let Some(upload) = self.upload.take_if(|upload| !upload.is_sent()) {
            self.finish_upload(upload, connection);
        } else if self.has_connection_login {
            self.app.upstream.pinned.put(self.visitor(), &self.downstream.handle.mailbox, connection);
        } else if connection.is_http2() == self.app.settings.upstream.is_h2c {
            // An h2c app's HTTP/1 connection was only for an upgrade.
            self.app.upstream.pool.put(connection, self.app_idle_since);
        }
    }

    /// Lets an upload go on after its response, until it ends, is shed, or stands still for `idle_timeout`.
    #[cold]
    fn finish_upload(&mut self, upload: Upload, connection: Box<Connection>) {
        let held = (self.charge.take(), self.slot.take(), self.in_flight.take());
        // An HTTP/2 connection may still have the upload's end to write, and closing it would lose that.
        let (app, is_kept) = (self.app.clone(), connection.is_http2() && !self.has_connection_login);
        tokio::spawn(Interruptible::new(self.lease.clone(), async move {
            upload.ended_or_idle(app.settings.timeouts.idle).await;
            if is_kept && upload.is_sent() {
                app.upstream.pool.put(connection, Instant::now());
            }
            drop(held);
        }));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some(upload) = self.upload.as_ref().filter(|_| self.is_routed()) {
            self.app.stats.bytes_received.add(upload.received());
        }
        self.release_connection();
        self.reason = self.reason.or(match self.lease.interrupt().reason() {
            Some(Reason::Revoked) => Some("revoked"),
            Some(Reason::Shed) => Some("shed"),
            _ => None,
        });
        self.app.stats.count_request(self.status);
        let status = self.status.map_or(CLIENT_LEFT, |status| status.as_u16());
        debug!(parent: &self.span, status, bytes = self.body_bytes, reason = self.reason, "finished");
        if let Some((method, uri)) = self.for_access_log.as_deref() {
            let user = self.login.as_ref().and_then(|login| login.user());
            let user = user.map(|user| String::from_utf8_lossy(user.as_bytes()));
            info!(
                target: ACCESS,
                parent: &self.span,
                app = self.app.name(),
                peer = %self.peer(),
                client = self.client.map(tracing::field::display),
                user = user.as_deref(),
                method = method.as_str(),
                path = uri.path(),
                status,
                bytes = self.body_bytes,
                seconds = self.started.elapsed().as_micros() as f64 / 1e6,
                reason = self.reason,
                "request"
            );
        }
    }
}
