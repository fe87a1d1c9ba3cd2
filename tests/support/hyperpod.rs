//! A made-up cluster in the style of SageMaker HyperPod, for the demo and the example snapshot.

use serde_json::{Value, json};

use super::api::Api;
use super::objects::*;
use super::stand_ins::PULLS;
use super::until;

const HEALTH: &str = "sagemaker.amazonaws.com/node-health-status";

fn tolerations() -> Value {
    json!([{"key": HEALTH, "operator": "Equal", "value": "Schedulable", "effect": "NoSchedule"}])
}

/// An `ml.m5.12xlarge`.
pub fn pool_node(name: &str, zone: &str) -> Value {
    let allocatable = json!({"cpu": "47810m", "memory": "193044768Ki", "pods": "110"});
    node(name, 48)
        .labelled(json!({"topology.kubernetes.io/zone": zone, "node.kubernetes.io/instance-type": "ml.m5.12xlarge", HEALTH: "Schedulable"}))
        .with_spec(json!({"taints": [{"key": HEALTH, "value": "Schedulable", "effect": "NoSchedule"}]}))
        .with(json!({"status": {"allocatable": allocatable}}))
}

/// What exists before any pool: a NodePool, a template and a node agent.
pub fn create_platform(api: &Api) {
    let taints = &pool_node("any", "any")["spec"]["taints"];
    let nodepool = nodepool("spaces")
        .with_spec(json!({"limits": {"cpu": "480"}, "template": {"spec": {"taints": taints}}}))
        .with(json!({"status": {"resources": {"cpu": "192"}}}));
    let size = json!({"requests": {"memory": "32Gi"}});
    let template = template("jupyter-k8s-shared/jupyterlab", "8")
        .with_spec(json!({"defaultResources": size, "defaultTolerations": tolerations()}));
    let agent = workload("DaemonSet", "kube-system/health-agent", 0).with_pod_spec(json!({
        "containers": [container("health-agent:1", "500m")],
        "nodeSelector": {"node.kubernetes.io/instance-type": "ml.m5.12xlarge"},
        "tolerations": [{"operator": "Exists"}],
    }));
    [system_node(), node_class(), nodepool, template, agent]
        .iter()
        .for_each(|object| drop(api.create(object)));
}

/// A pool on four nodes: one full of Spaces, two warm and one still pulling.
pub fn create_pool_and_users(api: &Api) {
    let names = ["0a1f3c5e7b9d20461", "0b27d94e61c8f3a05", "0c83e5b1d7a92f640", "0d4960fa2be73c815"]
        .map(|id| format!("hyperpod-i-{id}"));
    let space = |name: &str, cpu, memory, node: &str| {
        let more = json!({"tolerations": tolerations(), "resources": {"requests": {"memory": memory}}});
        api.create(&workspace(&format!("team-ml/{name}"), cpu, Some(node)).with_spec(more));
    };
    api.create(&pool_node(&names[0], "us-west-2a"));
    api.create(&pool_node(&names[1], "us-west-2a"));
    api.create(&pool_node(&names[2], "us-west-2b"));
    space("training", "44", "160Gi", &names[0]);
    space("analysis", "8", "32Gi", &names[1]);
    until("the Spaces", || {
        api.pods()
            .iter()
            .filter(|pod| pod["metadata"]["namespace"] == "team-ml" && pod["status"]["phase"] == "Running")
            .count()
            == 2
    });
    api.create(&pool_node(&names[3], "us-west-2b").annotated(json!({PULLS: "slow"})));

    let holder =
        json!({"name": "pause", "image": PAUSE, "resources": {"requests": {"cpu": "8", "memory": "32Gi"}}});
    let pool = pool("spaces-placeholder-cpu", 3, "8")
        .with_pod_spec(json!({"tolerations": tolerations(), "containers": [holder]}));
    let [autoscaler, params] = cpa(
        "spaces-cpa",
        &["spaces-placeholder-cpu"],
        "linear",
        json!({"nodesPerReplica": 4, "min": 3, "max": 5}),
    );
    api.create(&object("v1", "Namespace", NAMESPACE).labelled(json!({"purpose": "node-overprovisioning"})));
    [&placeholder_class(), &pool, &params, &autoscaler]
        .into_iter()
        .chain(&cpa_access("spaces-cpa"))
        .for_each(|object| drop(api.create(object)));
    api.wait_ready(&pool, 2);
    api.wait_ready(&autoscaler, 1);
    until("the third placeholder", || {
        api.pods_of(&pool).iter().filter(|pod| pod["status"]["startTime"].is_string()).count() == 3
    });
}
