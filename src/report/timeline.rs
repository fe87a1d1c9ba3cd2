//! What happened to a pod that has a node, from its conditions, its events and the node's age.

use serde::Serialize;

use crate::capacity::diagnosis;
use crate::capacity::hindrance::Hindrance;
use crate::capacity::next_start::Verdict;
use crate::capacity::view::View;
use crate::objects::{
    Condition, Container, ContainerState, ContainerStatus, Event, Metadata, Node, Pod, Reference,
    SignedDuration, Timestamp, go_duration,
};
use crate::snapshot::{AskAll, Known};

/// The reasons of the events that are read.
pub const REASONS: [&str; 5] = ["Pulling", "Pulled", "Preempted", "FailedMount", "FailedAttachVolume"];
/// A start within this time counts as warm where nothing else is known.
const QUICK: SignedDuration = SignedDuration::from_secs(60);
/// Under `imagePullPolicy: Always`, even an image that is there is reported as pulled, in about a second.
const REAL_PULL: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Serialize)]
pub struct Moment {
    pub at: Timestamp,
    pub what: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Durations {
    pub for_node: Option<i64>,
    pub for_image: Option<i64>,
    pub total: Option<i64>,
}

pub struct History {
    pub moments: Vec<Moment>,
    pub seconds: Durations,
    pub causes: Vec<Hindrance>,
    pub verdict: Verdict,
    /// `None` once the events have expired.
    pub preempted: Option<Vec<String>>,
}

struct Pull<'a> {
    image: &'a str,
    ended: Timestamp,
    took: SignedDuration,
}

pub fn has_started(pod: &Pod) -> bool {
    let has_started =
        |it: &Container| pod.status.container(&it.name).is_some_and(ContainerStatus::has_started);
    pod.spec.containers.iter().all(has_started)
        || (pod.status.phase == "Running" && pod.status.container_statuses.is_empty())
}

impl History {
    pub fn of(view: &View, pod: &Pod) -> Known<Self> {
        let (snapshot, name) = (view.snapshot, &pod.spec.node_name);
        // The event of a preemption is on its victim.
        let read = |reason: &&str| {
            snapshot.events(if *reason == "Preempted" { "" } else { &pod.metadata.namespace }, reason)
        };
        let (events, node) =
            (snapshot.aside(|| REASONS.iter().map(read).ask_all()), snapshot.get::<Node>("", name)?);
        let all: Vec<&Event> = events.iter().flatten().flatten().copied().collect();
        let own = |reason: &'static str| {
            all.iter().copied().filter(move |it| it.reason == reason && it.is_about(&pod.metadata))
        };

        let (created, now) = (pod.metadata.creation_timestamp.get(), snapshot.now());
        let bound = Condition::find(&pod.status.conditions, "PodScheduled")
            .and_then(|it| it.last_transition_time.get())
            .or(pod.status.start_time.get());
        let started = started_at(pod);
        let between = |from: Option<Timestamp>, to: Option<Timestamp>| {
            Some(to?.duration_since(from?).max(SignedDuration::ZERO))
        };
        let joined = node
            .and_then(|it| it.metadata.creation_timestamp.get())
            .filter(|joined| created.is_some_and(|created| *joined > created));
        let pulls: Vec<Pull> = own("Pulled").filter_map(|event| Pull::of(event, own("Pulling"))).collect();
        let victims = all.iter().filter(|it| it.reason == "Preempted" && is_preemptor(it, pod));
        let victims: Vec<&Reference> = victims.map(|it| &it.involved_object).collect();
        let is_starting = !has_started(pod);
        let has_events = own("Pulled").chain(own("Pulling")).next().is_some();

        let mut causes = Vec::new();
        let for_node = between(created, bound);
        causes.extend(for_node.filter(|waited| *waited > QUICK || joined.is_some()).map(|waited| {
            Hindrance::WaitedForNode { node: name.clone(), waited, was_new: joined.is_some() }
        }));
        causes.extend(
            pulls
                .iter()
                .filter(|it| it.took >= REAL_PULL)
                .map(|it| Hindrance::Pulled { image: it.image.into(), took: it.took }),
        );
        let on_node = between(bound, if is_starting { Some(now) } else { started });
        let mut pulling_for = None;
        if is_starting {
            let unmounted = own("FailedMount")
                .chain(own("FailedAttachVolume"))
                .max_by_key(|it| it.time())
                .filter(|_| !has_events);
            let under_way = own("Pulling").find(|it| pulls.iter().all(|pull| Some(pull.image) != quoted(it)));
            let reported = under_way
                .and_then(|it| Some(Hindrance::Pulling { image: quoted(it)?.into(), node: name.clone() }));
            let present = unmounted
                .map(|it| Hindrance::VolumeNotMounted(it.message.clone()))
                .or_else(|| diagnosis::on_node(snapshot, pod, node?))
                .or(reported);
            if matches!(present, Some(Hindrance::Pulling { .. })) {
                pulling_for = between(under_way.and_then(began).or(bound), Some(now));
            }
            causes.extend(present);
        }
        let is_accounted_for = causes.iter().any(|it| !matches!(it, Hindrance::WaitedForNode { .. }));
        causes.extend(on_node.filter(|took| *took > QUICK && !is_accounted_for).map(Hindrance::SlowOnNode));
        causes.extend(diagnosis::failure(pod).filter(|_| !is_starting));
        let has_expired = !has_events && !is_starting && events.is_ok();
        causes.extend(has_expired.then_some(Hindrance::EventsExpired));

        let is_known = has_events || on_node.is_some();
        let for_image =
            pulls.iter().map(|it| it.took).chain(pulling_for).reduce(SignedDuration::saturating_add);
        let seconds = Durations {
            for_node: for_node.map(|it| it.as_secs()),
            for_image: for_image.map(|it| it.as_secs()),
            total: between(created, if is_starting { Some(now) } else { started }).map(|it| it.as_secs()),
        };
        let mut moments = vec![(created, "created".into()), (joined, format!("node {name} joined"))];
        moments.extend(victims.iter().map(|victim| {
            (
                bound,
                format!(
                    "preempted {}{}/{}",
                    if is_placeholder(view, victim) { "placeholder " } else { "" },
                    victim.namespace,
                    victim.name
                ),
            )
        }));
        moments.push((bound, format!("scheduled on {name}")));
        moments.extend(pulls.iter().map(|it| {
            (
                Some(it.ended),
                if it.took.is_zero() {
                    format!("{} was there already", it.image)
                } else {
                    format!("pulled {}", it.image)
                },
            )
        }));
        moments.push((started, "started".into()));
        let mut moments: Vec<Moment> =
            moments.into_iter().filter_map(|(at, what)| Some(Moment { at: at?, what })).collect();
        moments.sort_by_key(|moment| moment.at);
        let preempted = (events.is_ok() && (!has_expired || !victims.is_empty()))
            .then(|| victims.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect());
        Ok(Self { moments, seconds, verdict: verdict(&causes, is_known), causes, preempted })
    }
}

fn verdict(causes: &[Hindrance], is_known: bool) -> Verdict {
    let of_cause = |cause: &Hindrance| match cause {
        Hindrance::WaitedForNode { .. } => Verdict::Waits,
        Hindrance::EventsExpired | Hindrance::InitContainer(_) => Verdict::Warm,
        Hindrance::ContainerFails { .. } | Hindrance::VolumeNotMounted(_) => Verdict::MayBeCold,
        _ => Verdict::Cold,
    };
    causes.iter().map(of_cause).fold(if is_known { Verdict::Warm } else { Verdict::MayBeCold }, Verdict::max)
}

/// When its last container first started. A restart overwrites that.
fn started_at(pod: &Pod) -> Option<Timestamp> {
    let start = |container: &Container| {
        let ContainerState { running, terminated, .. } =
            &pod.status.container(&container.name).filter(|it| it.restart_count == 0)?.state;
        running.as_ref().map(|it| it.started_at).or(terminated.as_ref().map(|it| it.started_at))?.get()
    };
    pod.spec.containers.iter().map(start).collect::<Option<Vec<_>>>()?.into_iter().max()
}

/// The scheduler names the preemptor by its UID, and before 1.27 by its path.
fn is_preemptor(event: &Event, pod: &Pod) -> bool {
    let Metadata { uid, .. } = &pod.metadata;
    let is_recent = event.time() >= pod.metadata.creation_timestamp.get();
    (!uid.is_empty() && (event.related.uid == *uid || event.message.contains(uid)))
        || (is_recent && event.message.contains(&format!(" {} ", pod.metadata.path())))
}

/// The victim is gone, so only its name is left to tell by.
fn is_placeholder(view: &View, victim: &Reference) -> bool {
    view.pools.all.iter().any(|pool| {
        pool.namespace() == victim.namespace
            && victim.name.starts_with(&format!("{}-", pool.workload.metadata.name))
    })
}

fn quoted(event: &Event) -> Option<&str> {
    event.message.split('"').nth(1)
}

fn began(event: &Event) -> Option<Timestamp> {
    event.first_timestamp.get().or(event.time())
}

impl<'a> Pull<'a> {
    /// Reads `Successfully pulled image "IMAGE" in 1m2s (1m5s including waiting)`, or `Container image "IMAGE" already present`.
    fn of(pulled: &'a Event, mut pulling: impl Iterator<Item = &'a Event>) -> Option<Self> {
        let (image, ended) = (quoted(pulled)?, began(pulled)?);
        let words =
            pulled.message.rsplit('"').next()?.split([' ', '(', ')']).map(|word| word.trim_end_matches('.'));
        let stated = words
            .filter(|word| word.ends_with('s'))
            .filter_map(go_duration)
            .max()
            .and_then(|it| it.try_into().ok());
        let took = match pulled.message.contains("already present") {
            true => SignedDuration::ZERO,
            false => stated.or_else(|| {
                Some(ended.duration_since(began(pulling.find(|it| quoted(it) == Some(image))?)?))
            })?,
        };
        Some(Self { image, ended, took })
    }
}
