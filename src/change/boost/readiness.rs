//! How far a boost is from being warm.

use crate::pool::boost::Phase;
use anyhow::{Result, bail};

use crate::capacity::churn::Churn;
use crate::capacity::supply::Supply;
use crate::capacity::{pending, refusal};
use crate::change::progress::{self, ONE_RETRY, Progress};
use crate::change::rollout::ready_count;
use crate::objects::ObjectRef;
use crate::pool::boost::{self, Boost};
use crate::snapshot::{PastGap, Snapshot};

pub fn progress(snapshot: &Snapshot, reference: &ObjectRef) -> Result<Progress> {
    let (job, pods) = (snapshot.workload(reference), boost::pods_of(snapshot, reference));
    let Some(boost) = job?.and_then(Boost::of) else { bail!("{reference} has ended") };
    let mut pods = pods.and(boost.pods(snapshot))?;
    if let Some((pod, failure)) = pods.iter().find_map(|pod| Some((pod, boost::failure_of(pod)?))) {
        return Ok(Progress::hopeless(format!(
            "{} failed, and is not replaced: {failure}",
            pod.metadata.name
        )));
    }
    pods.retain(|pod| pod.is_active());
    let (ready, wanted) = (ready_count(&pods), boost.terms.starts as i32 - boost.used());
    if ready >= wanted && ready as usize == pods.len() {
        return Ok(Progress::Reached);
    }

    let (summary, waiting) = (format!("{ready} of {wanted} Ready"), pending::unscheduled(&pods));
    if let Ok(Some(churn)) = snapshot.aside(|| Churn::of(snapshot, &waiting))
        && churn.is_loop()
    {
        return Ok(Progress::Runaway { reason: churn.to_string(), way_out: boost.cancel_command(snapshot) });
    }
    let supply =
        waiting.first().and_then(|pod| snapshot.aside(|| Supply::of(snapshot, &pod.spec, &waiting)).ok());
    let refusal = (pods.len() as i32) < wanted;
    let refusal = refusal
        .then(|| snapshot.aside(|| refusal::last_reported(snapshot, &boost.job)).known_part())
        .flatten();
    let (cause, patience) = match (pods.iter().find_map(|pod| progress::failure(pod)), supply, refusal) {
        _ if boost.phase(snapshot.now()) != Phase::Running => {
            ("its Job is suspended".into(), Some(ONE_RETRY))
        }
        (Some(failure), ..) => failure,
        (_, Some(supply @ (Supply::AtLimits(_) | Supply::NoMaker)), _) => {
            (supply.to_string(), Some(2 * ONE_RETRY))
        }
        (_, Some(supply), _) => (supply.to_string(), None),
        (.., Some(refusal)) => (format!("its pods are refused: {refusal}"), Some(2 * ONE_RETRY)),
        _ => return Ok(Progress::Waiting(summary)),
    };
    let reason = format!("{summary}: {cause}");
    Ok(match patience {
        Some(patience) => Progress::Stuck { reason, patience },
        None => Progress::Waiting(reason),
    })
}
