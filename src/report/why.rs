//! Everything about one node: its state, the arithmetic behind it, and what keeps it.

use crate::pool::names::NoSuchNode;
use crate::text::Lines;
use anyhow::Result;
use serde::Serialize;

use super::fields::{NodeStatus, StartStatus};
use super::nodes::{judged_node, plain_node};
use super::status::ASSUMED_COMPLETE;
use crate::capacity::node_state::room_for;
use crate::capacity::release::{self, Release};
use crate::capacity::room::{Occupant, Role};
use crate::capacity::served::Starts;
use crate::capacity::start::{Start, StartChoice};
use crate::capacity::tally::Tally;
use crate::capacity::view::View;
use crate::objects::{Kind, Resources};
use crate::pool::Pool;
use crate::pool::names::node_by_name;
use crate::scheduling::affinity;
use crate::snapshot::{Known, Snapshot};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub node: String,
    /// One for each start that a pool of the node serves.
    pub pools: Vec<InPool>,
    pub room: Option<Ledger>,
    pub release: Option<Release>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InPool {
    /// `None` for a node outside any pool, judged for the start that `--for` names.
    pub pool: Option<String>,
    pub start: Option<StartStatus>,
    /// The free room, plus that of the placeholders which this start can preempt.
    pub room_for_starts: Option<Resources>,
    /// How many starts fit, warm or not.
    pub fits: Option<u32>,
    pub node: NodeStatus,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub allocatable: Resources,
    pub daemon_sets: Resources,
    pub pods: Resources,
    pub placeholders: Resources,
    pub free: Resources,
    pub occupants: Vec<Entry>,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub pod: String,
    pub role: Role,
    /// Promised room here by a preemption, but not yet bound.
    pub nominated: bool,
    pub requests: Resources,
}

pub fn explain(
    snapshot: &Snapshot,
    name: &str,
    namespace: Option<&str>,
    choice: &StartChoice,
) -> Result<Explanation> {
    snapshot.prefetch(&[Kind::PriorityClass, Kind::WorkspaceTemplate, Kind::NodePool]);
    let view = View::find(snapshot, namespace);
    let pools = &view.pools;
    let node = node_by_name(snapshot, name).map_err(|error| {
        match error.is::<NoSuchNode>() && !name.contains('/') {
            true => Lines::of(&error)
                .and("If it is a Space:")
                .with_command(&snapshot.warmpool(["why", &format!("workspace/{name}")]))
                .into(),
            false => error,
        }
    })?;
    let known_room = view.room(node);
    let room = known_room.as_ref().ok();

    let occupants = || room.iter().flat_map(|room| &room.occupants);
    let holds = |pool: &Pool| occupants().any(|it| pools.owner_of(it.pod) == Some(pool));
    let mut starts = Vec::new();
    let is_in = |pool: &&Pool| pool.doubt.is_none() && (affinity::matches(pool.spec(), node) || holds(pool));
    for pool in pools.select(None)?.into_iter().filter(is_in) {
        match Starts::of(&view, pool, choice)? {
            Ok(found) => starts.extend(found.served.into_iter().map(|start| (Some(pool.path()), Ok(start)))),
            Err(gap) => starts.push((Some(pool.path()), Err(gap))),
        }
    }
    let mut notes = Vec::new();
    if starts.is_empty() && pools.all_selected().is_ok() {
        let mismatch = |pool: &Pool| {
            Some(format!(
                "It is not in {}: it does not match {}.",
                pool.path(),
                affinity::mismatch(pool.spec(), node)?
            ))
        };
        notes.extend(pools.select(None)?.into_iter().filter_map(mismatch));
        notes.extend(notes.is_empty().then(|| "It is in no pool, since there is none.".into()));
        starts.extend(
            choice
                .object
                .as_ref()
                .map(|name| Start::named(&view, name))
                .transpose()?
                .map(|start| (None, Ok(start.resized(choice)))),
        );
    }
    notes.extend(snapshot.origin.assumed_complete.then(|| ASSUMED_COMPLETE.into()));

    let in_pool = |(pool, start): (Option<String>, Known<Start>)| {
        let Ok(start) = start else {
            return InPool { pool, start: None, room_for_starts: None, fits: None, node: plain_node(node) };
        };
        let tally = Tally::of(&view, start, &[node]);
        let (judged, start) = (&tally.judged[0], &tally.start);
        InPool {
            pool,
            room_for_starts: room.filter(|_| start.priority.is_ok()).map(|room| room_for(room, start)),
            fits: judged.fits.clone().ok(),
            node: judged_node(judged, start),
            start: Some(StartStatus::of(&tally, choice)),
        }
    };
    let entry = |it: &Occupant| Entry {
        pod: it.pod.metadata.path(),
        role: it.role,
        nominated: !it.pod.is_bound(),
        requests: it.footprint.clone(),
    };
    Ok(Explanation {
        node: node.name().into(),
        pools: starts.into_iter().map(in_pool).collect(),
        room: room.as_ref().map(|room| Ledger {
            allocatable: room.allocatable.clone(),
            daemon_sets: room.taken_by(|it| it.role == Role::PerNode),
            pods: room.taken_by(|it| it.role == Role::Other),
            placeholders: room.taken_by(|it| it.role == Role::Placeholder),
            free: room.free(),
            occupants: occupants().map(entry).collect(),
        }),
        release: release::of(&view, node).ok(),
        notes,
    })
}
