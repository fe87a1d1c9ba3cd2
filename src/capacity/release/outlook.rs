//! What will become of a node.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::holds::Hold;
use crate::capacity::room::Role;
use crate::capacity::view::View;
use crate::objects::{Pod, SignedDuration, Timestamp};
use crate::text;

/// A hold that ends within this time does not make a node kept.
const MOMENTS: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Releaser {
    Karpenter { nodepool: String },
    ClusterAutoscaler,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Kept,
    Released,
    /// Its pods may be evicted, so that it can go.
    MayBeDrained,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub fate: Fate,
    /// What would release the node, if there is anything.
    #[serde(serialize_with = "text::as_string")]
    pub autoscaler: Option<Releaser>,
    /// How long the node must be empty first.
    #[serde(serialize_with = "as_span")]
    pub delay: Option<Duration>,
    /// When that time is up, if it is seen to have begun.
    pub due: Option<Timestamp>,
    /// When Karpenter will delete it whatever it runs.
    pub expires: Option<Timestamp>,
    /// Whether the node is already on its way out.
    pub leaving: bool,
    pub holds: Vec<Hold>,
    /// When the last of them ends, if they all do by themselves.
    pub held_until: Option<Timestamp>,
    /// The pods, other than placeholders, that a drain would evict.
    pub may_move: Vec<String>,
    /// Why it may be drained, or why its fate is unknown.
    pub because: Option<String>,
}

fn as_span<S: serde::Serializer>(delay: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    delay.map(text::span).serialize(serializer)
}

impl Release {
    pub(super) fn unmanaged(holds: Vec<Hold>) -> Self {
        let because = holds
            .is_empty()
            .then(|| "it is empty, but no node autoscaler was found that would release it".into());
        Self {
            fate: if holds.is_empty() { Fate::Unknown } else { Fate::Kept },
            holds,
            because,
            ..Self::default()
        }
    }

    pub(super) fn timed(autoscaler: Releaser, delay: Option<Duration>, since: Option<Timestamp>) -> Self {
        let due = since.zip(delay).and_then(|(since, delay)| since.checked_add(delay).ok());
        Self { autoscaler: Some(autoscaler), delay, due, ..Self::default() }
    }

    /// `evicted` are the pods that would have to go first, and `why` is what would make them.
    pub(super) fn settle(&mut self, view: &View, evicted: &[&Pod], why: &str) {
        let ends: Option<Vec<Timestamp>> = self.holds.iter().map(Hold::end).collect();
        self.held_until = ends.and_then(|ends| ends.into_iter().max());
        let ends_soon = self.held_until.is_some_and(|end| end.duration_since(view.snapshot.now()) < MOMENTS);
        self.fate = match () {
            () if !self.holds.is_empty() && !ends_soon => Fate::Kept,
            () if evicted.is_empty() => Fate::Released,
            () => Fate::MayBeDrained,
        };
        self.due = self.due.max(self.held_until);
        if self.lasting_holds().is_empty() {
            let real = evicted.iter().filter(|pod| view.role_of(pod) == Role::Other);
            self.may_move = real.map(|pod| pod.metadata.path()).collect();
        }
        self.because = (self.fate == Fate::MayBeDrained).then(|| why.into());
    }

    pub(super) fn doubt(&mut self, why: String) {
        (self.fate, self.because) = (Fate::Unknown, Some(why));
    }

    /// Those that do not end by themselves.
    pub fn lasting_holds(&self) -> Vec<&Hold> {
        self.holds.iter().filter(|it| it.end().is_none()).collect()
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (because, by) = (self.because.as_deref().unwrap_or_default(), text::joined(&self.autoscaler, ""));
        match (self.fate, self.due, self.delay.map(text::span)) {
            (Fate::Kept, ..) => {
                let holds = self.holds.iter().filter(|it| !matches!(it, Hold::Timer { .. }));
                write!(
                    f,
                    "kept{}, because {}",
                    if self.held_until.is_some() { " for now" } else { "" },
                    text::joined(holds, "; ")
                )
            }
            (Fate::Unknown, ..) => write!(f, "unknown: {because}"),
            (Fate::MayBeDrained, ..) if self.may_move.is_empty() => {
                write!(f, "may be drained by {by}, since {because}")
            }
            (Fate::MayBeDrained, ..) => write!(
                f,
                "may be drained by {by}, since {because}; that would evict {}",
                text::some_of(&self.may_move)
            ),
            (Fate::Released, Some(due), _) if !self.leaving => {
                write!(f, "empty, and {by} may release it from {due}")
            }
            (Fate::Released, _, Some(delay)) if !self.leaving => {
                write!(f, "empty, and {by} may release it after {delay}")
            }
            (Fate::Released, ..) => f.write_str("being released"),
        }
    }
}

impl fmt::Display for Releaser {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Karpenter { nodepool } => write!(f, "Karpenter (NodePool {nodepool})"),
            Self::ClusterAutoscaler => f.write_str("Cluster Autoscaler"),
        }
    }
}
