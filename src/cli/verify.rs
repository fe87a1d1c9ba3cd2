use std::cell::RefCell;
use std::time::Instant;

use anyhow::{Context, Result};

use super::changing::{Change, ChangeFlags, ask_which_path, one_pool};
use super::exit::{Outcome, Purpose};
use super::flags::{Global, StartFlags};
use crate::change::choice::Choice;
use crate::change::goal::Goal;
use crate::change::plan::Action;
use crate::change::verify;
use crate::change::verify::probe::Seconds;
use crate::engine::planning::Planned;
use crate::engine::rounds;
use crate::engine::run::Notice;
use crate::output::{self, Report};
use crate::pool::names::NamePath;
use crate::snapshot::{Decided, Snapshot};

/// Prove that a start is warm, with a real pod
///
/// Starts a probe shaped like a start on the pool's nodes, reports what it met, removes it, and
/// waits for the pool to refill. Exits 1 if the start was not warm.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool verify
  kubectl warmpool verify --requests cpu=8,memory=32Gi --yes -o json")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: the only pool, or the one that serves --for]
    pool: Option<NamePath>,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let (change, start) = (Change::new(global, &args.change)?, args.start.into());
    let make_plan =
        |snapshot: &Snapshot, choice: &Choice| verify::plan(snapshot, choice, &start, args.change.timeout);
    let mut choice = one_pool(args.pool, global);
    let planned = change.plan(&mut choice, make_plan, |choice, error| {
        ask_which_path(error).map(|chosen| choice.name = Some(chosen))
    })?;
    let Some(Planned { plan, extra: baseline, .. }) =
        change.agree(planned, |snapshot| make_plan(snapshot, &choice))?
    else {
        return Ok(Outcome::Fine);
    };
    let (created, seconds, seen) =
        (RefCell::new(Instant::now()), RefCell::new(Seconds::default()), RefCell::new(None));
    let watch = |notice: Notice| {
        let Notice::Done(done) = notice else { return output::plan::show_progress(notice) };
        let elapsed = Some((created.borrow().elapsed().as_secs_f64() * 10.0).round() / 10.0);
        match done {
            Action::Create { .. } => drop(created.replace(Instant::now())),
            Action::Wait { until: Goal::ProbePlaced(_) } => seconds.borrow_mut().scheduled = elapsed,
            Action::Wait { until: Goal::ProbeStarted(_) } => {
                seconds.borrow_mut().started = elapsed;
                seen.replace(Some(rounds::decide(&change.cluster, |snapshot| baseline.observe(snapshot))));
            }
            Action::Wait { until: Goal::Recovered { .. } } => seconds.borrow_mut().refilled = elapsed,
            _ => {}
        }
    };
    let ended = change.runner(&watch).plan(&plan);
    // What the probe showed is worth having even if the pool then fails to refill.
    let Some(seen) = seen.take() else { return ended.map(|_| Outcome::Fine) };
    let Decided { value: mut report, gaps } =
        seen.and_then(Decided::transpose).context("the probe ran, but could not be read")?;
    let Seconds { scheduled, started, refilled } = seconds.take();
    let (scheduled, started) =
        (scheduled.filter(|_| report.node.is_some()), started.filter(|_| report.failure.is_none()));
    report.seconds =
        Seconds { scheduled, started, refilled: refilled.filter(|_| !report.preempted.is_empty()) };
    output::print(&report.render(args.change.output)?)?;
    ended.and(Outcome::of(Purpose::Check { found_problem: !report.warm }, &gaps))
}
