//! What `doctor` is asked, and what it finds.

use serde::Serialize;
use serde_json::Value;

use crate::capacity::start::StartChoice;
use crate::pool::candidate::Candidate;
use crate::pool::names::NamePath;
use crate::snapshot::{HyperpodCluster, NotChecked};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub id: &'static str,
    pub severity: Severity,
    pub object: String,
    pub message: String,
    pub fix: String,
    /// Whether the fix is a command to paste, rather than advice.
    pub fix_is_command: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub pool: Option<NamePath>,
    pub namespace: Option<String>,
    pub start: StartChoice,
    pub all_nodes: bool,
    pub hyperpod: Option<HyperpodCluster>,
    /// Each with the name of its file.
    pub manifests: Vec<(String, Value)>,
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub context: Option<String>,
    pub pools: Vec<String>,
    pub candidates: Vec<Candidate>,
    pub findings: Vec<Finding>,
    pub passed: Vec<&'static str>,
    pub notes: Vec<String>,
    pub not_checked: Vec<NotChecked>,
    #[serde(skip)]
    pub show_passed: bool,
    /// The checks among `not_checked` that the user has left out.
    #[serde(skip)]
    pub left_out: Vec<&'static str>,
}

impl Diagnosis {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}
