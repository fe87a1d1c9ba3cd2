//! What every step of reading a history needs.

use std::collections::BTreeSet;

use super::client::{Client, Matcher};
use super::grid::Grid;
use super::labels::Names;
use crate::snapshot::history::Seconds;

pub struct Reading<'a> {
    pub client: Client<'a>,
    pub grid: Grid,
    pub names: Names,
}

/// Whose past is wanted.
pub struct Wanted {
    pub from: Seconds,
    pub to: Seconds,
    /// The base names of the starts' images.
    pub images: BTreeSet<String>,
    /// The namespace and the name of each pool.
    pub pools: Vec<(String, String)>,
    pub narrowed: Vec<Matcher>,
}

/// The owners of pods that exist because their node does, as a pattern.
pub const PER_NODE: &str = "DaemonSet|Node";
