//! Marks a pool as changing, from the first write to one of its objects to the last.
//!
//! Half a pause and half a resume leave the same objects, so only a record can tell which to finish. Each pool
//! carries its own, since a record speaks only for the object that it is on.

use super::plan::{Action, Edit, Plan, Step};
use crate::pool::Pool;
use crate::pool::record::Intent;

/// Covers the steps so far. What an earlier, interrupted change of these pools meant no longer counts.
pub fn record(plan: &mut Plan, pools: &[&Pool], intent: &Intent) {
    let steps = std::mem::take(&mut plan.steps);
    // The patches to insert before the step of each index.
    let mut patches = vec![Vec::new(); steps.len() + 1];
    for pool in pools {
        let (workload, objects) = (pool.workload, Vec::from_iter(pool.parts().chain([pool.config_map()])));
        let is_own =
            |index: &usize| steps[*index].action.object().is_some_and(|object| objects.contains(object));
        let patch = |edits| Action::patch(workload.kind, workload.metadata, edits);
        match Vec::from_iter((0..steps.len()).filter(is_own))[..] {
            [] => patches[0].extend(patch(Edit::clear::<Intent>(workload.metadata))),
            [only] => drop(patches[only + 1].splice(0..0, patch(Edit::clear::<Intent>(workload.metadata)))),
            [first, .., last] => {
                patches[first].extend(patch(Edit::record(workload.metadata, Some(intent))));
                // Next to the last write, so that both become one if they are to the same object.
                patches[last + 1].splice(0..0, patch(Edit::forget(intent)));
            }
        }
    }
    for (patches, step) in patches.into_iter().zip(steps.into_iter().map(Some).chain([None])) {
        let marks = patches.into_iter().map(|action| Step { action, on_failure: Vec::new() });
        marks.chain(step).for_each(|step| plan.add_step(step));
    }
}
