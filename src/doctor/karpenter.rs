//! Whether Karpenter can add nodes for the pool, and leaves its warm ones alone.

use serde_json::json;

use super::exam::{Exam, Fault, Verdict, applies_if, found, names};
use super::finding::Severity;
use super::placeholders;
use crate::autoscalers::budgets::{self, Motive};
use crate::autoscalers::karpenter::{self, DO_NOT_DISRUPT, Headroom, shields_node};
use crate::capacity::churn::Churn;
use crate::capacity::pending::{self, PendingCause};
use crate::capacity::supply::NODE_ARRIVAL;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{
    Condition, Event, HyperpodNodeClass, Kind, NODEPOOL_LABEL, Node, NodeClaim, NodePool, ObjectRef,
    SignedDuration, go_duration, quantity,
};
use crate::snapshot::PastGap;

/// How long after its creation a claim should have passed each stage. Karpenter gives up after 5 and 15 minutes.
const STAGES: [(&str, SignedDuration); 3] = [
    ("Launched", SignedDuration::from_mins(3)),
    ("Registered", SignedDuration::from_mins(12)),
    ("Initialized", NODE_ARRIVAL),
];

/// The condition in words, unless it is True.
fn unmet(conditions: &[Condition], name: &str) -> Option<String> {
    match Condition::find(conditions, name) {
        None => Some(format!("It has no {name} condition")),
        Some(condition) if condition.status == "True" => None,
        Some(it) => Some(format!("{name} is {} ({}: {})", it.status, it.reason, it.message)),
    }
}

fn class_is_failing(nodepool: &NodePool) -> bool {
    Condition::find(&nodepool.status.conditions, "NodeClassReady")
        .is_some_and(|condition| condition.status != "True")
}

pub fn nodepool_not_ready(exam: &Exam) -> Verdict {
    let nodepools = exam.nodepools()?;
    applies_if(!nodepools.is_empty())?;
    found(nodepools.into_iter().filter(|nodepool| !class_is_failing(nodepool)).filter_map(|nodepool| {
        let message =
            format!("{}, so Karpenter makes no node from it.", unmet(&nodepool.status.conditions, "Ready")?);
        let advice = format!(
            "Fix what the condition names; see `{}`.",
            exam.kubectl(["describe", "nodepool", &nodepool.metadata.name])
        );
        Some(Fault::with_advice(format!("NodePool {}", nodepool.metadata.name), message, advice))
    }))
}

pub fn nodeclass_not_ready(exam: &Exam) -> Verdict {
    let nodepools = exam.nodepools()?;
    applies_if(!nodepools.is_empty())?;
    let mut faults = Vec::new();
    for nodepool in nodepools {
        let class = &nodepool.spec.template.spec.node_class_ref;
        let mut problem = None;
        if class.kind == "HyperpodNodeClass" {
            let found = exam
                .snapshot
                .all::<HyperpodNodeClass>()?
                .into_iter()
                .find(|it| it.metadata.name == class.name);
            problem =
                found.map_or(Some("It does not exist".into()), |it| unmet(&it.status.conditions, "Ready"));
        }
        let reported = || {
            class_is_failing(nodepool).then(|| unmet(&nodepool.status.conditions, "NodeClassReady")).flatten()
        };
        faults.extend(problem.or_else(reported).map(|problem| {
            let describe = exam.kubectl(["describe", &class.kind.to_lowercase(), &class.name]);
            let advice = format!("Check its instance groups and subnets; see `{describe}`.");
            Fault::with_advice(
                format!("{} {}", class.kind, class.name),
                format!("{problem}, so Karpenter makes no node from it."),
                advice,
            )
        }));
    }
    found(faults)
}

pub fn limits<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let mut makers = exam.snapshot.all::<NodePool>()?;
    makers.retain(|nodepool| karpenter::could_make(nodepool, capacity.pool.spec()));
    applies_if(!makers.is_empty())?;
    let nodes = capacity.pool.nodes(exam.snapshot)?;
    if makers.iter().any(|nodepool| karpenter::headroom(nodepool, &nodes) != Headroom::Nodes(0)) {
        return found([]);
    }
    let is_blocking = matches!(placeholders::pending_cause(exam, capacity)?, Some(PendingCause::AtLimits(_)));
    found(makers.into_iter().map(|nodepool| {
        let usage = names(&karpenter::limits(nodepool), |it| {
            format!(
                "{} {} of {}",
                it.resource,
                quantity::readable(it.resource, it.used),
                quantity::readable(it.resource, it.limit)
            )
        });
        let effect =
            if is_blocking { "a placeholder is Pending" } else { "the next placeholder will stay Pending" };
        let message = format!("Another whole node would not fit in spec.limits ({usage}), so {effect}.");
        let advice = format!(
            "Raise spec.limits by at least one node's capacity: `{}`.",
            exam.kubectl(["edit", "nodepool", &nodepool.metadata.name])
        );
        Fault::with_advice(format!("NodePool {}", nodepool.metadata.name), message, advice)
            .only(Severity::Warning, !is_blocking)
    }))
}

pub fn consolidation(exam: &Exam, capacity: &Capacity) -> Verdict {
    let pool = capacity.pool;
    let nodepools = karpenter::serving(exam.snapshot, pool.spec(), capacity.nodes()?)?;
    applies_if(!nodepools.is_empty())?;
    let consolidates = |nodepool: &&NodePool| {
        let disruption = &nodepool.spec.disruption;
        let freeze = budgets::freeze(nodepool, Motive::Underutilized, 1, 0, exam.snapshot.now());
        freeze.is_none_or(|it| it.until.is_some())
            && nodepool.spec.replicas.is_none()
            && disruption.consolidation_policy != "WhenEmpty"
            && disruption.consolidate_after != "Never"
    };
    // Placeholders that need a node each cannot be packed together.
    let can_be_packed = !pool.is_shielded() && !pool.is_one_per_node();
    found(nodepools.into_iter().filter(|it| can_be_packed && consolidates(it)).map(|nodepool| {
let object = ObjectRef::of(Kind::NodePool, &nodepool.metadata);
let message = format!("It consolidates nodes that are not empty, so it may pack the placeholders of {} together, and remove warm nodes.", pool.path());
let fix = exam.patch(&object, &json!({"spec": {"disruption": {"consolidationPolicy": "WhenEmpty"}}}));
Fault::with_command(object, message, fix) }))
}

pub fn node_loop<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    applies_if(!exam.snapshot.all::<NodePool>()?.is_empty())?;
    let waiting = pending::unscheduled(&pool.pods(exam.snapshot)?);
    found(Churn::of(exam.snapshot, &waiting)?.filter(Churn::is_loop).map(|churn| {
        Fault::with_command(
            pool.workload.reference(),
            format!("{churn}."),
            churn.way_out(exam.snapshot, &pool.workload, &waiting),
        )
    }))
}

pub fn blocks_expiry<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let (pool, nodes) = (capacity.pool, capacity.nodes()?);
    let nodepools = karpenter::serving(exam.snapshot, pool.spec(), nodes)?;
    applies_if(!nodepools.is_empty() && pool.is_shielded())?;
    let (claims, pods) = (exam.snapshot.all::<NodeClaim>()?, pool.pods(exam.snapshot)?);
    let hangs_at = |node: &&Node| {
        let nodepool =
            nodepools.iter().find(|it| node.metadata.label(NODEPOOL_LABEL) == Some(&it.metadata.name))?;
        let claim = karpenter::claim_of(&claims, node);
        let waits_for_good =
            claim.map_or(&nodepool.spec.template.spec, |it| &it.spec).termination_grace_period.is_empty();
        karpenter::expiry(nodepool, claim, node)
            .filter(|_| waits_for_good && pods.iter().any(|pod| pod.spec.node_name == node.name()))
    };
    let will_hang = |it: &&&NodePool| {
        go_duration(&it.spec.template.spec.expire_after).is_some()
            && it.spec.template.spec.termination_grace_period.is_empty()
    };
    let when = match (
        nodes.iter().filter_map(|node| Some((hangs_at(node)?, node.name()))).min(),
        nodepools.iter().find(will_hang),
    ) {
        (Some((at, node)), _) if at <= exam.snapshot.now() => {
            format!("{node} has expired. Each next one will too")
        }
        (Some((at, node)), _) => format!("{node} expires at {at}"),
        (None, Some(nodepool)) => {
            format!("Each node expires after {}", nodepool.spec.template.spec.expire_after)
        }
        (None, None) => return found([]),
    };
    let message = format!(
        "{when}, and will then wait for good on its placeholder's {DO_NOT_DISRUPT}: it takes no start, and is still paid for."
    );
    found([Fault::with_command(
        pool.workload.reference(),
        message,
        exam.warmpool(["set", &pool.path(), "--allow-disruption"]),
    )])
}

pub fn nodeclaim_stuck(exam: &Exam) -> Verdict {
    let (snapshot, nodepools) = (exam.snapshot, exam.nodepools()?);
    applies_if(!nodepools.is_empty())?;
    let is_ours = |name: &str| nodepools.iter().any(|nodepool| nodepool.metadata.name == name);
    let events = snapshot.events("", "InsufficientCapacityError").known_part();
    let claims = snapshot.all::<NodeClaim>()?;
    let claims: Vec<_> = claims
        .into_iter()
        .filter(|it| it.metadata.label(NODEPOOL_LABEL).is_some_and(is_ours) && !it.metadata.is_deleting())
        .collect();

    let stuck = claims
        .iter()
        .filter(|claim| !Condition::holds(&claim.status.conditions, "Ready"))
        .filter_map(|claim| {
            let (stage, limit, problem) = STAGES
                .iter()
                .find_map(|(stage, limit)| Some((stage, limit, unmet(&claim.status.conditions, stage)?)))?;
            let condition = Condition::find(&claim.status.conditions, stage);
            let has_failed = condition.is_some_and(|it| it.status == "False" || it.reason == "LaunchFailed");
            let is_late = snapshot.is_older(claim.metadata.creation_timestamp, *limit)
                || condition.is_some_and(|it| snapshot.is_older(it.last_transition_time, *limit));
            let advice = format!(
                "Check quotas, subnets and the node's start-up; see `{}`.",
                exam.kubectl(["describe", "nodeclaim", &claim.metadata.name])
            );
            (has_failed || is_late).then(|| {
                Fault::with_advice(
                    format!("NodeClaim {}", claim.metadata.name),
                    format!("{problem}, so no node comes of it."),
                    advice,
                )
            })
        });

    // Karpenter deletes such a claim at once. Its name starts with that of its NodePool.
    let newest = claims
        .iter()
        .filter(|it| Condition::holds(&it.status.conditions, "Launched"))
        .filter_map(|it| it.metadata.creation_timestamp.get())
        .max();
    let is_current = |event: &&Event| {
        event.time() > newest
            && event.time().is_some_and(|time| !snapshot.is_older(time.into(), NODE_ARRIVAL))
    };
    let of_ours = |event: &&Event| {
        event.involved_object.name.rsplit_once('-').is_some_and(|(nodepool, _)| is_ours(nodepool))
    };
    let shortage =
        events.into_iter().filter(is_current).filter(of_ours).max_by_key(|event| event.time()).map(|event| {
            let advice = "Allow more instance types or zones, or raise the account's quota.";
            Fault::with_advice(
                format!("NodeClaim {}", event.involved_object.name),
                format!("No capacity was to be had: {}", event.message),
                advice,
            )
        });
    found(stuck.chain(shortage))
}

pub fn node_held<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    applies_if(!exam.snapshot.all::<NodePool>()?.is_empty())?;
    let (claims, nodes) = (exam.snapshot.all::<NodeClaim>()?, pool.nodes(exam.snapshot)?);
    let shielding =
        pool.pods(exam.snapshot)?.into_iter().filter(|pod| shields_node(pod, exam.snapshot.now()));
    found(shielding.filter_map(|pod| {
        let node = nodes.iter().find(|node| node.name() == pod.spec.node_name && node.metadata.label(NODEPOOL_LABEL).is_some())?;
        let claim = karpenter::claim_of(&claims, node);
        let is_going = node.metadata.is_deleting() || claim.is_some_and(|claim| claim.metadata.is_deleting());
        let message = format!("It is being deleted, and waits for good on placeholder {}, which has {DO_NOT_DISRUPT}. It takes no start, and is still paid for.", pod.metadata.name);
        let fix = exam.kubectl(["delete", "pod", &pod.metadata.name, "-n", pool.namespace()]);
        (is_going && claim.is_none_or(|it| it.spec.termination_grace_period.is_empty())).then(|| Fault::with_command(format!("Node {}", node.name()), message, fix))
    }))
}
