//! Whether what was set for a time happens.

use super::exam::{Exam, Fault, Verdict, applies_if, found};
use crate::capacity::churn::Churn;
use crate::capacity::pending;
use crate::capacity::supply::NODE_ARRIVAL;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{ObjectRef, Timestamp};
use crate::pool::Pool;
use crate::pool::agent_access::{self, AgentBlocker, AgentTasks};
use crate::pool::boost::Phase;
use crate::pool::boost::{self, Boost};
use crate::pool::heartbeat::{Heartbeat, PATIENCE};
use crate::pool::installed_agent::format_absent_agent_advice;
use crate::pool::timing::{self, Due};
use crate::snapshot::{AskAll, Cause, Gap, PastGap, Subject};
use crate::text;

/// Why nothing has happened, and what to do about it.
fn blame(exam: &Exam, pool: &Pool, object: ObjectRef, fact: String) -> Fault {
    let heartbeat = exam.snapshot.aside(|| Heartbeat::of(exam.snapshot, pool)).ok();
    let once = exam.warmpool(["agent", "run", "--once"]);
    let absence = heartbeat.as_ref().and_then(|it| it.absence(exam.snapshot.now()));
    let tasks = AgentTasks::from_pool(exam.snapshot, pool);
    let blocker =
        exam.snapshot.aside(|| agent_access::find_blocker(exam.snapshot, pool, &tasks)).known_part();
    let (cause, fix) = match (absence, heartbeat.and_then(|it| it.failure)) {
        _ if timing::is_in_other_hands(pool) => {
            (" The agent keeps away while another change is unfinished.".into(), "Finish that change.".into())
        }
        _ if let Some(AgentBlocker { reason, fix }) = blocker => {
            (format!(" {reason}."), format!("Run `{fix}`."))
        }
        (Some(absence), _) => (
            format!(" {absence}."),
            format!("{} To reconcile once now, run `{once}`.", format_absent_agent_advice(exam.snapshot)),
        ),
        (None, Some(failure)) => (
            format!(" The agent says: {}.", failure.trim_end_matches('.')),
            "Remove the cause that it names.".into(),
        ),
        (None, None) => {
            (String::new(), format!("Stop whatever else sets its size; `{once}` shows what the agent meets."))
        }
    };
    Fault::with_advice(object, format!("{fact}.{cause}"), fix)
}

fn is_overdue(exam: &Exam, since: Option<Timestamp>) -> bool {
    since.is_none_or(|since| exam.snapshot.now().duration_since(since) > PATIENCE)
}

pub fn not_followed(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    let (snapshot, object) = (exam.snapshot, pool.workload.reference());
    let due = match Due::compute(snapshot, pool).map_err(anyhow::Error::downcast::<Gap>) {
        Ok(due) => due,
        Err(Ok(error)) => return Err(error.into()),
        // `record-invalid` names the cause and the fix.
        Err(Err(error)) => {
            applies_if(pool.is_timed())?;
            return Err(Gap::new(Subject::Object(object), Cause::Invalid(format!("{error:#}"))).into());
        }
    };
    applies_if(pool.is_timed() || due != Due::Nothing)?;
    let fact = match due {
        _ if timing::is_met(snapshot, pool, due)? => return found([]),
        Due::Resume { since } if is_overdue(exam, Some(since)) => {
            format!("Its pause ran out at {since}, but it is still paused")
        }
        Due::Baseline { replicas } => {
            format!(
                "Its schedule has been removed, but it has not returned to {}",
                text::count(replicas, "placeholder")
            )
        }
        Due::Floor { replicas, since } if is_overdue(exam, since) => {
            let has = match timing::floor(snapshot, pool)? {
                _ if pool.is_paused() && pool.workload.replicas() == 0 => "is paused".into(),
                floor if !pool.cpas.is_empty() && floor != replicas && replicas > 0 => {
                    format!("has a floor of {floor}")
                }
                _ => format!("has {}", pool.workload.replicas()),
            };
            format!("Its schedule gives {} now, but it {has}", text::count(replicas, "placeholder"))
        }
        _ => return found([]),
    };
    found([blame(exam, pool, object, fact)])
}

pub fn agent_absent(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    applies_if(!AgentTasks::from_pool(exam.snapshot, pool).is_empty())?;
    let heartbeat = exam.snapshot.aside_if(Gap::is_forbidden, || Heartbeat::of(exam.snapshot, pool))?;
    found(heartbeat.absence(exam.snapshot.now()).map(|absence| {
        let advice = format!(
            "{} An agent that may not write its Lease is not seen.",
            format_absent_agent_advice(exam.snapshot)
        );
        Fault::with_advice(
            pool.workload.reference(),
            format!("{absence}, so what is set for a time will not happen."),
            advice,
        )
    }))
}

pub fn check_agent_blocked(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    let (snapshot, tasks) = (exam.snapshot, AgentTasks::from_pool(exam.snapshot, pool));
    applies_if(!tasks.is_empty())?;
    let blocker =
        snapshot.aside_if(Gap::is_forbidden, || agent_access::find_blocker(snapshot, pool, &tasks))?;
    found(blocker.map(|AgentBlocker { reason, fix }| {
        let message = format!("{reason}, so what is set for a time will not happen.");
        Fault::with_advice(pool.workload.reference(), message, format!("Run `{fix}`."))
    }))
}

pub fn boost_not_warm(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    let (snapshot, boosts) = (exam.snapshot, Boost::all_of(exam.snapshot, pool)?);
    applies_if(!boosts.is_empty())?;
    let pods = boosts.iter().map(|it| it.pods(snapshot)).ask_all()?;
    let mut faults = Vec::new();
    for (boost, pods) in boosts.iter().zip(pods) {
        let object = boost.job.reference();
        let waiting = pending::unscheduled(&pods);
        let late = pods.iter().filter(|pod| pod.is_active() && !pod.is_ready());
        let late = Vec::from_iter(
            late.filter(|pod| snapshot.is_older(pod.metadata.creation_timestamp, NODE_ARRIVAL)),
        );
        let churn = Churn::of(snapshot, &waiting)?.filter(Churn::is_loop);
        let fact =
            match (boost.phase(snapshot.now()), churn, pods.iter().find_map(|pod| boost::failure_of(pod))) {
                (Phase::Due, ..) if is_overdue(exam, boost.terms.from) => {
                    faults.push(blame(
                        exam,
                        pool,
                        object,
                        "This boost is due, and has not been started".into(),
                    ));
                    continue;
                }
                (Phase::Missed, ..) => "This boost was never started, and its time has passed".into(),
                (Phase::Expired, ..) if is_overdue(exam, Some(boost.terms.until)) => {
                    format!("This boost still holds its nodes, although it was to end at {}", boost.end())
                }
                (Phase::Running, ..) if boost.terms.from.is_some_and(|from| from > snapshot.now()) => {
                    "This boost was started early, as Kueue does, so its deadline ends it early too".into()
                }
                (Phase::Suspended, ..) => "This boost has been suspended, so it holds no room".into(),
                _ if boost.is_behind(pool) => {
                    "This boost has the pool's earlier images or nodes, so it may warm nothing".into()
                }
                (_, Some(churn), _) => churn.to_string(),
                (_, _, Some(failure)) => {
                    format!("A placeholder of this boost failed, and is not replaced: {failure}")
                }
                _ if late.is_empty() => continue,
                _ => {
                    let why =
                        waiting.first().map(|pod| format!(": {}", pending::explain(snapshot, None, pod)));
                    format!(
                        "{} of its placeholders are not Ready after {}{}",
                        late.len(),
                        text::span(NODE_ARRIVAL),
                        why.unwrap_or_default()
                    )
                }
            };
        faults.push(Fault::with_advice(
            object,
            format!("{fact}."),
            format!("Lift the cause, or end it: `{}`.", boost.cancel_command(snapshot)),
        ));
    }
    found(faults)
}
