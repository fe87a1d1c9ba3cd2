//! Where the DaemonSet controller runs pods. It reads the template, since a pod's own affinity is rewritten.

use super::affinity::{self, Exclusion};
use super::taints;
use crate::objects::{Node, PodSpec, Taint};

/// What the controller adds to every pod's tolerations.
const TOLERATED: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    ("node.kubernetes.io/unschedulable", "NoSchedule"),
];

fn obstacles<'a>(template: &'a PodSpec, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
    taints::untolerated(&template.tolerations, &node.spec.taints).filter(|taint| {
        let pair = (taint.key.as_str(), taint.effect.as_str());
        !(TOLERATED.contains(&pair)
            || (template.host_network && pair == ("node.kubernetes.io/network-unavailable", "NoSchedule")))
    })
}

/// Whether a node without a pod gets one.
pub fn starts_on(template: &PodSpec, node: &Node) -> bool {
    let is_named = template.pinned_node.is_empty() || template.pinned_node == node.name();
    is_named && affinity::matches(template, node) && obstacles(template, node).next().is_none()
}

/// Why the controller deletes its pod from this node, if it does.
pub fn removal(template: &PodSpec, node: &Node) -> Option<Exclusion> {
    let taint = || obstacles(template, node).find(|taint| taint.effect == "NoExecute").cloned();
    affinity::mismatch(template, node).map(Exclusion::Labels).or_else(|| taint().map(Exclusion::Taint))
}
