//! What `report` answers.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::advice::{self, Advice, NoAdvice, Replay};
use super::cold::ColdStart;
use super::model::{fit, policy};
use super::present;
use super::price::{self, Price};
use super::subject::{self, Subjects};
use super::usage::{self, Part, Usage};
use crate::objects::Timestamp;
use crate::pool::time::moment::Zone;
use crate::snapshot::history::{HOUR, History, Seconds};
use crate::snapshot::{Cause, Gap, Gaps, Subject};
use crate::text;

const WORST: usize = 10;
/// A shorter time with no record is no gap.
const SHORTEST_GAP: Seconds = 300;

pub struct Request {
    pub prices: Vec<Price>,
    pub target: Option<f64>,
    pub time_zone: Zone,
    pub warm_within: Seconds,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Costs {
    pub from: Timestamp,
    pub to: Timestamp,
    pub source: String,
    pub time_zone: Zone,
    /// `None` if there is no history, but only the pods that run now.
    pub covered_hours: Option<f64>,
    pub warm_within_seconds: Seconds,
    pub pools: Vec<PoolCost>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolCost {
    pub namespace: String,
    pub name: String,
    pub starts: Option<usize>,
    pub warm: Option<usize>,
    pub wait_seconds: Waits,
    pub node_hours: Option<f64>,
    pub idle_node_hours: Option<f64>,
    pub idle_cost: Option<f64>,
    /// Of the pool's nodes on average.
    pub node_hour_price: Option<f64>,
    /// For each day from Monday, and each hour.
    pub by_hour: Vec<Vec<Hour>>,
    pub coldest: Vec<ColdStart>,
    pub replay: Option<Replay>,
    pub advice: Option<Advice>,
    pub no_advice: Option<Withheld>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Withheld(#[serde(serialize_with = "crate::text::with_code")] pub NoAdvice);

#[derive(Debug, Serialize)]
pub struct Waits {
    pub p50: Option<Seconds>,
    pub p95: Option<Seconds>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Hour {
    pub starts: u32,
    pub cold: u32,
    pub covered: bool,
}

pub fn costs(subjects: &Subjects, history: &History, request: &Request, gaps: &mut Gaps) -> Result<Costs> {
    let is_recorded = history.source != present::SOURCE;
    let zone = &request.time_zone;
    let edges = history.edges();
    let show = |time| Timestamp::from_second(time).map_or(String::new(), |it| zone.show(it));
    let holes = Vec::from_iter(edges.chunks(2).filter(|it| it[1] - it[0] > SHORTEST_GAP));
    let lost = text::seconds(holes.iter().map(|it| it[1] - it[0]).sum());
    let holes = Vec::from_iter(holes.iter().map(|it| match it[0] == history.from {
        true => format!("it begins at {}", show(it[1])),
        false => format!("it has a gap from {} to {}", show(it[0]), show(it[1])),
    }));
    if !holes.is_empty() {
        gaps.add(Gap::new(
            Subject::Other("history"),
            Cause::Failed(format!("{lost} are left out: {}", text::some_of(&holes))),
        ));
    }
    let unused = price::unused(&request.prices, &history.nodes, &subjects.nodes);
    let slip = (is_recorded && !unused.is_empty())
        .then(|| format!("No node is known to be of type {}, so that price is not used.", unused.join(", ")));
    let usages = subjects.all.iter().zip(Usage::of_all(history, subjects, request.warm_within));
    let pools = usages.filter(|(subject, _)| subject.is_selected);
    Ok(Costs {
        from: Timestamp::from_second(history.from)?,
        to: Timestamp::from_second(history.to)?,
        source: history.source.clone(),
        time_zone: zone.clone(),
        covered_hours: is_recorded.then(|| hours(history.length())),
        warm_within_seconds: request.warm_within,
        pools: pools
            .map(|(subject, usage)| PoolCost::of(subject, &usage, subjects, request, is_recorded))
            .collect(),
        notes: subjects.none_found.iter().cloned().chain(slip).collect(),
    })
}

fn hours(seconds: Seconds) -> f64 {
    (seconds as f64 / 36.0).round() / 100.0
}

impl PoolCost {
    fn of(
        subject: &subject::Subject,
        usage: &Usage,
        subjects: &Subjects,
        request: &Request,
        is_recorded: bool,
    ) -> Self {
        let (history, mut notes) = (usage.history, Vec::new());
        let unsought =
            subject.image_names().find(|name| is_recorded && history.images.iter().all(|it| it != name));
        let is_known = !subject.images.is_empty() && unsought.is_none();
        notes.extend(match unsought {
            Some(name) => Some(format!(
                "The saved history has no pods of image {name}; give `snapshot` the same --for."
            )),
            None => (!is_known).then(|| {
                "Starts are told by their image, and the pool names none; give one with --for.".into()
            }),
        });
        if usage.left_out > 0 {
            notes.push(format!(
                "Left out: {} with a start's image, but of another size, owner or nodes. --requests or --for names other starts.",
                text::count(usage.left_out, "pod")
            ));
        }
        if is_recorded
            && usage.hosts.iter().flat_map(|it| &it.pods).all(|(_, part)| *part != Part::Placeholder)
        {
            notes.push("No placeholder of this pool is in the history: it is new, was paused, or the history is another cluster's.".into());
        }

        if usage.shared > 0 {
            notes.push(format!("{} on nodes that held no placeholder could be this pool's or another's, and count for the first of them.", text::count(usage.shared, "start")));
        }
        let settled = Vec::from_iter(subjects.nodes.iter().filter(|it| {
            subject.nodes.contains(&it.name)
                && it.created + 900 < history.covered.last().map_or(0, |span| span.end)
        }));
        if is_recorded
            && !settled.is_empty()
            && settled.iter().all(|it| history.nodes.iter().all(|past| past.name != it.name))
        {
            notes.push(
                "None of the pool's present nodes is in the history, so that may be another cluster's."
                    .into(),
            );
        }
        notes.extend(
            subject
                .is_paused
                .then(|| "The pool is paused. Today's settings are those that it resumes with.".into()),
        );

        let hour = |is_covered: &bool| Hour { starts: 0, cold: 0, covered: *is_covered };
        let mut by_hour = Vec::from_iter(
            fit::hours_seen(history, &request.time_zone)
                .chunks(24)
                .map(|day| Vec::from_iter(day.iter().map(hour))),
        );
        for (pod, _) in &usage.starts {
            let slot = policy::slot(pod.created + policy::shift(&request.time_zone, pod.created));
            let hour = &mut by_hour[slot / 24][slot % 24];
            (hour.starts, hour.cold) = (hour.starts + 1, hour.cold + u32::from(!usage.is_warm(pod)));
        }
        let mut cold = Vec::from_iter(usage.starts.iter().filter(|(pod, _)| !usage.is_warm(pod)));
        cold.sort_by_key(|(pod, _)| -usage::wait_of(pod));
        let wait = |share| usage::quantile(usage.starts.iter().map(|(pod, _)| usage::wait_of(pod)), share);

        let (mut idle, mut idle_cost, mut cost, mut unpriced) = (0, 0.0, 0.0, BTreeSet::new());
        for host in &usage.hosts {
            let (own, price) =
                (host.idle_seconds(history), price::of(host.node, &request.prices, &subjects.nodes));
            let each_second = price.unwrap_or_else(|lack| {
                unpriced.insert(lack);
                0.0
            }) / HOUR as f64;
            idle += own;
            idle_cost += own as f64 * each_second;
            cost += history.seconds_in(host.node.created..host.node.gone) as f64 * each_second;
        }
        let is_priced = is_recorded && !request.prices.is_empty() && unpriced.is_empty();
        if is_recorded && !request.prices.is_empty() && !is_priced {
            notes.push(format!(
                "There is no --price for {}. One without a type serves for any node.",
                text::joined(&unpriced, ", ")
            ));
        }

        let (replay, advice) = match () {
            () if !is_recorded => (None, Err(NoAdvice::NoHistory)),
            () if !is_known => (None, Err(NoAdvice::StartsUnknown)),
            () => advice::advise(usage, subject, &subjects.origin, &request.time_zone, request.target),
        };
        let (advice, no_advice) =
            advice.map_or_else(|why| (None, Some(Withheld(why))), |it| (Some(it), None));
        Self {
            namespace: subject.namespace.clone(),
            name: subject.name.clone(),
            starts: is_known.then_some(usage.starts.len()),
            warm: is_known.then(|| usage.warm()),
            wait_seconds: Waits { p50: wait(0.5), p95: wait(0.95) },
            node_hours: is_recorded.then(|| hours(usage.node_seconds())),
            idle_node_hours: is_recorded.then(|| hours(idle)),
            idle_cost: is_priced.then(|| (idle_cost * 100.0).round() / 100.0),
            node_hour_price: (is_priced && usage.node_seconds() > 0)
                .then(|| cost * HOUR as f64 / usage.node_seconds() as f64),
            by_hour,
            coldest: cold
                .into_iter()
                .take(WORST)
                .map(|(pod, host)| ColdStart::of(pod, host.map(|it| &usage.hosts[it])))
                .collect(),
            replay,
            advice,
            no_advice,
            notes,
        }
    }
}
