use std::time::Duration;

use anyhow::Result;

use super::changing::{ChangeFlags, change_pools, one_pool};
use super::exit::{Outcome, Purpose, ensure_no_errors};
use super::flags::Global;
use super::time_flags::{self, ZoneFlag};
use crate::change::schedule::{self, Request};
use crate::cluster::Cluster;
use crate::engine::rounds;
use crate::output::{self, Report};
use crate::pool::names::NamePath;
use crate::pool::time::window::{MOST_REPLICAS, Window};
use crate::report::timed;

/// Size a pool by the time of the week
///
/// Stores the week in the pool's ConfigMap, and applies what is due now; `agent` applies the rest. What no flag
/// gives stays as it is in the present schedule. With no flags, shows the week.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool schedule --window 'Mon-Fri 07:00-19:00=3' --otherwise 0
  kubectl warmpool schedule
  kubectl warmpool schedule --clear")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: the only pool]
    pool: Option<NamePath>,
    /// Days, times and placeholders, such as 'Mon-Fri 07:00-19:00=3' or 'Sat,Sun=1' (repeatable)
    #[arg(long, value_name = "DAYS TIMES=N")]
    window: Vec<Window>,
    /// The placeholders outside the windows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(0..=MOST_REPLICAS.into()), allow_negative_numbers = true)]
    otherwise: Option<u16>,
    #[command(flatten)]
    zone: ZoneFlag,
    /// How early the pool grows [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = time_flags::lead)]
    lead: Option<Duration>,
    /// Remove the schedule, and bring back the size from before it
    #[arg(long, conflicts_with_all = ["window", "otherwise", "time_zone", "lead"])]
    clear: bool,
    /// Go ahead now although a placeholder could preempt real pods; the agent never does
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let Args { pool, window: windows, otherwise, zone: ZoneFlag { time_zone }, lead, clear, force, change } =
        args;
    if clear {
        return change_pools(global, &change, one_pool(pool, global), |snapshot, choice| {
            schedule::clear(snapshot, choice, force)
        });
    }
    if windows.is_empty() && otherwise.is_none() && time_zone.is_none() && lead.is_none() {
        let (cluster, namespace) = (Cluster::connect(&global.connection)?, global.namespace());
        let report =
            rounds::decide(&cluster, |it| timed::schedules(it, pool.as_ref(), namespace.as_deref()))?
                .transpose()?;
        output::print(&report.render(change.output)?)?;
        ensure_no_errors(report.value.pools.iter().flat_map(|pool| &pool.errors))?;
        return Outcome::of(Purpose::Report, &report.gaps);
    }
    let request =
        Request { windows, otherwise, time_zone, lead, force, local_zone: time_flags::local_zone() };
    change_pools(global, &change, one_pool(pool, global), |snapshot, choice| {
        schedule::plan(snapshot, choice, &request)
    })
}
