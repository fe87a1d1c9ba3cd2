//! Sets a pool's floor by hand.

use anyhow::Result;

use super::baseline::clear_baseline;
use super::choice::{Choice, is_at_zero, refuse_if_leaving, written_for};
use super::floor::{self, Asker, Moved};
use super::formula::{self, Wish};
use super::goal::Goal;
use super::plan::Plan;
use super::resume::Options;
use super::{aftermath, config, due, intent, ownership, pause, writers};
use crate::pool::record::{Intent, Verb};
use crate::snapshot::Snapshot;

pub fn plan(snapshot: &Snapshot, choice: &Choice, replicas: i32, options: Options) -> Result<Plan> {
    let view = choice.view(snapshot)?;
    let pools = &view.pools;
    let pool = choice.among(pools, is_at_zero)?[0];
    due::refuse_if_scheduled(snapshot, pool)?;
    if replicas == 0 {
        let mut plan = pause::plan(snapshot, choice, None)?;
        for cpa in &pool.cpas {
            if formula::had_no_floor(snapshot, cpa)? {
                formula::edit(&mut plan, pools, pool, cpa, &[Wish::Floor(0)])?;
            }
        }
        return Ok(plan);
    }
    refuse_if_leaving(snapshot, pool.workload.metadata)?;
    let path = pool.path();
    let mut plan = Plan::new(format!("Scale {path} to {replicas}"));

    plan.notes.extend(pool.is_paused().then(|| "This also ends the pause.".into()));
    let Moved { target, conclusion } =
        floor::set(&mut plan, &view, pool, replicas, Asker::Hand, options.force)?;
    plan.outcome.push(conclusion);
    // A removed schedule's baseline would otherwise replace this count.
    if pool.config.ensure_complete().is_ok() {
        clear_baseline(&mut plan, snapshot, pool)?;
    }
    let intent = Intent { replicas: Some(replicas), ..Intent::to(Verb::Scale) };
    intent::record(&mut plan, &[pool], &intent);
    if target.is_none_or(|target| target < pool.workload.replicas()) && plan.writes() {
        // Its controller chooses which placeholders go.
        aftermath::warn_of_moves(&mut plan, &view, &aftermath::nodes_of(&view, &[pool]), &|pod| {
            pools.owner_of(pod) == Some(pool)
        });
    }
    writers::name_all(&mut plan, snapshot, &[pool]);
    config::migrate_records(&mut plan, snapshot, &[pool]);
    ownership::clear_leftovers(&mut plan, snapshot, written_for(&[pool]));

    floor::warn_if_unreachable(&mut plan, &view, pool, replicas);
    if options.wait {
        plan.wait(Goal::Warm { pool: pool.workload.reference(), at_least: replicas });
    }
    Ok(plan)
}
