//! Finds the objects that only the pools being removed use.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value;

use super::contents::Contents;
use crate::autoscalers::cpa::Cpa;
use crate::change::plan::Plan;
use crate::change::{containers, install, priority_class};
use crate::objects::{
    ClusterRole, ClusterRoleBinding, ConfigMap, Kind, Metadata, ObjectRef, OwnerReference, PriorityClass,
    Reference, ResourceQuota, RoleBinding, Workload, raw,
};
use crate::pool::Pool;
use crate::pool::discovery::Pools;
use crate::pool::record::{Install, PendingPriorityClass, Record};
use crate::snapshot::{Inquiry, Known, Scope, Snapshot};
use crate::text::{self, Lines};

/// The kinds that hold a pod or a template of one.
const POD_KINDS: [Kind; 7] = [
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::CronJob,
    Kind::Job,
    Kind::ReplicaSet,
    Kind::Pod,
];

/// The PriorityClass that the AWS guide for HyperPod Spaces creates for its placeholders.
const GUIDE_PRIORITY_CLASS: &str = "overprovisioning-placeholder";

struct Search<'p, 'a> {
    plan: &'p mut Plan,
    snapshot: &'a Snapshot,
    going: BTreeSet<ObjectRef>,
}

/// All but the pools' own workloads, boosts and namespaces. The plan is told what is kept, and why.
pub fn find(
    plan: &mut Plan,
    pools: &Pools,
    own: &[&Pool],
    boosts: &[Workload],
) -> Result<BTreeSet<ObjectRef>> {
    let snapshot = pools.snapshot;
    let cpas: Vec<&Cpa> = own.iter().flat_map(|pool| &pool.cpas).collect();
    let workloads = own.iter().map(|pool| &pool.workload).chain(boosts);
    let workloads: Vec<ObjectRef> = workloads.map(Workload::reference).collect();
    let going = cpas.iter().map(|cpa| cpa.workload.reference()).chain(workloads.clone()).collect();
    let mut search = Search { plan, snapshot, going };

    let mut accounts = BTreeSet::new();
    for cpa in &cpas {
        let map = cpa.config_map();
        let readers =
            pools.cpas.iter().filter(|other| other.config_map() == map).map(|it| it.workload.reference());
        let readers: Vec<ObjectRef> = readers.filter(|reader| !search.going.contains(reader)).collect();
        let users =
            search.users_of(&map).map(|users| users.into_iter().chain(readers).collect::<BTreeSet<_>>());
        let holds_only_params = |config_map: &ConfigMap| {
            !config_map.data.is_empty()
                && config_map.data.keys().all(|key| matches!(key.as_str(), "linear" | "ladder"))
        };
        match snapshot.get::<ConfigMap>(&map.namespace, &map.name) {
            Ok(Some(config_map)) if !holds_only_params(config_map) => {
                search.keep(&map, "it holds other data than CPA's parameters")
            }
            _ => drop(search.take_unless_used(map, users.map(names).map_err(Into::into))),
        }
        let name = &cpa.workload.spec().service_account_name;
        let account = ObjectRef::new(Kind::ServiceAccount, &cpa.workload.metadata.namespace, name);
        accounts.extend((!matches!(name.as_str(), "" | "default")).then_some(account));
    }
    accounts.retain(|account| {
        let users = search.users_of_account(account);
        search.take_unless_used(account.clone(), users)
    });
    let namespaces =
        cpas.iter().flat_map(|cpa| [cpa.namespace(), &cpa.workload.metadata.namespace]).collect();
    search.take_access(&accounts, &namespaces)?;
    for (pool, config_map) in own.iter().filter_map(|pool| Some((pool, pool.config.config_map?))) {
        match config_map.data.keys().find(|key| *key != ConfigMap::POOL_KEY) {
            Some(key) => search.keep(&pool.config_map(), &format!("it also holds {key}")),
            None => drop(search.take_unless_used(pool.config_map(), Ok(Vec::new()))),
        }
    }

    for pool in own.iter().filter(|pool| pool.workload.metadata.label(Install::KEY).is_some()) {
        // An install that stopped halfway has no CPA to find these by.
        let access @ [account, ..] = &install::access_of(pool.namespace(), &pool.workload.metadata.name);
        if !pool.cpas.is_empty() || !search.users_of(account)?.is_empty() {
            continue;
        }
        for object in access {
            let found = snapshot.objects(object.kind, Scope::of(object))?;
            if found.iter().any(|it| containers::is_ours(&it.metadata().labels)) {
                let users =
                    if object.kind == Kind::ConfigMap { search.users_of(object) } else { Ok(Vec::new()) };
                search.take_unless_used(object.clone(), users.map(names).map_err(Into::into));
            }
        }
    }
    let classes: BTreeSet<&String> = own.iter().map(|pool| &pool.spec().priority_class_name).collect();
    for name in classes.into_iter().filter(|name| !name.is_empty() && !name.starts_with("system-")) {
        search.take_priority_class(pools, name)?;
    }
    search.going.retain(|object| !workloads.contains(object));
    Ok(search.going)
}

fn names(objects: impl IntoIterator<Item = ObjectRef>) -> Vec<String> {
    objects.into_iter().map(|object| object.to_string()).collect()
}

/// A quota works on without its class, so a failed read does not keep the class.
fn quotas_naming(snapshot: &Snapshot, class: &String) -> Vec<ObjectRef> {
    let names_it = |it: &&ResourceQuota| {
        it.spec.scope_selector.match_expressions.iter().any(|rule| rule.values.contains(class))
    };
    let quotas = snapshot.all::<ResourceQuota>();
    quotas
        .into_iter()
        .flatten()
        .filter(names_it)
        .map(|it| ObjectRef::of(Kind::ResourceQuota, &it.metadata))
        .collect()
}

impl Search<'_, '_> {
    /// Says whether the object goes.
    fn take_unless_used(&mut self, object: ObjectRef, users: Result<Vec<String>>) -> bool {
        let live = self.snapshot.inquire(Inquiry::Whole(object.clone())).map(Metadata::of_whole);
        let manager = live.ok().and_then(|it| {
            let built_in = it.label("kubernetes.io/bootstrapping").map(|_| "Kubernetes".to_owned());
            let is_going = |owner: &OwnerReference| {
                self.going.iter().any(|it| it.kind.name() == owner.kind && it.name == owner.name)
            };
            let manager =
                it.manager().filter(|manager| !manager.is_gitops() && !it.controller().is_some_and(is_going));
            built_in.or(it.helm().or(manager).map(|it| it.to_string()))
        });
        let reason = match (users, manager) {
            (Err(gap), _) => format!("others may use it ({gap})"),
            (Ok(users), _) if !users.is_empty() => format!("it is also used by {}", text::some_of(&users)),
            (_, Some(manager)) => format!("it is managed by {manager}"),
            _ => {
                self.going.insert(object);
                return true;
            }
        };
        self.keep(&object, &reason);
        false
    }

    /// Takes the PriorityClass `name`, and the temporary one that an interrupted `recreate-priorityclass` left for it.
    fn take_priority_class(&mut self, pools: &Pools, name: &String) -> Result<()> {
        let snapshot = self.snapshot;
        let [live, carrier] = [name.clone(), PendingPriorityClass::get_carrier_name(name)]
            .map(|name| snapshot.get::<PriorityClass>("", &name));
        let (live, carrier) = (live?, carrier?);
        let carrier = carrier.filter(|carrier| carrier.metadata.label(PendingPriorityClass::KEY).is_some());
        if live.is_none() && carrier.is_some() {
            let reason =
                format!("an interrupted change has left PriorityClass {name} deleted. Restore it first:");
            bail!(Lines::new(reason).with_command(&snapshot.warmpool(["recreate-priorityclass", name])));
        }
        for PriorityClass { metadata, global_default, .. } in live.into_iter().chain(carrier) {
            let object = ObjectRef::of(Kind::PriorityClass, metadata);
            // A custom resource can name it too, so no search shows that it is unused.
            if !containers::is_ours(&metadata.labels) && metadata.name != GUIDE_PRIORITY_CLASS {
                self.keep(
                    &object,
                    "neither `install` nor the AWS guide made it, so other workloads may use it",
                );
                continue;
            }
            let pool_users = pools.all.iter().filter(|pool| pool.spec().priority_class_name == *name);
            let quotas = quotas_naming(snapshot, name);
            let users = priority_class::other_users(pools, name).map(|mut users| {
                users.extend(pool_users.map(|pool| pool.workload.reference()).chain(quotas));
                let mut users = names(users.into_iter().filter(|user| !self.going.contains(user)));
                users.extend(global_default.then(|| "every pod that names no class".into()));
                users
            });
            self.take_unless_used(object, users.map_err(Into::into));
        }
        Ok(())
    }

    fn keep(&mut self, object: &ObjectRef, reason: &str) {
        self.going.remove(object);
        self.plan.note(format!("Keeps {object}: {reason}."));
    }

    /// The workloads and pods that stay, and run under this ServiceAccount or mount or name this ConfigMap.
    fn users_of(&self, object: &ObjectRef) -> Known<Vec<ObjectRef>> {
        let uses = |item: &Value| match object.kind {
            Kind::ConfigMap => {
                raw::config_maps_of(&item["spec"]).contains(&object.name.as_str())
                    || raw::words_of(&item["spec"])
                        .iter()
                        .any(|word| raw::mentions(word, &object.name).next().is_some())
            }
            _ => raw::values_under(&item["spec"], &["serviceAccountName"])
                .iter()
                .any(|name| **name == *object.name),
        };
        let lists = POD_KINDS
            .map(|kind| (kind, self.snapshot.inquire(Inquiry::WholeList(kind, object.namespace.clone()))));
        // Owners come before what they own, which counts as part of them.
        let (mut users, mut covered) = (Vec::new(), BTreeSet::new());
        for (kind, list) in lists {
            for item in list?.as_array().into_iter().flatten() {
                let metadata = Metadata::of_whole(item);
                let reference = ObjectRef::of(kind, &metadata);
                let is_covered = self.going.contains(&reference)
                    || metadata.controller().is_some_and(|it| covered.contains(&it.uid));
                let has_ended = metadata.is_deleting()
                    || matches!(item["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
                let is_user = !is_covered && !has_ended && uses(item);
                users.extend(is_user.then_some(reference));
                covered.extend((is_covered || is_user).then_some(metadata.uid));
            }
        }
        Ok(users)
    }

    /// A token Secret goes with its account, and lets a program outside the cluster use it.
    fn users_of_account(&self, account: &ObjectRef) -> Result<Vec<String>> {
        let (users, contents) = (self.users_of(account), Contents::of(self.snapshot, &account.namespace));
        let live = Metadata::of_whole(self.snapshot.inquire(Inquiry::Whole(account.clone()))?);
        let tokens = match contents {
            Ok(contents) => contents.tokens_of(account).map(ToString::to_string).collect(),
            // `install` makes none, and its role may not look.
            Err(_) if containers::is_ours(&live.labels) || live.name.is_empty() => Vec::new(),
            Err(error) => return Err(error),
        };
        Ok([names(users?), tokens].concat())
    }

    fn is_aggregated(&self, role: &ObjectRef) -> Known<bool> {
        let roles = self.snapshot.all::<ClusterRole>()?;
        let Some(own) = roles.iter().find(|it| it.metadata.name == role.name) else { return Ok(false) };
        let mut selectors = roles.iter().flat_map(|it| &it.aggregation_rule.cluster_role_selectors);
        Ok(selectors.any(|selector| selector.matches(&own.metadata.labels)))
    }

    /// The bindings that name only these accounts, and the roles that were made for those bindings.
    ///
    /// Any namespace can bind an account, so a RoleBinding is the CPA's own only in one of `namespaces`.
    fn take_access(&mut self, accounts: &BTreeSet<ObjectRef>, namespaces: &BTreeSet<&str>) -> Result<()> {
        if accounts.is_empty() {
            return Ok(());
        }
        let (local, wide) = (self.snapshot.all::<RoleBinding>(), self.snapshot.all::<ClusterRoleBinding>());
        let local = local?
            .into_iter()
            .map(|it| (ObjectRef::of(Kind::RoleBinding, &it.metadata), &it.subjects, &it.role_ref));
        let wide = wide?
            .into_iter()
            .map(|it| (ObjectRef::of(Kind::ClusterRoleBinding, &it.metadata), &it.subjects, &it.role_ref));
        let bindings: Vec<_> = (local.chain(wide))
            .map(|(binding, subjects, role)| {
                let role = match role.kind.as_str() {
                    "Role" => ObjectRef::new(Kind::Role, &binding.namespace, &role.name),
                    _ => ObjectRef::new(Kind::ClusterRole, "", &role.name),
                };
                (binding, subjects, role)
            })
            .collect();

        let is_own = |binding: &ObjectRef| {
            binding.namespace.is_empty() || namespaces.contains(binding.namespace.as_str())
        };
        for (binding, subjects, _) in bindings.iter().filter(|(binding, ..)| is_own(binding)) {
            let is_going = |subject: &&Reference| {
                let namespace =
                    if subject.namespace.is_empty() { &binding.namespace } else { &subject.namespace };
                subject.kind == "ServiceAccount"
                    && accounts.contains(&ObjectRef::new(Kind::ServiceAccount, namespace, &subject.name))
            };
            let (ours, others): (Vec<&Reference>, Vec<_>) = subjects.iter().partition(is_going);
            let others = others.iter().map(|it| format!("{} {}", it.kind, it.name)).collect();
            if !ours.is_empty() && !self.take_unless_used(binding.clone(), Ok(others)) {
                let named =
                    accounts.iter().filter(|account| ours.iter().any(|subject| subject.name == account.name));
                named.for_each(|account| self.keep(account, &format!("{binding}, which stays, names it")));
            }
        }
        for (binding, _, role) in &bindings {
            if !self.going.contains(binding) {
                continue;
            }
            let staying = bindings
                .iter()
                .filter(|(other, _, its_role)| its_role == role && !self.going.contains(other));
            let staying: Vec<String> = staying.map(|(other, ..)| other.to_string()).collect();
            let is_its_own = role.name == binding.name
                && role.namespace == binding.namespace
                && !role.name.starts_with("system:");
            if is_its_own && role.kind == Kind::ClusterRole && self.is_aggregated(role)? {
                self.keep(role, "other roles take their rules from it");
            } else if is_its_own || !staying.is_empty() {
                self.take_unless_used(role.clone(), Ok(staying));
            } else {
                self.keep(role, "it is not named like its binding, so it may be there for others");
            }
        }
        Ok(())
    }
}
