//! The nodes to which a pod's volumes confine it.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

use super::affinity;
use crate::objects::{
    Node, NodeSelector, NodeSelectorTerm, PersistentVolume, PodSpec, Requirement, StorageClass, TopologyTerm,
    ZONE_LABEL,
};
use crate::snapshot::{Known, Snapshot};
use crate::text;

const ZONE_KEYS: [&str; 2] = [ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"];

/// The nodes that can reach one claim's volume.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    pub claim: String,
    pub required: NodeSelector,
}

/// What is known of a claim that has no volume yet.
#[derive(Debug, PartialEq)]
pub enum Unbound {
    /// Its volume is made where the pod lands, within these nodes if there are any.
    Follows(Option<NodeSelector>),
    /// Its volume is made or chosen first, perhaps in a zone.
    Leads,
}

/// The bound volumes by their claims, read when they are first needed.
pub struct Volumes<'a> {
    snapshot: &'a Snapshot,
    by_claim: OnceCell<Known<HashMap<(&'a str, &'a str), &'a PersistentVolume>>>,
}

impl Reach {
    pub fn admits(&self, node: &Node) -> bool {
        affinity::selects(&self.required, node)
    }

    /// Each CSI driver has a zone label of its own.
    pub fn zones(&self) -> BTreeSet<&str> {
        let rules = self.required.node_selector_terms.iter().flat_map(|term| &term.match_expressions);
        rules
            .filter(|rule| rule.key.ends_with("/zone") && rule.operator == "In")
            .flat_map(|rule| &rule.values)
            .map(String::as_str)
            .collect()
    }

    /// The label by which it names its zone, if some of these nodes are in that zone and none has the label.
    pub fn label_lacked_by(&self, nodes: &[&Node]) -> Option<&str> {
        let zones = self.zones();
        let near =
            Vec::from_iter(nodes.iter().filter(|node| node.zone().is_some_and(|zone| zones.contains(zone))));
        let rules = self.required.node_selector_terms.iter().flat_map(|term| &term.match_expressions);
        let key = rules.map(|rule| rule.key.as_str()).find(|key| key.ends_with("/zone"))?;
        let is_lacking = |node: &&&Node| node.metadata.label(key).is_none() && !self.admits(node);
        (!near.is_empty() && near.iter().all(is_lacking)).then_some(key)
    }

    /// Where it is, in words.
    pub fn place(&self) -> String {
        let terms = self.required.node_selector_terms.iter();
        match self.zones() {
            zones if zones.is_empty() => format!(
                "nodes with {}",
                text::joined(
                    terms.map(|it| text::joined(it.match_expressions.iter().chain(&it.match_fields), ",")),
                    " or "
                )
            ),
            zones => format!("zone {}", text::joined(zones, " or ")),
        }
    }
}

impl<'a> Volumes<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, by_claim: OnceCell::new() }
    }

    fn by_claim(&self) -> Known<&HashMap<(&'a str, &'a str), &'a PersistentVolume>> {
        let read = || {
            let bound = self
                .snapshot
                .ahead(|| self.snapshot.all::<PersistentVolume>())?
                .into_iter()
                .filter(|it| it.status.phase == "Bound");
            Ok(bound
                .map(|it| ((it.spec.claim_ref.namespace.as_str(), it.spec.claim_ref.name.as_str()), it))
                .collect())
        };
        self.by_claim.get_or_init(read).as_ref().map_err(|gap| self.snapshot.note(gap.clone()))
    }

    pub fn is_bound(&self, namespace: &str, claim: &str) -> Known<bool> {
        Ok(self.by_claim()?.contains_key(&(namespace, claim)))
    }

    /// Whether only one pod at a time may use it.
    pub fn is_exclusive(&self, namespace: &str, claim: &str) -> Known<bool> {
        Ok(self
            .by_claim()?
            .get(&(namespace, claim))
            .is_some_and(|it| it.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")))
    }

    /// Of those claims that are bound to a volume which only some nodes can reach.
    pub fn reach_of(
        &self,
        namespace: &str,
        claims: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Known<Vec<Reach>> {
        let mut reaches = Vec::new();
        for claim in claims {
            let claim = claim.as_ref();
            let required = self.by_claim()?.get(&(namespace, claim)).and_then(|volume| required_by(volume));
            reaches.extend(required.map(|required| Reach { claim: claim.into(), required }));
        }
        Ok(reaches)
    }

    /// No name means the default class.
    fn class(&self, class_name: &str) -> Known<Option<&'a StorageClass>> {
        let is_it = |class: &&StorageClass| match class_name {
            "" => class.metadata.annotation("storageclass.kubernetes.io/is-default-class") == Some("true"),
            name => class.metadata.name == name,
        };
        let classes = self.snapshot.all::<StorageClass>()?.into_iter().filter(is_it);
        Ok(classes.max_by_key(|it| it.metadata.creation_timestamp.get()))
    }

    /// Whether a claim of this StorageClass is bound only once its pod has a node.
    pub fn waits_for_pod(&self, class_name: &str) -> Known<bool> {
        Ok(!class_name.is_empty()
            && self
                .class(class_name)?
                .is_some_and(|class| class.volume_binding_mode == "WaitForFirstConsumer"))
    }

    pub fn unbound(&self, class_name: &str) -> Known<Unbound> {
        // With a class that does not exist, only a volume made by hand can serve it.
        let Some(class) = self.class(class_name)? else {
            return Ok(if class_name.is_empty() { Unbound::Follows(None) } else { Unbound::Leads });
        };
        let term = |term: &TopologyTerm| NodeSelectorTerm {
            match_expressions: term
                .match_label_expressions
                .iter()
                .map(|it| Requirement { operator: "In".into(), ..it.clone() })
                .collect(),
            match_fields: Vec::new(),
        };
        let allowed = (!class.allowed_topologies.is_empty()).then(|| NodeSelector {
            node_selector_terms: class.allowed_topologies.iter().map(term).collect(),
        });
        if class.volume_binding_mode == "WaitForFirstConsumer"
            && class.provisioner != "kubernetes.io/no-provisioner"
        {
            return Ok(Unbound::Follows(allowed));
        }
        // A shared file system is bound at once too, and its volumes show that any node reaches them.
        let is_confined = |it: &&PersistentVolume| {
            it.spec.storage_class_name == class.metadata.name && required_by(it).is_some()
        };
        let leads = allowed.is_some()
            || class.volume_binding_mode == "WaitForFirstConsumer"
            || self.by_claim()?.values().any(is_confined);
        Ok(if leads { Unbound::Leads } else { Unbound::Follows(None) })
    }
}

/// Volumes from before CSI may name their zones only in a label.
fn required_by(volume: &PersistentVolume) -> Option<NodeSelector> {
    volume.spec.node_affinity.required.clone().or_else(|| {
        let zones: Vec<&str> =
            ZONE_KEYS.iter().find_map(|key| volume.metadata.label(key))?.split("__").collect();
        let term = |key| NodeSelectorTerm {
            match_expressions: vec![Requirement::new(key, "In", &zones)],
            match_fields: Vec::new(),
        };
        Some(NodeSelector { node_selector_terms: ZONE_KEYS.map(term).into() })
    })
}

/// The spec that a new node must suit. `None` if a volume is tied to present nodes by more than their zone.
pub fn confine(spec: &PodSpec, reaches: &[Reach]) -> Option<PodSpec> {
    let mut spec = spec.clone();
    for reach in reaches {
        let zones: Vec<&str> = reach.zones().into_iter().collect();
        zones.first()?;
        let required =
            spec.affinity.node_affinity.required.get_or_insert_with(|| NodeSelector {
                node_selector_terms: vec![NodeSelectorTerm::default()],
            });
        required
            .node_selector_terms
            .iter_mut()
            .for_each(|term| term.match_expressions.push(Requirement::new(ZONE_LABEL, "In", &zones)));
    }
    Some(spec)
}
