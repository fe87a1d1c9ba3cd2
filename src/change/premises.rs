//! Whether a plan that waited for an answer is still the plan that the cluster calls for.

use super::difference;
use super::plan::{Action, Edit, Plan};

/// What the `fresh` plan does or warns of that the `shown` one did not. Empty if the answer still holds.
pub fn what_changed(shown: &Plan, fresh: &Plan) -> Vec<String> {
    let mut changes: Vec<String> =
        only_in(&fresh.warnings, &shown.warnings).map(|it| it.text.clone()).collect();
    if shown.steps == fresh.steps {
        return changes;
    }
    let [before, after] = [shown, fresh].map(|plan| plan.actions().cloned().collect::<Vec<_>>());
    let is_like = |one: &Action, other: &Action| {
        std::mem::discriminant(one) == std::mem::discriminant(other) && one.object() == other.object()
    };
    for action in only_in(&after, &before) {
        let earlier = only_in(&before, &after).find(|it| is_like(it, action));
        match (earlier.zip(action.object()), action) {
            (Some((earlier, object)), _) => changes.push(match surprise(earlier, action) {
                Some(surprise) => format!("{object}: {surprise}"),
                None => format!("{object} is no longer as the plan found it"),
            }),
            (None, _) => changes.push(format!("it would now {action}")),
        }
    }
    let dropped = only_in(&before, &after).filter(|it| !only_in(&after, &before).any(|now| is_like(it, now)));
    changes.extend(dropped.map(|action| format!("it would no longer {action}")));
    changes.extend(only_in(&fresh.notes, &shown.notes).cloned());
    changes.extend(changes.is_empty().then(|| "its steps would come in another order".into()));
    changes.dedup();
    changes
}

fn only_in<'a, T: PartialEq>(items: &'a [T], others: &'a [T]) -> impl Iterator<Item = &'a T> {
    items.iter().filter(|item| !others.contains(item))
}

fn surprise(earlier: &Action, now: &Action) -> Option<String> {
    let (Action::Patch { edits: before, .. }, Action::Patch { edits: after, .. }) = (earlier, now) else {
        return None;
    };
    let moved = |edit: &Edit| {
        let other = after.iter().find(|other| other.path == edit.path)?;
        difference::between(&edit.path, &edit.old, &other.old).pop()
    };
    before.iter().find_map(moved).map(|difference| difference.as_surprise())
}
