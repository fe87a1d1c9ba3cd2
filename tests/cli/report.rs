//! `report`, on made-up weeks in a real Prometheus.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::{Plugin, Ran, column};
use crate::proxy::{Fate, Proxy};
use crate::support::api::each;
use crate::support::habits::{DAY, HOUR, Habit, Visit, visits};
use crate::support::objects::*;
use crate::support::past::{Past, Truth};
use crate::support::prometheus::Prometheus;
use crate::support::series::{self, SeenPod, Series, node_name};

/// Monday 14 December 2026.
const FIRST_DAY: i64 = 20_801;
const START: i64 = FIRST_DAY * DAY;

fn cluster_with_pool(replicas: i32) -> Cluster {
    let cluster = Cluster::new();
    let size = json!({"requests": {"cpu": "8", "memory": "32Gi"}});
    cluster.add([
        placeholder_class(),
        template("shared/jupyterlab", "8").with_spec(json!({"defaultResources": size})),
    ]);
    cluster.add([nodepool("spaces"), pool("cpu", replicas, "8")]);
    cluster
}

fn office(days: i64, replicas: impl Fn(i64, usize) -> usize) -> Past {
    Past::of(
        &visits(Habit::Office, 40.0, FIRST_DAY..FIRST_DAY + days, 1),
        START..START + days * DAY,
        5,
        replicas,
    )
}

fn scrapes(times: &[Range<i64>], every: usize, offset: i64) -> Vec<i64> {
    times.iter().flat_map(|it| (it.start + offset..it.end).step_by(every)).collect()
}

fn holding(series: &[Series], time: &Range<i64>) -> Prometheus {
    let server = Prometheus::start(&json!({}));
    server.store(series, &scrapes(std::slice::from_ref(time), 120, 0), &[]);
    server
}

fn until(days: i64) -> String {
    format!("--pretend-now {}", jiff::Timestamp::from_second(START + days * DAY).unwrap())
}

fn report(cluster: &Cluster, server: &Prometheus, days: i64, flags: &str) -> Ran {
    cluster.run(&format!("report --prometheus {} {} --time-zone UTC {flags}", server.api.server, until(days)))
}

#[track_caller]
fn assert_true(pool: &Value, truth: &Truth) {
    assert_eq!((&pool["starts"], &pool["warm"]), (&json!(truth.starts), &json!(truth.warm)), "{pool}");
    for (field, hours) in [("nodeHours", truth.node_hours), ("idleNodeHours", truth.idle_node_hours)] {
        assert!(
            (pool[field].as_f64().unwrap() / hours - 1.0).abs() < 0.01,
            "{field}: {} for {hours}",
            pool[field]
        );
    }
}

#[test]
fn the_counts_are_the_truth_and_the_advised_schedule_halves_the_cost() {
    let (cluster, past) = (cluster_with_pool(3), office(14, |_, _| 3));
    let (server, truth) =
        (holding(&series::of_past(&past, "cpu"), &past.time), past.truth(std::slice::from_ref(&past.time)));
    let answer = report(&cluster, &server, 14, "--since 14d --price 2.5 -o json").exits(0).json();
    let (own, advice) = (&answer["pools"][0], &answer["pools"][0]["advice"]);
    assert_true(own, &truth);
    assert_eq!(answer["notChecked"], json!([]));
    assert!((own["idleCost"].as_f64().unwrap() - 2.5 * own["idleNodeHours"].as_f64().unwrap()).abs() < 0.1);
    assert!((1..=6).contains(&each(&advice["windows"]).count()), "{own}");

    // The made-up cluster judges it, on weeks that it has not seen.
    let days = FIRST_DAY + 14..FIRST_DAY + 42;
    let (later, time) = (visits(Habit::Office, 40.0, days.clone(), 2), days.start * DAY..days.end * DAY);
    let judge = |replicas: &dyn Fn(i64) -> usize| {
        Past::of(&later, time.clone(), 5, |now, _| replicas(now)).truth(std::slice::from_ref(&time))
    };
    let by_advice = crate::support::habits::schedule_of(advice);
    let [none, today, advised] = [judge(&|_| 0), judge(&|_| 3), judge(&by_advice)];
    assert!(advised.warm as f64 >= today.warm as f64 - 0.01 * today.starts as f64, "{advised:?} {today:?}");
    assert!(
        advised.node_hours - none.node_hours < 0.5 * (today.node_hours - none.node_hours),
        "{advised:?} {today:?}"
    );

    let text = report(&cluster, &server, 14, "--since 14d --price 2.5").exits(0).says("for the image").stdout;
    let command = advice["command"].as_str().unwrap();
    assert!(text.ends_with(&format!("{command}\n")) && text.lines().count() <= 38, "{text}");
    assert_eq!(cluster.writes(), [""; 0]);

    let saved = cluster
        .run(&format!("snapshot --history 2w --prometheus {} {}", server.api.server, until(14)))
        .exits(0)
        .stdout;
    let offline = |saved: &str, flags: &str| {
        Plugin::new(&format!("report --from-file - --time-zone UTC {flags}")).stdin(saved).run()
    };
    assert_eq!(offline(&saved, "--price 2.5 -o json").exits(0).json(), answer);
    offline(&saved, "--since 3d").exits(0).says("No advice: the history covers 3d");
    offline(&saved, "--price ml.m5.12xlarge=2")
        .exits(0)
        .says("no --price for nodes of an unknown type")
        .never_says("which cost");
    offline(&saved, "--warm-within 1s --target 50%").exits(0).says("no size reaches that warm share");
    offline(&saved.replacen(&format!("{START}"), "-5", 1), "").exits(2).says("out of range");
    cluster.kubectl(&format!("{} --yes", &command["kubectl ".len()..])).exits(0);
    cluster.run("schedule --clear --yes").exits(0);

    cluster.run("scale --replicas 1 --yes").exits(0);
    let far = report(&cluster, &server, 14, "--since 14d -o json").exits(0).json()["pools"][0].take();
    assert_eq!((&far["advice"], &far["noAdvice"]["code"]), (&Value::Null, &json!("replay-is-far")));
}

#[test]
fn it_says_when_cpa_would_hold_the_pool_above_the_schedule_and_plans_for_no_one_off() {
    let cluster = cluster_with_pool(2);
    cluster.add_cpa(&["cpu"], "linear", json!({"coresPerReplica": 48, "min": 2, "max": 5}));
    let mut users = visits(Habit::Office, 40.0, FIRST_DAY..FIRST_DAY + 14, 3);
    users.extend((0..30).map(|index| Visit { comes: START + 5 * DAY + 21 * HOUR + 60 * index, stays: HOUR }));
    users.sort_by_key(|it| it.comes);
    let past = Past::of(&users, START..START + 14 * DAY, 5, |_, nodes| nodes.clamp(2, 5));
    let server = holding(&series::of_past(&past, "cpu"), &past.time);
    let advice =
        report(&cluster, &server, 14, "--since 14d -o json").exits(0).json()["pools"][0]["advice"].take();
    assert_eq!(advice["oneOffStarts"], 30, "{advice}");
    assert!(crate::support::habits::schedule_of(&advice)(START + 5 * DAY + 21 * HOUR) <= 1, "{advice}");
    report(&cluster, &server, 14, "--since 14d").says("CPA's formula would hold the pool above this");
    for command in [&advice["heldByCpa"]["command"], &advice["command"]] {
        cluster
            .kubectl(&format!("{} --yes", &command.as_str().unwrap()["kubectl ".len()..]))
            .exits(0)
            .never_says("CPA's formula gives");
    }
}

#[test]
fn replicas_restarts_gaps_look_alikes_and_other_clusters_change_no_figure() {
    let (cluster, past) = (cluster_with_pool(1), office(4, |_, _| 1));
    cluster.add([system_node()]);
    let mut all = series::of_past(&past, "cpu");
    // Each container restarts after ten minutes.
    for started in
        all.clone().iter().filter(|it| it.labels.iter().any(|(_, value)| value.ends_with("state_started")))
    {
        let again = started.time.start.saturating_add(600);
        all.iter_mut()
            .filter(|it| it.labels == started.labels)
            .for_each(|it| it.time.end = it.time.end.min(again));
        all.push(Series { time: again..started.time.end, value: again as f64, ..started.clone() });
    }
    let noon = START + 3 * DAY + 12 * HOUR;
    let other = |name: &str, kind, image, cpu, node: &str| {
        let (path, bound) = (format!("{NAMESPACE}/{name}"), (!node.is_empty()).then(|| (node.into(), noon)));
        SeenPod {
            path,
            owner: (kind, format!("{name}-5c6b")),
            image,
            cpu,
            time: noon..noon + HOUR,
            started: if node.is_empty() { i64::MAX } else { noon },
            bound,
        }
        .series()
    };
    all.extend(series::of_node("batch", 190.0, noon - HOUR..noon + 9 * HOUR));
    all.extend(
        [
            other("small", "Job", NOTEBOOK, 0.1, "batch"),
            other("large", "Job", NOTEBOOK, 180.0, "batch"),
            other("puller", "DaemonSet", NOTEBOOK, 8.0, "batch"),
            other("cpu-web", "ReplicaSet", "other.example/sagemaker-distribution:1", 8.0, "batch"),
            other("elsewhere", "ReplicaSet", NOTEBOOK, 8.0, "system"),
            other("nightly", "Job", NOTEBOOK, 8.0, "batch"),
            other("impatient", "ReplicaSet", NOTEBOOK, 8.0, ""),
        ]
        .concat(),
    );

    let covered = [START + 5 * HOUR..START + DAY + 4 * HOUR, START + 2 * DAY + 5 * HOUR..past.time.end];
    let server = Prometheus::start(&json!({}));
    for (offset, replica) in [(7, "a"), (41, "b")] {
        let target = [
            ("site", "prod"),
            ("instance", replica),
            ("namespace", "monitoring"),
            ("pod", replica),
            ("container", "exporter"),
            ("node", "system"),
        ];
        server.store(&all, &scrapes(&covered, 90, offset), &target);
    }
    let mut truth = past.truth(&covered);
    truth.starts += 1;
    let answer = report(&cluster, &server, 4, "-o json").exits(0).json();
    assert_true(&answer["pools"][0], &truth);
    assert_eq!(answer["pools"][0]["coldest"][0]["code"], "never-placed");
    report(&cluster, &server, 4, "")
        .says("it begins at Mon 2026-12-14 0")
        .says("it has a gap from Tue 2026-12-15 0")
        .says("Left out: 4 pods");

    for (label, node) in [("site", "far".to_owned()), ("k8s_cluster", node_name(0))] {
        for value in ["dev", "test"] {
            server.store(
                &series::of_node(&node, 8.0, past.time.clone()),
                &scrapes(&covered, 300, 0),
                &[(label, value)],
            );
        }
        report(&cluster, &server, 4, "").exits(2).says("several clusters").says(&format!("{label}=dev"));
    }
    assert_eq!(report(&cluster, &server, 4, "--match site=prod -o json").exits(0).json(), answer);
    report(&cluster, &server, 4, "--match site=none").exits(2).says("no kube_node_info");
}

#[test]
fn a_gap_in_the_pods_series_alone_is_no_quiet_time_and_a_night_without_pods_is_no_gap() {
    let by_day = |now: i64, _| usize::from((6 * HOUR..20 * HOUR).contains(&(now % DAY)));
    let (cluster, past) = (cluster_with_pool(1), office(3, by_day));
    let (of_pods, of_nodes): (Vec<_>, Vec<_>) = (series::of_past(&past, "cpu").into_iter())
        .partition(|it| it.labels.iter().any(|(_, value)| value.starts_with("kube_pod_")));
    let covered = [START..START + DAY + 10 * HOUR + 240, START + DAY + 13 * HOUR + 360..past.time.end];
    let server = Prometheus::start(&json!({}));
    server.store(&of_nodes, &scrapes(std::slice::from_ref(&past.time), 30, 5), &[]);
    server.store(&of_pods, &scrapes(&covered, 30, 15), &[]);
    let answer = report(&cluster, &server, 3, "--since 3d -o json").exits(0).json();
    assert_true(&answer["pools"][0], &past.truth(&covered));
    assert_eq!(each(&answer["notChecked"]).count(), 1, "{answer}");
    report(&cluster, &server, 3, "--since 3d").says("it has a gap from Tue 2026-12-15 10:0");
}

#[test]
fn another_teams_pod_keeps_a_node_from_being_idle_until_it_ends() {
    let (cluster, past) = (cluster_with_pool(1), Past::of(&[], START..START + DAY, 5, |_, _| 1));
    let time = START + HOUR..START + 9 * HOUR;
    let job = SeenPod {
        path: "batch/job".into(),
        owner: ("Job", "job".into()),
        image: "job:1",
        cpu: 1.0,
        bound: Some((node_name(0), time.start)),
        started: time.start,
        time,
    }
    .series();
    let mut ended = Series {
        time: START + 3 * HOUR..START + 9 * HOUR,
        value: (START + 3 * HOUR) as f64,
        ..job[0].clone()
    };
    ended.labels.last_mut().unwrap().1 = "kube_pod_completion_time".into();
    // It has a second container, so only its phase tells that it is over.
    let with = |mut series: Series, name: &str, value: &str| {
        series.labels.retain(|(own, _)| own != name);
        series.labels.push((name.into(), value.into()));
        series
    };
    let phase = with(
        with(Series { value: 1.0, ..ended.clone() }, "__name__", "kube_pod_status_phase"),
        "phase",
        "Succeeded",
    );
    let sidecar = with(job[3].clone(), "container", "wait");
    let all = [series::of_past(&past, "cpu"), job, vec![ended, phase, sidecar]].concat();
    let server = holding(&all, &past.time);
    let dropped = Vec::from_iter(
        all.into_iter().filter(|it| it.labels.iter().all(|(_, value)| !value.ends_with("state_started"))),
    );
    report(&cluster, &holding(&dropped, &past.time), 1, "")
        .exits(2)
        .says("it lacks kube_pod_container_state_started");
    cluster.add([crate::support::hyperpod::pool_node("alike", "a")]);
    let own =
        report(&cluster, &server, 1, "--price ml.m5.12xlarge=3 --price 9 -o json").exits(0).json()["pools"]
            [0]
        .take();
    let [all, idle, cost] = ["nodeHours", "idleNodeHours", "idleCost"].map(|it| own[it].as_f64().unwrap());
    assert!(
        (all - idle - 2.0).abs() < 0.05 && (cost - 3.0 * idle).abs() < 0.05 && own["starts"] == 0,
        "{own}"
    );
}

#[test]
fn the_clusters_own_is_found_and_no_credential_goes_astray() {
    let (cluster, past) = (cluster_with_pool(1), office(1, |_, _| 1));
    let server = holding(&series::of_past(&past, "cpu"), &past.time);
    let service = |path: &str, port: u16| {
        object("v1", "Service", path).with_spec(json!({"ports": [{"port": port}], "clusterIP": "None"}))
    };
    let services = [
        ("monitoring/prometheus-node-exporter", 9100),
        ("monitoring/stack-prometheus", 9090),
        ("a-tenant/prometheus", 80),
        ("monitoring-of-a-tenant/prometheus", 9090),
    ];
    let services = services.map(|(path, port)| cluster.create(&service(path, port)));
    // An API server does not proxy to loopback, so this stands in for that part of it.
    let (api, seen) = (server.api.clone(), Arc::new(Mutex::new(Vec::new())));
    let noted = seen.clone();
    let proxy = Proxy::new(&cluster, move |request| {
        let inside =
            request.path.strip_prefix("/api/v1/namespaces/monitoring/services/stack-prometheus:9090/proxy");
        let outside = request.path.strip_prefix("/outside");
        noted.lock().unwrap().extend(outside.map(|_| {
            request.headers.iter().find(|(name, _)| name == "authorization").map(|it| it.1.clone())
        }));
        inside
            .or(outside)
            .map_or(Fate::Pass, |path| Fate::Reply(api.send("GET", path, &Value::Null).to_string()))
    });
    let starts = json!(past.truth(std::slice::from_ref(&past.time)).starts);
    let found = proxy.plugin(&format!("report {} -o json", until(1))).run().exits(0).json();
    assert_eq!(
        (&found["source"], &found["pools"][0]["starts"]),
        (&json!("Service monitoring/stack-prometheus"), &starts)
    );
    cluster.delete(&services[1]);
    proxy.plugin("report -v").run().exits(0).says("no Service looks like").never_says("a-tenant/services");
    services.iter().for_each(|it| cluster.delete(it));

    let url = format!("{}/outside/", proxy.kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap());
    let outside = |url: &str, flags: &str| {
        cluster.plugin(&format!("report --prometheus {url} {} -v {flags}", until(1)))
    };
    for (plugin, sent) in [
        (outside(&url, ""), None),
        (outside(&url, "").env("WARMPOOL_PROMETHEUS_TOKEN", "hush"), Some("Bearer hush")),
        (
            outside(&url, "--prometheus-token-file token").file("token", "\u{feff}hush\r\n"),
            Some("Bearer hush"),
        ),
        (outside(&url.replace("//", "//me:hush@"), ""), Some("Basic bWU6aHVzaA==")),
    ] {
        plugin.run().exits(0).never_says("hush");
        let headers = std::mem::take(&mut *seen.lock().unwrap());
        assert!(!headers.is_empty() && headers.iter().all(|it| it.as_deref() == sent), "{headers:?}");
    }
    outside(&url.replace("/outside/", "/version"), "").run().exits(2).says("404");
    outside("prometheus:9090", "").run().exits(2).says("http://");
}

#[test]
fn with_no_prometheus_it_reports_on_the_pods_that_run_now() {
    let cluster = Cluster::new().with_workspaces();
    cluster.add_ready_pool(2);
    cluster.add([
        template("shared/jupyterlab", "2"),
        workspace("team/a", "2", None),
        workspace("team/b", "2", None),
    ]);
    crate::support::until("the Spaces", || {
        cluster.pods().iter().filter(|it| it["status"]["phase"] == "Running").count() == 4
    });
    cluster
        .run("report")
        .exits(0)
        .says("2 starts, 100.0% warm")
        .says("only the pods that run now")
        .says("no Service looks like a Prometheus");
    let pools = cluster.run("report --price 1 -o json").json()["pools"].take();
    assert!(
        ["advice", "nodeHours", "idleCost"].iter().all(|it| column(&pools, it) == json!([null])),
        "{pools}"
    );
    for (flags, complaint) in [
        ("--since 93d", "92d"),
        ("--since soon", "14d"),
        ("--target 97", "97%"),
        ("--price free", "2.77"),
        ("--match a", "LABEL"),
    ] {
        cluster.run(&format!("report {flags}")).exits(2).says(complaint);
    }
}
