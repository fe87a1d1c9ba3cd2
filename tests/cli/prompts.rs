//! Behaviour on a terminal.

use serde_json::json;

use crate::cluster::Cluster;
use crate::offline::EXAMPLE;
use crate::plugin::Plugin;
use crate::support::objects::*;
use crate::terminal::CTRL_C;

const HIDE_CURSOR: &str = "\x1b[?25l";
const SHOW_CURSOR: &str = "\x1b[?25h";

#[test]
fn asks_which_pool_and_for_a_missing_value() {
    let cluster = Cluster::new();
    let (cpu, gpu) = (cluster.add_ready_pool(1), cluster.add_ready(pool("gpu", 1, "1")));

    let shown = cluster.plugin("pause").on_terminal(80).answer("overprovisioning/gpu", CTRL_C).exits(2);
    assert!(
        shown.matches("nothing was changed").count() == 1
            && shown.rfind(SHOW_CURSOR) > shown.rfind(HIDE_CURSOR),
        "{shown:?}"
    );
    assert!(
        cluster
            .plugin("pause cpu")
            .on_terminal(80)
            .answer("[y/N]", CTRL_C)
            .exits(2)
            .contains("nothing was changed")
    );
    assert_eq!(cluster.writes(), [""; 0]);

    cluster
        .plugin("pause")
        .on_terminal(80)
        .answer("overprovisioning/gpu", "j\r")
        .answer("[y/N]", "y\n")
        .exits(0);
    assert_eq!([cluster.replicas(&cpu), cluster.replicas(&gpu)], [1, 0]);

    cluster
        .plugin("recreate-priorityclass")
        .on_terminal(80)
        .answer("(now -1000)", "-7\r")
        .answer("[y/N]", "yes\n")
        .exits(0);
    assert_eq!(cluster.get(&placeholder_class())["value"], -7);
}

#[test]
fn a_change_made_during_the_prompt_stops_the_plan() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(1);
    let asking = cluster.plugin("pause").on_terminal(200).answer("[y/N]", "");
    cluster.patch(&pool, &json!({"metadata": {"labels": {"unrelated": "edit"}}}));
    asking.answer("", "y\n").exits(0);

    let asking = cluster.plugin("resume").on_terminal(200).answer("[y/N]", "");
    cluster.patch(&pool, &json!({"spec": {"replicas": 5}}));
    assert!(asking.answer("", "y\n").exits(2).contains("spec.replicas has changed from 0 to 5"));

    let asking = cluster.plugin("recreate-priorityclass --value -5").on_terminal(200).answer("[y/N]", "");
    cluster.patch(&placeholder_class(), &json!({"description": "edited"}));
    assert!(asking.answer("", "y\n").exits(2).contains("is no longer as the plan found it"));
    assert_eq!(cluster.get(&placeholder_class())["value"], -1000);
}

#[test]
fn colour_is_for_terminals_and_the_table_fits_a_narrow_one() {
    let status = || Plugin::new(&format!("status --from-file {EXAMPLE}"));
    assert!(status().on_terminal(100).exits(0).contains("\x1b[32m"));
    let plain = status().env("NO_COLOR", "1").on_terminal(80).exits(0);
    assert!(!plain.contains('\x1b') && plain.lines().all(|line| line.chars().count() <= 80), "{plain}");
}
