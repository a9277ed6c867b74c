//! How requests tell their connection's task what happened. Over HTTP/2 they run in other tasks.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::sync::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestEvent {
    /// hyper has parsed a head.
    RequestBegan,
    /// A [`Work`] was made.
    WorkBegan,
    /// A response turned out to be a stream that is not meant to end.
    WorkBecameEndless,
    WorkEnded {
        was_endless: bool,
    },
    /// The response under way says `Connection: close`.
    LastResponse,
    /// A request's body was not read to its end, so the peer may still be sending.
    BodyAbandoned,
    /// A response that only a close can end was cut short, so the close must be a reset.
    ResponseCut,
}

#[derive(Default)]
pub struct Mailbox {
    inbox: Mutex<Inbox>,
    /// The task is running, and will empty the inbox before it sleeps, so a report need not wake it.
    is_task_running: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    reports: Vec<RequestEvent>,
    task: Option<Waker>,
}

impl Mailbox {
    pub fn set_task(&self, task: Waker) {
        lock(&self.inbox).task = Some(task);
    }

    pub fn report(&self, reports: &[RequestEvent]) {
        let mut inbox = lock(&self.inbox);
        inbox.reports.extend_from_slice(reports);
        if !self.is_task_running.load(Relaxed) {
            inbox.task.iter().for_each(Waker::wake_by_ref);
        }
    }

    pub fn wake(&self) {
        lock(&self.inbox).task.iter().for_each(Waker::wake_by_ref);
    }

    /// For the task, before it polls hyper. [`Self::receive_before_sleep`] must follow.
    pub fn expect_reports(&self) {
        self.is_task_running.store(true, Relaxed);
    }

    pub fn receive(&self, receiver: impl FnMut(RequestEvent)) {
        lock(&self.inbox).reports.drain(..).for_each(receiver);
    }

    /// As [`Self::receive`], and any later report wakes the task.
    pub fn receive_before_sleep(&self, receiver: impl FnMut(RequestEvent)) {
        let mut inbox = lock(&self.inbox);
        inbox.reports.drain(..).for_each(receiver);
        self.is_task_running.store(false, Relaxed);
    }
}

/// Part of a request that is still under way. A connection is idle once it has none.
pub struct Work {
    mailbox: Arc<Mailbox>,
    is_endless: bool,
}

impl Work {
    pub fn begin_request(mailbox: Arc<Mailbox>) -> Self {
        mailbox.report(&[RequestEvent::RequestBegan, RequestEvent::WorkBegan]);
        Self { mailbox, is_endless: false }
    }

    /// For a part that may outlast this one, such as an upload.
    pub fn another(&self) -> Self {
        self.report(RequestEvent::WorkBegan);
        Self { mailbox: self.mailbox.clone(), is_endless: false }
    }

    pub fn report(&self, report: RequestEvent) {
        self.mailbox.report(&[report]);
    }

    pub fn is_endless(&self) -> bool {
        self.is_endless
    }

    pub fn mark_endless(&mut self) {
        self.is_endless = true;
        self.report(RequestEvent::WorkBecameEndless);
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.report(RequestEvent::WorkEnded { was_endless: self.is_endless });
    }
}
