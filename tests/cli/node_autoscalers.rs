//! Changes under a node autoscaler that behaves as the real ones were seen to.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::doctor::world::autoscaler_status;
use crate::plugin::Plugin;
use crate::support::objects::*;
use crate::support::stand_ins::{EXPIRED, StandIn, node_autoscaler};
use crate::support::until;

fn autoscale(cluster: &Cluster, blank: Value) -> StandIn {
    node_autoscaler(cluster, blank, 20, Duration::from_secs(2))
}

fn node_names(cluster: &Cluster) -> Vec<String> {
    cluster.list("/api/v1/nodes").iter().map(|it| name_of(it).to_owned()).collect()
}

fn add_spaces(cluster: &Cluster, spaces: &[(&str, &str)]) {
    cluster.add(spaces.iter().map(|(name, node)| workspace(&format!("team/{name}"), "1", Some(node))));
    until("the Spaces", || {
        cluster
            .pods()
            .iter()
            .filter(|pod| name_of(pod).starts_with("workspace-") && pod["status"]["phase"] == "Running")
            .count()
            == spaces.len()
    });
}

fn consolidating() -> Value {
    nodepool("spaces").with_spec(json!({"disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized"}}))
}

#[test]
fn a_wait_stops_at_a_loop_of_nodes_and_its_command_ends_it() {
    let cluster = Cluster::new();
    cluster.add([placeholder_class(), nodepool("spaces"), node_class(), pool("cpu", 0, "4")]);
    let _autoscaler = autoscale(
        &cluster,
        warm_node("new-", 8).with_spec(json!({"taints": [{"key": "late", "effect": "NoSchedule"}]})),
    );
    let ran = cluster
        .run("scale --replicas 1 --wait --yes")
        .exits(2)
        .says("goes on making more")
        .says("late:NoSchedule")
        .never_says("same command");
    cluster.run("doctor").exits(1).says("node-loop").says("placeholder-taint");
    let command = ran.stderr.lines().find(|line| line.starts_with("  kubectl patch")).unwrap();
    Plugin::shell(command).env("KUBECONFIG", cluster.plane().kubeconfig()).run().exits(0);
    until("one node", || node_names(&cluster).len() == 1 && cluster.pool_status("")["ready"] == 1);
}

#[test]
fn an_installed_pool_tolerates_hyperpods_taint_and_outlives_its_nodes() {
    let cluster = Cluster::pristine();
    cluster.add([
        consolidating().with_pod_spec(json!({"expireAfter": "720h"})),
        node_class(),
        template("shared/lab", "4"),
    ]);
    let health = json!([{"key": "sagemaker.amazonaws.com/node-health-status", "value": "Schedulable", "effect": "NoSchedule"}]);
    cluster
        .run("install --no-cpa --dry-run")
        .exits(0)
        .says("which workspacetemplate/shared/lab does not tolerate");
    cluster.patch(&template("shared/lab", ""), &json!({"spec": {"defaultTolerations": health}}));
    let _autoscaler = autoscale(&cluster, warm_node("new-", 8).with_spec(json!({"taints": health})));
    cluster.run("install --no-cpa --yes --wait").exits(0);
    cluster.run("doctor").exits(0);
    let first = node_names(&cluster);
    first.iter().for_each(|name| {
        drop(cluster.try_send(
            "PATCH",
            &format!("/api/v1/nodes/{name}"),
            &json!({}).annotated(json!({EXPIRED: "yes"})),
        ))
    });
    until("new nodes", || {
        node_names(&cluster).iter().all(|it| !first.contains(it))
            && cluster.pool_status("")["warmStarts"] == 4
    });
}

#[test]
fn doctors_fix_lets_a_shielded_pools_nodes_expire() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add([nodepool("spaces").with_pod_spec(json!({"expireAfter": "720h"})), node_class()]);
    cluster.add_ready_pool(2);
    add_spaces(&cluster, &[("a", "warm-1")]);
    let _autoscaler = autoscale(&cluster, warm_node("new-", 8));
    cluster
        .run("doctor")
        .exits(1)
        .says("expires at")
        .says("kubectl warmpool set overprovisioning/cpu --allow-disruption");
    cluster.patch(&node("warm-0", 0), &json!({}).annotated(json!({EXPIRED: "yes"})));
    until("the node to hang", || cluster.pool_status("")["nodes"][1]["state"] == "blocked");
    cluster
        .run("set --allow-disruption --yes")
        .exits(0)
        .says("no longer protect their nodes")
        .says("protection, so Karpenter may move them if their node drifts: team/a");
    until("the node to go", || !node_names(&cluster).contains(&"warm-0".into()));
    cluster.run("set --allow-disruption --yes").exits(0).says("already");
    cluster.run("doctor --only placeholder-blocks-expiry").exits(0);
}

#[test]
fn each_change_names_the_pods_that_may_then_be_moved() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add([consolidating()]);
    cluster.add_ready_pool(2);
    cluster.add([pod_on("warm-0", "team/lab", "1"), pod_on("warm-1", "team/db", "1")]);
    add_spaces(&cluster, &[("a", "warm-0")]);
    let _autoscaler = autoscale(&cluster, warm_node("new-", 8));
    for command in ["pause", "scale --replicas 1", "stop a", "stop a --keep-warm", "uninstall"] {
        cluster
            .run(&format!("{command} --dry-run"))
            .exits(0)
            .says("evict these running pods")
            .says("team/lab");
    }
    cluster.run("scale --replicas 3 --dry-run").exits(0).never_says("evicts");
    cluster.run("stop a --yes").exits(0).says("is paused").never_says(": kept");
    until("one to be drained", || node_names(&cluster).len() == 1);
}

#[test]
fn stop_takes_several_spaces_and_pays_only_for_nodes_that_can_go() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add([nodepool("spaces")]);
    let pool = cluster.add_ready_pool(3);
    add_spaces(&cluster, &[("a", "warm-0"), ("b", "warm-0"), ("c", "warm-1"), ("d", "warm-2")]);
    cluster.patch(&node("warm-2", 0), &json!({}).annotated(json!({"karpenter.sh/do-not-disrupt": "true"})));
    cluster
        .run("stop a --dry-run")
        .exits(0)
        .says("stays anyway, because it runs 1 pod")
        .never_says("patch Deployment");
    cluster.run("stop a b --dry-run").exits(0).says("patch Deployment");
    cluster.run("stop a typo --yes").exits(2).says("Nothing was changed");
    cluster
        .run("stop d c a b a --keep-warm --yes")
        .exits(0)
        .says("warm-2, which stays anyway, because the node has karpenter.sh/do-not-disrupt");
    let cordons = ["warm-0", "warm-1", "warm-2"]
        .map(|name| cluster.get(&node(name, 0))["spec"]["unschedulable"] == true);
    assert_eq!((cordons, cluster.replicas(&pool)), ([true, true, false], 3));
    assert!(cluster.pods().iter().all(|pod| !name_of(pod).starts_with("workspace-")));
}

#[test]
fn a_group_at_zero_and_unseen_flags_are_no_obstacle() {
    let cluster = Cluster::pristine();
    let group = json!({"defaultNodeSelector": {NODEPOOL: null, "agentpool": "spaces"}});
    let system = system_node().labelled(json!({"agentpool": "system"}));
    cluster.add([
        system,
        autoscaler_status(0, 0, "NoActivity"),
        template("shared/lab", "4").with_spec(group),
    ]);
    cluster.run("install --yes").exits(2).says("spaces").says("pass --nodepool");
    cluster
        .run("install --nodepool spaces --no-cpa --priority -100 --yes")
        .exits(0)
        .says("No node matches agentpool=spaces yet")
        .says("assumed cutoff");
    until("the placeholders", || cluster.pods().len() == 2);
    cluster.run("doctor").exits(1).says("0 errors, 1 warning").says("assumed cutoff");
}

#[test]
fn a_full_group_is_an_error_only_while_something_waits() {
    let mut world = crate::doctor::world::World::healthy();
    world.use_cluster_autoscaler(autoscaler_status(0, 5, "NoActivity"));
    world.run("doctor").exits(1).says("warning autoscaler-cannot-scale");
    world.add_pending();
    world.run("doctor").exits(1).says("error autoscaler-cannot-scale");
}
