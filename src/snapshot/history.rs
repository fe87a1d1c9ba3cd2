//! What ran on the pools' nodes over some days, as far as it was recorded.

use std::ops::{Add, Range, Sub};

use serde::{Deserialize, Serialize};

use crate::objects::Resources;
use crate::objects::quantity::UNIT;

pub const HISTORY_KIND: &str = "History";

/// A length of time, or a point in Unix time.
pub type Seconds = i64;
pub const HOUR: Seconds = 3600;
pub const DAY: Seconds = 24 * HOUR;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub source: String,
    pub from: Seconds,
    pub to: Seconds,
    /// The times at which anything was recorded, in order.
    pub covered: Vec<Range<Seconds>>,
    /// The base names of the images whose pods were looked for.
    pub images: Vec<String>,
    pub nodes: Vec<PastNode>,
    /// All but those of DaemonSets.
    pub pods: Vec<PastPod>,
}

/// One life of a node. A name can come back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastNode {
    pub name: String,
    pub created: Seconds,
    /// For one that outlived the record, the end of a covered time.
    pub gone: Seconds,
    pub allocatable: Size,
    /// What DaemonSets take of it.
    pub daemons: Size,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PastPod {
    pub namespace: String,
    pub name: String,
    /// As `KIND/NAME`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub owner: String,
    /// Only if it is one of those that were looked for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub image: String,
    pub size: Size,
    pub created: Seconds,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<Binding>,
    /// When its main container first ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Seconds>,
    pub gone: Seconds,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub node: String,
    pub at: Seconds,
}

/// What decides how many starts a node takes. A replay compares these many million times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    #[serde(default, skip_serializing_if = "crate::objects::slim::is_empty")]
    pub accelerators: i32,
    pub milli_cpu: i32,
    pub mebibytes: i32,
}

impl Size {
    /// `resource` may be spelled as kube-state-metrics does, with `_` for `.` and `/`.
    pub fn of(resource: &str, amount: f64) -> Self {
        let is_accelerator = ["gpu", "mig", "neuron", "tpu", "gaudi"].iter().any(|it| resource.contains(it));
        // Sums of these must not overflow, whatever a pod asks for.
        let whole = |amount: f64| amount.round().clamp(0.0, 5e7) as i32;
        match resource {
            "cpu" => Self { milli_cpu: whole(amount * 1000.0), ..Self::default() },
            "memory" => Self { mebibytes: whole(amount / f64::from(1 << 20)), ..Self::default() },
            _ => Self { accelerators: if is_accelerator { whole(amount) } else { 0 }, ..Self::default() },
        }
    }

    pub fn holds(self, other: Self) -> bool {
        self.milli_cpu >= other.milli_cpu
            && self.mebibytes >= other.mebibytes
            && self.accelerators >= other.accelerators
    }

    pub fn combine(self, other: Self, each: impl Fn(i32, i32) -> i32) -> Self {
        Self {
            accelerators: each(self.accelerators, other.accelerators),
            milli_cpu: each(self.milli_cpu, other.milli_cpu),
            mebibytes: each(self.mebibytes, other.mebibytes),
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, i32::saturating_add)
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, i32::saturating_sub)
    }
}

impl From<&Resources> for Size {
    fn from(resources: &Resources) -> Self {
        resources
            .iter()
            .map(|(name, nanos)| Self::of(name, nanos as f64 / UNIT as f64))
            .fold(Self::default(), Add::add)
    }
}

impl History {
    /// Leaves out what is older than `length`.
    pub fn keep_last(&mut self, length: Seconds) {
        self.from = self.to - length;
        self.covered.iter_mut().for_each(|span| span.start = span.start.max(self.from));
        self.covered.retain(|span| !span.is_empty());
    }

    pub fn covers(&self, time: Seconds) -> bool {
        self.covered.iter().any(|span| span.contains(&time))
    }

    /// How much of this time is covered.
    pub fn seconds_in(&self, time: Range<Seconds>) -> Seconds {
        self.covered.iter().map(|span| (span.end.min(time.end) - span.start.max(time.start)).max(0)).sum()
    }

    /// All that is covered. Over an hour it is rounded, so that a late scrape does not make 3d into 2d23h.
    pub fn length(&self) -> Seconds {
        let exact = self.seconds_in(self.from..self.to);
        if exact < HOUR { exact } else { (exact + HOUR / 2) / HOUR * HOUR }
    }

    /// The beginning and the end of each time that is not covered, in turn.
    pub fn edges(&self) -> Vec<Seconds> {
        [self.from]
            .into_iter()
            .chain(self.covered.iter().flat_map(|it| [it.start, it.end]))
            .chain([self.to])
            .collect()
    }

    /// Refuses times that no cluster has had, so that no arithmetic on them can go wrong.
    pub fn check(&self) -> Result<(), &'static str> {
        let of_pod = |it: &PastPod| {
            [it.created, it.gone, it.started.unwrap_or(0), it.bound.as_ref().map_or(0, |it| it.at)]
        };
        let mut times = (self.pods.iter().flat_map(of_pod))
            .chain(self.nodes.iter().flat_map(|it| [it.created, it.gone]))
            .chain([self.from, self.to]);

        let is_sound = times.all(|time| (0..1 << 33).contains(&time))
            && self.edges().is_sorted()
            && self.to - self.from <= LONGEST;
        is_sound.ok_or("its history has times that are out of order or out of range")
    }
}

pub const LONGEST: Seconds = 92 * DAY;
