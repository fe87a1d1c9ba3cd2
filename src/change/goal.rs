//! The states that a plan waits for.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::objects::ObjectRef;
use crate::scheduling::priority::Priority;
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// The workloads are at 0 with no pod left, and have stayed so for this long.
    NoPods {
        workloads: Vec<ObjectRef>,
        holding: Duration,
    },
    /// All placeholders are Ready, at least this many, and a start would be warm.
    Warm {
        pool: ObjectRef,
        at_least: i32,
    },
    WorkspacePodsGone(ObjectRef),
    PodGone {
        pod: ObjectRef,
        uid: String,
    },
    /// The deleted pods are gone, and this many placeholders are Ready again.
    Recovered {
        pool: ObjectRef,
        ready: i32,
        deleted: Vec<String>,
    },
    /// The replacement of one more placeholder would preempt no real pod.
    NoVictim(ObjectRef),
    /// No placeholder has another priority than its class.
    AllAt {
        pool: ObjectRef,
        priority: Priority,
    },
    /// Every pod is from the present template, and this many are Ready.
    RolledOut {
        workload: ObjectRef,
        ready: i32,
    },
    ProbePlaced(ObjectRef),
    ProbeStarted(ObjectRef),
    ProbeGone(ObjectRef),
    /// Every placeholder of this Job is Ready, or has been used.
    Boosted(ObjectRef),
    BoostGone(ObjectRef),
    /// The namespace still holds nothing else, though the plan may have waited long for its answer.
    Vacated {
        namespace: String,
        but_for: Vec<ObjectRef>,
    },
    /// The objects with these UIDs no longer exist.
    Gone(BTreeMap<ObjectRef, String>),
    /// Each of these nodes is gone, or is kept by something that waiting will not end.
    Released(Vec<String>),
}

impl Goal {
    /// How long it must have been reached.
    pub fn holding(&self) -> Duration {
        if let Self::NoPods { holding, .. } = self { *holding } else { Duration::ZERO }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoPods { workloads, holding } => {
                let names = workloads.iter().map(ObjectRef::path).collect::<Vec<_>>().join(", ");
                if holding.is_zero() {
                    write!(f, "no pod of {names} is left")
                } else {
                    write!(f, "0 replicas have held for {} on {names}", text::span(*holding))
                }
            }
            Self::RolledOut { workload, .. } => {
                write!(f, "every pod of {} has been replaced", workload.path())
            }
            Self::Boosted(job) => write!(f, "the placeholders of {} are Ready", job.path()),
            Self::BoostGone(job) => write!(f, "no pod of {} is left", job.path()),
            Self::ProbePlaced(_) => f.write_str("the probe has a node"),
            Self::ProbeStarted(_) => f.write_str("the probe has started"),
            Self::ProbeGone(_) => f.write_str("the probe's pod is gone"),
            Self::Vacated { namespace, .. } => {
                write!(f, "namespace {namespace} is seen to hold nothing else")
            }
            Self::Gone(objects) => {
                write!(f, "{} gone", if objects.len() == 1 { "it is" } else { "all of them are" })
            }
            Self::Released(_) => f.write_str("the emptied nodes are released"),
            Self::Warm { pool, .. } => write!(f, "{} is warm", pool.path()),
            Self::WorkspacePodsGone(workspace) => write!(f, "the pod of {workspace} is gone"),
            Self::PodGone { pod, .. } => write!(f, "{pod} is gone"),
            Self::NoVictim(_) => f.write_str("the next one is seen to preempt no real pod"),
            Self::Recovered { pool, ready: 0, .. } => {
                write!(f, "the controller of {} has caught up", pool.path())
            }
            Self::Recovered { pool, ready, .. } => write!(f, "{} has {ready} Ready", pool.path()),
            Self::AllAt { pool, priority } => {
                write!(f, "every placeholder of {} has priority {}", pool.path(), priority.value)
            }
        }
    }
}
