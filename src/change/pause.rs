//! Takes pools to 0 so that 0 holds.

use crate::pool::time::moment::Moment;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::admission::Trial;
use super::choice::{
    Choice, is_at_zero, paths, plan_without_failing_pools, warn_of_pool_errors, written_for,
};
use super::conclusion::Conclusion;
use super::goal::Goal;
use super::plan::{Edit, Plan};
use super::warning::Concern;
use super::{aftermath, config, intent, ownership, reliance, resize, writers};
use crate::autoscalers::cpa::Cpa;
use crate::objects::{ObjectRef, Workload};
use crate::pool::Pool;
use crate::pool::agent_access::AgentTasks;
use crate::pool::boost::Boost;
use crate::pool::discovery::Pools;
use crate::pool::record::{Intent, Pause, Record, Stop, Verb, validate_replicas};
use crate::pool::time::moment::Until;
use crate::scheduling::owner;
use crate::snapshot::{Inquiry, PastGap, Snapshot};

/// Long enough to catch a controller that reacts to the change itself.
const HOLD: Duration = Duration::from_secs(1);
/// One default poll of a CPA in a namespace that could not be searched, or whose permissions could not be reviewed.
const HOLD_FOR_UNSEEN_CPA: Duration = Duration::from_secs(12);

/// Why pools are taken to 0.
pub enum Motive {
    Hand {
        until: Option<Moment>,
    },
    /// It never makes an earlier pause end sooner.
    Stop {
        stop: Stop,
        until: Option<Moment>,
    },
    Schedule,
    Removal,
}

impl Motive {
    /// `is_fresh` unless the record is that of an earlier pause which still holds.
    fn stamp(&self, record: &mut Pause, is_fresh: bool) {
        let (until, scheduled) = match self {
            Self::Hand { until } => (until.clone(), false),
            Self::Schedule => (None, true),
            Self::Stop { stop, until } if is_fresh => {
                record.stop = Some(stop.clone());
                (until.clone(), false)
            }
            Self::Stop { until: Some(until), .. }
                if record.scheduled || record.until.is_some_and(|it| it < until.time) =>
            {
                (Some(until.clone()), false)
            }
            Self::Stop { .. } | Self::Removal => return,
        };
        (record.until, record.time_zone) = until.map(|it| (it.time, it.zone)).unzip();
        record.scheduled = scheduled;
        if scheduled {
            // So that two agents write the same.
            (record.by, record.at, record.stop) = (None, None, None);
        }
    }
}

pub fn plan(snapshot: &Snapshot, choice: &Choice, until: Option<&Until>) -> Result<Plan> {
    let until = Until::resolve(until, snapshot.now())?;
    let view = choice.view(snapshot)?;
    let pools = &view.pools;
    let chosen = choice.among(pools, is_at_zero)?;
    let intent = Intent { until: until.as_ref().map(|end| end.time), ..Intent::to(Verb::Pause) };
    let mut plan = plan_without_failing_pools(&chosen, |chosen| {
        let mut plan = Plan::new(format!("Pause {}", paths(chosen)));
        plan.outcome = add_steps(&mut plan, pools, chosen, &Motive::Hand { until: until.clone() })?;
        tell_of_its_end(&mut plan, pools, chosen);
        intent::record(&mut plan, chosen, &intent);
        aftermath::foresee(&mut plan, &view, chosen, &[]);
        warn_if_no_way_back(&mut plan, snapshot, chosen);
        writers::name_all(&mut plan, snapshot, chosen);
        config::migrate_records(&mut plan, snapshot, chosen);
        ownership::clear_leftovers(&mut plan, snapshot, written_for(chosen));
        if choice.all {
            warn_of_pool_errors(&mut plan, snapshot, chosen);
        }
        Ok(plan)
    })?;
    choice.name_the_rest(&mut plan, pools, &chosen);
    Ok(plan)
}

/// What the plan's pauses mean for the pools' times and boosts.
pub fn tell_of_its_end(plan: &mut Plan, pools: &Pools, paused: &[&Pool]) {
    for pool in paused {
        let path = pool.path();
        let end = plan.outcome.iter().find_map(|it| match it {
            Conclusion::Paused { pool, until, .. } if *pool == path => Some(until.clone()),
            _ => None,
        });
        match end {
            Some(Some(until)) => {
                plan.note(format!("The agent resumes {path} at {until}."));
                let tasks = AgentTasks { resizes_pool: true, ..AgentTasks::default() };
                reliance::warn_if_no_agent(plan, pools.snapshot, pool, &tasks);
            }
            Some(None) if pool.is_timed() => {
                plan.note(format!("{path} stays paused until it is resumed by hand, whatever times were set for it; --until sets an end."))
            }
            _ => {}
        }
        for boost in pools.snapshot.aside(|| Boost::all_of(pools.snapshot, pool)).known_part() {
            let (name, cancel) = (&boost.job.metadata.name, boost.cancel_command(pools.snapshot));
            plan.warn(
                Concern::BoostStays,
                format!("Boost {name} is left as it is, until {}. To end it: `{cancel}`.", boost.end()),
            );
        }
    }
}

/// The placeholders that run now may have been admitted under older rules than `resume` will meet.
pub fn warn_if_no_way_back(plan: &mut Plan, snapshot: &Snapshot, pools: &[&Pool]) {
    for pool in pools.iter().filter(|pool| !is_at_zero(pool)) {
        let read = || (snapshot.inquire(Inquiry::Whole(pool.workload.reference())), pool.pods(snapshot));
        if let (Ok(workload), Ok(pods)) = snapshot.aside(read) {
            Trial { workload, new_class: None, replaced: &pods, added: 0 }.warn(plan, snapshot);
        }
    }
}

/// Each CPA of the pools once, with the paths of those among them that it scales.
pub fn cpas_of<'p, 'a>(pools: &[&'p Pool<'a>]) -> Vec<(&'p Cpa<'a>, Vec<String>)> {
    let mut cpas = BTreeMap::<ObjectRef, (&Cpa, Vec<String>)>::new();
    for pool in pools {
        pool.cpas.iter().for_each(|cpa| {
            cpas.entry(cpa.workload.reference()).or_insert((cpa, Vec::new())).1.push(pool.path())
        });
    }
    cpas.into_values().collect()
}

/// A count and its record are written together, so there is never a 0 without the way back. Returns the outcome.
pub fn add_steps(
    plan: &mut Plan,
    pools: &Pools,
    chosen: &[&Pool],
    motive: &Motive,
) -> Result<Vec<Conclusion>> {
    let snapshot = pools.snapshot;
    // A record does without the name.
    let is_by_hand = !matches!(motive, Motive::Schedule);
    let user =
        is_by_hand.then(|| snapshot.ahead(|| snapshot.inquire(Inquiry::User)).ok()?.as_str()).flatten();
    // Whoever scaled it up during an earlier pause has set the count to go back to.
    let record_of = |workload: &Workload| -> Result<Pause> {
        validate_replicas(workload.replicas())
            .with_context(|| format!("cannot record {}", workload.reference()))?;
        Ok(match Pause::read(workload.metadata)? {
            Some(earlier) if workload.replicas() == 0 => earlier,
            earlier => Pause {
                replicas: workload.replicas(),
                by: user.map(Into::into),
                at: is_by_hand.then(|| snapshot.now()),
                pools: earlier.map_or_default(|it| it.pools),
                ..Pause::default()
            },
        })
    };
    let has_pods = |workload: &Workload| -> Result<bool> {
        Ok(owner::pods_of(snapshot, workload)?.iter().any(|pod| !pod.is_finished())
            || workload.replicas() > 0)
    };
    let scale_to_zero = |plan: &mut Plan, workload: &Workload, record: &Pause, is_conditional: bool| {
        let replicas = Edit { is_conditional, ..Edit::replicas(workload, 0) };
        let edits = Edit::record(workload.metadata, Some(record)).into_iter().chain([replicas]);
        plan.patch(workload.kind, workload.metadata, edits)
    };
    let is_ours_to_stop =
        |cpa: &Cpa| cpa.workload.replicas() > 0 || cpa.workload.metadata.label(Pause::KEY).is_some();

    let (mut stopping, mut at_zero) = (Vec::new(), Vec::new());
    for (cpa, scaled) in cpas_of(chosen) {
        if is_ours_to_stop(cpa) {
            check_stoppable(plan, pools, cpa, &scaled)?;
            let mut record = record_of(&cpa.workload)?;
            // So that the agent restarts it even if the pool's workload is created again.
            let is_running = cpa.workload.replicas() > 0;
            if is_running || record.pools.iter().all(|path| scaled.contains(path)) {
                motive.stamp(&mut record, is_running);
                record.stop = None;
            }
            record.pools.extend(scaled);
            record.pools.sort();
            record.pools.dedup();
            scale_to_zero(plan, &cpa.workload, &record, true);
        }
        stopping.extend(has_pods(&cpa.workload)?.then(|| cpa.workload.reference()));
        at_zero.push(cpa.workload.reference());
    }
    if !stopping.is_empty() {
        // CPA goes on scaling for as long as its pod terminates.
        plan.wait(Goal::NoPods { workloads: stopping.clone(), holding: Duration::ZERO });
    }

    let (mut is_draining, mut outcome) = (false, Vec::new());
    for pool in chosen {
        let (path, workload) = (pool.path(), &pool.workload);
        is_draining |= has_pods(workload)?;
        at_zero.push(workload.reference());
        let has_nothing = workload.replicas() == 0 && !pool.cpas.iter().any(is_ours_to_stop);
        if !pool.is_paused() && has_nothing && !pool.config.may_have_schedule() {
            outcome.push(Conclusion::NothingToRecord { pool: path });
            continue;
        }
        let mut record = record_of(workload)?;
        if workload.replicas() > 0 {
            resize::refuse_lost_claims(workload)?;
        }
        let is_fresh = workload.replicas() > 0 || !pool.is_paused();
        if record.scheduled && matches!(motive, Motive::Hand { .. }) {
            (record.by, record.at) = (user.map(Into::into), Some(snapshot.now()));
        }
        motive.stamp(&mut record, is_fresh);
        // Until its pod is gone, CPA may set another count than the plan saw.
        let is_count_final = pool.cpas.iter().all(|cpa| !stopping.contains(&cpa.workload.reference()));
        let already = !scale_to_zero(plan, workload, &record, is_count_final);
        let resume = snapshot.warmpool(["resume", &path]);
        outcome.push(match record.scheduled {
            true => Conclusion::AsScheduled { pool: path, replicas: 0, next: None },
            false => Conclusion::Paused {
                pool: path,
                replicas: (!matches!(pool.config.schedule(), Ok(Some(_)))).then_some(record.replicas),
                already,
                until: record.end(),
                resume,
            },
        });
    }
    if is_draining || plan.writes() {
        let is_unverified = |pool: &&Pool| pool.ignored_cpas.iter().any(|cpa| cpa.review_error.is_some());
        let holding = if pools.confined_to.is_some() || chosen.iter().any(is_unverified) {
            HOLD_FOR_UNSEEN_CPA
        } else {
            HOLD
        };
        plan.wait(Goal::NoPods { workloads: at_zero, holding });
    }
    Ok(outcome)
}

pub fn refuse_company(cpa: &Cpa) -> Result<()> {
    anyhow::ensure!(
        !cpa.has_company(),
        "CPA {} runs beside other containers, so it is never stopped or deleted here. Give it a Deployment of its own first",
        cpa.path()
    );
    Ok(())
}

/// Stopping a CPA stops it for all its targets.
fn check_stoppable(plan: &mut Plan, pools: &Pools, cpa: &Cpa, scaled: &[String]) -> Result<()> {
    if cpa.workload.replicas() == 0 {
        return Ok(());
    }
    refuse_company(cpa)?;
    resize::refuse_lost_claims(&cpa.workload)?;
    let foreign = pools.foreign_targets(cpa);
    if !foreign.is_empty() {
        bail!(
            "CPA {} also scales {}, which is not a pool, so it cannot be stopped. Give the pool a CPA of its own first",
            cpa.path(),
            foreign.join(", ")
        );
    }
    let targets = cpa.targets();
    let others = targets
        .iter()
        .filter_map(|target| pools.get(target))
        .filter(|pool| !scaled.contains(&pool.path()) && !pool.is_paused());
    for other in others {
        plan.warn(
            Concern::OtherPoolAffected,
            format!(
                "CPA {} also scales {}, which keeps its present size until the last paused pool resumes.",
                cpa.path(),
                other.path()
            ),
        );
    }
    Ok(())
}
