//! Node selectors and required node affinity.

use std::fmt;

use crate::objects::{Node, NodeSelector, NodeSelectorTerm, PodSpec, Requirement, Selector, Taint};
use crate::text;

pub fn matches(spec: &PodSpec, node: &Node) -> bool {
    spec.node_selector.iter().all(|(key, value)| node.metadata.labels.get(key) == Some(value))
        && spec.affinity.node_affinity.required.as_ref().is_none_or(|required| selects(required, node))
}

/// Terms are alternatives. Everything within a term must hold.
pub fn selects(selector: &NodeSelector, node: &Node) -> bool {
    selector.node_selector_terms.iter().any(|term| failed_in(term, node).next().is_none() && is_usable(term))
}

/// An empty term matches nothing, and neither does one that the scheduler cannot parse.
fn is_usable(term: &NodeSelectorTerm) -> bool {
    let one_name =
        |field: &Requirement| matches!(field.operator.as_str(), "In" | "NotIn") && field.values.len() == 1;
    !(term.match_expressions.is_empty() && term.match_fields.is_empty())
        && term.match_expressions.iter().all(|expression| expression.check().is_ok())
        && term.match_fields.iter().all(one_name)
}

fn failed_in<'a>(term: &'a NodeSelectorTerm, node: &'a Node) -> impl Iterator<Item = &'a Requirement> {
    let labels =
        term.match_expressions.iter().filter(|expression| !expression.matches(&node.metadata.labels));
    labels.chain(term.match_fields.iter().filter(|field| !field.admits(Some(node.name()))))
}

/// A rule of a pod or a volume that a node fails.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mismatch {
    NodeSelector {
        key: String,
        value: String,
    },
    /// What fails in each term.
    Affinity(Vec<Requirement>),
    TopologyKey(String),
}

pub fn mismatch(spec: &PodSpec, node: &Node) -> Option<Mismatch> {
    let labels = &node.metadata.labels;
    if let Some((key, value)) = spec.node_selector.iter().find(|(key, value)| labels.get(*key) != Some(value))
    {
        return Some(Mismatch::NodeSelector { key: key.clone(), value: value.clone() });
    }
    selector_mismatch(spec.affinity.node_affinity.required.as_ref()?, node)
}

pub fn selector_mismatch(selector: &NodeSelector, node: &Node) -> Option<Mismatch> {
    if selects(selector, node) {
        return None;
    }
    let failed = selector.node_selector_terms.iter().filter_map(|term| failed_in(term, node).next());
    let mut failed: Vec<Requirement> = failed.cloned().collect();
    failed.dedup();
    Some(Mismatch::Affinity(failed))
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NodeSelector { key, value } => write!(f, "nodeSelector {key}={value}"),
            Self::TopologyKey(key) => write!(f, "topology key {key}"),
            Self::Affinity(failed) if failed.is_empty() => {
                f.write_str("required node affinity with no usable term")
            }
            Self::Affinity(failed) => write!(f, "required node affinity {}", text::joined(failed, " or ")),
        }
    }
}

/// What keeps a pod from a node for good.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exclusion {
    Labels(Mismatch),
    Taint(Taint),
}

/// Label selectors that together cover every node that the pod matches, one for each term.
pub fn label_selectors(spec: &PodSpec) -> Vec<Selector> {
    match &spec.affinity.node_affinity.required {
        None => vec![Selector::of(&spec.node_selector, &[])],
        Some(required) => (required.node_selector_terms.iter())
            .filter(|term| is_usable(term))
            .map(|term| Selector::of(&spec.node_selector, &term.match_expressions))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn terms_follow_the_schedulers_rules() {
        let node: Node =
            from_value(json!({"metadata": {"name": "n", "labels": {"a": "5", "word": "x"}}})).unwrap();
        let on = |key, operator, values: &[&str]| json!({"matchExpressions": [Requirement::new(key, operator, values)]});
        let named =
            |operator, name| json!({"matchFields": [Requirement::new("metadata.name", operator, &[name])]});
        for (terms, matched) in [
            (json!([]), false),
            (json!([{}]), false),
            (json!([{}, on("a", "In", &["5"])]), true),
            (json!([on("b", "NotIn", &["5"])]), true),
            (json!([on("a", "NotIn", &[])]), false),
            (json!([on("a", "DoesNotExist", &[])]), false),
            (json!([on("a", "Gt", &["4"])]), true),
            (json!([on("a", "Gt", &["5"])]), false),
            (json!([on("a", "Gt", &["-1"])]), false),
            (json!([on("word", "Lt", &["9"])]), false),
            (json!([on("a", "Lt", &["x"]), on("a", "Exists", &[])]), true),
            (json!([named("In", "n")]), true),
            (json!([named("NotIn", "n")]), false),
        ] {
            let selector = from_value(json!({"nodeSelectorTerms": terms})).unwrap();
            assert_eq!(selects(&selector, &node), matched, "{terms}");
        }
    }
}
