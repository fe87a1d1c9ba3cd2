//! Schedules and boosts as text.

use super::Report;
use super::page::{Page, Span, Tone};
use super::parts::{or_unknown, write_errors, write_footer};
use crate::pool::boost::Phase;
use crate::pool::time::week::{HOURS_A_WEEK, Schedule};
use crate::report::timed::{AgentStatus, BoostStatus, PoolTimes, ScheduleStatus, Schedules, Times};
use crate::snapshot::Decided;
use crate::text;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

impl Report for Decided<Schedules> {
    fn write(&self, page: &mut Page, _: bool) {
        for PoolTimes { namespace, name, errors, times } in &self.value.pools {
            page.gap();
            let has_none = times.schedule.is_none() && times.schedule_error.is_none();
            page.paragraph(
                0,
                Tone::Strong.paint(format!("{namespace}/{name}")).and(if has_none {
                    " has no schedule."
                } else {
                    ""
                }),
            );
            write_errors(page, errors);
            write_times(page, times);
            times.schedule.iter().for_each(|it| write_week(page, &it.schedule));
        }
        write_footer(page, &self.value.notes, &self.gaps.listed());
    }
}

/// The head of a chart with two columns an hour.
pub fn hours_of_a_day() -> Span {
    Tone::Faint.paint(String::from_iter((0..=24).step_by(3).map(|hour| format!("{hour:<6}"))).trim_end())
}

/// A row for each day and a column for each half hour, with what that comes to.
pub fn write_week(page: &mut Page, Schedule { week, before }: &Schedule) {
    let most = usize::from(week.counts().pop_last().unwrap_or(0)).max(1);
    let bar = |count: &u16| match usize::from(*count) {
        0 => '·',
        count => BARS[(count.min(most) * BARS.len()).div_ceil(most) - 1],
    };
    page.gap();
    page.line(6, hours_of_a_day());
    for (day, counts) in week.half_hours() {
        let peak = counts.iter().max().copied().unwrap_or(0);
        page.line(2, format!("{day} {} {peak}", String::from_iter(counts.iter().map(bar))));
    }
    page.gap();
    let lead = match week.lead_seconds {
        0 => String::new(),
        seconds => format!(" It grows {} early.", text::seconds(seconds.into())),
    };
    let windows = text::joined(&week.windows, "; ");
    page.paragraph(
        0,
        format!("{windows}; otherwise {}. Times are in {}.{lead}", week.otherwise, week.time_zone),
    );
    let before = before.unwrap_or(0);
    let (hours, fixed) = (week.placeholder_hours(), f64::from(before) * HOURS_A_WEEK);
    let balance = match fixed - hours {
        saved if saved > 0.0 => format!("which saves {saved:.0} ({:.0}%) of", saved / fixed * 100.0),
        added => format!("{:.0} more than", added.abs()),
    };
    let compared =
        if before > 0 { format!(", {balance} the {fixed:.0} of a fixed {before}") } else { String::new() };
    page.paragraph(0, format!("That is {hours:.0} placeholder-hours a week{compared}."));
}

pub fn write_times(page: &mut Page, times: &Times) {
    if let Some(ScheduleStatus { schedule, due, next, rests, .. }) = &times.schedule {
        let next = next.map_or(", always".into(), |it| {
            format!(" now, {} from {}", it.replicas, schedule.week.time_zone.show(it.at))
        });
        page.field("Schedule", format!("{due}{next}{}", if *rests { "; the pause outranks it" } else { "" }));
    }
    times.boosts.iter().flatten().for_each(|boost| page.field("Boost", boost_summary(boost)));
    if let Some(AgentStatus { blocker: Some(blocker), .. }) = &times.agent {
        page.field("Agent", Tone::Bad.paint(format!("{}, so nothing happens by the clock", blocker.reason)));
        page.line(16, format!("fix: {}", blocker.fix));
    } else if let Some(AgentStatus { heartbeat, absence, .. }) = &times.agent {
        page.field(
            "Agent",
            match (absence, &heartbeat.failure) {
                (Some(absence), _) => {
                    Tone::Warning.paint(format!("{absence}, so nothing happens by the clock"))
                }
                (None, Some(failure)) => Tone::Bad.paint(failure),
                (None, None) => "running".into(),
            },
        );
    }
}

fn boost_summary(BoostStatus { phase, left, ready, terms, .. }: &BoostStatus) -> Span {
    let (size, until) = (text::count(terms.starts, "start"), terms.time_zone.show(terms.until));
    let from = terms.from.map_or_default(|from| terms.time_zone.show(from));
    let zone = terms.zone.as_ref().map_or_default(|zone| format!(" in {zone}"));
    match phase {
        Phase::Running => {
            let (tone, ready) = if ready == left {
                (Tone::Plain, String::new())
            } else {
                (Tone::Warning, format!(" ({} ready)", or_unknown(*ready)))
            };
            tone.paint(format!("{} of {size} left{ready}{zone}, until {until}", or_unknown(*left)))
        }
        Phase::Planned => format!("{size}{zone}, from {from} until {until}").into(),
        Phase::Due => {
            Tone::Warning.paint(format!("{size}{zone} until {until}, due since {from} and not started"))
        }
        Phase::Suspended => {
            Tone::Warning.paint(format!("{size}{zone} until {until}, but its Job has been suspended"))
        }
        Phase::Expired => Tone::Bad.paint(format!("{size}{zone}, still running after its end at {until}")),
        Phase::Missed => Tone::Bad.paint(format!("{size}{zone} until {until}, never started")),
    }
}
