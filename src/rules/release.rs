//! What holds a node, and what becomes of it.

use serde_json::{Value, json};

use super::objects::*;
use super::world::*;
use super::{Spoil, decide};
use crate::capacity::release::{self, Fate::*};
use crate::capacity::view::View;
use crate::text::Reason;

fn disruption(world: &mut World, settings: Value) {
    world.pause(1);
    world.edit("NodePool/spaces", json!({"spec": {"disruption": settings}}));
}

fn consolidating(world: &mut World) {
    disruption(world, json!({"consolidationPolicy": "WhenEmptyOrUnderutilized"}));
}

fn add_user(world: &mut World, cpu: &str, more: Value) {
    let spec = json!({"containers": [container("app", cpu)], "nodeName": "warm-0"});
    world.add(pod_of(&workload("Deployment", "team/app", 1), 0).with_spec(spec).with(more));
}

fn add_claim(world: &mut World, more: Value) {
    world.add(
        aged(nodeclaim("claim", json!([])), 60).with(json!({"status": {"nodeName": "warm-0"}})).with(more),
    );
}

/// Its one group has both nodes, and this `least` size.
fn under_cluster_autoscaler(world: &mut World, least: i32, flags: Option<&[&str]>) {
    world.pause(1);
    let mut status = autoscaler_status(0, 2, "NoActivity");
    status["data"]["status"] =
        status["data"]["status"].as_str().unwrap().replace("minSize: 0", &format!("minSize: {least}")).into();
    world.use_cluster_autoscaler(status);
    ["Node/warm-0", "Node/warm-1"].iter().for_each(|node| {
        world.edit(node, json!({"metadata": {"labels": {NODEPOOL: null, "agentpool": "spaces"}}}))
    });
    let program = |flags| json!({"containers": [{"name": "a", "image": "example.com/cluster-autoscaler:1", "args": flags}]});
    flags.into_iter().for_each(|flags| {
        world.add(workload("Deployment", "kube-system/autoscaler", 1).with_pod_spec(program(flags)))
    });
}

fn with_user(world: &mut World, flags: &[&str], cpu: &str, more: Value) {
    under_cluster_autoscaler(world, 0, Some(flags));
    add_user(world, cpu, more);
}

fn add_daemon(world: &mut World) {
    add_user(
        world,
        "5",
        json!({"metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": "a", "controller": true}]}}),
    );
}

fn shielded_for(world: &mut World, time: &str) {
    consolidating(world);
    add_user(
        world,
        "1",
        json!({"status": {"startTime": minutes_ago(0)}})
            .annotated(json!({"karpenter.sh/do-not-disrupt": time})),
    );
}

fn guarded_daemon(world: &mut World, tolerations: Value) {
    world.pause(1);
    let owner = json!({"kind": "DaemonSet", "name": "a", "controller": true});
    add_user(
        world,
        "1",
        json!({"metadata": {"ownerReferences": [owner]}, "spec": {"tolerations": tolerations}}),
    );
    world.add(object("policy/v1", "PodDisruptionBudget", "team/all").with_spec(json!({"selector": {}})));
}

fn uninitialised(world: &mut World, minutes: i64) {
    world.pause(1);
    world.edit("Node/warm-0", json!({"metadata": {"creationTimestamp": minutes_ago(minutes)}}));
    add_claim(world, json!({"status": {"conditions": [{"type": "Initialized", "status": "Unknown"}]}}));
}

#[test]
fn a_hold_that_ends_does_not_hide_the_pods_that_may_then_move() {
    let release = decide(
        |it| shielded_for(it, "2h"),
        None,
        |snapshot| {
            snapshot.get("", "warm-0")?.map(|node| release::of(&View::find(snapshot, None), node)).transpose()
        },
    );
    let release = release.whole().unwrap().unwrap().unwrap();
    assert_eq!((release.may_move.len(), release.lasting_holds().len()), (1, 0));
}

#[track_caller]
fn check(table: &[(Spoil, release::Fate, &[&str])]) {
    for (row, (spoil, fate, holds)) in table.iter().enumerate() {
        let decided = decide(*spoil, None, |snapshot| {
            let view = View::find(snapshot, None);
            snapshot.get("", "warm-0")?.map(|node| release::of(&view, node)).transpose()
        });
        let release = decided.whole().unwrap().unwrap().unwrap();
        assert!(release.autoscaler.is_some(), "row {row}");
        assert_eq!(
            (release.fate, Vec::from_iter(release.holds.iter().map(Reason::code))),
            (*fate, holds.to_vec()),
            "row {row}"
        );
    }
}

#[test]
fn karpenter_keeps_releases_or_drains_a_node() {
    check(&[
        (|_| {}, Kept, &["placeholders", "pod-do-not-disrupt"]),
        (|it| it.pause(1), Released, &[]),
        (|it| disruption(it, json!({"budgets": [{"nodes": "0", "reasons": []}]})), Released, &[]),
        (|it| shielded_for(it, "2m"), MayBeDrained, &["pod-do-not-disrupt-until"]),
        (|it| shielded_for(it, "2h"), Kept, &["pod-do-not-disrupt-until"]),
        (|it| guarded_daemon(it, json!([])), Kept, &["pod-disruption-budget"]),
        (|it| guarded_daemon(it, json!([{"operator": "Exists"}])), Released, &[]),
        (|it| uninitialised(it, 60), Kept, &["not-initialized"]),
        (|it| uninitialised(it, 1), Unknown, &[]),
        (|it| disruption(it, json!({"consolidateAfter": "Never"})), Kept, &["never-consolidated"]),
        (|it| disruption(it, json!({"budgets": [{"nodes": "0"}]})), Kept, &["node-pool-budget"]),
        (|it| disruption(it, json!({"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]})), Released, &[]),
        (
            |it| {
                disruption(
                    it,
                    json!({"budgets": [{"nodes": "0", "schedule": "0 0 29 2 *", "duration": "1m"}]}),
                )
            },
            Released,
            &[],
        ),
        (
            |it| {
                disruption(it, json!({"budgets": [{"nodes": "10%"}]}));
                it.edit("Node/warm-1", json!({"metadata": {"deletionTimestamp": minutes_ago(30)}}));
            },
            Kept,
            &["node-pool-budget"],
        ),
        (
            |it| {
                it.pause(1);
                add_claim(it, json!({"status": {"lastPodEventTime": minutes_ago(1)}}));
            },
            Released,
            &["timer"],
        ),
        (
            |it| {
                it.pause(1);
                add_user(it, "1", json!({}));
            },
            Kept,
            &["pods"],
        ),
        (
            |it| {
                consolidating(it);
                add_user(it, "7", json!({}));
            },
            MayBeDrained,
            &[],
        ),
        (
            |it| {
                consolidating(it);
                add_user(it, "1", json!({}));
                it.add(
                    object("policy/v1", "PodDisruptionBudget", "team/all").with_spec(json!({"selector": {}})),
                );
            },
            Kept,
            &["pod-disruption-budget"],
        ),
        (
            |it| {
                consolidating(it);
                add_user(it, "1", json!({}));
                disruption(it, json!({"budgets": [{"nodes": "0", "reasons": ["Underutilized"]}]}));
            },
            Kept,
            &["node-pool-budget"],
        ),
        (
            |it| {
                it.pause(1);
                add_user(it, "1", json!({}));
                add_claim(it, json!({"status": {"conditions": [{"type": "Drifted", "status": "True"}]}}));
            },
            MayBeDrained,
            &[],
        ),
        (
            |it| {
                add_user(it, "1", json!({}));
                add_claim(it, json!({"spec": {"expireAfter": "90m"}}));
            },
            MayBeDrained,
            &[],
        ),
        (
            |it| add_claim(it, json!({"metadata": {"deletionTimestamp": minutes_ago(30)}})),
            Kept,
            &["placeholders", "pod-do-not-disrupt"],
        ),
    ]);
}

#[test]
fn cluster_autoscaler_keeps_releases_or_drains_a_node() {
    check(&[
        (|it| under_cluster_autoscaler(it, 0, None), Released, &[]),
        (|it| under_cluster_autoscaler(it, 1, None), Unknown, &[]),
        (|it| under_cluster_autoscaler(it, 0, Some(&["--cores-total=16:100"])), Unknown, &[]),
        (|it| under_cluster_autoscaler(it, 0, Some(&["--cores-total=0:100"])), Released, &[]),
        (
            |it| {
                under_cluster_autoscaler(it, 0, None);
                it.edit("Node/warm-0", json!({"status": {"conditions": []}}));
            },
            Unknown,
            &[],
        ),
        (
            |it| {
                under_cluster_autoscaler(it, 0, None);
                it.edit("Node/system", json!({}).labelled(json!({"agentpool": "spaces"})));
            },
            Unknown,
            &[],
        ),
        (|it| under_cluster_autoscaler(it, 2, None), Kept, &["group-minimum"]),
        (
            |it| {
                under_cluster_autoscaler(it, 0, None);
                it.edit("Node/warm-0", json!({}).labelled(json!({"agentpool": "fixed"})));
                it.edit("Node/system", json!({}).labelled(json!({"agentpool": "spaces"})));
            },
            Kept,
            &["outside-groups"],
        ),
        (|it| with_user(it, &[], "4", json!({})), MayBeDrained, &[]),
        (|it| with_user(it, &[], "4001m", json!({})), Kept, &["utilization"]),
        (|it| with_user(it, &["--scale-down-utilization-threshold=0.7"], "5", json!({})), MayBeDrained, &[]),
        (
            |it| {
                under_cluster_autoscaler(it, 0, None);
                add_user(it, "5", json!({}));
            },
            Unknown,
            &["utilization"],
        ),
        (|it| with_user(it, &[], "7", json!({"spec": {"priority": -11}})), MayBeDrained, &[]),
        (
            |it| with_user(it, &[], "1", json!({"metadata": {"ownerReferences": null}})),
            Kept,
            &["no-controller"],
        ),
        (
            |it| with_user(it, &[], "1", json!({"spec": {"volumes": [{"name": "a", "emptyDir": {}}]}})),
            Kept,
            &["local-storage"],
        ),
        (
            |it| {
                with_user(
                    it,
                    &["--skip-nodes-with-local-storage=false"],
                    "1",
                    json!({"spec": {"volumes": [{"name": "a", "emptyDir": {}}]}}),
                )
            },
            MayBeDrained,
            &[],
        ),
        (
            |it| {
                under_cluster_autoscaler(it, 0, Some(&[]));
                add_daemon(it);
            },
            Kept,
            &["utilization"],
        ),
        (
            |it| {
                under_cluster_autoscaler(it, 0, Some(&["--ignore-daemonsets-utilization"]));
                add_daemon(it);
            },
            Released,
            &[],
        ),
    ]);
}
