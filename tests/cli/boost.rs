//! `boost`, with the real Job controller and scheduler.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::proxy::{Fate, Proxy};
use crate::schedule::{NOON, at};
use crate::support::objects::*;
use crate::support::until;

const JOBS: &str = "/apis/batch/v1/jobs";

/// A pool of 1 on two nodes that take four starts each.
fn world() -> (Cluster, Value) {
    let cluster = Cluster::new();
    cluster.add_nodes(2);
    let limited = nodepool("spaces")
        .with_spec(json!({"limits": {"cpu": "24"}}))
        .with(json!({"status": {"resources": {"cpu": "16"}}}));
    cluster.add([placeholder_class(), limited, node_class(), template("shared/jupyterlab", "2")]);
    let pool = cluster.add_ready(pool("cpu", 1, "2"));
    (cluster, pool)
}

fn running(cluster: &Cluster) -> Vec<Value> {
    let mut pods = cluster.list("/api/v1/pods?labelSelector=kubectl-warmpool/boost");
    pods.retain(|pod| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null());
    pods
}

#[test]
fn each_placeholder_is_used_up_by_a_user_and_a_repeat_adds_none() {
    let (cluster, pool) = world();
    let before = cluster.declared(&[&pool]);
    let command = "boost --starts 7 --until 3h --yes --wait";
    cluster.run(command).exits(0).says("They fit in the free room of 2 present nodes");
    assert_eq!(running(&cluster).len(), 7);
    for pod in running(&cluster) {
        assert_eq!(pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"], "true");
        assert!(pod["metadata"]["labels"]["app"].is_null() && pod["metadata"]["labels"]["name"].is_null());
    }
    assert_eq!(cluster.pool_status("")["warmStarts"], 8);

    // The scheduler preempts the youngest, and start times are whole seconds.
    let own = cluster.pods_of(&pool).remove(0);
    cluster.set_status(&own, &json!({"startTime": minutes_ago(60)}));
    for index in 0..3 {
        let user = cluster.create(&pod(&format!("team/user-{index}"), "2"));
        until("the user", || cluster.get(&user)["status"]["phase"] == "Running");
    }
    until("the count", || cluster.run("status").stdout.contains("4 of 7 starts left"));
    cluster.run(command).exits(0).says("4");
    assert_eq!((cluster.list(JOBS).len(), running(&cluster).len(), cluster.pods().len()), (1, 4, 8));
    cluster.run("doctor --only boost-not-warm").exits(0);
    assert_eq!(cluster.declared(&[&pool]), before);
    assert!(cluster.writes().iter().all(|it| it.contains("/jobs")), "{:?}", cluster.writes());

    cluster.run("pause --yes").exits(0).says("boost");
    assert_eq!(running(&cluster).len(), 4);
    cluster.run("boost --cancel --yes").exits(0);
    assert_eq!((cluster.list(JOBS).len(), running(&cluster).len()), (0, 0));
}

#[test]
fn kubernetes_ends_it_at_its_time_and_uninstall_ends_it_sooner() {
    let (cluster, _) = world();
    cluster.run("boost --starts 2 --until 1h --yes --wait").exits(0);
    cluster.run("boost --starts 2 --until 3s --yes").exits(0).says("only its times move");
    until("the end", || running(&cluster).is_empty());
    until("the Job's end", || !cluster.run("status").exits(0).stdout.contains("Boost"));

    cluster.run("boost --starts 2 --until 1h --yes --wait").exits(0);
    cluster.run("uninstall --yes").exits(0);
    until("the pods", || cluster.pods().is_empty());
}

#[test]
fn the_plan_gives_the_nodes_and_what_the_limits_allow() {
    let (cluster, _) = world();
    let plan = |flags: &str| cluster.run(&format!("boost {flags} --until 3h --dry-run"));
    plan("--starts 11").exits(0).says("They take 3 nodes").says("The limits of NodePool spaces allow that");
    plan("--starts 15").exits(0).says("room for only 1 more node, so 4 will stay Pending");
    plan("--starts 2 --requests cpu=9").exits(0).says("No present node could hold cpu 9");
    plan("--starts 2 --zone nowhere").exits(0).says("No node of the pool is in zone nowhere");
    plan("--starts 0").exits(2);
    cluster.run("boost --starts 1 --until 400h --yes").exits(2).says("at most 14d");

    let low = pod("team/batch", "2").with_spec(json!({"priorityClassName": "lowest"}));
    cluster.patch(&pool("cpu", 1, "2"), &json!({}).with_pod_spec(json!({"priorityClassName": "eager"})));
    cluster.add([class("lowest", -2000), class("eager", -1000), low.clone()]);
    until("the batch pod", || cluster.get(&low)["status"]["phase"] == "Running");
    plan("--starts 8").exits(2).says("preempt").says("team/batch");
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn one_for_later_is_started_by_the_agent_and_reported_if_it_is_not() {
    let (cluster, _) = world();
    let command = "boost --starts 3 --at 'Fri 08:30' --until 12:00 --time-zone Europe/Berlin --yes";
    at(&cluster, NOON, command).exits(0).says("Fri 2027-03-26 12:00 CET").says("No agent has been seen");
    at(&cluster, NOON, command).exits(0);
    at(&cluster, "2027-03-26T07:19:00Z", "agent run --once").exits(0);
    let [job] = &cluster.list(JOBS)[..] else { panic!("one Job") };
    assert_eq!(job["spec"]["suspend"], true);

    let late = "2027-03-26T08:00:00Z";
    at(&cluster, late, "doctor --only boost-not-warm").exits(1).says("is due, and has not been started");
    at(&cluster, late, "agent run --once").exits(0).says("started cpu-boost-1, with 3 starts");
    until("its pods", || running(&cluster).len() == 3);
    assert_eq!(cluster.get(job)["spec"]["activeDeadlineSeconds"], 3 * 3600);

    cluster.run("boost --cancel --yes").exits(0);
    at(&cluster, NOON, command).exits(0);
    at(&cluster, "2027-03-26T11:00:00Z", "agent run --once").exits(0).says("whose time has passed");
    until("no Job", || cluster.list(JOBS).is_empty());
}

#[test]
fn only_the_same_event_is_a_repeat() {
    let (cluster, _) = world();
    let book = |now: &str, times: &str| {
        at(&cluster, now, &format!("boost --starts 2 {times} --time-zone UTC --yes")).exits(0)
    };
    book(NOON, "--at 'Fri 09:00' --until 12:00");
    book(NOON, "--at 'tomorrow 12:00' --until 'tomorrow 15:00'").says("ends at Fri 2027-03-26 15:00");
    book(NOON, "--at 'Fri 09:00' --until 11:00")
        .says("It was to begin at Fri 2027-03-26 08:50 UTC and end at Fri 2027-03-26 12:00");
    book("2027-03-26T09:01:00Z", "--at 09:00 --until 11:00");
    assert_eq!(cluster.list(JOBS).len(), 2);
}

#[test]
fn a_change_of_the_pool_names_its_boosts_and_a_repeat_renews_a_planned_one() {
    let (cluster, _) = world();
    let command = "boost --starts 2 --at 2h --until 1h --yes";
    cluster.run(command).exits(0);
    cluster.run("recreate-priorityclass --value -10 --dry-run").exits(0).says("Boost cpu-boost-1 keeps");
    let newer = NOTEBOOK.replace("3.4", "4.0");
    cluster.patch(&template("shared/jupyterlab", ""), &json!({"spec": {"defaultImage": newer}}));
    cluster.run(&format!("set --image {newer} --yes")).exits(0).says("Boost cpu-boost-1 keeps");
    cluster.run("doctor --only boost-not-warm").exits(1).says("earlier images or nodes");
    cluster.run(command).exits(0).says("It replaces cpu-boost-1");
    cluster.run("doctor --only boost-not-warm").exits(0);

    cluster.add_cpa(&["cpu"], "linear", json!({"nodesPerReplica": 2}));
    cluster
        .run("boost --starts 11 --until 1h --dry-run")
        .exits(0)
        .says("take the pool from 1 to 2 placeholders");
    cluster
        .run("boost --starts 9 --until 1h --zone b --requests cpu=9 --dry-run")
        .exits(0)
        .says("room for at most 0");
}

#[test]
fn boost_without_its_pool_is_shown_and_can_be_cancelled() {
    let (cluster, pool) = world();
    for name in ["overprovisioning/cpu", ""] {
        cluster.run("boost --starts 2 --until 3h --yes --wait").exits(0);
        cluster.delete(&pool);
        cluster
            .run("status")
            .exits(0)
            .says("cpu-boost-1 is a boost of overprovisioning/cpu, which is no longer a pool");
        cluster.run("doctor --only object-orphaned").exits(1).says("boost overprovisioning/cpu --cancel");
        cluster.run(&format!("boost {name} --cancel --yes")).exits(0);
        until("no pod", || cluster.pods().is_empty() && cluster.list(JOBS).is_empty());
        cluster.add_ready(pool.clone());
    }
}

#[test]
fn boost_past_its_end_or_with_an_invalid_record_is_reported_and_ended() {
    let (cluster, _) = world();
    let (command, late) = ("boost --starts 2 --until 1h --yes", "2027-03-25T12:10:00Z");
    at(&cluster, NOON, command).exits(0);
    at(&cluster, late, "status").exits(0).says("still running after its end");
    at(&cluster, late, "doctor --only boost-not-warm").exits(1).says("still holds its nodes");
    at(&cluster, late, "agent run --once").exits(0).says("removed cpu-boost-1");
    until("no pod", || running(&cluster).is_empty());

    at(&cluster, NOON, command).exits(0);
    cluster.patch(&cluster.list(JOBS)[0], &add_record(json!({}), "boost", "true", json!("edited")));
    cluster.run("status").exits(2).says("kubectl delete job cpu-boost-1");
    cluster.run("boost --cancel --yes").exits(0);
    assert_eq!(cluster.list(JOBS).len(), 0);
}

#[test]
fn later_boost_of_the_same_size_adds_its_starts() {
    let (cluster, _) = world();
    let rows = [
        (NOON, "21:00", 1),
        ("2027-03-25T11:05:00Z", "21:00", 1),
        ("2027-03-25T16:00:00Z", "18:00", 2),
        ("2027-03-25T17:00:00Z", "21:00", 3),
    ];
    for (now, end, job_count) in rows {
        at(&cluster, now, &format!("boost --starts 2 --until {end} --time-zone UTC --yes")).exits(0);
        assert_eq!(cluster.list(JOBS).len(), job_count, "{now}");
    }
    let ends = crate::plugin::column(&cluster.pool_status("")["boosts"], "until");
    assert_eq!(ends, json!(["2027-03-25T21:00:00Z", "2027-03-25T18:00:00Z", "2027-03-25T21:00:00Z"]));
}

#[test]
fn boost_that_kueue_would_adopt_is_refused_if_planned_and_explained_otherwise() {
    let (cluster, _) = world();
    let (planned, immediate) =
        ("boost --starts 2 --at 2h --until 1h --dry-run", "boost --starts 2 --until 1h --dry-run");
    // Kueue's webhook suspends each Job that it manages.
    let webhook =
        Proxy::new(&cluster, |request| match request.method == "POST" && request.path.contains("/jobs?") {
            true => {
                let job: Value = serde_json::from_str(&request.body()).unwrap();
                Fate::Reply(job.with_spec(json!({"suspend": true})).to_string())
            }
            false => Fate::Pass,
        });
    webhook.plugin(planned).run().exits(2).says("the server suspends or queues it");
    cluster.run(planned).exits(0).never_says("Kueue");
    cluster.add([object("kueue.x-k8s.io/v1beta2", "LocalQueue", "overprovisioning/default")
        .with_spec(json!({"clusterQueue": "all"}))]);
    cluster.run(planned).exits(2).says("Kueue would adopt");
    cluster.run(immediate).exits(0).says("starts only once the queue has quota");
}
