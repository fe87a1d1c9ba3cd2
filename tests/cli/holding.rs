//! A change holds, or says who will undo it, and its inverse leaves no trace.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::pause::Autoscaled;
use crate::plugin::{Plugin, Ran};
use crate::proxy::{Fate, Proxy};
use crate::support::api::path_of;
use crate::support::objects::*;

fn apply(cluster: &Cluster, flags: &str, objects: &[Value]) -> Ran {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    Plugin::kubectl(&format!("apply {flags} -f -"))
        .env("KUBECONFIG", cluster.plane().kubeconfig())
        .stdin(list.to_string())
        .run()
}

fn cron_job(path: &str, spec: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [container("bitnami/kubectl", "0")]}).with(spec);
    object("batch/v1", "CronJob", path)
        .with_spec(json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}))
}

/// What people wrote, without what a rollout or a new class must change.
fn settings(cluster: &Cluster, objects: &[Value]) -> Vec<Value> {
    let moving = json!({"metadata": {"uid": null, "creationTimestamp": null, "annotations": {"deployment.kubernetes.io/revision": null}}});
    cluster.declared(&Vec::from_iter(objects)).into_iter().map(|object| object.with(moving.clone())).collect()
}

#[test]
fn each_change_and_its_inverse_leave_the_objects_as_they_were_and_open_to_an_apply() {
    let cluster = Cluster::new();
    cluster.add_nodes(4);
    cluster.add([system_node(), workload("Deployment", "overprovisioning/unrelated", 0)]);
    let holder = container(PAUSE, "4").with(json!({"resources": {"limits": {"cpu": "6"}}}));
    let [cpa, map] = cpa("cpa", &["cpu"], "linear", json!({}));
    let chart = |formula: &Value, description: &str| {
        let pool = pool("cpu", 2, "4").with_spec(json!({"replicas": null, "strategy": {"type": "Recreate"}}));
        let class = placeholder_class().with(json!({"description": description}));
        [
            class,
            map.clone().with(json!({"data": null})).with(json!({"data": formula})),
            cpa.clone(),
            pool.with_pod_spec(json!({"containers": [holder]})),
        ]
    };
    let helm = "--server-side --field-manager helm";
    let linear = json!({"linear": "{\n  \"nodesPerReplica\": 10,\n  \"min\": 2,\n  \"max\": 3\n}\n"});
    let ladder = json!({"ladder": r#"{"nodesToReplicas": [[0, 2], [6, 3], [9, 5]]}"#});
    for (formula, there, back) in [
        (&linear, "pause", "resume"),
        (&linear, "scale --replicas 4", "scale --replicas 2"),
        (&linear, "set --max 7 --nodes-per-replica 8", "set --max 3 --nodes-per-replica 10"),
        (&linear, "set --requests cpu=5,memory=1Gi", "set --requests cpu=4,memory=0"),
        (&linear, "set --add-image a:1", "set --remove-image a:1"),
        (&linear, "set --image a:1", &format!("set --image {NOTEBOOK}")),
        (&linear, "recreate-priorityclass --value -10", "recreate-priorityclass --value -1000"),
        (&ladder, "scale --replicas 4", "scale --replicas 2"),
        (&ladder, "scale --replicas 1", "scale --replicas 2"),
    ] {
        let objects = chart(formula, "first");
        cluster.delete(&map);
        apply(&cluster, helm, &objects).exits(0);
        cluster.run("resume --wait").exits(0);
        let before = settings(&cluster, &objects);
        for command in [there, back] {
            cluster.run(&format!("{command} --yes")).exits(0);
            cluster.assert_nothing_owned();
        }
        cluster.run("resume --wait").exits(0);
        assert_eq!(settings(&cluster, &objects), before, "{there}");

        let key = formula.as_object().unwrap().keys().next().unwrap();
        let mut upgrade = chart(&json!({key: "{}"}), "second");
        upgrade[2]["spec"]["replicas"] = 2.into();
        upgrade[3]["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1".into();
        upgrade[3]["spec"]["template"]["spec"]["initContainers"][0]["image"] = "b:1".into();
        apply(&cluster, &format!("{helm} --dry-run=server"), &upgrade).exits(0);
    }
}

#[test]
fn an_apply_succeeds_during_a_pause_after_an_install_and_after_an_earlier_versions_change() {
    let cluster = Cluster::new();
    crate::install::add_platform(&cluster);
    cluster.run("install -n default --no-cpa --yes").exits(0);
    let manifests =
        cluster.run("install -n default --no-cpa --dry-run -o json").exits(0).never_says("warning").json();
    let class = manifests["items"][0].clone().with(json!({"description": "from Git"}));
    let pool = |replicas: i32| manifests["items"][1].clone().with_spec(json!({"replicas": replicas}));
    let flux = "--server-side --field-manager flux";
    apply(&cluster, flux, &[class, pool(1)]).exits(0);
    cluster.run("pause --yes").exits(0).says("is also written by flux");
    apply(&cluster, flux, &[pool(2)]).exits(0);
    cluster.run("resume --yes").exits(0);

    cluster.send(
        "PATCH",
        &format!("{}?fieldManager=kubectl-warmpool", path_of(&pool(0))),
        &json!({"spec": {"replicas": 5}}),
    );
    apply(&cluster, flux, &[pool(3)]).exits(1).says("conflict");
    cluster.patch(&pool(0), &json!({}).labelled(json!({"kustomize.toolkit.fluxcd.io/name": "apps"})));
    let doctor = || cluster.run("doctor --only ownership-left");
    doctor().exits(1).says("fix: kubectl warmpool resume default/warmpool");
    cluster.run("resume --yes").exits(0).says("give up our ownership");
    doctor().exits(0);
    apply(&cluster, flux, &[pool(3)]).exits(0);

    let failing =
        Proxy::new(&cluster, |request| if request.is_disowning() { Fate::Refuse(500) } else { Fate::Pass });
    failing
        .plugin("pause --yes")
        .run()
        .exits(2)
        .says("could not give up field ownership")
        .says("Step 1 of 2 is done");
    cluster.run("pause --yes").exits(0);
    cluster.assert_nothing_owned();
    cluster.run("uninstall --yes").exits(0);
}

#[test]
fn each_other_writer_is_named_with_how_to_stop_it() {
    let cluster = Cluster::new();
    let it = Autoscaled::new(&cluster);
    let plan = |command: &str| cluster.run(&format!("{command} --dry-run")).exits(0);
    let (pause, scale) = ("pause", "scale --replicas 1");
    plan(pause).never_says("warning");

    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "cpu"});
    let words = |words: Value| json!({"containers": [container("bitnami/kubectl", "0").with(json!({"args": words}))]});
    let script = object("v1", "ConfigMap", "overprovisioning/script")
        .with(json!({"data": {"run.sh": "yq '.name = \"cpa\"' | kubectl replace -f -"}}));
    cluster.add([
        script,
        cron_job("overprovisioning/similar", words(json!(["scale", "deploy/cpu-2"]))),
        cron_job("team/namesake", words(json!(["scale", "deploy/cpu"]))),
    ]);
    for (writer, command, named) in [
        (
            object("autoscaling/v2", "HorizontalPodAutoscaler", "overprovisioning/by-load")
                .with_spec(json!({"scaleTargetRef": target, "maxReplicas": 5})),
            scale,
            "kubectl delete hpa by-load -n overprovisioning",
        ),
        (
            object("keda.sh/v1alpha1", "ScaledObject", "overprovisioning/by-clock")
                .with_spec(json!({"scaleTargetRef": {"name": "cpu"}})),
            pause,
            "even up from 0, and will undo this change. To stop it: `kubectl annotate --overwrite scaledobject by-clock",
        ),
        (
            cron_job("ops/all", words(json!(["scale deploy --all -noverprovisioning"]))),
            pause,
            "CronJob ops/all",
        ),
        (cron_job("ops/ours", words(json!(["kubectl warmpool resume --all"]))), pause, "CronJob ops/ours"),
        (
            cron_job("ops/morning", words(json!(["scale", "deploy/cpu", "-n", NAMESPACE]))),
            pause,
            "kubectl patch cronjob morning -n ops",
        ),
        (
            cron_job(
                "overprovisioning/night",
                json!({"volumes": [{"name": "v", "configMap": {"name": "script"}}]}),
            ),
            scale,
            "CronJob overprovisioning/night can reach ConfigMap overprovisioning/cpa",
        ),
    ] {
        cluster.add([writer.clone()]);
        plan(command).says(named).never_says("similar").never_says("namesake");
        cluster.delete(&writer);
    }

    let write = |object: &Value, manager: &str, patch: Value| {
        drop(cluster.send("PATCH", &format!("{}?fieldManager={manager}", path_of(object)), &patch))
    };
    write(&it.params, "tuner", json!({"data": {"linear": r#"{"nodesPerReplica":11,"min":2}"#}}));
    plan(scale).says("ConfigMap overprovisioning/cpa is also written by tuner");
    plan(pause).never_says("tuner");

    let by_flux = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    write(&it.cpa, "kustomize-controller", json!({"metadata": {"labels": by_flux}}));
    plan(pause).says("spec.replicas: 0. Or suspend its sync first.").never_says("flux-system");

    // Argo CD renders the chart, and there is no release to uninstall.
    let rendered = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "warm", "app.kubernetes.io/managed-by": "Helm"}}});
    write(&it.pool, "argocd-controller", rendered.clone());
    plan(pause).says("managed by Argo CD (application warm)");
    plan("uninstall")
        .says("Argo CD (application warm), which may bring it back")
        .never_says("helm uninstall");
    write(&placeholder_class(), "helm", rendered);
    plan("recreate-priorityclass --value -10")
        .says("managed by Helm (release warm)")
        .says("must give value: -10");
}

#[test]
fn a_controller_that_undoes_a_pause_is_named_before_and_after() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    let (api, path) = (cluster.clone(), format!("{}?fieldManager=build-farm", path_of(&pool)));
    let poll = move || drop(api.send("PATCH", &path, &json!({"spec": {"replicas": 1}})));
    poll();
    let proxy = Proxy::new(&cluster, move |request| {
        if request.is_disowning() {
            poll();
        }
        Fate::Pass
    });
    (proxy.plugin("pause --yes").run().exits(2))
        .says("is also written by build-farm")
        .says("scaled back to 1 by build-farm")
        .never_says("same command");
}
