//! What to make of the objects that are there already under the names that `install` would use.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::autoscalers::cpa::Cpa;
use crate::change::containers;
use crate::change::difference::{self, Difference, Part};
use crate::change::manifest::Manifest;
use crate::change::plan::Plan;
use crate::change::warning::Concern;
use crate::objects::{Kind, Metadata, ObjectRef, raw};
use crate::pool::discovery::Pools;
use crate::pool::record::{Install, Pause, Record};
use crate::snapshot::Inquiry;
use crate::text;

/// The manifests whose objects do not exist. The plan is told where the others differ from theirs.
pub fn lacking<'m>(
    plan: &mut Plan,
    pools: &Pools,
    workload: &ObjectRef,
    all: &'m [Manifest],
) -> Result<Vec<&'m Manifest>> {
    const ADVICE: &str = "choose another NAME or namespace";
    let snapshot = pools.snapshot;
    if let Some(twin) = pools.get(&ObjectRef { kind: Kind::StatefulSet, ..workload.clone() }) {
        bail!("{} is a pool of that name already; {ADVICE}", twin.workload.reference());
    }
    let wholes: Vec<_> =
        all.iter().map(|(object, _)| snapshot.inquire(Inquiry::Whole(object.clone()))).collect();
    let (mut lacking, mut drift) = (Vec::new(), Vec::new());
    for (entry @ (object, manifest), live) in all.iter().zip(wholes) {
        let (live, is_shared) = (live?, matches!(object.kind, Kind::Namespace | Kind::PriorityClass));
        let metadata = Metadata::of_whole(live);
        if live.is_null() {
            lacking.push(entry);
        } else if metadata.is_deleting() {
            bail!("{object} is being deleted; wait until it is gone");
        } else if !containers::is_ours(&metadata.labels) {
            bail!("{object} exists, and was not made by install; {ADVICE}");
        } else if is_another_pools(pools, workload, object, &metadata) {
            bail!("{object} exists, and belongs to another pool; {ADVICE}");
        } else if !is_shared {
            drift.extend(
                differences(object, manifest, live)
                    .iter()
                    .map(|it| format!("{object}: {}", it.as_surprise())),
            );
        }
    }
    // Without the pool, these are what an earlier one left, and the flags would have no effect on them.
    if let Some(first) = drift.first().filter(|_| lacking.iter().any(|(object, _)| object == workload)) {
        bail!("an earlier install has left objects with other settings ({first}); remove them, or {ADVICE}");
    }
    if !drift.is_empty() {
        plan.warn(Concern::PoolDiffers, format!(
            "{} exists, and differs from what these flags give. `install` does not change it; `set` and `scale` do. {}.",
            workload.path(),
            text::some_of(&drift)
        ));
    }
    Ok(lacking)
}

/// The CPA of pool `a` is named `a-cpa`, and so can another pool be.
fn is_another_pools(pools: &Pools, workload: &ObjectRef, object: &ObjectRef, live: &Metadata) -> bool {
    let serves_others = |cpa: &&Cpa| !cpa.targets().contains(workload);
    match object.kind {
        Kind::Deployment if object == workload => {
            live.label(Install::KEY).is_none() && pools.get(object).is_none()
        }
        Kind::Deployment => {
            !pools.cpas.iter().any(|cpa| cpa.workload.reference() == *object && !serves_others(&cpa))
        }
        Kind::ConfigMap => {
            pools.get(workload).is_none()
                && pools.cpas.iter().filter(serves_others).any(|cpa| cpa.config_map() == *object)
        }
        _ => false,
    }
}

/// Where the live object lacks what the manifest sets, or has other containers. The server adds defaults.
fn differences(object: &ObjectRef, manifest: &Value, live: &Value) -> Vec<Difference> {
    let mut found = difference::between(&[], manifest, live);
    // CPA or a pause sets these.
    let is_scaled = live["metadata"]["labels"][Pause::KEY].is_string()
        || Install::read(&Metadata::of_whole(live)).ok().flatten().is_some_and(|it| it.has_cpa());
    found.retain(|it| {
        let is_added = matches!(it.path.last(), Some(Part::Named(_)))
            || ["resources", "nodeSelector", "affinity", "tolerations"]
                .iter()
                .any(|field| it.is_under(field))
            || object.kind == Kind::ConfigMap;
        let differs = if it.old.is_null() { is_added } else { !raw::is_part_of(&it.old, &it.new) };
        differs && it.path[0] != Part::Field("metadata".into()) && !(is_scaled && it.is_under("replicas"))
    });
    found
}
