//! Fills a control plane with full-sized objects, written straight into etcd because that is far quicker.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::api::{Api, collection_of, name_of};
use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::until;

const PODS_PER_NODE: usize = 30;
/// etcd takes at most 128 writes in a transaction.
const BATCH: usize = 100;

#[derive(Clone, Copy)]
pub struct Shape {
    pub nodes: usize,
    pub pool_nodes: usize,
    pub pools: usize,
    pub namespaces: usize,
    pub daemon_sets: usize,
    /// Stopped ones, each with its volume.
    pub workspaces: usize,
    /// The ReplicaSets at 0 replicas that each application's Deployment keeps.
    pub old_revisions: usize,
}

pub fn node_name(index: usize) -> String {
    format!("ip-10-0-{}-{}.us-west-2.compute.internal", index / 250, index % 250)
}

/// The first pool's nodes are in the NodePool `spaces`.
fn group(pool: usize) -> String {
    if pool == 0 { "spaces".into() } else { format!("spaces-{pool}") }
}

fn managed_fields(managers: &[&str], fields: usize) -> Value {
    let owned: Value =
        (0..fields).map(|n| (format!("f:someOwnedField{n}"), json!({".": {}, "f:name": {}}))).collect();
    let entry = |manager| json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": owned}});
    managers.iter().map(entry).collect()
}

fn full_node(index: usize, group: &str) -> Value {
    let name = node_name(index);
    let image = |n: usize| json!({"names": [format!("registry.example/team/app-{n}@sha256:{n:064x}"), format!("registry.example/team/app-{n}:1.{n}")], "sizeBytes": 1 << 28});
    let images: Vec<Value> =
        (0..40).map(image).chain([json!({"names": [NOTEBOOK], "sizeBytes": 1 << 30})]).collect();
    let labels: Value =
        (0..20).map(|n| (format!("provider.example/property-{n}"), json!("some-value"))).collect();
    node(&name, 48)
        .labelled(labels)
        .labelled(json!({NODEPOOL: group, "tier": "general", "topology.kubernetes.io/zone": format!("zone-{}", index % 3)}))
        .with(json!({"metadata": {"managedFields": managed_fields(&["kubelet", "karpenter"], 30)}, "status": {"images": images}}))
}

fn app_spec() -> Value {
    let env: Vec<Value> = (0..12).map(|n| json!({"name": format!("SETTING_NUMBER_{n}"), "value": format!("https://service-{n}.team.svc:8443")})).collect();
    let container = |name| {
        container("registry.example/team/app-1:1.1", "250m").with(json!({
            "name": name, "env": env, "args": ["--listen=:8080", "--log-format=json"], "ports": [{"containerPort": 8080}],
            "resources": {"requests": {"memory": "512Mi"}, "limits": {"memory": "1Gi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
            "volumeMounts": [{"name": "settings", "mountPath": "/etc/settings"}],
        }))
    };
    let tolerate = |key| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    json!({
        "containers": [container("app"), container("proxy")],
        "nodeSelector": {"tier": "general"},
        "tolerations": [tolerate("not-ready"), tolerate("unreachable")],
        "volumes": [{"name": "settings", "configMap": {"name": "settings"}}],
    })
}

/// A Ready pod of the workload, with `owner` as its controller.
fn pod_of(workload: &Value, owner: (&str, &str), index: usize, node: usize) -> Value {
    let (template, now) = (&workload["spec"]["template"], minutes_ago(90));
    let condition = |name| json!({"type": name, "status": "True", "lastTransitionTime": now});
    let status = |it: &Value| json!({"name": it["name"], "image": it["image"], "imageID": format!("registry.example/team/app@sha256:{index:064x}"), "containerID": format!("containerd://{node:064x}"), "ready": true, "state": {"running": {"startedAt": now}}});
    let metadata = json!({
        "namespace": workload["metadata"]["namespace"], "labels": {"pod-template-hash": "5d9c7b6f4"},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": owner.0, "name": owner.1, "uid": owner.1, "controller": true}],
        "managedFields": managed_fields(&["kube-controller-manager", "kubelet"], 32),
    });
    let priority = if template["spec"]["priorityClassName"] == CLASS { -1000 } else { 0 };
    let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition);
    let statuses: Vec<Value> =
        template["spec"]["containers"].as_array().unwrap().iter().map(status).collect();
    object("v1", "Pod", &format!("{}-{index}", owner.1))
        .with(template.clone())
        .with(json!({"metadata": metadata, "spec": {"nodeName": node_name(node), "priority": priority}}))
        .with(json!({"status": {"phase": "Running", "startTime": now, "conditions": conditions, "containerStatuses": statuses}}))
}

/// The Deployment, its ReplicaSet with `old_revisions` earlier ones, and a pod on each of these nodes.
fn deployed(deployment: Value, nodes: Vec<usize>, old_revisions: usize) -> Vec<Value> {
    let set = format!("{}-5d9c7b6f4", name_of(&deployment));
    let deployment = deployment.with(json!({
        "metadata": {"managedFields": managed_fields(&["kubectl", "kube-controller-manager"], 25)},
        "spec": {"replicas": nodes.len()}, "status": {"readyReplicas": nodes.len()},
    }));
    let mut all: Vec<Value> = nodes
        .iter()
        .enumerate()
        .map(|(n, node)| pod_of(&deployment, ("ReplicaSet", &set), n, *node))
        .collect();
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name_of(&deployment), "uid": name_of(&deployment), "controller": true});
    let replica_set = deployment.clone().with(
        json!({"kind": "ReplicaSet", "metadata": {"name": set, "ownerReferences": [owner]}, "status": null}),
    );
    all.extend((0..old_revisions).map(|revision| {
        let name = format!("{set}{revision}");
        replica_set.clone().with(json!({"metadata": {"name": name}, "spec": {"replicas": 0}}))
    }));
    all.extend([replica_set, deployment]);
    all
}

fn objects(shape: Shape) -> impl Iterator<Item = Value> {
    let Shape { nodes, pool_nodes, pools, namespaces, daemon_sets, workspaces, old_revisions } = shape;
    let spaces = (0..namespaces).map(|n| object("v1", "Namespace", &format!("team-{n}")));
    let all_nodes = (0..nodes)
        .map(move |n| full_node(n, &if n < pool_nodes { group(n % pools) } else { "general".into() }));
    let placeholders = (0..pools).flat_map(move |n| {
        let own = required_affinity(json!([term(NODEPOOL, "In", &[&group(n)])]));
        let pool = pool(&format!("pool-{n}"), 0, "8").with_pod_spec(json!({"affinity": own}));
        deployed(pool, (n..pool_nodes).step_by(pools).collect(), 0)
    });
    let agents = (0..daemon_sets).flat_map(move |n| {
        let set = workload("DaemonSet", &format!("team-0/agent-{n}"), 0).with_pod_spec(app_spec());
        [set.clone()]
            .into_iter()
            .chain((0..nodes).map(move |node| pod_of(&set, ("DaemonSet", name_of(&set)), node, node)))
    });
    let each = PODS_PER_NODE - daemon_sets;
    let apps = (0..nodes).flat_map(move |n| {
        let app =
            workload("Deployment", &format!("team-{}/app-{n}", n % namespaces), 0).with_pod_spec(app_spec());
        deployed(app, (0..each).map(|pod| (n + pod) % nodes).collect(), old_revisions)
    });
    let stopped = (0..workspaces).flat_map(move |n| {
        let (team, spec) = (n % namespaces, json!({"desiredStatus": "Stopped", "storage": {"size": "1Gi"}}));
        let space = workspace(&format!("team-{team}/space-{n}"), "8", None).with_spec(spec);
        zonal_claim(&format!("team-{team}/workspace-space-{n}-pvc"), &format!("zone-{}", n % 3))
            .into_iter()
            .chain([space])
    });
    spaces.chain(all_nodes).chain(placeholders).chain(agents).chain(stopped).chain(apps)
}

pub fn fill(plane: &ControlPlane, shape: Shape) {
    let etcd = Api::new(&std::fs::read_to_string(plane.folder.join("etcd-url")).unwrap(), "");
    let put = |(index, mut object): (usize, Value)| {
        object["metadata"]["uid"] = format!("00000000-0000-4000-8000-{index:012}").into();
        object["metadata"]["creationTimestamp"] = minutes_ago(90).into();
        let plural = collection_of(&object).rsplit('/').next().unwrap().replace("nodes", "minions");
        let plural =
            if object["kind"] == "Workspace" { format!("workspace.jupyter.org/{plural}") } else { plural };
        let within = object["metadata"]["namespace"].as_str().map_or_default(|it| format!("{it}/"));
        let key = format!("/registry/{plural}/{within}{}", name_of(&object));
        json!({"requestPut": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())}})
    };
    let mut puts = objects(shape).enumerate().map(put).peekable();
    while puts.peek().is_some() {
        etcd.send("POST", "/v3/kv/txn", &json!({"success": Vec::from_iter(puts.by_ref().take(BATCH))}));
    }
    let last =
        format!("/api/v1/namespaces/team-{}/pods?resourceVersion=0", (shape.nodes - 1) % shape.namespaces);
    let has_last = |pod: &Value| name_of(pod).starts_with(&format!("app-{}-", shape.nodes - 1));
    until("the server's cache", || plane.api.list(&last).iter().any(has_last));

    let [cpa, params] =
        cpa("cpa", &["pool-0"], "linear", json!({"nodesPerReplica": 2, "min": 2, "max": 1000}));
    let cpa = cpa.with(json!({"status": {"replicas": 1, "readyReplicas": 1}}));
    let space = pod_on(&node_name(0), "team-0/notebook", "1")
        .labelled(json!({"workspace.jupyter.org/workspace-name": "notebook"}));
    let rest = [
        placeholder_class(),
        cpa,
        params,
        node_class(),
        template("team-0/jupyterlab", "8"),
        workspace("team-0/notebook", "1", None),
        space,
    ];
    let nodepools = (0..shape.pools).map(|n| nodepool(&group(n)));
    rest.into_iter()
        .chain(nodepools)
        .chain(cpa_access("cpa"))
        .for_each(|object| drop(plane.api.create(&object)));
}
