//! The steps of plans.

use anyhow::Result;
use serde_json::json;

use super::objects::*;
use super::world::running;
use super::{Spoil, decide};
use crate::change::choice::Choice;
use crate::change::plan::{Action, Plan};
use crate::change::resume::Options;
use crate::change::{pause, priority_class, resume, scale, stop};
use crate::objects::Kind;
use crate::snapshot::{Snapshot, Weight};
use crate::text;

type Make = fn(&Snapshot) -> Result<Plan>;

const PLAIN: Options = Options { wait: false, force: false };
const PAUSE_IT: Make = |it| pause::plan(it, &Choice::default(), None);
const RESUME: Make = |it| resume::plan(it, &Choice::default(), None, PLAIN);
const SCALE: Make = |it| scale::plan(it, &Choice::default(), 3, PLAIN);
const STOP: Make = |it| stop::plan(it, &["space".parse().unwrap()], None, false, None);
const KEEP_WARM: Make = |it| stop::plan(it, &["space".parse().unwrap()], None, true, None);
const RECREATE: Make =
    |it| priority_class::plan(it, &priority_class::Request { value: Some(-20), ..Default::default() });

const WITH_SPACE: Spoil = |it| {
    it.add(workspace("team/space", "1", None));
    it.add(
        running(pod_on("warm-0", "team/space", "1"))
            .labelled(json!({"workspace.jupyter.org/workspace-name": "space"})),
    );
};

/// Each step as a verb and a name, or the refusal.
fn outline(plan: Result<Plan>) -> String {
    let step = |action: &Action| match (action, action.object()) {
        (Action::Create { .. }, Some(object)) => format!("create {}", object.name),
        (Action::Delete { .. }, Some(object)) => format!("delete {}", object.name),
        (_, Some(object)) => format!("patch {}", object.name),
        (_, None) => "wait".into(),
    };
    plan.map_or_else(|error| format!("{error:#}"), |plan| text::joined(plan.actions().map(step), ", "))
}

#[test]
fn steps_come_in_a_safe_order() {
    let table: &[(Spoil, Make, &str)] = &[
        (|_| {}, PAUSE_IT, "patch cpu, patch cpa, wait, patch cpu, wait"),
        (|it| drop(it.take("Deployment/cpa")), PAUSE_IT, "patch cpu, wait"),
        (|it| it.pause(1), RESUME, "patch cpu, patch cpa, patch cpu"),
        (|_| {}, RESUME, ""),
        (|_| {}, SCALE, "patch cpa"),
        (|it| drop(it.take("Deployment/cpa")), SCALE, "patch cpu"),
        (WITH_SPACE, STOP, "patch cpu, patch cpa, wait, patch cpu, wait, patch space, wait"),
        (WITH_SPACE, KEEP_WARM, "patch warm-0, delete cpu-hash-0, wait, patch space, wait"),
        (
            |it| it.placeholders.truncate(1),
            RECREATE,
            "create overprovisioning-placeholder-warmpool-pending, patch cpu, delete overprovisioning-placeholder, \
             create overprovisioning-placeholder, delete overprovisioning-placeholder-warmpool-pending, \
             wait, delete cpu-hash-0, wait, wait, patch cpu",
        ),
    ];
    for (row, (spoil, make, expected)) in table.iter().enumerate() {
        assert_eq!(outline(decide(*spoil, None, make).whole().unwrap()), *expected, "row {row}");
    }
}

#[test]
fn a_gap_stops_a_plan_unless_it_can_only_cost_a_warning() {
    for (make, kind, goes_ahead) in [
        (PAUSE_IT, Kind::Node, true),
        (PAUSE_IT, Kind::HorizontalPodAutoscaler, true),
        (PAUSE_IT, Kind::Pod, false),
        (PAUSE_IT, Kind::StatefulSet, false),
        (SCALE, Kind::NodePool, true),
        (SCALE, Kind::ConfigMap, false),
        (STOP, Kind::StatefulSet, false),
        (RECREATE, Kind::ResourceQuota, true),
        (RECREATE, Kind::CronJob, false),
    ] {
        let decided = decide(WITH_SPACE, Some(kind), make);
        assert!(decided.gaps.first(Weight::Aside).is_some(), "{kind:?}");
        assert_eq!(decided.whole().is_ok_and(|plan| plan.is_ok()), goes_ahead, "{kind:?}");
    }
}
