//! Bytes one way between two streams. It takes from the source only what the receiver accepts, so while it is blocked it
//! holds at most a pipe or one small read, and while it is quiet nothing.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::pipe::{CAPACITY, Pipe, Pipes};
use crate::proxy::budget::cost::MAX_UNSENT;
use crate::proxy::stream::Stream;

/// Below this, reading and writing is cheaper than a pipe or a peek.
const BULK: usize = 16 * 1024;
const PEEK_SIZE: usize = 64 * 1024;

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
    pipe: Option<Pipe>,
    is_bulk: bool,
    is_blocked: bool,
}

impl Pump {
    /// Runs until the source closes.
    pub fn endless() -> Self {
        Self { is_bulk: false, ..Self::exactly(u64::MAX) }
    }

    /// Never takes a byte beyond `length`, so whatever follows stays in the source.
    pub fn exactly(length: u64) -> Self {
        Self { remaining: length, written: 0, pipe: None, is_bulk: true, is_blocked: false }
    }

    /// The bytes written since the last call.
    pub fn take_written(&mut self) -> u64 {
        std::mem::take(&mut self.written)
    }

    /// Whether the latest poll stopped because the receiver would take no more.
    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, from: &mut Stream, to: &mut Stream, pipes: &Pipes) -> Poll<PumpEnd> {
        self.is_blocked = false;
        let end = loop {
            match self.poll_step(cx, from, to, pipes) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(PumpEnd::Done)) => break Poll::Ready(PumpEnd::Done),
                Poll::Ready(Err(end)) => return Poll::Ready(end),
                Poll::Pending if self.is_blocked => return Poll::Pending,
                Poll::Pending => break Poll::Pending,
            }
        };
        // TLS may still hold what it was given.
        let flushed = Pin::new(&mut *to).poll_flush(cx);
        self.is_blocked = flushed.is_pending();
        if ready!(flushed).is_err() {
            return Poll::Ready(PumpEnd::WriteFailed);
        }
        if end.is_ready() {
            to.limit_unsent(MAX_UNSENT);
        }
        end
    }

    fn poll_step(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Stream,
        to: &mut Stream,
        pipes: &Pipes,
    ) -> Poll<Result<(), PumpEnd>> {
        if let Some(pipe) = &mut self.pipe {
            let drained = pipe.poll_drain(cx, to);
            ready!(self.note_write(drained))?;
            self.pipe.take_if(|pipe| pipe.is_empty()).into_iter().for_each(|pipe| pipes.give_back(pipe));
            return Poll::Ready(Ok(()));
        }
        let most = self.remaining.min(CAPACITY as u64) as usize;
        if most == 0 {
            return Poll::Ready(Err(PumpEnd::Done));
        }
        let pipe = if self.is_bulk && from.is_bare() && !to.is_tls() { pipes.borrow() } else { None };
        let taken = if let Some(mut pipe) = pipe {
            // The usual bound would cut each splice short.
            to.limit_unsent(CAPACITY as u32);
            let filled = pipe.poll_fill(cx, from, most);
            if pipe.is_empty() {
                pipes.give_back(pipe)
            } else {
                self.pipe = Some(pipe)
            }
            let count = ready!(filled).map_err(|_| PumpEnd::ReadFailed)?;
            // A splice of nothing is confirmed by a read, which alone can tell the end from urgent data.
            self.is_bulk = count >= BULK;
            count
        } else if !from.is_bare() {
            ready!(self.poll_copy_buffered(cx, from, to, most))?
        } else if self.is_bulk {
            to.limit_unsent(MAX_UNSENT);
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
