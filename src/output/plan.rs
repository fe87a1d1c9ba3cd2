//! Plans as text and as data. Of an object that exists, both show only the fields that change.

use serde::Serialize;
use serde_json::{Value, json};

use super::page::{Page, Span, Tone};
use super::parts::write_footer;
use super::{Report, timed};
use crate::change::conclusion::Conclusion;
use crate::change::difference::{Difference, Part, spell};
use crate::change::plan::{Action, Edit, Plan};
use crate::change::warning::Concern;
use crate::engine::run::Notice;
use crate::objects::{Kind, ObjectRef};
use crate::output;
use crate::pool::boost::Terms;
use crate::pool::installed_agent::Follows;
use crate::pool::record::Pause;
use crate::pool::record::{Record, Serves};
use crate::pool::schedule::ScheduleRecord;
use crate::pool::time::week::Schedule;
use crate::snapshot::NotChecked;
use crate::text::Lines;

/// A plan with the cluster that it is for.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal<'a> {
    context: Option<&'a str>,
    server: &'a str,
    title: &'a str,
    steps: Vec<Shown<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<&'a Schedule>,
    notes: &'a [String],
    warnings: Vec<&'a str>,
    /// One for each warning.
    warning_codes: Vec<Concern>,
    not_checked: &'a [NotChecked],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shown<'a> {
    #[serde(skip)]
    source: &'a Action,
    action: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<&'a ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uid: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edits: Option<Vec<Difference>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    on_failure: Vec<Shown<'a>>,
}

impl<'a> Proposal<'a> {
    pub fn new(context: Option<&'a str>, server: &'a str, plan: &'a Plan) -> Self {
        let steps = plan.steps.iter().map(|step| Shown {
            on_failure: step.on_failure.iter().map(Shown::of).collect(),
            ..Shown::of(&step.action)
        });
        let Plan { title, notes, warnings, not_checked, .. } = plan;
        let (warnings, warning_codes) = warnings.iter().map(|it| (it.text.as_str(), it.concern)).unzip();
        Self {
            context,
            server,
            title,
            steps: steps.collect(),
            schedule: plan.schedule.as_ref(),
            notes,
            warnings,
            warning_codes,
            not_checked,
        }
    }
}

impl<'a> Shown<'a> {
    fn of(source: &'a Action) -> Self {
        let (object, on_failure) = (source.object(), Vec::new());
        let plain = Self {
            source,
            action: "",
            object,
            uid: None,
            edits: None,
            manifest: None,
            until: None,
            on_failure,
        };
        let is_class = object.is_some_and(|object| object.kind == Kind::PriorityClass);
        let priority =
            |class: &Value| json!({"value": class["value"], "preemptionPolicy": class["preemptionPolicy"]});
        match source {
            Action::Create { manifest, .. } => {
                // Anything else that we create is our own work, and holds nothing of the cluster's.
                let manifest = if is_class { priority(manifest) } else { manifest.clone() };
                Self { action: "create", manifest: Some(manifest), ..plain }
            }
            Action::Patch { uid, edits, .. } => Self {
                action: "patch",
                uid: Some(uid),
                edits: Some(edits.iter().flat_map(shown_of).collect()),
                ..plain
            },
            Action::Delete { uid, manifest, .. } => {
                let manifest = manifest.as_ref().filter(|_| is_class).map(priority);
                Self { action: "delete", uid: Some(uid), manifest, ..plain }
            }
            Action::Wait { until } => Self { action: "wait", until: Some(until.to_string()), ..plain },
        }
    }

    fn details(&self, wide: bool) -> Vec<Span> {
        let mut lines: Vec<Span> = self.edits.iter().flatten().filter_map(line_of).collect();
        match (&self.manifest, self.source) {
            (Some(manifest), _) if !manifest["value"].is_null() => {
                let fields =
                    ["value", "preemptionPolicy"].into_iter().filter(|field| !manifest[field].is_null());
                lines.extend(fields.map(|field| format!("{field}: {}", spell(&manifest[field])).into()));
            }
            (Some(manifest), _) if wide => lines.push(manifest.to_string().into()),
            (_, Action::Patch { edits, .. }) if edits.is_empty() => {
                lines.push(Tone::Faint.paint("give up our ownership of its fields"))
            }
            _ => {}
        }
        lines
    }
}

/// The key of the record that lies at this path, and whether the path is that of its annotation.
fn record_at(path: &[Part]) -> Option<(&str, bool)> {
    let [_, Part::Field(map), Part::Field(key)] = path else { return None };
    key.starts_with("kubectl-warmpool/").then_some((key, map == "annotations"))
}

/// A record can hold a whole object, and a pause's details hold the time, so only its presence is shown.
fn shown_of(edit: &Edit) -> Vec<Difference> {
    let path: Vec<Part> = edit.path.iter().cloned().map(Part::Field).collect();
    let presence = |value: &Value| json!((!value.is_null()).then_some("(record)"));
    match record_at(&path) {
        Some((_, true) | (Pause::DETAILS_LABEL, _)) => {
            vec![Difference { path, old: presence(&edit.old), new: presence(&edit.new) }]
        }
        _ if !edit.is_conditional => vec![Difference { path, old: edit.old.clone(), new: edit.new.clone() }],
        _ => edit.differences(),
    }
}

fn line_of(difference @ Difference { path, old, new }: &Difference) -> Option<Span> {
    let Some((key, is_annotation)) = record_at(path) else {
        // An affinity's whole path is wider than a terminal. JSON has it.
        let field = difference
            .field()
            .replace("spec.template.spec.affinity.", "…")
            .replace("DuringSchedulingIgnoredDuringExecution", "");
        let lead = format!("{field}: {} → ", spell(old));
        return Some(Span::from(lead).and(Tone::Strong.paint(spell(new))));
    };
    let verb = match (old, new) {
        (_, Value::Null) => "remove",
        (Value::Null, _) => "add",
        _ => "update",
    };
    let noun = if [Serves::KEY, ScheduleRecord::KEY, Terms::KEY, Follows::KEY].contains(&key) {
        "record"
    } else {
        "undo record"
    };
    is_annotation.then(|| Tone::Faint.paint(format!("{verb} the {noun} {key}")))
}

impl Report for Proposal<'_> {
    fn write(&self, page: &mut Page, wide: bool) {
        page.paragraph(0, Tone::Strong.paint(self.title));
        page.paragraph(0, format!("in context {}, at {}", self.context.unwrap_or("(none)"), self.server));
        page.gap();
        let (digits, mut last_undo) = (self.steps.len().to_string().len(), String::new());
        for (index, step) in self.steps.iter().enumerate() {
            let tone = match step.source {
                Action::Delete { .. } => Tone::Warning,
                Action::Wait { .. } => Tone::Faint,
                _ => Tone::Plain,
            };
            page.item(2, format!("{:>digits$}. ", index + 1), tone.paint(step.source.to_string()));
            step.details(wide).into_iter().for_each(|detail| page.paragraph(digits + 6, detail));
            let undo = step.on_failure.iter().map(|it| it.source.to_string()).collect::<Vec<_>>().join(", ");
            if !undo.is_empty() {
                let undo = if undo == last_undo { "the same" } else { &undo };
                page.paragraph(digits + 6, Tone::Faint.paint(format!("to undo, if this fails: {undo}")));
            }
            last_undo = undo;
        }
        page.gap();
        self.schedule.iter().for_each(|schedule| timed::write_week(page, schedule));
        self.notes.iter().for_each(|note| page.paragraph(0, note));
        self.warnings.iter().for_each(|warning| page.item(0, Tone::Warning.paint("warning: "), warning));
        write_footer(page, &[], self.not_checked);
    }
}

/// What is said after a change, followed by the `outlook` for its nodes.
pub fn outcome(plan: &Plan, outlook: Lines) -> String {
    let mut page = Page::default();
    plan.outcome.iter().map(Conclusion::lines).chain([outlook]).for_each(|lines| page.lines(&lines));
    page.into_text()
}

/// For a plan that is not shown itself.
pub fn show_caveats(plan: &Plan) {
    plan.warnings.iter().for_each(|warning| output::warning(&warning.text));
    output::warn_of_gaps(&plan.not_checked);
}

pub fn show_progress(notice: Notice) {
    match notice {
        Notice::Saved(path) => output::note(format!("Saved what will be deleted to {}", path.display())),
        // The plan has just been shown, and a write takes no time.
        Notice::Started { index, of, action: action @ Action::Wait { .. } } => {
            output::progress(Tone::Faint.paint(format!("[{}/{of}] ", index + 1)), action.to_string())
        }
        Notice::PlanningAgain => output::note(
            "Some placeholders were created before the change took effect. A further plan replaces those too.",
        ),
        Notice::Started { .. } | Notice::Done(_) => {}
        Notice::Waiting(reason) => output::progress("      ", Tone::Faint.paint(reason)),
        Notice::StillOwned(object) => output::warning(&format!(
            "you may not patch {object}, so kubectl-warmpool stays the owner of its fields, and a server-side apply that changes them will conflict"
        )),
        Notice::Undoing(action) => output::note(Tone::Warning.paint("undoing: ").and(action.to_string())),
    }
}
