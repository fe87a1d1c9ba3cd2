//! Each family of checks on the real control plane. `aws` and pod logs are stand-ins.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::world::{autoscaler_status, governed, machine, nodeclaim, waiting};
use super::{assert_fires, assert_quiet, findings, is_unchecked};
use crate::cluster::Cluster;
use crate::plugin::{Plugin, Ran, column};
use crate::proxy::{Fate, Proxy};
use crate::support::api::each;
use crate::support::objects::*;
use crate::support::stand_ins::PULLS;
use crate::support::{crds, eventually, until};

/// The checks that need a server or `aws`, and so are not tested on saved objects.
pub const ONLY_LIVE: [&str; 16] = [
    "agent-blocked",
    "cpa-ignored",
    "schedule-not-followed",
    "agent-absent",
    "boost-not-warm",
    "ownership-left",
    "cpa-rbac",
    "hyperpod-autoscaling",
    "hyperpod-deep-health-checks",
    "hyperpod-foreign-nodes",
    "hyperpod-spot",
    "autoscaler-unknown-instance-type",
    "termination-handler-down",
    "manifest-rejected",
    "manifest-idle-detection",
    "manifest-immutable-priority",
];

fn doctor(cluster: &Cluster) -> Ran {
    cluster.run("doctor -o json")
}

/// Pastes the finding's fix into a shell, and waits for the finding to go.
#[track_caller]
fn run_the_fix(cluster: &Cluster, id: &str, more: &str) {
    let finding = eventually(id, || findings(&doctor(cluster), id).pop());
    let script = format!("{} {more}", finding["fix"].as_str().unwrap());
    Plugin::shell(&script).env("KUBECONFIG", cluster.plane().kubeconfig()).run().exits(0);
    until("the fix to work", || findings(&doctor(cluster), id).is_empty());
    assert_quiet(&doctor(cluster), id);
}

#[test]
fn the_aws_guides_example_is_too_small_and_never_shrinks() {
    let cluster = Cluster::new();
    cluster.add([
        warm_node("a", 48),
        warm_node("b", 48),
        placeholder_class(),
        nodepool("spaces"),
        node_class(),
    ]);
    cluster.add([template("shared/jupyterlab", "8")]);
    cluster.add_ready(pool("cpu", 2, "2"));
    cluster.add_cpa(&["cpu"], "linear", json!({"coresPerReplica": 48, "min": 2, "max": 5}));
    let found = doctor(&cluster).exits(1).json();
    assert_eq!(column(&found["findings"], "id"), json!(["placeholder-too-small", "cpa-never-shrinks"]));
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn the_printed_fixes_for_taints_rbac_and_priority_work() {
    let cluster = Cluster::pristine();
    let taints = json!({"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]});
    cluster.add([warm_node("a", 8).with_spec(taints.clone()), warm_node("b", 8).with_spec(taints)]);
    let [cpa, params] = cpa("cpa", &["cpu"], "linear", json!({"nodesPerReplica": 4, "min": 2, "max": 5}));
    let pool = pool("cpu", 2, "4");
    cluster.add([placeholder_class(), system_node(), pool.clone(), params]);
    cluster.add_ready(cpa);
    run_the_fix(&cluster, "placeholder-taint", "");
    cluster.wait_ready(&pool, 2);

    assert_fires(&doctor(&cluster), "cpa-rbac", "cannot list nodes, watch nodes, get configmaps cpa");
    run_the_fix(&cluster, "cpa-rbac", "");

    cluster.add([autoscaler_status(0, 2, "NoActivity")]);
    run_the_fix(&cluster, "priority-below-cutoff", "--yes");
    cluster.add([class("default", -10).with(json!({"globalDefault": true}))]);
    cluster.delete(&autoscaler_status(0, 2, ""));
    run_the_fix(&cluster, "priority-not-lower", "--yes");
    cluster.delete(&placeholder_class());
    run_the_fix(&cluster, "priority-class-missing", "--yes");
    cluster.wait_ready(&pool, 2);
    doctor(&cluster).exits(0);
}

#[test]
fn reads_images_karpenter_governance_and_vpa_from_the_server() {
    let cluster = Cluster::new();
    cluster.add([nodepool("spaces"), node_class()]);
    let pool = cluster.add_ready_pool(2);
    cluster.run("doctor").exits(0).says("0 errors, 0 warnings");

    let failed = ready("Unknown", "no quota").with(json!({"type": "Launched", "reason": "LaunchFailed"}));
    let target = json!({"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "cpu"}});
    cluster.add([
        node("failing", 8).annotated(json!({PULLS: "fail"})),
        nodeclaim("spaces-a", json!([failed])),
        workspace("doctor-governed/notebook", "1", None),
        object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "overprovisioning/vpa").with_spec(target),
    ]);
    cluster.patch(&governed("doctor-governed"), &governed("doctor-governed"));
    cluster.patch(&pool, &json!({"spec": {"replicas": 3}}));
    until("the pull to fail", || !findings(&doctor(&cluster), "image-pull-failed").is_empty());
    let ran = doctor(&cluster).exits(1);
    assert_fires(&ran, "image-pull-failed", "fails on failing with ImagePullBackOff");
    assert_fires(&ran, "nodeclaim-stuck", "no quota");
    assert_fires(&ran, "governance-queue-label", "lacks the label");
    run_the_fix(&cluster, "vpa-shrinks-placeholder", "");
}

#[test]
fn asks_aws_about_hyperpod() {
    let cluster = Cluster::new();
    let any = json!([{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]}]);
    let member = json!({"sagemaker.amazonaws.com/instance-group-name": "cpu"});
    cluster.add([
        nodepool("spaces").with_pod_spec(json!({"requirements": any})),
        node_class(),
        node("a", 8).labelled(member),
    ]);
    let with_aws = |script: &str, name: &str| {
        let plugin = cluster.plugin(&format!("doctor -o json --hyperpod-cluster {name}"));
        plugin.file("aws", format!("#!/bin/sh\n{script}")).env("PATH", ".").run()
    };
    let describing = |mode: &str, group: Value| {
        let groups = json!([group.with(json!({"InstanceGroupName": "cpu"})), {"InstanceGroupName": "training", "CurrentCount": 9}]);
        let reply = json!({"AutoScaling": {"Status": "InService"}, "NodeProvisioningMode": mode, "InstanceGroups": groups});
        with_aws(&format!("echo \"$@\" > asked; echo '{reply}'"), "spaces --region us-west-2")
    };
    let bad =
        describing("", json!({"CurrentCount": 2, "OnStartDeepHealthChecks": ["InstanceStress"]})).exits(1);
    let fine =
        describing("Continuous", json!({"CurrentCount": 1, "CapacityRequirements": {"Spot": {}}})).exits(0);
    for (id, evidence) in [
        ("hyperpod-autoscaling", "NodeProvisioningMode"),
        ("hyperpod-deep-health-checks", "InstanceStress"),
        ("hyperpod-foreign-nodes", "1 node that Karpenter did not make"),
        ("hyperpod-spot", "NodePool spaces"),
    ] {
        assert_fires(&bad, id, evidence);
        assert_quiet(&fine, id);
    }
    let asked = std::fs::read_to_string(fine.path("asked")).unwrap();
    assert_eq!(
        asked.trim(),
        "sagemaker describe-cluster --cluster-name spaces --output json --region us-west-2"
    );

    with_aws("echo ResourceNotFound >&2; exit 254", "abc123def456").exits(2).says("an id, not a name");
    cluster
        .plugin("doctor --hyperpod-cluster spaces")
        .env("PATH", ".")
        .run()
        .exits(2)
        .says("not on the PATH");
    cluster.run("doctor --hyperpod-cluster file://secret").exits(2).says("expected letters");
    assert!(is_unchecked(&doctor(&cluster).exits(0), "hyperpod-spot"));
}

#[test]
fn quotes_the_logs_of_cluster_autoscaler_and_the_termination_handler() {
    let cluster = Cluster::new();
    cluster.add([system_node(), machine("spaces-a", "Running")]);
    let run = json!({"containers": [{"name": "main", "image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0"}]});
    let autoscaler =
        cluster.add_ready(workload("Deployment", "kube-system/cluster-autoscaler", 1).with_pod_spec(run));
    let handler = pod_on("system", "openshift-machine-api/handler", "0")
        .labelled(json!({"k8s-app": "termination-handler"}));
    cluster.add([handler.clone()]);
    until("the handler", || cluster.get(&handler)["status"]["phase"] == "Running");
    let log = Arc::new(Mutex::new("I0102 all is well\n"));
    let served = log.clone();
    let proxy = Proxy::new(&cluster, move |request| match request.path.contains("/log?") {
        true if request.path.contains("limitBytes=") => Fate::Reply(served.lock().unwrap().to_string()),
        _ => Fate::Pass,
    });
    let fine = proxy.plugin("doctor -o json").run().exits(0);

    *log.lock().unwrap() =
        "E0102 ASG \"gpu\" uses the unknown EC2 instance type \"p9.large\"\npanic: nil map\n\x1b[2Jend\n";
    let crashing = json!({"conditions": [], "containerStatuses": waiting("main", "CrashLoopBackOff")});
    cluster.set_status(&cluster.pods_of(&autoscaler)[0], &crashing);
    cluster.set_status(&handler, &crashing);
    cluster.add([machine("spaces-b", "Failed")]);
    let bad = proxy.plugin("doctor -o json").run().exits(1);
    for (id, evidence) in [
        ("autoscaler-down", "panic: nil map"),
        ("autoscaler-unknown-instance-type", "Group gpu uses instance type p9.large"),
        ("termination-handler-down", "does not block scale-down"),
        ("machine-stuck", "spaces-b"),
    ] {
        assert_fires(&bad, id, evidence);
        assert_quiet(&fine, id);
    }
}

#[test]
fn checks_manifests_before_they_are_applied() {
    let cluster = Cluster::new();
    cluster.add([placeholder_class()]);
    let check = |manifest: Value| {
        let text = serde_saphyr::to_string(&manifest.with(json!({"status": null}))).unwrap();
        cluster.plugin("doctor -o json -f -").stdin(text).run()
    };
    let idle = |detection: Value| {
        let shutdown = json!({"enabled": true, "idleTimeoutInMinutes": 60, "detection": detection});
        template("default/jupyterlab", "1").with_spec(json!({"defaultIdleShutdown": shutdown}))
    };
    let app = workload("Deployment", "default/app", 0);
    for (id, evidence, bad, fine) in [
        ("manifest-rejected", "unknown field", app.clone().with_spec(json!({"replica": 1})), app),
        (
            "manifest-rejected",
            "with spec.template.spec.terminationGracePeriod",
            nodepool("new").with_pod_spec(json!({"terminationGracePeriodSeconds": 60})),
            nodepool("new").with_pod_spec(json!({"terminationGracePeriod": "1m"})),
        ),
        (
            "manifest-idle-detection",
            "/api/idle",
            idle(json!({})),
            idle(json!({"httpGet": {"path": "/api/idle", "port": 8888}})),
        ),
        (
            "manifest-immutable-priority",
            "recreate-priorityclass overprovisioning-placeholder --value -10",
            placeholder_class().with(json!({"value": -10})),
            placeholder_class().with(json!({"description": "new"})),
        ),
    ] {
        assert_fires(&check(bad).exits(1), id, evidence);
        assert_quiet(&check(fine).exits(0), id);
    }
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn other_versions_missing_statuses_and_forbidden_lists_never_pass() {
    let cluster = Cluster::without_crds();
    cluster.add_ready_pool(2);
    let absent = doctor(&cluster).exits(0).json();
    assert_eq!(absent["notChecked"], json!([]), "what is not installed is simply absent");

    for (version, kind) in [("karpenter.sh/v1beta1", "NodePool"), ("karpenter.sh/v2", "NodeClaim")] {
        cluster.add([crds::minimal(version, kind, "Cluster")]);
    }
    until("the CRDs", || {
        ["v1beta1/nodepools", "v2/nodeclaims"]
            .iter()
            .all(|it| cluster.find(&format!("/apis/karpenter.sh/{it}")).is_some())
    });
    cluster.add([nodepool("spaces").with(json!({"apiVersion": "karpenter.sh/v1beta1", "status": null}))]);
    cluster.add([nodeclaim("odd", json!("not a list")).with(json!({"apiVersion": "karpenter.sh/v2"}))]);
    until("discovery", || !findings(&doctor(&cluster), "nodepool-not-ready").is_empty());
    let ran = doctor(&cluster).exits(1);
    assert_fires(&ran, "nodepool-not-ready", "no Ready condition");
    assert!(is_unchecked(&ran, "nodeclaim-stuck"), "{}", ran.stdout);

    cluster.allow(
        "reader",
        "reader",
        json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list"]}]),
    );
    let blind = cluster.run("doctor -o json --as reader").exits(2).says("some reads failed");
    assert!(
        ["no-warm-starts", "nodepool-not-ready", "priority-not-lower"]
            .iter()
            .all(|id| is_unchecked(&blind, id))
    );
    let from_the_deployment_alone =
        ["placeholder-too-small", "placeholder-reserves-nothing", "pool-floor", "pool-paused"];
    let passed = blind.json()["passed"].take();
    assert!(each(&passed).all(|id| from_the_deployment_alone.iter().any(|known| id == known)), "{passed}");
}
