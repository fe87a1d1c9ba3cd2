//! What `status` and `schedule` report of a pool's times.

use anyhow::{Context, Result};
use serde::Serialize;

use crate::pool::agent_access::{self, AgentBlocker, AgentTasks};
use crate::pool::boost::Phase;
use crate::pool::boost::{Boost, Terms};
use crate::pool::discovery::{CANNOT_LOOK, Pools};
use crate::pool::heartbeat::Heartbeat;
use crate::pool::names::NamePath;
use crate::pool::problem::Problem;
use crate::pool::time::week::{Schedule, Transition, Week};
use crate::pool::timing::{self, Due};
use crate::pool::{Pool, validation};
use crate::snapshot::{PastGap, Snapshot};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Times {
    pub schedule: Option<ScheduleStatus>,
    /// Why the pool's schedule cannot be followed.
    pub schedule_error: Option<String>,
    pub boosts: Option<Vec<BoostStatus>>,
    /// Only for a pool that needs one.
    pub agent: Option<AgentStatus>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    #[serde(flatten)]
    pub schedule: Schedule,
    pub due: u16,
    pub next: Option<Transition>,
    /// Whether a pause by hand outranks it.
    pub rests: bool,
    pub placeholder_hours: f64,
}

#[derive(Debug, Serialize)]
pub struct BoostStatus {
    pub name: String,
    pub phase: Phase,
    /// Its placeholders that no user has taken, and how many of them are Ready.
    pub left: Option<usize>,
    pub ready: Option<usize>,
    #[serde(flatten)]
    pub terms: Terms,
}

#[derive(Debug, Serialize)]
pub struct AgentStatus {
    #[serde(flatten)]
    pub heartbeat: Heartbeat,
    #[serde(skip)]
    pub absence: Option<String>,
    /// Why it could not act on this pool, whether or not it runs.
    pub blocker: Option<AgentBlocker>,
}

impl Times {
    pub fn of(snapshot: &Snapshot, pool: &Pool) -> Self {
        let (now, schedule, boosts) =
            (snapshot.now(), pool.config.schedule(), Boost::all_of(snapshot, pool).ok());
        let tasks = AgentTasks::from_pool(snapshot, pool);
        let describe_agent = || {
            let blocker = agent_access::find_blocker(snapshot, pool, &tasks).known_part();
            let heartbeat = Heartbeat::of(snapshot, pool).ok()?;
            Some(AgentStatus { absence: heartbeat.absence(now), heartbeat, blocker })
        };
        let of_schedule = |week: &Week| {
            let (line, placeholder_hours) = (week.around(now), week.placeholder_hours());
            let rests = Due::compute(snapshot, pool).is_ok_and(|due| due == Due::Nothing);
            let schedule =
                Schedule { week: week.clone(), before: timing::compute_baseline(snapshot, pool).ok() };
            ScheduleStatus { due: line.due(), next: line.next(), rests, placeholder_hours, schedule }
        };
        let of_boost = |boost: Boost| {
            let left = boost.left(snapshot).ok();
            BoostStatus {
                name: boost.job.metadata.name.clone(),
                phase: boost.phase(now),
                left: left.as_ref().map(Vec::len),
                ready: left.map(|pods| pods.iter().filter(|pod| pod.is_ready()).count()),
                terms: boost.terms,
            }
        };
        Self {
            schedule_error: schedule.as_ref().err().map(|error| format!("{error:#}")),
            schedule: schedule.ok().flatten().map(of_schedule),
            boosts: boosts.map(|all| all.into_iter().map(of_boost).collect()),
            agent: (!tasks.is_empty()).then(describe_agent).flatten(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Schedules {
    pub pools: Vec<PoolTimes>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct PoolTimes {
    pub namespace: String,
    pub name: String,
    pub errors: Vec<Problem>,
    #[serde(flatten)]
    pub times: Times,
}

pub fn schedules(snapshot: &Snapshot, name: Option<&NamePath>, namespace: Option<&str>) -> Result<Schedules> {
    let pools = Pools::find(snapshot, name.map_or(Ok(namespace), |name| name.pool_namespace_or(namespace))?);
    let selected = pools.select(name)?;
    if selected.is_empty() {
        pools.all_selected().context(CANNOT_LOOK)?;
    }
    let of_pool = |pool: &&Pool| PoolTimes {
        namespace: pool.namespace().into(),
        name: pool.workload.metadata.name.clone(),
        errors: validation::list_errors(snapshot, pool),
        times: Times::of(snapshot, pool),
    };
    Ok(Schedules {
        pools: selected.iter().map(of_pool).collect(),
        notes: Vec::from_iter(selected.is_empty().then(|| pools.none_found())),
    })
}
