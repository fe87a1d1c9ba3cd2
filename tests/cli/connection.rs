use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::Plugin;
use crate::proxy::{self, Fate, Proxy};
use crate::support::control_plane::{ControlPlane, OPERATOR_TOKEN, kubeconfig};
use crate::support::objects::{Manifest, minutes_ago};

const CONNECTED: &str = "No pool found";

/// An address on which nothing listens.
fn closed_address() -> String {
    format!("https://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap())
}

#[test]
fn follows_kubectls_rules_for_kubeconfigs_and_flags() {
    let cluster = Cluster::new();
    let (plane, server) = (cluster.plane(), &cluster.server);
    let good = plane.kubeconfig_with(json!({"token": OPERATOR_TOKEN}));
    let broken = json!({
        "current-context": "broken",
        "clusters": [{"name": "broken", "cluster": {"server": closed_address()}}],
        "users": [{"name": "broken", "user": {"token": "wrong"}}],
        "contexts": [{"name": "broken", "context": {"cluster": "broken", "user": "broken"}}],
    });
    let run = |list: &str, flags: &str| {
        let files = Plugin::new(&format!("status {flags}"))
            .file("good", good.to_string())
            .file("broken", broken.to_string());
        files.file("blank", "current-context: ''").env("KUBECONFIG", list).run()
    };
    let authority = plane.folder.join("apiserver.crt");

    run("missing:blank:good:broken", "").exits(0).says(CONNECTED);
    run("broken:good", "").exits(2).says("cannot reach").says("refused");
    run("broken:good", "--context demo").exits(0);
    run("broken:good", "--cluster demo --user demo").exits(0);
    run("broken:good", "--cluster demo").exits(2).says("rejected the credentials").never_says("wrong");
    run("broken", "--kubeconfig good").exits(0);
    run("good", "--kubeconfig missing").exits(2).says("cannot use kubeconfig missing");
    run("good", "--context nope").exits(2).says("no context \"nope\"");
    run("good", "--user nope").exits(2).says("no user \"nope\"");
    run("good", "--as-group admins").exits(2).says("need --as");
    run("good", "--as nobody --as-group system:masters").exits(0).never_says("Not checked");
    run("good", "--tls-server-name other.example").exits(2).says("certificate");
    run("missing", "").exits(2).says("no kubeconfig found");
    let direct = format!("--server {server} --token {OPERATOR_TOKEN}");
    run("missing", &direct).exits(2).says("certificate");
    run("missing", &format!("{direct} --insecure-skip-tls-verify")).exits(0);
    run("broken", &format!("{direct} --certificate-authority {}", authority.display())).exits(0);

    Plugin::new("status").file(".kube/config", good.to_string()).env("KUBECONFIG", "").run().exits(0);
    let malformed = "users:\n- name: a\n  user: {token: top-secret\n";
    Plugin::new("status")
        .file("kubeconfig", malformed)
        .run()
        .exits(2)
        .says("not a valid kubeconfig at line")
        .never_says("top-secret");
}

#[test]
fn signs_in_with_certificates_token_files_and_oidc_tokens() {
    let cluster = Cluster::new();
    let plane = cluster.plane();
    let as_user = |user: Value| Plugin::new("status").kubeconfig(&plane.kubeconfig_with(user));
    as_user(json!({"client-certificate": plane.folder.join("client.crt"), "client-key": plane.folder.join("client.key")})).run().exits(0);
    as_user(json!({"tokenFile": "token"})).file("token", format!("{OPERATOR_TOKEN}\n")).run().exits(0);
    let oidc = json!({"name": "oidc", "config": {"id-token": crate::support::control_plane::ID_TOKEN}});
    as_user(json!({"auth-provider": oidc})).run().exits(0).says(CONNECTED);
}

fn with_plugin(cluster: &Cluster, arguments: &str, script: &str) -> Plugin {
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", "installHint": "Install login."});
    Plugin::new(arguments)
        .kubeconfig(&cluster.plane().kubeconfig_with(json!({"exec": exec})))
        .file("login", script)
}

fn issuing(status: &Value) -> String {
    format!(
        "#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" >> runs\ncat <<'END'\n{}\nEND\n",
        json!({"status": status})
    )
}

#[test]
fn the_credential_plugin_runs_once_and_again_on_expiry() {
    let cluster = Cluster::new();
    cluster.add_ready_pool(2);
    let pem = |name| std::fs::read_to_string(cluster.plane().folder.join(name)).unwrap();
    let token = json!({"token": OPERATOR_TOKEN, "expirationTimestamp": minutes_ago(-14)});
    for status in [
        token.clone(),
        json!({"clientCertificateData": pem("client.crt"), "clientKeyData": pem("client.key")}),
    ] {
        let ran = with_plugin(&cluster, "status", &issuing(&status)).run().exits(0).says("4 warm starts");
        let runs = std::fs::read_to_string(ran.path("runs")).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&runs).expect("one run")["spec"]["interactive"], false);
    }

    let expired = issuing(&token.with(json!({"expirationTimestamp": minutes_ago(1)})));
    let ran = with_plugin(&cluster, "status", &expired).run().exits(0).says("4 warm starts");
    assert!(std::fs::read_to_string(ran.path("runs")).unwrap().lines().count() > 1);

    with_plugin(&cluster, "status", "#!/bin/sh\necho top-secret; echo 'session expired' >&2; exit 3")
        .run()
        .exits(2)
        .says("session expired")
        .says("exit status: 3")
        .never_says("top-secret");
    with_plugin(&cluster, "status", "not a program").run().exits(2).says("Install login.");
}

#[test]
fn asks_for_gzip_and_keeps_credentials_off_plain_http() {
    let cluster = Cluster::new();
    let headers = Arc::new(Mutex::new(Vec::new()));
    let seen = headers.clone();
    let proxy = Proxy::new(&cluster, move |request| {
        seen.lock().unwrap().extend(request.headers.clone());
        Fate::Pass
    });
    proxy.plugin("status").run().exits(0);
    let headers = headers.lock().unwrap();
    assert!(headers.contains(&("accept-encoding".into(), "gzip".into())));
    assert!(headers.iter().all(|(name, _)| name != "authorization"));
}

#[test]
fn a_silent_server_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let config =
        kubeconfig(json!({"server": format!("https://{}", silent.local_addr().unwrap())}), json!({}));
    Plugin::new("status --request-timeout 1")
        .kubeconfig(&config)
        .run()
        .exits(2)
        .says("did not answer within 1s");
    Plugin::new("status").kubeconfig(&config).run().exits(2).says("did not answer within 8s");
}

/// A self-signed certificate without the field that says that it is of version 3, and its key.
fn certificate_of_version_1() -> (String, String) {
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
    let key = rcgen::KeyPair::generate().unwrap();
    let mut der = params.self_signed(&key).unwrap().der().to_vec();
    let at = der.windows(5).position(|it| it == [0xa0, 3, 2, 1, 2]).unwrap();
    der.drain(at..at + 5);
    // The two sequences around it get shorter. The server trusts this very certificate, and so checks no signature.
    for length in [2..4, 6..at] {
        let shorter = der[length.clone()].iter().fold(0, |sum, byte| sum << 8 | u32::from(*byte)) - 5;
        der[length.clone()].copy_from_slice(&shorter.to_be_bytes()[4 - length.len()..]);
    }
    let body = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, der);
    (format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"), key.serialize_pem())
}

/// Takes each CONNECT to this server, whatever it names, and counts those with the password.
fn tunnel_to(server: &str) -> (String, Arc<AtomicUsize>) {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, counted, server) =
        (listener.local_addr().unwrap(), count.clone(), server.replace("https://", ""));
    std::thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let request = proxy::read_request(&mut BufReader::new(&near)).unwrap();
            counted
                .fetch_add(usize::from(request.headers.iter().any(|(_, it)| it == "Basic bWU6YUBi")), SeqCst);
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let far = TcpStream::connect(&server).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (format!("me:a%40b@{address}"), count)
}

#[test]
fn it_connects_wherever_kubectl_does() {
    let (folder, (certificate, key)) = (tempfile::tempdir().unwrap(), certificate_of_version_1());
    let [certificate, key] = [("v1.crt", certificate), ("v1.key", key)].map(|(name, pem)| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).display().to_string()
    });
    let plane = ControlPlane::start_api_server(&[&format!("--client-ca-file={certificate}")]);
    let both = |config: &Value, flags: &str, variables: &[(&str, &str)]| {
        let commands =
            [Plugin::kubectl(&format!("get nodes {flags}")), Plugin::new(&format!("status {flags}"))];
        commands.map(|it| {
            variables.iter().fold(it.kubeconfig(config), |it, (name, value)| it.env(name, value)).run()
        })
    };
    let connects = |config: &Value, flags: &str, variables: &[(&str, &str)]| {
        both(config, flags, variables).map(|it| drop(it.exits(0)))
    };
    let plain = plane.kubeconfig_with(json!({"token": OPERATOR_TOKEN}));
    connects(&plane.kubeconfig_with(json!({"client-certificate": certificate, "client-key": key})), "", &[]);
    connects(
        &plain,
        "--token= --server= --context= --as= --kubeconfig= --client-key= --certificate-authority=",
        &[],
    );
    connects(&plain, "", &[("HTTPS_PROXY", "http://127.0.0.1:1"), ("NO_PROXY", "a,,b/99,")]);

    let version = "client.authentication.k8s.io/v1beta1";
    let reply = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": OPERATOR_TOKEN, "clientCertificateData": "", "clientKeyData": ""}});
    let exec = json!({"apiVersion": version, "command": "echo", "args": [reply.to_string()]});
    let mut blank = plane.kubeconfig_with(json!({"token": "", "tokenFile": "", "username": "", "client-certificate": "", "client-key-data": "", "as": "", "exec": exec}));
    for field in ["proxy-url", "tls-server-name", "certificate-authority-data"] {
        blank["clusters"][0]["cluster"][field] = "".into();
    }
    connects(&blank, "", &[]);

    // Only the proxy knows this name, so nothing is looked up.
    let (proxy, tunnels) = tunnel_to(&plane.api.server);
    for command in [
        Plugin::kubectl("get nodes --server https://api.invalid --tls-server-name kubernetes"),
        Plugin::new("status --server https://api.invalid --tls-server-name kubernetes"),
    ] {
        command
            .kubeconfig(&plain)
            .env("https_proxy", &proxy)
            .env("NO_PROXY", ".api.invalid,invalid:8443")
            .run()
            .exits(0);
        assert!(tunnels.swap(0, SeqCst) > 0);
    }

    let mut own = plain.clone();
    own["clusters"][0]["cluster"]["proxy-url"] = format!("http://{proxy}").into();
    Plugin::new("status").kubeconfig(&own).env("NO_PROXY", "*").run().exits(0);
    assert!(tunnels.load(SeqCst) > 0);

    let [_, ours] = both(&plane.kubeconfig_with(json!({})), "", &[]);
    ours.exits(2).says("needs a credential, and the request had none").never_says("forbidden");
}
