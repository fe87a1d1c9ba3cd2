//! Objects as raw JSON, for saving and creating. Typed structs would drop the fields they do not know.

use serde_json::{Value, json};

use super::containers;
use crate::objects::{MANAGED_BY, ObjectRef, US};
use crate::pool::record::{Intent, Pause, PriorityChange, Record, Removal, Rollout};

const SERVER_FIELDS: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// A live object as `kubectl create -f` takes it: without server fields or our records.
pub fn of(live: &Value) -> Value {
    let mut manifest = live.clone();
    remove(Some(&mut manifest), &["status"]);
    remove(manifest.get_mut("metadata"), &SERVER_FIELDS);
    for map in ["labels", "annotations"] {
        let ours = [
            Intent::KEY,
            Pause::KEY,
            Pause::DETAILS_LABEL,
            PriorityChange::KEY,
            Removal::KEY,
            Rollout::KEY,
            "deployment.kubernetes.io/revision",
        ];
        if remove(manifest["metadata"].get_mut(map), &ours) {
            remove(manifest.get_mut("metadata"), &[map]);
        }
    }
    manifest
}

/// The same for a backup. An owner may be gone by then, and the garbage collector would delete the object again.
pub fn unowned(live: &Value) -> Value {
    let mut manifest = of(live);
    remove(manifest.get_mut("metadata"), &["ownerReferences"]);
    manifest
}

/// Says whether that left the mapping empty.
fn remove(mapping: Option<&mut Value>, keys: &[&str]) -> bool {
    mapping.and_then(Value::as_object_mut).is_some_and(|fields| {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
        fields.is_empty()
    })
}

pub type Manifest = (ObjectRef, Value);

/// Adds `record` to the manifest of a new object.
pub fn add_record<R: Record>(manifest: &mut Value, record: &R) {
    manifest["metadata"]["labels"][R::KEY] = record.label().into();
    manifest["metadata"]["annotations"][R::KEY] = record.annotation().into();
}

/// An object that we create, from its other fields.
pub fn ours(object: ObjectRef, mut fields: Value) -> Manifest {
    fields["apiVersion"] = object.kind.api_version().into();
    fields["kind"] = object.kind.name().into();
    fields["metadata"]["name"] = object.name.as_str().into();
    fields["metadata"]["namespace"] = json!(Some(&object.namespace).filter(|name| !name.is_empty()));
    fields["metadata"]["labels"][MANAGED_BY] = US.into();
    (object, containers::tidy(fields))
}
