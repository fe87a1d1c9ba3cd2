use anyhow::{Context, Result};

use super::exit::{Outcome, Purpose};
use super::flags::{Global, StartFlags};
use super::history_flags::{self, HistoryFlags};
use crate::capacity::release;
use crate::cluster::Cluster;
use crate::cost::subject::Subjects;
use crate::doctor::{self, finding};
use crate::engine::rounds;
use crate::objects::{Node, Pod, Selector};
use crate::output::{self, data};
use crate::preview;
use crate::report::space;
use crate::report::status::{Request, status};
use crate::scheduling::owner::{self, WORKLOAD_KINDS};
use crate::snapshot::history::Seconds;
use crate::snapshot::saved::Saved;
use crate::snapshot::{Decided, Scope};

/// Save what the read commands need, for --from-file
///
/// Writes slim objects to stdout: no Secrets, environment values or unrelated annotations. Pods are
/// saved for pool nodes, and for the nodes that you add.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool snapshot > cluster.json
  kubectl warmpool snapshot --all-nodes -o yaml")]
pub struct Args {
    /// Also save the pods on the nodes that match this label selector
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// Save the pods on every node
    #[arg(long, conflicts_with = "selector")]
    all_nodes: bool,
    #[command(flatten)]
    start: StartFlags,
    /// Also save this much history for `report`, such as 14d
    #[arg(long, value_name = "TIME", value_parser = history_flags::length)]
    history: Option<Seconds>,
    #[command(flatten)]
    history_source: HistoryFlags,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "json", value_parser = ["json", "yaml"])]
    output: String,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    anyhow::ensure!(
        args.history.is_some() || !args.history_source.is_given(),
        "--prometheus and --match go with --history"
    );
    let cluster = Cluster::connect(&global.connection)?;
    let usual = Request { namespace: global.namespace(), ..Request::default() };
    let chosen = Request { start: args.start.into(), ..usual.clone() };
    let checks = finding::Request { namespace: global.namespace(), ..finding::Request::default() };
    let more_nodes = args.selector.or(args.all_nodes.then(Selector::default));

    let Decided { value: snapshot, mut gaps } = rounds::collect(&cluster, |snapshot| {
        // With these kinds whole, any pool or start can be asked about, and any node whose pods are saved.
        for kind in [&WORKLOAD_KINDS[..], &preview::KINDS, &release::KINDS, &space::KINDS].concat() {
            drop(snapshot.objects(kind, Scope::all()));
        }
        for kind in owner::REPLICA_CONTROLLER_KINDS {
            drop(owner::list_replica_controllers(snapshot, kind));
        }
        let nodes = more_nodes
            .iter()
            .flat_map(|selector| snapshot.list::<Node>(Scope::all().labelled(selector.clone())));
        nodes.flatten().for_each(|node| drop(snapshot.list::<Pod>(Scope::on_node(node.name()))));
        space::ask_for_all(snapshot);
        doctor::diagnose(snapshot, &checks)?;
        status(snapshot, &chosen).and(status(snapshot, &usual)).map(drop)
    })?;
    let advice =
        "could not look for pools, so there is nothing to save (-n names a namespace that you may read)";
    let outcome = Outcome::of(Purpose::Report, &gaps).context(advice)?;
    gaps.retain(|gap| !gap.is_left_out());
    gaps.listed()
        .iter()
        .for_each(|gap| output::warning(&format!("the snapshot lacks {}: {}", gap.what, gap.reason)));
    let read_history = |length| {
        let subjects = rounds::decide(&cluster, |it| {
            Subjects::read(it, None, global.namespace().as_deref(), &chosen.start)
        })?
        .value?;
        anyhow::ensure!(!subjects.all.is_empty(), "there is no pool whose history could be saved");
        args.history_source
            .read(&cluster, &subjects, length)?
            .map_err(|why| anyhow::anyhow!("cannot read a history: {why}"))
    };
    let saved = Saved::new(&snapshot, args.history.map(read_history).transpose()?);
    output::print(&if args.output == "yaml" { data::yaml(&saved)? } else { data::json(&saved)? })?;
    Ok(outcome)
}
