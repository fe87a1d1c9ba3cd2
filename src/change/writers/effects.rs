//! What a plan does to each object for good.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::change::difference::{self, Difference};
use crate::change::plan::{Action, Plan};
use crate::objects::{Kind, ObjectRef};
use crate::pool::Pool;

#[derive(Default)]
pub struct Effect {
    pub differences: Vec<Difference>,
    pub is_deleted: bool,
    /// Whether its replicas change, by our write or by CPA's.
    pub is_resized: bool,
}

pub fn of(plan: &Plan, pools: &[&Pool]) -> BTreeMap<ObjectRef, Effect> {
    let is_lasting =
        |it: &Difference| !["metadata", "strategy", "updateStrategy"].iter().any(|key| it.is_under(key));
    let (mut effects, mut deleted) = (BTreeMap::<ObjectRef, Effect>::new(), &Value::Null);
    for action in plan.actions() {
        let Some(object) = action.object() else { continue };
        let effect = effects.entry(object.clone()).or_default();
        match action {
            Action::Patch { edits, .. } => {
                effect
                    .differences
                    .extend(edits.iter().flat_map(|edit| edit.differences()).filter(is_lasting));
                effect.is_resized = effect.differences.iter().any(|it| it.is_under("replicas"));
            }
            // The plan itself has created it.
            Action::Delete { uid, .. } if uid.is_empty() => {}
            Action::Delete { manifest, .. } => {
                (effect.is_deleted, deleted) = (true, manifest.as_ref().unwrap_or(&Value::Null))
            }
            Action::Create { manifest, replaces: true, .. } => {
                effect.differences = difference::between(&[], deleted, manifest);
                effect.differences.retain(is_lasting);
                effect.is_deleted = false;
            }
            _ => {}
        }
    }
    for pool in pools {
        let is_edited = |map| effects.get(&map).is_some_and(|it| !it.differences.is_empty());
        if pool.cpas.iter().any(|cpa| is_edited(cpa.config_map())) {
            effects.entry(pool.workload.reference()).or_default().is_resized = true;
        }
    }
    effects.retain(|object, effect| {
        let is_derived =
            matches!(object.kind, Kind::Pod | Kind::ReplicaSet | Kind::ControllerRevision | Kind::Node);
        !is_derived && (effect.is_deleted || effect.is_resized || !effect.differences.is_empty())
    });
    effects
}
