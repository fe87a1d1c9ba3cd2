//! The custom resources of Karpenter, Cluster Installation, OpenShift, KEDA and VPA.

use super::builtin::{HorizontalPodAutoscalerSpec, Reference};
use super::meta::{Condition, Labels, Metadata, Time};
use super::node::Taint;
use super::resources::ResourceList;
use super::selector::Requirement;
use super::slim::json_structs;

json_structs! {
    struct NodePool {
        metadata: Metadata,
        spec: NodePoolSpec,
        status: NodePoolStatus,
    }

    struct NodePoolSpec {
        template: NodeClaimTemplate,
        limits: ResourceList,
        replicas: Option<i64>,
        disruption: Disruption,
    }

    struct NodeClaimTemplate {
        metadata: LabelsOnly,
        spec: NodeClaimSpec,
    }

    struct LabelsOnly {
        labels: Labels,
    }

    struct NodeClaimSpec {
        requirements: Vec<Requirement>,
        node_class_ref: Reference,
        taints: Vec<Taint>,
        startup_taints: Vec<Taint>,
        expire_after: String,
        termination_grace_period: String,
    }

    struct Disruption {
        consolidation_policy: String,
        consolidate_after: String,
        budgets: Vec<DisruptionBudget>,
    }

    struct DisruptionBudget {
        nodes: String,
        /// Absent means all, and empty means none.
reasons: Option<Vec<String>>,
        schedule: String,
        duration: String,
    }

    struct NodePoolStatus {
        resources: ResourceList,
        conditions: Vec<Condition>,
    }

    struct NodeClaim {
        metadata: Metadata,
        spec: NodeClaimSpec,
        status: NodeClaimStatus,
    }

    struct NodeClaimStatus {
        node_name: String,
        last_pod_event_time: Time,
        conditions: Vec<Condition>,
    }

    struct HyperpodNodeClass {
        metadata: Metadata,
        spec: HyperpodNodeClassSpec,
        status: HyperpodNodeClassStatus,
    }

    struct HyperpodNodeClassStatus {
        conditions: Vec<Condition>,
        instance_groups: Vec<InstanceGroup>,
    }

    struct InstanceGroup {
        subnets: Vec<Subnet>,
    }

    struct Subnet {
        zone: String,
    }

    struct HyperpodNodeClassSpec {
        instance_groups: Vec<String>,
    }

    struct ConditionsOnly {
        conditions: Vec<Condition>,
    }

    struct CapacityBuffer {
        metadata: Metadata,
        status: CapacityBufferStatus,
    }

    struct CapacityBufferStatus {
        replicas: Option<i32>,
    }

    struct ClusterAutoscaler {
        metadata: Metadata,
        spec: ClusterAutoscalerSpec,
    }

    struct ClusterAutoscalerSpec {
        pod_priority_threshold: Option<i32>,
        scale_down: Option<ScaleDown>,
    }

    struct ScaleDown {
        enabled: bool,
        unneeded_time: String,
        delay_after_add: String,
        utilization_threshold: String,
    }

    struct Machine {
        metadata: Metadata,
        spec: MachineSpec,
        status: MachineStatus,
    }

    struct MachineSpec {
        metadata: LabelsOnly,
        taints: Vec<Taint>,
    }

    struct MachineStatus {
        phase: String,
        node_ref: Reference,
        error_message: String,
        last_updated: Time,
    }

    struct MachineSet {
        metadata: Metadata,
        spec: MachineSetSpec,
    }

    struct MachineSetSpec {
        replicas: Option<i32>,
        template: MachineTemplate,
    }

    struct MachineTemplate {
        spec: MachineSpec,
    }

    struct ScaledObject {
        metadata: Metadata,
        spec: HorizontalPodAutoscalerSpec,
    }

    struct VerticalPodAutoscaler {
        metadata: Metadata,
        spec: VerticalPodAutoscalerSpec,
    }

    struct VerticalPodAutoscalerSpec {
        target_ref: Reference,
        update_policy: UpdatePolicy,
        resource_policy: ResourcePolicy,
    }

    struct UpdatePolicy {
        update_mode: String,
    }

    struct ResourcePolicy {
        container_policies: Vec<ContainerPolicy>,
    }

    struct ContainerPolicy {
        container_name: String,
        mode: String,
        min_allowed: ResourceList,
        controlled_resources: Option<Vec<String>>,
    }
}
