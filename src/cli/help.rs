//! The layout of `--help`: commands by job, and examples before flags.

use crate::output::page::Page;
use std::fmt::Write;
use std::path::Path;

use clap::Command;
use clap::error::{ContextKind, ErrorKind};

const JOBS: [(&str, &str); 5] = [
    ("Ask", "status why doctor report preview-label preview-taint"),
    ("Size a pool", "pause resume scale boost schedule stop"),
    ("Set a pool up", "install set recreate-priorityclass verify uninstall"),
    ("Automate", "agent snapshot"),
    ("Other", "completion"),
];
const EXAMPLES: &str = "Examples:
  kubectl warmpool status     # will users start warm?
  kubectl warmpool doctor     # what is wrong?
  kubectl warmpool report     # what does the warmth cost?
  kubectl warmpool install    # make a pool";

pub fn arrange(root: Command) -> Command {
    let (mut listed, styles) = (String::new(), root.get_styles().clone());
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let width = Page::default().width.min(100);
    for (job, names) in JOBS {
        _ = writeln!(listed, "{header}{job}:{header:#}");
        for command in names.split(' ').filter_map(|name| root.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().map_or_default(ToString::to_string));
            let (first, rest) = (format!("  {literal}{name:<24}{literal:#}"), " ".repeat(26));
            _ = writeln!(
                listed,
                "{}",
                textwrap::fill(
                    &about,
                    textwrap::Options::new(width).initial_indent(&first).subsequent_indent(&rest)
                )
            );
        }
        listed.push('\n');
    }
    let end = "`kubectl warmpool COMMAND --help` gives its examples and flags, kubectl's connection flags included.";
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{EXAMPLES}\n\n{listed}{}",
        textwrap::fill(end, width)
    );
    root.help_template(template).mut_subcommands(examples_first)
}

fn examples_first(command: Command) -> Command {
    command
        .help_template("{about}\n\n{usage-heading} {usage}{after-help}\n\n{all-args}")
        .mut_subcommands(examples_first)
}

/// A shell's `--from-file *.yaml` gives the flag only the first, and the second would be taken for a pool.
pub fn stray_file(words: &[String]) -> Option<&str> {
    let is_manifest = |word: &str| {
        [".yaml", ".yml", ".json"].iter().any(|it| word.ends_with(it)) && Path::new(word).is_file()
    };
    words.windows(3).find(|it| it[0] == "--from-file" && is_manifest(&it[2])).map(|it| it[2].as_str())
}

/// clap would suggest `set` for `get`.
pub fn with_better_advice(error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::InvalidArg).is_some_and(|it| it.to_string() == "-f")
    {
        return clap::Error::raw(
            error.kind(),
            "there is no -f here; the commands that only read take --from-file\n",
        );
    }
    let word = error.get(ContextKind::InvalidSubcommand).map_or_default(ToString::to_string);
    let advice = match word.as_str() {
        "get" | "list" | "ls" | "show" | "describe" | "top" => "`kubectl warmpool status` shows the pools",
        "delete" | "remove" | "rm" => "`pause` empties a pool, and `uninstall` removes it",
        "create" | "apply" | "add" => "`install` makes a pool, and `set` changes one",
        "version" => "`kubectl warmpool --version` shows it",
        _ => return error,
    };
    clap::Error::raw(ErrorKind::InvalidSubcommand, format!("there is no `{word}`; {advice}\n"))
}
