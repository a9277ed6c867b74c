//! A Traefik that runs in the cluster, with as much of its static configuration as its pod template shows.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::plugin::api::{ApiError, Cluster};
use crate::plugin::object::{DEPLOYMENT, Kind, Object, ObjectRef, find, string};

pub struct TraefikInstance {
    pub object: ObjectRef,
    /// From the image's tag, if that has one.
    pub version: Option<[u32; 3]>,
    /// By name in lower case, from the flags and the variables.
    options: BTreeMap<String, String>,
}

pub async fn fetch(cluster: &Cluster) -> Result<Vec<TraefikInstance>, ApiError> {
    let mut found = Vec::new();
    for kind in [DEPLOYMENT, Kind("apps", "DaemonSet")].into_iter().filter(|kind| cluster.catalog.find(*kind).is_ok()) {
        for workload in cluster.list::<Object>(kind, None).await? {
            let containers = find(&workload.spec, "template.spec.containers").into_iter();
            found.extend(
                containers.filter_map(|container| TraefikInstance::new(kind.of(&workload.metadata), container)),
            );
        }
    }
    Ok(found)
}

impl TraefikInstance {
    /// `None` if the container is not Traefik. k3s calls its image `mirrored-library-traefik`.
    fn new(object: ObjectRef, container: &Value) -> Option<Self> {
        let image = string(&container["image"]).split('@').next()?.rsplit('/').next()?;
        let (name, tag) = image.split_once(':').unwrap_or((image, ""));
        if name != "traefik" && !name.ends_with("-traefik") {
            return None;
        }
        // A tag such as `v3.7` follows the latest patch.
        let numbers = tag.trim_start_matches('v').split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
        let mut numbers = numbers.chain([u32::MAX; 3]);
        let version = Some([(); 3].map(|()| numbers.next().unwrap_or(u32::MAX))).filter(|it| it[0] != u32::MAX);

        let mut options = BTreeMap::new();
        for variable in find(container, "env") {
            let name = string(&variable["name"]).strip_prefix("TRAEFIK_").map(|it| it.replace('_', "."));
            options.extend(name.map(|name| (name.to_ascii_lowercase(), string(&variable["value"]).to_owned())));
        }
        let mut words = ["command", "args"].into_iter().flat_map(|key| find(container, key)).map(string).peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--") else { continue };
            let (name, value) = flag
                .split_once('=')
                .unwrap_or_else(|| (flag, words.next_if(|next| !next.starts_with('-')).unwrap_or("true")));
            options.insert(name.to_ascii_lowercase(), value.to_owned());
        }
        Some(Self { object, version, options })
    }

    /// False where a file holds the configuration.
    pub fn shows_options(&self) -> bool {
        !self.options.contains_key("configfile") && self.options.keys().any(|name| name.starts_with("providers."))
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.option(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether any option starts with these words, as one does for each provider and entry point.
    pub fn has(&self, name: &str) -> bool {
        let start = format!("{}.", name.to_ascii_lowercase());
        self.option(name).map_or_else(|| self.options.keys().any(|key| key.starts_with(&start)), |it| it != "false")
    }

    pub fn is_older_than(&self, version: [u32; 3]) -> bool {
        self.version.is_some_and(|own| own < version)
    }

    /// Whether a route that names no entry point is put on this one.
    pub fn is_default_entry_point(&self, name: &str) -> bool {
        let has_defaults = self.options.keys().any(|key| key.ends_with(".asdefault") && self.is_on(key));
        !has_defaults || self.is_on(&format!("entrypoints.{name}.asdefault"))
    }

    /// Whether it reads an object of this kind and ingress class.
    pub fn reads(&self, kind: &str, class: Option<&str>) -> bool {
        let provider = provider_of(kind);
        let is_for_class = match self.option(&format!("{provider}.ingressClass")).filter(|own| !own.is_empty()) {
            Some(own) => class == Some(own) || kind == "Ingress" && class.is_none(),
            None => kind == "Ingress" || matches!(class, None | Some("traefik")),
        };
        self.has(provider) && is_for_class
    }
}

pub fn provider_of(kind: &str) -> &'static str {
    if kind == "Ingress" { "providers.kubernetesIngress" } else { "providers.kubernetesCRD" }
}
