//! Decides which CPAs belong to which workloads. A command line alone speaks only for its own namespace.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::autoscalers::cpa::Cpa;
use crate::objects::{ObjectRef, Workload};
use crate::snapshot::{Gap, Snapshot};

/// A CPA in another namespace that names a pool as its target, and is never acted on.
#[derive(Clone, Debug)]
pub struct IgnoredCpa {
    pub workload: ObjectRef,
    /// Why its permission could not be reviewed. `None` means that RBAC denies it.
    pub review_error: Option<Gap>,
}

impl fmt::Display for IgnoredCpa {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} names this pool as a CPA's target and is ignored, since ", self.workload)?;
        match &self.review_error {
            None => f.write_str("its ServiceAccount may not scale the pool"),
            Some(error) => write!(f, "it is unknown whether its ServiceAccount may scale the pool ({error})"),
        }
    }
}

#[derive(Default)]
pub struct CpaIndex<'a> {
    /// The CPAs that are in the namespace of their targets, or may scale one of them.
    pub trusted: Vec<Cpa<'a>>,
    pub by_target: BTreeMap<ObjectRef, Vec<Cpa<'a>>>,
    pub ignored_by_target: BTreeMap<ObjectRef, Vec<IgnoredCpa>>,
}

impl<'a> CpaIndex<'a> {
    /// Finds the CPAs among `workloads`, and reviews those that name an existing workload of another namespace.
    pub fn build(snapshot: &Snapshot, workloads: &[Workload<'a>]) -> Self {
        let mut index = Self::default();
        let existing = LazyCell::new(|| BTreeSet::from_iter(workloads.iter().map(Workload::reference)));
        for cpa in workloads.iter().flat_map(|workload| Cpa::all_in(*workload)) {
            let mut is_trusted = cpa.is_local();
            for target in BTreeSet::from_iter(cpa.targets())
                .into_iter()
                .filter(|target| cpa.is_local() || existing.contains(target))
            {
                match cpa.may_scale(snapshot, &target) {
                    Ok(true) => {
                        is_trusted = true;
                        index.by_target.entry(target).or_default().push(cpa.clone());
                    }
                    review => {
                        let ignored =
                            IgnoredCpa { workload: cpa.workload.reference(), review_error: review.err() };
                        index.ignored_by_target.entry(target).or_default().push(ignored);
                    }
                }
            }
            index.trusted.extend(is_trusted.then_some(cpa));
        }
        index
    }
}
