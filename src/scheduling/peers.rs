//! Which pods a term of pod affinity, or a spread constraint, is about.

use std::collections::BTreeSet;

use crate::objects::{
    LabelSelector, Labels, Metadata, Namespace, Pod, PodAffinityTerm, Requirement, Selector, SpreadConstraint,
};
use crate::snapshot::{Known, Scope, Snapshot};

/// A pod, present or to come, as such rules see it.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// `None` if it could be any, as for the users of a shared template.
    pub namespace: Option<String>,
    pub labels: Labels,
}

pub struct Peers {
    /// `None` selects no pod.
    selector: Option<Selector>,
    /// `None` is every namespace.
    namespaces: Option<BTreeSet<String>>,
}

impl Identity {
    pub fn of(metadata: &Metadata) -> Self {
        Self { namespace: Some(metadata.namespace.clone()), labels: metadata.labels.clone() }
    }

    /// Admission adds the pod's own values of these keys to the selector.
    fn narrow(
        &self,
        selector: Option<&LabelSelector>,
        same: &[String],
        other: &[String],
    ) -> Option<Selector> {
        let keys = same.iter().map(|key| (key, "In")).chain(other.iter().map(|key| (key, "NotIn")));
        let own = keys
            .filter_map(|(key, operator)| Some(Requirement::new(key, operator, &[self.labels.get(key)?])));
        Some(selector?.to_selector().requirements().iter().cloned().chain(own).collect())
    }
}

impl Peers {
    pub fn of_term(snapshot: &Snapshot, term: &PodAffinityTerm, holder: &Identity) -> Known<Self> {
        let listed = term.namespaces.iter().cloned();
        let namespaces = match term.namespace_selector.as_ref().map(LabelSelector::to_selector) {
            None if term.namespaces.is_empty() => holder.namespace.clone().map(|own| [own].into()),
            None => Some(listed.collect()),
            Some(selector) if selector.requirements().is_empty() => None,
            Some(selector) => {
                let selected = snapshot.needed(
                    snapshot.list::<Namespace>(Scope::all().labelled(selector)),
                    "a pod affinity selects some",
                )?;
                Some(selected.iter().map(|it| it.metadata.name.clone()).chain(listed).collect())
            }
        };
        Ok(Self {
            selector: holder.narrow(
                term.label_selector.as_ref(),
                &term.match_label_keys,
                &term.mismatch_label_keys,
            ),
            namespaces,
        })
    }

    /// Here the scheduler counts no pod for an empty selector.
    pub fn of_spread(rule: &SpreadConstraint, holder: &Identity) -> Self {
        let selector = holder.narrow(rule.label_selector.as_ref(), &rule.match_label_keys, &[]);
        Self {
            selector: selector.filter(|it| !it.requirements().is_empty()),
            namespaces: holder.namespace.clone().map(|own| [own].into()),
        }
    }

    fn contains(&self, namespace: Option<&String>, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|it| it.matches(labels))
            && self.namespaces.as_ref().zip(namespace).is_none_or(|(all, own)| all.contains(own))
    }

    pub fn includes(&self, pod: &Identity) -> bool {
        self.contains(pod.namespace.as_ref(), &pod.labels)
    }

    pub fn includes_pod(&self, pod: &Pod) -> bool {
        self.contains(Some(&pod.metadata.namespace), &pod.metadata.labels)
    }

    /// Those that are on a node.
    pub fn pods<'a>(&self, snapshot: &'a Snapshot) -> Known<Vec<&'a Pod>> {
        let Some(selector) = &self.selector else { return Ok(Vec::new()) };
        let only = self.namespaces.as_ref().filter(|all| all.len() == 1).and_then(|all| all.first());
        let mut pods = snapshot
            .list::<Pod>(Scope::within(only.map_or("", String::as_str)).labelled(selector.clone()))?;
        pods.retain(|pod| pod.is_bound() && !pod.is_finished() && self.includes_pod(pod));
        Ok(pods)
    }
}
