//! The objects whose deletion would take data along, however many others lie between.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Error;
use super::api::{ApiError, Cluster, NamespaceScope, concurrently};
use super::object::{CLAIM, Live, ObjectRef};

pub struct DataOwners {
    owned: HashMap<ObjectRef, BTreeSet<ObjectRef>>,
    /// Owners that we may not read, and that may have owners of their own.
    pub forbidden: Vec<(ObjectRef, ApiError)>,
}

impl DataOwners {
    /// Follows the owner references of every claim. No label or annotation protects from garbage collection.
    pub async fn of_claims(cluster: &Cluster, scope: NamespaceScope<'_>) -> Result<Self, Error> {
        let claims =
            cluster.list_metadata(CLAIM, scope, |_| true).await.map_err(|error| error.during("list claims"))?;
        let mut owners = Self::trace(cluster, claims, |live| live.owners().collect()).await?;
        match owners.forbidden.pop() {
            Some((owner, error)) => Err(error.during(format_args!("read {owner}"))),
            None => Ok(owners),
        }
    }

    /// Goes up from each of `data`. `parents_of` gives the objects whose deletion deletes another.
    pub async fn trace(
        cluster: &Cluster,
        data: Vec<Live>,
        parents_of: impl Fn(&Live) -> Vec<ObjectRef>,
    ) -> Result<Self, Error> {
        let can_exist = |object: &ObjectRef| match cluster.catalog.find(object.kind()) {
            Ok(kind) => kind.namespaced != object.namespace.is_empty(),
            Err(error) => error != ApiError::NotInstalled,
        };
        let roots: Vec<_> = data.iter().map(|live| live.object.clone()).collect();
        let mut seen: HashSet<_> = roots.iter().cloned().collect();
        let (mut parents, mut forbidden, mut generation) = (HashMap::new(), Vec::new(), data);
        while !generation.is_empty() {
            let mut unread = Vec::new();
            for child in generation.drain(..) {
                let found: Vec<_> = parents_of(&child).into_iter().filter(can_exist).collect();
                unread.extend(found.iter().filter(|&parent| seen.insert(parent.clone())).cloned());
                parents.insert(child.object, found);
            }
            for (read, object) in concurrently(unread, async |object| (cluster.try_get(&object).await, object)).await {
                match read {
                    Ok(found) => generation.extend(found.map(|found| Live { object, meta: found.metadata })),
                    Err(error @ ApiError::Forbidden(_)) => forbidden.push((object, error)),
                    Err(error) => return Err(error.during(format_args!("read {object}"))),
                }
            }
        }
        Ok(Self { owned: by_ancestor(&roots, &parents), forbidden })
    }

    /// The data that would be deleted along with `object`.
    pub fn taken_by(&self, object: &ObjectRef) -> impl Iterator<Item = &ObjectRef> {
        self.owned.get(object).into_iter().flatten()
    }
}

fn by_ancestor(
    roots: &[ObjectRef],
    parents: &HashMap<ObjectRef, Vec<ObjectRef>>,
) -> HashMap<ObjectRef, BTreeSet<ObjectRef>> {
    let mut owned: HashMap<_, BTreeSet<_>> = HashMap::new();
    for root in roots {
        let mut children = vec![root];
        while let Some(child) = children.pop() {
            // Owners can form a cycle: Flux's first Kustomization applies itself.
            let is_news = |parent: &&ObjectRef| owned.entry((*parent).clone()).or_default().insert(root.clone());
            children.extend(parents.get(child).into_iter().flatten().filter(is_news));
        }
    }
    owned
}
