//! Cluster Autoscaler's settings and status, wherever the cluster keeps them.

use std::time::Duration;

use serde::Deserialize;

use super::karpenter;
use crate::objects::quantity::{Nanos, UNIT};
use crate::objects::{
    ClusterAutoscaler, ConfigMap, Kind, NODEPOOL_LABEL, Node, NodePool, ObjectRef, Pod, PodSpec, Program,
    Resources, Timestamp, Workload, go_duration,
};
use crate::scheduling::authorization::is_cluster_controller;
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::requests;
use crate::snapshot::{Known, PastGap, Scope, Snapshot};

pub const DEFAULT_CUTOFF: i32 = -10;
pub const STATUS_MAP: &str = "cluster-autoscaler-status";
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "openshift-machine-api"];
const DEFAULT_DELAY: Duration = Duration::from_secs(600);

pub struct Installation<'a> {
    /// Its Deployment or DaemonSet, unless the cloud provider runs it out of sight.
    pub workload: Option<Workload<'a>>,
    /// Pods below this priority neither bring nor keep a node.
    pub cutoff: i32,
    pub is_cutoff_assumed: bool,
    pub scales_down: bool,
    pub drain: DrainRules,
    pub unneeded_time: Duration,
    pub delay_after_add: Duration,
    /// What the whole cluster must keep.
    pub least: Resources,
    status_map: Option<ObjectRef>,
}

/// When it moves a node's pods in order to remove the node.
pub struct DrainRules {
    /// The share of a node that may be requested, at most.
    threshold: f64,
    gpu_threshold: f64,
    ignores_daemon_sets: bool,
    ignores_static_pods: bool,
    spares_local_storage: bool,
    spares_custom_controllers: bool,
    /// Whether these are only the defaults, since its flags cannot be seen.
    pub is_assumed: bool,
}

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Why it will not move a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin {
    Annotated,
    NoController,
    LocalStorage,
}

impl DrainRules {
    /// The share of the node that these pods request, if that is too much for it to be drained, and the limit.
    pub fn excess(&self, node: &Node, pods: &[&Pod]) -> Option<[f64; 2]> {
        const GPU: &str = "nvidia.com/gpu";
        let is_ignored = |pod: &Pod| {
            if pod.is_static() {
                self.ignores_static_pods
            } else {
                pod.is_per_node() && self.ignores_daemon_sets
            }
        };
        let (mut used, mut offered) = (Resources::default(), node.allocatable());
        let (resources, threshold) = if offered.get(GPU) > 0 {
            (&[GPU][..], self.gpu_threshold)
        } else {
            (&["cpu", "memory"][..], self.threshold)
        };
        pods.iter().for_each(|pod| {
            if is_ignored(pod) {
                offered.subtract(&requests::of_pod(pod))
            } else {
                used.add(&requests::of_pod(pod))
            }
        });
        let share = resources
            .iter()
            .map(|name| used.get(name) as f64 / offered.get(name).max(1) as f64)
            .fold(0.0, f64::max);
        (share > threshold).then_some([share, threshold])
    }

    pub fn pin(&self, pod: &Pod) -> Option<Pin> {
        let is_built_in =
            |kind: &str| matches!(kind, "ReplicaSet" | "StatefulSet" | "Job" | "ReplicationController");
        let is_replaced = pod
            .metadata
            .controller()
            .is_some_and(|it| is_built_in(&it.kind) || !self.spares_custom_controllers);
        let waived = pod.metadata.annotation(&format!("{SAFE_TO_EVICT}-local-volumes")).unwrap_or_default();
        let has_local = pod
            .spec
            .volumes
            .iter()
            .any(|it| it.source.is_local() && !waived.split(',').any(|name| name == it.name));
        match pod.metadata.annotation(SAFE_TO_EVICT) {
            _ if pod.is_per_node() => None,
            Some("true") => None,
            Some("false" | "on-completion") => Some(Pin::Annotated),
            _ if !is_replaced => Some(Pin::NoController),
            _ => (has_local && self.spares_local_storage).then_some(Pin::LocalStorage),
        }
    }
}

#[derive(Debug, Default)]
pub struct Status {
    pub updated: Option<Timestamp>,
    pub groups: Vec<Group>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Group {
    pub name: String,
    pub health: Health,
    pub scale_up: ScaleUp,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    pub status: String,
    pub cloud_provider_target: i64,
    pub min_size: i64,
    pub max_size: i64,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleUp {
    pub status: String,
    pub backoff_info: Backoff,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Backoff {
    pub error_message: String,
}

impl<'a> Installation<'a> {
    /// `None` also if all the nodes for this placeholder are Karpenter's.
    pub fn serving(snapshot: &'a Snapshot, placeholder: &PodSpec) -> Known<Option<Self>> {
        let (found, nodepools) = (snapshot.ahead(|| Self::find(snapshot)), snapshot.all::<NodePool>());
        let is_karpenters = |node: &&Node| node.metadata.label(NODEPOOL_LABEL).is_some();
        // After a move to Karpenter, its Deployment is often left at 0.
        let is_stopped = matches!(&found, Ok(Some(Self { workload: Some(it), .. })) if it.replicas() == 0);
        let is_left_to_karpenter = !matches!(found, Ok(None))
            && nodepools.known_part().iter().any(|it| karpenter::could_make(it, placeholder))
            && (is_stopped || matching_nodes(snapshot, placeholder)?.values().all(is_karpenters));
        if is_left_to_karpenter { Ok(None) } else { Self::find(snapshot) }
    }

    /// `None` if the cluster shows no sign of one.
    pub fn find(snapshot: &'a Snapshot) -> Known<Option<Self>> {
        let openshift = snapshot.ahead(|| snapshot.get::<ClusterAutoscaler>("", "default"));
        snapshot.prefetch(&[Kind::DaemonSet]);
        let home = if matches!(openshift, Ok(Some(_))) { "openshift-machine-api" } else { "kube-system" };
        let with_flags = |workload: Workload<'a>| {
            let flags = Program::ClusterAutoscaler.flags_in(workload.spec()).next()?;
            is_cluster_controller(snapshot, &workload, &SYSTEM_NAMESPACES, Kind::Node)
                .then_some((workload, flags))
        };
        let sets = snapshot.aside(|| snapshot.workloads(Kind::StatefulSet, Scope::all())).known_part();
        let all = snapshot.workloads(Kind::Deployment, Scope::all())?.into_iter().chain(sets);
        let daemon_sets = || snapshot.workloads(Kind::DaemonSet, Scope::all()).known_part();
        let is_system =
            |workload: &Workload| SYSTEM_NAMESPACES.contains(&workload.metadata.namespace.as_str());
        let found = all
            .filter_map(with_flags)
            .max_by_key(|(it, _)| (it.replicas() > 0, is_system(it), it.replicas()));
        let (workload, flags) = found.or_else(|| daemon_sets().into_iter().find_map(with_flags)).unzip();

        let flag = |name| flags.as_ref().and_then(|flags| flags.get(name));
        let is_off = |name| matches!(flag(name), Some("false" | "False" | "FALSE" | "f" | "F" | "0"));
        let map_name = flag("status-config-map-name").unwrap_or(STATUS_MAP);
        let status_map = ObjectRef::new(Kind::ConfigMap, flag("namespace").unwrap_or(home), map_name);
        let map = snapshot.ahead(|| snapshot.get::<ConfigMap>(&status_map.namespace, map_name));
        // Its flags say enough. Without them, one that is out of sight shows only by these two.
        let settings = match workload {
            Some(_) => openshift.ok().flatten(),
            None => match openshift.map_err(|gap| snapshot.note(gap))? {
                None if map.map_err(|gap| snapshot.note(gap))?.is_none() => return Ok(None),
                settings => settings,
            },
        };

        let threshold = settings.and_then(|it| it.spec.pod_priority_threshold);
        let scale_down = settings.and_then(|it| it.spec.scale_down.as_ref());
        let delay = |name, field: Option<&String>| {
            flag(name).or(field.map(String::as_str)).and_then(go_duration).unwrap_or(DEFAULT_DELAY)
        };
        let cutoff = flag("expendable-pods-priority-cutoff").and_then(|it| it.parse().ok());
        let is_assumed = workload.is_none() && settings.is_none();
        let share = |name, field: Option<&String>| {
            flag(name).or(field.map(String::as_str)).and_then(|it| it.parse().ok()).unwrap_or(0.5)
        };
        let is_on = |name| flag(name).is_some() && !is_off(name);
        let drain = DrainRules {
            threshold: share(
                "scale-down-utilization-threshold",
                scale_down.map(|it| &it.utilization_threshold),
            ),
            gpu_threshold: share("scale-down-gpu-utilization-threshold", None),
            ignores_daemon_sets: is_on("ignore-daemonsets-utilization"),
            ignores_static_pods: is_on("ignore-mirror-pods-utilization"),
            spares_local_storage: !is_off("skip-nodes-with-local-storage"),
            spares_custom_controllers: !is_off("skip-nodes-with-custom-controller-pods"),
            is_assumed,
        };
        let least = |name| {
            flag(name)?.split(':').next()?.parse::<Nanos>().ok().filter(|it| (1..1 << 40).contains(it))
        };
        let (cores, gibibytes) = (least("cores-total"), least("memory-total"));
        let least = [("cpu", cores), ("memory", gibibytes.map(|it| it << 30))];
        Ok(Some(Self {
            workload,
            least: least.into_iter().filter_map(|(name, amount)| Some((name, amount? * UNIT))).collect(),
            drain,
            // A variable from a ConfigMap hides the value too.
            is_cutoff_assumed: is_assumed
                || (cutoff.is_none() && flag("expendable-pods-priority-cutoff").is_some()),
            cutoff: cutoff.or(threshold).unwrap_or(DEFAULT_CUTOFF),
            scales_down: !is_off("scale-down-enabled") && scale_down.is_none_or(|it| it.enabled),
            unneeded_time: delay("scale-down-unneeded-time", scale_down.map(|it| &it.unneeded_time)),
            delay_after_add: delay("scale-down-delay-after-add", scale_down.map(|it| &it.delay_after_add)),
            status_map: (!is_off("write-status-configmap")).then_some(status_map),
        }))
    }

    /// Whether it has, or may have, a group with no node, whose labels nothing shows.
    pub fn may_have_empty_group(&self, snapshot: &Snapshot) -> Known<bool> {
        let is_empty = |it: &Group| {
            it.health.max_size > 0
                && (it.health.cloud_provider_target == 0 || it.scale_up.status == "InProgress")
        };
        Ok(self.status(snapshot)?.is_none_or(|status| status.groups.iter().any(is_empty)))
    }

    /// `None` if it writes none.
    pub fn status(&self, snapshot: &Snapshot) -> Known<Option<Status>> {
        let Some(map) = &self.status_map else { return Ok(None) };
        Ok(snapshot.get::<ConfigMap>(&map.namespace, &map.name)?.map(Status::of))
    }
}

impl Group {
    pub fn is_named_after(&self, pool: &str) -> bool {
        format!("-{}-", self.name.replace('/', "-")).contains(&format!("-{pool}-"))
    }
}

impl Status {
    fn of(map: &ConfigMap) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Document {
            node_groups: Vec<Group>,
        }
        let text = map.data.get("status").map_or("", String::as_str);
        let updated =
            map.metadata.annotation("cluster-autoscaler.kubernetes.io/last-updated").and_then(go_time);
        // Releases up to 1.29 write plain text.
        let groups =
            serde_saphyr::from_str::<Document>(text).map_or_else(|_| text_groups(text), |it| it.node_groups);
        Self { updated, groups }
    }
}

/// Reads `2026-01-02 15:04:05.123 +0000 UTC`.
fn go_time(text: &str) -> Option<Timestamp> {
    let [date, time, offset, ..] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
    format!("{date}T{time}{offset}").parse().ok()
}

fn text_groups(text: &str) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for (key, value) in text.lines().filter_map(|line| line.split_once(':')) {
        let word = value.split_whitespace().next().unwrap_or_default().to_owned();
        let number = |name| {
            value
                .split_once(name)
                .and_then(|(_, rest)| rest.split([' ', ',', ')']).next()?.parse().ok())
                .unwrap_or(0)
        };
        match (key.trim(), groups.last_mut()) {
            ("Name", _) => groups.push(Group { name: word, ..Group::default() }),
            ("Health", Some(group)) => {
                let [cloud_provider_target, min_size, max_size] =
                    ["cloudProviderTarget=", "minSize=", "maxSize="].map(number);
                group.health = Health { status: word, cloud_provider_target, min_size, max_size };
            }
            ("ScaleUp", Some(group)) => group.scale_up.status = word,
            _ => {}
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn both_status_formats_give_the_same_groups() {
        let text = "Cluster-wide:\n  Health: Healthy (ready=3)\n\nNodeGroups:\n  Name:   g\n  \
                    Health: Healthy (ready=3 cloudProviderTarget=3 (minSize=1, maxSize=5))\n  ScaleUp: Backoff (ready=3)\n";
        let yaml = "nodeGroups:\n- name: g\n  health: {status: Healthy, cloudProviderTarget: 3, minSize: 1, maxSize: 5}\n  \
                    scaleUp: {status: Backoff}\n";
        let [old, new] = [text, yaml].map(|status| {
            let annotations =
                json!({"cluster-autoscaler.kubernetes.io/last-updated": "2026-01-02 15:04:05.5 +0100 CET"});
            Status::of(
                &from_value(json!({"metadata": {"annotations": annotations}, "data": {"status": status}}))
                    .unwrap(),
            )
        });
        assert_eq!(old.groups, new.groups);
        assert_eq!((new.groups[0].health.max_size, new.groups[0].scale_up.status.as_str()), (5, "Backoff"));
        assert_eq!(new.updated, "2026-01-02T14:04:05.5Z".parse().ok());
    }
}
