//! A connection of any kind, so that everything above it is compiled once.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, recv, send, sendmsg};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_rustls::TlsStream;

use super::budget::cost::MAX_UNSENT;
use super::tls_records::RecordPosition;
use crate::sys::raw;

/// Two records, which is what a blocked connection then holds.
const TLS_SEND_BUFFER: usize = 32 * 1024;
/// How much a fast transfer over TLS moves with one system call.
pub const TLS_BATCH: usize = 128 * 1024;
/// Up to this length, copying a write's parts together is cheaper than `sendmsg`.
const SHORT_WRITE: usize = 2048;

pub struct Stream {
    transport: Transport,
    /// Read too early, and due to the next reader.
    unread: Bytes,
    resets_on_drop: bool,
    is_about_to_close: bool,
    unsent_limit: u32,
    /// `SO_RCVLOWAT`, in KiB. At 0, any byte wakes the reader.
    batch_kib: u16,
    /// For a stream that carries TLS.
    records: Option<RecordPosition>,
}

enum Transport {
    Tcp(TcpStream),
    Unix(UnixStream),
    Tls(Box<TlsStream<Stream>>),
}

macro_rules! on_transport {
    ($stream:expr, $io:ident => $call:expr) => {
        match &mut $stream.transport {
            Transport::Tcp($io) => $call,
            Transport::Unix($io) => $call,
            Transport::Tls($io) => $call,
        }
    };
}

/// Finds a dead peer within about two minutes, since tunnels and streams have no idle limit.
pub fn keep_alive(socket: &impl AsFd) -> io::Result<()> {
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(15));
    SockRef::from(socket).set_tcp_keepalive(&probes.with_retries(4))
}

impl Stream {
    fn new(transport: Transport) -> Self {
        Self {
            transport,
            unread: Bytes::new(),
            resets_on_drop: false,
            is_about_to_close: false,
            unsent_limit: MAX_UNSENT,
            batch_kib: 0,
            records: None,
        }
    }

    /// The socket must have been given [`MAX_UNSENT`].
    pub fn tcp(stream: TcpStream) -> Self {
        Self::new(Transport::Tcp(stream))
    }

    pub fn unix(stream: UnixStream) -> Self {
        Self::new(Transport::Unix(stream))
    }

    /// Call this before the handshake.
    pub fn carrying_tls(mut self) -> Self {
        self.records.insert(RecordPosition::default()).advance(&self.unread);
        self
    }

    pub fn tls(stream: impl Into<TlsStream<Self>>) -> Self {
        let mut stream = Self::new(Transport::Tls(Box::new(stream.into())));
        stream.limit_tls_buffer(TLS_SEND_BUFFER);
        stream
    }

    /// Sets the most that TLS takes before it has reached the socket.
    pub fn limit_tls_buffer(&mut self, limit: usize) {
        let Transport::Tls(tls) = &mut self.transport else { return };
        match &mut **tls {
            TlsStream::Client(tls) => tls.get_mut().1.set_buffer_limit(Some(limit)),
            TlsStream::Server(tls) => tls.get_mut().1.set_buffer_limit(Some(limit)),
        }
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.transport, Transport::Tls(_))
    }

    pub fn alpn(&self) -> Option<&[u8]> {
        if let Transport::Tls(tls) = &self.transport { tls.get_ref().1.alpn_protocol() } else { None }
    }

    /// The other side's own certificate, in DER.
    pub fn peer_certificate(&self) -> Option<&[u8]> {
        let Transport::Tls(tls) = &self.transport else { return None };
        Some(tls.get_ref().1.peer_certificates()?.first()?)
    }

    /// While this is on, any end but an orderly one reaches the other side as an error, never as a complete stream.
    pub fn reset_on_drop(&mut self, resets: bool) {
        self.resets_on_drop = resets;
    }

    /// Lets the last bytes wait for the close, so that both leave in one packet.
    pub fn expect_close(&mut self) {
        self.is_about_to_close = true;
    }

    /// Sets the most unsent bytes that the kernel takes. Over TLS that is one batch at most, which TLS then takes too.
    pub fn limit_unsent(&mut self, limit: u32) {
        let limit = if self.is_tls() { limit.min(TLS_BATCH as u32) } else { limit };
        if std::mem::replace(&mut self.unsent_limit, limit) != limit {
            let _ = SockRef::from(&*self).set_tcp_notsent_lowat(limit);
            self.limit_tls_buffer(if limit > MAX_UNSENT { TLS_BATCH } else { TLS_SEND_BUFFER });
        }
    }

    /// Lets this many KiB gather before they wake the reader. Any read but a splice sets it back to 0.
    pub fn wake_after(&mut self, kib: u16) {
        if std::mem::replace(&mut self.batch_kib, kib) != kib {
            raw::set_receive_mark(self.as_fd(), (i32::from(kib) << 10).max(1));
        }
    }

    pub fn unsent_limit(&self) -> u32 {
        self.unsent_limit
    }

    /// Ready once the kernel would take more. tokio's own readiness may be older than the last write.
    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if let Transport::Tls(tls) = &self.transport {
            return tls.get_ref().0.poll_room(cx);
        }
        self.poll_call(cx, Interest::WRITABLE, |socket| {
            let ready = poll(&mut [PollFd::new(&socket, PollFlags::OUT)], Some(&Timespec::default()))?;
            if ready == 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(ready) }
        })
    }

    /// Copies, so that the large buffer which the bytes came from can go.
    pub fn put_back(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.unread = [bytes, &self.unread].concat().into();
        }
    }

    pub fn unread(&self) -> &[u8] {
        &self.unread
    }

    pub fn skip(&mut self, count: usize) {
        if count < self.unread.len() { self.unread.advance(count) } else { self.unread = Bytes::new() }
    }

    pub fn unread_mut(&mut self) -> &mut Bytes {
        &mut self.unread
    }

    /// Reads up to `limit` more into [`Self::unread`], holding no buffer while it waits. Returns 0 at the stream's end.
    #[inline(never)]
    pub fn poll_read_ahead(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<io::Result<usize>> {
        // A vector grows by doubling. Exact sizes would copy a slow head over and over, and fragment the heap.
        let earlier = std::mem::take(&mut self.unread);
        let mut unread = if earlier.is_empty() { Vec::new() } else { Vec::from(earlier) };
        let mut space = [MaybeUninit::uninit(); 8 * 1024];
        let polled = if let Some(space) = space.get_mut(..limit) {
            let mut read = ReadBuf::uninit(space);
            let polled = self.poll_transport(cx, &mut read);
            unread.extend_from_slice(read.filled());
            polled.map_ok(|()| read.filled().len())
        } else {
            unread.reserve(limit);
            let polled = pin!(self.read_buf(&mut (&mut unread).limit(limit))).poll(cx);
            unread.shrink_to(2 * unread.len());
            polled
        };
        if !unread.is_empty() {
            self.unread = unread.into();
        }
        polled
    }

    /// Like [`Self::poll_read_ahead`], for the start of a response. Most responses have left before the next one is
    /// read, so all use one buffer, and need no allocation. One that lingers keeps that buffer for itself.
    pub fn poll_read_start(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<io::Result<usize>> {
        thread_local!(static SHARED: RefCell<BytesMut> = RefCell::default());
        if !self.unread.is_empty() {
            return self.poll_read_ahead(cx, limit);
        }
        SHARED.with_borrow_mut(|buffer| {
            if !buffer.try_reclaim(limit) {
                *buffer = BytesMut::with_capacity(limit);
            }
            let count = ready!(pin!(self.read_buf(&mut (&mut *buffer).limit(limit))).poll(cx))?;
            self.unread = buffer.split().freeze();
            Poll::Ready(Ok(count))
        })
    }

    /// Adds what has arrived to `batch`, until that holds `length` bytes or the stream ends.
    pub fn poll_read_batch(
        &mut self,
        cx: &mut Context<'_>,
        batch: &mut Vec<u8>,
        length: usize,
    ) -> Poll<io::Result<()>> {
        while let missing @ 1.. = length - batch.len() {
            // rustls would ask the kernel for 4 KiB at a time.
            if let Transport::Tls(tls) = &mut self.transport
                && let (socket, session) = tls.get_mut()
                && session.wants_read()
                && socket.unread.is_empty()
            {
                ready!(socket.poll_read_ahead(cx, missing.max(4096)))?;
            }
            if ready!(pin!(self.read_buf(&mut (&mut *batch).limit(missing))).poll(cx))? == 0 {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_transport(&mut self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.wake_after(0);
        let (start, has_room) = (buf.filled().len(), buf.remaining() > 0);
        match ready!(on_transport!(self, io => Pin::new(io).poll_read(cx, buf))) {
            // Many programs close without TLS's `close_notify`.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            result => result?,
        }
        if let Some(records) = &mut self.records {
            records.advance(&buf.filled()[start..]);
            if has_room && buf.filled().len() == start && records.is_inside_record() {
                return Poll::Ready(Err(io::Error::other("it closed the connection inside a TLS record")));
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Whether the bytes on the socket are the stream's own, so that the kernel can move them for us.
    pub fn is_bare(&self) -> bool {
        !self.is_tls() && self.unread.is_empty()
    }

    /// The next bytes of a stream that is not bare, without taking them. There are none at its end.
    pub fn poll_buffered(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        match &mut self.transport {
            Transport::Tls(tls) if self.unread.is_empty() => match ready!(Pin::new(&mut **tls).poll_fill_buf(cx)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(&[])),
                result => Poll::Ready(result),
            },
            _ => Poll::Ready(Ok(&self.unread)),
        }
    }

    /// Takes bytes that [`Self::poll_buffered`] has shown.
    pub fn consume(&mut self, count: usize) {
        match &mut self.transport {
            Transport::Tls(tls) if self.unread.is_empty() => Pin::new(&mut **tls).consume(count),
            _ => self.skip(count),
        }
    }

    /// The next bytes of a bare stream, which stay in the kernel. There are none at its end.
    pub fn poll_peek<'a>(
        &self,
        cx: &mut Context<'_>,
        space: &'a mut [MaybeUninit<u8>],
    ) -> Poll<io::Result<&'a mut [u8]>> {
        ready!(self.poll_readable(cx))?;
        let peek = || Ok(recv(self, space, RecvFlags::PEEK)?.0.0);
        let peeked = match &self.transport {
            Transport::Tcp(io) => io.try_io(Interest::READABLE, peek),
            Transport::Unix(io) => io.try_io(Interest::READABLE, peek),
            Transport::Tls(_) => Err(io::ErrorKind::Unsupported.into()),
        };
        if peeked.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            if self.poll_readable(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
            return Poll::Pending;
        }
        Poll::Ready(peeked)
    }

    /// Takes these bytes, which [`Self::poll_peek`] has shown, from the kernel. TCP does not copy them again.
    pub fn discard_peeked(&self, mut bytes: &mut [u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match recv(self, &mut *bytes, RecvFlags::TRUNC)?.0 {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => bytes = &mut bytes[count..],
            }
        }
        Ok(())
    }

    /// Runs a system call on a bare stream's socket, once the socket is ready for it.
    pub fn poll_call(
        &self,
        cx: &mut Context<'_>,
        interest: Interest,
        mut call: impl FnMut(BorrowedFd<'_>) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        macro_rules! attempt {
            ($io:ident) => {{
                ready!(if interest.is_readable() { $io.poll_read_ready(cx) } else { $io.poll_write_ready(cx) })?;
                $io.try_io(interest, || call($io.as_fd()))
            }};
        }
        loop {
            let result = match &self.transport {
                Transport::Tcp(io) => attempt!(io),
                Transport::Unix(io) => attempt!(io),
                Transport::Tls(_) => Err(io::ErrorKind::Unsupported.into()),
            };
            if !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return Poll::Ready(result);
            }
        }
    }

    /// Whether the socket has failed since it was last used.
    pub fn has_failed(&self) -> bool {
        !matches!(SockRef::from(self).take_error(), Ok(None))
    }

    /// Here or in the kernel, where they would turn a close into a reset.
    pub fn has_unread_bytes(&self) -> bool {
        !self.unread.is_empty() || rustix::io::ioctl_fionread(self).is_ok_and(|count| count > 0)
    }

    /// Ready if the socket has bytes to read, or has closed, or may have.
    pub fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &self.transport {
            Transport::Tcp(io) => io.poll_read_ready(cx),
            Transport::Unix(io) => io.poll_read_ready(cx),
            Transport::Tls(io) => io.get_ref().0.poll_readable(cx),
        }
    }

    /// Whether the other side has closed, even if bytes from before that are still unread.
    pub fn has_hung_up(&self) -> bool {
        let mut watched = [PollFd::new(self, PollFlags::RDHUP)];
        poll(&mut watched, Some(&Timespec::default())) == Ok(1)
    }

    /// Closes without losing what we wrote. A plain close resets if the other side is still sending, and a reset
    /// can destroy an answer that it has not read yet.
    pub async fn linger(mut self) {
        const SILENCE: Duration = Duration::from_secs(2);
        const LIMIT: Duration = Duration::from_secs(30);
        self.resets_on_drop = false;
        let discard = async {
            let _ = timeout(SILENCE, self.shutdown()).await;
            while let Ok(Ok(1..)) = timeout(SILENCE, poll_fn(|cx| self.poll_discard(cx))).await {}
        };
        let _ = timeout(LIMIT, discard).await;
    }

    fn poll_discard(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if let Transport::Tls(tls) = &mut self.transport {
            return tls.get_mut().0.poll_discard(cx);
        }
        let mut space = [MaybeUninit::uninit(); 32 * 1024];
        let mut read = ReadBuf::uninit(&mut space);
        self.poll_transport(cx, &mut read).map_ok(|()| read.filled().len())
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.transport {
            Transport::Tcp(io) => io.as_fd(),
            Transport::Unix(io) => io.as_fd(),
            Transport::Tls(io) => io.get_ref().0.as_fd(),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.resets_on_drop {
            let _ = SockRef::from(&*self).set_linger(Some(Duration::ZERO));
        } else if let Transport::Tls(tls) = &mut self.transport
            && let TlsStream::Client(tls) = &mut **tls
        {
            // Without `close_notify`, OpenSSL forgets the session, and many apps log an error.
            let _ = Pin::new(tls).poll_shutdown(&mut Context::from_waker(Waker::noop()));
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return self.poll_transport(cx, buf);
        }
        let count = self.unread.remaining().min(buf.remaining());
        buf.put_slice(&self.unread[..count]);
        self.skip(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        on_transport!(self, io => Pin::new(io).poll_write(cx, buf))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Transport::Tls(tls) = &mut self.transport {
            return Pin::new(tls).poll_write_vectored(cx, bufs);
        }
        // tokio would call `writev`, which takes the long way through the file layer, and glibc's, which adds atomics.
        let flags = if self.is_about_to_close { SendFlags::NOSIGNAL | SendFlags::MORE } else { SendFlags::NOSIGNAL };
        self.poll_call(cx, Interest::WRITABLE, |socket| match bufs {
            [only] => Ok(send(socket, only, flags)?),
            [head, body] if head.len() + body.len() <= SHORT_WRITE => {
                let mut space = [MaybeUninit::uninit(); SHORT_WRITE];
                let mut both = ReadBuf::uninit(&mut space);
                both.put_slice(head);
                both.put_slice(body);
                Ok(send(socket, both.filled(), flags)?)
            }
            _ => Ok(sendmsg(socket, bufs, &mut SendAncillaryBuffer::default(), flags)?),
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_transport!(self, io => Pin::new(io).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_transport!(self, io => Pin::new(io).poll_shutdown(cx))
    }
}
