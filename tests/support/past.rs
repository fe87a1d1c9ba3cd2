//! What a made-up cluster does with those users, tick by tick. It shares no code with the plugin's replay.

use std::ops::Range;

use fastrand::Rng;

use super::habits::{HOUR, Visit};

const TICK: i64 = 10;
const RELEASE: i64 = 330;

pub struct PastPod {
    pub is_user: bool,
    pub created: i64,
    /// Its node's index, and when it got that.
    pub bound: Option<(usize, i64)>,
    pub started: i64,
    pub gone: i64,
    stays: i64,
}

pub struct PastNode {
    pub created: i64,
    pub gone: i64,
    ready: i64,
    image_at: i64,
    pods: Vec<usize>,
    busy_at: i64,
}

pub struct Past {
    pub time: Range<i64>,
    pub slots: usize,
    pub pods: Vec<PastPod>,
    pub nodes: Vec<PastNode>,
}

#[derive(Debug, Default)]
pub struct Truth {
    pub starts: usize,
    pub warm: usize,
    pub node_hours: f64,
    pub idle_node_hours: f64,
}

impl Past {
    /// A node takes `slots` pods, and one placeholder at most. `replicas` gets the time and the Ready nodes.
    pub fn of(
        visits: &[Visit],
        time: Range<i64>,
        slots: usize,
        replicas: impl Fn(i64, usize) -> usize,
    ) -> Self {
        let (mut pods, mut nodes) = (Vec::<PastPod>::new(), Vec::<PastNode>::new());
        let (mut active, mut living, random) =
            (Vec::<usize>::new(), Vec::<usize>::new(), &mut Rng::with_seed(1));
        let mut visits = visits.iter().peekable();
        for now in time.clone().step_by(TICK as usize) {
            let mut add = |pods: &mut Vec<PastPod>, is_user, created, stays| {
                active.push(pods.len());
                pods.push(PastPod {
                    is_user,
                    created,
                    bound: None,
                    started: i64::MAX,
                    gone: i64::MAX,
                    stays,
                });
            };
            while let Some(visit) = visits.next_if(|it| it.comes <= now) {
                add(&mut pods, true, visit.comes, visit.stays);
            }
            let wanted = replicas(now, living.iter().filter(|it| nodes[**it].ready <= now).count());
            let mut own = Vec::from_iter(
                active.iter().copied().filter(|it| !pods[*it].is_user && pods[*it].gone > now),
            );
            own.sort_by_key(|it| pods[*it].started);
            own.iter().skip(wanted).for_each(|it| pods[*it].gone = now);
            for _ in own.len()..wanted {
                active.push(pods.len());
                pods.push(PastPod {
                    is_user: false,
                    created: now,
                    bound: None,
                    started: i64::MAX,
                    gone: i64::MAX,
                    stays: i64::MAX,
                });
            }
            active.retain(|it| pods[*it].gone > now);
            for index in &living {
                let node = &mut nodes[*index];
                node.pods.retain(|it| pods[*it].gone > now);
                node.busy_at = if node.pods.is_empty() { node.busy_at } else { now };
                node.gone = if now - node.busy_at > RELEASE { now } else { node.gone };
            }
            living.retain(|it| nodes[*it].gone > now);

            let mut pending = Vec::from_iter(active.iter().copied().filter(|it| pods[*it].bound.is_none()));
            pending.sort_by_key(|it| !pods[*it].is_user);
            pending.retain(|pod| {
                let holder = |node: &PastNode| node.pods.iter().copied().find(|it| !pods[*it].is_user);
                let ready = || living.iter().copied().filter(|it| nodes[*it].ready <= now);
                let free = ready().filter(|it| {
                    nodes[*it].pods.len() < slots && (pods[*pod].is_user || holder(&nodes[*it]).is_none())
                });
                let free = free.max_by_key(|it| {
                    (nodes[*it].image_at <= now, slots - nodes[*it].pods.len(), random.u8(..))
                });
                let victims = ready()
                    .filter_map(|it| Some((holder(&nodes[it])?, it)))
                    .filter(|_| free.is_none() && pods[*pod].is_user);
                let victim = victims.max_by_key(|(it, _)| pods[*it].bound.map(|(_, at)| at));
                let Some(index) = free.or(victim.map(|(_, it)| it)) else { return true };
                let node = &mut nodes[index];
                if let Some((victim, _)) = victim {
                    pods[victim].gone = now;
                    node.pods.retain(|it| *it != victim);
                }
                node.pods.push(*pod);
                node.image_at = node.image_at.min(now + random.i64(120..180));
                let pod = &mut pods[*pod];
                (pod.bound, pod.started) = (Some((index, now)), node.image_at.max(now + random.i64(3..12)));
                pod.gone = pod.started.saturating_add(pod.stays);
                false
            });
            let coming = living.iter().filter(|it| nodes[**it].ready > now).count();
            for _ in coming
                ..pending.len().div_ceil(slots).max(pending.iter().filter(|it| !pods[**it].is_user).count())
            {
                let ready = now + random.i64(200..280);
                living.push(nodes.len());
                nodes.push(PastNode {
                    created: ready - 40,
                    gone: i64::MAX,
                    ready,
                    image_at: i64::MAX,
                    pods: Vec::new(),
                    busy_at: ready,
                });
            }
        }
        Self { time, slots, pods, nodes }
    }

    /// What happened in these times, counted minute by minute.
    pub fn truth(&self, times: &[Range<i64>]) -> Truth {
        let users = self.pods.iter().filter(|it| it.is_user);
        let starts = users.clone().filter(|it| times.iter().any(|time| time.contains(&it.created)));
        let mut truth = Truth {
            starts: starts.clone().count(),
            warm: starts.filter(|it| it.started - it.created <= 60).count(),
            ..Truth::default()
        };
        let mut stays = vec![Vec::new(); self.nodes.len()];
        users.for_each(|pod| pod.bound.into_iter().for_each(|(node, at)| stays[node].push(at..pod.gone)));
        for (node, stays) in self.nodes.iter().zip(stays) {
            for minute in (node.created + 30..node.gone.min(self.time.end))
                .step_by(60)
                .filter(|it| times.iter().any(|time| time.contains(it)))
            {
                truth.node_hours += 60.0 / HOUR as f64;
                truth.idle_node_hours +=
                    if stays.iter().any(|it| it.contains(&minute)) { 0.0 } else { 60.0 / HOUR as f64 };
            }
        }
        truth
    }
}
