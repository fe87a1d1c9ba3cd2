//! Checks that all input files come from one cluster. Merged, a healthy cluster would hide a failing one.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::objects::{Kind, ObjectRef};
use crate::snapshot::saved::Contents;

/// Objects that Kubernetes creates once, so that their UIDs identify a cluster.
const BUILT_IN_OBJECTS: [(Kind, &str); 3] = [
    (Kind::Namespace, "kube-system"),
    (Kind::PriorityClass, "system-node-critical"),
    (Kind::PriorityClass, "system-cluster-critical"),
];

/// The identifying properties seen so far, each with its value and the file that gave it.
#[derive(Default)]
pub struct ClusterIdentity(BTreeMap<String, (String, String)>);

impl ClusterIdentity {
    /// Adds the properties of one file. Fails if one of them differs from an earlier value.
    pub fn merge(&mut self, file_name: &str, contents: &Contents) -> Result<()> {
        let contexts = contents.coverage.iter().filter_map(|coverage| coverage.origin.context.as_ref());
        let uids = contents.objects.iter().filter_map(|object| {
            let (kind, metadata) = (object.kind(), object.metadata());
            (BUILT_IN_OBJECTS.contains(&(kind, &metadata.name)) && !metadata.uid.is_empty())
                .then(|| (format!("the UID of {}", ObjectRef::of(kind, metadata)), &metadata.uid))
        });
        for (property, value) in contexts.map(|context| ("the context".to_owned(), context)).chain(uids) {
            let (first_value, first_file) =
                self.0.entry(property.clone()).or_insert_with(|| (value.clone(), file_name.into()));
            ensure!(
                first_value == value,
                "the input comes from different clusters: {property} is {first_value} in {first_file} and {value} in \
                 {file_name}; give --from-file one cluster at a time"
            );
        }
        Ok(())
    }
}
