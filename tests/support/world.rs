//! A healthy cluster as saved objects, for a test to spoil.

use serde_json::{Value, json};

use super::objects::*;

pub struct World {
    objects: Vec<Value>,
    /// What sets each placeholder apart from a Ready copy of the template.
    pub placeholders: Vec<Value>,
    pub flags: String,
}

pub fn aged(object: Value, minutes: i64) -> Value {
    object.with(json!({"metadata": {"creationTimestamp": minutes_ago(minutes)}}))
}

pub fn running(pod: Value) -> Value {
    pod.with(json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}))
}

/// As the scheduler leaves a pod that it cannot place.
pub fn turned_down(pod: Value) -> Value {
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes are available"});
    pod.with(json!({"status": {"phase": "Pending", "conditions": [refusal]}}))
}

pub fn waiting(container: &str, reason: &str) -> Value {
    json!([{"name": container, "state": {"waiting": {"reason": reason}}}])
}

/// A Ready pod as the Deployment's ReplicaSet would make it.
pub fn pod_of(deployment: &Value, suffix: usize) -> Value {
    let (template, set) = (&deployment["spec"]["template"], format!("{}-hash", name_of(deployment)));
    let metadata = json!({
        "namespace": deployment["metadata"]["namespace"],
        "labels": {"pod-template-hash": "hash"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": set, "controller": true}],
    });
    let pod = object("v1", "Pod", &format!("{set}-{suffix}")).with(template.clone());
    aged(running(pod.with(json!({"metadata": metadata}))), 60)
}

/// Cluster Autoscaler's status, with one group that holds the pool's nodes.
pub fn autoscaler_status(minutes_old: i64, target: i32, scale_up: &str) -> Value {
    let health = json!({"status": "Healthy", "cloudProviderTarget": target, "minSize": 0, "maxSize": 5});
    let status =
        json!({"nodeGroups": [{"name": "spaces", "health": health, "scaleUp": {"status": scale_up}}]});
    let updated = minutes_ago(minutes_old).replace('T', " ").replace('Z', ".5 +0000 UTC");
    object("v1", "ConfigMap", "kube-system/cluster-autoscaler-status")
        .annotated(json!({"cluster-autoscaler.kubernetes.io/last-updated": updated}))
        .with(json!({"data": {"status": serde_saphyr::to_string(&status).unwrap()}}))
}

pub fn machine(name: &str, phase: &str) -> Value {
    object("machine.openshift.io/v1beta1", "Machine", &format!("openshift-machine-api/{name}"))
        .with(json!({"spec": {"metadata": {"labels": {NODEPOOL: "spaces"}}}, "status": {"phase": phase}}))
}

pub fn nodeclaim(name: &str, conditions: Value) -> Value {
    let spec = nodepool("spaces")["spec"]["template"]["spec"].clone();
    object("karpenter.sh/v1", "NodeClaim", name)
        .labelled(json!({NODEPOOL: "spaces"}))
        .with(json!({"spec": spec, "status": {"conditions": conditions}}))
}

pub fn governed(namespace: &str) -> Value {
    object("v1", "Namespace", namespace).labelled(json!({
        "sagemaker.amazonaws.com/activate-quota": "Enabled",
        "sagemaker.amazonaws.com/sagemaker-managed-queue": "true",
    }))
}

impl World {
    /// The pool `cpu` under Karpenter and CPA: a 4-CPU placeholder on each of two 8-CPU nodes.
    pub fn healthy() -> Self {
        let [cpa, params] = cpa("cpa", &["cpu"], "linear", json!({"nodesPerReplica": 4, "min": 2, "max": 5}));
        let objects = vec![
            aged(warm_node("warm-0", 8), 60),
            aged(warm_node("warm-1", 8), 60),
            system_node(),
            running(pod_on("system", "kube-system/dns", "0")),
            placeholder_class().with(json!({"value": -10})),
            pool("cpu", 2, "4").with(json!({"status": {"readyReplicas": 2}})),
            cpa.with(json!({"status": {"readyReplicas": 1}})),
            params,
            running(pod_on("system", "monitoring/agent", "0")),
            nodepool("spaces"),
            node_class(),
            template("shared/jupyterlab", "4"),
        ];
        let placeholders = ["warm-0", "warm-1"].map(|node| json!({"spec": {"nodeName": node}})).into();
        Self { objects, placeholders, flags: String::new() }
    }

    pub fn add(&mut self, object: Value) {
        self.objects.push(object);
    }

    /// `name` is `Kind/name`.
    #[track_caller]
    pub fn take(&mut self, name: &str) -> Value {
        let is_it = |it: &Value| format!("{}/{}", it["kind"].as_str().unwrap(), name_of(it)) == name;
        self.objects.remove(self.objects.iter().position(is_it).expect(name))
    }

    #[track_caller]
    pub fn edit(&mut self, name: &str, patch: Value) {
        let edited = self.take(name).with(patch);
        self.add(edited);
    }

    pub fn edit_pool(&mut self, pod_spec: Value) {
        self.edit("Deployment/cpu", json!({"spec": {"template": {"spec": pod_spec}}}));
    }

    pub fn edit_placeholder(&mut self, patch: Value) {
        self.placeholders[0] = self.placeholders[0].take().with(patch);
    }

    pub fn set_params(&mut self, linear: Value) {
        self.edit("ConfigMap/cpa", json!({"data": {"linear": linear.to_string()}}));
    }

    /// A third placeholder that has just been created, and has no node.
    pub fn add_pending(&mut self) {
        self.edit("Deployment/cpu", json!({"spec": {"replicas": 3}}));
        self.placeholders.push(aged(turned_down(json!({})), 1));
    }

    pub fn pause(&mut self, minutes: i64) {
        let key = "kubectl-warmpool/paused-replicas";
        let record = json!({"version": 1, "replicas": 2, "by": "operator", "at": minutes_ago(minutes)});
        let paused = json!({"spec": {"replicas": 0}, "status": null})
            .labelled(json!({key: "2"}))
            .annotated(json!({key: record.to_string()}));
        ["Deployment/cpu", "Deployment/cpa"].iter().for_each(|name| self.edit(name, paused.clone()));
        self.placeholders.clear();
    }

    pub fn use_cluster_autoscaler(&mut self, status: Value) {
        self.take("NodePool/spaces");
        self.add(status);
    }

    pub fn use_openshift(&mut self) {
        self.use_cluster_autoscaler(
            autoscaler_status(0, 2, "NoActivity")
                .with(json!({"metadata": {"namespace": "openshift-machine-api"}})),
        );
        self.add(object("autoscaling.openshift.io/v1", "ClusterAutoscaler", "default"));
        self.add(machine("spaces-a", "Running"));
    }

    /// Everything in it, with a pod for each placeholder.
    pub fn objects(&self) -> Vec<Value> {
        let pool = self.objects.iter().find(|it| it["kind"] == "Deployment" && name_of(it) == "cpu");
        let pods = self.placeholders.iter().enumerate().map(|(index, own)| {
            pod_of(pool.unwrap(), index).with_spec(json!({"priority": -10})).with(own.clone())
        });
        self.objects.iter().cloned().chain(pods).collect()
    }
}
