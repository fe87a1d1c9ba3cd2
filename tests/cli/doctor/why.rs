use serde_json::json;

use super::world::*;
use crate::cluster::Cluster;
use crate::plugin::column;
use crate::support::objects::*;

#[test]
fn shows_the_arithmetic_and_what_holds_the_node() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let budget = json!({"nodes": "0", "schedule": "* * * * *", "duration": "8h"});
    cluster.add([
        nodepool("spaces").with_spec(json!({"disruption": {"budgets": [budget]}})),
        pod_on("warm-0", "team/user", "3"),
    ]);
    let why = cluster.run("why node/warm-0 -o json").exits(0).json();
    let cpu = ["allocatable", "pods", "placeholders", "free"].map(|row| why["room"][row]["cpu"].clone());
    assert_eq!(cpu, ["8", "3", "4", "1"]);
    assert_eq!(why["pools"][0]["node"], cluster.pool_status("")["nodes"][0]);
    let holds = json!(["placeholders", "pods", "do-not-disrupt", "disruption-budget"]);
    assert_eq!(column(&why["release"]["holds"], "kind"), holds);
    cluster
        .run("why warm-0")
        .exits(0)
        .says("room for starts 5")
        .says("a budget of NodePool spaces allows no disruption");
    cluster.run("why warm-0 --requests cpu=6").exits(0).says("full: too little cpu (needs 6, has 5)");
    cluster.run("why missing").exits(2).says("no node missing");
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn names_timers_minimums_and_annotations_under_each_autoscaler() {
    let mut karpenter = World::healthy();
    karpenter.pause(1);
    let emptied = minutes_ago(1);
    let status = json!({"status": {"nodeName": "warm-0", "lastPodEventTime": emptied}});
    karpenter.add(nodeclaim("spaces-a", json!([])).with(status));
    karpenter.run("why warm-0").exits(0).says("empty for 5m").says("must stay empty until");
    karpenter.run("why system").exits(0).says("not in overprovisioning/cpu");

    let in_group = json!({"metadata": {"labels": {NODEPOOL: null, "eks.amazonaws.com/nodegroup": "spaces"}}});
    let mut autoscaler = World::healthy();
    autoscaler.use_cluster_autoscaler(autoscaler_status(0, 0, "NoActivity"));
    autoscaler.add(
        node("plain", 8)
            .with(in_group.clone())
            .annotated(json!({"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"})),
    );
    autoscaler.add(
        running(pod_on("plain", "team/app", "1"))
            .annotated(json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"})),
    );
    let holds = autoscaler.run("why plain -o json").exits(0).json()["release"]["holds"].take();
    assert_eq!(column(&holds, "kind"), json!(["scale-down-off", "not-safe-to-evict"]));

    let mut openshift = World::healthy();
    openshift.use_openshift();
    openshift.edit("ClusterAutoscaler/default", json!({"spec": {"scaleDown": {"enabled": false}}}));
    let owner = json!({"ownerReferences": [{"kind": "MachineSet", "name": "workers", "controller": true}]});
    openshift.edit("Machine/spaces-a", json!({"metadata": owner}));
    openshift.add(
        object("machine.openshift.io/v1beta1", "MachineSet", "openshift-machine-api/workers")
            .annotated(json!({"machine.openshift.io/cluster-api-autoscaler-node-group-min-size": "2"}))
            .with_spec(json!({"replicas": 2})),
    );
    openshift.add(
        node("plain", 8)
            .with(in_group)
            .annotated(json!({"machine.openshift.io/machine": "openshift-machine-api/spaces-a"})),
    );
    openshift
        .run("why plain")
        .exits(0)
        .says("scale-down is turned off")
        .says("workers is at its minimum of 2");
}
