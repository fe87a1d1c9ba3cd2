use crate::pool::names::NamePath;
use anyhow::{Result, anyhow, bail};

use super::exit::{Outcome, Purpose};
use super::flags::{Global, ReadFlags, StartFlags};
use crate::capacity::start::StartChoice;
use crate::pool::names::StartName;
use crate::report::{space, why};

/// Explain why a Space is slow to start, or why a node is not warm or not released
///
/// For a stopped Space: whether it would start warm now. For a waiting one: the cause. For one that
/// is starting or running: what it waited for.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool why workspace/team-ml/training
  kubectl warmpool why hyperpod-i-0a1f3c5e7b9d20461 -o wide")]
pub struct Args {
    /// workspace/[NAMESPACE/]NAME, pod/[NAMESPACE/]NAME, or a node: NAME, node/NAME or an IP address
    object_or_node: String,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    read: ReadFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let (namespace, start, given) = (global.namespace(), StartChoice::from(args.start), &args.object_or_node);
    if given.split_once('/').is_none_or(|(kind, _)| matches!(kind, "node" | "nodes" | "no")) {
        let explanation = args
            .read
            .source(global)?
            .decide(|snapshot| why::explain(snapshot, given, namespace.as_deref(), &start))?;
        args.read.show(&explanation)?;
        return Outcome::of(Purpose::Report, &explanation.gaps);
    }
    let name: StartName = given.parse().map_err(|problem| match given.parse::<NamePath>() {
        Ok(_) => {
            anyhow!("{given}: {problem}. If it is a Space, use workspace/{given}")
        }
        Err(_) => anyhow!("{given}: {problem}"),
    })?;
    if start.object.is_some() || start.requests.is_some() {
        bail!("--for and --requests go with a node; {name} has a size of its own");
    }
    let account =
        args.read.source(global)?.decide(|snapshot| space::explain(snapshot, &name, namespace.as_deref()))?;
    args.read.show(&account)?;
    Outcome::of(Purpose::Report, &account.gaps)
}
