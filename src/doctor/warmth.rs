//! Whether a pool does its job now.

use super::exam::{Exam, Fault, Verdict, applies_if, applies_to, found};
use super::finding::Severity;
use crate::capacity::diagnosis::Wait;
use crate::capacity::hindrance::Hindrance;
use crate::capacity::next_start::{self, Contender, NextStart};
use crate::capacity::node_state::{Judged, State};
use crate::capacity::pending::{self, PendingCause};
use crate::capacity::refusal;
use crate::capacity::remedy::{self, Fix};
use crate::capacity::supply::NODE_ARRIVAL;
use crate::capacity::warm_starts::Capacity;
use crate::objects::managed_fields;
use crate::pool::record::{Pause, Record};
use crate::pool::unfinished;
use crate::scheduling::{fit, requests};
use crate::snapshot::{AskAll, Inquiry, Known, PastGap};
use crate::text;

pub fn is_meant_to_be_warm(capacity: &Capacity) -> bool {
    !capacity.pool.is_paused() && capacity.pool.workload.replicas() > 0
}

/// Whether a placeholder is about to be created, or waits only for a node that can still be expected.
pub fn awaits_a_node<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Known<bool> {
    let (snapshot, pool) = (exam.snapshot, capacity.pool);
    let pods = pool.pods(snapshot)?;
    let is_short = (pods.iter().filter(|pod| pod.is_active()).count() as i32) < pool.workload.replicas();
    // A StatefulSet creates no more pods while one is Pending.
    let is_overdue = pending::unscheduled(&pods)
        .iter()
        .any(|pod| snapshot.is_older(pod.metadata.creation_timestamp, NODE_ARRIVAL));
    let is_young = pending::unscheduled(&pods).iter().any(|pod| {
        !snapshot.is_older(pod.metadata.creation_timestamp, NODE_ARRIVAL)
            && pending::silent_scheduler(snapshot, pod).is_none()
    });
    Ok((is_short && !is_overdue && refusal::of_placeholders(snapshot, pool)?.is_none())
        || (is_young
            && pending::cause(exam.view, pool).ok().is_none_or(|cause| cause == PendingCause::NeedsNode)))
}

pub fn no_warm_starts<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    applies_if(is_meant_to_be_warm(capacity))?;
    let nodes = exam.judged(capacity)?;
    if nodes.iter().any(|node| node.is(State::Warm) || node.is(State::Warming))
        || awaits_a_node(exam, capacity)?
    {
        return found([]);
    }
    let (workload, start) = (&capacity.pool.workload, capacity.start()?);
    let example = nodes.iter().min_by_key(|node| node.state().ok());
    let evidence = example.map_or("The pool has no node".into(), |it| {
        format!("{}: {}", it.node.name(), text::joined(&it.warmth, ""))
    });
    let message = format!(
        "No start ({}: {}) fits on a warm node, with {} of {} placeholders Ready. {evidence}.",
        start.name(),
        start.requests,
        workload.ready_replicas(),
        workload.replicas()
    );
    let cause = match example.and_then(|it| {
        it.image
            .as_ref()
            .filter(|_| it.is(State::Cold))
            .and_then(|(image, state)| Hindrance::of_image(image, state, it.node.name()))
    }) {
        Some(cause) => cause,
        None => Wait::of_start(exam.view, start, &[])?
            .causes
            .pop()
            .filter(|it| !matches!(it, Hindrance::HasRoom(_)))
            .unwrap_or(Hindrance::NoRoom),
    };
    let is_small =
        fit::count(&fit::with_slot(&requests::of_spec(capacity.pool.spec())), &start.requests) == 0;
    let is_leaving = |it: &Judged| it.node.metadata.is_deleting();
    let fix = match &cause {
        _ if capacity.pool.is_shielded() && nodes.iter().any(is_leaving) => {
            Fix::Command(exam.warmpool(["set", &capacity.pool.path(), "--allow-disruption"]))
        }
        // More placeholders help only once those that there are run.
        Hindrance::NoRoom | Hindrance::NoNodeYet(_) | Hindrance::NoMatchingNode(_)
            if workload.ready_replicas() < workload.replicas() =>
        {
            Fix::Edit(format!(
                "Get the placeholders running: `{}` says what holds each.",
                exam.warmpool(["status", &capacity.pool.path()])
            ))
        }
        Hindrance::NoRoom if is_small => Fix::Command(exam.warmpool([
            "set",
            &capacity.pool.path(),
            "--requests",
            &start.requests.to_flag(),
        ])),
        cause => remedy::of(
            exam.snapshot,
            Some(capacity.pool),
            start.source.as_ref().map_or(capacity.pool.namespace(), |it| &it.namespace),
            cause,
        ),
    };
    found([Fault::with_fix(workload.reference(), message, fix)])
}

pub fn start_may_be_cold<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    applies_if(is_meant_to_be_warm(capacity))?;
    applies_if(exam.judged(capacity)?.iter().any(|node| node.is(State::Warm)))?;
    let nexts = capacity.served()?.iter().map(|tally| next_start::predict(exam.view, tally)).ask_all()?;
    let Some(next @ NextStart::Rival(Contender { name: rival, state, .. })) =
        nexts.iter().find(|it| matches!(it, NextStart::Rival(_)))
    else {
        return found([]);
    };

    let member = capacity.judged()?.iter().find(|judged| judged.node.name() == rival);
    // A new node is cold for the moment before its placeholder lands.
    let is_new =
        member.is_some_and(|it| !exam.snapshot.is_older(it.node.metadata.creation_timestamp, NODE_ARRIVAL));
    let is_passing = *state == State::Warming || (is_new && awaits_a_node(exam, capacity)?);
    let advice = match (is_passing, member) {
        (true, _) => "None needed: it passes when the pull ends.".into(),
        (false, Some(_)) => format!(
            "Let the autoscaler release the node, add a placeholder for it, or close it: `{}`.",
            exam.kubectl(["cordon", rival])
        ),
        (false, None) => {
            format!("Give {} a node selector that keeps it on the pool's nodes.", capacity.start()?.name())
        }
    };
    let message = format!("The next start may be cold: {next}.");
    found([Fault::with_advice(capacity.pool.workload.reference(), message, advice)
        .only(Severity::Info, is_passing)])
}

pub fn floor(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    applies_if(!pool.is_paused() && !pool.config.may_have_schedule())?;
    let params = pool.cpas.first().map(|cpa| cpa.params(exam.snapshot)).transpose()?.and_then(Result::ok);
    let floor = params.map_or(pool.workload.replicas().into(), |params| params.floor());
    let message = "The floor is 1, so nothing is warm from when a user takes the node until its replacement has pulled.";
    found((floor == 1).then(|| {
        Fault::with_command(
            pool.workload.reference(),
            message,
            exam.warmpool(["scale", &pool.path(), "--replicas", "2"]),
        )
    }))
}

pub fn paused(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    found(Pause::read(pool.workload.metadata).ok().flatten().filter(|it| !it.scheduled).map(|pause| {
        let until = pause.end().map_or_default(|end| format!(" until {end}"));
        let by = pause.by.map_or_default(|user| format!(" by {user}"));
        let since = pause.at.map_or_default(|at| {
            format!(" since {at} ({})", text::span(exam.snapshot.now().duration_since(at)))
        });
        Fault::with_command(
            pool.workload.reference(),
            format!("Paused{by}{since}{until}, so no node is kept warm."),
            exam.warmpool(["resume", &pool.path()]),
        )
    }))
}

pub fn change_unfinished<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    let changes = unfinished::of(exam.snapshot, pool, &pool.nodes(exam.snapshot).known_part());
    found(changes.into_iter().map(|change| {
        let fix = change.finish.map_or(Fix::Edit(unfinished::REPEAT_ADVICE.into()), Fix::Command);
        Fault::with_fix(pool.workload.reference(), format!("Unfinished: {}.", change.what), fix)
    }))
}

pub fn ownership_left(exam: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    let manager = applies_to(pool.workload.metadata.manager())?;
    let wholes: Vec<_> =
        pool.parts().map(|part| (part.clone(), exam.snapshot.inquire(Inquiry::Whole(part)))).collect();
    let is_paused_by_hand = pool.pause().is_ok_and(|it| it.is_some_and(|pause| !pause.scheduled));
    // Where there is nothing else to do, both commands only give the ownership up.
    let fix = exam.warmpool([if is_paused_by_hand { "pause" } else { "resume" }, &pool.path()]);
    let message = format!(
        "kubectl-warmpool still owns some of its fields, so a server-side apply by {manager} can fail with a conflict."
    );
    let mut faults = Vec::new();
    for (part, live) in wholes {
        faults.extend(
            managed_fields::without_ours(live?).map(|_| Fault::with_command(part, &message, fix.clone())),
        );
    }
    found(faults)
}
