//! What `set` is asked for.

use crate::objects::{ResourceList, Selector};
use crate::pool::names::StartName;
use crate::pool::record::FormulaSettings;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub allow_disruption: bool,
    pub starts: Vec<StartName>,
    pub selector: Option<Selector>,
    /// Empty for any zone.
    pub zones: Option<Vec<String>>,
    /// Only the resources that it names change, and 0 removes one.
    pub requests: ResourceList,
    pub images: Vec<String>,
    pub add_images: Vec<String>,
    pub remove_images: Vec<String>,
    pub formula: FormulaSettings,
}
