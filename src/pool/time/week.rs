//! How many placeholders a schedule gives at each time.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use jiff::civil::{Date, date};
use jiff::{SignedDuration, Span, Timestamp};
use serde::{Deserialize, Serialize};

use super::clock::{Clock, Day};
use super::moment::Zone;
use super::window::{MOST_REPLICAS, Window};

pub const HOURS_A_WEEK: f64 = 168.0;
const SECONDS_A_WEEK: i64 = 168 * 3600;
pub const USUAL_LEAD_SECONDS: u32 = 600;
pub const MAX_LEAD_SECONDS: u32 = 6 * 3600;
const MAX_WINDOWS: usize = 50;
/// Any Monday, for a week in which no clock changes.
const MONDAY: Date = date(2024, 1, 1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Week {
    pub time_zone: Zone,
    pub windows: Vec<Window>,
    pub otherwise: u16,
    /// How long before a larger count the pool grows.
    pub lead_seconds: u32,
}

/// A week as it is shown, with the fixed size that it replaces.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Schedule {
    #[serde(flatten)]
    pub week: Week,
    /// The pool's baseline, if it could be read.
    pub before: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Transition {
    pub at: Timestamp,
    pub replicas: u16,
}

/// The windows of the days around one time, as points in time.
pub struct Timeline {
    now: Timestamp,
    /// The count from each bound of a window on, without the lead.
    counts: BTreeMap<Timestamp, u16>,
    otherwise: u16,
    lead: SignedDuration,
}

impl Week {
    /// Checks the limits that hold for a schedule from flags and for a stored one.
    pub fn validate(&self) -> Result<()> {
        let count = self.windows.len();
        ensure!(count > 0, "a schedule needs a window, such as 'Mon-Fri 07:00-19:00=3'");
        ensure!(
            count <= MAX_WINDOWS,
            "a schedule has at most {MAX_WINDOWS} windows, and this one has {count}"
        );
        ensure!(self.lead_seconds <= MAX_LEAD_SECONDS, "the lead is at most {}h", MAX_LEAD_SECONDS / 3600);
        ensure!(self.otherwise <= MOST_REPLICAS, "otherwise is at most {MOST_REPLICAS}");
        for window in &self.windows {
            ensure!(!window.days.is_empty(), "a window has no days");
            window.to_string().parse::<Window>().map_err(|error| anyhow!("window '{window}': {error}"))?;
        }
        Ok(())
    }

    pub fn around(&self, now: Timestamp) -> Timeline {
        let zone = &self.time_zone.0;
        let first = zone.to_datetime(now).date().saturating_sub(Span::new().days(10));
        let span = |window: &Window, date: Date| {
            let last = if window.to <= window.from { date.tomorrow().ok()? } else { date };
            let [from, to] = [window.from.on(date), window.to.on(last)].map(|it| zone.to_timestamp(it).ok());
            Some((from?..to?, window.replicas))
        };
        let spans = first.series(Span::new().days(1)).take(21).flat_map(|date| {
            let windows = self.windows.iter().filter(move |it| it.days.contains(&date.weekday().into()));
            windows.filter_map(move |window| span(window, date))
        });
        let lead = SignedDuration::from_secs(self.lead_seconds.into());
        let spans = Vec::from_iter(spans);
        let mut counts =
            BTreeMap::from_iter(spans.iter().flat_map(|(span, _)| [(span.start, None), (span.end, None)]));
        // A clock change can reverse the bounds of a short window, which is then empty.
        for (span, replicas) in spans.into_iter().filter(|(span, _)| !span.is_empty()) {
            counts.range_mut(span).for_each(|(_, count)| *count = Some(replicas).max(*count));
        }
        let counts = counts.into_iter().map(|(at, count)| (at, count.unwrap_or(self.otherwise))).collect();
        Timeline { now, counts, otherwise: self.otherwise, lead }
    }

    /// An ordinary week, from its Monday.
    fn plain(&self) -> Timeline {
        let utc = Self { time_zone: Zone::default(), ..self.clone() };
        utc.around(utc.time_zone.0.to_timestamp(Clock::START.on(MONDAY)).unwrap_or(Timestamp::UNIX_EPOCH))
    }

    /// The count from each second of an ordinary week on at which it may change, the lead included.
    pub fn steps(&self) -> Vec<(i64, u16)> {
        let line = self.plain();
        let cuts = BTreeSet::from_iter(line.edges().into_iter().chain([line.now]));
        let steps = cuts.into_iter().map(|at| (at.duration_since(line.now).as_secs(), line.due_at(at)));
        steps.filter(|(at, _)| (0..SECONDS_A_WEEK).contains(at)).collect()
    }

    /// Those of an ordinary week.
    pub fn placeholder_hours(&self) -> f64 {
        let steps = self.steps();
        let ends = steps.iter().skip(1).map(|(at, _)| *at).chain([SECONDS_A_WEEK]);
        steps.iter().zip(ends).map(|((at, count), end)| (end - at) as f64 / 3600.0 * f64::from(*count)).sum()
    }

    /// For each day, the largest count in each half hour, without the lead.
    pub fn half_hours(&self) -> Vec<(Day, Vec<u16>)> {
        let half = SignedDuration::from_mins(30);
        let line = Timeline { lead: half - SignedDuration::from_secs(1), ..self.plain() };
        let counts = Vec::from_iter((0..7 * 48).map(|index| line.due_at(line.now + half * index)));
        Day::all().zip(counts.chunks(48).map(<[u16]>::to_vec)).collect()
    }

    /// Every count that it gives.
    pub fn counts(&self) -> BTreeSet<u16> {
        let line = self.plain();
        line.inner_edges().chain([line.now]).map(|it| line.due_at(it)).collect()
    }
}

impl Timeline {
    pub fn due(&self) -> u16 {
        self.due_at(self.now)
    }

    /// `None` if the count never changes.
    pub fn next(&self) -> Option<Transition> {
        let mut later = self
            .inner_edges()
            .filter(|at| *at > self.now)
            .map(|at| Transition { at, replicas: self.due_at(at) });
        later.find(|it| it.replicas != self.due())
    }

    /// When the present count began, if there is another.
    pub fn since(&self) -> Option<Timestamp> {
        let just_before = |at: Timestamp| self.due_at(at - SignedDuration::from_secs(1));
        self.inner_edges().filter(|at| *at <= self.now).rfind(|at| just_before(*at) != self.due())
    }

    fn due_at(&self, time: Timestamp) -> u16 {
        let current = self.counts.range(..=time).next_back().map_or(self.otherwise, |(_, count)| *count);
        self.counts.range(time..=time + self.lead).map(|(_, count)| *count).fold(current, u16::max)
    }

    /// The times at which the count may change.
    fn edges(&self) -> BTreeSet<Timestamp> {
        self.counts.keys().flat_map(|at| [*at - self.lead, *at]).collect()
    }

    /// Further out, the windows of days that are left out would matter.
    fn inner_edges(&self) -> impl DoubleEndedIterator<Item = Timestamp> {
        let reach = SignedDuration::from_hours(8 * 24);
        self.edges().into_iter().filter(move |at| at.duration_since(self.now).abs() <= reach)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn week(zone: &str, windows: &[&str], otherwise: u16) -> Week {
        let windows = windows.iter().map(|it| it.parse().unwrap()).collect();
        Week { time_zone: zone.to_owned().try_into().unwrap(), windows, otherwise, lead_seconds: 600 }
    }

    /// The next few transitions, each as `DD HH:MM=N` in UTC.
    fn after(week: &Week, time: &str) -> String {
        let next = |time| week.around(time).next();
        let all =
            std::iter::successors(next(time.parse().unwrap()), |it| next(it.at)).take(4).inspect(|it| {
                assert_eq!((week.around(it.at).due(), week.around(it.at).since()), (it.replicas, Some(it.at)))
            });
        crate::text::joined(all.map(|it| format!("{}={}", it.at.strftime("%d %H:%M"), it.replicas)), ", ")
    }

    #[test]
    fn it_grows_early_and_shrinks_on_time_through_clock_changes() {
        let office = week("America/New_York", &["Mon-Fri 07:00-19:00=3"], 0);
        assert_eq!(after(&office, "2027-03-12T00:00:00Z"), "12 11:50=3, 13 00:00=0, 15 10:50=3, 15 23:00=0");
        let nights = week("Europe/Berlin", &["daily 22:00-02:30=2"], 1);
        // 02:30 does not come on 28 March, and comes twice on 31 October.
        assert_eq!(after(&nights, "2027-03-27T12:00:00Z"), "27 20:50=2, 28 01:30=1, 28 19:50=2, 29 00:30=1");
        assert_eq!(after(&nights, "2027-10-30T12:00:00Z"), "30 19:50=2, 31 00:30=1, 31 20:50=2, 01 01:30=1");
    }

    #[test]
    fn the_largest_open_window_counts_even_below_otherwise() {
        let mixed = week("UTC", &["Sat,Sun=0", "Sun 23:00-01:00=1", "Mon 00:30-02:00=5"], 2);
        assert_eq!(after(&mixed, "2027-01-08T12:00:00Z"), "09 00:00=0, 10 22:50=1, 11 00:20=5, 11 02:00=2");
        assert_eq!(mixed.counts(), [0, 1, 2, 5].into());
        let always = week("Asia/Kolkata", &["daily=2"], 0);
        assert_eq!((after(&always, "2027-01-08T12:00:00Z").as_str(), always.counts()), ("", [2].into()));
    }

    #[test]
    fn the_hours_include_the_lead() {
        let hours = week("Europe/Berlin", &["Mon-Fri 07:00-19:00=3"], 0).placeholder_hours();
        assert!((hours - 182.5).abs() < 1e-9, "{hours}");
    }
}
