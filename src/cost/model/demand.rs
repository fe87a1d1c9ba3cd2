//! The pods that a replay has to place, whatever the pool's size.

use std::ops::Range;

use super::platform::Platform;
use super::policy;
use crate::cost::usage::{self, Part, Usage};
use crate::pool::time::moment::Zone;
use crate::snapshot::history::{PastPod, Seconds, Size};

/// A tenant that is this many times smaller than a node would have found room elsewhere.
const SMALL: i32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// With how long it takes on a node that has its image.
    Start(Seconds),
    Room,
    /// It takes free room if there is any, and causes no node.
    Spare,
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub comes: Seconds,
    pub goes: Seconds,
    pub size: Size,
    pub need: Need,
}

impl Job {
    pub fn moved_to(&self, comes: Seconds) -> Self {
        Self { comes, goes: comes + self.goes - self.comes, ..*self }
    }

    pub fn is_start(&self) -> bool {
        matches!(self.need, Need::Start(_))
    }
}

/// One covered time.
#[derive(Clone)]
pub struct Episode {
    pub time: Range<Seconds>,
    /// The nodes that are there at its beginning, each with its pods.
    pub nodes: Vec<Vec<Job>>,
    /// In the order in which they come.
    pub jobs: Vec<Job>,
}

pub fn on_the_clock(span: &Range<Seconds>, zone: &Zone) -> Range<Seconds> {
    span.start + policy::shift(zone, span.start)..span.end + policy::shift(zone, span.end)
}

pub fn of(usage: &Usage, platform: &Platform, zone: &Zone) -> Vec<Episode> {
    let on_warm_node = |pod: &PastPod, host: Option<usize>| {
        let bound = pod.bound.as_ref()?.at;
        (usage.hosts[host?].image_at? <= bound).then_some(pod.started? - bound)
    };
    let usual = usage::quantile(usage.starts.iter().filter_map(|(pod, host)| on_warm_node(pod, *host)), 0.5)
        .unwrap_or(0);
    let starts =
        usage.starts.iter().map(|(pod, host)| (*pod, Need::Start(on_warm_node(pod, *host).unwrap_or(usual))));
    let need_of = |pod: &PastPod| match platform
        .room
        .holds(pod.size.combine(pod.size, |it, _| it.saturating_mul(SMALL)))
    {
        true => Need::Spare,
        false => Need::Room,
    };
    let tenants = usage.hosts.iter().flat_map(|it| &it.pods).filter(|(_, part)| *part == Part::Tenant);
    let all = Vec::from_iter(starts.chain(tenants.map(|(pod, _)| (*pod, need_of(pod)))));
    let job = |pod: &PastPod, need| {
        let shift = policy::shift(zone, pod.created);
        Job { comes: pod.created + shift, goes: pod.gone + shift, size: pod.size, need }
    };
    let episode = |span: &Range<Seconds>| {
        let is_there = |(pod, part): &&(&PastPod, Part)| {
            matches!(part, Part::Start | Part::Tenant) && pod.created < span.start && pod.gone > span.start
        };
        let hosts = usage.hosts.iter().filter(|it| (it.node.created..it.node.gone).contains(&span.start));
        let mut jobs = Vec::from_iter(
            all.iter().filter(|(pod, _)| span.contains(&pod.created)).map(|(pod, need)| job(pod, *need)),
        );
        jobs.sort_by_key(|it| it.comes);

        let nodes = hosts
            .map(|it| it.pods.iter().filter(is_there).map(|(pod, _)| job(pod, Need::Room)).collect())
            .collect();
        Episode { time: on_the_clock(span, zone), nodes, jobs }
    };
    usage.history.covered.iter().map(episode).collect()
}
