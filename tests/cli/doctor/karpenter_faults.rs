//! The faults and near misses of the checks on Karpenter.

use serde_json::{Value, json};

use super::faults::*;
use super::world::*;
use crate::support::objects::*;

fn waste_nodes(world: &mut World, count: usize, flaw: Value) {
    world.add_pending();
    (0..count).for_each(|index| world.add(aged(node(&format!("new-{index}"), 8), 0).with(flaw.clone())));
}

pub fn karpenter_cases() -> Vec<Case> {
    vec![
        ("nodepool-not-ready", "invalid budget", |world, bad| {
            let broken = json!({"status": {"conditions": [ready("False", "invalid budget")]}});
            world.add(nodepool(either(bad, "spaces", "unrelated")).with(broken));
        }),
        ("nodeclass-not-ready", "no such group", |world, bad| {
            let broken = json!({"metadata": {"name": either(bad, "spaces", "unrelated")}, "status": {"conditions": [ready("False", "no such group")]}});
            world.add(node_class().with(broken));
        }),
        ("nodepool-limits", "cpu 16 of 23", |world, bad| {
            let limits = json!({"spec": {"limits": {"cpu": either(bad, 23, 24)}}, "status": {"resources": {"cpu": 16}}});
            world.edit("NodePool/spaces", limits);
        }),
        ("nodepool-consolidation", "WhenEmpty", |world, bad| {
            world.edit(
                "NodePool/spaces",
                json!({"spec": {"disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized"}}}),
            );
            world.edit("Deployment/cpu", json!({"spec": {"template": {"metadata": {"annotations": null}}}}));
            if bad {
                world.edit_pool(json!({"affinity": {"podAntiAffinity": null}}));
            }
        }),
        ("placeholder-blocks-expiry", "warm-0 expires at 20", |world, bad| {
            let lifetime =
                json!({"expireAfter": "720h", "terminationGracePeriod": either(bad, None, Some("1h"))});
            world.edit("NodePool/spaces", json!({}).with_pod_spec(lifetime));
        }),
        ("node-loop", "has made 2 nodes", |world, bad| {
            waste_nodes(
                world,
                either(bad, 2, 1),
                json!({"spec": {"taints": [{"key": "late", "effect": "NoSchedule"}]}}),
            )
        }),
        ("node-loop", "too little cpu (needs 4, has 3)", |world, bad| {
            waste_nodes(world, 2, json!({"status": {"allocatable": {"cpu": either(bad, "3", "4")}}}))
        }),
        ("node-loop", "do not match nodeSelector kubernetes.io/os=linux", |world, bad| {
            world.edit_pool(json!({"nodeSelector": {"kubernetes.io/os": "linux"}}));
            waste_nodes(
                world,
                2,
                json!({"metadata": {"labels": {"kubernetes.io/os": either(bad, "other", "linux")}}}),
            );
        }),
        ("placeholder-taint", "does not tolerate late", |world, bad| {
            // The NodePool does not list it, and another node is on its way.
            world.add_pending();
            world.add(aged(nodeclaim("spaces-new", json!([])), 0));
            let taints = json!({"spec": {"taints": [{"key": "late", "effect": "NoSchedule"}]}});
            ["Node/warm-0", either(bad, "Node/warm-1", "Node/system")]
                .iter()
                .for_each(|node| world.edit(node, taints.clone()));
        }),
        ("placeholder-affinity", "no node and no NodePool", |world, bad| {
            world.add_pending();
            world.edit_pool(json!({"nodeSelector": {"agentpool": "gpu"}}));
            world.use_cluster_autoscaler(autoscaler_status(0, either(bad, 2, 0), "NoActivity"));
        }),
        ("placeholder-pending", "no node autoscaler was found", |world, bad| {
            world.add_pending();
            world.take("NodePool/spaces");
            world.placeholders[2] = aged(turned_down(json!({})), either(bad, 21, 19));
        }),
        ("placeholder-stranded", "kubectl delete pod -n overprovisioning cpu-hash-0", |world, bad| {
            world.edit(either(bad, "Node/warm-0", "Node/system"), json!({"spec": {"unschedulable": true}}));
        }),
        ("priority-below-cutoff", "-10 is below -5, so", |world, bad| {
            let flag = format!("--expendable-pods-priority-cutoff={}", either(bad, -5, -10));
            let program = json!({"containers": [{"name": "a", "image": "example.com/cluster-autoscaler:1", "args": [flag]}]});
            world.use_cluster_autoscaler(
                workload("DaemonSet", "kube-system/autoscaler", 0).with_pod_spec(program),
            );
        }),
        ("nodeclaim-stuck", "Registered is Unknown", |world, bad| {
            let stages =
                json!([{"type": "Launched", "status": "True"}, {"type": "Registered", "status": "Unknown"}]);
            world.add(aged(nodeclaim("spaces-a", stages), either(bad, 13, 11)));
        }),
        ("nodeclaim-stuck", "as the event says", |world, bad| {
            world.add(event("InsufficientCapacityError", either(bad, "spaces-a", "unrelated-a")));
        }),
        ("node-held-by-placeholder", "kubectl delete pod cpu-hash-0", |world, bad| {
            let grace = json!({"terminationGracePeriod": either(bad, None, Some("1h"))});
            let expired = json!({"metadata": {"deletionTimestamp": minutes_ago(30)}, "spec": grace, "status": {"nodeName": "warm-0"}});
            world.add(nodeclaim("spaces-a", json!([])).with(expired));
        }),
        ("governance-namespace", "under Task Governance", |world, bad| {
            world.add(governed(either(bad, NAMESPACE, "team")));
        }),
        ("governance-queue-label", "names LocalQueue typo", |world, bad| {
            let label = json!({"kueue.x-k8s.io/queue-name": either(bad, "typo", "queue")});
            world.add(governed("team"));
            world.add(object("kueue.x-k8s.io/v1beta1", "LocalQueue", "team/queue"));
            world.add(workspace("team/notebook", "1", None).labelled(label));
        }),
    ]
}
