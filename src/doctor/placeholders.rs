//! Whether placeholders are the right size, and can be created and scheduled.

use serde_json::json;

use super::exam::{Exam, Fault, Skip, Verdict, applies_if, found};
use super::governance;
use crate::capacity::pending::{self, PendingCause};
use crate::capacity::release::holds;
use crate::capacity::remedy::Fix;
use crate::capacity::supply::Supply;
use crate::capacity::warm_starts::Capacity;
use crate::capacity::{churn, refusal};
use crate::objects::{Node, PodDisruptionBudget, Resources};
use crate::scheduling::{self, Obstacle, affinity, fit, ports, requests, taints};
use crate::snapshot::{PastGap, Scope};
use crate::text;

pub fn too_small(exam: &Exam, capacity: &Capacity) -> Verdict {
    let (pool, served) = (capacity.pool, capacity.served()?);
    let mut held = requests::of_spec(pool.spec());
    let larger = served
        .iter()
        .map(|it| &it.start)
        .filter(|start| fit::count(&fit::with_slot(&held), &start.requests) == 0);
    let Some(start) = larger.max_by_key(|start| start.size()) else { return found([]) };
    let message = format!(
        "A placeholder holds {held}, but a start ({}) needs {}. It can sit on a node that is too busy for a start, and no new node is asked for.",
        start.name(),
        start.requests
    );
    served.iter().for_each(|it| held.raise_to(&it.start.requests));
    found([Fault::with_command(
        pool.workload.reference(),
        message,
        exam.warmpool(["set", &pool.path(), "--requests", &held.to_flag()]),
    )])
}

pub fn reserves_nothing(exam: &Exam, capacity: &Capacity) -> Verdict {
    let (pool, spec) = (capacity.pool, capacity.pool.spec());
    applies_if(pool.workload.replicas() > 0)?;
    let keeps_apart = !spec.affinity.pod_anti_affinity.required.is_empty()
        || spec.hard_spreads().next().is_some()
        || ports::of(spec).next().is_some();
    if pool.holds_room() || keeps_apart {
        return found([]);
    }
    let message = format!(
        "Its placeholders hold {}, and all fit on one busy node, so they reserve nothing and never ask for a node.",
        requests::of_spec(spec)
    );
    let start = capacity
        .served()?
        .iter()
        .map(|it| &it.start)
        .filter(|it| it.source.is_some())
        .max_by_key(|it| it.size());
    let set = |size: &str| exam.warmpool(["set", &pool.path(), "--requests", size]);
    let fix = match start {
        Some(start) => Fix::Command(set(&start.requests.to_flag())),
        None => Fix::Edit(format!(
            "Give them the size of the pods that they are for, such as `{}`.",
            set("cpu=2,memory=8Gi")
        )),
    };
    found([Fault::with_fix(pool.workload.reference(), message, fix)])
}

/// What keeps the pool's Pending placeholders from a node, if it has any.
pub fn pending_cause<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Result<Option<PendingCause>, Skip> {
    if pending::unscheduled(&capacity.pool.pods(exam.snapshot)?).is_empty() {
        return Ok(None);
    }
    Ok(Some(pending::cause(exam.view, capacity.pool)?))
}

pub fn too_large<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let Some(ref cause @ PendingCause::TooLarge { ref requests, ref room }) = pending_cause(exam, capacity)?
    else {
        return found([]);
    };
    let largest: Resources =
        requests.iter().map(|(name, amount)| (name, amount.min(room.get(name)).max(0))).collect();
    let message = format!("A placeholder is Pending: {cause}. The largest that fits is {largest}.");
    let fix = exam.warmpool(["set", &capacity.pool.path(), "--requests", &largest.to_flag()]);
    found([Fault::with_command(capacity.pool.workload.reference(), message, fix)])
}

pub fn taint<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let Some(ref cause @ PendingCause::Taints(ref taints)) = pending_cause(exam, capacity)? else {
        return found([]);
    };
    let pool = capacity.pool;
    let fix = churn::tolerate(
        exam.snapshot,
        &pool.workload,
        taints,
        &pending::unscheduled(&pool.pods(exam.snapshot)?),
    );
    found([Fault::with_command(
        pool.workload.reference(),
        format!("A placeholder is Pending: {cause}."),
        fix,
    )])
}

pub fn affinity<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let Some(cause @ PendingCause::NoMatchingNode) = pending_cause(exam, capacity)? else { return found([]) };
    let wanted: Vec<String> =
        affinity::label_selectors(capacity.pool.spec()).iter().map(ToString::to_string).collect();
    let message = format!("A placeholder is Pending: {cause} ({}).", wanted.join(" or "));
    let advice = format!(
        "Correct the selector, or put the label in the NodePool's template. Compare with `{}`.",
        exam.kubectl(["get", "nodes", "--show-labels"])
    );
    found([Fault::with_advice(capacity.pool.workload.reference(), message, advice)])
}

pub fn not_created<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    let Some(refusal) = refusal::of_placeholders(exam.snapshot, pool)? else { return found([]) };
    // These two causes have checks of their own.
    applies_if(
        !refusal::class_is_missing(exam.snapshot, pool).known_part()
            && !governance::is_governed(exam, pool.namespace()).known_part(),
    )?;
    let advice = format!(
        "Raise the quota or satisfy the policy that the message names; see `{}`.",
        exam.kubectl(["describe", "namespace", pool.namespace()])
    );
    found([Fault::with_advice(
        pool.workload.reference(),
        format!("Its pods are refused, so none is Pending: {refusal}"),
        advice,
    )])
}

pub fn slow_exit(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    let object = pool.workload.reference();
    let seconds = pool.spec().termination_grace_period_seconds.unwrap_or(30);

    let grace = (seconds > 0).then(|| {
        let fix = exam.patch_placeholders(pool, json!({"terminationGracePeriodSeconds": 0}));
        Fault::with_command(
            &object,
            format!("A start can wait up to {seconds}s for a placeholder's grace period."),
            fix,
        )
    });
    let budgets = exam.snapshot.list::<PodDisruptionBudget>(Scope::within(pool.namespace())).known_part();
    let guarding = budgets
        .into_iter()
        .filter(|budget| holds::guards(budget, pool.namespace(), &pool.workload.template.metadata.labels))
        .filter(|budget| !budget.allows_all(pool.workload.ready_replicas()));
    found(grace.into_iter().chain(guarding.map(|budget| {
        let message = format!(
            "PodDisruptionBudget {} covers the placeholders, which delays draining their nodes.",
            budget.metadata.name
        );
        Fault::with_advice(
            &object,
            message,
            "Narrow the budget's selector so that it leaves the placeholders out.",
        )
    })))
}

pub fn no_node_coming<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let (pool, waiting) = (capacity.pool, pending::unscheduled(&capacity.pool.pods(exam.snapshot)?));
    applies_if(waiting.iter().all(|pod| pending::silent_scheduler(exam.snapshot, pod).is_none()))?;
    let Some(ref cause @ PendingCause::NoNodeComing(ref supply)) = pending_cause(exam, capacity)? else {
        return found([]);
    };
    let fewer = exam.warmpool([
        "scale",
        &pool.path(),
        &format!("--replicas={}", (pool.workload.replicas() - waiting.len() as i32).max(1)),
    ]);
    let first = match supply {
        Supply::NoAutoscaler | Supply::NoMaker => "Add nodes that it matches".into(),
        _ => format!(
            "Lift what the autoscaler names in `{}`",
            exam.kubectl(["describe", "pod", &waiting[0].metadata.name, "-n", pool.namespace()])
        ),
    };
    let message = format!(
        "{} Pending: {cause}.",
        if waiting.len() == 1 {
            "A placeholder is".into()
        } else {
            format!("{} placeholders are", waiting.len())
        }
    );
    found([Fault::with_advice(
        pool.workload.reference(),
        message,
        format!("{first}, or keep fewer: `{fewer}`."),
    )])
}

pub fn stranded<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let (pool, start) = (capacity.pool, capacity.start()?);
    let (pods, nodes, mut faults) = (pool.pods(exam.snapshot)?, capacity.nodes()?, Vec::new());
    let closure = |node: &Node| scheduling::obstacle(&start.spec, node);
    // Where no node takes a start, the fault is the start's, and has a check of its own.
    let is_any_open = nodes.iter().any(|node| closure(node).is_none());
    for (node, obstacle) in nodes.iter().filter_map(|node| Some((node, closure(node)?))) {
        let own = pods.iter().filter(|pod| pod.is_active() && pod.spec.node_name == node.name());
        let names: Vec<&str> = own.map(|pod| pod.metadata.name.as_str()).collect();
        let would_return = scheduling::is_open_to(pool.spec(), node);
        // These pass by themselves, or have checks of their own.
        let lasts = match &obstacle {
            Obstacle::Cordoned | Obstacle::Labels(_) => true,
            Obstacle::Taint(taint) => !taints::is_temporary(taint),
            _ => false,
        };
        if names.is_empty() || !lasts || (would_return && !is_any_open) {
            continue;
        }
        let message = format!(
            "It takes no start ({obstacle}), yet holds placeholder {}, so the pool has that much less than it seems.",
            text::some_of(&names)
        );
        let delete = exam.kubectl(["delete", "pod", "-n", pool.namespace()].into_iter().chain(names));
        let fix = match would_return {
            true => Fix::Edit(format!(
                "Narrow the placeholders' selector or tolerations to those of {}, so that they keep off it.",
                start.name()
            )),
            false => Fix::Command(delete),
        };
        faults.push(Fault::with_fix(format!("Node {}", node.name()), message, fix));
    }
    found(faults)
}
