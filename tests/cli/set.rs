use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::faults::rerun_finishes;
use crate::pause::Autoscaled;
use crate::plugin::column;
use crate::support::api::Api;
use crate::support::objects::*;
use crate::support::stand_ins::{PULLS, StandIn};
use crate::support::until;

fn cpus(cluster: &Cluster, pool: &Value) -> Vec<Value> {
    cluster
        .pods_of(pool)
        .iter()
        .map(|pod| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].clone())
        .collect()
}

fn strategy(cluster: &Cluster, pool: &Value) -> [Value; 2] {
    ["strategy", "updateStrategy"].map(|field| cluster.get(pool)["spec"][field].clone())
}

#[test]
fn a_full_pool_with_a_pending_placeholder_rolls_with_one_down_at_a_time() {
    let recreating = pool("cpu", 4, "4").with_spec(json!({"strategy": {"type": "Recreate"}}));
    for pool in [pool("cpu", 4, "4"), recreating, pool("cpu", 4, "4").with(json!({"kind": "StatefulSet"}))] {
        let cluster = Cluster::new();
        cluster.add_nodes(3);
        cluster.add([placeholder_class(), pool.clone()]);
        cluster.wait_ready(&pool, 3);
        until("the Pending placeholder", || cluster.pods_of(&pool).len() == 4);
        let own_strategy = strategy(&cluster, &pool);

        let fewest = Arc::new(AtomicUsize::new(3));
        let (api, seen) = (Api::clone(&cluster), fewest.clone());
        let _watch = StandIn::repeat(10, move || {
            let is_up = |pod: &&Value| {
                pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
            };
            seen.fetch_min(api.pods().iter().filter(is_up).count(), SeqCst);
        });
        cluster.run("set --requests cpu=6 --yes").exits(0).says("At least 2 placeholders will stay Ready");
        until("only new placeholders", || cpus(&cluster, &pool) == ["6"; 4]);
        assert!(fewest.load(SeqCst) >= 2, "{}", pool["kind"]);
        assert_eq!((strategy(&cluster, &pool), &cluster.pool_status("")["ready"]), (own_strategy, &json!(3)));
    }
}

#[test]
fn changes_only_the_images_requests_and_parameters_that_it_is_given() {
    let cluster = Cluster::new();
    let it = Autoscaled::new(&cluster);
    cluster.run("pause --yes").exits(0);
    let after = |flags: &str, list: &str, field: &str| {
        cluster.run(&format!("set --yes {flags}")).exits(0).never_says("wait until");
        column(&cluster.get(&it.pool)["spec"]["template"]["spec"][list], field)
    };
    assert_eq!(
        after("--add-image a:1 --add-image docker.io/library/a:1", "initContainers", "image"),
        json!([NOTEBOOK, "a:1"])
    );
    assert_eq!(
        after("--image b:1 --image a:1", "initContainers", "name"),
        json!(["pull-workspace-image", "pull-1"])
    );
    assert_eq!(after("--remove-image a:1", "initContainers", "image"), json!(["b:1"]));
    let device =
        json!({"requests": {"cpu": "4", "example.com/memory": "3k"}, "limits": {"example.com/memory": "3k"}});
    assert_eq!(
        after("--requests example.com/memory=3000 --force", "containers", "resources"),
        json!([device])
    );
    let sized = json!({"requests": {"cpu": "4", "memory": "1Gi"}});
    assert_eq!(
        after("--requests example.com/memory=0,memory=1Gi", "containers", "resources"),
        json!([sized])
    );
    assert_eq!(cluster.pool_status("")["paused"], true);

    cluster.run("set --yes --max 6 --cores-per-replica 8").exits(0).says("settles at 6 replicas");
    let params: Value = cluster.get(&it.params)["data"]["linear"].as_str().unwrap().parse().unwrap();
    assert_eq!(params, json!({"coresPerReplica": 8, "nodesPerReplica": 0, "min": 2, "max": 6}));
    let fix =
        cluster.run("doctor --only cpa-never-shrinks -o json").exits(1).json()["findings"][0]["fix"].take();
    cluster.kubectl(&format!("{} --yes", fix.as_str().unwrap().strip_prefix("kubectl ").unwrap())).exits(0);
    cluster.run("doctor --only cpa-never-shrinks").exits(0);

    let written = cluster.writes();
    cluster.run("set --yes --requests cpu=9").exits(2).says("fit on no node").says("needs 9, has 8");
    cluster.run("set --yes --max 1").exits(2).says("max 1 is below min 2");
    cluster.run("set --yes --nodes-per-replica 0").exits(2).says("above 0");
    cluster.run("set --yes --remove-image never:1").exits(0).says("already has");
    assert_eq!(cluster.writes(), written);
}

#[test]
fn an_image_that_cannot_be_pulled_stops_the_rollout_and_can_be_taken_back() {
    let cluster = Cluster::new();
    cluster.add((0..2).map(|index| warm_node(&format!("warm-{index}"), 8).annotated(json!({PULLS: "fail"}))));
    cluster.add([placeholder_class()]);
    let pool = cluster.add_ready(pool("cpu", 2, "4"));
    let own_strategy = strategy(&cluster, &pool);
    cluster
        .run("set --yes --image sagemaker:typo")
        .exits(2)
        .never_says("same command")
        .says("(sagemaker:typo) fails with ImagePullBackOff: not found")
        .says(&format!("set overprovisioning/cpu --add-image={NOTEBOOK} --remove-image=sagemaker:typo"));
    cluster.run("status").exits(0).says("1/2 ready").says("run: kubectl warmpool set overprovisioning/cpu");
    cluster.run(&format!("set --yes --image {NOTEBOOK}")).exits(0);
    cluster.run("status").exits(0).never_says("Unfinished");
    assert_eq!(strategy(&cluster, &pool), own_strategy);

    // `rollout undo` takes the record's annotation away, and leaves its label.
    cluster.run("set --yes --image sagemaker:typo --timeout 1s").exits(2);
    until("the Deployment controller", || {
        let live = cluster.get(&pool);
        live["status"]["observedGeneration"] == live["metadata"]["generation"]
    });
    cluster.kubectl("rollout undo deployment/cpu -n overprovisioning").exits(0);
    cluster.run("set --yes").exits(0);
    cluster.run("status").exits(0).says("2/2 ready").never_says("Unfinished");
    assert_eq!(strategy(&cluster, &pool), own_strategy);

    cluster.run("scale --replicas 1 --yes --wait").exits(0);
    cluster.run("set --dry-run --requests cpu=1").exits(0).says("Only one placeholder is Ready");
    cluster.run("set --dry-run --max 3").exits(2).says("has no CPA");
}

#[test]
fn an_interrupted_set_is_finished_by_a_rerun() {
    let cluster = Cluster::new();
    let check = |(pool, own_strategy): (Value, [Value; 2])| {
        assert_eq!((cpus(&cluster, &pool), strategy(&cluster, &pool)), (vec![json!("6"); 2], own_strategy));
    };
    let with_strategy = |pool: Value| (pool.clone(), strategy(&cluster, &pool));
    let autoscaled = || {
        let Autoscaled { pool, params, .. } = Autoscaled::new(&cluster);
        (with_strategy(pool), params)
    };
    rerun_finishes(&cluster, "set --requests cpu=6 --max 4 --yes", 3, autoscaled, |(pool, params)| {
        assert!(cluster.get(&params)["data"]["linear"].as_str().unwrap().contains(r#""max":4"#));
        check(pool);
    });
    let stateful = || {
        cluster.add_nodes(2);
        cluster.add([placeholder_class()]);
        with_strategy(cluster.add_ready(pool("cpu", 2, "4").with(json!({"kind": "StatefulSet"}))))
    };
    rerun_finishes(&cluster, "set --requests cpu=6 --yes", 4, stateful, check);
}

#[test]
fn only_pre_pull_containers_are_edited() {
    let cluster = Cluster::new();
    let others = [
        json!({"name": "register", "image": "curl", "args": ["https://registry.example"]}),
        json!({"name": "git-pull", "image": "git", "env": [{"name": "REPOSITORY", "value": "r"}]}),
        json!({"name": "delay", "image": "busybox", "command": ["sleep", "5"]}),
        json!({"name": "pull-settings", "image": NOTEBOOK, "command": ["sh", "-c", "echo a > /shared/b"]}),
    ];
    let guides = json!({"name": "pull-workspace-image", "image": NOTEBOOK, "command": ["sh", "-c", "echo 'warm on '$(hostname)"]});
    let pool =
        pool("cpu", 0, "4").with_pod_spec(json!({"initContainers": ([&others[..], &[guides]].concat())}));
    cluster.add([placeholder_class(), pool.clone()]);
    let init =
        || cluster.get(&pool)["spec"]["template"]["spec"]["initContainers"].as_array().unwrap().clone();
    let before = init();

    cluster.run("set --yes --remove-image curl").exits(2).says("register (curl) may do more than pre-pull");
    cluster.run("set --yes --image a:1 --image b:1").exits(0).says("delay (busybox) may do more");
    assert_eq!((&init()[..4], column(&json!(init()[4..]), "image")), (&before[..4], json!(["a:1", "b:1"])));
    cluster.run("set --yes --remove-image a:1 --remove-image b:1").exits(0);
    assert_eq!(init(), before[..4]);
}

#[test]
fn a_likely_slip_is_refused_or_warned_of() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    let stopped = workspace("team/old", "1", None).with_spec(json!({"desiredStatus": "Stopped"}));
    cluster.add([template("shared/lab", "4"), stopped]);
    for amount in ["32", "512m"] {
        cluster.run(&format!("set --yes --requests memory={amount}")).exits(2).says("give a unit such as Gi");
    }
    cluster.run("install -n default --yes --requests memory=32").exits(2).says("give a unit such as Gi");
    cluster
        .run("set --dry-run --requests cpu=400m")
        .exits(0)
        .says("smaller than a start (workspacetemplate/shared/lab");
    cluster.run("set --dry-run --requests cpu=5").exits(0).never_says("smaller");
    for flags in ["--image other:1".to_owned(), format!("--remove-image {NOTEBOOK}")] {
        cluster
            .run(&format!("set --dry-run {flags}"))
            .exits(0)
            .says("still used by WorkspaceTemplate shared/lab, Workspace team/old");
    }
    assert_eq!(cluster.writes(), [""; 0]);
}
