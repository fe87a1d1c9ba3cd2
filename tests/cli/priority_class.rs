use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::faults::{Fault, rerun_finishes, run_with_fault};
use crate::plugin::Plugin;
use crate::proxy::{Fate, Proxy};
use crate::support::api::path_of;
use crate::support::objects::*;
use crate::support::stand_ins::PULLS;
use crate::support::until;

const TO_MINUS_FIVE: &str = "recreate-priorityclass --value -5 --yes";

#[track_caller]
fn assert_all_at(cluster: &Cluster, pool: &Value, value: i64) {
    let pods = cluster.pods_of(pool);
    assert!(pods.iter().all(|pod| pod["spec"]["priority"] == value), "{pods:#?}");
    assert_eq!(cluster.get(&placeholder_class())["value"], value);
    assert!(
        !cluster.get(pool)["metadata"]
            .to_string()
            .replace("\"kubectl-warmpool\"", "")
            .contains("kubectl-warmpool")
    );
}

/// The fewest placeholders that ran at any moment of `change`, from the server's own history.
fn fewest_running(cluster: &Cluster, change: impl FnOnce()) -> usize {
    let path = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    let before = cluster.find(&path).unwrap();
    change();
    let history = format!(
        "{path}?watch=1&timeoutSeconds=1&resourceVersion={}",
        before["metadata"]["resourceVersion"].as_str().unwrap()
    );
    let (_, _, events) = cluster.raw("GET", &history, &[], &[]).unwrap();

    let runs =
        |pod: &Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
    let uid = |pod: &Value| pod["metadata"]["uid"].to_string();
    let mut running: std::collections::HashSet<String> =
        before["items"].as_array().unwrap().iter().filter(|pod| runs(pod)).map(uid).collect();
    let counts =
        serde_json::Deserializer::from_slice(&events).into_iter::<Value>().map(Result::unwrap).map(|event| {
            running.remove(&uid(&event["object"]));
            running.extend(
                (event["type"] != "DELETED" && runs(&event["object"])).then(|| uid(&event["object"])),
            );
            running.len()
        });
    counts.min().expect("some placeholder was replaced")
}

#[test]
fn keeps_the_rest_of_the_class_and_two_of_three_placeholders() {
    let cluster = Cluster::new();
    let original = placeholder_class().labelled(json!({"team": "ml"})).annotated(json!({"note": "no"}));
    let apply = |class: &Value| {
        Plugin::kubectl("apply -f -")
            .env("KUBECONFIG", cluster.plane().kubeconfig())
            .stdin(class.to_string())
            .run()
    };
    apply(&original).exits(0);
    cluster.add_nodes(3);
    let pool = cluster.add_ready(pool("cpu", 3, "4"));
    let [cpa, _] = cluster.add_cpa(&["cpu"], "linear", json!({"nodesPerReplica": 1}));

    let mut ran = None;
    let fewest = fewest_running(&cluster, || {
        ran = Some(cluster.run(TO_MINUS_FIVE).exits(0).says("value: -1000").says("value: -5"))
    });
    assert_eq!(fewest - 1, 2, "one of the running pods is CPA");
    assert_all_at(&cluster, &pool, -5);
    assert_eq!(cluster.replicas(&cpa), 1);
    apply(&original.clone().with(json!({"value": -5}))).exits(0).says("unchanged");

    let ran = ran.unwrap();
    assert!(ran.backup().starts_with(ran.path("")));
    assert_eq!(ran.backup().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    cluster.delete(&original);
    cluster.kubectl(&format!("create -f {}", ran.backup().display())).exits(0);
    apply(&original).exits(0).says("unchanged");
}

#[test]
fn replaces_a_pending_placeholder_first_in_a_deployment_and_a_statefulset() {
    let cluster = Cluster::new();
    for kind in ["Deployment", "StatefulSet"] {
        cluster.clear();
        cluster.add_nodes(3);
        let pool = pool("cpu", 4, "4").with(json!({"kind": kind}));
        cluster.add([placeholder_class(), pool.clone()]);
        cluster.wait_ready(&pool, 3);
        until("the Pending one", || cluster.pods_of(&pool).len() == 4);
        let pending =
            cluster.pods_of(&pool).into_iter().find(|pod| pod["spec"]["nodeName"].is_null()).unwrap();

        let first =
            format!("6. delete Pod overprovisioning/{}", pending["metadata"]["name"].as_str().unwrap());
        assert_eq!(
            fewest_running(&cluster, || drop(cluster.run(TO_MINUS_FIVE).exits(0).says(&first))),
            2,
            "{kind}"
        );
        assert_all_at(&cluster, &pool, -5);
    }
}

#[test]
fn an_interrupted_change_is_finished_by_a_rerun() {
    let cluster = Cluster::new();
    rerun_finishes(
        &cluster,
        TO_MINUS_FIVE,
        8,
        || cluster.add_ready_pool(2),
        |pool| {
            assert_all_at(&cluster, &pool, -5);
            assert_eq!(cluster.get(&placeholder_class())["description"], placeholder_class()["description"]);
            assert!(
                !cluster
                    .list("/apis/scheduling.k8s.io/v1/priorityclasses")
                    .iter()
                    .any(|class| name_of(class).ends_with("-pending"))
            );
            cluster.wait_ready(&pool, 2);
        },
    );
}

#[test]
fn a_failed_create_puts_the_old_class_back() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(1);
    assert!(run_with_fault(&cluster, TO_MINUS_FIVE, Fault::Fail, 3));
    assert_all_at(&cluster, &pool, -1000);
    cluster.run("status").exits(0).never_says("Unfinished");
}

#[test]
fn a_missing_class_is_rebuilt_from_the_record_or_from_the_flags() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(1);
    run_with_fault(&cluster, TO_MINUS_FIVE, Fault::Kill, 2);
    cluster
        .run("status")
        .says("is missing")
        .says("run: kubectl warmpool recreate-priorityclass overprovisioning-placeholder --value -5");
    cluster.run("recreate-priorityclass --yes").exits(0);
    assert_all_at(&cluster, &pool, -5);

    cluster.delete(&placeholder_class());
    cluster.run("recreate-priorityclass --yes").exits(2).says("with --value (it is missing)");
    cluster.run("recreate-priorityclass --value=-6 --yes").exits(0);
    assert_all_at(&cluster, &pool, -6);
    assert_eq!(cluster.get(&placeholder_class())["preemptionPolicy"], "Never");
}

#[test]
fn rebuilt_priority_class_takes_the_preemption_policy_of_its_pods() {
    let cluster = Cluster::new();
    cluster.add_nodes(1);
    cluster.add([placeholder_class().with(json!({"preemptionPolicy": "PreemptLowerPriority"}))]);
    cluster.add_ready(pool("cpu", 1, "4"));
    cluster.delete(&placeholder_class());
    cluster.run("recreate-priorityclass --value=-1000 --yes").exits(0);
    assert_eq!(cluster.get(&placeholder_class())["preemptionPolicy"], "PreemptLowerPriority");
}

#[test]
fn uninstall_needs_a_deleted_priority_class_restored_and_deletes_the_temporary_one() {
    let cluster = Cluster::new();
    let carrier = path_of(&class(&format!("{CLASS}-warmpool-pending"), -5));
    let has_carrier = || cluster.find(&carrier).is_some();
    cluster.add_ready_pool(1);
    run_with_fault(&cluster, TO_MINUS_FIVE, Fault::Kill, 2);
    cluster.run("uninstall --yes").exits(2).says(&format!("kubectl warmpool recreate-priorityclass {CLASS}"));

    cluster.add([placeholder_class(), pool("other", 0, "1")]);
    cluster.run("uninstall cpu --yes").exits(0).says("it is also used by Deployment overprovisioning/other");
    assert!(has_carrier());
    let removed = cluster.run("uninstall other --yes").exits(0);
    assert!(!has_carrier());
    assert!(std::fs::read_to_string(removed.backup()).unwrap().contains("kubectl-warmpool/pending-class"));
}

#[test]
fn stops_when_the_ready_count_does_not_recover_even_on_a_rerun() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(3);
    for index in 0..3 {
        let node = node(&format!("warm-{index}"), 8);
        cluster.patch(&node, &json!({"metadata": {"annotations": {PULLS: "slow"}}}));
        cluster.set_status(&node, &node["status"]);
    }
    for _ in 0..2 {
        cluster
            .run(&format!("{TO_MINUS_FIVE} --timeout 6s"))
            .exits(2)
            .says("timed out after 6s: 2 of 3 Ready");
        assert_eq!(cluster.pods_of(&pool).iter().filter(|pod| pod["spec"]["priority"] == -1000).count(), 2);
    }
}

#[test]
fn a_placeholder_created_after_the_plan_is_replaced_too() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    let (api, target, has_run) = (cluster.clone(), pool.clone(), AtomicBool::new(false));
    let proxy = Proxy::new(&cluster, move |request| {
        if request.is_write() && !has_run.swap(true, SeqCst) {
            api.delete(&api.pods_of(&target)[0]);
            until("its replacement", || api.pods_of(&target).len() == 2);
        }
        Fate::Pass
    });
    proxy
        .plugin(TO_MINUS_FIVE)
        .run()
        .exits(0)
        .says("A further plan replaces those too")
        .says("1. wait until overprovisioning/cpu has 2 Ready 2. delete Pod");
    assert_all_at(&cluster, &pool, -5);
}

#[test]
fn a_paused_pool_stays_paused() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(1);
    cluster.run("pause --yes").exits(0);
    let paused = cluster.declared(&[&pool]);
    cluster.run(TO_MINUS_FIVE).exits(0);
    assert_eq!(cluster.declared(&[&pool]), paused);
}

#[test]
fn refuses_what_would_break_something() {
    let cluster = Cluster::pristine();
    let pool = cluster.add_ready_pool(1);
    let refuses = |arguments: &str, why: &str| {
        drop(cluster.run(&format!("recreate-priorityclass --yes {arguments}")).exits(2).says(why))
    };
    cluster.add([class("unused", 1)]);
    refuses("system-node-critical --value 1 --force", "Kubernetes' own");
    refuses("unused --value 2 --force", "no pool uses");
    refuses("--value 0", "0 is not below 0");

    cluster.add([nodepool("spaces")]);
    refuses("--value -33554432", "Karpenter sees its node as empty");
    cluster.delete(&nodepool("spaces"));
    cluster.add([object("v1", "ConfigMap", "kube-system/cluster-autoscaler-status")]);
    cluster.run("recreate-priorityclass --dry-run --value -11").exits(0).says("assumed cutoff");
    let autoscaler = json!({"name": "main", "image": "cluster-autoscaler", "args": ["--expendable-pods-priority-cutoff", "-100"]});
    cluster.add([workload("Deployment", "kube-system/autoscaler", 0)
        .with_pod_spec(json!({"containers": [autoscaler]}))]);
    refuses("--value -101", "-101 is below -100");
    cluster
        .run("recreate-priorityclass --value -100 --preemption-policy PreemptLowerPriority --dry-run")
        .exits(0)
        .says("can preempt the old ones");

    let classed = json!({"priorityClassName": CLASS});
    cluster.add([
        workload("StatefulSet", "team/batch", 0).with_pod_spec(classed.clone()),
        pod("team/bare", "0").with_spec(classed),
    ]);
    cluster.patch(&placeholder_class(), &json!({"globalDefault": true}));
    refuses("--value -5", "StatefulSet team/batch, Pod team/bare");
    refuses("--value -5", "global default");
    cluster.refuse_unless(
        "scheduling.k8s.io",
        "priorityclasses",
        "object.value != -13",
        &class("sample", -13),
    );
    refuses("--value -13 --force", "refused by policy");
    assert_eq!(cluster.writes(), [""; 0]);

    cluster.run(&format!("{TO_MINUS_FIVE} --force")).exits(0).says("Forced, although");
    assert_all_at(&cluster, &pool, -5);
    assert_eq!(cluster.get(&placeholder_class())["globalDefault"], true);
}
