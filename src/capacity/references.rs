//! The template and the access strategy that a Workspace names, found as the operator finds them.

use crate::objects::{Metadata, Reference, Workspace, WorkspaceSpec, WorkspaceTemplate};
use crate::snapshot::{Known, Snapshot};

/// With its template's defaults, which the operator's webhook may not have filled in.
pub fn settings_of(snapshot: &Snapshot, workspace: &Workspace) -> Known<WorkspaceSpec> {
    let (own, reference) = (workspace.spec.clone(), &workspace.spec.template_ref);
    if reference.name.is_empty() {
        return Ok(own);
    }
    let templates = snapshot.all::<WorkspaceTemplate>()?;
    Ok(match referred(templates, |it| &it.metadata, reference, &workspace.metadata.namespace) {
        Some(template) => own.with_defaults(&template.spec),
        None => own,
    })
}

/// In the namespace that the reference gives, else in `home`, else in the shared one, wherever that is.
pub fn referred<'a, T>(
    mut all: Vec<&'a T>,
    metadata: fn(&T) -> &Metadata,
    reference: &Reference,
    home: &str,
) -> Option<&'a T> {
    all.retain(|it| {
        metadata(it).name == reference.name
            && (reference.namespace.is_empty() || metadata(it).namespace == reference.namespace)
    });
    all.into_iter().max_by_key(|it| metadata(it).namespace == home)
}
