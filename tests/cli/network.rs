//! Reads over a bad network: the right answer or a clear error, and never a part shown as the whole.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::Ran;
use crate::proxy::{Fate, Proxy};
use crate::support::api::{Api, path_of};
use crate::support::control_plane::OPERATOR_TOKEN;
use crate::support::objects::*;

type Fault = fn() -> Fate;

/// Runs the command with the fault on every request whose path holds `mark`.
fn always(cluster: &Cluster, mark: &'static str, fault: Fault, command: &str) -> Ran {
    Proxy::new(cluster, move |it| if it.path.contains(mark) { fault() } else { Fate::Pass })
        .plugin(command)
        .run()
}

#[test]
fn a_passing_fault_on_every_request_does_not_change_the_answer() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let expected = cluster.run("status -o json").exits(0).json();
    let faults: [Fault; 5] =
        [|| Fate::Refuse(429), || Fate::Refuse(500), || Fate::Refuse(503), || Fate::Reset, || Fate::Truncate];
    for fault in faults {
        let seen = Mutex::new(HashSet::new());
        let proxy = Proxy::new(&cluster, move |it| {
            if seen.lock().unwrap().insert(it.path.clone()) { fault() } else { Fate::Pass }
        });
        assert_eq!(proxy.plugin("status -o json").run().exits(0).json(), expected);
    }
}

#[test]
fn a_lasting_fault_gives_unknown_figures_or_an_error() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let refusals: [Fault; 4] =
        [|| Fate::Refuse(429), || Fate::Refuse(500), || Fate::Refuse(503), || Fate::Reply("<html>".into())];
    for fault in refusals {
        let status =
            always(&cluster, "warm-1", fault, "status -o json").exits(0).says("pods on warm-1").json();
        assert_eq!(status["warmStarts"], Value::Null);
    }
    for command in ["status --min-warm-starts 3", "doctor", "preview-label warm-1 a=b", "verify --yes"] {
        always(&cluster, "nodeName%3Dwarm-1", || Fate::Refuse(503), command).exits(2).says("injected 503");
    }
    always(&cluster, "warm-1", || Fate::Reset, "status")
        .exits(2)
        .says("cannot reach")
        .never_says("warm starts");
    always(&cluster, "warm-1", || Fate::Truncate, "status")
        .exits(2)
        .says("cannot reach")
        .never_says("warm starts");
    always(&cluster, "warm-1", || Fate::Stall, "status --request-timeout 2")
        .exits(2)
        .says("did not answer within 2s");
    always(&cluster, "warm-1", || Fate::Refuse(401), "status").exits(2).says("needs a credential");
    // One broken API group costs only what depends on it.
    always(&cluster, "/karpenter.sh/", || Fate::Refuse(503), "status")
        .exits(0)
        .says("4 warm starts")
        .says("nodepools: injected 503");
    assert_eq!(cluster.writes(), [""; 0]);
}

#[test]
fn a_list_whose_continue_token_expires_starts_again() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add((0..500).map(|index| class(&format!("a-{index}"), index)));
    let is_fresh = AtomicBool::new(false);
    let once =
        Proxy::new(&cluster, move |it| match it.path.contains("continue=") && !is_fresh.swap(true, SeqCst) {
            true => Fate::Refuse(410),
            false => Fate::Pass,
        });
    once.plugin("status").run().exits(0).says("(-1000)").never_says("Not checked");
    always(&cluster, "continue=", || Fate::Refuse(410), "status")
        .exits(0)
        .says("priorityclasses: injected 410")
        .never_says("missing");
}

#[test]
fn a_credential_that_is_revoked_early_is_renewed() {
    let cluster = Cluster::new();
    let account = object("v1", "ServiceAccount", "default/short-lived");
    cluster.add([account.clone()]);
    let token =
        cluster.send("POST", &format!("{}/token", path_of(&account)), &json!({}))["status"]["token"].take();
    let [first, second] = [token, OPERATOR_TOKEN.into()].map(|token| json!({"status": {"token": token}}));
    let login = format!("#!/bin/sh\nif [ -e used ]; then echo '{second}'; else : > used; echo '{first}'; fi");
    let exec = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login"}});
    let watching = cluster
        .plugin("status --watch")
        .kubeconfig(&cluster.plane().kubeconfig_with(exec))
        .file("login", login)
        .spawn();
    watching.wait_for("forbidden");
    cluster.delete(&account);
    watching.wait_for("No pool found");
}

#[test]
fn objects_may_vanish_between_requests() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(2);
    let deleting_at = |mark: &'static str, object: Value| {
        let api = Api::clone(&cluster);
        Proxy::new(&cluster, move |request| {
            if request.path.contains(mark) {
                api.delete(&object);
            }
            Fate::Pass
        })
    };
    // The placeholder still names a node that is no longer there.
    deleting_at("/nodes?", warm_node("warm-1", 8))
        .plugin("status")
        .run()
        .exits(0)
        .says("2 warm starts")
        .never_says("Not checked");
    deleting_at("deployments/cpu", pool)
        .plugin("pause --yes")
        .run()
        .exits(2)
        .says("not found")
        .says("Nothing was changed");
    assert_eq!(cluster.writes(), [""; 0]);
}
