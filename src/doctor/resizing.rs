//! Vertical autoscaling and in-place resizes.

use super::exam::{Exam, Fault, Verdict, applies_if, found, names};
use super::nodes::pods_on;
use crate::capacity::room::Role;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{Condition, Container, Kind, ObjectRef, Resources, VerticalPodAutoscaler};
use crate::scheduling::{fit, requests};
use crate::snapshot::Scope;

fn may_shrink(vpa: &VerticalPodAutoscaler, container: &Container) -> bool {
    let policies = &vpa.spec.resource_policy.container_policies;
    let policy = [container.name.as_str(), "*"]
        .iter()
        .find_map(|name| policies.iter().find(|policy| policy.container_name == *name));
    let floor = policy.map_or_default(|policy| Resources::from(&policy.min_allowed));
    let controls = |name: &str| {
        policy
            .and_then(|it| it.controlled_resources.as_ref())
            .is_none_or(|names| names.iter().any(|it| it == name))
    };
    let asked = requests::asked(&container.resources);
    vpa.spec.update_policy.update_mode != "Off"
        && policy.is_none_or(|policy| policy.mode != "Off")
        && ["cpu", "memory"].iter().any(|name| controls(name) && floor.get(name) < asked.get(name))
}

pub fn vpa_shrinks<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    let mut vpas = exam.snapshot.list::<VerticalPodAutoscaler>(Scope::within(pool.namespace()))?;
    vpas.retain(|vpa| pool.is_target_of(&vpa.spec.target_ref));
    let (intended, mut shrunk) = (requests::of_spec(pool.spec()), pool.pods(exam.snapshot)?);
    shrunk.retain(|pod| {
        pod.is_active()
            && (!vpas.is_empty() || pod.metadata.annotations.keys().any(|key| key.starts_with("vpa")))
    });
    applies_if(!vpas.is_empty() || !shrunk.is_empty())?;
    shrunk.retain(|pod| fit::count(&fit::footprint(pod), &intended) == 0);
    let evidence = format!(
        "hold less than the template's {intended}: {}",
        names(&shrunk, |pod| format!("{} ({})", pod.metadata.name, requests::of_pod(pod)))
    );

    if let Some(vpa) =
        vpas.iter().find(|vpa| pool.spec().containers.iter().any(|container| may_shrink(vpa, container)))
    {
        let mode = Some(vpa.spec.update_policy.update_mode.as_str())
            .filter(|mode| !mode.is_empty())
            .unwrap_or("unset, which means Recreate");
        let already = if shrunk.is_empty() { String::new() } else { format!(" Some already {evidence}.") };
        let message = format!(
            "Its update mode is {mode}. Placeholders use nothing, so it shrinks those of {} to its minimum.{already}",
            pool.path()
        );
        let object = ObjectRef::of(Kind::VerticalPodAutoscaler, &vpa.metadata);
        let fix = exam.patch(&object, &serde_json::json!({"spec": {"updatePolicy": {"updateMode": "Off"}}}));
        return found([Fault::with_command(object, message, fix)]);
    }
    let fix = exam.kubectl(
        ["delete", "pod", "-n", pool.namespace()]
            .into_iter()
            .chain(shrunk.iter().map(|pod| pod.metadata.name.as_str())),
    );
    found((!shrunk.is_empty()).then(|| {
        Fault::with_command(pool.workload.reference(), format!("After a VPA, placeholders {evidence}."), fix)
    }))
}

pub fn resize_pending(exam: &Exam) -> Verdict {
    applies_if(!exam.capacities.is_empty())?;
    let mut faults = Vec::new();
    for (node, pod) in pods_on(exam, &exam.nodes()?)? {
        let reason = Condition::find(&pod.status.conditions, "PodResizePending")
            .map_or(&pod.status.resize, |pending| &pending.reason);
        if !matches!(reason.as_str(), "Deferred" | "Infeasible") {
            continue;
        }
        let room = exam.view.room(node)?;
        let without_placeholders =
            room.free_without(|it| it.role == Role::Placeholder || std::ptr::eq(it.pod, pod));
        let holder = room.occupants.iter().find(|it| it.role == Role::Placeholder && it.pod.is_bound());
        let object = format!("Pod {}", pod.metadata.path());
        let lead = format!(
            "Its resize is {reason} on {}. A resize preempts nothing, and VPA's InPlace mode never evicts.",
            node.name()
        );
        faults.push(
            match holder.filter(|_| {
                reason == "Deferred" && fit::count(&without_placeholders, &requests::of_spec(&pod.spec)) > 0
            }) {
                Some(holder) => {
                    let metadata = &holder.pod.metadata;
                    let fix = exam.kubectl(["delete", "pod", &metadata.name, "-n", &metadata.namespace]);
                    Fault::with_command(
                        object,
                        format!("{lead} Placeholder {} holds the room that it needs.", metadata.name),
                        fix,
                    )
                }
                None => Fault::with_advice(
                    object,
                    format!("{lead} No placeholder is in its way."),
                    "Ask for less, or recreate the pod on a node with more room.",
                ),
            },
        );
    }
    found(faults)
}
