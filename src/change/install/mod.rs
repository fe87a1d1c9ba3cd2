//! Creates a pool.

mod existing;
mod manifests;
pub mod request;
mod shape;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use self::request::{CLASS, Request};
use self::shape::Shape;
use super::admission::Trial;
use super::choice::refuse_if_leaving;
use super::conclusion::Conclusion;
use super::goal::Goal;
use super::manifest::Manifest;
use super::plan::{self, Action, Plan};
use super::set::size;
use super::warning::Concern;
use super::{config, containers, ownership, placement, preemption, priority_class};
use crate::autoscalers::cpa_params::Params;
use crate::autoscalers::cutoff;
use crate::capacity::idle::Idle;
use crate::capacity::view::View;
use crate::objects::{Kind, Namespace, ObjectRef, PreemptionPolicy, PriorityClass};
use crate::pool::config::file::ConfigFile;
use crate::pool::discovery::{CANNOT_LOOK, Pools};
use crate::pool::names::StartName;
use crate::pool::record::{Install, InstallFlag, Record, Serves};
use crate::scheduling::priority::Priority;
use crate::snapshot::{PastGap, Snapshot};
use crate::{doctor, text};

pub use self::manifests::access_of;

/// The plan, and the manifests of the whole pool, whether or not some exist already.
pub fn plan(snapshot: &Snapshot, request: &Request) -> Result<(Plan, Vec<Value>)> {
    snapshot.prefetch(&[Kind::PriorityClass, Kind::WorkspaceTemplate, Kind::NodePool, Kind::Node]);
    let view = View::find(snapshot, Some(&request.namespace));
    let pools = &view.pools;
    let workload = ObjectRef::new(Kind::Deployment, &request.namespace, &request.name);
    let mut plan = Plan::new(format!("Install {}", workload.path()));
    if let Some(max) = request.max.filter(|max| *max < request.replicas()) {
        bail!("--max {max} is below --replicas {}", request.replicas());
    }
    if (request.replicas() as usize) < request.zones.len() {
        bail!(
            "--replicas {} cannot keep a placeholder in each of {} zones",
            request.replicas(),
            request.zones.len()
        );
    }
    let namespace = snapshot.get::<Namespace>("", &request.namespace)?;
    if namespace.is_some_and(Namespace::is_governed) {
        bail!(
            "namespace {} is under Task Governance, which denies placeholders; choose another with -n",
            request.namespace
        );
    }
    // Its name, or its CPA's, may be that of a pool which was not found.
    pools.all_nearby().context(CANNOT_LOOK)?;
    let request = &as_before(snapshot, &workload, request.clone())?;

    let shape = Shape::derive(&view, request)?;
    let (priority, mut objections) = choose_priority(&mut plan, pools, request, &shape)?;
    let mut all = manifests::all(snapshot, request, &shape, priority);
    let config_map = build_config_map(&workload, request, &shape)?;
    // After the workload, since a ConfigMap without one is reported as orphaned.
    let index = all.iter().position(|(object, _)| *object == workload).map_or(0, |index| index + 1);
    // Release 0.2.0 stored the starts on the workload, and `set` may have changed them since.
    let is_configured = has_config_map(pools, &workload)
        || pools.get(&workload).is_some_and(|pool| pool.workload.metadata.label(Serves::KEY).is_some());
    all.splice(index..index, config_map.clone().filter(|_| !is_configured));
    if is_configured && snapshot.workload(&workload)?.is_none() {
        plan.note(
            "The pool's ConfigMap exists already, and is kept as it is; `set --for` changes its starts."
                .into(),
        );
    }
    // Labelling someone's namespace as ours would let `uninstall` delete it.
    let is_borrowed = namespace.is_some_and(|it| !containers::is_ours(&it.metadata.labels));
    all.retain(|(object, _)| object.kind != Kind::Namespace || !is_borrowed);
    for (object, manifest) in existing::lacking(&mut plan, pools, &workload, &all)? {
        plan.add(Action::Create { object: object.clone(), manifest: manifest.clone(), replaces: false });
    }

    if plan.writes() {
        objections.extend(size::missing_units(&shape.requests));
        objections.extend(shape.objections.iter().cloned());
        if !request.zones.is_empty() {
            objections.extend(placement::objections(snapshot, &shape.spec, &request.zones));
        }
        objections.extend(size::too_large(&view, &shape.spec, &shape.requests)?);
        let problems = |blocking| {
            let findings = doctor::preflight(snapshot, &shape.spec, blocking).into_iter();
            findings.map(|it| format!("{}: {}", it.object, it.message.trim_end_matches('.')))
        };
        objections.extend(plan::objections(snapshot, "whether nodes can be added", || Ok(problems(true))));
        snapshot
            .aside(|| problems(false))
            .for_each(|problem| plan.warn(Concern::Preflight, format!("{problem}.")));
        let class = snapshot.get::<PriorityClass>("", CLASS)?.map(Priority::of_class);
        if let Some(class) = class {
            objections.extend(preemption::objection_to_new(&view, &workload.path(), &shape.spec, class)?);
        }
        // Once the placeholders are there, the choice has been made, and only the rest is lacking.
        let is_begun = snapshot.workload(&workload)?.is_some() && class.is_some();
        plan.refuse_unless_forced("install", objections, request.force || is_begun)?;
        if let Some((_, manifest)) = all.iter().find(|(object, _)| *object == workload)
            && namespace.is_some()
            && !is_begun
        {
            let new_class =
                class.or(Some(Priority { value: priority, preemption_policy: PreemptionPolicy::Never }));
            let trial = Trial { workload: manifest, new_class, replaced: &[], added: request.replicas() };
            if request.force {
                trial.warn(&mut plan, snapshot)
            } else {
                trial.require(&mut plan, snapshot, false)?
            }
        }
        describe(&mut plan, request, &shape, priority);
        shape.caveats.iter().for_each(|it| plan.warn(Concern::Preflight, it.clone()));
    }
    if request.wait {
        plan.wait(Goal::Warm { pool: workload.clone(), at_least: request.replicas() });
    }
    let (pool, already) = (workload.path(), !plan.writes());
    plan.outcome.push(Conclusion::Installed { status: snapshot.warmpool(["status", &pool]), pool, already });
    ownership::clear_leftovers(&mut plan, snapshot, all.iter().map(|(object, _)| object.clone()));
    Ok((
        plan,
        all.into_iter()
            .chain(config_map.filter(|_| is_configured))
            .map(|(object, manifest)| for_git(manifest, object == workload && !request.no_cpa))
            .collect(),
    ))
}

/// Builds the pool's ConfigMap, if `--for` gives it anything to hold.
fn build_config_map(workload: &ObjectRef, request: &Request, shape: &Shape) -> Result<Option<Manifest>> {
    let file = ConfigFile { starts: StartName::parse_all(&shape.sources)?, ..ConfigFile::default() };
    (!request.starts.is_empty()).then(|| config::build_manifest(workload, &file)).transpose()
}

fn has_config_map(pools: &Pools, workload: &ObjectRef) -> bool {
    pools.get(workload).is_some_and(|pool| pool.config.config_map.is_some())
        || pools.orphaned_configs.iter().any(|source| source.is_for(workload))
}

/// A GitOps tool would keep putting the count back, against CPA.
fn for_git(mut manifest: Value, is_scaled_by_cpa: bool) -> Value {
    if is_scaled_by_cpa {
        manifest["spec"]["replicas"].take();
    }
    containers::tidy(manifest)
}

/// A rerun takes the answers that the first run was given, and must otherwise have the same flags.
fn as_before(snapshot: &Snapshot, workload: &ObjectRef, mut request: Request) -> Result<Request> {
    let Some(live) = snapshot.workload(workload)? else { return Ok(request) };
    refuse_if_leaving(snapshot, live.metadata)?;
    let Some(earlier) = Install::read(live.metadata)? else { return Ok(request) };
    request.nodepool = request.nodepool.or(earlier.value_of(InstallFlag::Nodepool).map(Into::into));
    if request.starts.is_empty() {
        request.starts =
            earlier.values_of(InstallFlag::For).iter().filter_map(|name| name.parse().ok()).collect();
    }
    if request.record() != earlier {
        bail!(
            "{} was installed with other flags ({}). Change it with `set` or `scale`, or choose another NAME",
            workload.path(),
            Some(text::command(earlier.words())).filter(|words| !words.is_empty()).unwrap_or("none".into())
        );
    }
    Ok(request)
}

/// The class's value, and what speaks against it. Pools share the class.
fn choose_priority(
    plan: &mut Plan,
    pools: &Pools,
    request: &Request,
    shape: &Shape,
) -> Result<(i32, Vec<String>)> {
    let classes = pools.snapshot.all::<PriorityClass>()?;
    let users = shape.users.unwrap_or(Priority::by_default(&classes)).value;
    let shared = classes.iter().find(|class| class.metadata.name == CLASS).map(|class| class.value);
    if let Some((asked, shared)) = request.priority.zip(shared).filter(|(asked, shared)| asked != shared) {
        bail!(
            "pools share PriorityClass {CLASS}, which has value {shared}, not {asked}; change it with `recreate-priorityclass`"
        );
    }
    let cutoff = pools.snapshot.aside(|| cutoff::cutoff(pools.snapshot, &shape.spec)).known_part();
    let value = shared.or(request.priority).unwrap_or(cutoff::good_priority(users, cutoff.as_ref()));
    let too_high = priority_class::not_below(value, users, &request.name);
    Ok((
        value,
        too_high
            .into_iter()
            .chain(priority_class::below_cutoff(plan, pools.snapshot, &shape.spec, value))
            .collect(),
    ))
}

fn describe(plan: &mut Plan, request: &Request, shape: &Shape, priority: i32) {
    let source =
        if shape.sources.is_empty() { String::new() } else { format!(", for {}", shape.sources.join(", ")) };
    plan.notes.push(format!("Each placeholder holds {} at priority {priority}{source}.", shape.requests));
    plan.notes.push(format!(
        "Nodes: {} ({} now), one placeholder on each.",
        shape.selector,
        shape.nodes.len()
    ));
    plan.notes.extend((!request.zones.is_empty()).then(|| placement::describe_zones(&request.zones)));
    let tolerated: Vec<&str> = shape.spec.tolerations.iter().map(|it| it.key.as_str()).collect();
    plan.notes.extend((!tolerated.is_empty()).then(|| format!("Tolerates: {}.", tolerated.join(", "))));
    match shape.images.as_slice() {
        [] => plan.warn(Concern::NoImage, "No image is pre-pulled. Name one with --image.".into()),
        images => plan.notes.push(format!("Pre-pulls: {}.", images.join(", "))),
    }
    let floor = text::count(request.replicas(), "placeholder");
    if request.no_cpa {
        return plan.notes.push(format!("Keeps {floor}, with no CPA."));
    }
    let linear = manifests::formula(request);
    plan.notes.push(format!(
        "CPA keeps {floor}, and up to {}: one for every {} nodes.",
        linear["max"], linear["nodesPerReplica"]
    ));
    let params = Params::parse("linear", &linear.to_string());
    if let Some(excess) = params.ok().and_then(|params| Idle::default().excess(&params)) {
        plan.warn(Concern::CpaNeverShrinks, format!("{excess}."));
    }
}
