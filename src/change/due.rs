//! Brings a pool to the count that its schedule gives.

use anyhow::{Result, bail};

use super::aftermath;
use super::baseline::{clear_baseline, record_baseline};
use super::conclusion::Conclusion;
use super::floor::{self, Asker};
use super::pause::{self, Motive};
use super::plan::Plan;
use crate::autoscalers::cpa::Cpa;
use crate::capacity::view::View;
use crate::objects::ObjectRef;
use crate::pool::Pool;
use crate::pool::discovery::Pools;
use crate::pool::time::week::Week;
use crate::snapshot::Snapshot;
use crate::text::Lines;

pub fn add_steps<'a>(
    plan: &mut Plan,
    view: &View<'a>,
    pool: &Pool<'a>,
    replicas: i32,
    force: bool,
) -> Result<()> {
    refuse_shared_cpa(&view.pools, pool)?;
    record_baseline(plan, view.snapshot, pool)?;
    match replicas {
        0 => pause::add_steps(plan, &view.pools, &[pool], &Motive::Schedule).map(drop),
        _ => floor::set(plan, view, pool, replicas, Asker::Clock, force).map(drop),
    }
}

/// Returns a pool whose schedule is removed to `replicas`, its baseline.
pub fn restore_baseline<'a>(
    plan: &mut Plan,
    view: &View<'a>,
    pool: &Pool<'a>,
    replicas: i32,
    force: bool,
) -> Result<()> {
    let moved = floor::set(plan, view, pool, replicas, Asker::Clock, force)?;
    plan.outcome.push(moved.conclusion);
    clear_baseline(plan, view.snapshot, pool)
}

/// Adds the steps for the present count of `week`, with what is to be said afterwards.
pub fn apply<'a>(
    plan: &mut Plan,
    view: &'a View<'a>,
    pool: &'a Pool<'a>,
    week: &Week,
    force: bool,
) -> Result<()> {
    let line = week.around(view.snapshot.now());
    add_steps(plan, view, pool, line.due().into(), force)?;
    if line.due() == 0 && pool.workload.replicas() > 0 {
        aftermath::foresee(plan, view, &[pool], &[]);
    }
    let next = line.next().map(|it| (it.replicas, week.time_zone.show(it.at)));
    plan.outcome.push(Conclusion::AsScheduled { pool: pool.path(), replicas: line.due(), next });
    Ok(())
}

/// One formula cannot follow two schedules, nor one and none.
fn refuse_shared_cpa(pools: &Pools, pool: &Pool) -> Result<()> {
    for cpa in &pool.cpas {
        let readers = pools.cpas.iter().filter(|it| it.config_map() == cpa.config_map());
        let is_another = |it: &ObjectRef| *it != pool.workload.reference() && pools.get(it).is_some();
        if let Some(other) = readers.flat_map(Cpa::targets).find(is_another) {
            bail!(
                "{} also sets the size of {}, so {} cannot have a schedule. Give it a CPA and a ConfigMap of its own first",
                cpa.config_map(),
                other.path(),
                pool.path()
            );
        }
    }
    Ok(())
}

pub fn refuse_if_scheduled(snapshot: &Snapshot, pool: &Pool) -> Result<()> {
    if pool.config.schedule()?.is_none() {
        return Ok(());
    }
    let path = pool.path();
    bail!(
        Lines::new(format!(
            "{path} has a schedule, which would undo this. To see it, and change or --clear it:"
        ))
        .with_command(&snapshot.warmpool(["schedule", &path]))
        .and("For more warm starts for a while:")
        .with_command(&snapshot.warmpool(["boost", &path, "--starts", "5", "--until", "3h"]))
    )
}
