//! Where a history comes from, for `report` and `snapshot`.

use crate::snapshot::history::History;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cluster::Cluster;
use crate::cluster::endpoint::Endpoint;
use crate::cost::subject::Subjects;
use crate::engine::rounds;
use crate::files::input;
use crate::prometheus::client::Matcher;
use crate::prometheus::labels::SeveralClusters;
use crate::prometheus::reading::Wanted;
use crate::prometheus::{self, search};
use crate::snapshot::history::{DAY, LONGEST, Seconds};

const TOKEN_VARIABLE: &str = "WARMPOOL_PROMETHEUS_TOKEN";

#[derive(clap::Args)]
pub struct HistoryFlags {
    /// The address of Prometheus, or of anything with its query API [default: the cluster's, through the API server]
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    /// A file with a bearer token for that address [default: $WARMPOOL_PROMETHEUS_TOKEN]
    #[arg(long, value_name = "PATH", requires = "prometheus")]
    prometheus_token_file: Option<PathBuf>,
    /// Read only the series with this label, where the server holds several clusters (repeatable)
    #[arg(long = "match", value_name = "LABEL=VALUE")]
    narrowed: Vec<Matcher>,
}

/// Reads `14d`, `2w` or `36h`.
pub fn length(text: &str) -> Result<Seconds, String> {
    let span: jiff::Span = text.parse().map_err(|_| "expected a time such as 14d, 2w or 36h")?;
    let seconds = span
        .total(jiff::SpanTotal::from(jiff::Unit::Second).days_are_24_hours())
        .map_or(0, |it| it as Seconds);
    (60..=LONGEST).contains(&seconds).then_some(seconds).ok_or(format!("expected 1m to {}d", LONGEST / DAY))
}

impl HistoryFlags {
    pub fn is_given(&self) -> bool {
        self.prometheus.is_some() || !self.narrowed.is_empty()
    }

    /// The inner error says why the cluster's own could not be used.
    pub fn read(
        &self,
        cluster: &Cluster,
        subjects: &Subjects,
        length: Seconds,
    ) -> Result<Result<History, String>> {
        const WAY_OUT: &str = "give its address with --prometheus";
        const EMPTY: &str = "it has no kube_node_info of kube-state-metrics for that time";
        let to = subjects.origin.taken_at.as_second();
        let pools = subjects.all.iter().map(|it| (it.namespace.clone(), it.name.clone())).collect();
        let wanted = Wanted {
            from: to - length,
            to,
            images: subjects.image_names(),
            pools,
            narrowed: self.narrowed.clone(),
        };
        let empty = if self.narrowed.is_empty() {
            EMPTY.into()
        } else {
            format!("{EMPTY}, with the labels of --match")
        };
        if let Some(url) = &self.prometheus {
            let endpoint =
                Endpoint::at(cluster.link(), url, self.token()?.as_deref()).context("--prometheus")?;
            let history = prometheus::read(&endpoint, &wanted).and_then(|it| it.context(empty));
            return history.map(Ok).with_context(|| format!("cannot use {}", endpoint.name));
        }
        let candidates = match rounds::decide(cluster, search::candidates)?.value {
            Ok(candidates) => candidates,
            Err(gap) => return Ok(Err(format!("{gap}; {WAY_OUT}"))),
        };
        let mut failures = Vec::new();
        for found in candidates {
            let endpoint = Endpoint::of_service(cluster.link(), &found.service, found.port, found.is_secure);
            match prometheus::read(&endpoint, &wanted) {
                Ok(Some(history)) => return Ok(Ok(history)),
                Ok(None) => failures.push(format!("{}: {empty}", endpoint.name)),
                Err(error) if error.is::<SeveralClusters>() => {
                    return Err(error.context(format!("cannot use {}", endpoint.name)));
                }
                Err(error) => failures.push(format!("{}: {error:#}", endpoint.name)),
            }
        }
        Ok(Err(format!(
            "{}; {WAY_OUT}",
            failures
                .first()
                .map_or("no Service looks like a Prometheus of the whole cluster", String::as_str)
        )))
    }

    fn token(&self) -> Result<Option<String>> {
        let read =
            |path: &PathBuf| input::text(path).with_context(|| format!("cannot read {}", path.display()));
        let token =
            self.prometheus_token_file.as_ref().map(read).transpose()?.or(std::env::var(TOKEN_VARIABLE).ok());
        Ok(token.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()))
    }
}
