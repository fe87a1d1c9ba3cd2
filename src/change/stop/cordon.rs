//! Keeps placeholders off some nodes without a pause.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::capacity::room::{Occupant, Role};
use crate::capacity::view::View;
use crate::change::admission::Trial;
use crate::change::conclusion::Conclusion;
use crate::change::goal::Goal;
use crate::change::plan::{Action, Edit, Plan, Step};
use crate::change::preemption::{self, Arrivals};
use crate::objects::{Kind, Metadata, Node, ObjectRef, Pod};
use crate::pool::discovery::Pools;
use crate::pool::record::{Record, Stop};
use crate::scheduling;
use crate::snapshot::{AskAll, Inquiry};

/// Closes the nodes and clears their placeholders. Returns what opens those again whose cordon is ours.
pub fn add_steps<'a>(plan: &mut Plan, view: &View<'a>, records: &[(&'a Node, Stop)]) -> Result<Vec<Action>> {
    let nodes: Vec<&Node> = records.iter().map(|(node, _)| *node).collect();
    nodes.iter().try_for_each(|node| refuse_if_tolerated(&view.pools, node))?;
    check_replacements(plan, view, &nodes)?;
    let mut undo = Vec::new();
    for (node, stop) in records {
        let edits = |metadata| {
            Edit::record(metadata, Some(stop)).into_iter().chain([Edit::new(
                &["spec", "unschedulable"],
                Value::Null,
                true,
            )])
        };
        let mut add = |action, undo: &[Action]| plan.steps.push(Step { action, on_failure: undo.into() });
        if !node.spec.unschedulable {
            Action::patch(Kind::Node, &node.metadata, edits(&node.metadata))
                .into_iter()
                .for_each(|patch| add(patch, &undo));
        }
        if !node.spec.unschedulable || Stop::read(&node.metadata)?.as_ref() == Some(stop) {
            undo.extend(Action::patch(
                Kind::Node,
                &node.metadata,
                edits(&Metadata::default()).map(|edit| edit.reversed()),
            ));
        }
        for Occupant { pod, .. } in
            view.room(node)?.occupants.iter().filter(|it| it.role == Role::Placeholder && it.pod.is_bound())
        {
            if !pod.metadata.is_deleting() {
                add(Action::delete_pod(pod), &undo);
            }
            add(
                Action::Wait {
                    until: Goal::PodGone {
                        pod: ObjectRef::of(Kind::Pod, &pod.metadata),
                        uid: pod.metadata.uid.clone(),
                    },
                },
                &undo,
            );
        }
        let uncordon = view.snapshot.kubectl(["uncordon", node.name()]);
        plan.outcome.push(Conclusion::Cordoned { node: node.name().into(), uncordon });
    }
    Ok(undo)
}

fn refuse_if_tolerated(pools: &Pools, node: &Node) -> Result<()> {
    let mut closed = node.clone();
    closed.spec.unschedulable = true;
    match pools.all.iter().find(|pool| {
        pool.doubt.is_none() && pool.workload.replicas() > 0 && scheduling::is_open_to(pool.spec(), &closed)
    }) {
        Some(pool) => bail!(
            "the placeholders of {} tolerate a cordon, so they would come back; leave out --keep-warm",
            pool.path()
        ),
        None => Ok(()),
    }
}

/// The placeholders that leave the nodes come back elsewhere.
fn check_replacements<'a>(plan: &mut Plan, view: &View<'a>, nodes: &[&'a Node]) -> Result<()> {
    let rooms = nodes.iter().map(|node| view.room(node)).ask_all()?;
    let mut arrivals = Vec::new();
    for pool in &view.pools.all {
        let is_own = |pod: &&Pod| pod.is_active() && view.pools.owner_of(pod) == Some(pool);
        let replaced: Vec<&Pod> = rooms.iter().flat_map(|room| &room.pods).copied().filter(is_own).collect();
        if replaced.is_empty() {
            continue;
        }
        let workload = view.snapshot.inquire(Inquiry::Whole(pool.workload.reference()));
        arrivals.push(Arrivals {
            closed: nodes.iter().map(|node| node.name()).collect(),
            ..Arrivals::of(pool, pool.workload.replicas())
        });
        Trial { workload: workload?, new_class: None, replaced: &replaced, added: 0 }.require(
            plan,
            view.snapshot,
            false,
        )?;
    }
    if let Some(objection) = preemption::objections(view, &arrivals)?.first() {
        bail!("{objection}, and so does leaving out --keep-warm");
    }
    Ok(())
}
