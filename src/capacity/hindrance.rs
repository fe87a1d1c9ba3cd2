//! What keeps a user from a warm start.

use std::fmt;

use strum::IntoStaticStr;

use super::images::ImageState;
use crate::objects::{SignedDuration, Taint};
use crate::scheduling::Obstacle;
use crate::scheduling::fit::Shortfall;
use crate::scheduling::priority::Priority;
use crate::text;

#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Hindrance {
    /// The API server refuses its pod, in these words.
    Refused(String),
    Quota {
        name: String,
        resource: String,
    },
    /// With what the Workspace's conditions say, if anything.
    NoPod(Option<String>),
    AccessStrategyMissing(String),
    SchedulingGate(Vec<String>),
    Kueue(Option<String>),
    SchedulerSilent {
        name: String,
        is_overdue: bool,
    },
    Preempting(String),
    ClaimMissing(String),
    ClaimUnbound(String),
    ClaimInUse {
        claim: String,
        pod: String,
    },
    NoMatchingNode(String),
    Taints(Vec<Taint>),
    VolumeZone {
        claim: String,
        place: String,
        zones: Vec<String>,
    },
    /// The nodes in its volume's zone lack this label.
    VolumeLabel(String),
    CannotPreempt {
        own: Priority,
        placeholder: i32,
    },
    NodeBlocked {
        node: String,
        obstacle: Obstacle,
    },
    TooLarge(Shortfall),
    NoRoom,
    /// No present node matches this selector of its, but a new one could.
    #[strum(serialize = "no-room")]
    NoNodeYet(String),
    NodepoolLimits(Vec<String>),
    /// Our rules see no reason why it should not go there.
    HasRoom(String),
    ImageAbsent {
        image: String,
        node: String,
    },
    Pulling {
        image: String,
        node: String,
    },
    PullFailed {
        image: String,
        failure: String,
    },
    InitContainer(String),
    ContainerFails {
        name: String,
        failure: String,
    },
    VolumeNotMounted(String),
    NotModelled(Vec<&'static str>),
    WaitedForNode {
        node: String,
        waited: SignedDuration,
        was_new: bool,
    },
    Pulled {
        image: String,
        took: SignedDuration,
    },
    /// It took this long on its node, and no pull accounts for that.
    SlowOnNode(SignedDuration),
    EventsExpired,
}

impl Hindrance {
    pub fn of_image(image: &str, state: &ImageState, node: &str) -> Option<Self> {
        let (image, node) = (image.into(), node.into());
        match state {
            ImageState::Present | ImageState::Unknown => None,
            ImageState::Pulling { .. } => Some(Self::Pulling { image, node }),
            ImageState::NeverPulled | ImageState::Evicted => Some(Self::ImageAbsent { image, node }),
            ImageState::Failed(failure) => Some(Self::PullFailed { image, failure: failure.clone() }),
        }
    }

    /// Whether it ends by itself, given a node autoscaler and a few minutes.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::NoRoom
                | Self::NoNodeYet(_)
                | Self::Preempting(_)
                | Self::HasRoom(_)
                | Self::Pulling { .. }
                | Self::InitContainer(_)
                | Self::Kueue(_)
                | Self::SchedulerSilent { is_overdue: false, .. }
        )
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Refused(refusal) => write!(f, "the server refuses its pod: {refusal}"),
            Self::Quota { name, resource } => {
                write!(f, "ResourceQuota {name} has too little {resource} left for its pod")
            }
            Self::NoPod(None) => f.write_str("the Workspace operator has not made its pod"),
            Self::NoPod(Some(condition)) => {
                write!(f, "the Workspace operator has not made its pod: {condition}")
            }
            Self::AccessStrategyMissing(name) => write!(f, "its access strategy {name} does not exist"),
            Self::SchedulingGate(gates) => {
                write!(f, "it is held by scheduling gate {}", text::some_of(gates))
            }
            Self::Kueue(None) => f.write_str("Kueue has not admitted it"),
            Self::Kueue(Some(queue)) => write!(f, "Kueue has not admitted it from queue {queue}"),
            Self::SchedulerSilent { name, is_overdue: true } => {
                write!(f, "scheduler {name} has never looked at it, and seems not to be running")
            }
            Self::SchedulerSilent { name, .. } => write!(f, "scheduler {name} has not looked at it yet"),
            Self::Preempting(node) => {
                write!(f, "it has preempted pods on {node}, and waits for them to exit")
            }
            Self::ClaimMissing(claim) => write!(f, "its claim {claim} does not exist"),
            Self::ClaimUnbound(claim) => write!(f, "its claim {claim} has no volume yet"),
            Self::ClaimInUse { claim, pod } => {
                write!(f, "its claim {claim} serves one pod at a time, and {pod} has it")
            }
            Self::NoMatchingNode(selector) => {
                write!(f, "no node matches its node selector and affinity ({selector})")
            }
            Self::Taints(taints) => write!(f, "it does not tolerate {}", text::joined(taints, ", ")),
            Self::VolumeZone { claim, place, .. } => {
                write!(f, "the volume of its claim {claim} is in {place}, where no node has room for it")
            }
            Self::VolumeLabel(key) => {
                write!(f, "its volume needs node label {key}, which the nodes in its zone lack")
            }
            Self::NoNodeYet(selector) => {
                write!(f, "it needs a new node, since no present one matches {selector}")
            }
            Self::CannotPreempt { own, .. } if !own.can_preempt() => {
                f.write_str("placeholders hold the room, and its class has preemptionPolicy: Never")
            }
            Self::CannotPreempt { own, placeholder } => write!(
                f,
                "placeholders hold the room, and its priority {} is not above their {placeholder}",
                own.value
            ),
            Self::NodeBlocked { node, obstacle } => {
                write!(f, "{node} has room, but is ruled out: {obstacle}")
            }
            Self::TooLarge(lacks) => {
                write!(f, "it is larger than any of its nodes beside their DaemonSets: {lacks}")
            }
            Self::NoRoom => f.write_str("no node has room for it, even without the placeholders"),
            Self::NodepoolLimits(names) => {
                write!(f, "NodePool {} cannot add a node within its limits", names.join(", "))
            }
            Self::HasRoom(node) => write!(f, "{node} seems to have room for it now"),
            Self::ImageAbsent { image, node } => write!(f, "{node} can take it, and lacks {image}"),
            Self::Pulling { image, node } => write!(f, "{node} is pulling {image}"),
            Self::PullFailed { image, failure } => write!(f, "{image} cannot be pulled: {failure}"),
            Self::InitContainer(name) => write!(f, "its init container {name} is running"),
            Self::ContainerFails { name, failure } => write!(f, "its container {name} fails with {failure}"),
            Self::VolumeNotMounted(message) => write!(f, "a volume is not mounted: {message}"),
            Self::NotModelled(what) => write!(f, "this is not modelled: {}", what.join(", ")),
            Self::WaitedForNode { node, waited, was_new: true } => {
                write!(f, "it waited {} for the new node {node}", text::span(*waited))
            }
            Self::WaitedForNode { node, waited, .. } => {
                write!(f, "it waited {} for room on {node}", text::span(*waited))
            }
            Self::Pulled { image, took } => {
                write!(f, "its node had to pull {image}, which took {}", text::span(*took))
            }
            Self::SlowOnNode(took) => {
                write!(f, "it spent {} on its node without starting", text::span(*took))
            }
            Self::EventsExpired => f.write_str(
                "the kubelet's events have expired or are missing, so whether it pulled is unknown",
            ),
        }
    }
}
