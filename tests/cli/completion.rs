use std::net::TcpListener;

use serde_json::json;

use crate::cluster::Cluster;
use crate::plugin::Plugin;
use crate::support::control_plane::kubeconfig;
use crate::support::objects::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/completions");

#[test]
fn kubectl_completes_commands_flags_and_names() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    cluster.add([workspace("team/notebook", "1", None), nodepool("spaces"), template("shared/lab", "1")]);
    for (words, expected) in [
        ("pre", &["preview-label", "preview-taint"][..]),
        ("pause --dr", &["--dry-run"]),
        ("pause --dry-run=s", &["server"]),
        ("pause --dry-run ''", &["overprovisioning/cpu"]),
        ("status -o j", &["json"]),
        ("status --context ''", &["demo"]),
        ("status -n overprovisioning ''", &["cpu"]),
        ("status --context missing ''", &[]),
        ("status --for ''", &["workspacetemplate/shared/lab"]),
        ("why ''", &["warm-0", "warm-1", "workspace/team/notebook"]),
        ("why workspace/n", &["workspace/notebook"]),
        ("boost --for workspacetemplate/l", &["workspacetemplate/lab"]),
        ("boost --starts ''", &[]),
        ("schedule --time-zone Europe/Berl", &["Europe/Berlin"]),
        ("preview-label warm-0 warm-1", &["warm-1"]),
        ("install --nodepool=", &["spaces"]),
        ("recreate-priorityclass ''", &[CLASS]),
        ("stop ''", &["team/notebook"]),
        ("doctor --only cpa-r", &["cpa-rbac"]),
    ] {
        let script = format!("PATH={FOLDER}:$PATH kubectl __complete warmpool {words}");
        let ran = Plugin::shell(&script).env("KUBECONFIG", cluster.plane().kubeconfig()).run().exits(0);
        let names: Vec<&str> = ran.stdout.lines().map(|line| line.split('\t').next().unwrap()).collect();
        assert_eq!(names, [expected, &[":4"]].concat(), "{words}");
    }
    Plugin::new("__complete status --from-file ''").run().says(":0");
}

#[test]
fn it_is_silent_when_the_cluster_or_the_login_does_not_answer() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = json!({"server": format!("https://{}", silent.local_addr().unwrap())});
    let login = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", "echo Password: >&2; exec sleep 600"]}});
    for user in [json!({}), login] {
        let ran =
            Plugin::new("__complete why ''").kubeconfig(&kubeconfig(server.clone(), user)).run().exits(0);
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), (":4\n", ""));
    }
}

#[test]
fn the_scripts_are_those_that_the_command_prints_and_bash_runs_its_own() {
    let printed = ["bash", "zsh", "fish", "powershell", "kubectl"]
        .map(|it| Plugin::new(&format!("completion {it}")).run().exits(0).stdout);
    let files: Vec<String> = std::fs::read_dir(FOLDER)
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    assert!(files.len() == printed.len() && files.iter().all(|file| printed.contains(file)));

    let typed = "COMP_LINE='kubectl-warmpool status --output=y'; COMP_POINT=${#COMP_LINE}";
    let script =
        format!(". {FOLDER}/kubectl-warmpool.bash; {typed}; _kubectl_warmpool; echo \"${{COMPREPLY[@]}}\"");
    assert_eq!(Plugin::shell("bash try").file("try", script).run().exits(0).stdout, "yaml\n");
}
