//! Manifests given with `-f`, before they are applied.

use serde_json::Value;

use super::exam::{Exam, Fault, Verdict, applies_if, found};
use crate::objects::PriorityClass;
use crate::scheduling::priority::Priority;
use crate::snapshot::Inquiry;

/// A kind, a field that it does not have, and the right one.
const MISTAKES: [(&str, &str, &str); 4] = [
    (
        "NodePool",
        "terminationGracePeriodSeconds",
        "spec.template.spec.terminationGracePeriod, a duration such as 30m",
    ),
    ("WorkspaceTemplate", "idleShutdownTimeoutMinutes", "spec.defaultIdleShutdown.idleTimeoutInMinutes"),
    ("WorkspaceTemplate", "minTimeoutMinutes", "spec.idleShutdownOverrides.minIdleTimeoutInMinutes"),
    ("WorkspaceTemplate", "maxTimeoutMinutes", "spec.idleShutdownOverrides.maxIdleTimeoutInMinutes"),
];

fn describe((file, manifest): &(String, Value)) -> String {
    format!(
        "{} {} in {file}",
        manifest["kind"].as_str().unwrap_or("?"),
        manifest["metadata"]["name"].as_str().unwrap_or("?")
    )
}

fn has_key(value: &Value, key: &str) -> bool {
    value
        .as_object()
        .is_some_and(|fields| fields.contains_key(key) || fields.values().any(|inner| has_key(inner, key)))
}

pub fn rejected(exam: &Exam) -> Verdict {
    let manifests = &exam.request.manifests;
    applies_if(!manifests.is_empty())?;
    let brings = |namespace: &Value| {
        manifests.iter().any(|(_, it)| it["kind"] == "Namespace" && it["metadata"]["name"] == *namespace)
    };
    found(manifests.iter().filter_map(|entry @ (_, manifest)| {
        let mut tried = manifest.clone();
        // The namespace may not exist until these manifests are applied.
        if manifest["metadata"].is_object()
            && (manifest["metadata"]["namespace"].is_null() || brings(&manifest["metadata"]["namespace"]))
        {
            tried["metadata"]["namespace"] =
                exam.request.namespace.as_ref().unwrap_or(&exam.snapshot.origin.namespace).as_str().into();
        }
        let refusal = exam.snapshot.inquire(Inquiry::DryRun(tried.to_string())).ok().and_then(Value::as_str);
        let known = MISTAKES
            .iter()
            .filter(|(kind, field, _)| manifest["kind"] == *kind && has_key(&manifest["spec"], field));
        let corrections: Vec<String> =
            known.map(|(_, wrong, right)| format!("Replace {wrong} with {right}.")).collect();
        let message = match refusal {
            Some(refusal) => format!("The server refuses it: {refusal}"),
            None if corrections.is_empty() => return None,
            None => "It has a field that its kind does not have.".into(),
        };
        let advice = if corrections.is_empty() {
            "Correct what the message names.".into()
        } else {
            corrections.join(" ")
        };
        Some(Fault::with_advice(describe(entry), message, advice))
    }))
}

pub fn idle_detection(exam: &Exam) -> Verdict {
    applies_if(!exam.request.manifests.is_empty())?;
    found(exam.request.manifests.iter().filter_map(|entry @ (_, manifest)| {
        let field = match manifest["kind"].as_str()? {
            "WorkspaceTemplate" => "defaultIdleShutdown",
            "Workspace" => "idleShutdown",
            _ => return None,
        };
        let shutdown = &manifest["spec"][field];
        let message = format!("spec.{field} is enabled without detection.httpGet, so idleness is never seen and the node is never released.");
        let advice = "For SageMaker Distribution JupyterLab, add detection: {httpGet: {path: /api/idle, port: 8888, scheme: HTTP}}.";
        (shutdown["enabled"] == true && shutdown["detection"]["httpGet"].is_null()).then(|| Fault::with_advice(describe(entry), message, advice))
    }))
}

pub fn immutable_priority(exam: &Exam) -> Verdict {
    applies_if(!exam.request.manifests.is_empty())?;
    let mut faults = Vec::new();
    for entry in exam.request.manifests.iter().filter(|(_, manifest)| manifest["kind"] == "PriorityClass") {
        let Ok(class) = serde_json::from_value::<PriorityClass>(entry.1.clone()) else { continue };
        let Some(live) = exam
            .snapshot
            .all::<PriorityClass>()?
            .into_iter()
            .find(|live| live.metadata.name == class.metadata.name)
        else {
            continue;
        };
        let (old, new) = (Priority::of_class(live), Priority::of_class(&class));
        let (value, policy) = (new.value.to_string(), new.preemption_policy.to_string());
        let message = format!(
            "It changes the live class from {}, {} to {value}, {policy}. The server refuses that.",
            old.value, old.preemption_policy
        );
        let fix = exam.warmpool([
            "recreate-priorityclass",
            &class.metadata.name,
            "--value",
            &value,
            "--preemption-policy",
            &policy,
        ]);
        faults.extend((old != new).then(|| Fault::with_command(describe(entry), message, fix)));
    }
    found(faults)
}
