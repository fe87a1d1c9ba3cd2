//! `preview-label` and `preview-taint`.

use anyhow::{Context, Result, bail};

use super::exit::{Outcome, Purpose};
use super::flags::{Global, ReadFlags, StartFlags};
use crate::objects::Selector;
use crate::preview::answer::Request;
use crate::preview::arguments::{self, Subject};
use crate::preview::nodes::Selection;
use crate::preview::preview;

pub const LABEL_USAGE: &str =
    "kubectl warmpool preview-label (NODE... | -l SELECTOR | --nodepool NAME | --all) KEY=VALUE... KEY-...";
pub const LABEL_EXAMPLES: &str = "Examples:
  kubectl warmpool preview-label --nodepool spaces topology.kubernetes.io/zone-
  kubectl warmpool preview-label --all team=ml -o json";
pub const TAINT_USAGE: &str = "kubectl warmpool preview-taint (NODE... | -l SELECTOR | --nodepool NAME | --all) KEY[=VALUE]:EFFECT... KEY[:EFFECT]-...";
pub const TAINT_EXAMPLES: &str = "Examples:
  kubectl warmpool preview-taint --nodepool spaces maintenance:NoExecute
  kubectl warmpool preview-taint --all maintenance:NoSchedule-";

#[derive(clap::Args)]
pub struct Args {
    /// Nodes (NAME, node/NAME or an IP address), then the changes as kubectl takes them
    #[arg(value_name = "ARGUMENT", required = true)]
    nodes_and_changes: Vec<String>,
    /// The nodes that match this label selector
    #[arg(short = 'l', long, group = "selection")]
    selector: Option<Selector>,
    /// The nodes of this Karpenter, EKS, GKE, AKS, HyperPod or CCE node pool
    #[arg(long, value_name = "NAME", group = "selection")]
    nodepool: Option<String>,
    /// Every node
    #[arg(long, group = "selection")]
    all: bool,
    /// Accepted as kubectl does; a preview always assumes it
    #[arg(long, hide = true)]
    overwrite: bool,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    read: ReadFlags,
}

pub fn run(global: &Global, subject: Subject, args: Args) -> Result<Outcome> {
    let (names, change) = arguments::parse(subject, &args.nodes_and_changes)?;
    let by_flag = args
        .selector
        .map(Selection::Labels)
        .or(args.nodepool.map(Selection::NodePool))
        .or(args.all.then_some(Selection::All));
    let selection = match (by_flag, names.first()) {
        (Some(selection), None) => selection,
        (None, Some(_)) => Selection::Names(names),
        (Some(_), Some(name)) => {
            bail!("{name:?} is not a change, and nodes cannot be named beside -l, --nodepool or --all")
        }
        (None, None) => bail!("say which nodes: name them, or use -l, --nodepool or --all"),
    };
    let request = Request { selection, change, namespace: global.namespace(), start: args.start.into() };
    let report = args.read.source(global)?.decide(|snapshot| preview(snapshot, &request))?;
    args.read.show(&report)?;
    let found_problem = report.value.harmful == Some(true);
    Outcome::of(Purpose::Check { found_problem }, &report.gaps).context("the change cannot be called safe")
}
