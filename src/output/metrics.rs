//! `status`, and the findings of `doctor`, in Prometheus' text format. An unknown figure is left out.

use anyhow::Result;
use prometheus::{IntGaugeVec, Opts, Registry, TextEncoder};

use super::parts::word;
use crate::capacity::node_state::State;
use crate::doctor::checks::CHECKS;
use crate::doctor::finding::Diagnosis;
use crate::report::fields::Status;
use crate::snapshot::{Cause, Decided, Weight};

struct Gauges(Registry);

impl Gauges {
    fn add(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntGaugeVec> {
        let gauge = IntGaugeVec::new(Opts::new(name, help).namespace("warmpool"), labels)?;
        self.0.register(Box::new(gauge.clone()))?;
        Ok(gauge)
    }

    fn finish(self, unread: usize) -> Result<String> {
        set(&self.add("unread", "Reads that failed, so that figures may be absent", &[])?, &[], Some(unread));
        Ok(TextEncoder::new().encode_to_string(&self.0.gather())?)
    }
}

fn set(gauge: &IntGaugeVec, labels: &[&str], value: Option<impl TryInto<i64>>) {
    if let Some(Ok(value)) = value.map(TryInto::try_into) {
        gauge.with_label_values(labels).set(value);
    }
}

pub fn nothing_read() -> String {
    Gauges(Registry::new()).finish(1).ok().unwrap_or_default()
}

pub fn render(status: &Decided<Status>, diagnosis: Option<&Diagnosis>) -> Result<String> {
    let gauges = Gauges(Registry::new());
    let starts = gauges.add("warm_starts", "Users who could start warm now", &["pool", "start", "served"])?;
    let zones =
        gauges.add("zone_warm_starts", "Users who could start warm in a zone", &["pool", "start", "zone"])?;
    let placeholders = gauges.add("placeholders", "The pool's placeholders", &["pool", "state"])?;
    let nodes =
        gauges.add("nodes", "The pool's nodes, by their state for its worst start", &["pool", "state"])?;
    let waiting = gauges.add("waiting_pods", "Users' pods that wait for a node of the pool", &["pool"])?;
    let paused = gauges.add("paused", "1 if the pool is at 0 by hand or by its schedule", &["pool"])?;
    let errors = gauges.add("pool_errors", "The pool's invalid records and configuration", &["pool"])?;
    for pool in status.value.pools.iter().filter(|pool| pool.doubt.is_none()) {
        let path = &format!("{}/{}", pool.namespace, pool.name);
        for row in &pool.starts {
            // An upper bound is a known figure only at 0.
            let known = |count: Option<u32>| count.filter(|count| !row.at_most || *count == 0);
            set(&starts, &[path, &row.name, &row.served.to_string()], known(row.warm_starts));
            row.by_zone.iter().for_each(|(zone, count)| set(&zones, &[path, &row.name, zone], known(*count)));
        }
        set(&placeholders, &[path, "desired"], Some(pool.desired));
        set(&placeholders, &[path, "ready"], Some(pool.ready));
        for state in [State::Warm, State::Warming, State::Cold, State::Full, State::Blocked] {
            let count = pool.nodes.iter().filter(|node| node.state == Some(state)).count();
            set(&nodes, &[path, &word(&state)], pool.warm_starts.map(|_| count));
        }
        set(&waiting, &[path], pool.waiting.as_ref().map(Vec::len));
        set(&paused, &[path], Some(pool.paused));
        set(&errors, &[path], Some(pool.errors.len()));
    }
    if let Some(diagnosis) = diagnosis {
        let findings = gauges.add(
            "findings",
            "Findings of doctor; absent for a check that could not run",
            &["id", "severity"],
        )?;
        for check in CHECKS.iter().filter(|check| diagnosis.passed.contains(&check.id)) {
            set(&findings, &[check.id, &word(&check.severity)], Some(0));
        }
        diagnosis
            .findings
            .iter()
            .for_each(|it| findings.with_label_values(&[it.id, &word(&it.severity)]).inc());
    }
    gauges.finish(
        status
            .gaps
            .listed()
            .iter()
            .filter(|gap| !matches!(gap.code, "not-asked" | "not-in-input" | "invalid"))
            .count()
            .max(
                status
                    .gaps
                    .first(Weight::Material)
                    .is_some_and(|error| !matches!(error.cause, Cause::Invalid(_)))
                    .into(),
            ),
    )
}
