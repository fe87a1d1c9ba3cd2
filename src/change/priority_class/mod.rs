//! Changes a PriorityClass's immutable fields, and replaces the placeholders that carry the old ones.

mod target;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

pub use self::target::{Request, ValueNeeded};
use self::target::{build_class, priority_of, store_pending_class};
use super::admission::Trial;
use super::choice::{ask_ahead, describe_skipped_pool, paths};
use super::conclusion::Conclusion;
use super::goal::Goal;
use super::plan::{self, Action, Edit, Plan, Step};
use super::preemption::{self, Arrivals, Replacement};
use super::warning::Concern;
use super::{boost, manifest, ownership, rollout, writers};
use crate::autoscalers::cutoff;
use crate::capacity::start::Start;
use crate::capacity::view::View;
use crate::objects::{Kind, ObjectRef, Pod, PodSpec, PriorityClass};
use crate::pool::Pool;
use crate::pool::boost::Boost;
use crate::pool::candidate::{self, Candidate};
use crate::pool::discovery::{CANNOT_LOOK, Pools};
use crate::pool::names::{Ambiguous, Noun};
use crate::pool::record::{PendingPriorityClass, PriorityChange, PriorityValue, Record};
use crate::pool::standing::Standing;
use crate::scheduling::owner;
use crate::scheduling::priority::Priority;
use crate::snapshot::{Filter, Inquiry, Known, Scope, Snapshot};
use crate::text::{self, Lines};

pub fn plan(snapshot: &Snapshot, request: &Request) -> Result<Plan> {
    let view = View::find(snapshot, request.namespace.as_deref());
    let pools = &view.pools;
    let name = class_name(pools, request)?;
    let mut users: Vec<&Pool> = pools
        .all
        .iter()
        .filter(|pool| pool.doubt.is_none() && pool.spec().priority_class_name == name)
        .collect();
    if name.starts_with("system-") {
        bail!("{name} is one of Kubernetes' own classes, and cannot be recreated");
    }
    if users.is_empty() {
        let refusal =
            Lines::new(format!("no pool uses PriorityClass {name}, and only a pool's class is changed here"));
        let close = pools.workloads.iter().filter(|it| it.spec().priority_class_name == name);
        let close = close
            .filter_map(|it| pools.candidates.iter().find(|candidate| candidate.object == it.reference()));
        bail!(close.map(Candidate::lines).fold(refusal, Lines::then));
    }

    ask_ahead(snapshot, &users);
    let object = ObjectRef::new(Kind::PriorityClass, "", &name);
    let live = Some(snapshot.inquire(Inquiry::Whole(object.clone()))?).filter(|live| !live.is_null());
    let carrier = ObjectRef::new(Kind::PriorityClass, "", &PendingPriorityClass::get_carrier_name(&name));
    let live_carrier = snapshot.get::<PriorityClass>("", &carrier.name)?.map(|carrier| &carrier.metadata);
    let pending = live_carrier.map(PendingPriorityClass::read).transpose()?.flatten();
    ensure!(
        live_carrier.is_none() || pending.is_some(),
        "{carrier} exists, and was not made by this command"
    );
    let skipped = skip_invalid_pools(&mut users)?;
    let wanted = build_class(snapshot, &name, &users, live, pending.as_ref(), request)?;
    let priority = priority_of(&wanted)?;
    let old = live.map(priority_of).transpose()?;

    let mut plan =
        Plan::new(format!("Set PriorityClass {name} to {}, {}", priority.value, priority.preemption_policy));
    skipped.into_iter().for_each(|text| plan.warn(Concern::PoolFailed, text));
    let swaps = live.is_some() && old != Some(priority);
    if swaps {
        let users = request.users.as_ref().map(ToString::to_string);
        let record = PendingPriorityClass { manifest: wanted.clone(), users, force: request.force };
        store_pending_class(&mut plan, &carrier, live_carrier, &record);
    }
    let delete_carrier = (swaps || live_carrier.is_some())
        .then(|| Action::delete(carrier, live_carrier.map_or("", |metadata| &metadata.uid)));
    let (mut replacements, mut arrivals) = (Vec::new(), Vec::new());
    for pool in &users {
        let earlier = PriorityChange::read(pool.workload.metadata)?;
        let pods = pool.pods(snapshot)?;
        let stale: Vec<&Pod> = pods.iter().copied().filter(|pod| rollout::is_stale(pod, priority)).collect();
        if old != Some(priority) || !stale.is_empty() || earlier.is_some() {
            let ready =
                rollout::ready_to_keep(&mut plan, snapshot, pool, &pods, earlier.map_or(0, |it| it.ready));
            let record = PriorityChange { class: PriorityValue { value: priority.value }, ready };
            check_replacements(&mut plan, snapshot, pool, &stale, priority, request.force)?;
            let replacement = if stale.is_empty() { Replacement::None } else { Replacement::InTurn };
            let unchanged = Arrivals::of(pool, pool.workload.replicas());
            arrivals.push(Arrivals { new_class: Some(priority), replacement, ..unchanged });
            plan.patch(
                pool.workload.kind,
                pool.workload.metadata,
                Edit::record(pool.workload.metadata, Some(&record)),
            );
            replacements.push((*pool, record, stale));
        }
    }
    let mut objections = preemption::objections_or_doubt(&view, &arrivals);
    let forget = |pool: &Pool, record: &PriorityChange| {
        Action::patch(pool.workload.kind, pool.workload.metadata, Edit::forget(record))
    };

    if old != Some(priority) {
        objections.extend(check_class(&mut plan, &view, &users, &wanted, live.is_some(), request)?);
        let forgets = replacements.iter().filter_map(|(pool, record, _)| forget(pool, record));
        swap(&mut plan, object.clone(), live, &wanted, forgets.chain(delete_carrier.clone()))?;
        warn_if_no_longer_pools(&mut plan, snapshot, &users, &wanted)?;
    }
    delete_carrier.into_iter().for_each(|action| plan.add(action));
    plan.refuse_unless_forced("change the class", objections, request.force)?;
    for (pool, record, stale) in replacements {
        if stale.iter().any(|pod| priority.preempts(pod.priority())) {
            plan.warn(Concern::FewerReady, "New placeholders can preempt the old ones, so more than one may be down at a time. --preemption-policy Never prevents that.".into());
        }
        if !stale.is_empty() {
            plan.notes.push(format!(
                "Pods keep the priority they were created with, so {} of {} must be replaced.",
                text::count(stale.len(), "placeholder"),
                pool.path()
            ));
        }
        rollout::delete_in_turn(
            &mut plan,
            pool,
            stale,
            record.ready,
            priority.can_preempt() && !request.force,
        );
        plan.wait(Goal::AllAt { pool: pool.workload.reference(), priority });
        forget(pool, &record).into_iter().for_each(|action| plan.add(action));
    }
    let already = !plan.writes();
    users.iter().filter(|_| !already).for_each(|pool| {
        boost::warn_if_unchanged(
            &mut plan,
            snapshot,
            pool,
            "the old priority on the placeholders that it has",
        )
    });
    plan.outcome.push(Conclusion::ClassSet {
        class: name,
        value: priority.value,
        pools: paths(&users),
        already,
    });
    writers::name_all(&mut plan, snapshot, &users);
    let written = users.iter().map(|pool| pool.workload.reference()).chain([object]);
    ownership::clear_leftovers(&mut plan, snapshot, written);
    Ok(plan)
}

/// Removes the pools whose record is invalid, and returns why. Fails if that leaves none.
fn skip_invalid_pools(pools: &mut Vec<&Pool>) -> Result<Vec<String>> {
    let mut reasons = Vec::new();
    pools.retain(|pool| {
        let error = PriorityChange::read(pool.workload.metadata).err();
        error.map(|error| reasons.push(describe_skipped_pool(pool, &error.into()))).is_none()
    });
    ensure!(!pools.is_empty(), reasons.join("; "));
    Ok(reasons)
}

fn class_name(pools: &Pools, request: &Request) -> Result<String> {
    // A pool that is not found would keep its old placeholders.
    pools.all_anywhere().context(CANNOT_LOOK)?;
    if let Some(name) = &request.name {
        return Ok(name.clone());
    }
    let mut selected = pools.select(None)?;
    selected.retain(|pool| pool.doubt.is_none());
    let names: BTreeSet<&String> = selected
        .iter()
        .map(|pool| &pool.spec().priority_class_name)
        .filter(|name| !name.is_empty())
        .collect();
    let only = Ambiguous::single(Noun::PriorityClass, names.into_iter().cloned().collect(), Clone::clone)?;
    if selected.is_empty() {
        bail!(pools.none_to_change());
    }
    only.with_context(|| format!("{} has no PriorityClass", paths(&selected)))
}

/// Makes sure that each stale placeholder can come back with this priority.
fn check_replacements(
    plan: &mut Plan,
    snapshot: &Snapshot,
    pool: &Pool,
    stale: &[&Pod],
    priority: Priority,
    force: bool,
) -> Result<()> {
    let workload = snapshot.inquire(Inquiry::Whole(pool.workload.reference()))?;
    // A deleted pod comes back from its own ReplicaSet or revision, whose template may be an older one.
    let is_behind = rollout::has_outdated(workload, stale);
    let has_other_class =
        stale.iter().any(|pod| pod.spec.priority_class_name != pool.spec().priority_class_name);
    let partition = workload["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    let remedy = if is_behind && pool.workload.has_paused_rollouts() {
        Some("run `kubectl rollout resume` on it")
    } else if is_behind && partition > 0 {
        Some("set its partition to 0, and let the rollout finish")
    } else {
        (has_other_class && pool.workload.kind == Kind::Deployment).then_some("let its rollout finish")
    };
    if let Some(remedy) = remedy.filter(|_| !stale.is_empty()) {
        bail!(
            "some placeholders of {} are from an older template, and would come back from it; {remedy} first",
            pool.path()
        );
    }
    Trial { workload, new_class: Some(priority), replaced: stale, added: 0 }.require(plan, snapshot, force)
}

fn warn_if_no_longer_pools(
    plan: &mut Plan,
    snapshot: &Snapshot,
    users: &[&Pool],
    wanted: &Value,
) -> Result<()> {
    let class: PriorityClass = serde_json::from_value(wanted.clone())?;
    let mut classes = snapshot.all::<PriorityClass>()?;
    classes.retain(|other| other.metadata.name != class.metadata.name);
    classes.push(&class);
    for Pool { workload, .. } in users {
        if let Some(lack) = Standing::of(workload, || Ok(classes.clone())).lack() {
            let (reference, path) = (workload.reference(), workload.metadata.path());
            let adopt = candidate::adoption(snapshot, &reference);
            plan.warn(
                Concern::NoLongerAPool,
                format!("{path} will no longer be a pool, since {lack}. To keep it one: `{adopt}`."),
            );
        }
    }
    Ok(())
}

/// What speaks against the new class.
fn check_class(
    plan: &mut Plan,
    view: &View,
    users: &[&Pool],
    class: &Value,
    exists: bool,
    request: &Request,
) -> Result<Vec<String>> {
    let (pools, snapshot, value) = (&view.pools, view.snapshot, priority_of(class)?.value);
    let mut objections = Vec::new();
    let served = match &request.users {
        Some(name) => Start::named(view, name)?.priority?,
        None => Priority::by_default(&snapshot.all()?),
    };
    let sized = users.iter().filter(|pool| pool.holds_room() && class["globalDefault"] != true);
    objections.extend(sized.filter_map(|pool| not_below(value, served.value, &pool.path())));
    objections.extend(
        users
            .iter()
            .flat_map(|pool| below_cutoff(plan, snapshot, pool.spec(), value))
            .collect::<BTreeSet<_>>(),
    );
    if class["globalDefault"] == true {
        objections
            .push("it is the global default, so every pod that names no class gets the new value".into());
    }
    // A missing class already blocks its other users, and bringing it back only helps them.
    let others =
        snapshot.aside(|| snapshot.whole(|| other_users(pools, &users[0].spec().priority_class_name)));
    match others.map(|others| others.iter().map(ToString::to_string).collect::<Vec<_>>()) {
        Ok(others) if others.is_empty() => {}
        Ok(others) if !exists => {
            plan.notes.push(format!("These also use the class: {}.", text::some_of(&others)))
        }
        Ok(others) => objections.push(format!(
            "other workloads use it, and their new pods will get the new value: {}",
            text::some_of(&others)
        )),
        Err(gap) => objections.push(format!("other workloads may use it: {gap}")),
    }
    Ok(objections)
}

pub fn not_below(value: i32, users: i32, pool: &str) -> Option<String> {
    (value >= users).then(|| format!(
        "{value} is not below {users}, the priority of the pods that {pool} is for, so they could not displace its placeholders"
    ))
}

/// An assumed cutoff is only worth a warning.
pub fn below_cutoff(plan: &mut Plan, snapshot: &Snapshot, placeholder: &PodSpec, value: i32) -> Vec<String> {
    plan::objections(snapshot, "the autoscaler's cutoff", || {
        let Some(cutoff) = cutoff::cutoff(snapshot, placeholder)? else { return Ok(None) };
        let mut fault = cutoff.fault(value);
        fault
            .take_if(|_| cutoff.is_assumed)
            .into_iter()
            .for_each(|it| plan.warn(Concern::BelowAssumedCutoff, format!("Priority {it}.")));
        Ok(fault)
    })
}

/// The workloads and pods outside any pool that name the class.
pub fn other_users(pools: &Pools, class: &str) -> Known<BTreeSet<ObjectRef>> {
    let snapshot = pools.snapshot;
    let pods = snapshot.list::<Pod>(Scope::all().with(Filter::PriorityClass(class.into())));
    let sets = owner::list_replica_controllers(snapshot, Kind::ReplicaSet);
    let mut workloads = owner::all_workloads(snapshot)?;
    workloads.extend(sets?);
    workloads.retain(|it| it.spec().priority_class_name == class && !it.is_finished());

    let is_stray = |pod: &&Pod| {
        pod.is_active()
            && pools.owner_of(pod).is_none()
            && !workloads.iter().any(|it| owner::owns(snapshot, it, pod))
    };
    let strays = pods?.into_iter().filter(is_stray).map(|pod| ObjectRef::of(Kind::Pod, &pod.metadata));
    let others = workloads
        .iter()
        .filter(|it| it.kind != Kind::Job || Boost::of(**it).is_none())
        .map(|it| it.reference());
    Ok(others.filter(|it| pools.get(it).is_none_or(|pool| pool.doubt.is_some())).chain(strays).collect())
}

/// Deletes and creates back to back. If either fails, the old class is put back and the change called off.
fn swap(
    plan: &mut Plan,
    object: ObjectRef,
    live: Option<&Value>,
    wanted: &Value,
    cleanup: impl Iterator<Item = Action>,
) -> Result<()> {
    let create = |manifest: &Value| Action::Create {
        object: object.clone(),
        manifest: manifest.clone(),
        replaces: live.is_some(),
    };
    let mut on_failure = Vec::new();
    if let Some(live) = live {
        let metadata = serde_json::from_value::<PriorityClass>(live.clone())?.metadata;
        if live["metadata"]["finalizers"].as_array().is_some_and(|finalizers| !finalizers.is_empty()) {
            bail!(
                "{object} has finalizers, so it would linger when deleted and could not be created again; remove them first"
            );
        }
        let old = manifest::of(live);
        on_failure = [create(&old)].into_iter().chain(cleanup).collect();
        plan.backup.push(manifest::unowned(live));
        let delete =
            Action::Delete { object: object.clone(), uid: metadata.uid, manifest: Some(old), orphans: false };
        plan.steps.push(Step { action: delete, on_failure: on_failure.clone() });
    }
    plan.steps.push(Step { action: create(wanted), on_failure });
    Ok(())
}
