//! Tells a plan's reader when what it leaves to the agent will not happen.

use super::plan::Plan;
use super::warning::Concern;
use crate::pool::Pool;
use crate::pool::agent_access::{self, AgentBlocker, AgentTasks};
use crate::pool::heartbeat::Heartbeat;
use crate::pool::installed_agent::format_absent_agent_advice;
use crate::snapshot::Snapshot;

pub fn warn_if_no_agent(plan: &mut Plan, snapshot: &Snapshot, pool: &Pool, tasks: &AgentTasks) {
    const STAKE: &str = "nothing happens by the clock";
    let (blocker, heartbeat) =
        snapshot.aside(|| (agent_access::find_blocker(snapshot, pool, tasks), Heartbeat::of(snapshot, pool)));
    let text = match (blocker, heartbeat.map(|heartbeat| heartbeat.absence(snapshot.now()))) {
        (Ok(Some(AgentBlocker { reason, fix })), _) => {
            format!("{reason}, so {STAKE} for {} until you run `{fix}`.", pool.path())
        }
        (_, Ok(None)) => return,
        (_, Ok(Some(absence))) => {
            format!("{absence}. Without one, {STAKE}. {}", format_absent_agent_advice(snapshot))
        }
        (_, Err(_)) => format!("Whether an agent runs could not be read. Without one, {STAKE}."),
    };
    plan.warn(Concern::NoAgent, text);
}
