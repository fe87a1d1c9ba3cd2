//! Whether Kueue would adopt a boost's Job. It then decides when the Job starts, through `spec.suspend`.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::change::plan::Plan;
use crate::change::warning::Concern;
use crate::objects::{LocalQueue, ObjectRef, QUEUE_LABEL};
use crate::pool::boost::Terms;
use crate::snapshot::{Inquiry, Snapshot};

/// Kueue gives this LocalQueue to the Jobs of its namespace that name none.
const DEFAULT_QUEUE: &str = "default";

/// Refuses a planned boost that Kueue would start early, and warns of one that it may delay.
pub fn check_adoption(
    plan: &mut Plan,
    snapshot: &Snapshot,
    job: &ObjectRef,
    manifest: &Value,
    terms: &Terms,
) -> Result<()> {
    let Some(evidence) = snapshot.aside(|| find_adoption(snapshot, job, manifest)) else { return Ok(()) };
    ensure!(
        terms.from.is_none(),
        "Kueue would adopt {job}, since {evidence}, and start it at once instead of at --at. Run the boost without \
         --at when it is needed, or move the pool to a namespace that Kueue does not manage"
    );
    plan.warn(
        Concern::KueueAdmits,
        format!(
            "Kueue adopts {job}, since {evidence}. It starts only once the queue has quota for all its placeholders, \
             and uses that quota up. Its deadline counts from then, so only the agent ends it at --until."
        ),
    );
    Ok(())
}

/// Returns the evidence of adoption: the default LocalQueue, or a dry run of the unsuspended Job that is changed.
fn find_adoption(snapshot: &Snapshot, job: &ObjectRef, manifest: &Value) -> Option<String> {
    let mut unsuspended = manifest.clone();
    unsuspended["spec"].as_object_mut()?.remove("suspend");
    let stored = snapshot.inquire(Inquiry::DryRun(unsuspended.to_string()));
    if snapshot.get::<LocalQueue>(&job.namespace, DEFAULT_QUEUE).is_ok_and(|queue| queue.is_some()) {
        return Some(format!("its namespace has a LocalQueue named {DEFAULT_QUEUE}"));
    }
    let stored = stored.ok()?;
    (stored["spec"]["suspend"] == true || stored["metadata"]["labels"][QUEUE_LABEL].is_string())
        .then(|| "the server suspends or queues it in a dry run".into())
}
