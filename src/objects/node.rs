//! Nodes and their taints.

use super::shared::NodeImage;
use std::fmt;

use super::meta::{Condition, Metadata};
use super::resources::{ResourceList, Resources};
use super::slim::protobuf_structs;

pub const NODEPOOL_LABEL: &str = "karpenter.sh/nodepool";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";

/// The labels that name a node's group: Karpenter, EKS, eksctl, GKE, AKS, HyperPod and Huawei CCE.
pub const NODE_GROUP_LABELS: [&str; 8] = [
    NODEPOOL_LABEL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "sagemaker.amazonaws.com/instance-group-name",
    "cce.cloud.com/cce-nodepool",
];

protobuf_structs! {
    struct Node {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: NodeSpec,
        #[prost(message, required, tag = "3")] status: NodeStatus,
    }

    struct NodeSpec {
        #[prost(bool, tag = "4")] unschedulable: bool,
        #[prost(message, repeated, tag = "5")] taints: Vec<Taint>,
    }

    #[derive(Eq, PartialOrd, Ord)]
    struct Taint {
        #[prost(string, tag = "1")] key: String,
        #[prost(string, tag = "2")] value: String,
        #[prost(string, tag = "3")] effect: String,
    }

    struct NodeStatus {
        #[prost(btree_map = "string, message", tag = "1")] capacity: ResourceList,
        #[prost(btree_map = "string, message", tag = "2")] allocatable: ResourceList,
        #[prost(message, repeated, tag = "4")] conditions: Vec<Condition>,
        #[prost(message, repeated, tag = "5")] addresses: Vec<Address>,
        #[prost(message, repeated, tag = "8")] images: Vec<NodeImage>,
        #[prost(message, required, tag = "7")] node_info: NodeInfo,
    }

    struct NodeInfo {
        #[prost(string, tag = "7")] kubelet_version: String,
    }

    struct Address {
        #[prost(string, tag = "1")] r#type: String,
        #[prost(string, tag = "2")] address: String,
    }
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn zone(&self) -> Option<&str> {
        self.metadata.label(ZONE_LABEL).or(self.metadata.label("failure-domain.beta.kubernetes.io/zone"))
    }

    pub fn is_ready(&self) -> bool {
        Condition::holds(&self.status.conditions, "Ready")
    }

    pub fn has_disk_pressure(&self) -> bool {
        Condition::holds(&self.status.conditions, "DiskPressure")
    }

    pub fn allocatable(&self) -> Resources {
        Resources::from(&self.status.allocatable).rounded()
    }
}

/// The form that `kubectl taint` takes.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}
