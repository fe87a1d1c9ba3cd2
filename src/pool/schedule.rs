//! A pool's schedule, as release 0.2.0 stored it on the workload.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::record::{Record, validate_replicas};
use super::time::week::Week;
use crate::objects::Metadata;

/// It is followed until a command moves it to the pool's ConfigMap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRecord {
    #[serde(flatten)]
    pub week: Week,
    /// The floor that the pool had before its first schedule.
    pub before: i32,
}

impl Record for ScheduleRecord {
    const KEY: &str = "kubectl-warmpool/schedule";

    /// With a checksum, so that an older schedule which `rollout undo` brings back is not followed.
    fn label(&self) -> String {
        format!("{}.{:08x}", self.before, crc32fast::hash(self.annotation().as_bytes()))
    }

    /// A lost annotation is an error, since the pool would keep its size indefinitely.
    fn from_labels(_: &str, _: Option<&str>) -> Result<Option<Self>> {
        bail!("the schedule has been lost or edited, as by `kubectl rollout undo`; set it again, or clear it")
    }

    fn validate(&self) -> Result<()> {
        self.week.validate().and(validate_replicas(self.before))
    }
}

impl ScheduleRecord {
    /// Reads `before` from the label, which has it even if the annotation is lost.
    pub fn read_baseline(metadata: &Metadata) -> Option<i32> {
        let replicas = metadata.label(Self::KEY)?.split('.').next()?.parse().ok();
        replicas.filter(|replicas| validate_replicas(*replicas).is_ok())
    }
}
