//! Karpenter's ways to remove a node: expiry, drift, emptiness and consolidation.

use super::holds::{self, Hold};
use super::outlook::Releaser;
use super::{Fate, Release};
use crate::autoscalers::budgets::{self, Motive};
use crate::autoscalers::cutoff::KARPENTER_EMPTY_PRIORITY;
use crate::autoscalers::karpenter::{self, DO_NOT_DISRUPT, shields_node};
use crate::capacity::supply::NODE_ARRIVAL;
use crate::capacity::view::View;
use crate::objects::{Condition, Node, NodeClaim, NodePool, Pod, SignedDuration, Timestamp};
use crate::snapshot::{Known, PastGap};

/// A node that expires within this time is not called kept.
const SOON: SignedDuration = SignedDuration::from_hours(1);
/// A node that has been on its way out for this long is stuck.
const STUCK: SignedDuration = SignedDuration::from_mins(10);

pub fn judge(view: &View, node: &Node, nodepool: &NodePool, pods: &[&Pod]) -> Known<Release> {
    let (snapshot, now, disruption) = (view.snapshot, view.snapshot.now(), &nodepool.spec.disruption);
    let name = || nodepool.metadata.name.clone();
    let (claim, siblings) = (
        karpenter::claim_of(&snapshot.all::<NodeClaim>().known_part(), node),
        karpenter::nodes_of(snapshot, nodepool)?,
    );

    let since = claim.and_then(|claim| {
        let initialized =
            Condition::find(&claim.status.conditions, "Initialized").filter(|it| it.status == "True");
        claim.status.last_pod_event_time.get().or_else(|| initialized?.last_transition_time.get())
    });
    let delay = karpenter::release_delay(nodepool);
    let mut release = Release::timed(Releaser::Karpenter { nodepool: name() }, delay, since);
    release.expires = karpenter::expiry(nodepool, claim, node);
    let is_deleted = node.metadata.is_deleting() || claim.is_some_and(|it| it.metadata.is_deleting());
    release.leaving = is_deleted || node.spec.taints.iter().any(|taint| taint.key == karpenter::DISRUPTED);

    let movable: Vec<&Pod> = pods.iter().copied().filter(|pod| !pod.is_per_node()).collect();
    let shield = |paths| match pods.iter().filter_map(|pod| karpenter::shield_of(pod, now)).max() {
        Some(end) if end < Timestamp::MAX => Hold::PodDoNotDisruptUntil(paths, end),
        _ => Hold::PodDoNotDisrupt(paths),
    };
    let budgets_of = |pods: &[&Pod]| holds::of_budgets(snapshot, pods, karpenter::heeds_budgets_of);
    let shields = holds::by(pods, |pod| shields_node(pod, now), shield).into_iter().chain(budgets_of(pods));
    let shields: Vec<Hold> = shields.collect();
    // After this period Karpenter evicts a pod whatever shields it.
    let has_deadline =
        !claim.map_or(&nodepool.spec.template.spec, |it| &it.spec).termination_grace_period.is_empty();
    let is_forced = shields.is_empty() || has_deadline;
    let is_stuck = |it: &&&Node| {
        it.metadata.deletion_timestamp.map_or(
            !it.is_ready() && snapshot.is_older(it.metadata.creation_timestamp, NODE_ARRIVAL),
            |since| snapshot.is_older(since, STUCK),
        )
    };
    let freeze = |motive| {
        budgets::freeze(nodepool, motive, siblings.len(), siblings.iter().filter(is_stuck).count(), now)
    };
    let is_pinned = node.metadata.annotation(DO_NOT_DISRUPT) == Some("true");

    let is_expiring = is_deleted || release.expires.is_some_and(|at| at.duration_since(now) < SOON);
    let has_drifted = claim.is_some_and(|it| Condition::holds(&it.status.conditions, "Drifted"))
        && !is_pinned
        && freeze(Motive::Drifted).is_none();
    let forcing = [
        (release.leaving, "it is on its way out"),
        (is_expiring, "it is about to expire"),
        (has_drifted, "it has drifted from its NodePool"),
    ];
    let forcing = forcing.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why);
    // A shield keeps an expired node, but not the other pods on it.
    let exposed: Vec<&Pod> = movable
        .iter()
        .copied()
        .filter(|pod| is_forced || (!shields_node(pod, now) && budgets_of(&[pod]).is_empty()))
        .collect();
    if let Some(why) = forcing.filter(|_| {
        if is_forced { release.leaving || !exposed.is_empty() } else { is_expiring && !exposed.is_empty() }
    }) {
        release.settle(view, &exposed, why);
        return Ok(release);
    }

    // The default policy also drains nodes that are not empty.
    let motive = if movable.is_empty() { Motive::Empty } else { Motive::Underutilized };
    let is_weightless = movable.iter().all(|pod| pod.priority() <= KARPENTER_EMPTY_PRIORITY);
    let is_starting = claim
        .and_then(|it| Condition::find(&it.status.conditions, "Initialized"))
        .is_some_and(|it| it.status != "True");
    let holds = [
        (is_starting && snapshot.is_older(node.metadata.creation_timestamp, NODE_ARRIVAL))
            .then_some(Hold::NotInitialized),
        is_pinned.then_some(Hold::NodeDoNotDisrupt),
        nodepool.spec.replicas.map(|nodes| Hold::StaticNodePool { name: name(), nodes }),
        (disruption.consolidate_after == "Never").then(|| Hold::NeverConsolidated(name())),
        freeze(motive).map(|freeze| Hold::NodePoolBudget { name: name(), freeze }),
    ];
    if disruption.consolidation_policy == "WhenEmpty" && !is_weightless {
        release.holds = holds::of_presence(view, &movable);
    }
    release.holds.extend(shields.into_iter().chain(holds.into_iter().flatten()));
    release.settle(
        view,
        &movable,
        if is_weightless {
            "pods of so low a priority count for nothing"
        } else {
            "its policy consolidates nodes that are not empty"
        },
    );
    if let Some(why) = forcing.filter(|_| is_forced && release.fate == Fate::Kept) {
        release.doubt(format!("{why}, though it would otherwise be kept"));
    } else if is_starting && release.fate == Fate::Released {
        release.doubt("it is empty, but Karpenter leaves it alone until it is initialised".into());
    }
    Ok(release)
}
