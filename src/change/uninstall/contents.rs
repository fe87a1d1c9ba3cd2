//! Everything in a namespace, of every kind, and what of it would be lost with its owner.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;

use crate::objects::{Metadata, ObjectRef, TOKEN_OF};
use crate::snapshot::{Inquiry, Snapshot};

/// Policy engines and scanners make these anew for each workload.
const REPORT_GROUPS: [&str; 4] =
    ["wgpolicyk8s.io", "openreports.io", "reports.kyverno.io", "aquasecurity.github.io"];

#[derive(Deserialize)]
pub struct Content {
    pub group: String,
    pub kind: String,
    pub metadata: Metadata,
}

pub struct Contents {
    pub all: Vec<Content>,
    by_uid: HashMap<String, usize>,
}

impl Content {
    pub fn is(&self, object: &ObjectRef) -> bool {
        object.kind.api().group == self.group
            && object.kind.name() == self.kind
            && ObjectRef::of(object.kind, &self.metadata) == *object
    }

    /// Whether a controller makes it for its owner, so that it holds nothing of its own.
    pub fn is_derived(&self) -> bool {
        let owners = &self.metadata.owner_references;
        match (self.group.as_str(), self.kind.as_str()) {
            _ if owners.is_empty() => false,
            ("apps", "ReplicaSet" | "ControllerRevision") | ("", "Pod") => true,
            ("", "PersistentVolumeClaim") => false,
            // What a placeholder owns goes whenever a user preempts it.
            (group, _) => REPORT_GROUPS.contains(&group) || owners.iter().all(|owner| owner.kind == "Pod"),
        }
    }
}

impl std::fmt::Display for Content {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.metadata.name)
    }
}

impl Contents {
    pub fn of(snapshot: &Snapshot, namespace: &str) -> Result<Self> {
        let all = Vec::<Content>::deserialize(snapshot.inquire(Inquiry::Contents(namespace.into()))?)?;
        Ok(Self {
            by_uid: all.iter().enumerate().map(|(at, it)| (it.metadata.uid.clone(), at)).collect(),
            all,
        })
    }

    pub fn with_uid(&self, uid: &str) -> Option<&Content> {
        self.by_uid.get(uid).map(|at| &self.all[*at])
    }

    /// What the garbage collector would delete with the workload, other than what is derived from it.
    pub fn dependents_of(&self, workload: &ObjectRef) -> impl Iterator<Item = &Content> {
        let owners = |it: &Content| {
            it.metadata
                .owner_references
                .iter()
                .filter_map(|owner| self.with_uid(&owner.uid))
                .collect::<Vec<_>>()
        };
        let is_below = move |it: &&Content| {
            owners(it).into_iter().any(|owner| {
                owner.is(workload)
                    || (owner.is_derived() && owners(owner).iter().any(|above| above.is(workload)))
            })
        };
        self.all.iter().filter(|it| !it.is_derived()).filter(is_below)
    }

    /// The Secrets that the token controller would delete with the ServiceAccount.
    pub fn tokens_of(&self, account: &ObjectRef) -> impl Iterator<Item = &Content> {
        self.all
            .iter()
            .filter(|it| it.kind == "Secret" && it.metadata.annotation(TOKEN_OF) == Some(&account.name))
    }
}
