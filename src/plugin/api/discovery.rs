//! Which kinds a cluster serves, and where.

use std::collections::BTreeMap;

use kube::core::discovery::v2::APIResourceDiscovery;

use super::{ApiConnection, ApiError};
use crate::plugin::Error;
use crate::plugin::object::Kind;

pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// Whether objects of the kind are kept, and so can be applied and listed. Reviews and metrics are not.
    pub stored: bool,
}

impl Resource {
    fn new(group: &str, version: &str, found: APIResourceDiscovery) -> Option<Self> {
        Some(Self {
            group: group.to_owned(),
            version: version.to_owned(),
            stored: ["list", "patch"].iter().all(|needed| found.verbs.iter().any(|verb| verb == needed)),
            kind: found.response_kind?.kind?,
            plural: found.resource?,
            namespaced: found.scope? == "Namespaced",
        })
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind(&self.group, &self.kind)
    }
}

#[derive(Default)]
pub struct Catalog {
    resources: BTreeMap<(String, String), Resource>,
    /// Groups whose extension server is down, so that their kinds are unknown.
    pub unavailable_groups: Vec<String>,
}

impl Catalog {
    pub async fn fetch(connection: &ApiConnection) -> Result<Self, Error> {
        let client = &connection.client;
        let (core, others) = tokio::try_join!(
            connection.bounded(async || client.list_core_api_versions_aggregated().await),
            connection.bounded(async || client.list_api_groups_aggregated().await),
        )
        .map_err(|error| error.during("ask the cluster for its kinds"))?;
        if core.items.is_empty() {
            let server = &connection.server;
            return Err(Error::Failed(format!("{server} lists no kinds; Kubernetes 1.30 or later is needed")));
        }

        let mut catalog = Self::default();
        for group in core.items.into_iter().chain(others.items) {
            let name = group.metadata.and_then(|meta| meta.name).unwrap_or_default();
            if group.versions.iter().any(|version| version.freshness.as_deref() == Some("Stale")) {
                catalog.unavailable_groups.push(name.clone());
            }
            // The preferred version comes first.
            for served in group.versions {
                let version = served.version.unwrap_or_default();
                for resource in served.resources.into_iter().filter_map(|found| Resource::new(&name, &version, found)) {
                    catalog.resources.entry((name.clone(), resource.kind.clone())).or_insert(resource);
                }
            }
        }
        Ok(catalog)
    }

    pub fn find(&self, Kind(group, kind): Kind) -> Result<&Resource, ApiError> {
        self.resources.get(&(group.to_owned(), kind.to_owned())).ok_or_else(|| {
            let down = self.unavailable_groups.iter().any(|unavailable| unavailable == group);
            if down { ApiError::Failed(format!("the server of {group} is down")) } else { ApiError::NotInstalled }
        })
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.resources.values()
    }
}
