//! Judges `report`'s advice on weeks that it has not seen, and times it on a long history.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::ops::Range;
use std::process::Command;

use serde_json::{Value, json};
use support::control_plane::{ControlPlane, without_proxies};
use support::habits::{self, DAY, Habit};
use support::objects::{self, Manifest};
use support::past::{Past, Truth};
use support::prometheus::Prometheus;
use support::{crds, series};

/// A Monday.
const FIRST_DAY: i64 = 20_801;
const SEEDS: u64 = 5;

/// Each with its users on a busy day, and the starts that a node takes.
const SHAPES: [(&str, Habit, f64, usize); 6] = [
    ("Office hours", Habit::Office, 40.0, 5),
    ("Office hours, busy", Habit::Office, 150.0, 5),
    ("Two time zones", Habit::TwoZones, 80.0, 5),
    ("Classes on two days", Habit::Classes, 60.0, 5),
    ("One start a node", Habit::Office, 12.0, 1),
    ("Flat", Habit::Flat, 60.0, 5),
];

/// The AWS guide's CPA: a placeholder for each node, from 2 to 5.
fn guide(_: i64, nodes: usize) -> usize {
    nodes.clamp(2, 5)
}

fn main() {
    let plane = ControlPlane::start_with(crds::install);
    let size = json!({"defaultResources": {"requests": {"memory": "32Gi"}}});
    let [cpa, params] =
        objects::cpa("cpa", &["cpu"], "linear", json!({"nodesPerReplica": 1, "min": 2, "max": 5}));
    let template = objects::template("shared/jupyterlab", "8").with_spec(size);
    for object in [
        objects::placeholder_class(),
        objects::nodepool("spaces"),
        template,
        objects::pool("cpu", 2, "8"),
        params,
        cpa,
    ] {
        plane.api.create(&object);
    }
    let is_chosen = |part: &str| std::env::args().skip(1).all(|it| it == part || it == "--bench");
    if is_chosen("advice") {
        println!(
            "| Use | The guide's CPA | Advice | Worst loss | Best fixed size | Advice's hours, of the guide's; of the fixed size's |\n|---|---|---|---|---|---|"
        );
        SHAPES.into_iter().for_each(|shape| judge(&plane, shape));
    }
    if is_chosen("speed") {
        for (days, each_day) in [(7, 40.0), (30, 900.0)] {
            let (answer, timing) =
                report(&plane, &past(Habit::Office, each_day, 5, 0..days, 0, guide), 60, 3);
            println!(
                "{days} days, {} starts, advice {}: {timing}",
                answer["starts"],
                answer["advice"].is_object()
            );
        }
    }
}

fn past(
    habit: Habit,
    each_day: f64,
    slots: usize,
    days: Range<i64>,
    seed: u64,
    replicas: impl Fn(i64, usize) -> usize,
) -> Past {
    let days = FIRST_DAY + days.start..FIRST_DAY + days.end;
    Past::of(
        &habits::visits(habit, each_day, days.clone(), seed),
        days.start * DAY..days.end * DAY,
        slots,
        replicas,
    )
}

/// The pool's part of the answer, and the time and memory of each run.
fn report(plane: &ControlPlane, past: &Past, scrape_seconds: usize, runs: usize) -> (Value, String) {
    let server = Prometheus::start(&json!({}));
    server.store(
        &series::of_past(past, "cpu"),
        &Vec::from_iter(past.time.clone().step_by(scrape_seconds)),
        &[],
    );
    let mut command = Command::new("time");
    command.args([
        "-f",
        "%e s, %M KB;",
        env!("CARGO_BIN_EXE_kubectl-warmpool"),
        "report",
        "-o=json",
        "--time-zone=UTC",
    ]);
    command
        .arg(format!("--prometheus={}", server.api.server))
        .arg(format!("--since={}s", past.time.end - past.time.start));
    command.arg(format!("--pretend-now={}", jiff::Timestamp::from_second(past.time.end).unwrap()));
    without_proxies(&mut command).env("KUBECONFIG", plane.kubeconfig());
    let outputs = Vec::from_iter((0..runs).map(|_| command.output().expect("GNU time")));
    let timing =
        String::from_iter(outputs.iter().map(|it| String::from_utf8_lossy(&it.stderr).replace('\n', " ")));
    (serde_json::from_slice::<Value>(&outputs[0].stdout).expect(&timing)["pools"][0].take(), timing)
}

/// Prints the means over the seeds of the warm share, and of the node-hours a week beyond those with no pool.
fn judge(plane: &ControlPlane, (name, habit, each_day, slots): (&str, Habit, f64, usize)) {
    let trial = |seed| {
        let (answer, _) = report(plane, &past(habit, each_day, slots, 0..14, seed, guide), 120, 1);
        assert!(
            answer["advice"].is_object(),
            "{name}, seed {seed}: {} {}",
            answer["noAdvice"],
            answer["replay"]
        );
        let later = |replicas: &dyn Fn(i64, usize) -> usize| {
            let past = past(habit, each_day, slots, 14..42, seed + 100, replicas);
            let Truth { starts, warm, node_hours, .. } = past.truth(std::slice::from_ref(&past.time));
            [100.0 * warm as f64 / starts as f64, node_hours / 4.0]
        };
        let schedule = habits::schedule_of(&answer["advice"]);
        let (none, today, advised) = (later(&|_, _| 0), later(&guide), later(&|now, _| schedule(now)));
        let fixed =
            (0..30).map(|count| later(&|_, _| count)).find(|it| it[0] >= advised[0]).unwrap_or([f64::NAN; 2]);
        eprintln!("{name}, seed {seed}: {today:.1?} {advised:.1?} {}", answer["advice"]["command"]);
        [today, advised, fixed].map(|[share, hours]| [share, hours - none[1]])
    };
    let trials = Vec::from_iter((0..SEEDS).map(trial));
    let [today, advised, fixed] = [0, 1, 2].map(|choice| {
        [0, 1].map(|part| trials.iter().map(|it| it[choice][part]).sum::<f64>() / SEEDS as f64)
    });
    let [a, b, c] = [today, advised, fixed].map(|[share, hours]| format!("{share:.1}%, {hours:.0}"));
    let loss = trials.iter().map(|[today, advised, _]| today[0] - advised[0]).fold(0.0, f64::max);
    println!(
        "| {name} | {a} | {b} | {loss:.1} | {c} | {:.2}; {:.2} |",
        advised[1] / today[1],
        advised[1] / fixed[1]
    );
}
