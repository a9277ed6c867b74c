//! Bytes one way between two streams. It takes from the source only what the receiver accepts, so while it is blocked it
//! holds at most a pipe or one small read, and while it is quiet nothing.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::pipe::{CAPACITY, MAX_UNSENT_SPLICED, Pipe, Pipes};
use crate::proxy::budget::cost::MAX_UNSENT;
use crate::proxy::stream::Stream;

/// Below this, reading and writing is cheaper than a pipe or a peek.
const BULK: usize = 16 * 1024;
const PEEK_SIZE: usize = 64 * 1024;
/// A fast source pauses after every burst. Giving the pipe back each time would cost three more system calls.
const KEEP_PIPE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PumpEnd {
    /// All the bytes that were asked for are written.
    Done,
    SourceClosed,
    ReadFailed,
    WriteFailed,
}

pub struct Pump {
    /// How many more bytes to take from the source.
    remaining: u64,
    written: u64,
    /// Kept while it holds bytes, or while the receiver's socket may hold more than usual, since its cost covers both.
    pipe: Option<Box<Pipe>>,
    /// Runs from the source's first pause with this pipe.
    pipe_timer: Option<Pin<Box<Sleep>>>,
    /// The most unsent bytes that the receiver's socket takes during a splice.
    max_unsent: u32,
    is_bulk: bool,
    /// A tunnel reads its short messages. A body only peeks, so that its bytes stay in the kernel while it is blocked.
    is_tunnel: bool,
    is_blocked: bool,
    /// The source has paused, and the receiver's socket still holds more than its usual bound.
    is_settling: bool,
}

impl Pump {
    /// Runs until the source closes.
    pub fn endless() -> Self {
        Self { is_bulk: false, is_tunnel: true, ..Self::exactly(u64::MAX) }
    }

    /// Never takes a byte beyond `length`, so whatever follows stays in the source.
    pub fn exactly(length: u64) -> Self {
        Self {
            remaining: length,
            written: 0,
            pipe: None,
            pipe_timer: None,
            max_unsent: MAX_UNSENT_SPLICED,
            is_bulk: true,
            is_tunnel: false,
            is_blocked: false,
            is_settling: false,
        }
    }

    /// For when a timeout starts at the last write, so that little may be left unsent then.
    pub fn in_small_steps(self) -> Self {
        Self { max_unsent: MAX_UNSENT, ..self }
    }

    /// The bytes written since the last call.
    pub fn take_written(&mut self) -> u64 {
        std::mem::take(&mut self.written)
    }

    /// Whether the latest poll stopped because the receiver would take no more.
    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    /// Call this after each poll. Returns bytes that were written earlier, and that the receiver has now taken.
    pub fn bytes_taken(&mut self, cx: &mut Context<'_>, to: &Stream) -> u64 {
        self.pipe.as_mut().filter(|_| self.is_blocked).map_or(0, |pipe| pipe.sampler.bytes_taken(cx, to).into())
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, from: &mut Stream, to: &mut Stream, pipes: &Pipes) -> Poll<PumpEnd> {
        self.is_blocked = false;
        let end = loop {
            match self.poll_step(cx, from, to, pipes) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(PumpEnd::Done)) => break Poll::Ready(PumpEnd::Done),
                Poll::Ready(Err(PumpEnd::SourceClosed)) if self.pipe.is_some() => {
                    break Poll::Ready(PumpEnd::SourceClosed);
                }
                Poll::Ready(Err(end)) => return Poll::Ready(end),
                Poll::Pending if self.is_blocked => return Poll::Pending,
                Poll::Pending => break Poll::Pending,
            }
        };
        if let Some(pipe) = self.pipe.as_mut().filter(|_| end.is_pending() && !self.is_settling) {
            ready!(pipe.pace.poll_batch(cx, from, self.remaining));
            ready!(self.pipe_timer.get_or_insert_with(|| Box::pin(sleep(KEEP_PIPE))).as_mut().poll(cx));
        }
        self.pipe_timer = None;
        from.wake_after(0);
        if ready!(self.poll_return_pipe(cx, to, pipes)).is_err() {
            return Poll::Ready(PumpEnd::WriteFailed);
        }
        // TLS may still hold what it was given.
        let flushed = Pin::new(&mut *to).poll_flush(cx);
        self.is_blocked = flushed.is_pending();
        if ready!(flushed).is_err() {
            return Poll::Ready(PumpEnd::WriteFailed);
        }
        end
    }

    /// Ready once the receiver's socket is within its usual bound again.
    fn poll_return_pipe(&mut self, cx: &mut Context<'_>, to: &mut Stream, pipes: &Pipes) -> Poll<io::Result<()>> {
        if to.unsent_limit() > MAX_UNSENT || self.is_settling {
            to.limit_unsent(MAX_UNSENT);
            let room = to.poll_room(cx);
            (self.is_settling, self.is_blocked) = (room.is_pending(), room.is_pending());
            ready!(room)?;
        }
        self.pipe.take().into_iter().for_each(|pipe| pipes.give_back(pipe));
        Poll::Ready(Ok(()))
    }

    fn poll_step(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Stream,
        to: &mut Stream,
        pipes: &Pipes,
    ) -> Poll<Result<(), PumpEnd>> {
        if let Some(pipe) = self.pipe.as_mut().filter(|pipe| !pipe.is_empty()) {
            let drained = pipe.poll_drain(cx, to);
            ready!(self.note_write(drained))?;
            return Poll::Ready(Ok(()));
        }
        let most = self.remaining.min(CAPACITY as u64) as usize;
        if most == 0 {
            return Poll::Ready(Err(PumpEnd::Done));
        }
        if let Some(pipe) = &self.pipe {
            // TLS may still hold what it was given, and the source may now pause.
            let flushed = Pin::new(&mut *to).poll_flush(cx);
            self.is_blocked = flushed.is_pending();
            ready!(flushed).map_err(|_| PumpEnd::WriteFailed)?;
            if pipe.has_source_failed {
                return Poll::Ready(Err(PumpEnd::ReadFailed));
            }
        }
        let wants_pipe = self.is_bulk && from.unread().is_empty();
        if wants_pipe && self.pipe.is_none() {
            self.pipe = pipes.borrow();
        }
        let taken = if let Some(pipe) = self.pipe.as_mut().filter(|_| wants_pipe) {
            let filled = match from.is_tls() || to.is_tls() {
                true => pipe.poll_read_from(cx, from, most),
                false => pipe.poll_splice_from(cx, from, most),
            };
            let count = ready!(filled).map_err(|_| PumpEnd::ReadFailed)?;
            // A body's end passes under the usual bound, so that nothing is left to wait for once it is written.
            let is_near_end = self.remaining - (count as u64) < CAPACITY as u64;
            to.limit_unsent(if is_near_end { MAX_UNSENT } else { self.max_unsent });
            self.is_settling = false;
            // A splice of nothing is confirmed by a read, which alone can tell the end from urgent data.
            self.is_bulk = count >= BULK;
            count
        } else if !from.is_bare() {
            ready!(self.poll_copy_buffered(cx, from, to, most))?
        } else if self.is_bulk || !self.is_tunnel {
            ready!(self.poll_copy_peeked(cx, from, to, most))?
        } else {
            ready!(self.poll_copy_small(cx, from, to, most))?
        };
        self.remaining -= taken as u64;
        Poll::Ready(Ok(()))
    }

    /// From what was read ahead, or from TLS's own buffer.
    fn poll_copy_buffered(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Stream,
        to: &mut Stream,
        most: usize,
    ) -> Poll<Result<usize, PumpEnd>> {
        let bytes = ready!(from.poll_buffered(cx)).map_err(|_| PumpEnd::ReadFailed)?;
        let count = ready!(self.poll_write(cx, to, &bytes[..bytes.len().min(most)]))?;
        self.is_bulk |= bytes.len() >= BULK;
        from.consume(count);
        Poll::Ready(Ok(count))
    }

    /// What the receiver does not take stays in the kernel.
    #[inline(never)]
    fn poll_copy_peeked(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Stream,
        to: &mut Stream,
        most: usize,
    ) -> Poll<Result<usize, PumpEnd>> {
        let mut space = [MaybeUninit::uninit(); PEEK_SIZE];
        let bytes = ready!(from.poll_peek(cx, &mut space[..most.min(PEEK_SIZE)])).map_err(|_| PumpEnd::ReadFailed)?;
        let count = ready!(self.poll_write(cx, to, bytes))?;
        self.is_bulk = bytes.len() >= BULK;
        from.discard_peeked(&mut bytes[..count]).map_err(|_| PumpEnd::ReadFailed)?;
        Poll::Ready(Ok(count))
    }

    /// Passes through the stack. Only what the receiver does not take goes to the heap.
    #[inline(never)]
    fn poll_copy_small(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Stream,
        to: &mut Stream,
        most: usize,
    ) -> Poll<Result<usize, PumpEnd>> {
        let mut space = [MaybeUninit::uninit(); BULK];
        let mut read = ReadBuf::uninit(&mut space[..most.min(BULK)]);
        ready!(Pin::new(&mut *from).poll_read(cx, &mut read)).map_err(|_| PumpEnd::ReadFailed)?;
        self.is_bulk = read.filled().len() == BULK;
        let written = self.poll_write(cx, to, read.filled());
        from.put_back(&read.filled()[if let Poll::Ready(Ok(count)) = written { count } else { 0 }..]);
        written
    }

    /// No bytes mean that the source has closed.
    fn poll_write(&mut self, cx: &mut Context<'_>, to: &mut Stream, bytes: &[u8]) -> Poll<Result<usize, PumpEnd>> {
        if bytes.is_empty() {
            return Poll::Ready(Err(PumpEnd::SourceClosed));
        }
        self.note_write(Pin::new(to).poll_write(cx, bytes))
    }

    fn note_write(&mut self, written: Poll<io::Result<usize>>) -> Poll<Result<usize, PumpEnd>> {
        self.is_blocked = written.is_pending();
        let count = ready!(written).ok().filter(|&count| count > 0).ok_or(PumpEnd::WriteFailed)?;
        self.written += count as u64;
        Poll::Ready(Ok(count))
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::io::AsyncWriteExt;
    use tokio::net::UnixStream;

    use super::*;
    use crate::proxy::budget::{Budget, Share};

    #[tokio::test]
    async fn a_blocked_body_that_came_in_small_pieces_holds_none_of_them() {
        let ((mut sender, from), (to, _receiver)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        to.writable().await.unwrap();
        let (mut from, mut to) = (Stream::unix(from), Stream::unix(to));
        let (mut pump, pipes) = (Pump::exactly(1 << 30), Pipes::new(Share::new(Budget::new(), "app")));
        while !pump.is_blocked() {
            sender.write_all(&[0; 1000]).await.unwrap();
            tokio::task::yield_now().await;
            assert!(poll_fn(|cx| Poll::Ready(pump.poll(cx, &mut from, &mut to, &pipes))).await.is_pending());
        }
        assert!(pump.take_written() > 10_000);
        assert_eq!(from.unread().len(), 0);
    }
}
