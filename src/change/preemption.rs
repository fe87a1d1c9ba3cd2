//! The real pods that new placeholders could preempt.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::plan;
use crate::capacity::room::{Occupant, Role, Room};
use crate::capacity::view::View;
use crate::objects::{Kind, Node, Pod, PodSpec, PriorityClass, Resources};
use crate::pool::Pool;
use crate::scheduling::priority::Priority;
use crate::scheduling::{self, fit, requests};
use crate::snapshot::{Gap, Known};
use crate::text;

/// What becomes of the placeholders that a pool has now.
#[derive(Clone, Copy, PartialEq)]
pub enum Replacement {
    None,
    /// We delete each, and wait until it is gone.
    InTurn,
    /// Its controller does not wait for those that terminate.
    Rolled,
}

/// Placeholders of one pool that a change gives to the scheduler.
#[derive(Clone)]
pub struct Arrivals<'p, 'a> {
    pub pool: &'p Pool<'a>,
    pub spec: PodSpec,
    pub size: Resources,
    /// What they get in place of the class as it is now.
    pub new_class: Option<Priority>,
    /// How many the pool will have.
    pub replicas: i32,
    pub replacement: Replacement,
    /// The nodes that the plan closes and clears first.
    pub closed: Vec<&'a str>,
}

/// Some placeholders that look for room at one time, and the nodes that they can go to.
struct Wave<'p, 'a> {
    arrivals: Arrivals<'p, 'a>,
    /// Without a class, no pod is created.
    priority: Option<Priority>,
    count: i64,
    /// Whether the room of the pool's present placeholders is theirs to take.
    own_are_gone: bool,
    nodes: BTreeMap<&'a str, Rc<Room<'a>>>,
}

impl<'p, 'a> Arrivals<'p, 'a> {
    pub fn of(pool: &'p Pool<'a>, replicas: i32) -> Self {
        let size = requests::of_spec(pool.spec());
        Self {
            pool,
            spec: pool.spec().clone(),
            size,
            new_class: None,
            replicas,
            replacement: Replacement::None,
            closed: Vec::new(),
        }
    }

    fn present_priority(&self, view: &View<'a>) -> Known<Option<Priority>> {
        let class = &self.pool.spec().priority_class_name;
        let gap = match view.snapshot.aside_if(Gap::is_forbidden, || view.snapshot.all::<PriorityClass>()) {
            Ok(classes) => return Ok(Priority::admitted(class, &classes)),
            Err(gap) => gap,
        };
        // A namespace's admin may not read classes, but the placeholders show that theirs never preempts.
        let pods = self.pool.pods(view.snapshot)?;
        let newest = pods.into_iter().max_by_key(|pod| pod.metadata.creation_timestamp.get());
        let shown = newest.filter(|pod| pod.spec.priority_class_name == *class);
        match shown.and_then(|pod| Priority::stamped_on(&pod.spec)) {
            Some(shown) if !shown.can_preempt() && gap.is_forbidden() => Ok(Some(shown)),
            _ => Err(view.snapshot.note(gap)),
        }
    }

    fn priority(&self, view: &View<'a>) -> Known<Option<Priority>> {
        self.new_class.map_or_else(|| self.present_priority(view), |class| Ok(Some(class)))
    }

    /// One wave while the old placeholders hold their room, and one once they have gone.
    fn waves(&self, view: &View<'a>) -> Known<Vec<Wave<'p, 'a>>> {
        let spec = &crate::scheduling::admission::with_tolerations(view.snapshot, &self.spec)?;
        let (nodes, pods) = (view.suited(spec), self.pool.pods(view.snapshot)?);
        let is_open = |node: &Node| !self.closed.contains(&node.name()) && scheduling::is_open_to(spec, node);
        let nodes: BTreeMap<_, _> = nodes?
            .into_iter()
            .filter(|(node, _)| is_open(node))
            .map(|(node, room)| (node.name(), room))
            .collect();

        let stays = |pod: &&Pod| {
            pod.is_active() && pod.is_bound() && !self.closed.contains(&pod.spec.node_name.as_str())
        };
        let staying: Vec<&Pod> = pods.into_iter().filter(stays).collect();
        // A Deployment creates a replacement while the old one still terminates, and holds its room.
        let is_deployment = self.pool.workload.kind == Kind::Deployment;
        let lingers = is_deployment && spec.termination_grace_period_seconds != Some(0);
        let overlapping = match self.replacement {
            // In a rollout, the new ReplicaSet can even be quicker than the old one.
            Replacement::Rolled if is_deployment => staying.len(),
            Replacement::InTurn if lingers => staying.iter().filter(|pod| !pod.is_ready()).count().max(1),
            _ => 0,
        };
        let (replicas, priority) = (i64::from(self.replicas), self.priority(view)?);
        let lacking = (replicas - staying.len() as i64).max(0);
        let wave = |count, own_are_gone| Wave {
            arrivals: self.clone(),
            priority,
            count,
            own_are_gone,
            nodes: nodes.clone(),
        };
        let last = (self.replacement != Replacement::None).then(|| wave(replicas, true));
        Ok([wave(lacking + overlapping as i64, false)].into_iter().chain(last).collect())
    }

    /// A class that newly outranks a pod puts it at risk for good, whatever the room today.
    fn newly_exposed(&self, view: &View<'a>) -> Known<Vec<&'a Pod>> {
        let Some((new, old)) = self.new_class.filter(|it| it.can_preempt()).zip(self.present_priority(view)?)
        else {
            return Ok(Vec::new());
        };
        let suited = view.suited(self.pool.spec())?;
        let all = suited.iter().flat_map(|(_, room)| outranked(room, new));
        Ok(all.filter(|pod| !old.preempts(pod.priority())).collect())
    }
}

impl<'a> Wave<'_, 'a> {
    fn preempts(&self, occupant: &Occupant) -> bool {
        self.priority.is_some_and(|priority| priority.preempts(occupant.pod.priority()))
    }

    /// How many fit on the node, after the preemptions if it `evicts`, and beside what `rivals` take.
    fn slots(&self, view: &View, room: &Room, evicts: bool, rivals: &Resources) -> i64 {
        let pool = self.arrivals.pool;
        let is_own = |it: &Occupant| view.pools.owner_of(it.pod) == Some(pool);
        let is_gone = |it: &Occupant| (self.own_are_gone && is_own(it)) || (evicts && self.preempts(it));
        let mut free = room.free_without(is_gone);
        free.subtract(rivals);
        let fits = fit::count(&free, &self.arrivals.size);
        let is_taken = room.occupants.iter().any(|it| is_own(it) && !is_gone(it));
        i64::from(if pool.is_one_per_node() { fits.min((!is_taken).into()) } else { fits })
    }

    /// The most of that node's room that it could take.
    fn most_on(&self, view: &View, node: &str) -> Resources {
        let slots =
            self.nodes.get(node).map_or(0, |room| self.slots(view, room, true, &Resources::default()));
        let each = fit::with_slot(&self.arrivals.size);
        each.iter().map(|(name, amount)| (name, amount * i128::from(slots.min(self.count)))).collect()
    }

    /// The most of its slots that the whole of a rival wave could take, wherever that goes.
    fn slots_lost_to(&self, rival: &Self) -> i64 {
        let own = fit::with_slot(&self.arrivals.size);
        let theirs = fit::with_slot(&rival.arrivals.size);
        let each =
            own.iter().map(|(name, amount)| (theirs.get(name) + amount - 1) / amount).max().unwrap_or(1);
        let each =
            if self.arrivals.pool.is_one_per_node() { 1 } else { i64::try_from(each).unwrap_or(i64::MAX) };
        let meets = rival.nodes.keys().any(|node| self.nodes.contains_key(node));
        if meets { each.saturating_mul(rival.count) } else { 0 }
    }

    /// The scheduler preempts only once free room has run out, and only where that makes room.
    fn displaced(&self, view: &View, all: &[Self]) -> Vec<&Occupant<'a>> {
        let (pool, spec, nothing) = (self.arrivals.pool, &self.arrivals.spec, Resources::default());
        let rivals: Vec<&Self> = all.iter().filter(|it| it.arrivals.pool != pool).collect();
        let least_on = |node: &str, room: &Room| {
            let mut taken = Resources::default();
            rivals.iter().for_each(|rival| taken.add(&rival.most_on(view, node)));
            self.slots(view, room, false, &taken)
        };
        // Two ways to bound what the rivals leave. Each is safe, so the better one counts.
        let alone: i64 = self.nodes.values().map(|room| self.slots(view, room, false, &nothing)).sum();
        let in_all = rivals.iter().fold(alone, |left, rival| left.saturating_sub(self.slots_lost_to(rival)));
        let free = in_all.max(self.nodes.iter().map(|(node, room)| least_on(node, room)).sum());

        // These can rule free room out. Anti-affinity can also call for a victim where there is room.
        let is_steered =
            !spec.affinity.pod_affinity.required.is_empty() || spec.hard_spreads().next().is_some();
        let shuns_others =
            spec.affinity.pod_anti_affinity.required.len() > usize::from(pool.is_one_per_node());
        if self.count <= 0 || (self.count <= free && !is_steered && !shuns_others) {
            return Vec::new();
        }
        let may_run_out = |node: &str, room: &Room| {
            least_on(node, room) < self.slots(view, room, true, &nothing).min(self.count)
        };
        let chosen = self.nodes.iter().filter(|(node, room)| shuns_others || may_run_out(node, room));
        chosen
            .flat_map(|(_, room)| &room.occupants)
            .filter(|it| it.pod.is_active() && self.preempts(it))
            .collect()
    }
}

/// Which real pods these would displace, in words. Pools compete for free room, so they are judged together.
pub fn objections<'a>(view: &View<'a>, arrivals: &[Arrivals<'_, 'a>]) -> Known<Vec<String>> {
    let mut can_preempt = false;
    for it in arrivals {
        can_preempt |= it.priority(view)?.is_some_and(Priority::can_preempt);
    }
    if !can_preempt {
        return Ok(Vec::new());
    }
    let mut victims = BTreeMap::<(String, i32), BTreeSet<String>>::new();
    let mut blame = |pool: &Pool, priority: Option<Priority>, pod: &Pod| {
        let key = (pool.path(), priority.map_or(0, |it| it.value));
        victims.entry(key).or_default().insert(pod.metadata.path());
    };
    let asked: Vec<_> = arrivals.iter().map(|it| (it.waves(view), it.newly_exposed(view))).collect();
    let mut waves = Vec::new();
    for (it, (own, exposed)) in arrivals.iter().zip(asked) {
        waves.extend(own?);
        exposed?.into_iter().for_each(|pod| blame(it.pool, it.new_class, pod));
    }

    // A displaced placeholder comes back, and looks for room in its turn.
    let mut returning = BTreeSet::new();
    loop {
        let mut more = BTreeMap::<String, (&Pool, i64)>::new();
        for wave in &waves {
            for Occupant { pod, .. } in wave.displaced(view, &waves) {
                match view.pools.owner_of(pod) {
                    None if view.role_of(pod) == Role::Placeholder => {}
                    None => blame(wave.arrivals.pool, wave.priority, pod),
                    Some(pool) if pool != wave.arrivals.pool && returning.insert(pod.metadata.path()) => {
                        more.entry(pool.path()).or_insert((pool, 0)).1 += 1
                    }
                    Some(_) => {}
                }
            }
        }
        if more.is_empty() {
            break;
        }
        for (pool, count) in more.into_values() {
            match waves.iter_mut().find(|wave| wave.arrivals.pool == pool) {
                Some(wave) => wave.count += count,
                None => waves.extend(Arrivals::of(pool, 0).waves(view)?.pop().map(|it| Wave { count, ..it })),
            }
        }
    }
    Ok(victims.into_iter().map(|((pool, priority), pods)| describe(&pool, priority, pods)).collect())
}

/// For a change that only `--force` takes past them, or past not knowing.
pub fn objections_or_doubt<'a>(view: &View<'a>, arrivals: &[Arrivals<'_, 'a>]) -> Vec<String> {
    plan::objections(view.snapshot, "whom the placeholders could preempt", || objections(view, arrivals))
}

/// The objection to a pool that does not exist yet, with no regard to room.
pub fn objection_to_new(
    view: &View,
    path: &str,
    spec: &PodSpec,
    priority: Priority,
) -> Known<Option<String>> {
    if !priority.can_preempt() {
        return Ok(None);
    }
    let suited = view.suited(spec)?;
    let victims: BTreeSet<String> = suited
        .iter()
        .flat_map(|(_, room)| outranked(room, priority))
        .map(|pod| pod.metadata.path())
        .collect();
    Ok((!victims.is_empty()).then(|| describe(path, priority.value, victims)))
}

/// The pods there, other than placeholders, that a pod of this priority may preempt.
pub fn outranked<'a>(room: &Room<'a>, priority: Priority) -> impl Iterator<Item = &'a Pod> {
    let real = room.occupants.iter().filter(|it| it.role != Role::Placeholder).map(|it| it.pod);
    real.filter(move |pod| pod.is_active() && priority.preempts(pod.priority()))
}

fn describe(pool: &str, priority: i32, victims: BTreeSet<String>) -> String {
    format!(
        "at priority {priority}, the placeholders of {pool} could preempt {}; `recreate-priorityclass --preemption-policy Never` rules that out",
        text::some_of(&Vec::from_iter(victims))
    )
}
