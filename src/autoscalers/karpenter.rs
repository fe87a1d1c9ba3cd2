//! Karpenter: whether a NodePool could make a node for a pod, how near its limits it is, and what shields a node.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use crate::objects::quantity::{Nanos, UNIT};
use crate::objects::{
    Condition, INSTANCE_TYPE_LABEL, NODEPOOL_LABEL, Node, NodeClaim, NodePool, Pod, PodDisruptionBudget,
    PodSpec, Requirement, Resources, Selector, Taint, Timestamp, ZONE_LABEL, go_duration,
};
use crate::scheduling::{affinity, taints};
use crate::snapshot::{Known, PastGap, Scope, Snapshot};

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// The taint of a node that it is removing.
pub const DISRUPTED: &str = "karpenter.sh/disrupted";
/// Labels that a node gets whether or not its NodePool lists them.
const WELL_KNOWN_LABELS: [&str; 7] = [
    "karpenter.sh/capacity-type",
    ZONE_LABEL,
    "topology.kubernetes.io/region",
    INSTANCE_TYPE_LABEL,
    "node.kubernetes.io/windows-build",
    "kubernetes.io/arch",
    "kubernetes.io/os",
];
const PROVIDER_PREFIXES: [&str; 7] = [
    "karpenter.k8s.aws/",
    "karpenter.azure.com/",
    "karpenter.sagemaker.amazonaws.com/",
    "sagemaker.amazonaws.com/",
    "eks.amazonaws.com/",
    "topology.k8s.aws/",
    "beta.kubernetes.io/",
];

/// Whether the NodePool's labels and taints allow a node for this pod. Size and limits are left aside.
pub fn could_make(nodepool: &NodePool, spec: &PodSpec) -> bool {
    let taints = &nodepool.spec.template.spec.taints;
    nodepool.spec.replicas.is_none()
        && could_label(nodepool, spec)
        && taints::untolerated(&spec.tolerations, taints).next().is_none()
}

/// Whether the NodePool's nodes could have the labels that the pod needs.
pub fn could_label(nodepool: &NodePool, spec: &PodSpec) -> bool {
    let mut terms =
        spec.affinity.node_affinity.required.iter().flat_map(|required| &required.node_selector_terms);
    // Karpenter refuses pods that select on fields.
    terms.all(|term| term.match_fields.is_empty())
        && affinity::label_selectors(spec).iter().any(|selector| could_satisfy(nodepool, selector))
}

/// Whether nothing that is settled about the claim's node rules the pod out, such as its zone.
pub fn could_become(claim: &NodeClaim, spec: &PodSpec) -> bool {
    let is_possible = |rule: &Requirement| match claim.metadata.label(&rule.key) {
        Some(value) => rule.admits(Some(value)),
        None => claim
            .spec
            .requirements
            .iter()
            .filter(|it| it.key == rule.key && it.operator == "In")
            .all(|it| it.values.iter().any(|value| rule.admits(Some(value)))),
    };
    affinity::label_selectors(spec).iter().any(|selector| selector.requirements().iter().all(is_possible))
}

fn could_satisfy(nodepool: &NodePool, wanted: &Selector) -> bool {
    let template = &nodepool.spec.template;
    let mut offered =
        Selector::of(&template.metadata.labels, &template.spec.requirements).requirements().to_vec();
    offered.push(Requirement::new(NODEPOOL_LABEL, "In", &[&nodepool.metadata.name]));

    wanted.requirements().iter().all(|Requirement { key, .. }| {
        let on_key = |requirement: &&Requirement| requirement.key == *key;
        let rules: Vec<&Requirement> = wanted.requirements().iter().chain(&offered).filter(on_key).collect();
        let can_be_set = offered.iter().any(|requirement| requirement.key == *key)
            || WELL_KNOWN_LABELS.contains(&key.as_str())
            || PROVIDER_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
        let admitted = |value: Option<&str>| rules.iter().all(|rule| rule.admits(value));
        admitted(None) || (can_be_set && candidate_values(&rules).iter().any(|value| admitted(Some(value))))
    })
}

/// If any value satisfies all the rules, one of these does: a listed one, a bound's neighbour, or an unlisted one.
fn candidate_values(rules: &[&Requirement]) -> Vec<String> {
    let listed = rules.iter().flat_map(|rule| &rule.values);
    let numbers = listed.clone().filter_map(|value| value.parse::<i64>().ok());
    let neighbours = numbers.flat_map(|number| [number.saturating_sub(1), number.saturating_add(1)]);
    listed.cloned().chain(neighbours.map(|number| number.to_string())).chain(["?".to_owned()]).collect()
}

/// The NodePools that made these nodes, or could make one for the pod.
pub fn serving<'a>(snapshot: &'a Snapshot, spec: &PodSpec, nodes: &[&Node]) -> Known<Vec<&'a NodePool>> {
    let makers: BTreeSet<&str> =
        nodes.iter().filter_map(|node| node.metadata.label(NODEPOOL_LABEL)).collect();
    let mut nodepools = snapshot.list::<NodePool>(Scope::all())?;
    nodepools
        .retain(|nodepool| makers.contains(nodepool.metadata.name.as_str()) || could_make(nodepool, spec));
    Ok(nodepools)
}

pub struct Limit<'a> {
    pub resource: &'a str,
    pub used: Nanos,
    pub limit: Nanos,
}

pub fn limits(nodepool: &NodePool) -> Vec<Limit<'_>> {
    let used = Resources::from(&nodepool.status.resources);
    let limits = nodepool.spec.limits.iter();
    limits
        .map(|(resource, limit)| Limit { resource, used: used.get(resource), limit: limit.nanos() })
        .collect()
}

/// How many more nodes a NodePool's limits allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Headroom {
    Nodes(u32),
    /// It has limits, but no node to take the size from.
    Unsized,
    Unlimited,
}

impl Headroom {
    pub fn nodes(self) -> Option<u32> {
        if let Self::Nodes(nodes) = self { Some(nodes) } else { None }
    }
}

/// For nodes like the smallest of its own among `nodes`. Limits count a node's whole capacity, not requests.
pub fn headroom(nodepool: &NodePool, nodes: &[&Node]) -> Headroom {
    let own =
        nodes.iter().filter(|node| node.metadata.label(NODEPOOL_LABEL) == Some(&nodepool.metadata.name));
    let sizes: Vec<Resources> = own.map(|node| Resources::from(&node.status.capacity)).collect();
    let more = |Limit { resource, used, limit }| {
        let smallest =
            if resource == "nodes" { Some(UNIT) } else { sizes.iter().map(|size| size.get(resource)).min() };
        match smallest {
            Some(0) => Headroom::Unlimited,
            Some(size) => Headroom::Nodes(((limit - used) / size).clamp(0, u32::MAX.into()) as u32),
            None if used >= limit && matches!(resource, "cpu" | "memory") => Headroom::Nodes(0),
            None => Headroom::Unsized,
        }
    };
    limits(nodepool).into_iter().map(more).min().unwrap_or(Headroom::Unlimited)
}

/// Whether the label is one that the NodePool states, or that varies with the instance that is chosen.
pub fn lists(nodepool: &NodePool, key: &str) -> bool {
    let template = &nodepool.spec.template;
    template.metadata.labels.contains_key(key)
        || template.spec.requirements.iter().any(|it| it.key == key)
        || WELL_KNOWN_LABELS.contains(&key)
        || key.contains("/instance-")
}

/// When Karpenter begins to delete the node. A claim keeps the lifetime that it was made with.
pub fn expiry(nodepool: &NodePool, claim: Option<&NodeClaim>, node: &Node) -> Option<Timestamp> {
    let (born, spec) =
        claim.map_or((&node.metadata, &nodepool.spec.template.spec), |claim| (&claim.metadata, &claim.spec));
    born.creation_timestamp.get()?.checked_add(go_duration(&spec.expire_after)?).ok()
}

/// How long it keeps an empty node, unless that is for good.
pub fn release_delay(nodepool: &NodePool) -> Option<Duration> {
    let after = &nodepool.spec.disruption.consolidate_after;
    (nodepool.spec.replicas.is_none() && after != "Never").then(|| go_duration(after).unwrap_or_default())
}

pub fn claim_of<'a>(claims: &[&'a NodeClaim], node: &Node) -> Option<&'a NodeClaim> {
    claims.iter().copied().find(|claim| claim.status.node_name == node.name())
}

pub fn nodes_of<'a>(snapshot: &'a Snapshot, nodepool: &NodePool) -> Known<Vec<&'a Node>> {
    snapshot.list(Scope::all().labelled(Selector::equals(NODEPOOL_LABEL, &nodepool.metadata.name)))
}

/// Its nodes that show what the next one will be like: those that have started, from its present template.
pub fn specimens<'a>(snapshot: &'a Snapshot, nodepool: &NodePool) -> Known<Vec<&'a Node>> {
    let (nodes, claims) = (nodes_of(snapshot, nodepool), snapshot.all::<NodeClaim>().known_part());
    let drifted: HashSet<&str> = claims
        .iter()
        .filter(|it| Condition::holds(&it.status.conditions, "Drifted"))
        .map(|it| it.status.node_name.as_str())
        .collect();
    let is_starting = |taint: &Taint| {
        taint.key == "karpenter.sh/unregistered"
            || nodepool.spec.template.spec.startup_taints.iter().any(|it| it.key == taint.key)
    };
    Ok(nodes?
        .into_iter()
        .filter(|node| {
            node.is_ready() && !drifted.contains(node.name()) && !node.spec.taints.iter().any(is_starting)
        })
        .collect())
}

/// Until when the pod keeps Karpenter from disrupting its node. The value is `true`, or a time from its start.
pub fn shield_of(pod: &Pod, now: Timestamp) -> Option<Timestamp> {
    let until = match pod.metadata.annotation(DO_NOT_DISRUPT).filter(|_| pod.is_active())? {
        "true" => Timestamp::MAX,
        time => pod
            .status
            .start_time
            .get()
            .unwrap_or(now)
            .checked_add(go_duration(time)?)
            .unwrap_or(Timestamp::MAX),
    };
    (until > now).then_some(until)
}

pub fn shields_node(pod: &Pod, now: Timestamp) -> bool {
    shield_of(pod, now).is_some()
}

/// Whether Karpenter heeds the pod's PodDisruptionBudgets. It does those of a DaemonSet's pod too.
pub fn heeds_budgets_of(pod: &Pod, budget: &PodDisruptionBudget) -> bool {
    let draining = [Taint { key: DISRUPTED.into(), effect: "NoSchedule".into(), ..Taint::default() }];
    let is_waived = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" && !pod.is_ready();
    !pod.is_static() && !is_waived && taints::untolerated(&pod.spec.tolerations, &draining).next().is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn labels_must_be_offered_or_well_known() {
        let requirements = [
            Requirement::new(INSTANCE_TYPE_LABEL, "In", &["a", "b"]),
            Requirement::new("gen", "Gte", &["5"]),
        ];
        let template =
            json!({"metadata": {"labels": {"team": "ml"}}, "spec": {"requirements": requirements}});
        let nodepool =
            from_value(json!({"metadata": {"name": "p"}, "spec": {"template": template}})).unwrap();
        for (wanted, possible) in [
            ("team=ml,karpenter.sh/nodepool=p", true),
            ("karpenter.sh/nodepool=q", false),
            ("!team", false),
            ("node.kubernetes.io/instance-type!=a", true),
            ("node.kubernetes.io/instance-type notin (a,b)", false),
            ("topology.kubernetes.io/zone=z", true),
            ("custom=x", false),
            ("custom!=x", true),
            ("gen<6", true),
            ("gen<5", false),
        ] {
            assert_eq!(could_satisfy(&nodepool, &wanted.parse().unwrap()), possible, "{wanted}");
        }
    }

    #[test]
    fn a_limit_blocks_well_below_a_hundred_percent() {
        let labels = json!({NODEPOOL_LABEL: "p"});
        let node =
            from_value(json!({"metadata": {"labels": labels}, "status": {"capacity": {"cpu": 48}}})).unwrap();
        for (limit, more) in [(140, 0), (144, 1), (300, 4)] {
            let nodepool = json!({"metadata": {"name": "p"}, "spec": {"limits": {"cpu": limit}}, "status": {"resources": {"cpu": 96}}});
            assert_eq!(headroom(&from_value(nodepool).unwrap(), &[&node]), Headroom::Nodes(more));
        }
    }
}
