//! Predicts which placeholders the scheduler would put on a node once its Workspaces have stopped.

use std::borrow::Cow;

use crate::autoscalers::cpa::Cpa;
use crate::capacity::view::View;
use crate::objects::{Node, Pod, PodSpec, Resources};
use crate::pool::Pool;
use crate::pool::boost::Boost;
use crate::scheduling::neighbours::{Neighbours, Newcomer};
use crate::scheduling::peers::Identity;
use crate::scheduling::{self, admission, fit, owner, requests};
use crate::snapshot::{Gap, Known, PastGap, Snapshot};

/// A node, as it will be without the pods that `stop` may end.
pub struct Vacancy<'a> {
    snapshot: &'a Snapshot,
    node: &'a Node,
    free_resources: Resources,
    may_end: &'a dyn Fn(&Pod) -> bool,
}

impl<'a> Vacancy<'a> {
    /// `may_end` must include every placeholder, since pausing one pool frees resources for another.
    pub fn new(view: &'a View, node: &'a Node, may_end: &'a dyn Fn(&Pod) -> bool) -> Known<Self> {
        let free_resources = view.room(node)?.free_without(|occupant| may_end(occupant.pod));
        Ok(Self { snapshot: view.snapshot, node, free_resources, may_end })
    }

    /// Whether a pod with `spec` passes the node's own filters and fits its free resources.
    fn fits(&self, spec: &PodSpec) -> bool {
        let is_open = !self.node.spec.unschedulable || scheduling::is_open_to(spec, self.node);
        is_open
            && scheduling::suits(spec, self.node)
            && fit::count(&self.free_resources, &requests::of_spec(spec)) > 0
    }

    /// Whether a placeholder of `pool` would be scheduled to the node.
    ///
    /// One that runs elsewhere stays there, so the pool must lack one: now, at its CPA's next poll, or when its
    /// pause ends.
    pub fn attracts_pool(&self, pool: &Pool) -> Known<bool> {
        let spec = admission::with_tolerations(self.snapshot, pool.spec());
        let spec = spec.unwrap_or(Cow::Borrowed(pool.spec()));
        let pods = pool.pods(self.snapshot)?;
        // A pod has the labels and selectors that its controller and admission have added.
        let pending = pods.iter().filter(|pod| pod.is_active() && !pod.is_bound());
        let mut candidates = Vec::from_iter(pending.map(|pod| (&pod.metadata.labels, &*pod.spec)));
        if candidates.is_empty() && lacks_placeholder(self.snapshot, pool, &pods)? {
            candidates.push((&pool.workload.template.metadata.labels, &spec));
        }
        // Unless the pool is paused, its own placeholders stay.
        let may_end = |pod: &Pod| {
            !pod.is_active() || ((self.may_end)(pod) && !owner::owns(self.snapshot, &pool.workload, pod))
        };
        for (labels, spec) in candidates.into_iter().filter(|(_, spec)| self.fits(spec)) {
            let identity = Identity { namespace: Some(pool.namespace().into()), labels: labels.clone() };
            let placeholder = Newcomer { identity: &identity, spec, displaces: &may_end };
            let rules = Neighbours::of(self.snapshot, &placeholder)?.without_displaced_pods();
            if rules.lasting_obstacle(self.node).is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `boost` has an unscheduled placeholder that fits the node.
    pub fn attracts_boost(&self, boost: &Boost) -> bool {
        let pods = boost.pods(self.snapshot).known_part();
        pods.iter().any(|pod| pod.is_active() && !pod.is_bound() && self.fits(&pod.spec))
    }
}

/// Whether `pool` is paused, or has fewer `pods` than its replicas or its CPAs call for.
fn lacks_placeholder(snapshot: &Snapshot, pool: &Pool, pods: &[&Pod]) -> Known<bool> {
    let compute_target =
        |cpa: &Cpa| cpa.params(snapshot)?.map_or(Ok(0), |params| cpa.target(snapshot, &params));
    // A CPA whose parameters may not be read is taken to have set its count already.
    let targets = snapshot.aside_if(Gap::is_forbidden, || {
        Vec::from_iter(pool.cpas.iter().filter(|cpa| cpa.is_at_work()).flat_map(compute_target))
    });
    let desired = targets.into_iter().fold(pool.workload.replicas(), i32::max);
    let is_held = pool.pause().is_ok_and(|pause| pause.is_some()) || pool.holds_a_cpa();
    Ok(is_held || (pods.iter().filter(|pod| pod.is_active()).count() as i32) < desired)
}
