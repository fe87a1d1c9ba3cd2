use anyhow::Result;

use super::changing::{Change, ChangeFlags, ask_which_path};
use super::exit::Outcome;
use super::flags::Global;
use super::time_flags::UntilFlags;
use crate::change::stop;
use crate::pool::names::NamePath;

/// Stop Spaces so that their nodes are released
///
/// A placeholder would move onto the freed node and keep it, so the pools that could use the node
/// are paused first, unless the node stays anyway. Neither the Workspace nor its volume is deleted.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool stop team-ml/training --dry-run
  kubectl warmpool stop training analysis -n team-ml --keep-warm")]
pub struct Args {
    /// NAME or NAMESPACE/NAME; -n also gives its namespace
    #[arg(id = "workspace", value_name = "WORKSPACE", required = true)]
    workspaces: Vec<NamePath>,
    /// Instead of pausing, cordon only their nodes and delete the placeholders there
    #[arg(long, conflicts_with = "until")]
    keep_warm: bool,
    #[command(flatten)]
    until: UntilFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let (namespace, until) = (global.namespace(), args.until.read()?);
    Change::new(global, &args.change)?.run(
        args.workspaces,
        |snapshot, names| stop::plan(snapshot, names, namespace.as_deref(), args.keep_warm, until.as_ref()),
        |names, error| {
            let chosen = ask_which_path(error)?;
            names
                .iter_mut()
                .filter(|it| it.namespace.is_none() && it.name == chosen.name)
                .for_each(|it| *it = chosen.clone());
            Ok(())
        },
    )
}
