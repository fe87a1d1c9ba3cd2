use anyhow::Result;

use super::changing::{ChangeFlags, PoolsFlags, change_pools};
use super::exit::Outcome;
use super::flags::Global;
use crate::change::resume::{self, Options};
use crate::pool::time::window::MOST_REPLICAS;

/// Bring a paused pool and its CPA back as they were
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool resume --wait
  kubectl warmpool resume --replicas 2")]
pub struct Args {
    #[command(flatten)]
    pools: PoolsFlags,
    /// The count to resume with, for a pool that was taken to 0 by hand
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..=MOST_REPLICAS.into()), allow_negative_numbers = true)]
    replicas: Option<i32>,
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
    change_pools(global, &args.change, args.pools.choice(global), |snapshot, choice| {
        resume::plan(snapshot, choice, args.replicas, Options { wait: args.wait, force: args.force })
    })
}
