//! What a change of nodes does to one object.

use serde::Serialize;

use super::reasons::{BeforeAndAfter, Why};
use crate::objects::{Kind, Metadata};
use crate::scheduling::owner::Owner;
use crate::text;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    RemovedNow,
    RemovedLater,
    FailsOnKubeletRestart,
    Unschedulable,
    VolumeUnreachable,
    TopologyChanged,
    PoolChanged,
    CreatedNow,
    Reverted,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    pub outcome: Outcome,
    pub namespace: Option<String>,
    /// The top-level owner, in the same namespace.
    #[serde(serialize_with = "text::as_string")]
    pub owner: Option<Owner>,
    #[serde(flatten, serialize_with = "text::with_code")]
    pub reason: Why,
    pub kind: Kind,
    pub name: String,
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_seconds: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warm_starts: Option<BeforeAndAfter>,
}

impl Effect {
    pub fn new(outcome: Outcome, kind: Kind, metadata: &Metadata, reason: Why) -> Self {
        let namespace = Some(metadata.namespace.clone()).filter(|namespace| !namespace.is_empty());
        let name = metadata.name.clone();
        Self {
            outcome,
            namespace,
            owner: None,
            reason,
            kind,
            name,
            node: None,
            after_seconds: None,
            warm_starts: None,
        }
    }

    pub fn on(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    pub fn owned_by(self, owner: Option<Owner>) -> Self {
        Self { owner, ..self }
    }

    pub fn is_harm(&self) -> bool {
        self.outcome <= Outcome::VolumeUnreachable || self.warm_starts.is_some_and(|starts| starts.drops)
    }
}
