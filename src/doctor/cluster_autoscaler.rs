//! Whether Cluster Autoscaler runs, and can add nodes for the pool.

use std::collections::BTreeSet;

use super::exam::{Exam, Fault, Skip, Verdict, applies_to, found};
use super::finding::Severity;
use super::placeholders;
use crate::autoscalers::cluster_autoscaler::{Group, Installation};
use crate::autoscalers::node_groups::group_of;
use crate::capacity::pending::{self, PendingCause};
use crate::capacity::supply;
use crate::capacity::users::{self, User};
use crate::capacity::warm_starts::Capacity;
use crate::objects::{ContainerStatus, Pod, SignedDuration};
use crate::scheduling::owner;
use crate::snapshot::{Inquiry, Known, PastGap};
use crate::text;

/// It writes its status every 10 seconds.
const STALE: SignedDuration = SignedDuration::from_mins(5);
const UNKNOWN_TYPE: &str = "uses the unknown EC2 instance type";

/// It applies where it serves a pool, or before there is any.
fn autoscaler<'a>(exam: &Exam<'a>) -> Result<Installation<'a>, Skip> {
    let placeholders = exam.capacities.iter().map(|capacity| capacity.pool.spec()).chain(exam.planned);
    let mut answers: Vec<_> = placeholders.map(|spec| Installation::serving(exam.snapshot, spec)).collect();
    answers.extend(answers.is_empty().then(|| Installation::find(exam.snapshot)));
    applies_to(answers.into_iter().find_map(Result::transpose).transpose()?)
}

fn pods<'a>(exam: &Exam<'a>, autoscaler: &Installation) -> Known<Vec<&'a Pod>> {
    let pods = autoscaler.workload.map(|workload| owner::pods_of(exam.snapshot, &workload)).transpose()?;
    Ok(pods.into_iter().flatten().filter(|pod| pod.is_active() && pod.is_bound()).collect())
}

/// The end of the log of the pod's first container, or of its last run if it keeps failing.
pub fn log<'a>(exam: &Exam<'a>, pod: &Pod) -> Known<&'a str> {
    let container = pod
        .spec
        .containers
        .iter()
        .max_by_key(|container| !container.command.is_empty())
        .map_or_default(|it| it.name.clone());
    let previous = pod
        .status
        .container(&container)
        .is_some_and(|status| status.restart_count > 0 && status.state.running.is_none());
    let inquiry = Inquiry::Log {
        namespace: pod.metadata.namespace.clone(),
        pod: pod.metadata.name.clone(),
        container,
        previous,
    };
    Ok(exam.snapshot.inquire(inquiry)?.as_str().unwrap_or_default())
}

/// How the pod fails, with the line of its log that says why.
pub fn crash(exam: &Exam, pod: &Pod) -> Option<String> {
    let failure = pod.status.container_statuses.iter().find_map(ContainerStatus::failure)?;
    let lines = log(exam, pod).known_part().lines();
    let is_fatal = |line: &&str| {
        line.starts_with("panic:")
            || line.starts_with("fatal error:")
            || line.strip_prefix('F').is_some_and(|rest| rest.starts_with(['0', '1']))
    };
    let quote = lines
        .clone()
        .find(is_fatal)
        .or(lines.last())
        .map(|line| format!(" Its log says: {}", line.chars().take(300).collect::<String>()));
    Some(format!("Pod {} fails with {failure}.{}", pod.metadata.name, quote.unwrap_or_default()))
}

pub fn down(exam: &Exam) -> Verdict {
    let autoscaler = autoscaler(exam)?;
    let pods = pods(exam, &autoscaler)?;
    let updated = autoscaler.status(exam.snapshot).known_part().and_then(|status| status.updated);
    let stale = updated.filter(|updated| exam.snapshot.is_older((*updated).into(), STALE));
    let stale = stale.map(|at| {
        format!("Its status was last written {} ago.", text::span(exam.snapshot.now().duration_since(at)))
    });
    let crash =
        pods.iter().find_map(|pod| crash(exam, pod)).filter(|_| !pods.iter().any(|pod| pod.is_ready()));
    let absent =
        (autoscaler.workload.is_some() && pods.is_empty()).then(|| "It has no running pod.".to_owned());

    let object =
        autoscaler.workload.map_or("Cluster Autoscaler".into(), |workload| workload.reference().to_string());
    let advice = "Fix what its log names, and check that its version matches the cluster's.";
    found(crash.or(absent).or(stale).map(|problem| {
        Fault::with_advice(object, format!("No node is added or released. {problem}"), advice)
    }))
}

pub fn unknown_instance_type(exam: &Exam) -> Verdict {
    let autoscaler = autoscaler(exam)?;
    let workload = applies_to(autoscaler.workload)?;
    let logs: Vec<_> = pods(exam, &autoscaler)?.into_iter().map(|pod| log(exam, pod)).collect();
    let mut unknown = BTreeSet::new();
    for log in logs {
        let word = |word: Option<&str>| word.unwrap_or("?").trim_matches(['"', '\\', ',']).to_owned();
        let halves = log?.lines().filter_map(|line| line.split_once(UNKNOWN_TYPE));
        unknown.extend(halves.map(|(before, after)| {
            (word(before.split_whitespace().last()), word(after.split_whitespace().next()))
        }));
    }
    found(unknown.into_iter().map(|(group, instance_type)| {
        let message = format!("Group {group} uses instance type {instance_type}, which it does not know. That group cannot grow from 0, and in older releases none can.");
        Fault::with_advice(workload.reference(), message, "Upgrade it, or let it list instance types from EC2 (no --aws-use-static-instance-list).")
    }))
}

fn obstacle(group: &Group) -> Option<String> {
    let (health, scale_up) = (&group.health, &group.scale_up);
    if scale_up.status == "Backoff" {
        Some(
            format!("is in backoff after a failed scale-up. {}", scale_up.backoff_info.error_message)
                .trim_end()
                .into(),
        )
    } else if health.status == "Unhealthy" {
        Some("is unhealthy.".into())
    } else {
        let is_full = health.max_size > 0
            && health.cloud_provider_target >= health.max_size
            && scale_up.status != "InProgress";
        is_full.then(|| format!("is at its maximum of {}.", text::count(health.max_size, "node")))
    }
}

pub fn cannot_scale<'a>(exam: &Exam<'a>, capacity: &Capacity<'a>) -> Verdict {
    let pool = capacity.pool;
    let autoscaler = applies_to(Installation::serving(exam.snapshot, pool.spec())?)?;
    let nodes = pool.nodes(exam.snapshot)?;
    let all = &autoscaler.status(exam.snapshot).known_part().unwrap_or_default().groups;
    let own: Vec<&Group> = all
        .iter()
        .filter(|group| {
            all.len() == 1 || nodes.iter().any(|node| group_of(exam.snapshot, node, all) == Some(group))
        })
        .collect();
    let advice = "Raise the group's maximum, or fix why its nodes do not come.";
    // One group that can grow is enough.
    let obstacles: Option<Vec<String>> =
        own.iter().map(|group| Some(format!("Group {} {}", group.name, obstacle(group)?))).collect();
    if let Some(obstacles) = obstacles.filter(|obstacles| !obstacles.is_empty() && !pool.is_paused()) {
        let is_only_full =
            own.iter().all(|it| it.scale_up.status != "Backoff" && it.health.status != "Unhealthy");
        let is_idle = pending::unscheduled(&pool.pods(exam.snapshot)?).is_empty()
            && users::of(exam.view, capacity)?.iter().all(User::has_node);
        let message = format!("The pool cannot get another node. {}", obstacles.join(" "));
        return found([Fault::with_advice(pool.workload.reference(), message, advice)
            .only(Severity::Warning, is_only_full && is_idle)]);
    }
    // Any other cause of a Pending placeholder has a check of its own.
    if !matches!(
        placeholders::pending_cause(exam, capacity)?,
        Some(PendingCause::NeedsNode | PendingCause::NoNodeComing(_))
    ) {
        return found([]);
    }
    let refusal = supply::scale_up_event(exam.snapshot, &pending::unscheduled(&pool.pods(exam.snapshot)?))?
        .filter(|event| event.reason == supply::NO_SCALE_UP);
    found(refusal.map(|event| {
        Fault::with_advice(
            pool.workload.reference(),
            format!("A placeholder is Pending, and Cluster Autoscaler says: {}", event.message),
            "Fix what it names: the placeholders' selector, tolerations or size, or the group's maximum.",
        )
    }))
}
