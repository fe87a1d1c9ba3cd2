//! `-v`, and how many rounds of reads each command takes.

use serde_json::json;

use crate::cluster::Cluster;
use crate::gaps::world;
use crate::support::control_plane::OPERATOR_TOKEN;
use crate::support::objects::*;

/// Each with the most rounds that it may take, the review of a change's permissions included.
const CAPS: [(&str, usize); 22] = [
    ("status", 3),
    ("why warm-0", 3),
    ("why workspace/thesis", 4),
    ("doctor", 3),
    ("preview-label --all team-", 3),
    ("preview-taint --all a:NoExecute", 3),
    ("snapshot --all-nodes", 3),
    ("pause --all --dry-run", 5),
    ("resume --all --dry-run", 4),
    ("scale cpu --replicas 3 --dry-run", 5),
    ("stop notebook --dry-run", 8),
    ("recreate-priorityclass --value -10 --dry-run", 4),
    ("set cpu --requests cpu=3 --image a:1 --max 5 --dry-run", 5),
    ("verify cpu --dry-run", 8),
    ("install --dry-run", 7),
    ("boost cpu --starts 3 --until 1h --dry-run", 7),
    ("schedule cpu --window Mon=3 --window Tue=1 --otherwise 0 --dry-run", 6),
    ("schedule", 3),
    ("report", 9),
    ("agent install --image a:1 --dry-run", 5),
    ("agent uninstall --dry-run", 4),
    ("uninstall --all --dry-run", 7),
];

#[test]
fn no_command_takes_more_rounds_for_more_pools() {
    let cluster = world(Cluster::new());
    for index in 0..6 {
        let (name, replicas) = (format!("more-{index}"), index % 2);
        let paused = json!({"kubectl-warmpool/paused-replicas": (replicas == 0).then_some("1")});
        let [cpa, map] = cpa(&format!("{name}-cpa"), &[&name], "linear", json!({"nodesPerReplica": 10}));
        cluster.add([map, cpa.with_spec(json!({"replicas": replicas}))]);
        cluster.add_ready(pool(&name, replicas, "1").labelled(paused));
    }
    let rounds = CAPS.map(|(command, _)| {
        let ran = cluster.run(&format!("{command} -v"));
        std::assert_matches!(ran.code, Some(0 | 1), "{command}: {}", ran.stderr);
        (command, ran.stderr.lines().filter(|line| line.contains(" round ")).count())
    });
    assert!(rounds.iter().zip(CAPS).all(|((_, taken), (_, cap))| (1..=cap).contains(taken)), "{rounds:?}");
}

#[test]
fn the_log_has_each_request_with_its_time_and_no_credential() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    for flag in ["-v", "-v=6", "--v=9", "--verbose"] {
        let before = cluster.requests().len();
        let ran = cluster.run(&format!("status {flag} -o json")).exits(0).never_says(OPERATOR_TOKEN);
        let logged: Vec<&str> = ran.stderr.lines().filter(|line| line.contains(" GET /")).collect();
        assert!(logged.iter().all(|line| line.contains("status=") && line.contains("ms=")), "{}", ran.stderr);
        crate::support::until("the audit log", || cluster.requests().len() - before == logged.len());
        assert_eq!(ran.json()["warmStarts"], 2);
    }
    assert_eq!(cluster.run("status").exits(0).stderr, "");
}
