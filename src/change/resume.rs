//! Puts back what a pause recorded.

use anyhow::{Context, Result, bail};

use super::baseline::clear_baseline;
use super::choice::{
    Choice, ask_ahead, paths, plan_without_failing_pools, refuse_if_leaving, warn_of_pool_errors, written_for,
};
use super::conclusion::Conclusion;
use super::goal::Goal;
use super::plan::Plan;
use super::resize::Counts;
use super::warning::Concern;
use super::{config, due, intent, ownership, unpause, writers};
use crate::capacity::view::View;
use crate::objects::Kind;
use crate::pool::discovery::{CANNOT_LOOK, Pools};
use crate::pool::record::{Intent, Pause, Verb};
use crate::pool::{Pool, timing};
use crate::snapshot::{Gap, Snapshot};
use crate::text::Lines;

#[derive(Clone, Copy)]
pub struct Options {
    pub wait: bool,
    pub force: bool,
}

pub fn plan(snapshot: &Snapshot, choice: &Choice, replicas: Option<i32>, options: Options) -> Result<Plan> {
    let view = choice.view(snapshot)?;
    let pools = &view.pools;
    let (mut chosen, mut leaving) = (Vec::new(), Vec::new());
    for pool in choose(pools, choice, replicas)? {
        match refuse_if_leaving(snapshot, pool.workload.metadata) {
            Ok(()) => chosen.push(pool),
            Err(problem) if choice.all => leaving.push(Conclusion::LeftAlone(Lines::of(&problem))),
            Err(problem) => return Err(problem),
        }
    }
    ask_ahead(snapshot, &chosen);
    let mut plan =
        plan_without_failing_pools(&chosen, |chosen| plan_pools(&view, chosen, choice, replicas, options))?;
    if chosen.is_empty() && leaving.is_empty() {
        leaving.push(Conclusion::LeftAlone(pools.none_to_change()));
    }
    plan.outcome.splice(0..0, leaving);
    Ok(plan)
}

fn plan_pools<'a>(
    view: &'a View<'a>,
    chosen: &[&'a Pool<'a>],
    choice: &Choice,
    replicas: Option<i32>,
    Options { wait, force }: Options,
) -> Result<Plan> {
    let (snapshot, mut plan) = (view.snapshot, Plan::new(format!("Resume {}", paths(chosen))));
    let (mut plain, mut scheduled, mut unscheduled) = (Vec::new(), Vec::new(), Vec::new());
    for pool in chosen.iter().copied() {
        match (pool.config.schedule(), replicas) {
            // Its pods may be real, so no schedule takes them away.
            _ if pool.doubt.is_some() => plain.push(pool),
            (Ok(Some(_)), Some(_)) => due::refuse_if_scheduled(snapshot, pool)?,
            (Ok(Some(week)), None) => scheduled.push((pool, week)),
            // A manual pause has its own count, so it is reversible without the configuration.
            (Err(error), None) if Pause::is_scheduled_on(pool.workload.metadata) => {
                return Err(error).context("without --replicas, the count to resume with is unknown");
            }
            (Ok(None), None)
                if pool.config.ensure_complete().is_ok()
                    && let Some(baseline) = timing::find_unrestored_baseline(snapshot, pool)? =>
            {
                unscheduled.push((pool, baseline))
            }
            _ => plain.push(pool),
        }
    }
    let mut goals = restore(&mut plan, view, &plain, replicas, force, choice.all)?;
    let to_goal = |pool: &Pool| Goal::Warm { pool: pool.workload.reference(), at_least: 0 };
    for (pool, baseline) in unscheduled {
        due::restore_baseline(&mut plan, view, pool, baseline, force)?;
        goals.push(to_goal(pool));
    }
    for (pool, week) in scheduled {
        due::apply(&mut plan, view, pool, week, force)?;
        if week.around(snapshot.now()).due() > 0 {
            goals.push(to_goal(pool));
        } else if wait && !choice.all {
            bail!(
                "the schedule of {} gives 0 now, so --wait has nothing to wait for; `boost` adds warm starts for a while",
                pool.path()
            );
        }
    }
    intent::record(&mut plan, chosen, &Intent { replicas, ..Intent::to(Verb::Resume) });
    let consequence = "If a pause stopped it, it stays stopped until a user who may create \
        SubjectAccessReviews resumes the pool.";
    writers::name_unverified_cpas(&mut plan, chosen, consequence);
    // The recorded count is what the other writers had before.
    if replicas.is_some() {
        writers::name_all(&mut plan, snapshot, chosen);
    }
    config::migrate_records(&mut plan, snapshot, chosen);
    ownership::clear_leftovers(&mut plan, snapshot, written_for(chosen));
    if choice.all {
        warn_of_pool_errors(&mut plan, snapshot, chosen);
    }
    goals.into_iter().filter(|_| wait).for_each(|goal| plan.wait(goal));
    Ok(plan)
}

/// With no name, only the pools that there is something to resume in are candidates.
fn choose<'p, 'a>(pools: &'p Pools<'a>, choice: &Choice, replicas: Option<i32>) -> Result<Vec<&'p Pool<'a>>> {
    if choice.name.is_some() {
        return choice.among(pools, |_| true);
    }
    // A pool with a pause record is found even if its class is unknown.
    let whole = pools.snapshot.aside(|| if choice.all { pools.all_selected() } else { pools.all_nearby() });
    if let Some(gap) = whole.err().filter(|gap| !gap.is_about(Kind::PriorityClass)) {
        return Err(gap).context(CANNOT_LOOK);
    }
    if choice.all {
        return pools.select(None);
    }
    let all = pools.select(None)?;
    let those = |test: fn(&Pool) -> bool| {
        Some(all.iter().copied().filter(|pool| test(pool)).collect::<Vec<_>>()).filter(|it| !it.is_empty())
    };
    // A rerun must not turn to another pool, so one at 0 is taken only if it stands alone or a count is given.
    let at_zero =
        || those(|pool| pool.workload.replicas() == 0).filter(|_| replicas.is_some() || all.len() == 1);
    let held = those(|pool| is_held(pool) && !Pause::is_scheduled_on(pool.workload.metadata));
    match held.or_else(|| those(is_held)).or_else(at_zero) {
        None if !all.is_empty() => {
            // "Nothing is paused" needs a whole search.
            if let Some(gap) = pools
                .snapshot
                .aside(|| pools.all_selected())
                .err()
                .filter(|it| !it.is_about(Kind::PriorityClass))
            {
                return Err(gap).context(CANNOT_LOOK);
            }
            Ok(all.into_iter().filter(|pool| pool.workload.replicas() > 0).collect())
        }
        candidates => Ok(vec![pools.one(candidates.unwrap_or_default())?]),
    }
}

/// Gives each pool the count that its pause recorded, or `replicas`. Returns what `--wait` waits for.
pub fn restore<'a>(
    plan: &mut Plan,
    view: &View<'a>,
    chosen: &[&Pool<'a>],
    replicas: Option<i32>,
    force: bool,
    is_one_of_all: bool,
) -> Result<Vec<Goal>> {
    let (snapshot, pools) = (view.snapshot, &view.pools);
    let (mut goals, mut counts) = (Vec::new(), Counts::default());
    for pool in chosen {
        let (path, now, record) = (pool.path(), pool.workload.replicas(), pool.pause()?);
        if record.is_none() && !pool.holds_a_cpa() {
            let is_idle_by_design = pool.cpas.iter().any(|cpa| cpa.workload.replicas() > 0);
            if now > 0 || (is_idle_by_design && replicas.is_none()) {
                plan.outcome.push(Conclusion::NotPaused { pool: path, replicas: now });
                goals.push(Goal::Warm { pool: pool.workload.reference(), at_least: 0 });
                continue;
            }
            if replicas.is_none() {
                let command = snapshot.warmpool(["resume", &path, "--replicas", "N"]);
                let problem =
                    Lines::new(format!("{path} was taken to 0 by hand, so no count is recorded. Give one:"))
                        .with_command(&command);
                if !is_one_of_all {
                    bail!(problem);
                }
                plan.outcome.push(Conclusion::LeftAlone(problem));
                continue;
            }
        }
        // Pods that may be real are never taken away.
        let recorded = record.map(|it| it.replicas).filter(|_| pool.doubt.is_none() || now == 0);
        let count = replicas.or(recorded).unwrap_or(now);
        counts.add(pool, count);
        for cpa in &pool.cpas {
            // One that stays stopped for another pool sets nothing.
            let waits_for = |other: &Pool| other.is_paused() && !chosen.contains(&other);
            let stays_stopped = cpa.targets().iter().filter_map(|target| pools.get(target)).any(waits_for);
            if let Ok(Ok(params)) = snapshot.aside_if(Gap::is_forbidden, || cpa.params(snapshot))
                && !stays_stopped
            {
                counts.add_cpa(pools, cpa, &params);
            }
        }
        unpause::set_count(plan, pool, count);
        // A removed schedule's baseline would otherwise replace the given count.
        if replicas.is_some() && !pool.config.may_have_schedule() && pool.config.ensure_complete().is_ok() {
            clear_baseline(plan, snapshot, pool)?;
        }
        plan.outcome.push(Conclusion::Resumed { pool: path.clone(), replicas: count });
        if replicas.is_some() && pool.cpas.iter().any(|cpa| cpa.workload.replicas() > 0 || pool.holds_a_cpa())
        {
            plan.warn(
                Concern::CpaSetsAnotherCount,
                format!(
                    "CPA will replace this count with its own. To move its floor, use `{}`.",
                    snapshot.warmpool(["scale", &path])
                ),
            );
        }
        goals.push(Goal::Warm { pool: pool.workload.reference(), at_least: 0 });
    }
    counts.check(plan, view, force)?;
    unpause::release_cpas(plan, pools, chosen)?;
    Ok(goals)
}

fn is_held(pool: &Pool) -> bool {
    pool.is_paused() || pool.holds_a_cpa() || pool.is_changing()
}
