//! No change lets a placeholder preempt a real pod.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::foresight::add_space;
use crate::proxy::{Fate, Proxy};
use crate::support::objects::*;

fn batch(node: &str, cpu: &str) -> Value {
    pod_on(node, &format!("team/on-{node}"), cpu).with_spec(json!({"priorityClassName": "batch"}))
}

/// Three nodes of 8 CPUs, and a placeholders' class that preempts the batch pod which fills `warm-2`.
fn with_batch_work() -> Cluster {
    let cluster = Cluster::new();
    cluster.add_nodes(3);
    cluster.add([class(CLASS, -10), class("batch", -100), batch("warm-2", "8")]);
    cluster
}

#[track_caller]
fn assert_refused(cluster: &Cluster, command: &str) {
    let written = cluster.writes();
    cluster.run(&format!("{command} --yes")).exits(2).says("could preempt team/on-warm-2");
    assert_eq!(cluster.writes(), written);
}

#[test]
fn each_change_is_refused_where_the_scheduler_would_preempt() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add_nodes(3);
    cluster.add([class(CLASS, -1000), class("batch", -100), batch("warm-1", "3"), batch("warm-2", "6")]);
    let pool = cluster.add_ready(pool("cpu", 2, "4"));
    let refuses = |command: &str, victim: &str| {
        let written = cluster.writes();
        cluster.run(&format!("{command} --yes")).exits(2).says(&format!("could preempt team/on-{victim}"));
        assert_eq!(cluster.writes(), written);
    };
    refuses("recreate-priorityclass --value -10", "warm-1");
    cluster.run("recreate-priorityclass --value -100 --yes").exits(0);
    cluster.run("recreate-priorityclass --value -10 --preemption-policy Never --yes").exits(0);
    refuses("recreate-priorityclass --preemption-policy PreemptLowerPriority", "warm-1");
    cluster.run("recreate-priorityclass --preemption-policy PreemptLowerPriority --yes --force").exits(0);

    // From here on the class preempts by its owner's choice, and only what would really happen is refused.
    refuses("scale --replicas 3", "warm-2");
    refuses("set --requests cpu=6", "warm-1");
    // A Deployment can ask for the new pod before the old one has gone.
    refuses("set --requests cpu=5", "warm-2");
    add_space(&cluster);
    refuses("stop notebook --keep-warm", "warm-2");
    cluster.run("pause --yes").exits(0);
    cluster.add([batch("warm-0", "4")]);
    refuses("resume", "warm-0");
    cluster.run("resume --replicas 1 --yes --wait").exits(0);
    assert_eq!(cluster.list("/api/v1/namespaces/team/pods").len(), 4);

    cluster.run("scale --replicas 2 --yes --force").exits(0).says("Forced, although");
    cluster.wait_ready(&pool, 2);
    assert_eq!(cluster.list("/api/v1/namespaces/team/pods").len(), 3, "the refusals were right");
}

#[test]
fn pools_that_grow_in_one_change_compete_for_the_free_room() {
    let cluster = with_batch_work();
    cluster.add([pool("a", 0, "6"), pool("b", 0, "6"), pool("small", 0, "1")]);
    cluster.run("resume a --replicas 2 --dry-run").exits(0);
    assert_refused(&cluster, "resume --all --replicas 2");
    cluster.add_cpa(&["a", "b"], "ladder", json!({"nodesToReplicas": [[0, 0]]}));
    assert_refused(&cluster, "scale a --replicas 2");
    cluster.run("scale a --replicas 1 --dry-run").exits(0);

    // Both fit on each node, so neither takes anything from the other.
    cluster.delete(&pool("b", 0, "6"));
    cluster.run("resume --all --replicas 2 --dry-run").exits(0);
}

#[test]
fn a_displaced_placeholder_is_followed_to_its_own_victim() {
    let cluster = with_batch_work();
    cluster.add([class("higher", -5)]);
    cluster.add_ready(pool("low", 2, "6"));
    let first_node =
        json!({"priorityClassName": "higher", "nodeSelector": {"kubernetes.io/hostname": "warm-0"}});
    cluster.add([pool("high", 0, "6").with_pod_spec(first_node)]);
    assert_refused(&cluster, "scale high --replicas 1");
}

#[test]
fn placeholders_that_terminate_hold_their_room_only_against_a_deployments() {
    let lingering = |kind: &str| {
        let spec = json!({"terminationGracePeriodSeconds": 30, "affinity": {"podAntiAffinity": null}});
        pool("cpu", 3, "4").with_pod_spec(spec).with(json!({"kind": kind}))
    };
    // One replacement at a time has room, but a rollout does not wait for the old ones to go.
    let cluster = with_batch_work();
    cluster.add_ready(lingering("Deployment"));
    assert_refused(&cluster, "set --add-image a:1");
    cluster.run("recreate-priorityclass --value -11 --dry-run").exits(0);
    drop(cluster);

    let cluster = with_batch_work();
    cluster.add_ready(lingering("StatefulSet").with_spec(json!({"replicas": 4})));
    cluster.run("set --add-image a:1 --yes").exits(0);
    assert_eq!(cluster.list("/api/v1/namespaces/team/pods").len(), 1);
}

#[test]
fn each_replacement_looks_again_for_a_victim() {
    let cluster = Cluster::new();
    cluster.add_nodes(3);
    cluster.add([class(CLASS, -10), class("batch", -100)]);
    let pool =
        cluster.add_ready(pool("cpu", 2, "4").with_pod_spec(json!({"terminationGracePeriodSeconds": 30})));
    let before = cluster.pods_of(&pool);
    let is_free = |node: &&str| before.iter().all(|pod| pod["spec"]["nodeName"] != **node);
    let newcomer = batch(["warm-0", "warm-1", "warm-2"].into_iter().find(is_free).unwrap(), "8");
    let api = cluster.clone();
    let proxy = Proxy::new(&cluster, move |request| {
        if request.is_write() && request.method == "POST" && !request.body().contains("-warmpool-pending") {
            api.create(&newcomer);
        }
        Fate::Pass
    });
    proxy
        .plugin("recreate-priorityclass --value -11 --yes")
        .run()
        .exits(2)
        .says("could preempt team/on-warm");
    assert_eq!((cluster.pods_of(&pool), cluster.list("/api/v1/namespaces/team/pods").len()), (before, 1));
}

#[test]
fn what_cannot_preempt_is_not_refused() {
    let cluster = Cluster::new();
    cluster.add_nodes(2);
    let spread = json!([{"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"}]);
    cluster.add([class(CLASS, -10), class("batch", -100), batch("warm-0", "1")]);
    cluster.add([pool("cpu", 0, "4").with_pod_spec(json!({"topologySpreadConstraints": spread}))]);
    cluster.run("resume --replicas 2 --yes --wait").exits(0);

    cluster.run("recreate-priorityclass --preemption-policy Never --yes").exits(0);
    let proxy = Proxy::new(&cluster, |it| {
        if it.path.contains("priorityclasses") { Fate::Refuse(403) } else { Fate::Pass }
    });
    proxy.plugin("set cpu --add-image a:1 --dry-run").run().exits(0);
}
