//! hyper's HTTP/1 server cannot send a 1xx that we choose, and drops trailers unless the request said `TE: trailers` and the
//! response announced them. A request leaves those lines here, and the connection writes them between hyper's own.
//!
//! Needed by `interim_responses_reach_an_http1_peer` and `trailers_pass_without_te`.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, ready};

use http::{HeaderMap, StatusCode};
use tokio::io::AsyncWrite;

use crate::sync::lock;

/// Interim responses beyond this are dropped while the peer does not read. They are only hints.
const MAX_INTERIM_BYTES: usize = 16 * 1024;
const LAST_CHUNK: &[u8] = b"0\r\n";

#[derive(Default)]
pub struct Insertions {
    is_pending: AtomicBool,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    bytes: Vec<u8>,
    /// The bytes take the place of hyper's last chunk, which is the next thing that it writes.
    replaces_last_chunk: bool,
    /// Some of the bytes are written, so the rest must follow.
    has_begun: bool,
}

fn write_fields(bytes: &mut Vec<u8>, fields: &HeaderMap) {
    for (name, value) in fields {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
}

impl Insertions {
    pub fn add_interim(&self, status: StatusCode, fields: &HeaderMap) {
        let bytes = &mut lock(&self.pending).bytes;
        if bytes.len() < MAX_INTERIM_BYTES {
            bytes.extend(
                format!("HTTP/1.1 {} {}\r\n", status.as_str(), status.canonical_reason().unwrap_or_default()).bytes(),
            );
            write_fields(bytes, fields);
            bytes.extend(b"\r\n");
            self.is_pending.store(true, Release);
        }
    }

    /// Only for a chunked body that is about to end, when hyper has written everything before that end.
    pub fn add_trailers(&self, trailers: &HeaderMap) {
        let mut pending = lock(&self.pending);
        pending.bytes.extend(LAST_CHUNK);
        write_fields(&mut pending.bytes, trailers);
        pending.replaces_last_chunk = true;
        self.is_pending.store(true, Release);
    }

    pub fn is_pending(&self) -> bool {
        self.is_pending.load(Acquire)
    }

    /// Call this before each write and flush of hyper's. `next` is what hyper wants to write, and `is_flushed` says that
    /// all it wrote before is out. Returns how much of `next` the insertion has replaced.
    pub fn poll_write(
        &self,
        cx: &mut Context<'_>,
        to: &mut (impl AsyncWrite + Unpin),
        next: &[IoSlice<'_>],
        is_flushed: bool,
    ) -> Poll<io::Result<usize>> {
        let mut pending = lock(&self.pending);
        let is_in_place = match pending.replaces_last_chunk {
            true => next.first().is_some_and(|next| next.starts_with(LAST_CHUNK)),
            // An earlier response may still be on its way out, and must not be split.
            false => is_flushed || pending.has_begun,
        };
        while is_in_place && !pending.bytes.is_empty() {
            pending.has_begun = true;
            match ready!(Pin::new(&mut *to).poll_write(cx, &pending.bytes))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => drop(pending.bytes.drain(..count)),
            }
        }
        let replaced = if is_in_place && pending.replaces_last_chunk { LAST_CHUNK.len() } else { 0 };
        *pending = Pending::default();
        self.is_pending.store(false, Release);
        Poll::Ready(Ok(replaced))
    }
}
