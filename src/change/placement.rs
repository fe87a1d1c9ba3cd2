//! The fields that keep placeholders on chosen nodes, and in each of some zones.

use serde_json::{Value, json};

use super::plan;
use crate::objects::{PodSpec, Requirement, Selector, ZONE_LABEL};
use crate::snapshot::{AskAll, Snapshot};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// The selector, with these zones in place of any that it has.
pub fn within_zones(selector: &Selector, zones: &[String]) -> Selector {
    let own =
        selector.requirements().iter().filter(|rule| zones.is_empty() || rule.key != ZONE_LABEL).cloned();
    own.chain((!zones.is_empty()).then(|| Requirement {
        key: ZONE_LABEL.into(),
        operator: "In".into(),
        values: zones.into(),
    }))
    .collect()
}

pub fn node_affinity(alternatives: &[Selector]) -> Value {
    let terms = alternatives.iter().map(|selector| json!({"matchExpressions": selector.requirements()}));
    json!({REQUIRED: {"nodeSelectorTerms": Value::from_iter(terms)}})
}

/// With no zone named it is only a wish, since a hard rule leaves placeholders Pending while one zone has no capacity.
pub fn zone_spread(siblings: &Value, zones: &[String]) -> Value {
    let mut spread = json!({"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": siblings});
    if !zones.is_empty() {
        // Without a least number, a zone with no node would not count, and would never get one.
        (spread["whenUnsatisfiable"], spread["minDomains"]) = ("DoNotSchedule".into(), zones.len().into());
    }
    spread
}

/// Why a placeholder of this spec could never get a node, in each of the zones or at all.
pub fn objections(snapshot: &Snapshot, spec: &PodSpec, zones: &[String]) -> Vec<String> {
    let places: Vec<Option<&String>> =
        if zones.is_empty() { vec![None] } else { zones.iter().map(Some).collect() };
    plan::objections(snapshot, "whether the placeholders can get nodes", || {
        let supplied =
            places.iter().map(|zone| crate::capacity::zones::can_supply(snapshot, spec, *zone)).ask_all()?;
        let lacking = places.iter().zip(supplied).filter(|(_, is_supplied)| !is_supplied);
        Ok(Vec::from_iter(lacking.map(|(zone, _)| {
            format!(
                "no node and no NodePool would take a placeholder{}",
                zone.map_or_default(|it| format!(" in zone {it}"))
            )
        })))
    })
}

pub fn describe_zones(zones: &[String]) -> String {
    if let [zone] = zones {
        return format!("Keeps its placeholders in {zone}.");
    }
    format!(
        "Keeps a placeholder in each of {}, and in no other zone. While one of them has no capacity, the others get one each at most.",
        zones.join(", ")
    )
}
