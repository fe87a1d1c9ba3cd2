//! `doctor` as text.

use super::Report;
use super::page::{Page, Span, Tone};
use super::parts::{word, write_candidates, write_context, write_footer};
use crate::doctor::checks::Check;
use crate::doctor::finding::{Diagnosis, Severity};
use crate::text;

fn severity(severity: Severity) -> Span {
    let tone = match severity {
        Severity::Error => Tone::Bad,
        Severity::Warning => Tone::Warning,
        Severity::Info => Tone::Plain,
    };
    tone.paint(word(&severity))
}

impl Report for Diagnosis {
    fn write(&self, page: &mut Page, wide: bool) {
        write_context(page, self.context.as_deref());
        let not_checked = Vec::from_iter(
            self.not_checked.iter().filter(|it| !self.left_out.contains(&it.what.as_str())).cloned(),
        );
        for finding in &self.findings {
            page.gap();
            page.paragraph(
                0,
                severity(finding.severity)
                    .and(" ")
                    .and(Tone::Strong.paint(finding.id))
                    .and(format!(": {}", finding.object)),
            );
            page.paragraph(2, &finding.message);
            if finding.fix_is_command {
                page.line(2, Tone::Faint.paint("fix: ").and(&finding.fix));
            } else {
                page.item(2, Tone::Faint.paint("fix: "), &finding.fix);
            }
        }
        page.gap();
        for id in self.passed.iter().filter(|_| self.show_passed || wide) {
            page.line(0, Tone::Good.paint("passed").and(format!(" {id}")));
        }
        write_candidates(page, &self.candidates, wide);
        write_footer(page, &self.notes, &not_checked);
        page.gap();
        let counts = [(Severity::Error, "error"), (Severity::Warning, "warning"), (Severity::Info, "note")];
        let counts = counts.map(|(severity, noun)| text::count(self.count(severity), noun)).join(", ");
        let others = [(not_checked.len(), "not checked"), (self.left_out.len(), "left out")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let unchecked = String::from_iter(others.map(|(count, what)| format!(", {count} {what}")));
        page.paragraph(
            0,
            Tone::Strong
                .paint(counts)
                .and(format!("; {} passed{unchecked}.", text::count(self.passed.len(), "check"))),
        );
    }
}

impl Report for &[Check] {
    fn write(&self, page: &mut Page, _wide: bool) {
        for check in *self {
            let padding = " ".repeat(8 - word(&check.severity).len());
            page.item(
                0,
                Span::from(format!("{:<34}", check.id)).and(severity(check.severity)).and(padding),
                check.summary,
            );
        }
    }
}
