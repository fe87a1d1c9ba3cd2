use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;

use super::exit::{Outcome, Purpose};
use super::flags::{Global, ReadFlags, StartFlags};
use crate::doctor::checks::CHECKS;
use crate::doctor::diagnose;
use crate::doctor::finding::{Request, Severity};
use crate::files::input;
use crate::output;
use crate::pool::names::NamePath;
use crate::snapshot::{Decided, HyperpodCluster};

/// Name what is wrong with the pools, and the fix
///
/// Writes nothing. Exits 1 if it finds an error or a warning. With no pool yet, it runs the checks
/// that need none, as a pre-flight.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool doctor
  kubectl warmpool doctor --skip pool-floor --show-passed
  kubectl warmpool doctor --list")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: every pool]
    pool: Option<NamePath>,
    /// Also check these manifests before they are applied: a file, a folder, or - for stdin (repeatable)
    #[arg(short, long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Run only these checks (repeatable)
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = check_ids(), hide_possible_values = true)]
    only: Vec<String>,
    /// Leave out these checks (repeatable)
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = check_ids(), hide_possible_values = true)]
    skip: Vec<String>,
    /// List the checks, and run none
    #[arg(long)]
    list: bool,
    /// Name each check that passed
    #[arg(long)]
    show_passed: bool,
    /// Look for pods that no longer match their node on every node, not only the pools'
    #[arg(long)]
    all_nodes: bool,
    /// Also check this HyperPod cluster, through the aws command
    #[arg(long, value_name = "NAME|ARN", value_parser = HyperpodCluster::check_word)]
    hyperpod_cluster: Option<String>,
    /// The AWS region of that cluster [default: the ARN's, or that of aws]
    #[arg(long, requires = "hyperpod_cluster", value_parser = HyperpodCluster::check_word)]
    region: Option<String>,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    read: ReadFlags,
}

fn check_ids() -> PossibleValuesParser {
    PossibleValuesParser::new(CHECKS.iter().map(|check| check.id))
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    if args.list {
        args.read.show(&CHECKS)?;
        return Ok(Outcome::Fine);
    }
    let request = Request {
        pool: args.pool,
        namespace: global.namespace(),
        start: args.start.into(),
        all_nodes: args.all_nodes,
        hyperpod: args.hyperpod_cluster.map(|name| HyperpodCluster { name, region: args.region }),
        manifests: input::manifests(&args.files, output::passed_over)?,
        only: args.only,
        skip: args.skip,
    };
    let Decided { value: mut diagnosis, gaps } =
        args.read.source(global)?.decide(|snapshot| diagnose(snapshot, &request))?;
    diagnosis.show_passed = args.show_passed;
    args.read.show(&diagnosis)?;
    let found_problem = diagnosis.count(Severity::Error) + diagnosis.count(Severity::Warning) > 0;
    Outcome::of(Purpose::Check { found_problem }, &gaps)
        .context("no problem was found, but some reads failed")
}
