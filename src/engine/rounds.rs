//! Runs a decision until it asks nothing new, and reads what it asks for in between.

use std::time::Instant;

use anyhow::Result;

use crate::cluster::Cluster;
use crate::objects::Timestamp;
use crate::snapshot::store::Store;
use crate::snapshot::{Access, Cause, Decided, Inquiry, Snapshot};

/// Where objects are read from.
pub enum Source {
    Live(Box<Cluster>),
    Saved(Box<Store>),
}

impl Source {
    pub fn decide<T>(&self, decision: impl Fn(&Snapshot) -> Result<T>) -> Result<Decided<T>> {
        match self {
            Self::Live(cluster) => decide(cluster, decision)?.transpose(),
            Self::Saved(store) => store.decide(Timestamp::now(), decision).transpose(),
        }
    }
}

/// Reads afresh. An error means that the server cannot be used at all.
pub fn decide<T>(cluster: &Cluster, decision: impl Fn(&Snapshot) -> T) -> Result<Decided<T>> {
    let mut snapshot = cluster.snapshot(cluster.now())?;
    let decided = settle(cluster, &mut snapshot, |_| None, decision);
    // Freeing a large cluster's objects takes a tenth as long as reading them, and nobody need wait for it.
    std::thread::spawn(|| drop(snapshot));
    decided
}

/// The same with objects alone: it reads no log, has the server try nothing, and reviews only whether a CPA may scale.
pub fn decide_by_reading<T>(cluster: &Cluster, decision: impl Fn(&Snapshot) -> T) -> Result<Decided<T>> {
    let left_out = |it: &Inquiry| {
        let is_cpa_review =
            matches!(it, Inquiry::Access(Access { verb: "update", subresource: "scale", .. }));
        (!matches!(it, Inquiry::Whole(_)) && !is_cpa_review)
            .then(|| Cause::NotAsked("the agent only reads objects".into()))
    };
    settle(cluster, &mut cluster.snapshot(cluster.now())?, left_out, decision)
}

/// Reads the objects that the decision asks for. Its inquiries could not be saved, and are not put.
pub fn collect(cluster: &Cluster, decision: impl Fn(&Snapshot) -> Result<()>) -> Result<Decided<Snapshot>> {
    let mut snapshot = cluster.snapshot(cluster.now())?;
    let gaps = settle(cluster, &mut snapshot, |_| Some(Cause::NotInInput), decision)?.transpose()?.gaps;
    Ok(Decided { value: snapshot, gaps })
}

/// `left_out` gives the cause for each inquiry that is not to be put.
pub(super) fn settle<T>(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    left_out: impl Fn(&Inquiry) -> Option<Cause>,
    decision: impl Fn(&Snapshot) -> T,
) -> Result<Decided<T>> {
    let mut round = 0;
    snapshot.settle(decision, |snapshot, mut wanted| {
        wanted.inquiries.retain(|inquiry| {
            left_out(inquiry).map(|cause| snapshot.answer_inquiry(inquiry.clone(), Err(cause))).is_none()
        });
        let (questions, started) = (wanted.queries.len() + wanted.inquiries.len(), Instant::now());
        cluster.read(snapshot, wanted)?;
        round += 1;
        tracing::info!(questions, ms = started.elapsed().as_millis(), "round {round}");
        Ok(())
    })
}
