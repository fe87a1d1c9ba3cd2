//! What the installed agent may do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::autoscalers::cluster_autoscaler;
use crate::objects::{Kind, ObjectRef};
use crate::pool::discovery::Pools;
use crate::pool::installed_agent::AGENT;
use crate::pool::{Pool, boost};

/// The kinds that it reads only by name, or not at all.
const UNLISTED: [Kind; 10] = [
    Kind::ConfigMap,
    Kind::Lease,
    Kind::Service,
    Kind::ServiceAccount,
    Kind::ControllerRevision,
    Kind::CronJob,
    Kind::Role,
    Kind::RoleBinding,
    Kind::ClusterRole,
    Kind::ClusterRoleBinding,
];

/// Enough for `status` and `doctor`, but for logs.
pub fn cluster_rules() -> Vec<Value> {
    let mut by_group = BTreeMap::<&str, Vec<&str>>::new();
    for api in Kind::ALL.iter().filter(|kind| !UNLISTED.contains(kind)).map(|kind| kind.api()) {
        by_group.entry(api.group).or_default().push(api.plural);
    }
    let rule =
        |(group, plurals)| json!({"apiGroups": [group], "resources": plurals, "verbs": ["get", "list"]});
    let named = [
        named_rule(Kind::ConfigMap, &["get"], [cluster_autoscaler::STATUS_MAP]),
        named_rule(Kind::Lease, &["list"], [AGENT]),
        named_rule(Kind::ClusterRoleBinding, &["get"], [AGENT]),
        // Whether a CPA of another namespace may scale a pool. A review stores nothing.
        json!({"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}),
    ];
    by_group.into_iter().map(rule).chain(named).collect()
}

/// By namespace. Each rule that writes names its objects, so none lets the agent create anything.
pub fn local_rules(pools: &Pools, followed: &[&Pool], home: &str) -> BTreeMap<String, Vec<Value>> {
    let mut names = BTreeMap::<_, BTreeSet<String>>::new();
    let mut allow = |verbs: &'static [&'static str], object: ObjectRef| {
        names.entry((object.namespace, object.kind, verbs)).or_default().insert(object.name);
    };
    allow(&["get", "patch"], ObjectRef::new(Kind::Lease, home, AGENT));
    for pool in &pools.all {
        pool.cpas.iter().for_each(|cpa| allow(&["get"], cpa.config_map()));
        // Its metrics need the starts of a pool outside its limit too.
        if pool.config.config_map.is_some() && !followed.contains(&pool) {
            allow(&["get"], pool.config_map());
        }
    }
    for pool in followed {
        pool.parts().for_each(|part| allow(&["patch"], part));
        boost::slots(pool).for_each(|job| allow(&["patch", "delete"], job));
    }
    // RBAC cannot select by label, and a pool's ConfigMap may have any name.
    let list_config_maps = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]});
    let mut rules = BTreeMap::from_iter(
        followed.iter().map(|pool| (pool.namespace().to_owned(), vec![list_config_maps.clone()])),
    );
    for ((namespace, kind, verbs), mut names) in names {
        // A rule with no name would cover every object.
        names.retain(|name| !name.is_empty());
        if !names.is_empty() {
            rules.entry(namespace).or_default().push(named_rule(kind, verbs, names));
        }
    }
    rules
}

fn named_rule(kind: Kind, verbs: &[&str], names: impl serde::Serialize) -> Value {
    json!({"apiGroups": [kind.api().group], "resources": [kind.api().plural], "resourceNames": names, "verbs": verbs})
}
