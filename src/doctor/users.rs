//! The users who are held up now, and the schedulers that place them.

use std::collections::BTreeMap;

use serde_json::json;

use super::exam::Verdict;
use super::exam::{Exam, Fault, applies_if, found};
use crate::capacity::hindrance::Hindrance;
use crate::capacity::remedy::{self, Fix};
use crate::capacity::room::{Occupant, Role};
use crate::capacity::supply::NODE_ARRIVAL;
use crate::capacity::warm_starts::Capacity;
use crate::capacity::{pending, users};
use crate::text;

pub fn held_up<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let snapshot = exam.snapshot;
    let mut by_cause = BTreeMap::<String, (Fix, Vec<String>)>::new();
    for user in users::of(exam.view, capacity)? {
        let wait = user.wait.as_ref().map_err(Clone::clone)?;
        let is_overdue = snapshot.is_older(user.metadata.creation_timestamp, NODE_ARRIVAL);
        let Some(cause) = wait.causes.iter().find(|cause| is_overdue || !cause.may_pass()) else { continue };
        let supply = wait.supply.iter().flatten().map(|supply| format!("; {supply}"));
        let message =
            format!("It cannot start: {}{}.", text::joined(&wait.causes, "; "), String::from_iter(supply));
        let fix = || (remedy::of(snapshot, Some(capacity.pool), &user.metadata.namespace, cause), Vec::new());
        by_cause.entry(message).or_insert_with(fix).1.push(user.name());
    }
    found(
        by_cause
            .into_iter()
            .map(|(message, (fix, users))| Fault::with_fix(text::some_of(&users), message, fix)),
    )
}

pub fn scheduler_down<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    let pods = pending::unscheduled(&pool.pods(exam.snapshot)?);
    found(pods.into_iter().find_map(|pod| pending::silent_scheduler(exam.snapshot, pod)).map(|name| {
let message = format!("Scheduler {name} has never looked at its Pending placeholders, so no room is held and no node is asked for.");
let cause = Hindrance::SchedulerSilent { name: name.into(), is_overdue: true };
Fault::with_fix(pool.workload.reference(), message, remedy::of(exam.snapshot, Some(pool), pool.namespace(), &cause)) }))
}

pub fn scheduler_mismatch<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let (pool, own) = (capacity.pool, capacity.pool.spec().scheduler());
    applies_if(pool.holds_room())?;
    let named = capacity.served()?.iter().map(|it| &it.start).filter(|start| start.source.is_some());
    let mut users: Vec<(String, &str)> = named.map(|start| (start.name(), start.spec.scheduler())).collect();
    let rooms = exam.view.rooms_of(pool)?;
    if users.is_empty() {
        // Other pods may be on these nodes by chance, so only those that ask for them count.
        let is_user = |it: &&Occupant| {
            it.role == Role::Other
                && (it.pod.spec.selects_nodes()
                    || it.pod.metadata.label("component") == Some("singleuser-server"))
        };
        let present = rooms.iter().flat_map(|(_, room)| &room.occupants).filter(is_user);
        users =
            present.map(|it| (format!("pod/{}", it.pod.metadata.path()), it.pod.spec.scheduler())).collect();
    }
    let Some((user, other)) = users.first().filter(|_| users.iter().all(|(_, scheduler)| *scheduler != own))
    else {
        return found([]);
    };
    let message = format!(
        "Its placeholders use scheduler {own}, and {user} uses {other}. Two schedulers race for the room that a preemption frees, so a placeholder can take it back."
    );
    let object = pool.workload.reference();
    let fix = exam.patch_placeholders(pool, json!({"schedulerName": other}));
    found([Fault::with_command(object, message, fix)])
}
