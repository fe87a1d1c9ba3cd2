//! A change touches only placeholders.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::pause::Autoscaled;
use crate::plugin::{Plugin, column};
use crate::scheduler_oracle::{pick, seeds};
use crate::support::api::{name_of, path_of};
use crate::support::objects::*;
use crate::support::until;

fn pausing(kind: &str, path: &str) -> Value {
    workload(kind, path, 1).with_pod_spec(json!({"containers": [container(PAUSE, "0")]}))
}

fn with_pod_labels(workload: Value, labels: Value) -> Value {
    workload.with_spec(json!({"template": {"metadata": {"labels": labels}}}))
}

fn claiming(path: &str, when: &str) -> Value {
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let spec =
        json!({"volumeClaimTemplates": [claim], "persistentVolumeClaimRetentionPolicy": {when: "Delete"}});
    // No volume is ever bound here, so only a pod that skips the scheduler runs.
    pausing("StatefulSet", path).with_spec(spec).with_pod_spec(json!({"nodeName": "warm-1"}))
}

/// One of each kind of look-alike, each with a random shape, class and place.
fn look_alikes(random: &mut Rng) -> Vec<Value> {
    let known = [
        json!({"app": "spaces-placeholder"}),
        json!({"run": "overprovisioning"}),
        json!({"component": "user-placeholder"}),
    ];
    let port = json!({"ports": [{"containerPort": 80}]});
    let volume = |source: Value| json!({"volumes": [json!({"name": "v"}).with(source)]});
    let more_than_room = [
        volume(json!({"hostPath": {"path": "/data"}})),
        volume(json!({"csi": {"driver": "disks.example"}})),
        volume(json!({"nfs": {"server": "files", "path": "/"}})),
        volume(json!({"persistentVolumeClaim": {"claimName": "data"}})).with(json!({"nodeName": "warm-1"})),
        json!({"containers": [container(PAUSE, "0").with(port.clone())]}),
        json!({"hostNetwork": true}),
        json!({"nodeName": "warm-1"}),
        json!({"initContainers": [{"name": "vpn", "image": "vpn", "restartPolicy": "Always"}]}),
        json!({"containers": [container(PAUSE, "0"), {"name": "server", "image": "nginx"}]}),
        json!({"containers": [container("nginx", "0").with(port)]}),
        json!({"containers": [container("python", "0").with(json!({"command": ["python", "train.py"]}))]}),
    ];
    let sleeper = container("busybox", "0").with(json!({"command": ["sleep", "infinity"]}));
    let mounting = json!({"containers": [container("dashboard", "0")], "volumes": [{"name": "v", "configMap": {"name": "cpa"}}]});
    let unsigned = [
        json!({"priorityClassName": "high"}),
        json!({}),
        json!({"priorityClassName": "batch", "containers": [container("trainer", "0")]}),
        json!({"priorityClassName": "batch", "containers": [sleeper]}),
    ];

    let mut count = 0;
    let mut blank = |random: &mut Rng| {
        count += 1;
        let path = format!("{}/like-{count}", pick(random, &[NAMESPACE, "team"]));
        // A pod on the Space's own node would spare `stop` its pause.
        let away = required_affinity(json!([term("kubernetes.io/hostname", "NotIn", &["warm-0"])]));
        pausing(pick(random, &["Deployment", "StatefulSet"]), &path).with_pod_spec(json!({"affinity": away}))
    };
    let mut all =
        vec![claiming("team/claiming", "whenScaled").with_pod_spec(json!({"priorityClassName": "batch"}))];
    for spec in more_than_room {
        let class = json!({"priorityClassName": pick(random, &[None, Some("batch"), Some("high")])});
        let labels = if random.bool() { pick(random, &known) } else { json!({}) };
        all.push(with_pod_labels(blank(random), labels).with_pod_spec(class).with_pod_spec(spec));
    }
    all.extend(unsigned.map(|spec| blank(random).with_pod_spec(spec)));
    let server = json!({"containers": [container("nginx", "0")]});
    all.push(with_pod_labels(blank(random), pick(random, &known)).with_pod_spec(server));
    let opted_out = blank(random).annotated(json!({"kubectl-warmpool/pool": "false"}));
    all.push(opted_out.with_pod_spec(json!({"priorityClassName": "batch"})));
    all.push(blank(random).with(json!({"metadata": {"namespace": NAMESPACE}})).with_pod_spec(mounting));
    all
}

#[test]
fn every_change_leaves_every_look_alike_unchanged_and_running() {
    for seed in seeds(2) {
        println!("seed {seed}");
        let cluster = Cluster::new().with_workspaces();
        let it = Autoscaled::new(&cluster);
        cluster.add([
            nodepool("spaces"),
            node_class(),
            template("shared/lab", "4"),
            class("high", 1000),
            class("batch", -2000),
        ]);
        let bystanders = look_alikes(&mut Rng::with_seed(seed));
        cluster.add(bystanders.clone());
        bystanders.iter().for_each(|bystander| cluster.wait_ready(bystander, 1));
        let state = || {
            let running = |pod: &Value| {
                assert!(
                    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
                );
                pod["metadata"]["uid"].clone()
            };
            let pods: Vec<Value> =
                bystanders.iter().flat_map(|it| cluster.pods_of(it)).map(|it| running(&it)).collect();
            let claims = cluster.list("/api/v1/persistentvolumeclaims");
            (cluster.declared(&bystanders.iter().chain(&claims).collect::<Vec<_>>()), pods)
        };
        let before = state();
        assert_eq!(column(&cluster.run("status -o json").json()["pools"], "name"), json!(["cpu"]));

        let run = |command: &str, code: i32| {
            let ran = cluster.run(&format!("{command} --yes")).exits(code);
            assert_eq!(state(), before, "after {command}:\n{}", ran.stderr);
        };
        let stop = |name: &str, flags: &str| {
            cluster.add([workspace(&format!("team/{name}"), "1", Some("warm-0"))]);
            until("the Space", || {
                cluster
                    .pods()
                    .iter()
                    .any(|pod| name_of(pod).contains(name) && pod["status"]["phase"] == "Running")
            });
            run(&format!("stop {name} {flags}"), 0);
        };
        for command in [
            "pause --all",
            "resume --all --wait",
            "scale --replicas 1 --wait",
            "scale --replicas 2 --wait",
            "set --requests cpu=5 --image other:1 --max 3",
            "recreate-priorityclass --value -10",
            "install more --nodepool spaces --requests cpu=1 --replicas 1 --wait",
        ] {
            run(command, 0);
        }
        let is_outranked = bystanders
            .iter()
            .flat_map(|it| cluster.pods_of(it))
            .any(|pod| pod["spec"]["priority"] == -2000 && pod["spec"]["nodeName"] == "warm-1");
        run("verify cpu", if is_outranked { 2 } else { 0 });
        for bystander in &bystanders {
            run(
                &format!(
                    "{} {}",
                    pick(&mut Rng::new(), &["pause", "uninstall", "set --image x"]),
                    name_of(bystander)
                ),
                2,
            );
        }
        run("recreate-priorityclass batch --value -3000 --force", 2);
        stop("first", "");
        assert_eq!(cluster.replicas(&it.pool), 0);
        run("resume --all --wait", 0);
        stop("second", "--keep-warm");
        run("uninstall --all", 0);
        assert!(cluster.find(&path_of(&it.pool)).is_none() && cluster.find(&path_of(&it.params)).is_some());
    }
}

#[test]
fn a_candidate_is_named_with_what_it_lacks_and_its_command_adopts_it() {
    let cluster = Cluster::new();
    let sleeping = json!({"priorityClassName": "low", "containers": [container("busybox", "1").with(json!({"command": ["sh", "-c", "sleep 1d"]}))]});
    let job = object("batch/v1", "Job", "a/spare")
        .with_pod_spec(sleeping.clone().with(json!({"restartPolicy": "Never"})));
    let puller =
        with_pod_labels(pausing("DaemonSet", "a/puller"), json!({"component": "continuous-image-puller"}));
    cluster.add([
        class("low", -10),
        warm_node("warm-0", 8),
        pausing("Deployment", "a/keeper"),
        workload("Deployment", "a/sleeper", 1).with_pod_spec(sleeping.clone()),
        workload("ReplicaSet", "a/bare", 1).with_pod_spec(sleeping),
        puller.with_spec(json!({"replicas": null})).with_pod_spec(json!({"priorityClassName": "low"})),
        job,
    ]);
    let status = cluster.run("status -o json").exits(0).json();
    assert_eq!(
        (&status["pools"], column(&status["candidates"], "name")),
        (&json!([]), json!(["keeper", "sleeper", "spare", "bare"]))
    );
    assert_eq!(
        column(&status["candidates"], "kind"),
        json!(["Deployment", "Deployment", "Job", "ReplicaSet"])
    );
    assert_eq!(
        status["candidates"][0]["reason"],
        "its priority 0 is not below 0, that of a pod with no class"
    );
    cluster.run("doctor").says("a/sleeper is not a pool: it only sleeps");
    cluster.run("pause --yes").exits(2).says("a/keeper is not a pool");
    cluster.run("pause --all --yes").exits(0).says("No pool found");
    assert_eq!(cluster.writes(), [""; 0]);

    let saved = cluster.run("snapshot").stdout;
    let offline = Plugin::new("status -o json --from-file -").stdin(saved).run().exits(0).json();
    assert_eq!(offline["candidates"], status["candidates"]);

    cluster.kubectl(&status["candidates"][1]["adopt"].as_str().unwrap()["kubectl ".len()..]).exits(0);
    let status = cluster.run("status -o json").exits(0).json();
    assert_eq!(
        [column(&status["pools"], "name"), column(&status["candidates"], "name")],
        [json!(["sleeper"]), json!(["keeper"])]
    );
}

#[test]
fn with_the_classes_unreadable_a_pause_image_alone_decides_nothing() {
    let cluster = Cluster::new();
    cluster.add([
        class("low", -10),
        pausing("Deployment", "a/seats").with_pod_spec(json!({"priorityClassName": "low"})),
    ]);
    cluster.allow("half", "half", json!([{"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["*"]}]));
    cluster
        .run("status --as half --min-warm-starts 1")
        .exits(2)
        .says("its priority is unknown")
        .never_says("No pool found");
    cluster.run("pause --all --yes --as half").exits(2).says("cannot read priorityclasses");
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn what_an_earlier_version_paused_can_be_resumed_and_is_then_left_alone() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(1);
    let record = r#"{"at":"2027-01-02T10:00:00Z","by":"admin","replicas":1,"version":1}"#;
    let paused = |path: &str, replicas: i32| {
        let vpn = json!({"initContainers": [{"name": "vpn", "image": "vpn", "restartPolicy": "Always"}]});
        (pausing("Deployment", path).with_pod_spec(vpn).with_spec(json!({"replicas": replicas})))
            .labelled(json!({"kubectl-warmpool/paused-replicas": "1"}))
            .annotated(json!({"kubectl-warmpool/paused-replicas": record}))
    };
    // The second one's owners have scaled it up again by hand.
    let [down, up] = [paused("net/down", 0), paused("net/up", 2)].map(|it| cluster.add_ready(it));
    cluster
        .run("status")
        .says("listed only so that it can be resumed")
        .says("run: kubectl warmpool resume net/up");
    for command in
        ["pause up", "uninstall up", "uninstall down", "set up --requests cpu=1", "scale up --replicas 1"]
    {
        cluster.run(&format!("{command} --yes")).exits(2).says("is not a pool");
    }
    cluster.run("pause --all --yes").exits(0);
    cluster.run("uninstall --all --yes").exits(0);
    assert_eq!((cluster.find(&path_of(&pool)), cluster.replicas(&down), cluster.replicas(&up)), (None, 0, 2));

    cluster.run("resume --all --yes --wait").exits(0);
    assert_eq!([cluster.replicas(&down), cluster.replicas(&up)], [1, 2]);
    cluster.run("status").says("No pool found").never_says("net/");
}

#[test]
fn even_an_annotated_pool_keeps_its_claims() {
    let cluster = Cluster::new();
    cluster.add_nodes(2);
    let marked = |workload: Value| {
        workload.annotated(json!({"kubectl-warmpool/pool": "true"})).with_spec(json!({"replicas": 2}))
    };
    let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claiming("a/b", "whenScaled")["spec"]["volumeClaimTemplates"][0]["spec"]}}});
    cluster.add([
        marked(claiming("a/scaled", "whenScaled")),
        marked(claiming("a/deleted", "whenDeleted")),
        marked(pausing("Deployment", "a/scratch").with_pod_spec(json!({"volumes": [scratch]}))),
    ]);
    until("a pod with a claim", || cluster.pods().iter().any(|pod| name_of(pod).starts_with("scratch")));
    for command in [
        "pause scaled",
        "scale scaled --replicas 1",
        "uninstall scaled",
        "uninstall deleted",
        "pause scratch",
        "set scratch --add-image a:1",
    ] {
        cluster.run(&format!("{command} --yes")).exits(2).says("would delete").says("claim");
    }
    assert_eq!(cluster.writes(), [""; 0]);
    cluster
        .run("pause --all --yes")
        .exits(2)
        .says("a/scaled is left as it is")
        .says("a/scratch is left as it is");
    assert!(
        cluster.writes().iter().all(|write| write.contains("/statefulsets/deleted?")),
        "{:?}",
        cluster.writes()
    );
    cluster.run("pause deleted --yes").exits(0).says("already paused");
}

#[test]
fn a_cpa_beside_other_containers_is_never_stopped_or_deleted() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add_ready_pool(2);
    let [cpa, params] = cpa("cpa", &["cpu"], "linear", json!({"nodesPerReplica": 10, "min": 2}));
    let scaler = cpa["spec"]["template"]["spec"]["containers"][0].clone();
    let for_dns = scaler
        .clone()
        .with(json!({"name": "dns", "command": ["/cpa", "--target=deployment/dns", "--configmap=dns"]}));
    cluster.add([system_node(), params, workspace("team/notebook", "1", Some("warm-0"))]);
    for spec in [
        json!({"containers": [scaler, container("server", "0")]}),
        json!({"containers": [for_dns, scaler]}),
        json!({"containers": [container("server", "0")], "initContainers": [scaler.clone().with(json!({"restartPolicy": "Always"}))]}),
    ] {
        let shared = cluster.add_ready(cpa.clone().with_pod_spec(spec));
        for command in ["pause", "scale --replicas 0", "stop notebook", "uninstall"] {
            cluster.run(&format!("{command} --yes")).exits(2).says("runs beside other containers");
        }
        cluster.delete(&shared);
    }
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn a_config_map_that_also_sizes_a_real_workload_is_not_edited() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add([workload("Deployment", "overprovisioning/dns", 1)]);
    cluster.add_cpa(&["cpu", "dns"], "linear", json!({"nodesPerReplica": 10}));
    for command in ["scale --replicas 2", "set --max 4"] {
        cluster.run(&format!("{command} --yes")).exits(2).says("deployment/dns, which is not a pool");
    }
    assert_eq!(cluster.writes(), [""; 0]);
}
