//! Writes and removes the size that a pool returns to when its schedule is removed.

use anyhow::Result;

use super::plan::{Action, Edit, Plan};
use crate::objects::{ConfigMap, Kind, ObjectRef};
use crate::pool::record::{Baseline, Record};
use crate::pool::{Pool, baseline, timing};
use crate::snapshot::Snapshot;

/// Puts the baseline on the object that holds the pool's size. A patch of the size that follows joins that write.
pub fn record_baseline(plan: &mut Plan, snapshot: &Snapshot, pool: &Pool) -> Result<()> {
    if baseline::find_pending(snapshot, pool)?.is_none() {
        let record = Baseline { replicas: timing::compute_baseline(snapshot, pool)? };
        let (kind, metadata) = baseline::list_carriers(snapshot, pool)?[0];
        plan.patch(kind, metadata, Edit::record(metadata, Some(&record)));
    }
    Ok(())
}

/// Removes the baseline from the objects that hold the pool's size.
///
/// The write is conditional on that size, so that it never drops the baseline of a concurrent resize by the agent.
pub fn clear_baseline(plan: &mut Plan, snapshot: &Snapshot, pool: &Pool) -> Result<()> {
    for (kind, metadata) in baseline::list_carriers(snapshot, pool)? {
        if metadata.label(Baseline::KEY).is_none() {
            continue;
        }
        let (object, mut edits) = (ObjectRef::of(kind, metadata), Edit::clear::<Baseline>(metadata));
        edits.retain(|edit| edit.old != edit.new);
        let mut actions = plan.steps.iter_mut().map(|step| &mut step.action);
        if let Some(Action::Patch { edits: earlier, .. }) =
            actions.rfind(|action| action.object() == Some(&object))
        {
            earlier.extend(edits);
            continue;
        }
        if kind == Kind::ConfigMap {
            let data = snapshot
                .get::<ConfigMap>(&object.namespace, &object.name)?
                .into_iter()
                .flat_map(|map| &map.data);
            let params = data.filter(|(_, text)| !text.is_empty());
            edits.extend(params.map(|(mode, text)| Edit::new(&["data", mode], text.as_str(), text.as_str())));
        } else if pool.cpas.is_empty() {
            edits.push(Edit::replicas(&pool.workload, pool.workload.replicas()));
        }
        plan.add(Action::Patch { object, uid: metadata.uid.clone(), edits });
    }
    Ok(())
}
