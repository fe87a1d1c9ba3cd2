//! `status` as text.

use crate::report::fields::GroupStatus;
use std::collections::BTreeMap;

use super::page::{Page, Span, Tone};
use super::parts::{or_unknown, word, write_candidates, write_context, write_errors, write_footer};
use super::{Format, Report, metrics, nodes, starts, timed};
use crate::pool::unfinished::REPEAT_ADVICE;
use crate::report::fields::{
    ClassStatus, CpaStatus, NodePoolStatus, PoolStatus, StartStatus, Status, UserStatus,
};
use crate::snapshot::Decided;
use crate::{output, text};

impl Report for Decided<Status> {
    fn metrics(&self) -> anyhow::Result<String> {
        metrics::render(self, None)
    }

    fn names(&self) -> anyhow::Result<String> {
        output::warn_of_gaps(&self.gaps.listed());
        Ok(self
            .value
            .pools
            .iter()
            .map(|it| format!("{}.apps/{}\n", it.kind.name().to_lowercase(), Span::from(&it.name).as_str()))
            .collect())
    }

    fn write(&self, page: &mut Page, wide: bool) {
        let status = &self.value;
        write_context(page, status.context.as_deref());
        for pool in &status.pools {
            page.gap();
            write_pool(page, pool, &status.groups, wide);
            nodes::write(page, &pool.nodes, wide);
        }
        nodes::write(page, &status.nodes, wide);
        page.gap();
        if status.pools.len() > 1 {
            for group in &status.groups {
                let pools = match &group.pools[..] {
                    [only] => only.clone(),
                    all => text::count(all.len(), "pool"),
                };
                page.paragraph(
                    0,
                    Tone::Strong
                        .paint(format!("For {}, in {pools}: ", group.start))
                        .and(warm_starts(group.warm_starts, group.at_most)),
                );
            }
        }
        for buffer in &status.capacity_buffers {
            let (namespace, name, replicas) = (&buffer.namespace, &buffer.name, or_unknown(buffer.replicas));
            let caveat = "It pulls no image, and pause does not release its nodes.";
            page.paragraph(
                0,
                format!("CapacityBuffer {namespace}/{name} holds room for {replicas} pods. {caveat}"),
            );
        }
        for orphan in &status.orphans {
            page.paragraph(0, Tone::Warning.paint(format!("{orphan}.")));
            page.line(2, format!("fix: {}", orphan.fix));
        }
        write_candidates(page, &status.candidates, wide);
        write_footer(page, &status.notes, &self.gaps.listed());
    }
}

/// A line for each node of each pool, and nothing else.
pub fn rows(status: &Decided<Status>, wide: bool) -> String {
    output::warn_of_gaps(&status.gaps.listed());
    let mut page = Page::default();
    for pool in &status.value.pools {
        nodes::write_rows(&mut page, &pool.nodes, &format!("{}/{}", pool.namespace, pool.name), wide);
    }
    nodes::write_rows(&mut page, &status.value.nodes, "-", wide);
    page.into_text()
}

/// As much as the terminal is high, so that no pool scrolls away: all, or all but the nodes, or a few lines or one for each pool.
pub fn screen(status: &Decided<Status>, format: Option<Format>) -> anyhow::Result<String> {
    let whole = status.render(format)?;
    let height = terminal_size::terminal_size_of(std::io::stdout())
        .map(|(_, height)| usize::from(height.0).saturating_sub(2));
    let Some(height) =
        height.filter(|it| whole.lines().count() > *it && matches!(format, None | Some(Format::Wide)))
    else {
        return Ok(whole);
    };
    let with = |write: fn(&mut Page, &PoolStatus)| {
        let mut page = Page::default();
        write_context(&mut page, status.value.context.as_deref());
        status.value.pools.iter().for_each(|pool| write(&mut page, pool));
        write_footer(&mut page, &[], &status.gaps.listed());
        page.into_text()
    };
    let ways: [fn(&mut Page, &PoolStatus); 2] = [
        |page, pool| write_pool(page, pool, &[], false),
        |page, pool| {
            page.paragraph(0, headline(pool));
            write_next_start(page, pool);
            write_users(page, pool.users.as_deref(), false);
        },
    ];
    let brief = ways.into_iter().map(with).find(|it| it.lines().count() <= height);
    let shown =
        String::from_iter(brief.unwrap_or_else(|| with(write_in_a_line)).split_inclusive('\n').take(height));
    Ok(shown + Tone::Faint.paint("The rest needs a taller terminal.").as_str() + "\n")
}

fn warm_starts(count: Option<u32>, at_most: bool) -> Span {
    match count {
        None => Tone::Warning.paint("warm starts unknown"),
        Some(0) => Tone::Bad.paint("0 warm starts"),
        Some(count) if at_most => {
            Tone::Warning.paint(format!("at most {}", text::count(count, "warm start")))
        }
        Some(count) => Tone::Good.paint(text::count(count, "warm start")),
    }
}

fn write_in_a_line(page: &mut Page, pool: &PoolStatus) {
    page.paragraph(0, headline(pool).and(", next ").and(starts::verdict(pool.next_start)));
}

fn headline(pool: &PoolStatus) -> Span {
    let path = format!("{}/{}", pool.namespace, pool.name);
    let paused = match &pool.pause {
        Some(pause) if pause.scheduled => " (at 0 by schedule)",
        _ if pool.paused => " (paused)",
        _ => "",
    };
    let count =
        if pool.doubt.is_some() { "not counted".into() } else { warm_starts(pool.warm_starts, pool.at_most) };
    Tone::Strong.paint(format!("{path}{paused}: ")).and(count)
}

fn write_pool(page: &mut Page, pool: &PoolStatus, groups: &[GroupStatus], wide: bool) {
    page.paragraph(0, headline(pool));
    for unfinished in &pool.unfinished {
        page.field("Unfinished", Tone::Bad.paint(&unfinished.what));
        match &unfinished.finish {
            Some(command) => page.line(16, format!("run: {command}")),
            None => page.paragraph(16, REPEAT_ADVICE),
        }
    }
    write_errors(page, &pool.errors);
    if let Some(pause) = pool.pause.as_ref().filter(|it| !it.scheduled) {
        let by = pause.by.as_ref().map_or_default(|user| format!(" by {user}"));
        let at = pause.at.map_or_default(|time| format!(" at {time}"));
        let until = pause.end().map_or_default(|end| format!(", until {end}"));
        page.field("Paused", format!("from {}{by}{at}{until}", text::count(pause.replicas, "replica")));
        pool.resume.iter().for_each(|command| page.line(16, format!("to undo: {command}")));
    }
    if let Some(doubt) = &pool.doubt {
        return page
            .field("Not a pool", format!("it is listed only so that it can be resumed, since {doubt}"));
    }

    write_next_start(page, pool);
    write_start(page, pool.start.as_ref(), wide);
    write_users(page, pool.users.as_deref(), wide);
    write_placeholders(page, pool, wide);
    timed::write_times(page, &pool.times);
    pool.cpa.iter().for_each(|cpa| page.field("CPA", cpa_summary(cpa, pool.paused)));
    pool.node_pools.iter().flatten().for_each(|nodepool| page.field("NodePool", nodepool_summary(nodepool)));
    if pool.nodes.is_empty() {
        page.field("Nodes", if pool.warm_starts.is_some() { "none" } else { "unknown" });
    }
    starts::write(page, &pool.starts, groups);
}

fn write_next_start(page: &mut Page, pool: &PoolStatus) {
    page.field(
        "Next start",
        starts::verdict(pool.next_start)
            .and(pool.next_start_reason.as_ref().map_or_default(|reason| format!(": {reason}"))),
    );
}

fn write_users(page: &mut Page, users: Option<&[UserStatus]>, wide: bool) {
    let Some(users) = users else { return page.field("Waiting", "unknown") };
    if users.iter().all(|user| user.phase != "waiting") {
        page.field("Waiting", "nobody");
    }
    let mut by_cause = BTreeMap::<_, Vec<&str>>::new();
    users.iter().for_each(|user| {
        by_cause.entry((user.phase != "waiting", &user.cause)).or_default().push(&user.object)
    });
    for ((has_node, cause), users) in by_cause {
        let cause = Tone::Warning.paint(cause.as_deref().unwrap_or("the cause is unknown"));
        page.field(
            if has_node { "Pulling" } else { "Waiting" },
            Span::from(format!("{}: ", names(&users, wide))).and(cause),
        );
    }
}

fn names(names: &[impl std::borrow::Borrow<str>], wide: bool) -> String {
    if wide { names.join(", ") } else { text::some_of(names) }
}

pub fn write_start(page: &mut Page, start: Option<&StartStatus>, wide: bool) {
    let Some(start) = start else { return page.field("Counted for", "unknown") };
    let source = if start.is_like_placeholder { "a pod like the placeholder" } else { &start.source };
    let note = match (start.requests_overridden, start.requests.is_empty()) {
        (_, true) => ", so one a node",
        (true, _) => ", from --requests",
        _ => "",
    };
    page.field("Counted for", format!("{source} ({}{note})", start.requests));
    if wide {
        page.field("Images", if start.images.is_empty() { "none".into() } else { start.images.join(", ") });
        page.field(
            "Priority",
            or_unknown(start.priority.map(|it| format!("{}, {}", it.value, it.preemption_policy))),
        );
    }
    if !start.not_modelled.is_empty() {
        page.field("Not modelled", start.not_modelled.join(", "));
    }
}

fn write_placeholders(page: &mut Page, pool: &PoolStatus, wide: bool) {
    let tone = if pool.ready < pool.desired { Tone::Warning } else { Tone::Plain };
    let class = match &pool.priority_class {
        ClassStatus { name: Some(name), missing: Some(true), .. } => {
            Tone::Bad.paint(format!("class {name} is missing"))
        }
        ClassStatus { name: Some(name), value, .. } => {
            format!("class {name} ({})", or_unknown(*value)).into()
        }
        ClassStatus { value, .. } => format!("no class (priority {})", or_unknown(*value)).into(),
    };
    page.field(
        "Placeholders",
        tone.paint(format!("{}/{} ready", pool.ready, pool.desired)).and(", ").and(class),
    );

    let mut by_cause = std::collections::BTreeMap::<&str, Vec<&str>>::new();
    pool.pending
        .iter()
        .flatten()
        .for_each(|pending| by_cause.entry(&pending.cause).or_default().push(&pending.name));
    for (cause, pods) in by_cause {
        page.field(
            "Pending",
            Span::from(format!("{}: ", names(&pods, wide))).and(Tone::Warning.paint(cause)),
        );
    }
    pool.refused.iter().for_each(|refusal| page.field("Refused", Tone::Bad.paint(refusal)));
}

fn cpa_summary(cpa: &CpaStatus, paused: bool) -> Span {
    let name = Span::from(format!("{}: ", cpa.name));
    let name = match (cpa.running, paused) {
        (true, _) => name,
        (false, true) => name.and("stopped, "),
        (false, false) => name.and(Tone::Bad.paint("not running")).and(", "),
    };
    if let Some(error) = &cpa.error {
        return name.and(Tone::Bad.paint(error));
    }
    let ceiling = if cpa.capped == Some(false) { "none".into() } else { or_unknown(cpa.ceiling) };
    name.and(format!(
        "floor {}, ceiling {ceiling}, target {} ({})",
        or_unknown(cpa.floor),
        or_unknown(cpa.target),
        word(&cpa.mode)
    ))
}

fn nodepool_summary(nodepool: &NodePoolStatus) -> Span {
    let limits: Vec<String> =
        nodepool.limits.iter().map(|it| format!("{} {} of {}", it.resource, it.used, it.limit)).collect();
    let limits = if limits.is_empty() { "no limits".into() } else { limits.join(", ") };
    let summary = Span::from(format!("{}: {limits}", nodepool.name));
    match nodepool.more_nodes {
        None => summary,
        Some(0) => summary.and(", ").and(Tone::Warning.paint("no room for another node")),
        Some(more) => summary.and(format!(", room for {}", text::count(more, "more node"))),
    }
}
