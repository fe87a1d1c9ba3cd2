//! The objects of a new pool, in the order in which they are created.

use crate::change::manifest;
use serde_json::{Value, json};

use super::request::{CLASS, GROWTH, NODES_PER_REPLICA, Request};
use super::shape::Shape;
use crate::change::containers::{self, PAUSE_IMAGE};
use crate::change::formula::ratio;
use crate::change::manifest::Manifest;
use crate::change::placement;
use crate::objects::{HOSTNAME_LABEL, Kind, Node, ObjectRef, PodSpec, US};
use crate::pool::standing::POOL_ANNOTATION;
use crate::scheduling::{self, affinity};
use crate::snapshot::{PastGap, Snapshot};

const CPA_IMAGE: &str = "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.10.3";

/// The ServiceAccount, roles, bindings and ConfigMap of the CPA that is installed for a pool.
pub fn access_of(namespace: &str, pool: &str) -> [ObjectRef; 6] {
    let own = |kind| ObjectRef::new(kind, namespace, &format!("{pool}-cpa"));
    let wide = |kind| ObjectRef::new(kind, "", &format!("{US}:{namespace}:{pool}"));
    [
        own(Kind::ServiceAccount),
        own(Kind::Role),
        own(Kind::RoleBinding),
        wide(Kind::ClusterRole),
        wide(Kind::ClusterRoleBinding),
        own(Kind::ConfigMap),
    ]
}

/// The workload comes before its CPA, so that `status` can tell when an install stopped halfway.
pub fn all(snapshot: &Snapshot, request: &Request, shape: &Shape, priority: i32) -> Vec<Manifest> {
    let class = json!({
        "value": priority,
        "preemptionPolicy": "Never",
        "description": "Placeholders that keep nodes warm, and give way to real pods",
    });
    let mut all = vec![
        manifest::ours(ObjectRef::new(Kind::Namespace, "", &request.namespace), json!({})),
        manifest::ours(ObjectRef::new(Kind::PriorityClass, "", CLASS), class),
        placeholders(snapshot, request, shape),
    ];
    if !request.no_cpa {
        all.extend(cpa(snapshot, request, shape));
    }
    all
}

pub fn formula(request: &Request) -> Value {
    json!({
        "min": request.replicas(),
        "max": request.max.unwrap_or(request.replicas().saturating_add(GROWTH)),
        "nodesPerReplica": ratio(request.nodes_per_replica.unwrap_or(NODES_PER_REPLICA)),
    })
}

fn labels(request: &Request, component: &str) -> Value {
    json!({"app.kubernetes.io/name": component, "app.kubernetes.io/instance": request.name})
}

fn deployment(request: &Request, component: &str, replicas: i32, mut pod: Value) -> Value {
    let labels = labels(request, component);
    pod["imagePullSecrets"] = request.pull_secrets.iter().map(|name| json!({"name": name})).collect();
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    json!({"spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}})
}

fn placeholders(snapshot: &Snapshot, request: &Request, shape: &Shape) -> Manifest {
    const COMPONENT: &str = "warmpool-placeholder";
    let siblings = json!({"matchLabels": labels(request, COMPONENT)});
    let mut holder =
        containers::container(snapshot, "pause", request.pause_image.as_deref().unwrap_or(PAUSE_IMAGE));
    holder["resources"] = containers::resources(&shape.requests);
    let pullers = shape
        .images
        .iter()
        .zip(1..)
        .map(|(image, n)| containers::puller(snapshot, &format!("pull-{n}"), image));
    let pod = json!({
        "priorityClassName": CLASS,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "tolerations": shape.spec.tolerations,
        "affinity": {
            "nodeAffinity": shape.spec.affinity.node_affinity,
            "podAntiAffinity": {placement::REQUIRED: [{"labelSelector": siblings, "topologyKey": HOSTNAME_LABEL}]},
        },
        "topologySpreadConstraints": [placement::zone_spread(&siblings, &request.zones)],
        "initContainers": Value::from_iter(pullers),
        "containers": [holder],
    });
    let mut fields = deployment(request, COMPONENT, request.replicas(), pod);
    fields["metadata"] = json!({"annotations": {POOL_ANNOTATION: "true"}});
    manifest::add_record(&mut fields, &request.record());
    // Under the anti-affinity rule, a surge pod would need a node of its own.
    fields["spec"]["strategy"] =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});

    manifest::ours(ObjectRef::new(Kind::Deployment, &request.namespace, &request.name), fields)
}

fn cpa(snapshot: &Snapshot, request: &Request, shape: &Shape) -> [Manifest; 7] {
    let (namespace, pool) = (&request.namespace, &request.name);
    let [account, role, binding, wide_role, wide_binding, map] = access_of(namespace, pool);
    let name = account.name.clone();
    let bind = |role: &ObjectRef| {
        json!({
            "roleRef": {"apiGroup": role.kind.api().group, "kind": role.kind, "name": role.name},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        })
    };
    let rules = json!([
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]},
        {"apiGroups": ["apps"], "resources": ["deployments/scale"], "resourceNames": [pool], "verbs": ["get", "update"]},
    ]);
    let wide_rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}]);

    let mut container =
        containers::container(snapshot, "autoscaler", request.cpa_image.as_deref().unwrap_or(CPA_IMAGE));
    container["resources"] = json!({"requests": {"cpu": "20m", "memory": "32Mi"}});
    container["command"] = json!([
        "/cluster-proportional-autoscaler",
        format!("--namespace={namespace}"),
        format!("--configmap={name}"),
        format!("--target=deployment/{pool}"),
        format!("--nodelabels={}", shape.selector),
    ]);
    // On a pool node CPA would keep that node for good, so it goes there only if nothing else will have it.
    let is_elsewhere =
        |node: &Node| !affinity::matches(&shape.spec, node) && scheduling::suits(&PodSpec::default(), node);
    let has_other_home = snapshot.all::<Node>().known_part().into_iter().any(is_elsewhere);
    let outside = shape.selector.requirements().iter().filter_map(|rule| rule.negated());
    let preferred: Value =
        outside.map(|rule| json!({"weight": 100, "preference": {"matchExpressions": [rule]}})).collect();
    let pod = json!({
        "serviceAccountName": name,
        "tolerations": (!has_other_home).then_some(&shape.spec.tolerations),
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
        "containers": [container],
    });
    [
        manifest::ours(account, json!({})),
        manifest::ours(role.clone(), json!({"rules": rules})),
        manifest::ours(binding, bind(&role)),
        manifest::ours(wide_role.clone(), json!({"rules": wide_rules})),
        manifest::ours(wide_binding, bind(&wide_role)),
        manifest::ours(map, json!({"data": {"linear": formula(request).to_string()}})),
        manifest::ours(
            ObjectRef::new(Kind::Deployment, namespace, &name),
            deployment(request, "warmpool-cpa", 1, pod),
        ),
    ]
}
