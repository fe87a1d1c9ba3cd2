//! `why` for a Space or a pod, as text.

use super::page::{Page, Span, Tone};
use super::parts::{word, write_footer};
use super::{Report, starts};
use crate::capacity::next_start::Verdict;
use crate::objects::Kind;
use crate::report::space::{Account, Phase};
use crate::report::timeline::Durations;
use crate::snapshot::Decided;
use crate::text;

impl Report for Decided<Account> {
    fn write(&self, page: &mut Page, wide: bool) {
        let account = &self.value;
        page.paragraph(
            0,
            Tone::Strong
                .paint(format!("{}: ", account.object))
                .and(format!("{}, ", phase(account)))
                .and(summary(account)),
        );
        let pod = account.pod.as_ref().filter(|_| account.kind != Some(Kind::Pod));
        pod.into_iter().for_each(|pod| page.field("Pod", pod));
        account.requests.iter().for_each(|requests| page.field("Asks for", requests.to_string()));
        if wide {
            page.field("Images", account.images.join(", "));
        }
        account.pool.iter().for_each(|pool| page.field("Pool", pool));
        if !account.nodes.is_empty() {
            let nodes = if wide { account.nodes.join(", ") } else { text::some_of(&account.nodes) };
            page.field(if account.phase == Phase::Stopped { "Could go to" } else { "Node" }, nodes);
        }
        let Durations { for_node, for_image, .. } = account.seconds;
        let waits = [(for_node, "a node"), (for_image, "images")]
            .into_iter()
            .filter_map(|(seconds, what)| Some(format!("{} for {what}", text::seconds(seconds?))));
        Some(text::joined(waits, ", "))
            .filter(|it| !it.is_empty())
            .into_iter()
            .for_each(|waits| page.field("Waited", waits));
        account.preempted.iter().for_each(|pods| {
            page.field("Preempted", if pods.is_empty() { "nothing".into() } else { pods.join(", ") })
        });
        for cause in &account.causes {
            page.gap();
            page.field("Because", Tone::Warning.paint(&cause.message));
            if cause.fix_is_command {
                page.line(2, Tone::Faint.paint(format!("{:<14}", "Fix")).and(&cause.fix));
            } else {
                page.field("Fix", &cause.fix);
            }
        }
        page.gap();
        account.scheduler_says.iter().for_each(|message| page.field("Scheduler", message));
        account.new_node.iter().for_each(|supply| page.field("New node", supply));
        if let Some(first) = account.timeline.first() {
            for moment in &account.timeline {
                let after = if std::ptr::eq(moment, first) {
                    "0s".into()
                } else {
                    format!("+{}", text::span(moment.at.duration_since(first.at)))
                };
                page.field(
                    &after,
                    if std::ptr::eq(moment, first) {
                        format!("{} at {}", moment.what, moment.at)
                    } else {
                        moment.what.clone()
                    },
                );
            }
        }
        write_footer(page, &account.notes, &self.gaps.listed());
    }
}

/// A Deployment or a template is asked about for its next pod, whatever runs now.
fn phase(account: &Account) -> String {
    let is_one_pod = matches!(account.kind, Some(Kind::Workspace | Kind::Pod));
    if is_one_pod { word(&account.phase) } else { "a new pod is assumed".into() }
}

fn summary(account: &Account) -> Span {
    let Some(verdict) = account.verdict else { return Tone::Warning.paint("and the rest is unknown") };
    let words = match (account.phase, verdict) {
        (Phase::Running, _) if account.causes.iter().any(|it| it.fails_now) => "but failing",
        (Phase::Waiting, _) => "and has no node",
        (Phase::Stopped, Verdict::Warm) => "and would start warm",
        (Phase::Stopped, Verdict::MayBeCold) => "and may start cold",
        (Phase::Stopped, Verdict::Cold) => "and would start cold",
        (Phase::Stopped, Verdict::Waits) => "and would have to wait",
        (Phase::Starting, Verdict::Warm) => "on a warm node",
        (Phase::Starting, Verdict::MayBeCold) => "and held up",
        (Phase::Starting, Verdict::Cold) => "cold",
        (Phase::Running, Verdict::Warm) => "and started warm",
        (Phase::Running, Verdict::MayBeCold) => "and may have started cold",
        (Phase::Running, Verdict::Cold) => "and started cold",
        (_, Verdict::Waits) => "after a wait for a node",
    };
    let time = account.seconds.total.map(|seconds| {
        format!(
            " ({}{})",
            text::seconds(seconds),
            if account.phase == Phase::Running { " in all" } else { " so far" }
        )
    });
    starts::tone(verdict).paint(words).and(time.unwrap_or_default())
}
