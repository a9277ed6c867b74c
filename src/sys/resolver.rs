//! Looking up names. A static glibc loads the host's modules that `nsswitch.conf` names, and crashes in them, so every
//! look-up in either program must come through here.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Mutex, OnceLock};

use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::limits::is_out_of_descriptors;
use super::raw;
use crate::sync::lock;

/// How many different names are looked up at once. Each takes a thread and a reserved descriptor.
const MAX_LOOKUPS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupError {
    /// This process lacks a descriptor or a thread, which says nothing of the name.
    Shortage(&'static str),
    Unresolved(String),
}

type Answer = Result<Vec<SocketAddr>, LookupError>;
type PendingAnswer = watch::Receiver<Option<Answer>>;

static THREADS: Semaphore = Semaphore::const_new(MAX_LOOKUPS);
static PENDING: Mutex<BTreeMap<String, PendingAnswer>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Support {
    /// Whatever `nsswitch.conf` names.
    Full,
    FilesAndDns,
    None,
}

impl Support {
    /// Before 2.34, even `files` and `dns` are modules.
    fn of_static_glibc(version: &str) -> Self {
        let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
        if numbers[..] >= [2, 34][..] { Self::FilesAndDns } else { Self::None }
    }
}

fn support() -> Support {
    static SUPPORT: OnceLock<Support> = OnceLock::new();
    *SUPPORT.get_or_init(|| match raw::static_glibc_version().map(Support::of_static_glibc) {
        None => Support::Full,
        Some(Support::FilesAndDns) if raw::use_built_in_name_services() => Support::FilesAndDns,
        Some(_) => Support::None,
    })
}

/// Sets glibc up ahead of the first look-up, which may come when no descriptor is left to do it with.
pub fn prepare() {
    support();
}

/// Makes it safe for a library to look `host` up, or says why this build cannot.
pub fn permit(host: &str) -> Result<(), String> {
    if support() != Support::None || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
        return Ok(());
    }
    let version = raw::static_glibc_version().unwrap_or_default();
    Err(format!(
        "this build cannot look up {host}, since it is linked statically with glibc {version}; \
         give an IP address, or use a release file or a build made with glibc 2.34 or later"
    ))
}

/// What to add to the message of a look-up that failed.
pub fn advice() -> &'static str {
    match support() {
        Support::FilesAndDns => {
            "; a static build asks only /etc/hosts and DNS, not mDNS, so put the name in one of them or give an IP address"
        }
        _ => "",
    }
}

/// Without `HOME`, the standard library looks the user up.
#[cfg(feature = "kube")]
pub fn home_dir() -> Option<std::path::PathBuf> {
    match support() {
        Support::None => std::env::var_os("HOME").filter(|home| !home.is_empty()).map(Into::into),
        _ => std::env::home_dir(),
    }
}

/// All who ask for a name while it is being looked up share that look-up.
pub async fn resolve(name: &str, port: u16) -> Answer {
    permit(name).map_err(LookupError::Unresolved)?;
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
            false => LookupError::Unresolved(format!("{error}{}", advice())),
        }
    })
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::sync::mpsc;
    use std::task::{Context, Waker};

    use super::*;

    #[test]
    fn a_static_glibc_resolves_from_2_34_on() {
        let resolves = |version| Support::of_static_glibc(version) == Support::FilesAndDns;
        assert_eq!(["2.9", "2.23", "2.33", ""].map(resolves), [false; 4]);
        assert_eq!(["2.34", "2.41.9000", "3.0"].map(resolves), [true; 3]);
    }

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
