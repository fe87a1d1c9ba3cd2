//! How a wait stands, and whether waiting can still help.

use std::time::Duration;

use super::admission;
use crate::capacity::churn::Churn;
use crate::capacity::{pending, refusal};
use crate::objects::{ContainerStatus, Pod, Workload};
use crate::snapshot::{Inquiry, Snapshot};

/// Time for a controller to act on what has just changed.
const SETTLING: Duration = Duration::from_secs(5);
/// The kubelet's first retry comes after 10 seconds.
pub const ONE_RETRY: Duration = Duration::from_secs(15);

pub enum Progress {
    Reached,
    Waiting(String),
    /// Waiting will not help, unless this passes within `patience`.
    Stuck {
        reason: String,
        patience: Duration,
    },
    /// Every moment of waiting costs money, until this command is run.
    Runaway {
        reason: String,
        way_out: String,
    },
    /// Something has appeared that the plan did not know of.
    PlanAgain,
}

impl Progress {
    pub fn waiting_if(condition: bool, reason: impl FnOnce() -> String) -> Self {
        if condition { Self::Waiting(reason()) } else { Self::Reached }
    }

    pub fn hopeless(reason: String) -> Self {
        Self::Stuck { reason, patience: Duration::ZERO }
    }

    /// For a Deployment that will not even ask for its pods.
    pub fn stalled(workload: &Workload, pods: &[&Pod]) -> Option<Self> {
        let is_unstarted =
            workload.has_paused_rollouts() && pods.is_empty() && workload.replica_failure().is_none();
        let reason = match workload.replica_set_failure() {
            Some(refusal) => format!("its ReplicaSet is refused: {refusal}"),
            None if is_unstarted && workload.replicas() > 0 => {
                "its rollouts are paused, and it makes no pod; run `kubectl rollout resume` on it".into()
            }
            None => return None,
        };
        Some(Self::Stuck { reason, patience: ONE_RETRY })
    }

    /// For a workload that makes Karpenter add nodes in a loop.
    pub fn runaway(snapshot: &Snapshot, workload: &Workload, pods: &[&Pod]) -> Option<Self> {
        let waiting = pending::unscheduled(pods);
        let churn = snapshot.aside(|| Churn::of(snapshot, &waiting)).ok()?.filter(Churn::is_loop)?;
        Some(Self::Runaway {
            reason: churn.to_string(),
            way_out: churn.way_out(snapshot, workload, &waiting),
        })
    }

    /// For a workload with fewer Ready pods than are `needed`. The cause follows the `summary`.
    pub fn towards_ready(
        snapshot: &Snapshot,
        workload: &Workload,
        pods: &[&Pod],
        needed: i32,
        summary: String,
    ) -> Self {
        if let Some(stalled) =
            Self::stalled(workload, pods).or_else(|| Self::runaway(snapshot, workload, pods))
        {
            return stalled;
        }
        let active: Vec<&Pod> = pods.iter().copied().filter(|pod| pod.is_active()).collect();
        let unscheduled = pending::unscheduled(pods);
        let failures: Vec<(String, Option<Duration>)> =
            active.iter().filter_map(|pod| failure(pod)).collect();
        let can_be_ready = workload.replicas() - (failures.len() + unscheduled.len()) as i32;
        let failing = failures.into_iter().min_by_key(|(_, patience)| patience.unwrap_or(Duration::MAX));
        let failing = failing.map(|(cause, patience)| (cause, patience.filter(|_| can_be_ready < needed)));

        let is_short = (active.len() as i32) < workload.replicas() && active.len() == pods.len();
        let refused = is_short.then(|| snapshot.aside(|| refusal_of(snapshot, workload))).flatten();
        let refused =
            refused.map(|(cause, patience)| (cause, patience.filter(|_| (active.len() as i32) < needed)));
        let waiting =
            || unscheduled.first().map(|pod| (pending::explain(snapshot, None, pod).to_string(), None));
        match refused.or(failing).or_else(waiting) {
            Some((cause, Some(patience))) => Self::Stuck { reason: format!("{summary}: {cause}"), patience },
            Some((cause, None)) => Self::Waiting(format!("{summary}: {cause}")),
            None => Self::Waiting(summary),
        }
    }
}

/// The controller's complaint can be stale, since it backs off, so the server is asked again.
fn refusal_of(snapshot: &Snapshot, workload: &Workload) -> Option<(String, Option<Duration>)> {
    let complaint = refusal::last_reported(snapshot, workload).ok()??;
    let whole = snapshot.inquire(Inquiry::Whole(workload.reference()));
    Some(match whole.and_then(|whole| admission::refusal_now(snapshot, whole)) {
        Ok(Some(refusal)) => (format!("its pods are refused: {refusal}"), Some(SETTLING)),
        Ok(None) => (format!("its controller has yet to try again after this: {complaint}"), None),
        Err(_) => (format!("its pods are refused: {complaint}"), Some(2 * ONE_RETRY)),
    })
}

/// How the pod fails, and how long to put up with that. A registry that is slow or busy may recover.
pub fn failure(pod: &Pod) -> Option<(String, Option<Duration>)> {
    const FINAL: [&str; 7] = [
        "not found",
        "manifest unknown",
        "does not exist",
        "no match for platform",
        "InvalidImageName",
        "ErrImageNeverPull",
        "NotFound",
    ];
    const PASSING: [&str; 11] = [
        "timeout",
        "deadline exceeded",
        "context canceled",
        "connection re",
        "EOF",
        "toomanyrequests",
        "Too Many Requests",
        "QPS exceeded",
        "Service Unavailable",
        "Bad Gateway",
        "RegistryUnavailable",
    ];
    let statuses = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    let named = |status: &ContainerStatus| Some((status.name.clone(), status.failure()?));
    let (name, failure) = statuses.filter(|_| !pod.is_ready()).find_map(named)?;
    let image = pod.spec.all_containers().find(|it| it.name == name).map_or("", |it| &it.image);
    let has = |marks: &[&str]| marks.iter().any(|mark| failure.contains(mark));
    let patience = if has(&FINAL) { Some(SETTLING) } else { (!has(&PASSING)).then_some(ONE_RETRY) };
    Some((format!("container {name} ({image}) fails with {failure}"), patience))
}
