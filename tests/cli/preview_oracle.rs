//! Predicts random node changes, makes them, and compares with what the real controllers and scheduler do.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::Plugin;
use crate::scheduler_oracle::{is_settled, pick, seeds};
use crate::support::api::{each, name_of};
use crate::support::objects::*;
use crate::support::{eventually, until};

const NODES: [&str; 3] = ["n0", "n1", "n2"];
const KEYS: [&str; 3] = ["a", "b", "c"];
const VALUES: [&str; 4] = ["1", "2", "3", "x"];
/// Seconds of toleration. One tells "later" from "never", and the other from "at once".
const BRIEF: i64 = 1;
const ENDLESS: i64 = 3600;

fn constraints(random: &mut Rng) -> Value {
    let expression = |random: &mut Rng| {
        let operator = pick(random, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
        let values = match operator {
            "In" | "NotIn" => vec![pick(random, &VALUES), pick(random, &VALUES)],
            "Gt" | "Lt" => vec![pick(random, &VALUES[..3])],
            _ => Vec::new(),
        };
        json!({"key": pick(random, &KEYS), "operator": operator, "values": values})
    };
    let term = |random: &mut Rng| {
        let by_name = json!([{"key": "metadata.name", "operator": pick(random, &["In", "NotIn"]), "values": [pick(random, &NODES)]}]);
        let expressions: Vec<Value> = (0..random.u8(1..3)).map(|_| expression(random)).collect();
        json!({"matchExpressions": expressions, "matchFields": (random.u8(..4) == 0).then_some(by_name)})
    };
    let toleration = |random: &mut Rng| {
        let (value, seconds) = (
            pick(random, &[None, Some("1"), Some("2")]),
            pick(random, &[None, None, Some(0), Some(BRIEF), Some(ENDLESS)]),
        );
        let effect =
            if seconds.is_some() { "NoExecute" } else { pick(random, &["", "NoExecute", "NoSchedule"]) };
        json!({"key": pick(random, &KEYS[..2]), "operator": if value.is_some() { "Equal" } else { "Exists" }, "value": value, "effect": effect, "tolerationSeconds": seconds})
    };
    let terms: Vec<Value> = (0..random.u8(..3)).map(|_| term(random)).collect();
    json!({
        "nodeSelector": (random.u8(..5) == 0).then(|| json!({pick(random, &KEYS): pick(random, &VALUES)})),
        "affinity": (!terms.is_empty()).then(|| required_affinity(terms.into())),
        "tolerations": (0..random.u8(..4)).map(|_| toleration(random)).collect::<Vec<_>>(),
    })
}

/// A DaemonSet's timed tolerations would have its pods deleted and created for ever.
fn without_timers(mut spec: Value) -> Value {
    spec["tolerations"]
        .as_array_mut()
        .unwrap()
        .retain(|toleration| toleration["tolerationSeconds"].is_null());
    spec
}

fn fill(cluster: &Cluster, random: &mut Rng) {
    for name in NODES {
        let labels: serde_json::Map<_, _> = KEYS
            .iter()
            .map(|key| ((*key).into(), json!((random.u8(..4) > 0).then(|| pick(random, &VALUES)))))
            .collect();
        let taints =
            (random.u8(..3) == 0).then(|| json!([{"key": "b", "value": "1", "effect": "NoSchedule"}]));
        cluster.create(&node(name, 8).labelled(labels.into()).with_spec(json!({"taints": taints})));
        let own = json!({"nodeSelector": {"a": cluster.get(&node(name, 8))["metadata"]["labels"]["a"]}});
        cluster.create(&pod_on(name, &format!("t/p-{name}"), "0").with_spec(own));
    }
    cluster.add((0..6).map(|index| {
        workload("DaemonSet", &format!("t/d{index}"), 0).with_pod_spec(without_timers(constraints(random)))
    }));
    cluster.add(
        (0..12).map(|index| {
            pod_on(NODES[index % 3], &format!("t/p{index}"), "0").with_spec(constraints(random))
        }),
    );
    until("the DaemonSets", || {
        let is_done = |set: &Value| {
            set["status"]["observedGeneration"] == 1
                && set["status"]["numberReady"] == set["status"]["desiredNumberScheduled"]
        };
        cluster.list("/apis/apps/v1/daemonsets").iter().all(is_done)
    });
}

fn change(random: &mut Rng, is_taint: bool) -> String {
    let edit = |key: &&str| match (is_taint, random.u8(..3)) {
        (_, 0) => format!("{key}-"),
        (false, _) => format!("{key}={}", pick(random, &VALUES)),
        (true, _) => format!(
            "{key}={}:{}",
            pick(random, &VALUES[..2]),
            pick(random, &["NoExecute", "NoExecute", "NoSchedule"])
        ),
    };
    let edits: Vec<String> = KEYS[..2].iter().map(edit).collect();
    format!(
        "preview-{} {} {}",
        if is_taint { "taint" } else { "label" },
        pick(random, &["n0", "n1 n2", "--all"]),
        edits.join(" ")
    )
}

/// Bare pods by name, and DaemonSet pods as `set@node`.
fn placement(cluster: &Cluster) -> BTreeSet<String> {
    let pods = cluster.list("/api/v1/namespaces/t/pods");
    let describe = |pod: &Value| {
        Some(format!(
            "{}@{}",
            pod["metadata"]["labels"]["name"].as_str().unwrap_or(name_of(pod)),
            pod["spec"]["nodeName"].as_str()?
        ))
    };
    pods.iter().filter_map(describe).collect()
}

/// The bare pods whose selector and affinity the real scheduler refuses on their own node.
fn refused(cluster: &Cluster) -> BTreeSet<String> {
    let bare: Vec<Value> = cluster
        .list("/api/v1/namespaces/t/pods")
        .into_iter()
        .filter(|pod| name_of(pod).starts_with('p'))
        .collect();
    let copy = |original: &Value| {
        let spec = &original["spec"];
        let only_there = json!({"kubernetes.io/hostname": spec["nodeName"]});
        let constraints = json!({"affinity": spec["affinity"], "nodeSelector": spec["nodeSelector"].clone().with(only_there), "tolerations": [{"operator": "Exists"}]});
        cluster.create(&pod(&format!("copies/{}", name_of(original)), "0").with_spec(constraints))
    };
    let copies: Vec<Value> = bare.iter().map(copy).collect();
    let is_refused = |copy: &Value| {
        let settled = eventually("the scheduler", || Some(cluster.get(copy)).filter(is_settled));
        cluster.delete(copy);
        settled["spec"]["nodeName"].is_null()
    };
    let refused = bare.iter().zip(&copies).filter(|(_, copy)| is_refused(copy));
    refused
        .map(|(pod, _)| format!("{}@{}", name_of(pod), pod["spec"]["nodeName"].as_str().unwrap()))
        .collect()
}

/// Returns once the controller has run a timer that began later, and lasts longer.
fn outlast_brief_timers(cluster: &Cluster) {
    let taint = json!({"key": "sentinel", "effect": "NoExecute"});
    let toleration = taint.clone().with(json!({"operator": "Exists", "tolerationSeconds": BRIEF + 1}));
    let sentinel = pod_on("sentinel", "sentinel/pod", "0").with_spec(json!({"tolerations": [toleration]}));
    cluster.add([node("sentinel", 1).with_spec(json!({"taints": [taint]})), sentinel]);
    until("the sentinel's eviction", || cluster.list("/api/v1/namespaces/sentinel/pods").is_empty());
}

#[test]
fn predictions_match_the_real_controllers_and_scheduler() {
    let cluster = Cluster::with_taint_eviction();
    let mut seen = [0; 4];
    for seed in seeds(12) {
        let (random, is_taint) = (&mut Rng::with_seed(seed), seed % 2 == 1);
        cluster.clear();
        fill(&cluster, random);
        let (before, command) = (placement(&cluster), change(random, is_taint));
        let refused_before = (!is_taint).then(|| refused(&cluster));
        let report = cluster.run(&format!("{command} -o json")).json();
        let predicted_in = |report: &Value, outcome: &str| -> BTreeSet<String> {
            let name = |it: &Value| {
                it["owner"]
                    .as_str()
                    .map_or(it["name"].as_str().unwrap(), |owner| owner.trim_start_matches("DaemonSet/"))
                    .to_owned()
            };
            each(&report["effects"])
                .filter(|it| it["outcome"] == outcome)
                .map(|it| format!("{}@{}", name(it), it["node"].as_str().unwrap()))
                .collect()
        };
        let [now, later, created, failing] =
            ["removed-now", "removed-later", "created-now", "fails-on-kubelet-restart"]
                .map(|it| predicted_in(&report, it));
        println!(
            "seed {seed}: {command}: now {now:?}, later {later:?}, created {created:?}, failing {failing:?}"
        );

        let mut report = report.clone();
        report["effects"].as_array_mut().unwrap().retain(|it| it["afterSeconds"] == BRIEF);
        let soon = predicted_in(&report, "removed-later");
        for command in each(&report["commands"]) {
            Plugin::shell(command.as_str().unwrap())
                .env("KUBECONFIG", cluster.plane().kubeconfig())
                .run()
                .exits(0);
        }
        let expected = &(&(&before - &now) - &soon) | &created;
        until(&format!("{expected:?}"), || placement(&cluster) == expected);
        match refused_before {
            Some(refused_before) => assert_eq!(&refused(&cluster) - &refused_before, failing),
            None => outlast_brief_timers(&cluster),
        }
        assert_eq!(placement(&cluster), expected);
        seen.iter_mut()
            .zip([now, later, created, failing])
            .for_each(|(count, effects)| *count += effects.len());
    }
    assert!(seen.iter().all(|count| *count > 0), "every outcome must occur: {seen:?}");
}
