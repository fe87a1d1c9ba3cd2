//! Which of Cluster Autoscaler's groups a node is in, if any.

use super::cluster_autoscaler::{Group, Installation};
use super::openshift::{machine_of, machine_set_size};
use crate::objects::{NODE_GROUP_LABELS, NODEPOOL_LABEL, Node};
use crate::snapshot::{Known, PastGap, Snapshot};

pub enum Membership<'a> {
    /// With the group's nodes, as far as they can be told.
    Of {
        group: String,
        size: i64,
        least: i64,
        nodes: Vec<&'a Node>,
    },
    Outside,
    Unknown,
}

pub fn membership<'a>(
    snapshot: &'a Snapshot,
    autoscaler: &Installation,
    node: &Node,
) -> Known<Membership<'a>> {
    let (status, all) = (autoscaler.status(snapshot), snapshot.all::<Node>());
    let (groups, mut all) = (status.known_part().unwrap_or_default().groups, all?);
    all.retain(|it| it.metadata.label(NODEPOOL_LABEL).is_none());
    if let Some((group, size, least)) = machine_set_size(snapshot, node) {
        let is_sibling = |it: &&Node| {
            machine_of(snapshot, it)
                .and_then(|it| it.metadata.controller())
                .is_some_and(|set| set.name == group)
        };
        return Ok(Membership::Of {
            nodes: all.into_iter().filter(is_sibling).collect(),
            group,
            size,
            least,
        });
    }
    let members = |group: &Group| {
        Vec::from_iter(all.iter().copied().filter(|it| group_of(snapshot, it, &groups) == Some(group)))
    };
    let of = |group: &Group, nodes| Membership::Of {
        group: group.name.clone(),
        size: group.health.cloud_provider_target,
        least: group.health.min_size,
        nodes,
    };
    if let Some(group) = group_of(snapshot, node, &groups) {
        // With more members than it has nodes, its name also fits another pool's.
        let nodes = members(group);
        let staying =
            nodes.iter().filter(|it| !it.spec.taints.iter().any(|it| it.key == TO_BE_DELETED)).count();
        let is_sure = staying as i64 <= group.health.cloud_provider_target;
        return Ok(if is_sure { of(group, nodes) } else { Membership::Unknown });
    }
    // Names do not always tell, but the sizes can.
    let unexplained: Vec<&Group> =
        groups.iter().filter(|it| (members(it).len() as i64) < it.health.cloud_provider_target).collect();
    let strays: Vec<&Node> =
        all.iter().copied().filter(|it| group_of(snapshot, it, &groups).is_none()).collect();
    Ok(match unexplained[..] {
        [] if !groups.is_empty() => Membership::Outside,
        [only] if only.health.cloud_provider_target == strays.len() as i64 => of(only, strays),
        _ => Membership::Unknown,
    })
}

/// The status names a group by its cloud name, which embeds the node's pool label.
/// `workers` is also part of the name of `workers-gpu`, so the shortest name wins.
pub fn group_of<'g>(snapshot: &Snapshot, node: &Node, groups: &'g [Group]) -> Option<&'g Group> {
    let set = machine_of(snapshot, node)
        .and_then(|machine| machine.metadata.controller())
        .map(|set| set.name.as_str());
    let pools = NODE_GROUP_LABELS.iter().filter_map(|label| node.metadata.label(label)).chain(set);
    // Some providers name each node after its group.
    let stem = node.metadata.name.rsplit_once('-').map(|(stem, _)| stem);
    let embeds =
        |group: &&Group| stem == Some(&group.name) || pools.clone().any(|pool| group.is_named_after(pool));
    groups.iter().filter(embeds).min_by_key(|group| group.name.len())
}

/// The taint of a node that Cluster Autoscaler is removing.
pub const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";
