//! Reads objects, and drops what no command looks at, to bound memory and to keep secrets out of snapshots.

use serde::Deserializer;

use super::apps::Deployment;
use super::builtin::ConfigMap;
use super::errand::Errand;
use super::image::Image;
use super::kind::{Kind, Object};
use super::meta::Metadata;
use super::node::Node;
use super::pod::Pod;
use super::pod_spec::{Container, PodSpec, PodTemplate, Requirements};
use super::resources::ResourceList;
use super::shared::Siblings;
use super::{program, redact};

/// Annotations can hold anything, whole manifests included, so only those that we read are kept.
const READ_ANNOTATIONS: &[&str] = &[
    "kubectl-warmpool/",
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/",
    "machine.openshift.io/machine",
    "machine.openshift.io/cluster-api-autoscaler-node-group-",
    "meta.helm.sh/release-",
    "argocd.argoproj.io/tracking-id",
    "autoscaling.keda.sh/paused",
    "kubernetes.io/config.mirror",
    "storageclass.kubernetes.io/is-default-class",
    "vpaUpdates",
    "vpaInPlaceUpdated",
];

impl Object {
    /// Reads one object from JSON or YAML.
    pub fn read<'de, D: Deserializer<'de>>(kind: Kind, deserializer: D) -> Result<Self, D::Error> {
        kind.read_whole(deserializer).map(Self::slimmed)
    }

    /// Reads one from protobuf, if the kind has that form.
    pub fn decode(kind: Kind, bytes: &[u8]) -> Option<Result<Self, prost::DecodeError>> {
        kind.decode_whole(bytes).map(|object| object.map(Self::slimmed))
    }

    pub fn sharing(mut self, siblings: &Siblings) -> Self {
        match &mut self {
            Self::Pod(pod) => siblings.share_spec(&pod.metadata, &mut pod.spec),
            Self::Node(node) => siblings.share_images(&mut node.status.images),
            _ => {}
        }
        self
    }

    fn slimmed(mut self) -> Self {
        self.metadata_mut().slim();
        match &mut self {
            Self::Pod(pod) => pod.slim(),
            Self::Node(node) => node.slim(),
            Self::Deployment(it) => it.slim(),
            Self::StatefulSet(it) => it.spec.template.slim(&it.metadata.namespace),
            Self::DaemonSet(it) => it.spec.template.slim(&it.metadata.namespace),
            Self::ReplicaSet(it) => it.spec.template.slim(&it.metadata.namespace),
            Self::ReplicationController(controller) => {
                controller.spec.template.slim(&controller.metadata.namespace)
            }
            Self::Job(it) => it.spec.template.slim(&it.metadata.namespace),
            Self::CronJob(it) => it.spec.job_template.spec.template.slim(&it.metadata.namespace),
            Self::Workspace(it) => it.spec.init_containers.iter_mut().for_each(Container::withhold),
            Self::WorkspaceTemplate(it) => {
                it.spec.default_init_containers.iter_mut().for_each(Container::withhold)
            }
            Self::WorkspaceAccessStrategy(it) => {
                let added = &mut it.spec.deployment_modifications.pod_modifications;
                added
                    .init_containers
                    .iter_mut()
                    .chain(&mut added.additional_containers)
                    .for_each(Container::withhold);
                added.volumes.retain(|volume| volume.source.is_claim());
            }
            Self::ConfigMap(map) => {
                let is_pool_config = map.metadata.label(ConfigMap::POOL_LABEL).is_some();
                let is_read = |key: &str| {
                    matches!(key, "linear" | "ladder" | "status")
                        || (is_pool_config && key == ConfigMap::POOL_KEY)
                };
                map.data
                    .iter_mut()
                    .filter(|(key, _)| !is_read(key))
                    .for_each(|(_, value)| *value = String::new())
            }
            _ => {}
        }
        self
    }
}

impl Metadata {
    fn slim(&mut self) {
        self.annotations = std::mem::take(&mut self.annotations)
            .into_iter()
            .filter(|(key, _)| READ_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)))
            .collect();
        self.owner_references.shrink_to_fit();
    }
}

impl Node {
    fn slim(&mut self) {
        self.status
            .conditions
            .retain(|condition| matches!(condition.r#type.as_str(), "Ready" | "DiskPressure"));
        self.status.conditions.shrink_to_fit();
    }
}

impl Pod {
    fn slim(&mut self) {
        self.spec.to_mut().slim(&self.metadata.namespace, Holder::Pod);
        let status = &mut self.status;
        status
            .conditions
            .retain(|it| matches!(it.r#type.as_str(), "PodScheduled" | "Ready" | "PodResizePending"));
        status.conditions.shrink_to_fit();
        for statuses in [&mut status.container_statuses, &mut status.init_container_statuses] {
            statuses.shrink_to_fit();
            for status in statuses {
                // A running container proves its image, whatever its digest.
                if status.state.running.is_some() {
                    status.image_id = String::new();
                }
                // A status says something new only while the container is being resized.
                let container = self.spec.all_containers().find(|container| container.name == status.name);
                let asked = container.map(|container| &container.resources.requests);
                let actual = status.resources.as_ref().map(|resources| &resources.requests);
                if asked == Some(&status.allocated_resources)
                    && actual.is_none_or(|actual| Some(actual) == asked)
                {
                    status.resources = None;
                    status.allocated_resources = ResourceList::new();
                }
            }
        }
    }
}

impl Deployment {
    fn slim(&mut self) {
        let Self { metadata, spec, status } = self;
        // A policy's refusal can quote the template's secrets.
        for refusal in status.conditions.iter_mut().filter(|it| it.r#type == "ReplicaFailure") {
            refusal.message = redact::message(&refusal.message, &serde_json::json!(spec.template));
        }
        spec.template.slim(&metadata.namespace);
    }
}

impl PodTemplate {
    fn slim(&mut self, namespace: &str) {
        self.metadata.slim();
        self.spec.slim(namespace, Holder::Template);
    }
}

impl PodSpec {
    fn slim(&mut self, namespace: &str, holder: Holder) {
        self.volumes.retain(|volume| match holder {
            Holder::Pod => volume.source.is_claim() || volume.source.is_local(),
            Holder::Template => volume.source.storage().is_some(),
        });
        self.volumes.shrink_to_fit();
        self.tolerations.shrink_to_fit();
        for containers in [&mut self.containers, &mut self.init_containers] {
            containers.shrink_to_fit();
            containers.iter_mut().for_each(|container| container.slim(namespace, holder));
        }
    }
}

/// A template also keeps what tells a placeholder from a workload. Pods are too many for that.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Pod,
    Template,
}

impl Container {
    /// Commands and environments can hold secrets.
    fn withhold(&mut self) {
        (self.command, self.args, self.env, self.env_from, self.liveness_probe, self.readiness_probe) =
            Default::default();
    }

    fn errand_in_template(&self) -> Errand {
        let is_probed = self.liveness_probe.is_some() || self.readiness_probe.is_some();
        let is_configured = !self.env.is_empty() || !self.env_from.is_empty();
        match Errand::of(self) {
            _ if self.command.is_empty() && Image::new(&self.image).is_pause() => Errand::Unstated,
            Errand::Unstated if is_probed || is_configured => Errand::Work,
            errand => errand,
        }
    }

    fn slim(&mut self, namespace: &str, holder: Holder) {
        let kept = program::known_command_line(self, namespace).unwrap_or_else(|| match holder {
            Holder::Pod => Default::default(),
            Holder::Template => (self.errand_in_template().stand_in(), Vec::new()),
        });
        self.withhold();
        (self.command, self.args) = kept;
        self.ports.retain(|port| port.host_port != 0 || holder == Holder::Template);
        self.ports.shrink_to_fit();
        // A limit matters only where it stands in for a missing request.
        let Requirements { limits, requests } = &mut self.resources;
        *limits =
            std::mem::take(limits).into_iter().filter(|(name, _)| !requests.contains_key(name)).collect();
    }
}
