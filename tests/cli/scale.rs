use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::faults::rerun_finishes;
use crate::pause::Autoscaled;
use crate::support::objects::*;
use crate::support::until;

fn params(cluster: &Cluster, map: &Value, mode: &str) -> Value {
    serde_json::from_str(cluster.get(map)["data"][mode].as_str().unwrap()).unwrap()
}

#[test]
fn under_cpa_it_moves_the_floor() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    let [_, map] = cluster.add_cpa(
        &["cpu"],
        "linear",
        json!({"nodesPerReplica": 1.5, "min": 1, "max": 2, "note": "kept"}),
    );
    let limits = json!({"spec": {"limits": {"cpu": 32}}, "status": {"resources": {"cpu": 24}}});
    cluster.add([warm_node("spare", 8), nodepool("spaces").with(limits)]);

    cluster.run("scale --replicas 3 --yes --wait").exits(0).never_says("warning");
    assert_eq!(
        params(&cluster, &map, "linear"),
        json!({"nodesPerReplica": 1.5, "min": 3, "max": 3, "note": "kept"})
    );
    assert_eq!(cluster.get(&pool)["status"]["readyReplicas"], 3);
    cluster.run("scale --replicas 1 --dry-run").exits(0).says("formula gives 2 replicas, more than 1");
    cluster.run("scale --replicas 5 --dry-run").exits(0).says("room for only 4 placeholders");

    cluster.patch(&map, &json!({"data": {"ladder": r#"{"nodesToReplicas":[[0,3],[10,5]]}"#}}));
    cluster.run("scale --replicas 1 --yes").exits(2).says("has 2 keys");
    cluster.patch(&map, &json!({"data": {"linear": null}}));
    cluster.run("scale --replicas 1 --yes --wait").exits(0);
    assert_eq!(
        (params(&cluster, &map, "ladder"), cluster.replicas(&pool)),
        (json!({"nodesToReplicas": [[0, 1], [10, 5]]}), 1)
    );
}

#[test]
fn without_cpa_it_scales_the_workload_and_zero_pauses() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    cluster.run("scale --replicas 1 --yes --wait").exits(0);
    assert_eq!(cluster.pods_of(&pool).len(), 1);
    cluster.run("scale --replicas 0 --yes").exits(0).says("is paused");
    cluster.run("resume --yes").exits(0).says("resumed with 1 replica");
}

#[test]
fn an_interrupted_scale_of_a_paused_pool_is_finished_by_a_rerun() {
    let cluster = Cluster::new();
    let paused = || {
        let it = Autoscaled::new(&cluster);
        cluster.run("pause --yes").exits(0);
        it
    };
    rerun_finishes(&cluster, "scale --replicas 3 --yes", 5, paused, |it| {
        assert_eq!(params(&cluster, &it.params, "linear")["min"], 3);
        until("CPA", || cluster.get(&it.cpa)["status"]["readyReplicas"] == 1);
        assert_eq!((cluster.replicas(&it.pool), &cluster.pool_status("")["paused"]), (3, &json!(false)));
    });
}

#[test]
fn a_ladder_that_falls_has_its_floor_at_its_lowest_rung() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(3);
    let [_, map] = cluster.add_cpa(&["cpu"], "ladder", json!({"nodesToReplicas": [[0, 3], [5, 4], [10, 0]]}));
    assert_eq!(cluster.pool_status("")["cpa"]["floor"], 0);
    (cluster.run("scale --replicas 1 --yes --wait").exits(0))
        .says("formula gives 3 replicas, more than 1")
        .says("CPA keeps it at 3")
        .never_says("within");
    assert_eq!(params(&cluster, &map, "ladder"), json!({"nodesToReplicas": [[0, 3], [5, 4], [10, 1]]}));
    assert_eq!(cluster.replicas(&pool), 3);
    cluster.run("scale --replicas 0 --yes").exits(0).says("is paused");
    assert_eq!(params(&cluster, &map, "ladder"), json!({"nodesToReplicas": [[0, 3], [5, 4], [10, 0]]}));
}
