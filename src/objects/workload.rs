//! One view of all the kinds that make pods.

use super::apps::{ClaimRetention, Job};
use super::kind::{Kind, Object, Resource};
use super::meta::{Condition, Metadata};
use super::pod_spec::{PodSpec, PodTemplate};
use super::reference::ObjectRef;
use super::selector::LabelSelector;

/// Any object that makes pods from a template.
#[derive(Clone, Copy, Debug)]
pub struct Workload<'a> {
    pub kind: Kind,
    pub metadata: &'a Metadata,
    pub template: &'a PodTemplate,
    object: &'a Object,
}

impl<'a> Workload<'a> {
    pub fn of(object: &'a Object) -> Option<Self> {
        let template = match object {
            Object::Deployment(deployment) => &deployment.spec.template,
            Object::StatefulSet(set) => &set.spec.template,
            Object::ReplicaSet(set) => &set.spec.template,
            Object::ReplicationController(controller) => &controller.spec.template,
            Object::DaemonSet(set) => &set.spec.template,
            Object::Job(job) => &job.spec.template,
            Object::CronJob(job) => &job.spec.job_template.spec.template,
            _ => return None,
        };
        Some(Self { kind: object.kind(), metadata: object.metadata(), template, object })
    }

    pub fn spec(&self) -> &'a PodSpec {
        &self.template.spec
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::of(self.kind, self.metadata)
    }

    /// The replicas asked for. The API server's default is 1.
    pub fn replicas(&self) -> i32 {
        let asked = match self.object {
            Object::Deployment(deployment) => deployment.spec.replicas,
            Object::StatefulSet(set) => set.spec.replicas,
            Object::ReplicaSet(set) => set.spec.replicas,
            Object::ReplicationController(controller) => controller.spec.replicas,
            _ => None,
        };
        asked.unwrap_or(1)
    }

    pub fn selector(&self) -> Option<&'a LabelSelector> {
        match self.object {
            Object::Deployment(deployment) => Some(&deployment.spec.selector),
            Object::StatefulSet(set) => Some(&set.spec.selector),
            Object::ReplicaSet(set) => Some(&set.spec.selector),
            Object::DaemonSet(set) => Some(&set.spec.selector),
            _ => None,
        }
    }

    /// Whether `kubectl rollout pause` keeps a new template from its pods.
    pub fn has_paused_rollouts(&self) -> bool {
        matches!(self.object, Object::Deployment(deployment) if deployment.spec.paused)
    }

    /// The claims that a StatefulSet makes for its pod of this number.
    pub fn claims_of(&self, ordinal: i32) -> Vec<String> {
        let Object::StatefulSet(set) = self.object else { return Vec::new() };
        set.spec
            .volume_claim_templates
            .iter()
            .map(|it| format!("{}-{}-{ordinal}", it.metadata.name, set.metadata.name))
            .collect()
    }

    pub fn has_claim_templates(&self) -> bool {
        self.claim_retention().is_some()
    }

    /// What becomes of the claims that a StatefulSet makes, if it makes any.
    pub fn claim_retention(&self) -> Option<&'a ClaimRetention> {
        let Object::StatefulSet(set) = self.object else { return None };
        (!set.spec.volume_claim_templates.is_empty())
            .then_some(&set.spec.persistent_volume_claim_retention_policy)
    }

    pub fn ready_replicas(&self) -> i32 {
        match self.object {
            Object::Deployment(deployment) => deployment.status.ready_replicas,
            Object::StatefulSet(set) => set.status.ready_replicas,
            _ => 0,
        }
    }

    /// Whether its controller has acted on the latest spec.
    pub fn is_observed(&self) -> bool {
        match self.object {
            Object::Deployment(deployment) => {
                deployment.status.observed_generation >= self.metadata.generation
            }
            Object::StatefulSet(set) => set.status.observed_generation >= self.metadata.generation,
            _ => true,
        }
    }

    /// Why the API server refuses a Deployment's pods.
    pub fn replica_failure(&self) -> Option<&'a str> {
        let Object::Deployment(deployment) = self.object else { return None };
        let mut conditions = deployment.status.conditions.iter();
        conditions.find(|c| c.r#type == "ReplicaFailure" && c.status == "True").map(|c| c.message.as_str())
    }

    /// Why it refuses the ReplicaSet for a Deployment's latest template.
    pub fn replica_set_failure(&self) -> Option<&'a str> {
        let Object::Deployment(deployment) = self.object else { return None };
        let mut conditions = deployment.status.conditions.iter();
        conditions.find(|it| it.reason == "ReplicaSetCreateError").map(|it| it.message.as_str())
    }

    pub fn as_job(&self) -> Option<&'a Job> {
        Job::of(self.object)
    }

    /// A Job that will make no more pods.
    pub fn is_finished(&self) -> bool {
        let Object::Job(job) = self.object else { return false };
        ["Complete", "Failed"].iter().any(|name| Condition::holds(&job.status.conditions, name))
    }
}
