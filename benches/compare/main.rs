//! Times each command beside what people use today, on a real API server. See `docs/performance.md`.
//!
//! `cargo bench --bench compare -- [CLUSTER...] [--hold]`. With `--hold` nothing is timed, and the last cluster stays up for profiling.

mod fill;
mod slow_link;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fill::Shape;
use serde_json::json;
use support::control_plane::{self, ControlPlane, OPERATOR_TOKEN};
use support::objects::{self, Manifest};

const fn plain(nodes: usize, pool_nodes: usize) -> Shape {
    Shape { nodes, pool_nodes, pools: 1, namespaces: 10, daemon_sets: 0, workspaces: 1, old_revisions: 0 }
}

const CLUSTERS: [(&str, Shape); 6] = [
    ("small", plain(20, 10)),
    ("medium", plain(500, 50)),
    ("large", plain(1000, 100)),
    (
        "varied-small",
        Shape {
            nodes: 100,
            pool_nodes: 40,
            pools: 4,
            namespaces: 70,
            daemon_sets: 15,
            workspaces: 500,
            old_revisions: 10,
        },
    ),
    (
        "varied-large",
        Shape {
            nodes: 1000,
            pool_nodes: 400,
            pools: 40,
            namespaces: 700,
            daemon_sets: 15,
            workspaces: 5000,
            old_revisions: 10,
        },
    ),
    ("huge", plain(5000, 500)),
];

const POOL: &str = "karpenter.sh/nodepool=spaces";
const RUNBOOK: &str = r#"
    kubectl get nodes -l karpenter.sh/nodepool=spaces -o custom-columns=NAME:.metadata.name,TAINTS:.spec.taints
    kubectl get nodes -l karpenter.sh/nodepool=spaces -o 'custom-columns=NAME:.metadata.name,DISK:.status.conditions[?(@.type=="DiskPressure")].status'
    kubectl get deployments -n overprovisioning
    kubectl get pods -n overprovisioning -o wide"#;
const LABEL_PIPELINE: &str = "
    kubectl get pods -A -o custom-columns=NAME:.metadata.name,AFFINITY:.spec.affinity | grep nodepool
    kubectl get deployments,statefulsets,daemonsets -A -o custom-columns=NAME:.metadata.name,AFFINITY:.spec.template.spec.affinity | grep nodepool";

struct Bench {
    plane: ControlPlane,
}

#[derive(Clone, Copy)]
struct Figure {
    seconds: f64,
    /// User and system time.
    cpu_seconds: f64,
    megabytes: f64,
}

impl Figure {
    fn show(self, title: &str, baselines: &[(&str, Figure)]) {
        let Self { seconds, cpu_seconds, megabytes } = self;
        let ratios = Vec::from_iter(
            baselines.iter().map(|(name, other)| format!("{:.2}x {name}", other.seconds / seconds)),
        );
        println!("| {title} | {seconds:.3} | {cpu_seconds:.2} | {megabytes:.0} | {} |", ratios.join(", "));
    }
}

impl Bench {
    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("time");
        let binary = Path::new(env!("CARGO_BIN_EXE_kubectl-warmpool"));
        command.args(["-f", "%U %S %M", "-o", "usage", "sh", "-ec", script]).current_dir(&self.plane.folder);
        command.env("PATH", control_plane::search_path(binary.parent().unwrap()));
        command
            .env("KUBECONFIG", self.plane.kubeconfig())
            .env("HOME", &self.plane.folder)
            .stdout(Stdio::null());
        control_plane::without_proxies(&mut command);
        command
    }

    fn run(&self, script: &str) -> Figure {
        let started = Instant::now();
        let output = self.shell(script).output().expect("GNU time");
        let seconds = started.elapsed().as_secs_f64();
        // The plugin exits 1 when it finds harm.
        let is_answer =
            output.status.success() || (script.contains("warmpool") && output.status.code() == Some(1));
        assert!(is_answer, "{script}: {}", String::from_utf8_lossy(&output.stderr));
        let usage = std::fs::read_to_string(self.plane.folder.join("usage")).unwrap();
        let usage: Vec<f64> =
            usage.lines().last().unwrap().split(' ').map(|it| it.parse().unwrap()).collect();
        Figure { seconds, cpu_seconds: usage[0] + usage[1], megabytes: usage[2] / 1024.0 }
    }

    /// The median of 3 to 15 runs of each. They take turns, since a large server pauses for seconds to collect garbage.
    fn time<const N: usize>(&self, scripts: [&str; N]) -> [Figure; N] {
        let (began, mut turns) = (Instant::now(), Vec::new());
        while turns.len() < 3 || (turns.len() < 15 && began.elapsed().as_secs() < 20 * N as u64) {
            turns.push(scripts.map(|script| self.run(script)));
        }
        std::array::from_fn(|index| {
            turns.sort_by(|left, right| left[index].seconds.total_cmp(&right[index].seconds));
            turns[turns.len() / 2][index]
        })
    }

    fn baseline(&self, name: &'static str, script: &str) -> (&'static str, Figure) {
        let [figure] = self.time([script]);
        figure.show(&format!("*{name}*"), &[]);
        (name, figure)
    }

    fn row(&self, arguments: &str, baselines: &[(&str, Figure)]) {
        let [figure] = self.time([&format!("kubectl-warmpool {arguments}")]);
        figure.show(&format!("`{arguments}`"), baselines);
    }

    fn reads(&self, shape: Shape) {
        let others =
            ["status", "why workspace/team-0/space-0", "preview-taint --nodepool spaces drain:NoExecute"];
        let scripts = others.map(|it| format!("kubectl-warmpool {it}"));
        let [runbook, status, why, taint] = self.time([RUNBOOK, &scripts[0], &scripts[1], &scripts[2]]);
        // At 5,000 nodes these two need more memory than the server leaves.
        let heavy = |name, script: &str| {
            Vec::from_iter((shape.nodes <= 1000 && shape.pools == 1).then(|| self.baseline(name, script)))
        };
        let allocations = match which::which("kubectl-view-allocations") {
            Ok(_) => heavy("view-allocations", &format!("kubectl-view-allocations -l {POOL}")),
            Err(_) => {
                println!("| *view-allocations* is not installed | | | | |");
                Vec::new()
            }
        };
        runbook.show("*runbook*", &[]);
        status.show("`status`", &[&[("runbook", runbook)], &allocations[..]].concat());
        why.show(&format!("`{}`", others[1]), &[("status", status)]);
        taint.show(&format!("`{}`", others[2]), &[("status", status)]);
        let (pipeline, node) = (heavy("pipeline", LABEL_PIPELINE), fill::node_name(0));
        self.row(&format!("preview-label {node} tier-"), &pipeline);
        self.row("preview-label --nodepool spaces tier-", &pipeline);
        self.row("doctor", &allocations);
        self.row(&format!("why {node}"), &[]);
        self.row("report", &[]);
        self.row("agent run --once", &[]);
        self.row("snapshot", &[]);
        self.row("__complete why ''", &[]);
        self.row("__complete pause ''", &[]);
    }

    fn plans(&self) {
        for change in [
            "pause pool-0",
            "resume pool-0",
            "scale pool-0 --replicas 3",
            "stop team-0/notebook",
            "recreate-priorityclass --value -10",
            "install --nodepool spaces",
            "set pool-0 --requests cpu=9",
            "verify pool-0",
            "uninstall pool-0",
            "boost pool-0 --starts 40 --until 3h",
            "schedule pool-0 --window 'Mon-Fri 7-19=3' --otherwise 0",
            "agent install --image a:1",
        ] {
            self.row(&format!("{change} --dry-run"), &[]);
        }
    }

    fn far_away(&self) {
        let login = json!({"status": {"token": OPERATOR_TOKEN}, "kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1"});
        let exec = json!({"apiVersion": login["apiVersion"], "interactiveMode": "Never", "command": "sh", "args": ["-c", format!("sleep 0.5; echo '{login}'")]});
        let mut config = self.plane.kubeconfig_with(json!({"exec": exec}));
        config["clusters"][0]["cluster"]["server"] = slow_link::start(&self.plane.api.server).into();
        std::fs::write(self.plane.folder.join("far"), config.to_string()).unwrap();
        self.row(
            "status --kubeconfig far",
            &[self.baseline("far runbook", &format!("export KUBECONFIG=far{RUNBOOK}"))],
        );
    }

    fn every_node(&self) {
        let headers = format!(
            "-H 'Authorization: Bearer {OPERATOR_TOKEN}' -H 'Accept: application/vnd.kubernetes.protobuf'"
        );
        let curl =
            [self.baseline("curl", &format!("curl -fsk {headers} {}/api/v1/pods", self.plane.api.server))];
        self.row("doctor --all-nodes", &curl);
        let everywhere = objects::pool("everywhere", 0, "8")
            .with(json!({"spec": {"template": {"spec": {"affinity": null}}}}));
        self.plane.api.create(&everywhere);
        self.row("status everywhere", &curl);
        self.plane.api.delete(&everywhere);
    }

    fn files(&self) {
        let dump = "for path in api/v1/nodes api/v1/pods apis/apps/v1/deployments apis/scheduling.k8s.io/v1/priorityclasses
            do kubectl get --raw /$path; done > dump.json; kubectl-warmpool snapshot -o yaml > snapshot.yaml";
        assert!(self.shell(dump).status().unwrap().success());
        for file in ["dump.json", "snapshot.yaml"] {
            println!(
                "| *{file}* | | | {} on disk | |",
                self.plane.folder.join(file).metadata().unwrap().len() >> 20
            );
        }
        self.row("status --from-file dump.json", &[self.baseline("jq", "jq length dump.json")]);
        self.row("status --from-file snapshot.yaml", &[]);
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<&String> = arguments.iter().filter(|argument| !argument.starts_with("--")).collect();
    let known = CLUSTERS.map(|(name, _)| name);
    assert!(names.iter().all(|name| known.contains(&name.as_str())), "the clusters are {known:?}");
    let (mut last, holds) = (None, arguments.iter().any(|argument| argument == "--hold"));
    for (name, shape) in
        CLUSTERS.into_iter().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name))
    {
        drop(last.take());
        let bench =
            Bench { plane: ControlPlane::start_api_server(&["--audit-policy-file=", "--audit-log-path="]) };
        support::crds::install(&bench.plane.api);
        fill::fill(&bench.plane, shape);
        // The server is busy collecting garbage for a while after that.
        std::thread::sleep(Duration::from_millis(20 * shape.nodes as u64).min(Duration::from_secs(60)));
        if holds {
            last = Some(bench);
            continue;
        }
        println!("\n{name}: {} nodes, {} of them in {} pools\n", shape.nodes, shape.pool_nodes, shape.pools);
        println!("| Command | Seconds | CPU | Peak MB | Times faster |\n|---|---|---|---|---|");
        bench.reads(shape);
        if shape.nodes <= 1000 {
            bench.plans();
            bench.far_away();
            bench.every_node();
            bench.files();
        }
    }
    if let Some(bench) = last {
        println!("\nexport KUBECONFIG={}  # Enter stops it", bench.plane.kubeconfig().display());
        drop(std::io::stdin().read_line(&mut String::new()));
    }
}
