//! Field ownership. The server makes each writer the owner of the fields that it changes, and the next
//! server-side apply of those fields, as by Helm 4, then fails with a conflict. So we keep none.

use super::plan::{Action, Plan};
use crate::objects::ObjectRef;
use crate::objects::managed_fields::without_ours;
use crate::snapshot::{Access, Inquiry, Snapshot};

/// Each write gives its ownership up by itself. This covers what an interrupted run, or version 0.1.0, has left.
pub fn clear_leftovers(plan: &mut Plan, snapshot: &Snapshot, objects: impl IntoIterator<Item = ObjectRef>) {
    for object in objects {
        if plan.actions().any(|action| action.object() == Some(&object)) {
            continue;
        }
        let ask = |inquiry| snapshot.aside(|| snapshot.inquire(inquiry));
        let Ok(live) = ask(Inquiry::Whole(object.clone())) else { continue };
        let may_patch = || ask(Inquiry::Access(Access::own("patch", &object))).is_ok_and(|it| it == true);
        if without_ours(live).is_some() && may_patch() {
            let uid = live["metadata"]["uid"].as_str().unwrap_or_default().into();
            plan.add(Action::Patch { object, uid, edits: Vec::new() });
        }
    }
}
