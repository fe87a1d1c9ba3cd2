//! The Lease by which an agent shows that it runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pool;
use super::installed_agent::{AGENT, InstalledAgent};
use super::record::Record;
use crate::objects::{Lease, SignedDuration, Timestamp};
use crate::snapshot::{Known, Scope, Snapshot};
use crate::text;

/// Several passes of an agent.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(3);

/// On the Lease: how the last pass went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// The only namespace that the agent looks in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Why it could not follow a pool, by the pool's path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub failures: BTreeMap<String, String>,
    /// Whether it was a `--once` with no pass shortly before it, so that no further one can be counted on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub single: bool,
    /// The agent's version. Release 0.2.0, which reads no ConfigMap of a pool, did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

impl Record for Pass {
    const KEY: &str = "kubectl-warmpool/agent";

    fn label(&self) -> String {
        "true".into()
    }
}

/// What is known of the agent that looked at a pool last.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub last_seen: Option<Timestamp>,
    pub running: bool,
    /// Why it could not follow this pool.
    pub failure: Option<String>,
    /// Whether it is of a release that reads no ConfigMap of a pool.
    #[serde(skip)]
    pub is_outdated: bool,
    /// Whether it is another than the installed agent, whose permissions then do not matter.
    #[serde(skip)]
    pub is_external: bool,
}

/// Whether an agent of release 0.2.0 has made a pass in the last week, as one outside the cluster may.
///
/// That release put its Lease in the namespace of its context, so the likely ones are searched.
pub fn has_outdated_agent(snapshot: &Snapshot, pool: &Pool) -> Known<bool> {
    let namespaces = ["default", &snapshot.origin.namespace, pool.namespace()];
    let is_outdated = |lease: &&Lease| {
        let is_recent = |renewed| snapshot.now().duration_since(renewed) < SignedDuration::from_hours(7 * 24);
        namespaces.contains(&lease.metadata.namespace.as_str())
            && Pass::read(&lease.metadata).is_ok_and(|pass| pass.is_some_and(|pass| pass.release.is_none()))
            && lease.spec.renew_time.parse().is_ok_and(is_recent)
    };
    Ok(snapshot.list::<Lease>(Scope::all().named(AGENT))?.iter().any(is_outdated))
}

impl Heartbeat {
    /// Reads the Leases that count for `pool`: the installed agent's, and one in the pool's own namespace.
    pub fn of(snapshot: &Snapshot, pool: &Pool) -> Known<Self> {
        let (installed, leases) =
            (InstalledAgent::find(snapshot), snapshot.list::<Lease>(Scope::all().named(AGENT)));
        let agent_namespace = installed.as_ref().ok().and_then(Option::as_ref).map(|agent| agent.namespace);
        let read_lease = |lease: &Lease| {
            let is_external = agent_namespace != Some(&lease.metadata.namespace);
            let record = Pass::read(&lease.metadata).ok()?;
            let is_outdated = record.as_ref().is_some_and(|pass| pass.release.is_none());
            let mut pass = record.unwrap_or_default();
            let renewed: Timestamp = lease.spec.renew_time.parse().ok()?;
            let age = snapshot.now().duration_since(renewed);
            // A `renewTime` in the future would count as a running agent until that time.
            let counts = (!is_external || (lease.metadata.namespace == pool.namespace() && age > -PATIENCE))
                && pass.namespace.is_none_or(|namespace| namespace == pool.namespace());
            counts.then(|| Self {
                last_seen: Timestamp::from_second(renewed.as_second()).ok(),
                running: age < PATIENCE && !pass.single,
                failure: pass.failures.remove(&pool.path()),
                is_outdated,
                is_external,
            })
        };
        let latest =
            leases?.into_iter().filter_map(read_lease).max_by_key(|beat| (beat.running, beat.last_seen));
        let heartbeat = latest.unwrap_or_default();
        if heartbeat.running { Ok(heartbeat) } else { installed.map(|_| heartbeat) }
    }

    /// `None` while one runs.
    pub fn absence(&self, now: Timestamp) -> Option<String> {
        match self.last_seen {
            _ if self.running => None,
            Some(seen) if now.duration_since(seen) < PATIENCE => {
                Some("An agent has made one pass, and none keeps running".into())
            }
            Some(seen) => {
                Some(format!("No agent has been seen for {}", text::span(now.duration_since(seen))))
            }
            None => Some("No agent has been seen".into()),
        }
    }
}
