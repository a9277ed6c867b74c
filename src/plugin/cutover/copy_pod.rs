//! Names and recognises the throwaway pod that copies the data out.

use crate::plugin::object::{Meta, Object, ObjectRef, POD, find};

pub fn pod_of(workload: &ObjectRef) -> ObjectRef {
    POD.named(&workload.namespace, &format!("{}-doorstep-copy", workload.name))
}

/// Whether this is our pod, and cannot change the data.
pub fn is_copying_pod(workload: &ObjectRef, pod: &Object) -> bool {
    let mounts = find(&pod.spec, "volumes.persistentVolumeClaim");
    pod.metadata.name() == pod_of(workload).name && mounts.iter().all(|claim| claim["readOnly"] == true)
}
