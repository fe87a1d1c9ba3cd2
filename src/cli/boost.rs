use std::time::Duration;

use anyhow::Result;

use super::changing::{Change, ChangeFlags, ask_which_path, change_pools, one_pool};
use super::exit::Outcome;
use super::flags::{Global, StartFlags, zone};
use super::time_flags::{self, ZoneFlag};
use crate::change::boost::{self, Request};
use crate::change::choice::Choice;
use crate::output;
use crate::pool::boost::MAX_STARTS;
use crate::pool::names::NamePath;
use crate::pool::time::moment::When;
use crate::snapshot::Snapshot;

/// Add warm starts for an event, which go away by themselves
///
/// Makes a Job of placeholders, each as large as a start. Each is used up by the user who takes its
/// room, and Kubernetes ends the rest. The pool is not changed, and only --at needs the agent.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool boost --starts 40 --until 3h --wait
  kubectl warmpool boost --starts 40 --at 'Thu 08:30' --until 12:00
  kubectl warmpool boost --cancel")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: the only pool, or the one that serves --for]
    pool: Option<NamePath>,
    /// How many users are to start warm
    #[arg(long, value_name = "N", required_unless_present = "cancel", value_parser = clap::value_parser!(u32).range(1..=MAX_STARTS.into()), allow_negative_numbers = true)]
    starts: Option<u32>,
    /// When what is left of it ends: 3h, 12:00, 'Thu 12:00' or 2027-03-04T12:00:00Z; with --at, counted from then
    #[arg(long, value_name = "TIME", required_unless_present = "cancel")]
    until: Option<When>,
    /// Have the agent start it, so that it is ready by then
    #[arg(long, value_name = "TIME", conflicts_with = "wait")]
    at: Option<When>,
    /// How long before --at it is started
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = time_flags::lead, requires = "at")]
    lead: Duration,
    #[command(flatten)]
    time_zone: ZoneFlag,
    #[command(flatten)]
    start: StartFlags,
    /// Keep it to this availability zone
    #[arg(long, value_parser = zone)]
    zone: Option<String>,
    /// Wait until its starts are warm
    #[arg(long)]
    wait: bool,
    /// Go ahead although it could preempt real pods, or no node is seen that would take it
    #[arg(long)]
    force: bool,
    /// End the pool's boosts now
    #[arg(long, conflicts_with_all = ["starts", "until", "at", "zone", "object", "requests"])]
    cancel: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let mut choice = one_pool(args.pool, global);
    let Some((starts, until)) = args.starts.zip(args.until) else {
        return change_pools(global, &args.change, choice, boost::cancel::plan);
    };
    let request = Request {
        time_zone: args.time_zone.of(args.at.iter().chain([&until]))?,
        starts,
        start: args.start.into(),
        zone: args.zone,
        at: args.at,
        lead: args.lead.try_into()?,
        until,
        wait: args.wait,
        force: args.force,
    };
    let change = Change::new(global, &args.change)?;
    let make_plan = |snapshot: &Snapshot, choice: &Choice| Ok((boost::plan(snapshot, choice, &request)?, ()));
    let ask = |choice: &mut Choice, error| ask_which_path(error).map(|chosen| choice.name = Some(chosen));
    let planned = change.plan(&mut choice, make_plan, ask)?;
    let Some(mut planned) = change.agree(planned, |snapshot| make_plan(snapshot, &choice))? else {
        return Ok(Outcome::Fine);
    };
    boost::count_from(&mut planned.plan, change.cluster.now())?;
    change.runner(&output::plan::show_progress).plan(&planned.plan)?;
    change.report(&planned.plan)
}
