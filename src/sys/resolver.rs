//! Looking up names, on a bounded number of threads.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Mutex;

use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::limits::is_out_of_descriptors;
use crate::sync::lock;

/// How many different names are looked up at once. Each takes a thread and a reserved descriptor.
const MAX_LOOKUPS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupError {
    /// This process is out of descriptors or threads, so the name may well be valid.
    Shortage(&'static str),
    Unresolved(String),
}

type Answer = Result<Vec<SocketAddr>, LookupError>;
type PendingAnswer = watch::Receiver<Option<Answer>>;

static THREADS: Semaphore = Semaphore::const_new(MAX_LOOKUPS);
static PENDING: Mutex<BTreeMap<String, PendingAnswer>> = Mutex::new(BTreeMap::new());

/// What to add to the message of a look-up that failed.
pub const ADVICE: &str = if cfg!(target_feature = "crt-static") {
    "; a static build asks only /etc/hosts and DNS, not mDNS, so put the name in one of them or give an IP address"
} else {
    ""
};

/// Concurrent requests for one name share a look-up.
pub async fn resolve(name: &str, port: u16) -> Answer {
    let mut addresses = shared(name, look_up).await?;
    addresses.iter_mut().for_each(|address| address.set_port(port));
    Ok(addresses)
}

async fn shared(name: &str, look_up: impl FnOnce(&str) -> Answer + Send + 'static) -> Answer {
    const NO_THREAD: LookupError = LookupError::Shortage("doorstep itself cannot start a thread");
    let pending = lock(&PENDING).get(name).cloned();
    let mut pending = match pending {
        Some(pending) => pending,
        None => join_or_start(name, THREADS.acquire().await.map_err(|_| NO_THREAD)?, look_up).map_err(|_| NO_THREAD)?,
    };
    pending.wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone()).unwrap_or(Err(NO_THREAD))
}

fn join_or_start(
    name: &str,
    thread: SemaphorePermit<'static>,
    look_up: impl FnOnce(&str) -> Answer + Send + 'static,
) -> io::Result<PendingAnswer> {
    let mut all = lock(&PENDING);
    if let Some(pending) = all.get(name) {
        return Ok(pending.clone());
    }
    let ((reply, pending), own_name) = (watch::channel(None), name.to_owned());
    std::thread::Builder::new().name("resolver".into()).spawn(move || {
        let answer = look_up(&own_name);
        lock(&PENDING).remove(&own_name);
        reply.send_replace(Some(answer));
        drop(thread);
    })?;
    all.insert(name.to_owned(), pending.clone());
    Ok(pending)
}

fn look_up(name: &str) -> Answer {
    (name, 0).to_socket_addrs().map(Iterator::collect).map_err(|error| {
        // When glibc cannot open a file or a socket, it may say only that the name is unknown.
        let spare = eventfd(0, EventfdFlags::CLOEXEC).map_err(io::Error::from);
        match is_out_of_descriptors(&error) || spare.is_err_and(|error| is_out_of_descriptors(&error)) {
            true => LookupError::Shortage("doorstep itself has no file descriptor left"),
            false => LookupError::Unresolved(format!("{error}{ADVICE}")),
        }
    })
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::sync::mpsc;
    use std::task::{Context, Waker};

    use super::*;

    #[tokio::test]
    async fn a_name_that_hangs_is_looked_up_once_and_delays_no_other() {
        let answer = |port| Ok(vec![SocketAddr::from(([127, 0, 0, 1], port))]);
        let (release, hang) = mpsc::channel::<()>();
        let first = shared("slow", move |_| hang.recv().map_or(answer(1), |()| answer(0)));
        let mut waiting: Vec<Pin<Box<dyn Future<Output = Answer>>>> = vec![Box::pin(first)];
        waiting.extend((0..1000).map(|_| Box::pin(shared("slow", move |_| answer(2))) as _));
        for request in &mut waiting {
            assert!(request.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        assert_eq!(shared("quick", move |_| answer(3)).await, answer(3));
        drop(release);
        for request in waiting {
            assert_eq!(request.await, answer(1));
        }
        assert_eq!(shared("slow", move |_| answer(4)).await, answer(4), "an answer is not kept");
    }
}
