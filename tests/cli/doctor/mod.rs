//! `doctor` and `why`.

mod faults;
mod karpenter_faults;
mod live;
mod saved;
mod spaces;
mod why;
pub mod world;

use serde_json::Value;

use crate::plugin::{Plugin, Ran};
use crate::support::api::each;

/// The findings of one check.
fn findings(ran: &Ran, id: &str) -> Vec<Value> {
    each(&ran.json()["findings"]).filter(|finding| finding["id"] == id).cloned().collect()
}

#[track_caller]
fn assert_fires(ran: &Ran, id: &str, evidence: &str) {
    let found = findings(ran, id);
    assert!(
        found.len() == 1 && found[0].to_string().contains(evidence),
        "{id}, {evidence}:\n{:#}",
        ran.json()["findings"]
    );
}

/// The check could read all that it needs, and found nothing.
#[track_caller]
fn assert_quiet(ran: &Ran, id: &str) {
    assert!(findings(ran, id).is_empty() && !is_unchecked(ran, id), "{id}:\n{}", ran.json());
}

fn is_unchecked(ran: &Ran, id: &str) -> bool {
    each(&ran.json()["notChecked"]).any(|entry| entry["what"] == id)
}

#[test]
fn every_check_is_tested_and_listed() {
    let mut tested: Vec<&str> = faults::cases().iter().map(|case| case.0).chain(live::ONLY_LIVE).collect();
    let listed = Plugin::new("doctor --list -o json").run().exits(0).json();
    let mut all: Vec<&str> = each(&listed).map(|check| check["id"].as_str().unwrap()).collect();
    tested.sort();
    tested.dedup();
    all.sort();
    assert_eq!(tested, all);
}
