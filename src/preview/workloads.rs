//! What happens to workloads and volumes, whether or not they have a pod on the changed nodes.

use std::collections::{BTreeSet, HashMap};

use super::answer::Preview;
use super::effect::{Effect, Outcome};
use super::nodes::{Changed, Comparison, Tenant};
use super::reasons::{Refuge, Rule, Why};
use crate::autoscalers::karpenter;
use crate::capacity::blueprint::Blueprint;
use crate::capacity::view::View;
use crate::objects::{
    Kind, Metadata, NodePool, OwnerReference, PersistentVolume, Pod, PodSpec, Workload, Workspace,
};
use crate::scheduling::affinity::{self, Exclusion, Mismatch};
use crate::scheduling::owner::{Owner, Owners};
use crate::scheduling::volumes::{self, Reach};
use crate::scheduling::{self};
use crate::snapshot::{PastGap, Scope};
use crate::text;

pub fn add_effects(preview: &mut Preview, comparison: &Comparison, owners: &Owners, view: &View) {
    // Thousands of workloads share a few sets of constraints, and each set takes a look at every changed node.
    let (mut near, mut losses) = (HashMap::new(), HashMap::new());
    let mut judge = |kind,
                     metadata: &Metadata,
                     spec: &PodSpec,
                     claims: &[Vec<String>],
                     owner: &dyn Fn() -> Option<Owner>| {
        let is_near = *near
            .entry(format!("{:?}", (&spec.node_selector, &spec.affinity.node_affinity)))
            .or_insert_with(|| comparison.changed.iter().any(|node| affinity::matches(spec, node.before)));
        let mut tenants = claims
            .iter()
            .filter(|_| kind != Kind::DaemonSet && is_near)
            .map(|claims| comparison.tenant(&metadata.namespace, spec, claims));
        let stranding = tenants.find_map(|tenant| {
            let find = || comparison.changed.iter().find(|node| tenant.suits(node.before))?.refusal(&tenant);
            let lost = losses.entry(tenant.constraints()).or_insert_with(find).clone()?;
            stranding(&tenant, lost, comparison)
        });
        let has_rules = scheduling::topology_keys(spec).next().is_some()
            || !spec.affinity.pod_anti_affinity.required.is_empty();
        let topology =
            comparison.changed.iter().take_while(|_| has_rules).find_map(|node| topology_change(spec, node));
        for (outcome, reason) in [(Outcome::Unschedulable, stranding), (Outcome::TopologyChanged, topology)] {
            preview
                .effects
                .extend(reason.map(|reason| Effect::new(outcome, kind, metadata, reason).owned_by(owner())));
        }
    };
    let workspaces = comparison.snapshot.all::<Workspace>().known_part();
    let spaces: BTreeSet<(&String, &String)> =
        workspaces.iter().map(|it| (&it.metadata.namespace, &it.metadata.name)).collect();
    for workspace in &workspaces {
        let spec =
            Blueprint::of_workspace(view, workspace).map_or_else(|_| workspace.spec.pod_spec(), |it| it.spec);
        judge(Kind::Workspace, &workspace.metadata, &spec, &[Vec::new()], &|| {
            Some(Owner::itself(Kind::Workspace, &workspace.metadata))
        });
    }
    for workload in owners.workloads().filter(|workload| !workload.is_finished()) {
        let of_workspace = |owner: &OwnerReference| {
            owner.kind == "Workspace" && spaces.contains(&(&workload.metadata.namespace, &owner.name))
        };
        if !workload.metadata.controller().is_some_and(of_workspace) {
            judge(
                workload.kind,
                workload.metadata,
                workload.spec(),
                &claims_by_pod(workload, comparison),
                &|| Some(Owner::top_of(workload)),
            );
        }
    }
    // Admission can give a pod other constraints than its template has, so each is evaluated.
    for pod in comparison.snapshot.seen::<Pod>(Scope::unbound()) {
        if pod.is_active() && !pod.is_per_node() {
            judge(Kind::Pod, &pod.metadata, &pod.spec, &[Vec::new()], &|| owners.top_of_pod(pod));
        }
    }
    remove_repeated_pod_effects(&mut preview.effects);

    for node in &comparison.changed {
        for pod in comparison.pods_on(node).into_iter().filter(|pod| owners.workload_of(pod).is_none()) {
            let effect = |reason| {
                Effect::new(Outcome::TopologyChanged, Kind::Pod, &pod.metadata, reason).on(node.before.name())
            };
            preview.effects.extend(
                topology_change(&pod.spec, node)
                    .map(|reason| effect(reason).owned_by(owners.top_of_pod(pod))),
            );
        }
    }
    add_volumes(preview, comparison);
}

/// Removes the effect on an unscheduled pod if its owner has an effect with the same outcome.
fn remove_repeated_pod_effects(effects: &mut Vec<Effect>) {
    let key_of = |effect: &Effect| (effect.outcome, effect.namespace.clone(), effect.owner.clone());
    let of_workloads =
        BTreeSet::from_iter(effects.iter().filter(|effect| effect.kind != Kind::Pod).map(key_of));
    effects.retain(|effect| {
        effect.kind != Kind::Pod || effect.node.is_some() || !of_workloads.contains(&key_of(effect))
    });
}

/// Each pod of a StatefulSet has claims of its own, which stay when it is scaled down.
fn claims_by_pod(workload: &Workload, comparison: &Comparison) -> Vec<Vec<String>> {
    let is_bound = |claims: &Vec<String>| {
        claims.iter().any(|claim| comparison.has_volume(&workload.metadata.namespace, claim))
    };
    (0..).map(|ordinal| workload.claims_of(ordinal)).take_while(is_bound).chain([Vec::new()]).collect()
}

/// Why the change leaves no node for a pod that has lost one, if it does.
fn stranding(tenant: &Tenant, lost: Exclusion, comparison: &Comparison) -> Option<Why> {
    let closed = match comparison.refuge(tenant) {
        Refuge::None => None,
        Refuge::Closed(names) => Some(names),
        Refuge::Node | Refuge::Unknown => return None,
    };
    if !comparison.could_run_before(tenant) {
        return None;
    }
    let nodepools = comparison.snapshot.all::<NodePool>().known_part();
    let spec = volumes::confine(&tenant.spec, &tenant.volumes);
    let able = nodepools
        .iter()
        .filter(|it| spec.as_ref().is_some_and(|spec| karpenter::could_make(it, spec)))
        .map(|it| it.metadata.name.clone());
    let confined_to = tenant.volumes.first().map(Reach::place);
    Some(Why::NoNodeLeft {
        lost,
        confined_to,
        closed,
        makers: (!nodepools.is_empty()).then(|| able.collect()),
    })
}

fn topology_change(spec: &PodSpec, node: &Changed) -> Option<Why> {
    let spread = spec.hard_spreads().map(|rule| (&rule.topology_key, Rule::Spread));
    let together =
        spec.affinity.pod_affinity.required.iter().map(|term| (&term.topology_key, Rule::Affinity));
    let apart =
        spec.affinity.pod_anti_affinity.required.iter().map(|term| (&term.topology_key, Rule::AntiAffinity));
    let mut rules = spread.chain(together).chain(apart);
    let (key, rule) =
        rules.find(|(key, _)| node.before.metadata.label(key) != node.after.metadata.label(key))?;
    let value = node.after.metadata.label(key).map(String::from);
    (scheduling::suits(spec, node.before) || scheduling::suits(spec, &node.after)).then(|| Why::TopologyKey {
        rule,
        key: key.clone(),
        value,
    })
}

/// A volume is hurt if a pod has it mounted on a node that stops matching, or if no node is left for it.
fn add_volumes(preview: &mut Preview, comparison: &Comparison) {
    if comparison.changed.iter().all(|node| node.before.metadata.labels == node.after.metadata.labels) {
        return;
    }
    let snapshot = comparison.snapshot;
    let mut narrowed = 0;
    for volume in
        snapshot.all::<PersistentVolume>().known_part().into_iter().filter(|it| it.status.phase == "Bound")
    {
        let (Some(required), claim) = (&volume.spec.node_affinity.required, &volume.spec.claim_ref) else {
            continue;
        };
        let reachable = comparison.changed.iter().filter(|node| affinity::selects(required, node.before));
        let losses: Vec<(&Changed, Mismatch)> = reachable
            .filter_map(|node| Some((node, affinity::selector_mismatch(required, &node.after)?)))
            .collect();
        let Some(first) = losses.first() else { continue };

        let mounts = |pod: &&Pod| {
            pod.metadata.namespace == claim.namespace && pod.claims().any(|name| name == claim.name)
        };
        let user =
            losses.iter().find_map(|loss| Some((loss, comparison.pods_on(loss.0).into_iter().find(mounts)?)));
        let after = comparison.changed.iter().map(|node| &node.after);
        let is_stranded = comparison.unchanged().is_some_and(|others| {
            !after.chain(others.iter().copied()).any(|node| affinity::selects(required, node))
        });
        if user.is_none() && !is_stranded {
            narrowed += usize::from(comparison.unchanged().is_some());
            continue;
        }
        let (node, rule) = user.map_or(first, |(loss, _)| loss);
        let (claim, mounted_by) =
            (format!("{}/{}", claim.namespace, claim.name), user.map(|(_, pod)| pod.metadata.name.clone()));
        let reason = Why::VolumeStopsMatching { rule: rule.clone(), claim, mounted_by, is_stranded };
        preview.effects.push(
            Effect::new(Outcome::VolumeUnreachable, Kind::PersistentVolume, &volume.metadata, reason)
                .on(node.before.name()),
        );
    }
    if narrowed > 0 {
        preview.notes.push(format!(
            "{} not in use on these nodes can no longer be mounted on them, but can elsewhere.",
            text::count(narrowed, "bound volume")
        ));
    }
}
