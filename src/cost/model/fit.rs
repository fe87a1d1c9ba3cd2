//! Finds the cheapest fixed size, and the cheapest simple schedule, that keep a warm share.
//!
//! Replays at fixed sizes tell what each count costs and saves in each hour. A price on a cold start
//! turns that into a schedule. Of the schedules for many such prices, whole replays choose one.

use super::demand;
use crate::snapshot::history::History;
use std::collections::BTreeSet;

use super::days::{self, DaySet};
use super::demand::Episode;
use super::platform::Platform;
use super::policy::{Policy, SLOTS};
use super::replay::{Model, Outcome};
use super::windows::{self, Block, Shape};
use crate::pool::time::clock::{Clock, Day};
use crate::pool::time::moment::Zone;
use crate::pool::time::week::{USUAL_LEAD_SECONDS, Week};
use crate::pool::time::window::Window;
use crate::snapshot::history::HOUR;

const COUNTS: [u16; 22] = [0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 17, 20, 25, 30, 40, 50, 65, 80, 100, 150, 200];
/// The prices of a cold start that are tried, in node-hours: the first, the factor, and how many.
const PRICES: (f64, f64, i32) = (0.25, 1.35, 32);
/// The share of the pool's cost that a window has to save.
const FEE: f64 = 0.02;
/// How many pods may be replayed in all, to trim the schedule.
const TRIMS: usize = 600_000;

/// The least warm share that is accepted, on the real weeks and on the imagined ones.
#[derive(Clone, Copy)]
struct Bar {
    real: f64,
    imagined: f64,
}

pub struct Fit {
    pub fixed: Option<u16>,
    pub week: Option<Week>,
    /// The starts that were left out as one-off bursts.
    pub one_offs: usize,
}

/// For each hour of the week, whether it is on record.
pub fn hours_seen(history: &History, zone: &Zone) -> [bool; SLOTS] {
    let times = history.covered.iter().map(|it| demand::on_the_clock(it, zone));
    days::exposure(&Vec::from_iter(times.map(|time| Episode { time, nodes: Vec::new(), jobs: Vec::new() })))
        .map(|it| it >= 0.5)
}

pub fn find(model: &Model, demand: &[Episode], today: &Policy, target: Option<f64>, zone: &Zone) -> Fit {
    let real = days::without_one_offs(demand);
    let kinds = days::kinds(&real);
    let imagined = [days::imagine(&real, &kinds)];
    // As warm as today, within what chance would move that. A lower target must not ask for more.
    let [seen, drawn] = [&real[..], &imagined].map(|it| model.replay(it, today));
    let bar = match target {
        Some(share) if share > seen.warm_share() => Bar { real: share, imagined: share },
        Some(share) => Bar { real: share, imagined: share.min(drawn.warm_share() - 0.001) },
        None => Bar {
            real: seen.warm_share() - (1.0 / f64::from(seen.starts)).max(0.006),
            imagined: drawn.warm_share() - 0.001,
        },
    };
    let passes = |policy: &Policy, outcome: &Outcome, leeway: f64| {
        outcome.warm_share() + leeway >= bar.imagined && model.replay(&real, policy).warm_share() >= bar.real
    };

    // One number cannot be fitted to noise, and the next one up costs a whole node.
    let leeway = if target.is_none() { 0.004 } else { 0.0 };
    // Past the first size that passes, larger ones still serve the busiest hours.
    let (mut table, mut fixed) = (Vec::<Outcome>::new(), None);
    for count in COUNTS {
        let outcome = model.replay(&imagined, &Policy::fixed(count));
        fixed = fixed.or_else(|| passes(&Policy::fixed(count), &outcome, leeway).then_some(count));
        let has_levelled =
            table.iter().nth_back(2).is_some_and(|it| outcome.warm_share() - it.warm_share() < 0.0005);
        table.push(outcome);
        if fixed == Some(0) || (has_levelled && (fixed.is_some() || count >= 12)) {
            break;
        }
    }
    let hours_of =
        |count: u16| COUNTS.iter().zip(&table).find(|(it, _)| **it == count).map(|(_, it)| it.node_hours());
    // A schedule needs an agent, so it has to be clearly cheaper.
    let to_beat =
        fixed.and_then(hours_of).map_or(f64::MAX, |hours| hours - 0.1 * (hours - table[0].node_hours()));

    let unions =
        (1..1u8 << kinds.len()).map(|chosen| days::days_of(chosen).fold(0, |set, index| set | kinds[index]));
    let day_sets = Vec::from_iter(unions.filter(|_| kinds.len() > 1 || days::has_rhythm(&real)));
    let shapes =
        Vec::from_iter((0..PRICES.2).map(|step| shape_at(&table, &day_sets, PRICES.0 * PRICES.1.powi(step))));
    let mut tried = BTreeSet::new();
    let mut hours_if_passing = |shape: Shape| {
        let policy = Policy::of_week(&week_of(&shape, zone, &model.platform), 0, None);
        let outcome = (!shape.blocks.is_empty() && tried.insert(shape.clone()))
            .then(|| model.replay(&imagined, &policy))?;
        // Few starts say little of the quiet hours, in which a pool at 0 is sure to be cold.
        let margin = if shape.otherwise == 0 && target.is_none() {
            (1.5 / f64::from(seen.starts) - 0.004).max(0.0)
        } else {
            0.0
        };
        passes(&policy, &outcome, -margin).then(|| (outcome.node_hours(), shape))
    };
    // Higher prices only add to it.
    let mut best = shapes
        .into_iter()
        .filter_map(&mut hours_if_passing)
        .take(3)
        .min_by(|one, other| one.0.total_cmp(&other.0));
    // The hours' costs are not quite independent, so some of what they bought may be for nothing.
    let mut trials = 0..TRIMS / imagined[0].jobs.len().max(1);
    while let Some((hours, shape)) = &best {
        let mut smaller =
            shape.trimmed().into_iter().zip(&mut trials).filter_map(|(it, _)| hours_if_passing(it));
        let Some(better) = smaller.find(|it| it.0 < *hours) else { break };
        best = Some(better);
    }
    let week = best.filter(|it| it.0 < to_beat).map(|it| week_of(&it.1, zone, &model.platform));
    let starts = |demand: &[Episode]| demand.iter().map(|it| it.jobs.len()).sum::<usize>();
    Fit { fixed, week, one_offs: starts(demand) - starts(&real) }
}

fn shape_at(table: &[Outcome], day_sets: &[DaySet], price: f64) -> Shape {
    let cost = |it: &Outcome, slot: usize| {
        (it.node_seconds[slot] - table[0].node_seconds[slot]) as f64 / HOUR as f64
            + price * f64::from(it.cold[slot])
    };
    let costs = Vec::from_iter(table.iter().map(|it| std::array::from_fn(|slot| cost(it, slot))));
    let least: f64 =
        (0..SLOTS).map(|slot| costs.iter().map(|it: &[f64; SLOTS]| it[slot]).fold(f64::MAX, f64::min)).sum();
    windows::cheapest(&costs, day_sets, FEE * least.abs())
}

fn week_of(shape: &Shape, zone: &Zone, platform: &Platform) -> Week {
    let window = |block: &Block| Window {
        days: Day::all()
            .enumerate()
            .filter(|(index, _)| block.days >> index & 1 == 1)
            .map(|(_, day)| day)
            .collect(),
        from: Clock::of_hour(block.from),
        to: Clock::of_hour((block.from + block.hours - 1) % 24 + 1),
        replicas: COUNTS[block.level],
    };
    let warming =
        u32::try_from(platform.boot_seconds + platform.pull_seconds).unwrap_or(0).next_multiple_of(300);
    Week {
        time_zone: zone.clone(),
        windows: shape.blocks.iter().map(window).collect(),
        otherwise: COUNTS[shape.otherwise],
        lead_seconds: warming.clamp(USUAL_LEAD_SECONDS, 3600),
    }
}
