//! OpenShift's Machines and MachineSets.

use crate::objects::{Machine, MachineSet, MachineSpec, Node, PodSpec};
use crate::scheduling::affinity;
use crate::snapshot::Snapshot;

/// Whether an OpenShift Machine's node would have the labels that the pod needs.
pub fn machine_matches(spec: &PodSpec, machine: &MachineSpec) -> bool {
    let mut node = Node::default();
    node.metadata.labels = machine.metadata.labels.clone();
    affinity::matches(spec, &node)
}

pub fn machine_of<'a>(snapshot: &'a Snapshot, node: &Node) -> Option<&'a Machine> {
    let path = node.metadata.annotation("machine.openshift.io/machine")?;
    snapshot.all::<Machine>().ok()?.into_iter().find(|machine| machine.metadata.path() == path)
}

/// The name, size and minimum of the node's OpenShift MachineSet. One that no autoscaler manages never shrinks.
pub fn machine_set_size(snapshot: &Snapshot, node: &Node) -> Option<(String, i64, i64)> {
    let name = &machine_of(snapshot, node)?.metadata.controller()?.name;
    let set = snapshot.all::<MachineSet>().ok()?.into_iter().find(|set| set.metadata.name == *name)?;
    let size = set.spec.replicas?.into();
    let least = set.metadata.annotation("machine.openshift.io/cluster-api-autoscaler-node-group-min-size");
    Some((name.clone(), size, least.and_then(|least| least.parse().ok()).unwrap_or(size)))
}
