//! Which Workspaces `doctor` names, and for which pool.

use serde_json::{Value, json};

use super::findings;
use crate::cluster::Cluster;
use crate::support::objects::*;

const ZONE: &str = "topology.kubernetes.io/zone";

/// A stopped Workspace with a bound volume.
fn add_space(cluster: &Cluster, name: &str, spec: Value, key: &str, zone: &str) {
    let claim = json!({"namespace": "team", "name": format!("workspace-{name}-pvc")});
    let volume = object("v1", "PersistentVolume", name).with_spec(json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/home"}, "claimRef": claim,
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term(key, "In", &[zone])]}},
    }));
    let space = workspace(&format!("team/{name}"), "1", None).with_spec(json!({"desiredStatus": "Stopped"}));
    cluster.add([volume.clone(), space.with_spec(spec)]);
    let path = format!("{}/status", crate::support::api::path_of(&volume));
    cluster.send("PATCH", &path, &json!({"status": {"phase": "Bound"}}));
}

#[test]
fn only_those_that_can_run_there_are_named_and_with_the_pool_that_why_names() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    let own = json!({"initContainers": [{"name": "pull", "image": "example.com/editor:1"}]});
    cluster.add_ready(pool("tiny", 1, "1").with_pod_spec(own));
    cluster.add([nodepool("spaces"), template("team/lab", "1")]);
    let by_template = json!({"templateRef": {"name": "lab"}, "image": null, "resources": null});
    let huge = json!({"image": "example.com/huge:1", "resources": {"requests": {"cpu": "90"}}});
    add_space(&cluster, "far", json!({"image": "example.com/other:1"}), ZONE, "zone-b");
    add_space(&cluster, "defaulted", by_template, ZONE, "zone-c");
    add_space(&cluster, "huge", huge, ZONE, "zone-d");
    add_space(&cluster, "unlabelled", json!({}), "disk.example/zone", "zone-a");

    let check = || cluster.run("doctor --only zone-uncovered,image-not-prepulled -o json");
    let ran = check().exits(1).never_says("huge").never_says("zone-d");
    let zones = findings(&ran, "zone-uncovered");
    assert_eq!(zones.len(), 3, "{zones:#?}");
    for (finding, evidence) in
        zones.iter().zip(["lack label disk.example/zone", "overprovisioning/tiny", "overprovisioning/cpu"])
    {
        assert!(finding.to_string().contains(evidence), "{finding}");
    }
    super::assert_fires(&ran, "image-not-prepulled", "overprovisioning/tiny --add-image=example.com/other:1");
    cluster.run("why workspace/far").says("set overprovisioning/tiny");
    cluster.run("why workspace/huge").says("larger than any");
    cluster.run("why workspace/unlabelled").says("needs node label disk.example/zone");

    let elsewhere = json!({"desiredStatus": "Stopped", "nodeSelector": {ZONE: "zone-e"}});
    cluster.add([workspace("team/picky", "1", None).with_spec(elsewhere)]);
    cluster.run("why workspace/picky").says("zone-e").never_says("no node has room");

    // A placeholder that waits makes it less sure, and does not hide it.
    cluster.run("scale cpu --replicas 2 --yes").exits(0);
    let zones = findings(&check(), "zone-uncovered");
    assert_eq!(Vec::from_iter(zones.iter().map(|it| it["severity"].clone())), ["warning", "info", "info"]);
}

#[test]
fn the_count_that_brings_an_image_to_a_node_allows_for_the_warm_nodes_that_fill_first() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add([warm_node("spare-0", 8), warm_node("spare-1", 8), node("cold", 8)]);
    let check = || cluster.run("doctor --only image-not-coming -o json");
    super::assert_fires(&check(), "image-not-coming", "--replicas=4");
    cluster.run("scale --replicas 4 --wait --yes").exits(0);
    super::assert_quiet(&check(), "image-not-coming");
}
