//! What counts across namespaces, and what the agent is granted.

use serde_json::{Value, json};

use crate::agent::{serving, until_it_serves};
use crate::cluster::Cluster;
use crate::plugin::column;
use crate::proxy::{Fate, Proxy};
use crate::schedule::{NIGHT, NOON, OFFICE, Sizing, add_pool, at};
use crate::support::api::path_of;
use crate::support::objects::*;
use crate::support::until;
use crate::support::world::{World, autoscaler_status};

const AGENT: &str = "kubectl-warmpool-agent";
const INSTALL: &str = "agent install --image registry.example/agent:1 --yes";

fn may_agent_patch(cluster: &Cluster, namespace: &str, name: &str) -> bool {
    let account = format!("system:serviceaccount:kubectl-warmpool:{AGENT}");
    cluster.kubectl(&format!("auth can-i patch deployment/{name} -n {namespace} --as {account}")).code
        == Some(0)
}

#[test]
fn cpa_of_another_namespace_counts_only_while_rbac_lets_it_scale() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    let [cpa, config_map] = cpa("cpa", &["cpu"], "linear", json!({"nodesPerReplica": 10, "min": 2}));
    cluster.add([system_node(), config_map]);
    let cpa = cluster.add_ready(cpa.with(json!({"metadata": {"namespace": "scalers"}})));
    let list_patched = |plan: Value| column(&column(&plan["steps"], "object"), "name").to_string();
    let pause = "pause --dry-run=client -o json";
    assert!(!list_patched(cluster.run(pause).exits(0).json()).contains("cpa"));
    cluster.run("status").exits(0).says("is ignored, since its ServiceAccount may not scale the pool");
    cluster
        .run("doctor --only cpa-ignored,cpa-rbac")
        .exits(0)
        .says("Deployment scalers/cpa")
        .never_says("create role");

    let rules =
        json!([{"apiGroups": ["apps"], "resources": ["deployments/scale"], "verbs": ["get", "update"]}]);
    let account = json!({"kind": "ServiceAccount", "namespace": "scalers", "name": "cpa"});
    cluster.add(grant("overprovisioning/scale", account, rules));
    until("the permission", || cluster.pool_status("")["cpa"]["namespace"] == "scalers");
    cluster.run("doctor --only cpa-rbac").exits(1).says("cannot list nodes").never_says("create role");

    let proxy = Proxy::new(&cluster, |request| {
        if request.path.ends_with("/subjectaccessreviews") { Fate::Refuse(403) } else { Fate::Pass }
    });
    let plan =
        proxy.plugin(pause).run().exits(0).says("it is unknown whether its ServiceAccount may scale").json();
    assert!(!list_patched(plan).contains("cpa"));

    cluster.run("pause --yes").exits(0);
    assert_eq!([cluster.replicas(&pool), cluster.replicas(&cpa)], [0, 0]);
    proxy.plugin("resume --dry-run=client").run().exits(0).says("it stays stopped");
    cluster.run("resume --yes").exits(0);
    assert_eq!([cluster.replicas(&pool), cluster.replicas(&cpa)], [2, 1]);
}

#[test]
fn repeated_agent_install_keeps_its_limit_and_rbac_decides_what_it_can_do() {
    let cluster = Cluster::pristine();
    let manifest = add_pool(&cluster, Sizing::Plain).remove(0);
    cluster.add([system_node(), pool("other", 0, "1").with(json!({"metadata": {"namespace": "research"}}))]);
    cluster.run(&format!("{INSTALL} cpu")).exits(0);
    // Neither the pool nor the agent's Deployment holds the limit.
    cluster.delete(&manifest);
    cluster.delete(&object("apps/v1", "Deployment", &format!("kubectl-warmpool/{AGENT}")));
    cluster.run(INSTALL).exits(0).says("It is limited to overprovisioning/cpu");
    cluster
        .run("agent install overprovisioning/cpu research/other --dry-run")
        .exits(0)
        .says("research/other");
    until("the pods of the deleted pool", || cluster.pods_of(&manifest).is_empty());
    cluster.add_ready(manifest);
    cluster.delete(&object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", AGENT));
    cluster.run("agent install --yes").exits(0);
    until("the permission", || may_agent_patch(&cluster, NAMESPACE, "cpu"));
    assert!(!may_agent_patch(&cluster, "research", "other"));
    let account = format!("system:serviceaccount:kubectl-warmpool:{AGENT}");
    cluster.kubectl(&format!("auth can-i list configmaps -n research --as {account}")).exits(1);
    cluster.run(&format!("agent run --once --as {account}")).exits(0).never_says("forbidden");
    let agent = cluster.plugin(&format!("{} --as {account}", serving("200ms"))).spawn();
    until_it_serves(&agent, "warmpool_unread 0");
    drop(agent);
    at(&cluster, NOON, &format!("{OFFICE} other --dry-run"))
        .exits(0)
        .says("kubectl warmpool agent install overprovisioning/cpu research/other");

    at(&cluster, NOON, &format!("{OFFICE} cpu")).exits(0).never_says("may not");
    at(&cluster, NOON, "doctor cpu --only agent-blocked").exits(0);
    at(&cluster, NOON, "doctor cpu --only agent-absent")
        .says(&format!("kubectl describe deployment {AGENT} -n kubectl-warmpool"))
        .never_says("--image");
    cluster.delete(&object("rbac.authorization.k8s.io/v1", "RoleBinding", &format!("{NAMESPACE}/{AGENT}")));
    until("the revocation", || !may_agent_patch(&cluster, NAMESPACE, "cpu"));
    at(&cluster, NOON, "doctor cpu --only agent-blocked").exits(1).says("may not patch deployments cpu");
    at(&cluster, NOON, "status cpu").exits(0).says("fix: kubectl warmpool agent install");
}

#[test]
fn only_a_current_lease_of_the_agents_or_the_pools_namespace_counts() {
    let cluster = Cluster::new();
    add_pool(&cluster, Sizing::Plain);
    at(&cluster, NOON, OFFICE).exits(0);
    let is_running = || cluster.pool_status(&format!("--pretend-now {NOON}"))["agent"]["running"] == true;
    let build_lease = |namespace: &str, time: &str| {
        object("coordination.k8s.io/v1", "Lease", &format!("{namespace}/{AGENT}"))
            .with_spec(json!({"renewTime": time.replace('Z', ".000000Z")}))
    };
    cluster.add([
        build_lease("tenant", NOON),
        build_lease("kubectl-warmpool", NOON),
        build_lease(NAMESPACE, NIGHT),
    ]);
    assert!(!is_running());
    cluster.patch(&build_lease(NAMESPACE, NOON), &build_lease(NAMESPACE, NOON));
    assert!(is_running());
}

#[test]
fn pools_record_supplies_nothing_to_a_priority_class() {
    let cluster = Cluster::new();
    let forged = class("other", 1_000_000).with(json!({"globalDefault": true, "description": "forged"}));
    let record = json!({"version": 1, "class": forged, "ready": 0, "force": true});
    cluster.add([add_record(pool("cpu", 0, "1"), "changing-priority", "to_1000000", record)]);
    assert_eq!(cluster.pool_status("")["unfinished"][0]["finish"], Value::Null);
    cluster.run("recreate-priorityclass --yes").exits(2).says("give the new value");
    cluster.run("recreate-priorityclass --value -10 --yes").exits(0);
    let created = cluster.get(&placeholder_class());
    assert_eq!(
        json!([created["value"], created["globalDefault"], created["description"]]),
        json!([-10, null, null])
    );
    assert!(cluster.find(&path_of(&forged)).is_none());
}

#[test]
fn agent_leaves_a_workload_that_has_opted_out() {
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Plain).remove(0);
    at(&cluster, NIGHT, OFFICE).exits(0);
    at(&cluster, NIGHT, "boost --starts 1 --at 1h --until 1h --yes").exits(0);
    cluster
        .patch(&pool, &json!({"spec": {"replicas": 3}}).annotated(json!({"kubectl-warmpool/pool": "false"})));
    let write_count = cluster.writes().len();
    at(&cluster, "2027-03-25T23:00:00Z", "agent run --once").exits(2).says("not a pool");
    assert!(cluster.writes()[write_count..].iter().all(|write| write.contains("/leases")));
    at(&cluster, NIGHT, "resume cpu --yes").exits(0);
    assert_eq!(cluster.replicas(&pool), 3);
    at(&cluster, NIGHT, "doctor --only object-orphaned").exits(1).says("cpu-warmpool has no effect");
}

#[test]
fn helm_annotation_cannot_name_a_release_of_another_namespace() {
    let cluster = Cluster::new();
    let release =
        json!({"meta.helm.sh/release-name": "ingress", "meta.helm.sh/release-namespace": "kube-system"});
    cluster.add([placeholder_class(), pool("cpu", 0, "1").annotated(release)]);
    cluster.run("uninstall --yes").exits(2).says("helm uninstall RELEASE -n NAMESPACE").never_says("ingress");
}

#[test]
fn saved_input_prefers_the_cluster_autoscaler_of_a_system_namespace() {
    let build_autoscaler = |namespace: &str, replicas, cutoff: i32| {
        let container = json!({
            "name": "main",
            "image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0",
            "args": [format!("--expendable-pods-priority-cutoff={cutoff}")],
        });
        workload("Deployment", &format!("{namespace}/cluster-autoscaler"), replicas)
            .with_pod_spec(json!({"containers": [container]}))
    };
    for (system_cutoff, tenant_cutoff, exit_code) in [(-5000, 0, 0), (0, -5000, 1)] {
        let mut world = World::healthy();
        world.use_cluster_autoscaler(autoscaler_status(0, 2, "NoActivity"));
        world.add(build_autoscaler("kube-system", 1, system_cutoff));
        world.add(build_autoscaler("tenant", 5, tenant_cutoff));
        world.run("doctor --only priority-below-cutoff").exits(exit_code);
    }
}
