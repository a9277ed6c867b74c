//! Commands for the user to paste into a POSIX shell.

use serde_json::Value;

use super::access::Access;
use super::object::ObjectRef;
use crate::text::shell_word;

/// Writes kubectl commands that reach the cluster that the plugin itself was pointed at.
#[derive(Default)]
pub struct Kubectl {
    flags: Vec<String>,
}

impl Kubectl {
    pub fn new(access: &Access) -> Self {
        let kubeconfig = access.kubeconfig.as_ref().map(|path| path.to_string_lossy().into_owned());
        let given = [("--kubeconfig", &kubeconfig), ("--context", &access.context), ("--as", &access.impersonate)];
        let flags = given.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value.clone()?]));
        Self { flags: flags.flatten().collect() }
    }

    /// `kubectl VERB -n NAMESPACE ARGS`. The flags follow the verb, where a plugin needs them.
    pub fn run(&self, verb: &[&str], namespace: &str, args: &[&str]) -> String {
        let mut words = vec!["kubectl"];
        words.extend(verb);
        words.extend(self.flags.iter().map(String::as_str));
        if !namespace.is_empty() {
            words.extend(["-n", namespace]);
        }
        words.extend(args);
        words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
    }

    pub fn on(&self, verb: &str, object: &ObjectRef, args: &[&str]) -> String {
        self.run(&[verb, &object.argument()], &object.namespace, args)
    }

    pub fn delete(&self, object: &ObjectRef) -> String {
        self.on("delete", object, &["--ignore-not-found"])
    }

    /// A list is a JSON patch, and an object a merge patch.
    pub fn patch(&self, object: &ObjectRef, patch: &Value) -> String {
        let kind = if patch.is_array() { "--type=json" } else { "--type=merge" };
        self.on("patch", object, &[kind, "-p", &patch.to_string()])
    }

    pub fn create(&self, namespace: &str, manifest: &Value) -> String {
        format!("printf %s {} | {}", shell_word(&manifest.to_string()), self.run(&["create"], namespace, &["-f", "-"]))
    }
}
