//! Step 3: a throwaway pod that mounts the claims read-only, and the commands that read through it.

use serde_json::{Value, json};

use super::facts::copying_pod;
use super::listing::INCOMPLETE;
use super::steps::Guide;
use super::todo::Todo;
use crate::plugin::object::ObjectRef;
use crate::plugin::output::some_of;
use crate::text::shell_path;

/// Only root can read an ext4 volume's lost+found, and that alone must not spoil the listing.
const SKIP_LOST_AND_FOUND: &str = r#"-name lost+found ! -exec test -r {} ";" -prune -o"#;
const NOBODY: u32 = 65534;

impl Guide<'_> {
    pub fn copy(&self) -> Todo {
        let mut todo = Todo::default();
        let pod = copying_pod(self.facts.object());
        if self.args.verify.is_none() && self.has_data_to_copy() {
            todo.problem("No copy was given with --verify.");
            todo.advise(
                "If you made one since the app last stopped, run only the last command. An older one is out of date.",
            );
            self.copy_commands(&mut todo);
        } else if self.facts.copying_pod_exists {
            todo.problem(format!("{pod} still mounts the data."));
            todo.run(self.kubectl.delete(&pod));
        }
        todo
    }

    pub fn copy_commands(&self, todo: &mut Todo) {
        let pod = &copying_pod(self.facts.object());
        let host_paths = self.facts.workload.host_paths();
        if !host_paths.is_empty() {
            todo.advise(format!(
                "Copy these paths from the node yourself, if they hold data: {}.",
                some_of(&host_paths)
            ));
        }
        if self.facts.claims.is_empty() {
            todo.advise("List the originals with sha256sum, and give the copy and the listing to:");
        } else {
            let (dir, sums) = self.args.copy_paths(self.facts.object());
            let (dir, sums) = (shell_path(dir.as_ref()), shell_path(sums.as_ref()));
            todo.advise(format!(
                "Run these where the copy should be. If {dir} exists, rename it first. A warning \
                 from tar about lost+found does no harm."
            ));
            let exec = |command: &[&str]| self.kubectl.on("exec", pod, &[&["--"], command].concat());
            let pack = exec(&["tar", "-C", "/data", "-cf", "-", "."]);
            let list =
                format!("cd /data && find . {SKIP_LOST_AND_FOUND} -type f -exec sha256sum {{}} + || echo {INCOMPLETE}");
            if !self.facts.copying_pod_exists {
                todo.run(self.kubectl.create(&pod.namespace, &self.manifest(pod)));
            }
            todo.run(self.kubectl.on("wait", pod, &["--for=condition=Ready", "--timeout=5m"]));
            // mkdir fails on a folder that exists, which may hold the data of an app that already runs.
            todo.run(format!("mkdir {dir} && {pack} | tar -C {dir} -xpf -"));
            todo.run(format!("{} > {sums}", exec(&["sh", "-c", &list])));
            todo.run(self.kubectl.delete(pod));
        }
        todo.run(self.again(&[]));
    }

    /// The pod runs as the app does, so that it is admitted to the namespace and can read the app's files.
    fn manifest(&self, pod: &ObjectRef) -> Value {
        let (app, claims) = (self.facts.workload.pod_spec(), &self.facts.claims);
        let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
        for (index, claim) in claims.iter().map(|claim| &claim.object.name).enumerate() {
            let name = format!("claim-{index}");
            let path = if claims.len() == 1 { "/data".into() } else { format!("/data/{claim}") };
            volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": claim, "readOnly": true}}));
            mounts.push(json!({"name": name, "mountPath": path, "readOnly": true}));
        }
        let mut container =
            json!({"name": "copy", "image": self.args.image, "command": ["sleep", "86400"], "volumeMounts": mounts});

        let mut security = app["containers"][0]["securityContext"].as_object().cloned().unwrap_or_default();
        let setting = |key: &str| security.get(key).unwrap_or(&app["securityContext"][key]);
        // The app's image names its user. Ours would be root, and refused.
        if setting("runAsNonRoot") == true && setting("runAsUser").is_null() {
            security.insert("runAsUser".into(), NOBODY.into());
        }
        security.remove("privileged");
        if !security.is_empty() {
            container["securityContext"] = security.into();
        }

        let mut spec = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 1,
            "containers": [container],
            "volumes": volumes,
        });
        for key in ["securityContext", "nodeSelector", "tolerations"] {
            if !app[key].is_null() && app[key] != json!({}) {
                spec[key] = app[key].clone();
            }
        }
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod.name}, "spec": spec})
    }
}
