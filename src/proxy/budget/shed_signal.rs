//! Tells the tasks that use a lease that it was shed.

use std::sync::Mutex;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;

use crate::sync::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shed {
    No,
    /// An idle connection may take the time to say GOAWAY.
    Gracefully,
    AtOnce,
}

#[derive(Default)]
pub struct ShedSignal {
    state: AtomicU8,
    wakers: Mutex<Vec<Waker>>,
}

impl ShedSignal {
    pub fn get(&self) -> Shed {
        [Shed::No, Shed::Gracefully, Shed::AtOnce][usize::from(self.state.load(Acquire))]
    }

    pub fn set(&self, shed: Shed) {
        self.state.store(shed as u8, Release);
    }

    pub fn subscribe(&self, waker: Waker) {
        lock(&self.wakers).push(waker);
    }

    pub fn wake(&self) {
        let wakers = lock(&self.wakers).clone();
        wakers.into_iter().for_each(Waker::wake);
    }
}
