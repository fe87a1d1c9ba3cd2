//! Runs commands on a `World`, as saved objects.

use crate::plugin::{Plugin, Ran};
pub use crate::support::world::*;

/// The kinds that the saved objects stand for in full, even where there are none.
const KINDS: &[(&str, &str)] = &[
    (
        "v1",
        "Node Pod PersistentVolume Namespace ConfigMap Event ResourceQuota LimitRange PersistentVolumeClaim ReplicationController",
    ),
    ("apps/v1", "Deployment StatefulSet DaemonSet ReplicaSet"),
    ("batch/v1", "Job CronJob"),
    ("coordination.k8s.io/v1", "Lease"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("storage.k8s.io/v1", "StorageClass"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("policy/v1", "PodDisruptionBudget"),
    ("karpenter.sh/v1", "NodePool NodeClaim"),
    ("karpenter.sagemaker.amazonaws.com/v1", "HyperpodNodeClass"),
    ("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer"),
    ("workspace.jupyter.org/v1alpha1", "Workspace WorkspaceTemplate WorkspaceAccessStrategy"),
    ("kueue.x-k8s.io/v1beta2", "LocalQueue WorkloadPriorityClass"),
    ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler"),
    ("keda.sh/v1alpha1", "ScaledObject"),
    ("autoscaling.openshift.io/v1", "ClusterAutoscaler"),
    ("machine.openshift.io/v1beta1", "Machine MachineSet"),
];

impl World {
    pub fn run(&self, command: &str) -> Ran {
        let no_more = |(version, kinds): &'static (&str, &str)| {
            kinds.split(' ').map(move |kind| {
                format!(r#"{{"apiVersion": "{version}", "kind": "{kind}List", "items": []}}"#)
            })
        };
        let objects = self.objects().into_iter().map(|object| object.to_string());
        let saved: String = KINDS.iter().flat_map(no_more).chain(objects).collect();
        Plugin::new(&format!("{command} --from-file - {}", self.flags)).stdin(saved).run()
    }
}
