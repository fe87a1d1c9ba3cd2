//! Names whoever else writes what a plan changes, and how to keep them from undoing it.

mod cron_jobs;
mod effects;
mod source;

use serde_json::Value;

use self::effects::Effect;
use super::difference::Part;
use super::plan::Plan;
use super::warning::Concern;
use crate::objects::managed_fields::{self, NOBODY};
use crate::objects::{HorizontalPodAutoscaler, Kind, Metadata, ObjectRef, Reference, ScaledObject};
use crate::pool::Pool;
use crate::snapshot::{Inquiry, Known, PastGap, Scope, Snapshot};

/// Names each CPA of another namespace whose permissions could not be reviewed.
pub fn name_unverified_cpas(plan: &mut Plan, pools: &[&Pool], consequence: &str) {
    for pool in pools {
        for cpa in pool.ignored_cpas.iter().filter(|cpa| cpa.review_error.is_some()) {
            plan.warn(Concern::CpaIgnored, format!("{}: {cpa}. {consequence}", pool.path()));
        }
    }
}

pub fn name_all(plan: &mut Plan, snapshot: &Snapshot, pools: &[&Pool]) {
    name_unverified_cpas(plan, pools, "If it may, it can undo this change.");
    for (object, effect) in effects::of(plan, pools) {
        snapshot.aside(|| name_for(plan, snapshot, pools, &object, &effect));
    }
}

fn name_for(plan: &mut Plan, snapshot: &Snapshot, pools: &[&Pool], object: &ObjectRef, effect: &Effect) {
    let scalers = if effect.is_resized { autoscalers(snapshot, object, effect) } else { Ok(Vec::new()) };
    let scalers_are_known = scalers.is_ok();
    scalers.into_iter().flatten().for_each(|text| plan.warn(Concern::OtherWriter, text));
    let Ok(live) = snapshot.inquire(Inquiry::Whole(object.clone())) else { return };
    if effect.is_resized || object.kind == Kind::ConfigMap {
        let jobs = cron_jobs::naming(snapshot, object, live).known_part();
        jobs.into_iter().for_each(|text| plan.warn(Concern::OtherWriter, text));
    }
    source::name(plan, pools, object, live, effect);
    let has_cpa = pools.iter().any(|pool| !pool.cpas.is_empty());
    name_field_managers(plan, object, live, effect, has_cpa, scalers_are_known);
}

fn autoscalers(snapshot: &Snapshot, workload: &ObjectRef, effect: &Effect) -> Known<Vec<String>> {
    let namespace = workload.namespace.as_str();
    let scaled_objects = snapshot.list::<ScaledObject>(Scope::within(namespace));
    let horizontal = snapshot.list::<HorizontalPodAutoscaler>(Scope::within(namespace));
    let is_it = |target: &Reference| {
        target.name == workload.name
            && workload.kind.name() == if target.kind.is_empty() { "Deployment" } else { &target.kind }
    };
    let goes_to_zero = effect.differences.iter().any(|it| it.is_under("replicas") && it.new == 0);

    let mut warnings = Vec::new();
    for autoscaler in horizontal?.into_iter().filter(|it| is_it(&it.spec.scale_target_ref)) {
        let name = &autoscaler.metadata.name;
        // KEDA would make it again.
        if autoscaler.metadata.controller().is_some_and(|owner| owner.kind == "ScaledObject")
            && scaled_objects.is_ok()
        {
            continue;
        }
        let consequence = if goes_to_zero { "It rests while they are 0" } else { "It may undo this change" };
        warnings.push(format!(
            "HorizontalPodAutoscaler {name} also sets the replicas of {workload}. {consequence}. To stop it: `{}`.",
            snapshot.kubectl(["delete", "hpa", name, "-n", namespace])
        ));
    }
    const PAUSED: &str = "autoscaling.keda.sh/paused";
    for ScaledObject { metadata, spec } in scaled_objects? {
        let name = &metadata.name;
        // With a count to pause at, it goes on setting that count.
        let (stop, held_at) =
            (format!("{PAUSED}=true"), metadata.annotation("autoscaling.keda.sh/paused-replicas"));
        let rests =
            held_at.map_or(metadata.annotation(PAUSED) == Some("true"), |count| goes_to_zero && count == "0");
        let release = held_at.map(|_| "autoscaling.keda.sh/paused-replicas-");
        let words = ["annotate", "--overwrite", "scaledobject", name, "-n", namespace, &stop]
            .into_iter()
            .chain(release);
        warnings.extend((is_it(&spec.scale_target_ref) && !rests).then(|| {
            format!(
                "KEDA's ScaledObject {name} also sets the replicas of {workload}, even up from 0, and will undo this change. To stop it: `{}`.",
                snapshot.kubectl(words)
            )
        }));
    }
    Ok(warnings)
}

/// A controller need leave no other trace than its entry in `managedFields`.
fn name_field_managers(
    plan: &mut Plan,
    object: &ObjectRef,
    live: &Value,
    effect: &Effect,
    has_cpa: bool,
    scalers_are_known: bool,
) {
    let replicas = ["spec", "replicas"].map(|key| Part::Field(key.into()));
    let paths =
        effect.differences.iter().map(|it| &it.path[..]).chain(effect.is_resized.then_some(&replicas[..]));
    let has_source = Metadata::of_whole(live).manager().is_some();
    for entry in
        managed_fields::entries(live).filter(|entry| paths.clone().any(|path| owns(&entry["fieldsV1"], path)))
    {
        let manager = entry["manager"].as_str().unwrap_or_default();
        let starts = |names: &[&str]| names.iter().any(|name| manager.starts_with(name));
        let is_person =
            starts(&["kubectl", "before-first-apply"]) || ["oc", "k9s", NOBODY].contains(&manager);
        let is_named = (has_source && starts(&["helm", "argocd", "kustomize-controller"]))
            || (scalers_are_known && starts(&["kube-controller-manager", "keda"]))
            || (has_cpa && starts(&["cluster-proportional-autoscaler"]));
        // Having written only once, at the start, it may as well be a person's tool.
        let is_creator = entry["operation"] == "Update"
            && entry["time"] == live["metadata"]["creationTimestamp"]
            && [
                &entry["fieldsV1"]["f:spec"]["f:selector"],
                &entry["fieldsV1"]["f:data"]["."],
                &entry["fieldsV1"]["f:value"],
                &entry["fieldsV1"]["f:spec"]["."],
            ]
            .iter()
            .any(|field| !field.is_null());
        let advice =
            "If that is a controller, it may undo this change: stop it, or make the change in its settings.";
        match (is_person || is_named, is_creator) {
            (true, _) => {}
            (_, true) if manager == "unknown" => {}
            (_, true) => plan.note(format!("{object} was created by {manager}. {advice}")),
            _ => plan.warn(
                Concern::OtherWriter,
                format!("{object} is also written by {manager}, as its managedFields show. {advice}"),
            ),
        }
    }
}

/// Whether this set of fields holds the one at `path`, or a value that contains it.
fn owns(fields: &Value, path: &[Part]) -> bool {
    let key = match path.first() {
        _ if fields.as_object().is_none_or(|below| below.is_empty()) => return !fields.is_null(),
        None | Some(Part::Index(_)) => return true,
        Some(Part::Field(key)) => format!("f:{key}"),
        Some(Part::Named(name)) => format!("k:{}", serde_json::json!({"name": name})),
    };
    owns(&fields[key], &path[1..])
}
