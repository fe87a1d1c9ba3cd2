//! The command line: one file a command, each with its flags, calls and exit code.

mod agent;
mod boost;
mod changing;
mod completion;
mod doctor;
mod exit;
mod flags;
mod help;
mod history_flags;
mod install;
mod interrupt;
mod pause;
mod preview;
mod recreate_priorityclass;
mod report;
mod resume;
mod scale;
mod schedule;
mod set;
mod snapshot;
mod status;
mod stop;
mod time_flags;
mod uninstall;
mod verify;
mod why;

use clap::FromArgMatches;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser, Subcommand};

use self::exit::Outcome;
use self::flags::Global;
use crate::output;
use crate::preview::arguments::Subject;

/// Keeps Kubernetes nodes warm with placeholder pods: counts warm starts, finds faults, and makes changes safely
#[derive(Parser)]
#[command(name = "kubectl-warmpool", bin_name = "kubectl warmpool", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    Status(status::Args),
    Why(why::Args),
    Doctor(doctor::Args),
    Report(report::Args),
    /// Show what changing node labels would break, now and later
    ///
    /// Writes nothing. Exits 1 if pods, workloads, volumes or warm starts would be hurt.
    #[command(override_usage = preview::LABEL_USAGE, after_help = preview::LABEL_EXAMPLES)]
    PreviewLabel(preview::Args),
    /// Show what changing node taints would break, now and later
    ///
    /// Writes nothing. Exits 1 if pods, workloads or warm starts would be hurt.
    #[command(override_usage = preview::TAINT_USAGE, after_help = preview::TAINT_EXAMPLES)]
    PreviewTaint(preview::Args),
    Pause(pause::Args),
    Resume(resume::Args),
    Scale(scale::Args),
    Boost(boost::Args),
    Schedule(schedule::Args),
    Stop(stop::Args),
    RecreatePriorityclass(recreate_priorityclass::Args),
    Install(Box<install::Args>),
    Set(set::Args),
    Verify(verify::Args),
    Uninstall(uninstall::Args),
    Agent(agent::Args),
    Snapshot(snapshot::Args),
    Completion(completion::Args),
}

pub fn main() -> ExitCode {
    // The words of a half-typed command must not be parsed as flags.
    let words = || std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words().next().as_deref() == Some("__complete") {
        completion::complete(Cli::command(), words().skip(1).collect());
        return ExitCode::SUCCESS;
    }
    if let Some(file) = help::stray_file(&words().collect::<Vec<_>>()) {
        output::error(&anyhow!("--from-file takes one path; repeat it before {file}, or give the folder"));
        return ExitCode::from(2);
    }
    let parsed =
        help::arrange(Cli::command()).try_get_matches().and_then(|mut it| Cli::from_arg_matches_mut(&mut it));
    match run(parsed.unwrap_or_else(|error| help::with_better_advice(error).exit())) {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::FoundProblem) => ExitCode::from(1),
        Err(error) => {
            output::error(&error);
            ExitCode::from(2)
        }
    }
}

fn run(Cli { command, global }: Cli) -> Result<Outcome> {
    if global.verbosity > 0 {
        output::log_to_stderr();
    }
    match command {
        Command::Status(args) => status::run(&global, args),
        Command::Why(args) => why::run(&global, args),
        Command::Report(args) => report::run(&global, args),
        Command::Doctor(args) => doctor::run(&global, args),
        Command::PreviewLabel(args) => preview::run(&global, Subject::Label, args),
        Command::PreviewTaint(args) => preview::run(&global, Subject::Taint, args),
        Command::Pause(args) => pause::run(&global, args),
        Command::Resume(args) => resume::run(&global, args),
        Command::Scale(args) => scale::run(&global, args),
        Command::Boost(args) => boost::run(&global, args),
        Command::Schedule(args) => schedule::run(&global, args),
        Command::Agent(args) => agent::run(&global, args),
        Command::Stop(args) => stop::run(&global, args),
        Command::RecreatePriorityclass(args) => recreate_priorityclass::run(&global, args),
        Command::Install(args) => install::run(&global, *args),
        Command::Set(args) => set::run(&global, args),
        Command::Verify(args) => verify::run(&global, args),
        Command::Uninstall(args) => uninstall::run(&global, args),
        Command::Completion(args) => completion::run(args),
        Command::Snapshot(args) => snapshot::run(&global, args),
    }
}
