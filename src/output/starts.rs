//! The table of starts by zone in `status`.

use super::page::{self, Page, Span, Tone};
use super::parts::{or_unknown, word};
use crate::capacity::next_start::Verdict;
use crate::report::fields::GroupStatus;
use crate::report::fields::StartRow;
use crate::text;
use std::collections::BTreeMap;

pub fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Warm => Tone::Good,
        Verdict::MayBeCold | Verdict::Cold => Tone::Warning,
        Verdict::Waits => Tone::Bad,
    }
}

pub fn verdict(verdict: Option<Verdict>) -> Span {
    verdict.map_or("unknown".into(), |it| tone(it).paint(word(&it).replace('-', " ")))
}

pub fn write(page: &mut Page, rows: &[StartRow], groups: &[GroupStatus]) {
    let Some(first) = rows.first() else { return };
    let zones: Vec<&String> = first.by_zone.keys().collect();
    if rows.len() == 1 && zones.iter().all(|zone| zone.is_empty()) {
        return;
    }
    let row = |row: &StartRow, name: &str| {
        let count = |count: Option<u32>| match count {
            Some(0) if row.served => Tone::Bad.paint("0"),
            Some(count @ 1..) if row.at_most => format!("≤{count}").into(),
            count => or_unknown(count).into(),
        };
        let name = if row.served { name.into() } else { Tone::Faint.paint(format!("{name} *")) };
        [name, count(row.warm_starts), verdict(row.next_start)]
            .into_iter()
            .chain(row.by_zone.values().copied().map(count))
            .collect()
    };
    let lines = |is_short: bool| {
        let titles = zones.iter().map(|zone| match zone.as_str() {
            "" => "no zone",
            zone if is_short => short_zone(zone, &zones),
            zone => zone,
        });
        let header: Vec<&str> = ["START", "WARM", "NEXT"].into_iter().chain(titles).collect();
        page::table(&header, rows.iter().map(|it| row(it, short_name(&it.name, rows))).collect())
    };
    let fits = |lines: &Vec<Span>| lines.iter().all(|line| line.width() + 2 <= page.width);
    let table = Some(lines(false)).filter(fits).unwrap_or_else(|| lines(true));
    page.gap();
    table.into_iter().for_each(|line| page.line(2, line));
    let mut by_server = BTreeMap::<&[String], Vec<&str>>::new();
    for row in rows.iter().filter(|row| !row.served) {
        let servers = groups.iter().find(|it| it.start == row.name).map_or(&[][..], |it| &it.pools);
        by_server.entry(servers).or_default().push(short_name(&row.name, rows));
    }
    for (servers, names) in by_server {
        let rest = match servers {
            [] => "not served by this pool".into(),
            _ => format!("served by {}", text::some_of(servers)),
        };
        page.paragraph(
            2,
            Tone::Faint.paint(format!("* {}: on these nodes too, but {rest}", text::some_of(&names))),
        );
    }
}

/// Without the kind of a template, and without a namespace that is not needed to tell it apart.
fn short_name<'n>(name: &'n str, rows: &[StartRow]) -> &'n str {
    let Some(path) = name.strip_prefix("workspacetemplate/") else { return name };
    let own = path.rsplit('/').next().unwrap_or(path);
    if rows.iter().filter(|row| row.name.rsplit('/').next() == Some(own)).count() > 1 { path } else { own }
}

/// Without the region, if all share it.
fn short_zone<'z>(zone: &'z str, all: &[&String]) -> &'z str {
    let shared = zone.rsplit_once('-').filter(|(region, _)| {
        all.iter().all(|it| it.is_empty() || it.rsplit_once('-').is_some_and(|(its, _)| its == *region))
    });
    shared.map_or(zone, |(_, own)| own)
}
