//! How far the cluster is from each goal.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::aftermath;
use super::boost::readiness;
use super::choice::ask_ahead;
use super::goal::Goal;
use super::preemption::{self, Arrivals, Replacement};
use super::progress::{ONE_RETRY, Progress};
use super::rollout::{self, is_stale, ready_count};
use super::stop::workspace_pods;
use super::uninstall::namespace;
use super::verify::probe;
use crate::capacity::node_state::State;
use crate::capacity::pending::{self, PendingCause};
use crate::capacity::start::StartChoice;
use crate::capacity::view::View;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{Kind, Metadata, NodePool, ObjectRef, Pod, PriorityClass, Workload, managed_fields};
use crate::pool::{Pool, boost};
use crate::scheduling::owner;
use crate::scheduling::priority::Priority;
use crate::snapshot::{Inquiry, Scope, Snapshot};
use crate::text;

/// An error means that the plan no longer fits the cluster.
pub fn progress(goal: &Goal, snapshot: &Snapshot) -> Result<Progress> {
    match goal {
        Goal::NoPods { workloads, .. } => {
            let undone: Vec<_> = workloads.iter().map(|workload| undoing(snapshot, workload)).collect();
            let left: Vec<Result<usize>> =
                workloads.iter().map(|workload| pods_left(snapshot, workload)).collect();
            if let Some(undoing) =
                undone.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().next()
            {
                return Ok(Progress::hopeless(undoing));
            }
            let left: usize = left.into_iter().sum::<Result<_>>()?;
            Ok(Progress::waiting_if(left > 0, || format!("{} left", text::count(left, "pod"))))
        }
        Goal::RolledOut { workload, ready } => rollout::progress(snapshot, workload, *ready),
        Goal::Boosted(job) => readiness::progress(snapshot, job),
        Goal::BoostGone(job) => {
            let left = boost::pods_of(snapshot, job)?.into_iter().filter(|pod| !pod.is_finished()).count();
            Ok(Progress::waiting_if(left > 0, || format!("{} left", text::count(left, "pod"))))
        }
        Goal::ProbePlaced(job) => probe::placing(snapshot, job),
        Goal::ProbeStarted(job) => probe::starting(snapshot, job),
        Goal::ProbeGone(job) => Ok(Progress::waiting_if(!probe::pods_of(snapshot, job)?.is_empty(), || {
            "it is terminating".into()
        })),
        Goal::Vacated { namespace, but_for } => {
            match namespace::reason_to_keep(snapshot, namespace, but_for)? {
                Some(reason) => bail!("{reason}"),
                None => Ok(Progress::Reached),
            }
        }
        Goal::Gone(objects) => {
            let found: Vec<_> = objects.keys().map(|it| snapshot.objects(it.kind, Scope::of(it))).collect();
            let mut left = Vec::new();
            for ((object, uid), found) in objects.iter().zip(found) {
                left.extend(
                    found?.iter().any(|live| live.metadata().uid == *uid).then(|| object.to_string()),
                );
            }
            Ok(Progress::waiting_if(!left.is_empty(), || format!("{} left", text::some_of(&left))))
        }
        Goal::Released(nodes) => {
            let left = aftermath::awaiting_release(snapshot, nodes)?;
            Ok(Progress::waiting_if(!left.is_empty(), || format!("{} left", text::some_of(&left))))
        }
        Goal::Warm { pool, at_least } => warmth(snapshot, pool, *at_least),
        Goal::WorkspacePodsGone(workspace) => {
            let pods = workspace_pods(snapshot, workspace)?;
            let state = if pods.iter().any(|pod| pod.is_active()) { "still runs" } else { "is terminating" };
            Ok(Progress::waiting_if(!pods.is_empty(), || format!("pod {} {state}", pods[0].metadata.name)))
        }
        Goal::PodGone { pod, uid } => {
            let found = snapshot.list::<Pod>(Scope::within(&pod.namespace).named(&pod.name))?;
            Ok(Progress::waiting_if(found.iter().any(|pod| pod.metadata.uid == *uid), || {
                "it is terminating".into()
            }))
        }
        Goal::Recovered { pool, ready, deleted } => {
            let workload = existing(snapshot, pool)?;
            let pods = owner::pods_of(snapshot, &workload)?;
            if let Some(pod) = pods.iter().find(|pod| deleted.contains(&pod.metadata.uid)) {
                return Ok(Progress::Waiting(format!("{} is terminating", pod.metadata.name)));
            }
            if !workload.is_observed() {
                return Ok(Progress::Waiting("its controller has yet to see the change".into()));
            }
            let (now, needed) = (ready_count(&pods), workload.replicas().min(*ready));
            if now >= needed {
                return Ok(Progress::Reached);
            }
            Ok(Progress::towards_ready(
                snapshot,
                &workload,
                &pods,
                needed,
                format!("{now} of {needed} Ready"),
            ))
        }
        Goal::NoVictim(pool) => {
            let view = View::find(snapshot, Some(&pool.namespace));
            let pools = &view.pools;
            let pool = pools.one(pools.get(pool).into_iter().collect())?;
            let next =
                Arrivals { replacement: Replacement::InTurn, ..Arrivals::of(pool, pool.workload.replicas()) };
            let objection = preemption::objections(&view, &[next])?.pop();
            Ok(objection.map_or(Progress::Reached, Progress::hopeless))
        }
        Goal::AllAt { pool, priority } => {
            let workload = existing(snapshot, pool)?;
            let name = &workload.spec().priority_class_name;
            if snapshot.get::<PriorityClass>("", name)?.map(Priority::of_class) != Some(*priority) {
                bail!("PriorityClass {name} has been changed again by someone else");
            }
            let pods = owner::pods_of(snapshot, &workload)?;
            Ok(if pods.iter().any(|pod| is_stale(pod, *priority)) {
                Progress::PlanAgain
            } else {
                Progress::Reached
            })
        }
    }
}

fn existing<'a>(snapshot: &'a Snapshot, workload: &ObjectRef) -> Result<Workload<'a>> {
    snapshot.workload(workload)?.with_context(|| format!("{workload} has been deleted"))
}

/// Who has taken the workload off 0 again, if anyone has.
fn undoing(snapshot: &Snapshot, reference: &ObjectRef) -> Result<Option<String>> {
    let Some(workload) = snapshot.workload(reference)?.filter(|it| it.replicas() != 0) else {
        return Ok(None);
    };
    let live = snapshot.inquire(Inquiry::Whole(reference.clone()))?;
    let owners =
        managed_fields::entries(live).filter(|entry| !entry["fieldsV1"]["f:spec"]["f:replicas"].is_null());
    let by = owners.filter_map(|entry| entry["manager"].as_str()).last().map(|name| format!(" by {name}"));
    let source = Metadata::of_whole(live).manager().map(|manager| format!("; it is managed by {manager}"));
    Ok(Some(format!(
        "{reference} has been scaled back to {}{}{}",
        workload.replicas(),
        by.unwrap_or_default(),
        source.unwrap_or_default()
    )))
}

fn pods_left(snapshot: &Snapshot, reference: &ObjectRef) -> Result<usize> {
    let Some(workload) = snapshot.workload(reference)? else { return Ok(0) };
    let pods = owner::pods_of(snapshot, &workload)?.into_iter().filter(|pod| !pod.is_finished()).count();
    // Until its controller has seen the 0, another pod may yet come.
    Ok(pods.max(usize::from(!workload.is_observed())))
}

fn warmth(snapshot: &Snapshot, reference: &ObjectRef, at_least: i32) -> Result<Progress> {
    snapshot.prefetch(&[Kind::WorkspaceTemplate]);
    let view = View::find(snapshot, Some(&reference.namespace));
    let pools = &view.pools;
    if pools.get(reference).is_none() && pools.all_nearby().is_ok() {
        // It was a pool only by the pause that has just ended.
        return progress(
            &Goal::Recovered { pool: reference.clone(), ready: i32::MAX, deleted: Vec::new() },
            snapshot,
        );
    }
    let pool: &Pool = pools.one(pools.get(reference).into_iter().collect())?;
    ask_ahead(snapshot, &[pool]);
    let pods = pool.pods(snapshot)?;
    if let Some(runaway) = Progress::runaway(snapshot, &pool.workload, &pods) {
        return Ok(runaway);
    }
    let (ready, desired) = (ready_count(&pods), pool.workload.replicas());
    for cpa in pool.cpas.iter().filter(|cpa| cpa.workload.replicas() > 0) {
        if let (Ok(nodes), Ok(Ok(params))) = (cpa.nodes(snapshot), cpa.params(snapshot))
            && params.target(&nodes) != i64::from(desired)
        {
            let reason = format!("CPA has yet to set {}", text::count(params.target(&nodes), "replica"));
            if !cpa.is_running() {
                let pods = owner::pods_of(snapshot, &cpa.workload)?;
                return Ok(Progress::towards_ready(snapshot, &cpa.workload, &pods, 1, reason));
            }
            // A Ready CPA that lacks a permission, or whose count is overwritten, shows nothing else.
            let patience = Duration::from_secs(cpa.poll_seconds().saturating_mul(3).saturating_add(15));
            return Ok(Progress::Stuck { reason, patience });
        }
    }
    if ready != desired || ready < at_least {
        let summary = format!("{ready} of {} Ready", desired.max(at_least));
        // An autoscaler that we cannot see may yet bring a node, so only Karpenter's settings are taken as final.
        let has_karpenter = || snapshot.all::<NodePool>().is_ok_and(|all| !all.is_empty());
        let cause = snapshot.aside(|| {
            (!pending::unscheduled(&pods).is_empty() && has_karpenter())
                .then(|| pending::cause(&view, pool).ok())
                .flatten()
        });
        return Ok(match cause {
            None | Some(PendingCause::NeedsNode | PendingCause::NoNodeComing(_)) => {
                Progress::towards_ready(snapshot, &pool.workload, &pods, desired, summary)
            }
            Some(cause) => Progress::Stuck { reason: format!("{summary}: {cause}"), patience: 4 * ONE_RETRY },
        });
    }
    let capacity = Capacity::of(&view, pool, &StartChoice::default())?;
    let is_pulling =
        capacity.served()?.iter().flat_map(|it| &it.judged).any(|judged| judged.is(State::Warming));
    Ok(match capacity.warm_starts()? {
        _ if is_pulling => Progress::Waiting("a node is still pulling".into()),
        0 if desired > 0 => {
            let example = capacity
                .judged()?
                .iter()
                .find_map(|it| Some(format!(" ({}: {})", it.node.name(), it.warmth.as_ref().ok()?)));
            let reason = format!(
                "the placeholders run, but no warm node has room for a start{}",
                example.unwrap_or_default()
            );
            Progress::Stuck { reason, patience: 2 * ONE_RETRY }
        }
        _ => Progress::Reached,
    })
}
