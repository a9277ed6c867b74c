//! Gathers what HTTP/2 writes in one poll. h2 flushes after each body, which would be a system call and a TLS record
//! for every answer, although Traefik has many in flight on the connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::peer_io::PeerIo;
use crate::sync::lock;

/// A full frame is larger, and so goes out without a copy.
const MAX_GATHERED: usize = 16 * 1024;

/// hyper holds one reference, and whoever polls hyper calls [`Self::poll_release`] through another.
pub struct Cork<'a>(Mutex<Gathering<'a>>);

struct Gathering<'a> {
    io: PeerIo<'a>,
    gathered: Vec<u8>,
    /// h2 holds bytes that the peer would not take, and will offer them again when it does.
    is_stuck: bool,
}

impl<'a> Cork<'a> {
    pub fn new(io: PeerIo<'a>) -> Self {
        Self(Mutex::new(Gathering { io, gathered: Vec::new(), is_stuck: false }))
    }

    pub fn poll_release(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut gathering = lock(&self.0);
        if std::mem::take(&mut gathering.is_stuck) {
            return Poll::Pending;
        }
        ready!(gathering.poll_write_out(cx))?;
        Pin::new(&mut gathering.io).poll_flush(cx)
    }
}

impl Gathering<'_> {
    fn poll_gather(&mut self, cx: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let length: usize = bufs.iter().map(|buf| buf.len()).sum();
        if self.gathered.len() + length > MAX_GATHERED {
            ready!(self.poll_write_out(cx))?;
        }
        if length > MAX_GATHERED {
            return Pin::new(&mut self.io).poll_write_vectored(cx, bufs);
        }
        bufs.iter().for_each(|buf| self.gathered.extend_from_slice(buf));
        Poll::Ready(Ok(length))
    }

    fn poll_write_out(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.gathered.is_empty() {
            match ready!(Pin::new(&mut self.io).poll_write(cx, &self.gathered))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => drop(self.gathered.drain(..count)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for &Cork<'_> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut lock(&self.0).io).poll_read(cx, buf)
    }
}

impl AsyncWrite for &Cork<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut gathering = lock(&self.0);
        let written = gathering.poll_gather(cx, bufs);
        gathering.is_stuck = written.is_pending();
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_release(cx)
    }
}
