//! Which days are alike, and further weeks like those that were seen. A schedule fitted to these fits no accident.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;

use super::demand::{Episode, Job};
use super::policy::{SLOTS, WEEK, slot};
use crate::snapshot::history::{DAY, HOUR, Seconds};

/// More kinds of day than this cannot be told apart by six windows.
const MOST_KINDS: usize = 4;
/// The hours over which starts are counted, to compare days.
const BLOCK: usize = 3;
/// Enough starts to tell a warm share to a fifth of a point.
const ENOUGH_STARTS: usize = 12_000;
/// A job may move as far as so many others, by the time of day.
const NEIGHBOURS: usize = 3;

const MOST_WEEKS: usize = 52;

/// The days of the week as bits, Monday the lowest.
pub type DaySet = u8;

pub fn days_of(set: DaySet) -> impl Iterator<Item = usize> + Clone {
    (0..7).filter(move |day| set >> day & 1 == 1)
}

/// How many times each hour of the week was covered.
pub fn exposure(demand: &[Episode]) -> [f64; SLOTS] {
    let mut times = [0.0; SLOTS];
    for Episode { time, .. } in demand {
        for hour in (time.start.div_euclid(HOUR)..=time.end.div_euclid(HOUR)).map(|it| it * HOUR) {
            times[slot(hour)] +=
                (time.end.min(hour + HOUR) - time.start.max(hour)).max(0) as f64 / HOUR as f64;
        }
    }
    times
}

/// Without the bursts that no other workday, or no other day of a weekend, has anything like.
pub fn without_one_offs(demand: &[Episode]) -> Vec<Episode> {
    let (seen, mut counts) = (exposure(demand), BTreeMap::<Seconds, f64>::new());
    let hour_of = |job: &Job| job.comes.div_euclid(HOUR);
    demand
        .iter()
        .flat_map(|it| &it.jobs)
        .filter(|it| it.is_start())
        .for_each(|it| *counts.entry(hour_of(it)).or_default() += 1.0);
    let is_weekend = |hour: Seconds| slot(hour * HOUR) >= 5 * 24;
    let allowed = |hour: Seconds| {
        let others = (-91..=91)
            .filter(|days| *days != 0)
            .map(|days| hour + 24 * days)
            .filter(|it| is_weekend(*it) == is_weekend(hour));
        let most = others
            .flat_map(|it| counts.range(it - 1..=it + 1))
            .fold(0.0, |most: f64, (_, count)| most.max(*count));
        // What was seen only once may well come every week.
        if seen[slot(hour * HOUR)] < 1.5 { f64::MAX } else { 1.5 * most + 3.0 * most.sqrt() + 4.0 }
    };
    let is_regular =
        BTreeMap::from_iter(counts.iter().map(|(hour, count)| (*hour, *count <= allowed(*hour))));
    let mut regular = demand.to_vec();
    regular.iter_mut().for_each(|it| it.jobs.retain(|job| !job.is_start() || is_regular[&hour_of(job)]));
    regular
}

fn starts_by_slot(demand: &[Episode]) -> [f64; SLOTS] {
    let mut counts = [0.0; SLOTS];
    demand
        .iter()
        .flat_map(|it| &it.jobs)
        .filter(|it| it.is_start())
        .for_each(|it| counts[slot(it.comes)] += 1.0);
    counts
}

/// Whether the hour of the day matters by more than chance. Chi-squared with 23 degrees of freedom is above 50 once in 1,000 times.
pub fn has_rhythm(demand: &[Episode]) -> bool {
    let by_hour = |slots: [f64; SLOTS]| -> [f64; 24] {
        std::array::from_fn(|hour| slots.iter().skip(hour).step_by(24).sum())
    };
    let (seen, counts) = (by_hour(exposure(demand)), by_hour(starts_by_slot(demand)));
    let rate = counts.iter().sum::<f64>() / seen.iter().sum::<f64>();
    counts.iter().zip(seen).map(|(count, hours)| (count - rate * hours).powi(2) / (rate * hours)).sum::<f64>()
        > 50.0
}

/// Joins days while one pattern of Poisson counts explains them as well as two, by the Bayesian information criterion.
pub fn kinds(demand: &[Episode]) -> Vec<DaySet> {
    let (seen, counts) = (exposure(demand), starts_by_slot(demand));
    let likelihood = |set: DaySet| -> f64 {
        let sum = |of: &[f64; SLOTS], block: usize| {
            days_of(set).flat_map(|day| &of[day * 24 + block * BLOCK..][..BLOCK]).sum::<f64>()
        };
        let blocks = (0..24 / BLOCK).map(|block| (sum(&counts, block), sum(&seen, block)));
        blocks
            .filter(|(count, hours)| count * hours > 0.0)
            .map(|(count, hours)| count * (count / hours).ln())
            .sum()
    };
    let total: f64 = counts.iter().sum();
    // Busy days differ by more than chance, so a small share of the starts is allowed too.
    let allowance =
        (24 / BLOCK) as f64 / 2.0 * (seen.iter().sum::<f64>() / BLOCK as f64).ln() + total / 400.0;
    let mut kinds = Vec::from_iter((0..7).map(|day| 1 << day));
    loop {
        let pairs = kinds
            .iter()
            .flat_map(|one| kinds.iter().filter(move |other| one < *other).map(move |other| (*one, *other)));
        let losses = pairs
            .map(|(one, other)| (likelihood(one) + likelihood(other) - likelihood(one | other), one | other));
        match losses.min_by(|one, other| one.0.total_cmp(&other.0)) {
            Some((loss, joined)) if loss < allowance || kinds.len() > MOST_KINDS => {
                kinds.retain(|it| it & joined == 0);
                kinds.push(joined);
            }
            _ => return kinds,
        }
    }
}

/// How far a job could as well have come earlier or later. In a rush that is minutes, and for a straggler hours.
fn leeway(by_time_of_day: &[&Job], index: usize) -> RangeInclusive<Seconds> {
    let (count, own) = (by_time_of_day.len(), by_time_of_day[index].comes);
    let [before, after] =
        [count * NEIGHBOURS - NEIGHBOURS, NEIGHBOURS].map(|it| by_time_of_day[(index + it) % count].comes);
    // The nearer side decides, so that the first of a rush is not taken for a straggler.
    let most = (own - before).rem_euclid(DAY).min((after - own).rem_euclid(DAY)).clamp(120, 3 * HOUR);
    -most..=most
}

/// Each day draws from all days of its kind, is as busy as one of them, and comes a little early or late.
pub fn imagine(demand: &[Episode], kinds: &[DaySet]) -> Episode {
    let (seen, random) = (exposure(demand), &mut Rng::with_seed(1));
    let (all, weeks_seen) =
        (Vec::from_iter(demand.iter().flat_map(|it| &it.jobs)), seen.iter().sum::<f64>() / SLOTS as f64);
    let weeks =
        ((ENOUGH_STARTS as f64 * weeks_seen / all.len().max(1) as f64).ceil() as usize).clamp(2, MOST_WEEKS);
    let mut jobs = Vec::new();
    for kind in kinds.iter().copied() {
        let mut own = Vec::from_iter(all.iter().copied().filter(|it| kind >> (slot(it.comes) / 24) & 1 == 1));
        own.sort_by_key(|it| it.comes.rem_euclid(DAY));
        let times_seen = Vec::from_iter(
            (0..24).map(|hour| days_of(kind).map(|day| seen[day * 24 + hour]).sum::<f64>().max(1.0)),
        );
        let whole_days = demand
            .iter()
            .flat_map(|it| (it.time.start + DAY - 1).div_euclid(DAY)..it.time.end.div_euclid(DAY));
        let count = |day| own.iter().filter(|it| it.comes.div_euclid(DAY) == day).count() as f64;
        let volumes = Vec::from_iter(whole_days.filter(|day| kind >> day.rem_euclid(7) & 1 == 1).map(count));
        let mean = volumes.iter().sum::<f64>() / volumes.len().max(1) as f64;
        for day in (0..weeks).flat_map(|week| days_of(kind).map(move |day| (7 * week + day) as Seconds)) {
            let busy = random.choice(&volumes).filter(|_| mean > 0.0).map_or(1.0, |volume| volume / mean);
            let drift = random.i64(-900..=900);
            for (index, job) in own.iter().enumerate() {
                if random.f64() < busy / times_seen[slot(job.comes) % 24] {
                    let time = job.comes.rem_euclid(DAY) + drift + random.i64(leeway(&own, index));
                    jobs.push(job.moved_to((day * DAY + time).max(0)));
                }
            }
        }
    }
    jobs.sort_by_key(|it| it.comes);
    Episode { time: 0..weeks as Seconds * WEEK, nodes: Vec::new(), jobs }
}
