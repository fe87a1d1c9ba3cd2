//! Runs a demo cluster on loopback until Enter is pressed. With `--empty` it has no pool yet.
//! With `--history` a Prometheus beside it holds two made-up weeks.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Duration;

use support::control_plane::ControlPlane;
use support::habits::{self, DAY, Habit};
use support::past::Past;
use support::prometheus::Prometheus;
use support::stand_ins::{self, PULLS};
use support::{binaries, crds, hyperpod, series};

/// How long the fourth node takes to pull its image, and how long an empty node is kept.
const PATIENCE: Duration = Duration::from_secs(60);

fn main() {
    eprintln!("Starting a control plane on loopback...");
    let plane = ControlPlane::start_with(crds::install);
    let api = plane.api.clone();
    let _pods = (stand_ins::kubelet(&api), stand_ins::workspace_controller(&api));
    hyperpod::create_platform(&api);
    if !std::env::args().any(|argument| argument == "--empty") {
        hyperpod::create_pool_and_users(&api);
    }
    let _nodes = stand_ins::node_autoscaler(
        &api,
        hyperpod::pool_node("hyperpod-i-0e5000000000000a", "us-west-2a"),
        10,
        PATIENCE,
    );
    std::thread::spawn(move || {
        std::thread::sleep(PATIENCE);
        for node in api.list("/api/v1/nodes") {
            let unhindered = serde_json::json!({"metadata": {"annotations": {PULLS: null}}});
            drop(api.try_send("PATCH", &support::api::path_of(&node), &unhindered));
        }
    });

    let history = std::env::args().any(|argument| argument == "--history").then(two_weeks);
    history.iter().for_each(|it| println!("export PROMETHEUS={}", it.api.server));
    println!("export KUBECONFIG={}", plane.kubeconfig().display());
    println!("export PATH=$PATH:{}", binaries::path("kubectl").parent().unwrap().display());
    eprintln!("Ready. Paste those lines into another terminal. Press Enter here to stop and clean up.");
    drop(std::io::stdin().read_line(&mut String::new()));
}

/// Office hours, under the demo pool's CPA.
fn two_weeks() -> Prometheus {
    let now = jiff::Timestamp::now().as_second();
    let mut visits = habits::visits(Habit::Office, 40.0, now / DAY - 15..now / DAY + 1, 1);
    let time = now - 14 * DAY - 600..now;
    visits.retain(|it| time.contains(&it.comes));
    let past = Past::of(&visits, time.clone(), 5, |_, nodes| nodes.div_ceil(4).clamp(3, 5));
    let server = Prometheus::start(&serde_json::json!({}));
    server.store(&series::of_past(&past, "spaces-placeholder-cpu"), &Vec::from_iter(time.step_by(120)), &[]);
    server
}
