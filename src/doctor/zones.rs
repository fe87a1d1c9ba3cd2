//! Whether users' volumes are where the warm nodes are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::exam::{Exam, Fault, Verdict, applies_if, found};
use super::finding::Severity;
use super::warmth::{awaits_a_node, is_meant_to_be_warm};
use crate::capacity::hindrance::Hindrance;
use crate::capacity::node_state::{Judged, State, Warmth};
use crate::capacity::spaces::Placed;
use crate::capacity::warm_starts::Capacity;
use crate::capacity::{remedy, served, zones};
use crate::objects::{Node, PodSpec, Workspace};
use crate::pool::Pool;
use crate::scheduling::volumes::Reach;
use crate::scheduling::{self, Obstacle, admission};
use crate::snapshot::{AskAll, Known};
use crate::text;

/// A served start or some like Workspaces, with the pool that is best for them.
struct Users<'e, 'a> {
    pool: &'a Pool<'a>,
    start: Option<String>,
    spaces: &'a [&'a Workspace],
    spec: &'e PodSpec,
    reaches: &'e [Reach],
}

/// Those of one zone and one pool who have no warm node.
struct Stranded<'a> {
    pool: &'a Pool<'a>,
    names: BTreeSet<String>,
    /// Whether a node that could end it may be on its way for each.
    may_pass: bool,
}

pub fn uncovered<'a>(exam: &Exam<'a>) -> Verdict {
    let pools = Vec::from_iter(exam.capacities.iter().filter(|capacity| is_meant_to_be_warm(capacity)));
    applies_if(!pools.is_empty())?;
    let users = with_volumes(exam, &pools)?;
    applies_if(!users.is_empty())?;
    let (mut warm, mut unsettled) = (Vec::new(), Vec::new());
    for capacity in &pools {
        let nodes = warm_nodes(exam, capacity)?;
        if awaits_a_node(exam, capacity)? {
            unsettled.extend(nodes.clone());
        }
        warm.extend(nodes);
    }

    let mut stranded = BTreeMap::new();
    for Users { pool, start, spaces, spec, reaches } in users {
        let spec = admission::with_tolerations(exam.snapshot, spec)?;
        let suited = Vec::from_iter(warm.iter().copied().filter(|node| scheduling::suits(&spec, node)));
        // With no warm node anywhere, the zone is not the problem.
        if suited.is_empty() || suited.iter().any(|node| reaches.iter().all(|it| it.admits(node))) {
            continue;
        }
        let Some(zone) = reaches.iter().find_map(|reach| reach.zones().pop_first()) else { continue };
        let label = reaches.iter().find_map(|reach| reach.label_lacked_by(&suited));
        let entry = stranded.entry((zone, pool.path(), label));
        let entry = entry.or_insert(Stranded { pool, names: BTreeSet::new(), may_pass: true });
        entry.names.extend(spaces.iter().map(|it| it.start_name()).chain(start));
        entry.may_pass &= label.is_none() && unsettled.iter().any(|node| scheduling::suits(&spec, node));
    }
    let lacking = |path: &String| {
        let zones = stranded.keys().filter(|(_, own, label)| own == path && label.is_none());
        Vec::from_iter(zones.map(|(zone, ..)| (*zone).to_owned()))
    };
    found(stranded.iter().map(|((zone, path, label), Stranded { pool, names, may_pass })| {
        let names = text::some_of(&Vec::from_iter(names.clone()));
        let (message, fix) = match label {
            Some(key) => (
                format!("Its warm nodes lack label {key}, which the volumes of these need: {names}."),
                remedy::of(exam.snapshot, None, "", &Hindrance::VolumeLabel((*key).into())),
            ),
            None => (
                format!(
                    "No warm node is in this zone, to which the volumes of these are bound, so they start cold: {names}.{}",
                    if *may_pass { " A placeholder waits for a node, which may come here." } else { "" }
                ),
                remedy::cover(exam.snapshot, pool, &lacking(path)),
            ),
        };
        Fault::with_fix(format!("Zone {zone}"), message, fix).only(Severity::Info, *may_pass)
    }))
}

fn with_volumes<'e, 'a>(exam: &Exam<'a>, pools: &[&'e Capacity<'a>]) -> Known<Vec<Users<'e, 'a>>> {
    let spaces = pools.iter().map(|it| zones::spaces_by_place(exam.view, it.pool)).ask_all()?;
    let (mut users, mut index) = (Vec::<Users>::new(), HashMap::<*const Placed, usize>::new());
    for (Capacity { pool, .. }, spaces) in pools.iter().zip(spaces) {
        for (spec, placed) in spaces {
            let at = *index.entry(placed).or_insert_with(|| {
                users.push(Users {
                    pool,
                    start: None,
                    spaces: &placed.members,
                    spec,
                    reaches: &placed.reaches,
                });
                users.len() - 1
            });
            let best = &mut users[at].pool;
            *best = std::cmp::max_by_key(*best, *pool, |it| served::closeness(exam.snapshot, it, spec));
        }
    }
    for capacity in pools {
        users.extend(capacity.served()?.iter().map(|it| &it.start).map(|start| Users {
            pool: capacity.pool,
            start: Some(start.name()),
            spaces: &[],
            spec: &start.spec,
            reaches: &start.volumes,
        }));
    }
    users.retain(|it| !it.reaches.is_empty());
    Ok(users)
}

fn warm_nodes<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Known<Vec<&'a Node>> {
    // A node that only the start's own volume rules out is warm for others.
    let is_warm = |it: &&Judged| {
        matches!(it.warmth, Ok(Warmth::Blocked(Obstacle::Volume { .. })))
            || it.is(State::Warm)
            || it.is(State::Warming)
    };
    let all = exam.judged(capacity)?.iter().chain(capacity.served()?.iter().flat_map(|it| &it.judged));
    Ok(all.filter(is_warm).map(|it| it.node).collect())
}
