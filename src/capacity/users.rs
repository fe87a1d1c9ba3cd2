//! The users of a pool who have not started yet.

use super::blueprint::Blueprint;
use super::diagnosis::{self, Wait};
use super::hindrance::Hindrance;
use super::pending;
use super::room::Role;
use super::served::Ground;
use super::start::Start;
use super::view::View;
use super::warm_starts::Capacity;
use crate::objects::{Image, Metadata, Pod, PodSpec, WORKSPACE_NAME_LABEL, images_of};
use crate::scheduling::priority::Priority;
use crate::scheduling::{fit, requests};
use crate::snapshot::{Known, Scope};

pub struct User<'a> {
    /// The pod, or the Deployment of a Workspace whose pod is refused.
    pub metadata: &'a Metadata,
    pub pod: Option<&'a Pod>,
    pub wait: Known<Wait>,
}

impl User<'_> {
    /// As `why` takes it.
    pub fn name(&self) -> String {
        let owner = self.metadata.controller().filter(|it| it.kind == "Workspace").map(|it| it.name.as_str());
        match self.metadata.label(WORKSPACE_NAME_LABEL).or(owner) {
            Some(name) => format!("workspace/{}/{name}", self.metadata.namespace),
            None => format!("pod/{}", self.metadata.path()),
        }
    }

    pub fn has_node(&self) -> bool {
        self.pod.is_some_and(Pod::is_bound)
    }
}

/// Those with no pod or no node, and then those that pull on the pool's nodes.
pub fn of<'a>(view: &View<'a>, capacity: &Capacity<'a>) -> Known<Vec<User<'a>>> {
    let (snapshot, pool) = (view.snapshot, capacity.pool);
    let (unbound, classes) = (snapshot.list::<Pod>(Scope::unbound()), snapshot.all());
    let (nodes, own) = (capacity.nodes()?, Priority::admitted(&pool.spec().priority_class_name, &classes?));
    let is_user =
        |pod: &&Pod| view.role_of(pod) == Role::Other && own.is_none_or(|own| pod.priority() >= own.value);
    let ground = Ground::of(snapshot, pool.spec())?;
    let comes_here = |spec: &PodSpec, is_space: bool| {
        let is_meant = ground.is_meant(spec)?;
        Known::Ok(
            is_meant
                && match nodes {
                    _ if is_space => true,
                    [] => capacity.served()?.iter().any(|it| {
                        images_of(spec.containers.iter()).iter().any(|image| {
                            it.start
                                .images
                                .iter()
                                .any(|own| Image::new(own).shares_repository(Image::new(image)))
                        })
                    }),
                    _ => {
                        spec.selects_nodes()
                            || nodes
                                .iter()
                                .any(|it| fit::count(&it.allocatable(), &requests::of_spec(spec)) > 0)
                    }
                },
        )
    };
    let mut users = Vec::new();
    for workload in
        view.pools.workloads.iter().filter(|it| {
            it.template.metadata.label(WORKSPACE_NAME_LABEL).is_some() && it.ready_replicas() == 0
        })
    {
        if let Some(refusal) = workload.replica_failure()
            && comes_here(workload.spec(), true)?
        {
            users.push(User {
                metadata: workload.metadata,
                pod: None,
                wait: Ok(Wait::because(Hindrance::Refused(refusal.into()))),
            });
        }
    }
    for pod in pending::unscheduled(&unbound?).into_iter().filter(is_user) {
        if comes_here(&pod.spec, pod.workspace().is_some())? {
            let wait =
                Start::new(view, Blueprint::of_pod(pod)).and_then(|start| Wait::of_pod(view, pod, &start));
            users.push(User { metadata: &pod.metadata, pod: Some(pod), wait });
        }
    }
    for (node, room) in view.rooms_of(pool)? {
        let starting = room
            .pods
            .iter()
            .copied()
            .filter(|pod| pod.is_active() && pod.status.phase == "Pending")
            .filter(is_user);
        let pulling = starting.filter_map(|pod| Some((pod, diagnosis::on_node(snapshot, pod, node)?)));
        let pulling = pulling
            .filter(|(_, cause)| matches!(cause, Hindrance::Pulling { .. } | Hindrance::PullFailed { .. }));
        users.extend(pulling.map(|(pod, cause)| User {
            metadata: &pod.metadata,
            pod: Some(pod),
            wait: Ok(Wait::because(cause)),
        }));
    }
    Ok(users)
}
