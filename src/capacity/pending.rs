//! Why a placeholder is not running.

use std::collections::BTreeSet;
use std::fmt;

use strum::IntoStaticStr;

use super::churn::{Churn, Flaw};
use super::supply::{NODE_ARRIVAL, Supply};
use super::view::View;
use crate::autoscalers::cluster_autoscaler::Installation;
use crate::autoscalers::karpenter::{self, Headroom};
use crate::autoscalers::openshift::machine_matches;
use crate::objects::{
    Condition, DEFAULT_SCHEDULER, MachineSet, NODEPOOL_LABEL, Node, NodePool, Pod, PodSpec, Requirement,
    Resources, SignedDuration, Taint,
};
use crate::pool::Pool;
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::{admission, affinity, fit, requests, taints};
use crate::snapshot::{AskAll, Known, Snapshot};
use crate::text;

#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum PendingCause {
    /// No node matches, and no known group of nodes could supply one.
    NoMatchingNode,
    Taints(Vec<Taint>),
    /// With the room of the roomiest node, its DaemonSets taken off.
    TooLarge {
        requests: Resources,
        room: Resources,
    },
    AtLimits(Vec<String>),
    /// Nothing is wrong with it: an autoscaler has to add a node.
    NeedsNode,
    /// The same, for longer than a node takes.
    NoNodeComing(Supply),
}

impl fmt::Display for PendingCause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoMatchingNode => {
                f.write_str("no node and no NodePool matches its node selector and affinity")
            }
            Self::Taints(taints) => {
                write!(
                    f,
                    "it does not tolerate {}",
                    taints.iter().map(Taint::to_string).collect::<Vec<_>>().join(", ")
                )
            }
            Self::TooLarge { requests, room } => {
                write!(
                    f,
                    "it is larger than any pool node beside its DaemonSets: {}",
                    fit::shortfall(room, requests)
                )
            }
            Self::AtLimits(names) => {
                write!(f, "NodePool {} cannot add a node within its limits", names.join(", "))
            }
            Self::NeedsNode => f.write_str("waiting for a new node"),
            Self::NoNodeComing(supply) => {
                write!(f, "it has had no room for over {}, and {supply}", text::span(NODE_ARRIVAL))
            }
        }
    }
}

pub fn unscheduled<'a>(pods: &[&'a Pod]) -> Vec<&'a Pod> {
    pods.iter().copied().filter(|pod| pod.is_active() && !pod.is_bound()).collect()
}

/// What keeps a new placeholder from a node.
pub fn cause<'a>(view: &View<'a>, pool: &Pool<'a>) -> Known<PendingCause> {
    let (snapshot, spec) = (view.snapshot, &admission::with_tolerations(view.snapshot, pool.spec())?);
    let waiting = unscheduled(&pool.pods(snapshot)?);
    let (cause, churn) =
        (cause_among_known_nodes(view, spec), snapshot.whole(|| Churn::of(snapshot, &waiting)));
    let is_overdue =
        waiting.iter().any(|pod| snapshot.is_older(pod.metadata.creation_timestamp, NODE_ARRIVAL));
    let cause = match (cause?, churn?) {
        (_, Some(churn)) if churn.is_loop() => return Ok(PendingCause::of_flaw(churn.flaw, spec)),
        (PendingCause::NeedsNode, _) if !is_overdue => return Ok(PendingCause::NeedsNode),
        // What its nodes are like outweighs what Karpenter expects of the next.
        (cause @ PendingCause::Taints(_), _)
            if snapshot.all::<NodePool>()?.iter().any(|it| karpenter::could_make(it, spec)) =>
        {
            return Ok(cause);
        }
        (cause, _) => cause,
    };
    // Otherwise the autoscalers know of nodes that we cannot see, so their word overrules ours.
    let supply = Supply::of(snapshot, spec, &waiting)?;
    let may_start_a_group =
        || Installation::serving(snapshot, spec)?.map_or(Ok(false), |it| it.may_have_empty_group(snapshot));
    let cause = if cause == PendingCause::NoMatchingNode && may_start_a_group()? {
        PendingCause::NeedsNode
    } else {
        cause
    };
    Ok(match cause {
        _ if supply.is_on_its_way() => PendingCause::NeedsNode,
        PendingCause::NeedsNode if is_overdue => PendingCause::NoNodeComing(supply),
        cause => cause,
    })
}

impl PendingCause {
    fn of_flaw(flaw: Flaw, spec: &PodSpec) -> Self {
        match flaw {
            Flaw::Labels(_) => Self::NoMatchingNode,
            Flaw::Taints(taints) => Self::Taints(taints),
            Flaw::Size { room, .. } => Self::TooLarge { requests: requests::of_spec(spec), room },
        }
    }
}

/// The scheduler that should have answered for this pod by now, and has not.
pub fn silent_scheduler<'p>(snapshot: &Snapshot, pod: &'p Pod) -> Option<&'p str> {
    let name = pod.spec.scheduler();
    // The default one is nearly always there, and can have a long queue.
    let patience = SignedDuration::from_secs(if name == DEFAULT_SCHEDULER { 120 } else { 10 });
    (is_unanswered(pod) && snapshot.is_older(pod.metadata.creation_timestamp, patience)).then_some(name)
}

pub fn is_unanswered(pod: &Pod) -> bool {
    !pod.is_bound()
        && pod.spec.scheduling_gates.is_empty()
        && Condition::find(&pod.status.conditions, "PodScheduled").is_none()
}

/// What the scheduler has said of the pod.
pub fn schedulers_word(pod: &Pod) -> Option<&str> {
    Condition::find(&pod.status.conditions, "PodScheduled")
        .map(|it| it.message.as_str())
        .filter(|it| !it.is_empty())
}

fn cause_among_known_nodes(view: &View, spec: &PodSpec) -> Known<PendingCause> {
    let snapshot = view.snapshot;
    let nodes: Vec<&Node> = matching_nodes(snapshot, spec)?.into_values().collect();
    let mut nodepools = snapshot.all::<NodePool>()?;
    nodepools.retain(|it| karpenter::could_label(it, spec));

    // A starting node also has taints that are about to go.
    let starting: Vec<&Taint> =
        nodepools.iter().flat_map(|it| &it.spec.template.spec.startup_taints).collect();
    let in_the_way = |taints: &[Taint]| -> Vec<Taint> {
        let is_lasting = |taint: &&Taint| !taints::is_temporary(taint) && !starting.contains(taint);
        let blocking: BTreeSet<&Taint> =
            taints::untolerated(&spec.tolerations, taints).filter(is_lasting).collect();
        blocking.into_iter().cloned().collect()
    };
    match taints_by_source(snapshot, spec, &nodes, &nodepools)?
        .iter()
        .map(|taints| in_the_way(taints))
        .min_by_key(Vec::len)
    {
        None => return Ok(PendingCause::NoMatchingNode),
        Some(fewest) if !fewest.is_empty() => return Ok(PendingCause::Taints(fewest)),
        Some(_) => {}
    }
    if let Some(cause) = lack_of_size(view, spec, &nodes, in_the_way)? {
        return Ok(cause);
    }
    nodepools.retain(|it| karpenter::could_make(it, spec));
    let is_full = |it: &&NodePool| karpenter::headroom(it, &nodes) == Headroom::Nodes(0);
    Ok(match !nodepools.is_empty() && nodepools.iter().all(is_full) {
        true => PendingCause::AtLimits(nodepools.iter().map(|it| it.metadata.name.clone()).collect()),
        false => PendingCause::NeedsNode,
    })
}

/// The taints of each node, NodePool or MachineSet that has the right labels.
fn taints_by_source(
    snapshot: &Snapshot,
    spec: &PodSpec,
    nodes: &[&Node],
    nodepools: &[&NodePool],
) -> Known<Vec<Vec<Taint>>> {
    // A node that has yet to start may also have yet to get its taints.
    let has_started = |node: &&&Node| node.is_ready() || node.metadata.label(NODEPOOL_LABEL).is_none();
    let specimens = nodepools.iter().map(|it| karpenter::specimens(snapshot, it)).ask_all()?;
    let speaks_for_itself = |node: &&&Node| {
        let own = nodepools
            .iter()
            .zip(&specimens)
            .find(|(it, _)| node.metadata.label(NODEPOOL_LABEL) == Some(&it.metadata.name));
        own.is_none_or(|(_, specimens)| specimens.iter().any(|it| it.name() == node.name()))
    };
    let mut sources: Vec<Vec<Taint>> = nodes
        .iter()
        .filter(has_started)
        .filter(speaks_for_itself)
        .map(|node| node.spec.taints.clone())
        .collect();
    let selectors = affinity::label_selectors(spec);
    for (nodepool, specimens) in nodepools.iter().zip(&specimens) {
        // A label that none of its nodes has at all will not be on the next one either.
        let is_ever_set = |rule: &Requirement| {
            rule.admits(None)
                || specimens.iter().any(|node| node.metadata.label(&rule.key).is_some())
                || karpenter::lists(nodepool, &rule.key)
        };
        if specimens.is_empty() || selectors.iter().any(|it| it.requirements().iter().all(is_ever_set)) {
            let on_all = |taint: &&Taint| specimens.iter().all(|node| node.spec.taints.contains(taint));
            let added = specimens.first().into_iter().flat_map(|node| &node.spec.taints).filter(on_all);
            sources.push(nodepool.spec.template.spec.taints.iter().chain(added).cloned().collect());
        }
    }
    if sources.is_empty() {
        let machines = snapshot.all::<MachineSet>()?.into_iter().map(|set| &set.spec.template.spec);
        sources.extend(machines.filter(|it| machine_matches(spec, it)).map(|it| it.taints.clone()));
    }
    Ok(sources)
}

/// Whether every node that it may use is too small. If a tainted one is not, the taint is the cause.
fn lack_of_size(
    view: &View,
    spec: &PodSpec,
    nodes: &[&Node],
    in_the_way: impl Fn(&[Taint]) -> Vec<Taint>,
) -> Known<Option<PendingCause>> {
    let requests = requests::of_spec(spec);
    let offer = |node: &&Node| {
        Ok((node.is_ready(), in_the_way(&node.spec.taints), view.room(node)?.beside_daemons()))
    };
    let (large, small): (Vec<_>, Vec<_>) = Known::map(nodes.iter().map(offer).ask_all(), |all| {
        all.into_iter().partition(|(.., room)| fit::count(room, &requests) > 0)
    })?;
    let is_usable = |(is_ready, taints, _): &(bool, Vec<Taint>, Resources)| *is_ready && taints.is_empty();
    let rooms = small.into_iter().filter(is_usable).map(|(.., room)| room);
    let roomiest = rooms.max_by_key(|room| (room.get("cpu"), room.get("memory")));
    let Some(room) = roomiest.filter(|_| !large.iter().any(is_usable)) else { return Ok(None) };
    let fewest =
        large.into_iter().map(|(_, taints, _)| taints).filter(|it| !it.is_empty()).min_by_key(Vec::len);
    Ok(Some(fewest.map_or(PendingCause::TooLarge { requests, room }, PendingCause::Taints)))
}

/// Why one pod has no node.
#[derive(Clone, Debug, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Unscheduled {
    SchedulingGate(Vec<String>),
    SchedulerSilent(String),
    /// Our rules find no fault. This is the scheduler's own message.
    NeedsNode(String),
    #[strum(transparent)]
    Because(PendingCause),
    Unexplained(Option<String>),
}

pub fn explain(snapshot: &Snapshot, cause: Option<&PendingCause>, pod: &Pod) -> Unscheduled {
    if let Some(name) = silent_scheduler(snapshot, pod) {
        return Unscheduled::SchedulerSilent(name.into());
    }
    let message = schedulers_word(pod).and_then(|it| it.split(". ").next());
    let gates: Vec<String> = pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone()).collect();
    match (cause, message.map(String::from)) {
        _ if !gates.is_empty() => Unscheduled::SchedulingGate(gates),
        (Some(PendingCause::NeedsNode), Some(message)) => Unscheduled::NeedsNode(message),
        (Some(cause), _) => Unscheduled::Because(cause.clone()),
        (None, message) => Unscheduled::Unexplained(message),
    }
}

impl fmt::Display for Unscheduled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SchedulingGate(gates) => write!(f, "held by scheduling gate {}", text::some_of(gates)),
            Self::SchedulerSilent(name) => {
                write!(f, "scheduler {name} has never looked at it, and seems not to be running")
            }
            Self::NeedsNode(message) => write!(f, "{} ({message})", PendingCause::NeedsNode),
            Self::Because(cause) => cause.fmt(f),
            Self::Unexplained(message) => f.write_str(message.as_deref().unwrap_or("not scheduled yet")),
        }
    }
}
