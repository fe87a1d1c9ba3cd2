//! Runs the agent in the cluster, or takes it out again.

mod access;
pub mod lease;
pub mod manifests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::choice::paths;
use super::conclusion::Conclusion;
use super::goal::Goal;
use super::manifest::{self, Manifest};
use super::plan::{Action, Edit, Plan};
use super::uninstall::namespace;
use super::warning::Concern;
use crate::objects::{Kind, Metadata, Namespace, ObjectRef, Selector, raw};
use crate::pool::Pool;
use crate::pool::boost::Boost;
use crate::pool::discovery::Pools;
use crate::pool::installed_agent::{AGENT, Follows, InstalledAgent};
use crate::pool::names::NamePath;
use crate::pool::record::Record;
use crate::snapshot::{AskAll, Inquiry, Known, PastGap, Scope, Snapshot};
use crate::text::{self, Lines};

const USUAL_NAMESPACE: &str = "kubectl-warmpool";
/// What `agent uninstall` deletes. The Deployment goes first, so that no pass runs with half its permissions, and
/// the ClusterRoleBinding last, since a rerun finds the agent's namespace by it.
const KINDS: [Kind; 8] = [
    Kind::Deployment,
    Kind::Service,
    Kind::Lease,
    Kind::RoleBinding,
    Kind::Role,
    Kind::ServiceAccount,
    Kind::ClusterRole,
    Kind::ClusterRoleBinding,
];
/// The kinds that the agent has outside its own namespace too.
const RBAC_KINDS: [Kind; 2] = [Kind::Role, Kind::RoleBinding];
/// What a repeat of `agent install` brings up to date.
const UPDATED: [&[&str]; 8] = [
    &["rules"],
    &["subjects"],
    &["metadata", "labels", Follows::KEY],
    &["metadata", "annotations", Follows::KEY],
    &["spec", "template", "spec", "containers"],
    &["spec", "template", "spec", "affinity"],
    &["spec", "template", "spec", "imagePullSecrets"],
    &["spec", "ports"],
];

/// What is left out stays as it is in the installed agent.
pub struct Request {
    pub namespace: Option<String>,
    pub image: Option<String>,
    pub pull_secrets: Vec<String>,
    /// Those that it may change. None means all.
    pub pools: Vec<NamePath>,
}

/// The plan, and every manifest whether or not its object exists.
pub fn install(snapshot: &Snapshot, request: &Request) -> Result<(Plan, Vec<Value>)> {
    let (pools, present) = (Pools::find(snapshot, None), present(snapshot, &RBAC_KINDS));
    let installed = InstalledAgent::find(snapshot);
    let cluster_role = snapshot.inquire(Inquiry::Whole(ObjectRef::new(Kind::ClusterRole, "", AGENT)));
    pools.all_anywhere()?;
    let installed = installed?;
    let current_namespace = installed.as_ref().map(|agent| agent.namespace);
    let namespace = request.namespace.as_deref().or(current_namespace).unwrap_or(USUAL_NAMESPACE);
    if let Some(other) = current_namespace.filter(|other| *other != namespace) {
        bail!("the agent is installed in namespace {other} already; leave out -n, or uninstall it first");
    }
    let deployment = snapshot.inquire(Inquiry::Whole(ObjectRef::new(Kind::Deployment, namespace, AGENT)))?;
    let earlier = &deployment["spec"]["template"]["spec"];
    let image = request
        .image
        .as_deref()
        .or(earlier["containers"][0]["image"].as_str())
        .context("give the agent's --image")?;
    let secrets = earlier["imagePullSecrets"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|it| it["name"].as_str().map(String::from));
    let secrets =
        if request.pull_secrets.is_empty() { secrets.collect() } else { request.pull_secrets.clone() };
    let remnants = [cluster_role?, deployment].map(Metadata::of_whole);
    let limit = choose_limit(&pools, installed.as_ref(), &remnants, &request.pools)?;
    let mut followed = Vec::from_iter(
        pools.all.iter().filter(|pool| limit.only.is_empty() || limit.only.contains(&pool.path())),
    );
    let mut plan = Plan::new(format!("Install the agent in namespace {namespace}"));
    let affinity = manifests::away_from(&mut plan, snapshot, &followed);
    let all = manifests::all(&pools, &followed, &limit, namespace, image, &secrets, affinity);
    let live_objects =
        all.iter().map(|(object, _)| snapshot.inquire(Inquiry::Whole(object.clone()))).ask_all()?;
    let mut all = Vec::from_iter(all.into_iter().zip(live_objects));

    let blocked = find_blocked_namespaces(snapshot, &all, namespace)?;
    for (name, cause) in &blocked {
        let is_followed = followed.iter().any(|pool| pool.namespace() == name);
        let concern = if is_followed { Concern::PoolFailed } else { Concern::NoAgent };
        plan.warn(concern, format!("The agent gets no permission in namespace {name}: {cause}"));
    }
    followed.retain(|pool| !blocked.contains_key(pool.namespace()));
    all.retain(|((object, _), _)| !blocked.contains_key(&object.namespace));
    all.iter().for_each(|(manifest, live)| create_or_update(&mut plan, manifest, live, image));
    for (object, metadata) in present?.into_iter().filter(|(object, _)| {
        all.iter().all(|((own, _), _)| own != object) && !blocked.contains_key(&object.namespace)
    }) {
        plan.add(Action::delete(object, &metadata.uid));
    }
    // A GitOps tool must not come to own, and one day prune, a namespace that is someone else's.
    if !all[0].1.is_null() && !manifests::is_own(&Metadata::of_whole(all[0].1)) {
        all.remove(0);
    }

    plan.note(match followed.is_empty() {
        true if limit.only.is_empty() => "There is no pool yet, so it may change none.".into(),
        true => format!("It is limited to {}, and there is no such pool now.", limit.only.join(", ")),
        false => format!("It may change {}, and does so only where you set a time.", paths(&followed)),
    });
    plan.note("Run this again when you add a pool, or a CPA to one.".into());
    for pool in pools.all.iter().filter(|it| it.is_timed() && !followed.contains(it)) {
        plan.warn(Concern::NoAgent, format!("{} needs an agent too, but is not among them.", pool.path()));
    }
    let logs = snapshot.kubectl(["logs", "-n", namespace, &format!("deployment/{AGENT}")]);
    plan.outcome.push(Conclusion::AgentInstalled { already: !plan.writes(), logs });
    Ok((plan, all.into_iter().map(|((_, manifest), _)| manifest).collect()))
}

/// Returns the pools that are named, or else the limit that the installed agent has.
///
/// If its ClusterRoleBinding has been deleted, the limit comes from the first of `remnants` that is its own.
fn choose_limit(
    pools: &Pools,
    installed: Option<&InstalledAgent>,
    remnants: &[Metadata],
    names: &[NamePath],
) -> Result<Follows> {
    const ADVICE: &str =
        "cannot tell which pools the installed agent is limited to; name them, or uninstall it first";
    let current = match (installed, remnants.iter().find(|metadata| manifests::is_own(metadata))) {
        (Some(agent), _) => agent.read_limit(pools.snapshot),
        (None, Some(remnant)) => Follows::read(remnant).map_err(Into::into),
        (None, None) => Ok(Some(Follows::default())),
    };
    if names.is_empty() {
        return current.context(ADVICE)?.context(ADVICE);
    }
    let current = current.ok().flatten().unwrap_or_default().only;
    let find_path = |name: &NamePath| {
        // A pool that is absent now can stay in the limit.
        if current.contains(&name.to_string()) {
            return Ok(name.to_string());
        }
        let mut fitting = pools.select(Some(name))?;
        fitting.retain(|pool| {
            name.kind().is_some() || name.namespace.as_deref().is_none_or(|it| it == pool.namespace())
        });
        pools.one(fitting).map(Pool::path)
    };
    let paths = names.iter().map(find_path).collect::<Result<BTreeSet<_>>>()?;
    Ok(Follows { only: paths.into_iter().collect() })
}

/// Finds the namespaces in which an object of `all` cannot be written, each with the cause.
///
/// That is an error in `agent_namespace` and for a cluster-scoped object. Any other namespace affects only itself.
fn find_blocked_namespaces(
    snapshot: &Snapshot,
    all: &[(Manifest, &Value)],
    agent_namespace: &str,
) -> Result<BTreeMap<String, String>> {
    let mut blocked = BTreeMap::new();
    let terminating =
        snapshot.all::<Namespace>()?.into_iter().filter(|namespace| namespace.metadata.is_deleting());
    let terminating = BTreeSet::from_iter(terminating.map(|namespace| &namespace.metadata.name));
    for ((object, manifest), live) in all {
        let metadata = Metadata::of_whole(live);
        let is_foreign =
            !manifests::is_own(&metadata) || !raw::is_part_of(&manifest["roleRef"], &live["roleRef"]);
        let cause = if metadata.is_deleting() || terminating.contains(&object.namespace) {
            format!("{object} is being deleted; wait until it is gone")
        } else if !live.is_null() && object.kind != Kind::Namespace && is_foreign {
            format!("{object} exists, and was not made by agent install")
        } else {
            continue;
        };
        ensure!(!object.namespace.is_empty() && object.namespace != agent_namespace, cause);
        blocked.insert(object.namespace.clone(), cause);
    }
    Ok(blocked)
}

/// Adds the step that creates the object, or that updates the fields of [`UPDATED`].
fn create_or_update(plan: &mut Plan, (object, manifest): &Manifest, live: &Value, image: &str) {
    if live.is_null() {
        return plan.add(Action::Create {
            object: object.clone(),
            manifest: manifest.clone(),
            replaces: false,
        });
    }
    let edit = |path: &[&str]| {
        let [old, mut new] =
            [live, manifest].map(|it| path.iter().fold(it, |value, part| &value[part]).clone());
        // Of the container, only the image is ours to keep up.
        if path.ends_with(&["containers"]) && old[0].is_object() {
            new = old.clone();
            new[0]["image"] = image.into();
        }
        (!raw::is_part_of(&new, &old)).then(|| Edit::new(path, old, new))
    };
    if object.kind != Kind::Namespace {
        plan.patch(object.kind, &Metadata::of_whole(live), UPDATED.into_iter().filter_map(edit));
    }
}

/// `namespace` is where to look if an interrupted install has left no ClusterRoleBinding.
pub fn uninstall(snapshot: &Snapshot, namespace: Option<&str>) -> Result<Plan> {
    let (pools, homes) = (Pools::find(snapshot, None), present(snapshot, &[Kind::Namespace]));
    let (installed, found) = (InstalledAgent::find(snapshot), present(snapshot, &KINDS));
    let (mut found, homes, mut plan) = (found?, homes?, Plan::new("Uninstall the agent".into()));
    let agent_namespace = installed?.map(|agent| agent.namespace).or(namespace).unwrap_or(USUAL_NAMESPACE);
    // Any namespace can hold a copy of the agent's labels.
    found.retain(|(object, _)| {
        RBAC_KINDS.contains(&object.kind)
            || ["", agent_namespace].contains(&object.namespace.as_str())
            || homes.iter().any(|(home, _)| home.name == object.namespace)
    });
    let wholes =
        found.iter().map(|(object, _)| snapshot.inquire(Inquiry::Whole(object.clone()))).ask_all()?;
    plan.backup = wholes.into_iter().rev().filter(|live| !live.is_null()).map(manifest::unowned).collect();
    found.iter().for_each(|(object, metadata)| plan.add(Action::delete(object.clone(), &metadata.uid)));
    let going = Vec::from_iter(found.into_iter().map(|(object, _)| object));
    for (home, metadata) in homes.into_iter().filter(|(_, metadata)| !metadata.is_deleting()) {
        let reason = snapshot.aside(|| namespace::reason_to_keep(snapshot, &home.name, &going));
        match reason.unwrap_or_else(|error| Some(format!("{error:#}"))) {
            Some(reason) => plan.note(format!("Keeps {home}: {reason}.")),
            None => {
                plan.backup.insert(0, manifest::unowned(snapshot.inquire(Inquiry::Whole(home.clone()))?));
                plan.wait(Goal::Vacated { namespace: home.name.clone(), but_for: going.clone() });
                plan.add(Action::delete(home.clone(), &metadata.uid));
                plan.wait(Goal::Gone([(home, metadata.uid.clone())].into()));
            }
        }
    }
    if !plan.writes() {
        plan.outcome
            .push(Conclusion::LeftAlone(Lines::new("There is nothing to remove: no agent is installed.")));
        return Ok(plan);
    }
    for pool in pools.all.iter().filter(|it| it.is_timed()) {
        let (path, size) = (pool.path(), text::count(pool.workload.replicas(), "replica"));
        let words = if pool.config.may_have_schedule() {
            vec!["schedule", &path, "--clear"]
        } else {
            vec!["resume", &path]
        };
        plan.warn(
            Concern::NoAgent,
            format!("Without an agent, {path} stays at {size} until you run `{}`.", snapshot.warmpool(words)),
        );
    }
    let boosts =
        pools.all.iter().flat_map(|pool| snapshot.aside(|| Boost::all_of(snapshot, pool)).known_part());
    for boost in boosts.filter(|it| it.terms.from.is_some()) {
        plan.warn(
            Concern::NoAgent,
            format!("Without an agent, boost {} is never started.", boost.job.metadata.path()),
        );
    }
    plan.outcome.push(Conclusion::Removed { pools: "the agent".into() });
    Ok(plan)
}

/// The agent's objects of these kinds.
fn present<'a>(snapshot: &'a Snapshot, kinds: &[Kind]) -> Known<Vec<(ObjectRef, &'a Metadata)>> {
    let scope = |kind| match kind {
        Kind::Namespace => Scope::all().labelled(Selector::equals(manifests::NAME_LABEL, AGENT)),
        _ => Scope::all().named(AGENT),
    };
    let all = kinds.iter().map(|kind| snapshot.objects(*kind, scope(*kind))).ask_all()?.concat();
    let own = all.into_iter().filter(|it| manifests::is_own(it.metadata()));
    Ok(own.map(|it| (ObjectRef::of(it.kind(), it.metadata()), it.metadata())).collect())
}
