//! Who wrote which field, from an object's `managedFields`.

use std::collections::BTreeSet;

use kube::core::ObjectMeta;
use serde_json::Value;

use super::object::all;

/// Each manager's share of the field at `path`. A manager can come up twice: once for updates, once for applies.
pub fn shares<'a>(meta: &'a ObjectMeta, path: &[&str]) -> Vec<(&'a str, &'a Value)> {
    let shares = all(&meta.managed_fields).iter().filter_map(|entry| {
        let share = path.iter().try_fold(&entry.fields_v1.as_ref()?.0, |fields, key| fields.get(format!("f:{key}")))?;
        Some((entry.manager.as_deref().unwrap_or("unknown"), share))
    });
    shares.collect()
}

/// The managers that own the field at `path`, or a part of it.
pub fn owners<'a>(meta: &'a ObjectMeta, path: &[&str]) -> BTreeSet<&'a str> {
    shares(meta, path).into_iter().map(|(manager, _)| manager).collect()
}
