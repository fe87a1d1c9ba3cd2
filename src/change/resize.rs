//! What must hold before a pool's count goes down or up.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::admission::Trial;
use super::plan::Plan;
use super::preemption::{self, Arrivals};
use super::warning::Concern;
use crate::autoscalers::cpa::Cpa;
use crate::autoscalers::cpa_params::Params;
use crate::capacity::view::View;
use crate::objects::Workload;
use crate::pool::Pool;
use crate::pool::discovery::Pools;
use crate::snapshot::{Gap, Inquiry, PastGap};

/// The counts that one change leads to, by pool. Of several for one pool, the largest counts.
#[derive(Default)]
pub struct Counts<'p, 'a>(BTreeMap<String, (&'p Pool<'a>, i32)>);

impl<'p, 'a> Counts<'p, 'a> {
    pub fn add(&mut self, pool: &'p Pool<'a>, count: i32) {
        let (_, most) = self.0.entry(pool.path()).or_insert((pool, count));
        *most = count.max(*most);
    }

    /// Adds what the CPA sets with these parameters, for every pool that it scales, and returns that.
    pub fn add_cpa(&mut self, pools: &'p Pools<'a>, cpa: &Cpa, params: &Params) -> Option<i32> {
        let count = pools.snapshot.aside_if(Gap::is_forbidden, || cpa.target(pools.snapshot, params)).ok()?;
        cpa.targets().iter().filter_map(|target| pools.get(target)).for_each(|pool| self.add(pool, count));
        Some(count)
    }

    /// The same for every running CPA that shares this one's ConfigMap.
    pub fn add_readers(&mut self, pools: &'p Pools<'a>, cpa: &Cpa, params: &Params) {
        let reads = |it: &&Cpa| it.config_map() == cpa.config_map() && it.workload.replicas() > 0;
        for reader in pools.cpas.iter().filter(reads).filter(|it| it.flag_fault().is_none()) {
            self.add_cpa(pools, reader, params);
        }
    }

    pub fn check(self, plan: &mut Plan, view: &View<'a>, force: bool) -> Result<()> {
        let (mut arrivals, mut wholes) = (Vec::new(), Vec::new());
        for (pool, count) in self.0.into_values() {
            if count < pool.workload.replicas() {
                refuse_lost_claims(&pool.workload)?;
            } else if count > pool.workload.replicas() {
                arrivals.push(Arrivals::of(pool, count));
                wholes.push(view.snapshot.inquire(Inquiry::Whole(pool.workload.reference())));
            }
        }
        // Whoever could pause a pool must be able to bring it back.
        let objections = view
            .snapshot
            .aside_if(|gap| force || gap.is_forbidden(), || preemption::objections(view, &arrivals));
        plan.refuse_unless_forced("add placeholders", objections.known_part(), force)?;
        for (Arrivals { pool, replicas, .. }, live) in arrivals.into_iter().zip(wholes) {
            let added = replicas - pool.workload.replicas();
            Trial { workload: live?, new_class: None, replaced: &[], added }.warn(plan, view.snapshot);
            if pool.workload.has_paused_rollouts() {
                plan.warn(Concern::RolloutsPaused, format!(
                    "The rollouts of {} are paused, so new placeholders come from the last template that was rolled out, if any was.",
                    pool.path()
                ));
            }
        }
        Ok(())
    }
}

/// No annotation or flag allows this, since a claim's data is in no backup.
pub fn refuse_lost_claims(workload: &Workload) -> Result<()> {
    let reference = workload.reference();
    if workload.claim_retention().is_some_and(|retention| retention.when_scaled == "Delete") {
        bail!(
            "scaling {reference} down would delete its claims; set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain first"
        );
    }
    if let Some(volume) = workload.spec().volumes.iter().find(|volume| volume.source.ephemeral.is_some()) {
        bail!("scaling {reference} down would delete the claims of its ephemeral volume {}", volume.name);
    }
    Ok(())
}
