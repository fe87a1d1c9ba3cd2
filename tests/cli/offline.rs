use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::{Plugin, Ran, column};
use crate::proxy::{Fate, Proxy};
use crate::support::hyperpod;
use crate::support::objects::*;

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/hyperpod.yaml");

fn status_of(contents: impl AsRef<[u8]>) -> Ran {
    Plugin::new("status -o json --from-file saved").file("saved", contents).run()
}

#[test]
fn a_snapshot_gives_the_live_answers_and_holds_no_secrets() {
    let cluster = Cluster::pristine().with_workspaces();
    hyperpod::create_platform(&cluster);
    hyperpod::create_pool_and_users(&cluster);
    let secretive =
        json!({"args": ["--password=top-secret"], "env": [{"name": "KEY", "value": "top-secret"}]});
    let spec =
        json!({"containers": [container("app", "100m").with(secretive)], "nodeSelector": {"role": "system"}});
    cluster.add_ready(
        workload("Deployment", "team/app", 1).with_pod_spec(spec).annotated(json!({"note": "top-secret"})),
    );

    for format in ["json", "yaml"] {
        let saved = cluster
            .run(&format!("snapshot -o {format}"))
            .exits(0)
            .never_says("top-secret")
            .never_says("managedFields");
        for flags in [
            "",
            "-o wide",
            "-o json",
            "--requests cpu=30 -l topology.kubernetes.io/zone=us-west-2b",
            "-n overprovisioning",
        ] {
            let offline = Plugin::new(&format!("status {flags} --from-file -"))
                .stdin(&saved.stdout)
                .run()
                .exits(0)
                .says("Snapshot of demo");
            assert_eq!(offline.stdout, cluster.run(&format!("status {flags}")).stdout, "{format} {flags}");
        }
    }

    let ask_about_app = |snapshot: Ran| {
        Plugin::new("status --for deployment/app --from-file -").stdin(snapshot.stdout).run().exits(0)
    };
    ask_about_app(cluster.run("snapshot"))
        .says("Next start unknown")
        .says("pods on system: not in the input");
    ask_about_app(cluster.run("snapshot --all-nodes")).says("Next start warm").never_says("Not checked");
    assert_eq!(cluster.writes(), [""; 0]);

    let as_json = Proxy::new(&cluster, |_| Fate::PassAsJson);
    let [from_protobuf, from_json] =
        [cluster.plugin("snapshot --all-nodes"), as_json.plugin("snapshot --all-nodes")]
            .map(|plugin| plugin.run().exits(0).json()["items"].as_array().unwrap()[1..].to_vec());
    assert_eq!(from_protobuf, from_json);
}

#[test]
fn reads_what_kubectl_writes_as_people_save_it() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    cluster.add([pod_on("warm-0", "team/user", "2").labelled(json!({"enabled": "no"}))]);
    let dump = |arguments: &str| cluster.kubectl(arguments).exits(0).stdout;
    let kinds = "nodes,pods,deployments,priorityclasses,services,serviceaccounts -A";
    let (yaml, json) = (dump(&format!("get {kinds} -o yaml")), dump(&format!("get {kinds} -o json")));

    let clean = status_of(&yaml).exits(0).says("taken as complete").json();
    assert_eq!(
        (&clean["warmStarts"], &clean["pools"][0]["nodes"]),
        (&json!(3), &cluster.pool_status("")["nodes"])
    );
    assert!(
        column(&clean["notChecked"], "what")
            .as_array()
            .unwrap()
            .contains(&json!("statefulsets in all namespaces"))
    );

    let items = serde_json::from_str::<Value>(&json).unwrap()["items"].take();
    let documents = items.as_array().unwrap().iter().map(|item| serde_saphyr::to_string(item).unwrap());
    let documents = format!(
        "# saved by hand\n---\n---\n{}\n---\n# the end\n",
        documents.collect::<Vec<_>>().join("---\n")
    );
    let lines: String = items.as_array().unwrap().iter().map(|item| format!("{item}\n")).collect();
    let raw = [
        "api/v1/nodes",
        "api/v1/pods",
        "apis/apps/v1/deployments",
        "apis/scheduling.k8s.io/v1/priorityclasses",
    ];
    let raw = raw.map(|path| dump(&format!("get --raw /{path}")));
    for text in [yaml.clone(), json, documents, lines, items.to_string(), raw.concat()] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [text.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(status_of(saved).exits(0).json(), clean, "{}", &text[..40]);
        }
    }

    let folder =
        raw.iter().enumerate().fold(
            Plugin::new("status -o json --from-file dump --from-file again"),
            |plugin, (index, text)| plugin.file(&format!("dump/{index}/list.JSON"), text),
        );
    assert_eq!(folder.file("dump/notes.txt", "}{").file("again", &yaml).run().exits(0).json(), clean);

    let without_pods = status_of(dump("get nodes,deployments,priorityclasses -A -o json")).exits(0).json();
    assert_eq!(without_pods["pools"][0]["warmStarts"], Value::Null);
    let without_classes = status_of(dump("get nodes,deployments,pods -A -o json")).exits(0).json();
    assert_eq!(
        (&without_classes["warmStarts"], &without_classes["pools"][0]["nodes"][0]["state"]),
        (&Value::Null, &json!("warm"))
    );
}

#[test]
fn bad_input_names_the_file_the_line_and_the_cause() {
    let node = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n";
    let nested = format!("{node}x: {}{}", "[".repeat(200), "]".repeat(200));
    let bomb = (1..30).fold(format!("{node}a0: &a0 [x, x]\n"), |text, level| {
        format!("{text}a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)
    });
    for (text, complaint) in [
        (format!("{node}  labels: [unclosed\n"), "line 5"),
        (format!("{node}status:\n  allocatable:\n    memory: 32GB\n"), "\"32GB\" is not a quantity"),
        (format!("{node}spec:\n  taints: 7\n"), "line 6"),
        ("{\"apiVersion\": \"v1\",\n\"kind\": \"Node\",\n\"metadata\": {".into(), "line 3"),
        ("NAME STATUS\nnode-a Ready\n".into(), "kubectl get -o yaml"),
        ("metadata:\n  name: a\n".into(), "lacks its apiVersion or kind"),
        ("apiVersion: kubectl-warmpool/v2\nkind: Coverage\n".into(), "upgrade"),
        (String::new(), "holds no nodes"),
        (nested, "128 levels of nesting"),
        (bomb, "1000000 nodes and 64 MiB from aliases"),
    ] {
        status_of(&text).exits(2).says("saved").says(complaint);
    }
    Plugin::new("status --from-file missing").run().exits(2).says("cannot read missing");

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(5 << 30).unwrap();
    Plugin::new(&format!("status --from-file {}", huge.path().display()))
        .run()
        .exits(2)
        .says("limit of 4 GiB");
}

#[test]
fn the_example_needs_no_cluster_and_a_closed_pipe_ends_quietly() {
    Plugin::new(&format!("status --from-file {EXAMPLE}"))
        .run()
        .exits(0)
        .says("9 warm starts")
        .never_says("Not checked");
    let script = format!(
        "(trap '' PIPE; while echo 2>&-; do :; done; kubectl warmpool status --from-file {EXAMPLE}; echo \"exit $?\" >&2) | true"
    );
    Plugin::shell(&script).run().says("exit 0").never_says("pipe");
}

#[test]
fn what_kubectl_accepts_is_read_and_the_rest_is_named() {
    let good = std::fs::read_to_string(EXAMPLE).unwrap();
    let beside = |odd: &[u8]| {
        Plugin::new("status -o json --from-file all").file("all/a.yaml", &good).file("all/b.yaml", odd).run()
    };
    let clean = status_of(&good).json()["warmStarts"].take();
    let service = r#"{"kind": "Service", "apiVersion": "v1", "metadata": {"name": "a"}}"#;
    for odd in [
        "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: hook-}\n".into(),
        "apiVersion: v1\nkind: Pod\nmetadata: {generateName: debug-}\nspec: {nodeName: a}\n".into(),
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: a\n  name: b\n  labels:\n    a: b\n    a: b\n"
            .into(),
        service.replace(r#""a""#, r#""a", "name": "b""#),
        format!("{service}\n---\n{service}\n---\nkind: Secret\napiVersion: v1\n"),
        r#"{"apiVersion": "v1", "items": [{"metadata": {"name": "a"}}], "kind": "ServiceList"}"#.into(),
    ] {
        assert_eq!(beside(odd.as_bytes()).exits(0).never_says("Passed over").json()["warmStarts"], clean);
    }
    for stranger in ["resources: [a.yaml]\n", "apiVersion: v2\nname: chart\n", "- op: add\n  path: /a\n"] {
        beside(stranger.as_bytes()).exits(0).says("Passed over what is no Kubernetes object in all/b.yaml");
    }
    beside(b"\x1f\x8b\x08\0").exits(2).says("it is compressed");
    beside(format!("{service}\n---\n\n[").as_bytes()).exits(2).says("line 4");
    let large = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), ["*a"; 5000].join(","));
    let nested = (1..6).fold("a0: &a0 [x,x,x,x,x,x,x,x,x]\n".into(), |text: String, level| {
        format!("{text}a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(","))
    });
    for bomb in [large, format!("---\n{nested}").repeat(300)] {
        beside(bomb.as_bytes()).exits(2).says("limit");
    }
    Plugin::shell("mkfifo all/pipe.yaml && kubectl warmpool status --from-file all")
        .file("all/a.yaml", &good)
        .run()
        .exits(0);
}

#[test]
fn input_of_different_clusters_is_refused() {
    let snapshot = include_str!("../../examples/hyperpod.yaml");
    let other_context = snapshot.replace("context: demo", "context: other");
    let build_dump = |uid: &str| {
        class("system-node-critical", 2_000_001_000).with(json!({"metadata": {"uid": uid}})).to_string()
    };
    let run = |first: &str, second: &str| {
        Plugin::new("status --from-file .").file("a.yaml", first).file("b.yaml", second).run()
    };
    run(snapshot, &other_context).exits(2).says("the context is demo in ./a.yaml and other in ./b.yaml");
    run(&format!("{snapshot}\n---\n{other_context}"), "").exits(2).says("different clusters");
    run(&build_dump("1"), &build_dump("2")).exits(2).says("the UID of PriorityClass system-node-critical");
    run(snapshot, snapshot).exits(0);
}

#[test]
fn kind_that_differs_only_in_case_is_an_error() {
    for (api_version, kind, expected) in [
        ("v1", "pod", "Pod in v1"),
        ("apps/v1", "Statefulset", "StatefulSet in apps/v1"),
        ("Apps/v1", "Deployment", "Deployment in apps/v1"),
        ("v1", "Podlist", "PodList in v1"),
    ] {
        let input = format!("{}\n{}", node("a", 1), object(api_version, kind, "default/a"));
        Plugin::new("status --from-file -")
            .stdin(input)
            .run()
            .exits(2)
            .says(&format!("it is spelled {expected}"));
    }
    let input = format!("{}\n{}", node("a", 1), object("example.com/v1", "pod", "default/a"));
    Plugin::new("status --from-file -").stdin(input).run().exits(0);
}
