//! The Secret that gives Traefik its certificate, and the CA to check the Pi's against.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::authority::Credentials;
use crate::kube_objects::document::{Document, Metadata, parse_stream, yaml_stream};
use crate::kube_objects::names::{self, DEFAULT_SECRET};
use crate::text;

/// What the Secret is called, and where it goes. With no namespace, kubectl decides.
#[derive(Clone, Default)]
pub struct Placement {
    pub name: Option<String>,
    pub namespaces: Vec<String>,
    /// They count unless `namespaces` is given.
    pub namespaces_of_apps: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Secret<'a> {
    r#type: &'static str,
    string_data: BTreeMap<&'static str, &'a str>,
}

impl Placement {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(DEFAULT_SECRET)
    }

    /// Fills in what was not given from the file that we wrote before, and from the namespaces that the apps are in: a
    /// renewed Secret that went somewhere else would leave the one in use to expire.
    pub fn or_as_in(mut self, earlier: &Path) -> Self {
        let yaml = text::read_file(earlier, 1).map(|bytes| text::decode_lossy(&bytes)).unwrap_or_default();
        let secrets = parse_stream(&yaml).unwrap_or_default();
        let values = |key: &'static str| {
            secrets.iter().filter_map(move |secret| names::subdomain(secret["metadata"][key].as_str()?).ok())
        };
        self.name = self.name.or_else(|| values("name").next());
        if self.namespaces.is_empty() {
            self.namespaces = values("namespace").chain(self.namespaces_of_apps.drain(..)).collect();
        }
        self.namespaces.sort();
        self.namespaces.dedup();
        self
    }

    /// The layout is cert-manager's. One Secret holds all three parts, so Traefik never sees half of a change.
    pub fn to_yaml(&self, ca: &Credentials, client: &Credentials) -> String {
        let namespaces = self.namespaces.iter().cloned().map(Some).chain(self.namespaces.is_empty().then_some(None));
        let secret = Secret {
            r#type: "kubernetes.io/tls",
            string_data: [("ca.crt", &*ca.cert), ("tls.crt", &client.cert), ("tls.key", &client.key)].into(),
        };
        let metadata = |namespace| Metadata { name: self.name().into(), namespace, ..Metadata::default() };
        let secrets: Vec<_> = namespaces.map(|place| Document::new("v1", "Secret", metadata(place), &secret)).collect();
        format!("# This file holds a private key. Do not commit it unencrypted.\n{}", yaml_stream(&secrets))
    }
}
