//! Whether the very next start will be warm.
//!
//! Warm starts do not tell. The scheduler takes free room on any node, in the pool or not, before
//! it preempts, and when it must preempt it prefers the youngest victim: the one still pulling.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;

use serde::Serialize;
use strum::IntoStaticStr;

use super::images::{ImageState, Presence};
use super::node_state::{Judged, State, port_taken, room_for, starts_in};
use super::start::Start;
use super::tally::Tally;
use super::view::View;
use crate::objects::{Node, Pod};
use crate::scheduling;
use crate::scheduling::matching::matching_nodes;
use crate::snapshot::Known;

/// How many nodes outside the pool are read at first. One cold one with room settles the question.
const FIRST_BATCH: usize = 8;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Warm,
    MayBeCold,
    Cold,
    Waits,
}

#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum NextStart {
    Warm,
    NoRoom,
    /// It has room only in place of pods that are not placeholders.
    RoomOnlyByDisplacing,
    /// A node that is not warm can win it.
    Rival(Contender),
    /// It would be warm, but for what the counts leave out.
    NotModelled(Vec<&'static str>),
}

/// How a node could take the start, in the order that the scheduler tries.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Entry {
    FreeRoom,
    Preemption,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Contender {
    pub name: String,
    pub state: State,
    entry: Entry,
    /// Whether it has room even if only placeholders give way.
    counted: bool,
    in_pool: bool,
    /// The image that it lacks or still pulls.
    pub image: Option<(String, ImageState)>,
}

pub fn predict(view: &View, tally: &Tally) -> Known<NextStart> {
    let is_settled = |free: &[&Contender]| free.iter().any(|it| it.state != State::Warm);
    Ok(judge(&tally.start, &contenders(view, tally, is_settled)?))
}

/// The same with the nodes that can win, of which enough are read to tell whether any is warm.
pub fn predict_in_full(view: &View, tally: &Tally) -> Known<(NextStart, Vec<Contender>)> {
    let is_settled = |free: &[&Contender]| {
        [true, false].iter().all(|warm| free.iter().any(|it| (it.state == State::Warm) == *warm))
    };
    let contenders = contenders(view, tally, is_settled)?;
    Ok((judge(&tally.start, &contenders), contenders))
}

/// `is_settled` is given those with free room so far, and says whether more nodes could change the answer.
fn contenders(
    view: &View,
    tally: &Tally,
    is_settled: impl Fn(&[&Contender]) -> bool,
) -> Known<Vec<Contender>> {
    let start = &tally.start;
    let outsiders = outsiders(view, start, &tally.judged.iter().map(|it| it.node).collect::<Vec<_>>());
    let among = |tally: &Tally, in_pool| -> Known<Vec<Contender>> {
        tally
            .judged
            .iter()
            .filter_map(|judged| contender(judged, &tally.start, in_pool).transpose())
            .collect()
    };
    let is_free = |it: &Contender| it.entry == Entry::FreeRoom;
    let mut contenders = among(tally, true)?;
    let (mut rest, mut batch_size) = (outsiders?.into_iter(), FIRST_BATCH);
    while rest.len() > 0 && !is_settled(&contenders.iter().filter(|it| is_free(it)).collect::<Vec<_>>()) {
        let batch: Vec<&Node> = rest.by_ref().take(batch_size).collect();
        contenders.extend(among(&Tally::of(view, start.clone(), &batch), false)?);
        batch_size *= 4;
    }
    if contenders.iter().any(is_free) {
        contenders.retain(is_free);
    } else {
        start.priority.clone()?;
    }
    Ok(contenders)
}

fn judge(start: &Start, contenders: &[Contender]) -> NextStart {
    let rivals = contenders.iter().filter(|it| it.state != State::Warm);
    match rivals.rev().max_by_key(|it| it.state) {
        _ if contenders.is_empty() => NextStart::NoRoom,
        _ if !contenders.iter().any(|contender| contender.counted) => NextStart::RoomOnlyByDisplacing,
        Some(rival) => NextStart::Rival(rival.clone()),
        None if start.not_modelled.is_empty() => NextStart::Warm,
        None => NextStart::NotModelled(start.not_modelled.clone()),
    }
}

/// Nodes outside the pool that are large enough for the start, largest first.
fn outsiders<'a>(view: &View<'a>, start: &Start, members: &[&Node]) -> Known<Vec<&'a Node>> {
    let members: HashSet<&str> = members.iter().map(|node| node.name()).collect();
    let mut nodes: Vec<&Node> = matching_nodes(view.snapshot, &start.spec)?.into_values().collect();
    nodes.retain(|node| {
        !members.contains(node.name())
            && scheduling::is_open_to(&start.spec, node)
            && start.stranded_volume(node).is_none()
            && starts_in(&node.allocatable(), start) > 0
    });
    nodes.sort_by_cached_key(|node| Reverse(node.allocatable().get("cpu")));
    Ok(nodes)
}

/// `None` if the node cannot take the start.
fn contender(judged: &Judged, start: &Start, in_pool: bool) -> Known<Option<Contender>> {
    let is_held = start.exclusive.as_ref().is_some_and(|it| it.holder.is_some());
    if is_held
        || !scheduling::is_open_to(&start.spec, judged.node)
        || start.stranded_volume(judged.node).is_some()
    {
        return Ok(None);
    }
    let room = judged.room.as_ref().map_err(Clone::clone)?;
    let outranks = |pod: &Pod| start.priority.as_ref().is_ok_and(|own| own.value > pod.priority());
    let fits = |free| starts_in(&free, start) > 0;
    let is_allowed = |preempts| {
        port_taken(start, room, preempts)
            .or_else(|| start.neighbours.obstacle(judged.node, preempts))
            .is_none()
    };

    // The scheduler honours a promise of room only against pods that do not outrank its holder.
    let entry = if is_allowed(false) && fits(room.free_without(|it| !it.pod.is_bound() && outranks(it.pod))) {
        Entry::FreeRoom
    } else if is_allowed(true) && fits(room.free_without(|it| start.preempts(it.pod))) {
        Entry::Preemption
    } else {
        return Ok(None);
    };
    let state = match judged.state() {
        Ok(State::Full) | Err(_) if judged.presence() == Presence::Absent => State::Cold,
        Ok(State::Full) | Err(_) => State::Warm,
        Ok(state) => state,
    };
    let counted = fits(room_for(room, start));
    Ok(Some(Contender {
        name: judged.node.name().into(),
        entry,
        state,
        counted,
        in_pool,
        image: judged.image.clone(),
    }))
}

impl NextStart {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Warm => Verdict::Warm,
            Self::NoRoom | Self::RoomOnlyByDisplacing => Verdict::Waits,
            Self::Rival(_) | Self::NotModelled(_) => Verdict::MayBeCold,
        }
    }
}

impl fmt::Display for NextStart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rival = match self {
            Self::Warm => return f.write_str("warm"),
            Self::NoRoom => return f.write_str("no node that it can use has room"),
            Self::RoomOnlyByDisplacing => {
                return f.write_str("no node has room, unless it displaces pods that are not placeholders");
            }
            Self::NotModelled(what) => {
                return write!(f, "a warm node has room, but this is not modelled: {}", what.join(", "));
            }
            Self::Rival(rival) => rival,
        };
        let condition = match rival.state {
            State::Warming => "is still pulling".into(),
            State::Blocked => "is unfit, but the start tolerates that,".into(),
            _ => format!("lacks {}", rival.image.as_ref().map_or("the image", |(image, _)| image)),
        };
        let way = match rival.entry {
            Entry::FreeRoom => "has free room",
            Entry::Preemption => "can be chosen for preemption",
        };
        write!(
            f,
            "{}{} {condition} and {way}",
            rival.name,
            if rival.in_pool { "" } else { ", outside the pool," }
        )
    }
}
