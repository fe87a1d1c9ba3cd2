//! Why one Space or pod is, was or would be slow to start.

use crate::capacity::served;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::Serialize;

use super::status::ASSUMED_COMPLETE;
use super::timeline::{self, Durations, History, Moment};
use crate::capacity::blueprint::Blueprint;
use crate::capacity::diagnosis::{self, Wait};
use crate::capacity::hindrance::Hindrance;
use crate::capacity::next_start::{self, Contender, NextStart, Verdict};
use crate::capacity::node_state::State;
use crate::capacity::pending;
use crate::capacity::remedy::{self, Fix};
use crate::capacity::served::Ground;
use crate::capacity::start::Start;
use crate::capacity::supply::{NO_SCALE_UP, Supply};
use crate::capacity::tally::Tally;
use crate::capacity::view::View;
use crate::objects::{
    Condition, Kind, Node, Object, ObjectRef, Pod, PodSpec, QUEUE_LABEL, Resources, WORKSPACE_NAME_LABEL,
    Workspace, images_of, space_pods,
};
use crate::pool::Pool;
use crate::pool::names::{NamePath, StartName};
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::volumes::Reach;
use crate::scheduling::{affinity, requests};
use crate::snapshot::{Gap, Known, PastGap, Scope, Snapshot};
use crate::text::Reason;

/// The kinds that an explanation may read whole.
pub const KINDS: [Kind; 6] = [
    Kind::WorkspaceTemplate,
    Kind::WorkspaceAccessStrategy,
    Kind::PersistentVolumeClaim,
    Kind::StorageClass,
    Kind::LimitRange,
    Kind::ResourceQuota,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Stopped,
    Waiting,
    Starting,
    Running,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub object: String,
    #[serde(skip)]
    pub kind: Option<Kind>,
    pub phase: Phase,
    pub verdict: Option<Verdict>,
    pub causes: Vec<CauseStatus>,
    pub seconds: Durations,
    pub pod: Option<String>,
    pub pool: Option<String>,
    /// The node that it is on, or those on which it would start.
    pub nodes: Vec<String>,
    pub requests: Option<Resources>,
    pub images: Vec<String>,
    pub scheduler_says: Option<String>,
    pub node_on_its_way: Option<bool>,
    pub new_node: Option<String>,
    pub preempted: Option<Vec<String>>,
    pub timeline: Vec<Moment>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CauseStatus {
    pub id: &'static str,
    pub message: String,
    pub fix: String,
    pub fix_is_command: bool,
    #[serde(skip)]
    pub fails_now: bool,
}

pub fn explain(snapshot: &Snapshot, name: &StartName, namespace: Option<&str>) -> Result<Account> {
    snapshot.prefetch(&[Kind::PriorityClass, Kind::NodePool]);
    let view = View::find(snapshot, None);
    let object = find(snapshot, name, namespace)?;
    let (metadata, path) =
        (object.metadata(), StartName::from(&ObjectRef::of(object.kind(), object.metadata())));
    let (pod, is_wanted) = match object {
        Object::Workspace(workspace) if workspace.spec.desired_status != "Stopped" => {
            (pod_of(snapshot, workspace)?, true)
        }
        Object::Pod(pod) => (Some(&**pod).filter(|pod| pod.is_active()), false),
        _ => (None, false),
    };
    let mut account = Account {
        object: path.to_string(),
        kind: Some(path.kind),
        pod: pod.map(|it| it.metadata.path()),
        ..Account::default()
    };
    account.phase = match pod {
        None if is_wanted => Phase::Waiting,
        None => Phase::Stopped,
        Some(pod) if !pod.is_bound() => Phase::Waiting,
        Some(pod) if timeline::has_started(pod) => Phase::Running,
        Some(_) => Phase::Starting,
    };
    let blueprint = pod.map_or_else(|| Blueprint::of(&view, object), |pod| Ok(Blueprint::of_pod(pod)));
    let pool = blueprint.as_ref().ok().and_then(|it| snapshot.aside(|| pool_for(&view, &it.spec)));
    account.pool = pool.map(Pool::path);
    account.requests = blueprint.as_ref().ok().map(|it| requests::of_spec(&it.spec));
    let causes = match (pod, object) {
        (Some(pod), _) if pod.is_bound() => {
            History::of(&view, pod).map(|history| account.after_scheduling(pod, history))
        }
        (None, Object::Workspace(workspace)) if is_wanted => account.without_pod(snapshot, workspace),
        _ => blueprint
            .and_then(|it| Start::new(&view, it))
            .and_then(|start| account.before_scheduling(&view, pod, start)),
    };
    let status = |cause: Hindrance| {
        let fix = snapshot.aside(|| remedy::of(snapshot, pool, &metadata.namespace, &cause));
        CauseStatus {
            id: cause.code(),
            fails_now: matches!(cause, Hindrance::ContainerFails { .. }),
            message: cause.to_string(),
            fix_is_command: matches!(fix, Fix::Command(_)),
            fix: fix.to_string(),
        }
    };
    account.causes = causes.known_part().into_iter().map(status).collect();
    if let (Object::Pod(ended), None) = (object, pod) {
        let how = [&ended.status.reason, &ended.status.phase]
            .into_iter()
            .find(|it| !it.is_empty() && ended.is_finished());
        account.notes.push(format!(
            "This pod has ended ({}). The answer is for a new one like it.",
            how.map_or("deleted", String::as_str)
        ));
    }
    if account.phase == Phase::Stopped
        && let Some(queue) = metadata.label(QUEUE_LABEL)
    {
        account
            .notes
            .push(format!("Kueue must first admit it from queue {queue}, whose quota is not looked at."));
    }
    account.notes.extend(snapshot.origin.assumed_complete.then(|| ASSUMED_COMPLETE.into()));
    Ok(account)
}

fn find<'a>(snapshot: &'a Snapshot, name: &StartName, namespace: Option<&str>) -> Result<&'a Object> {
    let namespace = name.path.namespace_or(namespace)?.map(String::from);
    let within =
        |namespace| StartName { kind: name.kind, path: NamePath { namespace, name: name.path.name.clone() } };
    // One who may not look everywhere, and a snapshot that has only some pods, can still have the context's namespace.
    let at_home =
        || snapshot.ahead(|| within(Some(snapshot.origin.namespace.clone())).find(snapshot)).ok().flatten();
    let found = match snapshot.ahead(|| within(namespace.clone()).find(snapshot)) {
        Err(error) if namespace.is_none() && error.downcast_ref().is_some_and(Gap::is_forbidden) => {
            Some(at_home().ok_or(error)?)
        }
        found => found?,
    };
    let place = namespace.map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    let list = snapshot.kubectl(["get", name.kind.api().plural, "-A"]);
    found
        .with_context(|| format!("no {} named {} in {place}; see `{list}`", name.kind.name(), name.path.name))
}

fn pod_of<'a>(snapshot: &'a Snapshot, workspace: &Workspace) -> Known<Option<&'a Pod>> {
    let all = snapshot.list::<Pod>(Scope::within(&workspace.metadata.namespace).labelled(space_pods()))?;
    let own = all.into_iter().filter(|pod| {
        pod.is_active() && pod.metadata.label(WORKSPACE_NAME_LABEL) == Some(&workspace.metadata.name)
    });
    Ok(own.max_by_key(|pod| pod.metadata.creation_timestamp.get()))
}

/// Of the pools whose nodes it is meant for, the one that would serve it best.
fn pool_for<'v, 'a>(view: &'v View<'a>, spec: &PodSpec) -> Option<&'v Pool<'a>> {
    let is_meant = |pool: &&Pool| {
        pool.doubt.is_none()
            && Ground::of(view.snapshot, pool.spec()).and_then(|it| it.is_meant(spec)).known_part()
    };
    view.pools.all.iter().filter(is_meant).max_by_key(|pool| served::closeness(view.snapshot, pool, spec))
}

/// The pools' nodes are read at once, and others only as far as they matter.
fn foresee(view: &View, start: Start) -> Known<(NextStart, Vec<Contender>)> {
    let mut nodes: Vec<&Node> = matching_nodes(view.snapshot, &start.spec)?.into_values().collect();
    nodes.retain(|node| view.pools.all.iter().any(|pool| affinity::matches(pool.spec(), node)));
    next_start::predict_in_full(view, &Tally::of(view, start, &nodes))
}

/// Asks for what an explanation of any Workspace or waiting pod needs, for a snapshot.
pub fn ask_for_all(snapshot: &Snapshot) {
    let view = View::find(snapshot, None);
    let spaces = snapshot.list::<Pod>(Scope::all().labelled(space_pods()));
    timeline::REASONS
        .iter()
        .chain(&["TriggeredScaleUp", NO_SCALE_UP])
        .for_each(|reason| drop((snapshot.events("", reason), &spaces)));
    let mut shapes = BTreeSet::new();
    for object in snapshot.objects(Kind::Workspace, Scope::all()).known_part() {
        let Ok(start) = Blueprint::of(&view, object).and_then(|it| Start::new(&view, it)) else { continue };
        let PodSpec { node_selector, affinity, tolerations, .. } = &start.spec;
        let places: Vec<String> = start.volumes.iter().map(Reach::place).collect();
        if shapes.insert(format!(
            "{:?}",
            (node_selector, affinity, tolerations, &start.requests, &start.images, places)
        )) {
            drop((Wait::of_start(&view, &start, &[]), foresee(&view, start)));
        }
    }
    for pod in pending::unscheduled(&snapshot.list::<Pod>(Scope::unbound()).known_part()) {
        drop(Start::new(&view, Blueprint::of_pod(pod)).and_then(|start| Wait::of_pod(&view, pod, &start)));
    }
}

impl Account {
    fn after_scheduling(&mut self, pod: &Pod, history: History) -> Vec<Hindrance> {
        (self.verdict, self.seconds, self.preempted, self.timeline) =
            (Some(history.verdict), history.seconds, history.preempted, history.moments);
        self.nodes.push(pod.spec.node_name.clone());
        self.images = images_of(pod.spec.all_containers()).into_iter().map(Into::into).collect();
        history.causes
    }

    fn without_pod(&mut self, snapshot: &Snapshot, workspace: &Workspace) -> Known<Vec<Hindrance>> {
        self.verdict = Some(Verdict::Waits);
        let deployment = snapshot.workload(&ObjectRef::new(
            Kind::Deployment,
            &workspace.metadata.namespace,
            &workspace.deployment_name(),
        ))?;
        let refusal = deployment.and_then(|it| it.replica_failure().or(it.replica_set_failure()));
        let complaint = ["Degraded", "Progressing"]
            .iter()
            .filter_map(|name| Condition::find(&workspace.status.conditions, name))
            .find(|it| it.status == "True");
        Ok(vec![refusal.map_or_else(
            || Hindrance::NoPod(complaint.map(|it| it.message.clone())),
            |it| Hindrance::Refused(it.into()),
        )])
    }

    fn before_scheduling(&mut self, view: &View, pod: Option<&Pod>, start: Start) -> Known<Vec<Hindrance>> {
        (self.requests, self.images) = (Some(start.requests.clone()), start.images.clone());
        let Some(pod) = pod else { return self.if_started(view, start) };
        let waited = pod
            .metadata
            .creation_timestamp
            .get()
            .map(|created| view.snapshot.now().duration_since(created).as_secs().max(0));
        (self.seconds.for_node, self.seconds.total) = (waited, waited);
        (self.verdict, self.scheduler_says) =
            (Some(Verdict::Waits), pending::schedulers_word(pod).map(Into::into));
        Ok(self.waits(Wait::of_pod(view, pod, &start)?))
    }

    fn waits(&mut self, Wait { causes, supply }: Wait) -> Vec<Hindrance> {
        self.verdict = Some(Verdict::Waits);
        self.node_on_its_way =
            supply.as_ref().map_or(Some(false), |it| it.as_ref().ok().map(Supply::is_on_its_way));
        self.new_node = supply
            .and_then(Result::ok)
            .filter(|it| self.phase == Phase::Waiting || it.is_on_its_way())
            .map(|it| it.to_string());
        causes
    }

    fn if_started(&mut self, view: &View, start: Start) -> Known<Vec<Hindrance>> {
        let (refusal, prospect) =
            (view.snapshot.aside(|| diagnosis::refusal(view.snapshot, &start)), foresee(view, start.clone()));
        let claim = diagnosis::claim_fault(view, &start, false);
        let is_admission_unknown = refusal.as_ref().is_err_and(|gap| !gap.is_left_out());
        if let Some(cause) = refusal.known_part().or(claim?) {
            return Ok(self.waits(Wait::because(cause)));
        }
        let (next, contenders) = prospect?;
        if next.verdict() == Verdict::Waits {
            return Ok(self.waits(Wait::of_start(view, &start, &[])?));
        }
        let is_all_cold = contenders.iter().all(|it| it.state != State::Warm);
        self.verdict = Some(if is_all_cold { Verdict::Cold } else { next.verdict() })
            .filter(|it| *it != Verdict::Warm || !is_admission_unknown);
        self.nodes = contenders.iter().map(|it| it.name.clone()).collect();
        let lacking = contenders.iter().filter_map(|it| {
            it.image.as_ref().and_then(|(image, state)| Hindrance::of_image(image, state, &it.name))
        });
        let one_of_a_sort: BTreeMap<&str, Hindrance> =
            lacking.rev().map(|cause| (cause.code(), cause)).collect();
        Ok(one_of_a_sort
            .into_values()
            .chain((!start.not_modelled.is_empty()).then_some(Hindrance::NotModelled(start.not_modelled)))
            .collect())
    }
}
