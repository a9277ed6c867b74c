//! One request, from its head to the end of its answer. However it ends, it is counted and logged here, once.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use http::header::{CONNECTION, HeaderValue};
use http::request::Parts;
use http::{Method, Response, StatusCode, Uri, Version};
use tracing::info;

use super::request_body::{RequestBody, Upload};
use super::session::Busy;
use super::{Order, Route, Session};
use crate::observe::log::ACCESS;
use crate::policy::client::Client;
use crate::proxy::upstream::Connection;

pub struct Exchange {
    pub route: Arc<Route>,
    pub version: Version,
    pub started: Instant,
    /// When the answer's head came. The app may be idle from then on, however long the client takes to read.
    answered: Instant,
    pub client: Option<Client>,
    pub upload: Option<Arc<Upload>>,
    /// The connection to the app, while this request has it.
    pub connection: Option<Connection<RequestBody>>,
    pub status: Option<StatusCode>,
    /// Why the proxy answered in the app's place, or broke the answer off.
    pub reason: Option<&'static str>,
    /// The app's answer was read to its end.
    pub is_complete: bool,
    pub body_bytes: u64,
    asked_for: Option<Box<(Method, Uri)>>,
    pub(super) busy: Busy,
}

impl Exchange {
    pub fn begin(session: Arc<Session>, head: &Parts) -> Self {
        let (route, started) = (session.link.route(), Instant::now());
        Self {
            asked_for: route.access_log.then(|| Box::new((head.method.clone(), head.uri.clone()))),
            route,
            version: head.version,
            started,
            answered: started,
            client: None,
            upload: None,
            connection: None,
            status: None,
            reason: None,
            is_complete: false,
            body_bytes: 0,
            busy: session.begin(head.version == Version::HTTP_2),
        }
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.busy.session
    }

    /// An answer of 300 or above ends an upload that is still under way. A lower one may be the start of a dialogue.
    fn refuses_upload(&self) -> bool {
        let is_final = self.status.is_some_and(|status| status.as_u16() >= 300);
        is_final && self.upload.as_ref().is_some_and(|upload| !upload.is_whole())
    }

    /// Notes the answer's head, and tells the peer if this connection will take no more requests.
    pub fn answer_with<B>(&mut self, response: &mut Response<B>) {
        self.status = Some(response.status());
        self.answered = Instant::now();
        self.route.stats.latency.observe((self.answered - self.started).as_secs_f64());
        let session = self.session();
        let is_last = session.is_closing.load(Relaxed)
            || session.link.order() != Order::Serve
            || self.refuses_upload()
            || session.has_unread_body.load(SeqCst);
        if is_last && self.version != Version::HTTP_2 && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }

    fn release_connection(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        let is_upgrade_only = connection.is_http2() != self.route.app.upstream.is_h2c;
        if !self.is_complete || self.refuses_upload() {
            connection.abort();
        } else if self.upload.as_ref().is_some_and(|upload| !upload.is_whole() || connection.is_blocked()) {
            connection.finish(self.route.app.timeouts.idle);
        } else if !is_upgrade_only {
            self.route.pool.put(connection, self.answered);
        }
    }

    /// The query may hold a token, so only the path is logged.
    fn log(&self, (method, uri): &(Method, Uri)) {
        info!(
            target: ACCESS,
            app = self.route.app.name,
            peer = %self.session().link.peer,
            client = self.client.map(tracing::field::display),
            method = method.as_str(),
            path = uri.path(),
            // As in nginx, 499 is a client that left.
            status = self.status.map_or(499, |status| status.as_u16()),
            bytes = self.body_bytes,
            seconds = self.started.elapsed().as_micros() as f64 / 1e6,
            reason = self.reason,
            "request"
        );
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.release_connection();
        self.route.stats.count_request(self.status);
        if let Some(asked_for) = &self.asked_for {
            self.log(asked_for);
        }
    }
}
