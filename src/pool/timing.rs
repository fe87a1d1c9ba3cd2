//! What a pool's schedule and pause call for now, and whether the pool is so.

use anyhow::{Result, bail};

use super::record::{Intent, Pause, PriorityChange, Record, Removal, Rollout, Verb};
use super::{Pool, baseline};
use crate::autoscalers::cpa::Cpa;
use crate::objects::{Timestamp, Workload};
use crate::snapshot::{Known, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    /// It has no schedule, or a pause by hand outranks that.
    Nothing,
    /// Its pause has run out.
    Resume {
        since: Timestamp,
    },
    Floor {
        replicas: i32,
        since: Option<Timestamp>,
    },
    /// Its schedule has been removed, and it has yet to return to this size.
    Baseline {
        replicas: i32,
    },
}

impl Due {
    pub fn compute(snapshot: &Snapshot, pool: &Pool) -> Result<Self> {
        // A CPA's record outlives a workload that was created again.
        let of_cpas = pool.cpas.iter().filter_map(|cpa| Pause::read(cpa.workload.metadata).ok()?);
        let pause = pool.pause()?.or(of_cpas.filter(|_| pool.holds_a_cpa()).find(Pause::is_timed));
        let ended = match pause.filter(|pause| !pause.scheduled).map(|pause| pause.until) {
            Some(Some(until)) if until <= snapshot.now() => Some(until),
            Some(_) => return Ok(Self::Nothing),
            None => None,
        };
        let without_schedule = ended.map_or(Self::Nothing, |since| Self::Resume { since });
        if let Some(reason) = &pool.doubt {
            if ended.is_none() && pool.is_timed() {
                bail!(
                    "its schedule is not followed, since it is not a pool: {reason}; `resume` ends its pause"
                );
            }
            return Ok(without_schedule);
        }
        // As with `resume`, a manual pause ends without the configuration.
        if ended.is_some() && pool.config.schedule().is_err() {
            return Ok(without_schedule);
        }
        Ok(match pool.config.schedule()?.map(|week| week.around(snapshot.now())) {
            Some(line) => Self::Floor { replicas: line.due().into(), since: line.since().max(ended) },
            None => match find_unrestored_baseline(snapshot, pool)? {
                Some(replicas) => pool.config.ensure_complete().map(|()| Self::Baseline { replicas })?,
                None => without_schedule,
            },
        })
    }
}

/// Returns the size to return to if a schedule has left a baseline or a pause on the pool.
pub fn find_unrestored_baseline(snapshot: &Snapshot, pool: &Pool) -> Result<Option<i32>> {
    let is_scheduled = |workload: &Workload| Pause::is_scheduled_on(workload.metadata);
    let is_paused_by_schedule =
        if pool.is_paused() { is_scheduled(&pool.workload) } else { pool.workloads().any(is_scheduled) };
    Ok(match baseline::find_pending(snapshot, pool)? {
        None if is_paused_by_schedule => Some(floor(snapshot, pool)?),
        pending => pending,
    })
}

/// Returns the pool's recorded baseline, or its current floor if no schedule has changed that yet.
pub fn compute_baseline(snapshot: &Snapshot, pool: &Pool) -> Result<i32> {
    Ok(baseline::find_recorded(snapshot, pool)?.map_or_else(|| floor(snapshot, pool), Ok)?)
}

/// The least that the pool has when it is not paused: the floor of its CPA, or else its replicas.
pub fn floor(snapshot: &Snapshot, pool: &Pool) -> Known<i32> {
    let params = pool.cpas.first().map(|cpa| cpa.params(snapshot)).transpose()?.and_then(Result::ok);
    let recorded = pool.pause().ok().flatten().map(|pause| pause.replicas);
    let own = recorded.filter(|_| pool.workload.replicas() == 0).unwrap_or(pool.workload.replicas());
    Ok(params.map_or(own, |it| it.floor().try_into().unwrap_or(i32::MAX)))
}

pub fn is_met(snapshot: &Snapshot, pool: &Pool, due: Due) -> Known<bool> {
    let is_held = pool.is_paused() || pool.holds_a_cpa();
    Ok(match due {
        Due::Nothing => true,
        Due::Resume { .. } | Due::Baseline { .. } => false,
        Due::Floor { replicas: 0, .. } => {
            Pause::is_scheduled_on(pool.workload.metadata) && pool.workloads().all(|it| it.replicas() == 0)
        }
        Due::Floor { replicas, .. } => {
            let is_left_to_cpa = pool.cpas.iter().any(|cpa| cpa.is_at_work());
            let target = |cpa: &Cpa| match cpa.params(snapshot)? {
                Ok(params) if cpa.workload.replicas() > 0 && cpa.flag_fault().is_none() => {
                    cpa.target(snapshot, &params)
                }
                _ => Ok(replicas),
            };
            let is_counted = is_left_to_cpa
                || pool.workload.replicas() == pool.cpas.first().map_or(Ok(replicas), target)?;
            !is_held && floor(snapshot, pool)? == replicas && is_counted
        }
    })
}

/// Whether a change by the clock stopped between two writes.
pub fn is_halfway(pool: &Pool) -> bool {
    Intent::read(pool.workload.metadata).ok().flatten().is_some_and(|it| it.command == Verb::Agent)
}

/// Whether someone's command is under way, or was interrupted. The agent then keeps away.
pub fn is_in_other_hands(pool: &Pool) -> bool {
    let keys = [Removal::KEY, Rollout::KEY, PriorityChange::KEY];
    (pool.is_changing() && !is_halfway(pool))
        || keys.iter().any(|key| pool.workload.metadata.label(key).is_some())
}
