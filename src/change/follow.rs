//! What the agent does: it asks what each pool should be now, and plans as the commands do.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::choice::refuse_if_leaving;
use super::plan::{Action, Edit, Plan};
use super::precondition::Precondition;
use super::{boost, due, intent, manifest, resume, unpause};
use crate::capacity::view::View;
use crate::objects::{Kind, ObjectRef};
use crate::pool::boost::{Boost, Phase, list_jobs};
use crate::pool::discovery::Pools;
use crate::pool::installed_agent::is_outside_agent_limit;
use crate::pool::record::{Intent, Pause, Verb};
use crate::pool::timing::{self, Due};
use crate::pool::{Pool, validation};
use crate::snapshot::{Inquiry, PastGap, Snapshot};
use crate::text;

/// One workload or boost to reconcile.
pub struct Task {
    /// The path of its pool, under which a failure is reported.
    pub pool: String,
    pub object: ObjectRef,
}

/// What one look at every pool finds.
#[derive(Default)]
pub struct Survey {
    pub tasks: Vec<Task>,
    /// The first invalid record or configuration, by the path of its pool or else of its object.
    pub errors: BTreeMap<String, String>,
    /// What may hide a schedule or a CPA from the agent, by the path of the pool.
    pub warnings: BTreeMap<String, String>,
    /// The namespaces that have a pool.
    pub namespaces: BTreeSet<String>,
}

/// Finds the pools and boosts that are not as their times call for, or of which that cannot be told.
pub fn survey_pools(snapshot: &Snapshot, namespace: Option<&str>) -> Result<Survey> {
    let (pools, mut survey) = (Pools::find(snapshot, namespace), Survey::default());
    drop(pools.all_selected());
    let boosts =
        list_jobs(snapshot, pools.selected_namespace()).known_part().into_iter().filter_map(Boost::of);
    let is_due =
        |boost: &Boost| matches!(boost.phase(snapshot.now()), Phase::Due | Phase::Missed | Phase::Expired);
    survey.tasks.extend(
        boosts.filter(is_due).map(|boost| Task { pool: boost.pool_path(), object: boost.job.reference() }),
    );
    for pool in pools.select(None)? {
        let is_met = || anyhow::Ok(timing::is_met(snapshot, pool, Due::compute(snapshot, pool)?)?);
        let has_pending_write = timing::is_halfway(pool) || build_label_repair(pool).is_some();
        if has_pending_write || !snapshot.aside(is_met).is_ok_and(|is_met| is_met) {
            survey.tasks.push(Task { pool: pool.path(), object: pool.workload.reference() });
        }
        survey.errors.extend(
            validation::list_errors(snapshot, pool).first().map(|error| (pool.path(), error.to_string())),
        );
        survey.warnings.extend(describe_unread_input(snapshot, pool).map(|warning| (pool.path(), warning)));
        survey.namespaces.insert(pool.namespace().into());
    }
    let invalid = validation::list_orphans(&pools).into_iter().filter(|orphan| orphan.is_invalid());
    survey.errors.extend(invalid.map(|orphan| (orphan.object.path(), orphan.reason)));
    Ok(survey)
}

/// Builds the patch that adds or removes [`Pause::DETAILS_LABEL`], which release 0.2.0 does not maintain.
///
/// Without the label a timed pause loses its deadline in `rollout undo`. A leftover one would give its deadline
/// to the next pause by that release.
fn build_label_repair(pool: &Pool) -> Option<Action> {
    let (workload, pause) = (&pool.workload, pool.pause().ok()?);
    let edits = match (workload.metadata.label(Pause::DETAILS_LABEL), &pause) {
        (None, Some(pause)) if pause.is_timed() => Edit::record(workload.metadata, Some(pause)),
        (Some(_), None) => Edit::record::<Pause>(workload.metadata, None),
        _ => return None,
    };
    Action::patch(workload.kind, workload.metadata, edits)
}

fn describe_unread_input(snapshot: &Snapshot, pool: &Pool) -> Option<String> {
    let unverified = pool.ignored_cpas.iter().find(|cpa| cpa.review_error.is_some() && pool.is_timed());
    let read_error = pool.config.read_error.as_ref().filter(|error| !is_outside_agent_limit(snapshot, error));
    let cause = read_error.map(ToString::to_string).or(unverified.map(ToString::to_string))?;
    Some(format!("{cause}; `agent install` updates the agent's permissions"))
}

/// Plans the task for `object`, a pool's workload or a boost's Job. Its title says what it does, for the log.
pub fn plan_task(snapshot: &Snapshot, object: &ObjectRef) -> Result<Plan> {
    let view = View::find(snapshot, Some(&object.namespace));
    if object.kind == Kind::Job {
        let boost = snapshot.workload(object)?.and_then(Boost::of);
        return boost.map_or(Ok(Plan::default()), |boost| plan_boost(&view, &boost));
    }
    view.pools.get(object).map_or(Ok(Plan::default()), |pool| plan_size(&view, pool))
}

fn plan_size<'a>(view: &View<'a>, pool: &Pool<'a>) -> Result<Plan> {
    let due = Due::compute(view.snapshot, pool)?;
    if timing::is_in_other_hands(pool) {
        ensure!(
            timing::is_met(view.snapshot, pool, due)?,
            "left alone while another change is unfinished; `status` says how to finish that"
        );
        return Ok(Plan::default());
    }
    let mut plan = Plan::new("finished an interrupted change".into());
    match due {
        Due::Floor { replicas, .. } => {
            due::add_steps(&mut plan, view, pool, replicas, false)?;
            plan.title = format!("set to {} by its schedule", text::count(replicas, "placeholder"));
        }
        Due::Baseline { replicas } => {
            due::restore_baseline(&mut plan, view, pool, replicas, false)?;
            plan.title = format!(
                "returned to {}, since its schedule is removed",
                text::count(replicas, "placeholder")
            );
        }
        Due::Resume { .. } => {
            resume::restore(&mut plan, view, &[pool], None, false, false)?;
            plan.title = "resumed, since its pause has run out".into();
        }
        Due::Nothing if timing::is_halfway(pool) && !pool.is_paused() => {
            unpause::release_cpas(&mut plan, &view.pools, &[pool])?
        }
        Due::Nothing if timing::is_halfway(pool) => {}
        Due::Nothing => {
            let Some(patch) = build_label_repair(pool) else { return Ok(Plan::default()) };
            plan.add(patch);
            plan.title =
                format!("updated the label {} after a change by release 0.2.0", Pause::DETAILS_LABEL);
        }
    }
    intent::record(&mut plan, &[pool], &Intent::to(Verb::Agent));
    // The next pass sees whether it holds.
    while plan.steps.pop_if(|step| step.action.object().is_none()).is_some() {}
    Ok(Plan { precondition: Some(Precondition::from_pool(pool)), ..plan })
}

/// Starts a boost whose time has come, or removes one whose time has passed.
fn plan_boost(view: &View, boost: &Boost) -> Result<Plan> {
    let name = &boost.job.metadata.name;
    match boost.phase(view.snapshot.now()) {
        Phase::Due => {
            let is_own = |pool: &&Pool| pool.doubt.is_none() && pool.path() == boost.pool_path();
            let Some(pool) = view.pools.all.iter().find(is_own) else {
                bail!("boost {name} is not started, since {} is no longer a pool", boost.pool_path());
            };
            refuse_if_leaving(view.snapshot, pool.workload.metadata)?;
            boost.terms.validate_end(view.snapshot.now())?;
            let starts = text::count(boost.terms.starts, "start");
            let mut plan = Plan::new(format!("started {name}, with {starts} until {}", boost.end()));
            boost::start(&mut plan, view, boost).map(|()| plan)
        }
        Phase::Missed | Phase::Expired => {
            let mut plan = Plan::new(format!("removed {name}, whose time has passed"));
            // With its manifest, so that the delete fails if someone has just moved its end.
            let live = view.snapshot.inquire(Inquiry::Whole(boost.job.reference()))?;
            let (object, uid) = (boost.job.reference(), boost.job.metadata.uid.clone());
            plan.add(Action::Delete { object, uid, manifest: Some(manifest::unowned(live)), orphans: false });
            Ok(plan)
        }
        _ => Ok(Plan::default()),
    }
}
