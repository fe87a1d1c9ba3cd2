//! Runs a plan.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::rounds;
use super::wait::{self, Ended, Hopeless};
use crate::change::plan::{Action, Plan};
use crate::cluster::Cluster;
use crate::files::backup;
use crate::objects::{Kind, ObjectRef};
use crate::text::Lines;

const FINISH: &str = "Run the same command again to finish.";

pub enum Notice<'a> {
    Saved(&'a Path),
    Started {
        index: usize,
        of: usize,
        action: &'a Action,
    },
    Waiting(&'a str),
    Done(&'a Action),
    Undoing(&'a Action),
    /// A further plan is made for what has appeared since the last.
    PlanningAgain,
    /// We may not give up our ownership of its fields.
    StillOwned(&'a ObjectRef),
}

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    /// The limit of each wait. Zero means none.
    pub timeout: Duration,
    pub interrupted: &'a AtomicBool,
    pub report: &'a dyn Fn(Notice),
}

fn standing(done: usize, plan: &Plan) -> String {
    match done {
        0 => "No step has been done".to_owned(),
        1 => format!("Step 1 of {} is done", plan.steps.len()),
        _ => format!("Steps 1 to {done} of {} are done", plan.steps.len()),
    }
}

impl Run<'_> {
    /// Runs the plan, and as many further ones as it takes. `next` gives each, or `None` to leave it there.
    pub fn to_the_end(&self, first: &Plan, next: impl Fn() -> Result<Option<Plan>>) -> Result<()> {
        const MOST_PLANS: usize = 10;
        let unfinished =
            |error| Lines::of(&error).and("The plan before this one has run, so the change is unfinished.");
        let (mut ended, mut plans) = (self.plan(first)?, 1);
        while let Ended::PlanAgain = ended {
            if plans == MOST_PLANS {
                bail!("the cluster keeps changing under this command; run it again to finish");
            }
            (self.report)(Notice::PlanningAgain);
            let Some(plan) = next().map_err(unfinished)? else { break };
            (ended, plans) = (self.plan(&plan)?, plans + 1);
        }
        Ok(())
    }

    pub fn plan(&self, plan: &Plan) -> Result<Ended> {
        if !plan.backup.is_empty() {
            (self.report)(Notice::Saved(&backup::save(&plan.backup)?));
        }
        for (index, step) in plan.steps.iter().enumerate() {
            let standing = standing(index, plan);
            let interruption = || anyhow!("interrupted. {standing}. {FINISH}");
            if self.is_interrupted() && !matches!(step.action, Action::Create { replaces: true, .. }) {
                return Err(interruption());
            }
            (self.report)(Notice::Started { index, of: plan.steps.len(), action: &step.action });
            let error = match self.action(&step.action, &|| self.check_precondition(plan)) {
                Ok(Ended::PlanAgain) => return Ok(Ended::PlanAgain),
                Ok(Ended::Done) => {
                    (self.report)(Notice::Done(&step.action));
                    let finish = |error| {
                        Lines::of(&error).and(format!("{}. {FINISH}", self::standing(index + 1, plan)))
                    };
                    self.disown(&step.action).map_err(finish)?;
                    continue;
                }
                Err(_) if self.is_interrupted() && step.action.object().is_none() => {
                    return Err(interruption());
                }
                Err(error) => error,
            };
            let failure = Lines::of(&error).after(&format!("could not {}: ", step.action));
            let is_undone = self.undo(&step.on_failure).map(|()| !step.on_failure.is_empty());
            bail!(match (is_undone, error.is::<Hopeless>()) {
                (Ok(true), true) => failure
                    .and("The change was called off and undone. It cannot succeed while that cause remains."),
                (Ok(true), false) =>
                    failure.and("The change was called off and undone. Run the same command again to retry."),
                (Ok(false), true) => {
                    let failure =
                        failure.and(format!("{standing}. Waiting will not help while that cause remains."));
                    plan.way_back
                        .iter()
                        .fold(failure, |lines, it| lines.and("To take the change back:").with_command(it))
                }
                (Ok(false), false) => failure.and(format!("{standing}. {FINISH}")),
                (Err(error), _) =>
                    failure.and(format!("{standing}, and undoing them failed too: {error:#}")).and(FINISH),
            });
        }
        Ok(Ended::Done)
    }

    /// Reads the cluster again, and fails if the plan's precondition no longer holds.
    pub fn check_precondition(&self, plan: &Plan) -> Result<()> {
        let Some(precondition) = &plan.precondition else { return Ok(()) };
        rounds::decide(self.cluster, |snapshot| precondition.check(snapshot))?.whole()?
    }

    fn disown(&self, action: &Action) -> Result<()> {
        let (object, was_others) = match action {
            Action::Patch { object, .. } => (object, true),
            // A probe is gone in a moment.
            Action::Create { object, replaces, .. } if object.kind != Kind::Job => (object, *replaces),
            _ => return Ok(()),
        };
        let is_given_up = self
            .cluster
            .disown(object)
            .with_context(|| format!("could not give up field ownership of {object}"))?;
        if !is_given_up && was_others {
            (self.report)(Notice::StillOwned(object));
        }
        Ok(())
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    fn undo(&self, actions: &[Action]) -> Result<()> {
        actions.iter().try_for_each(|action| {
            (self.report)(Notice::Undoing(action));
            self.action(action, &|| Ok(())).and_then(|_| self.disown(action))
        })
    }

    fn action(&self, action: &Action, precondition: &dyn Fn() -> Result<()>) -> Result<Ended> {
        match action {
            Action::Wait { until } => {
                let report = |reason: &str| (self.report)(Notice::Waiting(reason));
                wait::until(self.cluster, until, self.timeout, self.interrupted, report)
            }
            _ => self.cluster.perform(action, precondition).map(|()| Ended::Done),
        }
    }
}
