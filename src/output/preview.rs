//! Previews as text.

use super::Report;
use super::page::{Page, Tone};
use super::parts::write_footer;
use crate::objects::Kind;
use crate::preview::answer::Preview;
use crate::preview::effect::{Effect, Outcome};
use crate::snapshot::{Decided, Weight};
use crate::text;

const SHOWN_MEMBERS: usize = 4;

fn heading(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::RemovedNow => "Removed now",
        Outcome::RemovedLater => "Removed later",
        Outcome::FailsOnKubeletRestart => "Keeps running, then fails when the kubelet restarts",
        Outcome::Unschedulable => "Left with no node",
        Outcome::VolumeUnreachable => "Volumes out of reach",
        Outcome::TopologyChanged => "Topology changes",
        Outcome::PoolChanged => "Pools change",
        Outcome::CreatedNow => "Created now",
        Outcome::Reverted => "Put back",
    }
}

impl Report for Decided<Preview> {
    fn write(&self, page: &mut Page, wide: bool) {
        let preview = &self.value;
        let names =
            if wide { preview.changed_nodes.join(", ") } else { text::some_of(&preview.changed_nodes) };
        let nodes = match (preview.changed_nodes.len(), preview.selected_nodes) {
            (0, selected) => format!("changes nothing on the {} selected", text::count(selected, "node")),
            (changed, selected) if changed == selected => {
                format!("changes {}: {names}", text::count(changed, "node"))
            }
            (changed, selected) => format!("changes {changed} of {selected} nodes: {names}"),
        };
        page.paragraph(0, Tone::Strong.paint(&preview.change).and(format!(" {nodes}")));

        for effects in preview.effects.chunk_by(|left, right| left.outcome == right.outcome) {
            let tone = if effects.iter().any(Effect::is_harm) { Tone::Bad } else { Tone::Strong };
            page.gap();
            page.line(0, tone.paint(heading(effects[0].outcome)));
            write_groups(page, effects, wide);
        }
        if !preview.already_mismatched.is_empty() {
            page.gap();
            page.paragraph(
                0,
                Tone::Warning
                    .paint("Already mismatched: these fail at a kubelet restart with or without the change"),
            );
            let mut effects = preview.already_mismatched.clone();
            effects.sort();
            write_groups(page, &effects, wide);
        }
        write_footer(page, &preview.notes, &self.gaps.listed());
        page.gap();
        if self.gaps.first(Weight::Essential).is_none() {
            write_verdict(page, preview);
        }
    }
}

/// One entry for each owner and reason.
fn write_groups(page: &mut Page, effects: &[Effect], wide: bool) {
    let is_alike = |a: &Effect, b: &Effect| {
        (&a.namespace, &a.owner, &a.reason, a.kind) == (&b.namespace, &b.owner, &b.reason, b.kind)
    };
    for group in effects.chunk_by(is_alike) {
        let first = &group[0];
        let namespace = first.namespace.as_ref().map_or_default(|namespace| format!("{namespace}/"));
        let member = |Effect { kind, node, name, owner, .. }: &Effect| match (kind, node, owner) {
            (Kind::Pod, Some(node), Some(_)) => Some(format!("{name} on {node}")),
            (Kind::Pod, Some(node), None) => Some(format!("{namespace}{name} on {node}")),
            (Kind::Pod, None, None) => Some(format!("Pod {namespace}{name}")),
            (Kind::DaemonSet, Some(node), _) => Some(format!("a pod on {node}")),
            (.., Some(owner)) if owner.kind == kind.name() && owner.name == *name => None,
            _ => Some(format!("{} {name}", kind.name())),
        };
        let members: Vec<String> = group.iter().filter_map(member).collect();
        let (title, members) = match (&first.owner, first.kind) {
            (Some(owner), _) => (format!("{} {namespace}{}", owner.kind, owner.name), &members[..]),
            (None, Kind::Pod) => ("No owner".into(), &members[..]),
            (None, _) => (if wide { members.join(", ") } else { text::some_of(&members) }, &[][..]),
        };
        page.paragraph(2, Tone::Strong.paint(title));
        page.paragraph(4, first.reason.to_string());
        let shown = if wide || members.len() <= SHOWN_MEMBERS + 1 { members.len() } else { SHOWN_MEMBERS };
        members[..shown].iter().for_each(|member| page.item(4, "- ", member));
        if shown < members.len() {
            page.item(4, "- ", format!("and {} more (-o wide lists them)", members.len() - shown));
        }
    }
}

fn write_verdict(page: &mut Page, preview: &Preview) {
    let Some(harmful) = preview.harmful.filter(|_| !preview.commands.is_empty()) else { return };
    if harmful {
        page.line(0, Tone::Bad.paint("This change does harm.").and(" The safe order:"));
        page.item(2, "1. ", "Move what is listed above: give each workload a selector, affinity or toleration that holds afterwards, or other nodes to run on.");
        page.item(2, "2. ", "Wait until its pods have been replaced, and preview again.");
        page.item(2, "3. ", "Then make the change:");
    } else {
        page.paragraph(0, Tone::Good.paint("No harm found.").and(" To make the change:"));
    }
    preview.commands.iter().for_each(|command| page.line(if harmful { 5 } else { 2 }, command));
}
