//! Volumes, host ports, pod affinity and spread on random clusters, against what the real scheduler then places.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::scheduler_oracle::{is_settled, pick, seeds};
use crate::support::objects::*;
use crate::support::{eventually, until};

const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];

fn about(random: &mut Rng, names: &[&str]) -> Value {
    let everywhere = (random.u8(..3) == 0).then(|| json!({}));
    json!({"labelSelector": {"matchLabels": {"name": pick(random, names)}}, "topologyKey": pick(random, &[HOST, ZONE]), "namespaceSelector": everywhere})
}

fn with_port(random: &mut Rng, cpu: &str) -> Value {
    let port = json!({"containerPort": 80, "hostPort": 80, "protocol": pick(random, &["TCP", "TCP", "UDP"]), "hostIP": pick(random, &[None, None, Some("10.0.0.1"), Some("10.0.0.2")])});
    json!({"containers": [container(NOTEBOOK, cpu).with(json!({"ports": [port]}))]})
}

fn rule(random: &mut Rng, sort: u64, cpu: &str) -> Value {
    match sort % 5 {
        0 => json!({"volumes": [claim_volume("home")]}),
        1 => with_port(random, cpu),
        2 => json!({"affinity": {"podAffinity": {REQUIRED: [about(random, &["start", "db"])]}}}),
        3 => json!({"affinity": {"podAntiAffinity": {REQUIRED: [about(random, &["start", "db", "cpu"])]}}}),
        _ => {
            let more = json!({"namespaceSelector": null, "whenUnsatisfiable": "DoNotSchedule", "maxSkew": random.u8(1..3), "minDomains": pick(random, &[None, None, Some(4)]),
"nodeAffinityPolicy": pick(random, &["Honor", "Ignore"]), "nodeTaintsPolicy": pick(random, &["Honor", "Ignore"])});
            json!({"topologySpreadConstraints": [about(random, &["start", "start", "db"]).with(more)]})
        }
    }
}

fn fill(cluster: &Cluster, random: &mut Rng, seed: u64) -> Value {
    let count = random.usize(3..6);
    for index in 0..count {
        let labels = json!({ZONE: (random.u8(..8) > 0).then(|| pick(random, &ZONES)), NODEPOOL: if index > 0 && random.u8(..6) == 0 { "other" } else { "spaces" }});
        let taints =
            (index > 0 && random.u8(..6) == 0).then(|| json!([{"key": "spare", "effect": "NoSchedule"}]));
        cluster.create(
            &warm_node(&format!("n{index}"), random.u32(4..9))
                .labelled(labels)
                .with_spec(json!({"taints": taints})),
        );
    }
    cluster.add([placeholder_class()]);
    cluster.add(zonal_claim("team/home", pick(random, &ZONES)));
    for index in 0..random.u8(1..6) {
        let path = format!("{}/p{index}", pick(random, &["team", "team", "other"]));
        let on = format!("n{}", random.usize(..count));
        let shunning = json!({"affinity": {"podAntiAffinity": {REQUIRED: [about(random, &["start"]).with(json!({"topologyKey": if on == "n0" { ZONE } else { HOST }}))]}}});
        let (port, labels) = (with_port(random, "0"), json!({"name": pick(random, &["db", "db", "start"])}));
        cluster.create(
            &pod_on(&on, &path, "0")
                .labelled(labels)
                .with_spec(pick(random, &[json!({}), json!({}), port.clone(), port, shunning])),
        );
    }
    let pool = pool("cpu", 2, "3")
        .with_pod_spec(json!({"affinity": {"podAntiAffinity": null}, "initContainers": null}));
    cluster.create(&pool);
    until("the placeholders", || cluster.pods_of(&pool).len() == 2 && cluster.pods().iter().all(is_settled));
    let cpu = pick(random, &["2", "3"]);
    let (first, other) = (rule(random, seed, cpu), random.u64(..10));
    let second = if other < 5 { rule(random, other, cpu) } else { json!({}) };
    let spec = json!({"containers": [container(NOTEBOOK, cpu)], "nodeSelector": {NODEPOOL: "spaces"}})
        .with(second)
        .with(first);
    cluster.create(&workload("Deployment", "team/start", 0).with_pod_spec(spec))
}

#[test]
fn the_count_is_what_the_real_scheduler_places_under_each_rule() {
    let cluster = Cluster::new();
    let (mut exact, mut limited) = (0, 0);
    for seed in seeds(25) {
        cluster.clear();
        let start = fill(&cluster, &mut Rng::with_seed(seed), seed);
        let template = &start["spec"]["template"];
        let status = cluster.pool_status("--for deployment/start");
        let unruled = cluster.pool_status(&format!(
            "--requests cpu={}",
            template["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap()
        ));
        let mut placed = 0;
        loop {
            let verdict = cluster.pool_status("--for deployment/start")["nextStart"].take();
            let pod = cluster.create(&pod(&format!("team/start-{placed}"), "0").with(template.clone()));
            // The scheduler may turn a pod down a moment before it nominates a node.
            let mut refusals = 0;
            let has_node = eventually("the scheduler's decision", || {
                let now = cluster.get(&pod);
                refusals = if is_settled(&now) { refusals + 1 } else { 0 };
                let has_node = now["status"]["phase"] == "Running";
                (has_node || (refusals > 0 && verdict != "warm") || refusals > 100).then_some(has_node)
            });
            assert!(
                verdict == "may-be-cold" || (verdict == "warm") == has_node,
                "seed {seed}, start {placed}: {verdict}\n{template}\n{status:#}"
            );
            if !has_node {
                break;
            }
            placed += 1;
            until("the placeholders", || {
                cluster
                    .pods()
                    .iter()
                    .all(|pod| is_settled(pod) && pod["metadata"]["deletionTimestamp"].is_null())
            });
        }
        let counted = status["warmStarts"].as_u64().unwrap();
        println!(
            "seed {seed}: {counted} counted (at most: {}), {placed} placed, {} with no rule",
            status["atMost"], unruled["warmStarts"]
        );
        assert!(
            counted == placed || (counted > placed && status["atMost"] == true),
            "seed {seed}: {placed} placed\n{template}\n{status:#}"
        );
        exact += usize::from(status["atMost"] == false);
        limited += usize::from(unruled["warmStarts"] != placed && placed > 0);
    }
    assert!(exact >= 18 && limited >= 8, "{exact} exact, {limited} limited by a rule");
}
