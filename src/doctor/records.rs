//! Whether what is stored for a pool is valid, still has a pool, and can be trusted.

use super::exam::{Exam, Fault, Verdict, applies_if, found};
use super::finding::Severity;
use crate::capacity::warm_starts::Capacity;
use crate::pool::problem::Problem;
use crate::pool::validation;

fn to_fault(problem: Problem) -> Fault {
    let (first, rest) = problem.reason.split_at(problem.reason.ceil_char_boundary(1));
    Fault::with_command(&problem.object, format!("{}{rest}.", first.to_uppercase()), problem.fix.clone())
}

/// Covers the workloads that are pools only by a record too, since that record may be the invalid one.
pub fn check_record_invalid(exam: &Exam) -> Verdict {
    let pools = exam.view.pools.select(exam.request.pool.as_ref()).ok().unwrap_or_default();
    applies_if(!pools.is_empty() && exam.planned.is_none())?;
    found(pools.into_iter().flat_map(|pool| validation::list_errors(exam.snapshot, pool)).map(to_fault))
}

pub fn check_object_orphaned(exam: &Exam) -> Verdict {
    applies_if(exam.request.pool.is_none() && exam.planned.is_none())?;
    let orphans = validation::list_orphans(&exam.view.pools);
    found(orphans.into_iter().map(|orphan| {
        let is_valid = !orphan.is_invalid();
        to_fault(orphan).only(Severity::Warning, is_valid)
    }))
}

pub fn check_cpa_ignored(_: &Exam, Capacity { pool, .. }: &Capacity) -> Verdict {
    applies_if(!pool.ignored_cpas.is_empty())?;
    let advice = "If it is the pool's CPA, let its ServiceAccount update the pool's scale, or move it to the pool's namespace.";
    found(
        pool.ignored_cpas
            .iter()
            .map(|cpa| Fault::with_advice(&cpa.workload, format!("{}: {cpa}.", pool.path()), advice)),
    )
}
