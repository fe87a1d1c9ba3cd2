//! Everything that reaches the terminal. Results go to stdout, all else to stderr.

mod cost;
pub mod data;
mod doctor;
pub mod metrics;
mod nodes;
pub mod page;
mod parts;
pub mod plan;
mod preview;
pub mod prompt;
mod space;
mod starts;
pub mod status;
mod timed;
mod verify;
mod why;

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use serde::Serialize;

use self::page::{Page, Span, Tone};
use crate::snapshot::{Decided, NotChecked};
use crate::text::Lines;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Wide,
    Json,
    Yaml,
    /// Only `status` offers these.
    #[value(skip)]
    Name,
    #[value(skip)]
    Prometheus,
}

/// A result that can be shown as text as well as JSON and YAML.
pub trait Report: Serialize {
    fn write(&self, page: &mut Page, wide: bool);

    fn metrics(&self) -> Result<String> {
        anyhow::bail!("only status has metrics")
    }

    fn names(&self) -> Result<String> {
        anyhow::bail!("only status has names")
    }

    fn render(&self, format: Option<Format>) -> Result<String>
    where
        Self: Sized,
    {
        match format {
            Some(Format::Json) => data::json(self),
            Some(Format::Yaml) => data::yaml(self),
            Some(Format::Prometheus) => self.metrics(),
            Some(Format::Name) => self.names(),
            _ => {
                let mut page = Page::default();
                self.write(&mut page, format == Some(Format::Wide));
                Ok(page.into_text())
            }
        }
    }
}

/// A decision's value is followed by its gaps.
impl<T: Serialize> Serialize for Decided<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Listed<'a, T> {
            #[serde(flatten)]
            value: &'a T,
            not_checked: Vec<NotChecked>,
        }
        Listed { value: &self.value, not_checked: self.gaps.listed() }.serialize(serializer)
    }
}

/// Writes a result, and says whether anyone still reads. A closed pipe is not an error.
pub fn print(text: &str) -> Result<bool> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write the output"),
    }
}

/// Shows a new state of a watched result: in place on a terminal, else after the last.
pub fn redraw(text: &str, format: Option<Format>) -> Result<bool> {
    match format {
        Some(Format::Json) => print(text),
        Some(Format::Yaml) => print(&format!("---\n{text}")),
        _ if std::io::stdout().is_terminal() => {
            // Written past the colour filter, which would drop it under NO_COLOR.
            drop(write!(std::io::stdout(), "\x1b[H\x1b[2J"));
            print(text)
        }
        _ => print(&format!("{text}\n")),
    }
}

/// Writes to stderr. With nowhere to report a failure of that, there is none.
pub fn eprint(text: &str) {
    drop(anstream::stderr().write_all(text.as_bytes()));
}

pub fn note(text: impl Into<Span>) {
    eprint(&format!("{}\n", text.into().as_str()));
}

/// A line of progress, wrapped beside its lead.
pub fn progress(lead: impl Into<Span>, text: impl Into<Span>) {
    let mut page = Page::default();
    page.item(0, lead, text);
    eprint(&page.into_text());
}

pub fn warning(text: &str) {
    note(Tone::Warning.paint("warning: ").and(text));
}

/// For output that has no place for them.
fn warn_of_gaps(gaps: &[NotChecked]) {
    gaps.iter().for_each(|gap| warning(&format!("not checked: {}: {}", gap.what, gap.reason)));
}

pub fn passed_over(file: &str) {
    note(format!("Passed over what is no Kubernetes object in {file}."));
    if file.ends_with("kustomization.yaml") || file.ends_with("kustomization.yml") {
        note(
            "Its patches are not applied, and one may take its object's place. Pipe `kubectl kustomize` in instead.",
        );
    }
}

/// Prints `error`. On a terminal, its sentences wrap between words and its commands stay whole.
pub fn error(error: &anyhow::Error) {
    let mut page = Page::default();
    page.width =
        terminal_size::terminal_size_of(std::io::stderr()).map_or(usize::MAX, |(width, _)| width.0.into());
    let mut lines = Lines::of(error);
    let first = lines.0.drain(..lines.0.len().min(1)).map(|line| line.to_string()).collect::<String>();
    page.paragraph(0, Tone::Bad.paint("error: ").and(first.trim_end()));
    page.lines(&lines);
    eprint(&page.into_text());
}

/// Only our own events, since a library's may hold headers.
pub fn log_to_stderr() {
    use tracing_subscriber::prelude::*;
    let ours = tracing_subscriber::filter::Targets::new()
        .with_target(env!("CARGO_CRATE_NAME"), tracing::Level::INFO);
    let lines =
        tracing_subscriber::fmt::fmt().with_writer(std::io::stderr).with_target(false).with_level(false);
    lines.with_timer(tracing_subscriber::fmt::time::uptime()).finish().with(ours).init();
}
