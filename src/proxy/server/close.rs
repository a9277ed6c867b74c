//! How an HTTP connection closes: in order, lingering for a peer that is still sending, or with a reset.

use std::time::Instant;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tracing::debug;

use super::deadlines::Deadlines;
use super::state::Expiry;
use crate::policy::refusal::Refusal;
use crate::proxy::budget::ShedKind;
use crate::proxy::connection_handle::{ConnectionHandle, GRACE};
use crate::proxy::request;
use crate::proxy::stream::Stream;

/// Why a connection ends.
#[derive(Debug)]
pub enum End {
    /// The peer closed between requests, or one side sent `Connection: close`.
    Done,
    /// The peer disconnected while its request was in flight.
    PeerLeft,
    Failed(hyper::Error),
    Expired(Expiry),
    /// A drain ended while a response was under way.
    Cut,
    /// The budget needs the room that its unfinished head takes.
    Shed,
    /// The app cut a relayed response short.
    DownloadCut,
    Http2Done,
    /// The HTTP/2 layer could not read what the peer sent.
    Http2Rejected(String),
    Http2Expired(Expiry),
}

pub async fn close(stream: Stream, mut deadlines: Deadlines, end: End) {
    debug!(why = ?end, "closing");
    let (handle, state) = (deadlines.handle.clone(), deadlines.state());
    let closing = close_stream(stream, &handle, end, state.is_response_cut(), state.has_unread_body());
    drop(deadlines);
    handle.lease.set_resting(Some(ShedKind::Head), Instant::now());
    // An evicted connection's room has been given to another already.
    if handle.lease.interrupt().reason().is_some() { drop(timeout(GRACE, closing).await) } else { closing.await }
}

/// The stream resets when it is dropped, unless this says otherwise.
async fn close_stream(
    mut stream: Stream,
    handle: &ConnectionHandle,
    end: End,
    must_reset: bool,
    has_unread_body: bool,
) {
    let mut may_be_sending = has_unread_body || stream.has_unread_bytes();
    let note_with = |refusal, cause| request::note_unparsed(&handle.listener().app, handle.peer, refusal, cause);
    let note = |refusal| note_with(refusal, None);
    match end {
        End::Http2Rejected(error) => {
            note_with(Refusal::RejectedByHttp2, Some(format!("{error}, which ends the whole connection")));
            return stream.linger().await;
        }
        End::Http2Done => return stream.linger().await,
        End::Http2Expired(Expiry::HeadTooSlow) => return note(Refusal::HeadTooSlow),
        End::Http2Expired(_) => return stream.reset_on_drop(false),
        End::Cut | End::Shed => return,
        _ if must_reset => return,
        End::Failed(error) if error.is_parse() => {
            note_with(diagnose(&error, stream.unread()), Some(error.to_string()));
            may_be_sending = true;
        }
        // A cut body must not be followed by TLS's `close_notify`.
        End::Failed(_) | End::PeerLeft | End::DownloadCut if !may_be_sending => return stream.reset_on_drop(false),
        End::Expired(Expiry::HeadTooSlow) => {
            note(Refusal::HeadTooSlow);
            let _ = timeout(GRACE, stream.write_all(request::raw_response(Refusal::HeadTooSlow).as_bytes())).await;
            // A peer that drips would keep a full lingering close open.
            return drop(timeout(GRACE, stream.linger()).await);
        }
        _ => {}
    }
    if may_be_sending {
        return stream.linger().await;
    }
    stream.reset_on_drop(false);
    if stream.is_tls() {
        let _ = timeout(GRACE, stream.shutdown()).await;
    }
}

/// hyper has responded already. This is for the log, where the usual cause is a setting that differs in Traefik.
fn diagnose(error: &hyper::Error, head: &[u8]) -> Refusal {
    match head {
        _ if error.is_parse_too_large() => Refusal::HeadTooLarge,
        [0x16, 0x03, ..] => Refusal::UnexpectedTls,
        _ if head.starts_with(b"PROXY ") || head.starts_with(b"\0\r\nQUIT\n") => Refusal::UnexpectedProxyHeader,
        _ => Refusal::Malformed,
    }
}
