//! Who takes up a node's room.

use crate::objects::{Pod, Resources};

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// A DaemonSet or static pod.
    PerNode,
    Placeholder,
    Other,
}

/// A pod that is on a node, or that has been promised room there by a preemption.
#[derive(Clone, Debug)]
pub struct Occupant<'a> {
    pub pod: &'a Pod,
    pub role: Role,
    pub footprint: Resources,
}

#[derive(Clone, Debug)]
pub struct Room<'a> {
    pub allocatable: Resources,
    pub occupants: Vec<Occupant<'a>>,
    /// Every pod bound to the node, since finished ones still show which images it pulled.
    pub pods: Vec<&'a Pod>,
}

impl Room<'_> {
    pub fn taken_by(&self, counts: impl Fn(&Occupant) -> bool) -> Resources {
        let mut taken = Resources::default();
        self.occupants
            .iter()
            .filter(|occupant| counts(occupant))
            .for_each(|occupant| taken.add(&occupant.footprint));
        taken
    }

    /// The room once the occupants that `give_way` have gone.
    pub fn free_without(&self, give_way: impl Fn(&Occupant) -> bool) -> Resources {
        let mut free = self.allocatable.clone();
        free.subtract(&self.taken_by(|occupant| !give_way(occupant)));
        free
    }

    pub fn free(&self) -> Resources {
        self.free_without(|_| false)
    }

    /// The most that the node can ever offer one pod.
    pub fn beside_daemons(&self) -> Resources {
        self.free_without(|occupant| occupant.role != Role::PerNode)
    }
}
