//! For each check, what makes its fault and what only nearly does.

use serde_json::{Value, json};

use super::karpenter_faults::karpenter_cases;
use super::world::*;
use crate::support::objects::*;

/// A check, a piece of its finding, and what makes the fault (`true`) or the near miss (`false`).
pub type Case = (&'static str, &'static str, fn(&mut World, bool));

pub fn either<T>(is_bad: bool, bad: T, fine: T) -> T {
    if is_bad { bad } else { fine }
}

pub fn sized(cpu: &str) -> Value {
    json!({"containers": [container(PAUSE, cpu)]})
}

pub fn pulling(reason: &str) -> Value {
    json!({"status": {"phase": "Pending", "conditions": [], "initContainerStatuses": waiting("pull-workspace-image", reason)}})
}

pub fn lacks_image(world: &mut World) {
    world.edit("Node/warm-0", json!({"status": {"images": images(&[PAUSE])}}));
}

pub fn event(reason: &str, about: &str) -> Value {
    object("v1", "Event", &format!("{NAMESPACE}/event")).with(
        json!({"reason": reason, "message": "as the event says", "involvedObject": {"name": about}, "lastTimestamp": minutes_ago(0)}),
    )
}

pub fn cases() -> Vec<Case> {
    [
        pool_cases(),
        priority_cases(),
        node_cases(),
        cpa_cases(),
        karpenter_cases(),
        other_cases(),
        user_cases(),
    ]
    .concat()
}

fn pool_cases() -> Vec<Case> {
    vec![
        ("no-warm-starts", "2 of 2 placeholders Ready", |world, bad| {
            world.flags = format!("--requests cpu={}", either(bad, "8001m", "8"));
        }),
        ("start-may-be-cold", "cold lacks ", |world, bad| {
            world.add(aged(node("cold", either(bad, 4, 3)), 60));
        }),
        ("placeholder-too-small", "--requests cpu=4", |world, bad| {
            world.edit_pool(sized(either(bad, "3999m", "4")));
        }),
        ("placeholder-too-small", "nvidia.com/gpu=1", |world, bad| {
            // With no node, a GPU template is the start only if the placeholder holds a GPU.
            let gpu = json!({"defaultResources": {"requests": {"nvidia.com/gpu": "1"}}});
            world.add(template("shared/gpu", "8").with_spec(gpu));
            world.pause(1);
            ["Node/warm-0", "Node/warm-1"].iter().for_each(|node| drop(world.take(node)));
            let held = json!({"resources": {"requests": {"nvidia.com/gpu": either(bad, "1", "0")}}});
            world.edit_pool(json!({"containers": [container(PAUSE, "4").with(held)]}));
        }),
        ("placeholder-taint", "does not tolerate big", |world, bad| {
            world.add_pending();
            world.edit_pool(sized("16"));
            world.add(
                node("big", either(bad, 16, 15))
                    .with_spec(json!({"taints": [{"key": "big", "effect": "NoSchedule"}]})),
            );
        }),
        ("no-warm-starts", "The pool has no node", |world, bad| {
            // The second placeholder has not been created, as under a StatefulSet.
            ["Node/warm-0", "Node/warm-1"].iter().for_each(|node| drop(world.take(node)));
            world.placeholders = vec![aged(turned_down(json!({})), either(bad, 25, 5))];
        }),
        ("placeholder-too-large", "largest that fits is cpu 8", |world, bad| {
            world.add_pending();
            world.edit_pool(sized(either(bad, "9", "8")));
        }),
        ("placeholder-taint", "does not tolerate team=ml:NoSchedule", |world, bad| {
            let taints = json!({"taints": [{"key": either(bad, "team", "karpenter.sh/unregistered"), "value": "ml", "effect": "NoSchedule"}]});
            world.add_pending();
            world.edit("NodePool/spaces", json!({}).with_pod_spec(taints.clone()));
            ["Node/warm-0", "Node/warm-1"].iter().for_each(|node| world.edit(node, json!({"spec": taints})));
        }),
        ("placeholder-affinity", "no node and no NodePool matches", |world, bad| {
            world.add_pending();
            world.edit_pool(json!({"nodeSelector": {either(bad, "custom", "kubernetes.io/arch"): "arm64"}}));
        }),
        ("placeholder-not-created", "exceeded quota", |world, bad| {
            let failure = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"});
            let patch = json!({"spec": {"replicas": either(bad, 3, 2)}, "status": {"conditions": [failure]}});
            world.edit("Deployment/cpu", patch);
        }),
        ("placeholder-slow-exit", "up to 30s", |world, bad| {
            world.edit_pool(json!({"terminationGracePeriodSeconds": either(bad, None, Some(0))}));
        }),
        ("placeholder-slow-exit", "PodDisruptionBudget guard", |world, bad| {
            let selector = json!({"selector": {"matchLabels": {"name": either(bad, "cpu", "cpa")}}});
            world.add(
                object("policy/v1", "PodDisruptionBudget", "overprovisioning/guard").with_spec(selector),
            );
        }),
        ("pool-floor", "floor is 1", |world, bad| {
            world.set_params(json!({"nodesPerReplica": 4, "min": either(bad, 1, 2), "max": 5}));
        }),
        ("pool-paused", "by operator", |world, bad| match bad {
            true => world.pause(1),
            false => world.edit("Deployment/cpu", json!({"spec": {"replicas": 0}})),
        }),
        ("change-unfinished", "kubectl warmpool pause overprovisioning/cpu", |world, bad| {
            world.pause(1);
            world.edit("Deployment/cpa", json!({"spec": {"replicas": either(bad, 1, 0)}}));
        }),
        ("zone-uncovered", "team/notebook", |world, bad| {
            let zone = term("topology.kubernetes.io/zone", "In", &[either(bad, "zone-b", "zone-a")]);
            let spec = json!({"claimRef": {"namespace": "team", "name": "workspace-notebook-pvc"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [zone]}}});
            world.add(workspace("team/notebook", "1", None));
            world.add(
                object("v1", "PersistentVolume", "home")
                    .with(json!({"spec": spec, "status": {"phase": "Bound"}})),
            );
        }),
    ]
}

fn priority_cases() -> Vec<Case> {
    const OWN: &str = "PriorityClass/overprovisioning-placeholder";
    vec![
        ("priority-class-missing", "recreate-priorityclass gone", |world, bad| {
            world.edit_pool(json!({"priorityClassName": either(bad, "gone", "")}));
        }),
        ("priority-not-lower", "a start has -10", |world, bad| {
            world.add(class("default", either(bad, -10, -9)).with(json!({"globalDefault": true})));
        }),
        ("priority-not-lower", "have priority 0", |world, bad| {
            world.edit_pool(sized(either(bad, "4", "0")));
            world.edit_pool(json!({"priorityClassName": null}));
        }),
        ("priority-cannot-preempt", "PriorityClass polite", |world, bad| {
            world.add(class("polite", 0).with(json!({"globalDefault": bad, "preemptionPolicy": "Never"})));
        }),
        ("priority-global-default", "globalDefault", |world, bad| {
            world.edit(OWN, json!({"globalDefault": bad}))
        }),
        ("priority-stale", "cpu-hash-0 (-5)", |world, bad| {
            world.edit_placeholder(
                json!({"spec": {"priority": -5, "priorityClassName": either(bad, CLASS, "earlier")}}),
            );
        }),
        ("priority-below-cutoff", "Karpenter sees its node as empty", |world, bad| {
            world.edit(OWN, json!({"value": either(bad, -33_554_432, -33_554_431)}));
        }),
        ("priority-below-cutoff", "-11 is below -10", |world, bad| {
            world.use_cluster_autoscaler(autoscaler_status(0, 2, "NoActivity"));
            world.edit(OWN, json!({"value": either(bad, -11, -10)}));
        }),
        ("priority-below-cutoff", "-1000 is below -10", |world, bad| {
            // Beside Karpenter, Cluster Autoscaler matters only if it has some of the pool's nodes.
            world.add(autoscaler_status(0, 5, "NoActivity"));
            world.edit(OWN, json!({"value": -1000}));
            world.edit_pool(json!({"affinity": null, "nodeSelector": either(bad, json!({}), json!({NODEPOOL: "spaces"}))}));
        }),
        ("priority-below-cutoff", "-10 is below -9", |world, bad| {
            world.use_openshift();
            world.edit(
                "ClusterAutoscaler/default",
                json!({"spec": {"podPriorityThreshold": either(bad, -9, -10)}}),
            );
        }),
    ]
}

fn node_cases() -> Vec<Case> {
    vec![
        ("image-pull-failed", "ImagePullBackOff", |world, bad| {
            lacks_image(world);
            world.edit_placeholder(pulling(either(bad, "ImagePullBackOff", "PodInitializing")));
        }),
        ("image-pull-failed", "editor:1 fails on warm-0", |world, bad| {
            let hub = json!({"component": "user-placeholder"});
            world.edit("Deployment/cpu", json!({"spec": {"template": {"metadata": {"labels": hub}}}}));
            let spec = json!({"initContainers": [{"name": "pull-workspace-image", "image": "editor:1"}]});
            let puller = workload("DaemonSet", "overprovisioning/puller", 0).with_pod_spec(spec);
            let owner =
                json!({"ownerReferences": [{"kind": "DaemonSet", "name": "puller", "controller": true}]});
            let pod = pod_of(&puller, 0).with(json!({"metadata": owner, "spec": {"nodeName": "warm-0"}}));
            world.add(pod.with(pulling(either(bad, "ErrImagePull", "PodInitializing"))));
            world.add(puller.labelled(json!({"component": "continuous-image-puller"})));
        }),
        ("start-may-be-cold", "cold lacks ", |world, bad| {
            // An evicted container has no end time, and proves no image.
            let state = json!({"terminated": {"exitCode": 137, "finishedAt": either(bad, None, Some(minutes_ago(0)))}});
            let status = json!({"phase": "Failed", "containerStatuses": [{"name": "main", "state": state}]});
            world.add(aged(node("cold", 8), 60));
            world.add(
                pod_on("cold", "team/user", "1")
                    .with(json!({"spec": {"containers": [container(NOTEBOOK, "1")]}, "status": status})),
            );
        }),
        ("image-pull-slow", "warm-0 (since", |world, bad| {
            lacks_image(world);
            world.edit_placeholder(pulling(either(bad, "PodInitializing", "ErrImagePull")));
        }),
        ("image-evicted", "kubectl delete pod -n overprovisioning cpu-hash-0", |world, bad| {
            let state = json!({"terminated": {"exitCode": 0, "finishedAt": minutes_ago(either(bad, 5, 0))}});
            lacks_image(world);
            world.edit_placeholder(json!({"status": {"initContainerStatuses": [{"name": "pull-workspace-image", "state": state}]}}));
        }),
        ("image-not-prepulled", "--add-image=example.com/editor:1", |world, bad| {
            let spec = json!({"defaultImage": "example.com/editor:1", "defaultNodeSelector": {NODEPOOL: either(bad, "spaces", "other")}});
            world.add(template("shared/editor", "1").with_spec(spec));
        }),
        ("node-disk-pressure", "Node warm-0", |world, bad| {
            world.edit(either(bad, "Node/warm-0", "Node/system"), conditions(true, true));
        }),
        ("node-label-mismatch", "nodeSelector disk=ssd", |world, bad| {
            world.add(
                running(pod_on("system", "team/app", "0"))
                    .with_spec(json!({"nodeSelector": {"disk": "ssd"}})),
            );
            world.flags = either(bad, "--all-nodes", "").into();
        }),
        ("node-not-released", "consolidateAfter: Never", |world, bad| {
            world.edit("NodePool/spaces", json!({"spec": {"disruption": {"consolidateAfter": "Never"}}}));
            world.add(aged(warm_node("empty", 8), either(bad, 60, 1)));
        }),
    ]
}

fn cpa_cases() -> Vec<Case> {
    vec![
        ("cpa-not-running", "CrashLoopBackOff", |world, bad| {
            let cpa = world.take("Deployment/cpa").with(json!({"status": null}));
            let statuses = waiting("autoscaler", either(bad, "CrashLoopBackOff", "ContainerCreating"));
            let pod = pod_of(&cpa, 0)
                .with(json!({"spec": {"nodeName": "system"}, "status": {"containerStatuses": statuses}}));
            world.add(aged(pod, 0));
            world.add(cpa);
        }),
        ("cpa-config", "max 1 is below min 2", |world, bad| {
            world.set_params(json!({"nodesPerReplica": 4, "min": 2, "max": either(bad, 1, 2)}));
        }),
        ("cpa-config", "min: 0 means 1", |world, bad| {
            world.set_params(json!({"nodesPerReplica": 4, "min": either(bad, 0, 1), "max": 5}));
        }),
        ("cpa-wrong-nodes", "also counts warm-1", |world, bad| {
            world.edit_pool(json!({"nodeSelector": {"kubernetes.io/os": "linux"}}));
            world.edit(
                "Node/warm-1",
                json!({}).labelled(json!({"kubernetes.io/os": either(bad, "windows", "linux")})),
            );
        }),
        ("cpa-never-shrinks", "5 idle nodes, not at 2", |world, bad| {
            world.set_params(json!({"coresPerReplica": either(bad, 8, 16), "min": 2, "max": 5}));
        }),
        ("replicas-contested", "HorizontalPodAutoscaler rival", |world, bad| {
            let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": either(bad, "cpu", "other")}});
            world.add(
                object("autoscaling/v2", "HorizontalPodAutoscaler", "overprovisioning/rival").with_spec(spec),
            );
        }),
    ]
}

/// Nodes that came after a placeholder began to wait, and stand empty.
fn add_puller(world: &mut World, spec: Value) -> Value {
    world.edit(
        "Deployment/cpu",
        json!({"spec": {"template": {"metadata": {"labels": {"component": "user-placeholder"}}}}}),
    );
    let puller = workload("DaemonSet", "overprovisioning/puller", 0)
        .with_pod_spec(spec)
        .labelled(json!({"component": "continuous-image-puller"}));
    world.add(puller.clone());
    puller
}

fn user_cases() -> Vec<Case> {
    vec![
        ("placeholder-reserves-nothing", "--requests cpu=4", |world, bad| {
            world.edit_pool(sized("0"));
            if bad {
                world.edit_pool(json!({"affinity": {"podAntiAffinity": null}}));
            }
        }),
        ("priority-not-lower", "have priority 0", |world, bad| {
            world.edit_pool(sized(either(bad, "1", "1m")).with(json!({"priorityClassName": ""})));
        }),
        ("priority-not-lower", "have priority 0", |world, bad| {
            world.take("Deployment/cpa");
            world.placeholders.clear();
            world.edit(
                "Deployment/cpu",
                json!({"spec": {"replicas": either(bad, 1, 0)}})
                    .with_pod_spec(json!({"priorityClassName": ""})),
            );
        }),
        ("placeholder-slow-exit", "PodDisruptionBudget guard", |world, bad| {
            let budget = json!({"spec": {"selector": {}, "maxUnavailable": 2}, "status": {"disruptionsAllowed": either(bad, 1, 2)}});
            world.add(object("policy/v1", "PodDisruptionBudget", "overprovisioning/guard").with(budget));
        }),
        ("scheduler-down", "Scheduler packer", |world, bad| {
            world.add_pending();
            world.edit_pool(json!({"schedulerName": "packer"}));
            if bad {
                world.placeholders[2]["status"]["conditions"] = json!([]);
            }
        }),
        ("scheduler-mismatch", "use scheduler packer", |world, bad| {
            world.edit_pool(json!({"schedulerName": either(bad, "packer", "default-scheduler")}));
        }),
        ("scheduler-mismatch", "pod/team/user uses packer", |world, bad| {
            world.take("WorkspaceTemplate/jupyterlab");
            world.add(running(pod_on("warm-0", "team/user", "1")).with_spec(
                json!({"schedulerName": "packer", "nodeSelector": bad.then(|| json!({NODEPOOL: "spaces"}))}),
            ));
        }),
        ("user-held-up", "--zones=zone-a,zone-b", |world, bad| {
            zonal_claim("team/home", either(bad, "zone-b", "zone-a"))
                .into_iter()
                .for_each(|it| world.add(it));
            world.add(
                aged(turned_down(pod("team/user", "2")), 1)
                    .with_spec(json!({"volumes": [claim_volume("home")]})),
            );
        }),
        ("user-held-up", "no node is on its way", |world, bad| {
            ["warm-0", "warm-1"]
                .iter()
                .for_each(|node| world.add(running(pod_on(node, &format!("team/{node}"), "4"))));
            world.add(aged(turned_down(pod("team/user", "6")), either(bad, 21, 19)));
        }),
        ("image-puller-down", "long-gone does not exist", |world, bad| {
            add_puller(world, json!({"priorityClassName": either(bad, "long-gone", CLASS)}));
        }),
        ("image-puller-down", "is Pending", |world, bad| {
            let puller = add_puller(world, json!({"nodeSelector": {"kubernetes.io/hostname": "warm-0"}}));
            let pod = pod_of(&puller, 0).with(json!({"metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": "puller", "controller": true}]}}));
            world.add(either(bad, turned_down(pod.clone()), pod.with_spec(json!({"nodeName": "warm-0"}))));
        }),
        ("image-not-prepulled", "workspace/team/old", |world, bad| {
            world.add(
                workspace("team/old", "1", None)
                    .with_spec(json!({"image": either(bad, "example.com/old:1", NOTEBOOK)})),
            );
        }),
        ("image-not-coming", "--replicas=3", |world, bad| {
            world.add(aged(node("cold", either(bad, 4, 3)), 60));
        }),
    ]
}

fn other_cases() -> Vec<Case> {
    vec![
        ("record-invalid", "shedule", |world, bad| {
            let text =
                format!("version: 1\npool: deployment/cpu\n{}: null", either(bad, "shedule", "schedule"));
            world.add(pool_config("overprovisioning/cpu-warmpool", &text));
        }),
        ("object-orphaned", "Deployment overprovisioning/gpu does not exist", |world, bad| {
            let text = format!("version: 1\npool: deployment/{}", either(bad, "gpu", "cpu"));
            world.add(pool_config("overprovisioning/config", &text));
        }),
        ("autoscaler-down", "last written", |world, bad| {
            world.use_cluster_autoscaler(autoscaler_status(either(bad, 6, 3), 2, "NoActivity"));
        }),
        ("autoscaler-cannot-scale", "maximum of 5 nodes", |world, bad| {
            world.use_cluster_autoscaler(autoscaler_status(0, 5, either(bad, "NoActivity", "InProgress")));
        }),
        ("autoscaler-cannot-scale", "as the event says", |world, bad| {
            world.use_cluster_autoscaler(autoscaler_status(0, 2, "NoActivity"));
            world.add_pending();
            world.add(event(either(bad, "NotTriggerScaleUp", "TriggeredScaleUp"), "cpu-hash-2"));
        }),
        ("machine-stuck", "Provisioned", |world, bad| {
            world.use_openshift();
            world.add(aged(machine("spaces-b", "Provisioned"), either(bad, 25, 5)));
        }),
        ("vpa-shrinks-placeholder", "unset, which means Recreate", |world, bad| {
            let policy = json!({"containerName": "*", "minAllowed": {"cpu": either(bad, "3", "4")}});
            let spec = json!({"targetRef": {"kind": "Deployment", "name": "cpu"}, "resourcePolicy": {"containerPolicies": [policy]}});
            world.add(
                object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "overprovisioning/vpa")
                    .with_spec(spec),
            );
        }),
        ("resize-pending", "Placeholder cpu-hash-0 holds the room", |world, bad| {
            let resize = json!({"type": either(bad, "PodResizePending", "PodResizeInProgress"), "status": "True", "reason": "Deferred"});
            world.add(
                running(pod_on("warm-0", "team/app", "6")).with(json!({"status": {"conditions": [resize]}})),
            );
        }),
    ]
}
