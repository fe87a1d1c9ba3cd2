//! A change knows its effect before the first write.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::api::collection_of;
use crate::support::objects::*;
use crate::support::stand_ins::PULLS;
use crate::support::until;

const REPLACING: [&str; 4] =
    ["recreate-priorityclass --value -10", "set --requests cpu=3", "stop notebook --keep-warm", "verify"];

pub fn add_space(cluster: &Cluster) {
    cluster.add([workspace("team/notebook", "1", Some("warm-0"))]);
    until("the Space", || {
        cluster
            .pods()
            .iter()
            .any(|pod| name_of(pod).starts_with("workspace-") && pod["status"]["phase"] == "Running")
    });
}

/// Admission learns of a new rule a moment after it is stored.
fn until_refused(cluster: &Cluster, pool: &Value, refusal: &str) {
    let sample =
        object("v1", "Pod", "overprovisioning/sample").with_spec(pool["spec"]["template"]["spec"].clone());
    let path = format!("{}?dryRun=All", collection_of(&sample));
    until(refusal, || cluster.try_send("POST", &path, &sample).is_err_and(|error| error.contains(refusal)));
}

fn add_quota(cluster: &Cluster, spec: Value) -> Value {
    let quota = object("v1", "ResourceQuota", "overprovisioning/budget").with_spec(spec);
    cluster.add([quota.clone()]);
    until("the quota", || cluster.get(&quota)["status"]["used"].is_object());
    quota
}

#[test]
fn a_replacement_that_admission_would_refuse_costs_no_placeholder() {
    let cluster = Cluster::pristine().with_workspaces();
    let pool = cluster.add_ready_pool(2);
    add_space(&cluster);
    let refuses = |refusal: &str| {
        until_refused(&cluster, &pool, refusal);
        for command in REPLACING {
            cluster
                .run(&format!("{command} --yes"))
                .exits(2)
                .says("would refuse new placeholders")
                .says(refusal);
        }
    };
    let (namespace, level) = (object("v1", "Namespace", NAMESPACE), "pod-security.kubernetes.io/enforce");
    cluster.patch(&namespace, &json!({"metadata": {"labels": {level: "restricted"}}}));
    refuses("violates PodSecurity");
    cluster.run("set --requests cpu=3 --force --yes").exits(2).says("violates PodSecurity");
    cluster.run("set --requests cpu=3 --dry-run=client").exits(0).never_says("Not checked");
    cluster.run("pause --dry-run").exits(0).says("warning: As things stand, the server would refuse");
    cluster
        .run("scale --replicas 3 --dry-run")
        .exits(0)
        .says("warning: As things stand, the server would refuse");
    cluster.allow(
        "old",
        "old",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch"]}]),
    );
    cluster.run("set --requests cpu=3 --as old --yes").exits(2).says("violates PodSecurity");
    cluster.patch(&namespace, &json!({"metadata": {"labels": {level: null}}}));

    let range = object("v1", "LimitRange", "overprovisioning/small")
        .with_spec(json!({"limits": [{"type": "Pod", "max": {"cpu": "2"}}]}));
    cluster.add([range.clone()]);
    refuses("maximum cpu usage per Pod is 2");
    cluster.delete(&range);

    let quota = add_quota(&cluster, json!({"hard": {"limits.memory": "9Gi"}}));
    refuses("must specify limits.memory");
    cluster.delete(&quota);
    add_quota(&cluster, json!({"hard": {"pods": "1"}}));
    refuses("exceeded quota");
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn a_quota_is_judged_for_the_whole_rollout_and_a_full_one_is_no_obstacle() {
    let cluster = Cluster::new();
    cluster.add_nodes(3);
    cluster.add([placeholder_class()]);
    let holder = container(PAUSE, "1").with(json!({"resources": {"limits": {"cpu": "1"}}}));
    cluster.add_ready(
        pool("cpu", 3, "1").with_pod_spec(json!({"containers": [holder], "initContainers": null})),
    );

    // The first new pod would fit beside all the old ones. The third would not.
    for resource in ["cpu", "limits.cpu"] {
        let quota = add_quota(&cluster, json!({"hard": {resource: "5"}}));
        cluster.run("set --requests cpu=2 --yes").exits(2).says(&format!("{resource} would reach 6 of 5"));
        cluster.delete(&quota);
    }
    let of_others =
        json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["other"]}]});
    let quota = add_quota(&cluster, json!({"hard": {"cpu": "0"}, "scopeSelector": of_others}));
    cluster.run("set --requests cpu=2 --dry-run").exits(0);
    cluster.delete(&quota);
    assert_eq!(cluster.writes(), [""; 0]);

    add_quota(&cluster, json!({"hard": {"pods": "3", "requests.cpu": "6"}}));
    cluster.run("set --requests cpu=2 --yes").exits(0);
    cluster.run("recreate-priorityclass --value -10 --yes").exits(0);
    cluster
        .run("scale --replicas 4 --yes --wait")
        .exits(2)
        .says("its pods are refused: exceeded quota")
        .never_says("same command");
}

#[test]
fn a_quota_is_judged_with_the_defaults_that_new_pods_get() {
    let cluster = Cluster::new();
    let range = |cpu: &str| {
        let limits = json!([{"type": "Container", "default": {"cpu": cpu}, "defaultRequest": {"cpu": "0"}}]);
        object("v1", "LimitRange", "overprovisioning/defaults").with_spec(json!({"limits": limits}))
    };
    cluster.add([range("4")]);
    let pool = cluster.add_ready_pool(3);
    cluster.patch(&range("4"), &range("6"));
    // With 14 the server refuses the trial and states its amounts. With 18 it returns the pod.
    for (hard, code) in [("14", 2), ("18", 0)] {
        let quota = add_quota(&cluster, json!({"hard": {"limits.cpu": hard}}));
        if code == 2 {
            until_refused(&cluster, &pool, "requested: limits.cpu=6");
        }
        cluster.run("recreate-priorityclass --value -10 --dry-run").exits(code);
        cluster.delete(&quota);
    }
}

#[test]
fn a_stateful_set_that_would_come_back_from_an_older_revision_is_refused_and_set_rolls_it() {
    let cluster = Cluster::new();
    cluster.add_nodes(2);
    cluster.add([placeholder_class()]);
    let held_back =
        json!({"kind": "StatefulSet", "spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}});
    let pool = cluster.add_ready(pool("cpu", 2, "4").with(held_back));
    cluster.patch(&pool, &json!({}).with_pod_spec(json!({"containers": [container(PAUSE, "3")]})));
    cluster.wait_ready(&pool, 2);
    cluster.run("recreate-priorityclass --value -10 --yes").exits(2).says("set its partition to 0");
    cluster.run("set --requests cpu=3 --yes").exits(0).never_says("already has");
    assert!(
        cluster
            .pods_of(&pool)
            .iter()
            .all(|pod| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "3")
    );
}

#[test]
fn a_wait_gives_up_on_a_deployment_that_asks_for_no_pod() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add([pool("unstarted", 0, "1").with_spec(json!({"paused": true}))]);
    add_quota(&cluster, json!({"hard": {"count/replicasets.apps": "1"}}));
    let waits = [
        ("resume unstarted --replicas 1 --wait --yes", "it makes no pod"),
        ("set cpu --requests cpu=3 --yes", "its ReplicaSet is refused"),
    ];
    for (running, cause) in waits.map(|(command, cause)| (cluster.plugin(command).spawn(), cause)) {
        running.finish().exits(2).says(cause).never_says("same command");
    }
}

#[test]
fn a_template_that_pins_its_priority_or_is_not_rolled_out_is_refused() {
    let cluster = Cluster::new();
    cluster.add_nodes(1);
    cluster.add([placeholder_class()]);
    let pool = cluster.add_ready(
        pool("cpu", 1, "4").with_pod_spec(json!({"priority": -1000, "preemptionPolicy": "Never"})),
    );
    cluster
        .run("recreate-priorityclass --value -10 --yes --force")
        .exits(2)
        .says("sets spec.priority: -1000");
    cluster
        .run("recreate-priorityclass --preemption-policy PreemptLowerPriority --yes")
        .exits(2)
        .says("spec.preemptionPolicy: Never");

    cluster.patch(&pool, &json!({"spec": {"paused": true, "template": {"spec": {"priority": null}}}}));
    cluster.wait_ready(&pool, 1);
    cluster
        .run("recreate-priorityclass --value -10 --yes")
        .exits(2)
        .says("from an older template")
        .says("rollout resume");
    cluster.run("set --requests cpu=5 --yes").exits(2).says("rollout resume");
    assert_eq!(cluster.writes(), [""; 0]);
    cluster.run("pause --yes").exits(0);
    cluster.run("set --requests cpu=5 --yes").exits(2).says("rollout resume");
    cluster
        .run("resume --yes")
        .exits(0)
        .says("new placeholders come from the last template that was rolled out");
}

#[test]
fn without_leave_to_try_a_pod_the_plan_says_so() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.allow(
        "old",
        "old",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch", "delete"]}]),
    );
    let plan = cluster.run("set --requests cpu=3 --as old --yes -o json").exits(0).says("Not checked").json();
    assert_eq!(plan["notChecked"][0]["what"], "the server's verdict on a new placeholder");
}

#[test]
fn an_answer_holds_only_for_the_plan_that_was_shown() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add([class("batch", -5000)]);
    let batch = pod_on("warm-0", "team/batch", "1").with_spec(json!({"priorityClassName": "batch"}));
    let user = workload("Deployment", "team/user", 0).with_pod_spec(json!({"priorityClassName": CLASS}));
    for (command, newcomer, told) in [
        ("verify", &batch, "could preempt team/batch"),
        ("recreate-priorityclass --value -10", &user, "Deployment team/user"),
        ("recreate-priorityclass --value -10 --force", &user, "Deployment team/user"),
        ("uninstall", &user, "it would no longer delete PriorityClass"),
        ("pause --all", &pool("gpu", 1, "0"), "it would now patch Deployment overprovisioning/gpu"),
    ] {
        let asking = cluster.plugin(command).on_terminal(200).answer("[y/N]", "");
        cluster.add([newcomer.clone()]);
        let shown = asking.answer("", "y\n").exits(2);
        assert!(
            ["has changed since the plan was shown", told, "Nothing was changed"]
                .iter()
                .all(|it| shown.contains(it)),
            "{shown}"
        );
        cluster.delete(newcomer);
        until("it to go", || cluster.list("/apis/apps/v1/namespaces/team/replicasets").is_empty());
    }
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn a_wait_gives_up_on_a_missing_image_and_outlasts_a_slow_one() {
    let cluster = Cluster::new();
    let node = node("new", 8).annotated(json!({PULLS: "fail"}));
    cluster.add([node.clone(), placeholder_class(), pool("cpu", 0, "4")]);
    let ran = cluster.run("resume --replicas 1 --yes --wait").exits(2);
    ran.says("ImagePullBackOff: not found").says("Waiting will not help").never_says("same command");

    cluster.patch(&node, &json!({"metadata": {"annotations": {PULLS: "busy"}}}));
    cluster.run("resume --yes --wait --timeout 8s").exits(2).says("timed out").says("same command");
}
