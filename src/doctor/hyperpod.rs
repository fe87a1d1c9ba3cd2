//! What only `aws sagemaker describe-cluster` shows.

use serde_json::Value;

use super::exam::{Exam, Fault, Skip, Verdict, applies_if, found, names};
use crate::objects::{HyperpodNodeClass, NODEPOOL_LABEL, Node, NodeClaim, NodePool, Selector};
use crate::snapshot::{Cause, Gap, Inquiry, Scope, Subject};
use crate::text;

const GROUP_LABEL: &str = "sagemaker.amazonaws.com/instance-group-name";

fn description<'a>(exam: &Exam<'a>) -> Result<&'a Value, Skip> {
    let Some(cluster) = &exam.request.hyperpod else {
        applies_if(
            exam.nodepools()?
                .iter()
                .any(|nodepool| nodepool.spec.template.spec.node_class_ref.kind == "HyperpodNodeClass"),
        )?;
        return Err(exam
            .snapshot
            .note(Gap::new(
                Subject::Other("the SageMaker API"),
                Cause::NotAsked("pass --hyperpod-cluster".into()),
            ))
            .into());
    };
    Ok(exam.snapshot.inquire(Inquiry::Hyperpod(cluster.clone()))?)
}

/// Each NodePool with the instance groups of its NodeClass.
fn groups<'a>(exam: &Exam<'a>) -> Result<Vec<(&'a NodePool, Vec<&'a Value>)>, Skip> {
    let described = description(exam)?["InstanceGroups"].as_array().map_or(&[][..], Vec::as_slice);
    let classes = exam.snapshot.all::<HyperpodNodeClass>()?;
    let with_groups = |nodepool: &'a NodePool| {
        let class = classes
            .iter()
            .find(|class| class.metadata.name == nodepool.spec.template.spec.node_class_ref.name)?;
        Some((
            nodepool,
            described
                .iter()
                .filter(|group| class.spec.instance_groups.iter().any(|it| it == name(group)))
                .collect(),
        ))
    };
    Ok(exam.nodepools()?.into_iter().filter_map(with_groups).collect())
}

fn name(group: &Value) -> &str {
    group["InstanceGroupName"].as_str().unwrap_or_default()
}

pub fn autoscaling(exam: &Exam) -> Verdict {
    let cluster = description(exam)?;
    let word = |value: &Value| value.as_str().unwrap_or("not set").to_owned();
    let (scaling, mut problems) = (&cluster["AutoScaling"], Vec::new());
    if scaling["Status"] != "InService" || scaling["Mode"] == "Disable" {
        let failure = scaling["FailureMessage"].as_str().map_or_default(|message| format!(" ({message})"));
        problems.push(format!(
            "AutoScaling.Status is {} with Mode {}{failure}",
            word(&scaling["Status"]),
            word(&scaling["Mode"])
        ));
    }
    if cluster["NodeProvisioningMode"] != "Continuous" {
        problems.push(format!("NodeProvisioningMode is {}", word(&cluster["NodeProvisioningMode"])));
    }
    let advice = "Turn on Karpenter autoscaling for the cluster. It needs Continuous provisioning.";
    let message = format!("{}, so no node is added for a placeholder.", problems.join(", and "));
    found((!problems.is_empty()).then(|| {
        Fault::with_advice(format!("HyperPod cluster {}", word(&cluster["ClusterName"])), message, advice)
    }))
}

pub fn deep_health_checks(exam: &Exam) -> Verdict {
    let checked = groups(exam)?
        .into_iter()
        .flat_map(|(_, groups)| groups)
        .filter(|group| !group["OnStartDeepHealthChecks"][0].is_null());
    found(checked.map(|group| {
        let message = format!(
            "It has OnStartDeepHealthChecks {}, which Karpenter does not support.",
            group["OnStartDeepHealthChecks"]
        );
        Fault::with_advice(
            format!("Instance group {}", name(group)),
            message,
            "Remove the checks from the group with `aws sagemaker update-cluster`.",
        )
    }))
}

pub fn foreign_nodes(exam: &Exam) -> Verdict {
    let mut faults = Vec::new();
    for group in groups(exam)?.into_iter().flat_map(|(_, groups)| groups) {
        let nodes =
            exam.snapshot.list::<Node>(Scope::all().labelled(Selector::equals(GROUP_LABEL, name(group))))?;
        let (made, others): (Vec<&Node>, Vec<&Node>) =
            nodes.iter().partition(|node| node.metadata.label(NODEPOOL_LABEL).is_some());
        // An instance counts in its group before its node has joined.
        let joining = exam
            .snapshot
            .all::<NodeClaim>()?
            .into_iter()
            .filter(|claim| claim.status.node_name.is_empty())
            .count();
        let instances =
            usize::try_from(group["CurrentCount"].as_u64().unwrap_or(0)).unwrap_or(0).max(nodes.len());
        if let foreign @ 1.. = instances.saturating_sub(made.len() + joining) {
            let listed = if others.is_empty() {
                String::new()
            } else {
                format!(" ({})", names(&others, |node| node.name().into()))
            };
            let message = format!(
                "It has {} that Karpenter did not make{listed}, and will remove.",
                text::count(foreign, "node")
            );
            faults.push(Fault::with_advice(
                format!("Instance group {}", name(group)),
                message,
                "Move their work to a group outside the NodeClass.",
            ));
        }
    }
    found(faults)
}

pub fn spot(exam: &Exam) -> Verdict {
    let lacks_spot = |(nodepool, groups): &(&NodePool, Vec<&Value>)| {
        let mut rules = nodepool.spec.template.spec.requirements.iter();
        rules.any(|rule| {
            rule.key == "karpenter.sh/capacity-type" && rule.operator == "In" && rule.admits(Some("spot"))
        }) && groups.iter().all(|group| group["CapacityRequirements"]["Spot"].is_null())
    };
    found(groups(exam)?.into_iter().filter(lacks_spot).map(|(nodepool, _)| {
        let (message, advice) = (
            "It asks for spot capacity, and no instance group of its NodeClass offers any.",
            "Add a Spot group to the NodeClass, or ask for on-demand.",
        );
        Fault::with_advice(format!("NodePool {}", nodepool.metadata.name), message, advice)
    }))
}
