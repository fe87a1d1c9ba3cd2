//! The parts of the pods that we create. They meet the `restricted` Pod Security level.

use serde_json::{Value, json};

use crate::objects::{Container, Errand, Kind, Labels, MANAGED_BY, Resources, US};
use crate::snapshot::{PastGap, Snapshot};
use serde::Deserialize;

pub const PAUSE_IMAGE: &str = "registry.k8s.io/pause:3.10";

pub fn is_ours(labels: &Labels) -> bool {
    labels.get(MANAGED_BY).is_some_and(|manager| manager == US)
}

pub fn container(snapshot: &Snapshot, name: &str, image: &str) -> Value {
    let mut security = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": true,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    // OpenShift assigns each namespace its user ids, and refuses any other.
    if !snapshot.is_installed(Kind::MachineSet).known_part() {
        security["runAsUser"] = 65535.into();
    }
    json!({"name": name, "image": image, "imagePullPolicy": "IfNotPresent", "securityContext": security})
}

/// A container that ends as soon as its image is there.
pub fn puller(snapshot: &Snapshot, name: &str, image: &str) -> Value {
    let mut puller = container(snapshot, name, image);
    puller["command"] = no_op();
    puller
}

pub fn no_op() -> Value {
    json!(["/bin/sh", "-c", "exit 0"])
}

/// Kubernetes takes a request for such a resource only with an equal limit.
pub fn needs_limit(resource: &str) -> bool {
    resource.contains('/') || resource.starts_with("hugepages-")
}

pub fn resources(requests: &Resources) -> Value {
    let limits: Resources = requests.iter().filter(|(name, _)| needs_limit(name)).collect();
    if limits.is_empty() {
        json!({"requests": requests})
    } else {
        json!({"requests": requests, "limits": limits})
    }
}

/// Drops `null` fields and empty lists, as the server would.
pub fn tidy(value: Value) -> Value {
    let is_set = |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| is_set(value))
            .map(|(key, value)| (key, tidy(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(tidy).collect(),
        other => other,
    }
}

/// The containers with another value for the flag. `None` if the flag is not spelled out in a command or in its arguments.
pub fn with_flag(containers: &Value, flag: &str, value: &str) -> Option<Value> {
    let mut changed = containers.clone();
    let fields = changed.as_array_mut()?.iter_mut().filter_map(Value::as_object_mut).flatten();
    let mut is_value = false;
    for word in fields
        .filter(|(name, _)| matches!(name.as_str(), "command" | "args"))
        .filter_map(|(_, it)| it.as_array_mut())
        .flatten()
    {
        if std::mem::replace(&mut is_value, *word == flag) {
            *word = value.into();
        } else if word.as_str()?.starts_with(&format!("{flag}=")) {
            *word = format!("{flag}={value}").into();
        }
    }
    (changed != *containers).then_some(changed)
}

pub fn errand_of(container: &Value) -> Errand {
    Container::deserialize(container).map_or(Errand::Work, |it| Errand::of(&it))
}

/// A sleep or an entrypoint can be there for other ends, so with those the name must say it too.
pub fn is_prepull(container: &Value) -> bool {
    let name = container["name"].as_str().unwrap_or_default();
    let is_bare = ["volumeMounts", "env", "envFrom"].iter().all(|field| container[field].is_null());
    container["restartPolicy"] != "Always"
        && match errand_of(container) {
            Errand::NoOp | Errand::ImageNoOp => true,
            Errand::Unstated | Errand::Sleep => name.contains("pull") && is_bare,
            Errand::Work => false,
        }
}
