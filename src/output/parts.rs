//! What several reports have in common.

use serde::Serialize;

use super::page::{Page, Tone};
use crate::pool::candidate::Candidate;
use crate::pool::problem::Problem;
use crate::snapshot::NotChecked;

pub fn write_candidates(page: &mut Page, candidates: &[Candidate], wide: bool) {
    const SHOWN: usize = 5;
    let shown = if wide || candidates.len() <= SHOWN + 1 { candidates.len() } else { SHOWN };
    page.gap();
    candidates[..shown].iter().for_each(|candidate| page.lines(&candidate.lines()));
    if shown < candidates.len() {
        page.paragraph(0, format!("{} more look like pools; -o wide lists them.", candidates.len() - shown));
    }
}

pub fn write_context(page: &mut Page, context: Option<&str>) {
    context.iter().for_each(|name| page.paragraph(0, Tone::Faint.paint(format!("In context {name}"))));
}

/// The remarks and unread things that end a report.
pub fn write_footer(page: &mut Page, notes: &[String], not_checked: &[NotChecked]) {
    page.gap();
    notes.iter().for_each(|note| page.paragraph(0, note));
    if !not_checked.is_empty() {
        page.gap();
        page.line(0, Tone::Warning.paint("Not checked"));
    }
    let mut by_reason = std::collections::BTreeMap::<&str, Vec<&str>>::new();
    not_checked.iter().for_each(|entry| by_reason.entry(&entry.reason).or_default().push(&entry.what));
    for (reason, whats) in by_reason {
        page.item(2, "- ", format!("{}: {reason}", whats.join("; ")));
    }
}

/// The word that JSON has for a plain enum value.
pub fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or(UNKNOWN).to_owned()
}

pub const UNKNOWN: &str = "?";

pub fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or(UNKNOWN.into(), |value| value.to_string())
}

/// Writes a field for each invalid record or configuration of a pool.
pub fn write_errors(page: &mut Page, errors: &[Problem]) {
    for error in errors {
        page.field("Error", Tone::Bad.paint(&error.reason));
        page.line(16, format!("fix: {}", error.fix));
    }
}
