//! The pools of a cluster, and the room on its nodes.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;

use super::room::{Occupant, Role, Room};
use super::spaces::{self, Alike};
use crate::objects::{Node, Pod, PodSpec};
use crate::pool::discovery::Pools;
use crate::pool::names::NamePath;
use crate::pool::{Pool, boost};
use crate::scheduling::matching::matching_nodes;
use crate::scheduling::volumes::Volumes;
use crate::scheduling::{self, admission, fit};
use crate::snapshot::{AskAll, Known, Scope, Snapshot};

pub struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub pools: Pools<'a>,
    /// The pods that a preemption has promised room, by node.
    nominated: Known<HashMap<&'a str, Vec<&'a Pod>>>,
    pub volumes: Volumes<'a>,
    spaces: OnceCell<Vec<Alike<'a>>>,
    rooms: RefCell<HashMap<String, Rc<Room<'a>>>>,
}

impl<'a> View<'a> {
    /// `namespace` narrows which pools are selected.
    pub fn find(snapshot: &'a Snapshot, namespace: Option<&str>) -> Self {
        // Unscheduled pods are read before any node's pods, so one that is bound in between is not missed.
        let nominated = snapshot.ahead(|| snapshot.list::<Pod>(Scope::unbound())).map(|pods| {
            let mut nominated = HashMap::<_, Vec<_>>::new();
            for pod in
                pods.into_iter().filter(|pod| pod.is_active() && !pod.status.nominated_node_name.is_empty())
            {
                nominated.entry(pod.status.nominated_node_name.as_str()).or_default().push(pod);
            }
            nominated
        });
        Self {
            snapshot,
            pools: Pools::find(snapshot, namespace),
            nominated,
            volumes: Volumes::new(snapshot),
            spaces: OnceCell::new(),
            rooms: RefCell::default(),
        }
    }

    /// The same, taking the namespace from the name if it has one.
    pub fn find_for(
        snapshot: &'a Snapshot,
        name: Option<&NamePath>,
        namespace: Option<&str>,
    ) -> Result<Self> {
        Ok(Self::find(snapshot, name.map_or(Ok(namespace), |name| name.pool_namespace_or(namespace))?))
    }

    pub fn room(&self, node: &Node) -> Known<Rc<Room<'a>>> {
        if let Some(room) = self.rooms.borrow().get(node.name()) {
            return Ok(room.clone());
        }
        let room = Rc::new(self.measure(node)?);
        self.rooms.borrow_mut().insert(node.name().into(), room.clone());
        Ok(room)
    }

    fn measure(&self, node: &Node) -> Known<Room<'a>> {
        let nominated =
            self.nominated.as_ref().map_err(|gap| self.snapshot.note(gap.clone()))?.get(node.name());
        let pods = self.snapshot.list::<Pod>(Scope::on_node(node.name()))?;
        let is_bound = |nominee: &Pod| {
            pods.iter().any(|pod| {
                pod.metadata.name == nominee.metadata.name
                    && pod.metadata.namespace == nominee.metadata.namespace
            })
        };
        let promised = nominated.into_iter().flatten().filter(|pod| !is_bound(pod));
        let occupant = |pod: &&'a Pod| {
            let role = self.role_of(pod);
            if role == Role::Other {
                self.pools.check_role(pod)?;
            }
            Ok(Occupant { pod, role, footprint: fit::footprint(pod) })
        };
        let present = pods.iter().filter(|pod| !pod.is_finished()).chain(promised);
        let occupants = self.snapshot.whole(|| present.map(occupant).collect())?;
        Ok(Room { allocatable: node.allocatable(), occupants, pods })
    }

    /// The nodes whose labels and lasting taints let such a pod in, each with its room.
    pub fn suited(&self, spec: &PodSpec) -> Known<Vec<(&'a Node, Rc<Room<'a>>)>> {
        let spec = &admission::with_tolerations(self.snapshot, spec)?;
        let nodes =
            matching_nodes(self.snapshot, spec)?.into_values().filter(|node| scheduling::suits(spec, node));
        nodes.map(|node| Ok((node, self.room(node)?))).ask_all()
    }

    /// The pool's nodes, each with its room.
    pub fn rooms_of(&self, pool: &Pool<'a>) -> Known<Vec<(&'a Node, Rc<Room<'a>>)>> {
        pool.nodes(self.snapshot)?.into_iter().map(|node| Ok((node, self.room(node)?))).ask_all()
    }

    pub fn spaces(&self) -> Known<&[Alike<'a>]> {
        if let Some(groups) = self.spaces.get() {
            return Ok(groups);
        }
        let groups = spaces::group(self.snapshot)?;
        Ok(self.spaces.get_or_init(|| groups))
    }

    pub fn role_of(&self, pod: &Pod) -> Role {
        if pod.is_per_node() {
            Role::PerNode
        } else if self.pools.owner_of(pod).is_some() || boost::owns(pod) {
            Role::Placeholder
        } else {
            Role::Other
        }
    }
}
