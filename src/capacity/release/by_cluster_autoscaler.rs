//! Cluster Autoscaler removes a node of its groups that is little used, once its pods can be moved.

use super::holds::{self, Hold, SCALE_DOWN_DISABLED};
use super::outlook::Releaser;
use super::{Fate, Release};
use crate::autoscalers::cluster_autoscaler::{Installation, Pin};
use crate::autoscalers::node_groups::{self, Membership};
use crate::capacity::room::Role;
use crate::capacity::view::View;
use crate::objects::{Node, Pod, Resources, Timestamp};
use crate::snapshot::{AskAll, Known, PastGap, Snapshot};
use crate::text;

/// `staying` gives the pods of any other node.
pub fn judge<'a>(
    view: &View<'a>,
    node: &Node,
    autoscaler: &Installation,
    pods: &[&Pod],
    staying: &dyn Fn(&Node) -> Known<Vec<&'a Pod>>,
) -> Known<Release> {
    let snapshot = view.snapshot;
    // The taint's value is the time at which the autoscaler found the node unneeded.
    let mark = |key: &str| node.spec.taints.iter().find(|taint| taint.key == key);
    let marked = mark("DeletionCandidateOfClusterAutoscaler");
    let since = marked.and_then(|taint| Timestamp::from_second(taint.value.parse().ok()?).ok());
    let mut release = Release::timed(Releaser::ClusterAutoscaler, Some(autoscaler.unneeded_time), since);
    let after_add = node
        .metadata
        .creation_timestamp
        .get()
        .and_then(|added| added.checked_add(autoscaler.delay_after_add).ok());
    release.due = release.due.map(|due| due.max(after_add.unwrap_or(due)));
    release.leaving = node.metadata.is_deleting() || mark(node_groups::TO_BE_DELETED).is_some();
    let movable: Vec<&Pod> = pods.iter().copied().filter(|pod| !pod.is_per_node()).collect();
    if release.leaving {
        release.settle(view, &movable, "it is on its way out");
        return Ok(release);
    }

    let membership = node_groups::membership(snapshot, autoscaler, node)?;
    release.holds = own_holds(snapshot, node, autoscaler, pods);
    release.holds.extend((!autoscaler.scales_down).then_some(Hold::ScaleDownOff));
    release.holds.extend(match &membership {
        Membership::Of { group, size, least, .. } if size <= least => {
            Some(Hold::GroupMinimum { group: group.clone(), least: *least })
        }
        Membership::Outside if marked.is_none() => Some(Hold::OutsideGroups),
        _ => None,
    });
    // Placeholders below the cutoff are simply dropped.
    let evicted: Vec<&Pod> = movable
        .into_iter()
        .filter(|pod| {
            pod.priority() >= autoscaler.cutoff
                || autoscaler.is_cutoff_assumed
                || view.role_of(pod) == Role::Other
        })
        .collect();
    release.settle(view, &evicted, "little of it is requested");

    let rests_on_a_default = |hold: &Hold| matches!(hold, Hold::Utilization { .. } | Hold::LocalStorage(_));
    // The mark is also set on nodes that a minimum then keeps.
    let has_minimum = || {
        autoscaler
            .status(snapshot)
            .known_part()
            .is_none_or(|it| it.groups.iter().any(|it| it.health.min_size > 0))
    };
    let is_surely_in_a_group =
        !matches!(membership, Membership::Unknown) || (marked.is_some() && !has_minimum());
    match (release.fate, membership) {
        (Fate::Released, _) if !node.is_ready() => release.doubt(
            "it is empty, but not Ready, and Cluster Autoscaler has other rules for such nodes".into(),
        ),
        (Fate::Released, membership) if may_be_needed(snapshot, autoscaler, &membership)? => {
            release.doubt("it is empty, but --cores-total or --memory-total may keep it".into())
        }
        (Fate::Kept, _) if autoscaler.drain.is_assumed && release.holds.iter().all(rests_on_a_default) => {
            release.doubt(format!(
                "by Cluster Autoscaler's defaults it stays, since {}, but its flags cannot be seen",
                text::joined(&release.holds, "; ")
            ))
        }
        (Fate::Released, _) if autoscaler.workload.is_some_and(|it| it.replicas() == 0) => {
            release.doubt("it is empty, but Cluster Autoscaler has 0 replicas".into())
        }
        (Fate::Released, _) if !is_surely_in_a_group => release.doubt(
            "it is empty, but nothing shows which of Cluster Autoscaler's groups it is in, if any".into(),
        ),
        (Fate::Released, Membership::Of { group, size, least: least @ 1.., nodes }) => {
            let is_free =
                |node: &&Node| Known::Ok(own_holds(snapshot, node, autoscaler, &staying(node)?).is_empty());
            let free = nodes.iter().map(is_free).ask_all()?.into_iter().filter(|is_free| *is_free).count();
            if free as i64 > size - least {
                release.doubt(format!(
                    "it is empty, but its group {group} keeps {}, and it may be among them",
                    text::count(least, "node")
                ));
            }
        }
        _ => {}
    }
    Ok(release)
}

/// Whether the cluster would be below its least size without this group.
fn may_be_needed(snapshot: &Snapshot, autoscaler: &Installation, membership: &Membership) -> Known<bool> {
    let Membership::Of { nodes, .. } = membership else { return Ok(!autoscaler.least.is_empty()) };
    let mut rest = Resources::default();
    let others =
        snapshot.all::<Node>()?.into_iter().filter(|it| nodes.iter().all(|own| own.name() != it.name()));
    others.for_each(|it| rest.add(&it.allocatable()));
    Ok(autoscaler.least.iter().any(|(name, least)| rest.get(name) < least))
}

/// What keeps the node, whatever its group.
fn own_holds(snapshot: &Snapshot, node: &Node, autoscaler: &Installation, pods: &[&Pod]) -> Vec<Hold> {
    let counted: Vec<&Pod> = pods.iter().copied().filter(|pod| pod.priority() >= autoscaler.cutoff).collect();
    let percent = |share: f64| (share * 100.0).ceil() as u32;
    let excess = autoscaler.drain.excess(node, &counted).map(|[used, threshold]| Hold::Utilization {
        used: percent(used),
        threshold: (threshold * 100.0).round() as u32,
    });
    let pins: [(Pin, fn(_) -> _); 3] = [
        (Pin::Annotated, Hold::NotSafeToEvict),
        (Pin::NoController, Hold::NoController),
        (Pin::LocalStorage, Hold::LocalStorage),
    ];
    let pins = pins
        .into_iter()
        .filter_map(|(pin, hold)| holds::by(&counted, |pod| autoscaler.drain.pin(pod) == Some(pin), hold));

    let disabled =
        (node.metadata.annotation(SCALE_DOWN_DISABLED) == Some("true")).then_some(Hold::NodeScaleDownOff);
    excess
        .into_iter()
        .chain(disabled)
        .chain(pins)
        .chain(holds::of_budgets(snapshot, &counted, |pod, _| !pod.is_per_node()))
        .collect()
}
