//! Predicts on random clusters, lets the real scheduler act, and compares.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::api::{each, name_of};
use crate::support::objects::*;
use crate::support::{eventually, until};

/// `WARMPOOL_TEST_SEEDS` runs more of them.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("WARMPOOL_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn requests(random: &mut Rng) -> Value {
    let cpu = pick(random, &["0", "100m", "0.25", "750m", "1", "1500m", "2e0", "100500u"]);
    let memory = pick(random, &["0", "1Gi", "1.5Gi", "3G", "500M", "4194304Ki", "2e9"]);
    json!({"cpu": cpu, "memory": memory})
}

/// A spec that uses the parts of the request formula at random.
fn random_spec(random: &mut Rng, image: &str) -> Value {
    let sized = |random: &mut Rng, name: String| {
        let field = pick(random, &["requests", "requests", "limits"]);
        json!({"name": name, "image": image, "resources": {field: requests(random)}})
    };
    let mut containers: Vec<Value> =
        (0..random.u8(1..3)).map(|index| sized(random, format!("c{index}"))).collect();
    if random.u8(..5) == 0 {
        containers[0]["resources"]["limits"]["example.com/gpu"] = json!(1);
    }
    let init: Vec<Value> = (0..random.u8(..3))
        .map(|index| {
            sized(random, format!("i{index}"))
                .with(json!({"restartPolicy": random.bool().then_some("Always")}))
        })
        .collect();
    json!({"containers": containers, "initContainers": init, "runtimeClassName": (random.u8(..4) == 0).then_some("sandbox")})
}

fn random_node(random: &mut Rng, name: &str) -> Value {
    let size = json!({
        "cpu": pick(random, &["7910m", "12", "15500m"]),
        "memory": pick(random, &["16Gi", "31.5Gi", "48000000Ki"]),
        "pods": pick(random, &["6", "9", "12"]),
        "example.com/gpu": pick(random, &["0", "2", "4"]),
    });
    let taint = json!({"key": pick(random, &["spare", "reserved"]), "effect": pick(random, &["NoSchedule", "PreferNoSchedule"])});
    (if random.u8(..5) == 0 { node(name, 1) } else { warm_node(name, 1) })
        .with(json!({"status": {"allocatable": size, "capacity": size}}))
        .with_spec(json!({"taints": (random.u8(..4) == 0).then_some([taint]), "unschedulable": random.u8(..10) == 0}))
}

fn fill(cluster: &Cluster, random: &mut Rng) -> Value {
    let overhead =
        json!({"handler": "sandbox", "overhead": {"podFixed": {"cpu": "250m", "memory": "120Mi"}}});
    cluster.add([placeholder_class(), object("node.k8s.io/v1", "RuntimeClass", "sandbox").with(overhead)]);
    let nodes: Vec<Value> =
        (0..random.u8(3..6)).map(|index| random_node(random, &format!("n{index}"))).collect();
    cluster.add(nodes.clone());
    // Before 1.33 no kubelet writes such a status, and the scheduler ignores it.
    let can_resize = cluster.find("/api/v1").unwrap().to_string().contains("pods/resize");
    for index in 0..random.usize(..3 * nodes.len()) {
        let on = name_of(&nodes[random.usize(..nodes.len())]);
        let mut pod = pod_on(on, &format!("busy/p{index}"), "0").with_spec(random_spec(random, "app"));
        if random.u8(..6) == 0 {
            pod = pod.with_spec(json!({"resources": {"requests": {"cpu": "9"}}, "containers": [container("app", "1")], "initContainers": null}));
        }
        cluster.create(&pod);
        until("the pod to run", || cluster.get(&pod)["status"]["phase"] == "Running");
        let resized = |cpu| json!([{"name": "c0", "image": "app", "imageID": "", "ready": true, "restartCount": 0, "resources": {"requests": {"cpu": cpu}}}]);
        match random.u8(..8) {
            0 => drop(cluster.set_status(&pod, &json!({"phase": "Succeeded"}))),
            1 if can_resize => drop(cluster.set_status(&pod, &json!({"containerStatuses": resized("3")}))),
            _ => {}
        }
    }

    // Without pre-pulling, no node changes its state while the starts are placed.
    let spread = json!({"affinity": {"podAntiAffinity": null}, "initContainers": null});
    let replicas = random.i32(1..7);
    let pool = pool("cpu", replicas, pick(random, &["1", "3", "7"])).with_pod_spec(spread);
    cluster.create(&pool);
    until("the placeholders", || {
        cluster.pods_of(&pool).iter().filter(|pod| is_settled(pod)).count() == replicas as usize
    });

    let tolerations = random.bool().then_some(json!([{"key": "spare", "operator": "Exists"}]));
    let spec = random_spec(random, NOTEBOOK)
        .with(json!({"nodeSelector": {NODEPOOL: "spaces"}, "tolerations": tolerations}));
    let mut start = workload("Deployment", "team/start", 0).with_pod_spec(spec);
    start["spec"]["template"]["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(container(NOTEBOOK, pick(random, &["10m", "2", "4"])));
    cluster.create(&start)
}

pub fn is_settled(pod: &Value) -> bool {
    let refused = each(&pod["status"]["conditions"]).any(|condition| condition["reason"] == "Unschedulable");
    pod["status"]["phase"] == "Running"
        || (refused && pod["status"]["nominatedNodeName"].is_null() && pod["spec"]["nodeName"].is_null())
}

/// Creates a start, and gives its node once the scheduler has found one or given up.
fn place(cluster: &Cluster, start: &Value, index: usize, among: Option<&[&str]>) -> Option<String> {
    let affinity = among.map(|nodes| required_affinity(json!([term("kubernetes.io/hostname", "In", nodes)])));
    let pod = pod(&format!("team/start-{index}"), "0")
        .with_spec(start["spec"]["template"]["spec"].clone())
        .with_spec(json!({"affinity": affinity}));
    cluster.create(&pod);
    let placed = eventually("the scheduler's decision", || Some(cluster.get(&pod)).filter(is_settled));
    placed["spec"]["nodeName"].as_str().map(String::from)
}

#[test]
fn warm_starts_and_the_next_start_agree_with_the_real_scheduler() {
    let cluster = Cluster::new();
    let (mut placed_in_all, mut verdicts) = (0, [0, 0]);
    for seed in seeds(12) {
        cluster.clear();
        let start = fill(&cluster, &mut Rng::with_seed(seed));
        let status = cluster.pool_status("--for deployment/start");
        let warm: Vec<&str> = each(&status["nodes"])
            .filter(|node| node["state"] == "warm")
            .map(|node| node["name"].as_str().unwrap())
            .collect();
        // Full nodes are offered too, so that the scheduler can prove a count too low.
        let has_image: Vec<&str> = each(&status["nodes"])
            .filter(|node| node["image"] == "present")
            .map(|node| node["name"].as_str().unwrap())
            .chain(["none"])
            .collect();

        let mut placed = Vec::new();
        while let Some(node) = {
            let verdict = cluster.pool_status("--for deployment/start")["nextStart"].take();
            let is_free_to_choose = verdict != "may-be-cold";
            let node = place(&cluster, &start, placed.len(), (!is_free_to_choose).then_some(&has_image));
            if is_free_to_choose {
                assert_eq!(
                    verdict,
                    if node.is_some() { "warm" } else { "waits" },
                    "seed {seed}, start {}",
                    placed.len()
                );
                verdicts[usize::from(node.is_none())] += 1;
            }
            node
        } {
            assert!(
                warm.contains(&node.as_str()),
                "seed {seed}: start {} went to {node}\n{status:#}",
                placed.len()
            );
            placed.push(node);
        }
        assert_eq!(status["warmStarts"], placed.len(), "seed {seed}: {placed:?}\n{status:#}");
        placed_in_all += placed.len();
    }
    println!("placed {placed_in_all} starts; the verdicts warm and waits were proved {verdicts:?} times");
    assert!(placed_in_all > 20 && verdicts[0] > 15 && verdicts[1] > 3);
}
