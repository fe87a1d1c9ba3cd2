//! What a node autoscaler will do with a node, and what keeps it from releasing it.

mod by_cluster_autoscaler;
mod by_karpenter;
pub mod holds;
mod outlook;

use self::holds::Hold;
use super::room::Role;
use super::view::View;
use crate::autoscalers::cluster_autoscaler::Installation;
use crate::objects::{CapacityBuffer, Kind, NODEPOOL_LABEL, Node, NodePool, Pod, Selector};
use crate::snapshot::{Gap, Known, Scope};

pub use outlook::{Fate, Release};

/// The kinds that are read whole to tell what holds a node.
pub const KINDS: [Kind; 4] =
    [Kind::NodeClaim, Kind::MachineSet, Kind::PodDisruptionBudget, Kind::CapacityBuffer];

pub fn of(view: &View, node: &Node) -> Known<Release> {
    without(view, node, &|_| false)
}

/// As it will be once the pods that a change takes away have gone.
pub fn without(view: &View, node: &Node, goes: &dyn Fn(&Pod) -> bool) -> Known<Release> {
    let (snapshot, nodepool) = (view.snapshot, node.metadata.label(NODEPOOL_LABEL));
    snapshot.prefetch(&[Kind::PodDisruptionBudget, Kind::CapacityBuffer]);
    match nodepool {
        Some(name) => {
            snapshot.prefetch(&[Kind::NodePool, Kind::NodeClaim]);
            drop(snapshot.ahead(|| {
                snapshot.list::<Node>(Scope::all().labelled(Selector::equals(NODEPOOL_LABEL, name)))
            }));
        }
        None => drop(snapshot.ahead(|| Installation::find(snapshot))),
    }
    let staying = |node: &Node| {
        Known::Ok(Vec::from_iter(
            view.room(node)?.occupants.iter().map(|it| it.pod).filter(|pod| pod.is_active() && !goes(pod)),
        ))
    };
    let pods = staying(node)?;
    let mut release = snapshot.whole(|| {
        let maker = nodepool.map(|name| {
            snapshot.all::<NodePool>().map(|all| all.into_iter().find(|it| it.metadata.name == name))
        });
        match maker.transpose()? {
            Some(Some(nodepool)) => by_karpenter::judge(view, node, nodepool, &pods),
            None if let Some(autoscaler) = Installation::find(snapshot)? => {
                by_cluster_autoscaler::judge(view, node, &autoscaler, &pods, &staying)
            }
            _ => Ok(Release::unmanaged(holds::of_presence(view, &pods))),
        }
    })?;
    if release.fate == Fate::Released && !release.leaving {
        let buffers = snapshot.aside_if(Gap::is_forbidden, || snapshot.all::<CapacityBuffer>());
        match buffers.map(|all| all.into_iter().find(|it| it.status.replicas > Some(0))) {
            Ok(None) => {}
            Err(gap) if gap.is_left_out() => {}
            Ok(Some(buffer)) => {
                release.doubt(format!("CapacityBuffer {} may need it", buffer.metadata.path()))
            }
            Err(gap) if gap.is_forbidden() => release.doubt("a CapacityBuffer may need it".into()),
            Err(gap) => return Err(gap),
        }
    }
    // The time runs only from when the last pod has gone.
    let is_bare = view.room(node)?.occupants.iter().all(|it| it.role == Role::PerNode);
    release.due = release.due.filter(|_| is_bare);
    let ahead = release.due.filter(|due| *due > snapshot.now() && Some(*due) != release.held_until);
    release.holds.extend(ahead.map(|due| Hold::Timer { due, left: due.duration_since(snapshot.now()) }));
    Ok(release)
}
