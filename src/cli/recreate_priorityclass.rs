use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::changing::{Change, ChangeFlags, ask_which};
use super::exit::Outcome;
use super::flags::Global;
use crate::change::priority_class::{self, Request, ValueNeeded};
use crate::objects::PreemptionPolicy;
use crate::output::prompt;
use crate::pool::names::StartName;

/// Change the value or preemption policy of a pool's PriorityClass
///
/// Kubernetes refuses to edit these fields, so the class is saved, deleted and created again. The
/// placeholders are then replaced one at a time, since pods keep the priority they started with.
/// A class that is missing is rebuilt.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool recreate-priorityclass --value -10
  kubectl warmpool recreate-priorityclass --preemption-policy Never --dry-run")]
pub struct Args {
    /// The class [default: the one that the pools use]
    #[arg(id = "class", value_name = "NAME")]
    name: Option<String>,
    /// The new value
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(i32).range(..=1_000_000_000))]
    value: Option<i32>,
    /// The new policy [default: unchanged]
    #[arg(long, value_name = "POLICY")]
    #[arg(value_parser = PossibleValuesParser::new(["Never", "PreemptLowerPriority"]).map(|name| PreemptionPolicy::of(&name)))]
    preemption_policy: Option<PreemptionPolicy>,
    /// The pods that must still outrank the placeholders [default: those of the default class]
    #[arg(long = "for", value_name = "KIND/NAME")]
    users: Option<StartName>,
    /// Go ahead although the value would break the pool or let placeholders preempt real pods, or other workloads use the class
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

pub fn run(global: &Global, args: Args) -> Result<Outcome> {
    let request = Request {
        name: args.name,
        namespace: global.namespace(),
        value: args.value,
        policy: args.preemption_policy,
        users: args.users,
        force: args.force,
    };
    Change::new(global, &args.change)?.run(request, priority_class::plan, |request, error| {
        match error.downcast_ref() {
            Some(ValueNeeded { class, current }) if prompt::is_possible() => {
                let now = current.map_or("missing".into(), |value| format!("now {value}"));
                request.value = Some(prompt::number(&format!("New value of {class} ({now})"))?);
            }
            _ => request.name = Some(ask_which(error)?),
        }
        Ok(())
    })
}
