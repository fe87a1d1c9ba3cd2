//! The objects that release 0.2.0 wrote for a schedule, a timed pause, a planned boost and the agent.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::{Plugin, Ran};
use crate::proxy::{Fate, Proxy};
use crate::schedule::{NIGHT, NOON, OFFICE, at};
use crate::support::api::{each, path_of};
use crate::support::objects::*;
use crate::support::until;

const POOL: &str = "spaces-placeholder-cpu";
const ACCOUNT: &str = "system:serviceaccount:kubectl-warmpool:kubectl-warmpool-agent";

fn create_released_objects() -> Cluster {
    let cluster = Cluster::pristine();
    let build_node = |name: String, pool| node(&name, 16).labelled(json!({"pool": pool, NODEPOOL: null}));
    cluster.add(
        (0..4)
            .map(|index| build_node(format!("w{index}"), "spaces"))
            .chain([build_node("system".into(), "system")]),
    );
    cluster.add([template("default/lab", "1").with_spec(json!({"defaultNodeSelector": null}))]);
    let list: Value = serde_json::from_str(include_str!("../fixtures/timed-0.2.0.json")).unwrap();
    let account = json!({"kind": "ServiceAccount", "namespace": NAMESPACE, "name": "spaces-cpa"});
    cluster.add(grant("spaces-cpa", account, cpa_access("spaces-cpa")[1]["rules"].clone()));
    cluster.add(each(&list["items"]).cloned());
    cluster.wait_ready(&cluster.get(&get_deployment(POOL)), 3);
    cluster
}

fn get_deployment(name: &str) -> Value {
    object("apps/v1", "Deployment", &format!("{NAMESPACE}/{name}"))
}

/// Runs one pass with only the permissions of the installed agent.
fn run_agent(cluster: &Cluster, time: &str) -> Ran {
    let token = cluster.kubectl("create token kubectl-warmpool-agent -n kubectl-warmpool").exits(0).stdout;
    let mut config = cluster.plane().kubeconfig_with(json!({"token": token.trim()}));
    config["contexts"][0]["context"]["namespace"] = "kubectl-warmpool".into();
    Plugin::new(&format!("agent run --once --pretend-now {time}")).kubeconfig(&config).run()
}

#[test]
fn schedule_pause_and_boost_are_followed_with_the_released_roles() {
    let cluster = create_released_objects();
    let status = cluster.pool_status(&format!("{POOL} --pretend-now {NOON}"));
    assert_eq!(status["start"]["source"], "workspacetemplate/default/lab");
    assert_eq!(
        json!([status["schedule"]["due"], status["schedule"]["before"], status["agent"]["blocker"]]),
        json!([3, 2, null])
    );

    run_agent(&cluster, NIGHT).exits(0).says("timed: resumed").never_says("lease");
    assert_eq!([POOL, "timed"].map(|name| cluster.replicas(&get_deployment(name))), [0, 1]);
    run_agent(&cluster, "2027-03-26T07:25:00Z").exits(0).says("started event-boost-1");
    assert_eq!(cluster.replicas(&get_deployment(POOL)), 3);
    at(&cluster, "2027-03-26T07:25:30Z", &format!("status {POOL}")).exits(0).says("none keeps running");
    at(&cluster, NIGHT, &format!("schedule {POOL} --clear --yes")).exits(0);
    assert_eq!(cluster.pool_status(POOL)["cpa"]["floor"], 2);
}

#[test]
fn records_move_at_the_next_write_once_the_agent_can_read_them() {
    let cluster = create_released_objects();
    let read_labels = || cluster.get(&get_deployment(POOL))["metadata"]["labels"].to_string();
    at(&cluster, NOON, &format!("pause {POOL} --yes")).exits(0);
    assert!(read_labels().contains("/schedule") && !read_labels().contains("/serves"), "{}", read_labels());
    at(&cluster, NOON, &format!("schedule {POOL} --otherwise 1 --dry-run"))
        .exits(0)
        .says("may not list configmaps");

    cluster.add([pool("later", 0, "1")]);
    cluster
        .run("agent install --image registry.example/agent:new --yes")
        .exits(0)
        .never_says("overprovisioning/later");
    until("the permission", || {
        cluster.kubectl(&format!("auth can-i list configmaps -n {NAMESPACE} --as {ACCOUNT}")).code == Some(0)
    });
    at(&cluster, NOON, &format!("resume {POOL} --yes")).exits(0);
    assert!(!read_labels().contains("/schedule"), "{}", read_labels());
    let config_map =
        cluster.find(&path_of(&pool_config(&format!("{NAMESPACE}/{POOL}-warmpool"), ""))).unwrap();
    let config: Value = serde_saphyr::from_str(config_map["data"]["config.yaml"].as_str().unwrap()).unwrap();
    let schedule = json!({"timeZone": "Europe/Berlin", "otherwise": 0, "windows": ["Mon-Fri 07:00-19:00=3"]});
    let pool = format!("deployment/{POOL}");
    assert_eq!(
        config,
        json!({"version": 1, "pool": pool, "for": ["workspacetemplate/default/lab"], "schedule": schedule})
    );

    run_agent(&cluster, NIGHT).exits(0).never_says("forbidden");
    assert_eq!(cluster.replicas(&get_deployment(POOL)), 0);
    at(&cluster, NIGHT, &format!("schedule {POOL} --clear --yes")).exits(0);
    assert_eq!(cluster.replicas(&get_deployment(POOL)), 2);
}

#[test]
fn running_agent_of_the_release_is_reported_once_a_schedule_is_in_a_config_map() {
    let cluster = create_released_objects();
    cluster.run("agent install --yes").exits(0);
    let lease = object("coordination.k8s.io/v1", "Lease", "kubectl-warmpool/kubectl-warmpool-agent");
    let renewal = json!({"spec": {"renewTime": NOON.replace('Z', ".000000Z")}});
    cluster.patch(&lease, &add_record(renewal, "agent", "true", json!({"version": 1})));
    at(&cluster, NOON, "doctor --only agent-blocked").exits(0);
    at(&cluster, NOON, &format!("schedule {POOL} --otherwise 1 --yes"))
        .exits(0)
        .says("agent install --image IMAGE");
    at(&cluster, NOON, "doctor --only agent-blocked").exits(1).says("release 0.2.0");
}

#[test]
fn migration_waits_for_the_server_and_an_external_agent_and_keeps_the_baseline() {
    let cluster = create_released_objects();
    cluster.run("agent uninstall --yes").exits(0);
    let config_map = pool_config(&format!("{NAMESPACE}/{POOL}-warmpool"), "");
    let has_record =
        || cluster.get(&get_deployment(POOL))["metadata"]["labels"].to_string().contains("/schedule");

    let quota = Proxy::new(&cluster, |request| {
        let is_create = request.method == "POST" && request.path.contains("/configmaps");
        if is_create { Fate::Refuse(403) } else { Fate::Pass }
    });
    quota.plugin(&format!("pause {POOL} --yes --pretend-now {NOON}")).run().exits(0);
    assert!(has_record());

    let lease = object("coordination.k8s.io/v1", "Lease", "default/kubectl-warmpool-agent")
        .with_spec(json!({"renewTime": "2027-03-25T07:00:00.000000Z"}));
    cluster.add([add_record(lease.clone(), "agent", "true", json!({"version": 1, "single": true}))]);
    at(&cluster, NOON, &format!("resume {POOL} --yes")).exits(0);
    assert!(has_record());
    cluster.delete(&lease);

    // Release 0.2.0 kept the baseline only in the schedule's record.
    let cpa_config = object("v1", "ConfigMap", &format!("{NAMESPACE}/spaces-overprovision-cpa-config"));
    cluster.patch(&cpa_config, &json!({"metadata": {"labels": {"kubectl-warmpool/baseline": null}}}));
    at(&cluster, NOON, &format!("pause {POOL} --yes")).exits(0);
    assert!(!has_record());
    cluster.delete(&config_map);
    at(&cluster, NOON, &format!("resume {POOL} --yes")).exits(0);
    assert_eq!(cluster.pool_status(POOL)["cpa"]["floor"], 2);
}

#[test]
fn migration_adds_the_namespace_to_a_start_that_was_recorded_without_one() {
    let cluster = Cluster::new();
    let record = json!({"version": 1, "flags": {"for": ["workspacetemplate/lab"], "no-cpa": ["true"]}});
    cluster.add([placeholder_class(), template("shared/lab", "1")]);
    cluster.add([add_record(pool("cpu", 0, "1"), "installed", "true", record)]);
    at(&cluster, NIGHT, OFFICE).exits(0);
    let config_map = cluster.get(&pool_config("overprovisioning/cpu-warmpool", ""));
    let config: Value = serde_saphyr::from_str(config_map["data"]["config.yaml"].as_str().unwrap()).unwrap();
    assert_eq!(config["for"], json!(["workspacetemplate/shared/lab"]));
}

#[test]
fn agent_labels_a_released_pause_so_that_its_deadline_survives_undo() {
    let cluster = create_released_objects();
    run_agent(&cluster, NOON).exits(0).says("timed: updated the label");
    run_agent(&cluster, NOON).exits(0).never_says("updated the label");
    // `rollout undo` replaces the annotations with those of an earlier revision.
    let timed = get_deployment("timed");
    cluster.patch(&timed, &json!({"metadata": {"annotations": {"kubectl-warmpool/paused-replicas": null}}}));
    run_agent(&cluster, NIGHT).exits(0).says("timed: resumed");
    assert_eq!(cluster.replicas(&timed), 1);

    // A `resume` of release 0.2.0 removes only the label that it knows.
    at(&cluster, NIGHT, "pause timed --until 1h --yes").exits(0);
    let metadata = json!({"kubectl-warmpool/paused-replicas": null});
    let resumed = json!({"metadata": {"labels": metadata, "annotations": metadata}, "spec": {"replicas": 1}});
    cluster.patch(&timed, &resumed);
    run_agent(&cluster, NIGHT).exits(0).says("timed: updated the label");
    assert_eq!(cluster.get(&timed)["metadata"]["labels"]["kubectl-warmpool/pause"], Value::Null);
}
