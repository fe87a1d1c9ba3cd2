//! What happens to pools: their nodes, their warm starts and CPA's target.

use anyhow::Result;

use super::answer::{Preview, Request};
use super::effect::{Effect, Outcome};
use super::nodes::{Changed, Comparison};
use super::pods;
use super::reasons::{BeforeAndAfter, PoolChange, Why};
use crate::autoscalers::cpa::Cpa;
use crate::capacity::room::Room;
use crate::capacity::served::{self, Starts};
use crate::capacity::start::{Start, StartChoice};
use crate::capacity::tally::Tally;
use crate::capacity::view::View;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{Kind, Node, Pod};
use crate::pool::Pool;
use crate::scheduling::owner::{Owner, Owners};
use crate::scheduling::{affinity, fit, requests};
use crate::snapshot::{AskAll, Known, PastGap, Scope};

pub fn add_effects<'a>(
    preview: &mut Preview,
    comparison: &'a Comparison,
    owners: &Owners,
    view: &'a View<'a>,
    request: &Request,
) -> Result<()> {
    let pools = &view.pools;
    // The gap is noted, and the pools that were found are still judged.
    drop(pools.all_selected());
    let selected: Vec<&Pool> = pools.select(None)?.into_iter().filter(|pool| pool.doubt.is_none()).collect();
    for (pool, choice) in selected.iter().zip(served::choices(view, &selected, &request.start)?) {
        let targets = pool.cpas.iter().filter_map(|cpa| target_change(cpa, comparison)).collect();
        let change = PoolChange { targets, ..capacity_change(pool, view, comparison, owners, &choice)? };
        if change != PoolChange::default() {
            let (workload, warm_starts) = (&pool.workload, change.warm_starts);
            let effect =
                Effect::new(Outcome::PoolChanged, workload.kind, workload.metadata, Why::Pool(change));
            preview.effects.push(Effect { warm_starts, ..effect.owned_by(Some(Owner::top_of(workload))) });
        }
    }
    Ok(())
}

fn capacity_change<'a>(
    pool: &'a Pool<'a>,
    view: &View<'a>,
    comparison: &'a Comparison,
    owners: &Owners,
    choice: &StartChoice,
) -> Result<PoolChange> {
    let snapshot = view.snapshot;
    let placeholders = pool.pods(snapshot).known_part();
    let on = |node: &Changed| {
        placeholders.iter().filter(|pod| pod.spec.node_name == node.before.name()).collect::<Vec<_>>()
    };
    let was_member = |node: &Changed| affinity::matches(pool.spec(), node.before) || !on(node).is_empty();
    let is_member = |node: &Changed| {
        affinity::matches(pool.spec(), &node.after)
            || on(node).iter().any(|pod| !is_removed(pod, node, owners))
    };
    let involved: Vec<&Changed> =
        comparison.changed.iter().filter(|node| was_member(node) || is_member(node)).collect();
    if involved.is_empty() {
        return Ok(PoolChange::default());
    }

    let gain_of = |start: &Start| {
        // Where starts limit each other across nodes, the others count too.
        let others = if start.neighbours.couples_nodes() || start.exclusive.is_some() {
            pool.nodes(snapshot)?
        } else {
            Vec::new()
        };
        let others =
            || others.iter().filter(|node| !comparison.is_changed(node)).map(|node| (*node, view.room(node)));
        let before =
            involved.iter().filter(|node| was_member(node)).map(|node| (node.before, view.room(node.before)));
        let after = involved.iter().filter(|node| is_member(node)).map(|node| {
            (&node.after, view.room(node.before).map(|room| room_after(&room, node, view, owners).into()))
        });
        let count = |rooms| Tally::in_rooms(view, start.clone(), rooms).warm_starts().map(i64::from);
        let (before, after) =
            (count(before.chain(others()).collect()), count(after.chain(others()).collect()));
        Known::Ok((start.name(), after? - before?))
    };
    let gains =
        Starts::of(view, pool, choice)?.and_then(|starts| starts.served.iter().map(gain_of).ask_all());
    // The start that loses most, or with no loss, gains most.
    let (start, gain) =
        gains.ok().and_then(|all| all.into_iter().min_by_key(|(_, gain)| (*gain.min(&0), -gain))).unzip();
    let [leaving, joining] = [true, false].map(|was| {
        let moves = |node: &&&Changed| {
            [node.before, &node.after].map(|node| affinity::matches(pool.spec(), node)) == [was, !was]
        };
        involved.iter().filter(moves).map(|node| node.before.name().to_owned()).collect::<Vec<_>>()
    });
    if leaving.is_empty() && joining.is_empty() && gain.is_none_or(|gain| gain == 0) {
        return Ok(PoolChange::default());
    }
    // Only now are the pods of the pool's other nodes worth reading. They do not decide the harm.
    let capacity = snapshot.aside(|| Capacity::of(view, pool, choice))?;
    let served = capacity.nodes().and(capacity.served()).unwrap_or(&[]);
    let before = served.iter().find(|it| Some(it.start.name()) == start).and_then(|it| it.warm_starts().ok());
    let after = before.zip(gain).and_then(|(before, gain)| u32::try_from(i64::from(before) + gain).ok());
    let warm_starts = Some(BeforeAndAfter { before, after, gain, drops: gain.is_some_and(|gain| gain < 0) });
    Ok(PoolChange {
        start: start.filter(|_| served.len() > 1),
        warm_starts,
        leaving,
        joining,
        targets: Vec::new(),
    })
}

fn is_removed(pod: &Pod, node: &Changed, owners: &Owners) -> bool {
    pods::fate(pod, node, owners, || None).is_some_and(|(outcome, ..)| outcome == Outcome::RemovedNow)
}

/// DaemonSet pods come and go with the change. Other evicted pods stay counted, since they need room somewhere.
fn room_after<'a>(room: &Room<'a>, node: &Changed, view: &View, owners: &Owners) -> Room<'a> {
    let mut room = room.clone();
    room.occupants.retain(|it| !(it.pod.is_per_node() && is_removed(it.pod, node, owners)));
    let sets = view.snapshot.workloads(Kind::DaemonSet, Scope::all()).known_part();
    for set in pods::created_on(node, &sets, &room.pods, owners) {
        room.allocatable.subtract(&fit::with_slot(&requests::of_spec(set.spec())));
    }
    room
}

fn target_change(cpa: &Cpa, comparison: &Comparison) -> Option<[i64; 2]> {
    let selector = cpa.node_selector().ok()?;
    let selects = |node: &&Node| selector.matches(&node.metadata.labels);
    comparison.changed.iter().find(|node| selects(&node.before) != selects(&&node.after))?;

    let (before, params) = (cpa.nodes(comparison.snapshot), cpa.params(comparison.snapshot));
    let (before, params) = (before.ok()?, params.ok()?.ok()?);
    let kept = before.iter().copied().filter(|node| !comparison.is_changed(node));
    let after: Vec<&Node> =
        kept.chain(comparison.changed.iter().map(|node| &node.after).filter(selects)).collect();
    let [before, after] = [before, after].map(|nodes| params.target(&nodes));
    (before != after).then_some([before, after])
}
