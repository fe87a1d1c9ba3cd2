//! `why` as text.

use super::page::{self, Page, Span, Tone};
use super::parts::{or_unknown, word, write_footer};
use super::{Report, nodes, status};
use crate::capacity::release::{Fate, Release};
use crate::capacity::room::Role;
use crate::objects::{Resources, quantity};
use crate::report::why::{Explanation, Ledger};
use crate::scheduling::fit;
use crate::snapshot::Decided;
use crate::text;

impl Report for Decided<Explanation> {
    fn write(&self, page: &mut Page, wide: bool) {
        let explanation = &self.value;
        page.line(0, Tone::Strong.paint(&explanation.node));
        for entry in &explanation.pools {
            page.gap();
            entry.pool.iter().for_each(|pool| page.field("Pool", pool));
            let reason = entry.node.reason.as_ref().map_or_default(|reason| format!(": {reason}"));
            page.field("State", nodes::state(entry.node.state).and(reason));
            status::write_start(page, entry.start.as_ref(), wide);
            page.field("Image", word(&entry.node.image));
            page.field(
                "Starts",
                format!("{} fit, {} warm", or_unknown(entry.fits), or_unknown(entry.node.warm_starts)),
            );
        }
        if let Some(ledger) = &explanation.room {
            page.gap();
            write_ledger(page, explanation, ledger, wide);
        }
        page.gap();
        match &explanation.release {
            Some(release) => write_release(page, release),
            None => page.field("Fate", "unknown"),
        }
        write_footer(page, &explanation.notes, &self.gaps.listed());
    }
}

fn write_ledger(page: &mut Page, explanation: &Explanation, ledger: &Ledger, wide: bool) {
    let asked = explanation
        .pools
        .iter()
        .flat_map(|entry| &entry.start)
        .flat_map(|start| start.requests.iter())
        .map(|(name, _)| name);
    let mut resources = vec!["cpu", "memory", "pods"];
    for name in asked {
        resources.extend((!resources.contains(&name)).then_some(name));
    }
    let row = |title: Span, amounts: &Resources| {
        [title]
            .into_iter()
            .chain(resources.iter().map(|name| quantity::readable(name, amounts.get(name)).into()))
            .collect::<Vec<Span>>()
    };

    let mut rows = vec![row("allocatable".into(), &ledger.allocatable)];
    let takers = [
        ("- DaemonSets", Role::PerNode, &ledger.daemon_sets),
        ("- other pods", Role::Other, &ledger.pods),
        ("- placeholders", Role::Placeholder, &ledger.placeholders),
    ];
    for (title, role, taken) in takers {
        rows.push(row(title.into(), taken));
        for entry in ledger.occupants.iter().filter(|entry| wide && entry.role == role) {
            rows.push(row(
                Tone::Faint.paint(format!(
                    "    {}{}",
                    entry.pod,
                    if entry.nominated { " (nominated)" } else { "" }
                )),
                &entry.requests,
            ));
        }
    }
    rows.push(row("= free".into(), &ledger.free));
    for entry in &explanation.pools {
        rows.extend(
            entry.room_for_starts.iter().map(|room| row(Tone::Strong.paint("room for starts"), room)),
        );
        rows.extend(
            entry.start.iter().map(|start| row("one start".into(), &fit::with_slot(&start.requests))),
        );
    }
    let header: Vec<String> = ["room"].iter().chain(&resources).map(|title| title.to_uppercase()).collect();
    page::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows)
        .into_iter()
        .for_each(|line| page.line(2, line));
}

fn write_release(page: &mut Page, release: &Release) {
    let delay = release.delay.map_or_default(|delay| {
        format!(", which releases a node once it has been empty for {}", text::span(delay))
    });
    page.field(
        "Autoscaler",
        release
            .autoscaler
            .as_ref()
            .map_or("no node autoscaler was found".into(), |name| format!("{name}{delay}")),
    );
    let fate = match (release.fate, release.held_until) {
        (Fate::Kept, Some(end)) => format!("kept until {end}"),
        (Fate::Kept, None) => "kept".into(),
        (Fate::Released, _) if !release.leaving => format!("released: {release}"),
        _ => release.to_string(),
    };
    page.field("Fate", fate);
    release.expires.iter().for_each(|at| page.field("Expires", at.to_string()));
    for (index, hold) in release.holds.iter().enumerate() {
        page.field(if index == 0 { "Held because" } else { "" }, hold.to_string());
    }
}
