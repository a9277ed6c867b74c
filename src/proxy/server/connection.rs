//! The life of an HTTP connection: parked until a request comes, served by hyper, and at last closed or made a tunnel.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tokio::time::Instant;

use super::close::{End, close};
use super::deadlines::Deadlines;
use super::http1::{self, Next};
use super::state::{Action, Event, Parser};
use super::tunnel::Tunnel;
use super::{download, http2};
use crate::observe::stats::AppStats;
use crate::proxy::budget::cost;
use crate::proxy::hyper_compat::head_buffer::{blank_lines, has_end_of_head, is_due_for_hyper};
use crate::proxy::hyper_compat::http2_frames::PREFACE;
use crate::proxy::hyper_compat::raw_query;
use crate::proxy::request::Downstream;
use crate::proxy::stream::Stream;

/// Returns the tunnel, if the connection becomes one.
pub async fn serve(mut stream: Stream, downstream: Arc<Downstream>, accepted: Instant) -> Option<Tunnel> {
    stream.reset_on_drop(true);
    let handle = &downstream.handle;
    let mut deadlines = Deadlines::new(handle.clone(), accepted);
    // What came with a PROXY header.
    deadlines.listener.stats().bytes_received.add(stream.unread().len() as u64);
    let end = loop {
        let next = match wait_for_request(&mut stream, &mut deadlines).await {
            Ok(Parser::Http2) => break Box::pin(http2::serve(&mut stream, &mut deadlines, &downstream)).await,
            Ok(_) => Box::pin(http1::serve(&mut stream, &mut deadlines, &downstream)).await,
            Err(end) => break end,
        };
        match next {
            Next::Park => {}
            Next::Download(download) => match Box::pin(download::serve(&mut stream, &mut deadlines, download)).await {
                Ok(()) => {}
                Err(end) => break end,
            },
            Next::Tunnel(app) => return Some(Tunnel::new(stream, *app)),
            Next::Close(end) => break end,
        }
    };
    Box::pin(close(stream, deadlines, end)).await;
    None
}

/// What ALPN has agreed on is binding, so any other bytes are an error for that protocol's parser.
fn agreed_parser(stream: &Stream, stats: &AppStats) -> Option<Parser> {
    match stream.alpn()? {
        // Traefik answers an NTLM or Negotiate challenge on a new connection, which offers h2 but speaks HTTP/1.1.
        b"h2" => (!stats.has_connection_logins()).then_some(Parser::Http2),
        _ => Some(Parser::Http1),
    }
}

/// Holds only the bytes that have come, and tells HTTP/2 by ALPN or by its preface.
async fn wait_for_request(stream: &mut Stream, deadlines: &mut Deadlines) -> Result<Parser, End> {
    let is_first = !deadlines.state().has_had_request();
    // A parked head that is not whole waits for more. Bytes that came with a PROXY header are new to hyper.
    let head = &stream.unread()[blank_lines(stream.unread())..];
    let mut has_news = has_end_of_head(head, 0) || !head.is_empty() && !deadlines.state().has_partial_head();
    let (mut searched, mut charge) = (0, deadlines.handle.lease.charge());
    poll_fn(|cx| {
        loop {
            if !is_first {
                stream.skip(blank_lines(stream.unread()));
            }
            let seen = stream.unread();
            deadlines.record(Event::PartialHead(!seen.is_empty()));
            let agreed = agreed_parser(stream, deadlines.listener.stats());
            let may_be_http2 =
                is_first && agreed.is_none() && PREFACE.starts_with(&seen[..seen.len().min(PREFACE.len())]);
            if may_be_http2 && seen.len() >= PREFACE.len() || agreed == Some(Parser::Http2) && !seen.is_empty() {
                return Poll::Ready(Ok(Parser::Http2));
            }
            let is_due = has_news && is_due_for_hyper(seen, searched) && !raw_query::is_unfinished(seen);
            if is_due && !may_be_http2 && !seen.is_empty() {
                if let Some(encoded) = raw_query::encode(seen) {
                    stream.skip(seen.len());
                    stream.put_back(&encoded);
                }
                return Poll::Ready(Ok(Parser::Http1));
            }
            searched = seen.len();
            match stream.poll_read_ahead(cx, 4096) {
                Poll::Ready(Ok(count @ 1..)) => {
                    deadlines.listener.stats().bytes_received.add(count as u64);
                    deadlines.handle.lease.share.note_read(count);
                }
                Poll::Ready(_) => return Poll::Ready(Err(End::Done)),
                Poll::Pending => {
                    let action = deadlines.poll_action(cx, Parser::Parked, false);
                    charge.resize_head(cost::unfinished_head(searched));
                    return match action {
                        Poll::Pending if deadlines.handle.lease.interrupt().is_urgent() => Poll::Ready(Err(End::Shed)),
                        Poll::Pending => Poll::Pending,
                        Poll::Ready(Action::Close(expiry)) => Poll::Ready(Err(End::Expired(expiry))),
                        Poll::Ready(other) => unreachable!("{other:?} needs hyper"),
                    };
                }
            }
            has_news = true;
        }
    })
    .await
}
