//! What the README, `docs/` and `--help` promise.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::cluster::Cluster;
use crate::plugin::{BINARY, Plugin};
use crate::support::{hyperpod, until};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const CHANGES: [&str; 12] = [
    "pause",
    "resume",
    "scale",
    "stop",
    "recreate-priorityclass",
    "install",
    "set",
    "verify",
    "uninstall",
    "boost",
    "schedule",
    "agent",
];

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

pub fn commands() -> Vec<String> {
    let listed = Plugin::new("__complete ''").run().stdout;
    listed
        .lines()
        .filter_map(|line| Some(line.split_once('\t')?.0.to_owned()))
        .filter(|it| it != "help")
        .collect()
}

fn examples_in(text: &str) -> Vec<String> {
    let lines = text.lines().map(str::trim).filter(|line| line.starts_with("kubectl warmpool "));
    lines.map(|line| line.split(" #").next().unwrap().trim().to_owned()).collect()
}

#[test]
fn every_example_runs_on_the_demo_cluster() {
    let cluster = Cluster::pristine().with_workspaces();
    hyperpod::create_platform(&cluster);
    hyperpod::create_pool_and_users(&cluster);
    let pages = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    // That page is a script, which a test of its own runs.
    let pages = pages
        .filter(|path| path.is_file() && !path.ends_with("new-image.md"))
        .map(|path| fs::read_to_string(path).unwrap());
    let mut examples: Vec<String> =
        pages.chain([read("README.md")]).flat_map(|page| examples_in(&page)).collect();
    for command in commands() {
        let help = Plugin::new(&format!("{command} --help")).run().exits(0);
        let help = help
            .says(&format!("Usage: kubectl warmpool {command}"))
            .says("Connection (as in kubectl):")
            .stdout;
        let own = examples_in(help.split_once("Examples:").expect(&command).1);
        assert!(!own.is_empty() && read("docs/commands.md").contains(&format!("`{command}")), "{command}");
        examples.extend(own);
    }
    for example in examples {
        let is_real_change = CHANGES.contains(&example.split(' ').nth(2).unwrap())
            && !example.contains("--dry-run")
            && !example.contains("agent run");
        let script = if is_real_change { format!("{example} --dry-run") } else { example };
        let ran = Plugin::shell(&script).env("KUBECONFIG", cluster.plane().kubeconfig()).run();
        assert!(
            matches!(ran.code, Some(0 | 1)) && !ran.stderr.contains("error:"),
            "{script}\n{}",
            ran.stderr
        );
    }
    assert!(cluster.writes().iter().all(|it| it.contains("/leases")), "{:?}", cluster.writes());
}

#[test]
fn the_readme_shows_real_output_and_the_table_of_checks_is_the_list() {
    let status =
        Plugin::new(&format!("status --from-file {ROOT}/examples/hyperpod.yaml")).run().exits(0).stdout;
    assert!(read("README.md").contains(&status), "README.md must show:\n{status}");

    let report = Plugin::new(&format!(
        "report --from-file {ROOT}/examples/two-weeks.json --price 2.77 --time-zone UTC"
    ))
    .run()
    .exits(0)
    .stdout;
    assert!(read("README.md").contains(&report), "README.md must show:\n{report}");

    let row = |check: &serde_json::Value| {
        let [id, severity, summary] =
            ["id", "severity", "summary"].map(|field| check[field].as_str().unwrap());
        format!("| `{id}` | {severity} | {summary} |\n")
    };
    let checks = Plugin::new("doctor --list -o json").run().exits(0).json();
    let table: String = checks.as_array().unwrap().iter().map(row).collect();
    assert!(
        read("docs/checks.md").contains(&format!("|---|\n{table}\n")),
        "docs/checks.md must list:\n{table}"
    );
}

#[test]
fn the_cluster_roles_allow_their_commands_and_no_more() {
    let cluster = Cluster::pristine().with_workspaces();
    crate::install::add_platform(&cluster);
    cluster.kubectl(&format!("apply -f {ROOT}/docs/rbac")).exits(0);
    for (role, users) in [
        ("reader", "--user reader --user staff --user installer"),
        ("operator", "--user staff --user installer"),
        ("installer", "--user installer"),
    ] {
        cluster
            .kubectl(&format!("create clusterrolebinding {role} --clusterrole warmpool-{role} {users}"))
            .exits(0);
    }
    until("the roles", || cluster.kubectl("auth can-i create roles --as installer").code == Some(0));
    let run = |user: &str, command: &str| {
        drop(cluster.run(&format!("{command} --as {user}")).exits(0).never_says("forbidden"))
    };

    cluster.run("install --yes --as staff").exits(2).says("forbidden");
    run("installer", "install --yes --wait");
    let spaces = ["a", "b"].map(|name| {
        crate::support::objects::workspace(
            &format!("team/{name}"),
            "1",
            Some(&format!("warm-{}", usize::from(name == "b"))),
        )
    });
    cluster.add(spaces);
    until("the Spaces", || {
        cluster.pods().iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 5
    });
    for command in [
        "status",
        "why warm-0",
        "doctor",
        "preview-label --all a=b",
        "preview-taint --all a:PreferNoSchedule",
        "snapshot --all-nodes",
        "report",
    ] {
        run("reader", command);
    }
    cluster.run("pause --yes --as reader").exits(2).says("you lack these permissions");
    for command in [
        "verify",
        "set --requests cpu=5 --max 4",
        "recreate-priorityclass --value -9",
        "scale --replicas 3",
        "stop a --keep-warm",
        "stop b",
        "resume",
        "boost --starts 1 --at 1h --until 1h",
        "boost --starts 1 --at 90m --until 1h",
        "boost --cancel",
        "schedule --window daily=1 --otherwise 0",
        "schedule --clear",
        "pause",
    ] {
        run("staff", &format!("{command} --yes"));
    }
    run("installer", "agent install --image a:1 --yes");
    cluster.run("agent uninstall --yes --as installer").exits(0).says("Keeps Namespace kubectl-warmpool");
    cluster
        .run("uninstall --yes --as installer")
        .exits(0)
        .says("Keeps Namespace overprovisioning: cannot read all");
}

#[test]
fn the_krew_manifest_has_the_archives_real_checksum() {
    let script = format!(
        "DIST=$PWD/dist BINARY={BINARY} REPOSITORY=https://example.com/repo {ROOT}/krew-manifest/package.sh >&2 &&
        tar xzf dist/*.tar.gz && ./kubectl-warmpool --version >&2 && test -f LICENSE &&
        (sha256sum dist/*.tar.gz || shasum -a 256 dist/*.tar.gz)"
    );
    // rustc says which platform this is.
    let toolchain =
        std::env::var_os("RUSTUP_HOME").map_or_else(|| dirs::home_dir().unwrap().join(".rustup"), Into::into);
    let ran = Plugin::shell(&script).env("RUSTUP_HOME", toolchain).run().exits(0);
    let manifest: serde_json::Value =
        serde_saphyr::from_str(&fs::read_to_string(ran.path("dist/warmpool.yaml")).unwrap()).unwrap();
    let (checksum, archive) = ran.stdout.trim().split_once("  dist/").unwrap();
    let [platform] = &manifest["spec"]["platforms"].as_array().unwrap()[..] else { panic!("{manifest}") };
    let uri = format!("https://example.com/repo/releases/download/v{}/{archive}", env!("CARGO_PKG_VERSION"));
    assert_eq!((&platform["sha256"], &platform["uri"]), (&json!(checksum), &json!(uri)));
}
