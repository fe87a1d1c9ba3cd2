//! Starts and stops the control plane's processes.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::api::Api;
use super::{binaries, until};

/// The plugin's user. The audit log holds its requests alone.
pub const OPERATOR_TOKEN: &str = "operator-token";
/// A token in the shape of an OIDC ID token that expires in 2100, which the server also takes.
pub const ID_TOKEN: &str = "e30.eyJleHAiOjQxMDI0NDQ4MDB9.c2ln";
const HARNESS_TOKEN: &str = "harness-token";

/// Left out: the node lifecycle controller, which would taint the nodes that tests make unhealthy.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,cronjob,garbagecollector,namespace,\
    serviceaccount,root-ca-cert-publisher,resourcequota,disruption,ttl-after-finished,taint-eviction-controller";

pub struct ControlPlane {
    pub api: Api,
    pub folder: PathBuf,
    /// Each is a shell that cleans up when its stdin closes, which happens however this process ends.
    guards: Vec<Child>,
}

impl ControlPlane {
    /// `prepare` runs before the controllers start, so that they know of any kinds that it adds.
    pub fn start_with(prepare: impl FnOnce(&Api)) -> Self {
        Self::start_with_controllers(prepare, "")
    }

    /// `more` continues the list of controllers.
    pub fn start_with_controllers(prepare: impl FnOnce(&Api), more: &str) -> Self {
        let mut plane = Self::start_api_server(&[]);
        prepare(&plane.api);
        let kubeconfig = format!("--kubeconfig={}", plane.folder.join("harness.kubeconfig").display());
        let common = [
            &kubeconfig,
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ];
        plane.spawn("kube-scheduler", &common);
        let own = [
            &format!("--controllers={CONTROLLERS}{more}"),
            "--node-monitor-grace-period=24h",
            "--root-ca-file=apiserver.crt",
            "--concurrent-gc-syncs=4",
        ];
        plane.spawn("kube-controller-manager", &[&common[..], &own].concat());
        until("the controllers", || {
            plane.api.find("/api/v1/namespaces/default/serviceaccounts/default").is_some()
        });
        plane
    }

    /// Only etcd and the API server.
    pub fn start_api_server(extra_flags: &[&str]) -> Self {
        // A port is free again between being picked and being bound, so planes start one at a time.
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = STARTING.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let [client, peer, secure] = free_ports();
        let server = format!("https://127.0.0.1:{secure}");
        let folder = tempfile::Builder::new().prefix("warmpool-").tempdir().unwrap().keep();
        let mut plane = Self { api: Api::new(&server, HARNESS_TOKEN), folder, guards: Vec::new() };
        plane.write_files();
        plane.guard(
            r#"read -r _; sleep 0.3; rm -rf "$1""#,
            &[plane.folder.clone().to_str().unwrap()],
            Stdio::null(),
        );

        let (client, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        fs::write(plane.folder.join("etcd-url"), &client).unwrap();
        plane.spawn(
            "etcd",
            &[
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                "--quota-backend-bytes=8000000000",
                &format!("--listen-client-urls={client}"),
                &format!("--advertise-client-urls={client}"),
                &format!("--listen-peer-urls={peer}"),
            ],
        );
        let flags = [
            &format!("--etcd-servers={client}"),
            &format!("--secure-port={secure}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--client-ca-file=client.crt",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=client.crt",
            "--service-account-signing-key-file=client.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
        ];
        plane.spawn("kube-apiserver", &[&flags, extra_flags].concat());
        until("the API server", || {
            plane.api.find("/readyz").is_some() && plane.api.find("/api/v1/namespaces/default").is_some()
        });
        plane
    }

    fn write_files(&self) {
        let write = |name: &str, text: String| fs::write(self.folder.join(name), text).unwrap();
        let users = [(OPERATOR_TOKEN, "operator"), (ID_TOKEN, "operator"), (HARNESS_TOKEN, "harness")];
        write(
            "tokens.csv",
            users.map(|(token, user)| format!("{token},{user},{user},system:masters\n")).concat(),
        );
        let rule = json!({"level": "Metadata", "users": ["operator"], "omitStages": ["ResponseComplete"]});
        write(
            "audit-policy.json",
            json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}).to_string(),
        );
        for (name, token) in [("kubeconfig", OPERATOR_TOKEN), ("harness.kubeconfig", HARNESS_TOKEN)] {
            write(name, self.kubeconfig_with(json!({"token": token})).to_string());
        }

        // One self-signed pair serves as a client certificate, as its authority and as the token signer.
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, "certificate-holder");
        params.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
        let key = rcgen::KeyPair::generate().unwrap();
        write("client.crt", params.self_signed(&key).unwrap().pem());
        write("client.key", key.serialize_pem());
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub fn kubeconfig_with(&self, user: Value) -> Value {
        kubeconfig(
            json!({"server": self.api.server, "certificate-authority": self.folder.join("apiserver.crt")}),
            user,
        )
    }

    fn spawn(&mut self, program: &str, flags: &[&str]) {
        self.run(program, &[&[binaries::path(program).to_str().unwrap()], flags].concat());
    }

    /// Runs a command for as long as the control plane, with a log of this name.
    pub fn run(&mut self, name: &str, command: &[&str]) {
        let log = File::create(self.folder.join(format!("{name}.log"))).unwrap();
        self.guard(r#""$@" & read -r _; kill -9 $!; wait"#, command, log.into());
    }

    fn guard(&mut self, script: &str, arguments: &[&str], log: Stdio) {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("trap '' INT HUP TERM; {script}"), "sh"])
            .args(arguments)
            .current_dir(&self.folder);
        // Without a limit, the API server takes twice as much for the largest benchmark.
        shell.env("GOMEMLIMIT", "10GiB");
        self.guards.push(
            without_proxies(&mut shell)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
    }

    /// The plugin's requests so far, as audit events.
    pub fn audit(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.folder.join("audit.log")).ok().unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        // Waiting closes stdin first. The folder's guard is the first, so it goes last.
        self.guards.iter_mut().rev().for_each(|guard| drop(guard.wait()));
    }
}

pub fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "demo",
        "clusters": [{"name": "demo", "cluster": cluster}],
        "users": [{"name": "demo", "user": user}],
        "contexts": [{"name": "demo", "context": {"cluster": "demo", "user": "demo"}}],
    })
}

pub fn without_proxies(command: &mut Command) -> &mut Command {
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"]
        .iter()
        .fold(command, |command, name| command.env_remove(name))
}

/// Ports below the range that the kernel hands to outgoing connections, so that none is taken meanwhile.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let bind = || {
        std::iter::repeat_with(|| TcpListener::bind(("127.0.0.1", fastrand::u16(15000..32000))))
            .find_map(Result::ok)
    };
    [(); N].map(|()| bind().unwrap()).map(|listener| listener.local_addr().unwrap().port())
}

/// A search path with `first` and the pinned kubectl ahead of the user's own.
pub fn search_path(first: &Path) -> std::ffi::OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let own = [first.to_owned(), binaries::path("kubectl").parent().unwrap().to_owned()];
    std::env::join_paths(own.into_iter().chain(std::env::split_paths(&inherited))).unwrap()
}
