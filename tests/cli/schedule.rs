//! `schedule` and `--until`, under a clock that the tests set.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::faults::{Fault, run_with_fault};
use crate::plugin::{Ran, column};
use crate::support::objects::*;
use crate::support::until;

pub const OFFICE: &str =
    "schedule --window 'mon-fri 7:00-19:00=3' --window Sat=1 --otherwise 0 --time-zone Europe/Berlin --yes";
/// A Thursday. Berlin's clocks go forward on the Sunday after it.
pub const NOON: &str = "2027-03-25T11:00:00Z";
pub const NIGHT: &str = "2027-03-25T22:00:00Z";
pub const FRIDAY: &str = "2027-03-26T11:00:00Z";

pub fn at(cluster: &Cluster, time: &str, command: &str) -> Ran {
    cluster.run(&format!("{command} --pretend-now {time}"))
}

#[derive(Clone, Copy, Debug)]
pub enum Sizing {
    Plain,
    StatefulSet,
    Linear,
    Ladder,
}

/// The pool `cpu` with 2 placeholders on 4 nodes, and then its CPA and ConfigMap.
pub fn add_pool(cluster: &Cluster, sizing: Sizing) -> Vec<Value> {
    cluster.add_nodes(4);
    cluster.add([placeholder_class()]);
    let kind = if matches!(sizing, Sizing::StatefulSet) { "StatefulSet" } else { "Deployment" };
    let mut parts = vec![cluster.add_ready(pool("cpu", 2, "4").with(json!({"kind": kind})))];
    match sizing {
        Sizing::Linear => parts.extend(cluster.add_cpa(
            &["cpu"],
            "linear",
            json!({"nodesPerReplica": 10, "min": 2, "max": 2}),
        )),
        Sizing::Ladder => {
            parts.extend(cluster.add_cpa(&["cpu"], "ladder", json!({"nodesToReplicas": [[0, 2], [50, 6]]})))
        }
        _ => {}
    }
    parts
}

/// The same, with CPA's parameters as values and not as text.
fn declared(cluster: &Cluster, parts: &[Value]) -> Vec<Value> {
    let mut objects = cluster.declared(&Vec::from_iter(parts));
    for params in objects.iter_mut().filter_map(|it| it.get_mut("data")?.as_object_mut()?.values_mut().next())
    {
        *params = serde_json::from_str(params.as_str().unwrap()).unwrap();
    }
    objects
}

#[track_caller]
pub fn settles_at(cluster: &Cluster, pool: &Value, count: i64, when: &str) {
    until(&format!("{count} replicas at {when}"), || cluster.replicas(pool) == count);
    cluster.wait_ready(pool, count);
}

fn findings(cluster: &Cluster, time: &str) -> Value {
    column(&at(cluster, time, "doctor -o json").json()["findings"], "id")
}

#[test]
fn a_week_with_a_change_of_clocks_a_pause_a_missed_day_and_two_agents() {
    let cluster = Cluster::new();
    for sizing in [Sizing::Plain, Sizing::StatefulSet, Sizing::Linear, Sizing::Ladder] {
        cluster.clear();
        let parts = add_pool(&cluster, sizing);
        let (pool, before) = (&parts[0], declared(&cluster, &parts));
        let pass = |time: &str, count| {
            let agents =
                [(); 2].map(|()| cluster.plugin(&format!("agent run --once --pretend-now {time}")).spawn());
            agents.into_iter().for_each(|agent| drop(agent.finish().exits(0)));
            settles_at(&cluster, pool, count, &format!("{time}, {sizing:?}"));
            at(&cluster, time, "status").exits(0).never_says("Unfinished");
        };
        at(&cluster, NOON, OFFICE)
            .exits(0)
            .says("0 from Thu 2027-03-25 19:00 CET")
            .says("207 placeholder-hours");
        settles_at(&cluster, pool, 3, NOON);
        pass("2027-03-25T17:59:59Z", 3);
        pass("2027-03-25T18:00:00Z", 0);
        pass("2027-03-26T05:49:00Z", 0);
        pass("2027-03-26T05:50:00Z", 3);
        at(&cluster, FRIDAY, "pause --yes").exits(0);
        pass("2027-03-26T12:00:00Z", 0);
        pass("2027-03-27T09:00:00Z", 0);
        at(&cluster, "2027-03-27T10:00:00Z", "resume --yes").exits(0);
        settles_at(&cluster, pool, 1, "Saturday");
        // No agent runs on Sunday. On Monday, 07:00 is an hour earlier.
        pass("2027-03-29T04:49:00Z", 0);
        pass("2027-03-29T04:50:00Z", 3);
        at(&cluster, "2027-03-29T10:00:00Z", "pause --until 'Tue 12:00' --time-zone Europe/Berlin --yes")
            .exits(0)
            .says("Tue 2027-03-30 12:00 CEST");
        pass("2027-03-30T09:59:00Z", 0);
        pass("2027-03-30T10:00:00Z", 3);
        pass("2027-03-30T17:00:00Z", 0);

        at(&cluster, "2027-03-30T20:00:00Z", "schedule --clear --yes").exits(0);
        settles_at(&cluster, pool, 2, "the end");
        assert_eq!(declared(&cluster, &parts), before, "{sizing:?}");
        cluster.assert_nothing_owned();
    }
}

#[test]
fn an_agent_that_is_killed_after_any_write_loses_nothing() {
    let cluster = Cluster::new();
    // The next agent comes at once, or only when the pool is to go back.
    for (from, to, next, count) in [
        (NOON, NIGHT, NIGHT, 0),
        (NOON, NIGHT, FRIDAY, 3),
        (NIGHT, FRIDAY, FRIDAY, 3),
        (NIGHT, FRIDAY, NIGHT, 0),
    ] {
        let mut writes = 0;
        loop {
            cluster.clear();
            let parts = add_pool(&cluster, Sizing::Linear);
            let before = declared(&cluster, &parts);
            at(&cluster, from, OFFICE).exits(0);
            let pass = format!("agent run --once --pretend-now {to}");
            if !run_with_fault(&cluster, &pass, Fault::Kill, writes) {
                break;
            }
            let when = format!("{next}, after write {writes} at {to}");
            at(&cluster, next, "agent run --once").exits(0);
            settles_at(&cluster, &parts[0], count, &when);
            assert_eq!(cluster.replicas(&parts[1]), count.min(1), "{when}");
            at(&cluster, next, "status").exits(0).never_says("Unfinished");
            at(&cluster, next, "schedule --clear --yes").exits(0);
            settles_at(&cluster, &parts[0], 2, &when);
            assert_eq!(declared(&cluster, &parts), before, "{when}");
            writes += 1;
        }
        assert!(writes >= 3, "{from} to {to}");
    }
}

#[test]
fn an_interrupted_schedule_or_clear_is_finished_by_a_rerun() {
    let cluster = Cluster::new();
    let [set, clear] = [OFFICE, "schedule --clear --yes"].map(|it| format!("{it} --pretend-now {NIGHT}"));
    for target in 0.. {
        cluster.clear();
        let parts = add_pool(&cluster, Sizing::Linear);
        let before = declared(&cluster, &parts);
        let struck = [(&set, 0), (&clear, 2)].map(|(command, count)| {
            let struck = run_with_fault(&cluster, command, Fault::Kill, target);
            cluster.run(command).exits(0);
            settles_at(&cluster, &parts[0], count, command);
            struck
        });
        assert_eq!(declared(&cluster, &parts), before, "write {target}");
        cluster.assert_nothing_owned();
        if struck == [false; 2] {
            return assert!(target >= 3);
        }
    }
}

#[test]
fn status_and_doctor_tell_a_rest_from_a_schedule_that_is_not_followed() {
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Linear).remove(0);
    cluster.add([nodepool("spaces"), node_class(), template("shared/jupyterlab", "4")]);
    at(&cluster, NOON, "pause --until 1h --dry-run").exits(0).says("No agent has been seen");
    at(&cluster, NOON, OFFICE).exits(0).says("No agent has been seen");
    settles_at(&cluster, &pool, 3, NOON);
    let usual = findings(&cluster, NOON);
    assert!(usual.as_array().unwrap().contains(&json!("agent-absent")), "{usual}");
    at(&cluster, "2027-03-25T18:02:00Z", "doctor --only schedule-not-followed").exits(0);
    at(&cluster, NIGHT, "doctor --only schedule-not-followed")
        .exits(1)
        .says("Its schedule gives 0 placeholders now, but it has 3. No agent has been seen.");

    at(&cluster, NIGHT, "agent run --once").exits(0).says("overprovisioning/cpu: set to 0 placeholders");
    settles_at(&cluster, &pool, 0, NIGHT);
    at(&cluster, NIGHT, "status").says("none keeps running");
    at(&cluster, NIGHT, "agent run --once").exits(0);
    assert_eq!(findings(&cluster, NIGHT), json!([]));
    at(&cluster, NIGHT, "status").says("(at 0 by schedule)").says("3 from Fri 2027-03-26 06:50 CET");
    at(&cluster, NIGHT, "status -o prometheus").says(r#"warmpool_paused{pool="overprovisioning/cpu"} 1"#);
    at(&cluster, FRIDAY, "doctor --only schedule-not-followed")
        .exits(1)
        .says("No agent has been seen for 13h");

    let written = cluster.writes();
    for command in ["scale --replicas 5", "resume --replicas 5"] {
        at(&cluster, NIGHT, &format!("{command} --yes"))
            .exits(2)
            .says("has a schedule")
            .says("warmpool boost");
    }
    at(&cluster, NIGHT, OFFICE).exits(0);
    assert_eq!(cluster.writes(), written);
}

#[test]
fn a_timed_pause_or_stop_ends_by_itself_with_the_count_that_it_took() {
    let cluster = Cluster::new().with_workspaces();
    let parts = add_pool(&cluster, Sizing::Linear);
    let (pool, before) = (&parts[0], declared(&cluster, &parts));
    let host = cluster.pods_of(pool)[0]["spec"]["nodeName"].clone();
    cluster.add([nodepool("spaces"), workspace("team/notebook", "1", host.as_str())]);
    until("the Space", || {
        cluster.list("/api/v1/namespaces/team/pods").iter().any(|it| it["status"]["phase"] == "Running")
    });
    // The stop comes first, while a placeholder is on the Space's node.
    for command in ["stop notebook", "pause"] {
        at(&cluster, NOON, &format!("{command} --until 3h --time-zone UTC --yes"))
            .exits(0)
            .says("Thu 2027-03-25 14:00 UTC");
        at(&cluster, "2027-03-25T13:59:59Z", "agent run --once").exits(0);
        assert_eq!(cluster.replicas(pool), 0);
        at(&cluster, "2027-03-25T14:00:00Z", "agent run --once").exits(0).says("its pause has run out");
        settles_at(&cluster, pool, 2, command);
        assert_eq!(declared(&cluster, &parts), before);
    }
}

#[test]
fn what_is_wrong_is_named_before_anything_is_written() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    for (flags, complaint) in [
        ("--window 'Mon-Fry 7:00-9:00=1' --otherwise 0", "Fry"),
        ("--window 'Mon 7:00-25:00=1' --otherwise 0", "25:00"),
        ("--window 'Mon 7:00-9:00' --otherwise 0", "=N"),
        ("--window 'daily 7:00-9:00=1'", "--otherwise"),
        ("--otherwise 1", "--window"),
        ("--window daily=1 --otherwise 0 --time-zone Europe/Berln", "Europe/Berln"),
        ("--window daily=1 --otherwise 0 --lead 10", "give a unit"),
    ] {
        cluster.run(&format!("schedule {flags} --yes")).exits(2).says(complaint);
    }
    cluster.run("pause --until 2020-01-01T00:00:00Z --yes").exits(2).says("is not after");
    let scaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "overprovisioning/busy")
        .with_spec(json!({"maxReplicas": 4, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "cpu"}}));
    cluster.add([scaler]);
    at(&cluster, NOON, &format!("{OFFICE} --dry-run"))
        .exits(0)
        .says("HorizontalPodAutoscaler busy also sets the replicas");

    cluster.add_ready(pool("gpu", 1, "1"));
    cluster.add_cpa(&["cpu", "gpu"], "linear", json!({"nodesPerReplica": 10}));
    at(&cluster, NOON, &format!("{OFFICE} gpu")).exits(2).says("also sets the size of overprovisioning/cpu");
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn a_stored_schedule_is_followed_and_one_that_a_rollback_revives_is_not() {
    const KEY: &str = "kubectl-warmpool/schedule";
    let stored = r#"{"before":2,"leadSeconds":600,"otherwise":0,"timeZone":"Europe/Berlin","version":1,"windows":[{"days":["Mon","Tue","Wed","Thu","Fri"],"from":"07:00","replicas":3,"to":"19:00"}]}"#;
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Plain).remove(0);
    cluster.patch(&pool, &json!({}).labelled(json!({KEY: "2.9714af81"})).annotated(json!({KEY: stored})));
    at(&cluster, NOON, "agent run --once").exits(0);
    settles_at(&cluster, &pool, 3, NOON);

    cluster.patch(&pool, &json!({}).annotated(json!({KEY: stored.replace(":3,", ":4,")})));
    at(&cluster, NIGHT, "agent run --once").exits(2).says("has been lost or edited");
    at(&cluster, NIGHT, "doctor --only record-invalid").exits(1).says("--clear");
    assert_eq!(cluster.replicas(&pool), 3);
    at(&cluster, NIGHT, "schedule --clear --yes").exits(0);
    assert_eq!(cluster.replicas(&pool), 2);
}

#[test]
fn a_pool_that_the_agent_cannot_follow_is_named_and_force_gets_past_it() {
    let cluster = Cluster::new();
    cluster.add_nodes(1);
    cluster.add([class(CLASS, -1000), class("lowest", -2000)]);
    let pool = cluster
        .add_ready(pool("cpu", 1, "4").annotated(
            json!({"argocd.argoproj.io/tracking-id": "app:apps/Deployment:overprovisioning/cpu"}),
        ));
    at(&cluster, NIGHT, OFFICE).exits(0).says("Have it leave out or ignore spec.replicas");
    at(&cluster, NIGHT, "resume --wait --yes").exits(2).says("gives 0 now");
    cluster.add_ready(
        workload("Deployment", "team/batch", 1)
            .with_pod_spec(json!({"priorityClassName": "lowest", "containers": [container("app", "8")]})),
    );
    at(&cluster, FRIDAY, "agent run --once").exits(2).says("preempt").never_says("--force");
    at(&cluster, FRIDAY, "resume --force --dry-run").exits(0);

    cluster.patch(&pool, &json!({}).labelled(json!({"kubectl-warmpool/rolling-out": "1"})));
    at(&cluster, FRIDAY, "agent run --once").exits(2).says("another change is unfinished");
    cluster.patch(&pool, &json!({"metadata": {"labels": {"kubectl-warmpool/rolling-out": null}}}));
    at(&cluster, FRIDAY, "schedule --clear --force --yes").exits(0);
    assert_eq!(cluster.replicas(&pool), 1);
}
