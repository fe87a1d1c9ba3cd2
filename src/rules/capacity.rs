//! Nodes' states, warm starts and the next start.

use serde_json::{Value, json};

use super::objects::*;
use super::world::{World, running, waiting};
use super::{Spoil, decide};
use crate::objects::Kind;
use crate::report::status::{Request, status};
use crate::snapshot::Weight;

fn user_on(node: &str, cpu: &str) -> Value {
    running(pod_on(node, &format!("team/on-{node}"), cpu))
}

fn without_image(world: &mut World) {
    world.edit("Node/warm-0", json!({"status": {"images": images(&[PAUSE])}}));
}

fn pulling(world: &mut World, reason: &str) {
    without_image(world);
    let statuses = waiting("pull-workspace-image", reason);
    world.edit_placeholder(json!({"status": {"phase": "Pending", "initContainerStatuses": statuses}}));
}

#[test]
fn a_node_is_warm_with_room_the_image_and_no_obstacle() {
    // Each row changes `warm-0`. Beside it, `warm-1` has two warm starts.
    let table: &[(Spoil, &str, u32, &str)] = &[
        (|_| {}, "warm", 4, "warm"),
        (|it| it.add(user_on("warm-0", "1")), "warm", 3, "warm"),
        (|it| it.add(user_on("warm-0", "4001m")), "no-room", 2, "warm"),
        (
            |it| it.add(user_on("warm-0", "8").with(json!({"status": {"phase": "Succeeded"}}))),
            "warm",
            4,
            "warm",
        ),
        (|it| it.edit("Node/warm-0", json!({"status": {"allocatable": {"pods": "1"}}})), "warm", 3, "warm"),
        (|it| it.edit("Node/warm-0", json!({"status": {"images": []}})), "image-assumed", 4, "warm"),
        (without_image, "image-removed", 2, "rival"),
        (|it| pulling(it, "PodInitializing"), "pulling", 2, "rival"),
        (|it| pulling(it, "ErrImagePull"), "pull-failed", 2, "rival"),
        (|it| it.edit("Node/warm-0", json!({"spec": {"unschedulable": true}})), "cordoned", 2, "warm"),
        (|it| it.edit("Node/warm-0", conditions(false, false)), "not-ready", 2, "warm"),
        (|it| it.edit("Node/warm-0", conditions(true, true)), "disk-pressure", 2, "warm"),
        (
            |it| it.edit("Node/warm-0", json!({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}})),
            "taint",
            2,
            "warm",
        ),
        (
            |it| it.edit("Node/warm-0", json!({"metadata": {"labels": {NODEPOOL: "other"}}})),
            "labels",
            2,
            "warm",
        ),
        (
            |it| {
                it.add(user_on("warm-0", "1"));
                it.edit_placeholder(json!({"spec": {"priority": 0}}));
            },
            "cannot-preempt",
            2,
            "warm",
        ),
        (
            |it| ["warm-0", "warm-1"].iter().for_each(|node| it.add(user_on(node, "5"))),
            "no-room",
            0,
            "no-room",
        ),
        (
            |it| {
                ["warm-0", "warm-1"]
                    .iter()
                    .for_each(|node| it.add(user_on(node, "5").with_spec(json!({"priority": -5}))))
            },
            "no-room",
            0,
            "room-only-by-displacing",
        ),
    ];
    for (row, (spoil, code, starts, next)) in table.iter().enumerate() {
        let report = decide(*spoil, None, |it| status(it, &Request::default()).unwrap()).whole().unwrap();
        let pool = &report.pools[0];
        let node = pool.nodes.iter().find(|node| node.name == "warm-0").unwrap();
        let found = (node.code, pool.warm_starts, pool.next_start_code);
        assert_eq!(found, (Some(*code), Some(*starts), Some(*next)), "row {row}");
    }
}

#[test]
fn the_total_is_unknown_exactly_where_a_gap_is_material() {
    for (kind, total, weight) in [
        (Kind::Deployment, None, Weight::Essential),
        (Kind::StatefulSet, None, Weight::Material),
        (Kind::Node, None, Weight::Material),
        (Kind::Pod, None, Weight::Material),
        (Kind::PriorityClass, None, Weight::Material),
        (Kind::WorkspaceTemplate, None, Weight::Material),
        (Kind::NodePool, Some(4), Weight::Aside),
        (Kind::ConfigMap, Some(4), Weight::Aside),
    ] {
        let decided = decide(|_| {}, Some(kind), |it| status(it, &Request::default()).unwrap());
        let heaviest = [Weight::Essential, Weight::Material, Weight::Aside]
            .into_iter()
            .find(|it| decided.gaps.first(*it).is_some());
        assert_eq!((decided.value.warm_starts, heaviest), (total, Some(weight)), "{kind:?}");
    }
}
