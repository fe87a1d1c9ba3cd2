//! `report` as text.

use super::page::{Page, Span, Tone, table};
use super::parts::write_footer;
use super::{Report, timed};
use crate::cost::advice::{Advice, HeldByCpa, Prediction, Replay};
use crate::cost::cold::ColdStart;
use crate::cost::report::{Costs, Hour, PoolCost, Waits, Withheld};
use crate::pool::time::clock::Day;
use crate::pool::time::moment::Zone;
use crate::snapshot::Decided;
use crate::snapshot::history::Seconds;
use crate::text::{self, Lines};

const SHADES: [char; 4] = ['░', '▒', '▓', '█'];
/// A mark that needs no colour.
const COLD: char = '*';

impl Report for Decided<Costs> {
    fn write(&self, page: &mut Page, wide: bool) {
        let costs = &self.value;
        for pool in &costs.pools {
            page.gap();
            write_summary(page, costs, pool);
            write_heat_map(page, pool);
            write_coldest(
                page,
                &pool.coldest[..pool.coldest.len().min(if wide { usize::MAX } else { 3 })],
                &costs.time_zone,
            );
            page.gap();
            pool.notes.iter().for_each(|note| page.paragraph(0, note));
            write_advice(page, costs, pool);
        }
        write_footer(page, &costs.notes, &self.gaps.listed());
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn write_summary(page: &mut Page, costs: &Costs, pool: &PoolCost) {
    let starts = match pool.starts.zip(pool.warm) {
        Some((0, _)) => "no starts".into(),
        Some((starts, warm)) => {
            format!("{}, {} warm", text::count(starts, "start"), percent(warm as f64 / starts as f64))
        }
        None => "starts unknown".into(),
    };
    page.paragraph(
        0,
        Tone::Strong.paint(format!("{}/{}", pool.namespace, pool.name)).and(format!(": {starts}")),
    );
    page.field("History", match costs.covered_hours {
        Some(hours) => format!("{} on record before {}, from {}", text::seconds((hours * 3600.0) as Seconds), costs.time_zone.show(costs.to), costs.source).into(),
        None => Tone::Warning.paint("none. These are only the pods that run now: whoever has stopped since, or has restarted, is missing."),
    });
    if let Waits { p50: Some(median), p95: Some(most) } = pool.wait_seconds {
        page.field(
            "Wait",
            format!(
                "half within {}, 95% within {}; warm is within {}",
                text::seconds(median),
                text::seconds(most),
                text::seconds(costs.warm_within_seconds)
            ),
        );
    }
    if let Some((all, idle)) = pool.node_hours.zip(pool.idle_node_hours) {
        let cost = pool.idle_cost.map_or_default(|it| format!(", which cost {it:.2}"));
        let digits = usize::from(all < 100.0);
        page.field("Node-hours", format!("{all:.digits$}, of them {idle:.digits$} idle{cost}"));
    }
}

fn write_heat_map(page: &mut Page, pool: &PoolCost) {
    let Some(most) = pool.by_hour.iter().flatten().map(|it| it.starts).max().filter(|it| *it > 0) else {
        return;
    };
    let cell = |row: Span, hour: &Hour| {
        let shade =
            (hour.starts as usize * SHADES.len()).div_ceil(most as usize).checked_sub(1).map(|it| SHADES[it]);
        match shade {
            Some(shade) if hour.cold > 0 => row.and(shade.to_string()).and(Tone::Bad.paint(COLD.to_string())),
            Some(shade) => row.and(format!("{shade}{shade}")),
            None => row.and(Tone::Faint.paint(if hour.covered { "··" } else { "??" })),
        }
    };
    page.gap();
    page.line(6, timed::hours_of_a_day());
    for (day, hours) in Day::all().zip(&pool.by_hour) {
        let (starts, cold) =
            hours.iter().fold((0, 0), |(starts, cold), it| (starts + it.starts, cold + it.cold));
        let cold = if cold > 0 { format!(", {cold} cold {COLD}") } else { String::new() };
        page.line(2, hours.iter().fold(format!("{day} ").into(), cell).and(format!(" {starts}{cold}")));
    }
    page.line(
        6,
        Tone::Faint.paint(format!("starts by hour: ░ few  █ {most}  {COLD} some cold  ? not on record")),
    );
}

fn write_coldest(page: &mut Page, coldest: &[ColdStart], zone: &Zone) {
    page.gap();
    for (index, start) in coldest.iter().enumerate() {
        let time = start.at.to_zoned_datetime(zone.0.clone()).strftime("%a %m-%d %H:%M");
        page.field(
            if index == 0 { "Coldest" } else { "" },
            format!(
                "{} on {time}, {}/{}: {}",
                text::seconds(start.wait_seconds),
                start.namespace,
                start.name,
                start.cause
            ),
        );
    }
}

fn write_advice(page: &mut Page, costs: &Costs, pool: &PoolCost) {
    page.gap();
    if let Some((advice, replay)) = pool.advice.as_ref().zip(pool.replay.as_ref()) {
        write_choices(page, advice, replay.outcome, pool.node_hour_price);
    }
    if let Some((Replay { outcome, platform }, hours)) = pool.replay.as_ref().zip(pool.node_hours) {
        let share = pool.warm.unwrap_or(0) as f64 / pool.starts.unwrap_or(0).max(1) as f64;
        page.paragraph(0, format!(
            "The replay of today's settings is off by {:.1} points of warm share and {:.0}% of node-hours. In it a node takes {} to come, {} to pull and {} to go.",
            (outcome.warm_share - share).abs() * 100.0,
            (outcome.node_hours / hours.max(0.01) - 1.0).abs() * 100.0,
            text::seconds(platform.boot_seconds), text::seconds(platform.pull_seconds), text::seconds(platform.release_seconds)
        ));
    }
    pool.no_advice.iter().for_each(|Withheld(why)| page.paragraph(0, format!("No advice: {why}.")));
    let Some(advice) = &pool.advice else { return };
    if advice.one_off_starts > 0 {
        page.paragraph(
            0,
            format!(
                "It does not plan for {} in one-off bursts; `boost` is for those.",
                text::count(advice.one_off_starts, "start")
            ),
        );
    }
    if costs.covered_hours.is_some_and(|it| it < 12.0 * 24.0) {
        page.paragraph(0, "One week cannot tell a habit from an event; two weeks of history are surer.");
    }
    if let Some(HeldByCpa { outcome, command }) = &advice.held_by_cpa {
        let way = if command.is_some() {
            "To keep CPA to its floor, first run:"
        } else {
            "Edit its ConfigMap first, so that it gives only its floor."
        };
        page.paragraph(
            0,
            format!(
                "CPA's formula would hold the pool above this, at {:.0} node-hours. {way}",
                outcome.node_hours
            ),
        );
        command.iter().for_each(|it| page.line(2, it));
    }
    if advice.needs_own_cpa && advice.command.is_some() {
        page.paragraph(0, "The pool shares its CPA, so give it a CPA and a ConfigMap of its own first.");
    }
    match &advice.command {
        Some(command) => page.lines(
            &Lines::new(if advice.week.windows.is_empty() {
                "No schedule is clearly cheaper than the best fixed size:"
            } else {
                "To take the schedule:"
            })
            .with_command(command),
        ),
        None => page.paragraph(0, "Nothing that is as warm costs less than today's settings."),
    }
}

fn write_choices(page: &mut Page, advice: &Advice, today: Prediction, price: Option<f64>) {
    let mut choices = vec![("as it is".to_owned(), today), ("no pool".into(), advice.no_pool)];
    choices.extend(
        advice
            .best_fixed
            .as_ref()
            .filter(|it| it.replicas > 0)
            .map(|it| (format!("always {}", it.replicas), it.outcome)),
    );
    choices.extend(
        (!advice.week.windows.is_empty() && advice.command.is_some())
            .then(|| ("schedule".into(), advice.predicted)),
    );
    let row = |(name, it): (String, Prediction)| {
        let extra = (it.node_hours - advice.no_pool.node_hours).max(0.0);
        let cells = [name, percent(it.warm_share), format!("{:.0}", it.node_hours), format!("{extra:.0}")];
        cells.into_iter().chain(price.map(|price| format!("{:.0}", extra * price))).map(Span::from).collect()
    };
    let header = ["REPLAYED", "WARM", "NODE-HOURS", "FOR WARMTH", "ITS COST"];
    table(&header[..4 + usize::from(price.is_some())], choices.into_iter().map(row).collect())
        .into_iter()
        .for_each(|line| page.line(2, line));
    page.line(2, Tone::Faint.paint("For warmth: the node-hours beyond those with no pool, idle or not."));
    page.gap();
}
