//! Workloads that look like pools. They are named, and never counted or changed.

use std::fmt;

use serde::Serialize;

use super::boost::Terms;
use super::record::Record;
use super::standing::{Lack, POOL_ANNOTATION, Standing};
use crate::objects::{Kind, MANAGED_BY, ObjectRef, US, Workload};
use crate::scheduling::requests;
use crate::snapshot::{PastGap, Scope, Snapshot};
use crate::text;

#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    #[serde(flatten)]
    pub object: ObjectRef,
    #[serde(flatten, serialize_with = "text::with_code")]
    pub lack: Lack,
    /// The command that makes it a pool, if one can.
    pub adopt: Option<String>,
}

impl Candidate {
    pub fn new(snapshot: &Snapshot, workload: &Workload, lack: Lack) -> Self {
        let object = workload.reference();
        Self { adopt: (lack != Lack::Kind).then(|| adoption(snapshot, &object)), object, lack }
    }

    /// The sentence, and the command below it.
    pub fn lines(&self) -> text::Lines {
        match &self.adopt {
            Some(command) => text::Lines::new(format!("{self}. If its pods are placeholders, mark it:"))
                .with_command(command),
            None => text::Lines::new(format!("{self}, though its pods seem to be placeholders.")),
        }
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is not a pool: {}", self.object, self.lack)
    }
}

pub fn adoption(snapshot: &Snapshot, workload: &ObjectRef) -> String {
    let (kind, mark) = (workload.kind.name().to_lowercase(), format!("{POOL_ANNOTATION}=true"));
    snapshot.kubectl(["annotate", "--overwrite", "-n", &workload.namespace, &kind, &workload.name, &mark])
}

/// The Jobs, DaemonSets and bare ReplicaSets that seem to be placeholders.
pub fn of_other_kinds(snapshot: &Snapshot, namespace: &str) -> Vec<Candidate> {
    let kinds = [Kind::Job, Kind::DaemonSet, Kind::ReplicaSet];
    let all =
        kinds.into_iter().flat_map(|kind| snapshot.workloads(kind, Scope::within(namespace)).known_part());
    all.filter(|it| seems_placeholders(snapshot, it))
        .map(|it| Candidate::new(snapshot, &it, Lack::Kind))
        .collect()
}

fn seems_placeholders(snapshot: &Snapshot, workload: &Workload) -> bool {
    let is_idle_set = workload.kind == Kind::ReplicaSet
        && (workload.metadata.controller().is_some() || workload.replicas() == 0);
    let is_ours =
        workload.metadata.label(MANAGED_BY) == Some(US) || workload.metadata.label(Terms::KEY).is_some();
    if is_idle_set || workload.is_finished() || is_ours {
        return false;
    }
    let standing = Standing::of(workload, || snapshot.all());
    if workload.kind != Kind::DaemonSet {
        return !matches!(standing, Standing::Ordinary(_));
    }
    // Image pullers and node set-up scripts end in a pause container too.
    let is_puller = workload.template.metadata.labels.values().any(|value| value.ends_with("image-puller"));
    matches!(standing, Standing::Pool | Standing::Candidate(Lack::SleepsUnsigned))
        && !is_puller
        && !requests::of_spec(workload.spec()).is_empty()
}
