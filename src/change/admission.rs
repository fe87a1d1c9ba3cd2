//! Whether the API server will take the placeholders that a change asks for. A workload's own dry run does not tell.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::plan::Plan;
use super::quota;
use super::warning::Concern;
use crate::objects::{Kind, Metadata, Namespace, ObjectRef, Pod, PodSpec, PreemptionPolicy, PriorityClass};
use crate::scheduling::priority::Priority;
use crate::snapshot::{Gap, Inquiry, Known, PastGap, Snapshot};

pub struct Trial<'a> {
    /// The Deployment or StatefulSet, with the template that it will have.
    pub workload: &'a Value,
    /// What its class will give, if the plan creates the class.
    pub new_class: Option<Priority>,
    /// The placeholders that go, each before its replacement comes.
    pub replaced: &'a [&'a Pod],
    /// How many come beside those.
    pub added: i32,
}

impl Trial<'_> {
    /// Refuses the change, so that no placeholder is lost. A policy may judge us and the workload's
    /// controller differently, so `force` sets its word aside, but no other.
    pub fn require(&self, plan: &mut Plan, snapshot: &Snapshot, force: bool) -> Result<()> {
        for pod in self.replaced {
            if let Some(volume) = pod.spec.volumes.iter().find(|volume| volume.source.ephemeral.is_some()) {
                let pod = pod.metadata.path();
                bail!("replacing pod {pod} would delete the claim of its ephemeral volume {}", volume.name);
            }
        }
        // One who may not try a pod can still make the change. Any other gap stops the plan.
        match snapshot.aside_if(Gap::is_forbidden, || self.refusal(snapshot)).known_part() {
            None => {}
            Some(refusal) if force && is_from_policy(&refusal) => {
                plan.warn(Concern::Forced, format!("Forced, although {}.", self.describe(&refusal)))
            }
            Some(refusal) => bail!("{}", self.describe(&refusal)),
        }
        Ok(())
    }

    /// For a change that costs no placeholder which it meant to keep.
    pub fn warn(&self, plan: &mut Plan, snapshot: &Snapshot) {
        if let Ok(Some(refusal)) = snapshot.aside(|| self.refusal(snapshot)) {
            plan.warn(Concern::PlaceholdersRefused, format!("As things stand, {}.", self.describe(&refusal)));
        }
    }

    fn describe(&self, refusal: &str) -> String {
        let [namespace, name] =
            ["namespace", "name"].map(|key| self.workload["metadata"][key].as_str().unwrap_or("?"));
        format!(
            "the server would refuse new placeholders of {namespace}/{name}: {}",
            refusal.trim_end_matches('.')
        )
    }

    fn refusal(&self, snapshot: &Snapshot) -> Known<Option<String>> {
        let mut pod = pod_of(self.workload, self.replaced.first().copied());
        let spec: PodSpec = PodSpec::deserialize(&pod["spec"]).ok().unwrap_or_default();
        if let Some(class) = self.new_class {
            if let Some(clash) = clash(&spec, class) {
                return Ok(Some(clash));
            }
            // The server would judge these by the class as it is now.
            let is_missing = snapshot.get::<PriorityClass>("", &spec.priority_class_name)?.is_none();
            for field in
                ["priority", "preemptionPolicy"].into_iter().chain(is_missing.then_some("priorityClassName"))
            {
                pod["spec"][field].take();
            }
        }
        let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
        let verdict = snapshot.inquire(Inquiry::Admission(pod.to_string()));
        let admitted = verdict.as_ref().ok().and_then(|pod| PodSpec::deserialize(pod.get("spec")?).ok());
        let refusal = verdict.map(refusal_in);
        let newcomer = quota::Newcomer {
            spec: admitted.as_ref().unwrap_or(&spec),
            is_admitted: admitted.is_some(),
            refusal: refusal.clone().ok().flatten().filter(|it| is_about_quota(it)),
        };
        let excess = quota::excess(snapshot, namespace, &newcomer, self.replaced, self.added);
        match (refusal, excess) {
            // The server counts the pod beside the one that it replaces, and not beside those that follow.
            (Ok(Some(refusal)), Ok(excess)) if is_about_quota(&refusal) => Ok(excess),
            (Ok(Some(refusal)), Err(gap)) if is_about_quota(&refusal) && self.added == 0 => Err(gap),
            (Ok(Some(refusal)), _) | (_, Ok(Some(refusal))) => Ok(Some(refusal)),
            (Err(gap), _) if gap.is_forbidden() => {
                self.pod_security_refusal(snapshot, namespace)?.map_or(Err(gap), |refusal| Ok(Some(refusal)))
            }
            (Err(gap), _) | (_, Err(gap)) => Err(gap),
            (Ok(None), Ok(None)) => Ok(None),
        }
    }

    /// For one who may not try a pod. The server warns of a workload whose pods would break a level.
    fn pod_security_refusal(&self, snapshot: &Snapshot, namespace: &str) -> Known<Option<String>> {
        let enforced = snapshot.get::<Namespace>("", namespace).ok().flatten();
        let Some(level) = enforced.and_then(|it| it.metadata.label("pod-security.kubernetes.io/enforce"))
        else {
            return Ok(None);
        };
        let kind = match self.workload["kind"].as_str() {
            Some("StatefulSet") => Kind::StatefulSet,
            // It does not exist yet, and the server warns when its creation is tried.
            Some("Job") => return Ok(None),
            _ => Kind::Deployment,
        };
        let object = ObjectRef::of(kind, &Metadata::of_whole(self.workload));
        let patch = json!({"spec": {"template": self.workload["spec"]["template"]}});
        let warnings = snapshot.inquire(Inquiry::Warnings(object, patch.to_string()))?.as_array();
        let start = format!("would violate PodSecurity \"{level}:");
        let mut warnings = warnings.into_iter().flatten().filter_map(Value::as_str);
        Ok(warnings.find(|it| it.starts_with(&start)).map(|it| it.replacen("would violate", "violates", 1)))
    }
}

/// Why the server would refuse a new pod of this workload right now.
pub fn refusal_now(snapshot: &Snapshot, workload: &Value) -> Known<Option<String>> {
    snapshot.inquire(Inquiry::Admission(pod_of(workload, None).to_string())).map(refusal_in)
}

fn refusal_in(verdict: &Value) -> Option<String> {
    verdict.as_str().map(|text| text.split_once("\" is forbidden: ").map_or(text, |(_, why)| why).to_owned())
}

fn is_about_quota(refusal: &str) -> bool {
    refusal.starts_with("exceeded quota:")
}

fn is_from_policy(refusal: &str) -> bool {
    ["admission webhook", "ValidatingAdmissionPolicy", "security context constraint"]
        .iter()
        .any(|source| refusal.contains(source))
}

/// Admission refuses a pod that states another priority or policy than its class has.
fn clash(spec: &PodSpec, class: Priority) -> Option<String> {
    let value = spec.priority.filter(|value| *value != class.value);
    let policy = Some(&spec.preemption_policy)
        .filter(|policy| !policy.is_empty() && PreemptionPolicy::of(policy) != class.preemption_policy);
    let field =
        value.map(|it| format!("priority: {it}")).or(policy.map(|it| format!("preemptionPolicy: {it}")))?;
    Some(format!("the template sets spec.{field}, which the class will not have; remove that field first"))
}

/// The pod that the workload's controller would ask for.
fn pod_of(workload: &Value, sibling: Option<&Pod>) -> Value {
    let (metadata, template) = (&workload["metadata"], &workload["spec"]["template"]);
    let name = format!("{:.50}-trial", metadata["name"].as_str().unwrap_or_default().replace('.', "-"));
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
        "namespace": metadata["namespace"],
        "name": name,
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
    }});
    // Some policies allow only pods that have a controller.
    let [kind, owner, uid] = match sibling.and_then(|pod| pod.metadata.controller()) {
        Some(owner) => [&owner.kind, &owner.name, &owner.uid].map(|text| json!(text)),
        None => [&workload["kind"], &metadata["name"], &metadata["uid"]].map(Value::clone),
    };
    if !uid.is_null() {
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": uid, "controller": true}]);
    }
    let mut volumes = pod["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    for claim in workload["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let volume = &claim["metadata"]["name"];
        volumes.retain(|other| other["name"] != *volume);
        volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": volume}}));
    }
    pod["spec"]["volumes"] = volumes.into();
    pod
}
