//! Taints and tolerations.

use crate::objects::{Taint, Toleration};

pub fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let order = || Some(taint.value.parse::<i64>().ok()?.cmp(&toleration.value.parse().ok()?));
    (toleration.effect.is_empty() || toleration.effect == taint.effect)
        && (toleration.key.is_empty() || toleration.key == taint.key)
        && match toleration.operator.as_str() {
            "" | "Equal" => toleration.value == taint.value,
            "Exists" => true,
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            _ => false,
        }
}

/// The toleration of exactly this taint.
pub fn toleration_for(taint: &Taint) -> Toleration {
    let Taint { key, value, effect } = taint.clone();
    let operator = if value.is_empty() { "Exists" } else { "Equal" };
    Toleration { key, operator: operator.into(), value, effect, toleration_seconds: None }
}

/// The taints that keep a pod with these tolerations from being scheduled.
pub fn untolerated<'a>(
    tolerations: &'a [Toleration],
    taints: &'a [Taint],
) -> impl Iterator<Item = &'a Taint> {
    (taints.iter().filter(|taint| matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute")))
        .filter(|taint| !tolerations.iter().any(|toleration| tolerates(toleration, taint)))
}

/// When the taint-eviction controller deletes a pod, and for which taint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Eviction<'a> {
    pub seconds: i64,
    pub taint: &'a Taint,
}

/// Only the first toleration that matches a taint counts, even if a later one would last longer.
pub fn eviction<'a>(tolerations: &[Toleration], taints: &'a [Taint]) -> Option<Eviction<'a>> {
    let of_taint = |taint| {
        let seconds =
            tolerations.iter().find(|it| tolerates(it, taint)).map_or(Some(0), |it| it.toleration_seconds)?;
        Some(Eviction { seconds: seconds.max(0), taint })
    };
    taints.iter().filter(|taint| taint.effect == "NoExecute").filter_map(of_taint).min_by_key(|it| it.seconds)
}

/// Whether a controller sets the taint while a node starts, ails or leaves. Nobody should tolerate these.
pub fn is_temporary(taint: &Taint) -> bool {
    const PREFIXES: [&str; 7] = [
        "node.kubernetes.io/",
        "node.cloudprovider.kubernetes.io/",
        "karpenter.sh/",
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
        "startup-taint.cluster-autoscaler.kubernetes.io/",
        "aws-node-termination-handler/",
    ];
    PREFIXES.iter().any(|prefix| taint.key.starts_with(prefix))
        || taint.key.ends_with("/agent-not-ready")
        || (taint.key == "sagemaker.amazonaws.com/node-health-status" && taint.value != "Schedulable")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn tolerations_match_as_in_kubernetes() {
        let taint = Taint { key: "k".into(), value: "v".into(), effect: "NoSchedule".into() };
        for (toleration, tolerated) in [
            (json!({"key": "k", "value": "v"}), true),
            (json!({"key": "k"}), false),
            (json!({"key": "k", "operator": "Exists"}), true),
            (json!({"operator": "Exists"}), true),
            (json!({"operator": "Exists", "effect": "NoExecute"}), false),
            (json!({"key": "other", "operator": "Exists"}), false),
        ] {
            assert_eq!(
                tolerates(&from_value(toleration.clone()).unwrap(), &taint),
                tolerated,
                "{toleration}"
            );
        }
        assert_eq!(untolerated(&[], &[Taint { effect: "PreferNoSchedule".into(), ..taint }]).count(), 0);
    }
}
