//! Derives a new pool's nodes, tolerations, size and images from the cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};

use super::request::Request;
use crate::autoscalers::cluster_autoscaler::Installation;
use crate::autoscalers::karpenter;
use crate::capacity::served::{self, Ground};
use crate::capacity::start::Start;
use crate::capacity::view::View;
use crate::change::placement;
use crate::objects::{
    HOSTNAME_LABEL, Image, NODE_GROUP_LABELS, NODEPOOL_LABEL, Node, NodePool, NodeSelector, NodeSelectorTerm,
    PodSpec, Requirement, Resources, Selector, Taint, WorkspaceTemplate, is_extended,
};
use crate::pool::names::{Ambiguous, Noun};
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::priority::Priority;
use crate::scheduling::{affinity, taints};
use crate::snapshot::{AskAll, Known, Snapshot};

pub struct Shape<'a> {
    pub selector: Selector,
    /// The placeholder's node affinity and tolerations.
    pub spec: PodSpec,
    pub nodes: Vec<&'a Node>,
    pub requests: Resources,
    pub images: Vec<String>,
    /// The objects that the size or the images come from.
    pub sources: Vec<String>,
    pub users: Option<Priority>,
    pub objections: Vec<String>,
    pub caveats: Vec<String>,
}

/// The nodes that a selector matches, and the NodePools that could make more.
struct Supply<'a> {
    spec: PodSpec,
    nodes: Vec<&'a Node>,
    makers: Vec<&'a NodePool>,
}

impl<'a> Shape<'a> {
    pub fn derive(view: &View<'a>, request: &Request) -> Result<Self> {
        let snapshot = view.snapshot;
        let chosen = choose_nodes(snapshot, request)?;
        let starts = choose_starts(view, request, &Supply::of(snapshot, &chosen)?)?;
        let selector = placement::within_zones(&narrowed(chosen, &starts), &request.zones);
        let supply = Supply::of(snapshot, &selector)?;

        let (mut objections, mut caveats) = (Vec::new(), Vec::new());
        if supply.nodes.is_empty() && supply.makers.is_empty() {
            match Installation::find(snapshot)?.map(|it| it.may_have_empty_group(snapshot)).transpose()? {
Some(true) => caveats.push(format!("No node matches {selector} yet. Cluster Autoscaler adds one only if it knows these labels and taints of a group at 0.")),
_ => objections.push(format!("no node and no NodePool matches {selector}")), }
        }
        let lasting = supply.lasting_taints();
        let mut tolerations: Vec<_> = lasting.iter().map(taints::toleration_for).collect();
        // HyperPod can put this on each node, and Karpenter would then make node after node for a placeholder that lacks it.
        let health = Taint {
            key: "sagemaker.amazonaws.com/node-health-status".into(),
            value: "Schedulable".into(),
            effect: "NoSchedule".into(),
        };
        let is_hyperpod =
            supply.makers.iter().any(|it| it.spec.template.spec.node_class_ref.kind == "HyperpodNodeClass");
        if is_hyperpod && !supply.nodes.iter().any(|node| node.is_ready()) && !lasting.contains(&health) {
            tolerations.push(taints::toleration_for(&health));
            let lacking = starts
                .iter()
                .filter(|start| !start.spec.tolerations.iter().any(|it| taints::tolerates(it, &health)));
            caveats.extend(lacking.map(|start| {
                format!("HyperPod may taint its nodes {health}, which {} does not tolerate.", start.name())
            }));
        }
        for start in &starts {
            if starts.len() > 1
                && !Ground::of(snapshot, &supply.spec)?
                    .is_meant(&PodSpec { containers: Vec::new(), ..start.spec.clone() })?
            {
                objections.push(format!("{} cannot run on these nodes", start.name()));
            }
            let blocking = taints::untolerated(&start.spec.tolerations, &lasting);
            objections
                .extend(blocking.map(|taint| {
                    format!("{} does not tolerate {taint}, which the nodes have", start.name())
                }));
            // Nodes can get taints that their NodePool does not list, and the start knows of those.
            for toleration in start.spec.tolerations.iter().filter(|it| !it.key.is_empty()) {
                let taint = Taint {
                    key: toleration.key.clone(),
                    value: toleration.value.clone(),
                    effect: String::new(),
                };
                if !taints::is_temporary(&taint) && tolerations.iter().all(|known| known.key != taint.key) {
                    tolerations.push(toleration.clone());
                }
            }
        }
        let requests = request.requests.clone().or((!starts.is_empty()).then(|| served::room_for_any(&starts))).context(
            "no WorkspaceTemplate for these nodes tells the size of a start; pass --for, or --requests and --image",
        )?;
        Ok(Self {
            selector,
            spec: PodSpec { tolerations, ..supply.spec },
            nodes: supply.nodes,
            requests,
            images: served::images_for(&starts, &request.images)?,
            sources: starts.iter().map(Start::name).collect(),
            users: starts
                .into_iter()
                .map(|start| start.priority)
                .ask_all()?
                .into_iter()
                .min_by_key(|it| it.value),
            objections,
            caveats,
        })
    }
}

impl<'a> Supply<'a> {
    fn of(snapshot: &'a Snapshot, selector: &Selector) -> Result<Self> {
        let mut spec = PodSpec::default();
        let term =
            NodeSelectorTerm { match_expressions: selector.requirements().to_vec(), ..Default::default() };
        spec.affinity.node_affinity.required = Some(NodeSelector { node_selector_terms: vec![term] });
        let mut makers = snapshot.all::<NodePool>()?;
        makers.retain(|maker| karpenter::could_label(maker, &spec));
        Ok(Self { nodes: matching_nodes(snapshot, &spec)?.into_values().collect(), makers, spec })
    }

    /// Those of the NodePools, and those that every node has. One on only some nodes keeps pods off on purpose.
    fn lasting_taints(&self) -> Vec<Taint> {
        let templates = || self.makers.iter().map(|maker| &maker.spec.template.spec);
        let started: Vec<&&Node> = self.nodes.iter().filter(|node| node.is_ready()).collect();
        let on_all = |taint: &&Taint| started.iter().all(|node| node.spec.taints.contains(taint));
        let shared = started.first().into_iter().flat_map(|node| &node.spec.taints).filter(on_all);
        let lasts = |taint: &&Taint| {
            taint.effect != "PreferNoSchedule"
                && !taints::is_temporary(taint)
                && templates().all(|it| !it.startup_taints.contains(taint))
        };
        let all = templates().flat_map(|it| &it.taints).chain(shared).filter(lasts);
        all.cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn choose_nodes<'a>(snapshot: &'a Snapshot, request: &'a Request) -> Result<Selector> {
    if let Some(selector) = &request.selector {
        anyhow::ensure!(
            !selector.requirements().is_empty(),
            "-l is empty; give a label that the pool's nodes have"
        );
        return Ok(selector.clone());
    }
    let nodepools = snapshot.all::<NodePool>()?;
    let mut groups: BTreeMap<&str, &str> =
        nodepools.iter().map(|it| (it.metadata.name.as_str(), NODEPOOL_LABEL)).collect();
    if request.nodepool.as_deref().map_or(groups.is_empty(), |name| !groups.contains_key(name)) {
        for node in snapshot.all::<Node>()? {
            for (name, key) in
                NODE_GROUP_LABELS.iter().filter_map(|key| Some((node.metadata.label(key)?, *key)))
            {
                groups.entry(name).or_insert(key);
            }
        }
    }
    if nodepools.is_empty() {
        for (name, key) in groups_at_zero(snapshot, request, &groups)? {
            groups.entry(name).or_insert(key);
        }
    }
    let names: Vec<&str> = groups.keys().copied().collect();
    let name = match &request.nodepool {
        Some(name) if groups.contains_key(name.as_str()) => name,
        Some(name) if names.is_empty() => {
            bail!("no label shows which nodes are those of {name}; say so with -l")
        }
        Some(name) => bail!("there is no node pool {name}; name one of [{}], or pass -l", names.join(", ")),
        None => Ambiguous::single(Noun::NodePool, names, |name| (*name).into())?
            .context("the cluster shows no NodePool or node group; say which nodes with -l")?,
    };
    Ok(Selector::equals(groups[name], name))
}

/// Cluster Autoscaler's groups with no node, as far as a template or `--nodepool` names them. Each with its label.
fn groups_at_zero<'a>(
    snapshot: &'a Snapshot,
    request: &'a Request,
    known: &BTreeMap<&str, &'a str>,
) -> Known<Vec<(&'a str, &'a str)>> {
    let Some(autoscaler) = Installation::find(snapshot)? else { return Ok(Vec::new()) };
    let groups = autoscaler.status(snapshot)?.unwrap_or_default().groups;
    let selectors =
        snapshot.all::<WorkspaceTemplate>()?.into_iter().flat_map(|it| &it.spec.default_node_selector);
    let selected = selectors
        .map(|(key, name)| (name.as_str(), key.as_str()))
        .filter(|(_, key)| NODE_GROUP_LABELS.contains(key));
    let given = request.nodepool.as_deref().zip(known.values().next().copied());
    Ok(selected.chain(given).filter(|(name, _)| groups.iter().any(|it| it.is_named_after(name))).collect())
}

/// Those named, or the largest template for these nodes. Templates that differ in image or in devices need pools of their own.
fn choose_starts(view: &View, request: &Request, supply: &Supply) -> Result<Vec<Start>> {
    if !request.starts.is_empty() || (request.requests.is_some() && !request.images.is_empty()) {
        return served::named(view, &request.starts);
    }
    let (templates, ground) = (
        view.snapshot.all::<WorkspaceTemplate>()?,
        Ground::of(view.snapshot, &supply.spec)?.for_any_device(),
    );
    let meant = templates
        .into_iter()
        .map(|it| Known::Ok(ground.is_meant(&it.pod_spec())?.then_some(it)))
        .ask_all()?;
    let mut starts =
        meant.into_iter().flatten().map(|template| Start::of_template(view, template)).ask_all()?;
    let is_given =
        |own: &String| request.images.iter().any(|given| Image::new(given).is_mirror_of(Image::new(own)));
    starts.retain(|start| request.images.is_empty() || start.images.first().is_some_and(is_given));
    starts.sort_by_key(Start::size);
    let sort_of = |start: &Start| {
        let devices = start.requests.iter().map(|(name, _)| name.to_owned()).filter(|name| is_extended(name));
        (start.images.first().filter(|_| request.images.is_empty()).cloned(), Vec::from_iter(devices))
    };
    let largest: BTreeMap<_, _> = starts.into_iter().map(|start| (sort_of(&start), start)).collect();
    Ok(Vec::from_iter(Ambiguous::single(
        Noun::WorkspaceTemplate,
        largest.into_values().collect(),
        Start::name,
    )?))
}

/// A placeholder on a node that no start can use would keep it warm for nobody.
fn narrowed(selector: Selector, starts: &[Start]) -> Selector {
    let own = |start: &Start| match &affinity::label_selectors(&start.spec)[..] {
        [only] => only.clone(),
        _ => Selector::of(&start.spec.node_selector, &[]),
    };
    let all: Vec<Selector> = starts.iter().map(own).collect();
    let is_shared = |rule: &&Requirement| {
        rule.key != HOSTNAME_LABEL && all.iter().all(|it| it.requirements().contains(rule))
    };
    selector
        .requirements()
        .iter()
        .chain(all.iter().flat_map(Selector::requirements).filter(is_shared))
        .cloned()
        .collect()
}
