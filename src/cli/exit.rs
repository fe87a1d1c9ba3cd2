//! Exit codes. This is the one place where gaps become one.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::pool::problem::Problem;
use crate::snapshot::{Gaps, Weight};
use crate::text;

/// How a command that could do its work ended. One that could not returns an error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Fine,
    FoundProblem,
}

/// What a command makes of all that it could read.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// It shows what is known, and marks the rest as unknown.
    Report,
    /// Its exit code is the answer.
    Check { found_problem: bool },
}

impl Outcome {
    pub fn of(purpose: Purpose, gaps: &Gaps) -> Result<Self> {
        let (outcome, spoiled_by) = match purpose {
            Purpose::Report => (Self::Fine, Weight::Essential),
            Purpose::Check { found_problem: true } => (Self::FoundProblem, Weight::Essential),
            Purpose::Check { found_problem: false } => (Self::Fine, Weight::Material),
        };
        gaps.first(spoiled_by).map_or(Ok(outcome), |gap| Err(gap.clone().into()))
    }
}

/// Fails a command that has shown every pool if there are `errors`, so that its exit code says so.
pub fn ensure_no_errors<'a>(errors: impl IntoIterator<Item = &'a Problem>) -> Result<()> {
    let objects =
        Vec::from_iter(BTreeSet::from_iter(errors.into_iter().map(|error| error.object.to_string())));
    ensure!(objects.is_empty(), "invalid record or configuration in {}", text::some_of(&objects));
    Ok(())
}
