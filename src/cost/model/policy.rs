//! How many placeholders are wanted at each time of a replay.
//!
//! A replay runs on the wall clock, counted from a Monday's midnight.

use crate::autoscalers::cpa_params;
use crate::cost::subject::{Formula, Settings};
use crate::objects::Timestamp;
use crate::objects::quantity::{MILLI, Nanos};
use crate::pool::time::moment::Zone;
use crate::pool::time::week::Week;
use crate::snapshot::history::{DAY, HOUR, Seconds, Size};

pub const WEEK: Seconds = 7 * DAY;
pub const SLOTS: usize = 7 * 24;
/// A CPA that counts its own placeholders' nodes may never stop.
const MOST: i64 = 2000;

/// What to add to this Unix time to get that of the replay. Unix time began on a Thursday.
pub fn shift(zone: &Zone, time: Seconds) -> Seconds {
    let offset = Timestamp::from_second(time).map_or(0, |time| zone.0.to_offset(time).seconds());
    Seconds::from(offset) + 3 * DAY
}

/// The hour of the week.
pub fn slot(time: Seconds) -> usize {
    (time.rem_euclid(WEEK) / HOUR) as usize
}

pub struct Policy {
    /// From each of these times of the week on. The first is 0.
    steps: Vec<(Seconds, Level)>,
}

enum Level {
    Count(u16),
    ByCpa(Formula),
}

impl Policy {
    pub fn fixed(count: u16) -> Self {
        Self { steps: vec![(0, Level::Count(count))] }
    }

    /// `ahead` is how far the replay's clock is ahead of the schedule's.
    pub fn of_week(week: &Week, ahead: Seconds, formula: Option<&Formula>) -> Self {
        let level = |count: u16| match formula.filter(|_| count > 0) {
            Some(formula) => {
                Level::ByCpa(Formula { params: formula.params.with_floor(count.into()), ..formula.clone() })
            }
            None => Level::Count(count),
        };
        let mut steps = Vec::from_iter(
            week.steps().into_iter().map(|(at, count)| ((at + ahead).rem_euclid(WEEK), count)),
        );
        steps.sort_unstable();
        let carried = steps.last().filter(|_| steps[0].0 > 0).map(|(_, count)| (0, *count));
        Self { steps: carried.into_iter().chain(steps).map(|(at, count)| (at, level(count))).collect() }
    }

    pub fn of_settings(settings: &Settings, zone: &Zone, now: Seconds) -> Self {
        match (&settings.week, &settings.formula) {
            (Some(week), formula) => {
                Self::of_week(week, shift(zone, now) - shift(&week.time_zone, now), formula.as_ref())
            }
            (None, Some(formula)) => Self { steps: vec![(0, Level::ByCpa(formula.clone()))] },
            (None, None) => Self::fixed(settings.floor),
        }
    }

    fn index(&self, time: Seconds) -> usize {
        self.steps.partition_point(|(at, _)| *at <= time.rem_euclid(WEEK)) - 1
    }

    pub fn next_change(&self, time: Seconds) -> Seconds {
        time - time.rem_euclid(WEEK) + self.steps.get(self.index(time) + 1).map_or(WEEK, |(at, _)| *at)
    }

    /// `nodes` are the pool's Ready ones.
    pub fn wanted(&self, time: Seconds, nodes: usize, allocatable: Size) -> u32 {
        match &self.steps[self.index(time)].1 {
            Level::Count(count) => i64::from(*count).min(MOST) as u32,
            Level::ByCpa(Formula { params, elsewhere, counts_pool, .. }) => {
                let nodes = if *counts_pool { nodes as i64 } else { 0 };
                let own = cpa_params::Size::new(
                    nodes,
                    Nanos::from(nodes) * Nanos::from(allocatable.milli_cpu) * MILLI,
                );
                params
                    .replicas(cpa_params::Size {
                        nodes: own.nodes + elsewhere.nodes,
                        cores: own.cores + elsewhere.cores,
                    })
                    .min(MOST) as u32
            }
        }
    }
}
