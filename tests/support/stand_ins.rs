//! Stand-ins for the kubelet, CPA, the Workspace controller and a node autoscaler.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, collection_of, each, name_of, path_of};
use super::objects::{self, CPA_IMAGE, Manifest, NODEPOOL};

/// A node annotation. While it is `slow`, `busy` or `fail`, images that the node lacks do not arrive.
pub const PULLS: &str = "stand-in/pulls";
/// A pod annotation. Such a pod stays terminating until it is removed.
pub const LINGER: &str = "stand-in/linger";
/// A node annotation, which stands for its NodePool's `expireAfter` having passed.
pub const EXPIRED: &str = "stand-in/expired";
/// Like the real one, CPA goes on scaling while it terminates.
const CPA_SHUTDOWN: Duration = Duration::from_millis(400);

/// Repeats a step in the background until dropped.
pub struct StandIn {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl StandIn {
    pub fn repeat(pause_millis: u64, mut step: impl FnMut() + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let thread = std::thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                step();
                std::thread::sleep(Duration::from_millis(pause_millis));
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let outcome = self.thread.take().unwrap().join();
        assert!(outcome.is_ok() || std::thread::panicking(), "a stand-in failed");
    }
}

/// Runs and ends pods, and does the work of CPA for each CPA pod that runs.
pub fn kubelet(api: &Api) -> StandIn {
    let api = api.clone();
    let mut terminating_since = HashMap::new();
    StandIn::repeat(60, move || {
        for pod in api.pods().iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let is_cpa =
                pod["spec"]["containers"][0]["image"] == CPA_IMAGE && pod["status"]["phase"] == "Running";
            if is_cpa {
                autoscale(&api, pod);
            }
            if pod["metadata"]["deletionTimestamp"].is_string() {
                let since =
                    terminating_since.entry(pod["metadata"]["uid"].to_string()).or_insert_with(Instant::now);
                if pod["metadata"]["annotations"][LINGER].is_null()
                    && (!is_cpa || since.elapsed() > CPA_SHUTDOWN)
                {
                    api.delete(pod);
                }
            } else if pod["status"]["phase"] == "Pending" {
                start(&api, pod);
            }
        }
    })
}

fn start(api: &Api, pod: &Value) -> Option<()> {
    let node_path = format!("/api/v1/nodes/{}", pod["spec"]["nodeName"].as_str()?);
    let node = api.find(&node_path)?;
    let mut listed: Vec<Value> = each(&node["status"]["images"]).cloned().collect();
    let wanted =
        each(&pod["spec"]["initContainers"]).chain(each(&pod["spec"]["containers"])).map(|it| &it["image"]);
    let lacking: Vec<&Value> =
        wanted.filter(|image| !listed.iter().any(|it| it["names"][0] == **image)).collect();
    let is_large = |image: &&Value| image.as_str().is_some_and(|name| name.contains("sagemaker"));
    let hindrance = node["metadata"]["annotations"][PULLS].as_str().filter(|_| lacking.iter().any(is_large));

    let now = objects::minutes_ago(0);
    let (running, done) =
        (json!({"running": {"startedAt": now}}), json!({"terminated": {"exitCode": 0, "finishedAt": now}}));
    let initializing = json!({"waiting": {"reason": "PodInitializing"}});
    let message = if hindrance == Some("busy") { "429 Too Many Requests" } else { "not found" };
    let failing = json!({"waiting": {"reason": "ImagePullBackOff", "message": message}});
    let (init, main) = match hindrance {
        Some("fail" | "busy") => {
            (&failing, if pod["spec"]["initContainers"].is_null() { &failing } else { &initializing })
        }
        Some(_) => (&initializing, &initializing),
        None => (&done, &running),
    };
    let statuses = |field: &str, state: &Value| -> Vec<Value> {
        let status = |it: &Value| {
            let state = if it["restartPolicy"] == "Always" { main } else { state };
            json!({"name": it["name"], "image": it["image"], "imageID": "", "state": state, "ready": hindrance.is_none(), "restartCount": 0})
        };
        each(&pod["spec"][field]).map(status).collect()
    };
    // A pod that is still pulling is patched again and again, and must not change by that.
    let scheduled =
        each(&pod["status"]["conditions"]).find(|it| it["type"] == "PodScheduled" && it["status"] == "True");
    let bound = scheduled.and_then(|it| it["lastTransitionTime"].as_str()).unwrap_or(&now);
    let status = json!({
        "phase": if hindrance.is_some() { "Pending" } else { "Running" },
        "startTime": pod["metadata"]["creationTimestamp"],
        "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": bound}, {"type": "Ready", "status": if hindrance.is_some() { "False" } else { "True" }}],
        "initContainerStatuses": statuses("initContainers", init),
        "containerStatuses": statuses("containers", main),
    });
    if hindrance.is_none() && !lacking.is_empty() && (1..50).contains(&listed.len()) {
        listed.extend(lacking.iter().map(|image| json!({"names": [image]})));
        api.try_send("PATCH", &format!("{node_path}/status"), &json!({"status": {"images": listed}})).ok()?;
    }
    let patch = json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": status});
    api.try_send("PATCH", &format!("{}/status", path_of(pod)), &patch).ok().map(drop)
}

/// One poll of CPA, for the node-based formulas. It overwrites any other count, 0 included.
fn autoscale(api: &Api, pod: &Value) -> Option<()> {
    let container = &pod["spec"]["containers"][0];
    let flag = |name: &str| {
        each(&container["command"])
            .chain(each(&container["args"]))
            .find_map(|it| it.as_str()?.strip_prefix(name))
    };
    let namespace = flag("--namespace=")?;
    let map = api.find(&format!("/api/v1/namespaces/{namespace}/configmaps/{}", flag("--configmap=")?))?;
    let selector: String =
        form_urlencoded::byte_serialize(flag("--nodelabels=").unwrap_or_default().as_bytes()).collect();
    let nodes = api
        .list(&format!("/api/v1/nodes?labelSelector={selector}"))
        .iter()
        .filter(|it| it["spec"]["unschedulable"] != true)
        .count() as i64;

    let params = |mode: &str| serde_json::from_str::<Value>(map["data"][mode].as_str()?).ok();
    let replicas = match (params("linear"), params("ladder")) {
        (Some(linear), _) => {
            let wanted = (nodes as f64 / linear["nodesPerReplica"].as_f64()?).ceil() as i64;
            wanted
                .min(linear["max"].as_i64().filter(|max| *max > 0).unwrap_or(wanted))
                .max(linear["min"].as_i64().unwrap_or(0))
                .max(1)
        }
        (_, ladder) => {
            let rungs = ladder?["nodesToReplicas"].as_array()?.clone();
            rungs.iter().rfind(|rung| rung[0].as_i64() <= Some(nodes)).or(rungs.first())?[1].as_i64()?
        }
    };
    for target in flag("--target=")?.split(',') {
        let scale = format!(
            "/apis/apps/v1/namespaces/{namespace}/deployments/{}/scale",
            target.strip_prefix("deployment/")?
        );
        if api.find(&scale)?["spec"]["replicas"].as_i64().unwrap_or(0) != replicas {
            let scale = format!("{scale}?fieldManager=cluster-proportional-autoscaler");
            api.try_send("PATCH", &scale, &json!({"spec": {"replicas": replicas}})).ok()?;
        }
    }
    Some(())
}

/// Gives each Running Workspace a Deployment, and removes that of a stopped one.
pub fn workspace_controller(api: &Api) -> StandIn {
    let api = api.clone();
    StandIn::repeat(100, move || {
        for workspace in api.list("/apis/workspace.jupyter.org/v1alpha1/workspaces") {
            let (name, spec) = (name_of(&workspace), &workspace["spec"]);
            let path = format!("{}/workspace-{name}", workspace["metadata"]["namespace"].as_str().unwrap());
            let owner = json!({"apiVersion": workspace["apiVersion"], "kind": "Workspace", "name": name, "uid": workspace["metadata"]["uid"], "controller": true});
            let container =
                json!({"name": "workspace", "image": spec["image"], "resources": spec["resources"]});
            let deployment = objects::workload("Deployment", &path, 1)
                .with(json!({"metadata": {"ownerReferences": [owner]}}))
                .with_spec(json!({"template": {"metadata": {"labels": {"workspace.jupyter.org/workspace-name": name}}}}))
                .with_pod_spec(json!({
                    "containers": [container],
                    "volumes": spec["storage"].as_object().map(|_| [objects::claim_volume(&format!("workspace-{name}-pvc"))]), "nodeSelector": spec["nodeSelector"],
                    "tolerations": spec["tolerations"],
                    "terminationGracePeriodSeconds": 30,
                }));
            match (api.find(&path_of(&deployment)), spec["desiredStatus"] == "Stopped") {
                (None, false) => drop(api.try_send("POST", &collection_of(&deployment), &deployment)),
                (Some(live), true) => api.delete(&live),
                _ => {}
            }
        }
    })
}

/// Adds a copy of `blank` while a pod is unschedulable, up to `most`, and removes copies that stay empty.
///
/// Like Karpenter, it does not look whether the copy will suit the pod. It drains a node that is annotated
/// [`EXPIRED`], and under a NodePool that consolidates, one whose pods would fit on another. do-not-disrupt
/// stops the second, and leaves the first hanging.
pub fn node_autoscaler(api: &Api, blank: Value, most: usize, idle: Duration) -> StandIn {
    let api = api.clone();
    let (mut added, mut last_added, mut last_busy) = (0, Instant::now(), HashMap::new());
    StandIn::repeat(150, move || {
        let group = &blank["metadata"]["labels"][NODEPOOL];
        let nodes: Vec<Value> = api
            .list("/api/v1/nodes")
            .into_iter()
            .filter(|node| node["metadata"]["labels"][NODEPOOL] == *group)
            .collect();
        let pods = api.pods();
        let is_stuck = |pod: &Value| {
            pod["status"]["nominatedNodeName"].is_null()
                && each(&pod["status"]["conditions"]).any(|it| it["reason"] == "Unschedulable")
        };
        if pods.iter().any(is_stuck) && nodes.len() < most && last_added.elapsed() > Duration::from_secs(2) {
            (added, last_added) = (added + 1, Instant::now());
            let name = format!("{}{added}", name_of(&blank));
            let node = blank
                .clone()
                .with(json!({"metadata": {"name": name}}))
                .labelled(json!({"kubernetes.io/hostname": name}));
            drop(api.try_send("POST", "/api/v1/nodes", &node));
        }
        let nodepool =
            group.as_str().and_then(|name| api.find(&format!("/apis/karpenter.sh/v1/nodepools/{name}")));
        let consolidates = nodepool
            .is_some_and(|it| it["spec"]["disruption"]["consolidationPolicy"] == "WhenEmptyOrUnderutilized");
        for node in &nodes {
            let on_node: Vec<&Value> =
                pods.iter().filter(|pod| pod["spec"]["nodeName"] == node["metadata"]["name"]).collect();
            let tenants: Vec<&&Value> = on_node
                .iter()
                .filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet")
                .collect();
            let is_shielded = tenants
                .iter()
                .any(|pod| pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true");
            let can_move = |pod: &&&Value| {
                consolidates
                    && nodes.len() > 1
                    && !is_shielded
                    && pod["spec"]["affinity"]["podAntiAffinity"].is_null()
            };
            let has_expired = node["metadata"]["annotations"][EXPIRED].is_string();
            let busy = last_busy.entry(name_of(node).to_owned()).or_insert_with(Instant::now);
            if has_expired && is_shielded {
                let taints =
                    json!({"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}});
                drop(api.try_send("PATCH", &path_of(node), &taints));
            } else if !has_expired && (!tenants.iter().all(can_move) || pods.iter().any(is_stuck)) {
                *busy = Instant::now();
            } else if has_expired || busy.elapsed() > idle {
                api.delete(node);
                on_node.into_iter().for_each(|pod| api.delete(pod));
                break;
            }
        }
    })
}
