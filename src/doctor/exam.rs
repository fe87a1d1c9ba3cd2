//! What a check is given, and what it gives back.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::{Value, json};

use super::finding::{Finding, Request, Severity};
use crate::autoscalers::karpenter;
use crate::capacity::node_state::Judged;
use crate::capacity::remedy::Fix;
use crate::capacity::view::View;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{Kind, Node, NodePool, ObjectRef, PodSpec};
use crate::pool::Pool;
use crate::snapshot::{AskAll, Gap, Known, Snapshot};
use crate::text;

pub struct Exam<'a> {
    pub snapshot: &'a Snapshot,
    pub view: &'a View<'a>,
    pub request: &'a Request,
    pub capacities: Vec<Capacity<'a>>,
    /// The placeholder of a pool that is about to be installed.
    pub planned: Option<&'a PodSpec>,
}

pub type Verdict = Result<Vec<Fault>, Skip>;

pub enum Skip {
    DoesNotApply,
    Unknown(Gap),
}

impl From<Gap> for Skip {
    fn from(gap: Gap) -> Self {
        Self::Unknown(gap)
    }
}

pub fn applies_if(condition: bool) -> Result<(), Skip> {
    if condition { Ok(()) } else { Err(Skip::DoesNotApply) }
}

pub fn applies_to<T>(subject: Option<T>) -> Result<T, Skip> {
    subject.ok_or(Skip::DoesNotApply)
}

pub fn found(faults: impl IntoIterator<Item = Fault>) -> Verdict {
    Ok(faults.into_iter().collect())
}

/// A finding before it is known which check made it.
pub struct Fault {
    object: String,
    message: String,
    fix: String,
    fix_is_command: bool,
    severity: Option<Severity>,
}

impl Fault {
    pub fn with_command(object: impl Display, message: impl Into<String>, command: String) -> Self {
        Self { fix_is_command: true, ..Self::with_advice(object, message, command) }
    }

    pub fn with_advice(object: impl Display, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            object: object.to_string(),
            message: message.into(),
            fix: advice.into(),
            fix_is_command: false,
            severity: None,
        }
    }

    pub fn with_fix(object: impl Display, message: impl Into<String>, fix: Fix) -> Self {
        match fix {
            Fix::Command(command) => Self::with_command(object, message, command),
            Fix::Edit(edit) => Self::with_advice(object, message, edit),
        }
    }

    /// Makes it less severe than its check usually is, if the condition holds.
    pub fn only(self, severity: Severity, condition: bool) -> Self {
        Self { severity: condition.then_some(severity), ..self }
    }

    pub fn into_finding(self, id: &'static str, usual: Severity) -> Finding {
        let Self { object, message, fix, fix_is_command, severity } = self;
        Finding { id, severity: severity.unwrap_or(usual), object, message, fix, fix_is_command }
    }
}

impl<'a> Exam<'a> {
    /// The pool's nodes, provided that the state of each is known.
    pub fn judged<'c>(&self, capacity: &'c Capacity<'a>) -> Known<&'c [Judged<'a>]> {
        let nodes = capacity.judged()?;
        nodes.iter().try_for_each(|judged| {
            judged.room.as_ref().map_err(Clone::clone).and(judged.warm_starts()).map(drop)
        })?;
        Ok(nodes)
    }

    /// The nodes of all the examined pools, each once.
    pub fn nodes(&self) -> Known<Vec<&'a Node>> {
        let mut nodes = BTreeMap::new();
        for capacity in &self.capacities {
            nodes.extend(capacity.pool.nodes(self.snapshot)?.into_iter().map(|node| (node.name(), node)));
        }
        Ok(nodes.into_values().collect())
    }

    /// The NodePools behind the examined pools, or all of them before there is a pool.
    pub fn nodepools(&self) -> Known<Vec<&'a NodePool>> {
        let mut all = self.snapshot.all::<NodePool>()?;
        all.retain(|it| self.planned.is_none_or(|spec| karpenter::could_label(it, spec)));
        if !self.capacities.is_empty() && !all.is_empty() {
            let serving = self
                .capacities
                .iter()
                .map(|it| karpenter::serving(self.snapshot, it.pool.spec(), it.nodes()?));
            let serving = serving.ask_all()?.concat();
            all.retain(|nodepool| serving.iter().any(|other| std::ptr::eq(*other, *nodepool)));
        }
        Ok(all)
    }

    pub fn kubectl<'w>(&'w self, words: impl IntoIterator<Item = &'w str>) -> String {
        self.snapshot.kubectl(words)
    }

    /// The command that applies a merge patch.
    pub fn patch(&self, object: &ObjectRef, patch: &Value) -> String {
        let (kind, patch) = (object.kind.name().to_lowercase(), patch.to_string());
        let namespace = ["-n", &object.namespace].into_iter().filter(|_| !object.namespace.is_empty());
        self.kubectl(["patch", &kind, &object.name].into_iter().chain(namespace).chain([
            "--type=merge",
            "-p",
            &patch,
        ]))
    }

    /// The command that merges these fields into the placeholders' spec. With one a node, a surge pod would have nowhere to go.
    pub fn patch_placeholders(&self, pool: &Pool, fields: Value) -> String {
        let mut patch = json!({"spec": {"template": {"spec": fields}}});
        if pool.is_one_per_node() && pool.workload.kind == Kind::Deployment {
            patch["spec"]["strategy"] =
                json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
        }
        self.patch(&pool.workload.reference(), &patch)
    }

    pub fn warmpool<'w>(&'w self, words: impl IntoIterator<Item = &'w str>) -> String {
        self.snapshot.warmpool(words)
    }
}

/// `a, b, c and 2 more`.
pub fn names<T>(items: &[T], name: impl Fn(&T) -> String) -> String {
    text::some_of(&items.iter().map(name).collect::<Vec<_>>())
}
