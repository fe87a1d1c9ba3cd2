//! Why a past start was cold.

use std::fmt;

use serde::Serialize;
use strum::IntoStaticStr;

use super::usage::{self, Host, Part};
use crate::objects::Timestamp;
use crate::snapshot::history::{PastPod, Seconds};
use crate::text;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ColdStart {
    pub namespace: String,
    pub name: String,
    pub at: Timestamp,
    pub wait_seconds: Seconds,
    #[serde(flatten, serialize_with = "crate::text::with_code")]
    pub cause: Delay,
}

#[derive(Debug, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Delay {
    NeverPlaced,
    NeverStarted,
    NewNode {
        node: Seconds,
        image: Seconds,
    },
    NoRoom(Seconds),
    ImagePull(Seconds),
    /// The node had run this image before.
    SlowOnItsNode(Seconds),
}

impl ColdStart {
    pub fn of(pod: &PastPod, host: Option<&Host>) -> Self {
        let cause = match (&pod.bound, pod.started) {
            (None, _) => Delay::NeverPlaced,
            (_, None) => Delay::NeverStarted,
            (Some(bound), Some(started)) => {
                let (node, image) = (bound.at - pod.created, started - bound.at);
                let has_run_it = |it: &Host| {
                    it.pods.iter().any(|(other, part)| {
                        (*part == Part::Placeholder || other.image == pod.image)
                            && other.started.is_some_and(|at| at <= bound.at && Some(at) >= it.image_at)
                    })
                };
                match host {
                    _ if 4 * node < image && host.is_some_and(has_run_it) => Delay::SlowOnItsNode(image),
                    _ if 4 * node < image => Delay::ImagePull(image),
                    Some(host)
                        if host
                            .pods
                            .iter()
                            .any(|(it, _)| it.bound.as_ref().is_some_and(|it| it.at < pod.created)) =>
                    {
                        Delay::NoRoom(node)
                    }
                    _ => Delay::NewNode { node, image },
                }
            }
        };
        let at = Timestamp::from_second(pod.created).unwrap_or(Timestamp::UNIX_EPOCH);
        Self {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            at,
            wait_seconds: usage::wait_of(pod),
            cause,
        }
    }
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let span = |seconds: &Seconds| text::seconds(*seconds);
        match self {
            Self::NeverPlaced => f.write_str("it got no node"),
            Self::NeverStarted => f.write_str("it got a node, and did not start"),
            Self::NewNode { node, image } => {
                write!(f, "{} for a new node, {} for the image", span(node), span(image))
            }
            Self::NoRoom(node) => write!(f, "{} for room on a node", span(node)),
            Self::ImagePull(image) => write!(f, "{} for the image", span(image)),
            Self::SlowOnItsNode(time) => {
                write!(f, "{} on a warm node, as for a volume or another tag", span(time))
            }
        }
    }
}
