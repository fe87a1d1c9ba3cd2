//! What happens to the pods on the changed nodes.

use std::collections::HashMap;

use super::answer::Preview;
use super::effect::{Effect, Outcome};
use super::nodes::{Changed, Comparison};
use super::reasons::{Prospect, Replacer, Why};
use crate::objects::{Kind, Pod, PodSpec, Workload};
use crate::scheduling::owner::{Owner, Owners};
use crate::scheduling::taints::{self, Eviction};
use crate::scheduling::{affinity, daemons};
use crate::snapshot::{PastGap, Scope};

pub fn add_effects(preview: &mut Preview, comparison: &Comparison, owners: &Owners) {
    let daemon_sets = comparison.snapshot.workloads(Kind::DaemonSet, Scope::all()).known_part();
    let mut by_controller = HashMap::new();
    for node in &comparison.changed {
        let (name, pods) = (node.before.name(), comparison.pods_on(node));
        for pod in &pods {
            let effect = |outcome, why| {
                Effect::new(outcome, Kind::Pod, &pod.metadata, why).on(name).owned_by(owners.top_of_pod(pod))
            };
            let mismatch = affinity::mismatch(&pod.spec, node.before)
                .filter(|_| !affinity::matches(&pod.spec, &node.after));
            let mismatch =
                mismatch.map(|rule| effect(Outcome::FailsOnKubeletRestart, Why::AlreadyMismatched(rule)));
            preview.already_mismatched.extend(mismatch);

            // Replicas share their prospect, and finding it can mean a look at every node.
            let prospect = || match pod.metadata.controller() {
                Some(it) => (by_controller.entry((
                    &pod.metadata.namespace,
                    &it.kind,
                    &it.name,
                    Vec::from_iter(pod.claims()),
                )))
                .or_insert_with(|| prospect_of(pod, comparison, owners))
                .clone(),
                None => prospect_of(pod, comparison, owners),
            };
            if let Some((outcome, why)) = fate(pod, node, owners, prospect) {
                let after_seconds =
                    if let Why::ToleratedBriefly(_, seconds, _) = why { Some(seconds) } else { None };
                preview.effects.push(Effect { after_seconds, ..effect(outcome, why) });
            }
        }
        for set in created_on(node, &daemon_sets, &pods, owners) {
            let effect = Effect::new(Outcome::CreatedNow, Kind::DaemonSet, set.metadata, Why::StartsToSuit);
            preview.effects.push(effect.on(name).owned_by(Some(Owner::top_of(set))));
        }
    }
}

/// The DaemonSets that get a pod on this node.
pub fn created_on<'w, 'a>(
    node: &Changed,
    sets: &'w [Workload<'a>],
    pods: &[&Pod],
    owners: &Owners,
) -> Vec<&'w Workload<'a>> {
    let has_pod = |set: &Workload| {
        pods.iter().any(|pod| {
            pod.is_active()
                && owners.workload_of(pod).is_some_and(|it| std::ptr::eq(it.metadata, set.metadata))
        })
    };
    let starts = |set: &&Workload| {
        daemons::starts_on(set.spec(), &node.at_once) && !daemons::starts_on(set.spec(), node.before)
    };
    sets.iter().filter(starts).filter(|set| !set.metadata.is_deleting() && !has_pod(set)).collect()
}

/// The worst that the change does to the pod, and why.
pub fn fate(
    pod: &Pod,
    node: &Changed,
    owners: &Owners,
    prospect: impl FnOnce() -> Prospect,
) -> Option<(Outcome, Why)> {
    if pod.metadata.controller().is_some_and(|owner| owner.kind == "DaemonSet") {
        // Without the DaemonSet, the pod's copy of its node selector is the best evidence.
        let template = owners.workload_of(pod).map_or(&*pod.spec, |set| set.spec());
        if let (None, Some(exclusion)) =
            (daemons::removal(template, node.before), daemons::removal(template, &node.at_once))
        {
            let returns = daemons::starts_on(template, &node.after);
            return Some((Outcome::RemovedNow, Why::DaemonSetLeaves { exclusion, returns }));
        }
    }
    // Deleting a static pod's mirror does not stop it.
    let [before, after] = [node.before, &node.after]
        .map(|node| taints::eviction(&pod.spec.tolerations, &node.spec.taints).filter(|_| !pod.is_static()));
    match after.filter(|after| before.is_none_or(|before| after.seconds < before.seconds)) {
        Some(Eviction { seconds: 0, taint }) => {
            Some((Outcome::RemovedNow, Why::Untolerated(taint.clone(), prospect())))
        }
        Some(Eviction { seconds, taint }) => {
            Some((Outcome::RemovedLater, Why::ToleratedBriefly(taint.clone(), seconds, prospect())))
        }
        None if affinity::matches(&pod.spec, node.before) => affinity::mismatch(&pod.spec, &node.after)
            .map(|rule| (Outcome::FailsOnKubeletRestart, Why::StopsMatching(rule, prospect()))),
        None => None,
    }
}

fn prospect_of(pod: &Pod, comparison: &Comparison, owners: &Owners) -> Prospect {
    let replacer = match pod.metadata.controller().map(|owner| owner.kind.as_str()) {
        _ if pod.is_per_node() => return None,
        None => Replacer::Nobody,
        Some("ReplicaSet" | "StatefulSet" | "ReplicationController") => Replacer::Controller,
        Some("Job") => Replacer::Job,
        Some(other) => Replacer::Other(other.into()),
    };
    let spec: &PodSpec = owners.workload_of(pod).map_or(&pod.spec, |workload| workload.spec());
    let claims = Vec::from_iter(pod.spec.named_claims().map(String::from));
    Some((replacer, comparison.refuge(&comparison.tenant(&pod.metadata.namespace, spec, &claims))))
}
