//! Gives a pool a schedule, or takes it away.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::baseline::{clear_baseline, record_baseline};
use super::choice::{Choice, is_at_zero, written_for};
use super::conclusion::Conclusion;
use super::config::{self, Update};
use super::floor;
use super::formula::{self, Wish};
use super::plan::{Edit, Plan};
use super::warning::Warning;
use super::{aftermath, due, intent, ownership, reliance, resize, writers};
use crate::capacity::view::View;
use crate::pool::agent_access::AgentTasks;
use crate::pool::record::{Intent, Pause, Record, Verb};
use crate::pool::schedule::ScheduleRecord;
use crate::pool::time::moment::{UNNAMED_ZONE, Zone};
use crate::pool::time::week::{Schedule, USUAL_LEAD_SECONDS, Week};
use crate::pool::time::window::Window;
use crate::pool::{Pool, baseline, timing};
use crate::snapshot::{AskAll, Snapshot};
use crate::text::{self, Lines};

/// What is left out stays as in the pool's present schedule.
pub struct Request {
    pub windows: Vec<Window>,
    pub otherwise: Option<u16>,
    pub time_zone: Option<Zone>,
    pub lead: Option<Duration>,
    pub force: bool,
    /// The zone of this machine, if it has a name.
    pub local_zone: Option<Zone>,
}

pub fn plan(snapshot: &Snapshot, choice: &Choice, request: &Request) -> Result<Plan> {
    let view = choice.view(snapshot)?;
    let pool = choice.staying(&view.pools, |_| false)?;
    let mut plan = Plan::new(format!("Schedule {}", pool.path()));
    ensure!(pool.cpas.len() < 2, "more than one CPA scales {}; remove all but one first", pool.path());
    ensure_not_newer(pool)?;
    let week = week_of(request, pool.config.file.clone()?.schedule)?;
    week.validate()?;
    let schedule = Schedule { week, before: Some(timing::compute_baseline(snapshot, pool)?) };
    rehearse(&mut plan, &view, pool, &schedule, request.force)?;
    if is_paused_by_hand(snapshot, pool)? {
        record_baseline(&mut plan, snapshot, pool)?;
        let (pool, resume) = (pool.path(), snapshot.warmpool(["resume", &pool.path()]));
        plan.outcome.push(Conclusion::ScheduleRests { pool, resume });
    } else {
        due::apply(&mut plan, &view, pool, &schedule.week, request.force)?;
        intent::record(&mut plan, &[pool], &Intent::to(Verb::Agent));
    }
    // The schedule is stored with the first write, so any agent can finish this.
    config::prepend_update(&mut plan, snapshot, pool, Update::Schedule(Some(schedule.week.clone())))?;
    let tasks = AgentTasks { resizes_pool: true, reads_config_map: true, jobs: Vec::new() };
    reliance::warn_if_no_agent(&mut plan, snapshot, pool, &tasks);
    ownership::clear_leftovers(&mut plan, snapshot, written_for(&[pool]));
    plan.schedule = Some(schedule);
    Ok(plan)
}

pub fn clear(snapshot: &Snapshot, choice: &Choice, force: bool) -> Result<Plan> {
    let view = choice.view(snapshot)?;
    let pool = choice.staying(&view.pools, is_at_zero)?;
    let (workload, path) = (&pool.workload, pool.path());
    let mut plan = Plan::new(format!("Clear the schedule of {path}"));
    ensure_not_newer(pool)?;
    let Some(replicas) = find_baseline_to_restore(snapshot, pool)? else {
        pool.config.ensure_complete()?;
        plan.outcome.push(Conclusion::LeftAlone(Lines::new(format!("{path} has no schedule."))));
        ownership::clear_leftovers(&mut plan, snapshot, written_for(&[pool]));
        return Ok(plan);
    };
    plan.outcome.push(Conclusion::Unscheduled { pool: path });
    if let Some(pause) = pool.pause()?.filter(|it| !it.scheduled) {
        for cpa in &pool.cpas {
            formula::edit(&mut plan, &view.pools, pool, cpa, &[Wish::Floor(replicas.into())])?;
        }
        let pause = Pause { replicas, ..pause };
        plan.patch(workload.kind, workload.metadata, Edit::record(workload.metadata, Some(&pause)));
        clear_baseline(&mut plan, snapshot, pool)?;
        plan.note(format!("It stays paused, and will resume with {}.", text::count(replicas, "replica")));
    } else {
        due::restore_baseline(&mut plan, &view, pool, replicas, force)?;
    }
    // The schedule goes first, so that an agent's write which comes later fails its precondition.
    config::prepend_update(&mut plan, snapshot, pool, Update::Schedule(None))?;
    intent::record(&mut plan, &[pool], &Intent { replicas: Some(replicas), ..Intent::to(Verb::Unschedule) });
    ownership::clear_leftovers(&mut plan, snapshot, written_for(&[pool]));
    Ok(plan)
}

/// A schedule record of a newer format may hold more than this release would write back.
fn ensure_not_newer(pool: &Pool) -> Result<()> {
    match ScheduleRecord::read(pool.workload.metadata) {
        Err(error) if error.is_newer => Err(error.into()),
        _ => Ok(()),
    }
}

/// Returns the size that `--clear` goes back to, or `None` if there is neither a schedule nor a trace of one.
fn find_baseline_to_restore(snapshot: &Snapshot, pool: &Pool) -> Result<Option<i32>> {
    let interrupted =
        Intent::read(pool.workload.metadata)?.filter(|intent| intent.command == Verb::Unschedule);
    match baseline::find_recorded(snapshot, pool)?.or(interrupted.and_then(|intent| intent.replicas)) {
        None if pool.config.may_have_schedule() => Ok(Some(timing::floor(snapshot, pool)?)),
        None => timing::find_unrestored_baseline(snapshot, pool),
        recorded => Ok(recorded),
    }
}

fn is_paused_by_hand(snapshot: &Snapshot, pool: &Pool) -> Result<bool> {
    Ok(pool.pause()?.is_some_and(|it| !it.scheduled && it.until.is_none_or(|until| until > snapshot.now())))
}

fn week_of(request: &Request, present: Option<Week>) -> Result<Week> {
    let windows = Some(request.windows.clone()).filter(|it| !it.is_empty());
    let zone = request.time_zone.clone().or(present.as_ref().map(|it| it.time_zone.clone()));
    let lead = request.lead.map(|it| it.as_secs().try_into()).transpose()?;
    Ok(Week {
        lead_seconds: lead.or(present.as_ref().map(|it| it.lead_seconds)).unwrap_or(USUAL_LEAD_SECONDS),
        otherwise: request
            .otherwise
            .or(present.as_ref().map(|it| it.otherwise))
            .context("give --otherwise N, the number of placeholders outside the windows")?,
        windows: windows
            .or(present.map(|it| it.windows))
            .context("give a --window, such as 'Mon-Fri 07:00-19:00=3'")?,
        time_zone: zone.or(request.local_zone.clone()).context(UNNAMED_ZONE)?,
    })
}

/// Plans each count of the week as if it were due, so that what the agent would meet is told now.
fn rehearse<'a>(
    plan: &mut Plan,
    view: &'a View<'a>,
    pool: &'a Pool<'a>,
    schedule: &Schedule,
    force: bool,
) -> Result<()> {
    let attempt = |count: u16| {
        let mut trial = Plan::default();
        due::add_steps(&mut trial, view, pool, count.into(), force)?;
        match count {
            0 => aftermath::foresee(&mut trial, view, &[pool], &[]),
            _ => floor::warn_if_unreachable(&mut trial, view, pool, count.into()),
        }
        anyhow::Ok(trial.warnings)
    };
    let counts = schedule.week.counts();
    tell_of_cpa(plan, view.snapshot, pool, &counts);
    if counts.len() > 1 {
        resize::refuse_lost_claims(&pool.workload)?;
    }
    for Warning { concern, text } in counts.iter().copied().map(attempt).ask_all()?.concat() {
        plan.warn(concern, text);
    }
    let mut resized = Plan { schedule: Some(schedule.clone()), ..Plan::default() };
    let other = counts
        .iter()
        .copied()
        .map(i32::from)
        .rfind(|it| Some(*it) != timing::floor(view.snapshot, pool).ok());
    due::add_steps(&mut resized, view, pool, other.unwrap_or(pool.workload.replicas()), force)?;
    resized.warnings.clear();
    writers::name_all(&mut resized, view.snapshot, &[pool]);
    resized.warnings.into_iter().for_each(|it| plan.warn(it.concern, it.text));
    resized.notes.into_iter().for_each(|note| plan.note(note));
    Ok(())
}

/// Under CPA a count is only a floor, and the chart shows just that.
fn tell_of_cpa(plan: &mut Plan, snapshot: &Snapshot, pool: &Pool, counts: &BTreeSet<u16>) {
    let Some((cpa, Ok(Ok(params)))) = pool.cpas.first().map(|it| (it, it.params(snapshot))) else { return };
    let (least, most) = (counts.iter().find(|it| **it > 0), counts.last().map_or(0, |it| i64::from(*it)));
    if let Some(least) = least.map(|it| i64::from(*it))
        && let Ok(target) = cpa.target(snapshot, &params.with_floor(least))
        && i64::from(target) > least
    {
        plan.note(format!("Those hours count floors. With the nodes there are now, CPA makes {target} of any floor from 1 to {target}."));
    }
    if let Some(ceiling) = params.ceiling().filter(|it| *it < most) {
        plan.note(format!("CPA's ceiling of {ceiling} is raised while a count is above it."));
    }
}
