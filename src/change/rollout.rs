//! Replaces a pool's placeholders with at most one of the Ready ones down at a time.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::containers;
use super::goal::Goal;
use super::plan::{Action, Edit, Plan};
use super::progress::Progress;
use super::warning::Concern;
use crate::capacity::pending;
use crate::objects::{Kind, ObjectRef, Pod, SignedDuration};
use crate::pool::Pool;
use crate::pool::record::Rollout;
use crate::scheduling::owner;
use crate::scheduling::priority::Priority;
use crate::snapshot::{Inquiry, Snapshot};
use crate::text;

/// As long as a wait lasts by default. A placeholder with no node by then has lost its place to a user.
const GIVEN_UP: SignedDuration = SignedDuration::from_mins(10);

pub fn strategy_field(kind: Kind) -> &'static str {
    if kind == Kind::Deployment { "strategy" } else { "updateStrategy" }
}

pub fn is_stale(pod: &Pod, priority: Priority) -> bool {
    pod.is_active() && Priority::stamped_on(&pod.spec) != Some(priority)
}

pub fn ready_count(pods: &[&Pod]) -> i32 {
    pods.iter().filter(|pod| pod.is_ready()).count() as i32
}

/// The Ready count that each replacement must get back to. An interrupted run may have left one
/// placeholder down, so the count that it `recorded` stands while that can still be reached.
pub fn ready_to_keep(plan: &mut Plan, snapshot: &Snapshot, pool: &Pool, pods: &[&Pod], recorded: i32) -> i32 {
    let replicas = pool.workload.replicas();
    let is_stranded = |pod: &&Pod| snapshot.is_older(pod.metadata.creation_timestamp, GIVEN_UP);
    let reachable = replicas - pending::unscheduled(pods).into_iter().filter(is_stranded).count() as i32;
    let ready = recorded.min(reachable).max(ready_count(pods)).min(replicas);
    if ready < recorded.min(replicas) {
        plan.warn(
            Concern::FewerReady,
            format!(
                "{} had {recorded} Ready when this change began, and now has room for only {ready}.",
                pool.path()
            ),
        );
    }
    ready
}

/// Those that are not Ready go first, or they would take the freed room and stay as they are.
///
/// This can take long, so where new placeholders `may_preempt`, each wait looks again for real victims.
pub fn delete_in_turn(plan: &mut Plan, pool: &Pool, mut stale: Vec<&Pod>, ready: i32, may_preempt: bool) {
    // A StatefulSet fills its lowest missing ordinal first, so it is replaced from the top.
    stale.sort_by_key(|pod| {
        (pod.is_ready(), pod.is_bound(), std::cmp::Reverse((pod.metadata.name.len(), &pod.metadata.name)))
    });
    let pool = pool.workload.reference();
    let recovered = |deleted| Goal::Recovered { pool: pool.clone(), ready, deleted };
    let mut deleted = Vec::new();
    for pod in &stale {
        if pod.is_ready() {
            plan.wait(recovered(std::mem::take(&mut deleted)));
            if may_preempt {
                plan.wait(Goal::NoVictim(pool.clone()));
            }
        }
        plan.add(Action::delete_pod(pod));
        deleted.push(pod.metadata.uid.clone());
    }
    if ready > 0 || !deleted.is_empty() {
        plan.wait(recovered(deleted));
    }
}

/// Applies the edits to the pod template under a strategy that cannot stall. With no edits, it goes on
/// with an earlier rollout. Returns the edits that put the pool's own strategy back and end the `record`.
pub fn add_steps(
    plan: &mut Plan,
    snapshot: &Snapshot,
    pool: &Pool,
    live: &Value,
    edits: Vec<Edit>,
    mut record: Rollout,
    force: bool,
) -> Result<Vec<Edit>> {
    let (workload, replicas) = (&pool.workload, pool.workload.replicas());
    let mut pods = pool.pods(snapshot)?;
    let ready = ready_to_keep(plan, snapshot, pool, &pods, record.ready);
    record.ready = ready;
    let field = strategy_field(workload.kind);
    let during = match workload.kind {
        // A surge pod has no node to go to, and each Pending placeholder uses up one of `maxUnavailable`.
        Kind::Deployment => {
            let limits =
                json!({"maxSurge": 0, "maxUnavailable": (replicas - ready + 1).min(replicas).max(1)});
            json!({"type": "RollingUpdate", "rollingUpdate": limits})
        }
        // Its controller would wait for good on a Pending pod.
        _ => json!({"type": "OnDelete"}),
    };
    let now = live["spec"][field].clone();
    if record.strategy.is_null() {
        plan.warn(
            Concern::StrategyLost,
            "The record of the pool's own strategy is lost, so it gets Kubernetes' default.".into(),
        );
        let limits =
            (workload.kind == Kind::Deployment).then(|| json!({"maxSurge": "25%", "maxUnavailable": "25%"}));
        record.strategy = containers::tidy(json!({"type": "RollingUpdate", "rollingUpdate": limits}));
    }
    if edits.is_empty() {
        pods.retain(|pod| is_outdated(pod, live));
    }
    let marks = Edit::record(workload.metadata, Some(&record));
    let strategy = Edit::new(&["spec", field], now, during.clone());
    plan.patch(workload.kind, workload.metadata, edits.into_iter().chain([strategy]).chain(marks));

    if workload.kind == Kind::StatefulSet {
        pods.retain(|pod| pod.is_active());
        // This also waits until its controller has seen the new template.
        plan.wait(Goal::Recovered { pool: workload.reference(), ready: 0, deleted: Vec::new() });
        let may_preempt =
            pods.iter().filter_map(|pod| Priority::stamped_on(&pod.spec)).any(Priority::can_preempt);
        delete_in_turn(plan, pool, pods, ready, may_preempt && !force);
    }
    plan.wait(Goal::RolledOut { workload: workload.reference(), ready });
    let restore = Edit::new(&["spec", field], during, record.strategy.clone());
    match ready {
        0 => {}
        1 => plan.warn(
            Concern::FewerReady,
            "Only one placeholder is Ready, so none is until its replacement has pulled.".into(),
        ),
        _ => plan.notes.push(format!("At least {} will stay Ready.", text::count(ready - 1, "placeholder"))),
    }
    Ok(Edit::forget(&record).into_iter().chain([restore]).collect())
}

/// Whether some of the workload's pods are from an earlier template.
pub fn has_outdated(live: &Value, pods: &[&Pod]) -> bool {
    let count = |field: &str| live["status"][field].as_i64().unwrap_or(0);
    match live["kind"] == "StatefulSet" {
        true => pods.iter().any(|pod| pod.is_active() && is_outdated(pod, live)),
        false => count("replicas") > count("updatedReplicas"),
    }
}

/// Whether a StatefulSet's pod is from an earlier template.
fn is_outdated(pod: &Pod, set: &Value) -> bool {
    pod.metadata.label("controller-revision-hash") != set["status"]["updateRevision"].as_str()
}

pub fn progress(snapshot: &Snapshot, reference: &ObjectRef, ready: i32) -> Result<Progress> {
    let live = snapshot.inquire(Inquiry::Whole(reference.clone()))?;
    let workload = snapshot.workload(reference)?.with_context(|| format!("{reference} has been deleted"))?;
    let pods = owner::pods_of(snapshot, &workload)?;
    let count = |field: &str| live["status"][field].as_i64().unwrap_or(0);
    let terminating = pods.iter().filter(|pod| pod.metadata.is_deleting()).count() as i64;
    let old = (count("replicas") - count("updatedReplicas")).max(terminating);
    let (now, needed) = (ready_count(&pods), workload.replicas().min(ready));
    Ok(if let Some(stalled) = Progress::stalled(&workload, &pods) {
        stalled
    } else if live["status"]["observedGeneration"] != live["metadata"]["generation"] {
        Progress::Waiting("its controller has yet to see the change".into())
    } else if reference.kind == Kind::StatefulSet && has_outdated(live, &pods) {
        Progress::PlanAgain
    } else if old > 0 && workload.has_paused_rollouts() {
        Progress::hopeless("someone has paused its rollouts; run `kubectl rollout resume` on it".into())
    } else if old > 0 || now < needed {
        let summary = format!("{} left, {now} of {needed} Ready", text::count(old, "old pod"));
        Progress::towards_ready(snapshot, &workload, &pods, needed, summary)
    } else {
        Progress::Reached
    })
}
