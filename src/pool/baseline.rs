//! The size that a pool returns to when its schedule is removed.

use anyhow::Result;

use super::Pool;
use super::record::{Baseline, Record};
use super::schedule::ScheduleRecord;
use crate::autoscalers::cpa::Cpa;
use crate::objects::{ConfigMap, Kind, Metadata};
use crate::snapshot::{AskAll, Gap, Known, Snapshot};

/// Lists the objects that can carry the pool's [`Baseline`]. The first one holds its size.
///
/// Those are its CPAs' ConfigMaps, as far as they may be read, and then its workload.
pub fn list_carriers<'a>(snapshot: &'a Snapshot, pool: &Pool<'a>) -> Known<Vec<(Kind, &'a Metadata)>> {
    let find_config_map = |cpa: &Cpa| {
        let reference = cpa.config_map();
        let read = || snapshot.get::<ConfigMap>(&reference.namespace, &reference.name);
        match snapshot.aside_if(Gap::is_forbidden, read) {
            Err(error) if error.is_forbidden() || error.is_left_out() => Ok(None),
            found => found,
        }
    };
    let config_maps = pool.cpas.iter().map(find_config_map).ask_all()?.into_iter().flatten();
    let workload = (pool.workload.kind, pool.workload.metadata);
    Ok(config_maps.map(|config_map| (Kind::ConfigMap, &config_map.metadata)).chain([workload]).collect())
}

/// Finds the baseline on those objects. Without a schedule, it means that the pool has yet to return to it.
pub fn find_pending(snapshot: &Snapshot, pool: &Pool) -> Result<Option<i32>> {
    let records = list_carriers(snapshot, pool)?.into_iter().map(|(_, metadata)| Baseline::read(metadata));
    Ok(records.ask_all()?.into_iter().flatten().next().map(|record| record.replicas))
}

/// Finds the baseline wherever it is recorded.
pub fn find_recorded(snapshot: &Snapshot, pool: &Pool) -> Result<Option<i32>> {
    // The agent cannot write to the pool's ConfigMap, so a record there may have outlived its schedule.
    let config_map = pool.config.config_map.filter(|_| pool.config.may_have_schedule());
    let copy = config_map.map(|config_map| Baseline::read(&config_map.metadata)).transpose()?.flatten();
    let earlier = ScheduleRecord::read_baseline(pool.workload.metadata);
    Ok(find_pending(snapshot, pool)?.or(copy.map(|record| record.replicas)).or(earlier))
}
