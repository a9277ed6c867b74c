//! Threads for work that may block. Each kind of work has its own pool, so a stuck job delays only its own kind.

use std::io;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

#[derive(Clone)]
pub struct BlockingPool {
    name: &'static str,
    threads: Arc<Semaphore>,
}

impl BlockingPool {
    pub fn new(name: &'static str, max_threads: usize) -> Self {
        Self { name, threads: Arc::new(Semaphore::new(max_threads)) }
    }

    /// Starts a periodic job, unless the pool is full. The next period makes up for one that is skipped.
    pub fn start_if_free(&self, job: impl FnOnce() + Send + 'static) {
        if let Ok(permit) = self.threads.clone().try_acquire_owned() {
            let _ = self.spawn(permit, job);
        }
    }

    /// Waits for a free thread, and then for the job. A started job keeps its thread even if the caller times out.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let permit = self.threads.clone().acquire_owned().await.map_err(io::Error::other)?;
        let (reply, result) = oneshot::channel();
        self.spawn(permit, move || drop(reply.send(job())))?;
        result.await.map_err(|_| io::Error::other("the thread ended without a result"))
    }

    fn spawn(&self, permit: OwnedSemaphorePermit, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let work = move || {
            job();
            drop(permit);
        };
        std::thread::Builder::new().name(self.name.into()).spawn(work).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn nothing_piles_up_behind_a_stuck_job() {
        let pool = BlockingPool::new("test", 1);
        let ((release, stuck), (report, skipped_jobs)) = (mpsc::channel::<()>(), mpsc::channel());
        pool.start_if_free(move || _ = stuck.recv());
        pool.start_if_free(move || report.send(()).unwrap());
        assert!(skipped_jobs.recv().is_err(), "the second job ran");
        drop(release);
        assert_eq!(pool.run(|| 7).await.unwrap(), 7);
    }
}
