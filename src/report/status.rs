//! Puts together the answer to "how many users can start now?".

use std::collections::BTreeSet;

use anyhow::Result;

use super::fields::{BufferStatus, GroupStatus, Status};
use super::nodes::plain_node;
use super::pool::pool_status;
use crate::capacity::served;
use crate::capacity::start::{Start, StartChoice};
use crate::capacity::tally::Tally;
use crate::capacity::view::View;
use crate::capacity::warm_starts::{Capacity, worst_first};
use crate::objects::{CapacityBuffer, Kind, Node, Selector};
use crate::pool::discovery::Pools;
use crate::pool::names::NamePath;
use crate::pool::{Pool, candidate, validation};
use crate::snapshot::{Cause, Gap, Known, PastGap, Scope, Snapshot, Weight};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub pool: Option<NamePath>,
    pub namespace: Option<String>,
    pub nodes: Option<Selector>,
    pub start: StartChoice,
}

pub const ASSUMED_COMPLETE: &str = "The input files are taken as complete for each kind that they hold.";

/// Only a gap in the total weighs: an alert does not depend on the fields beside it.
pub fn status(snapshot: &Snapshot, request: &Request) -> Result<Status> {
    let (status, total) = snapshot.aside(|| gather(snapshot, request))?;
    if let Err(gap) = total {
        let is_blind = status.pools.is_empty() && status.nodes.is_empty() && gap.cause != Cause::NotInInput;
        snapshot.weighing(
            if is_blind { Weight::Essential } else { Weight::Material },
            |_| true,
            || snapshot.note(gap),
        );
    }
    Ok(status)
}

fn gather(snapshot: &Snapshot, request: &Request) -> Result<(Status, Known<u32>)> {
    snapshot.prefetch(&[Kind::PriorityClass, Kind::WorkspaceTemplate, Kind::NodePool, Kind::Workspace]);
    let view = View::find_for(snapshot, request.pool.as_ref(), request.namespace.as_deref())?;
    let orphans = if request.pool.is_none() { validation::list_orphans(&view.pools) } else { Vec::new() };
    let (pools, namespace) = (&view.pools, request.namespace.as_deref().unwrap_or_default());
    let buffers = snapshot.list::<CapacityBuffer>(Scope::within(namespace)).known_part();
    let is_shown = |node: &Node| request.nodes.as_ref().is_none_or(|it| it.matches(&node.metadata.labels));
    let mut whole = if request.pool.is_some() { Ok(()) } else { pools.all_selected() };
    let (mut reports, mut groups, mut remarks) = (Vec::new(), Vec::<Group>::new(), Vec::new());
    let mut config_error = None;
    let selected = pools.select(request.pool.as_ref())?;
    for (pool, choice) in selected.iter().zip(served::choices(&view, &selected, &request.start)?) {
        let capacity = Capacity::of(&view, pool, &choice)?;
        let served =
            worst_first(capacity.served().unwrap_or(&[]).iter().map(|it| it.among(is_shown)).collect());
        reports.push(pool_status(&view, &capacity, &served, is_shown, &choice));
        remarks.extend(capacity.gone.iter().map(|name| {
            format!(
                "{} was set up for {name}, which no longer exists; `set --for` names another.",
                pool.path()
            )
        }));
        remarks.extend(pool.ignored_cpas.iter().map(|cpa| format!("{}: {cpa}.", pool.path())));
        if let Err(error @ Gap { cause: Cause::Invalid(_), .. }) = capacity.served() {
            // The other pools' groups are still known.
            config_error = Some(error);
        } else if let Some(name) = request.start.object.as_ref().filter(|_| choice.object.is_none()) {
            remarks.push(format!("The nodes of {} cannot run {name}, so that pool is shown for its own starts, and not counted.", pool.path()));
        } else if pool.doubt.is_none() {
            whole = whole.and(capacity.judged().map(drop));
            served.into_iter().for_each(|tally| Group::add(&mut groups, pool, tally));
        }
    }
    let counts = whole
        .clone()
        .and_then(|()| groups.iter().map(|group| group.tally.warm_starts()).collect::<Known<Vec<u32>>>());
    let total = counts.and_then(|counts| config_error.map_or(Ok(counts.into_iter().min().unwrap_or(0)), Err));
    let groups: Vec<GroupStatus> = groups.iter().map(|group| group.status(whole.is_ok())).collect();
    let selector = request.nodes.clone().filter(|_| reports.is_empty());
    let loose_nodes =
        selector.and_then(|selector| snapshot.list::<Node>(Scope::all().labelled(selector)).ok());
    let mut candidates = if request.pool.is_none() { pools.candidates.clone() } else { Vec::new() };
    if reports.is_empty() && pools.searched_at_all().is_ok() {
        candidates.extend(candidate::of_other_kinds(snapshot, namespace));
    }
    let buffer = |buffer: &CapacityBuffer| BufferStatus {
        namespace: buffer.metadata.namespace.clone(),
        name: buffer.metadata.name.clone(),
        replicas: buffer.status.replicas,
    };
    let status = Status {
        context: snapshot.origin.context.clone(),
        warm_starts: total.clone().ok(),
        at_most: groups.iter().any(|group| group.at_most),
        groups,
        notes: [remarks, notes(snapshot, pools, request, reports.is_empty(), loose_nodes.as_deref())]
            .concat(),
        candidates,
        orphans,
        nodes: loose_nodes.unwrap_or_default().into_iter().map(plain_node).collect(),
        capacity_buffers: buffers.into_iter().map(buffer).collect(),
        pools: reports,
    };
    Ok((status, total))
}

/// The pools that serve one start. Only those add up.
struct Group<'a> {
    pools: Vec<String>,
    tally: Tally<'a>,
}

impl<'a> Group<'a> {
    fn add(groups: &mut Vec<Self>, pool: &Pool, tally: Tally<'a>) {
        let sort_of = |start: &Start| {
            (start.source.clone(), start.requests.clone(), BTreeSet::from_iter(start.images.clone()))
        };
        match groups.iter_mut().find(|group| sort_of(&group.tally.start) == sort_of(&tally.start)) {
            Some(group) => {
                group.pools.push(pool.path());
                group.tally = tally.and(&group.tally);
            }
            None => groups.push(Self { pools: vec![pool.path()], tally }),
        }
    }

    fn status(&self, is_whole: bool) -> GroupStatus {
        let start = &self.tally.start;
        GroupStatus {
            start: if start.source.is_some() {
                start.name()
            } else {
                format!("placeholder ({})", start.requests)
            },
            pools: self.pools.clone(),
            warm_starts: self.tally.warm_starts().ok().filter(|_| is_whole),
            at_most: !self.tally.not_modelled().is_empty(),
        }
    }
}

fn notes(
    snapshot: &Snapshot,
    pools: &Pools,
    request: &Request,
    no_pool: bool,
    loose_nodes: Option<&[&Node]>,
) -> Vec<String> {
    let mut notes = Vec::new();
    if no_pool && pools.all_selected().is_ok() {
        notes.push(format!("{} `{}` creates one.", pools.none_found(), snapshot.warmpool(["install"])));
    }
    match (&request.nodes, loose_nodes) {
        (Some(selector), Some([])) => notes.push(format!("No node matches {selector}.")),
        (Some(selector), _) if !no_pool => {
            notes.push(format!("Warm starts are counted only on nodes that match {selector}."))
        }
        _ => {}
    }
    if let Some(namespace) = &pools.confined_to {
        notes.push(format!(
            "Only namespace {namespace} was searched for pools and CPAs: the others are forbidden."
        ));
    }
    notes.extend(snapshot.origin.assumed_complete.then(|| ASSUMED_COMPLETE.into()));
    notes
}
