//! Why the API server refuses a workload's pods. There is then no Pending pod to look at.

use crate::objects::{Kind, PriorityClass, Workload};
use crate::pool::Pool;
use crate::snapshot::{Known, PastGap, Snapshot};

pub fn class_is_missing(snapshot: &Snapshot, pool: &Pool) -> Known<bool> {
    let name = &pool.spec().priority_class_name;
    Ok(!name.is_empty() && snapshot.all::<PriorityClass>()?.iter().all(|it| it.metadata.name != *name))
}

/// `None` if no placeholder is lacking, or none is refused.
pub fn of_placeholders(snapshot: &Snapshot, pool: &Pool) -> Known<Option<String>> {
    let existing = pool.pods(snapshot).map(|pods| pods.iter().filter(|pod| pod.is_active()).count());
    if existing.is_ok_and(|existing| existing as i32 >= pool.workload.replicas()) {
        return Ok(None);
    }
    if class_is_missing(snapshot, pool).known_part() {
        return Ok(Some(format!("PriorityClass {} does not exist", pool.spec().priority_class_name)));
    }
    last_reported(snapshot, &pool.workload)
}

/// The last refusal that the workload's controller has reported, in the server's words.
pub fn last_reported(snapshot: &Snapshot, workload: &Workload) -> Known<Option<String>> {
    if workload.kind == Kind::Deployment {
        return Ok(workload.replica_failure().map(Into::into));
    }
    // Other controllers say so only in events.
    let own = snapshot
        .events(&workload.metadata.namespace, "FailedCreate")?
        .into_iter()
        .filter(|it| it.involved_object.uid == workload.metadata.uid);
    Ok(own.max_by_key(|event| event.time()).map(|event| event.message.clone()))
}
