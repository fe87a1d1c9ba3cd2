//! The agent: its loop, its endpoint, its installation and the alerts on its metrics.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::{Plugin, Running};
use crate::proxy::{Fate, Proxy};
use crate::schedule::{NIGHT, NOON, OFFICE, Sizing, add_pool, at};
use crate::support::api::{Api, each};
use crate::support::objects::*;
use crate::support::prometheus::Prometheus;
use crate::support::until;

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/alerts");
const ACCOUNT: &str = "/api/v1/namespaces/kubectl-warmpool/serviceaccounts/kubectl-warmpool-agent";
const INSTALL: &str = "agent install --image registry.example/agent:1 --yes";

pub fn serving(interval: &str) -> String {
    format!("agent run --listen 127.0.0.1:0 --interval {interval}")
}

fn address_of(agent: &Running) -> String {
    agent.wait_for("/metrics");
    agent.stderr().split_once("http://").unwrap().1.split_once('/').unwrap().0.to_owned()
}

fn fetch(agent: &Running, path: &str) -> (u16, String) {
    let (status, _, body) =
        Api::new(&format!("http://{}", address_of(agent)), "").raw("GET", path, &[], &[]).unwrap();
    (status, String::from_utf8(body).unwrap())
}

#[track_caller]
pub fn until_it_serves(agent: &Running, text: &str) {
    until(text, || fetch(agent, "/metrics").1.contains(text));
}

fn token(cluster: &Cluster, bound_to: &Value) -> String {
    let binding = json!({"apiVersion": "v1", "kind": "Secret", "name": name_of(&cluster.create(bound_to))});
    let reply =
        cluster.send("POST", &format!("{ACCOUNT}/token"), &json!({"spec": {"boundObjectRef": binding}}));
    reply["status"]["token"].as_str().unwrap().to_owned()
}

#[test]
fn one_bad_pool_stops_no_other_and_a_pool_with_no_time_is_never_written() {
    let cluster = Cluster::new();
    let good = add_pool(&cluster, Sizing::Plain).remove(0);
    at(&cluster, NOON, OFFICE).exits(0);
    let key = "kubectl-warmpool/schedule";
    cluster.add_ready(
        pool("broken", 1, "1").labelled(json!({key: "1.0"})).annotated(json!({key: "{\n\u{1b}[2J"})),
    );
    cluster.add_ready(pool("timeless", 1, "1"));
    let before = cluster.writes().len();
    let ran = at(&cluster, NIGHT, "agent run --once")
        .exits(2)
        .says("overprovisioning/broken: ")
        .never_says("\u{1b}");
    assert_eq!((cluster.replicas(&good), ran.stderr.lines().count()), (0, 3), "{}", ran.stderr);
    let writes = &cluster.writes()[before..];
    assert!(writes.iter().all(|it| it.contains("deployments/cpu") || it.contains("/leases")), "{writes:?}");
}

#[test]
fn it_outlasts_an_outage_serves_nothing_stale_and_ends_on_sigterm() {
    let cluster = Cluster::new();
    let pool = add_pool(&cluster, Sizing::Plain).remove(0);
    let is_down = Arc::new(AtomicBool::new(true));
    let seen = is_down.clone();
    let proxy = Proxy::new(&cluster, move |_| if seen.load(SeqCst) { Fate::Refuse(503) } else { Fate::Pass });
    let agent = proxy.plugin(&format!("{} --pretend-now {NIGHT}", serving("200ms"))).spawn();
    for _ in 0..2 {
        agent.wait_for("injected 503");
        until("no figure", || !fetch(&agent, "/metrics").1.contains("warmpool_warm_starts"));
        assert!(!fetch(&agent, "/metrics").1.contains("warmpool_unread 0"));
        assert_eq!(fetch(&agent, "/healthz").0, 200);
        at(&cluster, NOON, OFFICE).exits(0);
        is_down.store(false, SeqCst);
        until_it_serves(&agent, r#"warmpool_paused{pool="overprovisioning/cpu"} 1"#);
        assert_eq!(cluster.replicas(&pool), 0);
        is_down.store(true, SeqCst);
    }
    agent.signal("TERM");
    agent.finish().exits(0).says("the trouble has passed").says("stopped");
}

#[test]
fn scrapes_cost_the_api_server_nothing() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    let proxy = Proxy::new(&cluster, move |request| {
        counted.fetch_add(usize::from(request.path.contains("/pods")), SeqCst);
        Fate::Pass
    });
    let agent = proxy.plugin(&serving("2m")).spawn();
    until_it_serves(&agent, "warmpool_findings");
    let before = count.load(SeqCst);
    let own = cluster.run("status -o prometheus").exits(0).stdout;
    for _ in 0..50 {
        let served = fetch(&agent, "/metrics").1;
        assert!(own.lines().all(|line| served.contains(line)), "{own}\n{served}");
    }
    assert_eq!((count.load(SeqCst), fetch(&agent, "/other").0), (before, 404));
}

#[test]
fn installed_it_needs_only_its_token_may_do_no_more_and_leaves_no_trace() {
    let cluster = Cluster::pristine();
    let parts = add_pool(&cluster, Sizing::Linear);
    cluster.add([nodepool("spaces"), node_class(), template("shared/jupyterlab", "4")]);
    cluster.add([workload("Deployment", "overprovisioning/web", 0)]);
    let everything = || {
        let kinds = "namespaces,serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings,services,deployments";
        cluster.kubectl(&format!("get {kinds} -A -o name")).exits(0).stdout
    };
    let before = everything();

    let printed = cluster.run(&format!("{INSTALL} --dry-run -o yaml")).exits(0).stdout;
    Plugin::kubectl("apply -f -")
        .env("KUBECONFIG", cluster.plane().kubeconfig())
        .stdin(printed)
        .run()
        .exits(0)
        .never_says("Warning");
    cluster.run(INSTALL).exits(0).never_says("in context");
    let pods = || cluster.list("/api/v1/namespaces/kubectl-warmpool/pods");
    until("its pod", || pods().iter().any(|pod| pod["spec"]["nodeName"] == "system"));
    for (question, answer) in [
        ("patch deployment/cpu -n overprovisioning", 0),
        ("patch deployment/web -n overprovisioning", 1),
        ("create jobs -n overprovisioning", 1),
        ("delete pods -n overprovisioning", 1),
        ("get secrets -n kubectl-warmpool", 1),
        ("get pods --subresource log -n overprovisioning", 1),
        ("list configmaps -n overprovisioning", 0),
        ("list configmaps -n kube-system", 1),
        ("patch configmap/cpu-warmpool -n overprovisioning", 1),
    ] {
        let account = "system:serviceaccount:kubectl-warmpool:kubectl-warmpool-agent";
        cluster.kubectl(&format!("auth can-i {question} --as {account}")).exits(answer);
    }

    // Deleting the Secret that a token is bound to revokes it.
    let [first, second] = ["a", "b"].map(|name| object("v1", "Secret", &format!("kubectl-warmpool/{name}")));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token");
    fs::write(&file, token(&cluster, &first)).unwrap();
    let mut config = cluster.plane().kubeconfig_with(json!({"tokenFile": file}));
    config["contexts"][0]["context"]["namespace"] = "kubectl-warmpool".into();
    at(&cluster, NOON, OFFICE).exits(0);
    let agent =
        Plugin::new(&format!("{} --pretend-now {NIGHT}", serving("200ms"))).kubeconfig(&config).spawn();
    until_it_serves(&agent, r#"warmpool_paused{pool="overprovisioning/cpu"} 1"#);
    until_it_serves(&agent, "warmpool_unread 0");
    fs::write(&file, token(&cluster, &second)).unwrap();
    cluster.delete(&first);
    let revoked = Api::new(&cluster.server, &token(&cluster, &object("v1", "Secret", "kubectl-warmpool/c")));
    assert!(revoked.find("/api/v1/nodes").is_some());
    cluster.delete(&object("v1", "Secret", "kubectl-warmpool/c"));
    until("the revocation", || revoked.find("/api/v1/nodes").is_none());

    at(&cluster, NOON, "boost --starts 1 --at 3h --until 24h --yes").exits(0).never_says("No agent");
    agent.wait_for("started cpu-boost-1");
    agent.signal("TERM");
    agent.finish().exits(0).never_says("forbidden").never_says("lease");

    cluster.delete(&second);
    cluster.run("agent install cpu --image-pull-secret pull --yes").exits(0);
    cluster
        .run("agent install --image registry.example/agent:2 --dry-run -o json")
        .exits(0)
        .says("agent:2")
        .says("pull")
        .says("only");
    cluster.run("agent install --image registry.example/agent:2 --yes").exits(0).never_says("unset");
    cluster.run("agent uninstall --yes").exits(0).says("overprovisioning/cpu stays at 0 replicas");
    assert_eq!((everything(), cluster.replicas(&parts[0])), (before, 0));
    cluster.run("agent uninstall --yes").exits(0).says("no agent is installed");
}

#[test]
fn the_alerts_fire_in_a_real_prometheus() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add([template("shared/jupyterlab", "4")]);
    let agent = cluster.plugin(&serving("200ms")).spawn();
    let job = json!({"job_name": "warmpool", "static_configs": [{"targets": [address_of(&agent)]}]});
    let server = Prometheus::start(&json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{ALERTS}/rules.yaml")],
        "scrape_configs": [job],
    }));
    let values = |query: &str| Vec::from_iter(each(&server.query(query)).map(|it| it["value"][1].clone()));
    until("a scrape", || values("warmpool_warm_starts") == ["2"]);
    assert_eq!(values(r#"ALERTS{alertname="WarmpoolNoWarmStart"}"#), [""; 0]);
    cluster.add([pod("team/user", "8")]);
    until("the alert", || {
        values(r#"ALERTS{alertname="WarmpoolNoWarmStart", pool="overprovisioning/cpu"}"#) == ["1"]
    });
    drop(agent);
    until("its absence", || values(r#"ALERTS{alertname="WarmpoolAgentAbsent"}"#) == ["1"]);
}

#[test]
fn idle_connections_and_large_headers_are_dropped_and_healthz_answers() {
    let cluster = Cluster::new();
    let agent = cluster.plugin(&serving("2m")).spawn();
    let address = address_of(&agent);
    let connect = |header_bytes: usize| {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        // The server may close the connection before all is written.
        drop(stream.write_all(
            format!("GET /metrics HTTP/1.1\r\nX-Padding: {}", "a".repeat(header_bytes)).as_bytes(),
        ));
        stream
    };
    let is_closed = |stream: &mut TcpStream| {
        stream
            .read_to_end(&mut Vec::new())
            .map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |_| true)
    };
    assert!(is_closed(&mut connect(100_000)));
    let padding = "a".repeat(33_000);
    let response =
        Api::new(&format!("http://{address}"), "").raw("GET", "/healthz", &[("X-Padding", &padding)], &[]);
    assert!(!matches!(response, Ok((200, ..))));
    let mut streams = Vec::from_iter((0..300).map(|_| connect(1000)));
    assert_eq!(fetch(&agent, "/healthz").0, 200);
    assert!(streams[..40].iter_mut().all(is_closed));
}
