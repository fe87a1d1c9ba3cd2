//! Which workload a pod belongs to.

use std::collections::BTreeMap;
use std::fmt;

use crate::objects::{Kind, Metadata, ObjectRef, OwnerReference, Pod, ReplicaSet, Workload};
use crate::snapshot::{AskAll, Filter, Known, PastGap, Scope, Snapshot};

/// The Deployment that named the pod's ReplicaSet: its controller appends the template's hash.
pub fn deployment_name(pod: &Pod) -> Option<&str> {
    let set = pod.metadata.controller().filter(|owner| owner.kind == "ReplicaSet")?;
    set.name.strip_suffix(pod.metadata.label("pod-template-hash")?)?.strip_suffix('-')
}

pub fn owns(snapshot: &Snapshot, workload: &Workload, pod: &Pod) -> bool {
    let name = &workload.metadata.name;
    if pod.metadata.namespace != workload.metadata.namespace {
        return false;
    }
    let Some(owner) = pod.metadata.controller() else { return false };
    if workload.kind != Kind::Deployment {
        return owner.kind == workload.kind.name() && owner.name == *name;
    }
    if owner.kind != "ReplicaSet"
        || !workload.selector().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    {
        return false;
    }
    // Only an adopted ReplicaSet, or a very long name, needs the extra read.
    deployment_name(pod) == Some(name)
        || snapshot.get::<ReplicaSet>(&pod.metadata.namespace, &owner.name).is_ok_and(|set| {
            set.and_then(|set| set.metadata.controller())
                .is_some_and(|owner| owner.kind == "Deployment" && owner.name == *name)
        })
}

/// The workload's pods, those that are finished or terminating included.
pub fn pods_of<'a>(snapshot: &'a Snapshot, workload: &Workload) -> Known<Vec<&'a Pod>> {
    let selector = workload.selector().map_or_default(|selector| selector.to_selector());
    let mut pods = snapshot.list::<Pod>(Scope::within(&workload.metadata.namespace).labelled(selector))?;
    snapshot.whole(|| {
        pods.retain(|pod| owns(snapshot, workload, pod));
        Ok(pods)
    })
}

/// The workload whose template the pod came from, if its name tells.
pub fn maker_of<'a>(snapshot: &'a Snapshot, pod: &Pod) -> Known<Option<Workload<'a>>> {
    let direct = || {
        let owner = pod.metadata.controller()?;
        Some((WORKLOAD_KINDS.into_iter().find(|kind| kind.name() == owner.kind)?, owner.name.as_str()))
    };
    let maker = deployment_name(pod).map(|name| (Kind::Deployment, name)).or_else(direct);
    maker.map_or(Ok(None), |(kind, name)| {
        snapshot.workload(&ObjectRef::new(kind, &pod.metadata.namespace, name))
    })
}

/// The kinds that people declare pods with.
pub const WORKLOAD_KINDS: [Kind; 5] =
    [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet, Kind::Job, Kind::CronJob];

pub fn all_workloads(snapshot: &Snapshot) -> Known<Vec<Workload<'_>>> {
    let lists = WORKLOAD_KINDS.map(|kind| snapshot.workloads(kind, Scope::all()));
    Ok(lists.into_iter().ask_all()?.concat())
}

/// The kinds that create pods directly, and that a Deployment usually controls or has replaced.
pub const REPLICA_CONTROLLER_KINDS: [Kind; 2] = [Kind::ReplicaSet, Kind::ReplicationController];

/// Lists the objects of `kind`, one of [`REPLICA_CONTROLLER_KINDS`], that no Deployment controls.
pub fn list_replica_controllers(snapshot: &Snapshot, kind: Kind) -> Known<Vec<Workload<'_>>> {
    let filter = (kind == Kind::ReplicaSet).then_some(Filter::NoDeployment);
    snapshot.workloads(kind, Scope { filter, ..Scope::all() })
}

/// Finds the workloads above any pod, as far as they could be read.
pub struct Owners<'a> {
    snapshot: &'a Snapshot,
    workloads: BTreeMap<(&'a str, &'a str, &'a str), Workload<'a>>,
}

impl<'a> Owners<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let declared = WORKLOAD_KINDS.map(|kind| snapshot.workloads(kind, Scope::all()));
        let controllers = REPLICA_CONTROLLER_KINDS.map(|kind| list_replica_controllers(snapshot, kind));
        // With an owner, such as an Argo Rollout, one at 0 replicas is an old revision.
        let is_current =
            |workload: &Workload| workload.replicas() > 0 || workload.metadata.controller().is_none();
        let all = declared.into_iter().chain(controllers).flat_map(PastGap::known_part);
        let all =
            all.filter(|workload| !REPLICA_CONTROLLER_KINDS.contains(&workload.kind) || is_current(workload));
        let keyed =
            all.map(|it| ((it.metadata.namespace.as_str(), it.kind.name(), it.metadata.name.as_str()), it));
        Self { snapshot, workloads: keyed.collect() }
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload<'a>> {
        self.workloads.values()
    }

    fn get(&self, namespace: &'a str, kind: &'a str, name: &'a str) -> Option<Workload<'a>> {
        self.workloads.get(&(namespace, kind, name)).copied()
    }

    /// The workload whose template the pod's replacement would come from.
    pub fn workload_of(&self, pod: &'a Pod) -> Option<Workload<'a>> {
        let (namespace, owner) = (&pod.metadata.namespace, pod.metadata.controller()?);
        if owner.kind != "ReplicaSet" {
            return self.get(namespace, &owner.kind, &owner.name);
        }
        let by_name = deployment_name(pod).and_then(|name| self.get(namespace, "Deployment", name));
        by_name.or_else(|| {
            let set =
                self.snapshot.workload(&ObjectRef::new(Kind::ReplicaSet, namespace, &owner.name)).ok()??;
            let above =
                set.metadata.controller().and_then(|above| self.get(namespace, &above.kind, &above.name));
            above.or(Some(set))
        })
    }

    pub fn top_of_pod(&self, pod: &'a Pod) -> Option<Owner> {
        let direct = || pod.metadata.controller().filter(|_| !pod.is_static()).map(Owner::from);
        self.workload_of(pod).map(|workload| Owner::top_of(&workload)).or_else(direct)
    }
}

/// An object of any kind, in the namespace of what it owns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

impl Owner {
    pub fn itself(kind: Kind, metadata: &Metadata) -> Self {
        Self { kind: kind.name().into(), name: metadata.name.clone() }
    }

    /// The workload's controller, or else the workload.
    pub fn top_of(workload: &Workload) -> Self {
        workload
            .metadata
            .controller()
            .map_or_else(|| Self::itself(workload.kind, workload.metadata), Self::from)
    }
}

impl From<&OwnerReference> for Owner {
    fn from(owner: &OwnerReference) -> Self {
        Self { kind: owner.kind.clone(), name: owner.name.clone() }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}
