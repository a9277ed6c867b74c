//! Bounds the guesses that are made to wait, so that they never take the room of those who are logged in.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::proxy::budget::Cost;
use crate::sync::lock;

/// What a waiting request with a small head holds, its connection included. A larger one takes several seats.
const SEAT_BYTES: u64 = 32 << 10;
const MAX_SEATS: u64 = 512;

#[derive(Default)]
pub struct WaitingRoom(Mutex<Seats>);

#[derive(Default)]
struct Seats {
    taken: u64,
    next_number: u64,
    /// By order of arrival, each with its size. Dropping the sender ends the wait.
    waiting: BTreeMap<u64, (u64, oneshot::Sender<()>)>,
}

/// How much of the room a request takes, and how large the room is.
#[derive(Clone, Copy)]
pub struct Ticket {
    seats: u64,
    capacity: u64,
}

impl Ticket {
    /// `limits` are the budget's, of which the room takes a quarter.
    pub fn new(head: Cost, limits: Cost) -> Self {
        let capacity = limits.connections.min(limits.descriptors).min(limits.memory / SEAT_BYTES) / 4;
        Self { seats: 1 + head.memory / SEAT_BYTES, capacity: capacity.clamp(2, MAX_SEATS) }
    }
}

struct Seat<'a>(&'a WaitingRoom, u64);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut seats = lock(&self.0.0);
        seats.taken -= seats.waiting.remove(&self.1).map_or(0, |(size, _)| size);
    }
}

impl WaitingRoom {
    /// `None` if the wait was cut short for a newcomer. A newcomer is never refused, since its password may be right.
    pub async fn wait<T>(&self, ticket: Ticket, until: impl Future<Output = T>) -> Option<T> {
        let evicted = async {
            let (sender, eviction) = oneshot::channel();
            let _seat = self.enter(ticket, sender);
            let _ = eviction.await;
        };
        tokio::select! {
            biased;
            value = until => Some(value),
            () = evicted => None,
        }
    }

    fn enter(&self, Ticket { seats: size, capacity }: Ticket, sender: oneshot::Sender<()>) -> Seat<'_> {
        let mut seats = lock(&self.0);
        while seats.taken + size > capacity
            && let Some((_, (freed, _))) = seats.waiting.pop_first()
        {
            seats.taken -= freed;
        }
        let number = seats.next_number;
        (seats.taken, seats.next_number) = (seats.taken + size, number + 1);
        seats.waiting.insert(number, (size, sender));
        Seat(self, number)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    #[test]
    fn a_full_room_ends_the_longest_wait() {
        let (room, mut cx) = (WaitingRoom::default(), Context::from_waker(Waker::noop()));
        let wait = || Box::pin(room.wait(Ticket { seats: 1, capacity: 2 }, std::future::pending::<()>()));
        let mut waits = [wait(), wait(), wait()];
        assert!(waits.iter_mut().all(|wait| wait.as_mut().poll(&mut cx).is_pending()));
        // One that need not wait takes no seat.
        assert_eq!(pin!(room.wait(Ticket { seats: 1, capacity: 2 }, async { 7 })).poll(&mut cx), Poll::Ready(Some(7)));
        assert_eq!(
            waits.each_mut().map(|wait| wait.as_mut().poll(&mut cx)),
            [Poll::Ready(None), Poll::Pending, Poll::Pending]
        );
        drop(waits);
        assert_eq!(lock(&room.0).taken, 0);
    }
}
