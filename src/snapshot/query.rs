//! What can be asked of a cluster.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::objects::{Kind, Object, ObjectRef, Selector};

/// Some objects of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Query {
    pub kind: Kind,
    #[serde(flatten)]
    pub scope: Scope,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Scope {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Filter {
    Name(String),
    Labels(Selector),
    /// Pods bound to this node, or to none if the name is empty.
    Node(String),
    /// Pods of this PriorityClass. The server cannot select on it, so we do.
    PriorityClass(String),
    /// Objects that no Deployment controls. This is selected on the client too.
    NoDeployment,
    /// Events with this reason.
    Reason(String),
}

impl Scope {
    pub fn all() -> Self {
        Self::default()
    }

    /// One namespace. An empty name, as cluster-scoped objects have, means no limit.
    pub fn within(namespace: &str) -> Self {
        Self { namespace: (!namespace.is_empty()).then(|| namespace.to_owned()), filter: None }
    }

    pub fn of(object: &ObjectRef) -> Self {
        Self::within(&object.namespace).named(&object.name)
    }

    pub fn on_node(node: &str) -> Self {
        Self::all().with(Filter::Node(node.to_owned()))
    }

    pub fn unbound() -> Self {
        Self::on_node("")
    }

    pub fn named(self, name: &str) -> Self {
        self.with(Filter::Name(name.to_owned()))
    }

    pub fn labelled(self, selector: Selector) -> Self {
        if selector.requirements().is_empty() { self } else { self.with(Filter::Labels(selector)) }
    }

    pub fn with(self, filter: Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    pub fn contains(&self, object: &Object) -> bool {
        let metadata = object.metadata();
        self.namespace.as_ref().is_none_or(|namespace| *namespace == metadata.namespace)
            && self.filter.as_ref().is_none_or(|filter| match (filter, object) {
                (Filter::Name(name), _) => metadata.name == *name,
                (Filter::Labels(selector), _) => selector.matches(&metadata.labels),
                (Filter::Node(node), Object::Pod(pod)) => pod.spec.node_name == *node,
                (Filter::PriorityClass(class), Object::Pod(pod)) => pod.spec.priority_class_name == *class,
                (Filter::NoDeployment, _) => {
                    metadata.controller().is_none_or(|owner| owner.kind != "Deployment")
                }
                (Filter::Reason(reason), Object::Event(event)) => event.reason == *reason,
                _ => false,
            })
    }
}

impl Query {
    /// This query and the wider ones whose answers contain its answer, narrowest first.
    pub fn and_wider(&self) -> impl Iterator<Item = Self> {
        let Scope { namespace, filter } = &self.scope;
        [(namespace, filter), (namespace, &None), (&None, filter), (&None, &None)].into_iter().map(
            |(namespace, filter)| Self {
                kind: self.kind,
                scope: Scope { namespace: namespace.clone(), filter: filter.clone() },
            },
        )
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let api = self.kind.api();
        match &self.scope.filter {
            None => write!(f, "{}", api.plural),
            Some(Filter::Name(name)) => write!(f, "{} {name}", self.kind.name().to_lowercase()),
            Some(Filter::Labels(selector)) => write!(f, "{} with {selector}", api.plural),
            Some(Filter::Node(node)) if node.is_empty() => write!(f, "unscheduled pods"),
            Some(Filter::Node(node)) => return write!(f, "pods on node {node}"),
            Some(Filter::PriorityClass(class)) => write!(f, "pods of class {class}"),
            Some(Filter::NoDeployment) => write!(f, "{} of no Deployment", api.plural),
            Some(Filter::Reason(reason)) => write!(f, "{reason} events"),
        }?;
        match &self.scope.namespace {
            Some(namespace) => write!(f, " in namespace {namespace}"),
            None if api.namespaced => write!(f, " in all namespaces"),
            None => Ok(()),
        }
    }
}
