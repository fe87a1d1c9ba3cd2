//! What a pod asks for, and the templates that pods are made from.

use super::image::Image;
use super::meta::{Labels, Metadata};
use super::resources::ResourceList;
use super::selector::{LabelSelector, Requirement};
use super::slim::protobuf_structs;
use super::volume::{Present, Volume};

protobuf_structs! {
    struct PodTemplate {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: PodSpec,
    }

    struct PodSpec {
        #[prost(message, repeated, tag = "1")] volumes: Vec<Volume>,
        #[prost(message, repeated, tag = "2")] containers: Vec<Container>,
        #[prost(int64, optional, tag = "4")] termination_grace_period_seconds: Option<i64>,
        #[prost(btree_map = "string, string", tag = "7")] node_selector: Labels,
        #[prost(string, tag = "8")] service_account_name: String,
        /// Set only in a template. A pod's node is the `node_name` of its `SharedSpec`.
        #[serde(rename = "nodeName")]
        #[prost(string, tag = "10")] pinned_node: String,
        #[prost(bool, tag = "11")] host_network: bool,
        #[prost(message, required, tag = "18")] affinity: Affinity,
        #[prost(string, tag = "19")] scheduler_name: String,
        #[prost(message, repeated, tag = "20")] init_containers: Vec<Container>,
        #[prost(message, repeated, tag = "22")] tolerations: Vec<Toleration>,
        #[prost(string, tag = "24")] priority_class_name: String,
        #[prost(int32, optional, tag = "25")] priority: Option<i32>,
        #[prost(string, tag = "29")] runtime_class_name: String,
        #[prost(string, tag = "31")] preemption_policy: String,
        #[prost(btree_map = "string, message", tag = "32")] overhead: ResourceList,
        #[prost(message, repeated, tag = "33")] topology_spread_constraints: Vec<SpreadConstraint>,
        #[prost(message, repeated, tag = "38")] scheduling_gates: Vec<Named>,
        #[prost(message, repeated, tag = "39")] resource_claims: Vec<Named>,
        #[prost(message, required, tag = "40")] resources: Requirements,
    }

    struct Named {
        #[prost(string, tag = "1")] name: String,
    }

    struct Container {
        #[prost(string, tag = "1")] name: String,
        #[prost(string, tag = "2")] image: String,
        #[prost(string, repeated, tag = "3")] command: Vec<String>,
        #[prost(string, repeated, tag = "4")] args: Vec<String>,
        #[prost(message, repeated, tag = "6")] ports: Vec<Port>,
        #[prost(message, repeated, tag = "7")] env: Vec<EnvVar>,
        #[prost(message, required, tag = "8")] resources: Requirements,
        #[prost(message, optional, tag = "10")] liveness_probe: Option<Present>,
        #[prost(message, optional, tag = "11")] readiness_probe: Option<Present>,
        #[prost(message, repeated, tag = "19")] env_from: Vec<Present>,
        #[prost(string, tag = "24")] restart_policy: String,
    }

    struct Port {
        #[prost(int32, tag = "2")] host_port: i32,
        #[prost(int32, tag = "3")] container_port: i32,
        #[prost(string, tag = "4")] protocol: String,
        #[serde(rename = "hostIP")]
        #[prost(string, tag = "5")] host_ip: String,
    }

    struct EnvVar {
        #[prost(string, tag = "1")] name: String,
        #[prost(string, tag = "2")] value: String,
        #[prost(message, optional, tag = "3")] value_from: Option<EnvSource>,
    }

    struct EnvSource {
        #[prost(message, required, tag = "1")] field_ref: FieldRef,
    }

    struct FieldRef {
        #[prost(string, tag = "2")] field_path: String,
    }

    struct Requirements {
        #[prost(btree_map = "string, message", tag = "1")] limits: ResourceList,
        #[prost(btree_map = "string, message", tag = "2")] requests: ResourceList,
    }

    struct Affinity {
        #[prost(message, required, tag = "1")] node_affinity: NodeAffinity,
        #[prost(message, required, tag = "2")] pod_affinity: PodAffinity,
        #[prost(message, required, tag = "3")] pod_anti_affinity: PodAffinity,
    }

    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        #[prost(message, optional, tag = "1")] required: Option<NodeSelector>,
    }

    struct NodeSelector {
        #[prost(message, repeated, tag = "1")] node_selector_terms: Vec<NodeSelectorTerm>,
    }

    struct NodeSelectorTerm {
        #[prost(message, repeated, tag = "1")] match_expressions: Vec<Requirement>,
        #[prost(message, repeated, tag = "2")] match_fields: Vec<Requirement>,
    }

    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        #[prost(message, repeated, tag = "1")] required: Vec<PodAffinityTerm>,
    }

    struct PodAffinityTerm {
        #[prost(message, optional, tag = "1")] label_selector: Option<LabelSelector>,
        #[prost(string, repeated, tag = "2")] namespaces: Vec<String>,
        #[prost(string, tag = "3")] topology_key: String,
        #[prost(message, optional, tag = "4")] namespace_selector: Option<LabelSelector>,
        #[prost(string, repeated, tag = "5")] match_label_keys: Vec<String>,
        #[prost(string, repeated, tag = "6")] mismatch_label_keys: Vec<String>,
    }

    struct SpreadConstraint {
        #[prost(int32, tag = "1")] max_skew: i32,
        #[prost(string, tag = "2")] topology_key: String,
        #[prost(string, tag = "3")] when_unsatisfiable: String,
        #[prost(message, optional, tag = "4")] label_selector: Option<LabelSelector>,
        #[prost(int32, tag = "5")] min_domains: i32,
        #[prost(string, tag = "6")] node_affinity_policy: String,
        #[prost(string, tag = "7")] node_taints_policy: String,
        #[prost(string, repeated, tag = "8")] match_label_keys: Vec<String>,
    }

    struct Toleration {
        #[prost(string, tag = "1")] key: String,
        #[prost(string, tag = "2")] operator: String,
        #[prost(string, tag = "3")] value: String,
        #[prost(string, tag = "4")] effect: String,
        #[prost(int64, optional, tag = "5")] toleration_seconds: Option<i64>,
    }

}

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

impl PodSpec {
    pub fn scheduler(&self) -> &str {
        if self.scheduler_name.is_empty() { DEFAULT_SCHEDULER } else { &self.scheduler_name }
    }

    /// Whether it asks for some nodes by their labels.
    pub fn selects_nodes(&self) -> bool {
        !self.node_selector.is_empty() || self.affinity.node_affinity.required.is_some()
    }

    pub fn hard_spreads(&self) -> impl Iterator<Item = &SpreadConstraint> {
        self.topology_spread_constraints.iter().filter(|rule| rule.when_unsatisfiable != "ScheduleAnyway")
    }

    /// The claims that it mounts by name.
    pub fn named_claims(&self) -> impl Iterator<Item = &str> {
        self.volumes
            .iter()
            .filter_map(|it| Some(it.source.persistent_volume_claim.as_ref()?.claim_name.as_str()))
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// Those that run for as long as the pod does.
    pub fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().filter(|container| container.is_sidecar()).chain(&self.containers)
    }
}

impl Container {
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

/// The distinct images of these containers. The pause image is on every node.
pub fn images_of<'a>(containers: impl Iterator<Item = &'a Container>) -> Vec<&'a str> {
    let mut images: Vec<&str> = Vec::new();
    for image in containers.map(|container| container.image.as_str()).filter(|image| !image.is_empty()) {
        if !Image::new(image).is_pause() && !images.iter().any(|known| Image::new(known) == Image::new(image))
        {
            images.push(image);
        }
    }
    images
}
