//! Reads what the metrics show.

use anyhow::Result;

use crate::cluster::Cluster;
use crate::doctor::{self, finding};
use crate::engine::rounds;
use crate::output::metrics;
use crate::pool::installed_agent::is_outside_agent_limit;
use crate::report::status;

/// An error means that nothing could be read.
pub fn read(cluster: &Cluster, namespace: Option<String>) -> Result<String> {
    let asked = status::Request { namespace: namespace.clone(), ..Default::default() };
    let checks = finding::Request { namespace, ..Default::default() };
    let decided = rounds::decide_by_reading(cluster, |snapshot| {
        let mut status = snapshot.watching(|| status::status(snapshot, &asked));
        status.gaps.retain(|error| !is_outside_agent_limit(snapshot, error));
        (status, doctor::diagnose(snapshot, &checks).ok())
    })?;
    let (status, diagnosis) = decided.value;
    metrics::render(&status.transpose()?, diagnosis.as_ref())
}
