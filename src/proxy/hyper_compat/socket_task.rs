//! hyper's HTTP/2 client puts its socket into the first task that it starts, and not into the future that it returns.
//! Closing the socket while the app withholds its window needs that task.
//!
//! Needed by `an_upload_that_stalls_after_its_answer_is_cut`, over h2c.

use std::sync::{Arc, Mutex};

use hyper::rt::Executor;
use tokio::task::JoinHandle;

use crate::sync::lock;

/// An executor that remembers its first task.
#[derive(Clone, Default)]
pub struct SocketTask(Arc<Mutex<Option<JoinHandle<()>>>>);

impl SocketTask {
    pub fn take(&self) -> Option<JoinHandle<()>> {
        lock(&self.0).take()
    }
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for SocketTask {
    fn execute(&self, future: F) {
        let task = tokio::spawn(future);
        lock(&self.0).get_or_insert(task);
    }
}
