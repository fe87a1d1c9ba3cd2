use anyhow::Result;

use super::changing::{ChangeFlags, PoolsFlags, change_pools};
use super::exit::Outcome;
use super::flags::Global;
use crate::change::uninstall;

/// Remove a pool, and whatever only it uses
///
/// Saves everything first, to a file that `kubectl create -f` restores. Keeps a class, a CPA, a role
/// or a namespace that something else still uses, and says why.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool uninstall --dry-run
  kubectl warmpool uninstall --all --yes --wait")]
pub struct Args {
    #[command(flatten)]
    pools: PoolsFlags,
    /// Wait until the autoscaler has released the emptied nodes
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    change_pools(global, &args.change, args.pools.choice(global), |snapshot, choice| {
        uninstall::plan(snapshot, choice, args.wait)
    })
}
