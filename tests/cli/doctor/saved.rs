//! Each check on saved objects: once with its fault, and once with a near miss.

use serde_json::json;

use super::faults::{cases, lacks_image, pulling};
use super::world::*;
use super::{assert_fires, assert_quiet, findings, is_unchecked};
use crate::plugin::column;
use crate::support::objects::*;

#[test]
fn each_check_fires_on_its_fault_and_not_on_a_near_miss() {
    for (id, evidence, spoil) in cases() {
        let [bad, near] = [true, false].map(|is_bad| {
            let mut world = World::healthy();
            spoil(&mut world, is_bad);
            world.run("doctor -o json")
        });
        assert_fires(&bad, id, evidence);
        assert!(findings(&bad, id)[0]["severity"] == "info" || bad.code == Some(1), "{id}");
        assert_quiet(&near, id);
    }
}

#[test]
fn a_healthy_pool_raises_no_alarm_under_any_autoscaler() {
    let autoscalers: [fn(&mut World); 3] = [
        |_| {},
        |world| world.use_cluster_autoscaler(autoscaler_status(0, 2, "NoActivity")),
        World::use_openshift,
    ];
    let situations: [fn(&mut World); 5] = [
        |_| {},
        |world| world.pause(1),
        World::add_pending,
        // Users have taken both nodes, and the replacements wait for new ones.
        |world| {
            for (index, node) in ["warm-0", "warm-1"].into_iter().enumerate() {
                world.add(running(pod_on(node, &format!("team/user-{index}"), "8")));
                world.placeholders[index] =
                    aged(json!({"status": {"phase": "Pending", "conditions": []}}), 1);
            }
            world.add(aged(nodeclaim("spaces-a", json!([])), 1));
        },
        |world| {
            lacks_image(world);
            world.edit_placeholder(pulling("PodInitializing"));
        },
    ];
    for use_autoscaler in autoscalers {
        for situation in situations {
            let mut world = World::healthy();
            use_autoscaler(&mut world);
            situation(&mut world);
            world.run("doctor").exits(0).says("0 errors, 0 warnings");
        }
    }
}

#[test]
fn flags_choose_the_checks_and_what_needs_a_server_is_listed() {
    let mut world = World::healthy();
    world.edit("Node/warm-0", conditions(true, true));
    world
        .run("doctor")
        .exits(1)
        .says("warning node-disk-pressure: Node warm-0")
        .never_says("passed cpa-config");
    world.run("doctor --skip node-disk-pressure --show-passed").exits(0).says("passed cpa-config");
    assert_eq!(
        world.run("doctor --only cpa-config -o json").exits(0).json()["passed"],
        json!(["cpa-config"])
    );
    assert!(is_unchecked(&world.run("doctor -o json"), "cpa-rbac"));
    world.run("doctor --only nonsense").exits(2).says("nonsense");
    world.run("doctor missing").exits(2).says("no pool named missing");

    world.placeholders.clear();
    ["Deployment/cpu", "Deployment/cpa"].iter().for_each(|name| drop(world.take(name)));
    world.edit("NodePool/spaces", json!({"status": null}));
    let preflight = world.run("doctor -o json").exits(1).says("need no pool").json();
    assert_eq!(column(&preflight["findings"], "id"), json!(["nodepool-not-ready"]));
}
