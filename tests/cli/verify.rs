use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::faults::break_each_write;
use crate::support::objects::*;
use crate::support::stand_ins::PULLS;
use crate::support::until;

fn jobs(cluster: &Cluster) -> Vec<Value> {
    cluster.list("/apis/batch/v1/jobs")
}

#[test]
fn reports_what_the_probe_met_and_leaves_the_pool_as_it_was() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    cluster.add([node("outside", 64).labelled(json!({NODEPOOL: null}))]);
    let verify = |flags: &str, code: i32| {
        let report = cluster.run(&format!("verify --yes --timeout 30s -o json {flags}")).exits(code).json();
        assert_eq!((jobs(&cluster).len(), cluster.pods().len()), (0, 2), "{report}");
        cluster.wait_ready(&pool, 2);
        report
    };
    let beside = verify("", 0);
    assert_eq!(
        (&beside["warm"], &beside["preempted"], &beside["pulled"]),
        (&json!(true), &json!([]), &json!(false))
    );
    let preempting = verify("--requests cpu=8", 0);
    assert_eq!(preempting["preempted"].as_array().unwrap().len(), 1);
    let seconds =
        ["scheduled", "started", "refilled"].map(|step| preempting["seconds"][step].as_f64().unwrap());
    assert!(seconds.is_sorted(), "{seconds:?}");

    let too_large = verify("--requests cpu=9", 1);
    assert!(
        too_large["node"].is_null() && too_large["failure"].as_str().unwrap().contains("Insufficient cpu")
    );
    cluster.add([node("cold", 8).annotated(json!({PULLS: "fail"}))]);
    assert!(verify("--requests cpu=8", 1)["failure"].as_str().unwrap().contains("ImagePullBackOff"));
    cluster.patch(&node("cold", 8), &json!({"metadata": {"annotations": null}}));
    let cold = verify("--requests cpu=8", 1);
    assert_eq!(
        (&cold["node"], &cold["pulled"], &cold["failure"]),
        (&json!("cold"), &json!(true), &Value::Null)
    );
}

#[test]
fn spares_real_pods_and_cleans_up_after_a_refusal_or_a_kill() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let batch = pod_on("warm-0", "team/batch", "1").with_spec(json!({"priorityClassName": "batch"}));
    cluster.add([class("batch", -2000), batch.clone()]);
    cluster.run("verify --yes").exits(2).says("could preempt team/batch");
    assert_eq!(cluster.writes(), [""; 0]);
    cluster.delete(&batch);

    let quota =
        object("v1", "ResourceQuota", "overprovisioning/full").with_spec(json!({"hard": {"pods": "2"}}));
    cluster.add([quota.clone()]);
    until("the quota", || cluster.get(&quota)["status"]["used"]["pods"] == "2");
    cluster.run("verify --yes").exits(2).says("exceeded quota");
    assert_eq!(jobs(&cluster), [Value::Null; 0]);
    cluster.delete(&quota);

    cluster.add([node("slow", 16).annotated(json!({PULLS: "slow"}))]);
    let running = cluster.plugin("verify --yes --requests cpu=16 --timeout 12s").spawn();
    running.wait_for("it is starting on slow");
    running.signal("KILL");
    assert_eq!(jobs(&cluster)[0]["spec"]["ttlSecondsAfterFinished"], 60);
    until("the deadline to end the probe", || cluster.pods().len() == 2);
}

#[test]
fn an_interrupted_verify_is_finished_by_a_rerun() {
    let cluster = Cluster::new();
    break_each_write(
        &cluster,
        "verify --yes",
        2,
        || drop(cluster.add_ready_pool(2)),
        |()| {
            assert_eq!((jobs(&cluster).len(), cluster.pods().len()), (0, 2));
        },
    );
}
