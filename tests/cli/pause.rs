//! `pause` and `resume`, and the rules that they share with every change.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::faults::{Fault, rerun_finishes, run_with_fault};
use crate::plugin::column;
use crate::proxy::{Fate, Proxy};
use crate::schedule::{NIGHT, NOON, at};
use crate::support::objects::*;
use crate::support::stand_ins::{LINGER, StandIn};
use crate::support::until;

/// The pool `cpu` with two placeholders, and its CPA.
pub struct Autoscaled {
    pub pool: Value,
    pub cpa: Value,
    pub params: Value,
    original: Vec<Value>,
}

impl Autoscaled {
    pub fn new(cluster: &Cluster) -> Self {
        let pool = cluster.add_ready_pool(2);
        let [cpa, params] =
            cluster.add_cpa(&["cpu"], "linear", json!({"nodesPerReplica": 10, "min": 2, "max": 2}));
        Self { original: cluster.declared(&[&pool, &cpa, &params]), pool, cpa, params }
    }

    #[track_caller]
    pub fn assert_paused(&self, cluster: &Cluster) {
        assert_eq!([cluster.replicas(&self.pool), cluster.replicas(&self.cpa)], [0, 0]);
        assert_eq!([cluster.pods_of(&self.pool).len(), cluster.pods_of(&self.cpa).len()], [0, 0]);
    }

    #[track_caller]
    pub fn assert_original(&self, cluster: &Cluster) {
        assert_eq!(cluster.declared(&[&self.pool, &self.cpa, &self.params]), self.original);
    }

    #[track_caller]
    pub fn assert_resumes(&self, cluster: &Cluster) {
        cluster.run("resume --yes").exits(0);
        self.assert_original(cluster);
    }
}

#[test]
fn pause_holds_at_zero_against_cpa_and_resume_restores_everything() {
    let cluster = Cluster::new().with_workspaces();
    let it = Autoscaled::new(&cluster);
    cluster.add([nodepool("spaces"), workspace("team/notebook", "1", Some("warm-0"))]);
    until("the Space", || {
        cluster.pods().iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 4
    });
    cluster.patch(&it.pool, &json!({"spec": {"replicas": 0}}));
    until("CPA to undo a plain scale to 0", || cluster.replicas(&it.pool) == 2);
    cluster.wait_ready(&it.pool, 2);

    (cluster.run("pause --yes --context demo").exits(0))
        .says(&format!("in context demo, at {}", cluster.server))
        .says("spec.replicas: 2 → 0")
        .says("protection, so Karpenter may move them if their node drifts: team/notebook")
        .says("warm-0: kept, because it runs 1 pod: team/workspace-notebook")
        .says("warm-1: empty, and Karpenter (NodePool spaces) may release it after 5m")
        .says("kubectl warmpool resume overprovisioning/cpu --context=demo");
    // With no pod of CPA left, nothing can undo it later.
    it.assert_paused(&cluster);
    cluster.run("status").says("(paused)").says("from 2 replicas by operator").never_says("Unfinished");

    cluster.patch(&it.pool, &json!({"spec": {"replicas": 1}}));
    cluster.run("status").says("it was paused, but has been scaled to 1 since");
    cluster.run("pause --yes").exits(0).says("its 1 replica back");

    cluster.run("resume --yes --wait").exits(0).says("resumed with 1 replica");
    it.assert_original(&cluster);
    assert_eq!(cluster.pods_of(&it.pool).iter().filter(|pod| pod["status"]["phase"] == "Running").count(), 2);
}

#[test]
fn an_interrupted_pause_is_finished_by_a_rerun() {
    let cluster = Cluster::new();
    rerun_finishes(
        &cluster,
        "pause --yes",
        3,
        || Autoscaled::new(&cluster),
        |it| {
            it.assert_paused(&cluster);
            it.assert_resumes(&cluster);
        },
    );
}

#[test]
fn an_interrupted_resume_is_finished_by_a_rerun() {
    let cluster = Cluster::new();
    let paused = || {
        let it = Autoscaled::new(&cluster);
        cluster.run("pause --yes").exits(0);
        it
    };
    rerun_finishes(&cluster, "resume --yes", 3, paused, |it| it.assert_original(&cluster));
}

#[test]
fn half_a_pause_shows_in_status_and_can_be_resumed() {
    let cluster = Cluster::new();
    let it = Autoscaled::new(&cluster);
    run_with_fault(&cluster, "pause --yes", Fault::Kill, 1);
    cluster
        .run("status")
        .says("Unfinished pause stopped halfway")
        .says("run: kubectl warmpool pause overprovisioning/cpu");
    it.assert_resumes(&cluster);
}

#[test]
fn a_write_whose_reply_is_lost_is_read_back() {
    let cluster = Cluster::new();
    let it = Autoscaled::new(&cluster);
    let proxy =
        Proxy::new(
            &cluster,
            |request| if request.is_write() { Fate::LoseReply(Box::new(|| ())) } else { Fate::Pass },
        );
    proxy.plugin("pause --yes").run().exits(0);
    it.assert_paused(&cluster);
}

#[test]
fn two_people_at_once_cannot_lose_the_record() {
    let cluster = std::sync::Arc::new(Cluster::new());
    let it = Autoscaled::new(&cluster);
    let assert_resumes = || {
        // A race can leave CPA running on a paused pool, and a resume rightly stops if CPA moves the count under it.
        until("CPA to act", || cluster.replicas(&it.cpa) == 0 || cluster.replicas(&it.pool) == 2);
        it.assert_resumes(&cluster);
    };

    // The second person's whole command falls between the first one's read and its write.
    for (first, second, object) in [
        ("pause", "pause", "cpa"),
        ("pause", "pause", "cpu"),
        ("pause", "resume", "cpu"),
        ("resume", "pause", "cpa"),
    ] {
        if first == "resume" {
            cluster.run("pause --yes").exits(0);
        }
        let (other, has_run) = (std::sync::Arc::downgrade(&cluster), AtomicBool::new(false));
        let proxy = Proxy::new(&cluster, move |request| {
            if request.is_write()
                && request.path.contains(&format!("/{object}?"))
                && !has_run.swap(true, SeqCst)
            {
                other
                    .upgrade()
                    .unwrap()
                    .run(&format!("{second} --yes --as second --as-group system:masters"))
                    .exits(0);
            }
            Fate::Pass
        });
        proxy.plugin(&format!("{first} --yes")).run();
        assert_resumes();
        cluster.wait_ready(&it.pool, 2);
        cluster.wait_ready(&it.cpa, 1);
    }

    for round in 0..3 {
        let commands = ["pause", "pause", if round == 0 { "pause" } else { "resume" }];
        commands
            .map(|command| cluster.plugin(&format!("{command} --yes")).spawn())
            .into_iter()
            .for_each(|running| drop(running.finish()));
        assert_resumes();
    }
}

#[test]
fn nothing_is_written_without_consent_permission_and_valid_input() {
    let cluster = Cluster::new().with_workspaces();
    let it = Autoscaled::new(&cluster);
    cluster.add([workspace("team/notebook", "1", Some("warm-0"))]);
    until("the Space", || {
        cluster.pods().iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 4
    });
    cluster.allow(
        "reader",
        "reader",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]),
    );
    cluster.allow(
        "reader",
        "overprovisioning/half",
        json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["patch"]}]),
    );
    let check = |command: &str| {
        for dry_run in ["--dry-run", "--dry-run=server --yes", "--dry-run=client --as reader"] {
            cluster.run(&format!("{command} {dry_run}")).exits(0).says(". patch").says("dry run");
        }
        cluster.run(command).exits(2).says(". patch").says("pass --yes");
        assert!(cluster.plugin(command).on_terminal(100).answer("[y/N]", "\n").exits(2).contains("declined"));
    };

    for command in [
        "pause",
        "scale --replicas 3",
        "stop notebook",
        "stop notebook --keep-warm",
        "recreate-priorityclass --value -5",
    ] {
        check(command);
    }
    for (command, lacking) in [
        ("scale --replicas 3", "patch configmaps cpa in namespace overprovisioning"),
        ("stop notebook", "patch workspaces notebook in namespace team"),
        ("recreate-priorityclass --value -5", "create priorityclasses"),
    ] {
        cluster
            .run(&format!("{command} --yes --as reader"))
            .exits(2)
            .says(lacking)
            .says("Nothing was changed");
    }
    for command in [
        "scale --replicas -1",
        "resume --replicas 0",
        "recreate-priorityclass --value 1000000001",
        "pause nothing",
        "stop nothing",
        "pause --timeout soon",
    ] {
        cluster.run(&format!("{command} --yes")).exits(2);
    }
    let plan = cluster.run("pause --dry-run -o json").exits(0).json();
    assert_eq!(column(&plan["steps"], "action"), json!(["patch", "patch", "wait", "patch", "wait"]));
    assert_eq!(plan["steps"][3]["edits"][3], json!({"path": ["spec", "replicas"], "old": 2, "new": 0}));
    cluster.allow(
        "viewer",
        "viewer",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]),
    );
    cluster
        .run("pause --yes --as viewer")
        .exits(2)
        .says("patch deployments cpa")
        .says("patch deployments cpu");
    assert_eq!(cluster.writes(), [""; 0]);
    it.assert_original(&cluster);

    cluster.run("pause --yes").exits(0);
    let written = cluster.writes();
    check("resume");
    cluster.run("resume --yes --as viewer").exits(2).says("you lack these permissions");
    assert_eq!(cluster.writes(), written);
}

#[test]
fn a_shared_cpa_restarts_with_its_last_paused_pool() {
    let cluster = Cluster::new();
    let (cpu, gpu) = (cluster.add_ready_pool(2), cluster.add_ready(pool("gpu", 2, "1")));
    let [cpa, _] = cluster.add_cpa(&["cpu", "gpu"], "linear", json!({"nodesPerReplica": 10, "min": 2}));
    let original = cluster.declared(&[&cpu, &gpu, &cpa]);
    let replicas = || [&cpu, &gpu, &cpa].map(|workload| cluster.replicas(workload));

    cluster.run("pause --yes").exits(2).says("name one of: overprovisioning/cpu overprovisioning/gpu");
    cluster.run("pause cpu --yes").exits(0).says("also scales overprovisioning/gpu");
    assert_eq!(replicas(), [0, 2, 0]);
    cluster.run("pause --all --yes").exits(0);
    cluster.run("resume cpu --yes").exits(0).says("stays stopped until overprovisioning/gpu resumes");
    assert_eq!(replicas(), [2, 0, 0]);
    cluster.run("status").never_says("Unfinished");
    cluster.run("resume --yes").exits(0);
    cluster.run("resume --yes").exits(0).says("is not paused");
    assert_eq!(cluster.declared(&[&cpu, &gpu, &cpa]), original);

    cluster.patch(&gpu, &json!({"metadata": {"annotations": {"kubectl-warmpool/pool": "false"}}}));
    cluster.run("pause --yes").exits(2).says("also scales deployment/gpu, which is not a pool");
    assert_eq!(replicas(), [2, 2, 1]);
}

#[test]
fn a_pool_taken_to_zero_by_hand_needs_a_count() {
    let cluster = Cluster::new();
    cluster.add([placeholder_class()]);
    let pool = cluster.add_ready(pool("cpu", 0, "1").with(json!({"kind": "StatefulSet"})));
    cluster.run("pause --yes").exits(0).says("already at 0");
    cluster.run("resume --yes").exits(2).says("by hand").says("resume overprovisioning/cpu --replicas N");
    assert_eq!(cluster.writes(), [""; 0]);
    cluster
        .run("resume --replicas 2 --yes --wait --timeout 1s")
        .exits(2)
        .says("timed out after 1s: 0 of 2 Ready")
        .says("Step 1 of 2 is done");
    assert_eq!(cluster.replicas(&pool), 2);
}

#[test]
fn rollout_undo_neither_revives_an_old_record_nor_loses_the_count() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(3);
    let roll = |change: &str| {
        cluster.kubectl(&format!("-n overprovisioning {change}")).exits(0);
        cluster.wait_ready(&pool, cluster.replicas(&pool));
    };
    cluster.run("pause --yes").exits(0);
    cluster.run("resume --yes").exits(0);
    roll("scale deployment/cpu --replicas 1");
    roll("set env deployment/cpu A=b");
    roll("rollout undo deployment/cpu");
    assert!(cluster.get(&pool)["metadata"]["annotations"]["kubectl-warmpool/paused-replicas"].is_string());
    cluster.run("status").never_says("paused");

    roll("rollout undo deployment/cpu");
    cluster.run("pause --yes").exits(0);
    roll("rollout undo deployment/cpu");
    cluster.run("resume --yes").exits(0).says("resumed with 1 replica");
}

#[test]
fn a_pause_that_does_not_hold_fails_and_names_the_manager() {
    let cluster = Cluster::new();
    let pool = cluster.add_ready_pool(1);
    cluster.patch(
        &pool,
        &json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "warm:apps/Deployment:a/b"}}}),
    );
    let (api, target) = (cluster.clone(), pool.clone());
    let _argo = StandIn::repeat(100, move || drop(api.patch(&target, &json!({"spec": {"replicas": 1}}))));
    cluster
        .run("pause --yes")
        .exits(2)
        .says("managed by Argo CD (application warm), which may undo")
        .says("has been scaled back to 1");
}

#[test]
fn ctrl_c_during_a_wait_says_where_things_stand() {
    let cluster = Cluster::new();
    cluster.add_nodes(1);
    cluster.add([placeholder_class()]);
    let slow = json!({"template": {"metadata": {"annotations": {LINGER: "true"}}, "spec": {"terminationGracePeriodSeconds": 600}}});
    cluster.add_ready(pool("cpu", 1, "4").with_spec(slow));
    let shown = cluster
        .plugin("pause")
        .on_terminal(80)
        .answer("[y/N]", "y\n")
        .answer("1 pod left", crate::terminal::CTRL_C)
        .exits(2);
    assert!(
        shown.contains("interrupted. Step 1 of 2 is done. Run the same command again to finish."),
        "{shown}"
    );
}

#[test]
fn pause_overwrites_a_count_that_cpa_sets_while_it_terminates() {
    let cluster = Cluster::new();
    let autoscaled = Autoscaled::new(&cluster);
    let set_ladder = |count: u32| {
        let ladder = json!({"nodesToReplicas": [[0, count]]}).to_string();
        cluster.patch(&autoscaled.params, &json!({"data": {"linear": null, "ladder": ladder}}));
    };
    // The second time, the pool is paused already and someone has restarted its CPA.
    for planned_count in [2, 0] {
        set_ladder(planned_count);
        cluster.patch(&autoscaled.cpa, &json!({"spec": {"replicas": 1}}));
        cluster.wait_ready(&autoscaled.cpa, 1);
        let cpa_pod = cluster.pods_of(&autoscaled.cpa).remove(0);
        cluster.patch(&cpa_pod, &json!({}).annotated(json!({LINGER: "true"})));
        let running = cluster.plugin("pause --yes").spawn();
        until("CPA's scale-down", || cluster.replicas(&autoscaled.cpa) == 0);
        set_ladder(3);
        until("CPA's last poll", || cluster.replicas(&autoscaled.pool) == 3);
        cluster.patch(&cpa_pod, &json!({"metadata": {"annotations": {LINGER: null}}}));
        running.finish().exits(0).says(&format!("spec.replicas: {planned_count} → 0"));
        autoscaled.assert_paused(&cluster);
    }
    let data = json!({"ladder": null, "linear": autoscaled.params["data"]["linear"]});
    cluster.patch(&autoscaled.params, &json!({"data": data}));
    autoscaled.assert_resumes(&cluster);
}

#[test]
fn interrupted_pause_is_finished_by_resume_after_its_deadline() {
    let cluster = Cluster::new();
    Autoscaled::new(&cluster);
    run_with_fault(&cluster, &format!("pause --until 1h --yes --pretend-now {NOON}"), Fault::Kill, 1);
    at(&cluster, NOON, "status").says("run: kubectl warmpool pause overprovisioning/cpu --until=");
    at(&cluster, NIGHT, "status").says("run: kubectl warmpool resume overprovisioning/cpu");
}
