//! A stored object of ours that is invalid, or that has lost its pool.

use std::fmt;

use serde::Serialize;

use super::record::RecordError;
use crate::objects::{Kind, Metadata, ObjectRef};
use crate::snapshot::{Cause, Gap, Snapshot, Subject};

pub const UPGRADE_COMMAND: &str = "kubectl krew upgrade warmpool";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub code: ProblemCode,
    pub reason: String,
    /// A command that writes to nothing but `object` and its pool.
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemCode {
    InvalidRecord,
    InvalidConfig,
    OrphanedConfig,
    OrphanedBoost,
}

impl Problem {
    /// Describes an invalid record. Its fix removes the annotation, or else the label.
    pub fn from_record_error(
        snapshot: &Snapshot,
        kind: Kind,
        metadata: &Metadata,
        error: &RecordError,
    ) -> Self {
        let object = ObjectRef::of(kind, metadata);
        let verb = if metadata.annotation(error.key).is_some() { "annotate" } else { "label" };
        let fix = match error.is_newer {
            true => UPGRADE_COMMAND.into(),
            false => format_command(snapshot, verb, &object, &[&format!("{}-", error.key)]),
        };
        Self { object, code: ProblemCode::InvalidRecord, reason: error.to_string(), fix }
    }

    /// Whether the object's content is at fault, which fails a command.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code, ProblemCode::InvalidRecord | ProblemCode::InvalidConfig)
    }

    /// Converts it to the read error of whatever depends on the object.
    pub fn to_read_error(&self) -> Gap {
        Gap::new(Subject::Object(self.object.clone()), Cause::Invalid(self.reason.clone()))
    }
}

/// Formats `kubectl VERB KIND NAME -n NAMESPACE ARGUMENTS`.
pub fn format_command(snapshot: &Snapshot, verb: &str, object: &ObjectRef, arguments: &[&str]) -> String {
    let kind = object.kind.name().to_lowercase();
    snapshot.kubectl([&[verb, &kind, &object.name, "-n", &object.namespace], arguments].concat())
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Problem {}
