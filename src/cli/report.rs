use std::time::Duration;

use anyhow::{Result, ensure};

use super::exit::{Outcome, Purpose};
use super::flags::{Global, ReadFlags, StartFlags};
use super::history_flags::{self, HistoryFlags};
use super::time_flags::{self, ZoneFlag};
use crate::cluster;
use crate::cost::price::Price;
use crate::cost::report::Request;
use crate::cost::subject::Subjects;
use crate::cost::{self, present};
use crate::engine::rounds::Source;
use crate::pool::names::NamePath;
use crate::snapshot::history::{DAY, Seconds};
use crate::snapshot::{Cause, Decided, Gap, Subject};

const USUAL_LENGTH: Seconds = 7 * DAY;

/// Show how warm the starts were, what that cost, and which schedule would cost less
///
/// Reads kube-state-metrics' series from Prometheus, and replays the starts under other sizes. With
/// no Prometheus, it reports on the pods that run now.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool report
  kubectl warmpool report --since 14d --price 2.77 --target 0.97")]
pub struct Args {
    /// NAME or NAMESPACE/NAME [default: all pools]
    pool: Option<NamePath>,
    /// How far back to look [default: 7d, or all of a saved history]
    #[arg(long, value_name = "TIME", value_parser = history_flags::length)]
    since: Option<Seconds>,
    /// The price of a node-hour, for one instance type or for any (repeatable)
    #[arg(long, value_name = "[TYPE=]AMOUNT")]
    price: Vec<Price>,
    /// The warm share that the advice must keep, such as 0.97 or 97% [default: what the pool had]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    target: Option<f64>,
    /// A start is warm if its container runs this soon after its pod is made
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = cluster::duration)]
    warm_within: Duration,
    #[command(flatten)]
    zone: ZoneFlag,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    history: HistoryFlags,
    #[command(flatten)]
    read: ReadFlags,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
    let share = number.parse().ok().map(|it: f64| it / whole);
    share.filter(|it| (0.0..=1.0).contains(it)).ok_or("expected a share such as 0.97 or 97%")
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    ensure!(
        args.read.from_file.is_empty() || !args.history.is_given(),
        "--from-file reads a saved history, so --prometheus and --match do not apply"
    );
    let (mut source, namespace, start) = (args.read.source(global)?, global.namespace(), args.start.into());
    let Decided { value: subjects, mut gaps } =
        source.decide(|it| Subjects::read(it, args.pool.as_ref(), namespace.as_deref(), &start))?;
    let length = args.since.unwrap_or(USUAL_LENGTH);
    let recorded = match &mut source {
        _ if subjects.all.is_empty() => None,
        Source::Live(cluster) => Some(args.history.read(cluster, &subjects, length)?),
        Source::Saved(store) => {
            store.history.iter_mut().zip(args.since).for_each(|(history, since)| history.keep_last(since));
            Some(store.history.take().ok_or("not in the input; `snapshot --history 14d` saves it".into()))
        }
    };
    let history = match recorded {
        Some(Ok(history)) => history,
        lacking => {
            lacking
                .and_then(Result::err)
                .into_iter()
                .for_each(|why| gaps.add(Gap::new(Subject::Other("history"), Cause::Failed(why))));
            source.decide(|snapshot| present::history(snapshot, length))?.whole()?
        }
    };
    let request = Request {
        prices: args.price,
        target: args.target,
        time_zone: args.zone.time_zone.or_else(time_flags::local_zone).unwrap_or_default(),
        warm_within: args.warm_within.as_secs().try_into()?,
    };
    let report = Decided { value: cost::report::costs(&subjects, &history, &request, &mut gaps)?, gaps };
    args.read.show(&report)?;
    Outcome::of(Purpose::Report, &report.gaps)
}
