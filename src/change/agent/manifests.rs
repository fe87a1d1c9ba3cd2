//! The agent's objects, in the order in which they are created.

use crate::change::manifest;
use crate::objects::ZONE_LABEL;
use serde_json::{Value, json};

use super::access;
use crate::change::manifest::Manifest;
use crate::change::plan::Plan;
use crate::change::warning::Concern;
use crate::change::{containers, placement};
use crate::objects::{Kind, Metadata, Node, ObjectRef, PodSpec, Requirement, Selector};
use crate::pool::Pool;
use crate::pool::discovery::Pools;
use crate::pool::installed_agent::{AGENT, Follows};
use crate::scheduling::{self, affinity};
use crate::snapshot::{PastGap, Snapshot};

pub const PORT: u16 = 9464;
pub const NAME_LABEL: &str = "app.kubernetes.io/name";

pub fn is_own(metadata: &Metadata) -> bool {
    containers::is_ours(&metadata.labels) && metadata.label(NAME_LABEL) == Some(AGENT)
}

pub fn own(kind: Kind, namespace: &str, mut fields: Value) -> Manifest {
    fields["metadata"]["labels"][NAME_LABEL] = AGENT.into();
    match kind {
        Kind::Namespace => manifest::ours(ObjectRef::new(kind, "", namespace), fields),
        _ => manifest::ours(ObjectRef::new(kind, namespace, AGENT), fields),
    }
}

/// The namespace comes first.
pub fn all(
    pools: &Pools,
    followed: &[&Pool],
    limit: &Follows,
    home: &str,
    image: &str,
    pull_secrets: &[String],
    affinity: Value,
) -> Vec<Manifest> {
    let bind = |role: Kind| {
        json!({
            "roleRef": {"apiGroup": role.api().group, "kind": role, "name": AGENT},
            "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": AGENT}],
        })
    };
    let (mut cluster_role, mut cluster_binding) =
        (json!({"rules": access::cluster_rules()}), bind(Kind::ClusterRole));
    manifest::add_record(&mut cluster_role, limit);
    manifest::add_record(&mut cluster_binding, limit);
    let mut all = vec![
        own(
            Kind::Namespace,
            home,
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        ),
        own(Kind::ServiceAccount, home, json!({})),
        own(Kind::ClusterRole, "", cluster_role),
        own(Kind::ClusterRoleBinding, "", cluster_binding),
    ];
    for (namespace, rules) in access::local_rules(pools, followed, home) {
        all.extend([
            own(Kind::Role, &namespace, json!({"rules": rules})),
            own(Kind::RoleBinding, &namespace, bind(Kind::Role)),
        ]);
    }

    let labels = json!({NAME_LABEL: AGENT});
    let mut container = containers::container(pools.snapshot, "agent", image);
    container["securityContext"]["readOnlyRootFilesystem"] = true.into();
    container["args"] = json!(["agent", "run", format!("--listen=:{PORT}")]);
    container["ports"] = json!([{"name": "metrics", "containerPort": PORT}]);
    container["resources"] =
        json!({"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}});
    container["livenessProbe"] =
        json!({"httpGet": {"path": "/healthz", "port": "metrics"}, "periodSeconds": 30, "timeoutSeconds": 5});
    let pod = json!({
        "serviceAccountName": AGENT,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "affinity": affinity,
        "imagePullSecrets": Value::from_iter(pull_secrets.iter().map(|name| json!({"name": name}))),
        "containers": [container],
    });
    let scraping = json!({"prometheus.io/scrape": "true", "prometheus.io/port": PORT.to_string()});
    all.extend([
        own(Kind::Lease, home, json!({})),
        own(Kind::Service, home, json!({
            "metadata": {"annotations": scraping},
            "spec": {"selector": labels, "ports": [{"name": "metrics", "port": PORT, "targetPort": "metrics"}]},
        })),
        own(Kind::Deployment, home, json!({
            "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        })),
    ]);
    all
}

/// On a pool's node it would keep that node for good. Of each pool's rules, it breaks the one that leaves it the most nodes.
///
/// A rule that would leave it no node is dropped, so that no pool can keep the agent from running.
pub fn away_from(plan: &mut Plan, snapshot: &Snapshot, pools: &[&Pool]) -> Value {
    let nodes = snapshot.all::<Node>().known_part();
    let admitted = |rule: &Requirement| {
        let is_general = matches!(rule.key.as_str(), "kubernetes.io/os" | "kubernetes.io/arch" | ZONE_LABEL);
        (!is_general, nodes.iter().filter(|node| rule.matches(&node.metadata.labels)).count())
    };
    let has_node = |rules: &[Requirement]| {
        let matches_all = |node: &Node| rules.iter().all(|rule| rule.matches(&node.metadata.labels));
        nodes.iter().any(|node| matches_all(node) && scheduling::suits(&PodSpec::default(), node))
    };
    let mut rules = Vec::new();
    for pool in pools {
        for selector in affinity::label_selectors(pool.spec()) {
            let opposites = selector.requirements().iter().filter_map(Requirement::negated);
            let cause = match opposites.filter(|it| it.key != "kubernetes.io/os").max_by_key(admitted) {
                Some(rule) if rules.contains(&rule) => continue,
                Some(rule)
                    if has_node(&rules) && !has_node(&[&rules[..], std::slice::from_ref(&rule)].concat()) =>
                {
                    "selects every untainted node that is left"
                }
                Some(rule) => {
                    rules.push(rule);
                    continue;
                }
                None => "selects no nodes in particular",
            };
            plan.warn(
                Concern::AgentPlacement,
                format!("{} {cause}, so the agent may keep one of them from being released.", pool.path()),
            );
        }
    }
    if !has_node(&rules) {
        plan.warn(
            Concern::AgentPlacement,
            "No untainted node is outside the pools, so the agent stays Pending until there is one.".into(),
        );
    }
    json!(
        (!rules.is_empty())
            .then(|| json!({"nodeAffinity": placement::node_affinity(&[Selector::from_iter(rules)])}))
    )
}
