//! The pod that an object would give, before admission. For a Space, as the jupyter-k8s operator builds it.

use super::references::{referred, settings_of};
use super::view::View;
use crate::objects::{
    Affinity, Kind, Labels, Object, ObjectRef, Pod, PodSpec, Program, REGISTRY_FLAG, Volume,
    WORKSPACE_NAME_LABEL, Workload, Workspace, WorkspaceAccessStrategy, WorkspaceSpec, WorkspaceTemplate,
};
use crate::scheduling::authorization::is_cluster_controller;
use crate::scheduling::owner;
use crate::scheduling::peers::Identity;
use crate::snapshot::{Known, PastGap};

/// What the operator runs for the image name `uv`, and for none.
const BUILT_IN_IMAGE: &str = "jk8s-application-jupyter-uv:latest";

#[derive(Clone, Debug, Default)]
pub struct Blueprint {
    /// `None` for a pod like the placeholder.
    pub source: Option<ObjectRef>,
    pub identity: Identity,
    pub spec: PodSpec,
    /// The StorageClass of a claim that is made with the pod.
    pub new_claim: Option<String>,
    /// A name before which the operator puts a registry that nothing shows.
    pub unresolved_image: Option<String>,
    /// The path of an access strategy that it names, and that does not exist.
    pub missing_strategy: Option<String>,
}

impl Blueprint {
    pub fn of(view: &View, object: &Object) -> Known<Self> {
        let source = Some(ObjectRef::of(object.kind(), object.metadata()));
        Ok(match (object, Workload::of(object)) {
            (Object::WorkspaceTemplate(template), _) => Self::of_template(view, template)?,
            (Object::Workspace(workspace), _) => Self::of_workspace(view, workspace)?,
            (Object::Pod(pod), _) => Self::of_pod(pod),
            (_, Some(workload)) => {
                let mut identity = Identity {
                    labels: workload.template.metadata.labels.clone(),
                    ..Identity::of(workload.metadata)
                };
                identity.labels.extend(revision(view, &workload)?);
                Self { source, identity, spec: workload.spec().clone(), ..Self::default() }
            }
            _ => Self { source, ..Self::default() },
        })
    }

    pub fn of_pod(pod: &Pod) -> Self {
        let mut spec = PodSpec::clone(&pod.spec);
        spec.volumes = pod.claims().map(|claim| Volume::of_claim(&claim)).collect();
        Self {
            source: Some(ObjectRef::of(Kind::Pod, &pod.metadata)),
            identity: Identity::of(&pod.metadata),
            spec,
            ..Self::default()
        }
    }

    /// The placeholder's size and node constraints, but neither its priority nor its rules about other pods.
    pub fn of_placeholder(placeholder: &PodSpec) -> Self {
        let mut spec = PodSpec {
            priority: None,
            priority_class_name: String::new(),
            host_network: false,
            ..placeholder.clone()
        };
        (
            spec.affinity.pod_affinity,
            spec.affinity.pod_anti_affinity,
            spec.topology_spread_constraints,
            spec.volumes,
        ) = Default::default();
        spec.containers.iter_mut().for_each(|container| container.ports.clear());
        Self { spec, ..Self::default() }
    }

    pub fn of_template(view: &View, template: &WorkspaceTemplate) -> Known<Self> {
        let labels = template.spec.base_labels.iter().map(|it| (it.key.clone(), it.value.clone())).collect();
        let (source, settings) =
            (ObjectRef::of(Kind::WorkspaceTemplate, &template.metadata), template.workspace());
        Self::of_space(view, source, "new", labels, &settings)
            .map(|it| Self { identity: Identity { namespace: None, ..it.identity }, ..it })
    }

    pub fn of_workspace(view: &View, workspace: &Workspace) -> Known<Self> {
        let (metadata, claim) = (&workspace.metadata, workspace.own_claim());
        let has_volume = view.volumes.is_bound(&metadata.namespace, &claim);
        let settings = settings_of(view.snapshot, workspace)?;
        let source = ObjectRef::of(Kind::Workspace, metadata);
        let mut blueprint = Self::of_space(view, source, &metadata.name, metadata.labels.clone(), &settings)?;
        // Only one with storage can be misjudged for want of the volumes.
        if if settings.storage.is_some() {
            view.snapshot.needed(has_volume, "a Workspace has storage")?
        } else {
            has_volume.known_part()
        } {
            blueprint.spec.volumes.push(Volume::of_claim(&claim));
            blueprint.new_claim = None;
        }
        Ok(blueprint)
    }

    fn of_space(
        view: &View,
        source: ObjectRef,
        name: &str,
        own_labels: Labels,
        settings: &WorkspaceSpec,
    ) -> Known<Self> {
        let usual = [
            ("app", "jupyter"),
            ("workspace.jupyter.org/component", "workspace"),
            (WORKSPACE_NAME_LABEL, name),
        ];
        let labels =
            usual.into_iter().map(|(key, value)| (key.into(), value.into())).chain(own_labels).collect();
        let (mut spec, image) = (settings.pod_spec(), resolve_image(view, &settings.image));
        spec.containers[0].image = image.clone().unwrap_or_else(|unresolved| unresolved);
        let (reference, mut missing_strategy) = (&settings.access_strategy, None);
        if !reference.name.is_empty() {
            let strategies = view.snapshot.needed(
                view.snapshot.all::<WorkspaceAccessStrategy>(),
                "a template or a Workspace names one",
            )?;
            let is_reachable = |it: &&WorkspaceAccessStrategy| {
                source.kind == Kind::WorkspaceTemplate
                    || !reference.namespace.is_empty()
                    || it.metadata.namespace == source.namespace
            };
            match referred(strategies, |it| &it.metadata, reference, &source.namespace).filter(is_reachable) {
                Some(strategy) => {
                    let added = strategy.spec.deployment_modifications.pod_modifications.clone();
                    spec.containers.extend(added.additional_containers);
                    spec.init_containers.extend(added.init_containers);
                    spec.volumes.extend(added.volumes);
                }
                None => missing_strategy = Some(reference.name.clone()),
            }
        }
        Ok(Self {
            identity: Identity { namespace: Some(source.namespace.clone()), labels },
            source: Some(source),
            spec,
            new_claim: settings.storage.as_ref().map(|it| it.storage_class_name.clone()),
            unresolved_image: image.err(),
            missing_strategy,
        })
    }

    /// Where its claims and its LimitRanges are.
    pub fn namespace(&self) -> Option<&str> {
        self.source.as_ref().map(|source| source.namespace.as_str())
    }
}

/// The label that a Deployment adds to its pods, where a rule between pods looks at it.
fn revision(view: &View, workload: &Workload) -> Known<Option<(String, String)>> {
    const HASH: &str = "pod-template-hash";
    let Affinity { pod_affinity, pod_anti_affinity, .. } = &workload.spec().affinity;
    let terms = pod_affinity
        .required
        .iter()
        .chain(&pod_anti_affinity.required)
        .flat_map(|it| it.match_label_keys.iter().chain(&it.mismatch_label_keys));
    if !terms.chain(workload.spec().hard_spreads().flat_map(|it| &it.match_label_keys)).any(|key| key == HASH)
    {
        return Ok(None);
    }
    let newest = owner::pods_of(view.snapshot, workload)?
        .into_iter()
        .max_by_key(|pod| pod.metadata.creation_timestamp.get());
    Ok(Some((HASH.into(), newest.and_then(|pod| pod.metadata.label(HASH)).unwrap_or("new").into())))
}

const OPERATOR_NAMESPACES: [&str; 2] = ["jupyter-k8s-system", "kube-system"];

/// The operator puts its registry before a name with no slash. The error is the name without it.
pub fn resolve_image(view: &View, name: &str) -> Result<String, String> {
    let name = if matches!(name, "" | "uv") { BUILT_IN_IMAGE } else { name };
    if name.split(':').next().is_some_and(|repository| repository.contains('/')) {
        return Ok(name.into());
    }
    let get_registry = |workload: &Workload| {
        let flags = Program::WorkspaceOperator.flags_in(workload.spec()).next()?;
        let is_elsewhere = !OPERATOR_NAMESPACES.contains(&workload.metadata.namespace.as_str());
        is_cluster_controller(view.snapshot, workload, &OPERATOR_NAMESPACES, Kind::Deployment)
            .then(|| (is_elsewhere, flags.get(REGISTRY_FLAG).unwrap_or_default().to_owned()))
    };
    let operator =
        view.pools.workloads.iter().filter_map(get_registry).min_by_key(|(is_elsewhere, _)| *is_elsewhere);
    match operator.as_ref().map(|(_, registry)| registry.as_str()) {
        None => Err(name.into()),
        Some("") => Ok(name.into()),
        Some(registry) => Ok(format!("{registry}/{name}{}", if name.contains(':') { "" } else { ":latest" })),
    }
}
