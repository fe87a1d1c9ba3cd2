//! HyperPod Task Governance.

use std::collections::BTreeMap;

use super::exam::{Exam, Fault, Verdict, applies_if, found};
use crate::capacity::warm_starts::Capacity;
use crate::objects::{LocalQueue, Namespace, QUEUE_LABEL, WorkloadPriorityClass, Workspace};
use crate::snapshot::Known;
use crate::text;

const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";

pub fn is_governed(exam: &Exam, namespace: &str) -> Known<bool> {
    Ok(exam.snapshot.get::<Namespace>("", namespace)?.is_some_and(Namespace::is_governed))
}

pub fn namespace(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    let message = "It is under Task Governance, which denies pods without a queue, and would charge placeholders to a team's quota.";
    let fault = || {
        Fault::with_advice(
            format!("Namespace {}", pool.namespace()),
            message,
            "Move the pool to a namespace of its own.",
        )
    };
    found(is_governed(exam, pool.namespace())?.then(fault))
}

pub fn queue_label(exam: &Exam) -> Verdict {
    let mut workspaces = exam.snapshot.all::<Workspace>()?;
    applies_if(!workspaces.is_empty())?;
    let namespaces = exam.snapshot.all::<Namespace>()?;
    let governed: Vec<&String> =
        namespaces.iter().filter(|it| it.is_governed()).map(|it| &it.metadata.name).collect();
    workspaces.retain(|workspace| governed.contains(&&workspace.metadata.namespace));
    applies_if(!workspaces.is_empty())?;
    let (queues, priorities) =
        (exam.snapshot.all::<LocalQueue>(), exam.snapshot.all::<WorkloadPriorityClass>());
    let (queues, priorities) = (queues?, priorities?);

    let mut by_problem = BTreeMap::<(String, String), Vec<String>>::new();
    for Workspace { metadata, .. } in workspaces {
        let local: Vec<&str> = queues
            .iter()
            .filter(|it| it.metadata.namespace == metadata.namespace)
            .map(|it| it.metadata.name.as_str())
            .collect();
        let unknown_priority = metadata
            .label(PRIORITY_LABEL)
            .filter(|name| priorities.iter().all(|it| it.metadata.name != *name));
        let to_queue = format!(
            "Set {QUEUE_LABEL} to {}",
            if local.is_empty() { "a LocalQueue, once there is one".into() } else { local.join(" or ") }
        );
        let problem = match (metadata.label(QUEUE_LABEL), unknown_priority) {
            (None, _) => (format!("It lacks the label {QUEUE_LABEL}"), to_queue),
            (Some(queue), _) if !local.contains(&queue) => {
                (format!("It names LocalQueue {queue}, which does not exist"), to_queue)
            }
            (_, Some(name)) => (
                format!("It names WorkloadPriorityClass {name}, which does not exist"),
                format!("Correct {PRIORITY_LABEL}"),
            ),
            _ => continue,
        };
        by_problem.entry(problem).or_default().push(metadata.path());
    }
    found(by_problem.into_iter().map(|((problem, advice), spaces)| {
        let advice = format!("{advice}, while the Workspace is stopped: a new label restarts it.");
        Fault::with_advice(
            format!("Workspace {}", text::some_of(&spaces)),
            format!("{problem}, so Task Governance keeps its pod from starting."),
            advice,
        )
    }))
}
