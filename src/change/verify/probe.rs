//! Follows a running probe, and tells what it met.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, bail};
use serde::Serialize;
use strum::IntoStaticStr;

use crate::capacity::pending::{self, Unscheduled};
use crate::capacity::refusal;
use crate::change::progress::Progress;
use crate::objects::{Condition, ContainerStatus, ObjectRef, Pod, Selector, SignedDuration};
use crate::snapshot::{Scope, Snapshot};
use crate::text::{self, Reason};

pub const PROBE_LABEL: &str = "kubectl-warmpool/probe";
/// How long an unschedulable probe is given to find a victim.
const PATIENCE: SignedDuration = SignedDuration::from_secs(4);

/// The pool before the probe.
pub struct Baseline {
    pub job: ObjectRef,
    pub pool: String,
    pub start: String,
    pub placeholders: Vec<Pod>,
    pub nodes_without_image: BTreeSet<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub pool: String,
    pub start: String,
    pub warm: bool,
    /// Why the probe did not start.
    #[serde(serialize_with = "text::as_string")]
    pub failure: Option<Failure>,
    pub failure_code: Option<&'static str>,
    pub node: Option<String>,
    pub preempted: Vec<String>,
    pub pulled: bool,
    pub seconds: Seconds,
}

#[derive(Debug, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Failure {
    NoNode(Unscheduled),
    Container(String),
    RefusedByNode,
    NotStarted,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoNode(why) => write!(f, "no pool node could take it ({why})"),
            Self::Container(failure) => f.write_str(failure),
            Self::RefusedByNode => f.write_str("its node refused it"),
            Self::NotStarted => f.write_str("it has not started"),
        }
    }
}

/// From the probe's creation.
#[derive(Debug, Default, Serialize)]
pub struct Seconds {
    pub scheduled: Option<f64>,
    pub started: Option<f64>,
    pub refilled: Option<f64>,
}

pub fn pods_of<'a>(snapshot: &'a Snapshot, job: &ObjectRef) -> Result<Vec<&'a Pod>> {
    Ok(snapshot.list(Scope::within(&job.namespace).labelled(Selector::equals(PROBE_LABEL, &job.name)))?)
}

/// Reached once the probe has a node, or it is clear that it gets none.
pub fn placing(snapshot: &Snapshot, job: &ObjectRef) -> Result<Progress> {
    let Some(pod) = pods_of(snapshot, job)?.pop() else {
        let Some(live) = snapshot.workload(job)?.filter(|live| !live.is_finished()) else {
            bail!("{job} has ended")
        };
        if let Ok(Some(refusal)) = snapshot.aside(|| refusal::last_reported(snapshot, &live)) {
            return Ok(Progress::hopeless(format!("its pod is refused: {refusal}")));
        }
        return Ok(Progress::Waiting("it has no pod yet".into()));
    };
    let is_preempting = !pod.status.nominated_node_name.is_empty();
    let is_refused = Condition::find(&pod.status.conditions, "PodScheduled")
        .is_some_and(|it| it.reason == "Unschedulable");
    let is_hopeless =
        is_refused && !is_preempting && snapshot.is_older(pod.metadata.creation_timestamp, PATIENCE);
    Ok(Progress::waiting_if(!pod.is_bound() && !is_hopeless, || match is_preempting {
        true => format!("it is preempting on {}", pod.status.nominated_node_name),
        false => pending::explain(snapshot, None, pod).to_string(),
    }))
}

/// `None` while it may yet start. A container that has run has its image, whatever its exit code.
fn outcome(snapshot: &Snapshot, pod: &Pod) -> Option<Result<(), Failure>> {
    let statuses = || pod.spec.containers.iter().map(|container| pod.status.container(&container.name));
    if !pod.is_bound() {
        Some(Err(Failure::NoNode(pending::explain(snapshot, None, pod))))
    } else if statuses().all(|status| status.is_some_and(ContainerStatus::has_started)) {
        Some(Ok(()))
    } else {
        let failure =
            statuses().flatten().filter(|status| !status.has_started()).find_map(ContainerStatus::failure);
        failure.map(Failure::Container).or(pod.is_finished().then_some(Failure::RefusedByNode)).map(Err)
    }
}

pub fn starting(snapshot: &Snapshot, job: &ObjectRef) -> Result<Progress> {
    let Some(pod) = pods_of(snapshot, job)?.pop() else { bail!("the pod of {job} has been removed") };
    Ok(Progress::waiting_if(outcome(snapshot, pod).is_none(), || {
        format!("it is starting on {}", pod.spec.node_name)
    }))
}

impl Baseline {
    /// What the probe did. Call it before the probe is removed.
    pub fn observe(&self, snapshot: &Snapshot) -> Result<Verification> {
        let Some(pod) = pods_of(snapshot, &self.job)?.pop() else {
            bail!("the pod of {} has been removed", self.job)
        };
        let node = pod.is_bound().then(|| pod.spec.node_name.clone());
        let mut preempted = Vec::new();
        for Pod { metadata, .. } in
            self.placeholders.iter().filter(|it| Some(&it.spec.node_name) == node.as_ref())
        {
            let now = snapshot.get::<Pod>(&metadata.namespace, &metadata.name)?;
            if now.is_none_or(|now| now.metadata.uid != metadata.uid || !now.is_active()) {
                preempted.push(metadata.name.clone());
            }
        }
        // The kubelet's event can be late, and a node's list of images can be cut short, so either counts.
        let pulled = snapshot
            .events(&self.job.namespace, "Pulling")?
            .iter()
            .any(|it| it.involved_object.uid == pod.metadata.uid)
            || self.nodes_without_image.contains(&pod.spec.node_name);
        let failure = outcome(snapshot, pod).unwrap_or(Err(Failure::NotStarted)).err();
        let (pool, start, warm) = (self.pool.clone(), self.start.clone(), failure.is_none() && !pulled);
        Ok(Verification {
            pool,
            start,
            warm,
            failure_code: failure.as_ref().map(Failure::code),
            failure,
            node,
            preempted,
            pulled,
            seconds: Seconds::default(),
        })
    }
}
