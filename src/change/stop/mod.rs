//! Stops Workspaces so that their nodes are released, which one is not while a placeholder can move in.

mod cordon;
mod vacancy;

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use self::vacancy::Vacancy;
use super::choice::{ask_ahead, plan_without_failing_pools, written_for};
use super::conclusion::Conclusion;
use super::goal::Goal;
use super::plan::{Action, Edit, Plan, Step};
use super::warning::Concern;
use super::{aftermath, intent, ownership, pause, writers};
use crate::capacity::release;
use crate::capacity::room::Role;
use crate::capacity::view::View;
use crate::objects::{Kind, Node, ObjectRef, Pod, Selector, WORKSPACE_NAME_LABEL, Workspace};
use crate::pool::Pool;
use crate::pool::boost::Boost;
use crate::pool::names::{Ambiguous, NamePath, Noun};
use crate::pool::record::{Intent, Record, Stop, Verb};
use crate::pool::time::moment::Until;
use crate::scheduling::{affinity, owner};
use crate::snapshot::{AskAll, Known, PastGap, Scope, Snapshot};
use crate::text;

/// A Workspace to stop.
struct Space<'a> {
    workspace: &'a Workspace,
    reference: ObjectRef,
    pods: Vec<&'a Pod>,
    /// The pod that has a node, and that node.
    place: Option<(&'a Pod, &'a Node)>,
}

pub fn plan(
    snapshot: &Snapshot,
    names: &[NamePath],
    namespace: Option<&str>,
    keep_warm: bool,
    until: Option<&Until>,
) -> Result<Plan> {
    let until = Until::resolve(until, snapshot.now())?;
    let view = View::find(snapshot, None);
    let mut spaces = names.iter().map(|name| Space::named(snapshot, name, namespace)).ask_all()?;
    spaces.sort_by_key(|it| it.reference.clone());
    spaces.dedup_by_key(|it| it.reference.clone());
    let all: Vec<String> = spaces.iter().map(|it| it.reference.path()).collect();
    let mut plan = Plan::new(format!("Stop {}", text::joined(spaces.iter().map(|it| &it.reference), ", ")));
    let intent = Intent {
        workspace: all.first().cloned(),
        until: until.as_ref().map(|it| it.time),
        ..Intent::to(Verb::Stop)
    };
    let stopping: Vec<&Pod> = spaces.iter().flat_map(|it| it.pods.clone()).collect();
    let nodes: BTreeMap<&str, &Node> =
        spaces.iter().filter_map(|it| it.place).map(|(_, node)| (node.name(), node)).collect();
    plan.freed_nodes.extend(nodes.keys().map(|name| (*name).into()));
    let (gained, takers) =
        worth_clearing(&mut plan, &view, &Vec::from_iter(nodes.values().copied()), &stopping, keep_warm)?;

    // A record tells that the command is unfinished while its own pod runs, so those are stopped last.
    let is_on = |space: &Space, node: &Node| space.place.is_some_and(|(_, own)| own.name() == node.name());
    spaces.sort_by_key(|space| gained.iter().any(|node| is_on(space, node)));
    let records: Vec<(&Node, Stop)> = gained
        .iter()
        .filter_map(|node| Some((*node, spaces.iter().rfind(|it| is_on(it, node))?.record(&all)?)))
        .collect();
    let (mut paused, mut cordons) = (Vec::new(), Vec::new());
    if keep_warm {
        cordons = cordon::add_steps(&mut plan, &view, &records)?;
    } else if let Some(stop) = spaces.last().and_then(|it| it.record(&all)).filter(|_| !gained.is_empty()) {
        let motive = pause::Motive::Stop { stop, until };
        let pausing = plan_without_failing_pools(&takers, |takers| {
            let mut pausing = plan.clone();
            pausing.outcome = pause::add_steps(&mut pausing, &view.pools, takers, &motive)?;
            pause::tell_of_its_end(&mut pausing, &view.pools, takers);
            aftermath::foresee(&mut pausing, &view, takers, &stopping);
            pause::warn_if_no_way_back(&mut pausing, snapshot, takers);
            Ok(pausing)
        });
        plan = pausing.context("cannot pause, though --keep-warm would need no pause")?;
        if plan.writes() {
            plan.note(format!(
                "To keep the other warm nodes, use --keep-warm, which only cordons {}.",
                text::joined(gained.iter().map(|it| it.name()), ", ")
            ));
        }
        let is_written = |pool: &&Pool| {
            plan.actions().filter_map(Action::object).any(|object| pool.parts().any(|part| part == *object))
        };
        paused = takers.into_iter().filter(|pool| is_written(pool) || pool.is_paused()).collect();
    }
    if paused.is_empty() {
        plan.notes.extend(intent.until.map(|_| "No pool is paused, so --until has no effect.".into()));
        let is_cleared = |pod: &Pod| {
            view.role_of(pod) == Role::Placeholder
                && gained.iter().any(|node| node.name() == pod.spec.node_name)
        };
        aftermath::warn_of_moves(&mut plan, &view, &Vec::from_iter(nodes.into_values()), &|pod| {
            is_among(pod, &stopping) || is_cleared(pod)
        });
    }
    let was_interrupted = |pool: &&Pool| {
        Intent::read(pool.workload.metadata)
            .is_ok_and(|it| it.is_some_and(|it| Intent { until: intent.until, ..it } == intent))
    };
    let paused: Vec<&Pool> =
        view.pools.all.iter().filter(|pool| was_interrupted(pool) || paused.contains(pool)).collect();
    // From here on, the records of the pause or the cordon tell that the stop is unfinished.
    if !paused.is_empty() {
        intent::record(&mut plan, &paused, &intent);
    }

    let mut stopped = Vec::new();
    for space in &spaces {
        // Any other change to a Workspace would restart it, and would be checked against its template.
        let old = Some(space.workspace.spec.desired_status.as_str()).filter(|status| !status.is_empty());
        let patch = Action::patch(
            Kind::Workspace,
            &space.workspace.metadata,
            [Edit::new(&["spec", "desiredStatus"], old, "Stopped")],
        );
        stopped.push(Conclusion::Stopped { workspace: space.reference.clone(), already: patch.is_none() });
        plan.steps.extend(patch.map(|action| Step { action, on_failure: cordons.clone() }));
        // Once a stop is accepted, its node's cordon is wanted.
        cordons.retain(|undo| {
            space.place.is_none_or(|(_, node)| undo.object().is_none_or(|it| it.name != node.name()))
        });
    }
    plan.outcome.splice(0..0, stopped);
    let writes = plan.writes();
    spaces
        .iter()
        .filter(|it| writes || !it.pods.is_empty())
        .for_each(|it| plan.wait(Goal::WorkspacePodsGone(it.reference.clone())));
    writers::name_all(&mut plan, snapshot, &paused);
    let cordoned = gained.iter().filter(|_| keep_warm).map(|node| ObjectRef::of(Kind::Node, &node.metadata));
    ownership::clear_leftovers(
        &mut plan,
        snapshot,
        spaces.into_iter().map(|it| it.reference).chain(cordoned).chain(written_for(&paused)),
    );
    Ok(plan)
}

impl<'a> Space<'a> {
    fn named(snapshot: &'a Snapshot, name: &NamePath, namespace: Option<&str>) -> Result<Self> {
        let workspace = find(snapshot, name, name.namespace_or(namespace)?)?;
        let reference = ObjectRef::of(Kind::Workspace, &workspace.metadata);
        let pods = workspace_pods(snapshot, &reference)?;
        let bound = pods.iter().copied().filter(|pod| pod.is_bound()).max_by_key(|pod| pod.is_active());
        let node = bound.map(|pod| snapshot.get::<Node>("", &pod.spec.node_name)).transpose()?.flatten();
        Ok(Self { workspace, reference, pods, place: bound.zip(node) })
    }

    /// `all` are the paths of the command's Workspaces.
    fn record(&self, all: &[String]) -> Option<Stop> {
        let (ObjectRef { namespace, name, .. }, pod) = (self.reference.clone(), &self.place?.0.metadata);
        let with = all.iter().filter(|path| **path != self.reference.path()).cloned().collect();
        Some(Stop { namespace, workspace: name, pod: pod.name.clone(), pod_uid: pod.uid.clone(), with })
    }
}

fn is_among(pod: &Pod, pods: &[&Pod]) -> bool {
    pods.iter().any(|it| it.metadata.uid == pod.metadata.uid)
}

/// The nodes that can go if placeholders are kept off them, and the pools that could take those.
fn worth_clearing<'a>(
    plan: &mut Plan,
    view: &'a View<'a>,
    nodes: &[&'a Node],
    stopping: &[&Pod],
    keep_warm: bool,
) -> Result<(Vec<&'a Node>, Vec<&'a Pool<'a>>)> {
    let (snapshot, pools) = (view.snapshot, &view.pools);
    if !nodes.is_empty() {
        pools.all_anywhere().context("cannot tell which pools could take the node")?;
    }
    let may_end = |pod: &Pod| {
        let mut workloads = pools.all.iter().flat_map(Pool::workloads);
        is_among(pod, stopping) || workloads.any(|workload| owner::owns(snapshot, workload, pod))
    };
    let judge = |node: &&'a Node| {
        drop(snapshot.ahead(|| release::of(view, node)));
        ask_ahead(
            snapshot,
            &Vec::from_iter(pools.all.iter().filter(|pool| affinity::matches(pool.spec(), node))),
        );
        let (room, vacancy) = (view.room(node)?, Vacancy::new(view, node, &may_end)?);
        let takes = |pool: &'a Pool<'a>| {
            let holds_node = room.occupants.iter().any(|occupant| pools.owner_of(occupant.pod) == Some(pool));
            Known::Ok((holds_node || vacancy.attracts_pool(pool)?).then_some(pool))
        };
        let takers = pools.all.iter().filter(|pool| pool.doubt.is_none()).map(takes).ask_all()?;
        let takers = Vec::from_iter(takers.into_iter().flatten());
        let cpas =
            || takers.iter().flat_map(|pool| &pool.cpas).filter(|cpa| !keep_warm && !cpa.has_company());
        let goes = |pod: &Pod| {
            is_among(pod, stopping)
                || pools.owner_of(pod).is_some()
                || cpas().any(|cpa| owner::owns(snapshot, &cpa.workload, pod))
        };
        // A cordon keeps a boost's placeholders off the node, and a pause does not.
        let boosts = snapshot.aside(|| {
            let pools = pools.all.iter().filter(|pool| !keep_warm && affinity::matches(pool.spec(), node));
            let boosts = pools.flat_map(|pool| Boost::all_of(snapshot, pool).known_part());
            Vec::from_iter(boosts.filter(|boost| vacancy.attracts_boost(boost)))
        });
        Known::Ok((*node, release::without(view, node, &goes)?, takers, boosts))
    };
    let (mut gained, mut paused) = (Vec::new(), Vec::new());
    for (node, release, takers, boosts) in nodes.iter().map(judge).ask_all()? {
        match release.lasting_holds() {
            holds if holds.is_empty() => {
                gained.push(node);
                paused.extend(takers);
                boosts.iter().for_each(|boost| warn_of_pending_boost(plan, snapshot, node, boost));
            }
            holds => plan.note(format!(
                "Nothing is given up for the sake of {}, which stays anyway, because {}.",
                node.name(),
                text::joined(holds, "; ")
            )),
        }
    }
    Ok((gained, pools.all.iter().filter(|pool| paused.contains(pool)).collect()))
}

fn warn_of_pending_boost(plan: &mut Plan, snapshot: &Snapshot, node: &Node, boost: &Boost) {
    let text = format!(
        "Boost {} has a Pending placeholder that fits {}, and may keep that node until {}. To prevent that, \
         use --keep-warm, or run `{}`.",
        boost.job.metadata.name,
        node.name(),
        boost.end(),
        boost.cancel_command(snapshot)
    );
    plan.warn(Concern::BoostStays, text);
}

pub fn workspace_pods<'a>(snapshot: &'a Snapshot, workspace: &ObjectRef) -> Result<Vec<&'a Pod>> {
    let own =
        Scope::within(&workspace.namespace).labelled(Selector::equals(WORKSPACE_NAME_LABEL, &workspace.name));
    Ok(snapshot.list::<Pod>(own)?.into_iter().filter(|pod| !pod.is_finished()).collect())
}

fn find<'a>(snapshot: &'a Snapshot, name: &NamePath, namespace: Option<&str>) -> Result<&'a Workspace> {
    let look_in = |namespace: &str| {
        snapshot.aside(|| snapshot.list::<Workspace>(Scope::within(namespace).named(&name.name)))
    };
    let (found, namespace) = match look_in(namespace.unwrap_or_default()) {
        Err(gap) if namespace.is_none() && gap.is_forbidden() => {
            let (own, advice) = (&snapshot.origin.namespace, "give the Workspace's namespace with -n");
            (
                Some(look_in(own)?).filter(|found| !found.is_empty()).ok_or(gap).context(advice)?,
                Some(own.as_str()),
            )
        }
        found => (found?, namespace),
    };
    let place = namespace.map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    Ambiguous::single(Noun::Workspace, found, |workspace| workspace.metadata.path())?.with_context(|| {
        format!(
            "no Workspace named {} in {place}; see `{}`",
            name.name,
            snapshot.kubectl(["get", "workspaces", "-A"])
        )
    })
}
