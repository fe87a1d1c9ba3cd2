//! What a preview is asked, and what it answers.

use serde::Serialize;

use super::arguments::NodeChange;
use super::effect::Effect;
use super::nodes::Selection;
use crate::capacity::start::StartChoice;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub change: String,
    pub selected_nodes: usize,
    /// Those of them that do not already have the change.
    pub changed_nodes: Vec<String>,
    /// `None` if no harm was found, but something could not be read.
    pub harmful: Option<bool>,
    pub effects: Vec<Effect>,
    /// Pods that fail at the next kubelet restart whether or not the change is made.
    pub already_mismatched: Vec<Effect>,
    pub notes: Vec<String>,
    pub commands: Vec<String>,
}

pub struct Request {
    pub selection: Selection,
    pub change: NodeChange,
    pub namespace: Option<String>,
    pub start: StartChoice,
}
