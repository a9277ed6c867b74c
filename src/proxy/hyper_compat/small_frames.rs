//! h2 ends a connection on which too many small DATA frames wait to be read, and hyper cannot change that limit. One
//! visitor's upload would cut every other stream. So before the limit is near, the frames that wait are copied out of h2.
//!
//! Needed by `small_frames_that_wait_end_no_other_stream`.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};

use bytes::{Bytes, BytesMut};
use hyper::body::{Body, Frame, Incoming, SizeHint};

use crate::proxy::budget::{Charge, Cost};
use crate::sync::lock;

/// h2 counts each frame below this length, and allows at least 32,000 under our windows.
pub const SMALL_FRAME: usize = 256;
const MAX_WAITING: usize = 8192;
/// The connection is not read again until this many have been reported.
pub const MAX_UNREPORTED: usize = 1024;

/// A request's body as it comes from the peer.
pub enum PeerBody {
    Direct(Incoming),
    Http2(Arc<Mutex<Gathered>>),
}

pub struct Gathered {
    incoming: Incoming,
    /// What was copied out of h2, and the trailers or the error that followed.
    data: BytesMut,
    last: Option<hyper::Result<Frame<Bytes>>>,
    charge: Charge,
    reader: Option<Waker>,
    waiting_frames: Arc<AtomicUsize>,
}

/// The uploads on one HTTP/2 connection.
#[derive(Default)]
pub struct Uploads {
    bodies: Mutex<Vec<Weak<Mutex<Gathered>>>>,
    /// At least as many small frames as wait in h2.
    waiting_frames: Arc<AtomicUsize>,
}

impl Uploads {
    pub fn watch(&self, incoming: Incoming, charge: impl FnOnce() -> Charge) -> PeerBody {
        if incoming.is_end_stream() {
            return PeerBody::Direct(incoming);
        }
        let (data, waiting_frames) = (BytesMut::new(), self.waiting_frames.clone());
        let body = Gathered { incoming, data, last: None, charge: charge(), reader: None, waiting_frames };
        let (body, mut bodies) = (Arc::new(Mutex::new(body)), lock(&self.bodies));
        bodies.retain(|body| body.strong_count() > 0);
        bodies.push(Arc::downgrade(&body));
        PeerBody::Http2(body)
    }

    /// Reading a body lets the peer send more of it, so this is done only when it must be.
    pub fn report(&self, small_frames: usize) {
        if self.waiting_frames.fetch_add(small_frames, Relaxed) + small_frames >= MAX_WAITING {
            lock(&self.bodies).iter().filter_map(Weak::upgrade).for_each(|body| lock(&body).gather());
            self.waiting_frames.store(0, Relaxed);
        }
    }
}

impl Gathered {
    fn gather(&mut self) {
        let mut cx = Context::from_waker(Waker::noop());
        while self.last.is_none()
            && let Poll::Ready(Some(frame)) = Pin::new(&mut self.incoming).poll_frame(&mut cx)
        {
            match frame.as_ref().ok().and_then(Frame::data_ref) {
                Some(data) => self.data.extend_from_slice(data),
                None => self.last = Some(frame),
            }
        }
        self.charge.resize(Cost::bytes(self.data.capacity() as u64));
        // h2 has forgotten the reader's waker.
        self.reader.take().into_iter().for_each(Waker::wake);
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if !self.data.is_empty() {
            let piece = Bytes::copy_from_slice(&self.data.split_to(self.data.len().min(16 << 10)));
            if self.data.is_empty() {
                self.data = BytesMut::new();
                self.charge.resize(Cost::default());
            }
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        if let Some(last) = self.last.take() {
            return Poll::Ready(Some(last));
        }
        let polled = Pin::new(&mut self.incoming).poll_frame(cx);
        match &polled {
            Poll::Pending => self.reader = Some(cx.waker().clone()),
            Poll::Ready(Some(Ok(frame))) if frame.data_ref().is_some_and(|data| data.len() < SMALL_FRAME) => {
                let _ = self.waiting_frames.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
            }
            Poll::Ready(_) => {}
        }
        polled
    }
}

impl Body for PeerBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Self::Direct(incoming) => Pin::new(incoming).poll_frame(cx),
            Self::Http2(body) => lock(body).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Direct(incoming) => incoming.is_end_stream(),
            Self::Http2(body) => {
                let body = lock(body);
                body.data.is_empty() && body.last.is_none() && body.incoming.is_end_stream()
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Direct(incoming) => incoming.size_hint(),
            Self::Http2(body) => {
                let body = lock(body);
                let length = body.incoming.size_hint().exact().map(|rest| rest + body.data.len() as u64);
                length.map(SizeHint::with_exact).unwrap_or_default()
            }
        }
    }
}
