//! Renews the Lease by which the commands can tell that an agent runs.

use std::collections::BTreeSet;

use serde_json::json;

use super::manifests;
use crate::change::manifest;
use crate::change::plan::{Action, Edit};
use crate::objects::{Kind, Lease};
use crate::pool::heartbeat::{PATIENCE, Pass};
use crate::pool::installed_agent::{AGENT, InstalledAgent};
use crate::snapshot::{Known, Snapshot};

/// With [`MAX_FAILURE_LENGTH`], it keeps the record under the size limit of annotations.
const MAX_FAILURES: usize = 100;
const MAX_FAILURE_LENGTH: usize = 400;

/// Plans the renewal of each Lease that the commands believe: the installed agent's, or else one in each of
/// `pool_namespaces`. An agent for one namespace has its Lease there.
pub fn plan_renewals(
    snapshot: &Snapshot,
    pass: &Pass,
    pool_namespaces: &BTreeSet<String>,
) -> Vec<Known<Option<Action>>> {
    let renew_for_all = |namespace| vec![plan_renewal(snapshot, pass, namespace, "")];
    match (&pass.namespace, InstalledAgent::find(snapshot)) {
        (Some(namespace), _) => renew_for_all(namespace),
        (None, Ok(Some(agent))) => renew_for_all(agent.namespace),
        // The roles of release 0.2.0 do not let the agent read its binding. In a pod, this is its own namespace.
        (None, Err(error)) if error.is_forbidden() => renew_for_all(&snapshot.origin.namespace),
        (None, Err(error)) => vec![Err(error)],
        (None, Ok(None)) => pool_namespaces
            .iter()
            .map(|namespace| plan_renewal(snapshot, pass, namespace, &format!("{namespace}/")))
            .collect(),
    }
}

/// The Lease gets the failures of the pools whose path starts with `path_prefix`.
fn plan_renewal(
    snapshot: &Snapshot,
    pass: &Pass,
    namespace: &str,
    path_prefix: &str,
) -> Known<Option<Action>> {
    let failures = pass.failures.iter().filter(|(path, _)| path.starts_with(path_prefix)).take(MAX_FAILURES);
    let failures =
        failures.map(|(path, failure)| (path.clone(), format!("{failure:.MAX_FAILURE_LENGTH$}"))).collect();
    let pass = &Pass { failures, ..pass.clone() };
    let now = format!("{:.6}", snapshot.now());
    let Some(lease) = snapshot.get::<Lease>(namespace, AGENT)? else {
        let (object, mut manifest) =
            manifests::own(Kind::Lease, namespace, json!({"spec": {"renewTime": now}}));
        manifest::add_record(&mut manifest, pass);
        return Ok(Some(Action::Create { object, manifest, replaces: false }));
    };
    let old = Some(lease.spec.renew_time.as_str()).filter(|it| !it.is_empty());
    let has_followed_one =
        lease.spec.renew_time.parse().is_ok_and(|it| snapshot.now().duration_since(it) < PATIENCE);
    let pass = &Pass { single: pass.single && !has_followed_one, ..pass.clone() };
    let edits = Edit::record(&lease.metadata, Some(pass)).into_iter().chain([Edit::new(
        &["spec", "renewTime"],
        old,
        now,
    )]);
    Ok(Action::patch(Kind::Lease, &lease.metadata, edits))
}
