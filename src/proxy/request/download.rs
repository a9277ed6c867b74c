//! A large response's body, from the app's socket straight to the peer's.

use std::task::{Context, Poll, ready};

use super::exchange::Exchange;
use crate::proxy::budget::Direction;
use crate::proxy::relay::{Pump, PumpEnd};
use crate::proxy::stream::Stream;
use crate::proxy::upstream::Cause;

/// It begins once hyper has written the response's head.
pub struct Download {
    pump: Pump,
    exchange: Exchange,
}

impl Download {
    pub(super) fn new(length: u64, exchange: Exchange) -> Self {
        Self { pump: Pump::exactly(length), exchange }
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, peer: &mut Stream) -> Poll<PumpEnd> {
        let exchange = &mut self.exchange;
        let (mut end, mut written) = (Poll::Ready(PumpEnd::ReadFailed), 0);
        if let Some(connection) = &mut exchange.connection {
            connection.relay_body(|app| {
                end = self.pump.poll(cx, app, peer, &exchange.app.upstream.pipes);
                written = self.pump.take_written();
                written
            });
        }
        exchange.body_bytes += written;
        exchange.app.stats.bytes_sent.add(written);
        exchange.lease.note_progress(written + self.pump.bytes_taken(cx, peer));
        exchange.set_held_up(self.pump.is_blocked());
        exchange.lease.set_blocked(Direction::ToPeer, self.pump.is_blocked());
        match ready!(end) {
            PumpEnd::Done => exchange.complete(),
            PumpEnd::SourceClosed => exchange.note_cut(&Cause::BodyCut.because("it closed the connection")),
            PumpEnd::ReadFailed => exchange.note_cut(&Cause::BodyCut.because("the connection failed")),
            PumpEnd::WriteFailed => {}
        }
        end
    }
}
