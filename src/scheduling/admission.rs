//! What the API server adds to a pod when it creates it, as far as that decides where the pod can run.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::matching::matching_nodes;
use super::{owner, quota, requests, taints};
use crate::objects::{
    Container, LimitRange, Node, Pod, PodSpec, Requirements, ResourceQuota, RuntimeClass, Taint, Toleration,
    is_extended,
};
use crate::snapshot::{AskAll, Known, Scope, Snapshot};

/// How many nodes are looked at for a pod that shows what admission does.
const WITNESSES: usize = 8;

pub fn add_runtime_class(snapshot: &Snapshot, spec: &mut PodSpec) -> Known<()> {
    if !spec.runtime_class_name.is_empty()
        && let Some(class) =
            snapshot.needed(snapshot.get::<RuntimeClass>("", &spec.runtime_class_name), "a pod names it")?
    {
        spec.overhead = class.overhead.pod_fixed.clone();
        spec.node_selector.extend(class.scheduling.node_selector.clone());
        spec.tolerations.extend(class.scheduling.tolerations.clone());
    }
    Ok(())
}

/// A LimitRange fills in what a container leaves out.
pub fn add_default_requests(snapshot: &Snapshot, namespace: &str, spec: &mut PodSpec) -> Known<()> {
    let lacks =
        |it: &Requirements, name: &str| !it.requests.contains_key(name) && !it.limits.contains_key(name);
    if !spec.all_containers().any(|it| lacks(&it.resources, "cpu") || lacks(&it.resources, "memory")) {
        return Ok(());
    }
    let ranges = snapshot.list::<LimitRange>(Scope::within(namespace))?;
    let items = ranges.iter().flat_map(|range| &range.spec.limits).filter(|item| item.r#type == "Container");
    for (name, amount) in items.flat_map(|item| item.default_request.iter().chain(&item.default)) {
        for container in spec
            .containers
            .iter_mut()
            .chain(&mut spec.init_containers)
            .filter(|it| lacks(&it.resources, name))
        {
            container.resources.requests.insert(name.clone(), amount.clone());
        }
    }
    Ok(())
}

/// Why the namespace's LimitRanges or quotas would refuse the pod for what its containers state. It must have its limits.
pub fn refusal(snapshot: &Snapshot, namespace: &str, spec: &PodSpec) -> Known<Option<String>> {
    let (ranges, quotas) = (
        snapshot.list::<LimitRange>(Scope::within(namespace)),
        snapshot.list::<ResourceQuota>(Scope::within(namespace)),
    );
    let (ranges, quotas) = (ranges?, quotas?);
    let items = || {
        ranges
            .iter()
            .flat_map(|range| range.spec.limits.iter().map(move |item| (&range.metadata.name, item)))
            .filter(|(_, item)| item.r#type == "Container")
    };
    let of_container = |Container { resources, .. }: &Container| {
        let request = |name: &str| resources.requests.get(name).or(resources.limits.get(name));
        let limit = |name: &str| {
            resources.limits.get(name).or_else(|| items().find_map(|(_, item)| item.default.get(name)))
        };
        let out_of_range = items().find_map(|(range, item)| {
            let above = item.max.iter().find(|(name, most)| {
                [request(name), limit(name)].iter().flatten().any(|it| it.nanos() > most.nanos())
            });
            let below = item
                .min
                .iter()
                .find(|(name, least)| request(name).is_some_and(|it| it.nanos() < least.nanos()));
            let over_default = item.default.iter().find(|(name, _)| {
                request(name).zip(limit(name)).is_some_and(|(request, limit)| request.nanos() > limit.nanos())
            });
            let (side, (name, bound)) =
                above.or(over_default).map(|it| ("at most", it)).or(below.map(|it| ("at least", it)))?;
            Some(format!("LimitRange {range} allows a container {side} {bound} of {name}"))
        });
        let is_unstated = |key: &&String| match key.split_once('.').unwrap_or(("requests", key)) {
            ("requests", name @ ("cpu" | "memory")) => request(name).is_none(),
            ("limits", name @ ("cpu" | "memory")) => limit(name).is_none(),
            _ => false,
        };
        let mut covering = quotas.iter().filter(|it| quota::covers(it, spec));
        out_of_range.or_else(|| {
            covering.find_map(|it| {
                Some(format!(
                    "ResourceQuota {} needs each container to state {}",
                    it.metadata.name,
                    it.spec.hard.keys().find(is_unstated)?
                ))
            })
        })
    };
    Ok(spec.all_containers().find_map(of_container))
}

/// Those that the ExtendedResourceToleration plugin would add, and the spec lacks.
pub fn device_tolerations(spec: &PodSpec) -> Vec<Toleration> {
    let asked =
        spec.all_containers().flat_map(|it| it.resources.requests.keys().chain(it.resources.limits.keys()));
    let devices: BTreeSet<&String> = asked.filter(|name| is_extended(name)).collect();
    let toleration = |key: &String| {
        taints::toleration_for(&Taint { key: key.clone(), value: String::new(), effect: "NoSchedule".into() })
    };
    devices.into_iter().map(toleration).filter(|it| !spec.tolerations.contains(it)).collect()
}

/// Whether that plugin is on. Pods on these nodes prove it either way. Failing those, EKS and GKE have it.
pub fn tolerates_devices(snapshot: &Snapshot, nodes: &[&Node]) -> Known<bool> {
    let has_devices = |node: &&&Node| node.status.allocatable.keys().any(|name| is_extended(name));
    let mut witnesses: Vec<&&Node> = nodes.iter().filter(has_devices).collect();
    witnesses.sort_by_key(|node| {
        !node.spec.taints.iter().any(|taint| node.status.allocatable.contains_key(&taint.key))
    });
    let pods = witnesses
        .iter()
        .take(WITNESSES)
        .map(|node| snapshot.list::<Pod>(Scope::on_node(node.name())))
        .ask_all()?
        .concat();
    let users: Vec<&Pod> = pods
        .into_iter()
        .filter(|pod| !pod.is_static() && requests::of_pod(pod).iter().any(|(name, _)| is_extended(name)))
        .collect();
    if users.iter().any(|pod| !device_tolerations(&pod.spec).is_empty()) {
        return Ok(false);
    }
    let makers = users.iter().map(|pod| owner::maker_of(snapshot, pod)).ask_all()?;
    Ok(makers.iter().flatten().any(|it| !device_tolerations(it.spec()).is_empty())
        || nodes.iter().any(|node| is_managed(node)))
}

fn is_managed(node: &Node) -> bool {
    const LABELS: [&str; 3] = ["eks.amazonaws.com/", "sagemaker.amazonaws.com/", "cloud.google.com/gke-"];
    let version = &node.status.node_info.kubelet_version;
    version.contains("-eks-")
        || version.contains("-gke.")
        || node.metadata.labels.keys().any(|key| LABELS.iter().any(|prefix| key.starts_with(prefix)))
}

/// The spec with the tolerations that its pods get, where those matter on the nodes that it selects.
pub fn with_tolerations<'s>(snapshot: &Snapshot, spec: &'s PodSpec) -> Known<Cow<'s, PodSpec>> {
    let added = device_tolerations(spec);
    if added.is_empty() {
        return Ok(Cow::Borrowed(spec));
    }
    let nodes: Vec<&Node> = matching_nodes(snapshot, spec)?.into_values().collect();
    let is_lifted = |taint: &Taint| added.iter().any(|it| taints::tolerates(it, taint));
    let matters =
        nodes.iter().any(|node| taints::untolerated(&spec.tolerations, &node.spec.taints).any(is_lifted));
    let is_added = match nodes.is_empty() {
        // A pool at 0 still has a platform.
        true => snapshot.all::<Node>()?.iter().any(|node| is_managed(node)),
        false => matters && tolerates_devices(snapshot, &nodes)?,
    };
    Ok(if is_added {
        Cow::Owned(PodSpec { tolerations: [spec.tolerations.clone(), added].concat(), ..spec.clone() })
    } else {
        Cow::Borrowed(spec)
    })
}
