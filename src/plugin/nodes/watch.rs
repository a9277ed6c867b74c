//! Follows the nodes. An error at the start is fatal; a later one is logged, and the watch is retried.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::WatchParams;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use super::args::Args;
use super::list::NodeList;
use super::rbac::refused;
use crate::plugin::Error;
use crate::plugin::api::{ApiConnection, ApiError};
use crate::plugin::output::log;

/// After this long without an event, list again. That replaces a dead connection, and restores a deleted file.
const RELIST_AFTER: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

pub async fn follow(connection: &ApiConnection, args: &Args, first: NodeList) -> Result<(), Error> {
    let listen = |kind| signal(kind).map_err(|error| Error::Failed(format!("cannot handle signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);

    let api = Api::<Node>::all(connection.client.clone());
    let may_watch = async || api.watch(&WatchParams::default(), "0").await.map(drop);
    connection.bounded(may_watch).await.map_err(|error| refused(error, "watch"))?;

    let mut follower = Follower { connection, args, published: None, last_problem: None };
    follower.publish(&first)?;
    tokio::select! {
        () = follower.run(api) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

struct Follower<'a> {
    connection: &'a ApiConnection,
    args: &'a Args,
    published: Option<NodeList>,
    /// The last problem logged, so that a long outage takes one line.
    last_problem: Option<String>,
}

impl Follower<'_> {
    async fn run(&mut self, api: Api<Node>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            // Starting over after any fault, instead of resuming, also copes with a cluster restored from a backup.
            if let Err(Error::Failed(problem) | Error::Usage(problem)) = self.list_and_watch(api.clone()).await {
                if self.last_problem.as_ref() != Some(&problem) {
                    log(&format!("warning: {problem}; keeping the last list and trying again"));
                    self.last_problem = Some(problem);
                }
                pause = if started.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
                sleep(pause).await;
            }
        }
    }

    async fn list_and_watch(&mut self, api: Api<Node>) -> Result<(), Error> {
        let config = watcher::Config { label_selector: self.args.selector.clone(), ..watcher::Config::default() };
        let mut events = pin!(watcher(api, config));
        let mut list = NodeList::new(self.args.pod_cidrs);
        let mut listed = false;
        while let Ok(Some(event)) = timeout(RELIST_AFTER, events.next()).await {
            match event.map_err(|error| refused(ApiError::of_watch(error, &self.connection.server), "watch"))? {
                // A part of the list must not be published: it would shut out the other nodes.
                Event::Init => (list, listed) = (NodeList::new(self.args.pod_cidrs), false),
                Event::InitDone => listed = true,
                Event::InitApply(node) | Event::Apply(node) => list.insert(&node),
                Event::Delete(node) => list.remove(&node),
            }
            if listed {
                self.publish(&list)?;
                if self.last_problem.take().is_some() {
                    log("following the nodes again");
                }
            }
        }
        if listed { Ok(()) } else { Err(Error::Failed(format!("{} does not answer", self.connection.server))) }
    }

    fn publish(&mut self, list: &NodeList) -> Result<(), Error> {
        let changed = self.published.as_ref() != Some(list);
        if list.is_empty() {
            if changed {
                log(&format!("warning: {}", self.args.empty_list_message()));
            }
        } else if changed || self.args.write.is_some() {
            self.args.publish(list)?;
        }
        self.published = Some(list.clone());
        Ok(())
    }
}
