//! Changes which nodes a pool uses, and which its CPA counts.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::settings::Settings;
use crate::capacity::served::{Ground, Starts};
use crate::capacity::start::{Start, StartChoice};
use crate::capacity::view::View;
use crate::capacity::zones;
use crate::change::plan::{Edit, Plan};
use crate::change::warning::Concern;
use crate::change::{containers, placement};
use crate::objects::{PodSpec, Selector, ZONE_LABEL};
use crate::pool::Pool;
use crate::scheduling::affinity;
use crate::snapshot::{Inquiry, Snapshot};

/// Edits the workload's template. Returns the objections to the new nodes.
pub fn set(
    plan: &mut Plan,
    snapshot: &Snapshot,
    pool: &Pool,
    workload: &mut Value,
    settings: &Settings,
) -> Result<Vec<String>> {
    let pinned = zones::pinned(pool.spec());
    if settings.selector.is_none() && settings.zones.as_ref().is_none_or(|zones| *zones == pinned) {
        return Ok(Vec::new());
    }
    let zones = settings.zones.as_ref().unwrap_or(&pinned);
    let siblings = workload["spec"]["selector"].clone();
    let spec = &mut workload["spec"]["template"]["spec"];
    let present = affinity::label_selectors(pool.spec());
    let alternatives = match &settings.selector {
        Some(selector) if selector.requirements().is_empty() => {
            bail!("-l is empty; give a label that the pool's nodes have")
        }
        Some(selector) => vec![selector.clone()],
        None => {
            let mut terms =
                pool.spec().affinity.node_affinity.required.iter().flat_map(|it| &it.node_selector_terms);
            if terms.any(|term| !term.match_fields.is_empty()) {
                bail!("{} chooses nodes by name; give their labels with -l too", pool.path());
            }
            present
                .iter()
                .map(|it| it.requirements().iter().filter(|rule| rule.key != ZONE_LABEL).cloned().collect())
                .collect()
        }
    };
    let alternatives: Vec<Selector> =
        alternatives.iter().map(|it| placement::within_zones(it, zones)).collect();
    if alternatives != present {
        let restricts = alternatives.iter().all(|it| !it.requirements().is_empty());
        let required = "requiredDuringSchedulingIgnoredDuringExecution";
        spec["nodeSelector"] = Value::Null;
        spec["affinity"]["nodeAffinity"][required] =
            if restricts { placement::node_affinity(&alternatives)[required].take() } else { Value::Null };
        spec["affinity"] = containers::tidy(spec["affinity"].take());
    }
    if *zones != pinned {
        let others = spec["topologySpreadConstraints"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["topologyKey"] != ZONE_LABEL)
            .cloned();
        spec["topologySpreadConstraints"] =
            others.chain([placement::zone_spread(&siblings, zones)]).collect();
    }
    plan.notes.extend((!zones.is_empty()).then(|| placement::describe_zones(zones)));
    Ok(placement::objections(snapshot, &PodSpec::deserialize(&*spec)?, zones))
}

/// Has each CPA count the nodes of this spec, where it is the pool's alone and counts only some nodes.
pub fn retarget_cpas(plan: &mut Plan, snapshot: &Snapshot, pool: &Pool, spec: &PodSpec) -> Result<()> {
    let selectors = affinity::label_selectors(spec);
    for cpa in pool.cpas.iter().filter(|cpa| {
        cpa.node_selector().is_ok_and(|it| !it.requirements().is_empty() && !selectors.contains(&it))
    }) {
        let reference = cpa.workload.reference();
        let old =
            &snapshot.inquire(Inquiry::Whole(reference.clone()))?["spec"]["template"]["spec"]["containers"];
        let is_its_own =
            cpa.target_names().len() == 1 && !cpa.has_company() && !cpa.workload.has_paused_rollouts();
        match &selectors[..] {
            [only]
                if is_its_own
                    && let Some(new) = containers::with_flag(old, "--nodelabels", &only.to_string()) =>
            {
                plan.patch(
                    reference.kind,
                    cpa.workload.metadata,
                    [Edit::new(&["spec", "template", "spec", "containers"], old.clone(), new)],
                );
            }
            _ => plan.warn(
                Concern::CpaCountsOtherNodes,
                format!(
                    "CPA {} goes on counting the old nodes. Change its --nodelabels by hand.",
                    cpa.path()
                ),
            ),
        }
    }
    Ok(())
}

/// The objection for each start that could not run on the nodes of this placeholder: of those `given`, or else of those served.
pub fn left_behind(view: &View, pool: &Pool, placeholder: &PodSpec, given: &[Start]) -> Result<Vec<String>> {
    let moves = affinity::label_selectors(placeholder) != affinity::label_selectors(pool.spec());
    let served = if given.is_empty() && moves {
        Starts::of(view, pool, &StartChoice::default())??.served
    } else {
        Vec::new()
    };
    let mut objections = Vec::new();
    for start in given.iter().chain(&served).filter(|start| start.source.is_some()) {
        let can_run = Ground::of(view.snapshot, placeholder)?.is_meant(&start.spec)?;
        objections.extend((!can_run).then(|| format!("{} cannot run on the pool's nodes", start.name())));
    }
    Ok(objections)
}
