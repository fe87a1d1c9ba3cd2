//! The undo records that changes leave on objects.
//!
//! A record is an annotation paired with a label. A Deployment's annotations are copied to its
//! ReplicaSet, and `kubectl rollout undo` replaces them with an old ReplicaSet's. It leaves labels
//! alone, so a record counts only while its label vouches for it.

mod install;
mod pause;

use std::fmt;

use anyhow::{Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names::StartName;
use super::time::window::MOST_REPLICAS;
use crate::objects::slim::is_empty;
use crate::objects::{Metadata, Timestamp};

pub use self::install::{Install, InstallFlag};
pub use self::pause::Pause;

pub const FORMAT_VERSION: u64 = 1;

pub trait Record: Serialize + DeserializeOwned {
    /// The key of both the annotation and the label.
    const KEY: &str;
    /// The key of a second label, for a record with more that must survive `rollout undo`.
    const DETAILS_KEY: Option<&str> = None;

    fn label(&self) -> String;

    /// The value of the label [`Self::DETAILS_KEY`].
    fn details_label(&self) -> Option<String> {
        None
    }

    /// Builds the record from its labels alone, for when the annotation is lost or outdated.
    fn from_labels(_label: &str, _details: Option<&str>) -> Result<Option<Self>> {
        Ok(None)
    }

    /// Checks the values against the limits of the flags that set them.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    fn annotation(&self) -> String {
        let mut value = serde_json::json!(self);
        value["version"] = FORMAT_VERSION.into();
        value.to_string()
    }

    /// Reads and validates the record. `None` means that the object has none.
    fn read(metadata: &Metadata) -> Result<Option<Self>, RecordError> {
        let Some(label) = metadata.label(Self::KEY) else { return Ok(None) };
        let details = Self::DETAILS_KEY.and_then(|key| metadata.label(key));
        let annotation = metadata.annotation(Self::KEY).map(serde_json::from_str::<Value>).transpose();
        let version = annotation.iter().flatten().find_map(|value| value["version"].as_u64());
        let parse = || {
            let stored = match (annotation?, version) {
                (None, _) => None,
                (Some(value), Some(FORMAT_VERSION)) => Some(serde_json::from_value::<Self>(value)?),
                (_, Some(version @ 2..)) => {
                    bail!("it has format version {version}; upgrade kubectl-warmpool")
                }
                _ => bail!("it has no format version"),
            };
            let is_current = |record: &Self| {
                record.label() == label && (details.is_none() || record.details_label().as_deref() == details)
            };
            let record = match stored.filter(is_current) {
                None => Self::from_labels(label, details)?,
                current => current,
            };
            record.iter().try_for_each(Self::validate).map(|()| record)
        };
        parse().map_err(|error| RecordError {
            key: Self::KEY,
            path: metadata.path(),
            cause: format!("{:.200}", format!("{error:#}")),
            is_newer: version > Some(FORMAT_VERSION),
        })
    }
}

/// A record that cannot be parsed, comes from a newer version or is past a limit.
#[derive(Clone, Debug)]
pub struct RecordError {
    pub key: &'static str,
    /// The path of the object that carries the record.
    path: String,
    cause: String,
    pub is_newer: bool,
}

impl fmt::Display for RecordError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cannot use record {} on {}: {}", self.key, self.path, self.cause)
    }
}

impl std::error::Error for RecordError {}

/// Checks a stored replica count against the limit of `--replicas`.
pub fn validate_replicas(replicas: i32) -> Result<()> {
    ensure!(
        (0..=MOST_REPLICAS.into()).contains(&replicas),
        "{replicas} replicas is outside 0 to {MOST_REPLICAS}"
    );
    Ok(())
}

/// A Workspace being stopped. On its own, it marks a node that `stop --keep-warm` cordoned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    pub namespace: String,
    pub workspace: String,
    /// The stop is unfinished for as long as this pod runs.
    pub pod: String,
    pub pod_uid: String,
    /// The other Workspaces of the same command, as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<String>,
}

impl Record for Stop {
    const KEY: &str = "kubectl-warmpool/cordoned-for";

    fn label(&self) -> String {
        self.pod_uid.clone()
    }
}

/// On each pool of a PriorityClass, from before it is deleted until all placeholders have the new value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PriorityChange {
    pub class: PriorityValue,
    /// How many placeholders were Ready at the start, which each replacement must get back to.
    pub ready: i32,
}

/// The value that a pool waits for. It is only compared with the PriorityClass, and never written to one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PriorityValue {
    pub value: i32,
}

impl Record for PriorityChange {
    const KEY: &str = "kubectl-warmpool/changing-priority";

    fn label(&self) -> String {
        // A label value cannot start with a minus sign.
        format!("to_{}", self.class.value)
    }

    fn validate(&self) -> Result<()> {
        validate_replicas(self.ready)
    }
}

/// On a temporary PriorityClass, while another is deleted and created again.
///
/// Its carrier is cluster-scoped, so that no namespace can choose what the new class holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingPriorityClass {
    /// The manifest of the PriorityClass to end up with.
    pub manifest: Value,
    /// The flags without which a rerun could be refused.
    #[serde(default, rename = "for", skip_serializing_if = "Option::is_none")]
    pub users: Option<String>,
    #[serde(default, skip_serializing_if = "is_empty")]
    pub force: bool,
}

impl PendingPriorityClass {
    /// Returns the name of the temporary PriorityClass for `priority_class`.
    pub fn get_carrier_name(priority_class: &str) -> String {
        format!("{priority_class}-warmpool-pending")
    }
}

impl Record for PendingPriorityClass {
    const KEY: &str = "kubectl-warmpool/pending-class";

    fn label(&self) -> String {
        "true".into()
    }
}

/// On a pool while `set` replaces its placeholders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// The workload's own update strategy, to go back to.
    pub strategy: Value,
    /// How many placeholders were Ready at the start.
    pub ready: i32,
    /// What the same command sets in CPA's formula afterwards.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub formula: FormulaSettings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FormulaSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes_per_replica: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores_per_replica: Option<f64>,
    /// The floor to rise to, with or without a CPA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor: Option<i32>,
    /// Whether CPA is to count the pool's new nodes.
    #[serde(skip_serializing_if = "is_empty")]
    pub follows_nodes: bool,
}

impl Record for Rollout {
    const KEY: &str = "kubectl-warmpool/rolling-out";

    fn label(&self) -> String {
        self.ready.to_string()
    }

    fn from_labels(label: &str, _: Option<&str>) -> Result<Option<Self>> {
        Ok(Some(Self { ready: label.parse()?, ..Self::default() }))
    }

    fn validate(&self) -> Result<()> {
        let FormulaSettings { max, nodes_per_replica, cores_per_replica, floor, .. } = self.formula;
        ensure!(max.is_none_or(|max| max > 0), "formula.max is not positive");
        let mut ratios = nodes_per_replica.into_iter().chain(cores_per_replica);
        ensure!(ratios.all(|ratio| ratio > 0.0), "a ratio of the formula is not positive");
        floor.into_iter().chain([self.ready]).try_for_each(validate_replicas)
    }
}

/// On a pool, from the first write of a change of its size to the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub command: Verb,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The first Workspace of a `stop`, as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Pause,
    Resume,
    Scale,
    Stop,
    /// What a schedule or a time asks for, which any agent finishes.
    Agent,
    /// `schedule --clear`.
    Unschedule,
}

impl Intent {
    pub fn to(command: Verb) -> Self {
        Self { command, replicas: None, workspace: None, until: None }
    }
}

impl Record for Intent {
    const KEY: &str = "kubectl-warmpool/changing";

    fn label(&self) -> String {
        format!("{:?}", self.command).to_lowercase()
    }

    fn validate(&self) -> Result<()> {
        self.replicas.map_or(Ok(()), validate_replicas)
    }
}

/// The size that a pool returns to when its schedule is removed.
///
/// It is on the object that holds the pool's size, so that both change in one write, and on the pool's
/// ConfigMap, which outlives the workload.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub replicas: i32,
}

impl Record for Baseline {
    const KEY: &str = "kubectl-warmpool/baseline";

    fn label(&self) -> String {
        self.replicas.to_string()
    }

    fn from_labels(label: &str, _: Option<&str>) -> Result<Option<Self>> {
        Ok(Some(Self { replicas: label.parse()? }))
    }

    fn validate(&self) -> Result<()> {
        validate_replicas(self.replicas)
    }
}

/// On CPA's ConfigMap, while `scale` has moved the floor in a way that moving it back would not undo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedFloor {
    pub original: String,
    /// What `scale` made of it, so that later edits can be told apart.
    pub written: String,
}

impl Record for MovedFloor {
    const KEY: &str = "kubectl-warmpool/moved-floor";

    fn label(&self) -> String {
        "true".into()
    }
}

/// On a pool that `uninstall` has begun to remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removal {}

impl Record for Removal {
    const KEY: &str = "kubectl-warmpool/uninstalling";

    fn label(&self) -> String {
        "true".into()
    }
}

/// The starts that a pool serves, as release 0.2.0 stored them on the workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Serves {
    /// Each as `KIND/NAMESPACE/NAME`.
    pub starts: Vec<String>,
}

impl Record for Serves {
    const KEY: &str = "kubectl-warmpool/serves";

    fn validate(&self) -> Result<()> {
        StartName::parse_all(&self.starts).map(drop)
    }

    fn label(&self) -> String {
        "true".into()
    }
}
