//! What a pod asks of its node, by the scheduler's formula.

use crate::objects::{Condition, Container, Pod, PodSpec, PodStatus, Requirements, ResourceList, Resources};

/// The requests of a pod that is yet to be made from this spec.
pub fn of_spec(spec: &PodSpec) -> Resources {
    total(spec, &PodStatus::default())
}

/// The requests of an existing pod, which a resize may hold above its spec.
pub fn of_pod(pod: &Pod) -> Resources {
    total(&pod.spec, &pod.status)
}

fn total(spec: &PodSpec, status: &PodStatus) -> Resources {
    let infeasible = Condition::find(&status.conditions, "PodResizePending")
        .map_or(status.resize == "Infeasible", |pending| pending.reason == "Infeasible");
    let resizable = |container: &Container| {
        let asked = asked(&container.resources);
        match status.container(&container.name) {
            Some(status) => {
                resized(asked, status.resources.as_ref(), &status.allocated_resources, infeasible)
            }
            None => asked,
        }
    };

    let mut running = Resources::default();
    let mut starting = Resources::default();
    for container in &spec.init_containers {
        if container.is_sidecar() {
            running.add(&resizable(container));
        } else {
            // It runs beside the sidecars that come before it.
            let mut beside_sidecars = asked(&container.resources);
            beside_sidecars.add(&running);
            starting.raise_to(&beside_sidecars);
        }
    }
    spec.containers.iter().for_each(|container| running.add(&resizable(container)));
    running.raise_to(&starting);

    let pod_level =
        resized(asked(&spec.resources), status.resources.as_ref(), &status.allocated_resources, infeasible);
    for name in spec.resources.requests.keys().chain(spec.resources.limits.keys()) {
        let hugepages = name.starts_with("hugepages-");
        // A pod-level limit stands in for its request only where the containers ask for none.
        let set = spec.resources.requests.contains_key(name) || hugepages || running.get(name) == 0;
        if set && (hugepages || name == "cpu" || name == "memory") {
            running.set(name, pod_level.get(name));
        }
    }
    running.add(&Resources::from(&spec.overhead));
    running.rounded()
}

/// The API server turns a limit without a request into the request when it creates a pod.
pub fn asked(resources: &Requirements) -> Resources {
    let amounts = resources.limits.iter().chain(&resources.requests);
    amounts.map(|(name, quantity)| (name.as_str(), quantity.nanos())).collect()
}

fn resized(
    asked: Resources,
    actual: Option<&Requirements>,
    allocated: &ResourceList,
    infeasible: bool,
) -> Resources {
    let Some(actual) = actual else { return asked };
    let mut held = if infeasible { Resources::default() } else { asked };
    held.raise_to(&Resources::from(&actual.requests));
    held.raise_to(&Resources::from(allocated));
    held
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn cpu(name: &str, amount: &str) -> Value {
        json!({"name": name, "resources": {"requests": {"cpu": amount}}})
    }

    fn sidecar(name: &str, amount: &str) -> Value {
        json!({"name": name, "restartPolicy": "Always", "resources": {"requests": {"cpu": amount}}})
    }

    #[test]
    fn specs_add_up_as_the_scheduler_adds_them() {
        let one = [cpu("a", "1")];
        for (spec, expected) in [
            (json!({"containers": [cpu("a", "1"), cpu("b", "2")]}), "cpu=3"),
            (json!({"containers": one, "initContainers": [cpu("i", "4"), cpu("j", "2")]}), "cpu=4"),
            (json!({"containers": one, "initContainers": [sidecar("s", "2"), cpu("i", "4")]}), "cpu=6"),
            (json!({"containers": one, "initContainers": [cpu("i", "2"), sidecar("s", "2")]}), "cpu=3"),
            (
                json!({"containers": one, "overhead": {"cpu": "250m", "memory": "1Mi"}}),
                "cpu=1250m,memory=1Mi",
            ),
            (
                json!({"containers": one, "resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 1}}),
                "cpu=5",
            ),
            (
                json!({"containers": one, "resources": {"limits": {"cpu": 4, "memory": "1Gi"}}}),
                "cpu=1,memory=1Gi",
            ),
            (json!({"containers": [{"resources": {"limits": {"a.io/gpu": 1}}}]}), "a.io/gpu=1"),
            (json!({"containers": [{"resources": {"limits": {"cpu": 2}, "requests": {"cpu": 0}}}]}), ""),
            (json!({"containers": [cpu("a", "100u"), cpu("b", "100u")]}), "cpu=1m"),
        ] {
            assert_eq!(of_spec(&from_value(spec.clone()).unwrap()).to_flag(), expected, "{spec}");
        }
    }

    #[test]
    fn a_resize_holds_the_larger_size_unless_it_is_infeasible() {
        for (asked, reason, expected) in
            [("1", "", "cpu=3"), ("8", "Deferred", "cpu=8"), ("8", "Infeasible", "cpu=3")]
        {
            let pod = json!({
                "spec": {"containers": [cpu("a", asked)]},
                "status": {
                    "conditions": [{"type": "PodResizePending", "reason": reason}],
                    "containerStatuses": [
                        {"name": "a", "resources": {"requests": {"cpu": 2}}, "allocatedResources": {"cpu": 3}},
                    ],
                },
            });
            assert_eq!(of_pod(&from_value(pod).unwrap()).to_flag(), expected, "{reason}");
        }
    }
}
