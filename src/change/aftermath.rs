//! What taking placeholders away means for their nodes and for the Spaces on them.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::Plan;
use super::warning::Concern;
use crate::autoscalers::karpenter::{DO_NOT_DISRUPT, shields_node};
use crate::capacity::node_state::State;
use crate::capacity::release::{self, Fate, Release};
use crate::capacity::room::Role;
use crate::capacity::start::StartChoice;
use crate::capacity::view::View;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{NODEPOOL_LABEL, Node, Pod};
use crate::pool::Pool;
use crate::scheduling::owner;
use crate::snapshot::{Known, PastGap, Snapshot};
use crate::text::{self, Lines};

/// Tells the plan's reader what is left once these pools' placeholders and CPAs, and the `stopped` pods, have gone.
pub fn foresee<'a>(plan: &mut Plan, view: &View<'a>, pools: &[&'a Pool<'a>], stopped: &[&Pod]) {
    view.snapshot.aside(|| describe(plan, view, pools, stopped));
}

fn describe<'a>(plan: &mut Plan, view: &View<'a>, pools: &[&'a Pool<'a>], stopped: &[&Pod]) {
    let snapshot = view.snapshot;
    let is_going = |pod: &Pod| {
        let mut workloads = pools.iter().flat_map(|pool| pool.workloads());
        stopped.iter().any(|it| it.metadata.uid == pod.metadata.uid)
            || workloads.any(|it| owner::owns(snapshot, it, pod))
    };
    let (mut warm, mut emptied) = (BTreeSet::new(), BTreeSet::new());
    for pool in pools {
        let bound = pool.pods(snapshot).known_part().into_iter().filter(|pod| pod.is_bound());
        plan.freed_nodes.extend(bound.map(|pod| pod.spec.node_name.clone()));
        let Ok(capacity) = Capacity::of(view, pool, &StartChoice::default()) else { continue };
        let warm_nodes: BTreeSet<&str> = capacity
            .served()
            .unwrap_or(&[])
            .iter()
            .flat_map(|it| &it.judged)
            .filter(|it| it.is(State::Warm))
            .map(|it| it.node.name())
            .collect();
        for (node, room) in view.rooms_of(pool).known_part() {
            let pods = room.pods.iter().copied().filter(|pod| pod.is_active());
            let (going, staying): (Vec<&Pod>, Vec<&Pod>) = pods.partition(|pod| is_going(pod));
            if going.is_empty() {
                continue;
            }
            let loses_placeholder = going.iter().any(|pod| view.role_of(pod) == Role::Placeholder);
            warm.extend((loses_placeholder && warm_nodes.contains(node.name())).then_some(node.name()));
            emptied.extend(staying.iter().all(|pod| pod.is_per_node()).then_some(node.name()));
        }
    }

    if !warm.is_empty() {
        plan.notes.push(format!(
            "This gives up {}: {}.",
            text::count(warm.len(), "warm node"),
            Vec::from_iter(warm).join(", ")
        ));
    }
    if !emptied.is_empty() {
        plan.notes.push(format!(
            "{} will be empty: {}.",
            text::count(emptied.len(), "node"),
            text::some_of(&Vec::from_iter(emptied))
        ));
    }
    if !plan.freed_nodes.is_empty() {
        warn_of_moves(plan, view, &nodes_of(view, pools), &is_going);
    }
}

pub fn nodes_of<'a>(view: &View<'a>, pools: &[&Pool<'a>]) -> Vec<&'a Node> {
    view.snapshot.aside(|| pools.iter().flat_map(|pool| pool.nodes(view.snapshot).known_part()).collect())
}

/// Names the running pods that an autoscaler may evict from these nodes, once the pods that `go` have gone.
pub fn warn_of_moves(plan: &mut Plan, view: &View, nodes: &[&Node], goes: &dyn Fn(&Pod) -> bool) {
    let mut moved = BTreeMap::<String, BTreeSet<String>>::new();
    for node in nodes {
        let (who, pods) = match view.snapshot.aside(|| release::without(view, node, goes)) {
            Ok(Release { autoscaler, held_until, may_move, .. }) => {
                let from = held_until.map_or_default(|end| format!("From {end}, "));
                (format!("{from}{}", text::joined(&autoscaler, "")), may_move)
            }
            Err(_) => {
                let room = view.snapshot.aside(|| view.room(node));
                let real = room
                    .iter()
                    .flat_map(|it| &it.occupants)
                    .filter(|it| it.role == Role::Other && !goes(it.pod));
                (
                    "An autoscaler whose settings could not be read".into(),
                    real.map(|it| it.pod.metadata.path()).collect(),
                )
            }
        };
        moved.entry(who).or_default().extend(pods);
    }
    for (who, pods) in moved.iter().filter(|(_, pods)| !pods.is_empty()) {
        plan.warn(
            Concern::PodsMayMove,
            format!(
                "{who} may then drain nodes, and so evict these running pods: {}.",
                text::joined(pods, ", ")
            ),
        );
    }
    let is_named = |pod: &Pod| moved.values().any(|pods| pods.contains(&pod.metadata.path()));
    let exposed = nodes.iter().flat_map(|node| exposed_on(view, node, goes)).filter(|pod| !is_named(pod));
    let names: BTreeSet<String> = exposed.filter_map(|pod| pod.workspace()).collect();
    if !names.is_empty() {
        plan.warn(Concern::ProtectionLost, format!("These running Workspaces lose a placeholder's do-not-disrupt protection, so Karpenter may move them if their node drifts: {}.", text::joined(names, ", ")));
    }
}

/// The pods whose node only those that `go` shield from Karpenter.
fn exposed_on<'a>(view: &View<'a>, node: &Node, goes: &dyn Fn(&Pod) -> bool) -> Vec<&'a Pod> {
    let Ok(room) = view.snapshot.aside(|| view.room(node)) else { return Vec::new() };
    let (going, staying): (Vec<&Pod>, Vec<&Pod>) =
        room.pods.iter().filter(|pod| pod.is_active()).partition(|pod| goes(pod));
    let shield = |pods: &[&Pod]| pods.iter().any(|pod| shields_node(pod, view.snapshot.now()));
    let is_disruptable = node.metadata.label(NODEPOOL_LABEL).is_some()
        && node.metadata.annotation(DO_NOT_DISRUPT) != Some("true");
    if is_disruptable && shield(&going) && !shield(&staying) { staying } else { Vec::new() }
}

/// What becomes of these nodes now, with nodes of the same fate on one line.
pub fn outlook(snapshot: &Snapshot, names: &[String]) -> Lines {
    let mut by_fate = BTreeMap::<String, Vec<&str>>::new();
    for (name, release) in releases(snapshot, names) {
        let fate = match release {
            Ok(Some(release)) => release.to_string(),
            Ok(None) => "released".into(),
            Err(gap) => format!("unknown ({gap})"),
        };
        by_fate.entry(fate).or_default().push(name);
    }
    by_fate
        .into_iter()
        .map(|(fate, names)| format!("{}: {fate}.", names.join(", ")))
        .fold(Lines::default(), Lines::and)
}

/// Those of these nodes that an autoscaler has yet to release, and can.
pub fn awaiting_release<'n>(snapshot: &Snapshot, names: &'n [String]) -> Known<Vec<&'n str>> {
    let is_awaited = |release: Release| release.fate == Fate::Released;
    let awaited = releases(snapshot, names)
        .into_iter()
        .map(|(name, it)| Ok(it?.is_some_and(is_awaited).then_some(name)));
    awaited.filter_map(Result::transpose).collect()
}

/// A node that is gone has none.
fn releases<'n>(snapshot: &Snapshot, names: &'n [String]) -> BTreeMap<&'n str, Known<Option<Release>>> {
    let view = View::find(snapshot, None);
    let release = |name| snapshot.get::<Node>("", name)?.map(|node| release::of(&view, node)).transpose();
    names.iter().map(|name| (name.as_str(), release(name))).collect()
}
