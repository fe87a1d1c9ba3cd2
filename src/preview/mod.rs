//! Compares placement before and after a change to nodes' labels or taints. No I/O.

pub mod answer;
pub mod arguments;
pub mod effect;
pub mod nodes;
mod pods;
mod pools;
pub mod reasons;
mod workloads;

use anyhow::Result;

use self::answer::{Preview, Request};
use self::effect::Effect;
use self::nodes::Comparison;
use crate::capacity::view::View;
use crate::objects::Kind;
use crate::report::status::ASSUMED_COMPLETE;
use crate::scheduling::owner::{Owners, REPLICA_CONTROLLER_KINDS, WORKLOAD_KINDS};
use crate::snapshot::{Gap, Snapshot, Weight};

/// The kinds that a preview may read whole.
pub const KINDS: [Kind; 5] =
    [Kind::Node, Kind::Workspace, Kind::PersistentVolume, Kind::NodePool, Kind::Machine];

const NOT_LOOKED_AT: &str = "Not looked at: node selectors inside custom resources other than Workspaces, \
    preferred affinity, and the labels that a NodePool or node group gives its future nodes.";

pub fn preview(snapshot: &Snapshot, request: &Request) -> Result<Preview> {
    snapshot.prefetch(&WORKLOAD_KINDS);
    snapshot.prefetch(&[Kind::PriorityClass, Kind::WorkspaceTemplate, Kind::Workspace]);
    let (selected, selector_words) = request.selection.resolve(snapshot)?;
    let comparison = Comparison::new(snapshot, &selected, &request.change);
    let mut preview = Preview {
        change: request.change.words().join(" "),
        selected_nodes: selected.len(),
        changed_nodes: comparison.changed.iter().map(|node| node.before.name().into()).collect(),
        commands: nodes::commands(snapshot, &request.change, &selected, selector_words),
        ..Preview::default()
    };

    // Any kind may hold what is harmed, so here even one that a file lacks is material.
    // Earlier snapshots lack ReplicaSets and ReplicationControllers, which are then only listed as not checked.
    let is_required =
        |gap: &Gap| gap.is_left_out() && !REPLICA_CONTROLLER_KINDS.iter().any(|kind| gap.is_about(*kind));
    let looked = snapshot.watching(|| {
        snapshot.weighing(Weight::Material, is_required, || add_effects(&mut preview, &comparison, request))
    });
    let is_whole = looked.transpose()?.whole().is_ok();
    preview.notes.extend(snapshot.origin.assumed_complete.then(|| ASSUMED_COMPLETE.into()));
    preview.effects.sort();
    preview.effects.dedup();
    preview.harmful =
        Some(preview.effects.iter().any(Effect::is_harm)).filter(|harmful| *harmful || is_whole);
    Ok(preview)
}

fn add_effects(preview: &mut Preview, comparison: &Comparison, request: &Request) -> Result<()> {
    if comparison.changed.is_empty() {
        return Ok(());
    }
    let owners = Owners::new(comparison.snapshot);
    pods::add_effects(preview, comparison, &owners);
    let snapshot = comparison.snapshot;
    let mut view = View::find(snapshot, request.namespace.as_deref());
    // One pool's invalid configuration must not fail every preview, so its starts are inferred.
    for pool in view.pools.all.iter_mut().filter(|pool| pool.config.starts().is_err()) {
        if request.namespace.as_deref().is_none_or(|namespace| namespace == pool.namespace()) {
            snapshot.aside(|| drop(pool.get_configured_starts(snapshot)));
        }
        pool.config.discard_invalid_starts();
    }
    workloads::add_effects(preview, comparison, &owners, &view);
    pools::add_effects(preview, comparison, &owners, &view, request)?;
    preview.effects.extend(comparison.changed.iter().flat_map(|node| node.reversions.clone()));
    preview.notes.push(NOT_LOOKED_AT.into());
    Ok(())
}
