//! Sets a pool's floor where it lasts: in CPA's parameters, or else on the workload. That ends a pause.

use crate::change::formula;
use anyhow::Result;

use super::conclusion::{Conclusion, CpaEffect};
use super::formula::Wish;
use super::plan::Plan;
use super::resize::Counts;
use super::unpause;
use super::warning::Concern;
use crate::autoscalers::cpa::Cpa;
use crate::capacity::view::View;
use crate::capacity::warm_starts::most_placeholders;
use crate::capacity::zones;
use crate::pool::Pool;
use crate::pool::record::{Pause, Record};
use crate::text;

/// Who asks for the floor.
#[derive(Clone, Copy)]
pub enum Asker {
    Hand,
    /// It asks again and again, so it writes the very count that CPA will, and the two never take turns.
    Clock,
}

pub struct Moved {
    /// The replicas that it leads to, if that is known.
    pub target: Option<i32>,
    pub conclusion: Conclusion,
}

pub fn set<'a>(
    plan: &mut Plan,
    view: &View<'a>,
    pool: &Pool<'a>,
    floor: i32,
    asker: Asker,
    force: bool,
) -> Result<Moved> {
    let (pools, path) = (&view.pools, pool.path());
    let is_held = |cpa: &Cpa| cpa.workload.metadata.label(Pause::KEY).is_some();
    let (mut targets, mut counts) = (Vec::new(), Counts::default());
    for cpa in &pool.cpas {
        let params = formula::edit(plan, pools, pool, cpa, &[Wish::Floor(floor.into())])?;
        counts.add_readers(pools, cpa, &params);
        if cpa.flag_fault().is_none() && (cpa.workload.replicas() > 0 || is_held(cpa)) {
            targets.push(counts.add_cpa(pools, cpa, &params));
        }
    }
    let target = targets.iter().copied().max().unwrap_or(Some(floor));
    counts.add(pool, target.unwrap_or(floor));
    counts.check(plan, view, force)?;
    if let Some(target) = target.filter(|target| *target > floor) {
        plan.warn(
            Concern::CpaSetsAnotherCount,
            format!(
                "With the nodes there are now, CPA's formula gives {target} replicas, more than {floor}."
            ),
        );
    }

    let conclusion = match pool.cpas.iter().find(|cpa| cpa.is_at_work() && !pool.is_paused()) {
        Some(cpa) => Conclusion::FloorMoved { pool: path, floor, effect: effect(pool, cpa, target) },
        None => {
            let replicas = target.filter(|_| matches!(asker, Asker::Clock)).unwrap_or(floor);
            unpause::set_count(plan, pool, replicas);
            Conclusion::Scaled {
                pool: path,
                replicas,
                by_cpa_later: target.filter(|target| *target != replicas),
            }
        }
    };
    if pool.is_paused() || pool.cpas.iter().any(is_held) {
        unpause::release_cpas(plan, pools, &[pool])?;
    }
    Ok(Moved { target, conclusion })
}

pub fn warn_if_unreachable<'a>(plan: &mut Plan, view: &View<'a>, pool: &Pool<'a>, floor: i32) {
    if let Ok(Some(most)) = view.snapshot.aside(|| most_placeholders(view, pool))
        && i64::from(most) < floor.into()
    {
        plan.warn(
            Concern::BeyondLimits,
            format!(
                "The NodePool's limits leave room for only {}; the rest will stay Pending.",
                text::count(most, "placeholder")
            ),
        );
    }
    let zones = zones::pinned(pool.spec()).len();
    if (floor as usize) < zones {
        plan.warn(
            Concern::ZoneUncovered,
            format!("{floor} is too few for a placeholder in each of its {zones} zones."),
        );
    }
}

/// What a running CPA will make of the new floor.
fn effect(pool: &Pool, cpa: &Cpa, target: Option<i32>) -> CpaEffect {
    match target {
        None => CpaEffect::Unknown,
        Some(target) if target == pool.workload.replicas() => CpaEffect::Keeps(target),
        Some(replicas) => CpaEffect::Sets { replicas, within_seconds: cpa.poll_seconds() },
    }
}
