//! Finds the nodes that a pod's selector and affinity accept.

use std::collections::BTreeMap;

use super::affinity;
use crate::objects::{Node, PodSpec};
use crate::snapshot::{AskAll, Known, Scope, Snapshot};

/// Asks the server for no others.
pub fn matching_nodes<'a>(snapshot: &'a Snapshot, spec: &PodSpec) -> Known<BTreeMap<&'a str, &'a Node>> {
    let lists = affinity::label_selectors(spec)
        .into_iter()
        .map(|selector| snapshot.list::<Node>(Scope::all().labelled(selector)));

    let lists = lists.ask_all()?;
    Ok(lists
        .into_iter()
        .flatten()
        .filter(|node| affinity::matches(spec, node))
        .map(|node| (node.name(), node))
        .collect())
}
