//! Whether files that each hold one namespace's pods hold those of every namespace.

use std::collections::BTreeSet;
use std::path::Path;

use crate::objects::{Kind, Metadata};
use crate::pool::partial::Sign;
use crate::snapshot::saved::Contents;

/// How the pods are spread over the files.
#[derive(Default)]
pub struct PodFiles {
    of_one_namespace: usize,
    of_several: usize,
    /// The namespaces that have a file of pods, and those of which any file shows a trace.
    covered: BTreeSet<String>,
    known: BTreeSet<String>,
}

impl PodFiles {
    pub fn add(&mut self, path: &Path, contents: &Contents) {
        for object in &contents.objects {
            let Metadata { name, namespace, .. } = object.metadata();
            let namespace = if object.kind() == Kind::Namespace { name } else { namespace };
            if !namespace.is_empty() && !self.known.contains(namespace) {
                self.known.insert(namespace.clone());
            }
        }
        // `cluster-info dump` writes NAMESPACE/pods.json, also where there are none.
        let folder = path
            .parent()
            .and_then(Path::file_name)
            .filter(|_| path.file_stem().is_some_and(|it| it == "pods"));
        let folder = folder.map(|name| name.to_string_lossy().into_owned());
        let pods = contents.objects.iter().filter(|it| it.kind() == Kind::Pod);
        let namespaces: BTreeSet<&String> = pods.map(|pod| &pod.metadata().namespace).collect();
        match namespaces.len() {
            0 if !contents.listed_kinds.contains(&Kind::Pod) => self.known.extend(folder),
            0 => {
                self.of_one_namespace += 1;
                self.covered.extend(folder);
            }
            1 => {
                self.of_one_namespace += 1;
                self.covered.extend(namespaces.into_iter().cloned());
            }
            _ => self.of_several += 1,
        }
    }

    /// Only a dump of all namespaces would bother with the one that is always empty.
    pub fn may_be_partial(&self) -> bool {
        let is_whole = self.covered.contains("kube-public") && self.known.is_subset(&self.covered);
        self.of_one_namespace + self.of_several > 0 && !is_whole
    }

    pub fn sign(&self) -> Option<Sign> {
        (self.of_several == 0 && self.of_one_namespace > 1).then_some(Sign::ChosenNamespaces)
    }
}
