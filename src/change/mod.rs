//! Builds the plans of changes. No I/O.

pub mod aftermath;
mod containers;
pub mod goal;
pub mod install;
pub mod manifest;
pub mod pause;
mod plan;
pub mod priority_class;
pub mod resume;
mod rollout;
pub mod scale;
pub mod set;
pub mod stop;
pub mod uninstall;
pub mod verify;

use anyhow::Result;
pub use plan::*;

use crate::model::record::{Record, Removal};
use crate::model::{Metadata, Snapshot};
use crate::pool::{NamePath, Pool, Pools};

/// The pools that the user asked to change.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub name: Option<NamePath>,
    pub namespace: Option<String>,
    pub all: bool,
}

impl Choice {
    pub fn find<'a>(&self, snapshot: &'a Snapshot) -> Result<Pools<'a>> {
        Pools::find_for(snapshot, self.name.as_ref(), self.namespace.as_deref())
    }

    pub fn among<'p, 'a>(&self, pools: &'p Pools<'a>) -> Result<Vec<&'p Pool<'a>>> {
        let candidates = pools.select(self.name.as_ref())?;
        if self.all && pools.unsearched.is_none() {
            return Ok(candidates);
        }
        Ok(vec![pools.one(candidates)?])
    }

    /// The one pool, unless it is being uninstalled.
    pub fn staying<'p, 'a>(&self, pools: &'p Pools<'a>) -> Result<&'p Pool<'a>> {
        let pool = self.among(pools)?[0];
        refuse_if_leaving(pools.snapshot, pool.workload.metadata).map(|()| pool)
    }
}

/// A pool that has lost its class or its CPA's permissions would only seem to work.
fn refuse_if_leaving(snapshot: &Snapshot, workload: &Metadata) -> Result<()> {
    let path = workload.path();
    anyhow::ensure!(
        workload.label(Removal::KEY).is_none(),
        "{path} is being uninstalled. Finish that first:\n  {}",
        snapshot.warmpool(["uninstall", &path])
    );
    Ok(())
}

fn paths(pools: &[&Pool]) -> String {
    pools.iter().map(|pool| pool.path()).collect::<Vec<_>>().join(", ")
}
