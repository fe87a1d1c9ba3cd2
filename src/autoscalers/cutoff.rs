//! The priority below which a node autoscaler ignores placeholders.

use super::cluster_autoscaler::{DEFAULT_CUTOFF, Installation};
use crate::objects::{NodePool, PodSpec};
use crate::snapshot::{Known, Snapshot};

/// At or below this, Karpenter 1.14 and later see a node with only placeholders as empty.
pub const KARPENTER_EMPTY_PRIORITY: i32 = -33_554_432;

/// The lowest priority at which placeholders still bring and keep nodes.
pub struct Cutoff {
    pub lowest: i32,
    /// What happens below it.
    pub effect: &'static str,
    /// Whether it is only the default, since the autoscaler's flags cannot be seen.
    pub is_assumed: bool,
}

impl Cutoff {
    /// What is wrong with this priority, if anything.
    pub fn fault(&self, priority: i32) -> Option<String> {
        let Self { lowest, effect, .. } = self;
        (priority < *lowest).then(|| match self.is_assumed {
true => format!("{priority} is below {lowest}, the assumed cutoff of an autoscaler whose flags cannot be seen; if that holds, {effect}"),
false => format!("{priority} is below {lowest}, so {effect}"), })
    }
}

/// A placeholder priority that users outrank and the autoscaler honours, as far as both can hold.
/// Cluster Autoscaler's default cutoff suits Karpenter too, and leaves room for batch work below.
pub fn good_priority(users: i32, cutoff: Option<&Cutoff>) -> i32 {
    DEFAULT_CUTOFF.max(cutoff.map_or(i32::MIN, |cutoff| cutoff.lowest)).min(users.saturating_sub(1))
}

/// `None` if no autoscaler was found.
pub fn cutoff(snapshot: &Snapshot, placeholder: &PodSpec) -> Known<Option<Cutoff>> {
    if let Some(autoscaler) = Installation::serving(snapshot, placeholder)? {
        return Ok(Some(Cutoff {
            lowest: autoscaler.cutoff,
            is_assumed: autoscaler.is_cutoff_assumed,
            effect: "Cluster Autoscaler neither adds nor keeps a node for it",
        }));
    }
    let karpenter = Cutoff {
        lowest: KARPENTER_EMPTY_PRIORITY + 1,
        effect: "Karpenter sees its node as empty",
        is_assumed: false,
    };
    Ok((!snapshot.all::<NodePool>()?.is_empty()).then_some(karpenter))
}
