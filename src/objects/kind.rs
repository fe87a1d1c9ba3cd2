//! The table of kinds that are read, and an object of any of them.

use prost::Message;
use serde::{Deserialize, Deserializer, Serialize};

use super::apps::*;
use super::autoscaling::*;
use super::builtin::*;
use super::meta::Metadata;
use super::node::Node;
use super::pod::Pod;
use super::workspace::*;

/// Where the API server keeps a kind.
#[derive(Clone, Copy, Debug)]
pub struct Api {
    pub group: &'static str,
    /// The version asked for first. Others are found through discovery.
    pub version: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

/// A slim type that the snapshot can list.
pub trait Resource: 'static {
    const KIND: Kind;
    fn of(object: &Object) -> Option<&Self>;
}

const NAMESPACED: bool = true;
const CLUSTER_WIDE: bool = false;

macro_rules! kinds {
    (
        protobuf { $($fast:ident $fast_api:tt,)* }
        json { $($plain:ident $plain_api:tt,)* }
        custom { $($custom:ident $custom_api:tt,)* }
    ) => {
        kinds! { $($fast $fast_api,)* $($plain $plain_api,)* $($custom $custom_api,)* }

        impl Kind {
            /// Whether a cluster may lack the kind, or serve it in another version.
            pub fn is_custom(self) -> bool {
                matches!(self, $(Self::$custom)|*)
            }

            pub fn has_protobuf(self) -> bool {
                matches!(self, $(Self::$fast)|*)
            }

            /// Reads one object from protobuf, if the kind has that form.
            pub(super) fn decode_whole(self, bytes: &[u8]) -> Option<Result<Object, prost::DecodeError>> {
                match self {
                    $(Self::$fast => Some(Message::decode(bytes).map(Object::$fast)),)*
                    _ => None,
                }
            }
        }
    };
    ($($name:ident($group:literal, $version:literal, $plural:literal, $namespaced:ident),)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind { $($name,)* }

        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(tag = "kind")]
        #[allow(clippy::enum_variant_names, reason = "ScaledObject is the name of a kind")]
        pub enum Object { $($name(Box<$name>),)* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            pub fn api(self) -> Api {
                match self {
                    $(Self::$name => Api { group: $group, version: $version, plural: $plural, namespaced: $namespaced },)*
                }
            }

            /// Reads one object of this kind from JSON or YAML.
            pub(super) fn read_whole<'de, D: Deserializer<'de>>(self, deserializer: D) -> Result<Object, D::Error> {
                match self { $(Self::$name => Deserialize::deserialize(deserializer).map(Object::$name),)* }
            }
        }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$name(_) => Kind::$name,)* }
            }

            pub fn metadata(&self) -> &Metadata {
                match self { $(Self::$name(object) => &object.metadata,)* }
            }

            pub fn metadata_mut(&mut self) -> &mut Metadata {
                match self { $(Self::$name(object) => &mut object.metadata,)* }
            }
        }

        $(impl Resource for $name {
            const KIND: Kind = Kind::$name;

            fn of(object: &Object) -> Option<&Self> {
                if let Object::$name(object) = object { Some(object) } else { None }
            }
        })*
    };
}

kinds! {
    protobuf {
        Node("", "v1", "nodes", CLUSTER_WIDE),
        Deployment("apps", "v1", "deployments", NAMESPACED),
        StatefulSet("apps", "v1", "statefulsets", NAMESPACED),
        DaemonSet("apps", "v1", "daemonsets", NAMESPACED),
        ReplicaSet("apps", "v1", "replicasets", NAMESPACED),
        Job("batch", "v1", "jobs", NAMESPACED),
        CronJob("batch", "v1", "cronjobs", NAMESPACED),
        Pod("", "v1", "pods", NAMESPACED),
        PersistentVolume("", "v1", "persistentvolumes", CLUSTER_WIDE),
    }
    json {
        Namespace("", "v1", "namespaces", CLUSTER_WIDE),
        ConfigMap("", "v1", "configmaps", NAMESPACED),
        Event("", "v1", "events", NAMESPACED),
        PriorityClass("scheduling.k8s.io", "v1", "priorityclasses", CLUSTER_WIDE),
        RuntimeClass("node.k8s.io", "v1", "runtimeclasses", CLUSTER_WIDE),
        HorizontalPodAutoscaler("autoscaling", "v2", "horizontalpodautoscalers", NAMESPACED),
        PodDisruptionBudget("policy", "v1", "poddisruptionbudgets", NAMESPACED),
        ResourceQuota("", "v1", "resourcequotas", NAMESPACED),
        LimitRange("", "v1", "limitranges", NAMESPACED),
        PersistentVolumeClaim("", "v1", "persistentvolumeclaims", NAMESPACED),
        StorageClass("storage.k8s.io", "v1", "storageclasses", CLUSTER_WIDE),
        ReplicationController("", "v1", "replicationcontrollers", NAMESPACED),
        ControllerRevision("apps", "v1", "controllerrevisions", NAMESPACED),
        Service("", "v1", "services", NAMESPACED),
        Lease("coordination.k8s.io", "v1", "leases", NAMESPACED),
        ServiceAccount("", "v1", "serviceaccounts", NAMESPACED),
        Role("rbac.authorization.k8s.io", "v1", "roles", NAMESPACED),
        RoleBinding("rbac.authorization.k8s.io", "v1", "rolebindings", NAMESPACED),
        ClusterRole("rbac.authorization.k8s.io", "v1", "clusterroles", CLUSTER_WIDE),
        ClusterRoleBinding("rbac.authorization.k8s.io", "v1", "clusterrolebindings", CLUSTER_WIDE),
    }
    custom {
        NodePool("karpenter.sh", "v1", "nodepools", CLUSTER_WIDE),
        NodeClaim("karpenter.sh", "v1", "nodeclaims", CLUSTER_WIDE),
        HyperpodNodeClass("karpenter.sagemaker.amazonaws.com", "v1", "hyperpodnodeclasses", CLUSTER_WIDE),
        CapacityBuffer("autoscaling.x-k8s.io", "v1beta1", "capacitybuffers", NAMESPACED),
        Workspace("workspace.jupyter.org", "v1alpha1", "workspaces", NAMESPACED),
        WorkspaceTemplate("workspace.jupyter.org", "v1alpha1", "workspacetemplates", NAMESPACED),
        WorkspaceAccessStrategy("workspace.jupyter.org", "v1alpha1", "workspaceaccessstrategies", NAMESPACED),
        LocalQueue("kueue.x-k8s.io", "v1beta2", "localqueues", NAMESPACED),
        WorkloadPriorityClass("kueue.x-k8s.io", "v1beta2", "workloadpriorityclasses", CLUSTER_WIDE),
        VerticalPodAutoscaler("autoscaling.k8s.io", "v1", "verticalpodautoscalers", NAMESPACED),
        ScaledObject("keda.sh", "v1alpha1", "scaledobjects", NAMESPACED),
        ClusterAutoscaler("autoscaling.openshift.io", "v1", "clusterautoscalers", CLUSTER_WIDE),
        Machine("machine.openshift.io", "v1beta1", "machines", NAMESPACED),
        MachineSet("machine.openshift.io", "v1beta1", "machinesets", NAMESPACED),
    }
}

impl Kind {
    /// The kind of a manifest. The group matters: several projects have a NodePool or a Machine.
    pub fn find(api_version: &str, name: &str) -> Option<Self> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self::ALL.iter().copied().find(|kind| kind.name() == name && kind.api().group == group)
    }

    /// Rejects a kind, or a list of one, that differs from a known kind only in case. It would be skipped as unknown.
    pub fn validate_spelling(api_version: &str, name: &str) -> Result<(), String> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let known = Self::ALL.iter().filter(|kind| kind.api().group.eq_ignore_ascii_case(group));
        for kind in known {
            for expected in [kind.name().to_owned(), format!("{}List", kind.name())] {
                if expected.eq_ignore_ascii_case(name) && (expected != name || kind.api().group != group) {
                    let expected = format!("{expected} in {}", kind.api_version());
                    return Err(format!(
                        "kind {name} in {api_version} does not exist; it is spelled {expected}"
                    ));
                }
            }
        }
        if name != "List" && name.eq_ignore_ascii_case("List") {
            return Err(format!("kind {name} does not exist; it is spelled List"));
        }
        Ok(())
    }

    pub fn api_version(self) -> String {
        let Api { group, version, .. } = self.api();
        if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
    }
}
