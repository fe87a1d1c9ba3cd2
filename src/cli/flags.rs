//! Flags that several commands share.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::capacity::start::StartChoice;
use crate::cluster::{Cluster, ConnectionFlags};
use crate::engine::rounds::Source;
use crate::files::input;
use crate::objects::{Resources, Timestamp, labels};
use crate::output::{self, Format, Report};
use crate::pool::names::StartName;
use crate::text;

#[derive(clap::Args)]
pub struct Global {
    /// Look for pools in this namespace only; for an install, the namespace to use
    #[arg(short, long, global = true, value_parser = namespace, display_order = 900)]
    namespace: Option<String>,
    /// Look for pools in all namespaces (the default)
    #[arg(short = 'A', long, global = true, display_order = 901)]
    all_namespaces: bool,
    /// Log each request, and each round of them, with its time
    #[arg(
        short = 'v',
        long = "v",
        visible_alias = "verbose",
        global = true,
        value_name = "LEVEL",
        display_order = 902
    )]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "1", default_value = "0", hide_default_value = true)]
    pub verbosity: u8,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid =
        text.is_empty() || (text.len() <= 63 && !text.contains('.') && labels::is_dns_subdomain(text));
    valid.then(|| text.into()).ok_or("a namespace has at most 63 lower-case letters, digits and '-'")
}

pub fn image(text: &str) -> Result<String, &'static str> {
    let valid = text.starts_with(char::is_alphanumeric)
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-/:@".contains(it));
    valid.then(|| text.into()).ok_or("expected an image such as registry.example/notebook:2")
}

pub fn zone(text: &str) -> Result<String, String> {
    let zone = text.trim();
    labels::check_value(zone).and(if zone.is_empty() {
        Err("expected a zone such as us-west-2a".into())
    } else {
        Ok(zone.into())
    })
}

pub fn distinct(words: Vec<String>) -> Vec<String> {
    BTreeSet::from_iter(words).into_iter().collect()
}

pub fn ratio(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|ratio: &f64| ratio.is_finite() && *ratio > 0.0)
        .ok_or("expected a number above 0")
}

impl Global {
    /// `-A` wins over `-n`, as in kubectl.
    pub fn namespace(&self) -> Option<String> {
        self.namespace.clone().filter(|namespace| !namespace.is_empty() && !self.all_namespaces)
    }
}

/// Where a read command reads, and how it prints.
#[derive(clap::Args)]
pub struct ReadFlags {
    /// Output format
    #[arg(short, long, value_name = "FORMAT", display_order = 800)]
    pub output: Option<Format>,
    /// Read saved objects instead of a cluster: a file, a folder, or - for stdin (repeatable)
    #[arg(long, value_name = "PATH", display_order = 801)]
    pub from_file: Vec<PathBuf>,
}

impl ReadFlags {
    pub fn source(&self, global: &Global) -> Result<Source> {
        if self.from_file.is_empty() {
            return Ok(Source::Live(Box::new(Cluster::connect(&global.connection)?)));
        }
        let store = input::load(&self.from_file, output::passed_over)?;
        if let Some(origin) = store.saved_origin() {
            let age = text::span(Timestamp::now().duration_since(origin.taken_at));
            let context = origin.context.as_ref().map_or_default(|name| format!(" of {name}"));
            output::note(format!("Snapshot{context}, taken at {} ({age} ago).", origin.taken_at));
        }
        if store.has_uncounted_snapshot() {
            output::warning(
                "a snapshot of release 0.1.0 cannot show that it is whole, so a cut one may give wrong figures",
            );
        }
        Ok(Source::Saved(Box::new(store)))
    }

    pub fn show(&self, report: &impl Report) -> Result<()> {
        output::print(&report.render(self.output)?).map(drop)
    }
}

/// The pod that warm starts are counted for.
#[derive(clap::Args)]
pub struct StartFlags {
    /// Count for this pod: workspacetemplate/NAME, workspace/NAME, deployment/NAME or pod/NAME (or KIND/NAMESPACE/NAME)
    #[arg(long = "for", value_name = "KIND/NAME")]
    object: Option<StartName>,
    /// Count for a pod of this size, such as cpu=8,memory=32Gi,nvidia.com/gpu=1
    #[arg(long, value_name = "LIST")]
    requests: Option<Resources>,
}

impl From<StartFlags> for StartChoice {
    fn from(StartFlags { object, requests }: StartFlags) -> Self {
        Self { object, requests }
    }
}

pub fn secret_name(text: &str) -> Result<String, &'static str> {
    labels::is_dns_subdomain(text)
        .then(|| text.into())
        .ok_or("expected lower-case letters, digits, '-' and '.'")
}
