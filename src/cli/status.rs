use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::exit::{Outcome, Purpose, ensure_no_errors};
use super::flags::{Global, ReadFlags, StartFlags};
use crate::engine::rounds::Source;
use crate::objects::Selector;
use crate::output::{self, Format};
use crate::pool::names::NamePath;
use crate::report::fields::Status;
use crate::report::status::{Request, status};
use crate::snapshot::Decided;
use crate::text;

const WATCH_INTERVAL: Duration = Duration::from_secs(3);
/// A watch rests so many times as long as it has read, which spares a large cluster's API server.
const REST: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(60);

/// Show how many users can start now, and the state of each pool node
#[derive(clap::Args)]
#[command(mut_arg("output", |arg| arg.value_parser(format())))]
#[command(after_help = "Examples:
  kubectl warmpool status
  kubectl warmpool status --requests cpu=8,memory=32Gi
  kubectl warmpool status --min-warm-starts 2 -o json")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: every pool]
    pool: Option<NamePath>,
    /// Show and count only the nodes that match this label selector
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    #[command(flatten)]
    start: StartFlags,
    /// Exit 1 if there are fewer warm starts than this, for any start that the pools serve
    #[arg(long, value_name = "N", conflicts_with = "watch")]
    min_warm_starts: Option<u32>,
    /// Read again every few seconds, and redraw on change
    #[arg(short, long, conflicts_with = "from_file")]
    watch: bool,

    /// Print only the rows of the nodes, each with its pool in the second column
    #[arg(long, conflicts_with = "watch")]
    no_headers: bool,
    #[command(flatten)]
    read: ReadFlags,
}

/// The usual formats, and two more.
fn format() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(["wide", "json", "yaml", "name", "prometheus"]).map(|name| {
        Format::from_str(&name, false).unwrap_or(if name == "name" {
            Format::Name
        } else {
            Format::Prometheus
        })
    })
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let source = args.read.source(global)?;
    let request = Request {
        pool: args.pool,
        namespace: global.namespace(),
        nodes: args.selector,
        start: args.start.into(),
    };
    let began = Instant::now();
    let report = source.decide(|snapshot| status(snapshot, &request))?;
    if args.watch {
        return watch(&source, &request, &report, args.read.output, began.elapsed());
    }
    match args.read.output {
        None | Some(Format::Wide) if args.no_headers => {
            _ = output::print(&output::status::rows(&report, args.read.output.is_some()))?
        }
        _ => args.read.show(&report)?,
    }
    let validity = ensure_no_errors(report.value.list_errors());
    let Some(least) = args.min_warm_starts else {
        validity?;
        let advice = "could not look for pools (-n names a namespace that you may read)";
        return Outcome::of(Purpose::Report, &report.gaps).context(advice);
    };
    let shortfall = report.value.warm_starts.filter(|count| *count < least);
    if let Some(count) = shortfall {
        let worst = report
            .value
            .groups
            .iter()
            .find(|group| group.warm_starts == shortfall)
            .filter(|_| report.value.groups.len() > 1);
        let start = worst.map_or_default(|group| format!(" for {}", group.start));
        output::note(format!(
            "{}{start}, fewer than --min-warm-starts {least}.",
            text::count(count, "warm start")
        ));
    } else if validity.is_err() {
        validity?;
    } else if report.value.at_most && least > 0 {
        bail!(
            "cannot tell whether there are {}: the count is only an upper bound",
            text::count(least, "warm start")
        );
    }
    Outcome::of(Purpose::Check { found_problem: shortfall.is_some() }, &report.gaps)
        .with_context(|| format!("cannot tell whether there are {}", text::count(least, "warm start")))
}

fn watch(
    source: &Source,
    request: &Request,
    first: &Decided<Status>,
    format: Option<Format>,
    took: Duration,
) -> Result<Outcome> {
    let (mut latest, mut took) = (output::status::screen(first, format), took);
    let mut shown = String::new();
    loop {
        let current = latest.as_ref().map_or_else(|error| format!("{error:#}"), Clone::clone);
        if current != shown {
            // Old figures must not stay on the screen as if they still held.
            let is_data = matches!(format, Some(Format::Json | Format::Yaml));
            let is_read = (is_data && latest.is_err())
                || output::redraw(latest.as_ref().map_or("", String::as_str), format)?;
            if latest.is_err() {
                output::warning(&format!("{current}. Still trying."));
            }
            if !is_read {
                return Ok(Outcome::Fine);
            }
            shown = current;
        }
        std::thread::sleep(if latest.is_ok() {
            (took * REST).clamp(WATCH_INTERVAL, LONGEST_REST)
        } else {
            WATCH_INTERVAL
        });
        let began = Instant::now();
        latest = source
            .decide(|snapshot| status(snapshot, request))
            .and_then(|report| output::status::screen(&report, format));
        took = began.elapsed();
    }
}
