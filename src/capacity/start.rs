//! A start: the pod that a user really gets, with all that decides where it can run.

use anyhow::{Context, Result, bail};

use super::blueprint::Blueprint;
use super::room::Role;
use super::view::View;
use crate::objects::quantity::Nanos;
use crate::objects::{
    DEFAULT_SCHEDULER, HOSTNAME_LABEL, Image, Kind, Node, ObjectRef, PersistentVolumeClaim, Pod,
    PodAffinityTerm, PodSpec, Resources, Workload, WorkspaceTemplate, images_of, is_extended,
};
use crate::pool::names::StartName;
use crate::scheduling::neighbours::{self, Neighbours, Newcomer};
use crate::scheduling::peers::Identity;
use crate::scheduling::priority::Priority;
use crate::scheduling::volumes::{Reach, Unbound};
use crate::scheduling::{admission, owner, requests};
use crate::snapshot::{AskAll, Gap, Known, PastGap, Scope, Snapshot};

/// What the user said about the start.
#[derive(Clone, Debug, Default)]
pub struct StartChoice {
    pub object: Option<StartName>,
    pub requests: Option<Resources>,
}

#[derive(Clone, Debug)]
pub struct Start {
    /// The object that it is taken from, or `None` for a pod like the placeholder.
    pub source: Option<ObjectRef>,
    pub identity: Identity,
    pub spec: PodSpec,
    pub requests: Resources,
    /// That of its main container first.
    pub images: Vec<String>,
    pub priority: Known<Priority>,
    pub volumes: Vec<Reach>,
    pub exclusive: Option<Exclusive>,
    pub neighbours: Neighbours,
    pub unresolved_image: Option<String>,
    pub missing_strategy: Option<String>,
    /// What may keep it from nodes, and is left out of the counts.
    pub not_modelled: Vec<&'static str>,
}

/// A claim that only one pod at a time may use.
#[derive(Clone, Debug)]
pub struct Exclusive {
    pub claim: String,
    /// The path of another pod that uses it.
    pub holder: Option<String>,
}

impl Start {
    /// The error is a `--for` that names nothing usable.
    pub fn named(view: &View, name: &StartName) -> Result<Self> {
        let found = name.find(view.snapshot).with_context(|| format!("--for {name}"))?;
        let object = found.with_context(|| format!("--for {name}: there is no such {}", name.kind.name()))?;
        let start = Self::new(view, Blueprint::of(view, object)?)?;
        if start.class_is_missing(view.snapshot).known_part() {
            bail!(
                "--for {name}: its PriorityClass {} does not exist, so its pods cannot be created",
                start.spec.priority_class_name
            );
        }
        Ok(start)
    }

    pub fn of_template(view: &View, template: &WorkspaceTemplate) -> Known<Self> {
        Self::new(view, Blueprint::of_template(view, template)?)
    }

    pub fn new(view: &View, blueprint: Blueprint) -> Known<Self> {
        let (snapshot, mut not_modelled) = (view.snapshot, Vec::new());
        let volumes = reach_of(view, &blueprint, &mut not_modelled);
        let spec = admitted(snapshot, &blueprint, &mut not_modelled)?;
        let exclusive = exclusive_claim(view, &blueprint)?;
        let Blueprint { source, identity, unresolved_image, missing_strategy, .. } = blueprint;
        let of_class = || {
            let classes = snapshot.all()?;
            Ok(Priority::admitted(&spec.priority_class_name, &classes)
                .unwrap_or(Priority::by_default(&classes)))
        };
        let mut start = Self {
            source,
            identity,
            requests: requests::of_spec(&spec),
            images: images_of(spec.containers.iter().chain(&spec.init_containers))
                .into_iter()
                .map(Into::into)
                .collect(),
            priority: Priority::stamped_on(&spec).map_or_else(of_class, Ok),
            volumes: volumes?,
            exclusive,
            neighbours: Neighbours::default(),
            unresolved_image,
            missing_strategy,
            not_modelled,
            spec,
        };
        start.neighbours = start.as_newcomer(view, |newcomer| neighbours_of(view, newcomer))?;
        let features = [
            ("device claims", !start.spec.resource_claims.is_empty()),
            ("scheduling gates", !start.spec.scheduling_gates.is_empty()),
            ("another scheduler", !is_kube_scheduler(view, start.spec.scheduler())),
            ("rules that count placeholders", start.neighbours.leans_on_placeholders()),
            ("a missing access strategy", start.missing_strategy.is_some()),
        ];
        start.not_modelled.extend(features.into_iter().filter(|(_, used)| *used).map(|(name, _)| name));
        Ok(start)
    }

    pub fn resized(self, choice: &StartChoice) -> Self {
        Self { requests: choice.requests.clone().unwrap_or(self.requests), ..self }
    }

    pub fn class_is_missing(&self, snapshot: &Snapshot) -> Known<bool> {
        let class = &self.spec.priority_class_name;
        Ok(self.spec.priority.is_none()
            && !class.is_empty()
            && Priority::admitted(class, &snapshot.all()?).is_none())
    }

    pub fn as_newcomer<T>(&self, view: &View, ask: impl FnOnce(&Newcomer) -> T) -> T {
        let displaces = |pod: &Pod| self.preempts(pod) && view.role_of(pod) == Role::Placeholder;
        ask(&Newcomer { identity: &self.identity, spec: &self.spec, displaces: &displaces })
    }

    /// False also while its priority is unknown.
    pub fn preempts(&self, pod: &Pod) -> bool {
        self.priority.as_ref().is_ok_and(|priority| priority.preempts(pod.priority()))
    }

    /// The first of its volumes that the node cannot reach.
    pub fn stranded_volume(&self, node: &Node) -> Option<&Reach> {
        self.volumes.iter().find(|reach| !reach.admits(node))
    }

    /// Its source as `--for` would name it.
    pub fn name(&self) -> String {
        self.source.as_ref().map_or("placeholder".into(), |source| StartName::from(source).to_string())
    }

    /// Orders starts by accelerators first, since those decide the node, then by CPU and memory.
    pub fn size(&self) -> [Nanos; 3] {
        let devices =
            self.requests.iter().filter(|(name, _)| is_extended(name)).map(|(_, amount)| amount).sum();
        [devices, self.requests.get("cpu"), self.requests.get("memory")]
    }
}

fn admitted(
    snapshot: &Snapshot,
    blueprint: &Blueprint,
    not_modelled: &mut Vec<&'static str>,
) -> Known<PodSpec> {
    let mut spec = blueprint.spec.clone();
    if blueprint.source.as_ref().is_some_and(|source| source.kind == Kind::Pod) {
        return Ok(spec);
    }
    let defaults = blueprint.namespace().map(|namespace| {
        snapshot
            .aside_if(Gap::is_forbidden, || admission::add_default_requests(snapshot, namespace, &mut spec))
    });
    admission::add_runtime_class(snapshot, &mut spec)?;
    let spec = admission::with_tolerations(snapshot, &spec)?.into_owned();
    match defaults {
        Some(Err(gap)) if gap.is_forbidden() => not_modelled.push("its namespace's default requests"),
        Some(Err(gap)) if !gap.is_left_out() => return Err(gap),
        _ => {}
    }
    Ok(spec)
}

fn reach_of(view: &View, blueprint: &Blueprint, not_modelled: &mut Vec<&'static str>) -> Known<Vec<Reach>> {
    const UNBOUND: &str = "a volume that is not bound yet";
    let (snapshot, namespace) = (view.snapshot, blueprint.namespace().unwrap_or_default());
    let mut reaches = snapshot
        .needed(view.volumes.reach_of(namespace, blueprint.spec.named_claims()), "a start has a claim")?;
    let mut classes = Vec::from_iter(blueprint.new_claim.clone().map(|class| ("(new)", Ok(Some(class)))));
    for claim in blueprint.spec.named_claims() {
        if !view.volumes.is_bound(namespace, claim)? {
            let found = snapshot
                .aside_if(Gap::is_forbidden, || snapshot.get::<PersistentVolumeClaim>(namespace, claim));
            classes.push((claim, found.map(|it| it.map(|it| it.spec.storage_class_name.clone()))));
        }
    }
    for (claim, class) in classes {
        let unbound = |class: String| snapshot.aside_if(Gap::is_forbidden, || view.volumes.unbound(&class));
        match class.and_then(|class| class.map_or(Ok(Unbound::Leads), unbound)) {
            Ok(Unbound::Follows(required)) => {
                reaches.extend(required.map(|required| Reach { claim: claim.into(), required }))
            }
            Err(gap) if gap.is_left_out() => {}
            Err(gap) if !gap.is_forbidden() => return Err(gap),
            _ => not_modelled.extend((!not_modelled.contains(&UNBOUND)).then_some(UNBOUND)),
        }
    }
    Ok(reaches)
}

fn exclusive_claim(view: &View, blueprint: &Blueprint) -> Known<Option<Exclusive>> {
    let namespace = blueprint.namespace().unwrap_or_default();
    let Some(claim) =
        blueprint.spec.named_claims().find(|claim| view.volumes.is_exclusive(namespace, claim).known_part())
    else {
        return Ok(None);
    };
    let is_itself = |pod: &Pod| blueprint.source == Some(ObjectRef::of(Kind::Pod, &pod.metadata));
    let holds = |pod: &&Pod| {
        pod.is_bound() && !pod.is_finished() && !is_itself(pod) && pod.claims().any(|it| it == claim)
    };
    let holder = view.snapshot.list::<Pod>(Scope::within(namespace))?.into_iter().find(holds);
    Ok(Some(Exclusive { claim: claim.into(), holder: holder.map(|pod| pod.metadata.path()) }))
}

/// Its own rules, and the anti-affinity of workloads whose pods reach beyond their node.
fn neighbours_of(view: &View, newcomer: &Newcomer) -> Known<Neighbours> {
    let snapshot = view.snapshot;
    let reaches = |term: &PodAffinityTerm| {
        term.topology_key != HOSTNAME_LABEL && neighbours::may_be_about(term, newcomer.identity)
    };
    let shunning = view.pools.workloads.iter().filter(|it| {
        !newcomer.identity.labels.is_empty()
            && it.spec().affinity.pod_anti_affinity.required.iter().any(reaches)
    });
    let (own, pods) =
        (Neighbours::of(snapshot, newcomer), shunning.map(|it| owner::pods_of(snapshot, it)).ask_all());
    let placed = pods?.into_iter().flatten().filter(|pod| pod.is_bound() && !pod.is_finished());
    let placed = placed
        .map(|pod| Known::Ok(snapshot.get::<Node>("", &pod.spec.node_name)?.zip(Some(pod))))
        .ask_all()?;
    let mut neighbours = own?;
    placed
        .into_iter()
        .flatten()
        .map(|(node, pod)| neighbours.meet(snapshot, newcomer, node, pod))
        .ask_all()?;
    Ok(neighbours)
}

/// A second kube-scheduler, such as JupyterHub's, scores nodes in its own way but filters them alike.
fn is_kube_scheduler(view: &View, name: &str) -> bool {
    let runs_one = |it: &Workload| {
        it.spec().containers.iter().any(|it| Image::new(&it.image).base_name() == "kube-scheduler")
    };
    name == DEFAULT_SCHEDULER || name.ends_with("user-scheduler") || view.pools.workloads.iter().any(runs_one)
}
