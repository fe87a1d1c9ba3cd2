//! Minimal CRDs of our own. `WARMPOOL_TEST_CRDS` names a folder whose CRDs replace them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::{Api, name_of};
use super::until;

const KINDS: [(&str, &str, &str); 14] = [
    ("karpenter.sh/v1", "NodePool", "Cluster"),
    ("karpenter.sh/v1", "NodeClaim", "Cluster"),
    ("karpenter.sagemaker.amazonaws.com/v1", "HyperpodNodeClass", "Cluster"),
    ("workspace.jupyter.org/v1alpha1", "Workspace", "Namespaced"),
    ("workspace.jupyter.org/v1alpha1", "WorkspaceTemplate", "Namespaced"),
    ("workspace.jupyter.org/v1alpha1", "WorkspaceAccessStrategy", "Namespaced"),
    ("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "Namespaced"),
    ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "Namespaced"),
    ("keda.sh/v1alpha1", "ScaledObject", "Namespaced"),
    ("kueue.x-k8s.io/v1beta2", "LocalQueue", "Namespaced"),
    ("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "Cluster"),
    ("autoscaling.openshift.io/v1", "ClusterAutoscaler", "Cluster"),
    ("machine.openshift.io/v1beta1", "Machine", "Namespaced"),
    ("machine.openshift.io/v1beta1", "MachineSet", "Namespaced"),
];

fn list_path(api_version: &str, kind: &str) -> String {
    super::api::collection_of(&json!({"apiVersion": api_version, "kind": kind}))
}

pub fn list_paths() -> impl Iterator<Item = String> {
    KINDS.iter().map(|(api_version, kind, _)| list_path(api_version, kind))
}

pub fn minimal(api_version: &str, kind: &str, scope: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = list_path(api_version, kind).rsplit('/').next().unwrap().to_owned();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    })
}

pub fn install(api: &Api) {
    let own = KINDS.iter().map(|(api_version, kind, scope)| minimal(api_version, kind, scope));
    let mut crds: BTreeMap<String, Value> = own.map(|crd| (name_of(&crd).into(), crd)).collect();
    for mut crd in replacements() {
        crd["status"] = Value::Null;
        crds.entry(name_of(&crd).into()).and_modify(|own| *own = crd);
    }
    crds.values().for_each(|crd| drop(api.create(crd)));
    std::thread::scope(|scope| {
        for path in list_paths() {
            scope.spawn(move || until(&path, || api.find(&path).is_some()));
        }
    });
}

fn replacements() -> Vec<Value> {
    let Some(folder) = std::env::var_os("WARMPOOL_TEST_CRDS") else { return Vec::new() };
    let files = std::fs::read_dir(folder)
        .expect("WARMPOOL_TEST_CRDS names a folder")
        .map(|entry| entry.unwrap().path());
    let texts = files
        .filter(|path| path.extension().is_some_and(|it| it == "yaml"))
        .map(|path| std::fs::read_to_string(path).unwrap());
    texts.flat_map(|text| serde_saphyr::from_multiple::<Value>(&text).unwrap()).collect()
}
