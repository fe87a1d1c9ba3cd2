//! Signs that saved objects hold only some of a cluster's pods. The room of the others would pass for free.

use std::collections::BTreeSet;
use std::fmt;

use super::discovery::Pools;
use crate::objects::{Node, ObjectRef, Pod, Workload};
use crate::snapshot::Snapshot;

#[derive(Debug, PartialEq)]
pub enum Sign {
    OnlyBesidePools,
    OneNamespace(String),
    /// This workload has Ready pods that are not there.
    Missing(ObjectRef),
    ChosenNamespaces,
}

pub fn sign(snapshot: &Snapshot) -> Option<Sign> {
    let (pools, pods) = (Pools::find(snapshot, None), snapshot.all::<Pod>());
    // With no node, there is no room to misjudge.
    snapshot.all::<Node>().ok()?.first()?;
    let pods = pods.ok()?;
    let namespaces: BTreeSet<&str> = pods.iter().map(|pod| pod.metadata.namespace.as_str()).collect();
    let is_missing = |workload: &&Workload| match pools.get(&workload.reference()) {
        Some(pool) => pool.pods(snapshot).is_ok_and(|pods| (pods.len() as i32) < workload.ready_replicas()),
        None => workload.ready_replicas() > 0 && !namespaces.contains(workload.metadata.namespace.as_str()),
    };
    if namespaces.iter().all(|namespace| pools.all.iter().any(|pool| pool.namespace() == *namespace)) {
        Some(Sign::OnlyBesidePools)
    } else if let Some(workload) = pools.workloads.iter().find(is_missing) {
        Some(Sign::Missing(workload.reference()))
    } else {
        namespaces.first().filter(|_| namespaces.len() == 1).map(|only| Sign::OneNamespace((*only).into()))
    }
}

impl fmt::Display for Sign {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OnlyBesidePools => f.write_str("it has no pod from outside the pools' namespaces"),
            Self::OneNamespace(name) => write!(f, "all its pods are in namespace {name}"),
            Self::Missing(workload) => write!(f, "it lacks Ready pods of {workload}"),
            Self::ChosenNamespaces => f.write_str("its pods were saved for chosen namespaces"),
        }
    }
}
