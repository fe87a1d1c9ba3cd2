//! Polls until a goal is reached, or cannot be.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::rounds;
use crate::change::goal::Goal;
use crate::change::progress::Progress;
use crate::change::waiting;
use crate::cluster::Cluster;
use crate::snapshot::{Cause, Decided};
use crate::text::{self, Lines};

const FIRST_POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// How long a wait puts up with reads that fail.
const OUTAGE: Duration = Duration::from_secs(20);

/// A wait that no rerun would get past.
#[derive(Debug)]
pub struct Hopeless(String);

impl std::fmt::Display for Hopeless {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Hopeless {}

pub enum Ended {
    Done,
    /// The cluster has moved on in a way that a new plan will take care of.
    PlanAgain,
}

/// A `timeout` of zero is none. `report` hears each new reason to go on waiting.
pub fn until(
    cluster: &Cluster,
    goal: &Goal,
    timeout: Duration,
    interrupted: &AtomicBool,
    report: impl Fn(&str),
) -> Result<Ended> {
    let started = Instant::now();
    let (mut reached_at, mut stuck_since, mut last_read, mut last_reason) =
        (None, None, started, String::new());
    loop {
        let reason = match poll(cluster, goal)? {
            Err(outage) if last_read.elapsed() > OUTAGE => return Err(outage),
            Err(outage) => Some(format!("{outage:#}")),
            Ok(progress) => {
                last_read = Instant::now();
                stuck_since = stuck_since.filter(|_| matches!(progress, Progress::Stuck { .. }));
                match progress {
                    Progress::Stuck { reason, patience }
                        if stuck_since.get_or_insert(last_read).elapsed() >= patience =>
                    {
                        bail!(Hopeless(reason))
                    }
                    Progress::Stuck { reason, .. } | Progress::Waiting(reason) => Some(reason),
                    Progress::Runaway { reason, way_out } => {
                        return Err(anyhow::Error::new(Lines::new("to end it, run").with_command(&way_out))
                            .context(Hopeless(reason)));
                    }
                    Progress::PlanAgain => return Ok(Ended::PlanAgain),
                    Progress::Reached if reached_at.get_or_insert(last_read).elapsed() >= goal.holding() => {
                        return Ok(Ended::Done);
                    }
                    Progress::Reached => None,
                }
            }
        };
        if let Some(reason) = reason {
            reached_at = None;
            if !timeout.is_zero() && started.elapsed() > timeout {
                let timeout = format!("timed out after {}: {reason}", text::span(timeout));
                return Err(if stuck_since.is_some() { Hopeless(timeout).into() } else { anyhow!(timeout) });
            }
            if reason != last_reason {
                report(&reason);
                last_reason = reason;
            }
        }
        let next_poll = Instant::now() + (started.elapsed() / 5).clamp(FIRST_POLL, SLOWEST_POLL);
        while Instant::now() < next_poll {
            if interrupted.load(Ordering::Relaxed) {
                bail!("interrupted");
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// The outer error ends the wait. The inner one is an outage, which may pass.
fn poll(cluster: &Cluster, goal: &Goal) -> Result<Result<Progress>> {
    match rounds::decide(cluster, |snapshot| waiting::progress(goal, snapshot)).map(Decided::whole) {
        Ok(Ok(progress)) => progress.map(Ok),
        Ok(Err(gap)) if !matches!(gap.cause, Cause::Failed(_)) => Err(gap.into()),
        Ok(Err(gap)) => Ok(Err(gap.into())),
        Err(error) => Ok(Err(error)),
    }
}
