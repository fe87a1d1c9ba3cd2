//! Makes a plan, has the server check it, and checks it again after a question.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::rounds;
use crate::change::plan::{Action, Plan};
use crate::change::premises;
use crate::change::warning::Concern;
use crate::cluster::Cluster;
use crate::objects::{ObjectRef, Timestamp};
use crate::snapshot::{Access, Cause, Decided, Gap, Inquiry, Snapshot, Weight};
use crate::text::Lines;

/// A plan, whatever its command needs beside it, and the time that it was made for.
pub struct Planned<X> {
    pub plan: Plan,
    pub extra: X,
    at: Timestamp,
}

pub struct Planner<'a> {
    pub cluster: &'a Cluster,
    /// Whether the server tries new objects and writes, and reviews the permissions for them.
    pub asks_server: bool,
}

impl Planner<'_> {
    /// No plan comes of a material gap. The others are listed in it.
    pub fn plan<X>(&self, make: impl Fn(&Snapshot) -> Result<(Plan, X)>) -> Result<Planned<X>> {
        self.plan_at(self.cluster.now(), make)
    }

    fn plan_at<X>(&self, at: Timestamp, make: impl Fn(&Snapshot) -> Result<(Plan, X)>) -> Result<Planned<X>> {
        let left_out = |inquiry: &Inquiry| {
            let is_trial = matches!(inquiry, Inquiry::Admission(_));
            (is_trial && !self.asks_server).then(|| Cause::NotAsked("left out by --dry-run=client".into()))
        };
        let Decided { value, mut gaps } =
            rounds::settle(self.cluster, &mut self.cluster.snapshot(at)?, left_out, make)?;
        let (mut plan, extra) = match (value, gaps.first(Weight::Material)) {
            (Err(error), _) if error.is::<Gap>() => return Err(error),
            // Any other refusal may only follow from what is missing.
            (_, Some(gap)) => return Err(gap.clone().into()),
            (made, None) => made?,
        };
        gaps.retain(|gap| !gap.is_left_out());
        plan.not_checked = gaps.listed();
        Ok(Planned { plan, extra, at })
    }

    /// Checks every permission, has the server validate every write, and adds its warnings.
    pub fn check(&self, plan: &mut Plan) -> Result<()> {
        if !self.asks_server {
            return Ok(());
        }
        let actions = plan.steps.iter().flat_map(|step| [&step.action].into_iter().chain(&step.on_failure));
        let needs = actions
            .filter_map(target)
            .flat_map(|(verb, object)| [verb, "get"].map(|verb| Access::own(verb, object)));
        let needs: BTreeSet<Access> = needs.collect();
        let lacking = rounds::decide(self.cluster, |snapshot| {
            let is_denied = |need: &&Access| {
                snapshot.inquire(Inquiry::Access((*need).clone())).is_ok_and(|it| it != true)
            };
            needs.iter().filter(is_denied).collect::<Vec<_>>()
        })?
        .whole()?;
        if !lacking.is_empty() {
            bail!(Lines::new("you lack these permissions:").with_list(lacking));
        }
        let warnings = self.cluster.rehearse(plan.actions().filter(|action| action.object().is_some()))?;
        warnings
            .into_iter()
            .for_each(|text| plan.warn(Concern::FromServer, format!("The server warns: {text}")));
        Ok(())
    }

    /// A question can stay open for hours, and the answer holds only for the plan that was shown.
    pub fn recheck<X>(
        &self,
        shown: &Planned<X>,
        make: impl Fn(&Snapshot) -> Result<(Plan, X)>,
    ) -> Result<Planned<X>> {
        const STALE: &str = "the cluster has changed since the plan was shown:";
        let refused = |error| Lines::of(&error).after(&format!("{STALE} "));
        let mut fresh = self.plan_at(shown.at, make).map_err(refused)?;
        self.check(&mut fresh.plan).map_err(refused)?;
        let changes = premises::what_changed(&shown.plan, &fresh.plan);
        if !changes.is_empty() {
            bail!(Lines::new(STALE).with_list(changes).and("Run the same command again for a new plan."));
        }
        Ok(fresh)
    }

    /// For placeholders that appeared while the last plan ran.
    pub fn further<X>(&self, make: impl Fn(&Snapshot) -> Result<(Plan, X)>) -> Result<Planned<X>> {
        let planned = self.plan(make)?;
        // Someone else has changed the class since, and has the last word.
        if planned.plan.actions().any(|action| matches!(action, Action::Create { .. })) {
            bail!("the class has been changed again by someone else");
        }
        Ok(planned)
    }
}

/// The verb and object that an action needs permission for.
fn target(action: &Action) -> Option<(&'static str, &ObjectRef)> {
    match action {
        Action::Create { object, .. } => Some(("create", object)),
        Action::Patch { object, .. } => Some(("patch", object)),
        Action::Delete { object, .. } => Some(("delete", object)),
        Action::Wait { .. } => None,
    }
}
