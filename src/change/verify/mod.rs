//! Proves a pool with a probe shaped like a start.

pub mod probe;

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use self::probe::{Baseline, PROBE_LABEL, pods_of};
use super::admission::Trial;
use super::choice::{Choice, ask_ahead};
use super::containers::{self, PAUSE_IMAGE};
use super::goal::Goal;
use super::plan::{Action, Plan, Step};
use super::preemption::{self, Arrivals};
use super::rollout;
use crate::capacity::images::Presence;
use crate::capacity::node_state::{Judged, rule_against};
use crate::capacity::start::{Start, StartChoice};
use crate::capacity::view::View;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{Image, Kind, MANAGED_BY, Node, NodeSelectorTerm, ObjectRef, Requirement, US};
use crate::pool::Pool;
use crate::scheduling::priority::Priority;
use crate::snapshot::{AskAll, Inquiry, Snapshot};
use crate::text;

/// The Job's deadline, where `--timeout` sets none.
const LONGEST: Duration = Duration::from_secs(3600);
/// A probe with nothing to pull runs the pause image, which never ends by itself.
const LONGEST_WITHOUT_PULL: Duration = Duration::from_secs(120);
const TIME_TO_LIVE: u32 = 60;

pub fn plan(
    snapshot: &Snapshot,
    choice: &Choice,
    start: &StartChoice,
    timeout: Duration,
) -> Result<(Plan, Baseline)> {
    snapshot.prefetch(&[Kind::PriorityClass, Kind::WorkspaceTemplate]);
    let view = choice.view(snapshot)?;
    let pool = choice.for_start(&view, start)?;
    let capacity = Capacity::of(&view, pool, start)?;
    // Without these, a probe that had to pull could pass for warm.
    let pulls = snapshot.events(pool.namespace(), "Pulling");
    let (placeholders, nodes) = (pool.pods(snapshot)?, capacity.nodes()?);
    let start = pulls.and(capacity.start())?;
    if pool.is_paused() || nodes.is_empty() {
        bail!(
            "{} {}, so there is nothing to verify",
            pool.path(),
            if nodes.is_empty() { "has no node" } else { "is paused" }
        );
    }
    // The probe has none of the start's volumes, ports or labels, so it is kept off the nodes that those rule out.
    let is_open = |it: &&Judged| {
        it.room.as_ref().is_ok_and(|room| {
            rule_against(start, it.node, room).or_else(|| start.neighbours.obstacle(it.node, true)).is_none()
        })
    };
    refuse_real_victims(&view, start, nodes)?;
    let open: Vec<&Node> = capacity.judged()?.iter().filter(is_open).map(|it| it.node).collect();
    if open.is_empty() {
        bail!(
            "no node of {} is open to {}, so there is nothing to verify; `{}` says why",
            pool.path(),
            start.name(),
            snapshot.warmpool(["status", &pool.path(), "--for", &start.name()])
        );
    }

    // A Job's name is also a label value.
    let name = format!("{:.56}-probe", pool.workload.metadata.name.replace('.', "-"));
    let job = ObjectRef::new(Kind::Job, pool.namespace(), &name);
    let mut plan = Plan::new(format!("Verify {}", pool.path()));
    check_replacements(&mut plan, &view, nodes)?;
    let leftover = snapshot.workload(&job)?;
    if let Some(earlier) = leftover {
        if !containers::is_ours(&earlier.metadata.labels) {
            bail!("{job} exists, and is not a probe");
        }
        plan.add(Action::delete(job.clone(), &earlier.metadata.uid));
    }
    if leftover.is_some() || !pods_of(snapshot, &job)?.is_empty() {
        plan.wait(Goal::ProbeGone(job.clone()));
    }
    let manifest = job_manifest(snapshot, &job, &capacity, &open, timeout)?;
    plan.add(Action::Create { object: job.clone(), manifest, replaces: leftover.is_some() });
    let remove = Action::delete(job.clone(), "");
    for until in [Goal::ProbePlaced(job.clone()), Goal::ProbeStarted(job.clone())] {
        plan.steps.push(Step { action: Action::Wait { until }, on_failure: vec![remove.clone()] });
    }
    plan.add(remove);
    plan.wait(Goal::ProbeGone(job.clone()));
    let ready = rollout::ready_count(&placeholders);
    plan.wait(Goal::Recovered { pool: pool.workload.reference(), ready, deleted: Vec::new() });
    plan.notes.push(format!(
        "The probe is shaped like {} ({}). It may preempt a placeholder, whose replacement may bring a new node.",
        start.name(),
        start.requests
    ));

    if let Some(name) = start.unresolved_image.as_ref().filter(|name| start.images.contains(name)) {
        plan.note(format!("It pulls {name} as it is written, since nothing shows which registry the Workspace operator adds."));
    }
    let lacking = capacity.judged()?.iter().filter(|judged| judged.presence() == Presence::Absent);
    let baseline = Baseline {
        job,
        pool: pool.path(),
        start: start.name(),
        placeholders: placeholders.into_iter().filter(|pod| pod.is_active()).cloned().collect(),
        nodes_without_image: lacking.map(|judged| judged.node.name().into()).collect(),
    };
    Ok((plan, baseline))
}

/// The scheduler takes the lowest priority that makes room, placeholder or not.
fn refuse_real_victims(view: &View, start: &Start, nodes: &[&Node]) -> Result<()> {
    let class = &start.spec.priority_class_name;
    let Some(priority) = Priority::admitted(class, &view.snapshot.all()?) else {
        bail!("PriorityClass {class} does not exist, so the probe cannot be created");
    };
    let mut victims = Vec::new();
    for room in nodes.iter().map(|node| view.room(node)).ask_all()? {
        let real =
            preemption::outranked(&room, priority).filter(|pod| pod.metadata.label(PROBE_LABEL).is_none());
        victims.extend(real.map(|pod| pod.metadata.path()));
    }
    if !victims.is_empty() {
        bail!(
            "refusing to start a probe with priority {}: it could preempt {}",
            priority.value,
            text::some_of(&victims)
        );
    }
    Ok(())
}

/// The probe may preempt a placeholder of any pool on these nodes, which must then be able to come back.
fn check_replacements(plan: &mut Plan, view: &View, nodes: &[&Node]) -> Result<()> {
    let (snapshot, mut arrivals) = (view.snapshot, Vec::new());
    let all: Vec<&Pool> = view.pools.all.iter().filter(|pool| pool.doubt.is_none()).collect();
    ask_ahead(snapshot, &all);
    for pool in all {
        let mut pods = pool.pods(snapshot)?;
        pods.retain(|pod| pod.is_active() && nodes.iter().any(|node| node.name() == pod.spec.node_name));
        let Some(replaced) = pods.get(..1) else { continue };
        let workload = snapshot.inquire(Inquiry::Whole(pool.workload.reference()));
        arrivals.push(Arrivals::of(pool, pool.workload.replicas().saturating_add(1)));
        Trial { workload: workload?, new_class: None, replaced, added: 0 }.require(plan, snapshot, false)?;
    }
    if let Some(objection) = preemption::objections(view, &arrivals)?.first() {
        bail!("refusing to start a probe: {objection}");
    }
    Ok(())
}

fn job_manifest(
    snapshot: &Snapshot,
    job: &ObjectRef,
    capacity: &Capacity,
    nodes: &[&Node],
    timeout: Duration,
) -> Result<Value> {
    let (pool, start) = (capacity.pool, capacity.start()?);
    let live = snapshot.inquire(Inquiry::Whole(pool.workload.reference()))?;
    // A little later than our own wait ends, so that a slow start is reported as such.
    let mut deadline = if timeout.is_zero() { LONGEST } else { timeout + Duration::from_secs(5) };
    let pullers = start
        .images
        .iter()
        .zip(1..)
        .map(|(image, n)| containers::puller(snapshot, &format!("probe-{n}"), image));
    let mut all: Vec<Value> = pullers.collect();
    if all.is_empty() {
        let own =
            pool.spec().containers.iter().map(|it| it.image.as_str()).find(|it| Image::new(it).is_pause());
        all.push(containers::container(snapshot, "probe", own.unwrap_or(PAUSE_IMAGE)));
        deadline = deadline.min(LONGEST_WITHOUT_PULL);
    }
    all[0]["resources"] = containers::resources(&start.requests);

    // Naming the nodes keeps it to those whose pods were checked, and no autoscaler adds one for it.
    let own_terms =
        start.spec.affinity.node_affinity.required.clone().map(|required| required.node_selector_terms);
    let own_terms = own_terms.unwrap_or(vec![NodeSelectorTerm::default()]);
    let mut terms = Vec::new();
    for node in nodes {
        for mut term in own_terms.clone() {
            term.match_fields.push(Requirement::new("metadata.name", "In", &[node.name()]));
            terms.push(term);
        }
    }
    let pod = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "priorityClassName": Some(&start.spec.priority_class_name).filter(|name| !name.is_empty()),
        "imagePullSecrets": live["spec"]["template"]["spec"]["imagePullSecrets"],
        "nodeSelector": Some(&start.spec.node_selector).filter(|labels| !labels.is_empty()),
        "tolerations": start.spec.tolerations,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "containers": all,
    });
    Ok(containers::tidy(json!({
        "apiVersion": job.kind.api_version(),
        "kind": job.kind,
        "metadata": {"namespace": job.namespace, "name": job.name, "labels": {MANAGED_BY: US}},
        "spec": {
            "activeDeadlineSeconds": deadline.as_secs().max(1),
            "ttlSecondsAfterFinished": TIME_TO_LIVE,
            "backoffLimit": 0,
            "template": {"metadata": {"labels": {PROBE_LABEL: job.name}}, "spec": pod},
        },
    })))
}
