//! The objects in a proposed `kustomize build` output, given with `--next`, and the result of checking them.

use std::io::Read;
use std::path::Path;

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plugin::Error;
use crate::plugin::object::{Kind, ObjectRef, string};
use crate::text;

pub struct Plan(pub Vec<Planned>);

pub struct Planned {
    /// As the file names it. The namespace is empty where the file gives none.
    pub object: ObjectRef,
    pub labels: Value,
    pub annotations: Value,
    pub spec: Value,
    /// An EndpointSlice's, which has no spec.
    pub ports: Value,
}

impl Planned {
    /// Its labels and annotations, as they would be on the live object.
    pub fn marks(&self) -> ObjectMeta {
        let strings = |map: &Value| {
            Some(map.as_object()?.iter().map(|(key, value)| (key.clone(), string(value).to_owned())).collect())
        };
        ObjectMeta { labels: strings(&self.labels), annotations: strings(&self.annotations), ..ObjectMeta::default() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PlanDocument {
    api_version: String,
    kind: String,
    #[serde(default)]
    metadata: PlanMetadata,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    ports: Value,
    items: Option<Vec<PlanDocument>>,
}

#[derive(Default, Deserialize)]
struct PlanMetadata {
    name: Option<String>,
    namespace: Option<String>,
    #[serde(default)]
    labels: Value,
    #[serde(default)]
    annotations: Value,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = if path == Path::new("-") {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
        } else {
            std::fs::read(path)
        };
        let plan = bytes.map_err(|error| error.to_string()).and_then(|bytes| Self::parse(&text::decode_lossy(&bytes)));
        plan.map_err(|problem| Error::Usage(format!("--next {}: {problem}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        // The default budget is too small for a repository with CRDs. A snippet could show a Secret's values.
        let options = serde_saphyr::options! {
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_documents: 1_000_000, max_events: 100_000_000, max_nodes: 50_000_000, max_depth: 128,
            },
        };
        let mut documents: Vec<PlanDocument> = serde_saphyr::from_multiple_with_options(text, options)
            .map_err(|error| format!("this is not a stream of Kubernetes objects: {error}"))?;

        let mut objects = Vec::new();
        while let Some(PlanDocument { api_version, kind, metadata, spec, ports, items }) = documents.pop() {
            let found = Kind::from_api_version(&api_version, &kind);
            match (items, metadata.name) {
                _ if found.0 == "kustomize.config.k8s.io" => {
                    return Err("this is a kustomization file; give the output of `kustomize build`".into());
                }
                (Some(items), _) if kind.ends_with("List") => documents.extend(items),
                (_, Some(name)) => {
                    let object = found.named(&metadata.namespace.unwrap_or_default(), &name);
                    let PlanMetadata { labels, annotations, .. } = metadata;
                    objects.push(Planned { object, labels, annotations, spec, ports });
                }
                (_, None) => return Err(format!("a {kind} has no metadata.name")),
            }
        }
        if objects.is_empty() { Err("it holds no objects; did the build fail?".into()) } else { Ok(Self(objects)) }
    }
}

#[derive(Default, Serialize)]
pub struct Pruning {
    pub pruned: Vec<ObjectRef>,
    /// Dropped by the plan, but protected or paused, and so left in the cluster.
    pub left_behind: Vec<ObjectRef>,
    /// What the new route loses. These are among the problems too, or with `--allow-weaker` among the warnings.
    pub losses: Vec<String>,
    /// How many of the losses are only of a path without its final slash.
    #[serde(skip)]
    pub bare_paths: usize,
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl Pruning {
    pub fn passed(&self) -> bool {
        self.problems.is_empty()
    }
}
