//! Whether a pod can enter a node, room aside.

use std::fmt;

use strum::IntoStaticStr;

use super::affinity::{self, Mismatch};
use super::taints;
use crate::objects::{Node, PodSpec, Taint};

/// Whether the node's labels and lasting taints let the pod in, whatever its health and room.
pub fn suits(spec: &PodSpec, node: &Node) -> bool {
    affinity::matches(spec, node)
        && taints::untolerated(&spec.tolerations, &node.spec.taints).all(taints::is_temporary)
}

/// The labels without which its pod affinity or hard spread refuses a node.
pub fn topology_keys(spec: &PodSpec) -> impl Iterator<Item = &str> {
    let together = spec.affinity.pod_affinity.required.iter().map(|term| term.topology_key.as_str());
    together.chain(spec.hard_spreads().map(|rule| rule.topology_key.as_str()))
}

/// Why a pod cannot be scheduled on a node now, room aside.
#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Obstacle {
    BeingDeleted,
    NotReady,
    Cordoned,
    DiskPressure,
    Taint(Taint),
    Labels(Mismatch),
    Volume {
        claim: String,
        place: String,
    },
    HostPort {
        port: i32,
        pod: String,
    },
    /// A claim that one pod at a time may mount.
    ClaimInUse {
        claim: String,
        pod: String,
    },
    /// Each with the label of its domains.
    PodAffinity(String),
    AntiAffinity {
        key: String,
        pod: String,
    },
    Spread(String),
}

pub fn obstacle(spec: &PodSpec, node: &Node) -> Option<Obstacle> {
    if node.metadata.is_deleting() {
        Some(Obstacle::BeingDeleted)
    } else if !node.is_ready() {
        Some(Obstacle::NotReady)
    } else if node.spec.unschedulable {
        Some(Obstacle::Cordoned)
    } else if node.has_disk_pressure() {
        Some(Obstacle::DiskPressure)
    } else if let Some(taint) = taints::untolerated(&spec.tolerations, &node.spec.taints).next() {
        Some(Obstacle::Taint(taint.clone()))
    } else {
        affinity::mismatch(spec, node).map(Obstacle::Labels)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BeingDeleted => f.write_str("being deleted"),
            Self::NotReady => f.write_str("not Ready"),
            Self::Cordoned => f.write_str("cordoned"),
            Self::DiskPressure => f.write_str("DiskPressure"),
            Self::Taint(taint) => write!(f, "taint {taint} is not tolerated"),
            Self::Labels(rule) => write!(f, "does not match {rule}"),
            Self::Volume { claim, place } => {
                write!(f, "the volume of claim {claim} can be used only in {place}")
            }
            Self::ClaimInUse { claim, pod } => {
                write!(f, "claim {claim} serves one pod at a time, and {pod} has it")
            }
            Self::HostPort { port, pod } => write!(f, "host port {port} is taken by {pod}"),
            Self::PodAffinity(key) => write!(f, "pod affinity finds no pod to join, by {key}"),
            Self::AntiAffinity { key, pod } => write!(f, "anti-affinity keeps it from {pod}, by {key}"),
            Self::Spread(key) => write!(f, "topology spread by {key} allows no pod here"),
        }
    }
}

/// Whether the pod's tolerations let the scheduler use a node that is cordoned or unhealthy.
pub fn is_open_to(spec: &PodSpec, node: &Node) -> bool {
    let ailments = [
        (node.spec.unschedulable, "node.kubernetes.io/unschedulable"),
        (!node.is_ready(), "node.kubernetes.io/not-ready"),
        (node.has_disk_pressure(), "node.kubernetes.io/disk-pressure"),
        (node.metadata.is_deleting(), "karpenter.sh/disrupted"),
    ];
    let implied = ailments.iter().filter(|(present, _)| *present);
    let implied = implied.map(|(_, key)| Taint {
        key: (*key).into(),
        value: String::new(),
        effect: "NoSchedule".into(),
    });
    let all: Vec<Taint> = implied.chain(node.spec.taints.iter().cloned()).collect();
    affinity::matches(spec, node) && taints::untolerated(&spec.tolerations, &all).next().is_none()
}
