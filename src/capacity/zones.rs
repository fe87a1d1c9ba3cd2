//! The zones in which a pool's users may need a start.

use std::collections::BTreeSet;

use super::served::Ground;
use super::spaces::{Alike, Placed};
use super::view::View;
use super::warm_starts::Capacity;
use crate::autoscalers::cluster_autoscaler::Installation;
use crate::autoscalers::karpenter;
use crate::objects::{HyperpodNodeClass, NodePool, PodSpec, Requirement, Selector, ZONE_LABEL};
use crate::pool::Pool;
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::{self, admission, affinity};
use crate::snapshot::{AskAll, Known, PastGap, Snapshot};

/// Those of the pool's nodes, of its NodePools and of its users' volumes, as far as each can be read.
pub fn of(view: &View, capacity: &Capacity) -> BTreeSet<String> {
    let (snapshot, spec) = (view.snapshot, capacity.pool.spec());
    let mut zones: BTreeSet<String> =
        capacity.seen.iter().filter_map(|node| node.zone()).map(Into::into).collect();
    for nodepool in karpenter::serving(snapshot, spec, &capacity.seen).known_part() {
        zones.extend(of_nodepool(snapshot, nodepool));
    }
    let starts = capacity.served().unwrap_or(&[]).iter().flat_map(|it| &it.start.volumes);
    let spaces =
        spaces_by_place(view, capacity.pool).known_part().into_iter().flat_map(|(_, it)| &it.reaches);
    starts.chain(spaces).for_each(|reach| zones.extend(reach.zones().into_iter().map(String::from)));
    zones
}

/// Whether a node exists or could be made for such a placeholder, in the zone if one is given.
pub fn can_supply(snapshot: &Snapshot, spec: &PodSpec, zone: Option<&String>) -> Known<bool> {
    let mut spec = admission::with_tolerations(snapshot, spec)?.into_owned();
    spec.node_selector.extend(zone.map(|zone| (ZONE_LABEL.into(), zone.clone())));
    let (nodes, makers) = (matching_nodes(snapshot, &spec), snapshot.all::<NodePool>());
    let may_hold = |zones: Vec<String>| zones.is_empty() || zone.is_none_or(|zone| zones.contains(zone));
    let could_make = |it: &&NodePool| karpenter::could_make(it, &spec) && may_hold(of_nodepool(snapshot, it));
    // Cluster Autoscaler shows neither the labels of a group that has no node, nor any group's zones.
    let by_group =
        |it: Installation| if zone.is_some() { Ok(true) } else { it.may_have_empty_group(snapshot) };
    Ok(nodes?.values().any(|node| scheduling::suits(&spec, node))
        || makers?.iter().any(could_make)
        || Installation::serving(snapshot, &spec)?.map_or(Ok(false), by_group)?)
}

/// The spec without its rules about zones.
pub fn unpinned(spec: &PodSpec) -> PodSpec {
    let mut spec = spec.clone();
    spec.node_selector.remove(ZONE_LABEL);
    let terms = spec.affinity.node_affinity.required.iter_mut().flat_map(|it| &mut it.node_selector_terms);
    // An empty term would match nothing.
    terms
        .flat_map(|term| &mut term.match_expressions)
        .filter(|rule| rule.key == ZONE_LABEL)
        .for_each(|rule| *rule = Requirement::new(ZONE_LABEL, "Exists", &[]));
    spec
}

fn of_nodepool(snapshot: &Snapshot, nodepool: &NodePool) -> Vec<String> {
    let template = &nodepool.spec.template;
    let rules = Selector::of(&template.metadata.labels, &template.spec.requirements);
    let rules: Vec<&Requirement> =
        rules.requirements().iter().filter(|rule| rule.key == ZONE_LABEL).collect();
    let mut zones: Vec<String> =
        rules.iter().filter(|rule| rule.operator == "In").flat_map(|rule| rule.values.clone()).collect();
    let class = &template.spec.node_class_ref;
    if zones.is_empty() && class.kind == "HyperpodNodeClass" {
        let own = snapshot
            .all::<HyperpodNodeClass>()
            .known_part()
            .into_iter()
            .filter(|it| it.metadata.name == class.name);
        zones.extend(
            own.flat_map(|it| &it.status.instance_groups)
                .flat_map(|it| &it.subnets)
                .map(|it| it.zone.clone()),
        );
    }
    zones.retain(|zone| !zone.is_empty() && rules.iter().all(|rule| rule.admits(Some(zone))));
    zones
}

/// The Workspaces that can run on the pool's nodes.
pub fn spaces<'v, 'a>(view: &'v View<'a>, pool: &Pool) -> Known<Vec<&'v Alike<'a>>> {
    let (groups, ground) = (view.spaces(), Ground::of(view.snapshot, pool.spec()));
    let (groups, ground) = (groups?, ground?);
    let meant = groups.iter().map(|it| Known::Ok(ground.takes(&it.spec)?.then_some(it))).ask_all()?;
    Ok(meant.into_iter().flatten().collect())
}

/// The same by the reach of their volumes, each part with its spec.
pub fn spaces_by_place<'v, 'a>(view: &'v View<'a>, pool: &Pool) -> Known<Vec<(&'v PodSpec, &'v Placed<'a>)>> {
    let mut all = Vec::new();
    for group in spaces(view, pool)? {
        all.extend(group.by_place(&view.volumes)?.iter().map(|it| (&group.spec, it)));
    }
    Ok(all)
}

/// The zones that `--zones` has given the placeholders.
pub fn pinned(spec: &PodSpec) -> Vec<String> {
    let is_pinned = spec.hard_spreads().any(|rule| rule.topology_key == ZONE_LABEL && rule.min_domains > 0);
    let selectors = affinity::label_selectors(spec);
    let mut rules = selectors.iter().flat_map(Selector::requirements);
    rules
        .find(|rule| is_pinned && rule.key == ZONE_LABEL && rule.operator == "In")
        .map_or_default(|rule| rule.values.clone())
}
