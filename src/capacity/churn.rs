//! Karpenter makes node after node for a placeholder that can use none of them.
//!
//! It plans by a NodePool's template. Where the real nodes differ, each one fails the placeholder, which asks for another.

use std::fmt;

use serde_json::{Value, json};

use crate::autoscalers::karpenter;
use crate::objects::{Kind, Metadata, Node, NodePool, Pod, PodSpec, Resources, Taint, Workload, is_extended};
use crate::scheduling::affinity::{self, Mismatch};
use crate::scheduling::fit::{self, Shortfall};
use crate::scheduling::{requests, taints};
use crate::snapshot::{AskAll, Known, Scope, Snapshot};
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Churn {
    pub nodepool: String,
    /// Those that were made since the placeholder began to wait, and stand empty.
    pub nodes: Vec<String>,
    pub flaw: Flaw,
}

/// Why the placeholder cannot use a node.
#[derive(Clone, Debug, PartialEq)]
pub enum Flaw {
    Labels(Mismatch),
    Taints(Vec<Taint>),
    Size { room: Resources, lacks: Shortfall },
}

impl Churn {
    /// From the first wasted node on. `waiting` are the placeholders that have no node.
    pub fn of(snapshot: &Snapshot, waiting: &[&Pod]) -> Known<Option<Self>> {
        let Some(since) = waiting.iter().filter_map(|pod| pod.metadata.creation_timestamp.get()).min() else {
            return Ok(None);
        };
        // The newest is from the latest template, and has all that admission adds.
        let Some(spec) =
            waiting.iter().max_by_key(|pod| pod.metadata.creation_timestamp.get()).map(|pod| &*pod.spec)
        else {
            return Ok(None);
        };
        let makers = snapshot.all::<NodePool>()?.into_iter().filter(|it| karpenter::could_make(it, spec));
        let in_nodepool = |nodepool: &NodePool| {
            let new = karpenter::specimens(snapshot, nodepool)?
                .into_iter()
                .filter(|node| node.metadata.creation_timestamp.get() >= Some(since));
            let wasted = new
                .map(|node| Known::Ok(flaw(snapshot, spec, node)?.map(|flaw| (node.name().to_owned(), flaw))))
                .ask_all()?;
            let (nodes, mut flaws): (Vec<String>, Vec<Flaw>) = wasted.into_iter().flatten().unzip();
            Known::Ok(flaws.pop().map(|flaw| Self { nodepool: nodepool.metadata.name.clone(), nodes, flaw }))
        };
        Ok(makers.map(in_nodepool).ask_all()?.into_iter().flatten().max_by_key(|it| it.nodes.len()))
    }

    /// One such node can have been meant for another pod.
    pub fn is_loop(&self) -> bool {
        self.nodes.len() > 1
    }

    /// The command that ends it.
    pub fn way_out(&self, snapshot: &Snapshot, workload: &Workload, waiting: &[&Pod]) -> String {
        match &self.flaw {
            Flaw::Taints(taints) if !workload.has_paused_rollouts() => {
                tolerate(snapshot, workload, taints, waiting)
            }
            _ => snapshot.warmpool(["pause", &workload.metadata.path()]),
        }
    }
}

/// `None` also if the node is in use.
fn flaw(snapshot: &Snapshot, spec: &PodSpec, node: &Node) -> Known<Option<Flaw>> {
    let mut pods = snapshot.list::<Pod>(Scope::on_node(node.name()))?;
    pods.retain(|pod| !pod.is_finished());
    // Some agents run on each node without being a DaemonSet, and take next to nothing.
    let mut used = Resources::default();
    pods.iter().filter(|pod| !pod.is_per_node()).for_each(|pod| used.add(&requests::of_pod(pod)));
    if fit::count(&node.allocatable(), &used) < 20 {
        return Ok(None);
    }
    pods.retain(|pod| pod.is_per_node());
    let (mut room, requests) = (node.allocatable(), requests::of_spec(spec));
    pods.iter().for_each(|pod| room.subtract(&fit::footprint(pod)));
    let taints = Vec::from_iter(
        taints::untolerated(&spec.tolerations, &node.spec.taints)
            .filter(|it| !taints::is_temporary(it))
            .cloned(),
    );
    // A device plugin takes a while to offer its devices.
    let is_settled = node.metadata.label("karpenter.sh/initialized").is_some()
        || requests.iter().all(|(name, _)| !is_extended(name));
    let size = (is_settled && fit::count(&room, &requests) == 0)
        .then(|| Flaw::Size { lacks: fit::shortfall(&room, &requests), room });
    Ok(affinity::mismatch(spec, node)
        .map(Flaw::Labels)
        .or((!taints.is_empty()).then_some(Flaw::Taints(taints)))
        .or(size))
}

/// The command that adds tolerations of these taints to the workload.
pub fn tolerate(snapshot: &Snapshot, workload: &Workload, taints: &[Taint], waiting: &[&Pod]) -> String {
    const PATH: &str = "/spec/template/spec/tolerations";
    let append = |taint: &Taint| json!({"op": "add", "path": format!("{PATH}/-"), "value": taints::toleration_for(taint)});
    let create =
        workload.spec().tolerations.is_empty().then(|| json!({"op": "add", "path": PATH, "value": []}));
    let patch = Value::from_iter(create.into_iter().chain(taints.iter().map(append))).to_string();
    let Metadata { name, namespace, .. } = workload.metadata;
    let command = snapshot.kubectl([
        "patch",
        &workload.kind.name().to_lowercase(),
        name,
        "-n",
        namespace,
        "--type=json",
        "-p",
        &patch,
    ]);
    // A StatefulSet does not replace a pod that never became Ready.
    let delete = ["delete", "pod", "-n", namespace]
        .into_iter()
        .chain(waiting.iter().map(|pod| pod.metadata.name.as_str()));
    if workload.kind == Kind::StatefulSet {
        format!("{command} && {}", snapshot.kubectl(delete))
    } else {
        command
    }
}

impl fmt::Display for Churn {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "NodePool {} has made {} that the Pending placeholders cannot use, and goes on making more: ",
            self.nodepool,
            text::count(self.nodes.len(), "node")
        )?;
        match &self.flaw {
            Flaw::Labels(rule) => write!(f, "they do not match {rule}"),
            Flaw::Taints(taints) => write!(
                f,
                "they have the taint {}, which the NodePool lists in neither taints nor startupTaints",
                text::joined(taints, ", ")
            ),
            Flaw::Size { lacks, .. } => write!(f, "beside their DaemonSets they have too little {lacks}"),
        }
    }
}
