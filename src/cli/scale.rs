use anyhow::Result;

use super::changing::{ChangeFlags, change_pools, one_pool};
use super::exit::Outcome;
use super::flags::Global;
use crate::change::resume::Options;
use crate::change::scale;
use crate::pool::names::NamePath;
use crate::pool::time::window::MOST_REPLICAS;

/// Set a pool's floor so that it lasts
///
/// Under CPA this changes its floor, since CPA would undo `kubectl scale`. Otherwise it scales the
/// workload. 0 is `pause`, and any other count ends a pause.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool scale --replicas 4 --wait")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: the only pool]
    pool: Option<NamePath>,
    /// The least number of placeholders
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..=MOST_REPLICAS.into()), allow_negative_numbers = true)]
    replicas: i32,
    /// Wait until the pool is warm
    #[arg(long)]
    wait: bool,
    /// Go ahead although the new placeholders would preempt real pods
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    change_pools(global, &args.change, one_pool(args.pool, global), |snapshot, choice| {
        scale::plan(snapshot, choice, args.replicas, Options { wait: args.wait, force: args.force })
    })
}
