//! What the login and the send phase both need of the budget: the cost of a head, and a wait that can be shed.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use http::{HeaderMap, Uri};

use crate::proxy::budget::{Cost, Lease, cost};
use crate::proxy::interrupt::Reason;
use crate::proxy::upstream::{Cause, Failure};

pub fn head_cost(target: Option<&Uri>, headers: &HeaderMap) -> Cost {
    let target = target.and_then(Uri::path_and_query).map_or(0, |target| target.as_str().len());
    let fields: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    cost::head(target + fields, headers.len())
}

/// A request that is revoked gets no answer, since its task is about to end. The caller pins `wait`, so that its
/// state is not held twice.
pub fn unless_shed<F: Future>(
    lease: &Lease,
    mut wait: Pin<&mut F>,
) -> impl Future<Output = Result<F::Output, Failure>> {
    poll_fn(move |cx| match lease.interrupt().reason() {
        Some(Reason::Revoked) => Poll::Pending,
        Some(_) => Poll::Ready(Err(Cause::Overloaded.because("the request was shed to make room"))),
        None => wait.as_mut().poll(cx).map(Ok),
    })
}
