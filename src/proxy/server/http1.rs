//! Serving HTTP/1 with hyper, until the connection is parked, closed or made a tunnel.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Poll, ready};

use hyper::server::conn::http1;
use hyper::service::service_fn;

use super::close::End;
use super::deadlines::Deadlines;
use super::peer_io::PeerIo;
use super::state::{Action, Parser};
use crate::observe::stats::AppStats;
use crate::policy::MAX_HEAD_BYTES;
use crate::proxy::hyper_compat::shared_io::for_hyper;
use crate::proxy::request::{self, Downstream, Handover};
use crate::proxy::stream::Stream;
use crate::sync::lock;

pub enum Next {
    Park,
    /// To this socket of the app's.
    Tunnel(Stream),
    Close(End),
}

pub async fn serve(
    stream: &mut Stream,
    deadlines: &mut Deadlines,
    stats: &AppStats,
    downstream: &Arc<Downstream>,
) -> Next {
    let mut builder = http1::Builder::new();
    // A Pi's clock may be wrong, so the app's Date passes and none is added.
    builder.header_read_timeout(None).auto_date_header(false).max_header_size(MAX_HEAD_BYTES);
    // hyper would watch for the peer's close with a read, and a new buffer, on each request. `CheckPeer` does that.
    builder.half_close(true);
    let io = Mutex::new(PeerIo::new(stream, deadlines, stats, Parser::Http1));
    let handover = Mutex::new(None);
    let hand_over = |next| *lock(&handover) = Some(next);
    let service = service_fn(|request| request::serve(downstream.clone(), request, hand_over));
    let mut connection = builder.serve_connection(for_hyper(&io), service);
    let next = poll_fn(|cx| {
        downstream.handle.mailbox.expect_reports();
        if let Poll::Ready(result) = Pin::new(&mut connection).poll(cx) {
            return Poll::Ready(Next::Close(result.map_or_else(End::Failed, |()| End::Done)));
        }
        let mut io = lock(&io);
        loop {
            let end = match ready!(io.poll_action(cx)) {
                Action::CheckPeer if !io.stream.has_hung_up() => continue,
                Action::CheckPeer => End::PeerLeft,
                // Taking hyper apart ends a stream that is under way, so that is noted first.
                Action::Close(_) if io.deadlines.state().has_work() => End::Cut,
                Action::Close(expiry) => End::Expired(expiry),
                _ => return Poll::Ready(Next::Park),
            };
            return Poll::Ready(Next::Close(end));
        }
    })
    .await;
    let unread = connection.into_parts().read_buf;
    let mut io = lock(&io);
    io.stream.put_back(&unread);
    match (next, lock(&handover).take()) {
        (Next::Close(End::Done), Some(Handover::Tunnel(app))) if !io.deadlines.state().is_write_blocked() => {
            Next::Tunnel(app)
        }
        (next, _) => next,
    }
}
