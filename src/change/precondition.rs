//! Makes the agent's writes conditional on the configuration that it planned from.

use anyhow::{Result, ensure};

use crate::objects::ObjectRef;
use crate::pool::discovery::Pools;
use crate::pool::time::week::Week;
use crate::pool::{Pool, timing};
use crate::snapshot::Snapshot;

/// The inputs of a plan that its own steps do not edit, and so do not compare.
#[derive(Clone, Debug, PartialEq)]
pub struct Precondition {
    workload: ObjectRef,
    schedule: Option<Week>,
    is_pool: bool,
    has_other_change: bool,
}

impl Precondition {
    pub fn from_pool(pool: &Pool) -> Self {
        Self {
            workload: pool.workload.reference(),
            schedule: pool.config.schedule().ok().flatten().cloned(),
            is_pool: pool.doubt.is_none(),
            has_other_change: timing::is_in_other_hands(pool),
        }
    }

    /// Fails if `snapshot` gives other inputs.
    pub fn check(&self, snapshot: &Snapshot) -> Result<()> {
        let pools = Pools::find(snapshot, Some(&self.workload.namespace));
        // A workload that was a pool only by its pause is none once the plan has resumed it.
        let holds = pools.get(&self.workload).map_or(!self.is_pool, |pool| Self::from_pool(pool) == *self);
        ensure!(holds, "the configuration of {} has changed since the plan was made", self.workload.path());
        Ok(())
    }
}
