use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::{Plugin, Ran, column};
use crate::support::api::each;
use crate::support::objects::*;
use crate::support::until;

/// Each effect as `outcome Kind/name`.
fn effects(ran: &Ran) -> Vec<String> {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    each(&ran.json()["effects"])
        .map(|it| format!("{} {}/{}", word(&it["outcome"]), word(&it["kind"]), word(&it["name"])))
        .collect()
}

fn selecting(key: &str, value: &str) -> Value {
    json!({"nodeSelector": {key: value}})
}

fn requiring(terms: Value) -> Value {
    json!({"affinity": required_affinity(terms)})
}

/// The rows are what a real kubelet did to these pods when it was restarted.
#[test]
fn predicts_what_a_kubelet_restart_does() {
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term("team", "In", &["ml"])}]});
    let fails = ["fails-on-kubelet-restart Pod/app"].as_slice();
    let cluster = Cluster::new();
    cluster.add([node("n", 8).labelled(json!({"team": "ml", "tier": "gold", "from-kubelet-flag": "yes"}))]);
    for (spec, change, expected) in [
        (selecting("team", "ml"), "team-", fails),
        (requiring(json!([term("team", "In", &["ml"])])), "team-", fails),
        (requiring(json!([term("retired", "DoesNotExist", &[])])), "retired=true", fails),
        (selecting("from-kubelet-flag", "yes"), "from-kubelet-flag-", fails),
        (requiring(json!([term("team", "In", &["ml"]), term("tier", "In", &["gold"])])), "team-", &[]),
        (json!({"affinity": {"nodeAffinity": preferred}}), "team-", &[]),
        (selecting("kubernetes.io/os", "linux"), "kubernetes.io/os-", &["reverted Node/n"]),
        (json!({}), "team-", &[]),
    ] {
        let pod = cluster.create(&pod_on("n", "team/app", "1").with_spec(spec));
        let ran =
            cluster.run(&format!("preview-label n {change} -o json")).exits(i32::from(expected == fails));
        assert_eq!(effects(&ran), expected, "{change}");
        cluster.delete(&pod);
    }
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn reports_each_outcome_of_a_label_change_worst_first_and_by_owner() {
    let cluster = Cluster::new().with_workspaces();
    let ml = selecting("team", "ml");
    let job = json!({"template": {"spec": pod("a", "0")["spec"].clone().with(ml.clone()).with(json!({"restartPolicy": "Never"}))}});
    let spread = json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "team", "whenUnsatisfiable": "DoNotSchedule"}]});
    let volume = |name: &str, key: &str, value: &str| {
        let spec = json!({
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/data"},
            "claimRef": {"namespace": "t", "name": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term(key, "In", &[value])]}},
        });
        object("v1", "PersistentVolume", name).with_spec(spec).with(json!({"status": {"phase": "Bound"}}))
    };
    let mounting = json!({"volumes": [{"name": "home", "persistentVolumeClaim": {"claimName": "mounted"}}]});
    cluster.add([
        node("n", 8).labelled(json!({"team": "ml", "rack": "1"})),
        node("other", 8).labelled(json!({"rack": "1"})),
        nodepool("ml").with_spec(json!({"template": {"metadata": {"labels": {"team": "ml"}}}})),
        workload("DaemonSet", "t/agent", 0).with_pod_spec(requiring(json!([term("team", "Exists", &[])]))),
        workload("DaemonSet", "t/janitor", 0).with_pod_spec(requiring(json!([term(
            "team",
            "NotIn",
            &["ml"]
        )]))),
        workload("Deployment", "t/web", 2).with_pod_spec(ml.clone()),
        workload("StatefulSet", "t/idle", 0).with_pod_spec(ml.clone()),
        workload("Deployment", "t/spread", 0).with_pod_spec(spread),
        workload("Deployment", "t/never-matched", 0).with_pod_spec(selecting("team", "none")),
        object("batch/v1", "CronJob", "t/nightly")
            .with_spec(json!({"schedule": "@daily", "suspend": true, "jobTemplate": {"spec": job}})),
        workspace("t/running", "1", None).with_spec(ml.clone()),
        workspace("t/stopped", "1", None).with_spec(ml).with_spec(json!({"desiredStatus": "Stopped"})),
        pod_on("n", "t/bare", "0").with_spec(selecting("rack", "1")).with_spec(mounting),
        pod_on("n", "t/stray", "0").with_spec(selecting("gone", "long-ago")),
        volume("pinned", "team", "ml"),
        volume("mounted", "rack", "1"),
        volume("roaming", "rack", "1"),
    ]);
    until("the pods", || {
        cluster.pods().iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 7
    });

    let ran = cluster.run("preview-label n team- rack=2 -o json").exits(1);
    let report = ran.json();
    let summary: Vec<String> = each(&report["effects"])
        .map(|it| {
            format!("{} {}", it["outcome"], it["owner"].as_str().or(it["name"].as_str()).unwrap())
                .replace('"', "")
        })
        .collect();
    assert_eq!(
        summary,
        [
            "removed-now DaemonSet/agent",
            "fails-on-kubelet-restart bare",
            "fails-on-kubelet-restart Deployment/web",
            "fails-on-kubelet-restart Deployment/web",
            "fails-on-kubelet-restart Workspace/running",
            "unschedulable CronJob/nightly",
            "unschedulable Deployment/spread",
            "unschedulable Deployment/web",
            "unschedulable StatefulSet/idle",
            "unschedulable Workspace/running",
            "unschedulable Workspace/stopped",
            "volume-unreachable mounted",
            "volume-unreachable pinned",
            "topology-changed Deployment/spread",
            "created-now DaemonSet/janitor",
        ]
    );
    assert_eq!(
        (&report["alreadyMismatched"][0]["name"], &report["notChecked"]),
        (&json!("stray"), &json!([]))
    );

    let text = (cluster.run("preview-label n team- rack=2").exits(1))
        .says("No owner nodeSelector rack=1 stops matching; nothing will replace it; another node matches - t/bare on n")
        .says("nodeSelector team=ml stops matching; a controller will replace it; no other node matches")
        .says("NodePool ml could still make one")
        .says("1 bound volume not in use")
        .says("Not looked at: node selectors inside custom resources")
        .says("The safe order");
    assert!(text.stdout.ends_with(" kubectl label nodes n team- rack=2 --overwrite\n"), "{}", text.stdout);

    let saved = cluster.run("snapshot --all-nodes").exits(0).stdout;
    assert_eq!(
        Plugin::new("preview-label n team- rack=2 --from-file -").stdin(saved).run().exits(1).stdout,
        text.stdout
    );
    let without_pods = cluster.run("snapshot").exits(0).stdout;
    Plugin::new("preview-label other new=label --from-file -")
        .stdin(without_pods)
        .run()
        .exits(2)
        .says("pods on other: not in the input")
        .never_says("No harm");
}

#[test]
fn a_taint_removes_pods_now_or_later_but_only_with_no_execute() {
    let cluster = Cluster::new();
    let tolerating = |seconds: Value| json!({"tolerations": [{"key": "drain", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]});
    cluster.add([
        node("n", 8),
        node("other", 8),
        pod_on("n", "t/plain", "0"),
        pod_on("n", "t/patient", "0").with_spec(tolerating(json!(300))),
        pod_on("n", "t/forever", "0").with_spec(tolerating(Value::Null)),
        workload("Deployment", "t/idle", 0),
    ]);
    let ran = cluster.run("preview-taint n drain:NoExecute -o json").exits(1).says("for only 5m");
    assert_eq!(effects(&ran), ["removed-now Pod/plain", "removed-later Pod/patient"]);
    assert_eq!(ran.json()["effects"][1]["afterSeconds"], 300);
    cluster
        .run("preview-taint n drain:NoSchedule")
        .exits(0)
        .says("No harm found. To make the change: kubectl taint nodes n drain:NoSchedule");
    assert_eq!(
        effects(&cluster.run("preview-taint --all drain:NoSchedule -o json").exits(1)),
        ["unschedulable Deployment/idle"]
    );
    cluster.patch(&node("other", 8), &json!({"spec": {"unschedulable": true}}));
    cluster
        .run("preview-taint n drain:NoSchedule")
        .exits(1)
        .says("the only nodes left for it are closed (other)");
}

#[test]
fn shows_what_happens_to_a_pool_and_agrees_with_status_afterwards() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add_cpa(&["cpu"], "ladder", json!({"nodesToReplicas": [[0, 1], [3, 2]]}));
    let heavy = json!({"containers": [container("agent", "1")], "nodeSelector": {"monitored": "true"}});
    cluster.add([
        warm_node("spare", 8),
        warm_node("new", 16).labelled(json!({NODEPOOL: null})),
        workload("DaemonSet", "t/agent", 0).with_pod_spec(heavy),
    ]);

    for (change, code, told) in [
        ("preview-label spare monitored=true", 1, "warm starts 4 → 3"),
        (
            "preview-label new karpenter.sh/nodepool=spaces",
            0,
            "warm starts 3 → 7; joining the pool: new; CPA's target 1 → 2",
        ),
        ("preview-taint warm-0 busy:NoSchedule", 1, "warm starts 7 → 5"),
    ] {
        let report = cluster.run(&format!("{change} -o json")).exits(code).says(told).json();
        Plugin::shell(report["commands"][0].as_str().unwrap())
            .env("KUBECONFIG", cluster.plane().kubeconfig())
            .run()
            .exits(0);
        let predicted = each(&report["effects"]).find(|effect| effect["outcome"] == "pool-changed").unwrap()
            ["warmStarts"]["after"]
            .clone();
        until("status to agree", || cluster.pool_status("")["warmStarts"] == predicted);
    }
    cluster.run("preview-label new colour=blue").exits(0).never_says("Pools change");
}

#[test]
fn a_machine_puts_its_labels_back() {
    let cluster = Cluster::new();
    let machine = object("machine.openshift.io/v1beta1", "Machine", "openshift-machine-api/m")
        .with_spec(json!({"metadata": {"labels": {"team": "ml"}}}));
    let owned = node("n", 8)
        .labelled(json!({"team": "ml"}))
        .annotated(json!({"machine.openshift.io/machine": "openshift-machine-api/m"}));
    cluster.add([machine, owned, pod_on("n", "t/app", "0").with_spec(selecting("team", "ml"))]);
    cluster.run("preview-label n team-").exits(0).says("Machine openshift-machine-api/m puts team=ml back");
    cluster.add([workload("DaemonSet", "t/agent", 0).with_pod_spec(selecting("team", "ml"))]);
    until("the agent", || {
        cluster.pods().iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 2
    });
    cluster.run("preview-label n team-").exits(1).says("a new one starts once the label is put back");
}

#[test]
fn selects_nodes_in_every_way_and_never_calls_a_mistake_safe() {
    let cluster = Cluster::new();
    let address = json!({"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.7"}]}});
    let tainted = json!({"taints": [{"key": "old", "effect": "NoSchedule"}]});
    cluster.add([
        node("a", 8).with(address).with_spec(tainted),
        node("b", 8).labelled(json!({"cce.cloud.com/cce-nodepool": "blue"})),
    ]);
    for (arguments, commands) in [
        ("label node/b 10.0.0.7 a x=1", "kubectl label nodes a b x=1"),
        (
            "label --nodepool blue x=1 --context demo",
            "kubectl label nodes -l cce.cloud.com/cce-nodepool=blue x=1 --context=demo",
        ),
        (
            "label -l '!x,kubernetes.io/hostname in (a,b)' x=",
            "kubectl label nodes -l 'kubernetes.io/hostname in (a,b),!x' x=",
        ),
        (
            "taint --all old- new:NoSchedule",
            "kubectl taint nodes a old- new:NoSchedule kubectl taint nodes b new:NoSchedule",
        ),
        ("label --all x-", "changes nothing on the 2 nodes selected"),
    ] {
        let ran = cluster.run(&format!("preview-{arguments}")).exits(0);
        commands.split_inclusive("Schedule ").fold(ran, |ran, command| ran.says(command));
    }
    for (arguments, complaint) in [
        ("a typo x=1", "there is no node typo"),
        ("10.0.0.8 x=1", "no node has the name or address"),
        ("-l none x=1", "no node matches none"),
        ("-l '' x=1", "use --all"),
        ("--nodepool red x=1", "no node is in node pool red"),
        ("a 'x=$(id)'", "not a valid value"),
        ("a -l x x=1", "cannot be named beside"),
        ("x=1", "say which nodes"),
    ] {
        cluster.run(&format!("preview-label {arguments}")).exits(2).says(complaint).never_says("No harm");
    }
    cluster.allow(
        "viewer",
        "viewer",
        json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list"]}]),
    );
    cluster
        .run("preview-label a x=1 --as viewer")
        .exits(2)
        .says("cannot be called safe")
        .never_says("No harm");
}

#[test]
fn a_node_that_lacks_the_resource_is_no_refuge() {
    let gpu = json!({"nvidia.com/gpu": "1"});
    let needs_gpu =
        json!({"containers": [container("app", "1").with(json!({"resources": {"limits": gpu}}))]});
    let saved = json!([
        node("cpu", 8),
        node("gpu", 8).with(json!({"status": {"allocatable": gpu}})),
        pod_on("cpu", "t/other", "1"),
        workload("Deployment", "t/trainer", 0).with_pod_spec(needs_gpu),
    ]);
    let preview = |node: &str| {
        crate::plugin::Plugin::new(&format!("preview-taint {node} x:NoSchedule --from-file -"))
            .stdin(saved.to_string())
            .run()
    };
    preview("gpu").exits(1).says("Left with no node Deployment t/trainer");
    preview("cpu").exits(2).says("cronjobs in all namespaces").never_says("Left with no node");
}

#[test]
fn unscheduled_pod_and_standalone_replica_controllers_can_lose_their_only_node() {
    let cluster = Cluster::new();
    cluster.add([node("gpu", 8).labelled(json!({"accelerator": "a100"})), node("cpu", 8)]);
    let selector = json!({"nodeSelector": {"accelerator": "a100"}});
    let gated = selector.clone().with(json!({"schedulingGates": [{"name": "example.com/admission"}]}));
    let controller = workload("ReplicationController", "team/old", 0)
        .with(json!({"apiVersion": "v1", "spec": {"selector": null}}))
        .with_pod_spec(selector.clone());
    let deployment = workload("Deployment", "team/web", 2).with_pod_spec(gated.clone());
    cluster.add([
        pod("team/trainer", "1").with_spec(gated.clone()),
        // No node could run it before the change either.
        pod("team/oversized", "400").with_spec(gated),
        workload("ReplicaSet", "team/set", 0).with_pod_spec(selector),
        controller.clone(),
        deployment,
    ]);
    until("the unscheduled pods", || cluster.pods().len() == 4);
    let command = "preview-label gpu accelerator- -o json";
    let saved = cluster.run("snapshot --all-nodes").exits(0).stdout;
    for ran in [cluster.run(command), cluster.plugin(&format!("{command} --from-file -")).stdin(saved).run()]
    {
        let effects = ran.exits(1).json()["effects"].take();
        assert_eq!(
            column(&effects, "kind"),
            json!(["Pod", "Deployment", "ReplicaSet", "ReplicationController"])
        );
    }
    cluster.run("preview-label gpu accelerator-").exits(1).says("Pod team/trainer");
    cluster.delete(&controller);
}
