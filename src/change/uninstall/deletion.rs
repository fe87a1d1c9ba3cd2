//! Saves and deletes objects, and nothing that they own which the backup would not bring back.

use std::collections::BTreeMap;

use anyhow::Result;

use super::contents::Contents;
use crate::change::goal::Goal;
use crate::change::plan::{Action, Plan};
use crate::change::{manifest, rollout};
use crate::objects::{Kind, Metadata, ObjectRef};
use crate::pool::record::{Pause, Record, Rollout};
use crate::snapshot::{Access, Inquiry, Scope, Snapshot};
use crate::text;

/// A CPA is a Deployment, and the pools' own workloads come after the class.
const DELETION: [Kind; 8] = [
    Kind::Role,
    Kind::ClusterRole,
    Kind::RoleBinding,
    Kind::ClusterRoleBinding,
    Kind::ServiceAccount,
    Kind::ConfigMap,
    Kind::Deployment,
    Kind::PriorityClass,
];

pub fn turn_of(object: &ObjectRef) -> usize {
    // A CPA can also be a StatefulSet.
    DELETION.iter().position(|kind| *kind == object.kind).unwrap_or(DELETION.len())
}

/// A workload that `is_swept` goes with its namespace, so that it is there to be found for as long as
/// anything else is left.
pub fn add_steps(
    plan: &mut Plan,
    snapshot: &Snapshot,
    going: &[ObjectRef],
    is_swept: impl Fn(&ObjectRef) -> bool,
) -> Result<()> {
    let wholes: Vec<_> =
        going.iter().map(|object| snapshot.inquire(Inquiry::Whole(object.clone()))).collect();
    let (mut gone, mut backup) = (BTreeMap::new(), Vec::new());
    for (object, live) in going.iter().zip(wholes) {
        let live = live?;
        if live.is_null() {
            continue;
        }
        let (metadata, mut saved) = (Metadata::of_whole(live), manifest::unowned(live));
        let is_workload = matches!(object.kind, Kind::Deployment | Kind::StatefulSet);
        let unchanged = (!is_workload).then(|| saved.clone());
        if let Some(pause) = Pause::read(&metadata)?.filter(|_| saved["spec"]["replicas"] == 0) {
            saved["spec"]["replicas"] = pause.replicas.into();
        }
        if let Some(rollout) = Rollout::read(&metadata)? {
            saved["spec"][rollout::strategy_field(object.kind)] = rollout.strategy;
        }
        backup.push((object, saved));

        if is_swept(object) {
            plan.note(format!("{object} goes with its namespace."));
        } else if !metadata.is_deleting() {
            if object.kind == Kind::Namespace {
                plan.wait(Goal::Vacated { namespace: object.name.clone(), but_for: going.to_vec() });
            }
            let orphans = !is_workload || may_own_more(plan, snapshot, object, going);
            plan.add(Action::Delete {
                object: object.clone(),
                uid: metadata.uid.clone(),
                manifest: unchanged,
                orphans,
            });
            if is_workload && orphans {
                delete_revisions(plan, snapshot, object, &metadata.uid, &mut gone);
            }
        }
        gone.insert(object.clone(), metadata.uid);
    }
    // What others need comes first.
    backup.sort_by_key(|(object, _)| {
        (![Kind::Namespace, Kind::PriorityClass].contains(&object.kind), turn_of(object))
    });
    plan.backup = backup.into_iter().map(|(_, saved)| saved).collect();
    if !gone.is_empty() {
        plan.wait(Goal::Gone(gone));
    }
    Ok(())
}

/// Whether the workload owns, or may own, something that stays.
fn may_own_more(plan: &mut Plan, snapshot: &Snapshot, workload: &ObjectRef, going: &[ObjectRef]) -> bool {
    let Ok(contents) = Contents::of(snapshot, &workload.namespace) else { return true };
    let staying = contents.dependents_of(workload).filter(|it| !going.iter().any(|object| it.is(object)));
    let names: Vec<String> = staying.map(ToString::to_string).collect();
    if !names.is_empty() {
        plan.note(format!(
            "Keeps {}: {workload} is the owner, but no backup has what it owns.",
            text::some_of(&names)
        ));
    }
    !names.is_empty()
}

/// Orphaning leaves the workload's empty ReplicaSets or ControllerRevisions behind too.
fn delete_revisions(
    plan: &mut Plan,
    snapshot: &Snapshot,
    workload: &ObjectRef,
    uid: &str,
    gone: &mut BTreeMap<ObjectRef, String>,
) {
    let kind = if workload.kind == Kind::Deployment { Kind::ReplicaSet } else { Kind::ControllerRevision };
    let access = Access::own("delete", &ObjectRef::new(kind, &workload.namespace, ""));
    let (may_delete, all) = (
        snapshot.inquire(Inquiry::Access(access)),
        snapshot.objects(kind, Scope::within(&workload.namespace)),
    );
    let (Ok(true), Ok(all)) = (may_delete.map(|it| it == true), all) else {
        return plan.note(format!(
            "Keeps the empty {} of {workload}: you may not list or delete them.",
            kind.api().plural
        ));
    };
    // Until then, its controller would make them again.
    plan.wait(Goal::Gone(BTreeMap::from([(workload.clone(), uid.to_owned())])));
    for metadata in all
        .into_iter()
        .map(|it| it.metadata())
        .filter(|it| it.controller().is_some_and(|owner| owner.uid == uid))
    {
        let object = ObjectRef::of(kind, metadata);
        plan.add(Action::Delete {
            object: object.clone(),
            uid: metadata.uid.clone(),
            manifest: None,
            orphans: true,
        });
        gone.insert(object, metadata.uid.clone());
    }
}
