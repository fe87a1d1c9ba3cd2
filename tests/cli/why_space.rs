//! `why` for a Space or a pod in each phase, against what the real scheduler then does.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::doctor::world::*;
use crate::plugin::{Plugin, column};
use crate::scheduler_oracle::is_settled;
use crate::support::objects::*;
use crate::support::stand_ins::PULLS;
use crate::support::{eventually, until};

/// The live answer, which a snapshot must give too.
#[track_caller]
fn why(cluster: &Cluster, name: &str) -> Value {
    let command = format!("why {name} -o json");
    let saved = cluster.run("snapshot").exits(0).stdout;
    let (live, offline) = (
        cluster.run(&command).exits(0).json(),
        Plugin::new(&format!("{command} --from-file -")).stdin(saved).run().exits(0).json(),
    );
    let timeless = |it: &Value| {
        (
            it.clone().with(json!({"seconds": null, "causes": null, "schedulerSays": null})),
            column(&it["causes"], "id"),
        )
    };
    assert_eq!(timeless(&live), timeless(&offline));
    assert_eq!(live["notChecked"], json!([]));
    live
}

#[track_caller]
fn assert_is(answer: &Value, phase: &str, verdict: &str, causes: &[&str]) {
    assert_eq!(
        (&answer["phase"], &answer["verdict"], column(&answer["causes"], "id")),
        (&json!(phase), &json!(verdict), json!(causes)),
        "{answer:#}"
    );
}

fn stopped(name: &str, cpu: &str) -> Value {
    workspace(&format!("team/{name}"), cpu, None).with_spec(json!({"desiredStatus": "Stopped"}))
}

/// Starts it, and gives its pod once that is as `is_far_enough` wants it.
fn start(cluster: &Cluster, space: &Value, is_far_enough: impl Fn(&Value) -> bool) -> Value {
    cluster.patch(space, &json!({"spec": {"desiredStatus": "Running"}}));
    let is_its =
        |pod: &Value| pod["metadata"]["labels"]["workspace.jupyter.org/workspace-name"] == name_of(space);
    eventually("its pod", || cluster.pods().into_iter().find(|pod| is_its(pod) && is_far_enough(pod)))
}

fn kubelet_event(pod: &Value, reason: &str, message: &str) -> Value {
    let about =
        json!({"kind": "Pod", "namespace": "team", "name": name_of(pod), "uid": pod["metadata"]["uid"]});
    object("v1", "Event", &format!("team/{}.{}", name_of(pod), reason.to_lowercase())).with(json!({"reason": reason, "message": message, "involvedObject": about, "lastTimestamp": minutes_ago(0)}))
}

#[test]
fn a_stopped_space_starts_as_was_said() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add_ready_pool(1);
    let [warm, cold, late] = ["warm", "cold", "late"].map(|name| cluster.create(&stopped(name, "6")));
    let said = why(&cluster, "workspace/warm");
    assert_is(&said, "stopped", "warm", &[]);
    let pod = start(&cluster, &warm, |pod| pod["status"]["phase"] == "Running");
    assert_eq!(said["nodes"], json!([pod["spec"]["nodeName"]]));
    cluster.create(&kubelet_event(
        &pod,
        "Pulled",
        &format!("Container image \"{NOTEBOOK}\" already present on machine"),
    ));
    until("the scheduler's event", || {
        cluster.run("why workspace/team/warm").stdout.contains("preempted placeholder overprovisioning/cpu-")
    });
    assert_is(&why(&cluster, "workspace/warm"), "running", "warm", &[]);

    assert_is(&why(&cluster, "workspace/late"), "stopped", "waits", &["no-room"]);
    cluster.patch(&crate::support::objects::pool("cpu", 0, ""), &json!({"spec": {"replicas": 0}}));
    until("no placeholder", || cluster.pods().len() == 1);
    cluster.create(&node("bare", 8).annotated(json!({PULLS: "slow"})));
    assert_is(&why(&cluster, "workspace/cold"), "stopped", "cold", &["image-absent"]);
    let pod = start(&cluster, &cold, |pod| pod["status"]["startTime"].is_string());
    assert_is(&why(&cluster, "workspace/cold"), "starting", "cold", &["pulling"]);
    cluster.run("status").says("Pulling workspace/team/cold: bare is pulling");
    cluster.patch(&node("bare", 0), &json!({"metadata": {"annotations": {PULLS: null}}}));
    until("the pull", || cluster.get(&pod)["status"]["phase"] == "Running");
    assert_eq!(column(&why(&cluster, "workspace/cold")["causes"], "id"), json!(["events-expired"]));
    cluster.create(&kubelet_event(&pod, "Pulled", &format!("Successfully pulled image \"{NOTEBOOK}\" in 2m28.1s (2m30.5s including waiting). Image size: 3 bytes.")));
    let said = why(&cluster, &format!("pod/{}", name_of(&pod)));
    assert_is(&said, "running", "cold", &["pulled"]);
    assert_eq!(said["seconds"]["forImage"], 150);

    assert!(start(&cluster, &late, is_settled)["spec"]["nodeName"].is_null());
    let said = why(&cluster, "workspace/late");
    assert_is(&said, "waiting", "waits", &["no-room"]);
    assert!(
        said["schedulerSays"].as_str().unwrap().contains("Insufficient cpu") && said["nodeOnItsWay"] == false
    );
    cluster.add([nodepool("spaces")
        .with_spec(json!({"limits": {"cpu": "16"}}))
        .with(json!({"status": {"resources": {"cpu": "16"}}}))]);
    assert_is(&why(&cluster, "workspace/late"), "waiting", "waits", &["no-room", "nodepool-limits"]);
    cluster.add([nodeclaim("spaces-new", json!([]))]);
    assert_eq!(why(&cluster, "workspace/late")["nodeOnItsWay"], true);
}

#[test]
fn each_cause_of_a_wait_is_named_in_why_status_and_doctor() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add_ready_pool(2);
    cluster.add([
        class("polite", 0).with(json!({"preemptionPolicy": "Never"})),
        warm_node("tainted", 32).with_spec(json!({"taints": [{"key": "big", "effect": "NoSchedule"}]})),
    ]);
    cluster.add(zonal_claim("team/home", "zone-far"));
    let gated = |gate: &str| json!({"schedulingGates": [{"name": gate}]});
    for (cause, cpu, spec, is_alarm) in [
        ("volume-zone", "1", json!({"volumes": [claim_volume("home")]}), true),
        ("claim-missing", "1", json!({"volumes": [claim_volume("lost")]}), true),
        ("cannot-preempt", "6", json!({"priorityClassName": "polite"}), true),
        ("taints", "16", json!({}), true),
        ("too-large", "64", json!({}), true),
        ("scheduling-gate", "1", gated("example.com/review"), true),
        ("kueue", "1", gated("kueue.x-k8s.io/admission"), false),
        ("scheduler-silent", "1", json!({"schedulerName": "packer"}), false),
    ] {
        let user = cluster.create(
            &pod("team/user", cpu).with_spec(json!({"nodeSelector": {NODEPOOL: "spaces"}})).with_spec(spec),
        );
        until("the scheduler's word", || {
            cause == "scheduler-silent" || cluster.get(&user)["status"]["conditions"].is_array()
        });
        let said = why(&cluster, "pod/team/user");
        assert_is(&said, "waiting", "waits", &[cause]);
        let status = cluster.pool_status("");
        assert_eq!(status["users"][0]["code"], cause);
        assert!(status["nextStartReason"].is_string(), "{status:#}");
        if is_alarm {
            cluster
                .run("doctor --only user-held-up")
                .exits(1)
                .says(said["causes"][0]["message"].as_str().unwrap());
        }
        assert!(cluster.get(&user)["spec"]["nodeName"].is_null());
        cluster.delete(&user);
    }

    let quota = json!({"spec": {"hard": {"requests.cpu": "1"}}, "status": {"hard": {"requests.cpu": "1"}, "used": {"requests.cpu": "0"}}});
    cluster.add([object("v1", "ResourceQuota", "team/small").with(quota)]);
    let space = cluster.create(&stopped("big", "2"));
    assert_is(&why(&cluster, "workspace/big"), "stopped", "waits", &["quota"]);
    cluster.patch(&space, &json!({"spec": {"desiredStatus": "Running"}}));
    until("the refusal", || cluster.run("why workspace/big").stdout.contains("exceeded quota"));
    assert_is(&why(&cluster, "workspace/big"), "waiting", "waits", &["refused"]);
    cluster.run("status").says("Waiting workspace/team/big: the server refuses its pod");
    cluster.run("why workspace/typo").exits(2).says("no Workspace named typo");
    cluster.run("why service/big").exits(2).says("expected workspacetemplate/NAME");
}

#[test]
fn a_timeline_tells_the_wait_for_a_node_from_the_rest() {
    let answer = |node_age, bound, started, restarts| {
        let mut world = World::healthy();
        world.add(aged(warm_node("host", 8), node_age));
        let status = json!({"phase": "Running", "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": minutes_ago(bound)}],
"containerStatuses": [{"name": "main", "restartCount": restarts, "state": {"running": {"startedAt": minutes_ago(started)}}}]});
        world.add(aged(pod_on("host", "team/user", "1"), 100).with(json!({"status": status})));
        world.run("why pod/user -o json").exits(0).json()
    };
    let waited = answer(96, 95, 92, 0);
    assert_is(&waited, "running", "waits", &["waited-for-node", "slow-on-node", "events-expired"]);
    let [for_node, total] =
        ["forNode", "total"].map(|it| (waited["seconds"][it].as_i64().unwrap() + 30) / 60);
    assert_eq!(
        (for_node, total, &waited["seconds"]["forImage"], &waited["preempted"]),
        (5, 8, &Value::Null, &Value::Null)
    );
    assert_is(&answer(200, 100, 100, 0), "running", "warm", &["events-expired"]);
    assert_is(&answer(200, 100, 97, 0), "running", "cold", &["slow-on-node", "events-expired"]);
    assert_is(&answer(200, 100, 5, 1), "running", "may-be-cold", &["events-expired"]);
}

#[test]
fn what_fails_on_a_warm_node_or_would_be_refused_is_not_called_fine() {
    let answer = |name: &str, objects: Vec<Value>| {
        let mut world = World::healthy();
        objects.into_iter().for_each(|it| world.add(it));
        world.run(&format!("why {name} -o json")).exits(0).json()
    };
    let failing = |phase: &str, reason: &str, restarts: i32| {
        let status = json!({"phase": phase, "containerStatuses": [{"name": "main", "restartCount": restarts, "state": {"waiting": {"reason": reason}}}]});
        vec![
            aged(pod_on("warm-0", "team/user", "1"), 0)
                .with_spec(json!({"containers": [container(NOTEBOOK, "1")]}))
                .with(json!({"status": status})),
        ]
    };
    assert_is(
        &answer("pod/user", failing("Pending", "ErrImagePull", 0)),
        "starting",
        "cold",
        &["pull-failed"],
    );
    assert_is(
        &answer("pod/user", failing("Running", "CrashLoopBackOff", 5)),
        "running",
        "may-be-cold",
        &["container-fails", "events-expired"],
    );

    let range = object("v1", "LimitRange", "team/small")
        .with_spec(json!({"limits": [{"type": "Container", "max": {"cpu": "1"}}]}));
    let quota =
        object("v1", "ResourceQuota", "team/strict").with_spec(json!({"hard": {"limits.memory": "1Ti"}}));
    for guard in [range, quota] {
        assert_is(&answer("workspace/a", vec![stopped("a", "2"), guard]), "stopped", "waits", &["refused"]);
    }
    let lost_class = stopped("a", "2").with_spec(json!({"storage": {"storageClassName": "gone"}}));
    assert_is(&answer("workspace/a", vec![lost_class]), "stopped", "may-be-cold", &["not-modelled"]);

    let [volume, _] = zonal_claim("team/workspace-a-pvc", "zone-a");
    let mut objects = vec![stopped("a", "2"), volume.with_spec(json!({"accessModes": ["ReadWriteOncePod"]}))];
    assert_is(&answer("workspace/a", objects.clone()), "stopped", "warm", &[]);
    objects.push(
        pod_on("warm-0", "team/backup", "0").with_spec(json!({"volumes": [claim_volume("workspace-a-pvc")]})),
    );
    assert_is(&answer("workspace/a", objects), "stopped", "waits", &["claim-in-use"]);
}
