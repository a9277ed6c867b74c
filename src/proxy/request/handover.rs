//! What a request asks of an HTTP/1 connection beyond hyper.

use std::sync::Arc;

use super::download::Download;
use super::upload::UploadTask;
use crate::proxy::budget::Charge;
use crate::proxy::in_flight::InFlight;
use crate::proxy::snapshot::App;
use crate::proxy::stream::Stream;
use crate::proxy::upstream::Slot;

pub enum Handover {
    /// Move the rest of the request's body.
    Upload(UploadTask),
    /// Once hyper has written the response's head, relay the body.
    Download(Box<Download>),
    /// Once hyper has written the 101, become a tunnel.
    Tunnel(Box<AppEnd>),
}

/// The app's end of a tunnel, with what it counts against.
pub struct AppEnd {
    pub app: Arc<App>,
    pub stream: Stream,
    pub charge: Option<Charge>,
    pub slot: Slot,
    pub in_flight: Option<InFlight>,
}
