use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::faults::{Fault, rerun_finishes, run_with_fault};
use crate::pause::Autoscaled;
use crate::support::objects::*;
use crate::support::until;

fn pods_on(cluster: &Cluster, node: &str) -> Vec<Value> {
    cluster.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"))
}

/// A pool of two, and a Space that shares `warm-0` with a placeholder.
fn set_up(cluster: &Cluster) -> (Autoscaled, Value) {
    let (pool, space) = (Autoscaled::new(cluster), workspace("team/notebook", "2", Some("warm-0")));
    cluster.add([nodepool("spaces"), space.clone()]);
    until("the Space", || {
        pods_on(cluster, "warm-0").iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 2
    });
    (pool, space)
}

/// Adds the node `warm-0`, and a running Workspace that requests all of its CPUs.
fn add_full_node(cluster: &Cluster) {
    cluster.add_nodes(1);
    cluster.add([nodepool("spaces"), workspace("team/notebook", "8", Some("warm-0"))]);
    until("the Space", || pods_on(cluster, "warm-0").iter().any(|pod| pod["status"]["phase"] == "Running"));
}

#[test]
fn pauses_then_changes_only_the_desired_status() {
    let cluster = Cluster::new().with_workspaces();
    let (it, space) = set_up(&cluster);
    let other = cluster.add_ready(
        pool("elsewhere", 1, "0")
            .with_pod_spec(json!({"affinity": null, "nodeSelector": {"role": "system"}})),
    );
    let before = cluster.declared(&[&space]).remove(0);

    (cluster.run("stop notebook -n team --yes").exits(0))
        .says("gives up 2 warm nodes: warm-0, warm-1")
        .says("--keep-warm")
        .says("spec.desiredStatus: Running → Stopped")
        .says("warm-0, warm-1: empty, and Karpenter (NodePool spaces) may release it after 5m")
        .says("kubectl warmpool resume overprovisioning/cpu");
    assert_eq!(cluster.declared(&[&space]), [before.with_spec(json!({"desiredStatus": "Stopped"}))]);
    assert_eq!((pods_on(&cluster, "warm-0").len(), cluster.replicas(&other)), (0, 1));
    assert!(cluster.writes().iter().all(|write| write.starts_with("patch")));
    it.assert_paused(&cluster);
    it.assert_resumes(&cluster);
}

#[test]
fn only_stops_when_other_users_keep_the_node() {
    let cluster = Cluster::new().with_workspaces();
    let (it, _) = set_up(&cluster);
    cluster.add([
        pod_on("warm-0", "other/job", "1"),
        workspace("other/notebook", "1", None).with_spec(json!({"desiredStatus": "Stopped"})),
    ]);
    cluster.run("stop notebook --yes").exits(2).says("other/notebook team/notebook");
    cluster.run("stop team/notebook -n other --yes").exits(2).says("-n says other");
    cluster
        .run("stop team/notebook --yes")
        .exits(0)
        .says("warm-0, which stays anyway, because it runs 1 pod: other/job")
        .says("warm-0: kept");
    it.assert_original(&cluster);
}

#[test]
fn a_stop_that_would_be_refused_pauses_nothing() {
    let cluster = Cluster::pristine().with_workspaces();
    let (_, space) = set_up(&cluster);
    let stopped = space.with_spec(json!({"desiredStatus": "Stopped"}));
    cluster.refuse_unless(
        "workspace.jupyter.org",
        "workspaces",
        "object.spec.desiredStatus != 'Stopped'",
        &stopped,
    );
    cluster.run("stop notebook --yes").exits(2).says("refused by policy").says("Nothing was changed");
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn an_interrupted_stop_is_finished_by_a_rerun() {
    let cluster = Cluster::new().with_workspaces();
    rerun_finishes(
        &cluster,
        "stop notebook --yes",
        4,
        || set_up(&cluster),
        |(it, space)| {
            assert_eq!(
                (&cluster.get(&space)["spec"]["desiredStatus"], pods_on(&cluster, "warm-0").len()),
                (&json!("Stopped"), 0)
            );
            it.assert_paused(&cluster);
            it.assert_resumes(&cluster);
        },
    );

    cluster.clear();
    set_up(&cluster);
    run_with_fault(&cluster, "stop notebook --yes", Fault::Kill, 2);
    cluster.run("status").says("to stop team/notebook, which still runs").says("run the same command again");
}

#[test]
fn keep_warm_empties_one_node_even_when_interrupted() {
    let cluster = Cluster::new().with_workspaces();
    let node = warm_node("warm-0", 8);
    rerun_finishes(
        &cluster,
        "stop notebook --keep-warm --yes",
        3,
        || set_up(&cluster),
        |(it, _)| {
            assert_eq!(cluster.get(&node)["spec"]["unschedulable"], true);
            assert_eq!([pods_on(&cluster, "warm-0").len(), pods_on(&cluster, "warm-1").len()], [0, 1]);
            it.assert_original(&cluster);
        },
    );
}

#[test]
fn keep_warm_uncordons_if_the_stop_fails_but_only_its_own_cordon() {
    let cluster = Cluster::new().with_workspaces();
    set_up(&cluster);
    let (command, node) = ("stop notebook --keep-warm --yes", warm_node("warm-0", 8));
    let before = cluster.declared(&[&node]);
    run_with_fault(&cluster, command, Fault::Kill, 1);
    cluster.run("status").says("warm-0 was cordoned to stop team/notebook");
    assert!(run_with_fault(&cluster, command, Fault::Fail, 0));
    assert_eq!(cluster.declared(&[&node]), before);

    cluster.patch(&node, &json!({"spec": {"unschedulable": true}}));
    assert!(run_with_fault(&cluster, command, Fault::Fail, 0));
    assert_eq!(cluster.get(&node)["spec"]["unschedulable"], true);
}

#[test]
fn the_pools_own_cpa_does_not_count_as_keeping_the_node() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add_ready_pool(2);
    let [cpa, params] = cpa("cpa", &["cpu"], "linear", json!({"nodesPerReplica": 10, "min": 2}));
    cluster.add([params, workspace("team/notebook", "1", Some("warm-0"))]);
    cluster.add_ready(
        cpa.with_pod_spec(json!({"nodeSelector": {"role": null, "kubernetes.io/hostname": "warm-0"}})),
    );
    until("the Space", || {
        cluster.pods().iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 4
    });
    cluster
        .run("stop notebook --yes")
        .exits(0)
        .says("2 nodes will be empty")
        .says("warm-0, warm-1: unknown: it is empty")
        .never_says("warning");
}

#[test]
fn pauses_only_a_pool_that_holds_or_would_take_the_node() {
    let cluster = Cluster::new().with_workspaces();
    add_full_node(&cluster);
    cluster.add([warm_node("warm-1", 8), placeholder_class()]);
    let pool = cluster.add_ready(pool("cpu", 1, "4"));
    cluster.add([crate::support::objects::pool("too-large", 1, "9")]);
    cluster.run("stop notebook --dry-run").exits(0).never_says("patch Deployment");

    cluster.patch(&pool, &json!({"spec": {"replicas": 2}}));
    cluster
        .run("stop notebook --dry-run")
        .exits(0)
        .says("patch Deployment overprovisioning/cpu")
        .never_says("too-large");
}

#[test]
fn rerun_after_an_interrupted_stop_keeps_the_rollback_of_its_cordon() {
    let cluster = Cluster::new().with_workspaces();
    set_up(&cluster);
    assert!(run_with_fault(&cluster, "stop notebook --yes", Fault::Kill, 0));
    cluster.run("status").says("stop of Workspace team/notebook stopped halfway");
    // The writes clear the record, cordon the node and delete its placeholder.
    assert!(run_with_fault(&cluster, "stop notebook --keep-warm --yes", Fault::Fail, 2));
    assert_eq!(cluster.get(&warm_node("warm-0", 8))["spec"]["unschedulable"], Value::Null);
}

#[test]
fn pending_placeholder_counts_only_if_its_anti_affinity_allows_the_node() {
    let cluster = Cluster::new().with_workspaces();
    let set_zone = |name: &str, zone: &str| {
        cluster.patch(&node(name, 8), &json!({}).labelled(json!({ZONE: zone})));
    };
    add_full_node(&cluster);
    cluster.add([warm_node("warm-1", 8), placeholder_class()]);
    ["warm-0", "warm-1"].into_iter().for_each(|name| set_zone(name, "zone-a"));
    let pool = pool("cpu", 1, "4");
    let rule = json!({"topologyKey": ZONE, "labelSelector": pool["spec"]["selector"]});
    let anti_affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": [rule]});
    let pool = cluster.add_ready(pool.with_pod_spec(json!({"affinity": {"podAntiAffinity": anti_affinity}})));
    cluster.patch(&pool, &json!({"spec": {"replicas": 2}}));
    cluster
        .run("stop notebook --until 1h --dry-run")
        .exits(0)
        .says("--until has no effect")
        .never_says("patch Deployment");
    set_zone("warm-0", "zone-b");
    cluster.run("stop notebook --dry-run").exits(0).says("patch Deployment overprovisioning/cpu");

    // With matchLabelKeys, a placeholder of a new revision may share the zone of an old one.
    set_zone("warm-0", "zone-a");
    cluster.patch(&pool, &json!({"spec": {"replicas": 1}}));
    let rule = rule.with(json!({"matchLabelKeys": ["pod-template-hash"]}));
    let anti_affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": [rule]});
    let revision =
        json!({"affinity": {"podAntiAffinity": anti_affinity}, "containers": [container(PAUSE, "6")]});
    cluster.patch(&pool, &json!({}).with_pod_spec(revision));
    until("the new revision's placeholder", || {
        cluster.pods_of(&pool).iter().any(|pod| pod["spec"].to_string().contains("matchLabelKeys"))
    });
    cluster.run("stop notebook --dry-run").exits(0).says("patch Deployment overprovisioning/cpu");
}

#[test]
fn warns_of_a_pending_boost_that_fits_the_node() {
    let cluster = Cluster::new().with_workspaces();
    add_full_node(&cluster);
    cluster.add([placeholder_class(), pool("cpu", 0, "4")]);
    cluster.run("boost --starts 1 --requests cpu=4 --until 1h --yes").exits(0);
    until("the boost's placeholder", || cluster.pods().len() == 2);
    let warning = "Boost cpu-boost-1 has a Pending placeholder that fits warm-0";
    cluster.run("stop notebook --dry-run").exits(0).says(warning);
    cluster.run("stop notebook --keep-warm --dry-run").exits(0).never_says(warning);

    cluster.delete(&pool("cpu", 0, "4"));
    cluster.run("uninstall cpu --yes").exits(0).says("kubectl warmpool boost overprovisioning/cpu --cancel");
}

#[test]
fn pauses_a_pool_that_fits_only_once_another_is_paused() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add([nodepool("spaces"), workspace("team/notebook", "2", Some("warm-0"))]);
    cluster.add_ready_pool(1);
    until("the Space", || pods_on(&cluster, "warm-0").len() == 2);
    let rule = json!({
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": pool("cpu", 1, "4")["spec"]["selector"],
    });
    let anti_affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}});
    cluster.add([
        pool("large", 1, "8"),
        pool("apart", 1, "1").with_pod_spec(json!({"affinity": anti_affinity})),
    ]);
    cluster
        .run("stop notebook --dry-run")
        .exits(0)
        .says("patch Deployment overprovisioning/large")
        .says("patch Deployment overprovisioning/apart");
}
