//! A NodePool's disruption budgets, and the windows in which they hold.

use croner::Cron;
use jiff::tz::TimeZone;

use crate::objects::{DisruptionBudget, NodePool, Timestamp, go_duration};

/// A window that has not closed after this many of its openings is taken never to.
const MOST_OPENINGS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, strum::AsRefStr)]
pub enum Motive {
    Empty,
    Underutilized,
    Drifted,
}

/// A budget that allows no disruption now.
#[derive(Clone, Debug, PartialEq)]
pub struct Freeze {
    pub budget: DisruptionBudget,
    /// When its window closes, if it ever does.
    pub until: Option<Timestamp>,
    /// The nodes that are stuck on their way out, and have used it up.
    pub used_by: usize,
}

/// Of a NodePool with this many `nodes`, of which some are `stuck`. The one that lasts longest counts.
pub fn freeze(
    nodepool: &NodePool,
    reason: Motive,
    nodes: usize,
    stuck: usize,
    now: Timestamp,
) -> Option<Freeze> {
    let applies = |budget: &&DisruptionBudget| {
        budget.reasons.as_ref().is_none_or(|all| all.iter().any(|it| it == reason.as_ref()))
    };
    let freeze = |budget: &DisruptionBudget| {
        let allowed = match budget.nodes.strip_suffix('%') {
            Some(percent) => (percent.parse::<usize>().ok()? * nodes).div_ceil(100),
            None => budget.nodes.parse().ok()?,
        };
        let until = if budget.schedule.is_empty() { None } else { window(budget, now)? };
        (allowed <= stuck).then(|| Freeze {
            budget: budget.clone(),
            until,
            used_by: if allowed == 0 { 0 } else { stuck },
        })
    };
    nodepool
        .spec
        .disruption
        .budgets
        .iter()
        .filter(applies)
        .filter_map(freeze)
        .max_by_key(|it| it.until.unwrap_or(Timestamp::MAX))
}

/// If the budget's window is open, when it closes. Karpenter takes a schedule that it cannot read as always open.
fn window(budget: &DisruptionBudget, now: Timestamp) -> Option<Option<Timestamp>> {
    let schedule = budget.schedule.parse::<Cron>().ok();
    let Some((schedule, length)) = schedule.zip(go_duration(&budget.duration)) else { return Some(None) };
    let next_after = |time: Timestamp| {
        Some(schedule.find_next_occurrence(&time.to_zoned_datetime(TimeZone::UTC), false).ok()?.timestamp())
    };
    let mut opened = next_after(now.checked_sub(length).ok()?).filter(|opened| *opened <= now)?;
    for _ in 0..MOST_OPENINGS {
        let closes = opened.checked_add(length).ok();
        match next_after(opened).filter(|next| Some(*next) <= closes) {
            Some(next) => opened = next,
            None => return Some(closes),
        }
    }
    Some(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_with_a_schedule_holds_only_in_its_window() {
        let at = |time: &str| format!("2027-01-{time}:00Z").parse::<Timestamp>().unwrap();
        // The 4th is a Monday.
        for (schedule, duration, now, expected) in [
            ("0 9 * * mon-fri", "8h", "04T08:59", None),
            ("0 9 * * mon-fri", "8h", "04T09:00", Some(Some("04T17:00"))),
            ("0 9 * * 1-5", "8h", "04T17:00", None),
            ("0 9 * * 1-5", "8h", "09T10:00", None),
            ("0 0 * * 6,0", "24h", "09T10:00", Some(Some("11T00:00"))),
            ("@daily", "10m", "04T00:05", Some(Some("04T00:10"))),
            ("@midnight", "10m", "04T01:00", None),
            ("* * * * *", "1h", "04T10:00", Some(None)),
            ("at nine", "1h", "04T10:00", Some(None)),
        ] {
            let budget = DisruptionBudget {
                schedule: schedule.into(),
                duration: duration.into(),
                ..Default::default()
            };
            assert_eq!(window(&budget, at(now)), expected.map(|end| end.map(at)), "{schedule} at {now}");
        }
    }
}
