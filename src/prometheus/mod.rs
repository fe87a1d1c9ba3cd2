//! Reads a history from kube-state-metrics' series, through Prometheus' query API.

pub mod client;
mod grid;
pub mod labels;
mod nodes;
mod pods;
pub mod reading;
pub mod search;

use anyhow::{Result, ensure};

use self::client::Client;
use self::grid::Grid;
use self::labels::Names;
use self::reading::{Reading, Wanted};
use crate::cluster::endpoint::Endpoint;
use crate::snapshot::history::History;

/// `None` if it has no series of kube-state-metrics in that time.
pub fn read(endpoint: &Endpoint, wanted: &Wanted) -> Result<Option<History>> {
    let client = Client::new(endpoint, &wanted.narrowed);
    let (grid, sources) = Grid::read(&client, wanted.from..wanted.to)?;
    if grid.covered.is_empty() {
        return Ok(None);
    }
    labels::refuse_several_clusters(&client, &sources)?;
    labels::refuse_missing_series(&client, &sources, &grid.periods)?;
    let names = Names::read(&client, &sources)?;
    ensure!(
        names.has_uid,
        "its pods have no uid label, so two of one name cannot be told apart; that needs kube-state-metrics 2"
    );
    let mut reading = Reading { client, grid, names };
    let mut pods = pods::Traces::of_starts_and_placeholders(&reading, wanted)?;
    reading.grid = reading.grid.narrowed_to_pods(pods.lives(wanted), &pods.scrapes);
    let lives = nodes::Lives::read(&reading, &pods.hosts(wanted))?;
    pods.add_neighbours(&reading, &lives.by_period)?;
    pods.confirm_ends(&reading)?;
    Ok(Some(History {
        source: endpoint.name.clone(),
        from: wanted.from,
        to: wanted.to,
        images: wanted.images.iter().cloned().collect(),
        pods: pods.finish(&reading.grid, &lives.nodes, wanted),
        nodes: lives.nodes,
        covered: reading.grid.covered,
    }))
}
