use anyhow::Result;

use super::changing::{ChangeFlags, PoolsFlags, change_pools};
use super::exit::Outcome;
use super::flags::Global;
use super::time_flags::UntilFlags;
use crate::change::pause;

/// Take a pool's placeholders to 0, and keep them there
///
/// Records the replicas, stops the pool's CPA, waits until it is gone, and scales the placeholders
/// to 0. `resume` undoes it, from any machine.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool pause --dry-run
  kubectl warmpool pause --until 'Mon 07:00'
  kubectl warmpool pause --all --yes")]
pub struct Args {
    #[command(flatten)]
    pools: PoolsFlags,
    #[command(flatten)]
    until: UntilFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let until = args.until.read()?;
    change_pools(global, &args.change, args.pools.choice(global), |snapshot, choice| {
        pause::plan(snapshot, choice, until.as_ref())
    })
}
