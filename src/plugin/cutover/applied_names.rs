//! The names that a plan's objects would have in the cluster, once their owner has applied them.

use std::collections::HashSet;

use super::facts::Facts;
use super::plan::{Plan, Planned};
use super::source::SyncSource;
use crate::plugin::gitops::flux::OWNER_NAME;
use crate::plugin::object::{ObjectRef, string};

pub struct AppliedNames<'a> {
    forced_namespace: Option<&'a str>,
    default_namespace: &'a str,
    prefix: &'a str,
    suffix: &'a str,
}

impl<'a> AppliedNames<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        let home = facts.object().namespace.as_str();
        let plain = Self { forced_namespace: None, default_namespace: home, prefix: "", suffix: "" };
        match &facts.source {
            SyncSource::Kustomization(owner) => Self {
                forced_namespace: owner.spec["targetNamespace"].as_str(),
                prefix: string(&owner.spec["namePrefix"]),
                suffix: string(&owner.spec["nameSuffix"]),
                ..plain
            },
            SyncSource::Application(owner) => {
                Self { default_namespace: owner.spec["destination"]["namespace"].as_str().unwrap_or(home), ..plain }
            }
            SyncSource::Missing(_) | SyncSource::Manual => plain,
        }
    }

    pub fn namespace<'b>(&'b self, object: &'b ObjectRef) -> &'b str {
        let own = Some(object.namespace.as_str()).filter(|namespace| !namespace.is_empty());
        self.forced_namespace.or(own).unwrap_or(self.default_namespace)
    }

    /// `flux build` has already added the prefix and suffix, along with Flux's labels. `kustomize build` adds neither.
    pub fn name(&self, planned: &Planned) -> String {
        let name = &planned.object.name;
        if planned.labels[OWNER_NAME].is_string() { name.clone() } else { self.affixed(name) }
    }

    fn affixed(&self, name: &str) -> String {
        format!("{}{name}{}", self.prefix, self.suffix)
    }

    /// Every name under which an inventory may hold the plan's objects.
    pub fn all_names(&self, plan: &Plan) -> HashSet<ObjectRef> {
        let mut names = HashSet::new();
        for object in plan.0.iter().map(|planned| &planned.object) {
            for name in [&object.name, &self.affixed(&object.name)] {
                // The inventory gives no namespace for a kind that has none, whatever the plan says.
                names.extend([object.kind().named(self.namespace(object), name), object.kind().named("", name)]);
            }
        }
        names
    }
}
