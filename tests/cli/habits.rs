//! What users of kubectl expect, and how the output reads.

use crate::support::api::each;
use serde_json::json;

use crate::cluster::Cluster;
use crate::offline::EXAMPLE;
use crate::plugin::Plugin;
use crate::support::objects::*;

#[test]
fn pools_have_kubectls_names_and_scripts_get_whole_rows() {
    let cluster = Cluster::new();
    let long = "ip-10-20-30-40.a-long-region-name.compute.internal.and-then-some-more.example";
    cluster.add([warm_node("long", 8).with(json!({"metadata": {"name": long}}))]);
    cluster.add_ready_pool(1);
    cluster.add_ready(
        pool("cpu", 1, "1").with(json!({"kind": "StatefulSet", "metadata": {"namespace": "other"}})),
    );
    let names = cluster.run("status -o name").exits(0).stdout;
    assert_eq!(names, "statefulset.apps/cpu\ndeployment.apps/cpu\n");
    for (name, namespace) in
        names.lines().chain(["sts/cpu", "deploy/cpu"]).zip(["other", NAMESPACE].repeat(2))
    {
        assert_eq!(cluster.pool_status(name)["namespace"], namespace);
        cluster.run(&format!("pause {name} -n {namespace} --dry-run")).exits(0);
    }
    cluster.run("status deploy/cpu").says("In context demo").says(long);
    let rows = cluster.run("status deploy/cpu --no-headers").exits(0).stdout;
    assert_eq!(Vec::from_iter(rows.lines().map(|it| it.split(' ').next().unwrap())), [long, "warm-0"]);
    cluster.add_ready(pool("cpu", 1, "1").with(json!({"metadata": {"namespace": "deploy"}})));
    assert_eq!(cluster.pool_status("deploy/cpu")["namespace"], "deploy");

    cluster.run("why deploy/overprovisioning/cpu").exits(0).says("a new pod is assumed");
    cluster.run("doctor --only cpa-config").says("In context demo").says("left out").never_says("cpa-rbac");
    for word in ["get", "list"] {
        cluster.run(word).exits(2).says("warmpool status").never_says("'set'");
    }
}

#[test]
fn help_has_every_command_by_job_and_examples_before_flags() {
    let root = Plugin::new("--help").run().exits(0).stdout;
    for name in crate::manual::commands() {
        assert!(root.contains(&format!("\n  {name} ")), "{name}");
        let own = Plugin::new(&format!("{name} --help")).run().stdout;
        assert!(own.find("Examples:").unwrap() < own.find("Options:").unwrap(), "{own}");
    }
}

#[test]
fn many_nodes_share_a_reason_worst_first_and_fit_the_terminal() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    cluster.add((0..20).map(|index| node(&format!("hyperpod-i-0a1f3c5e7b9d204{index:02}"), 8)));
    let text = cluster.run("status").exits(0).says("these 20: ").stdout;
    assert!(text.matches('└').count() == 1 && text.find(" cold ") < text.find("warm-0  "), "{text}");
    for (flags, columns) in [("", 80), ("-o wide", 140)] {
        let terminal = Plugin::new(&format!("status {flags} --from-file {EXAMPLE}"))
            .env("NO_COLOR", "1")
            .on_terminal(columns);
        let shown = terminal.exits(0);
        assert!(
            shown.contains("ZONE")
                && shown.lines().skip(1).all(|it| it.trim_end().chars().count() <= columns.into()),
            "{shown}"
        );
    }
    cluster.add((0..6).map(|index| pool(&format!("more-{index}"), 0, "1")));
    drop(
        cluster
            .plugin("status --watch")
            .on_terminal(80)
            .answer("needs a taller terminal", "")
            .answer("overprovisioning/cpu", ""),
    );
}

#[test]
fn a_change_shows_its_writes_once_and_ends_on_the_result() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let ran = cluster
        .run("set --requests cpu=3 --add-image a:1 --yes")
        .exits(0)
        .says("size: cpu 3")
        .says(&format!("images: {NOTEBOOK}, a:1"));
    assert!(!ran.stderr.contains("] patch"), "{}", ran.stderr);
    let plan = cluster.run(&format!("set --remove-image {NOTEBOOK} --dry-run")).exits(0).stdout;
    assert_eq!(plan.matches("initContainers").count(), 1, "{plan}");
}

#[test]
fn two_pools_on_the_same_nodes_are_told_apart() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    let (editor, next) = ("example.com/editor:1", "example.com/editor:2");
    let pulling = |image: &str| json!({"name": image.replace([':', '/', '.'], "-"), "image": image});
    let own = json!({"initContainers": [pulling(editor), pulling("example.com/sidecar:1")]});
    cluster.add_ready(pool("editor", 1, "1").with_pod_spec(own));
    let with_image = |name, image| template(name, "1").with_spec(json!({"defaultImage": image}));
    cluster.add([
        template("shared/lab", "1"),
        with_image("shared/code", editor),
        with_image("shared/next", next),
        template("shared/giant", "900").with_spec(json!({"defaultImage": "example.com/giant:1"})),
        warm_node("bare", 8),
        nodepool("spaces"),
    ]);

    (cluster.run("status").says("* next, code: on these nodes too, but served by overprovisioning/editor"))
        .says("* giant: on these nodes too, but not served by this pool");
    let rows = cluster.run("status --no-headers").exits(0).stdout;
    let pools = Vec::from_iter(rows.lines().map(|it| it.split_whitespace().nth(1).unwrap()));
    assert_eq!(pools, [["overprovisioning/cpu"; 2], ["overprovisioning/editor"; 2]].concat());

    let found = cluster.run("doctor --only image-not-prepulled,image-not-coming -o json").exits(1).json();
    let fixes = Vec::from_iter(each(&found["findings"]).map(|it| it["fix"].as_str().unwrap()));
    for (fix, count) in
        [("editor --add-image=example.com/editor:2", 1), ("--add-image", 2), ("editor --replicas", 1)]
    {
        assert_eq!(fixes.iter().filter(|it| it.contains(fix)).count(), count, "{fix} in {fixes:#?}");
    }

    let boost = "boost --starts 1 --until 1h --dry-run";
    for (template, pool) in [("lab", "cpu"), ("code", "editor")] {
        (cluster.run(&format!("{boost} --for workspacetemplate/{template}")).exits(0))
            .says(&format!("Boost overprovisioning/{pool} "));
    }
    cluster.run(&format!("{boost} --for workspacetemplate/giant")).exits(2).says("more than one pool fits");
    cluster.add([template("shared/far", "1").with_spec(json!({"defaultNodeSelector": {"far": "yes"}}))]);
    cluster
        .run(&format!("{boost} --for workspacetemplate/far"))
        .exits(2)
        .says("no pool has nodes that can run");
    cluster.run(&format!("{boost} cpu --requests cpu=1,memory=8")).exits(2).says("give a unit");
    cluster.run("boost editor --starts 1 --until 1h --yes").exits(0);
    cluster.run("boost --cancel --dry-run").exits(0).says("boosts of overprovisioning/editor");
    cluster.add([workspace("team/huge", "900", None).with_spec(json!({"desiredStatus": "Stopped"}))]);
    cluster.run("why workspace/huge").says("larger than any").never_says("could make one");
}

#[test]
fn a_near_miss_is_told_what_to_type() {
    let file = format!("--from-file {EXAMPLE}");
    for (words, advice) in [
        (format!("why training {file}"), "why workspace/training"),
        (format!("why team-ml/training {file}"), "use workspace/team-ml/training"),
        ("pause deploy/warm/cpu".into(), "as in warm/cpu"),
        ("install --for workspacetemplate/a,workspacetemplate/b".into(), "--for once for each"),
        ("delete cpu".into(), "`uninstall` removes it"),
        (format!("status -f {EXAMPLE}"), "take --from-file"),
        (format!("status {file} {EXAMPLE}"), "repeat it before"),
    ] {
        Plugin::new(&words).run().exits(2).says(advice);
    }
}

#[test]
fn install_offers_to_serve_every_template() {
    let cluster = Cluster::new();
    cluster.add_nodes(1);
    let other = template("shared/code", "1").with_spec(json!({"defaultImage": "example.com/editor:1"}));
    cluster.add([nodepool("spaces"), node_class(), template("shared/lab", "2"), other]);
    let shown = cluster.plugin("install --dry-run").on_terminal(200).answer("all of them", "k\r").exits(0);
    assert!(shown.contains(NOTEBOOK) && shown.contains("example.com/editor:1"), "{shown}");
}
