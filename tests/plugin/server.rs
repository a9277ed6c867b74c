//! A scripted API server on loopback, and a home folder whose kubeconfig points at it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Run, plugin};

/// An API group, and each of its kinds with its plural.
type Group = (&'static str, &'static [(&'static str, &'static str)]);

const KINDS: [Group; 10] = [
    (
        "",
        &[
            ("Service", "services"),
            ("Endpoints", "endpoints"),
            ("Secret", "secrets"),
            ("Pod", "pods"),
            ("PersistentVolumeClaim", "persistentvolumeclaims"),
            ("Namespace", "namespaces"),
            ("Node", "nodes"),
        ],
    ),
    ("discovery.k8s.io", &[("EndpointSlice", "endpointslices")]),
    ("apps", &[("Deployment", "deployments")]),
    ("networking.k8s.io", &[("Ingress", "ingresses")]),
    ("kustomize.toolkit.fluxcd.io", &[("Kustomization", "kustomizations")]),
    ("helm.toolkit.fluxcd.io", &[("HelmRelease", "helmreleases")]),
    ("argoproj.io", &[("Application", "applications")]),
    (
        "traefik.io",
        &[("IngressRoute", "ingressroutes"), ("Middleware", "middlewares"), ("ServersTransport", "serverstransports")],
    ),
    ("traefik.containo.us", &[("IngressRoute", "ingressroutes")]),
    ("example.org", &[("Wiki", "wikis")]),
];
/// The groups that a cluster has before `hold` is called.
const STOCK_GROUPS: usize = 3;

#[derive(Default)]
struct Script {
    /// The answers for each path, given in turn. The last one repeats.
    answers: HashMap<String, Vec<(u16, Value)>>,
    request_heads: Vec<String>,
}

pub struct Server {
    pub home: TempDir,
    script: Arc<Mutex<Script>>,
}

impl Server {
    /// A cluster with the namespace `apps` and nothing in it.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { home: home_for(listener.local_addr().unwrap()), script: Arc::default() };
        let script = Arc::clone(&server.script);
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| answer(&stream, &script)));

        server.offer(&KINDS[..STOCK_GROUPS], &[]);
        server
    }

    /// A cluster with every kind, and these objects in `apps`.
    pub fn holding(objects: &[Value]) -> Self {
        let server = Self::start();
        server.hold(objects);
        server
    }

    /// Installs every kind, and replaces all objects.
    pub fn hold(&self, objects: &[Value]) {
        self.offer(&KINDS, objects);
    }

    fn offer(&self, groups: &[Group], objects: &[Value]) {
        self.script.lock().unwrap().answers.clear();
        let mut discovered = Vec::new();
        for (group, kinds) in groups {
            let root = if group.is_empty() { "/api/v1".into() } else { format!("/apis/{group}/v1") };
            let mut resources = Vec::new();
            for (kind, plural) in *kinds {
                let scope = if ["Namespace", "Node"].contains(kind) { "Cluster" } else { "Namespaced" };
                let verbs = ["list", "patch"];
                resources
                    .push(json!({"resource": plural, "responseKind": {"kind": kind}, "scope": scope, "verbs": verbs}));
                let is_in_group = |object: &Value| object["apiVersion"].as_str().unwrap().starts_with(group);
                let items: Vec<_> = objects.iter().filter(|it| it["kind"] == *kind && is_in_group(it)).collect();
                self.serve(&format!("{root}/{plural}"), page(json!(items), ""));
                self.serve(&format!("{root}/namespaces/apps/{plural}"), page(json!(items), ""));
                for item in items {
                    let name = item["metadata"]["name"].as_str().unwrap();
                    self.serve(&format!("{root}/namespaces/apps/{plural}/{name}"), item.clone());
                }
            }
            let version = json!({"version": "v1", "resources": resources});
            discovered.push(json!({"metadata": {"name": group}, "versions": [version]}));
        }
        self.serve("/api", json!({"items": discovered[..1]}));
        self.serve("/apis", json!({"items": discovered[1..]}));
        self.serve("/api/v1/namespaces/apps", json!({"metadata": {"name": "apps"}}));
    }

    pub fn script(&self, path: &str, answers: impl Into<Vec<(u16, Value)>>) {
        self.script.lock().unwrap().answers.insert(path.into(), answers.into());
    }

    pub fn serve(&self, path: &str, body: Value) {
        self.script(path, [(200, body)]);
    }

    /// Sets the objects of a core kind in `apps`.
    pub fn list(&self, plural: &str, items: Value) {
        self.serve(&format!("/api/v1/namespaces/apps/{plural}"), page(items, ""));
    }

    pub fn requests(&self, containing: &str) -> Vec<String> {
        self.script.lock().unwrap().request_heads.iter().filter(|head| head.contains(containing)).cloned().collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// Runs the plugin, and holds it to its promises: it only reads, and never asks for a Secret's values.
    pub fn run(&self, args: &str) -> Run {
        let run = Run::of(&mut plugin(self.home.path(), args));
        assert!(self.requests("").iter().all(|head| head.starts_with("GET ")));
        assert!(self.requests("/secrets").iter().all(|head| head.contains("as=PartialObjectMetadata")));
        run
    }
}

/// An object in `apps`, with `parts` merged into it.
pub fn object(kind: &str, name: &str, parts: &[Value]) -> Value {
    let (group, _) = KINDS.iter().find(|(_, kinds)| kinds.iter().any(|(known, _)| *known == kind)).unwrap();
    let version = if group.is_empty() { "v1".into() } else { format!("{group}/v1") };
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "apps"}});
    parts.iter().for_each(|part| merge(&mut object, part));
    object
}

fn merge(into: &mut Value, part: &Value) {
    match part.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut into[key], value)),
        None => *into = part.clone(),
    }
}

pub fn page(items: Value, next: &str) -> Value {
    json!({"metadata": {"continue": next}, "items": items})
}

pub fn failure(code: u16, message: &str) -> (u16, Value) {
    (code, json!({"status": "Failure", "code": code, "message": message}))
}

pub fn home_for(address: SocketAddr) -> TempDir {
    let context =
        |name, namespace| json!({"name": name, "context": {"cluster": "c", "user": "u", "namespace": namespace}});
    let kubeconfig = json!({
        "current-context": "home",
        "contexts": [context("home", "apps"), context("my lab", "lab")],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "u", "user": {}}],
    });
    let home = TempDir::new().unwrap();
    std::fs::create_dir(home.path().join(".kube")).unwrap();
    std::fs::write(home.path().join(".kube/config"), kubeconfig.to_string()).unwrap();
    home
}

fn answer(mut stream: &TcpStream, script: &Mutex<Script>) {
    let head: Vec<_> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { return };
    let mut script = script.lock().unwrap();
    script.request_heads.push(head.join("\n"));
    let (code, body) = match script.answers.get_mut(path) {
        Some(answers) if answers.len() > 1 => answers.remove(0),
        Some(answers) => answers[0].clone(),
        None => failure(404, "not found"),
    };
    let _ = stream.write_all(format!("HTTP/1.1 {code} -\r\nconnection: close\r\n\r\n{body}").as_bytes());
}
