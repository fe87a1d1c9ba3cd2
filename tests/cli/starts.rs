//! The real pod of a start, the starts that a pool serves, and its zones.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::doctor::world::*;
use crate::plugin::{Plugin, column};
use crate::support::objects::*;
use crate::support::until;

const TEMPLATE: &str = "WorkspaceTemplate/jupyterlab";
const NEWER: &str = "public.ecr.aws/sagemaker/sagemaker-distribution:4.0-cpu";
const GPU: &str = "nvidia.com/gpu";

fn status(spoil: impl FnOnce(&mut World)) -> Value {
    let mut world = World::healthy();
    spoil(&mut world);
    world.run("status -o json").exits(0).json()
}

#[test]
fn a_start_has_its_init_containers_its_sidecars_and_its_namespaces_defaults() {
    let pool = status(|world| {
        let init = container("example.com/setup:1", "5").with(json!({"name": "setup"}));
        world.edit(
            TEMPLATE,
            json!({"spec": {"defaultInitContainers": [init], "defaultAccessStrategy": {"name": "remote"}}}),
        );
        world.add(access_strategy("elsewhere/remote", container("example.com/tunnel:1", "2")));
        let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]});
        world.add(object("v1", "LimitRange", "shared/defaults").with_spec(limits));
    })["pools"][0]
        .take();
    assert_eq!(pool["start"]["requests"], json!({"cpu": "6", "memory": "2Gi"}));
    assert_eq!(pool["start"]["images"], json!([NOTEBOOK, "example.com/tunnel:1", "example.com/setup:1"]));
    assert_eq!(pool["warmStarts"], 0);
}

#[test]
fn a_short_image_name_gets_the_operators_registry() {
    let operator = |registry: &str| {
        let manager = container("example.com/manager:1", "0")
            .with(json!({"args": [format!("--application-images-registry={registry}")]}));
        workload("Deployment", "system/operator", 1).with_pod_spec(json!({"containers": [manager]}))
    };
    let space = workload("Deployment", "team/workspace-a", 0)
        .with_pod_spec(json!({"containers": [container("seen.example/lab:1", "1")]}))
        .with_spec(
            json!({"template": {"metadata": {"labels": {"workspace.jupyter.org/workspace-name": "a"}}}}),
        );
    for (name, evidence, image) in [
        ("uv", operator("a.example/b"), "a.example/b/jk8s-application-jupyter-uv:latest"),
        ("lab", operator("a.example"), "a.example/lab:latest"),
        ("lab:2", operator(""), "lab:2"),
        ("team/lab", operator("a.example"), "team/lab"),
        // Any tenant can run a Space with that image.
        ("lab:2", space, "lab:2"),
    ] {
        let found = status(|world| {
            world.edit(TEMPLATE, json!({"spec": {"defaultImage": name}}));
            world.add(evidence);
        });
        assert_eq!(found["pools"][0]["start"]["images"], json!([image]));
    }
}

#[test]
fn a_device_taint_is_tolerated_where_the_platform_or_a_pod_shows_that() {
    let toleration = json!({"tolerations": [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]});
    let trainer = workload("Deployment", "team/trainer", 1)
        .with_pod_spec(json!({"containers": [{"name": "a", "resources": {"limits": {GPU: "1"}}}]}));
    for (version, witness, starts) in [
        ("v1.33.1", None, 0),
        ("v1.33.1-eks-a", None, 2),
        ("v1.33.1", Some(toleration), 1),
        ("v1.33.1-eks-a", Some(json!({})), 0),
    ] {
        let mut world = World::healthy();
        world.edit("Node/warm-0", json!({"spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]}, "status": {"allocatable": {GPU: "2"}, "nodeInfo": {"kubeletVersion": version}}}));
        world.edit(TEMPLATE, json!({"spec": {"defaultResources": {"limits": {GPU: "1"}}}}));
        world.add(trainer.clone());
        witness.into_iter().for_each(|spec| {
            world.add(pod_of(&trainer, 0).with_spec(spec).with_spec(json!({"nodeName": "warm-0"})))
        });
        assert_eq!(world.run("status -o json").json()["warmStarts"], starts, "{version}");
        let relabelled = world.run("preview-label warm-0 karpenter.sh/nodepool-");
        if starts > 0 {
            relabelled.exits(1).says(&format!("warm starts {starts} → 0"));
        }
    }
}

#[test]
fn the_headline_is_the_worst_of_the_served_templates() {
    let with_templates = |world: &mut World| {
        world.add(template("shared/large", "8"));
        world.add(template("shared/editor", "1").with_spec(json!({"defaultImage": "example.com/editor:1"})));
        world.add(
            template("shared/elsewhere", "1").with_spec(json!({"defaultNodeSelector": {NODEPOOL: "other"}})),
        );
        let zones =
            json!({"requirements": [{"key": ZONE, "operator": "In", "values": ["zone-a", "zone-b"]}]});
        world.edit("NodePool/spaces", json!({}).with_pod_spec(zones));
        world.add(workspace("team/thesis", "1", None));
        zonal_claim("team/workspace-thesis-pvc", "zone-c").into_iter().for_each(|it| world.add(it));
    };
    let pool = status(with_templates)["pools"][0].take();
    assert_eq!((&pool["warmStarts"], &pool["nextStart"]), (&json!(2), &json!("warm")));
    assert_eq!(
        [column(&pool["starts"], "served"), column(&pool["starts"], "warmStarts")],
        [json!([true, true, false]), json!([2, 4, 0])]
    );
    assert_eq!(pool["starts"][1]["byZone"], json!({"zone-a": 4, "zone-b": 0, "zone-c": 0}));

    let moved = status(|world| world.edit(TEMPLATE, json!({"spec": {"defaultImage": NEWER}})));
    assert_eq!((&moved["warmStarts"], &moved["pools"][0]["nextStart"]), (&json!(0), &json!("may-be-cold")));

    // Release 0.1.0 recorded `--for` only among the flags of `install`.
    let recorded = status(|world| {
        with_templates(world);
        let (key, record) = (
            "kubectl-warmpool/installed",
            json!({"version": 1, "flags": {"for": ["workspacetemplate/jupyterlab"]}}),
        );
        world.edit(
            "Deployment/cpu",
            json!({}).labelled(json!({key: "true"})).annotated(json!({key: record.to_string()})),
        );
    });
    assert_eq!(recorded["warmStarts"], 4);
}

#[test]
fn pools_add_up_only_for_the_same_start() {
    let mut world = World::healthy();
    let on = |group: &str| json!({"affinity": null, "nodeSelector": {NODEPOOL: group}});
    world.add(warm_node("big", 32).labelled(json!({NODEPOOL: "big"})));
    world.add(pool("big", 0, "4").with_pod_spec(on("big")));
    world.add(template("shared/large", "32").with_spec(json!({"defaultNodeSelector": {NODEPOOL: "big"}})));
    assert_eq!(column(&world.run("status -o json").json()["groups"], "warmStarts"), json!([1, 4]));
    world.run("status --min-warm-starts 2").exits(1).says("1 warm start for workspacetemplate/shared/large");
    world
        .run("status --min-warm-starts 2 --for workspacetemplate/jupyterlab")
        .exits(0)
        .says("overprovisioning/big cannot run");
    world.edit(TEMPLATE, json!({"spec": {"defaultNodeSelector": null}}));
    world.take("WorkspaceTemplate/large");
    world.run("status --min-warm-starts 12").exits(0).says("in 2 pools: 12 warm starts");
}

#[test]
fn what_is_not_modelled_makes_the_count_a_bound() {
    let mut world = World::healthy();
    world.add(workload("Deployment", "team/app", 0).with_pod_spec(
        json!({"containers": [container(NOTEBOOK, "4")], "resourceClaims": [{"name": "gpu"}]}),
    ));
    world
        .run("status --for deployment/app --min-warm-starts 1")
        .exits(2)
        .says("at most 4 warm starts")
        .says("may be cold");
    world.run("status --for deployment/app --min-warm-starts 5").exits(1);

    world.edit(TEMPLATE, json!({"spec": {"primaryStorage": {"defaultStorageClassName": "disks"}}}));
    let zone = json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["zone-b"]}]}]);
    world.edit("Node/warm-0", json!({}).labelled(json!({ZONE: "zone-b"})));
    world.add(
        object("storage.k8s.io/v1", "StorageClass", "disks")
            .with(json!({"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": zone})),
    );
    world.run("status").says("cpu: 2 warm starts");
    world.edit("StorageClass/disks", json!({"volumeBindingMode": "Immediate"}));
    world.run("status").says("at most 4 warm starts").says("a volume that is not bound yet");
}

#[test]
fn a_preview_keeps_a_workload_to_its_volumes_zone() {
    let mut world = World::healthy();
    world.edit("Node/warm-1", json!({}).labelled(json!({ZONE: "zone-b"})));
    world.add(workspace("team/thesis", "1", None));
    world.add(
        workload("StatefulSet", "team/db", 0)
            .with_spec(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]})),
    );
    for (claim, zone) in
        [("workspace-thesis-pvc", "zone-b"), ("data-db-0", "zone-a"), ("data-db-1", "zone-b")]
    {
        zonal_claim(&format!("team/{claim}"), zone).into_iter().for_each(|it| world.add(it));
    }
    for change in [
        "preview-taint warm-1 maintenance:NoSchedule",
        "preview-label warm-1 topology.kubernetes.io/zone=zone-c",
    ] {
        world
            .run(change)
            .exits(1)
            .says("Workspace team/thesis")
            .says("StatefulSet team/db")
            .says("in zone zone-b, where its volume is");
    }
    world.run("preview-taint warm-0 maintenance:NoSchedule").never_says("Left with no node");
}

#[test]
fn install_and_set_serve_what_they_are_given() {
    let cluster = Cluster::pristine();
    crate::install::add_platform(&cluster);
    let tunnel = container("example.com/tunnel:1", "1")
        .with(json!({"name": "tunnel", "env": [{"name": "KEY", "value": "top-secret"}]}));
    let editor = json!({"defaultImage": "example.com/editor:1", "defaultAccessStrategy": {"name": "remote"}, "defaultResources": {"requests": {"memory": "2Gi"}}});
    let tolerations = json!({"defaultTolerations": [{"operator": "Exists"}]});
    cluster.add([
        access_strategy("shared/remote", tunnel),
        template("shared/editor", "1").with_spec(editor).with_spec(tolerations.clone()),
        template("shared/short", "3").with_spec(json!({"defaultImage": "uv"})).with_spec(tolerations.clone()),
        template("shared/lab", "3").with_spec(tolerations),
    ]);
    cluster
        .run("install --for workspacetemplate/short --dry-run")
        .exits(2)
        .says("give the full name with --image");
    cluster.run("install --for workspacetemplate/short --image example.com/uv:1 --dry-run").exits(0);
    cluster
        .run("install --for workspacetemplate/editor --for workspacetemplate/lab --yes --wait")
        .exits(0)
        .says("holds cpu 3, memory 2Gi")
        .says(&format!("Pre-pulls: example.com/editor:1, example.com/tunnel:1, {NOTEBOOK}."));
    let served = || -> Vec<Value> {
        let mut starts = cluster.pool_status("")["starts"].as_array().unwrap().clone();
        starts.retain(|it| it["served"] == true);
        starts.sort_by_key(|it| it["name"].to_string());
        starts.iter().map(|it| it["name"].clone()).collect()
    };
    assert_eq!(served(), ["workspacetemplate/shared/editor", "workspacetemplate/shared/lab"]);
    cluster.run("snapshot").exits(0).never_says("top-secret");

    cluster.add([template("shared/large", "5")
        .with_spec(json!({"defaultImage": NEWER, "defaultTolerations": [{"operator": "Exists"}]}))]);
    cluster.run("set --for workspacetemplate/large --yes").exits(0).says("cpu: 3 → 5").says(NEWER);
    assert_eq!(served(), ["workspacetemplate/shared/large"]);
    cluster.run("set --for workspacetemplate/large --yes").exits(0).says("already");
}

fn zones_of(cluster: &Cluster, pool: &Value) -> Vec<String> {
    let nodes = cluster
        .pods_of(pool)
        .into_iter()
        .filter_map(|pod| pod["spec"]["nodeName"].as_str().map(|name| cluster.get(&node(name, 0))));
    let mut zones: Vec<String> =
        nodes.map(|node| node["metadata"]["labels"][ZONE].as_str().unwrap().into()).collect();
    zones.sort();
    zones
}

#[test]
fn zones_keep_a_placeholder_in_each_and_the_nodes_can_change() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    let [cpa, _] = cluster.add_cpa(&["cpu"], "linear", json!({"nodesPerReplica": 10, "min": 2, "max": 2}));
    for (name, group, zone) in [
        ("b", "spaces", "zone-b"),
        ("c", "spaces", "zone-c"),
        ("x", "next", "zone-a"),
        ("y", "next", "zone-b"),
        ("z", "next", "zone-c"),
    ] {
        cluster.create(&warm_node(name, 8).labelled(json!({ZONE: zone, NODEPOOL: group})));
    }
    cluster.run("set --zones zone-a,zone-q --yes").exits(2).says("in zone zone-q");
    let command = "set --zones zone-c,zone-a,zone-b --yes";
    cluster.run(command).exits(0);
    until("one in each zone", || zones_of(&cluster, &pool) == ["zone-a", "zone-b", "zone-c"]);
    cluster.wait_ready(&pool, 3);
    cluster.run(command).exits(0).says("already");

    cluster.run("set -l typo=yes --yes").exits(2).says("no node and no NodePool");
    let lab = cluster.create(&template("shared/lab", "1"));
    cluster
        .run("set -l karpenter.sh/nodepool=next --yes")
        .exits(2)
        .says("shared/lab cannot run on the pool's nodes");
    cluster.delete(&lab);
    cluster.run("set -l karpenter.sh/nodepool=next --yes").exits(0);
    assert_eq!(column(&cluster.pool_status("")["nodes"], "name"), json!(["x", "y", "z"]));
    assert!(cluster.get(&cpa).to_string().contains(
        "--nodelabels=karpenter.sh/nodepool=next,topology.kubernetes.io/zone in (zone-a,zone-b,zone-c)"
    ));
    cluster.run("set --zones any --yes").exits(0);
    assert!(!cluster.get(&pool)["spec"].to_string().contains("zone-a"));

    let made = cluster.run("install more --nodepool spaces --zones zone-b,zone-c --requests cpu=1 --image a/b --no-cpa --yes --wait").exits(0);
    made.says("in each of zone-b, zone-c");
    let installed = cluster.get(&workload("Deployment", "overprovisioning/more", 0));
    assert_eq!(zones_of(&cluster, &installed), ["zone-b", "zone-c"]);
}

#[test]
fn the_page_on_new_images_leaves_no_cold_window() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    cluster.add([warm_node("spare", 8), template("jupyter-k8s-shared/jupyterlab", "4")]);
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/new-image.md")).unwrap();
    let script = page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let (setup, steps) = script.split_once("\n\n").unwrap();
    for step in steps.lines() {
        let run = || {
            Plugin::shell(&format!("{setup}\n{step}")).env("KUBECONFIG", cluster.plane().kubeconfig()).run()
        };
        run().exits(0);
        let status = cluster.pool_status("");
        assert_eq!(
            (&status["warmStarts"], &status["nextStart"]),
            (&json!(6), &json!("warm")),
            "after {step}"
        );
    }
    assert_eq!(
        (cluster.pool_status("")["start"]["images"].take(), cluster.replicas(&pool)),
        (json!([NEWER]), 2)
    );
    assert!(!cluster.get(&pool)["spec"].to_string().contains(NOTEBOOK));
}
