//! hyper's HTTP/2 server cannot be told to reset a stream, and does not poll a body while the peer's window is closed.
//! Ending the stream's task resets it, so each task is tied to the lease of its request.
//!
//! Needed by the tests of stalled downloads over HTTP/2, in `tests/proxy/pressure.rs`.

use std::sync::{Arc, Mutex};

use hyper::rt::Executor;

use crate::proxy::budget::Lease;
use crate::proxy::interrupt::Interruptible;
use crate::sync::lock;

/// An executor for hyper, which starts a stream's task right after it has called the service.
#[derive(Clone, Default)]
pub struct StreamTasks(Arc<Mutex<Option<Arc<Lease>>>>);

impl StreamTasks {
    /// For the service, with the lease of the request that it was called for.
    pub fn tie_next_to(&self, lease: Arc<Lease>) {
        *lock(&self.0) = Some(lease);
    }
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for StreamTasks {
    fn execute(&self, future: F) {
        let lease = lock(&self.0).take();
        match lease {
            Some(lease) => tokio::spawn(Interruptible::new(lease, future)),
            None => tokio::spawn(future),
        };
    }
}
