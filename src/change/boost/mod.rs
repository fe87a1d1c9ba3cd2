//! Adds warm starts for a while, as a Job that Kubernetes ends by itself.

pub mod cancel;
mod job;
mod kueue;
mod outlook;
pub mod readiness;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::admission::Trial;
use super::choice::Choice;
use super::conclusion::Conclusion;
use super::goal::Goal;
use super::plan::{self, Action, Plan};
use super::set::size;
use super::warning::Concern;
use super::{placement, preemption, reliance};
use crate::capacity::served::{self, Ground, Starts};
use crate::capacity::start::{Start, StartChoice};
use crate::capacity::view::View;
use crate::objects::{Kind, Metadata, ObjectRef, PodSpec, SignedDuration, Timestamp};
use crate::pool::agent_access::AgentTasks;
use crate::pool::boost::{self, Boost, MAX_DURATION, Phase, Terms};
use crate::pool::record::Record;
use crate::pool::time::moment::{When, Zone};
use crate::pool::{self, Pool};
use crate::scheduling::priority::Priority;
use crate::snapshot::{Inquiry, PastGap, Scope, Snapshot};
use crate::text;

/// Two times this close are those of one command, typed twice.
const SAME_TIME: SignedDuration = SignedDuration::from_mins(1);

/// Two boosts whose times are this close are for one event.
const SAME_EVENT: SignedDuration = SignedDuration::from_mins(30);

pub struct Request {
    pub starts: u32,
    pub start: StartChoice,
    pub zone: Option<String>,
    pub at: Option<When>,
    pub lead: SignedDuration,
    pub until: When,
    pub time_zone: Zone,
    pub wait: bool,
    pub force: bool,
}

pub fn plan(snapshot: &Snapshot, choice: &Choice, request: &Request) -> Result<Plan> {
    snapshot.prefetch(&[Kind::WorkspaceTemplate, Kind::NodePool]);
    let view = choice.view(snapshot)?;
    let pool = choice.for_start(&view, &request.start)?;
    let others = Boost::all_of(snapshot, pool);
    let starts = Starts::of(&view, pool, &request.start)??.served;
    let (others, now) = (others?, snapshot.now());
    // Just after 09:00, `--at 09:00` is still the boost that has begun, and not one for tomorrow.
    let begun = terms_of(now - SAME_EVENT, pool, request, &starts)
        .ok()
        .filter(|it| request.at.is_some() && others.iter().any(|other| other.terms.until == it.until));
    let terms = begun.map_or_else(
        || terms_of(now, pool, request, &starts),
        |it| Ok(Terms { from: it.from.filter(|from| *from > now), ..it }),
    )?;
    let mut plan = Plan::new(format!("Boost {} by {}", pool.path(), text::count(terms.starts, "start")));

    let (twins, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| is_repeated_by(it, &terms, now));
    let (outdated, twins): (Vec<_>, Vec<_>) =
        twins.into_iter().partition(|it| it.terms.from.is_some() && it.is_behind(pool));
    let twin = twins.first();
    let (job, terms) = match twin {
        Some(twin) => (twin.job.reference(), repeat(&mut plan, &view, twin, terms)?),
        None => {
            let job = free_slot(snapshot, pool)?;
            create(&mut plan, &view, pool, &job, &terms, &starts)?;
            for other in others.iter().filter(|it| it.phase(now) != Phase::Missed) {
                let size = text::count(other.terms.starts, "start");
                plan.note(format!(
                    "It comes beside {}, of {size} until {}.",
                    other.job.metadata.name,
                    other.end()
                ));
            }
            (job, terms)
        }
    };
    for old in outdated {
        plan.note(format!(
            "It replaces {}, which has the pool's earlier images or nodes.",
            old.job.metadata.name
        ));
        plan.add(Action::delete(old.job.reference(), &old.job.metadata.uid));
    }
    let shown = |time| terms.time_zone.show(time);
    let from = terms.from.map(shown);
    if let Some(from) = &from {
        plan.note(format!("The agent starts it at {from}, to be ready {} later.", text::span(request.lead)));
        let tasks = AgentTasks { jobs: vec![job.clone()], ..AgentTasks::default() };
        reliance::warn_if_no_agent(&mut plan, snapshot, pool, &tasks);
    }
    let length = text::span(terms.until.duration_since(terms.from.unwrap_or(now)));
    plan.note(format!("What is left of it ends at {}, after {length}.", shown(terms.until)));
    let left = twin.filter(|it| it.phase(now) == Phase::Running).map(|it| it.left(snapshot)).transpose()?;
    let cancel = snapshot.warmpool(["boost", &pool.path(), "--cancel"]);
    plan.outcome.push(Conclusion::Boosted {
        pool: pool.path(),
        starts: terms.starts,
        left: left.map(|pods| pods.len()),
        from,
        until: shown(terms.until),
        cancel: cancel.clone(),
    });
    if request.wait {
        plan.wait(Goal::Boosted(job));
        plan.way_back = Some(cancel);
    }
    Ok(plan)
}

/// A change of the pool does not reach the pods of its boosts. `kept` says what they keep.
pub fn warn_if_unchanged(plan: &mut Plan, snapshot: &Snapshot, pool: &Pool, kept: &str) {
    for boost in snapshot.aside(|| Boost::all_of(snapshot, pool)).known_part() {
        let (name, cancel) = (&boost.job.metadata.name, boost.cancel_command(snapshot));
        plan.warn(
            Concern::BoostStays,
            format!("Boost {name} keeps {kept}. To renew it, run `{cancel}` and then its command again."),
        );
    }
}

/// Lets a planned boost run, for what is left of its time.
pub fn start(plan: &mut Plan, view: &View, boost: &Boost) -> Result<()> {
    refuse_real_victims(plan, view, &boost.job.reference(), boost.job.spec(), boost.terms.force)?;
    let started = Terms { from: None, ..boost.terms.clone() };
    plan.patch(Kind::Job, boost.job.metadata, job::edits(boost, &started, view.snapshot.now()));
    Ok(())
}

/// A Job's deadline counts from its creation, which a question can put off.
pub fn count_from(plan: &mut Plan, now: Timestamp) -> Result<()> {
    for step in &mut plan.steps {
        if let Action::Create { manifest, .. } = &mut step.action
            && let Some(terms) = Terms::read(&Metadata::of_whole(manifest))?
        {
            ensure!(terms.until > now, "its end has passed while the plan was shown; nothing was changed");
            manifest["spec"]["activeDeadlineSeconds"] = job::deadline(&terms, now).into();
        }
    }
    Ok(())
}

fn terms_of(now: Timestamp, pool: &Pool, request: &Request, starts: &[Start]) -> Result<Terms> {
    let zone = &request.time_zone;
    let at = request.at.as_ref().map(|at| at.after(now, zone)).transpose().context("--at")?.map(|it| it.time);
    let until = request.until.dated(now, zone).after(at.unwrap_or(now), zone).context("--until")?.time;
    ensure!(
        until.duration_since(at.unwrap_or(now)) <= MAX_DURATION,
        "a boost lasts at most {}; for longer, use `scale` or `schedule`",
        text::span(MAX_DURATION)
    );
    let size = served::room_for_any(starts);
    if let Some(slip) = size::missing_units(&size).next() {
        bail!(slip);
    }
    ensure!(
        pool::is_room(&size),
        "a start of {} asks for next to nothing ({size}), so a boost would hold no room; give its size with --requests or --for",
        pool.path()
    );
    Ok(Terms {
        pool: pool.workload.metadata.name.clone(),
        starts: request.starts,
        start: request.start.object.as_ref().and(starts.first()).map(Start::name),
        requests: size.to_flag(),
        zone: request.zone.clone(),
        from: at.map(|at| at - request.lead).filter(|from| *from > now),
        begin: Some(at.map_or(now, |at| at - request.lead)),
        until,
        time_zone: zone.clone(),
        force: request.force,
    })
}

/// Whether `terms` are for the event that `boost` is for: both begin at about the same time, or `boost` has
/// yet to begin and both end at about the same time. A later boost adds its starts, whenever it ends.
fn is_repeated_by(boost: &Boost, terms: &Terms, now: Timestamp) -> bool {
    let shape = |it: &Terms| (it.starts, it.start.clone(), it.requests.clone(), it.zone.clone());
    let (own, length) = (&boost.terms, terms.until.duration_since(terms.from.unwrap_or(now)));
    let is_within = |limit, one: Timestamp, other: Timestamp| one.duration_since(other).abs() <= limit;
    let close = SAME_EVENT.min(length / 2);
    let is_same_event = match (own.from, terms.from) {
        (Some(from), _) => {
            terms.from.is_some_and(|other| is_within(close, from, other))
                || is_within(close, own.until, terms.until)
        }
        (None, None) => {
            let began = own.begin.or(boost.job.metadata.creation_timestamp.get());
            began.zip(terms.begin).is_some_and(|(one, other)| is_within(SAME_EVENT, one, other))
        }
        (None, Some(_)) => false,
    };
    shape(own) == shape(terms) && own.until > now && is_same_event
}

/// Moves the times of the boost that there is. Returns its terms as they will be.
fn repeat(plan: &mut Plan, view: &View, twin: &Boost, asked: Terms) -> Result<Terms> {
    let (own, now) = (&twin.terms, view.snapshot.now());
    let from = asked.from.filter(|_| own.from.is_some());
    let is_near = |old: Timestamp, new: Timestamp| old.duration_since(new).abs() <= SAME_TIME;
    if is_near(own.until, asked.until)
        && own.from.zip(from).map_or(own.from == from, |(old, new)| is_near(old, new))
    {
        return Ok(own.clone());
    }
    // A boost that runs keeps its begin, so that repeats cannot carry it along.
    let begin = if own.from.is_some() { asked.begin } else { own.begin };
    let terms = Terms { from, begin, ..asked };
    if own.from.is_some() && from.is_none() {
        refuse_real_victims(plan, view, &twin.job.reference(), twin.job.spec(), terms.force)?;
    }
    plan.patch(Kind::Job, twin.job.metadata, job::edits(twin, &terms, now));
    let begin = own.from.map_or_default(|from| format!("begin at {} and ", own.time_zone.show(from)));
    plan.note(format!(
        "{} is that boost already, so only its times move. It was to {begin}end at {}.",
        twin.job.metadata.name,
        twin.end()
    ));
    Ok(terms)
}

fn free_slot(snapshot: &Snapshot, pool: &Pool) -> Result<ObjectRef> {
    let jobs = snapshot.workloads(Kind::Job, Scope::within(pool.namespace()))?;
    let mut slots = boost::slots(pool).filter(|slot| jobs.iter().all(|job| job.metadata.name != slot.name));
    slots.next().with_context(|| format!("{} has as many boosts as it can; --cancel ends them", pool.path()))
}

fn create<'a>(
    plan: &mut Plan,
    view: &View<'a>,
    pool: &Pool<'a>,
    job: &ObjectRef,
    terms: &Terms,
    starts: &[Start],
) -> Result<()> {
    let snapshot = view.snapshot;
    let live = snapshot.inquire(Inquiry::Whole(pool.workload.reference()))?;
    let manifest = job::manifest(snapshot, job, terms, &live["spec"]["template"]["spec"], starts)?;
    let spec = PodSpec::deserialize(&manifest["spec"]["template"]["spec"])?;
    refuse_if_in_the_way(view, pool, starts)?;
    let stored = snapshot.aside(|| snapshot.inquire(Inquiry::DryRun(manifest.to_string())));
    if stored.is_ok_and(|it| it.is_object() && it["spec"]["backoffLimitPerIndex"].is_null()) {
        bail!(
            "this server drops a Job's backoffLimitPerIndex, so each placeholder would come back; boost needs Kubernetes 1.29"
        );
    }
    kueue::check_adoption(plan, snapshot, job, &manifest, terms)?;
    let trial =
        Trial { workload: &manifest, new_class: None, replaced: &[], added: terms.starts.try_into()? };
    let unplaceable = placement::objections(snapshot, &spec, terms.zone.as_slice());
    trial.require(plan, snapshot, terms.force)?;
    refuse_real_victims(plan, view, job, &spec, terms.force)?;
    plan.refuse_unless_forced("boost", unplaceable, terms.force)?;

    let names =
        text::some_of(&Vec::from_iter(starts.iter().filter(|it| it.source.is_some()).map(Start::name)));
    plan.note(format!(
        "{} of {}{}. Each is used up by the user who takes its room.",
        text::count(terms.starts, "placeholder"),
        served::room_for_any(starts),
        if names.is_empty() { names } else { format!(", for {names}") }
    ));
    snapshot.aside(|| outlook::describe(plan, view, pool, &spec, terms));
    plan.add(Action::Create { object: job.clone(), manifest, replaces: false });
    Ok(())
}

/// Placeholders that a start cannot preempt would take its room, and those that it cannot reach hold none for it.
fn refuse_if_in_the_way(view: &View, pool: &Pool, starts: &[Start]) -> Result<()> {
    let class = &pool.spec().priority_class_name;
    let own = Priority::admitted(class, &view.snapshot.all()?)
        .with_context(|| format!("PriorityClass {class} does not exist, so no placeholder can be created"))?;
    let ground = Ground::of(view.snapshot, pool.spec())?.for_any_device();
    for start in starts {
        ensure!(
            start.priority.clone()?.preempts(own.value),
            "{} cannot preempt the placeholders of {}, so a boost would only be in its way; see `{}`",
            start.name(),
            pool.path(),
            view.snapshot.warmpool(["doctor", &pool.path()])
        );
        ensure!(
            start.source.is_none() || ground.is_meant(&start.spec)?,
            "the nodes of {} cannot run {}",
            pool.path(),
            start.name()
        );
    }
    Ok(())
}

fn refuse_real_victims(
    plan: &mut Plan,
    view: &View,
    job: &ObjectRef,
    spec: &PodSpec,
    force: bool,
) -> Result<()> {
    let objections = plan::objections(view.snapshot, "whom the placeholders could preempt", || {
        let priority = Priority::admitted(&spec.priority_class_name, &view.snapshot.all()?);
        priority.map_or(Ok(None), |it| preemption::objection_to_new(view, &job.path(), spec, it))
    });
    plan.refuse_unless_forced("boost", objections, force)
}
