//! A file that lacks some pods never gives a count, since their room would pass for free.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::{Plugin, Ran};
use crate::support::objects::*;

const FULL_DUMP: &str = "kubectl warmpool snapshot --all-nodes";

/// Two warm starts, where there would be four without the users.
fn busy() -> Cluster {
    let cluster = Cluster::pristine();
    cluster.add_ready_pool(2);
    cluster.add([system_node(), pod_on("system", "kube-system/dns", "0")]);
    cluster.add([pod_on("warm-0", "team/a", "3"), pod_on("warm-1", "other/b", "3")]);
    cluster
}

fn alert(saved: &str) -> Ran {
    Plugin::new("status --min-warm-starts 2 -o json --from-file -").stdin(saved).run()
}

#[test]
fn a_snapshot_that_is_cut_anywhere_or_lacks_an_object_is_refused() {
    let cluster = busy();
    let [yaml, json] =
        ["yaml", "json"].map(|format| cluster.run(&format!("snapshot -o {format}")).exits(0).stdout);
    assert_eq!(alert(&yaml).exits(0).json()["warmStarts"], 2);
    let items = yaml.match_indices("\n- ").map(|(at, _)| at + 1);
    for end in items.chain((1..yaml.len() - 1).step_by(yaml.len() / 40)) {
        assert_eq!(alert(&yaml[..end]).exits(2).stdout, "", "cut at {end}");
    }
    let whole: Value = json.parse().unwrap();
    for index in 0..whole["items"].as_array().unwrap().len() {
        let mut items = whole["items"].as_array().unwrap().clone();
        items.remove(index);
        alert(&json!(items).to_string()).exits(2).says("save it again");
    }
}

#[test]
fn a_snapshot_of_the_first_release_opens_whole() {
    let saved = include_str!("../fixtures/snapshot-0.1.0.yaml");
    assert_eq!(alert(saved).exits(0).says("taken as complete").json()["warmStarts"], 9);
    alert(&saved[..saved.find("- apiVersion: v1\n  kind: Pod").unwrap()]).exits(2).says("cut short");
}

#[test]
fn a_dump_of_some_pods_gives_no_figure_and_passes_no_check() {
    let cluster = busy();
    let dump = |arguments: &str| cluster.kubectl(&format!("get {arguments} -o json")).exits(0).stdout;
    let rest = dump("nodes,priorityclasses,deployments -A");
    assert_eq!(alert(&(rest.clone() + &dump("pods -A"))).exits(0).json()["warmStarts"], 2);
    let page = cluster.kubectl("get --raw /api/v1/pods?limit=4").exits(0).stdout;
    for (pods, sign) in [
        (dump("pods -n overprovisioning"), "no pod from outside the pools' namespaces"),
        (dump("pods -A -l app"), "no pod from outside the pools' namespaces"),
        (dump("pods -n team"), "lacks Ready pods of Deployment overprovisioning/cpu"),
        (dump("pods -A --field-selector spec.nodeName=warm-0"), "lacks Ready pods"),
        (page, "one page of several"),
    ] {
        let saved = rest.clone() + &pods;
        assert_eq!(alert(&saved).exits(2).says(sign).says(FULL_DUMP).json()["warmStarts"], Value::Null);
        for command in ["doctor --only no-warm-starts", "preview-label warm-0 a=b"] {
            Plugin::new(&format!("{command} --from-file -")).stdin(&saved).run().exits(2).says(FULL_DUMP);
        }
    }
    // A harm that the file does show is one all the same.
    let own = rest + &dump("pods -n overprovisioning");
    Plugin::new("preview-taint warm-0 a:NoExecute --from-file -")
        .stdin(own)
        .run()
        .exits(1)
        .says("Removed now");

    let yaml = cluster.kubectl("get nodes,priorityclasses,deployments,pods -A -o yaml").exits(0).stdout;
    alert(&yaml[..yaml.rfind("- apiVersion").unwrap()]).exits(2).says("cut short");
}

#[test]
fn the_folders_of_cluster_info_dump_are_read() {
    let cluster = busy();
    let classes = cluster.kubectl("get priorityclasses -o json").exits(0).stdout;
    for format in ["json", "yaml"] {
        for (namespaces, starts) in
            [("-A", json!(2)), ("--namespaces overprovisioning,kube-system", Value::Null)]
        {
            let dumped = cluster
                .kubectl(&format!("cluster-info dump {namespaces} -o {format} --output-directory dump"))
                .exits(0);
            let status =
                format!("status -o json --from-file {} --from-file -", dumped.path("dump").display());
            let status = Plugin::new(&status).stdin(&classes).run().exits(0).json();
            assert_eq!(
                (&status["warmStarts"], &status["pools"][0]["name"]),
                (&starts, &json!("cpu")),
                "{format} {namespaces}"
            );
        }
    }
}

#[test]
fn a_damaged_or_narrow_dump_stays_unknown_beside_other_files() {
    let cluster = busy();
    let dump = "kubectl cluster-info dump -o yaml --output-directory";
    let script = |then: &str| {
        let base = "kubectl get namespaces,priorityclasses -o json > base.json";
        let status = "kubectl warmpool status --from-file dump --from-file base.json --requests cpu=4 --min-warm-starts 1";
        Plugin::shell(&format!("{base} && {dump} dump {then} >&2; {status}"))
            .env("KUBECONFIG", cluster.plane().kubeconfig())
            .run()
    };
    script("-A").exits(0).says("2 warm starts");
    for damage in [
        "-A && : > dump/team/pods.yaml",
        "-A && rm -r dump/team",
        "--namespaces overprovisioning,kube-system",
        "",
    ] {
        script(damage).exits(2).says("seems incomplete").never_says("No pool found");
    }
}

#[test]
fn the_records_and_the_backup_of_the_first_release_still_serve() {
    for (file, command) in [("paused", "resume --yes"), ("backup", "status")] {
        let cluster = Cluster::pristine();
        cluster.add(
            (0..2).map(|index| warm_node(&format!("warm-{index}"), 8).labelled(json!({"pool": "spaces"}))),
        );
        cluster.add((file == "paused").then(|| object("v1", "Namespace", NAMESPACE)));
        cluster
            .kubectl(&format!("create -f {}/tests/fixtures/{file}-0.1.0.json", env!("CARGO_MANIFEST_DIR")))
            .exits(0);
        assert_eq!(cluster.pool_status("")["pause"]["by"], json!((file == "paused").then_some("user")));
        cluster.run(command).exits(0);
        let status = cluster.pool_status("");
        assert_eq!((&status["desired"], &status["paused"]), (&json!(2), &json!(false)));
        assert_eq!(
            cluster.replicas(&workload("Deployment", "overprovisioning/spaces-overprovisioning-cpa", 0)),
            1
        );
    }
}
