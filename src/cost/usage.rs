//! Which pods of a history were a pool's starts, and which nodes were its own.

use crate::snapshot::history::History;
use std::collections::{HashMap, HashSet};

use super::subject::{Subject, Subjects};
use crate::snapshot::history::{Binding, PastNode, PastPod, Seconds, Size};

/// A pod this many times smaller than every start of the pool is something else with the same image.
const FAR_SMALLER: i32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Start,
    Placeholder,
    /// A placeholder of another pool.
    Bystander,
    Tenant,
}

/// One life of a node, with all that was bound to it.
pub struct Host<'h> {
    pub node: &'h PastNode,
    pub pods: Vec<(&'h PastPod, Part)>,
    /// When the first container ran that shows that it had the image.
    pub image_at: Option<Seconds>,
}

pub struct Usage<'h> {
    pub history: &'h History,
    /// Those that were created in a covered time, each with the index of its host.
    pub starts: Vec<(&'h PastPod, Option<usize>)>,
    pub hosts: Vec<Host<'h>>,
    /// Pods with the image of a start, but not its size or its nodes.
    pub left_out: usize,
    /// Starts on nodes that held no placeholder, which could as well be another pool's.
    pub shared: usize,
    pub warm_within: Seconds,
}

/// The nodes' lives by name, so that a pod's can be found.
struct Lives<'h>(HashMap<&'h str, Vec<(usize, &'h PastNode)>>);

impl Lives<'_> {
    fn of(&self, pod: &PastPod) -> Option<usize> {
        let bound = pod.bound.as_ref()?;
        let lives = self.0.get(bound.node.as_str())?;
        lives.iter().rfind(|(_, node)| node.created <= bound.at).or(lives.first()).map(|(index, _)| *index)
    }
}

/// What a history shows of where one pool stood.
struct Ground<'s> {
    subject: &'s Subject,
    held: HashSet<usize>,
    largest: Option<Size>,
    /// The kinds that own the pods with its image on those nodes. Others, elsewhere, are batch jobs and the like.
    owners: HashSet<String>,
}

impl Ground<'_> {
    /// How far the pod is from the pool's starts, if it could be one at all.
    fn distance(&self, pod: &PastPod, life: Option<usize>, present: &HashSet<&str>) -> Option<(bool, i64)> {
        let (size, is_held) = (pod.size, life.is_some_and(|it| self.held.contains(&it)));
        let is_foreign =
            |it: &Binding| present.contains(it.node.as_str()) && !self.subject.nodes.contains(&it.node);
        let is_near = |own: &&Size| {
            let is_small = |asked: i32, own: i32| own == 0 || asked.saturating_mul(FAR_SMALLER) < own;
            let is_tiny = size.accelerators == 0
                && **own != Size::default()
                && is_small(size.milli_cpu, own.milli_cpu)
                && is_small(size.mebibytes, own.mebibytes);
            let fits = own.holds(size) || self.largest.is_none_or(|it| it.holds(size));
            (own.accelerators > 0) == (size.accelerators > 0) && !is_tiny && fits
        };
        let sizes = self.subject.sizes.iter().filter(is_near);
        let nearest = sizes.map(|own| (i64::from(own.milli_cpu) - i64::from(size.milli_cpu)).abs()).min();
        let nearest = nearest.or(self.subject.sizes.is_empty().then_some(i64::MAX))?;
        let is_at_home =
            is_held || pod.bound.as_ref().is_some_and(|it| self.subject.nodes.contains(&it.node));
        let is_alike = !pod.bound.as_ref().is_some_and(is_foreign)
            && (self.owners.is_empty() || self.owners.contains(owner_kind(pod)));
        (self.subject.serves_image(&pod.image) && (is_at_home || is_alike)).then_some((!is_at_home, nearest))
    }
}

impl<'h> Usage<'h> {
    /// One for each of the subjects.
    pub fn of_all(history: &'h History, subjects: &Subjects, warm_within: Seconds) -> Vec<Self> {
        let mut lives = Lives(HashMap::new());
        history.nodes.iter().enumerate().for_each(|it| lives.0.entry(&it.1.name).or_default().push(it));
        let pods = Vec::from_iter(
            history
                .pods
                .iter()
                .map(|pod| (pod, lives.of(pod), subjects.all.iter().position(|it| it.is_held_by(pod)))),
        );
        let grounds = Vec::from_iter(subjects.all.iter().enumerate().map(|(index, subject)| {
            let held: HashSet<usize> =
                pods.iter().filter(|it| it.2 == Some(index)).filter_map(|it| it.1).collect();
            let sizes =
                held.iter().map(|it| history.nodes[*it].allocatable).filter(|it| *it != Size::default());
            Ground {
                subject,
                largest: sizes.reduce(|one, other| one.combine(other, i32::max)),
                owners: pods
                    .iter()
                    .filter(|(pod, life, _)| {
                        life.is_some_and(|it| held.contains(&it)) && subject.serves_image(&pod.image)
                    })
                    .map(|it| owner_kind(it.0).into())
                    .collect(),
                held,
            }
        }));
        let present: HashSet<&str> = subjects.nodes.iter().map(|it| it.name.as_str()).collect();
        let server_of = |(pod, life, holder): &(&PastPod, Option<usize>, Option<usize>)| {
            let distances = grounds
                .iter()
                .enumerate()
                .filter_map(|(index, it)| Some((it.distance(pod, *life, &present)?, index)));
            distances.min().map(|(_, index)| index).filter(|_| holder.is_none() && !is_probe(pod))
        };
        let servers = Vec::from_iter(pods.iter().map(server_of));

        let usage = |(index, ground): (usize, &Ground)| {
            let mut usage =
                Self { history, starts: Vec::new(), hosts: Vec::new(), left_out: 0, shared: 0, warm_within };
            let part = |holder: Option<usize>, server: Option<usize>| match holder {
                Some(own) if own == index => Part::Placeholder,
                Some(_) => Part::Bystander,
                None if server == Some(index) => Part::Start,
                None => Part::Tenant,
            };
            let parts = || {
                pods.iter()
                    .zip(&servers)
                    .map(|((pod, life, holder), server)| (*pod, *life, part(*holder, *server), server))
            };
            let mut places = HashMap::new();
            for life in
                parts().filter(|it| matches!(it.2, Part::Start | Part::Placeholder)).filter_map(|it| it.1)
            {
                places.entry(life).or_insert_with(|| {
                    usage.hosts.push(Host { node: &history.nodes[life], pods: Vec::new(), image_at: None });
                    usage.hosts.len() - 1
                });
            }
            for (pod, life, part, server) in parts() {
                let place = life.and_then(|it| places.get(&it)).copied();
                place
                    .into_iter()
                    .for_each(|it| usage.hosts[it].add(pod, part, ground.subject.placeholder.pulls_itself));
                // Of one that went, or has only just come, it cannot be told whether it would have been warm.
                let counts = history.covers(pod.created)
                    && (pod.started.is_some() || pod.gone - pod.created > warm_within);
                if counts && part == Part::Start {
                    usage.starts.push((pod, place));
                }
                let own = ground.distance(pod, life, &present).filter(|(is_away, _)| *is_away);
                let is_tied = |it: &usize| own.is_some() && grounds[*it].distance(pod, life, &present) == own;
                usage.shared +=
                    usize::from(counts && server.is_some() && (0..grounds.len()).filter(is_tied).count() > 1);
                usage.left_out += usize::from(
                    counts
                        && part == Part::Tenant
                        && server.is_none()
                        && !is_probe(pod)
                        && ground.subject.serves_image(&pod.image),
                );
            }
            usage
        };
        grounds.iter().enumerate().map(usage).collect()
    }

    pub fn is_warm(&self, pod: &PastPod) -> bool {
        pod.started.is_some() && wait_of(pod) <= self.warm_within
    }

    pub fn warm(&self) -> usize {
        self.starts.iter().filter(|(pod, _)| self.is_warm(pod)).count()
    }

    pub fn node_seconds(&self) -> Seconds {
        self.hosts.iter().map(|it| self.history.seconds_in(it.node.created..it.node.gone)).sum()
    }
}

impl<'h> Host<'h> {
    fn add(&mut self, pod: &'h PastPod, part: Part, placeholders_pull: bool) {
        self.pods.push((pod, part));
        if part == Part::Start || (part == Part::Placeholder && placeholders_pull) {
            self.image_at = self.image_at.into_iter().chain(pod.started).min();
        }
    }

    /// The covered time in which it ran only placeholders and DaemonSets.
    pub fn idle_seconds(&self, history: &History) -> Seconds {
        let users = self.pods.iter().filter(|(_, part)| matches!(part, Part::Start | Part::Tenant));
        let mut stays = Vec::from_iter(users.filter_map(|(pod, _)| Some((pod.bound.as_ref()?.at, pod.gone))));
        stays.sort_unstable();
        let (mut idle, mut free_since) = (0, self.node.created);
        for (from, to) in stays.into_iter().chain([(self.node.gone, self.node.gone)]) {
            idle += history.seconds_in(free_since..from.min(self.node.gone));
            free_since = free_since.max(to);
        }
        idle
    }
}

/// Until it started, or else until it was given up.
pub fn wait_of(pod: &PastPod) -> Seconds {
    (pod.started.unwrap_or(pod.gone) - pod.created).max(0)
}

fn owner_kind(pod: &PastPod) -> &str {
    pod.owner.split('/').next().unwrap_or_default()
}

/// One of `verify`.
fn is_probe(pod: &PastPod) -> bool {
    pod.owner.starts_with("Job/") && pod.owner.ends_with("-probe")
}

/// The value that this share of them does not exceed.
pub fn quantile(values: impl IntoIterator<Item = Seconds>, share: f64) -> Option<Seconds> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}
