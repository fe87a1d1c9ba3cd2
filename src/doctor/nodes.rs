//! The health of pool nodes, and of what runs on them.

use std::collections::BTreeMap;

use super::exam::{Exam, Fault, Verdict, applies_if, found, names};
use crate::autoscalers::budgets::Freeze;
use crate::capacity::release;
use crate::capacity::release::holds::Hold;
use crate::capacity::room::Role;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{Node, Pod, SignedDuration};
use crate::scheduling::affinity::{self, Mismatch};
use crate::snapshot::{Known, Scope};
use crate::text;

/// Autoscalers look every few seconds, and budgets let only some nodes go at a time.
const RELEASE_MARGIN: SignedDuration = SignedDuration::from_mins(5);

pub fn disk_pressure(exam: &Exam) -> Verdict {
    applies_if(!exam.capacities.is_empty())?;
    let mut nodes = exam.nodes()?;
    nodes.retain(|node| node.has_disk_pressure());
    let message = "DiskPressure: no pod is scheduled there, and the kubelet removes unused images, pre-pulled ones included.";
    let advice = "Give the nodes a larger disk, or pre-pull fewer images.";
    found((!nodes.is_empty()).then(|| {
        Fault::with_advice(format!("Node {}", names(&nodes, |node| node.name().into())), message, advice)
    }))
}

/// Each active pod on these nodes, with its node.
pub fn pods_on<'a>(exam: &Exam<'a>, nodes: &[&'a Node]) -> Known<Vec<(&'a Node, &'a Pod)>> {
    let lists: Vec<_> =
        nodes.iter().map(|node| (node, exam.snapshot.list::<Pod>(Scope::on_node(node.name())))).collect();
    let mut pods = Vec::new();
    for (node, list) in lists {
        pods.extend(list?.into_iter().filter(|pod| pod.is_active()).map(|pod| (*node, pod)));
    }
    Ok(pods)
}

pub fn label_mismatch(exam: &Exam) -> Verdict {
    applies_if(exam.request.all_nodes || !exam.capacities.is_empty())?;
    let nodes = if exam.request.all_nodes { exam.snapshot.all()? } else { exam.nodes()? };
    let mut by_rule = BTreeMap::<Mismatch, Vec<(&Node, &Pod)>>::new();
    for (node, pod) in pods_on(exam, &nodes)? {
        affinity::mismatch(&pod.spec, node)
            .into_iter()
            .for_each(|rule| by_rule.entry(rule).or_default().push((node, pod)));
    }
    found(by_rule.into_iter().map(|(rule, pods)| {
        let listed = names(&pods, |(node, pod)| format!("{} on {}", pod.metadata.path(), node.name()));
        let message = format!(
            "The node no longer matches {rule}, so the next kubelet restart fails {}.",
            text::count(pods.len(), "pod")
        );
        Fault::with_advice(
            format!("Pod {listed}"),
            message,
            "Put the label back, or move the pods at a time of your choosing.",
        )
    }))
}

pub fn not_released<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let paused_at = capacity.pool.pause().ok().flatten().and_then(|pause| pause.at);
    let mut by_cause = BTreeMap::<String, Vec<&str>>::new();
    for (node, room) in exam.view.suited(capacity.pool.spec())? {
        if room.occupants.iter().any(|it| it.role != Role::PerNode) {
            continue;
        }
        let release = release::of(exam.view, node)?;
        let (Some(autoscaler), false) = (&release.autoscaler, release.leaving) else { continue };
        let holds = release.lasting_holds();
        // These are meant, and end by themselves or never.
        if holds.iter().any(|it| {
            matches!(
                it,
                Hold::OutsideGroups | Hold::NodePoolBudget { freeze: Freeze { until: Some(_), .. }, .. }
            )
        }) {
            continue;
        }
        // Without a timer, a node that something holds is judged by its age.
        let created =
            node.metadata.creation_timestamp.get().filter(|_| paused_at.is_some() || !holds.is_empty());
        let due = release
            .due
            .or_else(|| created.max(paused_at)?.checked_add(release.delay.unwrap_or_default()).ok());
        if due.is_some_and(|due| exam.snapshot.now().duration_since(due) > RELEASE_MARGIN) {
            let cause = if holds.is_empty() {
                release.because.clone().unwrap_or("nothing visible holds it, so look at its events".into())
            } else {
                text::joined(holds, "; ")
            };
            by_cause
                .entry(format!(
                    "Empty for longer than {autoscaler} should take, and still paid for: {cause}."
                ))
                .or_default()
                .push(node.name());
        }
    }
    found(by_cause.into_iter().map(|(message, nodes)| {
        Fault::with_advice(
            format!("Node {}", text::some_of(&nodes)),
            message,
            format!("Lift what holds it; see `{}`.", exam.warmpool(["why", nodes[0]])),
        )
    }))
}
