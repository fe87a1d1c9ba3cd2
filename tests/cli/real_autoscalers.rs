//! `why`'s word on each node of seeded clusters, against the real Karpenter and Cluster Autoscaler.
//!
//! Both run with their kwok providers, which make Node objects in place of machines.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::Plugin;
use crate::scheduler_oracle::{pick, seeds};
use crate::support::api::path_of;
use crate::support::control_plane::{ControlPlane, free_ports};
use crate::support::objects::*;
use crate::support::stand_ins::StandIn;
use crate::support::until;

const NODES: usize = 7;
/// Several of either autoscaler's passes, in which a node that is to stay could yet go.
const WATCH: Duration = Duration::from_secs(35);

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

fn harness(plane: &ControlPlane) -> String {
    plane.folder.join("harness.kubeconfig").display().to_string()
}

fn nodes(cluster: &Cluster) -> Vec<Value> {
    cluster.list("/api/v1/nodes?labelSelector=pool%3Dspaces")
}

/// Does for each new node what its kubelet would.
fn boot_nodes(cluster: &Cluster) -> StandIn {
    let api = (*cluster).clone();
    StandIn::repeat(200, move || {
        for new in api
            .list("/api/v1/nodes?labelSelector=pool%3Dspaces")
            .iter()
            .filter(|it| it["status"]["images"].is_null())
        {
            let is_registering = new["metadata"]["labels"][NODEPOOL].is_string()
                && new["metadata"]["labels"]["karpenter.sh/registered"].is_null();
            let hostname = json!({"kubernetes.io/hostname": name_of(new)});
            if !is_registering && api.try_send("PATCH", &path_of(new), &json!({}).labelled(hostname)).is_ok()
            {
                drop(api.try_send(
                    "PATCH",
                    &format!("{}/status", path_of(new)),
                    &json!({"status": warm_node("any", 8)["status"]}),
                ));
            }
        }
    })
}

fn with_karpenter() -> Cluster {
    let crds = variable("WARMPOOL_TEST_KARPENTER_CRDS");
    let mut plane = ControlPlane::start_with(|api| {
        for file in std::fs::read_dir(&crds).unwrap() {
            api.create(
                &serde_saphyr::from_str(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap(),
            );
        }
        until("its kinds", || api.find("/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses").is_some());
    });
    let offer = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
    let offerings = json!([{"Price": 1, "Requirements": [offer("karpenter.sh/capacity-type", "on-demand"), offer(ZONE, "zone-a")]}]);
    let types = json!([{"name": "only", "architecture": "amd64", "operatingSystems": ["linux"], "offerings": offerings, "resources": {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "10Gi"}}]);
    std::fs::write(plane.folder.join("types.json"), types.to_string()).unwrap();
    let ([metrics, health], kubeconfig) = (free_ports(), format!("KUBECONFIG={}", harness(&plane)));
    plane.run(
        "karpenter",
        &[
            "env",
            &kubeconfig,
            &variable("WARMPOOL_TEST_KARPENTER"),
            "--disable-leader-election",
            "--batch-max-duration=2s",
            "--instance-types-file-path=types.json",
            &format!("--metrics-port={metrics}"),
            &format!("--health-probe-port={health}"),
        ],
    );
    plane.api.create(&object("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "default").with_spec(json!({})));
    Cluster::on(plane, false)
}

fn kwok_nodepool(disruption: Value) -> Value {
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    let spec = json!({"template": {"metadata": {"labels": {"pool": "spaces"}}, "spec": {"nodeClassRef": class}}, "disruption": {"budgets": [{"nodes": "100%"}]}});
    nodepool("spaces")
        .with(json!({"status": null}))
        .with_spec(spec)
        .with_spec(json!({"disruption": disruption}))
}

/// One pod a node, so that the autoscaler makes that many.
fn grow(cluster: &Cluster) -> Value {
    let shape = json!({"containers": [container("app", "5")], "nodeSelector": {"pool": "spaces"}});
    cluster.add_ready(workload("Deployment", "grow/grow", NODES as i32).with_pod_spec(shape))
}

/// Puts pods of every sort on the nodes, but for the first.
fn settle(cluster: &Cluster, random: &mut Rng, shield: Value, node_shield: Value) {
    for (index, host) in nodes(cluster).iter().filter(|it| name_of(it) != "outside").enumerate().skip(1) {
        let (path, labels) = (format!("team/p{index}"), json!({"name": format!("p{index}")}));
        let cpu = pick(random, &["1", "3", "5"]);
        let pod = pod_on(name_of(host), &path, cpu).labelled(labels.clone());
        let set = workload("ReplicaSet", &path, 1).with_pod_spec(
            json!({"containers": [container("app", cpu)], "nodeSelector": {"pool": "spaces"}}),
        );
        let budget = object("policy/v1", "PodDisruptionBudget", &path)
            .with_spec(json!({"minAvailable": 1, "selector": {"matchLabels": labels}}));
        let daemon = workload("DaemonSet", &path, 0).with_pod_spec(json!({"containers": [container("app", cpu)], "nodeSelector": {"kubernetes.io/hostname": name_of(host)}}));
        match random.u8(..9) {
            0 => cluster.add([pod]),
            1 => cluster.add([pod.annotated(shield.clone()), set]),
            2 => cluster.add([pod, set, budget]),
            3 => cluster.add([pod.with_spec(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]})), set]),
            4 => cluster.add([daemon]),
            5 => drop(cluster.patch(host, &json!({}).annotated(node_shield.clone()))),
            _ => cluster.add([pod, set]),
        }
    }
}

/// Asks `why` of each node at one moment, and holds it to its word. Returns how often each fate came up.
fn hold_to_its_word(cluster: &Cluster, seed: u64) -> BTreeMap<String, usize> {
    let saved = cluster.run("snapshot --all-nodes").exits(0).stdout;
    let why = |host: &Value| {
        Plugin::new(&format!("why {} -o json --from-file -", name_of(host)))
            .stdin(&saved)
            .run()
            .exits(0)
            .json()
    };
    let said: Vec<(Value, Value)> =
        nodes(cluster).into_iter().map(|host| (why(&host)["release"].take(), host)).collect();
    let is_there = |host: &Value| {
        cluster.find(&path_of(host)).is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
    };
    for (release, host) in said.iter().filter(|(release, _)| release["fate"] == "released") {
        until(&format!("seed {seed}: {release}"), || !is_there(host));
    }
    std::thread::sleep(WATCH);
    let mut fates = BTreeMap::new();
    for (release, host) in &said {
        assert!(release["fate"] != "kept" || is_there(host), "seed {seed}: {release}");
        *fates
            .entry(format!(
                "{} and {}",
                release["fate"].as_str().unwrap(),
                if is_there(host) { "stayed" } else { "went" }
            ))
            .or_default() += 1;
    }
    println!("seed {seed}: {fates:?}");
    fates
}

fn assert_every_fate_came_up(fates: Vec<BTreeMap<String, usize>>) {
    for fate in ["kept and stayed", "released and went", "may-be-drained and went"] {
        assert!(fates.iter().any(|it| it.contains_key(fate)), "no node was {fate}");
    }
}

fn until_settled(cluster: &Cluster) {
    let is_settled =
        |pod: &Value| pod["metadata"]["namespace"] != "grow" && pod["status"]["phase"] == "Running";
    until("the pods", || cluster.pods().iter().all(is_settled));
}

#[test]
#[cfg_attr(not(real_karpenter), ignore = "WARMPOOL_TEST_KARPENTER names no binary")]
fn kept_nodes_stay_and_released_ones_go_under_karpenter() {
    let trial = |seed| {
        let (cluster, random) = (with_karpenter(), &mut Rng::with_seed(seed));
        let _nodes = boot_nodes(&cluster);
        let policy = if seed % 2 == 0 { "WhenEmptyOrUnderutilized" } else { "WhenEmpty" };
        let nodepool = cluster
            .create(&kwok_nodepool(json!({"consolidationPolicy": policy, "consolidateAfter": "Never"})));
        let (grown, shield) = (grow(&cluster), json!({"karpenter.sh/do-not-disrupt": "true"}));
        settle(&cluster, random, shield.clone(), shield);
        cluster.delete(&grown);
        until_settled(&cluster);
        let frozen = |schedule: &str, reason: &str| json!({"nodes": "0", "schedule": schedule, "duration": "10m", "reasons": [reason]});
        let budget = [
            frozen("0 0 29 2 *", "Underutilized"),
            frozen("0 0 29 2 *", "Empty"),
            frozen("* * * * *", "Underutilized"),
            frozen("* * * * *", "Empty"),
        ][seed as usize % 4]
            .clone();
        cluster.patch(&nodepool, &json!({"spec": {"disruption": {"consolidateAfter": "5s", "budgets": [{"nodes": "100%"}, budget]}}}));
        hold_to_its_word(&cluster, seed)
    };
    assert_every_fate_came_up(seeds(4).map(trial).collect());
}

#[test]
#[cfg_attr(not(real_karpenter), ignore = "WARMPOOL_TEST_KARPENTER names no binary")]
fn an_installed_pool_rests_when_idle_and_comes_through_drift() {
    for policy in ["WhenEmpty", "WhenEmptyOrUnderutilized"] {
        let cluster = with_karpenter();
        let _nodes = boot_nodes(&cluster);
        let nodepool =
            cluster.create(&kwok_nodepool(json!({"consolidationPolicy": policy, "consolidateAfter": "1s"})));
        let install = format!("install --no-cpa --requests cpu=2 --image {NOTEBOOK} --yes --wait");
        until("a NodePool that is Ready", || cluster.run(&install).code == Some(0));
        let names = || Vec::from_iter(nodes(&cluster).iter().map(|it| name_of(it).to_owned()));
        let first = names();
        std::thread::sleep(WATCH);
        assert_eq!((first.len(), names()), (2, first.clone()), "{policy}");
        cluster.patch(&nodepool, &json!({"spec": {"template": {"metadata": {"labels": {"new": "label"}}}}}));
        until("new nodes", || {
            names().iter().all(|it| !first.contains(it)) && cluster.pool_status("")["warmStarts"] == 8
        });
    }
}

#[test]
#[cfg_attr(not(real_karpenter), ignore = "WARMPOOL_TEST_KARPENTER names no binary")]
fn a_boost_takes_the_fewest_nodes_serves_its_users_and_gives_the_nodes_back() {
    for policy in ["WhenEmpty", "WhenEmptyOrUnderutilized"] {
        let cluster = with_karpenter();
        let _nodes = boot_nodes(&cluster);
        cluster.create(&kwok_nodepool(json!({"consolidationPolicy": policy, "consolidateAfter": "1s"})));
        let install =
            format!("install --no-cpa --replicas 1 --requests cpu=1500m --image {NOTEBOOK} --yes --wait");
        until("a NodePool that is Ready", || cluster.run(&install).code == Some(0));
        let names = || Vec::from_iter(nodes(&cluster).iter().map(|it| name_of(it).to_owned()));
        let placeholders = || {
            let pods = cluster.list("/api/v1/namespaces/overprovisioning/pods");
            Vec::from_iter(pods.iter().map(|it| it["metadata"]["uid"].clone()))
        };
        cluster.run("boost --starts 12 --until 100s --yes --wait").exits(0).says("They take 3 nodes");
        let warm = (names(), placeholders());
        std::thread::sleep(WATCH);
        assert_eq!((warm.0.len(), warm.1.len(), &(names(), placeholders())), (3, 13, &warm), "{policy}");

        let shape = json!({"containers": [container(NOTEBOOK, "1500m")], "nodeSelector": {"pool": "spaces"}});
        let users = cluster.add_ready(workload("Deployment", "team/users", 12).with_pod_spec(shape));
        std::thread::sleep(Duration::from_secs(10));
        assert_eq!(names(), warm.0, "{policy}");
        cluster.delete(&users);
        until("the boost's end", || placeholders().len() == 1);
        until("one node", || names().len() == 1);
    }
}

#[test]
#[cfg_attr(not(real_cluster_autoscaler), ignore = "WARMPOOL_TEST_CLUSTER_AUTOSCALER names no binary")]
fn kept_nodes_stay_and_released_ones_go_under_cluster_autoscaler() {
    let trial = |seed: u64| {
        let (mut plane, random) = (ControlPlane::start_with(|_| {}), &mut Rng::with_seed(seed));
        let least = json!({"cluster-autoscaler.kwok.nodegroup/min-count": "0", "cluster-autoscaler.kwok.nodegroup/max-count": "20", "cluster-autoscaler.kwok.nodegroup/name": "spaces"});
        let blank = node("blank", 8)
            .labelled(json!({NODEPOOL: null, "pool": "spaces", "group": "spaces"}))
            .annotated(least)
            .with(json!({"status": {"images": null}}));
        let config = "apiVersion: v1alpha1\nreadNodesFrom: configmap\nnodegroups: {fromNodeLabelKey: group}\nnodes: {skipTaint: true}\nconfigmap: {name: kwok-provider-templates}";
        let templates = json!({"apiVersion": "v1", "kind": "List", "items": [blank]}).to_string();
        plane.api.create(
            &object("v1", "ConfigMap", "kube-system/kwok-provider-config")
                .with(json!({"data": {"config": config}})),
        );
        plane.api.create(
            &object("v1", "ConfigMap", "kube-system/kwok-provider-templates")
                .with(json!({"data": {"templates": templates}})),
        );
        let own = [
            ["--scale-down-utilization-threshold=0.5"],
            ["--scale-down-utilization-threshold=0.7"],
            ["--ignore-daemonsets-utilization"],
            ["--skip-nodes-with-local-storage=false"],
        ][seed as usize % 4];
        let usual = [
            "--cloud-provider=kwok",
            "--leader-elect=false",
            "--scan-interval=1s",
            "--scale-down-unneeded-time=8s",
            "--scale-down-delay-after-add=0s",
            "--unremovable-node-recheck-timeout=1s",
            "--node-delete-delay-after-taint=1s",
        ];
        let ([port], kubeconfig, binary) =
            (free_ports(), harness(&plane), variable("WARMPOOL_TEST_CLUSTER_AUTOSCALER"));
        let places = [
            format!("KUBECONFIG={kubeconfig}"),
            format!("--kubeconfig={kubeconfig}"),
            format!("--address=127.0.0.1:{port}"),
        ];
        let command = [
            "env",
            "KWOK_PROVIDER_MODE=local",
            "POD_NAMESPACE=kube-system",
            &places[0],
            &binary,
            &places[1],
            &places[2],
        ];
        plane.run("cluster-autoscaler", &[&command[..], &usual, &own].concat());
        let cluster = Cluster::on(plane, false);
        let _nodes = boot_nodes(&cluster);

        // This Deployment only shows the flags. Its node is in no group.
        let flags = [&usual[..], &own].concat();
        let shown = json!({"containers": [{"name": "a", "image": "example.com/cluster-autoscaler:1", "args": flags}], "nodeSelector": {"role": "system"}});
        cluster.add([
            system_node(),
            node("outside", 1).labelled(json!({NODEPOOL: null, "pool": "spaces"})),
            workload("Deployment", "kube-system/autoscaler", 1).with_pod_spec(shown),
        ]);
        let grown = grow(&cluster);
        until("its status", || {
            let map = cluster.find("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status");
            map.is_some_and(|it| it.to_string().contains(&format!("cloudProviderTarget: {NODES}")))
        });
        let annotation = |key: &str, value| json!({format!("cluster-autoscaler.kubernetes.io/{key}"): value});
        settle(
            &cluster,
            random,
            annotation("safe-to-evict", "false"),
            annotation("scale-down-disabled", "true"),
        );
        cluster.delete(&grown);
        until_settled(&cluster);
        hold_to_its_word(&cluster, seed)
    };
    assert_every_fate_came_up(seeds(4).map(trial).collect());
}
