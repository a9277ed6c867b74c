//! Serving HTTP/1 with hyper, until the connection is parked, closed or made a tunnel.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use hyper::server::conn::http1;
use hyper::service::service_fn;

use super::close::End;
use super::deadlines::Deadlines;
use super::peer_io::PeerIo;
use super::state::{Action, Parser};
use crate::policy::{MAX_FIELDS, MAX_HEAD_BYTES};
use crate::proxy::hyper_compat::shared_io::for_hyper;
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::proxy::request::{self, AppEnd, Download, Downstream, Handover};
use crate::proxy::stream::Stream;
use crate::sync::lock;

pub enum Next {
    Park,
    Download(Box<Download>),
    Tunnel(Box<AppEnd>),
    Close(End),
}

pub async fn serve(stream: &mut Stream, deadlines: &mut Deadlines, downstream: &Arc<Downstream>) -> Next {
    let mut builder = http1::Builder::new();
    // A Pi's clock may be wrong, so the app's Date passes and none is added.
    builder.header_read_timeout(None).auto_date_header(false).max_header_size(MAX_HEAD_BYTES).max_headers(MAX_FIELDS);
    // hyper would watch for the peer's close with a read, and a new buffer, on each request. `CheckPeer` does that.
    builder.half_close(true);
    let io = Mutex::new(PeerIo::new(stream, deadlines, &downstream.insertions, Parser::Http1));
    let after_head = Mutex::new(None);
    let hand_over = |handover| match handover {
        Handover::Upload(upload) => lock(&io).set_upload(Some(upload)),
        Handover::Download(download) => *lock(&after_head) = Some(Next::Download(download)),
        Handover::Tunnel(app) => *lock(&after_head) = Some(Next::Tunnel(app)),
    };
    let lease = &downstream.handle.lease;
    let service = service_fn(|request: http::Request<_>| {
        request::serve(downstream.clone(), lease.clone(), request.map(PeerBody::Direct), hand_over)
    });
    let mut connection = builder.serve_connection(for_hyper(&io), service);
    let next = poll_fn(|cx| {
        downstream.handle.mailbox.expect_reports();
        let polled = Pin::new(&mut connection).poll(cx);
        let mut io = lock(&io);
        let is_flushed = !io.is_write_blocked();
        match polled {
            Poll::Ready(Ok(())) if is_flushed => {
                Poll::Ready(lock(&after_head).take().unwrap_or(Next::Close(End::Done)))
            }
            Poll::Ready(result) => Poll::Ready(Next::Close(result.map_or_else(End::Failed, |()| End::Done))),
            Poll::Pending => {
                let download = lock(&after_head).take_if(|next| is_flushed && matches!(next, Next::Download(_)));
                download.map_or_else(|| poll_next(&mut io, cx), Poll::Ready)
            }
        }
    })
    .await;
    let unread = connection.into_parts().read_buf;
    let mut io = lock(&io);
    io.stream.put_back(&unread);
    io.set_upload(None);
    match next {
        // hyper gives up on a connection whose body it has not read, but the relay has read it.
        Next::Park | Next::Close(End::Done) if io.is_parser_behind => {
            if io.deadlines.state().can_take_request() {
                Next::Park
            } else {
                Next::Close(End::Done)
            }
        }
        next => next,
    }
}

/// What is left to do once hyper has done what it can.
fn poll_next(io: &mut PeerIo<'_>, cx: &mut Context<'_>) -> Poll<Next> {
    if io.poll_upload(cx) == Poll::Ready(true) {
        return Poll::Ready(Next::Close(End::PeerLeft));
    }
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
}
