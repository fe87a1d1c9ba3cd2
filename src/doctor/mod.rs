//! The checks of `doctor`: a file a family, registered in one list. No I/O.

pub mod checks;
mod cluster_autoscaler;
mod cpa;
mod exam;
pub mod finding;
mod governance;
mod hyperpod;
mod images;
mod karpenter;
mod manifests;
mod nodes;
mod openshift;
mod placeholders;
mod priority;
mod records;
mod resizing;
mod timed;
mod users;
mod warmth;
mod zones;

use anyhow::Result;

use self::checks::{CHECKS, Check};
use self::exam::{Exam, Skip};
use self::finding::{Diagnosis, Finding, Request, Severity};
use crate::capacity::served;
use crate::capacity::view::View;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{Kind, PodSpec};
use crate::report::status::ASSUMED_COMPLETE;
use crate::snapshot::{Decided, Gap, NotChecked, Snapshot, Weight};

pub fn diagnose(snapshot: &Snapshot, request: &Request) -> Result<Diagnosis> {
    snapshot.prefetch(&[Kind::PriorityClass, Kind::WorkspaceTemplate, Kind::NodePool]);
    let search = || {
        let view = View::find_for(snapshot, request.pool.as_ref(), request.namespace.as_deref())?;
        // A pool's CPA can be anywhere, so no gap in the search is harmless here.
        drop(view.pools.all_anywhere());
        anyhow::Ok(view)
    };
    let Decided { value: view, gaps: unsearched } = snapshot.watching(search).transpose()?;
    let pools = &view.pools;
    let (selected, doubted): (Vec<_>, Vec<_>) =
        pools.select(request.pool.as_ref())?.into_iter().partition(|pool| pool.doubt.is_none());
    let (off, selected): (Vec<_>, Vec<_>) =
        selected.into_iter().partition(|pool| pool.is_switched_off() && request.pool.is_none());
    let choices = served::choices(&view, &selected, &request.start)?;
    let capacities = selected
        .iter()
        .zip(&choices)
        .map(|(pool, choice)| snapshot.ahead(|| Capacity::of(&view, pool, choice)));
    let exam = Exam {
        snapshot,
        view: &view,
        request,
        capacities: capacities.collect::<Result<_>>()?,
        planned: None,
    };

    let mut diagnosis = Diagnosis {
        context: snapshot.origin.context.clone(),
        pools: selected.iter().map(|pool| pool.path()).collect(),
        ..Diagnosis::default()
    };
    diagnosis.not_checked = unsearched.listed();
    for check in CHECKS {
        let is_named = |ids: &[String]| ids.iter().any(|id| id == check.id);
        if is_named(&request.skip) || !(request.only.is_empty() || is_named(&request.only)) {
            diagnosis.left_out.push(check.id);
            diagnosis.not_checked.push(NotChecked {
                what: check.id.into(),
                reason: "left out by --skip or --only".into(),
                code: "not-asked",
            });
        } else {
            run(check, &exam, &mut diagnosis);
        }
    }
    diagnosis.findings.sort_by_key(|finding| finding.severity);
    if request.pool.is_none() {
        diagnosis.candidates = pools.candidates.clone();
    }
    diagnosis.candidates.extend(doubted.iter().map(|pool| pools.as_candidate(&pool.workload)));
    diagnosis.notes.extend(
        off.iter()
            .map(|pool| format!("{} is switched off, at 0 replicas. Name it to check it.", pool.path())),
    );
    if selected.is_empty() && off.is_empty() && pools.all_selected().is_ok() {
        diagnosis.notes.push(format!("{} Only the checks that need no pool were run.", pools.none_found()));
    }
    diagnosis.notes.extend(snapshot.origin.assumed_complete.then(|| ASSUMED_COMPLETE.into()));
    Ok(diagnosis)
}

/// Runs the checks that need no pool, for the nodes that this placeholder would use: either those
/// whose faults would keep a new pool from working, or the others.
pub fn preflight(snapshot: &Snapshot, placeholder: &PodSpec, blocking: bool) -> Vec<Finding> {
    let (request, view) = (&Request::default(), &View::find(snapshot, None));
    let exam = Exam { snapshot, view, request, capacities: Vec::new(), planned: Some(placeholder) };
    let mut diagnosis = Diagnosis::default();
    CHECKS
        .iter()
        .filter(|check| check.blocks_install == blocking)
        .for_each(|check| run(check, &exam, &mut diagnosis));
    diagnosis.findings.into_iter().filter(|finding| finding.severity != Severity::Info).collect()
}

/// A check passes only if it applied, found nothing, and could read all that it asked for.
fn run(check: &Check, exam: &Exam, diagnosis: &mut Diagnosis) {
    let Decided { value: verdicts, gaps } = exam.snapshot.watching(|| check.run(exam));
    let (mut applies, mut unknown, before) = (false, None, diagnosis.findings.len());
    for verdict in verdicts {
        match verdict {
            Ok(faults) => {
                applies = true;
                for finding in faults.into_iter().map(|fault| fault.into_finding(check.id, check.severity)) {
                    // Pools can share a class, a CPA or a node.
                    if !diagnosis.findings[before..].contains(&finding) {
                        diagnosis.findings.push(finding);
                    }
                }
            }
            Err(Skip::DoesNotApply) => {}
            Err(Skip::Unknown(gap)) => unknown = Some(exam.snapshot.note(gap)),
        }
    }
    match unknown.as_ref().or(gaps.first(Weight::Material)).or(gaps.first(Weight::Aside)).map(Gap::listed) {
        Some(NotChecked { what, reason, code }) => diagnosis.not_checked.push(NotChecked {
            what: check.id.into(),
            reason: format!("needs {what}: {reason}"),
            code,
        }),
        None if applies && diagnosis.findings.len() == before => diagnosis.passed.push(check.id),
        None => {}
    }
}
