//! One pool, as `status` reports it.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::{
    ClassStatus, CpaStatus, LimitStatus, NodePoolStatus, NodeStatus, PendingStatus, PoolStatus, StartRow,
    StartStatus, UnfinishedStatus, UserStatus, ZoneStatus,
};
use super::nodes::{judged_node, plain_node};
use super::timed::Times;
use crate::autoscalers::cpa::Cpa;
use crate::autoscalers::karpenter;
use crate::capacity::next_start::{self, NextStart};
use crate::capacity::start::StartChoice;
use crate::capacity::tally::Tally;
use crate::capacity::users::{self, User};
use crate::capacity::view::View;
use crate::capacity::warm_starts::Capacity;
use crate::capacity::{pending, refusal, zones};
use crate::objects::{Node, NodePool, Pod, quantity};
use crate::pool::unfinished::{self, Unfinished};
use crate::pool::{Pool, validation};
use crate::scheduling::priority::Priority;
use crate::snapshot::{PastGap, Snapshot};
use crate::text::{self, Reason};

/// `served` are the pool's served starts on the nodes that are shown, the worst first.
pub fn pool_status<'a>(
    view: &View<'a>,
    capacity: &Capacity<'a>,
    served: &[Tally],
    is_shown: impl Fn(&Node) -> bool,
    choice: &StartChoice,
) -> PoolStatus {
    let (snapshot, pool) = (view.snapshot, capacity.pool);
    let placeholders = pool.pods(snapshot).ok();
    let mut nodes: Vec<NodeStatus> = match served.first() {
        Some(worst) => worst.judged.iter().map(|judged| judged_node(judged, &worst.start)).collect(),
        None => capacity.seen.iter().copied().filter(|node| is_shown(node)).map(plain_node).collect(),
    };
    nodes.sort_by_key(|node| (node.state.is_none(), node.state));
    let (starts, next) = rows(view, capacity, &is_shown);
    let headline =
        starts.iter().find(|row| served.first().is_some_and(|worst| worst.start.name() == row.name));
    let zone = |(zone, starts): (&String, &Option<u32>)| ZoneStatus {
        zone: Some(zone.clone()).filter(|it| !it.is_empty()),
        warm_starts: *starts,
    };
    let users = users::of(view, capacity).ok();
    let waiting = users.as_ref().map(|all| {
        all.iter()
            .filter_map(|it| it.pod)
            .filter(|pod| !pod.is_bound())
            .map(|pod| pod.metadata.path())
            .collect()
    });
    let is_anyone_waiting = users.iter().flatten().any(|it| !it.has_node());
    if capacity.seen.is_empty() && capacity.nodes().is_err() && is_shown(&Node::default()) {
        // The placeholders still tell the names of their nodes.
        let bound = placeholders.iter().flatten().filter(|pod| pod.is_bound());
        let names: BTreeSet<&String> = bound.map(|pod| &pod.spec.node_name).collect();
        nodes
            .extend(names.into_iter().map(|name| NodeStatus { name: name.clone(), ..NodeStatus::default() }));
    }

    let class_name = &pool.spec().priority_class_name;
    let priority = snapshot.all().map(|classes| Priority::admitted(class_name, &classes));
    let nodepools = capacity.nodes().and_then(|nodes| karpenter::serving(snapshot, pool.spec(), nodes)).ok();
    let unfinished =
        |Unfinished { what, finish }| UnfinishedStatus { what: what.to_string(), code: what.code(), finish };
    let pause = pool.pause().ok().flatten();
    PoolStatus {
        namespace: pool.namespace().into(),
        name: pool.workload.metadata.name.clone(),
        kind: pool.workload.kind,
        desired: pool.workload.replicas(),
        ready: pool.workload.ready_replicas(),
        paused: pool.is_paused(),

        doubt: pool.doubt.as_ref().map(ToString::to_string),
        times: Times::of(snapshot, pool),
        resume: (pool.is_paused() && !pause.as_ref().is_some_and(|it| it.scheduled))
            .then(|| snapshot.warmpool(["resume", &pool.path()])),
        unfinished: unfinished::of(snapshot, pool, &capacity.seen).into_iter().map(unfinished).collect(),
        errors: validation::list_errors(snapshot, pool),
        warm_starts: headline.and_then(|row| row.warm_starts),
        at_most: starts.iter().any(|row| row.served && row.at_most),
        zones: headline.iter().flat_map(|row| &row.by_zone).map(zone).collect(),
        next_start: next.as_ref().map(NextStart::verdict),
        next_start_reason: match &next {
            Some(NextStart::Warm) if headline.is_some_and(|row| row.warm_starts == Some(0)) => {
                Some("on a node that is not counted here".into())
            }
            Some(NextStart::Warm) => {
                is_anyone_waiting.then(|| "for a new user; those who wait are held by something else".into())
            }
            next => next.as_ref().map(NextStart::to_string),
        },
        next_start_code: next.as_ref().map(NextStart::code),
        start: served.first().map(|worst| StartStatus::of(worst, choice)),
        starts,
        waiting,
        users: users.map(|all| all.iter().map(user_status).collect()),
        priority_class: ClassStatus {
            name: (!class_name.is_empty()).then(|| class_name.clone()),
            value: priority.ok().flatten().map(|priority| priority.value),
            missing: refusal::class_is_missing(snapshot, pool).ok(),
        },
        cpa: pool.cpas.iter().rev().max_by_key(|cpa| cpa.is_running()).map(|cpa| cpa_status(snapshot, cpa)),
        node_pools: nodepools
            .map(|all| all.into_iter().map(|it| nodepool_status(it, &capacity.seen)).collect()),
        pending: placeholders.map(|pods| pending_status(view, pool, &pods)),
        refused: refusal::of_placeholders(snapshot, pool).known_part(),
        nodes,
        pause,
    }
}

fn pending_status<'a>(view: &View<'a>, pool: &Pool<'a>, placeholders: &[&Pod]) -> Vec<PendingStatus> {
    let pods = pending::unscheduled(placeholders);
    let cause = (!pods.is_empty()).then(|| pending::cause(view, pool).ok()).flatten();
    let status = |pod: &Pod| {
        let why = pending::explain(view.snapshot, cause.as_ref(), pod);
        PendingStatus { name: pod.metadata.name.clone(), cause: why.to_string(), code: why.code() }
    };
    pods.into_iter().map(status).collect()
}

/// A row for each start, and the worst next start of those that are served.
fn rows(
    view: &View,
    capacity: &Capacity,
    is_shown: &impl Fn(&Node) -> bool,
) -> (Vec<StartRow>, Option<NextStart>) {
    let (zones, is_whole) = (zones::of(view, capacity), capacity.nodes().is_ok());
    let served = capacity.served().unwrap_or(&[]).iter().map(|tally| (tally, true));
    let (mut rows, mut nexts) = (Vec::new(), Vec::new());
    for (tally, served) in served.chain(capacity.others.iter().map(|tally| (tally, false))) {
        let (next, shown) =
            (next_start::predict(view, tally).ok().filter(|_| is_whole), tally.among(is_shown));
        let mut by_zone: BTreeMap<String, Option<u32>> =
            zones.iter().map(|zone| (zone.clone(), Some(0))).collect();
        for judged in &shown.judged {
            let sum = by_zone.entry(judged.node.zone().unwrap_or_default().into()).or_insert(Some(0));
            *sum = sum.zip(judged.warm_starts().ok()).map(|(sum, more)| sum + more);
        }
        by_zone.retain(|_, _| is_whole);
        rows.push(StartRow {
            name: tally.start.name(),
            served,
            warm_starts: shown.warm_starts().ok().filter(|_| is_whole),
            at_most: !shown.not_modelled().is_empty(),
            next_start: next.as_ref().map(NextStart::verdict),
            next_start_reason: next
                .as_ref()
                .filter(|next| **next != NextStart::Warm)
                .map(NextStart::to_string),
            by_zone,
            requests: tally.start.requests.clone(),
            images: tally.start.images.clone(),
            not_modelled: shown.not_modelled(),
        });
        nexts.extend(served.then_some(next));
    }
    (
        rows,
        Option::<Vec<_>>::from_iter(nexts)
            .and_then(|all| all.into_iter().rev().max_by_key(NextStart::verdict)),
    )
}

fn user_status(user: &User) -> UserStatus {
    let wait = user.wait.as_ref().ok();
    let coming = wait
        .and_then(|it| it.supply.as_ref()?.as_ref().ok())
        .filter(|it| it.is_on_its_way())
        .map(ToString::to_string);
    UserStatus {
        object: user.name(),
        phase: if user.has_node() { "starting" } else { "waiting" },
        cause: wait.map(|it| text::joined(it.causes.iter().map(ToString::to_string).chain(coming), "; ")),
        code: wait.and_then(|it| it.causes.first()).map(Reason::code),
    }
}

fn cpa_status(snapshot: &Snapshot, cpa: &Cpa) -> CpaStatus {
    let nodes = cpa.nodes(snapshot).ok();
    let (params, error) = match cpa.params(snapshot) {
        Ok(Ok(params)) => (Some(params), None),
        Ok(Err(error)) => (None, Some(error)),
        Err(_) => (None, None),
    };
    let error = cpa.flag_fault().or(error);
    CpaStatus {
        namespace: cpa.workload.metadata.namespace.clone(),
        name: cpa.workload.metadata.name.clone(),
        running: cpa.is_running(),
        mode: params.as_ref().map(|params| params.mode()),
        floor: params.as_ref().map(|params| params.floor()),
        capped: params.as_ref().map(|params| params.ceiling().is_some()),
        ceiling: params.as_ref().and_then(|params| params.ceiling()),
        target: params.zip(nodes).filter(|_| error.is_none()).map(|(params, nodes)| params.target(&nodes)),
        error,
    }
}

fn nodepool_status(nodepool: &NodePool, nodes: &[&Node]) -> NodePoolStatus {
    let limit = |karpenter::Limit { resource, used, limit }| LimitStatus {
        resource: resource.into(),
        used: quantity::readable(resource, used),
        limit: quantity::readable(resource, limit),
    };
    NodePoolStatus {
        name: nodepool.metadata.name.clone(),
        limits: karpenter::limits(nodepool).into_iter().map(limit).collect(),
        more_nodes: karpenter::headroom(nodepool, nodes).nodes(),
    }
}
