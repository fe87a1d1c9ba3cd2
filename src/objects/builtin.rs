//! The other built-in kinds that are read.

use std::collections::BTreeMap;

use super::meta::{Labels, Metadata, Time, Timestamp};
use super::pod_spec::{NodeSelector, Toleration};
use super::resources::ResourceList;
use super::selector::{LabelSelector, Requirement};
use super::slim::{json_structs, protobuf_structs};

json_structs! {
    struct PriorityClass {
        metadata: Metadata,
        value: i32,
        global_default: bool,
        preemption_policy: String,
    }

    struct RuntimeClass {
        metadata: Metadata,
        overhead: Overhead,
        scheduling: RuntimeScheduling,
    }

    struct Overhead {
        pod_fixed: ResourceList,
    }

    struct RuntimeScheduling {
        node_selector: Labels,
        tolerations: Vec<Toleration>,
    }

    struct Namespace {
        metadata: Metadata,
    }

    struct Service {
        metadata: Metadata,
        spec: ServiceSpec,
    }

    struct ServiceSpec {
        ports: Vec<ServicePort>,
    }

    struct ServicePort {
        name: String,
        port: u16,
    }

    struct Lease {
        metadata: Metadata,
        spec: LeaseSpec,
    }

    struct LeaseSpec {
        renew_time: String,
    }

    struct ServiceAccount {
        metadata: Metadata,
    }

    struct Role {
        metadata: Metadata,
    }

    struct ClusterRole {
        metadata: Metadata,
        aggregation_rule: AggregationRule,
    }

    struct AggregationRule {
        cluster_role_selectors: Vec<LabelSelector>,
    }

    struct RoleBinding {
        metadata: Metadata,
        subjects: Vec<Reference>,
        role_ref: Reference,
    }

    struct ClusterRoleBinding {
        metadata: Metadata,
        subjects: Vec<Reference>,
        role_ref: Reference,
    }

    struct ConfigMap {
        metadata: Metadata,
        data: BTreeMap<String, String>,
    }

    struct Event {
        metadata: Metadata,
        involved_object: Reference,
        reason: String,
        message: String,
        related: Reference,
        first_timestamp: Time,
        last_timestamp: Time,
    }

    struct HorizontalPodAutoscaler {
        metadata: Metadata,
        spec: HorizontalPodAutoscalerSpec,
    }

    struct HorizontalPodAutoscalerSpec {
        scale_target_ref: Reference,
    }

    struct LimitRange {
        metadata: Metadata,
        spec: LimitRangeSpec,
    }

    struct LimitRangeSpec {
        limits: Vec<LimitRangeItem>,
    }

    struct LimitRangeItem {
        r#type: String,
        default: ResourceList,
        default_request: ResourceList,
        max: ResourceList,
        min: ResourceList,
    }

    struct PersistentVolumeClaim {
        metadata: Metadata,
        spec: ClaimSpec,
    }

    struct ClaimSpec {
        storage_class_name: String,
    }

    struct StorageClass {
        metadata: Metadata,
        provisioner: String,
        volume_binding_mode: String,
        allowed_topologies: Vec<TopologyTerm>,
    }

    struct TopologyTerm {
        match_label_expressions: Vec<Requirement>,
    }

    struct ControllerRevision {
        metadata: Metadata,
    }

    struct ResourceQuota {
        metadata: Metadata,
        spec: ResourceQuotaSpec,
        status: ResourceQuotaStatus,
    }

    struct ResourceQuotaSpec {
        hard: ResourceList,
        scopes: Vec<String>,
        scope_selector: ScopeSelector,
    }

    struct ScopeSelector {
        match_expressions: Vec<ScopeRequirement>,
    }

    struct ScopeRequirement {
        scope_name: String,
        operator: String,
        values: Vec<String>,
    }

    struct ResourceQuotaStatus {
        used: ResourceList,
    }

    struct PodDisruptionBudget {
        metadata: Metadata,
        spec: PodDisruptionBudgetSpec,
        status: PodDisruptionBudgetStatus,
    }

    struct PodDisruptionBudgetSpec {
        selector: Option<LabelSelector>,
        min_available: serde_json::Value,
        max_unavailable: serde_json::Value,
unhealthy_pod_eviction_policy: String,
    }

    struct PodDisruptionBudgetStatus {
        disruptions_allowed: i32,
    }
}

protobuf_structs! {
    struct Reference {
        #[prost(string, tag = "1")] kind: String,
        #[prost(string, tag = "2")] namespace: String,
        #[prost(string, tag = "3")] name: String,
        #[prost(string, tag = "4")] uid: String,
    }

    struct PersistentVolume {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: PersistentVolumeSpec,
        #[prost(message, required, tag = "3")] status: PersistentVolumeStatus,
    }

    struct PersistentVolumeSpec {
        #[prost(string, repeated, tag = "3")] access_modes: Vec<String>,
        #[prost(message, required, tag = "4")] claim_ref: Reference,
        #[prost(string, tag = "6")] storage_class_name: String,
        #[prost(message, required, tag = "9")] node_affinity: VolumeNodeAffinity,
    }

    struct VolumeNodeAffinity {
        #[prost(message, optional, tag = "1")] required: Option<NodeSelector>,
    }

    struct PersistentVolumeStatus {
        #[prost(string, tag = "1")] phase: String,
    }
}

/// Whether pods may displace others of a lower priority.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum PreemptionPolicy {
    PreemptLowerPriority,
    Never,
}

impl PreemptionPolicy {
    /// Reads the field of a pod or a class, which may be unset.
    pub fn of(field: &str) -> Self {
        if field == "Never" { Self::Never } else { Self::PreemptLowerPriority }
    }
}

impl std::fmt::Display for PreemptionPolicy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

impl ConfigMap {
    /// The label of a pool's ConfigMap.
    pub const POOL_LABEL: &str = "kubectl-warmpool/config";
    /// The key of the configuration in a pool's ConfigMap.
    pub const POOL_KEY: &str = "config.yaml";
}

impl Event {
    /// A StatefulSet's pod has the name of its forerunner.
    pub fn is_about(&self, object: &Metadata) -> bool {
        let Reference { name, uid, .. } = &self.involved_object;
        *name == object.name
            && if uid.is_empty() {
                self.time() >= object.creation_timestamp.get()
            } else {
                *uid == object.uid
            }
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.last_timestamp.get().or(self.metadata.creation_timestamp.get())
    }
}

impl PodDisruptionBudget {
    /// Whether all of this many healthy pods could be evicted at once.
    pub fn allows_all(&self, healthy: i32) -> bool {
        let PodDisruptionBudgetSpec { min_available, max_unavailable, .. } = &self.spec;
        *min_available == 0
            || *min_available == "0%"
            || *max_unavailable == "100%"
            || self.status.disruptions_allowed >= healthy.max(1)
    }
}

impl Namespace {
    /// Whether HyperPod Task Governance admits only queued pods here.
    pub fn is_governed(&self) -> bool {
        self.metadata.label("sagemaker.amazonaws.com/activate-quota") == Some("Enabled")
            && self.metadata.label("sagemaker.amazonaws.com/sagemaker-managed-queue") == Some("true")
    }
}
