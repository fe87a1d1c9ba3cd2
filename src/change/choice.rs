//! Which pools a change is for.

use crate::capacity::served;
use crate::capacity::start::StartChoice;
use anyhow::{Context, Result, bail};

use super::conclusion::Conclusion;
use super::plan::Plan;
use super::warning::Concern;
use crate::capacity::view::View;
use crate::objects::{Metadata, ObjectRef};
use crate::pool::discovery::{CANNOT_LOOK, Pools};
use crate::pool::names::{Ambiguous, NamePath};
use crate::pool::record::{Record, Removal};
use crate::pool::{Pool, validation};
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::owner;
use crate::snapshot::{Gap, Inquiry, Snapshot};
use crate::text::Lines;

/// The pools that the user asked to change.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub name: Option<NamePath>,
    pub namespace: Option<String>,
    pub all: bool,
}

impl Choice {
    pub fn view<'a>(&self, snapshot: &'a Snapshot) -> Result<View<'a>> {
        View::find_for(snapshot, self.name.as_ref(), self.namespace.as_deref())
    }

    /// One that is a pool only by its pause record is chosen only if the change is `harmless` to it.
    pub fn among<'p, 'a>(
        &self,
        pools: &'p Pools<'a>,
        harmless: fn(&Pool) -> bool,
    ) -> Result<Vec<&'p Pool<'a>>> {
        let mut fitting = pools.select(self.name.as_ref())?;
        let is_safe = |pool: &&Pool| pool.doubt.is_none() || harmless(pool);
        if self.name.is_none() {
            // "The only pool" and "every pool" mean nothing while there may be others.
            if self.all { pools.all_selected() } else { pools.all_nearby() }.context(CANNOT_LOOK)?;
        } else if !fitting.iter().any(is_safe) {
            bail!(pools.why_not_a_pool(&fitting[0].workload));
        }
        fitting.retain(is_safe);
        let chosen = if self.all { fitting } else { vec![pools.one(fitting)?] };
        ask_ahead(pools.snapshot, &chosen);
        Ok(chosen)
    }

    /// The one pool, unless it is being uninstalled.
    pub fn staying<'p, 'a>(&self, pools: &'p Pools<'a>, harmless: fn(&Pool) -> bool) -> Result<&'p Pool<'a>> {
        let pool = self.among(pools, harmless)?[0];
        refuse_if_leaving(pools.snapshot, pool.workload.metadata).map(|()| pool)
    }

    /// The same, where `--for` may settle which of several is meant.
    pub fn for_start<'p, 'a>(&self, view: &'p View<'a>, start: &StartChoice) -> Result<&'p Pool<'a>> {
        let pools = &view.pools;
        let (error, name) = match (self.staying(pools, |_| false), &start.object) {
            (Err(error), Some(name)) if error.is::<Ambiguous>() => (error, name),
            (chosen, _) => return chosen,
        };
        let mut fitting = pools.select(self.name.as_ref())?;
        fitting.retain(|pool| pool.doubt.is_none());
        let [pool] = served::pools_for(view, fitting, name)?[..] else { return Err(error) };
        ask_ahead(pools.snapshot, &[pool]);
        refuse_if_leaving(pools.snapshot, pool.workload.metadata).map(|()| pool)
    }

    /// Tells the reader of an `--all` plan what it leaves out.
    pub fn name_the_rest(&self, plan: &mut Plan, pools: &Pools, chosen: &[&Pool]) {
        if chosen.is_empty() {
            plan.outcome.push(Conclusion::LeftAlone(pools.none_to_change()));
        } else if self.all {
            pools
                .candidates
                .iter()
                .for_each(|candidate| plan.note(format!("{candidate}, so it is left alone.")));
        }
    }
}

/// Plans a change of several pools so that one which refuses it affects only itself.
///
/// If `make_plan` fails for all pools together, each that fails alone is left out and named. If every pool fails
/// alone, or none does, the error stands.
pub fn plan_without_failing_pools<'p, 'a>(
    pools: &[&'p Pool<'a>],
    make_plan: impl Fn(&[&'p Pool<'a>]) -> Result<Plan>,
) -> Result<Plan> {
    let error = match make_plan(pools) {
        Err(error) if pools.len() > 1 && !error.is::<Gap>() => error,
        outcome => return outcome,
    };
    let (mut remaining, mut failures) = (Vec::new(), Vec::new());
    for pool in pools {
        match make_plan(&[pool]) {
            Err(error) if !error.is::<Gap>() => failures.push(describe_skipped_pool(pool, &error)),
            _ => remaining.push(*pool),
        }
    }
    if remaining.is_empty() || failures.is_empty() {
        return Err(error);
    }
    let mut plan = make_plan(&remaining)?;
    failures.into_iter().for_each(|text| plan.warn(Concern::PoolFailed, text));
    Ok(plan)
}

pub fn describe_skipped_pool(pool: &Pool, error: &anyhow::Error) -> String {
    format!("{} is left as it is: {}", pool.path(), Lines::of(error))
}

/// Names the invalid records and configuration of `pools`, which fails the command after it has run.
pub fn warn_of_pool_errors(plan: &mut Plan, snapshot: &Snapshot, pools: &[&Pool]) {
    for pool in pools {
        let errors = validation::list_errors(snapshot, pool).into_iter();
        errors.for_each(|error| plan.warn(Concern::PoolFailed, format!("{}: {error}", pool.path())));
    }
}

pub fn is_at_zero(pool: &Pool) -> bool {
    pool.workload.replicas() == 0
}

/// Asks for what nearly every change needs of its pools, so that many cost no more rounds than one.
pub fn ask_ahead(snapshot: &Snapshot, pools: &[&Pool]) {
    snapshot.ahead(|| {
        for pool in pools {
            pool.workloads().for_each(|workload| drop(owner::pods_of(snapshot, workload)));
            pool.parts().for_each(|part| drop(snapshot.inquire(Inquiry::Whole(part))));
            pool.cpas.iter().for_each(|cpa| drop((cpa.params(snapshot), cpa.nodes(snapshot))));
            drop(matching_nodes(snapshot, pool.spec()));
        }
    });
}

/// A pool that has lost its class or its CPA's permissions would only seem to work.
pub fn refuse_if_leaving(snapshot: &Snapshot, workload: &Metadata) -> Result<()> {
    if workload.label(Removal::KEY).is_none() {
        return Ok(());
    }
    let path = workload.path();
    let finish = snapshot.warmpool(["uninstall", &path]);
    bail!(Lines::new(format!("{path} is being uninstalled. Finish that first:")).with_command(&finish))
}

/// What changes of these pools may have written to.
pub fn written_for(pools: &[&Pool]) -> Vec<ObjectRef> {
    let config_maps =
        pools.iter().filter(|pool| pool.config.config_map.is_some()).map(|pool| pool.config_map());
    pools.iter().flat_map(|pool| pool.parts()).chain(config_maps).collect()
}

pub fn paths(pools: &[&Pool]) -> String {
    pools.iter().map(|pool| pool.path()).collect::<Vec<_>>().join(", ")
}
