//! A pool's ConfigMap, and what outlasts `rollout undo` and a workload's re-creation.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::Plugin;
use crate::proxy::{Fate, Proxy};
use crate::schedule::{FRIDAY, NIGHT, NOON, OFFICE, Sizing, add_pool, at, settles_at};
use crate::support::api::path_of;
use crate::support::objects::*;
use crate::support::until;

const CONFIG: &str = "version: 1
pool: deployment/cpu
for: [workspacetemplate/shared/small]
userSelector: app=notebook
schedule:
  timeZone: Europe/Berlin
  otherwise: 0
  windows:
    - Mon-Fri 07:00-19:00=3  # office hours
";

/// Starts a new revision. Its predecessor keeps the annotations that the Deployment has now.
fn roll_out(cluster: &Cluster, pool: &Value, revision: &str) {
    let wait_until_observed = || cluster.wait_ready(pool, cluster.replicas(pool));
    wait_until_observed();
    cluster
        .patch(pool, &json!({"spec": {"template": {"metadata": {"annotations": {"revision": revision}}}}}));
    wait_until_observed();
}

fn undo_rollout(cluster: &Cluster) {
    cluster.kubectl("rollout undo deployment/cpu -n overprovisioning").exits(0);
}

fn create_again(cluster: &Cluster, pool: &Value) {
    cluster.delete(pool);
    until("the old placeholders", || cluster.pods_of(pool).is_empty());
    cluster.create(pool);
}

#[test]
fn schedule_starts_and_baseline_survive_undo_replace_and_recreation() {
    let cluster = Cluster::new();
    let disruptions: [fn(&Cluster, &Value); 3] = [
        |cluster, _| undo_rollout(cluster),
        |cluster, pool| drop(cluster.send("PUT", &path_of(pool), pool)),
        create_again,
    ];
    for sizing in [Sizing::Plain, Sizing::Linear] {
        for (index, disrupt) in disruptions.iter().enumerate() {
            cluster.clear();
            let pool = add_pool(&cluster, sizing).remove(0);
            cluster.add([template("shared/small", "1"), template("shared/large", "4")]);
            roll_out(&cluster, &pool, "2");
            // A size that the manifest does not have.
            cluster.run("scale --replicas 1 --yes").exits(0);
            cluster.run("set --for workspacetemplate/small --yes").exits(0);
            at(&cluster, if index == 1 { NOON } else { NIGHT }, OFFICE).exits(0);
            disrupt(&cluster, &pool);

            let label = format!("{sizing:?}, disruption {index}");
            for (time, count) in [(NIGHT, 0), (FRIDAY, 3)] {
                at(&cluster, time, "agent run --once").exits(0);
                settles_at(&cluster, &pool, count, &label);
            }
            assert_eq!(
                cluster.pool_status("")["start"]["source"],
                "workspacetemplate/shared/small",
                "{label}"
            );
            at(&cluster, FRIDAY, "schedule --clear --yes").exits(0);
            settles_at(&cluster, &pool, 1, &label);
        }
    }
}

#[test]
fn config_map_from_git_is_followed_and_its_removal_restores_the_size() {
    let cluster = Cluster::new();
    for (sizing, removed_at, count) in
        [(Sizing::Plain, NOON, 3), (Sizing::Linear, NOON, 3), (Sizing::Linear, NIGHT, 0)]
    {
        cluster.clear();
        let parts = add_pool(&cluster, sizing);
        let config_map = pool_config("overprovisioning/any-name", CONFIG);
        cluster.add([config_map.clone(), template("shared/small", "1"), template("shared/large", "4")]);
        let original = cluster.declared(&Vec::from_iter(&parts));
        assert_eq!(cluster.pool_status("")["start"]["source"], "workspacetemplate/shared/small");
        at(&cluster, removed_at, "agent run --once").exits(0);
        settles_at(&cluster, &parts[0], count, removed_at);

        cluster.delete(&config_map);
        at(&cluster, removed_at, "doctor --only schedule-not-followed")
            .exits(1)
            .says("has not returned to 2");
        at(&cluster, removed_at, "agent run --once").exits(0).says("since its schedule is removed");
        settles_at(&cluster, &parts[0], 2, removed_at);
        assert_eq!(cluster.declared(&Vec::from_iter(&parts)), original);
    }
}

#[test]
fn commands_edit_only_their_own_keys_and_uninstall_removes_the_config_map() {
    let cluster = Cluster::new();
    add_pool(&cluster, Sizing::Plain);
    let config_map = pool_config("overprovisioning/any-name", CONFIG);
    cluster.add([config_map.clone(), template("shared/small", "1")]);
    let read_config = || -> Value {
        serde_saphyr::from_str(cluster.get(&config_map)["data"]["config.yaml"].as_str().unwrap()).unwrap()
    };
    let expected = read_config().with(json!({"schedule": {"otherwise": 1}}));
    at(&cluster, NOON, "schedule --otherwise 1 --yes")
        .exits(0)
        .says("schedule.otherwise: 0 → 1")
        .says("comments");
    assert_eq!(read_config(), expected);
    at(&cluster, NOON, "schedule --clear --yes").exits(0);
    assert_eq!(read_config(), expected.with(json!({"schedule": null})));

    let saved = cluster.run("snapshot").exits(0).stdout;
    Plugin::new("status --from-file -").stdin(saved).run().exits(0).says("workspacetemplate/shared/small");
    let removed = cluster.run("uninstall --yes").exits(0);
    assert!(cluster.find(&path_of(&config_map)).is_none());
    assert!(std::fs::read_to_string(removed.backup()).unwrap().contains("userSelector"));
}

#[test]
fn role_that_may_not_list_config_maps_reads_the_one_with_the_default_name() {
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Plain).remove(0);
    at(&cluster, NIGHT, OFFICE).exits(0);
    let refuse = |part: &'static str| {
        Proxy::new(
            &cluster,
            move |request| if request.path.contains(part) { Fate::Refuse(403) } else { Fate::Pass },
        )
    };
    let pass = format!("agent run --once --pretend-now {FRIDAY}");
    // An unreadable schedule is not a removed one.
    refuse("/configmaps").plugin(&pass).run().exits(2).says("injected 403");
    assert_eq!(cluster.replicas(&pool), 0);
    refuse("/configmaps?").plugin(&pass).run().exits(0);
    assert_eq!(cluster.replicas(&pool), 3);
}

#[test]
fn pause_keeps_its_deadline_through_undo_and_takes_on_no_older_one() {
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Plain).remove(0);
    let after_deadline = "2027-03-25T12:00:01Z";
    roll_out(&cluster, &pool, "2");
    at(&cluster, NOON, "pause --until 2027-03-25T12:00:00Z --yes").exits(0);
    undo_rollout(&cluster);
    at(&cluster, "2027-03-25T11:59:00Z", "agent run --once").exits(0).never_says("resumed");
    at(&cluster, after_deadline, "agent run --once").exits(0).says("resumed");

    at(&cluster, NOON, "pause --until 2027-03-25T12:00:00Z --yes").exits(0);
    roll_out(&cluster, &pool, "3");
    at(&cluster, NOON, "resume --yes").exits(0);
    at(&cluster, NOON, "pause --yes").exits(0);
    undo_rollout(&cluster);
    let restored =
        cluster.get(&pool)["metadata"]["annotations"]["kubectl-warmpool/paused-replicas"].to_string();
    assert!(restored.contains("until"), "{restored}");
    at(&cluster, after_deadline, "agent run --once").exits(0);
    assert_eq!(cluster.replicas(&pool), 0);
}

#[test]
fn timed_pause_restarts_cpa_after_the_workload_is_created_again() {
    let cluster = Cluster::new();
    let parts = add_pool(&cluster, Sizing::Linear);
    at(&cluster, NOON, "pause --until 1h --yes").exits(0);
    create_again(&cluster, &parts[0]);
    at(&cluster, NIGHT, "agent run --once").exits(0);
    assert_eq!([cluster.replicas(&parts[0]), cluster.replicas(&parts[1])], [2, 1]);
}

#[test]
fn agents_write_never_outlasts_a_concurrent_clear() {
    let cluster = Cluster::new();
    for (sizing, time) in
        [(Sizing::Plain, NIGHT), (Sizing::Linear, NIGHT), (Sizing::Linear, "2027-03-27T11:00:00Z")]
    {
        // The clear runs just before the agent's write of this index reaches the server.
        for target in 0.. {
            cluster.clear();
            let parts = add_pool(&cluster, sizing);
            at(&cluster, NOON, &OFFICE.replace("=3", "=2")).exits(0);
            let (kubeconfig, writes) = (cluster.plane().kubeconfig(), std::sync::Mutex::new(Vec::new()));
            let has_cleared = std::sync::Arc::new(AtomicBool::new(false));
            let flag = has_cleared.clone();
            let proxy = Proxy::new(&cluster, move |request| {
                let mut writes = writes.lock().unwrap();
                let is_counted =
                    request.is_write() && !request.is_disowning() && !request.path.contains("/leases");
                if is_counted && writes.last() != Some(&request.aim()) {
                    writes.push(request.aim());
                    if writes.len() == target + 1 {
                        Plugin::new("schedule --clear --yes").env("KUBECONFIG", &kubeconfig).run().exits(0);
                        flag.store(true, SeqCst);
                    }
                }
                Fate::Pass
            });
            proxy.plugin(&format!("agent run --once --pretend-now {time}")).run();
            if !has_cleared.load(SeqCst) {
                assert!(target > 0);
                break;
            }
            let label = format!("{sizing:?} at {time}, write {target}");
            at(&cluster, time, "agent run --once").exits(0);
            settles_at(&cluster, &parts[0], 2, &label);
            let status = cluster.pool_status("");
            assert_eq!((&status["paused"], &status["unfinished"]), (&json!(false), &json!([])), "{label}");
            assert!(
                parts.len() == 1 || (status["cpa"]["floor"] == 2 && cluster.replicas(&parts[1]) == 1),
                "{label}"
            );
        }
    }
}

#[test]
fn schedule_ends_its_pause_after_undo_has_removed_the_pool_annotation() {
    let cluster = Cluster::new();
    let pool =
        pool("cpu", 2, "1").with_pod_spec(json!({"containers": [container("mirror.example/sandbox", "1")]}));
    cluster.add_nodes(4);
    cluster.add([placeholder_class()]);
    let pool = cluster.add_ready(pool);
    roll_out(&cluster, &pool, "2");
    cluster.patch(&pool, &json!({}).annotated(json!({"kubectl-warmpool/pool": "true"})));
    at(&cluster, NIGHT, OFFICE).exits(0);
    undo_rollout(&cluster);
    assert_eq!(cluster.get(&pool)["metadata"]["annotations"]["kubectl-warmpool/pool"], Value::Null);
    at(&cluster, FRIDAY, "agent run --once").exits(0);
    assert_eq!(cluster.replicas(&pool), 3);
}

#[test]
fn misspelled_data_key_is_not_a_removed_schedule() {
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Plain).remove(0);
    let config_map = pool_config("overprovisioning/any-name", CONFIG);
    cluster.add([config_map.clone(), template("shared/small", "1")]);
    at(&cluster, NOON, "agent run --once").exits(0);
    cluster.patch(&config_map, &json!({"data": {"config.yaml": null, "config.yml": CONFIG}}));
    at(&cluster, NOON, "agent run --once").exits(2).says("the key does not exist");
    for command in ["status cpu", "schedule cpu"] {
        at(&cluster, NOON, command).exits(2).says("the key does not exist");
    }
    at(&cluster, NOON, "doctor cpu").exits(1).says("record-invalid");
    at(&cluster, NOON, "status -o prometheus").says(r#"warmpool_pool_errors{pool="overprovisioning/cpu"} 1"#);
    for command in ["scale --replicas 1 --yes", "schedule --clear --yes"] {
        at(&cluster, NOON, command).exits(2).says("the key does not exist");
    }
    assert_eq!(cluster.replicas(&pool), 3);
}

#[test]
fn scale_replaces_the_baseline_of_a_removed_schedule() {
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Plain).remove(0);
    let config_map = pool_config("overprovisioning/any-name", CONFIG);
    cluster.add([config_map.clone(), template("shared/small", "1")]);
    let apply_config = |text: &str| {
        cluster.patch(&config_map, &json!({"data": {"config.yaml": text}}));
        at(&cluster, NOON, "agent run --once").exits(0);
        cluster.replicas(&pool)
    };
    let unscheduled = CONFIG.split("schedule:").next().unwrap();
    at(&cluster, NOON, "schedule --otherwise 1 --yes").exits(0);
    assert_eq!(apply_config(unscheduled), 2);
    cluster.run("scale --replicas 1 --yes").exits(0);
    assert_eq!([CONFIG, unscheduled].map(apply_config), [3, 1]);
}

#[test]
fn pause_without_a_deadline_removes_that_of_its_cpa() {
    let cluster = Cluster::new();
    let parts = add_pool(&cluster, Sizing::Linear);
    at(&cluster, NOON, "pause --until 1h --yes").exits(0);
    at(&cluster, NOON, "pause --yes").exits(0);
    create_again(&cluster, &parts[0]);
    at(&cluster, NIGHT, "agent run --once").exits(0);
    assert_eq!(cluster.replicas(&parts[1]), 0);
}

#[test]
fn agent_ends_a_timed_pause_despite_an_invalid_configuration() {
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Plain).remove(0);
    at(&cluster, NOON, "pause --until 1h --yes").exits(0);
    cluster.add([pool_config("overprovisioning/any-name", "version: 1\npool: deployment/cpu\nunknown: 1\n")]);
    at(&cluster, NIGHT, "agent run --once").exits(2).says("resumed").says("unknown");
    assert_eq!(cluster.replicas(&pool), 2);
}
