//! Questions on the terminal.

use std::io::{ErrorKind, IsTerminal};

use anyhow::{Context, Result, anyhow};
use dialoguer::console::Term;
use dialoguer::{Input, Select};

use super::page::Span;

pub const NOTHING_CHANGED: &str = "interrupted; nothing was changed";

pub fn is_possible() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Takes a whole line, so that a stray key cannot start a change.
pub fn confirm(question: &str) -> Result<bool> {
    super::eprint(&format!("{} [y/N] ", Span::from(question).as_str()));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

pub fn choose(noun: &str, choices: &[String]) -> Result<String> {
    let shown = choices.iter().map(|choice| Span::from(choice).as_str().to_owned());
    let chosen = Select::new().with_prompt(format!("Which {noun}?")).items(shown).default(0).interact_opt();
    Ok(choices[answered(chosen)?.context("nothing was chosen")?].clone())
}

pub fn number(question: &str) -> Result<i32> {
    answered(Input::new().with_prompt(Span::from(question).as_str()).interact_text())
}

fn answered<T>(answer: dialoguer::Result<T>) -> Result<T> {
    // Ctrl-C at a menu is both an error here and a signal, in either order.
    if matches!(&answer, Err(dialoguer::Error::IO(error)) if error.kind() == ErrorKind::Interrupted) {
        exit_interrupted(NOTHING_CHANGED);
    }
    restore_cursor();
    answer.context("the question was not answered")
}

/// Ends the process with one message, however many threads call it.
pub fn exit_interrupted(message: &'static str) -> ! {
    let _last_writer = std::io::stderr().lock();
    restore_cursor();
    super::eprint("\n");
    super::error(&anyhow!(message));
    std::process::exit(2)
}

/// A menu hides the cursor, and does not show it again when it is interrupted.
fn restore_cursor() {
    if std::io::stderr().is_terminal() {
        drop(Term::stderr().show_cursor());
    }
}
