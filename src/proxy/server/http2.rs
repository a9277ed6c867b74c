//! Serving HTTP/2 with hyper. Each stream runs in a task of its own.

use std::error::Error;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, ready};

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;

use super::close::End;
use super::deadlines::Deadlines;
use super::peer_io::PeerIo;
use super::state::{Action, Parser};
use crate::policy::refusal::Refusal;
use crate::policy::{MAX_FIELDS, MAX_HEAD_BYTES};
use crate::proxy::budget::cost;
use crate::proxy::hyper_compat::cork::{Cork, MAX_GATHERED};
use crate::proxy::hyper_compat::shared_io::for_hyper;
use crate::proxy::hyper_compat::small_frames::Uploads;
use crate::proxy::hyper_compat::stream_tasks::StreamTasks;
use crate::proxy::request::{self, Downstream};
use crate::proxy::stream::Stream;
use crate::sync::lock;

const MAX_STREAMS: u32 = 128;
/// h2 ends a connection once it has refused 1,024 heads. A GOAWAY before that lets the other streams finish.
const MAX_REJECTED_HEADS: u32 = 512;

pub async fn serve(stream: &mut Stream, deadlines: &mut Deadlines, downstream: &Arc<Downstream>) -> End {
    let (tasks, share) = (StreamTasks::default(), &downstream.handle.lease.share);
    let mut builder = http2::Builder::new(tasks.clone());
    // The connection's window holds every stream's, so stalled uploads can never starve their neighbours. The budget
    // bounds what they hold.
    let window = share.budget.stream_window();
    builder.initial_stream_window_size(window).initial_connection_window_size(2 * MAX_STREAMS * window);
    // Each frame of an upload is a write to the app, so larger ones halve its cost.
    builder.max_frame_size(window / cost::FRAMES_PER_WINDOW).max_send_buf_size(64 << 10);
    // HTTP/2 counts 32 bytes more for each field. The policy applies the exact limit.
    builder.max_header_list_size((MAX_HEAD_BYTES + 32 * MAX_FIELDS + (16 << 10)) as u32);
    builder.max_concurrent_streams(MAX_STREAMS).auto_date_header(false);
    // Every open stream may be cancelled while we are not reading, and so may the one that takes its place.
    builder.max_pending_accept_reset_streams(2 * MAX_STREAMS as usize);
    let (uploads, mut rejected_heads) = (Uploads::default(), 0);
    let service = service_fn(|request: Request<Incoming>| {
        let lease = Arc::new(share.lease(cost::STREAM));
        tasks.tie_next_to(lease.clone());
        let request = request.map(|body| uploads.watch(body, || lease.charge()));
        request::serve(downstream.clone(), lease, request, drop)
    });
    stream.limit_tls_buffer(MAX_GATHERED + 1024);
    let cork = Mutex::new(Cork::new(PeerIo::new(stream, deadlines, &downstream.insertions, Parser::Http2)));
    let mut connection = Box::pin(builder.serve_connection(for_hyper(&cork), service));
    poll_fn(|cx| {
        loop {
            downstream.handle.mailbox.expect_reports();
            let polled = connection.as_mut().poll(cx);
            let mut cork = lock(&cork);
            if let Poll::Ready(Err(error)) = &polled
                && let Some(error) = error.source().and_then(|source| source.downcast_ref::<h2::Error>())
                && error.is_library()
            {
                let _ = cork.poll_release(cx);
                return Poll::Ready(End::Http2Rejected(error.to_string()));
            }
            if matches!(cork.poll_release(cx), Poll::Ready(Err(_))) || polled.is_ready() {
                return Poll::Ready(End::Http2Done);
            }
            uploads.report(cork.io.take_small_frames());
            for _ in 0..cork.io.take_rejected_heads() {
                let handle = &downstream.handle;
                request::note_unparsed(&handle.listener().app, handle.peer, Refusal::RejectedByHttp2, None);
                rejected_heads += 1;
            }
            if rejected_heads >= MAX_REJECTED_HEADS {
                rejected_heads = 0;
                connection.as_mut().graceful_shutdown();
                continue;
            }
            match ready!(cork.io.poll_action(cx)) {
                Action::Close(expiry) => return Poll::Ready(End::Http2Expired(expiry)),
                _ => connection.as_mut().graceful_shutdown(),
            }
        }
    })
    .await
}
