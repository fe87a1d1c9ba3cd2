//! What RBAC lets a workload's pods do. Anyone can copy a controller's command line, but not its permissions.

use crate::objects::{Kind, ObjectRef, Workload};
use crate::snapshot::{Access, Inquiry, Known, Snapshot};

/// Returns the namespace and name of the ServiceAccount that the pods of `workload` run under.
pub fn get_service_account(workload: &Workload) -> (String, String) {
    let name = Some(workload.spec().service_account_name.as_str()).filter(|name| !name.is_empty());
    (workload.metadata.namespace.clone(), name.unwrap_or("default").into())
}

/// Reviews one permission of the ServiceAccount of `workload`.
///
/// A review that is forbidden or left out is returned as an error but not noted, since any namespace can cause one.
pub fn review_access(
    snapshot: &Snapshot,
    workload: &Workload,
    verb: &'static str,
    object: &ObjectRef,
    subresource: &'static str,
) -> Known<bool> {
    let access =
        Access { account: Some(get_service_account(workload)), verb, object: object.clone(), subresource };
    match snapshot.ahead(|| snapshot.inquire(Inquiry::Access(access))) {
        Ok(is_allowed) => Ok(is_allowed == true),
        Err(error) if error.is_forbidden() || error.is_left_out() => Err(error),
        Err(error) => Err(snapshot.note(error)),
    }
}

/// Whether the flags of `workload` may be taken as those of a cluster-wide controller.
///
/// It must be in one of `system_namespaces`, or be allowed to update `kind` in the whole cluster. Input files and
/// the agent's metrics make no review, and lead to no write, so there the flags count.
pub fn is_cluster_controller(
    snapshot: &Snapshot,
    workload: &Workload,
    system_namespaces: &[&str],
    kind: Kind,
) -> bool {
    if system_namespaces.contains(&workload.metadata.namespace.as_str()) {
        return true;
    }
    match review_access(snapshot, workload, "update", &ObjectRef::new(kind, "", ""), "") {
        Ok(is_allowed) => is_allowed,
        Err(error) if error.is_forbidden() => {
            snapshot.aside(|| snapshot.note(error));
            false
        }
        Err(error) => error.is_left_out(),
    }
}
