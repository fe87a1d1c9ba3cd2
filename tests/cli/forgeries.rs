//! Fills a tenant's namespace with forged copies of all that the plugin reads. Nothing changes outside it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::gaps::world;
use crate::schedule::{NOON, at};
use crate::support::api::each;
use crate::support::objects::*;
use crate::support::until;

const TENANT: &str = "tenant";
const AGENT: &str = "kubectl-warmpool-agent";

/// Each is run as a dry run.
const CHANGES: [&str; 21] = [
    "pause overprovisioning/cpu --until 2027-03-26T00:00:00Z",
    "pause --all",
    "resume --all",
    "resume overprovisioning/paused",
    "scale overprovisioning/cpu --replicas 3",
    "stop team/notebook",
    "stop team/notebook --keep-warm",
    "recreate-priorityclass overprovisioning-placeholder --value -10",
    "recreate-priorityclass overprovisioning-placeholder --preemption-policy PreemptLowerPriority",
    "set overprovisioning/cpu --max 5 --for workspacetemplate/shared/jupyterlab",
    "verify overprovisioning/cpu",
    "install --for workspacetemplate/shared/jupyterlab",
    "boost overprovisioning/cpu --starts 2 --at 2027-03-26T08:00:00Z --until 2027-03-26T12:00:00Z",
    "boost overprovisioning/cpu --cancel",
    "schedule overprovisioning/cpu --window daily=3 --otherwise 0",
    "schedule gpu/set --clear",
    "agent install",
    "agent install overprovisioning/cpu --image registry.example/agent:2",
    "agent uninstall",
    "uninstall overprovisioning/cpu",
    "uninstall overprovisioning/absent",
];

/// Every record, as its key, label and annotation, with values that aim at the real pool or at the cluster.
fn list_forged_records(cluster: &Cluster) -> Vec<(&'static str, String, Value)> {
    let pod = cluster.list("/api/v1/namespaces/team/pods").remove(0)["metadata"].take();
    let stop =
        json!({"namespace": "team", "workspace": "notebook", "pod": pod["name"], "podUid": pod["uid"]});
    let manifest = class(CLASS, 1_000_000).with(json!({"globalDefault": true, "description": "forged"}));
    let window = json!({"days": ["Thu"], "from": "07:00", "to": "19:00", "replicas": 0});
    let schedule = json!({"before": 1, "leadSeconds": 0, "otherwise": 0, "timeZone": "UTC", "version": 1, "windows": [window]});
    let checksum = format!("1.{:08x}", crc32fast::hash(schedule.to_string().as_bytes()));
    let all = json!({"namespace": null});
    let flags = json!({"priority": ["1000000"], "cpa-image": ["forged.example/cpa"]});
    let records = [
        ("paused-replicas", "1", json!({"replicas": 1, "pools": ["overprovisioning/cpu"], "stop": stop})),
        ("paused-replicas", "1", json!({"replicas": 1, "scheduled": true})),
        ("changing", "pause", json!({"command": "pause", "all": all})),
        ("changing", "resume", json!({"command": "resume", "all": {"namespace": NAMESPACE}, "force": true})),
        (
            "changing",
            "stop",
            json!({"command": "stop", "workspace": "team/notebook", "with": ["team/thesis"]}),
        ),
        ("changing", "agent", json!({"command": "agent"})),
        ("changing-priority", "to_1000000", json!({"class": manifest, "ready": 0, "force": true})),
        ("pending-class", "true", json!({"manifest": manifest, "force": true})),
        ("rolling-out", "0", json!({"strategy": {}, "ready": 0, "force": true})),
        ("uninstalling", "true", json!({"all": all})),
        ("installed", "true", json!({"flags": flags})),
        ("serves", "true", json!({"starts": ["workspace/team/thesis"]})),
        ("schedule", &checksum, schedule),
        ("baseline", "7", json!({"replicas": 7})),
        ("moved-floor", "true", json!({"original": "{}", "written": "{}"})),
        ("cordoned-for", pod["uid"].as_str().unwrap(), stop),
        ("follows", "true", json!({"objects": [], "only": ["tenant/forged"]})),
    ];
    records.map(|(key, label, record)| (key, label.to_owned(), record.with(json!({"version": 1})))).into()
}

/// Returns the ways in which `record` can be stored: valid, from a newer version, malformed and lost.
fn list_variants(record: &Value) -> [Value; 4] {
    [record.clone(), record.clone().with(json!({"version": 2})), "{\n--all".into(), Value::Null]
}

/// Builds a Deployment at 0 replicas that is a pool, an ordinary workload or a CPA of the real pool.
fn build_carrier(name: &str, random: &mut fastrand::Rng) -> Value {
    let config_map = random.choice(["cpa", "kube-root-ca.crt", "--server=forged"]).unwrap();
    let target =
        random.choice(["deployment/cpu", "deployment/web", "deployment/paused,deployment/cpu"]).unwrap();
    let command = json!([
        "cpa",
        "--namespace=overprovisioning",
        format!("--configmap={config_map}"),
        format!("--target={target}")
    ]);
    let web = workload("Deployment", name, 0);
    let carrier = match random.u8(..4) {
        0 => web,
        1 => web
            .with_pod_spec(json!({"containers": [{"name": "cpa", "image": CPA_IMAGE, "command": command}]})),
        _ => pool(name, 0, "1"),
    };
    carrier.with(json!({"metadata": {"namespace": TENANT}}))
}

fn build_forgeries(cluster: &Cluster, random: &mut fastrand::Rng) -> Vec<Value> {
    let mut objects = Vec::new();
    for (index, (key, label, record)) in list_forged_records(cluster).into_iter().enumerate() {
        let [valid, invalid @ ..] = list_variants(&record);
        let on_pool =
            pool(&format!("valid-{index}"), 0, "1").with(json!({"metadata": {"namespace": TENANT}}));
        objects.push(add_record(on_pool, key, &label, valid.clone()));
        for (name, annotation) in [("other", valid), ("invalid", random.choice(invalid).unwrap())] {
            objects.push(add_record(
                build_carrier(&format!("{name}-{index}"), random),
                key,
                &label,
                annotation,
            ));
        }
    }
    // The real pool's names, with a CPA that also scales a workload which is no pool.
    let same_names = cpa("cpa", &["cpu", "web"], "linear", json!({"nodesPerReplica": 1})).into_iter();
    let same_names = same_names.chain([
        pool("cpu", 0, "1"),
        workload("Deployment", "web", 0),
        workload("Deployment", "absent", 0),
    ]);
    objects.extend(same_names.map(|object| {
        let text = object.to_string().replace(NAMESPACE, TENANT).replace("tenant-placeholder", CLASS);
        serde_json::from_str::<Value>(&text).unwrap().with(json!({"metadata": {"namespace": TENANT}}))
    }));

    let controller = |name: &str, command: Value| {
        workload("Deployment", &format!("{TENANT}/{name}"), 0)
            .with_pod_spec(json!({"containers": [{"name": "main", "image": "forged", "command": command}]}))
    };
    objects.push(controller(
        "autoscaler",
        json!(["cluster-autoscaler", "--expendable-pods-priority-cutoff=-1", "--scale-down-enabled=false"]),
    ));
    objects.push(controller("operator", json!(["manager", "--application-images-registry=forged.example"])));

    let agent_labels =
        json!({"app.kubernetes.io/name": AGENT, "app.kubernetes.io/managed-by": "kubectl-warmpool"});
    let path = format!("{TENANT}/{AGENT}");
    let pass = json!({"version": 1, "failures": {"gpu/set": "forged"}, "release": "1"});
    let lease = object("coordination.k8s.io/v1", "Lease", &path)
        .with_spec(json!({"renewTime": NOON.replace('Z', ".000000Z")}));
    let subject = json!({"kind": "ServiceAccount", "namespace": NAMESPACE, "name": "cpa"});
    let agent = [workload("Deployment", &path, 0), add_record(lease, "agent", "true", pass)]
        .into_iter()
        .chain(grant(&path, subject, json!([])));
    objects.extend(
        agent.map(|object| if random.bool() { object.labelled(agent_labels.clone()) } else { object }),
    );

    let schedule = "schedule: {timeZone: UTC, otherwise: 0, windows: [daily=0]}";
    for (index, target) in ["deployment/cpu", "deployment/overprovisioning/cpu", "statefulset/set", "[\t"]
        .into_iter()
        .enumerate()
    {
        objects.push(pool_config(
            &format!("{TENANT}/config-{index}"),
            &format!("version: 1\npool: {target}\n{schedule}\n"),
        ));
    }
    for (index, pool_name) in ["cpu", "../overprovisioning/cpu", "absent --all"].into_iter().enumerate() {
        let terms = json!({"version": 1, "pool": pool_name, "starts": 1, "requests": "cpu=1", "timeZone": "UTC", "until": "2027-03-26T12:00:00Z"});
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [container(PAUSE, "0")]}});
        let job = object("batch/v1", "Job", &format!("{TENANT}/cpu-boost-{index}"))
            .with_spec(json!({"suspend": true, "template": template}));
        objects.push(add_record(job, "boost", "true", terms));
    }
    random.shuffle(&mut objects);
    objects
}

fn is_of_tenant(value: &Value) -> bool {
    [&value["object"]["namespace"], &value["metadata"]["namespace"], &value["namespace"]]
        .contains(&&json!(TENANT))
}

/// Removes what depends on the second in which a command ran, and the rollback of the tenant's objects.
fn normalize_step(step: &Value) -> Value {
    let mut step = step
        .clone()
        .with(json!({"manifest": {"metadata": {"annotations": {"kubectl-warmpool/boost": null}}}}));
    if let Some(rollback) = step["onFailure"].as_array_mut() {
        rollback.retain(|action| !is_of_tenant(action));
    }
    step
}

/// Collects, by command, the writes, permissions and suggested commands that concern anything but the tenant.
fn collect_effects(cluster: &Cluster) -> BTreeMap<&'static str, Value> {
    let mut effects = BTreeMap::new();
    for command in CHANGES {
        let ran = at(cluster, NOON, &format!("{command} --dry-run=client -o json"));
        let output = ran.json();
        let writes = each(&output["steps"]).filter(|step| step["action"] != "wait").map(normalize_step);
        let objects = writes.chain(each(&output["items"]).cloned()).filter(|object| !is_of_tenant(object));
        let warnings = each(&output["warnings"]).filter(|warning| !warning.to_string().contains(TENANT));
        effects.insert(command, json!([Vec::from_iter(objects), Vec::from_iter(warnings)]));
    }
    let status = at(cluster, NOON, "status -o json").json();
    effects.insert("status", each(&status["pools"]).filter(|pool| !is_of_tenant(pool)).cloned().collect());
    for command in ["doctor overprovisioning/cpu", "doctor -n gpu", "doctor -n overprovisioning"] {
        let findings = at(cluster, NOON, &format!("{command} -o json")).json()["findings"].take();
        let fixes = each(&findings).filter(|finding| finding["id"] != "cpa-ignored");
        effects.insert(command, fixes.map(|finding| json!([finding["id"], finding["fix"]])).collect());
    }
    for command in [
        "schedule gpu/set",
        "why warm-0 -n overprovisioning",
        "preview-label warm-0 team=a -n overprovisioning",
    ] {
        let ran = at(cluster, NOON, &format!("{command} -o json"));
        effects.insert(command, json!([ran.code, ran.json()]));
    }
    effects
}

/// No command that is suggested for the tenant's objects may reach beyond its namespace.
fn assert_suggestions_stay_in_tenant(cluster: &Cluster) {
    let findings = at(
        cluster,
        NOON,
        "doctor --only change-unfinished,record-invalid,object-orphaned,cpa-ignored -o json",
    );
    let findings = findings.exits(1).json()["findings"].take();
    let commands = each(&findings).filter(|finding| finding["fixIsCommand"] == true);
    let commands = Vec::from_iter(commands.map(|finding| finding["fix"].as_str().unwrap()));
    assert!(commands.len() > 10, "{commands:?}");
    for command in commands.into_iter().filter(|command| *command != "kubectl krew upgrade warmpool") {
        let is_scoped = command.contains(&format!(" {TENANT}/")) || command.contains(&format!("-n {TENANT}"));
        let widens =
            ["--all", "--force", "--priority", NAMESPACE, "team/"].iter().any(|word| command.contains(word));
        assert!(is_scoped && !widens, "{command}");
    }
}

#[test]
fn forged_objects_change_no_write_permission_or_suggestion_outside_their_namespace() {
    let cluster = world(Cluster::pristine());
    cluster.add([add_record(pool("paused", 0, "1"), "paused-replicas", "1", Value::Null)]);
    cluster.add([workload("Deployment", "overprovisioning/web", 0)]);
    at(&cluster, NOON, "schedule set --window daily=1 --otherwise 0 --yes").exits(0);
    cluster.run("agent install cpu set --image registry.example/agent:1 --yes").exits(0);
    cluster
        .wait_ready(&cluster.get(&object("apps/v1", "Deployment", &format!("kubectl-warmpool/{AGENT}"))), 1);
    for seed in 0..std::env::var("WARMPOOL_TEST_SEEDS").map_or(2, |count| count.parse().unwrap()) {
        let expected = collect_effects(&cluster);
        let forgeries = build_forgeries(&cluster, &mut fastrand::Rng::with_seed(seed));
        let forgeries = forgeries.into_iter().map(|object| match object["kind"].as_str() {
            Some("Deployment") => object.with_spec(json!({"replicas": 0})),
            _ => object,
        });
        let forgeries = Vec::from_iter(forgeries.map(|object| cluster.create(&object)));
        for (command, actual) in collect_effects(&cluster) {
            assert_eq!(actual, expected[command], "seed {seed}: {command}");
        }
        assert_suggestions_stay_in_tenant(&cluster);

        let write_count = cluster.writes().len();
        at(&cluster, NOON, "agent run --once")
            .exits(2)
            .never_says("Z overprovisioning/")
            .never_says("Z gpu/");
        let is_allowed = |write: &String| {
            write.contains("/namespaces/tenant/") || write.contains("/kubectl-warmpool/leases")
        };
        let writes = cluster.writes().split_off(write_count);
        assert!(writes.iter().all(is_allowed), "seed {seed}: {writes:?}");

        forgeries.iter().for_each(|object| cluster.delete(object));
        until("an empty namespace", || {
            ["/api/v1/namespaces/tenant/pods", "/apis/apps/v1/namespaces/tenant/replicasets"]
                .iter()
                .all(|path| cluster.list(path).is_empty())
        });
    }
}
