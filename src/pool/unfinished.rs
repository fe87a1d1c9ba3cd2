//! The changes of a pool that its records show to have been interrupted.

use std::fmt;

use strum::IntoStaticStr;

use super::Pool;
use super::names::{NamePath, StartName};
use super::record::{
    Install, Intent, Pause, PendingPriorityClass, PriorityChange, Record, Removal, Rollout, Stop, Verb,
};
use crate::objects::{Node, Pod, PriorityClass, Timestamp, WORKSPACE_NAME_LABEL};
use crate::snapshot::{PastGap, Snapshot};

/// An interrupted change, and the command that finishes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Unfinished {
    pub what: Interruption,
    /// `None` if the command would write outside the pool, with arguments that only a record in the pool's
    /// namespace gives. Whoever began the change has to repeat it.
    pub finish: Option<String>,
}

/// What to do about a change that has no [`Unfinished::finish`].
pub const REPEAT_ADVICE: &str = "If you began this change, run the same command again.";

#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Interruption {
    Uninstall,
    /// The command of this name stopped between two writes.
    Halfway(String),
    CpaStopped,
    ScaledWhilePaused(i32),
    CpaRunsWhilePaused(String),
    PausedForStop(String),
    CordonedForStop {
        node: String,
        workspace: String,
    },
    Install,
    Rollout,
    PriorityChange {
        class: String,
        value: String,
    },
}

impl fmt::Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Uninstall => f.write_str("it is being uninstalled"),
            Self::Halfway(command) => write!(f, "{command} stopped halfway"),
            Self::CpaStopped => f.write_str("its CPA is stopped, but it is not paused; pause or resume it"),
            Self::ScaledWhilePaused(replicas) => {
                write!(f, "it was paused, but has been scaled to {replicas} since; pause or resume it")
            }
            Self::CpaRunsWhilePaused(cpa) => {
                write!(f, "it is paused, but CPA {cpa} runs and will scale it up")
            }
            Self::PausedForStop(workspace) => {
                write!(f, "it was paused to stop {workspace}, which still runs")
            }
            Self::CordonedForStop { node, workspace } => {
                write!(f, "{node} was cordoned to stop {workspace}, which still runs")
            }
            Self::Install => write!(
                f,
                "it lacks the CPA that install makes (if that is meant, remove the label {})",
                Install::KEY
            ),
            Self::Rollout => f.write_str("set is replacing its placeholders"),
            Self::PriorityChange { class, value } => {
                write!(f, "PriorityClass {class} is being changed to {value}")
            }
        }
    }
}

/// Each with the arguments of the command that finishes it.
type Found = Vec<(Interruption, Option<Vec<String>>)>;

pub fn of(snapshot: &Snapshot, pool: &Pool, nodes: &[&Node]) -> Vec<Unfinished> {
    let found = if pool.workload.metadata.label(Removal::KEY).is_some() {
        vec![(Interruption::Uninstall, Some(words(["uninstall", &pool.path()])))]
    } else {
        // An invalid record is an error of the pool, and is reported as one.
        let of_size = pool.pause().map(|pause| of_pause(snapshot, pool, pause)).ok().unwrap_or_default();
        [of_size, of_settings(pool), of_priority_class(snapshot, pool), of_cordons(snapshot, nodes)].concat()
    };
    let unfinished = |(what, arguments): (_, Option<Vec<String>>)| Unfinished {
        what,
        finish: arguments.map(|arguments| snapshot.warmpool(arguments.iter().map(String::as_str))),
    };
    found.into_iter().map(unfinished).collect()
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

/// Returns the arguments that repeat a pause of `path` which ends at `until`, or that resume it after that time.
fn build_pause_arguments(snapshot: &Snapshot, path: &str, until: Option<Timestamp>) -> Vec<String> {
    match until {
        None => words(["pause", path]),
        Some(until) if until > snapshot.now() => words(["pause", path, &format!("--until={until}")]),
        Some(_) => words(["resume", path]),
    }
}

fn of_pause(snapshot: &Snapshot, pool: &Pool, pause: Option<Pause>) -> Found {
    let (path, metadata, replicas) = (pool.path(), pool.workload.metadata, pool.workload.replicas());
    // One whose pods may be real is only ever brought back.
    let settle = match pool.doubt {
        Some(_) => words(["resume", &path]),
        None => build_pause_arguments(snapshot, &path, pause.as_ref().and_then(|pause| pause.until)),
    };
    if let Some(command) = metadata.label(Intent::KEY) {
        let Ok(Some(intent)) = Intent::read(metadata) else {
            return vec![(Interruption::Halfway(command.into()), Some(settle))];
        };
        let mut repeat = words([command, &path]);
        let finish = match intent.command {
            Verb::Agent => Some(words(["agent", "run", "--once", "-n", pool.namespace()])),
            Verb::Unschedule => Some(words(["schedule", &path, "--clear"])),
            Verb::Stop => None,
            Verb::Pause => Some(build_pause_arguments(snapshot, &path, intent.until)),
            Verb::Resume | Verb::Scale => {
                repeat.extend(intent.replicas.map(|count| format!("--replicas={count}")));
                Some(repeat)
            }
        };
        let workspace =
            intent.workspace.filter(|path| intent.command == Verb::Stop && path.parse::<NamePath>().is_ok());
        let subject = workspace.map_or_default(|path| format!(" of Workspace {path}"));
        return vec![(Interruption::Halfway(format!("{command}{subject}")), finish)];
    }
    let Some(pause) = pause else {
        return Vec::from_iter(pool.holds_a_cpa().then_some((Interruption::CpaStopped, Some(settle))));
    };
    // What undoes a schedule is the agent's to mend, and `schedule-not-followed` tells if it does not.
    if pause.scheduled && pool.doubt.is_none() {
        return Vec::new();
    }
    let running = pool.cpas.iter().find(|cpa| cpa.workload.replicas() > 0);
    let undone = (replicas > 0).then_some(Interruption::ScaledWhilePaused(replicas));
    let undone = undone.or(running.map(|cpa| Interruption::CpaRunsWhilePaused(cpa.path())));
    let stop = pause.stop.and_then(|stop| still_running(snapshot, &stop)).map(Interruption::PausedForStop);
    undone
        .map(|it| (it, Some(settle)))
        .into_iter()
        .chain(stop.map(|interruption| (interruption, None)))
        .collect()
}

fn of_settings(pool: &Pool) -> Found {
    let (metadata, mut found) = (pool.workload.metadata, Vec::new());
    if Install::read(metadata).ok().flatten().is_some_and(|it| it.has_cpa() && pool.cpas.is_empty()) {
        found.push((Interruption::Install, None));
    }
    if metadata.label(Rollout::KEY).is_some() {
        found.push((Interruption::Rollout, Some(words(["set", &pool.path()]))));
    }
    found
}

/// The command's flags come from the temporary PriorityClass or the live one, and never from the pool's record.
fn of_priority_class(snapshot: &Snapshot, pool: &Pool) -> Found {
    let name = &pool.spec().priority_class_name;
    let all = snapshot.ahead(|| snapshot.all::<PriorityClass>()).known_part();
    let find = |name: &str| all.iter().find(|priority_class| priority_class.metadata.name == name);
    let pending = find(&PendingPriorityClass::get_carrier_name(name))
        .and_then(|carrier| PendingPriorityClass::read(&carrier.metadata).ok()?);
    let (value, flags) = match (pending, PriorityChange::read(pool.workload.metadata)) {
        (Some(pending), _) => {
            let users = pending.users.and_then(|name| name.parse::<StartName>().ok());
            let flags = users
                .map(|name| format!("--for={name}"))
                .into_iter()
                .chain(pending.force.then(|| "--force".into()));
            (pending.manifest["value"].to_string(), Some(flags.collect()))
        }
        (None, Ok(Some(PriorityChange { class, .. }))) => {
            (class.value.to_string(), find(name).filter(|live| live.value == class.value).map(|_| Vec::new()))
        }
        _ => return Vec::new(),
    };
    let finish =
        flags.map(|flags| [words(["recreate-priorityclass", name, "--value", &value]), flags].concat());
    vec![(Interruption::PriorityChange { class: name.clone(), value }, finish)]
}

/// A node is cluster-scoped, so its record may name Workspaces of any namespace.
fn of_cordons(snapshot: &Snapshot, nodes: &[&Node]) -> Found {
    let unfinished = |node: &&Node| {
        let stop = Stop::read(&node.metadata).ok()??;
        let workspace = still_running(snapshot, &stop)?;
        let workspaces =
            [&workspace].into_iter().chain(&stop.with).filter(|path| path.parse::<NamePath>().is_ok());
        let command = [words(["stop"]), workspaces.cloned().collect(), words(["--keep-warm"])].concat();
        Some((Interruption::CordonedForStop { node: node.name().into(), workspace }, Some(command)))
    };
    nodes.iter().filter(|node| node.spec.unschedulable).filter_map(unfinished).collect()
}

/// The Workspace's name, if the pod that was to be stopped has not been told to.
fn still_running(snapshot: &Snapshot, stop: &Stop) -> Option<String> {
    let pod = snapshot.get::<Pod>(&stop.namespace, &stop.pod).ok()??;
    (pod.metadata.uid == stop.pod_uid
        && pod.is_active()
        && pod.metadata.label(WORKSPACE_NAME_LABEL) == Some(&stop.workspace))
    .then(|| format!("{}/{}", stop.namespace, stop.workspace))
}
