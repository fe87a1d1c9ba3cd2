//! A model of the scheduler and the node autoscaler, from event to event.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::demand::{Episode, Job, Need};
use super::platform::Platform;
use super::policy::{Policy, SLOTS, slot};
use crate::cost::subject::Placeholder;
use crate::snapshot::history::{HOUR, Seconds, Size};

/// What a replay came to, by the hour of the week.
pub struct Outcome {
    pub starts: u32,
    pub cold: [u32; SLOTS],
    pub node_seconds: [Seconds; SLOTS],
}

impl Outcome {
    pub fn warm_share(&self) -> f64 {
        1.0 - f64::from(self.cold.iter().sum::<u32>()) / f64::from(self.starts.max(1))
    }

    pub fn node_hours(&self) -> f64 {
        self.node_seconds.iter().sum::<Seconds>() as f64 / HOUR as f64
    }
}

#[derive(Clone, Copy)]
pub struct Model {
    pub platform: Platform,
    pub placeholder: Placeholder,
    pub warm_within: Seconds,
}

impl Model {
    pub fn replay(&self, demand: &[Episode], policy: &Policy) -> Outcome {
        let mut outcome = Outcome { starts: 0, cold: [0; SLOTS], node_seconds: [0; SLOTS] };
        for episode in demand {
            let (nodes, booting, waiting, events) = Default::default();
            let now = episode.time.start;
            Run {
                model: self,
                outcome: &mut outcome,
                now,
                nodes,
                booting,
                waiting,
                events,
                held: 0,
                made: 0,
            }
            .through(episode, policy);
        }
        outcome
    }
}

#[derive(Clone, Copy)]
struct Machine {
    id: u32,
    free: Size,
    users: u32,
    placeholders: u32,
    /// When it last got a placeholder, and when any pod last came or went.
    held_at: Seconds,
    changed_at: Seconds,
    image_at: Seconds,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Leaves(u32, Size),
    Boots(u32),
    /// A node may have been unneeded for long enough.
    Review,
}

struct Run<'a> {
    model: &'a Model,
    outcome: &'a mut Outcome,
    now: Seconds,
    nodes: Vec<Machine>,
    booting: Vec<Machine>,
    waiting: Vec<Job>,
    events: BinaryHeap<Reverse<(Seconds, Event)>>,
    /// The placeholders that have a node.
    held: u32,
    made: u32,
}

impl Run<'_> {
    fn through(mut self, episode: &Episode, policy: &Policy) {
        for jobs in &episode.nodes {
            let machine = Machine { image_at: self.now, ..self.blank(Size::default()) };
            self.nodes.push(machine);
            jobs.iter().for_each(|job| self.bind(self.nodes.len() - 1, job));
        }
        self.review_later();
        let mut jobs = episode.jobs.iter().peekable();
        while self.now < episode.time.end {
            while self.events.peek().is_some_and(|it| it.0.0 <= self.now) {
                self.events.pop().into_iter().for_each(|Reverse((_, event))| self.handle(event));
            }
            self.waiting.extend(std::iter::from_fn(|| jobs.next_if(|it| it.comes <= self.now)));
            self.settle(policy.wanted(self.now, self.nodes.len(), self.model.platform.allocatable));
            let coming = [
                self.events.peek().map(|it| it.0.0),
                jobs.peek().map(|it| it.comes),
                Some(policy.next_change(self.now)),
            ];
            self.advance(coming.into_iter().flatten().fold(episode.time.end, Seconds::min).max(self.now + 1));
        }
        std::mem::take(&mut self.waiting).iter().for_each(|job| self.judge(job, self.now));
    }

    fn advance(&mut self, to: Seconds) {
        while self.now < to {
            let end = to.min((self.now.div_euclid(HOUR) + 1) * HOUR);
            self.outcome.node_seconds[slot(self.now)] +=
                (end - self.now) * (self.nodes.len() + self.booting.len()) as Seconds;
            self.now = end;
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Leaves(id, size) => {
                let Some(node) = self.nodes.iter_mut().find(|it| it.id == id) else { return };
                (node.free, node.users, node.changed_at) = (node.free + size, node.users - 1, self.now);
                if node.users == 0 || self.model.platform.moves_placeholders {
                    self.review_later();
                }
            }
            Event::Boots(id) => {
                let booted = self.booting.extract_if(.., |it| it.id == id);
                self.nodes.extend(booted.map(|it| Machine { changed_at: self.now, ..it }));
                self.review_later();
            }
            Event::Review => (0..self.nodes.len()).rev().for_each(|index| self.release_if_unneeded(index)),
        }
    }

    fn review_later(&mut self) {
        self.events.push(Reverse((self.now + self.model.platform.release_seconds, Event::Review)));
    }

    fn release_if_unneeded(&mut self, index: usize) {
        let (node, Model { platform, placeholder, .. }) = (self.nodes[index], self.model);
        let room_elsewhere =
            || self.nodes.iter().filter(|it| it.id != node.id && takes(placeholder, it)).count() as u32;
        let can_go = || {
            node.placeholders == 0 || (platform.moves_placeholders && room_elsewhere() >= node.placeholders)
        };
        if node.users == 0 && self.now - node.changed_at >= platform.release_seconds && can_go() {
            self.nodes.remove(index);
            self.held -= node.placeholders;
            (0..node.placeholders).for_each(|_| _ = self.hold());
        }
    }

    /// Users come before placeholders, and what finds no room causes new nodes.
    fn settle(&mut self, wanted: u32) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|job| !self.place(job) && job.need != Need::Spare);
        while self.held > wanted {
            let holders = (0..self.nodes.len()).filter(|it| self.nodes[*it].placeholders > 0);
            holders
                .max_by_key(|it| self.nodes[*it].held_at)
                .into_iter()
                .for_each(|youngest| self.evict(youngest));
            self.review_later();
        }
        while self.held < wanted && self.hold() {}
        if !waiting.is_empty() || self.held < wanted {
            self.provision(&waiting, wanted - self.held);
        }
        self.waiting = waiting;
    }

    /// A node that has the image scores far higher than one that lacks it.
    fn choose(&self, suits: impl Fn(&Machine) -> bool) -> Option<usize> {
        let sign = if self.model.platform.packs { -1 } else { 1 };
        let score =
            |it: &Machine| (it.image_at <= self.now, sign * it.free.accelerators, sign * it.free.milli_cpu);
        self.nodes
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, it)| suits(it))
            .max_by_key(|(_, it)| score(it))
            .map(|(index, _)| index)
    }

    fn place(&mut self, job: &Job) -> bool {
        let size = self.model.placeholder.size;
        let room_without = |it: &Machine| {
            it.free + size.combine(size, |amount, _| amount.saturating_mul(it.placeholders as i32))
        };
        let by_preemption = || {
            let able = self.nodes.iter().enumerate().filter(|(_, it)| {
                job.need != Need::Spare && it.placeholders > 0 && room_without(it).holds(job.size)
            });
            able.max_by_key(|(_, it)| it.held_at).map(|(index, _)| index)
        };
        let Some(index) = self.choose(|it| it.free.holds(job.size)).or_else(by_preemption) else {
            return false;
        };
        while !self.nodes[index].free.holds(job.size) && self.nodes[index].placeholders > 0 {
            self.evict(index);
        }
        self.bind(index, job);
        true
    }

    fn bind(&mut self, index: usize, job: &Job) {
        let node = &mut self.nodes[index];
        (node.free, node.users, node.changed_at) = (node.free - job.size, node.users + 1, self.now);
        self.events.push(Reverse((job.goes.max(self.now + 1), Event::Leaves(node.id, job.size))));
        if let Need::Start(delay) = job.need {
            node.image_at = node.image_at.min(self.now + self.model.platform.pull_seconds);
            let started = node.image_at.max(self.now + delay);
            self.judge(job, started);
        }
    }

    fn judge(&mut self, job: &Job, started: Seconds) {
        self.outcome.starts += u32::from(job.is_start());
        self.outcome.cold[slot(job.comes)] +=
            u32::from(job.is_start() && started - job.comes > self.model.warm_within);
    }

    fn hold(&mut self) -> bool {
        let Model { platform, placeholder, .. } = self.model;
        let Some(index) = self.choose(|it| takes(placeholder, it)) else { return false };
        let node = &mut self.nodes[index];
        (node.free, node.placeholders) = (node.free - placeholder.size, node.placeholders + 1);
        (node.held_at, node.changed_at) = (self.now, self.now);
        if placeholder.pulls {
            node.image_at = node.image_at.min(self.now + platform.pull_seconds);
        }
        self.held += 1;
        true
    }

    fn evict(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        (node.free, node.placeholders, node.changed_at) =
            (node.free + self.model.placeholder.size, node.placeholders - 1, self.now);
        self.held -= 1;
    }

    /// Packs what waits onto the nodes that are on their way, and adds those that are lacking.
    fn provision(&mut self, waiting: &[Job], placeholders: u32) {
        let (Model { platform, placeholder, .. }, mut planned) = (self.model, self.booting.clone());
        let users = waiting.iter().map(|job| (job.size, false));
        for (size, is_placeholder) in users.chain((0..placeholders).map(|_| (placeholder.size, true))) {
            let suits =
                |it: &Machine| if is_placeholder { takes(placeholder, it) } else { it.free.holds(size) };
            let index = planned.iter().position(suits).unwrap_or_else(|| {
                let new = self.blank(size);
                self.events.push(Reverse((self.now + platform.boot_seconds, Event::Boots(new.id))));
                self.outcome.node_seconds[slot(self.now)] -= platform.launch_seconds;
                self.booting.push(new);
                planned.push(new);
                planned.len() - 1
            });
            planned[index].free = planned[index].free - size;
            planned[index].placeholders += u32::from(is_placeholder);
        }
    }

    /// Of the usual size, or as large as this needs.
    fn blank(&mut self, least: Size) -> Machine {
        self.made += 1;
        let free = self.model.platform.room.combine(least, i32::max);
        Machine {
            id: self.made,
            free,
            users: 0,
            placeholders: 0,
            held_at: 0,
            changed_at: self.now,
            image_at: Seconds::MAX,
        }
    }
}

fn takes(placeholder: &Placeholder, node: &Machine) -> bool {
    node.free.holds(placeholder.size) && !(placeholder.is_one_per_node && node.placeholders > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_buys_one_warm_start_for_the_hours_of_its_node() {
        let size = Size::of("cpu", 8.0);
        let (boot_seconds, launch_seconds, pull_seconds, release_seconds) = (240, 0, 120, 360);
        let platform = Platform {
            allocatable: size,
            room: size,
            boot_seconds,
            launch_seconds,
            pull_seconds,
            release_seconds,
            packs: false,
            moves_placeholders: false,
        };
        let model = Model {
            platform,
            placeholder: Placeholder { size, is_one_per_node: true, pulls: true, pulls_itself: true },
            warm_within: 60,
        };
        // The second comes before a new node can be warm, and the third long after.
        let jobs = [HOUR, HOUR + 100, 3 * HOUR].map(|comes| Job {
            comes,
            goes: comes + HOUR,
            size,
            need: Need::Start(5),
        });
        let demand = [Episode { time: 0..10 * HOUR, nodes: Vec::new(), jobs: jobs.into() }];
        for (count, cold, hours) in [(0, 3, 3.3), (1, 1, 13.2), (2, 0, 23.2)] {
            let outcome = model.replay(&demand, &Policy::fixed(count));
            assert_eq!((outcome.starts, outcome.cold.iter().sum::<u32>()), (3, cold), "{count}");
            assert!((outcome.node_hours() - hours).abs() < 0.15, "{count}: {}", outcome.node_hours());
        }
    }
}
