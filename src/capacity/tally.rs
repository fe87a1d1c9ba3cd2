//! One start, counted on some nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::node_state::{Judged, State, Warmth, by_image};
use super::room::Room;
use super::start::Start;
use super::view::View;
use crate::objects::Node;
use crate::snapshot::{AskAll, Known};

#[derive(Clone)]
pub struct Tally<'a> {
    pub start: Start,
    pub judged: Vec<Judged<'a>>,
    is_exact: bool,
}

impl<'a> Tally<'a> {
    pub fn of(view: &View<'a>, start: Start, nodes: &[&'a Node]) -> Self {
        Self::in_rooms(view, start, nodes.iter().map(|node| (*node, view.room(node))).collect())
    }

    /// For nodes and rooms that may not be the cluster's present ones.
    pub fn in_rooms(view: &View, mut start: Start, mut rooms: Vec<(&'a Node, Known<Rc<Room<'a>>>)>) -> Self {
        if let Err(gap) = meet(view, &mut start, &rooms) {
            rooms.iter_mut().for_each(|(_, room)| *room = Err(gap.clone()));
        }
        let judged = rooms
            .into_iter()
            .map(|(node, room)| Judged::new(node, room, &start, view.snapshot.now()))
            .collect();
        Self::shared(start, judged)
    }

    /// The same on the chosen nodes alone.
    pub fn among(&self, is_chosen: impl Fn(&Node) -> bool) -> Self {
        Self::shared(
            self.start.clone(),
            self.judged.iter().filter(|it| is_chosen(it.node)).cloned().collect(),
        )
    }

    /// With the nodes of another tally of the same start. A node in both counts once, with its larger figure.
    pub fn and(self, other: &Self) -> Self {
        let mut all: Vec<Judged> = self.judged.into_iter().chain(other.judged.iter().cloned()).collect();
        all.sort_by_key(|it| (it.node.name(), it.warm_starts().ok().map(Reverse)));
        all.dedup_by_key(|it| it.node.name());
        let not_modelled =
            BTreeSet::from_iter(self.start.not_modelled.iter().chain(&other.start.not_modelled).copied());
        Self::shared(Start { not_modelled: not_modelled.into_iter().collect(), ..self.start }, all)
    }

    fn shared(start: Start, mut judged: Vec<Judged<'a>>) -> Self {
        if start.exclusive.is_some() {
            let is_open =
                |it: &Judged| it.is(State::Warm) && start.neighbours.obstacle(it.node, true).is_none();
            let first = judged.iter().position(is_open);
            judged.iter_mut().enumerate().for_each(|(index, it)| it.share = (Some(index) == first).into());
            return Self { start, judged, is_exact: true };
        }
        if !start.neighbours.couples_nodes() {
            return Self { start, judged, is_exact: true };
        }
        let mut roomy: Vec<&mut Judged> =
            judged.iter_mut().filter(|it| it.fits.as_ref().is_ok_and(|fits| *fits > 0)).collect();
        roomy.iter_mut().for_each(|it| it.warmth = Ok(by_image(it.image.clone())));
        let offer = |it: &&mut Judged<'a>| {
            (it.node, if it.is(State::Warm) { it.fits.clone().unwrap_or(0) } else { 0 })
        };
        let shares = start.neighbours.share(&roomy.iter().map(offer).collect::<Vec<_>>());
        for (it, share) in roomy.into_iter().zip(shares.by_node) {
            it.share = share;
            if let Some(obstacle) = start.neighbours.obstacle(it.node, true).filter(|_| share == 0) {
                it.warmth = Ok(Warmth::Blocked(obstacle));
            }
        }
        Self { start, judged, is_exact: shares.is_exact }
    }

    pub fn warm_starts(&self) -> Known<u32> {
        self.judged.iter().map(Judged::warm_starts).sum()
    }

    /// Why the count is only an upper bound. Empty if it is exact.
    pub fn not_modelled(&self) -> Vec<&'static str> {
        self.start
            .not_modelled
            .iter()
            .copied()
            .chain((!self.is_exact).then_some("the order in which starts are placed"))
            .collect()
    }
}

/// Lets the start know of the pods in these rooms whose anti-affinity is against it.
pub fn meet(view: &View, start: &mut Start, rooms: &[(&Node, Known<Rc<Room>>)]) -> Known<()> {
    if start.source.is_none() {
        return Ok(());
    }
    let mut neighbours = std::mem::take(&mut start.neighbours);
    let residents = rooms
        .iter()
        .flat_map(|(node, room)| room.iter().flat_map(|room| &room.occupants).map(move |it| (node, it.pod)));
    let met = start.as_newcomer(view, |newcomer| {
        residents.map(|(node, pod)| neighbours.meet(view.snapshot, newcomer, node, pod)).ask_all()
    });
    start.neighbours = neighbours;
    met.map(drop)
}
