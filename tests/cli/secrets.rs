//! No output holds a secret, and no text from the cluster passes for a line of ours.

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::Plugin;
use crate::proxy::{Fate, Proxy, read_request};
use crate::support::api::collection_of;
use crate::support::control_plane::kubeconfig;
use crate::support::objects::*;
use crate::support::until;

const SECRET: &str = "s3cr3t-value";

#[test]
fn plans_and_errors_show_only_the_fields_that_change() {
    let cluster = Cluster::new();
    cluster.add_nodes(1);
    let noted = json!({"note": SECRET});
    let secretive = json!({"env": [{"name": "KEY", "value": SECRET}]});
    let puller = json!({"name": "pull", "image": NOTEBOOK, "command": ["echo", SECRET]});
    let spec = json!({
        "containers": [container(PAUSE, "4").with(secretive.clone())],
        "initContainers": [puller, {"name": "register", "image": "curl", "args": ["-H", SECRET]}],
    });
    cluster.add([placeholder_class().annotated(noted.clone())]);
    let pool = cluster.add_ready(pool("cpu", 1, "4").with_pod_spec(spec));
    cluster.add([system_node()].into_iter().chain(cpa_access("cpa").map(|it| it.annotated(noted.clone()))));
    let [cpa, params] =
        cpa("cpa", &["cpu"], "linear", json!({"nodesPerReplica": 10, "max": 1, "note": SECRET}));
    cluster.add([params.annotated(noted), cpa]);

    let remove = format!("set --remove-image {NOTEBOOK}");
    for command in [
        "set --requests cpu=3",
        &remove,
        "set --image a:1",
        "scale --replicas 2",
        "recreate-priorityclass --value -9",
        "uninstall",
    ] {
        for format in ["", "-o wide", "-o json", "-o yaml"] {
            cluster.run(&format!("{command} --dry-run {format}")).exits(0).never_says(SECRET);
        }
    }
    let plan = cluster.run("set --requests cpu=3 --dry-run -o json").json();
    let path =
        json!(["spec", "template", "spec", "containers", {"name": "main"}, "resources", "requests", "cpu"]);
    assert_eq!(plan["steps"][0]["edits"][0], json!({"path": path, "old": "4", "new": "3"}));

    let asking = cluster.plugin("set --requests cpu=3").on_terminal(200).answer("[y/N]", "");
    let rotated =
        container(PAUSE, "4").with(json!({"env": [{"name": "KEY", "value": format!("new-{SECRET}")}]}));
    cluster.patch(&pool, &json!({}).with_pod_spec(json!({"containers": [rotated]})));
    let shown = asking.answer("", "y\n").exits(2);
    assert!(shown.contains("env[KEY].value has changed") && !shown.contains(SECRET), "{shown}");
}

#[test]
fn doctor_does_not_echo_what_the_server_quotes() {
    let cluster = Cluster::new();
    let holding = |value| json!({"restartPolicy": "Never", "containers": [container("a", "0").with(json!({"env": [{"name": "KEY", "value": value}]}))]});
    let job = |value| {
        object("batch/v1", "Job", "default/job")
            .with_spec(json!({"suspend": true}))
            .with_pod_spec(holding(value))
    };
    let bare = |value| object("v1", "Pod", "default/bare").with_spec(holding(value));
    cluster.add([job(SECRET), bare(SECRET)]);
    for (manifest, reason) in
        [(job("other-secret"), "field is immutable"), (bare("other-secret"), "pod updates may not change")]
    {
        for format in ["", "-o json"] {
            let ran =
                cluster.plugin(&format!("doctor -f - {format}")).stdin(manifest.to_string()).run().exits(1);
            ran.says(reason).never_says(SECRET).never_says("other-secret");
        }
    }
}

#[test]
fn a_bad_proxy_or_token_is_an_error_that_does_not_quote_it() {
    let server = json!({"server": "https://127.0.0.1:1"});
    let status = |flags: &str, cluster, user| {
        Plugin::new(&format!("status {flags}")).kubeconfig(&kubeconfig(server.clone().with(cluster), user))
    };
    for url in [
        "ftp://u:@127.0.0.1:1",
        "u:@127.0.0.1:1",
        "http://u:@127.0.0.1:1",
        "socks5://u:@127.0.0.1:1",
        "http://u:/ @127.0.0.1:1",
    ] {
        let url = url.replace("u:", &format!("u:{SECRET}"));
        status("", json!({"proxy-url": url}), json!({"token": "t"})).run().exits(2).never_says(SECRET);
    }
    let broken = format!("{SECRET}\r");
    let issued = json!({"status": {"token": broken}});
    let plugin = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "printf", "args": ["%s", issued.to_string()]}});
    for (flags, user) in [
        (format!("--token '{broken}'"), json!({})),
        (String::new(), json!({"token": broken})),
        (String::new(), json!({"tokenFile": "token"})),
        (String::new(), json!({"auth-provider": {"name": "oidc", "config": {"id-token": broken}}})),
        (String::new(), plugin),
    ] {
        let ran = status(&flags, json!({}), user).file("token", format!("{SECRET}\nsecond line")).run();
        ran.exits(2).says("the token has a line break").never_says(SECRET);
    }
}

#[test]
fn text_from_the_cluster_cannot_start_a_line_or_reorder_one() {
    let cluster = Cluster::new();
    let forgery = "x\nFORGED\u{202e}\u{61c}\r\nFORGED";
    let pool = cluster.add_ready_pool(1);
    cluster.patch(&pool, &json!({}).annotated(json!({"meta.helm.sh/release-name": forgery})));
    let [cpa, params] = cpa("cpa", &["cpu", forgery], "linear", json!({"nodesPerReplica": 10}));
    let record = json!({"version": 1, "replicas": 1, "by": forgery}).to_string();
    let paused = crate::support::objects::pool("gpu", 0, "1")
        .labelled(json!({"kubectl-warmpool/paused-replicas": "1"}))
        .annotated(json!({"kubectl-warmpool/paused-replicas": record}));
    cluster.add([cpa.with_spec(json!({"replicas": 0})), params.with(json!({"data": {"linear": null, "ladder": format!("{{\"nodesToReplicas\": {}}}", json!(forgery))}})), paused]);
    for command in ["uninstall cpu --yes", "pause cpu --dry-run", "scale cpu --replicas 2 --yes", "status"] {
        for format in ["", "-o json", "-o yaml"] {
            // An invalid name of a Helm release is not shown at all.
            let expected = if command.starts_with("uninstall") { "helm uninstall RELEASE" } else { "FORGED" };
            let ran = cluster.run(&format!("{command} {format}")).says(expected);
            let shown = format!("{}{}", ran.stdout, ran.stderr);
            assert!(
                !shown.contains("\nFORGED") && !shown.contains(['\u{202e}', '\u{61c}', '\r']),
                "{command} {format}: {shown}"
            );
        }
    }
}

#[test]
fn a_policy_that_quotes_the_stored_template_gives_nothing_away() {
    let cluster = Cluster::new();
    cluster.add_nodes(2);
    cluster.add([placeholder_class()]);
    let holder = container(PAUSE, "4").with(json!({"env": [{"name": "KEY", "value": SECRET}]}));
    let pool = cluster.add_ready(pool("cpu", 1, "4").with_pod_spec(json!({"containers": [holder]})));
    let quote = |group: &str, resource: &str, spec: &str, sample: &Value| {
        cluster.refuse_unless(group, resource, "false", sample);
        let message = format!("'refused by policy: ' + object.{spec}.containers[0].env[0].value");
        let policy = object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "guard");
        cluster.patch(
            &policy,
            &json!({"spec": {"validations": [{"expression": "false", "messageExpression": message}]}}),
        );
        let path = format!("{}?dryRun=All", collection_of(sample));
        until("the quote", || cluster.try_send("POST", &path, sample).is_err_and(|it| it.contains(SECRET)));
        [policy.clone(), policy.with(json!({"kind": "ValidatingAdmissionPolicyBinding"}))]
    };
    let policy = quote("apps", "deployments", "spec.template.spec", &pool);
    cluster.run("pause --yes").exits(2).says("refused by policy: (hidden)").never_says(SECRET);
    policy.iter().for_each(|object| cluster.delete(object));
    until("the policy to go", || cluster.run("pause --dry-run").code == Some(0));

    let sample =
        object("v1", "Pod", "overprovisioning/sample").with_spec(pool["spec"]["template"]["spec"].clone());
    quote("", "pods", "spec", &sample);
    cluster.patch(&pool, &json!({"spec": {"replicas": 2}}));
    until("the refusal", || cluster.get(&pool)["status"].to_string().contains(SECRET));
    for command in ["status", "doctor", "snapshot"] {
        cluster.run(command).says("refused by policy: (hidden)").never_says(SECRET);
    }
}

#[test]
fn credential_that_a_server_echoes_is_hidden() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(1);
    let echo = Proxy::new(&cluster, |request| {
        let header = request.headers.iter().find(|(name, _)| name == "authorization").map(|(_, value)| value);
        // The padding puts the credential across the length at which a message is cut.
        let message = format!("{} rejected {} {SECRET}", "x".repeat(275), header.unwrap());
        Fate::Reply(json!({"status": "success", "warnings": [message]}).to_string())
    });
    let url = echo.kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let report = |url: &str| cluster.plugin(&format!("report --prometheus '{url}' -v"));
    report(url)
        .env("WARMPOOL_PROMETHEUS_TOKEN", SECRET)
        .run()
        .exits(2)
        .says("Bearer (hidden)")
        .never_says("s3cr3t");
    for separator in ["/", "?", "#", "@", " "] {
        let url = url.replace("//", &format!("//reader:s3cr3t{separator}value@"));
        report(&url).run().exits(2).says("Basic (hidden)").never_says("s3cr3t");
    }
}

/// Starts an HTTPS server that answers each request with a list whose `items` is its Authorization header.
///
/// A kubeconfig's credentials are sent only over TLS. Returns the server's URL.
fn start_echo_server() -> String {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[allow(deprecated, reason = "ring is the provider that the plugin is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())
        .unwrap();
    let (listener, config) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(config));
    let url = format!("https://{}", listener.local_addr().unwrap());
    let respond = move |socket| {
        let mut stream =
            rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).ok()?, socket);
        let request = read_request(&mut BufReader::new(&mut stream))?;
        let (_, credential) = request.headers.iter().find(|(name, _)| name == "authorization")?;
        let body = json!({"items": credential}).to_string();
        let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}", body.len());
        write!(stream, "{head}\r\n\r\n{body}").ok()
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| _ = respond(socket)));
    url
}

#[test]
fn token_in_a_malformed_list_is_hidden() {
    let server = json!({"server": start_echo_server(), "insecure-skip-tls-verify": true});
    let config = kubeconfig(server, json!({"token": SECRET}));
    Plugin::new("status").kubeconfig(&config).run().exits(2).says("Bearer (hidden)").never_says(SECRET);
}
