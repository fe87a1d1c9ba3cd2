//! Whether the agent can act on a pool, going by RBAC as it is now.

use serde::Serialize;

use super::boost::{Boost, Phase};
use super::heartbeat::Heartbeat;
use super::installed_agent::{Follows, InstalledAgent};
use super::{Pool, timing};
use crate::objects::{Kind, ObjectRef};
use crate::snapshot::{Known, PastGap, Snapshot};
use crate::text;

/// What an agent has to do for a pool.
#[derive(Default)]
pub struct AgentTasks {
    pub resizes_pool: bool,
    pub reads_config_map: bool,
    /// The Jobs of the boosts that it has to start.
    pub jobs: Vec<ObjectRef>,
}

impl AgentTasks {
    /// Lists what the pool's stored configuration, pause and boosts call for.
    pub fn from_pool(snapshot: &Snapshot, pool: &Pool) -> Self {
        let is_planned = |boost: &Boost| matches!(boost.phase(snapshot.now()), Phase::Planned | Phase::Due);
        let boosts = Boost::all_of(snapshot, pool).known_part().into_iter().filter(is_planned);
        Self {
            resizes_pool: pool.is_timed() || timing::is_halfway(pool),
            reads_config_map: pool.config.may_have_schedule() && !pool.config.is_schedule_on_workload,
            jobs: boosts.map(|boost| boost.job.reference()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.resizes_pool && self.jobs.is_empty()
    }
}

/// Why the agent cannot do its tasks, and the command that changes that.
#[derive(Clone, Debug, Serialize)]
pub struct AgentBlocker {
    pub reason: String,
    pub fix: String,
}

/// Finds what keeps the agent from `tasks`. With no agent at all there is no blocker.
pub fn find_blocker(snapshot: &Snapshot, pool: &Pool, tasks: &AgentTasks) -> Known<Option<AgentBlocker>> {
    let heartbeat = Heartbeat::of(snapshot, pool);
    let installed = InstalledAgent::find(snapshot)?;
    let required = (pool.parts().filter(|_| tasks.resizes_pool).chain(tasks.jobs.clone()))
        .map(|object| ("patch", object))
        .chain(
            tasks.reads_config_map.then(|| ("list", ObjectRef::new(Kind::ConfigMap, pool.namespace(), ""))),
        );
    let missing =
        installed.as_ref().map(|agent| agent.list_missing_permissions(snapshot, required)).transpose();
    let heartbeat = heartbeat?;
    let is_outdated = heartbeat.running && heartbeat.is_outdated && tasks.reads_config_map;
    let missing =
        if heartbeat.running && heartbeat.is_external { Vec::new() } else { missing?.unwrap_or_default() };
    let reason = match &missing[..] {
        _ if is_outdated => {
            "The agent is of release 0.2.0, which reads no schedule from a ConfigMap".to_owned()
        }
        [] => return Ok(None),
        missing => format!("The installed agent may not {}", text::joined(missing, ", or ")),
    };
    let limit = Follows::from_cluster(snapshot).only;
    let mut arguments = vec!["agent".to_owned(), "install".to_owned()];
    if !limit.is_empty() && !limit.contains(&pool.path()) {
        arguments.extend(limit.into_iter().chain([pool.path()]));
    }
    arguments.extend(["--image", "IMAGE"].into_iter().filter(|_| is_outdated).map(String::from));
    Ok(Some(AgentBlocker { reason, fix: snapshot.warmpool(arguments.iter().map(String::as_str)) }))
}
