//! Tells a pool's placeholders in a history, where a pod has no labels.

use super::boost;
use crate::snapshot::history::PastPod;

/// Whether the pod is a placeholder of this pool, or of one of its boosts.
pub fn holds_for(pod: &PastPod, namespace: &str, pool: &str) -> bool {
    let stem = |name: &str| name.rsplit_once('-').map_or_default(|(stem, _)| stem.to_owned());
    pod.namespace == namespace
        && match pod.owner.split_once('/') {
            Some(("ReplicaSet", name)) => stem(name) == pool,
            Some(("StatefulSet", name)) => name == pool,
            Some(("Job", name)) => stem(name) == boost::stem(pool),
            _ => false,
        }
}
