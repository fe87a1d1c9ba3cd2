//! Why a start has no node, or would get none.

use std::cmp::Reverse;
use std::rc::Rc;

use super::hindrance::Hindrance;
use super::node_state::{port_taken, room_for, starts_in};
use super::room::{Occupant, Role, Room};
use super::start::{Exclusive, Start};
use super::supply::Supply;
use super::view::View;
use super::{images, pending, tally};
use crate::objects::{
    Container, Kind, Node, PersistentVolumeClaim, Pod, QUEUE_LABEL, ResourceQuota, Resources, images_of,
};
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::{self, Obstacle, admission, affinity, fit, quota, taints, volumes};
use crate::snapshot::{AskAll, Known, Scope, Snapshot};
use crate::text;

/// How many of its nodes outside any pool are read. The rest are judged by their labels, taints and size.
const OUTSIDERS: usize = 32;
const KUEUE_GATE: &str = "kueue.x-k8s.io/admission";

pub struct Wait {
    pub causes: Vec<Hindrance>,
    /// `None` where a new node would not help.
    pub supply: Option<Known<Supply>>,
}

impl Wait {
    pub fn because(cause: Hindrance) -> Self {
        Self { causes: vec![cause], supply: None }
    }

    /// For a pod that has no node.
    pub fn of_pod(view: &View, pod: &Pod, start: &Start) -> Known<Self> {
        let gates: Vec<String> = pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone()).collect();
        if gates.iter().any(|gate| gate == KUEUE_GATE) {
            return Ok(Self::because(Hindrance::Kueue(pod.metadata.label(QUEUE_LABEL).map(Into::into))));
        }
        if !gates.is_empty() {
            return Ok(Self::because(Hindrance::SchedulingGate(gates)));
        }
        if !pod.status.nominated_node_name.is_empty() {
            return Ok(Self::because(Hindrance::Preempting(pod.status.nominated_node_name.clone())));
        }
        let mut wait = Self::of_start(view, start, &[pod])?;
        if pending::is_unanswered(pod) {
            let is_overdue = pending::silent_scheduler(view.snapshot, pod).is_some();
            wait.causes.retain(|cause| !matches!(cause, Hindrance::HasRoom(_)));
            wait.causes
                .insert(0, Hindrance::SchedulerSilent { name: pod.spec.scheduler().into(), is_overdue });
            // An autoscaler acts only on a pod that a scheduler has turned down.
            wait.supply = None;
        }
        Ok(wait)
    }

    /// `pods` are those of it that wait, if any do.
    pub fn of_start(view: &View, start: &Start, pods: &[&Pod]) -> Known<Self> {
        let (claim, among_nodes) = (claim_fault(view, start, !pods.is_empty()), among_nodes(view, start));
        if let Some(cause) = claim? {
            return Ok(Self::because(cause));
        }
        let cause = among_nodes?;
        if matches!(cause, Hindrance::HasRoom(_)) {
            return Ok(Self::because(cause));
        }
        let supply = view.snapshot.aside(|| match volumes::confine(&start.spec, &start.volumes) {
            Some(spec) => Supply::of(view.snapshot, &spec, pods),
            None => Ok(Supply::NoMaker),
        });
        let supply = supply.map(|supply| match (&cause, supply) {
            (Hindrance::TooLarge(_), Supply::NotBegun(names)) => Supply::OnlyIfLarger(names),
            (_, supply) => supply,
        });
        let causes = match (cause, &supply) {
            // A group with no node yet matches no selector.
            (
                Hindrance::NoMatchingNode(selector),
                Ok(Supply::NodeClaim(_) | Supply::ScaleUp | Supply::NotBegun(_)),
            ) => vec![Hindrance::NoNodeYet(selector)],
            (Hindrance::NoMatchingNode(selector), Ok(Supply::AtLimits(names))) => {
                vec![Hindrance::NoNodeYet(selector), Hindrance::NodepoolLimits(names.clone())]
            }
            // Its node may be larger than any so far.
            (Hindrance::TooLarge(_), Ok(Supply::NodeClaim(_) | Supply::ScaleUp)) => vec![Hindrance::NoRoom],
            (cause, Ok(Supply::AtLimits(names))) => vec![cause, Hindrance::NodepoolLimits(names.clone())],
            (cause, _) => vec![cause],
        };
        Ok(Self { causes, supply: Some(supply) })
    }
}

/// An unbound claim is in the way only of a pod that exists, since it may be bound by the time that one does.
pub fn claim_fault(view: &View, start: &Start, exists: bool) -> Known<Option<Hindrance>> {
    let Some(source) = &start.source else { return Ok(None) };
    if let Some(Exclusive { claim, holder: Some(pod) }) = start.exclusive.clone() {
        return Ok(Some(Hindrance::ClaimInUse { claim, pod }));
    }
    let judge = |claim: &str| {
        if view.volumes.is_bound(&source.namespace, claim)? {
            return Known::Ok(None);
        }
        let found =
            view.snapshot.aside(|| view.snapshot.get::<PersistentVolumeClaim>(&source.namespace, claim));
        let leads = |class: &str| view.snapshot.aside(|| view.volumes.waits_for_pod(class)) == Ok(false);
        Ok(match found {
            Ok(None) => Some(Hindrance::ClaimMissing(claim.into())),
            Ok(Some(found)) if exists && leads(&found.spec.storage_class_name) => {
                Some(Hindrance::ClaimUnbound(claim.into()))
            }
            _ => None,
        })
    };
    Ok(start.spec.named_claims().map(judge).ask_all()?.into_iter().flatten().next())
}

/// Narrows the nodes down as the scheduler does, and names the step that leaves none.
fn among_nodes(view: &View, start: &Start) -> Known<Hindrance> {
    let spec = &start.spec;
    let matching: Vec<&Node> = matching_nodes(view.snapshot, spec)?.into_values().collect();
    let is_large = |node: &&Node| starts_in(&node.allocatable(), start) > 0;
    let (suited, tainted): (Vec<&Node>, Vec<&Node>) =
        matching.iter().partition(|node| scheduling::suits(spec, node));
    if matching.is_empty() {
        return Ok(Hindrance::NoMatchingNode(text::joined(affinity::label_selectors(spec), " or ")));
    }
    if suited.is_empty() || (!suited.iter().any(is_large) && tainted.iter().any(is_large)) {
        let in_the_way = |node: &&Node| {
            Vec::from_iter(
                taints::untolerated(&spec.tolerations, &node.spec.taints)
                    .filter(|it| !taints::is_temporary(it))
                    .cloned(),
            )
        };
        let fewest = tainted.iter().min_by_key(|node| (!is_large(node), in_the_way(node).len()));
        return Ok(Hindrance::Taints(fewest.map_or_default(in_the_way)));
    }
    let reachable: Vec<&Node> =
        suited.iter().copied().filter(|node| start.stranded_volume(node).is_none()).collect();
    let elsewhere = || {
        let reach = suited.iter().find_map(|node| start.stranded_volume(node))?;
        if !suited.iter().any(is_large) {
            let largest = suited
                .iter()
                .map(|node| node.allocatable())
                .max_by_key(|it| (it.get("cpu"), it.get("memory")))?;
            return Some(Hindrance::TooLarge(fit::shortfall(&largest, &start.requests)));
        } else if let Some(key) = reach.label_lacked_by(&suited) {
            return Some(Hindrance::VolumeLabel(key.into()));
        }
        Some(Hindrance::VolumeZone {
            claim: reach.claim.clone(),
            place: reach.place(),
            zones: reach.zones().into_iter().map(Into::into).collect(),
        })
    };
    let (chosen, unread) = worth_reading(view, reachable);
    let rooms: Vec<_> = chosen.iter().map(|node| (*node, view.room(node))).collect();
    let mut start = start.clone();
    tally::meet(view, &mut start, &rooms)?;
    let rooms = rooms.into_iter().map(|(node, room)| Ok((node, room?))).collect::<Known<Vec<_>>>()?;
    Ok(match in_rooms(&start, &rooms)? {
        Some(cause) => cause,
        None => too_large(&start, &rooms)
            .filter(|_| {
                !unread.iter().any(is_large)
                    && !suited.iter().any(|node| start.stranded_volume(node).is_some() && is_large(node))
            })
            .or_else(elsewhere)
            .unwrap_or(Hindrance::NoRoom),
    })
}

/// The pools' nodes and the largest of the others, and then the rest.
fn worth_reading<'a>(view: &View, nodes: Vec<&'a Node>) -> (Vec<&'a Node>, Vec<&'a Node>) {
    let in_a_pool = |node: &&Node| view.pools.all.iter().any(|pool| affinity::matches(pool.spec(), node));
    let (mut chosen, mut others): (Vec<&Node>, Vec<&Node>) = nodes.into_iter().partition(in_a_pool);
    others.sort_by_cached_key(|node| Reverse(node.allocatable().get("cpu")));
    chosen.extend(others.drain(..others.len().min(OUTSIDERS)));
    (chosen, others)
}

/// What is in the way on a node that would have room but for its placeholders, the most telling first.
fn in_rooms(start: &Start, rooms: &[(&Node, Rc<Room>)]) -> Known<Option<Hindrance>> {
    let (mut stubborn, mut blocked) = (None, None);
    for (node, room) in rooms {
        let is_placeholder = |it: &Occupant| it.role == Role::Placeholder;
        if starts_in(&room.free_without(is_placeholder), start) == 0 {
            continue;
        }
        let closure =
            scheduling::obstacle(&start.spec, node).filter(|_| !scheduling::is_open_to(&start.spec, node));
        match closure
            .or_else(|| port_taken(start, room, true))
            .or_else(|| start.neighbours.obstacle(node, true))
        {
            // A node that is still starting is the node on its way.
            Some(Obstacle::NotReady | Obstacle::Taint(_)) => {}
            Some(obstacle) => {
                blocked = blocked.or(Some(Hindrance::NodeBlocked { node: node.name().into(), obstacle }))
            }
            None if starts_in(&room_for(room, start), start) > 0 => {
                return Ok(Some(Hindrance::HasRoom(node.name().into())));
            }
            None => {
                let placeholder = room
                    .occupants
                    .iter()
                    .filter(|it| is_placeholder(it))
                    .map(|it| it.pod.priority())
                    .max()
                    .unwrap_or(0);
                stubborn = Some(Hindrance::CannotPreempt { own: start.priority.clone()?, placeholder });
            }
        }
    }
    Ok(stubborn.or(blocked))
}

fn too_large(start: &Start, rooms: &[(&Node, Rc<Room>)]) -> Option<Hindrance> {
    let offers = rooms.iter().map(|(_, room)| room.beside_daemons());
    let roomiest = offers.max_by_key(|room| (starts_in(room, start), room.get("cpu"), room.get("memory")))?;
    (starts_in(&roomiest, start) == 0)
        .then(|| Hindrance::TooLarge(fit::shortfall(&roomiest, &start.requests)))
}

/// Why the server would refuse a new pod of the start, as far as that can be told without trying one.
pub fn refusal(snapshot: &Snapshot, start: &Start) -> Known<Option<Hindrance>> {
    if let Some(name) = &start.missing_strategy {
        return Ok(Some(Hindrance::AccessStrategyMissing(name.clone())));
    }
    let Some(namespace) = &start.identity.namespace else { return Ok(None) };
    let has_limits = start.source.as_ref().is_some_and(|it| it.kind == Kind::Workspace);
    if has_limits && let Some(refusal) = admission::refusal(snapshot, namespace, &start.spec)? {
        return Ok(Some(Hindrance::Refused(refusal)));
    }
    let (quotas, charge) =
        (snapshot.list::<ResourceQuota>(Scope::within(namespace))?, quota::charge(&start.spec));
    Ok(quotas.into_iter().filter(|it| quota::covers(it, &start.spec)).find_map(|quota| {
        let used = Resources::from(&quota.status.used);
        let (resource, _) =
            quota.spec.hard.iter().find(|(name, hard)| {
                charge.get(name) > 0 && used.get(name) + charge.get(name) > hard.nanos()
            })?;
        Some(Hindrance::Quota { name: quota.metadata.name.clone(), resource: resource.clone() })
    }))
}

/// How one of its containers fails, if any does. A pull can fail even where the node has the image.
pub fn failure(pod: &Pod) -> Option<Hindrance> {
    pod.spec.all_containers().find_map(|container| {
        let status = pod.status.container(&container.name)?;
        let pull = status
            .pull_error()
            .map(|failure| Hindrance::PullFailed { image: container.image.clone(), failure });
        pull.or_else(|| {
            Some(Hindrance::ContainerFails { name: container.name.clone(), failure: status.failure()? })
        })
    })
}

/// What a pod that has a node, and has not started, waits for.
pub fn on_node(snapshot: &Snapshot, pod: &Pod, node: &Node) -> Option<Hindrance> {
    let is_running = |it: &&Container| {
        !it.is_sidecar() && pod.status.container(&it.name).is_some_and(|it| it.state.running.is_some())
    };
    let initializing =
        pod.spec.init_containers.iter().find(is_running).map(|it| Hindrance::InitContainer(it.name.clone()));
    let states = images_of(pod.spec.all_containers())
        .into_iter()
        .map(|image| (images::state_on(node, &[pod], image, snapshot.now()), image));
    let pulling = states.max().and_then(|(state, image)| Hindrance::of_image(image, &state, node.name()));
    failure(pod).or(initializing).or(pulling)
}
