//! A change as a value. The same plan is shown, confirmed and run.

use serde_json::Value;

use super::conclusion::Conclusion;
use super::difference::{self, Difference};
use super::goal::Goal;
use super::precondition::Precondition;
use super::warning::{Concern, Warning};
use crate::objects::{Kind, Metadata, ObjectRef, Pod, Workload};
use crate::pool::record::Record;
use crate::pool::time::week::Schedule;
use crate::snapshot::{Known, NotChecked, Snapshot};
use crate::text::Lines;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub title: String,
    pub steps: Vec<Step>,
    pub notes: Vec<String>,
    /// The week that it sets, to be drawn.
    pub schedule: Option<Schedule>,
    pub warnings: Vec<Warning>,
    /// What could not be read, and might have given a warning. The engine fills it in.
    pub not_checked: Vec<NotChecked>,
    /// What `kubectl create -f` needs to bring back what the plan deletes, in that order.
    pub backup: Vec<Value>,
    /// What to say once the steps have run, or at once if there are none.
    pub outcome: Vec<Conclusion>,
    /// The command that takes the change back, for when it cannot succeed.
    pub way_back: Option<String>,
    /// Nodes whose release is worth reporting afterwards.
    pub freed_nodes: Vec<String>,
    /// What must still hold at each write, beside the old values of its edits.
    pub precondition: Option<Precondition>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    /// What puts things back if this step fails. It stops at its own first failure.
    pub on_failure: Vec<Action>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create {
        object: ObjectRef,
        manifest: Value,
        /// It takes the place of what the step before deletes, so nothing may come between them.
        replaces: bool,
    },
    /// With no edits, it only gives up our ownership of fields, as every write does.
    Patch {
        object: ObjectRef,
        uid: String,
        edits: Vec<Edit>,
    },
    Delete {
        object: ObjectRef,
        /// Empty for an object that the plan itself creates.
        uid: String,
        /// The manifest that it must still have.
        manifest: Option<Value>,
        /// Whether what it owns stays. The garbage collector would otherwise delete that too.
        orphans: bool,
    },
    Wait {
        until: Goal,
    },
}

/// One field's old and new value. `null` stands for absent. If both are equal, it only guards the other edits.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub path: Vec<String>,
    pub old: Value,
    pub new: Value,
    /// Whether the write fails if the field no longer has the value `old`.
    pub is_conditional: bool,
}

impl Edit {
    pub fn new(path: &[&str], old: impl Into<Value>, new: impl Into<Value>) -> Self {
        let path = path.iter().map(|part| (*part).into()).collect();
        Self { path, old: old.into(), new: new.into(), is_conditional: true }
    }

    pub fn replicas(workload: &Workload, new: i32) -> Self {
        Self::new(&["spec", "replicas"], workload.replicas(), new)
    }

    /// Sets or removes a record.
    pub fn record<R: Record>(metadata: &Metadata, record: Option<&R>) -> Vec<Self> {
        let annotation = Self::new(
            &["metadata", "annotations", R::KEY],
            metadata.annotation(R::KEY),
            record.map(R::annotation),
        );
        let label =
            |key, value: Option<String>| Self::new(&["metadata", "labels", key], metadata.label(key), value);
        let details = R::DETAILS_KEY.map(|key| label(key, record.and_then(R::details_label)));
        [annotation, label(R::KEY, record.map(R::label))].into_iter().chain(details).collect()
    }

    /// Removes a record, if there is one. An annotation that `rollout undo` has brought back is none.
    pub fn clear<R: Record>(metadata: &Metadata) -> Vec<Self> {
        let unmarked = Metadata::default();
        Self::record::<R>(if metadata.label(R::KEY).is_some() { metadata } else { &unmarked }, None)
    }

    /// Removes a record that an earlier step of the plan sets.
    pub fn forget<R: Record>(record: &R) -> Vec<Self> {
        Self::record(&Metadata::default(), Some(record)).iter().map(Self::reversed).collect()
    }

    /// Whether it can change the field. One that is not conditional may meet another value than `old`.
    pub fn may_change(&self) -> bool {
        self.old != self.new || !self.is_conditional
    }

    pub fn reversed(&self) -> Self {
        Self { old: self.new.clone(), new: self.old.clone(), ..self.clone() }
    }

    pub fn value_in<'a>(&self, object: &'a Value) -> &'a Value {
        self.path.iter().fold(object, |value, part| &value[part])
    }

    pub fn differences(&self) -> Vec<Difference> {
        difference::between(&self.path, &self.old, &self.new)
    }
}

impl Action {
    /// `None` if the edits change nothing.
    pub fn patch(kind: Kind, metadata: &Metadata, edits: impl IntoIterator<Item = Edit>) -> Option<Self> {
        let edits = Vec::from_iter(edits.into_iter().filter(Edit::may_change));
        (!edits.is_empty()).then(|| Self::Patch {
            object: ObjectRef::of(kind, metadata),
            uid: metadata.uid.clone(),
            edits,
        })
    }

    /// Deletes the object, and whatever it owns.
    pub fn delete(object: ObjectRef, uid: &str) -> Self {
        Self::Delete { object, uid: uid.into(), manifest: None, orphans: false }
    }

    pub fn delete_pod(pod: &Pod) -> Self {
        Self::delete(ObjectRef::of(Kind::Pod, &pod.metadata), &pod.metadata.uid)
    }

    /// What it writes to.
    pub fn object(&self) -> Option<&ObjectRef> {
        match self {
            Self::Create { object, .. } | Self::Patch { object, .. } | Self::Delete { object, .. } => {
                Some(object)
            }
            Self::Wait { .. } => None,
        }
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Create { object, .. } => write!(f, "create {object}"),
            Self::Patch { object, .. } => write!(f, "patch {object}"),
            Self::Delete { object, .. } => write!(f, "delete {object}"),
            Self::Wait { until } => write!(f, "wait until {until}"),
        }
    }
}

impl Plan {
    pub fn new(title: String) -> Self {
        Self { title, ..Self::default() }
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.steps.iter().map(|step| &step.action)
    }

    pub fn add(&mut self, action: Action) {
        self.add_step(Step { action, on_failure: Vec::new() });
    }

    /// Two patches of one object in a row become one write, so that no controller acts on half of it.
    pub fn add_step(&mut self, mut step: Step) {
        let previous = self.steps.last_mut().filter(|previous| previous.on_failure == step.on_failure);
        match (previous.map(|previous| &mut previous.action), &mut step.action) {
            (Some(Action::Patch { uid, edits, .. }), Action::Patch { uid: same, edits: more, .. })
                if uid == same =>
            {
                edits.append(more)
            }
            _ => self.steps.push(step),
        }
    }

    /// Inserts `steps` before the others.
    pub fn prepend(&mut self, steps: Vec<Step>) {
        let later = std::mem::replace(&mut self.steps, steps);
        later.into_iter().for_each(|step| self.add_step(step));
    }

    pub fn wait(&mut self, until: Goal) {
        self.add(Action::Wait { until });
    }

    /// Adds a patch if the edits change anything, and says whether they do.
    pub fn patch(&mut self, kind: Kind, metadata: &Metadata, edits: impl IntoIterator<Item = Edit>) -> bool {
        Action::patch(kind, metadata, edits).map(|patch| self.add(patch)).is_some()
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn warn(&mut self, concern: Concern, text: String) {
        let warning = Warning { concern, text };
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// `--force` turns the objections into warnings.
    pub fn refuse_unless_forced(
        &mut self,
        deed: &str,
        objections: impl IntoIterator<Item = String>,
        force: bool,
    ) -> anyhow::Result<()> {
        let objections = Vec::from_iter(objections);
        if !objections.is_empty() && !force {
            let refusal = Lines::new(format!("refusing to {deed}:")).with_list(objections);
            anyhow::bail!(refusal.and("--force goes ahead anyway."));
        }
        objections
            .into_iter()
            .for_each(|objection| self.warn(Concern::Forced, format!("Forced, although {objection}.")));
        Ok(())
    }

    /// Fails if the plan leaves a pool with an error, so that the exit code shows it.
    pub fn ensure_no_pool_failed(&self) -> anyhow::Result<()> {
        let failures =
            Vec::from_iter(self.warnings.iter().filter(|warning| warning.concern == Concern::PoolFailed));
        let texts = failures.iter().map(|warning| &warning.text);
        anyhow::ensure!(failures.is_empty(), Lines::new("some pools have an error:").with_list(texts));
        Ok(())
    }

    /// Whether there is anything to confirm.
    pub fn writes(&self) -> bool {
        self.actions().any(|action| action.object().is_some())
    }
}

/// The objections that `find` has. Not to know is one too, so that only `--force` goes past it.
pub fn objections<I: IntoIterator<Item = String>>(
    snapshot: &Snapshot,
    question: &str,
    find: impl FnOnce() -> Known<I>,
) -> Vec<String> {
    match snapshot.aside(|| snapshot.whole(find)) {
        Ok(objections) => objections.into_iter().collect(),
        Err(gap) => vec![format!("{question} is unknown: {gap}")],
    }
}
