//! Which ResourceQuotas a pod counts against, and for how much.

use super::requests;
use crate::objects::quantity::UNIT;
use crate::objects::{PodSpec, Requirement, Requirements, ResourceQuota, Resources};

/// A pod must be in every scope that the quota names. Placeholders have no deadline.
pub fn covers(quota: &ResourceQuota, spec: &PodSpec) -> bool {
    let asked = requests::of_spec(spec);
    let is_best_effort = asked.get("cpu") == 0 && asked.get("memory") == 0;
    let class = Some(spec.priority_class_name.as_str()).filter(|name| !name.is_empty());
    let is_in = |scope: &str, operator: &str, values: &[String]| match scope {
        "NotTerminating" => true,
        "BestEffort" => is_best_effort,
        "NotBestEffort" => !is_best_effort,
        "PriorityClass" => {
            Requirement { key: String::new(), operator: operator.into(), values: values.into() }.admits(class)
        }
        _ => false,
    };
    let rules = &quota.spec.scope_selector.match_expressions;
    quota.spec.scopes.iter().all(|scope| is_in(scope, "Exists", &[]))
        && rules.iter().all(|rule| is_in(&rule.scope_name, &rule.operator, &rule.values))
}

/// What one pod uses, under each name that a quota can limit.
pub fn charge(spec: &PodSpec) -> Resources {
    let mut at_limits = spec.clone();
    let containers = at_limits.containers.iter_mut().chain(&mut at_limits.init_containers);
    let all = containers.map(|container| &mut container.resources).chain([&mut at_limits.resources]);
    all.for_each(|Requirements { requests, .. }| requests.clear());

    let mut charge = Resources::from_iter([("pods", UNIT), ("count/pods", UNIT)]);
    for (name, amount) in requests::of_spec(spec).iter() {
        charge.set(name, amount);
        charge.set(&format!("requests.{name}"), amount);
    }
    requests::of_spec(&at_limits)
        .iter()
        .for_each(|(name, amount)| charge.set(&format!("limits.{name}"), amount));
    charge
}
