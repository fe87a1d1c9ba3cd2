//! What `status` reports. Tables, JSON and YAML all show these values; `None` is unknown.

use std::collections::BTreeMap;

use serde::Serialize;

use super::timed::Times;
use crate::capacity::images::Presence;
use crate::capacity::next_start::Verdict;
use crate::capacity::node_state::State;
use crate::capacity::start::StartChoice;
use crate::capacity::tally::Tally;
use crate::objects::{Kind, Resources, Taint};
use crate::pool::candidate::Candidate;
use crate::pool::problem::Problem;
use crate::pool::record::Pause;
use crate::scheduling::priority::Priority;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub context: Option<String>,
    /// The fewest in any group.
    pub warm_starts: Option<u32>,
    /// Whether that is only an upper bound.
    pub at_most: bool,
    pub groups: Vec<GroupStatus>,
    pub pools: Vec<PoolStatus>,
    pub candidates: Vec<Candidate>,
    /// The ConfigMaps and boosts that belong to no pool.
    pub orphans: Vec<Problem>,
    /// The nodes that `-l` selects, when there is no pool.
    pub nodes: Vec<NodeStatus>,
    pub capacity_buffers: Vec<BufferStatus>,
    pub notes: Vec<String>,
}

/// The pools that serve one start. A node in several counts once.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    pub start: String,
    pub pools: Vec<String>,
    pub warm_starts: Option<u32>,
    pub at_most: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartRow {
    pub name: String,
    pub served: bool,
    pub warm_starts: Option<u32>,
    pub at_most: bool,
    pub next_start: Option<Verdict>,
    pub next_start_reason: Option<String>,
    /// Nodes with no zone are under the empty name.
    pub by_zone: BTreeMap<String, Option<u32>>,
    pub requests: Resources,
    pub images: Vec<String>,
    pub not_modelled: Vec<&'static str>,
}

/// A user who has not started yet.
#[derive(Debug, Serialize)]
pub struct UserStatus {
    pub object: String,
    pub phase: &'static str,
    pub cause: Option<String>,
    pub code: Option<&'static str>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    pub namespace: String,
    pub name: String,
    pub kind: Kind,
    pub desired: i32,
    pub ready: i32,
    pub paused: bool,
    pub pause: Option<Pause>,
    /// Why it will not be a pool once it is resumed.
    pub doubt: Option<String>,
    /// The command that ends the pause.
    pub resume: Option<String>,
    #[serde(flatten)]
    pub times: Times,
    pub unfinished: Vec<UnfinishedStatus>,
    /// Its invalid records and configuration.
    pub errors: Vec<Problem>,
    pub warm_starts: Option<u32>,
    pub at_most: bool,
    pub starts: Vec<StartRow>,
    pub zones: Vec<ZoneStatus>,
    pub next_start: Option<Verdict>,
    pub next_start_reason: Option<String>,
    pub next_start_code: Option<&'static str>,
    pub start: Option<StartStatus>,
    /// Unscheduled pods that could use the pool's nodes.
    pub waiting: Option<Vec<String>>,
    pub users: Option<Vec<UserStatus>>,
    pub priority_class: ClassStatus,
    pub cpa: Option<CpaStatus>,
    pub node_pools: Option<Vec<NodePoolStatus>>,
    pub pending: Option<Vec<PendingStatus>>,
    /// Why the API server refuses new placeholders.
    pub refused: Option<String>,
    pub nodes: Vec<NodeStatus>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ZoneStatus {
    pub zone: Option<String>,
    pub warm_starts: Option<u32>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartStatus {
    pub source: String,
    #[serde(skip)]
    pub is_like_placeholder: bool,
    pub requests: Resources,
    pub requests_overridden: bool,
    pub images: Vec<String>,
    pub priority: Option<Priority>,
    pub not_modelled: Vec<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct ClassStatus {
    pub name: Option<String>,
    pub value: Option<i32>,
    pub missing: Option<bool>,
}

#[derive(Debug, Serialize)]
pub struct CpaStatus {
    pub namespace: String,
    pub name: String,
    pub running: bool,
    pub mode: Option<&'static str>,
    pub floor: Option<i64>,
    /// Whether it has a ceiling at all.
    pub capped: Option<bool>,
    pub ceiling: Option<i64>,
    pub target: Option<i64>,
    /// Why CPA rejects its flags or parameters.
    pub error: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    pub name: String,
    pub limits: Vec<LimitStatus>,
    /// How many more nodes the limits allow, if that can be told.
    pub more_nodes: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct LimitStatus {
    pub resource: String,
    pub used: String,
    pub limit: String,
}

#[derive(Debug, Serialize)]
pub struct UnfinishedStatus {
    pub what: String,
    pub code: &'static str,
    pub finish: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct PendingStatus {
    pub name: String,
    pub cause: String,
    pub code: &'static str,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub name: String,
    pub state: Option<State>,
    pub reason: Option<String>,
    pub code: Option<&'static str>,
    pub zone: Option<String>,
    pub instance_type: Option<String>,
    pub disk_pressure: Option<bool>,
    pub taints: Option<Vec<TaintStatus>>,
    pub image: Option<Presence>,
    pub warm_starts: Option<u32>,
    pub placeholders: Option<usize>,
    pub capacity: Option<Usage>,
}

/// A taint with all three fields, even an empty value.
#[derive(Debug, Serialize)]
pub struct TaintStatus {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub allocatable: Resources,
    pub used: Resources,
    pub placeholders: Resources,
    /// The resource that runs out first for this start.
    pub scarcest: String,
}

#[derive(Debug, Serialize)]
pub struct BufferStatus {
    pub namespace: String,
    pub name: String,
    pub replicas: Option<i32>,
}

impl Status {
    /// Lists the invalid records and configuration, which fail the command after it has shown the rest.
    pub fn list_errors(&self) -> impl Iterator<Item = &Problem> {
        self.pools
            .iter()
            .flat_map(|pool| &pool.errors)
            .chain(self.orphans.iter().filter(|orphan| orphan.is_invalid()))
    }
}

impl From<&Taint> for TaintStatus {
    fn from(taint: &Taint) -> Self {
        Self { key: taint.key.clone(), value: taint.value.clone(), effect: taint.effect.clone() }
    }
}

impl From<&TaintStatus> for Taint {
    fn from(taint: &TaintStatus) -> Self {
        Self { key: taint.key.clone(), value: taint.value.clone(), effect: taint.effect.clone() }
    }
}

impl StartStatus {
    pub fn of(tally: &Tally, choice: &StartChoice) -> Self {
        let start = &tally.start;
        Self {
            source: start.name(),
            is_like_placeholder: start.source.is_none(),
            requests: start.requests.clone(),
            requests_overridden: choice.requests.is_some(),
            images: start.images.clone(),
            priority: start.priority.clone().ok(),
            not_modelled: tally.not_modelled(),
        }
    }
}
