//! `install`, and the whole life of a pool that it makes.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::doctor::world::{autoscaler_status, governed};
use crate::faults::{Fault, rerun_finishes, run_with_fault};
use crate::plugin::{Plugin, column};
use crate::support::api::name_of;
use crate::support::objects::*;
use crate::support::{hyperpod, stand_ins, until};

/// Every object that `install` could make, anywhere.
pub fn inventory(cluster: &Cluster) -> Vec<String> {
    let kinds = "namespaces,priorityclasses,deployments,jobs,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    cluster.kubectl(&format!("get {kinds} -A -o name")).exits(0).stdout.lines().map(Into::into).collect()
}

pub fn add_platform(cluster: &Cluster) {
    cluster.add([system_node(), nodepool("spaces"), node_class(), template("shared/jupyterlab", "4")]);
    cluster.add_nodes(2);
}

fn manifests(cluster: &Cluster, flags: &str) -> Vec<Value> {
    let mut list = cluster.run(&format!("install --dry-run -o json {flags}")).exits(0).json();
    serde_json::from_value(list["items"].take()).unwrap()
}

fn placeholder_of(manifests: &[Value]) -> &Value {
    &manifests.iter().find(|it| it["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"]
}

#[test]
fn with_no_flag_and_no_node_it_makes_a_pool_that_works_refills_shrinks_and_leaves_no_trace() {
    let cluster = Cluster::pristine();
    hyperpod::create_platform(&cluster);
    let blank = hyperpod::pool_node("node-", "us-west-2a");
    let _autoscaler = stand_ins::node_autoscaler(&cluster, blank.clone(), 10, Duration::from_secs(2));
    let pool_nodes = || cluster.list("/api/v1/nodes?labelSelector=karpenter.sh/nodepool");
    until("the namespace's own objects", || {
        cluster.list("/api/v1/namespaces/jupyter-k8s-shared/configmaps").len() == 1
    });
    let before = inventory(&cluster);

    cluster
        .run("install --yes --wait")
        .exits(0)
        .says("cpu 8, memory 32Gi at priority -10")
        .never_says("warning");
    assert_eq!(cluster.pool_status("")["warmStarts"], 10);
    cluster.run("doctor").exits(0).says("0 errors, 0 warnings, 0 notes");
    cluster.run("verify --yes").exits(0).says("the start was warm");

    // Seven users, each with a node of their own, make CPA ask for a third placeholder.
    let own_node = json!({"containers": [container(NOTEBOOK, "44")], "tolerations": [{"operator": "Exists", "key": blank["spec"]["taints"][0]["key"]}]});
    let users = workload("Deployment", "default/users", 7).with_pod_spec(own_node);
    cluster.add_ready(users.clone());
    let is_settled_at = |replicas: i64, nodes: usize| {
        let pool = cluster.pool_status("");
        pool["desired"] == replicas
            && pool["ready"] == replicas
            && pool["warmStarts"] == replicas * 5
            && pool_nodes().len() == nodes
    };
    until("the pool to refill", || is_settled_at(3, 10));
    cluster.delete(&users);
    until("the pool to return to its floor", || is_settled_at(2, 2));

    let removed = cluster.run("uninstall --yes --wait").exits(0).says("released");
    assert_eq!((inventory(&cluster), pool_nodes().len()), (before, 0));
    cluster.run("uninstall --yes").exits(0).says("nothing to remove");
    cluster.kubectl(&format!("create -f {}", removed.backup().display())).exits(0);
    until("the saved pool to come back", || is_settled_at(2, 2));
    cluster.run("doctor").exits(0).says("0 errors, 0 warnings, 0 notes");
}

#[test]
fn its_manifests_apply_under_restricted_pod_security_and_a_second_pool_shares_them() {
    let cluster = Cluster::pristine();
    add_platform(&cluster);
    let gpu = json!({"status": {"allocatable": {"nvidia.com/gpu": "1"}}, "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}});
    cluster.add([node("gpu-0", 8).with(gpu).labelled(json!({NODEPOOL: null, "accelerated": "no"}))]);
    let restricted = object("v1", "Namespace", "strict")
        .labelled(json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    cluster.add([restricted]);

    let script = "kubectl warmpool install -n strict --dry-run -o yaml | kubectl apply -f -";
    Plugin::shell(script)
        .env("KUBECONFIG", cluster.plane().kubeconfig())
        .run()
        .exits(0)
        .never_says("namespace/")
        .never_says("Warning");
    until("the pool", || cluster.pool_status("")["ready"] == 2);
    cluster.run("verify --yes --requests cpu=8").exits(0).never_says("warns");
    cluster.run("install -n strict --yes").exits(0).says("already installed");
    cluster.run("install -n strict --yes --replicas 3").exits(2).says("installed with other flags (none)");

    let second = "install gpu -n strict -l accelerated=no --requests cpu=1,nvidia.com/gpu=1 --image cuda:12 --replicas 1 --no-cpa";
    cluster.run(&format!("{second} --yes --priority -5")).exits(2).says("pools share PriorityClass");
    cluster
        .run(&format!("{second} --yes --wait --image-pull-secret registry"))
        .exits(0)
        .never_says("create PriorityClass");
    let pod = &cluster.list("/api/v1/pods?fieldSelector=spec.nodeName=gpu-0")[0]["spec"];
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "registry"}]));

    cluster
        .run("uninstall warmpool --yes")
        .exits(0)
        .says("Keeps PriorityClass warmpool-placeholder: it is also used by Deployment strict/gpu");
    cluster
        .run("uninstall gpu --yes")
        .exits(0)
        .says("delete PriorityClass")
        .says("Keeps Namespace strict: it is not labelled");
}

#[test]
fn it_derives_what_it_can_and_names_the_flag_for_the_rest() {
    let cluster = Cluster::new();
    cluster.run("install --yes").exits(2).says("say which nodes with -l");
    add_platform(&cluster);
    let editor = template("shared/editor", "1").with_spec(json!({"defaultImage": "editor:1"}));
    cluster.add([nodepool("other"), editor, template("shared/large", "6"), governed("install-governed")]);
    cluster.add([object("v1", "ConfigMap", "default/taken-cpa")]);
    for (flags, complaint) in [
        ("", "pass --nodepool: more than one node pool fits; name one of: other spaces"),
        ("--nodepool typo", "no node pool typo"),
        ("--nodepool spaces", "pass --for"),
        ("--nodepool other", "pass --for, or --requests and --image"),
        ("--nodepool spaces --image x --requests cpu=9", "fit on no node"),
        ("--nodepool spaces --image x --requests cpu=1 --priority 0", "0 is not below 0"),
        ("--nodepool spaces --image x --requests cpu=1 --replicas 3 --max 2", "below --replicas"),
        ("--nodepool spaces --image 'a b'", "expected an image"),
        ("-l no=such --image x --requests cpu=1", "no node and no NodePool matches"),
        ("--nodepool spaces -n install-governed", "under Task Governance"),
        (
            "taken -n default --nodepool spaces --for workspacetemplate/editor --image a/editor:1",
            "ConfigMap default/taken-cpa exists",
        ),
        (
            "-n install-new --nodepool other --image x --requests hugepages-2Mi=2Mi",
            "HugePages require cpu or memory",
        ),
    ] {
        cluster.run(&format!("install --yes {flags}")).exits(2).says(complaint);
    }
    let asked = cluster.plugin("install").on_terminal(100).answer("Which node pool?", "j\n");
    let shown = asked.answer("Which WorkspaceTemplate?", "j\n").answer("Go ahead?", "n\n").exits(2);
    assert!(shown.contains("workspacetemplate/shared/large"), "{shown}");

    let chosen = format!("--nodepool spaces --image {NOTEBOOK}");
    cluster.patch(
        &warm_node("warm-0", 8),
        &json!({"spec": {"taints": [{"key": "maintenance", "effect": "NoSchedule"}]}}),
    );
    cluster.add([autoscaler_status(0, 2, "NoActivity")]);
    cluster
        .run("install --dry-run -l role=system --image x --requests cpu=1 --priority -11")
        .exits(0)
        .says("-11 is below -10");
    let all = manifests(&cluster, &chosen);
    let pod = placeholder_of(&all);
    assert_eq!(
        (&pod["containers"][0]["resources"]["requests"], &pod["tolerations"]),
        (&json!({"cpu": "6"}), &Value::Null)
    );
    assert_eq!(
        column(&pod["topologySpreadConstraints"], "topologyKey"),
        json!(["topology.kubernetes.io/zone"])
    );
    cluster
        .run(&format!("install --dry-run {chosen} --nodes-per-replica 1"))
        .exits(0)
        .says("settles at 5 replicas");

    cluster.set_status(&nodepool("spaces"), &json!({"conditions": [ready("False", "invalid budget")]}));
    cluster.run(&format!("install --yes {chosen}")).exits(2).says("invalid budget");
    cluster
        .run("install --dry-run --nodepool other --image x --requests cpu=1")
        .exits(0)
        .never_says("invalid budget");
    assert_eq!(cluster.writes(), [""; 0]);

    let bare = "install -n default --no-cpa --yes --force --requests cpu=1 --image x";
    cluster.plugin(bare).on_terminal(100).answer("Which node pool?", "\n").exits(0);
    cluster.run(bare).exits(0).says("already installed");
}

#[test]
fn an_interrupted_install_is_reported_and_can_be_finished_or_removed() {
    let cluster = Cluster::pristine();
    let command = "install -n default --replicas 1 --yes";
    let clean = || {
        cluster.kubectl("delete serviceaccount,role,rolebinding,clusterrole,clusterrolebinding -l app.kubernetes.io/managed-by").exits(0);
        add_platform(&cluster);
    };
    rerun_finishes(&cluster, command, 9, clean, |()| {
        until("the pool", || cluster.pool_status("")["cpa"]["running"] == true);
        cluster.run("doctor --only cpa-rbac,cpa-config --show-passed").exits(0).says("2 checks passed");
    });

    cluster.clear();
    clean();
    let before = inventory(&cluster);
    assert!(run_with_fault(&cluster, command, Fault::Kill, 5));
    cluster
        .run("status")
        .exits(0)
        .says("it lacks the CPA that install makes")
        .says("run the same command again");
    cluster.run("uninstall --yes").exits(0);
    assert_eq!(inventory(&cluster), before);
    assert!(cluster.list("/api/v1/namespaces").iter().any(|it| name_of(it) == "default"));
}

#[test]
fn it_takes_no_other_pools_object_for_its_own_and_says_when_its_pool_has_moved_on() {
    let cluster = Cluster::pristine();
    add_platform(&cluster);
    for (first, second) in [("a", "a-cpa"), ("b-cpa", "b")] {
        cluster.run(&format!("install {first} --yes")).exits(0);
        cluster
            .run(&format!("install {second} --yes"))
            .exits(2)
            .says("-cpa exists, and belongs to another pool");
    }
    cluster.add([pool("twin", 0, "1").with(json!({"kind": "StatefulSet"}))]);
    cluster.run("install twin --yes").exits(2).says("is a pool of that name already");

    cluster.run("pause a --yes").exits(0);
    cluster.run("install a --dry-run -o yaml").exits(0).never_says("warning");
    let pinned = json!({}).with_pod_spec(json!({"nodeSelector": {"team": "ml"}}));
    cluster.patch(&workload("Deployment", "overprovisioning/b-cpa", 0), &pinned);
    cluster.run("install b-cpa --dry-run -o yaml").exits(0).says("nodeSelector.team has changed");
    cluster.run("set a --requests cpu=2 --max 9 --yes").exits(0);
    for flags in ["--dry-run -o yaml", "--dry-run", "--yes"] {
        (cluster.run(&format!("install a {flags}")).exits(0))
            .says("exists, and differs from what these flags give")
            .says("requests.cpu has changed from 4 to 2")
            .says("data.linear.max has changed from 5 to 9");
    }
    cluster.delete(&workload("Deployment", "overprovisioning/a", 0));
    cluster.run("install a --yes").exits(2).says("an earlier install has left objects with other settings");
}
