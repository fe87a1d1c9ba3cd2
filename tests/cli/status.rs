use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::{Plugin, column};
use crate::proxy::{Fate, Proxy};
use crate::support::objects::*;
use crate::support::stand_ins::{LINGER, PULLS};
use crate::support::{eventually, hyperpod, until};

#[test]
fn kubectl_shows_the_demo_cluster_within_a_hundred_columns() {
    let cluster = Cluster::pristine().with_workspaces();
    hyperpod::create_platform(&cluster);
    hyperpod::create_pool_and_users(&cluster);

    let shown = (cluster.kubectl("warmpool status").exits(0))
        .says("overprovisioning/spaces-placeholder-cpu: 9 warm starts")
        .says("may be cold: hyperpod-i-0d4960fa2be73c815 is still pulling and has free room")
        .says("workspacetemplate/jupyter-k8s-shared/jupyterlab (cpu 8, memory 32Gi)")
        .says("START WARM NEXT us-west-2a us-west-2b jupyterlab 9 may be cold 4 5")
        .says("2/3 ready, class overprovisioning-placeholder (-1000)")
        .says("floor 3, ceiling 5, target 3")
        .says("cpu 192 of 480, room for 6 more nodes")
        .says("DISKPRESSURE TAINTS")
        .says("hyperpod-i-0c83e5b1d7a92f640 warm 5 ▒······· present us-west-2b False [1]")
        .says("[1] sagemaker.amazonaws.com/node-health-status=Schedulable:NoSchedule")
        .never_says("Not checked");
    assert!(
        shown.stdout.lines().all(|line| line.chars().count() <= 100 && !line.contains('\x1b')),
        "{}",
        shown.stdout
    );
    cluster.run("status -o wide").exits(0).says("ml.m5.12xlarge 1 8500m+8/47810m");
    assert_eq!(cluster.writes(), [""; 0]);

    let yaml: Value = serde_saphyr::from_str(&cluster.run("status -o yaml").exits(0).stdout).unwrap();
    assert_eq!(yaml, cluster.run("status -o json").json());
}

#[test]
fn running_placeholders_on_nodes_without_room_give_no_warm_start() {
    let cluster = Cluster::new();
    cluster.add_nodes(2);
    cluster.add([placeholder_class(), template("shared/lab", "4")]);
    cluster.add_ready(pool("cpu", 2, "1"));
    cluster.add([pod_on("warm-0", "team/a", "5"), pod_on("warm-1", "team/b", "5"), pod("team/next", "4")]);

    let pool = cluster.pool_status("");
    assert_eq!([&pool["desired"], &pool["ready"], &pool["warmStarts"]], [2, 2, 0]);
    assert_eq!((&pool["nextStart"], &pool["waiting"]), (&json!("waits"), &json!(["team/next"])));
    assert_eq!(pool["nodes"][0]["reason"], "too little cpu (needs 4, has 3)");
    assert_eq!(cluster.pool_status("--requests cpu=3")["warmStarts"], 2);

    cluster.run("status --min-warm-starts 1").exits(1).says("fewer than");
    cluster.run("status --min-warm-starts 2 --requests cpu=3").exits(0);
}

#[test]
fn each_node_gets_the_first_state_that_applies() {
    let cluster = Cluster::new();
    let crowded: Vec<String> = (0..50).map(|index| format!("other:{index}")).collect();
    let crowded = images(&crowded.iter().map(String::as_str).collect::<Vec<_>>());
    cluster.add([
        placeholder_class(),
        node("b-pulling", 8).annotated(json!({PULLS: "slow"})),
        node("c-failing", 8).annotated(json!({PULLS: "fail"})),
    ]);
    let pool = pool("cpu", 2, "4");
    cluster.create(&pool);
    until("both pulls", || {
        cluster.pods_of(&pool).iter().filter(|pod| pod["status"]["startTime"].is_string()).count() == 2
    });
    let leaving = cluster
        .create(&warm_node("j-deleting", 8).with(json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    cluster.delete(&leaving);
    cluster.add([
        node("a-unlisted", 8).with(json!({"status": {"images": crowded}})),
        node("d-cold", 8),
        warm_node("e-small", 2),
        warm_node("f-cordoned", 8).with_spec(json!({"unschedulable": true})),
        warm_node("g-down", 8).with(conditions(false, false)),
        warm_node("h-disk", 8).with(conditions(true, true)),
        warm_node("i-tainted", 8).with_spec(json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]})),
        warm_node("outside", 8).labelled(json!({NODEPOOL: "other"})),
    ]);

    let status = cluster.pool_status("");
    let nodes = &status["nodes"];
    let blocked = ["blocked"; 5];
    assert_eq!(
        column(nodes, "state"),
        json!([["warm", "warming", "cold", "cold", "full"], blocked].concat())
    );
    assert_eq!(column(nodes, "warmStarts"), json!([2, 0, 0, 0, 0, 0, 0, 0, 0, 0]));
    assert_eq!(
        [&nodes[0]["image"], &nodes[1]["image"], &nodes[4]["image"]],
        ["unknown", "absent", "present"]
    );
    assert!(nodes[2]["reason"].as_str().unwrap().contains("ImagePullBackOff"));
    let reasons =
        ["cordoned", "not Ready", "DiskPressure", "taint gpu:NoSchedule is not tolerated", "being deleted"];
    assert_eq!(column(nodes, "reason").as_array().unwrap()[5..], reasons);
    assert_eq!(
        (&nodes[7]["diskPressure"], &nodes[8]["taints"]),
        (&json!(true), &json!([{"key": "gpu", "value": "", "effect": "NoSchedule"}]))
    );
    assert_eq!(status["nextStart"], "may-be-cold");

    let narrowed = cluster.pool_status("-l 'kubernetes.io/hostname in (d-cold, outside)'");
    assert_eq!((column(&narrowed["nodes"], "name"), &narrowed["warmStarts"]), (json!(["d-cold"]), &json!(0)));
    assert!(
        !cluster
            .requests()
            .iter()
            .any(|request| request.contains("nodeName%3Doutside") || request.ends_with("/pods?limit=500"))
    );
}

#[test]
fn finds_published_pools_and_nothing_else() {
    let cluster = Cluster::new();
    let with_labels = |kind, path, labels| {
        workload(kind, path, 0)
            .with_spec(json!({"template": {"metadata": {"labels": labels}}}))
            .with_pod_spec(json!({"priorityClassName": "batch", "containers": [container("app", "0").with(json!({"command": ["sleep", "1d"]}))]}))
    };
    let pausing = |kind, path| {
        with_labels(kind, path, json!({})).with_pod_spec(json!({"containers": [container(PAUSE, "0")]}))
    };
    cluster.add([
        with_labels("Deployment", "a/aws", json!({"app": "spaces-placeholder"})),
        with_labels(
            "Deployment",
            "a/codecentric",
            json!({"app.kubernetes.io/name": "cluster-overprovisioner-op"}),
        ),
        with_labels(
            "Deployment",
            "a/deliveryhero",
            json!({"app.cluster-overprovisioner/deployment": "default"}),
        ),
        with_labels("Deployment", "a/faq", json!({"run": "overprovisioning"})),
        with_labels("Deployment", "a/i2c", json!({"component": "node-placeholder"}))
            .with_pod_spec(json!({"priorityClassName": null, "containers": [container(PAUSE, "0")]})),
        with_labels("StatefulSet", "b/jupyterhub", json!({"component": "user-placeholder"})),
        with_labels("Deployment", "b/kubernetes", json!({"app.kubernetes.io/name": "capacity-placeholder"})),
        workload("Deployment", "b/marked", 0).annotated(json!({"kubectl-warmpool/pool": "true"})),
        pausing("Deployment", "b/pause"),
        pausing("Deployment", "c/opted-out").annotated(json!({"kubectl-warmpool/pool": "false"})),
        pausing("DaemonSet", "c/puller"),
        class("batch", -2000),
        workload("Deployment", "c/batch", 0).with_pod_spec(json!({"priorityClassName": "batch"})),
        object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "c/spare")
            .with_spec(json!({"replicas": 2, "podTemplateRef": {"name": "t"}})),
        warm_node("shared", 8),
    ]);

    let status = cluster.run("status -o json").exits(0).json();
    let names =
        ["aws", "codecentric", "deliveryhero", "faq", "i2c", "jupyterhub", "kubernetes", "marked", "pause"];
    assert_eq!(column(&status["pools"], "name"), json!(names));
    assert_eq!(
        column(&status["pools"], "warmStarts"),
        json!([1; 9].to_vec()),
        "a start that requests nothing counts once a node"
    );
    assert_eq!(status["warmStarts"], 1, "a shared node counts once");
    cluster.run("status").says("CapacityBuffer c/spare").says("pause does not release");

    assert_eq!(cluster.run("status -n b -o json").json()["pools"].as_array().unwrap().len(), 4);
    assert_eq!(cluster.pool_status("b/jupyterhub")["kind"], "StatefulSet");
    cluster.run("status nothing").exits(2).says("no pool named nothing").says("a/aws");
    cluster
        .run("status batch")
        .exits(2)
        .says("kubectl annotate --overwrite -n c deployment batch kubectl-warmpool/pool=true");
}

#[test]
fn without_a_pool_it_says_what_it_looked_for_or_lists_the_selected_nodes() {
    let cluster = Cluster::without_crds();
    cluster.add([node("a", 8)
        .with(conditions(true, true))
        .with_spec(json!({"taints": [{"key": "k", "value": "v", "effect": "NoExecute"}]}))]);
    cluster
        .run("status")
        .exits(0)
        .says("No pool found in any namespace")
        .says("pause image")
        .never_says("Not checked");
    cluster
        .run("status -l karpenter.sh/nodepool")
        .exits(0)
        .says("a zone-a True [1]")
        .says("[1] k=v:NoExecute");
    cluster.run("status -l 'a b'").exits(2).says("KEY=VALUE");
    // The server refuses before it looks whether a kind exists.
    cluster.allow(
        "viewer",
        "viewer",
        json!([{"apiGroups": ["", "apps", "batch", "scheduling.k8s.io"], "resources": ["*"], "verbs": ["list"]}]),
    );
    cluster.run("status --as viewer").exits(0).never_says("Not checked");
}

#[test]
fn the_start_comes_from_the_flag_then_a_template_then_the_placeholder() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    let start = |flags: &str| {
        let pool = cluster.pool_status(flags);
        (pool["start"]["source"].as_str().unwrap().to_owned(), pool["warmStarts"].as_i64().unwrap())
    };
    assert_eq!(start(""), ("placeholder".into(), 2));

    let gpu = json!({"defaultResources": {"requests": {"nvidia.com/gpu": 1}}});
    let other_image = json!({"defaultImage": "other"});
    cluster.add([
        template("a/small", "1"),
        template("b/small", "2"),
        template("b/gpu", "4").with_spec(gpu),
        template("b/large", "8").with_spec(other_image),
    ]);
    assert_eq!(start(""), ("workspacetemplate/b/small".into(), 4));
    assert_eq!(start("--for workspacetemplate/a/small"), ("workspacetemplate/a/small".into(), 8));
    assert_eq!(start("--for workspacetemplate/large").1, 0);
    cluster
        .run("status --for workspacetemplate/small")
        .exits(2)
        .says("workspacetemplate/a/small, workspacetemplate/b/small");
    cluster.run("status --for pod/none").exits(2).says("there is no such Pod");

    let polite = json!({"priorityClassName": "polite", "runtimeClassName": "vm", "containers": [container(NOTEBOOK, "1")]});
    cluster.add([
        class("polite", 5).with(json!({"preemptionPolicy": "Never"})),
        object("node.k8s.io/v1", "RuntimeClass", "vm")
            .with(json!({"handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}})),
        workload("Deployment", "c/polite", 0).with_pod_spec(polite),
    ]);
    assert_eq!(start("--for deployment/polite").1, 2, "it cannot preempt, and pays the overhead");

    cluster.add([class("lowest", -5000).with(json!({"globalDefault": true}))]);
    assert_eq!(start("").1, 2, "the default class cannot preempt the placeholder");
}

#[test]
fn room_promised_to_a_nominated_pod_is_taken() {
    let cluster = Cluster::new();
    cluster.add_nodes(1);
    cluster.add([placeholder_class()]);
    let slow = json!({"template": {"metadata": {"annotations": {LINGER: "true"}}, "spec": {"terminationGracePeriodSeconds": 600}}});
    cluster.add_ready(pool("cpu", 1, "4").with_spec(slow));
    let user = pod("team/user", "6");
    cluster.create(&user);
    until("the nomination", || cluster.get(&user)["status"]["nominatedNodeName"] == "warm-0");
    assert_eq!(cluster.pool_status("--requests cpu=1")["warmStarts"], 2);
}

#[test]
fn a_cold_node_outside_the_pool_can_win_the_next_start() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add([template("shared/lab", "6").with_spec(json!({"defaultNodeSelector": null}))]);
    assert_eq!(cluster.pool_status("")["nextStart"], "warm");
    cluster.add([node("general", 8).labelled(json!({NODEPOOL: null}))]);
    cluster
        .run("status")
        .says("1 warm start")
        .says(&format!("may be cold: general, outside the pool, lacks {NOTEBOOK} and has free room"));
}

#[test]
fn names_why_placeholders_are_pending_or_refused() {
    let cluster = Cluster::new();
    let tainted = warm_node("tainted", 8)
        .labelled(json!({NODEPOOL: "gpu"}))
        .with_spec(json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    let on = |group| json!({"affinity": required_affinity(json!([term(NODEPOOL, "In", &[group])]))});
    let quota = object("v1", "ResourceQuota", "tight/none").with_spec(json!({"hard": {"pods": 0}}));
    cluster.add([placeholder_class(), warm_node("small", 2), tainted, nodepool("empty"), quota]);
    let elsewhere = json!({"metadata": {"namespace": "tight"}});
    cluster.add([
        pool("large", 1, "4"),
        pool("untolerated", 1, "1").with_pod_spec(on("gpu")),
        pool("nowhere", 1, "1").with_pod_spec(on("typo")),
        pool("coming", 1, "1").with_pod_spec(on("empty")),
        pool("classless", 1, "1").with_pod_spec(json!({"priorityClassName": "gone"})),
        pool("over-quota", 1, "1").with(elsewhere.clone()),
        pool("stateful", 1, "1").with(elsewhere).with(json!({"kind": "StatefulSet"})),
    ]);
    for (name, cause) in [
        ("large", "larger than any pool node beside its DaemonSets: cpu (needs 4, has 2)"),
        ("untolerated", "does not tolerate gpu:NoSchedule"),
        ("nowhere", "no node and no NodePool matches"),
        ("coming", "waiting for a new node"),
        ("classless", "PriorityClass gone does not exist"),
        ("over-quota", "quota"),
        ("stateful", "quota"),
    ] {
        let told = eventually(name, || {
            let pool = cluster.pool_status(name);
            pool["refused"].as_str().or(pool["pending"][0]["cause"].as_str()).map(String::from)
        });
        assert!(told.contains(cause), "{name}: {told}");
    }
}

#[test]
fn a_restricted_user_gets_what_can_be_read_and_a_list_of_the_rest() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let read = |groups: Value, resources: Value| json!([{"apiGroups": groups, "resources": resources, "verbs": ["get", "list"]}]);
    cluster.allow("local", "overprovisioning/local", read(json!(["", "apps"]), json!(["*"])));

    let status = cluster.run("status --as local -n overprovisioning -o json").exits(0).json();
    let pool = &status["pools"][0];
    assert_eq!(
        [&pool["ready"], &pool["warmStarts"], &pool["nextStart"], &pool["waiting"]],
        [&json!(2), &Value::Null, &Value::Null, &Value::Null]
    );
    assert_eq!(
        (column(&pool["nodes"], "name"), column(&pool["nodes"], "state")),
        (json!(["warm-0", "warm-1"]), json!([null, null]))
    );
    let unread = column(&status["notChecked"], "what").to_string();
    assert!(
        ["nodes with", "priorityclasses", "deployments in all"].iter().all(|what| unread.contains(what)),
        "{unread}"
    );
    cluster
        .run("status --as local -n overprovisioning")
        .says("warm starts unknown")
        .says("Only namespace overprovisioning was searched");
    cluster.run("status --as local -n overprovisioning --min-warm-starts 1").exits(2).says("cannot tell");
    cluster.run("status --as local").exits(2).says("could not look for pools").never_says("No pool found");

    cluster.allow("local", "node-reader", read(json!([""]), json!(["nodes"])));
    let in_context = cluster.plane().kubeconfig_with(json!({"token": "operator-token", "as": "local"}));
    let in_context = in_context.with(json!({"contexts": [{"name": "demo", "context": {"cluster": "demo", "user": "demo", "namespace": NAMESPACE}}]}));
    let pool = &Plugin::new("status -o json").kubeconfig(&in_context).run().exits(0).json()["pools"][0];
    let node = &pool["nodes"][0];
    assert_eq!(
        [&node["diskPressure"], &node["image"], &node["state"], &pool["warmStarts"]],
        [&json!(false), &Value::Null, &Value::Null, &Value::Null]
    );
}

#[test]
fn text_from_the_cluster_cannot_control_the_terminal() {
    let cluster = Cluster::new();
    cluster.add([placeholder_class(), node("a", 8)]);
    cluster.create(
        &pool("cpu", 0, "1").with_pod_spec(
            json!({"initContainers": [{"name": "pull", "image": "a\u{1b}]0;x\u{7}\u{9b}2Jb"}]}),
        ),
    );
    for format in ["", "-o wide", "-o json", "-o yaml"] {
        let shown = cluster.run(&format!("status {format}")).exits(0).says("2Jb");
        assert!(
            shown.stdout.chars().all(|character| character == '\n' || !character.is_control()),
            "{format}"
        );
    }
}

#[test]
fn watch_redraws_on_change_and_outlasts_a_dropped_connection() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    let is_down = Arc::new(AtomicBool::new(false));
    let down = is_down.clone();
    let proxy =
        Proxy::new(&cluster, move |_| if down.load(Ordering::Relaxed) { Fate::Reset } else { Fate::Pass });

    let watch = proxy.plugin("status --watch").spawn();
    watch.wait_for("2 warm starts");
    is_down.store(true, Ordering::Relaxed);
    watch.wait_for("Still trying");
    cluster.add([warm_node("another", 8)]);
    is_down.store(false, Ordering::Relaxed);
    watch.wait_for("4 warm starts");
}
