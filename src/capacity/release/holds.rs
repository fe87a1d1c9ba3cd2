//! What keeps an autoscaler from releasing a node.

use std::fmt;

use serde::{Serialize, Serializer};
use strum::IntoStaticStr;

use crate::autoscalers::budgets::Freeze;
use crate::autoscalers::cluster_autoscaler::SAFE_TO_EVICT;
use crate::autoscalers::karpenter::DO_NOT_DISRUPT;
use crate::capacity::room::Role;
use crate::capacity::view::View;
use crate::objects::{Labels, Pod, PodDisruptionBudget, SignedDuration, Timestamp};
use crate::snapshot::{PastGap, Snapshot};
use crate::text::{self, Reason};

pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/// Pods are named by their paths.
#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Hold {
    Placeholders(Vec<String>),
    Pods(Vec<String>),
    NodeDoNotDisrupt,
    PodDoNotDisrupt(Vec<String>),
    /// With a duration as the annotation's value.
    PodDoNotDisruptUntil(Vec<String>, Timestamp),
    NotInitialized,
    StaticNodePool {
        name: String,
        nodes: i64,
    },
    NeverConsolidated(String),
    NodePoolBudget {
        name: String,
        freeze: Freeze,
    },
    ScaleDownOff,
    NodeScaleDownOff,
    NotSafeToEvict(Vec<String>),
    NoController(Vec<String>),
    LocalStorage(Vec<String>),
    /// In percent.
    Utilization {
        used: u32,
        threshold: u32,
    },
    OutsideGroups,
    GroupMinimum {
        group: String,
        least: i64,
    },
    PodDisruptionBudget(String),
    Timer {
        due: Timestamp,
        left: SignedDuration,
    },
}

impl Hold {
    /// When it ends by itself, if it does.
    pub fn end(&self) -> Option<Timestamp> {
        match self {
            Self::PodDoNotDisruptUntil(_, end) | Self::Timer { due: end, .. } => Some(*end),
            Self::NodePoolBudget { freeze, .. } => freeze.until,
            _ => None,
        }
    }

    /// Its family in JSON.
    fn kind(&self) -> &'static str {
        match self {
            Self::NodeDoNotDisrupt | Self::PodDoNotDisrupt(_) | Self::PodDoNotDisruptUntil(..) => {
                "do-not-disrupt"
            }
            Self::StaticNodePool { .. } | Self::NeverConsolidated(_) | Self::NodeScaleDownOff => {
                "scale-down-off"
            }
            Self::NodePoolBudget { .. } | Self::PodDisruptionBudget(_) => "disruption-budget",
            _ => self.code(),
        }
    }
}

impl Serialize for Hold {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("kind", self.kind()), ("reason", &self.to_string()), ("code", self.code())])
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let runs = |noun, pods: &[String]| {
            format!("it runs {}: {}", text::count(pods.len(), noun), text::some_of(pods))
        };
        match self {
            Self::Placeholders(pods) => f.write_str(&runs("placeholder", pods)),
            Self::Pods(pods) => f.write_str(&runs("pod", pods)),
            Self::NodeDoNotDisrupt => write!(f, "the node has {DO_NOT_DISRUPT}"),
            Self::PodDoNotDisrupt(pods) => write!(f, "{DO_NOT_DISRUPT} is set on {}", text::some_of(pods)),
            Self::PodDoNotDisruptUntil(pods, end) => {
                write!(f, "{DO_NOT_DISRUPT} protects {} until {end}", text::some_of(pods))
            }
            Self::NotInitialized => {
                f.write_str("it was never initialised, as when a startup taint stays on it")
            }
            Self::StaticNodePool { name, nodes } => {
                write!(f, "NodePool {name} is static, at {}", text::count(*nodes, "node"))
            }
            Self::NeverConsolidated(name) => write!(f, "NodePool {name} has consolidateAfter: Never"),
            Self::NodePoolBudget { name, freeze } => {
                write!(f, "a budget of NodePool {name} allows no disruption")?;
                if freeze.used_by > 0 {
                    write!(f, " beside {} already on the way out", text::count(freeze.used_by, "node"))?;
                }
                freeze.until.iter().try_for_each(|until| {
                    write!(
                        f,
                        " until {until} (\"{}\" for {})",
                        freeze.budget.schedule, freeze.budget.duration
                    )
                })
            }
            Self::NoController(pods) => {
                write!(f, "no built-in controller would replace {}", text::some_of(pods))
            }
            Self::LocalStorage(pods) => write!(f, "there is local storage in {}", text::some_of(pods)),
            Self::Utilization { used, threshold } => {
                write!(f, "{used}% of it is requested, above the threshold of {threshold}%")
            }
            Self::OutsideGroups => f.write_str("it is in none of Cluster Autoscaler's groups"),
            Self::ScaleDownOff => f.write_str("Cluster Autoscaler's scale-down is turned off"),
            Self::NodeScaleDownOff => write!(f, "the node has {SCALE_DOWN_DISABLED}"),
            Self::NotSafeToEvict(pods) => {
                write!(f, "{SAFE_TO_EVICT} forbids evicting {}", text::some_of(pods))
            }
            Self::GroupMinimum { group, least } => {
                write!(f, "its group {group} is at its minimum of {}", text::count(*least, "node"))
            }
            Self::PodDisruptionBudget(path) => write!(f, "PodDisruptionBudget {path} allows no eviction"),
            Self::Timer { due, left } => {
                write!(f, "it must stay empty until {due}, {} from now", text::span(*left))
            }
        }
    }
}

/// The hold of the chosen pods, if there are any.
pub fn by(pods: &[&Pod], chosen: impl Fn(&Pod) -> bool, hold: impl Fn(Vec<String>) -> Hold) -> Option<Hold> {
    let paths: Vec<String> = pods.iter().filter(|pod| chosen(pod)).map(|pod| pod.metadata.path()).collect();
    (!paths.is_empty()).then(|| hold(paths))
}

pub fn guards(budget: &PodDisruptionBudget, namespace: &str, labels: &Labels) -> bool {
    budget.metadata.namespace == namespace
        && budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(labels))
}

/// The PodDisruptionBudgets that allow none of these pods to be evicted.
pub fn of_budgets(
    snapshot: &Snapshot,
    pods: &[&Pod],
    is_heeded: fn(&Pod, &PodDisruptionBudget) -> bool,
) -> Vec<Hold> {
    let budgets =
        if pods.is_empty() { Vec::new() } else { snapshot.all::<PodDisruptionBudget>().known_part() };
    let blocks = |it: &&PodDisruptionBudget| {
        it.status.disruptions_allowed == 0
            && pods
                .iter()
                .any(|pod| is_heeded(pod, it) && guards(it, &pod.metadata.namespace, &pod.metadata.labels))
    };
    budgets
        .into_iter()
        .filter(blocks)
        .map(|budget| Hold::PodDisruptionBudget(budget.metadata.path()))
        .collect()
}

/// That the node runs these pods.
pub fn of_presence(view: &View, pods: &[&Pod]) -> Vec<Hold> {
    let kinds: [(Role, fn(_) -> _); 2] = [(Role::Placeholder, Hold::Placeholders), (Role::Other, Hold::Pods)];
    kinds.into_iter().filter_map(|(role, hold)| by(pods, |pod| view.role_of(pod) == role, hold)).collect()
}
