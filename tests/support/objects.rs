//! Manifests to build test clusters from.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub const PAUSE: &str = "registry.k8s.io/pause:3.10";
pub const NOTEBOOK: &str = "public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu";
pub const CPA_IMAGE: &str = "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.10.3";
pub const CLASS: &str = "overprovisioning-placeholder";
pub const NAMESPACE: &str = "overprovisioning";
pub const NODEPOOL: &str = "karpenter.sh/nodepool";

/// Changes to a manifest, for chaining.
pub trait Manifest: Sized {
    /// Applies a JSON merge patch.
    fn with(self, patch: Value) -> Value;

    fn labelled(self, labels: Value) -> Value {
        self.with(json!({"metadata": {"labels": labels}}))
    }

    fn annotated(self, annotations: Value) -> Value {
        self.with(json!({"metadata": {"annotations": annotations}}))
    }

    fn with_spec(self, spec: Value) -> Value {
        self.with(json!({"spec": spec}))
    }

    fn with_pod_spec(self, spec: Value) -> Value {
        self.with_spec(json!({"template": {"spec": spec}}))
    }
}

impl Manifest for Value {
    fn with(self, patch: Value) -> Value {
        let Value::Object(changes) = patch else { return patch };
        let mut fields = if let Value::Object(fields) = self { fields } else { Default::default() };
        for (key, change) in changes {
            let old = fields.remove(&key).unwrap_or_default();
            if !change.is_null() {
                fields.insert(key, old.with(change));
            }
        }
        fields.into()
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("a name")
}

pub fn minutes_ago(minutes: i64) -> String {
    Timestamp::from_second((Timestamp::now() - SignedDuration::from_mins(minutes)).as_second())
        .unwrap()
        .to_string()
}

/// `path` is `NAME` or `NAMESPACE/NAME`.
pub fn object(api_version: &str, kind: &str, path: &str) -> Value {
    let metadata = path
        .split_once('/')
        .map_or(json!({"name": path}), |(namespace, name)| json!({"namespace": namespace, "name": name}));
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub fn images(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"names": [name], "sizeBytes": 1_000_000})).collect()
}

pub fn conditions(ready: bool, disk_pressure: bool) -> Value {
    let word = |holds| if holds { "True" } else { "False" };
    json!({"status": {"conditions": [{"type": "Ready", "status": word(ready)}, {"type": "DiskPressure", "status": word(disk_pressure)}]}})
}

/// A Ready node of the NodePool `spaces`, with 4 GiB a CPU and no notebook image.
pub fn node(name: &str, cpus: u32) -> Value {
    let size = json!({"cpu": cpus.to_string(), "memory": format!("{}Gi", cpus * 4), "pods": "110"});
    let labels = json!({NODEPOOL: "spaces", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "zone-a"});
    let status = json!({"status": {"capacity": size, "allocatable": size, "images": images(&[PAUSE])}});
    object("v1", "Node", name).labelled(labels).with(status).with(conditions(true, false))
}

pub fn warm_node(name: &str, cpus: u32) -> Value {
    node(name, cpus).with(json!({"status": {"images": images(&[NOTEBOOK, PAUSE])}}))
}

pub fn class(name: &str, value: i32) -> Value {
    object("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value}))
}

pub fn placeholder_class() -> Value {
    class(CLASS, -1000)
        .with(json!({"preemptionPolicy": "Never", "description": "Placeholders that keep nodes warm"}))
}

pub fn container(image: &str, cpu: &str) -> Value {
    json!({"name": "main", "image": image, "resources": {"requests": {"cpu": cpu}}})
}

pub fn pod(path: &str, cpu: &str) -> Value {
    object("v1", "Pod", path)
        .with_spec(json!({"containers": [container("app", cpu)], "terminationGracePeriodSeconds": 0}))
}

pub fn pod_on(node: &str, path: &str, cpu: &str) -> Value {
    pod(path, cpu).with_spec(json!({"nodeName": node}))
}

/// A Deployment, StatefulSet or DaemonSet of ordinary pods.
pub fn workload(kind: &str, path: &str, replicas: i32) -> Value {
    let labels = json!({"name": path.rsplit('/').next()});
    let spec = json!({"containers": [container("app", "0")], "terminationGracePeriodSeconds": 0});
    let replicas = (kind != "DaemonSet").then_some(replicas);
    object("apps/v1", kind, path)
        .with_spec(json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}))
}

pub fn required_affinity(terms: Value) -> Value {
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
}

pub fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

/// A pool shaped as in the AWS guide: pre-pulling, one placeholder a node, shielded from Karpenter.
pub fn pool(name: &str, replicas: i32, cpu: &str) -> Value {
    let apart =
        json!({"labelSelector": {"matchLabels": {"name": name}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = required_affinity(json!([term(NODEPOOL, "In", &["spaces"])]))
        .with(json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}));
    let metadata = json!({"labels": {"app": "spaces-placeholder"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}});
    workload("Deployment", &format!("{NAMESPACE}/{name}"), replicas)
        .with_spec(json!({"template": {"metadata": metadata}}))
        .with_pod_spec(json!({
            "priorityClassName": CLASS,
            "affinity": affinity,
            "initContainers": [{"name": "pull-workspace-image", "image": NOTEBOOK, "command": ["true"]}],
            "containers": [container(PAUSE, cpu).with(json!({"name": "pause"}))],
        }))
}

/// A CPA's Deployment and its ConfigMap, both of this name.
pub fn cpa(name: &str, targets: &[&str], mode: &str, params: Value) -> [Value; 2] {
    let path = format!("{NAMESPACE}/{name}");
    let targets: Vec<String> = targets.iter().map(|name| format!("deployment/{name}")).collect();
    let command = json!([
        "/cluster-proportional-autoscaler",
        format!("--namespace={NAMESPACE}"),
        format!("--configmap={name}"),
        format!("--target={}", targets.join(",")),
        format!("--nodelabels={NODEPOOL}=spaces"),
    ]);
    let spec = json!({
        "containers": [{"name": "autoscaler", "image": CPA_IMAGE, "command": command}],
        "serviceAccountName": name,
        "terminationGracePeriodSeconds": 30,
        "nodeSelector": {"role": "system"},
    });
    [
        workload("Deployment", &path, 1).with_pod_spec(spec),
        object("v1", "ConfigMap", &path).with(json!({"data": {mode: params.to_string()}})),
    ]
}

/// The ServiceAccount and permissions of the CPA of this name.
pub fn cpa_access(name: &str) -> [Value; 3] {
    let rules = json!([
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
        {"apiGroups": ["apps"], "resources": ["deployments/scale"], "verbs": ["get", "update"]},
    ]);
    let [role, binding] =
        grant(name, json!({"kind": "ServiceAccount", "namespace": NAMESPACE, "name": name}), rules);
    [object("v1", "ServiceAccount", &format!("{NAMESPACE}/{name}")), role, binding]
}

/// A role and its binding: cluster-wide, or in a namespace if `path` has one.
pub fn grant(path: &str, subject: Value, rules: Value) -> [Value; 2] {
    let (version, kind) =
        ("rbac.authorization.k8s.io/v1", if path.contains('/') { "Role" } else { "ClusterRole" });
    let binding = json!({"subjects": [subject], "roleRef": {"kind": kind, "name": path.rsplit('/').next()}});
    [
        object(version, kind, path).with(json!({"rules": rules})),
        object(version, &format!("{kind}Binding"), path).with(binding),
    ]
}

/// A small node outside the pool, for CPA and other system pods.
pub fn system_node() -> Value {
    node("system", 1).labelled(json!({NODEPOOL: null, "role": "system"}))
}

pub fn ready(status: &str, message: &str) -> Value {
    json!({"type": "Ready", "status": status, "reason": "Stated", "message": message, "lastTransitionTime": minutes_ago(60)})
}

pub fn nodepool(name: &str) -> Value {
    let class =
        json!({"group": "karpenter.sagemaker.amazonaws.com", "kind": "HyperpodNodeClass", "name": "spaces"});
    let spec = json!({
        "template": {"spec": {"nodeClassRef": class, "requirements": [], "expireAfter": "Never"}},
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m"},
    });
    object("karpenter.sh/v1", "NodePool", name)
        .with_spec(spec)
        .with(json!({"status": {"conditions": [ready("True", "")]}}))
}

pub fn node_class() -> Value {
    let fields = json!({"spec": {"instanceGroups": ["cpu"]}, "status": {"conditions": [ready("True", "")]}});
    object("karpenter.sagemaker.amazonaws.com/v1", "HyperpodNodeClass", "spaces").with(fields)
}

pub fn template(path: &str, cpu: &str) -> Value {
    object("workspace.jupyter.org/v1alpha1", "WorkspaceTemplate", path).with_spec(json!({
        "displayName": "JupyterLab",
        "defaultImage": NOTEBOOK,
        "defaultResources": {"requests": {"cpu": cpu}},
        "defaultNodeSelector": {NODEPOOL: "spaces"},
    }))
}

/// A Workspace. The stand-in for its controller runs it on `node`, if one is given.
pub fn workspace(path: &str, cpu: &str, node: Option<&str>) -> Value {
    object("workspace.jupyter.org/v1alpha1", "Workspace", path).with_spec(json!({
        "displayName": "Notebook",
        "desiredStatus": "Running",
        "image": NOTEBOOK,
        "resources": {"requests": {"cpu": cpu}},
        "nodeSelector": {NODEPOOL: "spaces", "kubernetes.io/hostname": node},
    }))
}

pub const ZONE: &str = "topology.kubernetes.io/zone";

pub fn claim_volume(claim: &str) -> Value {
    json!({"name": "home", "persistentVolumeClaim": {"claimName": claim}})
}

/// A claim and its volume, which only nodes of this zone can reach.
pub fn zonal_claim(path: &str, zone: &str) -> [Value; 2] {
    let ((namespace, name), size) = (path.split_once('/').unwrap(), json!({"storage": "1Gi"}));
    let volume = object("v1", "PersistentVolume", &format!("{namespace}-{name}")).with_spec(json!({
"capacity": size, "accessModes": ["ReadWriteOnce"], "csi": {"driver": "disks.example", "volumeHandle": name},
"claimRef": {"namespace": namespace, "name": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term(ZONE, "In", &[zone])]}},
}));
    let claim = object("v1", "PersistentVolumeClaim", path).with_spec(json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}, "volumeName": name_of(&volume)}));
    [volume, claim.annotated(json!({"pv.kubernetes.io/bind-completed": "yes"}))]
        .map(|it| it.with(json!({"status": {"phase": "Bound"}})))
}

pub fn access_strategy(path: &str, sidecar: Value) -> Value {
    let changes = json!({"podModifications": {"additionalContainers": [sidecar]}});
    object("workspace.jupyter.org/v1alpha1", "WorkspaceAccessStrategy", path).with_spec(
        json!({"displayName": "Remote", "accessResourceTemplates": [], "deploymentModifications": changes}),
    )
}

/// A pool's ConfigMap, with `text` as its configuration.
pub fn pool_config(path: &str, text: &str) -> Value {
    object("v1", "ConfigMap", path)
        .labelled(json!({"kubectl-warmpool/config": "true"}))
        .with(json!({"data": {"config.yaml": text}}))
}

/// Adds the record `kubectl-warmpool/KEY` to `object`. A string is stored as it is, and `null` means no annotation.
pub fn add_record(object: Value, key: &str, label: &str, annotation: Value) -> Value {
    let key = format!("kubectl-warmpool/{key}");
    let text = if annotation.is_object() { annotation.to_string().into() } else { annotation };
    object.labelled(json!({&key: label})).annotated(json!({&key: text}))
}
