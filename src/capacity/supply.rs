//! Whether a node is on its way for a pod that has none.

use std::fmt;

use strum::IntoStaticStr;

use crate::autoscalers::cluster_autoscaler::Installation;
use crate::autoscalers::karpenter::{self, Headroom};
use crate::objects::{
    Condition, Event, NODEPOOL_LABEL, Node, NodeClaim, NodePool, Pod, PodSpec, SignedDuration,
};
use crate::scheduling::matching::matching_nodes;
use crate::snapshot::{AskAll, Known, PastGap, Snapshot};

/// How long a new node can take before something must be wrong.
pub const NODE_ARRIVAL: SignedDuration = SignedDuration::from_mins(20);
pub const NO_SCALE_UP: &str = "NotTriggerScaleUp";

#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Supply {
    NodeClaim(String),
    ScaleUp,
    /// These NodePools could make a node, and have not begun to.
    NotBegun(Vec<String>),
    /// The same, for a pod that is larger than any of their nodes so far.
    OnlyIfLarger(Vec<String>),
    AtLimits(Vec<String>),
    /// With Cluster Autoscaler's reason, if it has given one.
    NoScaleUp(Option<String>),
    NoMaker,
    NoAutoscaler,
}

impl Supply {
    /// `pods` are those of this spec that wait, if any do.
    pub fn of(snapshot: &Snapshot, spec: &PodSpec, pods: &[&Pod]) -> Known<Self> {
        snapshot.whole(|| {
            let (claims, autoscaler) =
                (snapshot.all::<NodeClaim>().known_part(), Installation::serving(snapshot, spec));
            let (nodepools, nodes) =
                (snapshot.all::<NodePool>().known_part(), matching_nodes(snapshot, spec));
            let nodes: Vec<&Node> = nodes?.into_values().collect();
            let makers: Vec<&NodePool> =
                nodepools.iter().copied().filter(|it| karpenter::could_make(it, spec)).collect();
            let is_coming = |claim: &&NodeClaim| {
                makers.iter().any(|it| claim.metadata.label(NODEPOOL_LABEL) == Some(&it.metadata.name))
                    && karpenter::could_become(claim, spec)
                    && !claim.metadata.is_deleting()
                    && !Condition::holds(&claim.status.conditions, "Initialized")
                    && !snapshot.is_older(claim.metadata.creation_timestamp, NODE_ARRIVAL)
            };
            if let Some(claim) = claims.into_iter().find(is_coming) {
                return Ok(Self::NodeClaim(claim.metadata.name.clone()));
            }
            let autoscaler = autoscaler.known_part();
            let event = autoscaler.as_ref().and_then(|_| scale_up_event(snapshot, pods).known_part());
            let is_recent = |event: &Event| {
                event.time().is_some_and(|time| !snapshot.is_older(time.into(), NODE_ARRIVAL))
            };
            let (full, able): (Vec<&NodePool>, Vec<&NodePool>) =
                makers.iter().partition(|it| karpenter::headroom(it, &nodes) == Headroom::Nodes(0));
            let names = |all: Vec<&NodePool>| all.iter().map(|it| it.metadata.name.clone()).collect();
            Ok(match event {
                Some(event) if event.reason != NO_SCALE_UP && is_recent(event) => Self::ScaleUp,
                _ if !able.is_empty() => Self::NotBegun(names(able)),
                _ if !full.is_empty() => Self::AtLimits(names(full)),
                _ if autoscaler.is_some() => {
                    Self::NoScaleUp(event.filter(|it| it.reason == NO_SCALE_UP).map(|it| it.message.clone()))
                }
                _ if nodepools.is_empty() => Self::NoAutoscaler,
                _ => Self::NoMaker,
            })
        })
    }

    pub fn is_on_its_way(&self) -> bool {
        matches!(self, Self::NodeClaim(_) | Self::ScaleUp)
    }
}

/// Cluster Autoscaler's latest word on these pods, which share a namespace.
pub fn scale_up_event<'a>(snapshot: &'a Snapshot, pods: &[&Pod]) -> Known<Option<&'a Event>> {
    let Some(first) = pods.first() else { return Ok(None) };
    let events = ["TriggeredScaleUp", NO_SCALE_UP]
        .iter()
        .map(|reason| snapshot.events(&first.metadata.namespace, reason))
        .ask_all()?;
    Ok(events
        .into_iter()
        .flatten()
        .filter(|event| pods.iter().any(|pod| event.is_about(&pod.metadata)))
        .max_by_key(|event| event.time()))
}

impl fmt::Display for Supply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NodeClaim(name) => write!(f, "a node is on its way (NodeClaim {name})"),
            Self::ScaleUp => f.write_str("a node is on its way from Cluster Autoscaler"),
            Self::NotBegun(names) => {
                write!(f, "no node is on its way yet, though NodePool {} could make one", names.join(", "))
            }
            Self::OnlyIfLarger(names) => write!(
                f,
                "none comes, unless NodePool {} has a larger type than its nodes so far",
                names.join(", ")
            ),
            Self::AtLimits(names) => {
                write!(f, "no node is on its way, since NodePool {} is at its limits", names.join(", "))
            }
            Self::NoScaleUp(None) => f.write_str("Cluster Autoscaler has asked for no node so far"),
            Self::NoScaleUp(Some(message)) => {
                write!(f, "no node is on its way; Cluster Autoscaler says: {message}")
            }
            Self::NoMaker => f.write_str("no node is on its way, and no NodePool could make one"),
            Self::NoAutoscaler => f.write_str("no node is seen on its way, and no node autoscaler was found"),
        }
    }
}
