//! An object's `managedFields`: who owns which of its fields.

use serde_json::{Value, json};

use super::meta::US;

/// Holds the list open. With an empty one, the next apply would meet an owner of every field.
pub const NOBODY: &str = "nobody";

pub fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"].as_array().into_iter().flatten()
}

/// The object's `managedFields` without our entry, if it has one.
pub fn without_ours(live: &Value) -> Option<Value> {
    let (ours, others): (Vec<&Value>, Vec<&Value>) = entries(live).partition(|entry| entry["manager"] == US);
    let ours = ours.first()?;
    // The entries for a status or a scale can vanish by themselves.
    let is_held_open = others.iter().any(|entry| entry["subresource"].is_null());
    let nobody = (!is_held_open).then(|| {
        json!({
            "manager": NOBODY, "operation": "Update", "apiVersion": ours["apiVersion"], "time": ours["time"],
            "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:annotations": {"f:no-such-annotation": {}}}},
        })
    });
    Some(others.into_iter().cloned().chain(nobody).collect())
}
