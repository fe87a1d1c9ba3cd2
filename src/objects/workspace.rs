//! Jupyter Workspaces (Spaces), their templates, and the Kueue kinds that govern them.

use super::autoscaling::ConditionsOnly;
use super::builtin::Reference;
use super::meta::{Labels, Metadata};
use super::pod::Pod;
use super::pod_spec::{Affinity, Container, PodSpec, Requirements, Toleration};
use super::resources::ResourceList;
use super::selector::{Requirement, Selector};
use super::slim::json_structs;
use super::volume::Volume;

pub const WORKSPACE_NAME_LABEL: &str = "workspace.jupyter.org/workspace-name";

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

/// Selects the pods of all Workspaces.
pub fn space_pods() -> Selector {
    Selector::from_iter([Requirement::new(WORKSPACE_NAME_LABEL, "Exists", &[])])
}

json_structs! {
    struct Workspace {
        metadata: Metadata,
        spec: WorkspaceSpec,
        status: ConditionsOnly,
    }

    struct WorkspaceSpec {
        desired_status: String,
        image: String,
        resources: Requirements,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        init_containers: Vec<Container>,
        storage: Option<Storage>,
        volumes: Vec<WorkspaceVolume>,
        access_strategy: Reference,
        template_ref: Reference,
    }

    struct Storage {
        storage_class_name: String,
    }

    struct WorkspaceVolume {
        persistent_volume_claim_name: String,
    }

    struct WorkspaceTemplate {
        metadata: Metadata,
        spec: WorkspaceTemplateSpec,
    }

    struct WorkspaceTemplateSpec {
        default_image: String,
        allowed_images: Vec<String>,
        default_resources: Requirements,
        default_node_selector: Labels,
        default_affinity: Affinity,
        default_tolerations: Vec<Toleration>,
        default_init_containers: Vec<Container>,
        default_volumes: Vec<WorkspaceVolume>,
        default_access_strategy: Reference,
        primary_storage: Option<PrimaryStorage>,
        base_labels: Vec<BaseLabel>,
    }

    struct PrimaryStorage {
        default_storage_class_name: String,
    }

    struct BaseLabel {
        key: String,
        value: String,
    }

    struct WorkspaceAccessStrategy {
        metadata: Metadata,
        spec: AccessStrategySpec,
    }

    struct AccessStrategySpec {
        deployment_modifications: DeploymentModifications,
    }

    struct DeploymentModifications {
        pod_modifications: PodModifications,
    }

    struct PodModifications {
        additional_containers: Vec<Container>,
        init_containers: Vec<Container>,
        volumes: Vec<Volume>,
    }

    struct LocalQueue {
        metadata: Metadata,
    }

    struct WorkloadPriorityClass {
        metadata: Metadata,
    }
}

impl WorkspaceSpec {
    /// The webhook takes a template's default only for a field that is wholly unset.
    pub fn with_defaults(self, template: &WorkspaceTemplateSpec) -> Self {
        fn or<T: Clone + Default + PartialEq>(own: T, default: &T) -> T {
            if own == T::default() { default.clone() } else { own }
        }
        let storage = template
            .primary_storage
            .as_ref()
            .map(|it| Storage { storage_class_name: it.default_storage_class_name.clone() });
        Self {
            image: or(self.image, &template.default_image),
            resources: or(self.resources, &template.default_resources),
            node_selector: or(self.node_selector, &template.default_node_selector),
            affinity: or(self.affinity, &template.default_affinity),
            tolerations: or(self.tolerations, &template.default_tolerations),
            init_containers: or(self.init_containers, &template.default_init_containers),
            storage: or(self.storage, &storage),
            volumes: or(self.volumes, &template.default_volumes),
            access_strategy: or(self.access_strategy, &template.default_access_strategy),
            ..self
        }
    }

    /// What the Workspace itself says of its pod. The operator adds more.
    pub fn pod_spec(&self) -> PodSpec {
        let mut resources = self.resources.clone();
        if resources.requests.is_empty() {
            // The controller asks for this much even when limits are set.
            let defaults = [("cpu", "100m"), ("memory", "128Mi")].into_iter();
            resources.requests = ResourceList::from_iter(
                defaults.filter_map(|(name, size)| Some((name.into(), size.parse().ok()?))),
            );
            if resources.limits.is_empty() {
                resources.limits = resources.requests.clone();
            }
        }
        PodSpec {
            containers: vec![Container { image: self.image.clone(), resources, ..Container::default() }],
            node_selector: self.node_selector.clone(),
            affinity: self.affinity.clone(),
            tolerations: self.tolerations.clone(),
            init_containers: self.init_containers.clone(),
            volumes: self
                .volumes
                .iter()
                .map(|it| Volume::of_claim(&it.persistent_volume_claim_name))
                .collect(),
            ..PodSpec::default()
        }
    }
}

impl Workspace {
    /// As `why` and `--for` take it.
    pub fn start_name(&self) -> String {
        format!("workspace/{}", self.metadata.path())
    }

    /// The claim that the operator makes for it.
    pub fn own_claim(&self) -> String {
        format!("workspace-{}-pvc", self.metadata.name)
    }

    /// That one, and those of its other volumes.
    pub fn claims(&self) -> impl Iterator<Item = String> {
        [self.own_claim()]
            .into_iter()
            .chain(self.spec.volumes.iter().map(|it| it.persistent_volume_claim_name.clone()))
    }

    pub fn deployment_name(&self) -> String {
        format!("workspace-{}", self.metadata.name)
    }
}

impl WorkspaceTemplate {
    /// A Workspace that takes all of its defaults.
    pub fn workspace(&self) -> WorkspaceSpec {
        WorkspaceSpec::default().with_defaults(&self.spec)
    }

    pub fn pod_spec(&self) -> PodSpec {
        self.workspace().pod_spec()
    }
}

impl Pod {
    /// `NAMESPACE/NAME` of the Workspace that this pod runs.
    pub fn workspace(&self) -> Option<String> {
        self.metadata.label(WORKSPACE_NAME_LABEL).map(|name| format!("{}/{name}", self.metadata.namespace))
    }
}
