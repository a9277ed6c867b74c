//! hyper's HTTP/1 client is a future that expects a task of its own. That costs each request two switches between tasks,
//! and puts the socket out of the request's reach. So the request that uses a connection polls it.
//!
//! Needed by the benchmark's `http` row, and by `an_upgrade_becomes_a_tunnel`.

use std::pin::Pin;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::app_io::AppIo;
use super::shared_io::SharedIo;
use crate::proxy::body::RequestBody;
use crate::sync::lock;

type HyperConnection = http1::Connection<TokioIo<SharedIo<Arc<Mutex<AppIo>>>>, RequestBody>;

/// After this many polls in a row, other tasks get their turn.
const MAX_POLLS: usize = 4;

const AWAKE: u8 = 0;
const WOKEN: u8 = 1;
const ASLEEP: u8 = 2;

/// Remembers that hyper wants a poll, and passes that on only while a request sleeps on it.
struct Signal {
    state: AtomicU8,
    request: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, AcqRel) == ASLEEP {
            self.request.wake();
        }
    }
}

pub struct Driver {
    /// `None` once hyper is done with the socket.
    connection: Option<HyperConnection>,
    io: Arc<Mutex<AppIo>>,
    signal: Arc<Signal>,
    waker: Waker,
}

impl Driver {
    pub fn new(connection: HyperConnection, io: Arc<Mutex<AppIo>>) -> Self {
        let signal = Arc::new(Signal { state: WOKEN.into(), request: AtomicWaker::new() });
        Self { connection: Some(connection), io, waker: signal.clone().into(), signal }
    }

    /// Polls `wanted`, which waits for something that the connection delivers, and the connection as often as needed.
    pub fn poll_with<T>(&mut self, cx: &Context<'_>, mut wanted: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        for _ in 0..MAX_POLLS {
            if let Poll::Ready(value) = wanted(&mut Context::from_waker(&self.waker)) {
                return Poll::Ready(value);
            }
            if !self.catch_up() && self.sleep(cx) {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Runs the connection to its end, for a task of its own.
    pub fn poll_to_end(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.catch_up();
        if self.connection.is_none() {
            return Poll::Ready(());
        }
        if !self.sleep(cx) {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Polls the connection if it has asked for that, and returns whether it had.
    pub fn catch_up(&mut self) -> bool {
        let was_woken = self.signal.state.swap(AWAKE, AcqRel) == WOKEN;
        if was_woken
            && let Some(connection) = &mut self.connection
            && Pin::new(connection).poll(&mut Context::from_waker(&self.waker)).is_ready()
        {
            self.stop();
        }
        was_woken
    }

    /// Returns `false` if the connection has asked for a poll in the meantime.
    fn sleep(&self, cx: &Context<'_>) -> bool {
        self.signal.request.register(cx.waker());
        self.signal.state.compare_exchange(AWAKE, ASLEEP, AcqRel, Acquire).is_ok()
    }

    /// Takes hyper off the socket. What it read and did not use goes back into the stream.
    pub fn stop(&mut self) {
        if let Some(connection) = self.connection.take() {
            let unread = connection.into_parts().read_buf;
            lock(&self.io).stream.put_back(&unread);
        }
    }
}
