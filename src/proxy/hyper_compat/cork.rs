//! hyper's HTTP/2 server flushes after each body. That is a system call and a TLS record for every response, although
//! Traefik has many in flight on the connection. So what it writes in one poll is gathered, and sent at the end.
//!
//! Needed by the benchmark's `http2-streams` and `download-http2` rows.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Four frames of the usual size, with their headers. Alone, each would be a system call and two TLS records.
pub const MAX_GATHERED: usize = 4 * (16 * 1024 + 9);

pub struct Cork<T> {
    pub io: T,
    gathered: Vec<u8>,
    /// hyper holds bytes that the peer would not take, and will offer them again when it does.
    is_stuck: bool,
}

impl<T: AsyncWrite + Unpin> Cork<T> {
    pub fn new(io: T) -> Self {
        Self { io, gathered: Vec::new(), is_stuck: false }
    }

    /// Sends what was gathered. Call it after each poll of hyper.
    pub fn poll_release(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.is_stuck) {
            return Poll::Pending;
        }
        ready!(self.poll_write_out(cx))?;
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_gather(&mut self, cx: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let length: usize = bufs.iter().map(|buf| buf.len()).sum();
        if self.gathered.len() + length > MAX_GATHERED {
            ready!(self.poll_write_out(cx))?;
        }
        if length > MAX_GATHERED {
            return Pin::new(&mut self.io).poll_write_vectored(cx, bufs);
        }
        if self.gathered.len() + length > MAX_GATHERED / 2 {
            self.gathered.reserve_exact(MAX_GATHERED - self.gathered.len());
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

impl<T: AsyncRead + Unpin> AsyncRead for Cork<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Cork<T> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = self.poll_gather(cx, bufs);
        self.is_stuck = written.is_pending();
        written
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_release(cx)
    }
}
