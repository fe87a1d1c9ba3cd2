//! An invalid record or ConfigMap is an error of its pool alone.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::column;
use crate::schedule::{FRIDAY, NIGHT, OFFICE, Sizing, add_pool, at, settles_at};
use crate::support::objects::*;

/// Each row is the objects of the pool `tenant/bad`, and a part of its error.
fn list_invalid_pools() -> Vec<(Vec<Value>, &'static str)> {
    let bad = pool("bad", 0, "1").with(json!({"metadata": {"namespace": "tenant"}}));
    let with_record = |key, label: &str, annotation| vec![add_record(bad.clone(), key, label, annotation)];
    let with_config = |text: &str| vec![bad.clone(), pool_config("tenant/bad-warmpool", text)];
    let windows = vec![json!({"days": ["Mon"], "from": "07:00", "to": "19:00", "replicas": 1}); 300];
    let schedule = json!({"before": 1, "leadSeconds": 600, "otherwise": 1, "timeZone": "UTC", "version": 1, "windows": windows});
    let checksum = format!("1.{:08x}", crc32fast::hash(schedule.to_string().as_bytes()));
    let valid = "version: 1\npool: deployment/bad\n";
    vec![
        (with_record("serves", "true", json!({"version": 2})), "format version 2"),
        (with_record("installed", "true", json!("edited by hand")), "kubectl-warmpool/installed"),
        (with_record("paused-replicas", "1", json!("{")), "kubectl-warmpool/paused-replicas"),
        (with_record("paused-replicas", "2000000000", Value::Null), "outside 0 to 10000"),
        (
            with_record(
                "paused-replicas",
                "1",
                json!({"version": 1, "replicas": 1, "until": "2099-01-01T00:00:00Z"}),
            ),
            "more than a year",
        ),
        (with_record("schedule", &checksum, schedule), "at most 50 windows"),
        (with_config(&format!("{valid}shedule: {{}}")), "shedule"),
        (with_config("{{"), "bad-warmpool"),
        ([with_config(valid), vec![pool_config("tenant/second", valid)]].concat(), "keep one of them"),
    ]
}

#[test]
fn every_other_pool_is_shown_exported_reconciled_and_resumed() {
    let cluster = Cluster::new();
    let good = add_pool(&cluster, Sizing::Plain).remove(0);
    at(&cluster, NIGHT, OFFICE).exits(0);
    for (objects, error) in list_invalid_pools() {
        let objects = Vec::from_iter(objects.iter().map(|object| cluster.create(object)));
        at(&cluster, FRIDAY, "agent run --once").exits(2).says(error);
        settles_at(&cluster, &good, 3, error);
        at(&cluster, FRIDAY, "pause cpu --yes").exits(0);
        at(&cluster, FRIDAY, "resume --all --yes").exits(2).says(error);
        assert_eq!(cluster.replicas(&good), 3, "{error}");
        at(&cluster, NIGHT, "agent run --once");
        settles_at(&cluster, &good, 0, error);
        objects.iter().for_each(|object| cluster.delete(object));
    }
}

#[test]
fn read_commands_name_the_error_and_fail_after_showing_the_rest() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    for (objects, error) in list_invalid_pools() {
        let objects = Vec::from_iter(objects.iter().map(|object| cluster.create(object)));
        let status = cluster.run("status -o json").exits(2).json();
        assert_eq!(column(&status["pools"], "name"), json!(["cpu", "bad"]));
        assert_eq!(
            (&status["pools"][0]["warmStarts"], &status["pools"][0]["errors"]),
            (&json!(4), &json!([]))
        );
        assert!(status["pools"][1]["errors"].to_string().contains(error), "{status}");
        cluster
            .run("status -o prometheus")
            .exits(2)
            .says(r#"warmpool_placeholders{pool="overprovisioning/cpu",state="ready"} 2"#)
            .says(r#"warmpool_pool_errors{pool="tenant/bad"} 1"#)
            .says("warmpool_unread 0");
        assert_eq!(cluster.run("report -o json").exits(2).says(error).json()["pools"][0]["name"], "cpu");
        cluster.run("doctor").exits(1).says("record-invalid").says(error);
        cluster.run("schedule").exits(2).says("overprovisioning/cpu has no schedule").says(error);
        cluster.run("agent run --once").exits(2).says("tenant/bad").says(error);
        for command in ["status cpu --min-warm-starts 1", "report cpu", "snapshot", "why warm-0"] {
            cluster.run(command).exits(0);
        }
        objects.iter().for_each(|object| cluster.delete(object));
    }
}

#[test]
fn invalid_configuration_fails_no_preview_and_no_resume_of_a_manual_pause() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let bad = cluster.add_ready(pool("bad", 1, "1").with(json!({"metadata": {"namespace": "tenant"}})));
    cluster.add([pool_config("tenant/bad-warmpool", "version: 2\npool: deployment/bad\n")]);
    cluster.add([template("shared/lab", "1")]);
    cluster.run("preview-label warm-0 harmless=yes").exits(0).says("format version 2");
    cluster
        .run("boost --for workspacetemplate/shared/lab --starts 1 --until 1h --dry-run")
        .exits(0)
        .says("overprovisioning/cpu");
    cluster.run("pause bad --yes").exits(0);
    cluster.run("resume --all --yes").exits(2).says("format version 2");
    assert_eq!(cluster.replicas(&bad), 1);
}
