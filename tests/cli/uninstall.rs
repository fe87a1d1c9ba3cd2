use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::faults::rerun_finishes;
use crate::install::inventory;
use crate::pause::Autoscaled;
use crate::proxy::{Fate, Proxy};
use crate::support::api::{name_of, path_of};
use crate::support::objects::*;
use crate::support::{crds, until};

fn namespace() -> Value {
    object("v1", "Namespace", NAMESPACE).labelled(json!({"purpose": "node-overprovisioning"}))
}

/// The AWS guide's pool, in a namespace of its own.
fn add_guide_pool(cluster: &Cluster) -> Autoscaled {
    if !exists(cluster, &namespace()) {
        cluster.add([namespace()]);
    }
    Autoscaled::new(cluster)
}

fn exists(cluster: &Cluster, object: &Value) -> bool {
    cluster.find(&path_of(object)).is_some()
}

#[test]
fn removes_the_guides_paused_pool_and_the_backup_has_its_original_replicas() {
    let cluster = Cluster::pristine();
    let before = inventory(&cluster);
    let it = add_guide_pool(&cluster);
    cluster
        .run("uninstall --dry-run")
        .exits(0)
        .says("2 nodes will be empty")
        .says("delete ClusterRoleBinding cpa");
    cluster.run("uninstall cpa --yes").exits(2).says("is not a pool");
    cluster.run("uninstall typo --yes").exits(0).says("the pools are overprovisioning/cpu");
    assert_eq!(cluster.writes(), [""; 0]);

    cluster.run("pause --yes").exits(0);
    let removed = cluster.run("uninstall --all --yes").exits(0);
    assert_eq!(inventory(&cluster), before);
    let saved = std::fs::read_to_string(removed.backup()).unwrap();
    assert!(!saved.contains("kubectl-warmpool/") && !saved.contains("uid"), "{saved}");
    cluster.kubectl(&format!("create -f {}", removed.backup().display())).exits(0);
    assert_eq!([cluster.replicas(&it.pool), cluster.replicas(&it.cpa)], [2, 1]);
    cluster.wait_ready(&it.pool, 2);
}

#[test]
fn a_namespace_survives_if_it_holds_anything_else_or_cannot_be_listed() {
    let cluster = Cluster::pristine();
    let it = add_guide_pool(&cluster);
    let keeps = |reason: &str| {
        cluster.run("uninstall --dry-run").exits(0).says(reason).never_says("delete Namespace")
    };
    let claim = object("v1", "PersistentVolumeClaim", "overprovisioning/data")
        .with_spec(json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}));
    let widget = object("example.com/v1", "Widget", "overprovisioning/mine");
    cluster.add([crds::minimal("example.com/v1", "Widget", "Namespaced")]);
    until("the CRD", || cluster.find("/apis/example.com/v1/widgets").is_some());
    cluster.add([widget.clone()]);
    until("discovery", || cluster.run("uninstall --dry-run").stdout.contains("Keeps Namespace"));
    keeps("it also holds Widget mine");
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "cpu", "uid": cluster.get(&it.pool)["metadata"]["uid"]});
    cluster.patch(&widget, &json!({"metadata": {"ownerReferences": [owner]}}));
    keeps("Keeps Widget mine: Deployment overprovisioning/cpu is the owner");
    cluster.delete(&widget);
    let account = object("v1", "ServiceAccount", "overprovisioning/default");
    for edit in
        [json!({"imagePullSecrets": [{"name": "registry"}]}), json!({}).annotated(json!({"role": "arn"}))]
    {
        cluster.patch(&account, &edit);
        keeps("a default ServiceAccount that has been edited");
        cluster.patch(&account, &json!({"imagePullSecrets": null, "metadata": {"annotations": null}}));
    }

    let no_secrets =
        Proxy::new(&cluster, |it| if it.path.ends_with("/secrets") { Fate::Refuse(403) } else { Fate::Pass });
    no_secrets
        .plugin("uninstall --dry-run")
        .run()
        .exits(0)
        .says("cannot read all that namespace")
        .never_says("delete Namespace");
    let broken = |group: &str| {
        let spec = json!({"group": group, "version": "v1", "service": {"namespace": "default", "name": "gone"}, "groupPriorityMinimum": 1, "versionPriority": 1});
        let service =
            object("apiregistration.k8s.io/v1", "APIService", &format!("v1.{group}")).with_spec(spec);
        cluster.add([service.clone()]);
        until("the broken API", || cluster.find("/apis").unwrap().to_string().contains(group));
        service
    };
    let (metrics, other) = (broken("metrics.k8s.io"), broken("broken.example.com"));
    keeps("broken.example.com");
    cluster.run("doctor").never_says("broken.example.com").never_says("error:");
    cluster.delete(&other);
    until("the API to go", || cluster.run("uninstall --dry-run").stdout.contains("delete Namespace"));
    cluster.delete(&metrics);

    // The claim arrives while the question is open.
    let asked = cluster.plugin("uninstall").on_terminal(100).answer("Go ahead?", "");
    cluster.add([claim.clone(), widget.clone()]);
    assert!(asked.answer("Go ahead?", "y\n").exits(2).contains("PersistentVolumeClaim data"));
    assert_eq!(cluster.writes(), [""; 0]);
    [&claim, &widget].iter().for_each(|object| cluster.delete(object));
    cluster.patch(&claim, &json!({"metadata": {"finalizers": null}}));

    // And then while the plan runs.
    let (api, late) = (cluster.clone(), [claim.clone(), widget.clone()]);
    let meanwhile = Proxy::new(&cluster, move |request| {
        if request.is_write() && request.path.contains("/priorityclasses/") {
            late.iter().for_each(|object| drop(api.create(object)));
        }
        Fate::Pass
    });
    meanwhile.plugin("uninstall --yes").run().exits(2).says("PersistentVolumeClaim data");
    for command in ["resume", "scale --replicas 1", "set --max 3"] {
        cluster.run(&format!("{command} --yes")).exits(2).says("is being uninstalled");
    }
    cluster.run("uninstall --yes").exits(0).says("it also holds PersistentVolumeClaim data, Widget mine");
    assert_eq!(
        [&claim, &widget, &it.pool, &it.cpa].map(|object| exists(&cluster, object)),
        [true, true, false, false]
    );
}

#[test]
fn keeps_what_others_use_and_leaves_helm_to_helm() {
    let cluster = Cluster::new();
    let first = cluster.add_ready_pool(2);
    let second = cluster.add_ready(pool("gpu", 2, "1"));
    let [cpa, map] =
        cluster.add_cpa(&["cpu", "gpu"], "linear", json!({"nodesPerReplica": 10, "min": 2, "max": 2}));
    let [account, role, binding] = cpa_access("cpa");
    let stranger =
        json!({"subjects": [{"kind": "User", "name": "stranger"}], "metadata": {"name": "stranger"}});
    cluster.add([
        binding.clone().with(stranger),
        workload("Deployment", "team/batch", 0).with_pod_spec(json!({"priorityClassName": CLASS})),
    ]);

    cluster.add([binding.clone().with(json!({"metadata": {"name": "view"}, "roleRef": {"name": "view"}}))]);
    cluster.run("pause cpu --yes").exits(0);
    cluster
        .run("uninstall cpu --yes")
        .exits(0)
        .says("Keeps Deployment overprovisioning/cpa: it also scales deployment/gpu");
    assert_eq!(
        [&first, &cpa, &map, &account].map(|object| exists(&cluster, object)),
        [false, true, true, true]
    );
    cluster.patch(&second, &json!({"spec": {"replicas": 1}}));
    until("CPA to go on scaling the other pool", || cluster.replicas(&second) == 2);

    let release = |name: Value| json!({"metadata": {"annotations": {"meta.helm.sh/release-name": name}, "labels": {"helm.toolkit.fluxcd.io/name": name}}});
    cluster.patch(&second, &release("hub".into()));
    cluster.run("uninstall --yes").exits(2).says("helm uninstall hub -n overprovisioning");
    cluster.patch(&second, &release(Value::Null));
    (cluster.run("uninstall --yes").exits(0))
        .says("Keeps ClusterRole cpa: it is also used by ClusterRoleBinding stranger")
        .says("Keeps ClusterRole view")
        .says("it is also used by Deployment team/batch");
    let left = [&cpa, &account, &binding, &role, &placeholder_class()].map(|object| exists(&cluster, object));
    assert_eq!(left, [false, false, false, true, true]);
}

#[test]
fn an_interrupted_uninstall_is_finished_by_a_rerun() {
    let cluster = Cluster::pristine();
    let ours =
        || inventory(&cluster).into_iter().filter(|it| it.contains("cpa") || it.contains(NAMESPACE)).count();
    rerun_finishes(
        &cluster,
        "uninstall --yes",
        10,
        || drop(add_guide_pool(&cluster)),
        |()| {
            // A namespace that is already being deleted needs no one to finish it.
            until("nothing to be left", || ours() == 0);
        },
    );
}

#[test]
fn what_the_pool_owns_stays_and_so_does_a_restored_backup() {
    for may_list_secrets in [true, false] {
        let cluster = Cluster::new();
        let it = Autoscaled::new(&cluster);
        let [account, role, _] = cpa_access("cpa");
        let set = cluster
            .list("/apis/apps/v1/replicasets")
            .into_iter()
            .find(|set| name_of(set).starts_with("cpu"))
            .unwrap();
        let owned_by = |owner: &Value| {
            let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner), "uid": cluster.get(owner)["metadata"]["uid"]});
            json!({"metadata": {"ownerReferences": [reference]}})
        };
        let secrets: Vec<Value> = [&it.pool, &set, &it.params, &role, &placeholder_class()]
            .iter()
            .enumerate()
            .map(|(index, owner)| {
                object("v1", "Secret", &format!("overprovisioning/owned-{index}")).with(owned_by(owner))
            })
            .collect();
        cluster.add(secrets.clone());
        cluster.patch(&it.params, &owned_by(&it.cpa));

        let proxy = Proxy::new(&cluster, move |it| {
            if it.path.ends_with("/secrets") && !may_list_secrets { Fate::Refuse(403) } else { Fate::Pass }
        });
        let removed = proxy.plugin("uninstall --yes").run().exits(0);
        assert_eq!(exists(&cluster, &account), !may_list_secrets, "it may have a token");
        // The role stays for as long as the account does, and so does what it owns.
        assert!(
            secrets.iter().all(|secret| cluster.get(secret)["metadata"]["ownerReferences"].is_null()
                || secret == &secrets[3])
        );
        until("the ReplicaSets to go", || cluster.list("/apis/apps/v1/replicasets").is_empty());
        assert!(!std::fs::read_to_string(removed.backup()).unwrap().contains("ownerReferences"));
        cluster.kubectl(&format!("create -f {}", removed.backup().display())).exits(0);
        cluster.wait_ready(&it.pool, 2);
        assert!(secrets.iter().chain([&it.params]).all(|object| exists(&cluster, object)));
        cluster
            .kubectl("delete clusterrole,clusterrolebinding,serviceaccount cpa -n overprovisioning")
            .exits(0);
    }
}

#[test]
fn whatever_something_else_refers_to_stays() {
    let cluster = Cluster::new();
    Autoscaled::new(&cluster);
    let idle = |kind: &str, spec: Value| workload(kind, "overprovisioning/other", 0).with_pod_spec(spec);
    let using = |fields: Value| json!({"containers": [container("app", "0").with(fields)]});
    let (map, account) =
        ("Keeps ConfigMap overprovisioning/cpa", "Keeps ServiceAccount overprovisioning/cpa");
    let projected =
        json!({"volumes": [{"name": "v", "projected": {"sources": [{"configMap": {"name": "cpa"}}]}}]});
    let key =
        json!({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "cpa", "key": "linear"}}}]});
    let token = json!({"type": "kubernetes.io/service-account-token"})
        .annotated(json!({"kubernetes.io/service-account.name": "cpa"}));
    let scope =
        json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [CLASS]}]});
    let [_, role, binding] = cpa_access("cpa");
    cluster.patch(&role, &json!({}).labelled(json!({"part": "yes"})));
    let subjects = json!([binding["subjects"][0], {"kind": "User", "name": "stranger"}]);
    for (user, kept) in [
        (idle("StatefulSet", projected), map),
        (idle("ReplicaSet", using(json!({"envFrom": [{"configMapRef": {"name": "cpa"}}]}))), map),
        (idle("Deployment", using(json!({"args": ["--settings=cpa"]}))), map),
        (pod("overprovisioning/bare", "0").with_spec(using(key)), map),
        (idle("ReplicaSet", json!({"serviceAccountName": "cpa"})), account),
        (object("v1", "Secret", "overprovisioning/token").with(token), account),
        (binding.with(json!({"metadata": {"name": "shared"}, "subjects": subjects})), account),
        (
            object("rbac.authorization.k8s.io/v1", "ClusterRole", "gatherer").with(
                json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]}}),
            ),
            "Keeps ClusterRole cpa",
        ),
        (idle("ReplicaSet", json!({"priorityClassName": CLASS})), "Keeps PriorityClass"),
        (
            object("v1", "ResourceQuota", "team/quota")
                .with_spec(json!({"hard": {"pods": "9"}, "scopeSelector": scope})),
            "Keeps PriorityClass",
        ),
    ] {
        until("the last one to go", || !cluster.run("uninstall --dry-run").stdout.contains(kept));
        cluster.create(&user);
        cluster.run("uninstall --dry-run").exits(0).says(kept).never_says(&kept.replace("Keeps", "delete"));
        cluster.delete(&user);
    }
}

#[test]
fn keeps_a_priority_class_and_a_config_map_that_were_not_made_for_the_pool() {
    let cluster = Cluster::new();
    let [cpa, config_map] = cpa("cpa", &["cpu"], "linear", json!({"nodesPerReplica": 10}));
    let kept =
        [class("low-priority", -5), config_map.with(json!({"data": {"linear": null, "mapRoles": "a"}}))];
    cluster.add(kept.clone());
    cluster.add([
        cpa.with_spec(json!({"replicas": 0})),
        pool("cpu", 0, "1").with_pod_spec(json!({"priorityClassName": "low-priority"})),
    ]);
    cluster
        .run("uninstall --yes")
        .exits(0)
        .says("neither `install` nor the AWS guide made it")
        .says("other data than CPA's");
    assert!(kept.iter().all(|object| exists(&cluster, object)));
}
