//! One look at every pool, and the changes that it calls for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::log::{Log, say};
use crate::change::agent::lease;
use crate::change::follow::{self, Survey, Task};
use crate::cluster::Cluster;
use crate::engine::planning::Planner;
use crate::engine::rounds;
use crate::engine::run::Run;
use crate::objects::Kind;
use crate::pool::heartbeat::Pass;
use crate::snapshot::{AskAll, Decided, Weight};
use crate::text::{self, Line, Lines};

/// How many pools are changed side by side.
const AT_ONCE: usize = 8;
/// More than CPA's usual grace period. What takes longer is finished by a later pass.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
/// A task that fails within this time may have conflicted with another agent, and is retried once.
const CONFLICT_RETRY_WINDOW: Duration = Duration::from_secs(15);

/// Returns the number of failures.
pub fn run(
    cluster: &Cluster,
    namespace: Option<&str>,
    single: bool,
    stop: &AtomicBool,
    log: &mut Log,
) -> usize {
    const CLUSTER: &str = "cluster";
    let Decided { value: Survey { tasks, errors, warnings, namespaces }, gaps } =
        match rounds::decide(cluster, |snapshot| follow::survey_pools(snapshot, namespace))
            .and_then(Decided::transpose)
        {
            Ok(decided) => decided,
            Err(error) => {
                log.update([(CLUSTER.into(), format!("{error:#}"))].into());
                return 1;
            }
        };
    let mut failures = errors;
    failures.extend(run_tasks(cluster, tasks, stop));
    let release = Some(env!("CARGO_PKG_VERSION").into());
    let pass = Pass { namespace: namespace.map(Into::into), failures, single, release };
    let unread = gaps.first(Weight::Material).map(ToString::to_string);
    let is_blind =
        gaps.first(Weight::Material).is_some_and(|gap| gap.is_about(Kind::Deployment) && !gap.is_forbidden());
    let lease = if is_blind {
        None
    } else {
        let attempt = || renew(cluster, &pass, &namespaces);
        attempt().or_else(|_| attempt()).err()
    };

    let mut troubles = pass.failures;
    troubles.extend(unread.map(|gap| (CLUSTER.into(), gap)));
    let count = troubles.len();
    troubles.extend(lease.map(|error| {
        ("lease".into(), format!("not renewed, so the commands cannot see this agent: {error:#}"))
    }));
    log.update(warnings.into_iter().chain(troubles).collect());
    count
}

/// Runs the tasks, and returns the failures by pool. Namespaces take turns, so that none can delay all others.
fn run_tasks(cluster: &Cluster, mut tasks: Vec<Task>, stop: &AtomicBool) -> BTreeMap<String, String> {
    let mut counts = HashMap::<String, usize>::new();
    tasks.sort_by_cached_key(|task| {
        *counts.entry(task.object.namespace.clone()).and_modify(|count| *count += 1).or_default()
    });
    let mut failures = BTreeMap::new();
    for tasks in tasks.chunks(AT_ONCE) {
        thread::scope(|scope| {
            let workers = Vec::from_iter(tasks.iter().map(|task| {
                scope.spawn(move || {
                    let began = Instant::now();
                    let attempt = || run_task(cluster, task, stop);
                    attempt().or_else(|error| {
                        if began.elapsed() < CONFLICT_RETRY_WINDOW { attempt() } else { Err(error) }
                    })
                })
            }));
            for (task, worker) in tasks.iter().zip(workers) {
                let outcome =
                    worker.join().unwrap_or(Err(anyhow!("the reconcile thread for this pool panicked")));
                failures.extend(outcome.err().map(|error| (task.pool.clone(), in_one_line(&error))));
            }
        });
    }
    failures
}

fn run_task(cluster: &Cluster, task: &Task, stop: &AtomicBool) -> Result<()> {
    // Nobody reads its warnings, so the server is not asked to try pods.
    let planner = Planner { cluster, asks_server: false };
    let mut plan = planner.plan(|snapshot| Ok((follow::plan_task(snapshot, &task.object)?, ())))?.plan;
    if plan.writes() {
        Planner { cluster, asks_server: true }.check(&mut plan)?;
        let run = Run { cluster, timeout: LONGEST_WAIT, interrupted: stop, report: &|_| {} };
        run.plan(&plan)?;
        say(&format!("{}: {}", task.pool, plan.title));
        // The ConfigMap can change while a write to another object is in flight. The retry then corrects that write.
        run.check_precondition(&plan)?;
    }
    Ok(())
}

/// Without what only the user of a command could do.
fn in_one_line(error: &anyhow::Error) -> String {
    let words = |line| match line {
        Line::Text(text) if text.starts_with("--force") => None,
        Line::Text(text) | Line::Command(text) => Some(text),
        Line::Item(item) => Some(format!("{item};")),
    };
    text::joined(Lines::of(error).0.into_iter().filter_map(words), " ").trim_end_matches(';').into()
}

/// Renews each Lease, even if an earlier one fails.
fn renew(cluster: &Cluster, pass: &Pass, pool_namespaces: &BTreeSet<String>) -> Result<()> {
    let renewals =
        rounds::decide(cluster, |snapshot| lease::plan_renewals(snapshot, pass, pool_namespaces))?.value;
    let outcomes = renewals
        .into_iter()
        .map(|action| action?.map_or(Ok(()), |action| cluster.perform(&action, &|| Ok(()))));
    outcomes.ask_all().map(drop)
}
