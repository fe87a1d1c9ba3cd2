//! Fails each read of each command in turn, as a 403 and as a lasting 503. What was not read never looks fine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::Ran;
use crate::proxy::{Fate, Proxy, Request, ResponseCache};
use crate::support::api::each;
use crate::support::objects::*;
use crate::support::until;

/// The pools `cpu`, under CPA, and `gpu/set`, which share three nodes with a Space and its zonal volume.
pub fn world(cluster: Cluster) -> Cluster {
    let cluster = cluster.with_workspaces();
    cluster.add((0..3).map(|index| warm_node(&format!("warm-{index}"), 16)));
    let zonal = json!({"required": {"nodeSelectorTerms": [term("disk", "In", &["near"])]}});
    let volume = object("v1", "PersistentVolume", "home").with_spec(json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/home"},
        "claimRef": {"namespace": "team", "name": "workspace-notebook-pvc"}, "nodeAffinity": zonal,
    }));
    let nodepool = nodepool("spaces").with_spec(json!({"limits": {"cpu": "96"}}));
    cluster.add([placeholder_class(), nodepool, node_class(), template("shared/jupyterlab", "4")]);
    cluster.add([
        volume.with(json!({"status": {"phase": "Bound"}})),
        workspace("team/notebook", "1", Some("warm-0")),
        workspace("team/thesis", "1", None).with_spec(json!({"desiredStatus": "Stopped"})),
    ]);
    cluster.patch(&node("warm-1", 0), &json!({}).labelled(json!({"disk": "near", "team": "web"})));
    cluster.add([
        workload("StatefulSet", "team/web", 0).with_pod_spec(json!({"nodeSelector": {"team": "web"}}))
    ]);
    cluster.add_ready(pool("cpu", 2, "4"));
    cluster.add_ready(
        pool("set", 1, "4").with(json!({"kind": "StatefulSet", "metadata": {"namespace": "gpu"}})),
    );
    cluster.add_cpa(&["cpu"], "linear", json!({"nodesPerReplica": 10, "min": 2, "max": 4}));
    until_the_space_runs(&cluster);
    cluster
}

fn until_the_space_runs(cluster: &Cluster) {
    until("the Space", || {
        cluster.list("/api/v1/namespaces/team/pods").iter().any(|pod| pod["status"]["phase"] == "Running")
    });
}

/// What one read asks for, and the wider thing that a missing permission would take with it.
fn names_of(request: &Request) -> [String; 2] {
    let parts: Vec<&str> = request.path.split('?').next().unwrap().split('/').collect();
    let below_version = parts.get(if parts[1] == "api" { 3 } else { 4 }..).unwrap_or_default();
    let resource = match below_version {
        ["namespaces", _, resource, ..] | [resource, ..] => resource,
        [] => "discovery",
    };
    [
        format!("{} {} {}", request.method, request.path, request.body()),
        format!("{} {resource}", request.method),
    ]
}

/// The reads that the proxy fails, and how.
#[derive(Clone, Default)]
struct Fault {
    /// One of the names that [`names_of`] returns. The default fails nothing.
    read_name: String,
    status_code: u16,
    /// Whether reads fail after the command's first write, and not before it.
    is_after_first_write: bool,
    /// Answers the reads that do not fail.
    cache: Option<ResponseCache>,
}

impl Fault {
    fn new(read_name: &str, status_code: u16) -> Self {
        Self { read_name: read_name.into(), status_code, ..Self::default() }
    }
}

/// Runs `command` with `fault` injected. Returns its result and all the reads that it tried, by resource.
fn run(cluster: &Cluster, command: &str, fault: Fault) -> (Ran, BTreeMap<String, BTreeSet<String>>) {
    let (seen, has_written) =
        (Arc::new(Mutex::new(BTreeMap::<_, BTreeSet<_>>::new())), AtomicBool::new(false));
    let noted = seen.clone();
    let proxy = Proxy::new(cluster, move |request| {
        let is_write = request.is_write();
        if has_written.fetch_or(is_write, SeqCst) != fault.is_after_first_write || is_write {
            return Fate::Pass;
        }
        let [read, resource] = names_of(request);
        let fails = [&read, &resource].contains(&&fault.read_name);
        noted.lock().unwrap().entry(resource).or_default().insert(read);
        match &fault.cache {
            _ if fails => Fate::Refuse(fault.status_code),
            Some(cache) => Fate::PassCached(cache.clone()),
            None => Fate::Pass,
        }
    });
    let ran = proxy.plugin(command).run();
    (ran, std::mem::take(&mut seen.lock().unwrap()))
}

fn names_the_gap(ran: &Ran) -> bool {
    ran.stdout.contains("injected") || ran.stderr.contains("injected")
}

/// The output without its list of gaps, and without the proxy's address.
fn answer(ran: &Ran) -> Value {
    let output: Value = serde_json::from_str(&ran.stdout).ok().unwrap_or_default();
    output.with(json!({"notChecked": null, "server": null, "notes": null}))
}

/// `judge` gets the true run and each one whose answer is another, and says whether that is acceptable.
fn fail_each_read(cluster: &Cluster, commands: &[&str], judge: impl Fn(&Ran, &Ran) -> bool + Sync) {
    let (faults, written) = (Mutex::new(Vec::new()), cluster.writes());
    for command in commands.iter().map(|command| format!("{command} -o json")) {
        let cache = Some(ResponseCache::default());
        let run_cached = |fault| run(cluster, &command, Fault { cache: cache.clone(), ..fault });
        let (truth, reads) = run_cached(Fault::default());
        assert!(matches!(truth.code, Some(0 | 1)) && !reads.is_empty(), "{command}: {}", truth.stderr);
        let several = reads.iter().filter(|(_, reads)| reads.len() > 1).map(|(resource, _)| resource);
        let failing: Vec<&String> = reads.values().flatten().chain(several).collect();
        println!("{command}: {} ways", failing.len());
        let try_all = |code| {
            for read in &failing {
                let (ran, _) = run_cached(Fault::new(read, code));
                let is_same = ran.code == truth.code && answer(&ran) == answer(&truth);
                if !(is_same || (names_the_gap(&ran) && judge(&truth, &ran))) {
                    let (output, errors) = (answer(&ran), &ran.stderr);
                    let fault = format!("{command}, with {code} for {read:.150}, exits {:?}", ran.code);
                    println!("{fault}\n{output}\n{errors}in place of\n{}\n", answer(&truth));
                    faults.lock().unwrap().push(fault);
                }
            }
        };
        std::thread::scope(|threads| drop([403, 503].map(|code| threads.spawn(move || try_all(code)))));
    }
    let faults = faults.into_inner().unwrap();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(cluster.writes(), written);
}

/// Whether all that is stated is true: each value is the real one, or is unknown or left out.
fn claims_no_more(truth: &Value, stated: &Value) -> bool {
    match (truth, stated) {
        (_, Value::Null) => true,
        (_, Value::String(word)) if word == "unknown" => true,
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| key == "seconds" || claims_no_more(&truth[key], value))
        }
        (Value::Array(all), Value::Array(some)) => {
            some.iter().all(|it| all.iter().any(|real| claims_no_more(real, it)))
        }
        _ => truth == stated,
    }
}

#[test]
fn a_report_states_only_what_is_true() {
    let report = format!("report cpu --pretend-now {}", minutes_ago(-5));
    let commands = [
        "status",
        "status cpu -n overprovisioning --for workspacetemplate/jupyterlab",
        "why warm-0",
        "why workspace/notebook",
        "why workspace/thesis",
        &report,
    ];
    fail_each_read(&world(Cluster::new()).without_fake_controllers(), &commands, |truth, ran| {
        // A pool with one sign is a candidate while the classes are unread, and its reason says so.
        // Two pools here serve each Space, and either may be named.
        let (truth, stated) = (answer(truth), answer(ran).with(json!({"candidates": null, "pool": null})));
        let is_upper_bound =
            ran.stdout.contains("default requests") && stated["warmStarts"] == truth["warmStarts"];
        is_upper_bound || claims_no_more(&truth, &stated)
    });
}

#[test]
fn a_check_never_passes_on_what_it_could_not_read() {
    let cluster = world(Cluster::new()).without_fake_controllers();
    let checks = [
        "status --min-warm-starts 99",
        "doctor",
        "doctor --only priority-not-lower,placeholder-too-small,cpa-config,image-evicted",
        "preview-label warm-1 disk-",
        "preview-label warm-1 team-",
        "preview-label warm-2 karpenter.sh/nodepool-",
        "preview-label warm-0 harmless=yes",
        "preview-taint warm-0 maintenance:NoExecute",
    ];
    fail_each_read(&cluster, &checks, |truth, ran| {
        ran.code == Some(2) || (ran.code == Some(1) && truth.code == Some(1))
    });
    // The alert does not depend on every field beside it.
    fail_each_read(&cluster, &["status --min-warm-starts 1"], |truth, ran| {
        ran.code == Some(2)
            || (ran.code == Some(0) && answer(ran)["warmStarts"] == answer(truth)["warmStarts"])
    });
}

#[test]
fn a_snapshot_records_what_it_lacks() {
    let cluster = world(Cluster::new()).without_fake_controllers();
    let status =
        |saved: &Ran| answer(&cluster.plugin("status --from-file - -o json").stdin(&saved.stdout).run());
    fail_each_read(&cluster, &["snapshot --all-nodes"], |truth, ran| {
        ran.code == Some(2) || claims_no_more(&status(truth), &status(ran).with(json!({"candidates": null})))
    });
}

/// A plan may go ahead with the same steps if it lists the gap, which can only have cost a warning.
fn refuses_or_lists_the_gap(truth: &Ran, ran: &Ran) -> bool {
    let (truth, plan) = (answer(truth), answer(ran));
    let is_listed = || ran.json()["notChecked"].to_string().contains("injected");
    let is_same = plan["steps"] == truth["steps"] && plan["items"] == truth["items"];
    ran.code == Some(2) || (is_same && (plan["steps"].is_null() || is_listed()))
}

#[test]
fn a_change_is_refused_or_its_plan_lists_the_gap() {
    let cluster = world(Cluster::new()).without_fake_controllers();
    let changes = [
        "pause --all",
        "pause cpu",
        "scale cpu --replicas 3",
        "scale set --replicas 2",
        "stop notebook",
        "stop notebook --keep-warm",
        "recreate-priorityclass --value -10",
        "set cpu --requests cpu=3 --image other:1 --max 5",
        "verify cpu",
        "install",
        "boost cpu --starts 3 --until 2027-03-25T12:00:00Z --pretend-now 2027-03-25T11:00:00Z",
        "schedule cpu --window daily=3 --otherwise 0",
        "agent install --image a:1",
    ];
    let dry = changes.map(|change| format!("{change} --dry-run"));
    fail_each_read(&cluster, &dry.each_ref().map(String::as_str), refuses_or_lists_the_gap);
}

#[test]
fn resume_and_uninstall_do_no_more_for_what_they_could_not_read() {
    let cluster = world(Cluster::new()).without_fake_controllers();
    let paused = json!({"kubectl-warmpool/paused-replicas": "1"});
    cluster.add([pool("paused", 0, "1").labelled(paused)]);
    fail_each_read(&cluster, &["resume --all --dry-run", "resume --dry-run"], refuses_or_lists_the_gap);
    // Where it may not look for other users, it keeps the object.
    let deleted = |ran: &Ran| -> BTreeSet<String> {
        let steps = answer(ran)["steps"].take();
        each(&steps)
            .filter(|step| step["action"] == "delete")
            .map(|step| step["object"].to_string())
            .collect()
    };
    fail_each_read(&cluster, &["uninstall --all --dry-run"], |truth, ran| {
        let kept: Vec<String> = deleted(truth).difference(&deleted(ran)).cloned().collect();
        let keeps_more = ran.stdout.contains("injected") && ran.stdout.contains("Keeps");
        refuses_or_lists_the_gap(truth, ran)
            || (keeps_more && kept.iter().all(|it| !it.contains("Deployment")))
    });
}

#[test]
fn the_agent_passes_and_is_removed_only_on_what_it_could_read() {
    let cluster = world(Cluster::new());
    cluster.run("agent install --image a:1 --yes").exits(0);
    cluster.run("schedule set --window daily=1 --otherwise 0 --yes").exits(0);
    let written = cluster.writes().len();
    let deleted = |ran: &Ran| each(&answer(ran)["steps"]).filter(|it| it["action"] == "delete").count();
    fail_each_read(&cluster, &["agent uninstall --dry-run"], |truth, ran| {
        let keeps_its_namespace = ran.stdout.contains("Keeps") && deleted(ran) + 1 == deleted(truth);
        refuses_or_lists_the_gap(truth, ran) || keeps_its_namespace
    });

    // The pool is above its schedule, so a pass may end well only if it has seen to that.
    let set = object("apps/v1", "StatefulSet", "gpu/set");
    let pass = |failing: &str, code| {
        cluster.patch(&set, &json!({"spec": {"replicas": 2}}));
        let (ran, reads) = run(&cluster, "agent run --once", Fault::new(failing, code));
        let is_fine = cluster.replicas(&set) == 1 || (ran.code == Some(2) && names_the_gap(&ran));
        assert!(is_fine, "with {code} for {failing} it exits {:?}: {}", ran.code, ran.stderr);
        reads
    };
    for read in pass("", 0).values().flatten() {
        [403, 503].into_iter().for_each(|code| drop(pass(read, code)));
    }
    assert!(
        cluster.writes()[written..]
            .iter()
            .all(|it| it.contains("statefulsets/set") || it.contains("/leases"))
    );
}

#[test]
fn a_wait_never_succeeds_on_what_it_could_not_read() {
    let cluster = world(Cluster::new()).without_fake_controllers();
    // The placeholders are Ready, but no start fits on their nodes.
    cluster.patch(&template("shared/jupyterlab", ""), &template("shared/jupyterlab", "64"));
    let command = "resume cpu --wait --timeout 1ms";
    let (truth, reads) = run(&cluster, command, Fault::default());
    truth.exits(2).says("no warm node has room");
    for read in reads.values().flatten().chain(reads.keys()) {
        for code in [403, 503] {
            run(&cluster, command, Fault::new(read, code)).0.exits(2);
        }
    }
}

#[test]
fn a_read_that_fails_after_the_first_write_never_hides_an_unfinished_change() {
    let cluster = world(Cluster::pristine());
    let restart = || {
        cluster.patch(&workspace("team/notebook", "1", None), &json!({"spec": {"desiredStatus": "Running"}}));
        until_the_space_runs(&cluster);
    };
    for (command, inverse) in [
        ("pause cpu", "resume cpu --wait"),
        ("scale set --replicas 2 --wait", "scale set --replicas 1 --wait"),
        ("set set --requests cpu=3", "set set --requests cpu=4"),
        ("recreate-priorityclass --value -10", "recreate-priorityclass --value -1000"),
        ("stop notebook", "resume --all --wait"),
        ("verify cpu", "verify cpu"),
        ("install --no-cpa --requests cpu=1 --wait", "uninstall warmpool"),
    ] {
        let attempt = |resource: &str, code| {
            let fault = Fault { is_after_first_write: true, ..Fault::new(resource, code) };
            let (ran, reads) = run(&cluster, &format!("{command} --yes --timeout 3s"), fault);
            let rest = cluster.run(&format!("{command} --yes")).exits(0);
            let is_finished = command.starts_with("verify") || !rest.stderr.contains("in context");
            let is_told = ran.code == Some(2) && (names_the_gap(&ran) || ran.stderr.contains("timed out"));
            assert!(
                is_told || (ran.code == Some(0) && is_finished),
                "{command}, {code} for {resource}:\n{}{}",
                ran.stdout,
                ran.stderr
            );
            restart();
            cluster.run(&format!("{inverse} --yes")).exits(0);
            reads
        };
        // A wait that has lost a permission stops at once. One 503 for each command shows that it ends too.
        let reads = attempt("GET pods", 503);
        reads.keys().for_each(|resource| drop(attempt(resource, 403)));
    }
}
