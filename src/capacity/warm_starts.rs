//! The warm starts of a pool.

use std::cmp::Reverse;
use std::rc::Rc;

use anyhow::Result;

use super::node_state::Judged;
use super::room::{Occupant, Room};
use super::served::Starts;
use super::start::{Start, StartChoice};
use super::tally::Tally;
use super::view::View;
use crate::autoscalers::karpenter;
use crate::objects::{Node, Resources};
use crate::pool::Pool;
use crate::pool::names::StartName;
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::{fit, requests};
use crate::snapshot::{Gap, Known, PastGap};

/// A pool with its starts, each counted on its nodes.
pub struct Capacity<'a> {
    pub pool: &'a Pool<'a>,
    /// The worst first, which gives the headline.
    served: Known<Vec<Tally<'a>>>,
    pub others: Vec<Tally<'a>>,
    /// The starts on its record that no longer exist.
    pub gone: Vec<StartName>,
    /// Its nodes, or those that are known to be among them.
    pub seen: Vec<&'a Node>,
    /// Why there may be more.
    unseen: Option<Gap>,
}

impl<'a> Capacity<'a> {
    pub fn of(view: &View<'a>, pool: &'a Pool<'a>, choice: &StartChoice) -> Result<Self> {
        let snapshot = view.snapshot;
        let (seen, unseen) = match pool.nodes(snapshot) {
            Ok(nodes) => (nodes, None),
            Err(gap) => {
                (matching_nodes(snapshot, pool.spec()).known_part().into_values().collect(), Some(gap))
            }
        };
        seen.iter().for_each(|node| drop(snapshot.ahead(|| view.room(node))));
        let count = |starts: Vec<Start>| {
            worst_first(starts.into_iter().map(|start| Tally::of(view, start, &seen)).collect())
        };
        let (served, others, gone) = match Starts::of(view, pool, choice)? {
            Ok(starts) => (Ok(count(starts.served)), snapshot.aside(|| count(starts.others)), starts.gone),
            Err(gap) => (Err(gap), Vec::new(), Vec::new()),
        };
        Ok(Self { pool, served, others, gone, seen, unseen })
    }

    /// On the nodes that were seen, which may not be all.
    pub fn served(&self) -> Known<&[Tally<'a>]> {
        self.served.as_deref().map_err(Clone::clone)
    }

    /// The start that is worst off.
    pub fn start(&self) -> Known<&Start> {
        Ok(&self.served()?[0].start)
    }

    pub fn nodes(&self) -> Known<&[&'a Node]> {
        self.unseen.clone().map_or(Ok(&self.seen), Err)
    }

    /// Every node for that start, though the state of some may be unknown.
    pub fn judged(&self) -> Known<&[Judged<'a>]> {
        self.nodes().and(self.served()).map(|served| served[0].judged.as_slice())
    }

    pub fn warm_starts(&self) -> Known<u32> {
        self.nodes().and(self.served())?[0].warm_starts()
    }
}

/// An unknown count comes before any other, and the larger start before one with the same count.
pub fn worst_first(mut tallies: Vec<Tally>) -> Vec<Tally> {
    tallies.sort_by_cached_key(|it| (it.warm_starts().ok(), Reverse(it.start.size())));
    tallies
}

/// The most placeholders that the present nodes and the NodePools' limits allow, if they set a bound.
pub fn most_placeholders<'a>(view: &View<'a>, pool: &Pool<'a>) -> Known<Option<u32>> {
    let (spec, requests) = (pool.spec(), requests::of_spec(pool.spec()));
    let fits =
        |room: Resources| fit::count(&room, &requests).min(if pool.is_one_per_node() { 1 } else { u32::MAX });
    let (nodes, rooms): (Vec<&Node>, Vec<Rc<Room>>) = view.suited(spec)?.into_iter().unzip();
    let makers = karpenter::serving(view.snapshot, spec, &nodes)?;
    let new_nodes: Option<Vec<u32>> =
        makers.iter().map(|it| karpenter::headroom(it, &nodes).nodes()).collect();
    let new_nodes = new_nodes.and_then(|counts| counts.into_iter().reduce(u32::saturating_add));
    let on_a_new_node = rooms.iter().map(|room| fits(room.beside_daemons())).max();
    let is_own = |it: &Occupant| view.pools.owner_of(it.pod) == Some(pool);
    let on_present: u32 = rooms.iter().map(|room| fits(room.free_without(is_own))).sum();
    Ok(new_nodes
        .zip(on_a_new_node)
        .map(|(nodes, each)| on_present.saturating_add(nodes.saturating_mul(each))))
}
