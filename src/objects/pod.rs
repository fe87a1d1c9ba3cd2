//! Pods, and the state of their containers.

use super::meta::{Condition, Metadata, Time};
use super::pod_spec::Requirements;
use super::resources::ResourceList;
use super::shared::SharedSpec;
use super::slim::protobuf_structs;

protobuf_structs! {
    struct Pod {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: SharedSpec,
        #[prost(message, required, tag = "3")] status: PodStatus,
    }

    struct PodStatus {
        #[prost(string, tag = "1")] phase: String,
        #[prost(message, repeated, tag = "2")] conditions: Vec<Condition>,
        #[prost(string, tag = "4")] reason: String,
        #[prost(message, required, tag = "7")] start_time: Time,
        #[prost(message, repeated, tag = "8")] container_statuses: Vec<ContainerStatus>,
        #[prost(message, repeated, tag = "10")] init_container_statuses: Vec<ContainerStatus>,
        #[prost(string, tag = "11")] nominated_node_name: String,
        #[prost(string, tag = "14")] resize: String,
        #[prost(btree_map = "string, message", tag = "19")] allocated_resources: ResourceList,
        #[prost(message, optional, tag = "20")] resources: Option<Requirements>,
    }

    struct ContainerStatus {
        #[prost(string, tag = "1")] name: String,
        #[prost(message, required, tag = "2")] state: ContainerState,
        #[prost(int32, tag = "5")] restart_count: i32,
        #[serde(rename = "imageID")]
        #[prost(string, tag = "7")] image_id: String,
        #[prost(btree_map = "string, message", tag = "10")] allocated_resources: ResourceList,
        #[prost(message, optional, tag = "11")] resources: Option<Requirements>,
    }

    struct ContainerState {
        #[prost(message, optional, tag = "1")] waiting: Option<Waiting>,
        #[prost(message, optional, tag = "2")] running: Option<Running>,
        #[prost(message, optional, tag = "3")] terminated: Option<Terminated>,
    }

    struct Running {
        #[prost(message, required, tag = "1")] started_at: Time,
    }

    struct Waiting {
        #[prost(string, tag = "1")] reason: String,
        #[prost(string, tag = "2")] message: String,
    }

    struct Terminated {
        #[prost(int32, tag = "1")] exit_code: i32,
        #[prost(message, required, tag = "5")] started_at: Time,
        #[prost(message, required, tag = "6")] finished_at: Time,
    }
}

impl Pod {
    /// Finished pods hold no room and keep no node.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Neither finished nor on its way out.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.metadata.is_deleting()
    }

    pub fn is_ready(&self) -> bool {
        self.is_active() && Condition::holds(&self.status.conditions, "Ready")
    }

    pub fn is_bound(&self) -> bool {
        !self.spec.node_name.is_empty()
    }

    pub fn priority(&self) -> i32 {
        self.spec.priority.unwrap_or(0)
    }

    /// The names of the PersistentVolumeClaims that it mounts.
    pub fn claims(&self) -> impl Iterator<Item = String> {
        let claims = self.spec.volumes.iter().filter(|volume| volume.source.is_claim());
        claims.map(|volume| match &volume.source.persistent_volume_claim {
            Some(claim) => claim.claim_name.clone(),
            None => format!("{}-{}", self.metadata.name, volume.name),
        })
    }

    pub fn is_static(&self) -> bool {
        self.metadata.annotation("kubernetes.io/config.mirror").is_some()
            || self.metadata.controller().is_some_and(|owner| owner.kind == "Node")
    }

    /// A DaemonSet or static pod, which exists because its node does.
    pub fn is_per_node(&self) -> bool {
        self.is_static() || self.metadata.controller().is_some_and(|owner| owner.kind == "DaemonSet")
    }
}

impl PodStatus {
    pub fn container(&self, name: &str) -> Option<&ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses).find(|status| status.name == name)
    }
}

impl ContainerStatus {
    pub fn has_started(&self) -> bool {
        self.pull_error().is_none()
            && (self.state.running.is_some() || self.state.terminated.is_some() || self.restart_count > 0)
    }

    pub fn pull_error(&self) -> Option<String> {
        const REASONS: [&str; 5] = [
            "ErrImagePull",
            "ImagePullBackOff",
            "InvalidImageName",
            "ErrImageNeverPull",
            "RegistryUnavailable",
        ];
        let waiting =
            self.state.waiting.as_ref().filter(|waiting| REASONS.contains(&waiting.reason.as_str()))?;
        Some(if waiting.message.is_empty() {
            waiting.reason.clone()
        } else {
            format!("{}: {}", waiting.reason, waiting.message)
        })
    }

    /// How a container is failing, if it is.
    pub fn failure(&self) -> Option<String> {
        let stuck = self.state.waiting.as_ref().and_then(|Waiting { reason, message }| match reason {
            // Such a container has no log, so the message is all there is.
            _ if reason.ends_with("Error") && !message.is_empty() => Some(format!("{reason}: {message}")),
            _ => (reason.ends_with("BackOff") || reason.ends_with("Error")).then(|| reason.clone()),
        });
        let exit = self.state.terminated.as_ref().filter(|state| state.exit_code != 0);
        self.pull_error().or(stuck).or(exit.map(|state| format!("exit code {}", state.exit_code)))
    }
}
