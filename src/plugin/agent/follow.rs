//! The three watches: Nodes into the allow-list, the certificates into each Secret, and the address into the slices.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Node, Secret};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::sleep;

use super::address::{Addresses, FIELD_MANAGER};
use super::health::{Health, Task};
use super::state::{State, store};
use crate::control::agent::ALLOW_FILE;
use crate::kube_objects::agent::object_name;
use crate::kube_objects::names::DEVICE_LABEL;
use crate::plugin::api::{ApiConnection, ApiError};
use crate::plugin::nodes::NodeList;
use crate::plugin::object::Meta;
use crate::plugin::output::log;
use crate::text::counted;

pub const RETRY_DELAY: Duration = Duration::from_secs(3);
/// After a change, so that two writers who disagree cannot flood the API server.
const PATCH_DELAY: Duration = Duration::from_millis(50);

pub struct Follower<'a> {
    pub api: &'a ApiConnection,
    pub state: &'a State,
    pub addresses: Addresses<'a>,
    pub folder: &'a Path,
    pub health: &'a Health,
}

impl Follower<'_> {
    /// Never returns. Each watch starts over after its own errors, and holds up no other.
    pub async fn run(&self) {
        let namespaces = &self.state.credential.enrollment.namespaces;
        let secrets = namespaces.iter().map(|namespace| {
            self.retrying(Task::Secret(namespace.clone()), async |task| self.secret(task, namespace).await)
        });
        let slices = namespaces.iter().map(|namespace| {
            self.retrying(Task::Slices(namespace.clone()), async |task| self.slices(task, namespace).await)
        });
        let nodes = self.retrying(Task::Nodes, async |task| self.nodes(task).await);
        tokio::join!(join_all(slices), join_all(secrets), nodes);
    }

    async fn retrying(&self, task: Task, follow: impl AsyncFn(&Task) -> Result<(), String>) {
        loop {
            if let Err(problem) = follow(&task).await {
                self.health.record(&task, Err(problem));
            }
            sleep(RETRY_DELAY).await;
        }
    }

    fn events<K>(&self, api: Api<K>, config: watcher::Config) -> impl Stream<Item = Result<Event<K>, String>>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        watcher(api, config).map_err(|error| {
            format!("cannot watch {}: {}", K::plural(&()), ApiError::of_watch(error, &self.api.server))
        })
    }

    async fn nodes(&self, task: &Task) -> Result<(), String> {
        let mut events = pin!(self.events(Api::<Node>::all(self.api.client.clone()), watcher::Config::default()));
        let (mut list, mut is_whole) = (NodeList::new(false), false);
        while let Some(event) = events.next().await {
            match event? {
                Event::Init => (list, is_whole) = (NodeList::new(false), false),
                Event::InitDone => is_whole = true,
                Event::InitApply(node) | Event::Apply(node) => list.insert(&node),
                Event::Delete(node) => list.remove(&node),
            }
            // A part of the list would shut out the other nodes.
            if !is_whole {
                continue;
            }
            if list.is_empty() {
                return Err("no node has an address, so the allow-list stays as it is".into());
            }
            if store(self.folder, ALLOW_FILE, &list.to_allow_file(), 0o644)? {
                log(&format!("the allow-list now has {}", counted(list.len(), "node")));
            }
            self.health.record(task, Ok(()));
        }
        Ok(())
    }

    async fn secret(&self, task: &Task, namespace: &str) -> Result<(), String> {
        let secrets = Api::<Secret>::namespaced(self.api.client.clone(), namespace);
        let name = object_name(&self.state.credential.enrollment.device);
        let data = self.state.certificates.secret().map(|(key, text)| (key, ByteString(text.into())));
        let patch = Patch::Merge(json!({"data": BTreeMap::from(data.clone())}));
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let only_ours = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let (mut events, mut exists) = (pin!(self.events(secrets.clone(), only_ours)), false);
        while let Some(event) = events.next().await {
            let held = match event? {
                Event::InitApply(secret) | Event::Apply(secret) => secret.data.unwrap_or_default(),
                Event::Init => {
                    exists = false;
                    continue;
                }
                Event::InitDone if exists => continue,
                Event::InitDone | Event::Delete(_) => {
                    return Err(format!(
                        "the Secret {namespace}/{name} is missing; apply the output of `enroll` again"
                    ));
                }
            };
            exists = true;
            if data.iter().any(|(key, value)| held.get(*key) != Some(value)) {
                self.health.check_conflict(&self.state.credential.enrollment.device)?;
                if held.get("ca.crt").is_some_and(|roots| !self.state.certificates.has_authority_in(&roots.0)) {
                    self.health.note_takeover(task);
                }
                let patched = self.api.bounded(async || secrets.patch(&name, &params, &patch).await).await;
                patched.map_err(|error| format!("cannot fill the Secret {namespace}/{name}: {error}"))?;
                log(&format!("filled the Secret {namespace}/{name}"));
                self.health.restart_clock(task);
                sleep(PATCH_DELAY).await;
            }
            self.health.record(task, Ok(()));
        }
        Ok(())
    }

    async fn slices(&self, task: &Task, namespace: &str) -> Result<(), String> {
        let slices = Api::<EndpointSlice>::namespaced(self.api.client.clone(), namespace);
        let device = &self.state.credential.enrollment.device;
        let only_ours = watcher::Config::default().labels(&format!("{DEVICE_LABEL}={device}"));
        let (mut events, mut listed) = (pin!(self.events(slices.clone(), only_ours)), Vec::new());
        while let Some(event) = events.next().await {
            match event? {
                Event::Init | Event::Delete(_) => continue,
                Event::InitApply(slice) => {
                    listed.push(slice);
                    continue;
                }
                Event::Apply(slice) => listed.push(slice),
                Event::InitDone => {}
            }
            // All at once, so that one which fails delays no other.
            let results = join_all(listed.drain(..).map(|slice| self.point_here(&slices, slice))).await;
            results.into_iter().collect::<Result<(), _>>()?;
            self.health.record(task, Ok(()));
        }
        Ok(())
    }

    async fn point_here(&self, slices: &Api<EndpointSlice>, slice: EndpointSlice) -> Result<(), String> {
        let (namespace, name) = (slice.metadata.namespace(), slice.metadata.name());
        let failed = |why: String| format!("cannot set the address of the slice {namespace}/{name}: {why}");
        let Some(patch) = self.addresses.patch_for(&slice).map_err(failed)? else { return Ok(()) };
        self.health.check_conflict(&self.state.credential.enrollment.device)?;
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let apply = async || match slices.patch(name, &params, &Patch::Apply(&patch)).await {
            // The slice has changed meanwhile, and the watch brings its new version.
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            patched => patched.map(|_| true),
        };
        if self.api.bounded(apply).await.map_err(|error| failed(error.to_string()))? {
            log(&format!("the slice {namespace}/{name} points at {}", patch["endpoints"][0]["addresses"][0]));
            sleep(PATCH_DELAY).await;
        }
        Ok(())
    }
}
