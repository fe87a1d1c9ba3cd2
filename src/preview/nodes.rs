//! The selected nodes, before and after the change.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};

use super::arguments::{NodeChange, NodeEdit};
use super::effect::{Effect, Outcome};
use super::reasons::{Refuge, When, Why};
use crate::autoscalers::openshift::machine_of;
use crate::objects::{
    HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, Kind, NODE_GROUP_LABELS, Node, Pod, PodSpec, Resources, Selector,
    ZONE_LABEL,
};
use crate::pool::names::node_by_name;
use crate::scheduling::affinity::{self, Exclusion, Mismatch};
use crate::scheduling::volumes::{Reach, Volumes};
use crate::scheduling::{self, admission, fit, requests, taints};
use crate::snapshot::{Cause, Gap, Known, PastGap, Scope, Snapshot, Weight};
use crate::text;

const RESTORED_AT_ONCE: [&str; 2] = ["kubernetes.io/os", "kubernetes.io/arch"];
const RESTORED_AT_RESTART: [&str; 3] = [HOSTNAME_LABEL, "beta.kubernetes.io/os", "beta.kubernetes.io/arch"];
const RESTORED_IF_OWN: [&str; 6] = [
    ZONE_LABEL,
    "topology.kubernetes.io/region",
    INSTANCE_TYPE_LABEL,
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
    "beta.kubernetes.io/instance-type",
];

pub enum Selection {
    Names(Vec<String>),
    Labels(Selector),
    NodePool(String),
    All,
}

impl Selection {
    /// The nodes, and the words with which kubectl selects the same ones, if not by name.
    pub fn resolve<'a>(&self, snapshot: &'a Snapshot) -> Result<(Vec<&'a Node>, Option<Vec<String>>)> {
        let matching = |selector: &Selector| snapshot.list::<Node>(Scope::all().labelled(selector.clone()));
        let flag = |selector: &Selector| vec!["-l".to_owned(), selector.to_string()];
        let (mut nodes, words, what) = match self {
            Self::Names(names) => {
                let found: Vec<_> = names.iter().map(|name| node_by_name(snapshot, name)).collect();
                (found.into_iter().collect::<Result<_>>()?, None, String::new())
            }
            Self::All => (snapshot.all()?, Some(vec!["--all".into()]), "is in the cluster".into()),
            Self::Labels(selector) if selector.requirements().is_empty() => {
                bail!("the selector is empty; use --all for every node")
            }
            Self::Labels(selector) => {
                (matching(selector)?, Some(flag(selector)), format!("matches {selector}"))
            }
            Self::NodePool(name) => {
                let mut nodes = snapshot.all::<Node>()?;
                nodes.retain(|node| {
                    NODE_GROUP_LABELS.iter().any(|key| node.metadata.label(key) == Some(name))
                });
                let mut selectors = NODE_GROUP_LABELS.iter().map(|key| Selector::equals(key, name));
                let shared = selectors
                    .find(|selector| nodes.iter().all(|node| selector.matches(&node.metadata.labels)));
                (
                    nodes,
                    shared.as_ref().map(flag),
                    format!("is in node pool {name}, by the labels {}", NODE_GROUP_LABELS.join(", ")),
                )
            }
        };
        if nodes.is_empty() {
            bail!("no node {what}");
        }
        nodes.sort_by_key(|node| node.name());
        nodes.dedup_by_key(|node| node.name());
        Ok((nodes, words))
    }
}

/// The kubectl commands that make the change. kubectl skips a node that lacks a taint to be removed,
/// so nodes that need different edits get a command each.
pub fn commands(
    snapshot: &Snapshot,
    change: &NodeChange,
    nodes: &[&Node],
    selector: Option<Vec<String>>,
) -> Vec<String> {
    let mut groups = BTreeMap::<Vec<&NodeEdit>, Vec<&Node>>::new();
    for node in nodes {
        let edits = change
            .edits
            .iter()
            .filter(|edit| !matches!(edit, NodeEdit::RemoveTaint { .. }) || edit.finds(node));
        groups.entry(edits.collect()).or_default().push(node);
    }
    let selector = selector.filter(|_| groups.len() == 1);
    groups.retain(|edits, nodes| nodes.iter().any(|node| edits.iter().any(|edit| edit.alters(node))));
    let command = |(edits, nodes): (Vec<&NodeEdit>, Vec<&Node>)| {
        let is_setting = |edit: &&&NodeEdit| matches!(edit, NodeEdit::SetLabel(..) | NodeEdit::AddTaint(_));
        let overwrites =
            edits.iter().filter(is_setting).any(|edit| nodes.iter().any(|node| edit.finds(node)));
        let mut words = vec![change.subject.verb().to_owned(), "nodes".into()];
        words.extend(
            selector.clone().unwrap_or_else(|| nodes.iter().map(|node| node.name().into()).collect()),
        );
        words.extend(
            edits.iter().map(|edit| edit.to_string()).chain(overwrites.then(|| "--overwrite".into())),
        );
        snapshot.kubectl(words.iter().map(String::as_str))
    };
    groups.into_iter().map(command).collect()
}

/// A pod that needs a node, as admission leaves it.
pub struct Tenant<'s> {
    pub spec: Cow<'s, PodSpec>,
    pub volumes: Vec<Reach>,
}

impl Tenant<'_> {
    /// All that decides which nodes suit it, as a key.
    pub fn constraints(&self) -> String {
        let (spec, places) = (&self.spec, Vec::from_iter(self.volumes.iter().map(|it| &it.required)));
        let keys = Vec::from_iter(scheduling::topology_keys(spec));
        format!("{:?}", (&spec.node_selector, &spec.affinity.node_affinity, &spec.tolerations, places, keys))
    }

    pub fn suits(&self, node: &Node) -> bool {
        scheduling::suits(&self.spec, node)
            && self.volumes.iter().all(|reach| reach.admits(node))
            && scheduling::topology_keys(&self.spec).all(|key| node.metadata.label(key).is_some())
    }
}

pub struct Changed<'a> {
    pub before: &'a Node,
    /// Right after the command, which is what the DaemonSet controller acts on.
    pub at_once: Node,
    /// Once the kubelet and any Machine have put their labels back.
    pub after: Node,
    pub reversions: Vec<Effect>,
}

impl<'a> Changed<'a> {
    fn new(snapshot: &Snapshot, before: &'a Node, change: &NodeChange) -> Self {
        let mut at_once = before.clone();
        change.edits.iter().for_each(|edit| edit.apply(&mut at_once));
        let (mut after, mut reversions) = (at_once.clone(), Vec::new());

        let relabelled = change
            .edits
            .iter()
            .map(NodeEdit::key)
            .filter(|key| before.metadata.label(key) != at_once.metadata.label(key));
        for key in relabelled {
            let machine = machine_of(snapshot, before)
                .and_then(|it| Some((it, it.spec.metadata.labels.get(key)?.as_str())));
            let by_kubelet = |when| Why::KubeletPutsBack(key.into(), when);
            let (reason, restored) = match (machine, before.metadata.label(key)) {
                (Some((_, value)), _) if at_once.metadata.label(key) == Some(value) => continue,
                (Some((machine, value)), _) => (
                    Why::MachinePutsBack {
                        machine: machine.metadata.path(),
                        key: key.into(),
                        value: value.into(),
                    },
                    Some(value),
                ),
                (_, Some(old)) if RESTORED_AT_ONCE.contains(&key) => {
                    (by_kubelet(When::WithinSeconds), Some(old))
                }
                // Pods are admitted again while the kubelet registers, so they cannot count on these.
                (_, Some(_)) if RESTORED_AT_RESTART.contains(&key) => (by_kubelet(When::AtRestart), None),
                (_, Some(_)) if RESTORED_IF_OWN.contains(&key) => (by_kubelet(When::AtRestartIfOwn), None),
                _ => continue,
            };
            after.metadata.labels.extend(restored.map(|value| (key.to_owned(), value.to_owned())));
            reversions
                .push(Effect::new(Outcome::Reverted, Kind::Node, &before.metadata, reason).on(before.name()));
        }
        Self { before, at_once, after, reversions }
    }

    /// Why the node will not take this pod afterwards. A taint that the user adds counts, whatever its key.
    pub fn refusal(&self, Tenant { spec, volumes }: &Tenant) -> Option<Exclusion> {
        let mut blocking = taints::untolerated(&spec.tolerations, &self.after.spec.taints);
        let taint =
            blocking.find(|taint| !taints::is_temporary(taint) || !self.before.spec.taints.contains(taint));
        let by_volume =
            || volumes.iter().find_map(|reach| affinity::selector_mismatch(&reach.required, &self.after));
        let by_topology = || {
            scheduling::topology_keys(spec)
                .find(|key| self.after.metadata.label(key).is_none())
                .map(|key| Mismatch::TopologyKey(key.into()))
        };
        affinity::mismatch(spec, &self.after)
            .or_else(by_volume)
            .or_else(by_topology)
            .map(Exclusion::Labels)
            .or(taint.cloned().map(Exclusion::Taint))
    }
}

pub struct Comparison<'a> {
    pub snapshot: &'a Snapshot,
    pub changed: Vec<Changed<'a>>,
    index: HashMap<&'a str, usize>,
    unchanged: OnceCell<Known<Vec<&'a Node>>>,
    /// By what decides them. Thousands of workloads share a few sets of constraints.
    refuges: RefCell<HashMap<String, Refuge>>,
    volumes: Volumes<'a>,
    tolerates_devices: OnceCell<bool>,
}

impl<'a> Comparison<'a> {
    pub fn new(snapshot: &'a Snapshot, selected: &[&'a Node], change: &NodeChange) -> Self {
        let altered = selected.iter().filter(|node| change.edits.iter().any(|edit| edit.alters(node)));
        let changed: Vec<Changed> = altered.map(|node| Changed::new(snapshot, node, change)).collect();
        let index = changed.iter().enumerate().map(|(index, node)| (node.before.name(), index)).collect();
        Self {
            snapshot,
            changed,
            index,
            unchanged: OnceCell::new(),
            refuges: RefCell::default(),
            volumes: Volumes::new(snapshot),
            tolerates_devices: OnceCell::new(),
        }
    }

    pub fn is_changed(&self, node: &Node) -> bool {
        self.index.contains_key(node.name())
    }

    /// The active pods on a changed node. Without them, not even a harm that was found is the answer.
    pub fn pods_on(&self, node: &Changed) -> Vec<&'a Pod> {
        let is_unread = |gap: &Gap| !matches!(gap.cause, Cause::Partial(_));
        let seen = || self.snapshot.seen::<Pod>(Scope::on_node(node.before.name()));
        self.snapshot
            .weighing(Weight::Essential, is_unread, seen)
            .into_iter()
            .filter(|pod| pod.is_active())
            .collect()
    }

    /// The rest of the cluster, which is read only when something is at stake.
    pub fn unchanged(&self) -> Option<&[&'a Node]> {
        let read = || {
            self.snapshot
                .all::<Node>()
                .map(|all| all.into_iter().filter(|node| !self.is_changed(node)).collect())
        };
        self.unchanged.get_or_init(read).as_deref().ok()
    }

    /// A new pod of this spec, with these claims beside those that it names.
    pub fn tenant<'s>(&self, namespace: &str, spec: &'s PodSpec, more_claims: &[String]) -> Tenant<'s> {
        let claims = spec.named_claims().chain(more_claims.iter().map(String::as_str));
        let (volumes, mut spec) =
            (self.volumes.reach_of(namespace, claims).known_part(), Cow::Borrowed(spec));
        if !spec.runtime_class_name.is_empty() {
            admission::add_runtime_class(self.snapshot, spec.to_mut()).known_part();
        }
        let added = admission::device_tolerations(&spec);
        let has_taint = |node: &Node| {
            node.spec.taints.iter().any(|taint| added.iter().any(|it| taints::tolerates(it, taint)))
        };
        let changed = || self.changed.iter().flat_map(|node| [node.before, &node.after]);
        let others = || self.unchanged().into_iter().flatten().copied();
        let ask = || {
            admission::tolerates_devices(
                self.snapshot,
                &Vec::from_iter(self.changed.iter().map(|it| it.before).chain(others())),
            )
            .known_part()
        };
        let is_concerned =
            || changed().any(|node| added.iter().any(|it| node.status.allocatable.contains_key(&it.key)));
        if !added.is_empty()
            && is_concerned()
            && changed().chain(others()).any(has_taint)
            && *self.tolerates_devices.get_or_init(ask)
        {
            spec.to_mut().tolerations.extend(added);
        }
        Tenant { spec, volumes }
    }

    pub fn has_volume(&self, namespace: &str, claim: &str) -> bool {
        self.volumes.is_bound(namespace, claim).known_part()
    }

    /// Whether a changed node could run the pod before the change.
    pub fn could_run_before(&self, tenant: &Tenant) -> bool {
        let size = requests::of_spec(&tenant.spec);
        self.changed.iter().any(|node| tenant.suits(node.before) && is_large_enough(node.before, &size))
    }

    pub fn refuge(&self, tenant: &Tenant) -> Refuge {
        let size = requests::of_spec(&tenant.spec);
        let key = format!("{} {size:?}", tenant.constraints());
        self.refuges.borrow_mut().entry(key).or_insert_with(|| self.find_refuge(tenant, &size)).clone()
    }

    fn find_refuge(&self, tenant: &Tenant, size: &Resources) -> Refuge {
        let is_large_enough = |node: &Node| is_large_enough(node, size);
        if self.changed.iter().any(|node| node.refusal(tenant).is_none() && is_large_enough(node.before)) {
            return Refuge::Node;
        }
        let Some(others) = self.unchanged() else { return Refuge::Unknown };
        let mut unfit = Vec::new();
        for node in others.iter().filter(|node| tenant.suits(node) && is_large_enough(node)) {
            if scheduling::is_open_to(&tenant.spec, node) {
                return Refuge::Node;
            }
            unfit.push(node.name());
        }
        if unfit.is_empty() { Refuge::None } else { Refuge::Closed(text::some_of(&unfit)) }
    }
}

fn is_large_enough(node: &Node, size: &Resources) -> bool {
    node.status.allocatable.is_empty() || fit::count(&node.allocatable(), size) > 0
}
