//! The smallest set of RBAC objects that `nodes --watch` needs.

use serde_json::{Value, json};

use crate::plugin::Error;
use crate::plugin::api::ApiError;

const NAME: &str = "doorstep-nodes";
const RBAC: &str = "rbac.authorization.k8s.io";

pub fn objects(namespace: &str) -> [Value; 4] {
    let version = format!("{RBAC}/v1");
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": NAME, "namespace": namespace}}),
        json!({
            "apiVersion": version,
            "kind": "ClusterRole",
            "metadata": {"name": NAME},
            "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}],
        }),
        json!({
            "apiVersion": version,
            "kind": "ClusterRoleBinding",
            "metadata": {"name": NAME},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        }),
        // Outside the cluster nothing renews a token, so ask for one that does not expire.
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": NAME,
                "namespace": namespace,
                "annotations": {"kubernetes.io/service-account.name": NAME},
            },
            "type": "kubernetes.io/service-account-token",
        }),
    ]
}

/// The error for a failed request for nodes. A 403 points to `--rbac`.
pub fn refused(error: ApiError, verb: &str) -> Error {
    match error {
        ApiError::Forbidden(message) => {
            Error::Failed(format!("{message}; `kubectl doorstep nodes --rbac` prints a role that may"))
        }
        error => error.during(format_args!("{verb} nodes")),
    }
}
