//! Builds the PriorityClass to end up with, and stores it while the live one is deleted.

use std::fmt;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::change::manifest;
use crate::change::plan::{Action, Edit, Plan};
use crate::objects::{Kind, LAST_APPLIED, Metadata, ObjectRef, PreemptionPolicy, PriorityClass};
use crate::pool::Pool;
use crate::pool::names::StartName;
use crate::pool::record::{PendingPriorityClass, PriorityChange, Record};
use crate::scheduling::priority::Priority;
use crate::snapshot::{PastGap, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub value: Option<i32>,
    pub policy: Option<PreemptionPolicy>,
    pub users: Option<StartName>,
    pub force: bool,
}

/// Neither a flag nor a record gives the value. On a terminal the user is asked.
#[derive(Debug)]
pub struct ValueNeeded {
    pub class: String,
    pub current: Option<i32>,
}

impl fmt::Display for ValueNeeded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let now = self.current.map_or("it is missing".into(), |value| format!("it is {value} now"));
        write!(f, "give the new value of PriorityClass {} with --value ({now})", self.class)
    }
}

impl std::error::Error for ValueNeeded {}

pub fn priority_of(class: &Value) -> Result<Priority> {
    Ok(Priority::of_class(&serde_json::from_value::<PriorityClass>(class.clone())?))
}

/// The class to end up with: the live one, else the pending one, else a new one, with the flags applied.
///
/// Nothing in it comes from a value that a namespace's users can set.
pub fn build_class(
    snapshot: &Snapshot,
    name: &str,
    users: &[&Pool],
    live: Option<&Value>,
    record: Option<&PendingPriorityClass>,
    request: &Request,
) -> Result<Value> {
    let recorded = record.map(|record| priority_of(&record.manifest)).transpose()?;
    let current = live.map(priority_of).transpose()?;
    // Then only placeholders are left to replace.
    let is_awaited = |value| {
        let mut records =
            users.iter().filter_map(|pool| PriorityChange::read(pool.workload.metadata).ok()?);
        records.any(|record| record.class.value == value)
    };
    let value = match (request.value.or(recorded.map(|it| it.value)), current) {
        (Some(value), _) => value,
        (None, Some(current)) if request.policy.is_some() || is_awaited(current.value) => current.value,
        (None, _) => bail!(ValueNeeded { class: name.into(), current: current.map(|it| it.value) }),
    };
    // Admission copies the policy from the class, and rejects a pod that states another.
    let pods = users.iter().flat_map(|pool| pool.pods(snapshot).known_part());
    let pods = pods.filter(|pod| pod.spec.priority_class_name == name);
    let known = recorded.or(current).or(pods.filter_map(|pod| Priority::stamped_on(&pod.spec)).next());
    let policy = request.policy.or(known.map(|it| it.preemption_policy)).unwrap_or(PreemptionPolicy::Never);

    let new = || json!({"apiVersion": Kind::PriorityClass.api_version(), "kind": "PriorityClass", "metadata": {"name": name}});
    let mut class =
        live.map(manifest::of).or(record.map(|record| record.manifest.clone())).unwrap_or_else(new);
    let set = |class: &mut Value| {
        class["value"] = value.into();
        if class.get("preemptionPolicy").is_some() || policy == PreemptionPolicy::Never {
            class["preemptionPolicy"] = json!(policy);
        }
    };
    set(&mut class);
    // Otherwise the next `kubectl apply` would compare against values that the class no longer has.
    if let Some(mut applied) = class["metadata"]["annotations"][LAST_APPLIED]
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .filter(Value::is_object)
    {
        set(&mut applied);
        class["metadata"]["annotations"][LAST_APPLIED] = format!("{applied}\n").into();
    }
    Ok(class)
}

/// Stores `record` on the temporary PriorityClass `carrier`, from which a rerun restores a class that is deleted.
pub fn store_pending_class(
    plan: &mut Plan,
    carrier: &ObjectRef,
    live: Option<&Metadata>,
    record: &PendingPriorityClass,
) {
    plan.note(format!("{carrier} is temporary: it holds the new manifest while the class is deleted."));
    if let Some(metadata) = live {
        plan.patch(Kind::PriorityClass, metadata, Edit::record(metadata, Some(record)));
        return;
    }
    let fields = json!({
        "value": record.manifest["value"],
        "preemptionPolicy": PreemptionPolicy::Never,
        "description": "Temporary, for kubectl warmpool recreate-priorityclass. No pod should use it.",
    });
    let (object, mut manifest) = manifest::ours(carrier.clone(), fields);
    manifest::add_record(&mut manifest, record);
    plan.add(Action::Create { object, manifest, replaces: false });
}
