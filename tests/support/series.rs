//! The series that kube-state-metrics would have exported of a made-up past.

use std::ops::Range;

use super::objects::{NAMESPACE, NOTEBOOK, PAUSE};
use super::past::Past;

/// One that has the same value all its life.
#[derive(Clone)]
pub struct Series {
    pub labels: Vec<(String, String)>,
    pub time: Range<i64>,
    pub value: f64,
}

#[derive(Clone)]
pub struct SeenPod<'a> {
    pub path: String,
    pub owner: (&'a str, String),
    pub image: &'a str,
    pub cpu: f64,
    pub time: Range<i64>,
    pub bound: Option<(String, i64)>,
    pub started: i64,
}

fn series(name: &str, labels: &[(&str, &str)], time: Range<i64>, value: f64) -> Series {
    let labels = labels
        .iter()
        .chain(&[("__name__", name)])
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    Series { labels, time, value }
}

pub fn node_name(index: usize) -> String {
    format!("hyperpod-i-{:017x}", (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Of an `ml.m5.12xlarge` if it has 47.81 CPUs, with its DaemonSet's pod.
pub fn of_node(name: &str, cpu: f64, time: Range<i64>) -> Vec<Series> {
    let amounts = [("cpu", cpu), ("memory", cpu / 47.81 * 193_044_768.0 * 1024.0), ("pods", 110.0)];
    let allocatable = amounts.map(|(resource, value)| {
        series("kube_node_status_allocatable", &[("node", name), ("resource", resource)], time.clone(), value)
    });
    let own = [("kube_node_info", 1), ("kube_node_created", time.start)]
        .map(|(metric, value)| series(metric, &[("node", name)], time.clone(), value as f64));
    let (path, bound) = (format!("kube-system/agent-{name}"), Some((name.into(), time.start)));
    let daemon = SeenPod {
        path,
        owner: ("DaemonSet", "agent".into()),
        image: "agent:1",
        cpu: 0.5,
        started: time.start,
        time,
        bound,
    };
    [&allocatable[..], &own, &daemon.series()].concat()
}

impl SeenPod<'_> {
    pub fn series(&self) -> Vec<Series> {
        let ((namespace, name), Range { start, end }) =
            (self.path.split_once('/').unwrap(), self.time.clone());
        let uid = format!("{start:08x}-{name}");
        let of = |metric, more: &[(&str, &str)], time, value| {
            series(
                metric,
                &[&[("namespace", namespace), ("pod", name), ("uid", &uid)], more].concat(),
                time,
                value,
            )
        };
        let (node, at) = self.bound.clone().unwrap_or((String::new(), end));
        let container = ("container", if self.image == PAUSE { "pause" } else { "workspace" });
        let mut all = vec![
            of("kube_pod_created", &[], start..end, start as f64),
            of("kube_pod_status_scheduled_time", &[], at..end, at as f64),
            of(
                "kube_pod_container_info",
                &[container, ("image_spec", self.image), ("image", "sha256:0f")],
                at..end,
                1.0,
            ),
            of("kube_pod_container_state_started", &[container], self.started..end, self.started as f64),
        ];
        for (node, time) in [("", start..at), (&node, at..end)] {
            all.push(of(
                "kube_pod_info",
                &[("node", node), ("created_by_kind", self.owner.0), ("created_by_name", &self.owner.1)],
                time.clone(),
                1.0,
            ));
            for (resource, value) in [("cpu", self.cpu), ("memory", self.cpu * f64::from(1 << 30) * 4.0)] {
                all.push(of(
                    "kube_pod_container_resource_requests",
                    &[container, ("node", node), ("resource", resource)],
                    time.clone(),
                    value,
                ));
            }
        }
        all
    }
}

/// Starts and placeholders ask for 8 CPUs. Users come back under the same names, as in JupyterHub.
pub fn of_past(past: &Past, pool: &str) -> Vec<Series> {
    let cpu = if past.slots == 5 { 47.81 } else { past.slots as f64 * 8.0 + 3.0 };
    let nodes = past
        .nodes
        .iter()
        .enumerate()
        .flat_map(|(index, it)| of_node(&node_name(index), cpu, it.created..it.gone));
    let pods = past.pods.iter().enumerate().flat_map(|(index, pod)| {
        let (path, owner, image) = match pod.is_user {
            true => (
                format!("team-ml/notebook-{}", index % 997),
                format!("notebook-{}-7d9f", index % 997),
                NOTEBOOK,
            ),
            false => (format!("{NAMESPACE}/{pool}-{index:x}"), format!("{pool}-5c6b"), PAUSE),
        };
        let bound = pod.bound.map(|(node, at)| (node_name(node), at));
        SeenPod {
            path,
            owner: ("ReplicaSet", owner),
            image,
            cpu: 8.0,
            time: pod.created..pod.gone,
            bound,
            started: pod.started,
        }
        .series()
    });
    nodes.chain(pods).chain(of_node("system", 1.0, past.time.start - 1000..i64::MAX)).collect()
}
