//! What ends each hindrance.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::json;

use super::hindrance::Hindrance;
use super::{pending, zones};
use crate::autoscalers::cutoff;
use crate::objects::{DEFAULT_SCHEDULER, Image, Node};
use crate::pool::Pool;
use crate::scheduling::{Obstacle, taints};
use crate::snapshot::{PastGap, Snapshot};
use crate::text;

/// A command to paste, or else an edit in words.
pub enum Fix {
    Command(String),
    Edit(String),
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Command(text) | Self::Edit(text)) = self;
        f.write_str(text)
    }
}

/// `pool` is the one that is meant for the start, if there is any.
pub fn of(snapshot: &Snapshot, pool: Option<&Pool>, namespace: &str, cause: &Hindrance) -> Fix {
    let in_namespace = |words: &[&str]| snapshot.kubectl(words.iter().copied().chain(["-n", namespace]));
    let edit = |text: &str| Fix::Edit(text.into());
    match cause {
        Hindrance::Refused(refusal) if refusal.contains("no PriorityClass") => {
            edit("Create the PriorityClass that the message names, or take it out of the template.")
        }
        Hindrance::Refused(_) => Fix::Edit(format!(
            "Raise the quota or satisfy the policy that the message names: `{}`.",
            in_namespace(&["describe", "resourcequota,limitrange"])
        )),
        Hindrance::Quota { name, resource } => Fix::Edit(format!(
            "Stop another pod of the namespace, or raise spec.hard[{resource}]: `{}`.",
            in_namespace(&["edit", "resourcequota", name])
        )),
        Hindrance::NoPod(_) => {
            edit("Start the Workspace operator if it is down, or correct what its condition names.")
        }
        Hindrance::AccessStrategyMissing(name) => Fix::Edit(format!(
            "Create WorkspaceAccessStrategy {name}, or name another in spec.accessStrategy."
        )),
        Hindrance::SchedulingGate(_) => {
            edit("Have the controller that set the gate lift it, or remove it from spec.schedulingGates.")
        }
        Hindrance::Kueue(_) => Fix::Edit(format!(
            "Free or raise the queue's quota; `{}` says what it lacks.",
            in_namespace(&["describe", "workloads.kueue.x-k8s.io"])
        )),
        Hindrance::SchedulerSilent { name, .. } if name == DEFAULT_SCHEDULER => {
            edit("If this lasts, restart kube-scheduler, or ask the cluster's provider to.")
        }
        Hindrance::SchedulerSilent { name, .. } => {
            Fix::Edit(format!("Start scheduler {name}, or remove schedulerName from the pod's template."))
        }
        Hindrance::Preempting(_) => {
            edit("Set terminationGracePeriodSeconds: 0 on the placeholders, so that they leave at once.")
        }
        Hindrance::ClaimMissing(claim) => {
            Fix::Edit(format!("Create claim {claim}, or take it out of the volumes."))
        }
        Hindrance::ClaimUnbound(claim) => Fix::Edit(format!(
            "Give the claim a StorageClass that can provision it; see `{}`.",
            in_namespace(&["describe", "pvc", claim])
        )),
        Hindrance::ClaimInUse { pod, .. } => Fix::Edit(format!("Stop {pod} first.")),
        Hindrance::NoMatchingNode(_) => Fix::Edit(format!(
            "Set its nodeSelector to labels that `{}` lists.",
            snapshot.kubectl(["get", "nodes", "--show-labels"])
        )),
        Hindrance::Taints(taints) => Fix::Edit(format!(
            "Add this to its tolerations: {}",
            json!(Vec::from_iter(taints.iter().map(taints::toleration_for)))
        )),
        Hindrance::CannotPreempt { own, .. } if !own.can_preempt() => {
            edit("Give it a class with preemptionPolicy: PreemptLowerPriority.")
        }
        Hindrance::CannotPreempt { own, .. } => {
            match pool.map(|pool| &pool.spec().priority_class_name).filter(|name| !name.is_empty()) {
                Some(class) => Fix::Command(snapshot.warmpool([
                    "recreate-priorityclass",
                    class,
                    "--value",
                    &cutoff::good_priority(own.value, None).to_string(),
                ])),
                None => Fix::Command(snapshot.warmpool(["doctor", "--only", "priority-not-lower"])),
            }
        }
        Hindrance::NodeBlocked { node, obstacle: Obstacle::Cordoned } => {
            Fix::Command(snapshot.kubectl(["uncordon", node]))
        }
        Hindrance::NodeBlocked { obstacle: Obstacle::PodAffinity(_) | Obstacle::Spread(_), .. } => {
            edit("Make that rule a preferred one, or add a node where it holds.")
        }
        Hindrance::VolumeLabel(_) => edit(
            "Run the volume's CSI driver on those nodes, which labels them: its DaemonSet must tolerate their taints.",
        ),
        Hindrance::NoNodeYet(_) if pool.is_none() => {
            edit("Correct its node selector, or keep such a node warm with `install --for`.")
        }
        Hindrance::TooLarge(_) => edit("Lower its requests, or allow larger nodes."),
        Hindrance::NodepoolLimits(names) => Fix::Edit(format!(
            "Raise spec.limits by at least one node's capacity: `{}`.",
            snapshot.kubectl(["edit", "nodepool"].into_iter().chain(names.iter().map(String::as_str)))
        )),
        Hindrance::HasRoom(_) => edit("If it stays so, change what the scheduler's message names."),
        Hindrance::PullFailed { .. } => {
            edit("Correct the image's name, or give the nodes access to its registry.")
        }
        Hindrance::ContainerFails { failure, .. } if failure.starts_with("Create") => {
            edit("Create or correct what the message names.")
        }
        Hindrance::InitContainer(name) | Hindrance::ContainerFails { name, .. } => Fix::Edit(format!(
            "Correct what container {name} runs, or raise its memory limit if it is OOMKilled; its log says more."
        )),
        Hindrance::VolumeNotMounted(_) => {
            edit("Detach the volume from its last node, or correct what the message names.")
        }
        Hindrance::NotModelled(_) => {
            Fix::Command(snapshot.warmpool(["verify"].into_iter().chain(pool.map(Pool::path).as_deref())))
        }
        Hindrance::SlowOnNode(_) | Hindrance::EventsExpired => {
            edit("Run this within an hour of the next start, while its events last.")
        }
        Hindrance::VolumeZone { .. }
        | Hindrance::NodeBlocked { .. }
        | Hindrance::NoRoom
        | Hindrance::NoNodeYet(_)
        | Hindrance::WaitedForNode { .. }
        | Hindrance::ImageAbsent { .. }
        | Hindrance::Pulling { .. }
        | Hindrance::Pulled { .. } => match pool {
            Some(pool) => in_pool(snapshot, pool, cause),
            None => Fix::Command(snapshot.warmpool(["install"])),
        },
    }
}

fn in_pool(snapshot: &Snapshot, pool: &Pool, cause: &Hindrance) -> Fix {
    let path = pool.path();
    let command = |verb: &str, flag: String| Fix::Command(snapshot.warmpool([verb, &path, &flag]));
    let by_schedule = || {
        Fix::Edit(format!(
            "Give these hours more in `{}`, or add starts for a while with `{}`.",
            snapshot.warmpool(["schedule", &path]),
            snapshot.warmpool(["boost", &path, "--starts", "5", "--until", "3h"])
        ))
    };
    let is_prepulled = |image: &str| {
        pool.prepulled_images(snapshot).known_part().iter().any(|it| Image::new(it) == Image::new(image))
    };
    match cause {
        _ if pool.pause().is_ok_and(|it| it.is_some_and(|pause| pause.scheduled)) => by_schedule(),
        _ if pool.is_paused() => Fix::Command(snapshot.warmpool(["resume", &path])),
        Hindrance::VolumeZone { zones, .. } if !zones.is_empty() => cover(snapshot, pool, &zones[..1]),
        Hindrance::VolumeZone { .. } => Fix::Edit(
            "Free room on the volume's node, or move the data to a volume that other nodes reach.".into(),
        ),
        Hindrance::ImageAbsent { image, .. } if !is_prepulled(image) => add_image(snapshot, pool, image),
        Hindrance::Pulling { image, .. } | Hindrance::Pulled { image, .. } if !is_prepulled(image) => {
            command("set", format!("--add-image={image}"))
        }
        Hindrance::ImageAbsent { node, .. } => Fix::Edit(format!(
            "Keep starts to the pool's warm nodes with a node selector, or close this one: `{}`.",
            snapshot.kubectl(["cordon", node])
        )),
        _ if !pending::unscheduled(&pool.pods(snapshot).known_part()).is_empty() => Fix::Edit(format!(
            "The placeholders of {path} wait for nodes too. Add some, or lift what `{}` names.",
            snapshot.warmpool(["doctor", &path])
        )),
        _ if pool.config.may_have_schedule() => by_schedule(),
        _ => command("scale", format!("--replicas={}", pool.workload.replicas().saturating_add(1))),
    }
}

/// A name with no slash may lack the registry that the Workspace operator gives it.
pub fn add_image(snapshot: &Snapshot, pool: &Pool, image: &str) -> Fix {
    let command = |image: &str| snapshot.warmpool(["set", &pool.path(), &format!("--add-image={image}")]);
    match image.contains('/') {
        true => Fix::Command(command(image)),
        false => Fix::Edit(format!(
            "Run `{}`, with the registry that its pods pull it from.",
            command(&format!("REGISTRY/{image}"))
        )),
    }
}

/// What keeps a placeholder in these zones too.
pub fn cover(snapshot: &Snapshot, pool: &Pool, more: &[String]) -> Fix {
    let present = pool.nodes(snapshot).known_part().into_iter().filter_map(Node::zone).map(String::from);
    let all: BTreeSet<String> =
        present.chain(zones::pinned(pool.spec())).chain(more.iter().cloned()).collect();
    let command = snapshot.warmpool(["set", &pool.path(), &format!("--zones={}", text::joined(all, ","))]);
    // The pool's present zones are about to be replaced.
    let anywhere = zones::unpinned(pool.spec());
    match more.iter().find(|zone| !zones::can_supply(snapshot, &anywhere, Some(zone)).known_part()) {
        Some(zone) => Fix::Edit(format!(
            "Add zone {zone} to the NodePool's requirements and subnets, or a node group there. Then run `{command}`."
        )),
        None => Fix::Command(command),
    }
}
