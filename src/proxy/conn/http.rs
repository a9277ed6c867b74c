//! Serving HTTP/1 and HTTP/2 on a secured connection.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Poll, ready};

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep_until, timeout};

use super::cork::Cork;
use super::frames::{Frames, PREFACE};
use super::peer_io::{PeerIo, blank_lines};
use super::watch::{Carrier, Expiry, Watch};
use crate::policy::MAX_HEAD_BYTES;
use crate::policy::refusal::Refusal;
use crate::proxy::forward::{self, GRACE, Load, Order, Session};
use crate::proxy::io::Stream;
use crate::proxy::io::relay::Relay;
use crate::proxy::upstream;
use crate::sync::lock;

enum End {
    /// The peer left, or one of us asked to close.
    Done,
    Failed(hyper::Error),
    Expired(Expiry),
}

/// Returns the tunnel, if the connection becomes one.
pub async fn serve(mut stream: Stream, session: Arc<Session>, accepted: Instant) -> Option<Relay> {
    stream.reset_on_drop(true);
    // What came with a PROXY header.
    let mut early = stream.unread().len();
    let timer = pin!(sleep_until(accepted));
    let mut watch = Watch::new(&session, timer, accepted);
    let end = loop {
        let end = match first_bytes(&mut stream, &session, &mut watch, std::mem::take(&mut early)).await {
            Ok(Carrier::Http2) => {
                Box::pin(serve_http2(stream, &session, &mut watch)).await;
                return None;
            }
            Ok(_) => Box::pin(serve_http1(&mut stream, &session, &mut watch)).await,
            Err(end) => end,
        };
        if !matches!(end, End::Expired(Expiry::Rest)) {
            break end;
        }
    };
    session.link.set_idle_since(None);
    let switch = lock(&session.switch).take();
    if let (Some(upgrade), End::Done, false) = (switch, &end, session.is_write_blocked.load(Relaxed)) {
        return Some(Relay::new(stream, Box::pin(upstream::take_over(upgrade)).await?));
    }
    Box::pin(close(stream, &session, end)).await;
    None
}

/// Waits for a request, holding only the bytes that have come, and tells HTTP/2 by its preface. hyper's buffer can be
/// twice the size of a head that drips in, so hyper sees a long one again only once it is whole or too long.
async fn first_bytes(
    stream: &mut Stream,
    session: &Session,
    watch: &mut Watch<'_>,
    mut early: usize,
) -> Result<Carrier, End> {
    const SHORT: usize = 4096;
    // hyper may have yielded between reading a whole head and parsing it.
    if early == 0 && has_blank_line(&stream.unread()[blank_lines(stream.unread())..], 0) {
        return Ok(Carrier::Http1);
    }
    poll_fn(|cx| {
        loop {
            let known = stream.unread().len() - early;
            let read = if early > 0 { Poll::Ready(Ok(std::mem::take(&mut early))) } else { stream.poll_read_ahead(cx) };
            if session.begun() > 0 {
                stream.skip(blank_lines(stream.unread()));
            }
            let seen = stream.unread();
            session.has_partial_head.store(!seen.is_empty(), Relaxed);
            match read {
                Poll::Ready(Ok(count @ 1..)) => session.stats.bytes_received.add(count as u64),
                Poll::Ready(_) => return Poll::Ready(Err(End::Done)),
                Poll::Pending => return watch.poll(cx, Carrier::Bare).map(|expiry| Err(End::Expired(expiry))),
            }
            if session.begun() == 0 && seen.starts_with(PREFACE) {
                return Poll::Ready(Ok(Carrier::Http2));
            }
            let is_due = seen.len() <= SHORT || seen.len() >= MAX_HEAD_BYTES || has_blank_line(seen, known);
            if is_due && !PREFACE.starts_with(seen) {
                return Poll::Ready(Ok(Carrier::Http1));
            }
        }
    })
    .await
}

/// The first `known` bytes have none.
fn has_blank_line(head: &[u8], known: usize) -> bool {
    let fresh = head.get(known.saturating_sub(4)..).unwrap_or(head);
    fresh.windows(2).any(|pair| pair == b"\n\n") || fresh.windows(3).any(|three| three == b"\n\r\n")
}

async fn serve_http1(stream: &mut Stream, session: &Arc<Session>, watch: &mut Watch<'_>) -> End {
    let mut builder = http1::Builder::new();
    // A Pi's clock may be wrong, so the app's Date passes and none is added.
    builder.header_read_timeout(None).auto_date_header(false).max_header_size(MAX_HEAD_BYTES);
    // hyper would watch for the peer's leaving with a read, and a new buffer for it, on each request. `PeerIo` does that.
    builder.half_close(true);
    let service = service_fn(|request| forward::handle(session.clone(), request));
    let mut connection = builder.serve_connection(TokioIo::new(PeerIo::new(stream, session, None)), service);
    let end = poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
        Poll::Ready(result) => Poll::Ready(result.map_or_else(End::Failed, |()| End::Done)),
        Poll::Pending => watch.poll(cx, Carrier::Http1).map(End::Expired),
    })
    .await;
    // Taking hyper apart ends a stream that is under way, so that is noted first.
    session.must_reset.fetch_or(matches!(end, End::Expired(_)) && session.load() != Load::Nothing, SeqCst);
    let unread = connection.into_parts().read_buf;
    stream.put_back(&unread);
    match end {
        // Only hyper knows where an abandoned body ends, so no new parser may take over.
        End::Expired(Expiry::Rest) if session.has_unread_body.load(SeqCst) => End::Expired(Expiry::Idle),
        end => end,
    }
}

async fn serve_http2(mut stream: Stream, session: &Arc<Session>, watch: &mut Watch<'_>) {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    // A connection can pin 4 MiB of uploads at most, and one stalled upload a sixteenth of that.
    builder.initial_stream_window_size(256 << 10).initial_connection_window_size(4 << 20).max_send_buf_size(64 << 10);
    // h2 counts 32 bytes more for each field. The policy applies the exact limit.
    builder
        .max_header_list_size(MAX_HEAD_BYTES as u32 + (16 << 10))
        .max_concurrent_streams(128)
        .auto_date_header(false);
    let service = service_fn(|request| forward::handle(session.clone(), request));
    let cork = Cork::new(PeerIo::new(&mut stream, session, Some(Frames::default())));
    let mut connection = Box::pin(builder.serve_connection(TokioIo::new(&cork), service));
    let mut has_said_goodbye = false;
    let expiry = poll_fn(|cx| {
        if session.link.follow_order(cx) != Order::Serve && !std::mem::replace(&mut has_said_goodbye, true) {
            connection.as_mut().graceful_shutdown();
        }
        let is_done = connection.as_mut().poll(cx).is_ready();
        if matches!(cork.poll_release(cx), Poll::Ready(Err(_))) || is_done {
            return Poll::Ready(None);
        }
        match ready!(watch.poll(cx, Carrier::Http2)) {
            Expiry::Idle if session.begun() > 0 => session.link.give(Order::Evict),
            expiry => return Poll::Ready(Some(expiry)),
        }
        Poll::Pending
    })
    .await;
    drop(connection);
    drop(cork);
    session.link.set_idle_since(None);
    match expiry {
        None => stream.linger().await,
        Some(Expiry::HeadTooSlow) => note(session, Refusal::HeadTooSlow),
        Some(_) => stream.reset_on_drop(false),
    }
}

fn note(session: &Session, refusal: Refusal) {
    forward::note_unparsed(&session.link.route(), session.link.peer, refusal);
}

async fn close(mut stream: Stream, session: &Session, end: End) {
    if session.must_reset.load(SeqCst) {
        return;
    }
    let mut may_be_sending = session.has_unread_body.load(SeqCst) || stream.has_unread_bytes();
    match end {
        End::Failed(error) if error.is_parse() => {
            note(session, diagnose(&error, stream.unread()));
            may_be_sending = true;
        }
        // A cut body must not be followed by TLS's `close_notify`.
        End::Failed(_) if !may_be_sending => return stream.reset_on_drop(false),
        End::Expired(Expiry::HeadTooSlow) => {
            note(session, Refusal::HeadTooSlow);
            let _ = timeout(GRACE, stream.write_all(forward::raw_answer(Refusal::HeadTooSlow).as_bytes())).await;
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

/// hyper has answered already. This is for the log, where the usual cause is a setting that differs in Traefik.
fn diagnose(error: &hyper::Error, head: &[u8]) -> Refusal {
    match head {
        _ if error.is_parse_too_large() => Refusal::HeadTooLarge,
        [0x16, 0x03, ..] => Refusal::UnexpectedTls,
        _ if head.starts_with(b"PROXY ") || head.starts_with(b"\0\r\nQUIT\n") => Refusal::UnexpectedProxyHeader,
        _ => Refusal::Malformed,
    }
}
