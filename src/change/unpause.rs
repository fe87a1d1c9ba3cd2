//! Ends a pause: on the pool, and then on its CPAs.

use std::collections::BTreeSet;

use anyhow::Result;

use super::pause::cpas_of;
use super::plan::{Edit, Plan};
use super::warning::Concern;
use crate::autoscalers::cpa::Cpa;
use crate::pool::Pool;
use crate::pool::discovery::Pools;
use crate::pool::record::{Pause, Record};

/// Sets the replicas and ends any pause in one write.
pub fn set_count(plan: &mut Plan, pool: &Pool, count: i32) {
    let workload = &pool.workload;
    let edits =
        Edit::record::<Pause>(workload.metadata, None).into_iter().chain([Edit::replicas(workload, count)]);
    plan.patch(workload.kind, workload.metadata, edits);
}

/// Restarts each CPA that no other paused pool still needs stopped. This comes last, since a
/// running CPA would change the counts that the earlier steps expect.
pub fn release_cpas(plan: &mut Plan, pools: &Pools, resumed: &[&Pool]) -> Result<()> {
    cpas_of(resumed).into_iter().try_for_each(|(cpa, scaled)| release_cpa(plan, pools, cpa, &scaled))
}

/// `scaled` are the paths of the pools that no longer need it stopped.
pub fn release_cpa(plan: &mut Plan, pools: &Pools, cpa: &Cpa, scaled: &[String]) -> Result<()> {
    let workload = &cpa.workload;
    let Some(mut record) = Pause::read(workload.metadata)? else {
        if workload.replicas() == 0 && plan.writes() {
            plan.warn(
                Concern::CpaStaysStopped,
                format!("CPA {} was stopped by hand, and stays stopped.", cpa.path()),
            );
        }
        return Ok(());
    };
    record.pools = held_for(pools, cpa, &record).into_iter().filter(|path| !scaled.contains(path)).collect();
    if record.pools.is_empty() {
        // Someone may have started it again, perhaps for other containers that run beside it.
        let replicas = if workload.replicas() > 0 { workload.replicas() } else { record.replicas };
        let edits = Edit::record::<Pause>(workload.metadata, None)
            .into_iter()
            .chain([Edit::replicas(workload, replicas)]);
        plan.patch(workload.kind, workload.metadata, edits);
    } else {
        plan.patch(workload.kind, workload.metadata, Edit::record(workload.metadata, Some(&record)));
        plan.warn(
            Concern::CpaStaysStopped,
            format!("CPA {} stays stopped until {} resumes.", cpa.path(), record.pools.join(", ")),
        );
    }
    Ok(())
}

/// The pools that need the CPA stopped. One that has been deleted since no longer does.
fn held_for(pools: &Pools, cpa: &Cpa, record: &Pause) -> BTreeSet<String> {
    let targets = cpa.targets();
    let holding = targets
        .iter()
        .filter_map(|target| pools.get(target))
        .filter(|pool| pool.is_paused() || record.pools.contains(&pool.path()));
    holding.map(Pool::path).collect()
}
