//! The chart, repository or manifest that an object comes from, and the values to change there.

use serde_json::Value;

use super::effects::Effect;
use crate::change::difference::{Difference, Part, spell};
use crate::change::plan::Plan;
use crate::change::warning::Concern;
use crate::objects::{Kind, LAST_APPLIED, Manager, Metadata, ObjectRef};
use crate::pool::Pool;

/// Where a published chart takes a pool's values from.
struct Chart {
    /// A label of its placeholders, or the value of one.
    mark: &'static str,
    priority: &'static str,
    replicas: &'static str,
    resources: &'static str,
    formula: Option<&'static str>,
}

const CHARTS: [Chart; 3] = [
    Chart {
        mark: "app.cluster-overprovisioner/deployment",
        priority: "priorityClassOverprovision.value",
        replicas: "deployments[].replicaCount",
        resources: "deployments[].resources",
        formula: None,
    },
    Chart {
        mark: "cluster-overprovisioner-op",
        priority: "op.priorityClasses.overprovision.value",
        replicas: "op.replicas",
        resources: "op.resources",
        formula: Some("defaultConfig"),
    },
    Chart {
        mark: "user-placeholder",
        priority: "scheduling.podPriority.userPlaceholderPriority",
        replicas: "scheduling.userPlaceholder.replicas",
        resources: "scheduling.userPlaceholder.resources",
        formula: None,
    },
];

pub fn name(plan: &mut Plan, pools: &[&Pool], object: &ObjectRef, live: &Value, effect: &Effect) {
    let (metadata, differences) = (Metadata::of_whole(live), &effect.differences);
    let is_class = object.kind == Kind::PriorityClass;
    let Some(manager) = metadata.manager() else {
        let applied = metadata.annotation(LAST_APPLIED).and_then(|text| text.parse::<Value>().ok());
        let stated: Vec<Difference> = differences
            .iter()
            .filter(|it| applied.as_ref().is_some_and(|applied| states(applied, &it.path)))
            .cloned()
            .collect();
        if !stated.is_empty() && plan.schedule.is_some() {
            plan.note(format!("{object} was applied from a manifest. Each `kubectl apply` of that upsets the schedule until the agent's next pass."));
        } else if !stated.is_empty() && !effect.is_deleted {
            let next = if is_class { "is refused" } else { "undoes this change" };
            let values = values(&stated, |_| None);
            plan.note(format!("{object} was applied from a manifest. The next `kubectl apply` {next}, unless that has {values}."));
        }
        return;
    };
    let stop = how_to_stop(&manager);
    if effect.is_deleted {
        return plan.warn(
            Concern::OtherWriter,
            format!("{object} is managed by {manager}, which may bring it back. Remove it there too.{stop}"),
        );
    }
    if differences.is_empty() {
        return;
    }
    if plan.schedule.is_some() {
        let field = if object.kind == Kind::ConfigMap { "data" } else { "spec.replicas" };
        return plan.warn(Concern::OtherWriter, format!("{object} is managed by {manager}, which may fight the schedule. Have it leave out or ignore {field}."));
    }
    let is_charted = metadata.helm().is_some() || metadata.label("helm.sh/chart").is_some();
    let values = values(differences, |it| chart_value(pools, object, it).filter(|_| is_charted));
    let source = if matches!(manager, Manager::Helm(_)) {
        "the release's values must give"
    } else {
        "its source must have"
    };
    plan.warn(Concern::OtherWriter, if is_class {
        format!("{object} is managed by {manager}, whose next run fails on these fields or puts them back, so {source} {values}.")
    } else {
        format!("{object} is managed by {manager}, which may undo this change. For it to last, {source} {values}.{stop}")
    });
}

/// Gives no command: it would name an object of another namespace, on the word of a label.
fn how_to_stop(manager: &Manager) -> &'static str {
    match manager {
        Manager::Helm(_) => "",
        Manager::Operator(_) => " Or stop that operator first.",
        Manager::ArgoCd(_) | Manager::Flux(_) => " Or suspend its sync first.",
    }
}

fn values(differences: &[Difference], chart_value: impl Fn(&Difference) -> Option<&'static str>) -> String {
    let value = |it: &Difference| {
        let key = chart_value(it).map_or_default(|key| format!(" (the chart's {key})"));
        format!("{}: {}{key}", it.field(), spell(&it.new))
    };
    differences.iter().map(value).collect::<Vec<_>>().join(", ")
}

fn chart_value(pools: &[&Pool], object: &ObjectRef, difference: &Difference) -> Option<&'static str> {
    let is_pool = |pool: &&&Pool| pool.workload.reference() == *object;
    let is_workload = matches!(object.kind, Kind::Deployment | Kind::StatefulSet);
    let labels = &pools.iter().find(|pool| !is_workload || is_pool(pool))?.workload.template.metadata.labels;
    let chart =
        CHARTS.iter().find(|it| labels.iter().any(|(key, value)| key == it.mark || value == it.mark))?;
    match object.kind {
        Kind::PriorityClass => difference.is_under("value").then_some(chart.priority),
        Kind::ConfigMap => chart.formula,
        _ if difference.is_under("replicas") => Some(chart.replicas),
        _ => difference.is_under("resources").then_some(chart.resources),
    }
}

/// Whether the manifest sets the field, or a text that holds it.
fn states(manifest: &Value, path: &[Part]) -> bool {
    match (manifest, path.first()) {
        (Value::Object(_), Some(Part::Field(key))) => states(&manifest[key], &path[1..]),
        (Value::Array(items), Some(Part::Named(name))) => {
            items.iter().any(|item| item["name"] == **name && states(item, &path[1..]))
        }
        _ => !manifest.is_null(),
    }
}
