//! Shell completion. Each shell's script, and kubectl's helper, only passes the words to `__complete`.

use crate::objects::Metadata;
use crate::snapshot::PastGap;
use std::time::Duration;

use anyhow::Result;
use clap::{Arg, Command, FromArgMatches};

use super::exit::Outcome;
use super::flags::Global;
use crate::cluster::Cluster;
use crate::engine::rounds::Source;
use crate::objects::Kind;
use crate::output;
use crate::output::page::Span;
use crate::pool::Pool;
use crate::pool::discovery::Pools;
use crate::snapshot::{Scope, Snapshot};

/// Longer than a credential plugin usually takes, and short enough to wait for at a prompt.
const DEADLINE: Duration = Duration::from_secs(2);
/// The last line for kubectl, which says whether the shell may offer file names.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
    /// The executable kubectl_complete-warmpool, which kubectl looks for on the PATH
    Kubectl,
}

/// Print a shell completion script
///
/// `kubectl` makes `kubectl warmpool <TAB>` work in any shell that completes kubectl. The others
/// complete `kubectl-warmpool` typed directly.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl warmpool completion kubectl > kubectl_complete-warmpool
  kubectl warmpool completion bash")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<Outcome> {
    output::print(match args.shell {
        Shell::Bash => include_str!("../../completions/kubectl-warmpool.bash"),
        Shell::Zsh => include_str!("../../completions/_kubectl-warmpool"),
        Shell::Fish => include_str!("../../completions/kubectl-warmpool.fish"),
        Shell::Powershell => include_str!("../../completions/kubectl-warmpool.ps1"),
        Shell::Kubectl => include_str!("../../completions/kubectl_complete-warmpool"),
    })?;
    Ok(Outcome::Fine)
}

/// Prints what the last word could become. It never fails and never asks.
pub fn complete(definition: Command, mut words: Vec<String>) {
    // Older PowerShells cannot pass an empty word.
    let typed = words.pop().filter(|word| word != "\"\"").unwrap_or_default();
    let mut root = definition.clone();
    root.build();
    let command = words.iter().fold(&root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let flag = |word: &str| {
        let is_it = |arg: &&Arg| match word.strip_prefix("--") {
            Some(long) => arg.get_long() == Some(long),
            None => arg.get_short().is_some_and(|short| word == format!("-{short}")),
        };
        command.get_arguments().find(is_it).filter(|arg| arg.get_action().takes_values())
    };
    let joined = typed.split_once('=').and_then(|(name, value)| Some((flag(name)?, value)));
    let separate = words.last().and_then(|word| flag(word)).filter(|arg| !arg.is_require_equals_set());
    let (arg, prefix) = match (joined, separate) {
        (Some((arg, value)), _) => (Some(arg), value),
        (None, Some(arg)) => (Some(arg), typed.as_str()),
        (None, None) => {
            (command.get_positionals().next().filter(|_| !typed.starts_with('-')), typed.as_str())
        }
    };
    if separate.is_some() {
        words.pop();
    }

    let mut candidates = match arg {
        Some(arg) => values(definition, arg, &words, prefix).unwrap_or_default(),
        None => names(command, typed.starts_with('-')),
    };
    candidates.retain(|(name, _)| name.starts_with(prefix));
    let line = |(name, help): &(String, String)| {
        format!("{}\t{}", Span::from(name).as_str(), help).trim_end().to_owned() + "\n"
    };
    let is_path = arg.and_then(Arg::get_value_names).is_some_and(|names| names[0] == "PATH");
    drop(output::print(
        &(candidates.iter().map(line).collect::<String>() + if is_path { FILES } else { NO_FILES } + "\n"),
    ));
}

/// Each with its description.
type Candidates = Vec<(String, String)>;

fn names(command: &Command, wants_flags: bool) -> Candidates {
    let help = |text: Option<&clap::builder::StyledStr>| text.map_or_default(ToString::to_string);
    if wants_flags {
        let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
        return shown
            .filter_map(|arg| Some((format!("--{}", arg.get_long()?), help(arg.get_help()))))
            .collect();
    }
    command.get_subcommands().map(|it| (it.get_name().into(), help(it.get_about()))).collect()
}

fn values(definition: Command, arg: &Arg, words: &[String], typed: &str) -> Option<Candidates> {
    let plain = |names: Vec<String>| names.into_iter().map(|name| (name, String::new())).collect();
    let fixed: Vec<String> = arg.get_possible_values().iter().map(|value| value.get_name().into()).collect();
    if !fixed.is_empty() {
        return Some(plain(fixed));
    }
    let line = ["kubectl-warmpool"].into_iter().chain(words.iter().map(String::as_str));
    let global =
        Global::from_arg_matches(&definition.ignore_errors(true).try_get_matches_from(line).ok()?).ok()?;
    let config = || global.connection.load().ok()?;
    let kind = match arg.get_id().as_str() {
        "context" => return Some(plain(config()?.contexts.into_iter().map(|it| it.name).collect())),
        "cluster" => return Some(plain(config()?.clusters.into_iter().map(|it| it.name).collect())),
        "user" => return Some(plain(config()?.auth_infos.into_iter().map(|it| it.name).collect())),
        "namespace" => Some(Kind::Namespace),
        "object_or_node" if typed.contains('/') && !typed.starts_with("no") => Some(Kind::Workspace),
        "time_zone" => return Some(plain(jiff::tz::db().available().map(|it| it.to_string()).collect())),
        "object_or_node" | "nodes_and_changes" => Some(Kind::Node),
        "nodepool" => Some(Kind::NodePool),
        "workspace" => Some(Kind::Workspace),
        _ if arg.get_long() == Some("for") => Some(Kind::WorkspaceTemplate),
        "pool" | "class" => None,
        _ => return None,
    };
    let (namespace, wants_class, is_why) =
        (global.namespace(), arg.get_id() == "class", arg.get_id() == "object_or_node");
    let read = |snapshot: &Snapshot| {
        let path = |path: String, name: &str| if namespace.is_some() { name.to_owned() } else { path };
        let as_space = |it: &Metadata| format!("workspace/{}", path(it.path(), &it.name));
        let Some(kind) = kind else {
            let pools = Pools::find(snapshot, namespace.as_deref());
            let name = |pool: &Pool| match wants_class {
                true => pool.spec().priority_class_name.clone(),
                false => path(pool.path(), &pool.workload.metadata.name),
            };
            return Ok(pools.select(None)?.into_iter().map(name).collect());
        };
        let within = namespace.as_deref().filter(|_| kind == Kind::Workspace).unwrap_or_default();
        let found =
            snapshot.objects(kind, Scope::within(within))?.into_iter().map(|object| object.metadata());
        Ok(match kind {
            Kind::WorkspaceTemplate => found.map(|it| format!("workspacetemplate/{}", it.path())).collect(),
            Kind::Workspace if is_why => found.map(as_space).collect(),
            Kind::Node if is_why && "workspace/".starts_with(typed) => {
                let spaces = snapshot
                    .objects(Kind::Workspace, Scope::within(namespace.as_deref().unwrap_or_default()));
                let spaces = spaces.known_part().into_iter().map(|it| as_space(it.metadata()));
                found.map(|it| it.name.clone()).chain(spaces).collect()
            }
            _ => found.map(|it| path(it.path(), &it.name)).collect::<Vec<String>>(),
        })
    };
    let cluster = Cluster::connect(&global.connection).ok()?.unattended(DEADLINE).ok()?;
    let mut found = Source::Live(Box::new(cluster)).decide(read).ok()?.value;
    // The short form, for one who has not begun with a namespace.
    if kind.is_some_and(|it| it.api().namespaced) && !found.iter().any(|name| name.starts_with(typed)) {
        let short = |name: &String| match name.split('/').collect::<Vec<_>>()[..] {
            [kind, _, name] => format!("{kind}/{name}"),
            _ => name.clone(),
        };
        found = found.iter().map(short).collect();
    }
    found.retain(|name| !name.is_empty());
    found.sort();
    found.dedup();
    Some(plain(found))
}
