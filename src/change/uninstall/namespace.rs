//! Whether a namespace can go with its pools. Deleting one destroys all that it holds, and no backup has that.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::contents::{Content, Contents};
use crate::change::plan::Plan;
use crate::change::{containers, manifest};
use crate::objects::{Kind, Namespace, ObjectRef, OwnerReference};
use crate::pool::boost::Terms;
use crate::pool::installed_agent::AGENT;
use crate::pool::record::Record;
use crate::snapshot::{Inquiry, Snapshot};
use crate::text;

/// The namespaces of these objects that would be left with nothing. The plan is told of the others.
pub fn removable(plan: &mut Plan, snapshot: &Snapshot, going: &[ObjectRef]) -> BTreeSet<String> {
    let mut names: BTreeSet<String> =
        going.iter().map(|it| it.namespace.clone()).filter(|it| !it.is_empty()).collect();
    names.retain(|name| {
        let reason = reason_to_keep(snapshot, name, going).unwrap_or_else(|error| Some(format!("{error:#}")));
        plan.notes.extend(reason.iter().map(|reason| format!("Keeps Namespace {name}: {reason}.")));
        reason.is_none()
    });
    names
}

pub fn reason_to_keep(snapshot: &Snapshot, name: &str, going: &[ObjectRef]) -> Result<Option<String>> {
    let is_labelled = |Namespace { metadata }: &Namespace| {
        containers::is_ours(&metadata.labels) || metadata.label("purpose") == Some("node-overprovisioning")
    };
    if name == "default" || name.starts_with("kube-") || !snapshot.get("", name)?.is_some_and(is_labelled) {
        return Ok(Some("it is not labelled as a pool's own".into()));
    }
    let account = snapshot.inquire(Inquiry::Whole(ObjectRef::new(Kind::ServiceAccount, name, "default")));
    let contents = Contents::of(snapshot, name)?;
    let mut strangers: Vec<&Content> =
        contents.all.iter().filter(|it| !is_expected(it, going, &contents, 0)).collect();
    // What is owned says less than its owner.
    strangers.sort_by_key(|content| content.is_derived());
    let mut names: Vec<String> = strangers.iter().map(ToString::to_string).collect();
    let untouched = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}});
    let is_edited = Some(account?).is_some_and(|live| !live.is_null() && manifest::of(live) != untouched);
    names.extend(is_edited.then(|| "a default ServiceAccount that has been edited".into()));
    Ok((!names.is_empty()).then(|| format!("it also holds {}", text::some_of(&names))))
}

fn is_expected(content: &Content, going: &[ObjectRef], contents: &Contents, depth: u8) -> bool {
    let Content { group, kind, metadata } = content;
    // An owner that is not there has just been deleted, and the garbage collector is on its way.
    let goes = |owner: &OwnerReference| match contents.with_uid(&owner.uid) {
        Some(owner) => depth < 5 && is_expected(owner, going, contents, depth + 1),
        None => matches!(owner.kind.as_str(), "Deployment" | "ReplicaSet" | "StatefulSet" | "Job" | "Pod"),
    };
    match (group.as_str(), kind.as_str(), metadata.name.as_str()) {
        _ if going.iter().any(|object| content.is(object)) => true,
        ("", "ServiceAccount", "default") | ("", "ConfigMap", "kube-root-ca.crt") => true,
        // A boost, or a probe that `verify` left behind.
        ("batch", "Job", _) => containers::is_ours(&metadata.labels) || metadata.label(Terms::KEY).is_some(),
        // An agent outside the cluster renews one beside each pool.
        ("coordination.k8s.io", "Lease", AGENT) => containers::is_ours(&metadata.labels),
        // These have the labels of their Service, and go with it.
        ("", "Endpoints", _) | ("discovery.k8s.io", "EndpointSlice", _) => {
            containers::is_ours(&metadata.labels)
        }
        _ => content.is_derived() && metadata.owner_references.iter().all(goes),
    }
}
