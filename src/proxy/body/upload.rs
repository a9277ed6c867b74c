//! How a request's body fares, for the request that it belongs to.

use std::sync::{Arc, OnceLock};

use tokio::sync::Notify;

use super::backlog::Backlog;
use crate::policy::refusal::Refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UploadEnd {
    /// The peer sent all of it.
    Whole,
    Refused(Refusal),
    /// The app stopped taking it.
    Abandoned,
}

pub struct Upload {
    pub backlog: Arc<Backlog>,
    end: OnceLock<UploadEnd>,
    ended: Notify,
}

impl Upload {
    pub(super) fn new() -> Self {
        Self { backlog: Backlog::new(None), end: OnceLock::new(), ended: Notify::new() }
    }

    /// The first end counts.
    pub(super) fn finish(&self, end: UploadEnd) {
        if self.end.set(end).is_ok() {
            self.ended.notify_one();
        }
    }

    pub fn is_whole(&self) -> bool {
        self.end.get() == Some(&UploadEnd::Whole)
    }

    /// Whether all of it has been written to the app.
    pub fn is_sent(&self) -> bool {
        self.is_whole() && self.backlog.is_empty()
    }

    /// Whether it ended before the peer had sent all of it.
    pub fn is_cut_short(&self) -> bool {
        self.end.get().is_some_and(|end| *end != UploadEnd::Whole)
    }

    pub fn refusal(&self) -> Option<Refusal> {
        if let Some(&UploadEnd::Refused(refusal)) = self.end.get() { Some(refusal) } else { None }
    }

    pub async fn ended(&self) {
        while self.end.get().is_none() {
            self.ended.notified().await;
        }
    }
}
