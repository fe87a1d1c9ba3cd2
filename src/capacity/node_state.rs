//! A node's state for a start.

use std::fmt;
use std::rc::Rc;

use serde::Serialize;
use strum::IntoStaticStr;

use super::images::{self, ImageState, Presence};
use super::room::{Occupant, Role, Room};
use super::start::Start;
use crate::objects::{Node, Resources, Timestamp};
use crate::scheduling::fit::{self, Shortfall};
use crate::scheduling::{self, Obstacle, ports};
use crate::snapshot::Known;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Warm,
    Warming,
    Cold,
    Full,
    Blocked,
}

/// A state, with its reason.
#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Warmth {
    Warm,
    ImageAssumed,
    Pulling(String),
    ImageLacking(String),
    ImageRemoved(String),
    PullFailed {
        image: String,
        failure: String,
    },
    NoRoom(Shortfall),
    CannotPreempt(Shortfall),
    #[strum(transparent)]
    Blocked(Obstacle),
}

/// One node, judged for one start.
#[derive(Clone, Debug)]
pub struct Judged<'a> {
    pub node: &'a Node,
    pub room: Known<Rc<Room<'a>>>,
    pub warmth: Known<Warmth>,
    /// The start's image that is worst off on this node, if it needs any.
    pub image: Option<(String, ImageState)>,
    /// How many starts fit, warm or not, if none goes to another node.
    pub fits: Known<u32>,
    /// How many of them are left by the rules between starts.
    pub(super) share: u32,
}

impl<'a> Judged<'a> {
    /// The start must have met the node's pods, as a `Tally` sees to.
    pub(super) fn new(node: &'a Node, room: Known<Rc<Room<'a>>>, start: &Start, now: Timestamp) -> Self {
        let pods = room.as_ref().map_or(&[][..], |room| &room.pods);
        let states =
            start.images.iter().map(|image| (image.clone(), images::state_on(node, pods, image, now)));
        let image = states.max_by(|(_, left), (_, right)| left.cmp(right));
        let by_rule = || rule_against(start, node, room.as_deref().ok()?);
        let (warmth, fits) = match (scheduling::obstacle(&start.spec, node).or_else(by_rule), &room) {
            (Some(obstacle), _) => (Ok(Warmth::Blocked(obstacle)), Ok(0)),
            (None, Err(gap)) => (Err(gap.clone()), Err(gap.clone())),
            (None, Ok(room)) => {
                let fits = starts_in(&room_for(room, start), start);
                // With an unknown priority, a figure stands only if preemption would not change it.
                let at_best = || starts_in(&room.free_without(|it| it.role == Role::Placeholder), start);
                let doubt = start.priority.clone().err().filter(|_| at_best() != fits);
                let warmth = match (fits, &doubt) {
                    (0, Some(gap)) => Err(gap.clone()),
                    (0, None) => Ok(why_full(room, start)),
                    _ => Ok(by_image(image.clone())),
                };
                (warmth, doubt.map_or(Ok(fits), Err))
            }
        };
        Self { node, room, warmth, image, share: fits.clone().unwrap_or(0), fits }
    }

    pub fn state(&self) -> Known<State> {
        self.warmth.as_ref().map(Warmth::state).map_err(Clone::clone)
    }

    /// False also while its state is unknown.
    pub fn is(&self, state: State) -> bool {
        self.state() == Ok(state)
    }

    pub fn warm_starts(&self) -> Known<u32> {
        if self.state()? == State::Warm { self.fits.clone().map(|_| self.share) } else { Ok(0) }
    }

    pub fn presence(&self) -> Presence {
        match self.image.as_ref().map(|(_, state)| state.presence()) {
            // Pods that could not be read may show an image that the list lacks.
            Some(Presence::Absent) if self.room.is_err() => Presence::Unknown,
            presence => presence.unwrap_or(Presence::NotNeeded),
        }
    }
}

/// The free room, plus that of the placeholders which the start can preempt.
pub fn room_for(room: &Room, start: &Start) -> Resources {
    room.free_without(|it| it.role == Role::Placeholder && start.preempts(it.pod))
}

pub fn starts_in(room: &Resources, start: &Start) -> u32 {
    let fits = fit::count(room, &start.requests);
    if start.requests.is_empty() || ports::of(&start.spec).next().is_some() { fits.min(1) } else { fits }
}

/// What keeps the start off a node that its labels and taints allow, room aside.
pub fn rule_against(start: &Start, node: &Node, room: &Room) -> Option<Obstacle> {
    let volume =
        start.stranded_volume(node).map(|it| Obstacle::Volume { claim: it.claim.clone(), place: it.place() });
    let held = || {
        start.exclusive.clone().and_then(|it| Some(Obstacle::ClaimInUse { claim: it.claim, pod: it.holder? }))
    };
    volume
        .or_else(held)
        .or_else(|| port_taken(start, room, true))
        .or_else(|| start.neighbours.lasting_obstacle(node))
}

pub fn port_taken(start: &Start, room: &Room, preempts: bool) -> Option<Obstacle> {
    ports::of(&start.spec).next()?;
    let mut staying = room
        .occupants
        .iter()
        .filter(|it| !(preempts && it.role == Role::Placeholder && start.preempts(it.pod)));
    staying.find_map(|it| {
        Some(Obstacle::HostPort {
            port: ports::conflict(&start.spec, &it.pod.spec)?,
            pod: it.pod.metadata.path(),
        })
    })
}

fn why_full(room: &Room, start: &Start) -> Warmth {
    let lacks = fit::shortfall(&room_for(room, start), &start.requests);
    let is_stubborn = |it: &Occupant| it.role == Role::Placeholder && !start.preempts(it.pod);
    match start.priority.is_ok() && room.occupants.iter().any(is_stubborn) {
        true => Warmth::CannotPreempt(lacks),
        false => Warmth::NoRoom(lacks),
    }
}

pub(super) fn by_image(image: Option<(String, ImageState)>) -> Warmth {
    match image {
        None | Some((_, ImageState::Present)) => Warmth::Warm,
        Some((_, ImageState::Unknown)) => Warmth::ImageAssumed,
        Some((image, ImageState::Pulling { .. })) => Warmth::Pulling(image),
        Some((image, ImageState::NeverPulled)) => Warmth::ImageLacking(image),
        Some((image, ImageState::Evicted)) => Warmth::ImageRemoved(image),
        Some((image, ImageState::Failed(failure))) => Warmth::PullFailed { image, failure },
    }
}

impl Warmth {
    pub fn state(&self) -> State {
        match self {
            Self::Warm | Self::ImageAssumed => State::Warm,
            Self::Pulling(_) => State::Warming,
            Self::ImageLacking(_) | Self::ImageRemoved(_) | Self::PullFailed { .. } => State::Cold,
            Self::NoRoom(_) | Self::CannotPreempt(_) => State::Full,
            Self::Blocked(_) => State::Blocked,
        }
    }
}

impl fmt::Display for Warmth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Warm => f.write_str("warm"),
            Self::ImageAssumed => {
                f.write_str("its image list is cut short or empty, so the image is assumed")
            }
            Self::Pulling(image) => write!(f, "pulling {image}"),
            Self::ImageLacking(image) => write!(f, "lacks {image}"),
            Self::ImageRemoved(image) => write!(f, "has removed {image} since it was pulled"),
            Self::PullFailed { image, failure } => write!(f, "cannot pull {image}: {failure}"),
            Self::NoRoom(lacks) => write!(f, "too little {lacks}"),
            Self::CannotPreempt(lacks) => {
                write!(f, "too little {lacks}; the start cannot preempt the placeholder")
            }
            Self::Blocked(obstacle) => obstacle.fmt(f),
        }
    }
}
